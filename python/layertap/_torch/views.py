"""Tensors that were taken from a weight beforehand, as in `self.wt = self.w.t()`.

In PyTorch they change with that weight, so the graph must compute them from it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from onnxscript import ir
from torch import Tensor


@dataclass
class View:
    weight: str
    # The order of the weight's axes, if that is all that differs.
    axes: list[int] | None = None
    # Or else, each element's position in the flattened weight.
    positions: Tensor | None = None

    def prepend_to(self, graph: Any, weight: Any, name: str) -> Any:
        """Puts the steps at the start of the graph, and gives their result."""
        if self.positions is None:
            steps = [ir.node("Transpose", [weight], {"perm": self.axes})]
        else:
            shape, positions = (
                ir.node("Constant", [], {"value": ir.tensor(each.numpy())})
                for each in (torch.tensor([-1]), self.positions)
            )
            flat = ir.node("Reshape", [weight, *shape.outputs])
            steps = [shape, positions, flat, ir.node("Gather", [*flat.outputs, *positions.outputs])]
        for number, step in enumerate(steps):
            step.outputs[0].name = f"{name}_{number}"
        graph.insert_before(graph[0], steps)
        return steps[-1].outputs[0]


def find(tensor: Tensor, weights: Mapping[str, Tensor]) -> View | None:
    """How `tensor` follows from a weight that has all of its elements in memory."""
    if not tensor.is_floating_point() or tensor.numel() == 0:
        return None
    memory = _memory(tensor)
    for name, weight in weights.items():
        if _memory(weight) == memory and (view := _as_view(tensor, name, weight)):
            return view
    return None


def _memory(tensor: Tensor) -> tuple[object, ...]:
    return tensor.device, tensor.dtype, tensor.untyped_storage().data_ptr()


def _axes(tensor: Tensor) -> list[tuple[int, int]]:
    return list(zip(tensor.shape, tensor.stride(), strict=True))


def _extent(tensor: Tensor) -> int:
    return 1 + sum((size - 1) * stride for size, stride in _axes(tensor))


def _as_view(tensor: Tensor, name: str, weight: Tensor) -> View | None:
    start = int(tensor.storage_offset() - weight.storage_offset())
    if weight.numel() == 0 or start < 0 or start + _extent(tensor) > _extent(weight):
        return None
    own, axes = _axes(tensor), _axes(weight)
    if own and sorted(own) == sorted(axes) and len(set(axes)) == len(axes):
        return View(name, axes=[axes.index(each) for each in own])
    in_memory = torch.full([_extent(weight)], -1)
    addresses = torch.arange(len(in_memory)).as_strided(weight.shape, weight.stride())
    in_memory[addresses.flatten()] = torch.arange(weight.numel())
    positions = in_memory.as_strided(tensor.shape, tensor.stride(), start).contiguous()
    return View(name, positions=positions) if positions.min() >= 0 else None
