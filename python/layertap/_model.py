"""Loading a model, and looking at it."""

import json
import os
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from . import _arguments, _native, _tasks, _torch_tensors
from ._arguments import PathLike
from ._frozen import Frozen
from ._weights import Keys


@dataclass(frozen=True)
class Port:
    """An input or an output. A size is a number, "batch", or a multiple such as "batch*12"."""

    dtype: str
    shape: tuple[int | str, ...]


@dataclass(frozen=True)
class Node:
    """A value that a tap can select, with the fields of `layertap nodes --json`."""

    name: str
    aliases: tuple[str, ...]
    op: str
    operands: tuple[str, ...]
    dtype: str
    shape: tuple[int | str, ...]
    stride: float | None
    parameters: int
    flops: float


@dataclass(frozen=True)
class _Origin:
    """Where a model was loaded from."""

    # For manifests and titles.
    name: str = "a model from Python"
    files: tuple[str, ...] = ()
    # The constant for each key that a state dict of its checkpoint's network may have.
    spellings: Mapping[str, str] = field(default_factory=dict)


class Model(Frozen):
    """A graph with its weights and preprocessing, from `load`.

    It never changes, and any thread may use it. A pickle holds its weights.
    """

    _remedy = "a model never changes. Use graft() for another head, or an extractor's update()"
    _graph: _native.Model
    # Whether its outputs are somebody's taps, which an extractor then takes by default.
    _has_taps: bool
    _origin = _Origin()
    _known_keys: Keys | None = None

    def __init__(self) -> None:
        raise TypeError("a Model comes from layertap.load or layertap.from_torch")

    @classmethod
    def _wrap(cls, graph: _native.Model, has_taps: bool) -> "Model":
        model = cls.__new__(cls)
        model._graph, model._has_taps = graph, has_taps
        return model

    def _derive(self, graph: _native.Model, keys: Keys | None = None) -> "Model":
        """A model that was made of this one, and whose outputs are taps."""
        model = Model._wrap(graph, has_taps=True)
        model._origin, model._known_keys = self._origin, keys or self._keys
        return model

    @property
    def _keys(self) -> Keys:
        """Those of the whole model, even after it has been pruned."""
        if self._known_keys is None:
            self._known_keys = Keys.of(self._graph, self._origin.spellings)
        return self._known_keys

    @property
    def inputs(self) -> dict[str, Port]:
        return {name: Port(*port) for name, port in self._graph.inputs().items()}

    @property
    def outputs(self) -> dict[str, Port]:
        return {name: Port(*port) for name, port in self._graph.outputs().items()}

    def nodes(self, pattern: str | None = None) -> list[Node]:
        """What can be tapped, in graph order. `pattern` is a tap's NODE, such as "blocks.*.mlp".

        Weights count in their layers, and are listed only when nothing else matches.
        """
        if pattern is not None:
            _arguments.text("pattern", pattern)
        nodes = [Node(*fields) for fields in self._graph.nodes(pattern)]
        return [node for node in nodes if node.op != "constant"] or nodes

    def graft(
        self,
        head: Any,
        *,
        onto: str | None = None,
        name: str | None = None,
        scope: str | None = None,
    ) -> "Model":
        """A new model: this one up to `onto`, followed by `head`, whose result is its output.

        Args:
            head: A `Model` or a `torch.nn.Module` that takes one value.
            onto: The tap that feeds it. By default, the one that an `Extractor` would take.
            name: The head's output, and the scope of its nodes and weights. By default "head".
            scope: Takes only this scope of a `Model`, such as "fc". It keeps its own name, under
                `name` if that is given.
        """
        if onto is None and self._has_taps and len(self.outputs) != 1:
            raise ValueError(f"onto must say which value feeds the head: {describe(self.outputs)}")
        if onto is None:
            onto = next(iter(self.outputs)) if self._has_taps else "@embedding"
        _arguments.text("onto", onto)
        part = "" if scope is None else _arguments.text("scope", scope)
        under = ("" if part else "head") if name is None else _arguments.text("name", name)
        if _torch_tensors.is_module(head) and not part:
            head = self._import_head(head, onto)
        if not isinstance(head, Model):
            expected = "a layertap.Model" + (" if scope is given" if part else " or an nn.Module")
            raise _arguments.wrong_type("head", expected, head)
        try:
            graph = self._graph.graft(head._graph, part, onto, under)
        except ValueError as error:
            raise ValueError(str(error).replace(" under=", " name=")) from None
        # Of a donor's other weights, some have the names of this model's own.
        own = set(graph.constants()) - set(self._trunk(onto).constants()) if part else None
        grafted = self._derive(graph, self._keys.with_head(head._keys, under, own))
        grafted._origin = _Origin(
            f"{self._origin.name} with the head {under or part}",
            self._origin.files + head._origin.files,
        )
        return grafted

    def _trunk(self, tap: str) -> _native.Model:
        return self._graph.narrow([tap], [], None, None, None, None, None, None, None, None)

    def _import_head(self, module: Any, onto: str) -> "Model":
        from ._torch import from_torch

        joints = Model._wrap(self._trunk(onto), has_taps=True).outputs
        [joint, *others] = joints.values()
        sizes = [size for size in joint.shape[1:] if isinstance(size, int)]
        if others or joint.shape != ("batch", *sizes):
            raise ValueError(f"onto must name one value with rows, not {describe(joints)}")
        example = np.random.default_rng(0).standard_normal((2, *sizes), np.float32)
        try:
            return from_torch(module, _torch_tensors.example_for(module, example, joint.dtype))
        except ValueError as error:
            shape = ", ".join(map(str, joint.shape))
            raise ValueError(
                f"{onto!r} gives {joint.dtype}[{shape}], on which the head fails: {error}"
            ) from error

    def __repr__(self) -> str:
        return f"<layertap.Model from {describe(self.inputs)} to {describe(self.outputs)}>"

    def __copy__(self) -> "Model":
        return self

    def __deepcopy__(self, memo: object) -> "Model":
        return self

    def __getstate__(self) -> dict[str, Any]:
        with tempfile.TemporaryDirectory(prefix="layertap-") as folder:
            file = Path(folder, "model.ltap")
            self._graph.save(_arguments.path("TMPDIR", file))
            return {
                "ltap": file.read_bytes(),
                "has_taps": self._has_taps,
                "name": self._origin.name,
                "keys": asdict(self._keys),
            }

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The mapping outlives the file's name, and its pages can be dropped from memory.
        with tempfile.TemporaryDirectory(prefix="layertap-", ignore_cleanup_errors=True) as folder:
            file = Path(folder, "model.ltap")
            file.write_bytes(state["ltap"])
            self._graph, self._has_taps = load(file)._graph, state["has_taps"]
        if "keys" in state:
            self._origin, self._known_keys = _Origin(state["name"]), Keys(**state["keys"])


def describe(ports: Mapping[str, Port]) -> str:
    return ", ".join(
        f"{name!r} {port.dtype}[{', '.join(map(str, port.shape))}]" for name, port in ports.items()
    )


def load(
    model: PathLike,
    *,
    weights: PathLike | None = None,
    weights_key: str | None = None,
    model_args: Mapping[str, object] | None = None,
    image_size: int | tuple[int, int] | None = None,
    preprocess_like: PathLike | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
) -> Model:
    """Loads a model, and downloads it to the Hugging Face cache if need be.

    Args:
        model: A hub id ("timm/resnet50.a1_in1k"), a folder in the hub's layout, an .ltap or .onnx
            file, or an architecture ("torchvision:vit_b_16") with `weights`.
        weights: A checkpoint, in place of the model's own.
        weights_key: Which network of a checkpoint that holds several: a key, a prefix or part
            of one.
        model_args: What the weights cannot show, as timm's `model_args` or as fields of a
            transformers config.
        image_size: The side, or the height and width, of the model's input.
        preprocess_like: For ONNX, a model whose preprocessing to take.
        input_shapes: For ONNX, shapes that fix the sizes which its inputs leave open.
    """
    options = check_load_options(
        weights, weights_key, model_args, image_size, preprocess_like, input_shapes
    )
    return load_replacing(model, (False, False, False), **options)


def check_load_options(
    weights: PathLike | None = None,
    weights_key: str | None = None,
    model_args: Mapping[str, object] | None = None,
    image_size: int | tuple[int, int] | None = None,
    preprocess_like: PathLike | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
) -> dict[str, Any]:
    """The keywords of `load` as those of `load_replacing`."""
    size = None
    if image_size is not None:
        sides = image_size if isinstance(image_size, Iterable) else (image_size, image_size)
        size = _arguments.counts("image_size", sides)
        if len(size) != 2:
            raise ValueError(f"image_size takes one side, or (height, width), not {image_size!r}")
    if not isinstance(input_shapes, Mapping | None):
        raise _arguments.wrong_type("input_shapes", "a dict of shapes by input", input_shapes)
    if not isinstance(model_args, Mapping | None):
        raise _arguments.wrong_type("model_args", "a dict of values by name", model_args)
    return {
        "weights": "" if weights is None else _arguments.path("weights", weights),
        "size": size,
        "like": (
            "" if preprocess_like is None else _arguments.path("preprocess_like", preprocess_like)
        ),
        "shapes": {
            _arguments.text("a key of input_shapes", name): _arguments.counts("input_shapes", shape)
            for name, shape in (input_shapes or {}).items()
        },
        "key": "" if weights_key is None else _arguments.text("weights_key", weights_key),
        "arguments": {
            _arguments.text("a key of model_args", name): json.dumps(value)
            for name, value in (model_args or {}).items()
        },
    }


def load_replacing(
    model: PathLike,
    replaced: tuple[bool, bool, bool],
    weights: str = "",
    size: Sequence[int] | None = None,
    like: str = "",
    shapes: dict[str, Any] | None = None,
    key: str = "",
    arguments: dict[str, str] | None = None,
    graph_only: bool = False,
) -> Model:
    """`replaced` says whether the caller brings its own geometry, interpolation and colours."""
    spec = _arguments.path("model", model)
    graph, files, spellings = _tasks.finish(
        _native.start_load(
            spec, weights, size, like, shapes or {}, key, arguments or {}, replaced, graph_only
        )
    )
    loaded = Model._wrap(graph, has_taps=spec.lower().endswith(".ltap"))
    name = f"{spec} with {weights}" if weights else spec
    # The process may move to another folder before a job looks at them.
    loaded._origin = _Origin(name, tuple(map(os.path.abspath, files)), spellings)
    return loaded
