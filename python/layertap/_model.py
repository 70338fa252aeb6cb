"""Loading a model, and looking at it."""

import json
import logging
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _arguments, _native
from ._arguments import PathLike
from ._frozen import Frozen

logger = logging.getLogger("layertap")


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


class Model(Frozen):
    """A graph with its weights and preprocessing, from `load`.

    It never changes, and any thread may use it. A pickle holds its weights.
    """

    _remedy = "a model never changes. Load it again with other arguments or weights"
    _graph: _native.Model
    # Whether its outputs are somebody's taps, which an extractor then takes by default.
    _has_taps: bool

    def __init__(self) -> None:
        raise TypeError("a Model comes from layertap.load")

    @classmethod
    def _wrap(cls, graph: _native.Model, has_taps: bool) -> "Model":
        model = cls.__new__(cls)
        model._graph, model._has_taps = graph, has_taps
        return model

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
            return {"ltap": file.read_bytes(), "has_taps": self._has_taps}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # The mapping outlives the file's name, and its pages can be dropped from memory.
        with tempfile.TemporaryDirectory(prefix="layertap-", ignore_cleanup_errors=True) as folder:
            file = Path(folder, "model.ltap")
            file.write_bytes(state["ltap"])
            self._graph, self._has_taps = load(file)._graph, state["has_taps"]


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
    spec = _arguments.path("model", model)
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
    return load_replacing(
        spec,
        (False, False, False),
        "" if weights is None else _arguments.path("weights", weights),
        size,
        "" if preprocess_like is None else _arguments.path("preprocess_like", preprocess_like),
        {
            _arguments.text("a key of input_shapes", name): _arguments.counts("input_shapes", shape)
            for name, shape in (input_shapes or {}).items()
        },
        "" if weights_key is None else _arguments.text("weights_key", weights_key),
        {
            _arguments.text("a key of model_args", name): json.dumps(value)
            for name, value in (model_args or {}).items()
        },
    )


def load_replacing(
    model: PathLike,
    replaced: tuple[bool, bool, bool],
    weights: str = "",
    size: Sequence[int] | None = None,
    like: str = "",
    shapes: dict[str, Any] | None = None,
    key: str = "",
    arguments: dict[str, str] | None = None,
) -> Model:
    """`replaced` says whether the caller brings its own geometry, interpolation and colours."""
    spec = _arguments.path("model", model)
    graph = _native.load(
        spec, weights, size, like, shapes or {}, key, arguments or {}, replaced, logger.warning
    )
    for note in graph.notes():
        logger.warning(note)
    return Model._wrap(graph, has_taps=spec.lower().endswith(".ltap"))
