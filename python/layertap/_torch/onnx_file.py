"""Gives an export the module's names and tensors, in the form that models/onnx/traced.h states."""

import ast
from collections import Counter
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from onnxscript import ir
from torch import Tensor

from . import views
from .borrow import identity
from .hooks import RESULT
from .reference import Reference

# From an op's scopes and stack trace, to its module's path and a description of that place.
Locate = Callable[[list[str], str], tuple[str, str]]

_WEIGHTS = "weights.bin"
_ALIGNMENT = 64
_TYPES = {
    torch.float32: ir.DataType.FLOAT,
    torch.float64: ir.DataType.DOUBLE,
    torch.uint8: ir.DataType.UINT8,
    torch.int32: ir.DataType.INT32,
    torch.int64: ir.DataType.INT64,
    torch.bool: ir.DataType.BOOL,
}


def write(
    model: Any,
    tensors: dict[str, Tensor],
    originals: dict[str, Tensor],
    stored_views: dict[str, views.View],
    reference: Reference,
    locate: Locate,
    path: Path,
) -> dict[str, str]:
    """Returns where in the module each tensor comes from, and the first op of each type."""
    graph = model.graph
    for value, name in zip(graph.inputs, reference.traced, strict=True):
        value.name = name
    outputs = {
        alias: value
        for name, value in zip(reference.shapes, graph.outputs, strict=True)
        for alias in reference.taps[name].names
    }
    places, softmaxes = _name_steps(graph, locate)
    # Where rows mix, only what was checked may be tapped.
    if not reference.refused:
        outputs |= {name: value for name, value in softmaxes.items() if name not in outputs}
    graph.outputs.clear()
    for name, value in outputs.items():
        graph.append(node := ir.Node("", "Identity", [value]))
        node.outputs[0].name, node.outputs[0].type = name, value.type
        graph.outputs.append(node.outputs[0])

    tensors = _derive_views(graph, tensors, originals, stored_views)
    # An input and the result need their names more than a tensor of the module does.
    taken = {*reference.traced, RESULT}
    renamed, own = (
        {f"self.{name}" if name in taken else name: each for name, each in table.items()}
        for table in (tensors, originals)
    )
    with path.with_name(_WEIGHTS).open("wb") as file:
        _store_weights(graph, renamed, own, file)
    _add_text(graph, "layertap:result", reference.result)
    for name, reason in reference.refused.items():
        _add_text(graph, f"layertap:refused:{name}", reason)
    graph.metadata_props.clear()
    ir.save(model, path)
    return places


def _name_steps(graph: Any, locate: Locate) -> tuple[dict[str, str], dict[str, Any]]:
    """Names the exporter's tensors "/MODULE/NUMBER". Also gives each softmax a name to tap."""
    places: dict[str, str] = {}
    softmaxes: dict[str, Any] = {}
    counts: Counter[str] = Counter()
    located: dict[tuple[str, str], tuple[str, str]] = {}
    for node in ir.traversal.RecursiveGraphIterator(graph):
        scopes = node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]")
        origin = scopes, node.metadata_props.get("pkg.torch.onnx.stack_trace", "")
        if origin not in located:
            located[origin] = locate(ast.literal_eval(scopes), origin[1])
        scope, place = located[origin]
        places.setdefault(node.op_type, place)
        for value in node.outputs:
            value.name = f"/{scope}/{len(places)}"
            places[value.name] = place
        node.name = None
        node.metadata_props.clear()
        if node.op_type == "Softmax" and node.graph is graph:
            name = f"{scope}.softmax".removeprefix(".")
            softmaxes[f"{name}#{counts[name]}" if counts[name] else name] = node.outputs[0]
            counts[name] += 1
    return places, softmaxes


def _derive_views(
    graph: Any,
    tensors: dict[str, Tensor],
    originals: dict[str, Tensor],
    stored_views: dict[str, views.View],
) -> dict[str, Tensor]:
    """Computes each view of a weight from that weight. Gives the tensors that are no views."""
    stored_views = {path: view for path, view in stored_views.items() if path in tensors}
    of_copies = {identity(tensors[path]): view for path, view in stored_views.items()}
    weights = set(map(identity, [*tensors.values(), *originals.values()])) - set(of_copies)
    for number, value in enumerate(list(graph.initializers.values())):
        tensor = value.const_value.raw
        if identity(tensor) in weights:
            continue
        # One in a list or a closure has no copy.
        view = of_copies.get(identity(tensor)) or views.find(tensor, originals)
        if view is None or view.weight not in tensors:
            continue
        name = f"//view{number}"
        weight = ir.Value(name=name, const_value=ir.tensor(tensors[view.weight], name=name))
        graph.register_initializer(weight)
        ir.convenience.replace_all_uses_with(value, view.prepend_to(graph, weight, name))
        del graph.initializers[value.name]
    return {path: tensor for path, tensor in tensors.items() if path not in stored_views}


def _store_weights(
    graph: Any, tensors: dict[str, Tensor], originals: dict[str, Tensor], file: BinaryIO
) -> None:
    """All of the module's tensors become weights, used or not. Tied ones share their bytes."""
    offsets: dict[Hashable, int] = {}

    def store(name: str, tensor: Tensor, value: Any) -> None:
        if identity(tensor) not in offsets:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            offsets[identity(tensor)] = file.tell()
            file.write(tensor.detach().cpu().contiguous().numpy().data)
        value.name = name
        value.const_value = ir.ExternalTensor(
            _WEIGHTS,
            offsets[identity(tensor)],
            tensor.nbytes,
            _TYPES[tensor.dtype],
            shape=ir.Shape(tensor.shape),
            name=name,
        )
        graph.register_initializer(value)

    storable = {name: each for name, each in tensors.items() if _is_storable(each)}
    names = {
        identity(tensor): name
        for name, tensor in reversed([*storable.items(), *originals.items()])
        if name in storable
    }
    used: dict[str, Any] = {}
    exported = list(graph.initializers.values())
    graph.initializers.clear()
    for number, value in enumerate(exported):
        tensor = value.const_value.raw
        name = names.get(identity(tensor))
        if name in used:
            ir.convenience.replace_all_uses_with(value, used[name])
        elif name is not None:
            used[name] = value
        elif _is_storable(tensor):
            store(f"//constant{number}", tensor, value)
        else:
            value.name = value.const_value.name = f"//constant{number}"
            graph.register_initializer(value)
    for name, tensor in storable.items():
        store(name, tensor, used[name] if name in used else ir.Value())


def _is_storable(tensor: Tensor) -> bool:
    return tensor.dtype in _TYPES and tensor.numel() > 0


def _add_text(graph: Any, name: str, text: str) -> None:
    tensor = ir.tensor(np.frombuffer(text.encode(), np.uint8), name=name)
    graph.register_initializer(ir.Value(name=name, const_value=tensor))
