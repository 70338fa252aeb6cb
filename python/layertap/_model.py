"""Loading a model, and looking at it."""

import json
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from . import _arguments, _native, _tasks, _torch_tensors
from ._arguments import PathLike
from ._choices import Tower
from ._frozen import Frozen
from ._weights import Keys


@dataclass(frozen=True)
class Port:
    """An input or an output.

    A size is a number, "batch", a multiple such as "batch*12", or "*" where it follows the length
    of a text or the size of a picture.
    """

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
        return dict(self._outputs)

    @cached_property
    def _outputs(self) -> dict[str, Port]:
        # Finding the axes that vary builds the graph at other sizes.
        return {name: Port(*port) for name, port in self._graph.outputs().items()}

    @property
    def max_tokens(self) -> int | None:
        """The tokens past which a text is cut, or None for a model that takes no texts."""
        return self._graph.max_tokens()

    @property
    def prompts(self) -> dict[str, str]:
        """The prompts that `prompt=` can choose, by name."""
        return self._graph.prompts()

    def nodes(self, pattern: str | None = None) -> list[Node]:
        """What can be tapped, in graph order. `pattern` is a tap's NODE, such as "blocks.*.mlp".

        Weights count in their layers, and are listed only when nothing else matches. A model of
        any size shows the shapes at its usual size.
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
        return self._graph.narrow([tap], [], {})

    def _import_head(self, module: Any, onto: str) -> "Model":
        from ._torch import from_torch

        joints = Model._wrap(self._trunk(onto), has_taps=True).outputs
        [joint, *others] = joints.values()
        sizes = [size for size in joint.shape[1:] if isinstance(size, int)]
        if others or joint.shape != ("batch", *sizes):
            raise ValueError(
                f"onto must name one value with rows of one shape, not {describe(joints)}"
            )
        example = np.random.default_rng(0).standard_normal((2, *sizes), np.float32)
        try:
            return from_torch(module, _torch_tensors.example_for(module, example, joint.dtype))
        except ValueError as error:
            shape = ", ".join(map(str, joint.shape))
            raise ValueError(
                f"{onto!r} gives {joint.dtype}[{shape}], on which the head fails: {error}"
            ) from error

    def __repr__(self) -> str:
        texts = "" if self.max_tokens is None else f"texts of up to {self.max_tokens} tokens as "
        return f"<layertap.Model from {texts}{describe(self.inputs)} to {describe(self.outputs)}>"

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
    fit: Literal["native"] | None = None,
    tower: Tower | None = None,
    max_tokens: int | None = None,
    prompt: str | None = None,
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
        fit: With "native", the model takes any size, and keeps each picture whole at its own.
        tower: Which half of CLIP or SigLIP. By default "image".
        max_tokens: Longer texts are cut. By default, the model's own limit.
        prompt: The name of one of a sentence-transformers model's prompts, such as "query".
    """
    if fit not in (None, "native"):
        raise ValueError(f'load takes only fit="native": give fit={fit!r} to the extractor')
    options = check_load_options(
        weights,
        weights_key,
        model_args,
        image_size,
        preprocess_like,
        input_shapes,
        tower,
        max_tokens,
        prompt,
    )
    loaded = load_replacing(model, (False, False, False), any_size=fit is not None, **options)
    if fit is not None:
        # This also refuses a model that cannot follow, such as one of texts.
        loaded._graph = loaded._graph.narrow([], [], {"fit": fit})
    return loaded


def check_load_options(
    weights: PathLike | None = None,
    weights_key: str | None = None,
    model_args: Mapping[str, object] | None = None,
    image_size: int | tuple[int, int] | None = None,
    preprocess_like: PathLike | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    tower: Tower | None = None,
    max_tokens: int | None = None,
    prompt: str | None = None,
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
    options: dict[str, Any] = {
        "input_shapes": {
            _arguments.text("a key of input_shapes", name): _arguments.counts("input_shapes", shape)
            for name, shape in (input_shapes or {}).items()
        },
        "model_args": {
            _arguments.text("a key of model_args", name): json.dumps(value)
            for name, value in (model_args or {}).items()
        },
    }
    plain: list[tuple[str, object, Callable[[str, Any], object]]] = [
        ("weights", weights, _arguments.path),
        ("weights_key", weights_key, _arguments.text),
        ("image_size", size, _arguments.counts),
        ("preprocess_like", preprocess_like, _arguments.path),
        ("tower", tower, _arguments.text),
        ("max_tokens", max_tokens, _arguments.count),
        ("prompt", prompt, _arguments.text),
    ]
    return options | {name: check(name, value) for name, value, check in plain if value is not None}


def load_replacing(model: PathLike, replaced: tuple[bool, bool, bool], **options: Any) -> Model:
    """`replaced` says whether the caller brings its own geometry, interpolation and colours.

    `options` are fields of the library's LoadOptions, which have been checked.
    """
    spec = _arguments.path("model", model)
    graph, files, spellings = _tasks.finish(_native.start_load(spec, replaced, options))
    weights = options.get("weights")
    loaded = Model._wrap(graph, has_taps=spec.lower().endswith(".ltap"))
    name = f"{spec} with {weights}" if weights else spec
    # The process may move to another folder before a job looks at them.
    loaded._origin = _Origin(name, tuple(map(os.path.abspath, files)), spellings)
    return loaded
