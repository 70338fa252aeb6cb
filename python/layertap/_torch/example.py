"""The example, as the named inputs of a model and a way to call the module with them."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from .. import _arguments
from .borrow import WithoutGpus, on_the_cpu

Inputs = dict[str, Tensor]

# The module is checked on this many rows, and traced on the middle one. A row that depends on those
# before it or after it, or on its position, then differs from that row alone.
CHECKED_ROWS = 3


def map_tensors(value: Any, change: Callable[[str, Tensor], Tensor], path: str) -> Any:
    """`value` with each tensor in its tuples, lists and dicts changed. Paths are as in "xs.0"."""
    if isinstance(value, Tensor):
        return change(path, value)
    if isinstance(value, Mapping):
        prefix = f"{path}." if path else ""
        return {key: map_tensors(part, change, f"{prefix}{key}") for key, part in value.items()}
    if isinstance(value, tuple | list):
        parts = [map_tensors(part, change, f"{path}.{i}") for i, part in enumerate(value)]
        return getattr(type(value), "_make", type(value))(parts)
    return value


class Example:
    def __init__(self, module: nn.Module, example: Any) -> None:
        if not isinstance(example, Tensor | tuple | Mapping):
            raise _arguments.wrong_type("example", "a tensor, a tuple or a dict", example)
        self._positional, self._keywords = _name_arguments(module, example)
        self.inputs: Inputs = {}
        self._arguments(self._collect)
        self.rows = next((len(each) for each in self.inputs.values() if each.ndim > 0), 0)
        if self.rows == 0:
            raise ValueError("the example needs a tensor with at least one row on its first axis")
        # The others, such as a scalar or a square mask, are inputs that all rows share.
        self.batched = [
            name for name, each in self.inputs.items() if each.ndim and len(each) in (1, self.rows)
        ]
        for name in self.batched:
            tensor = self.inputs[name]
            self.inputs[name] = tensor.expand(self.rows, *tensor.shape[1:]).contiguous()

    def call(self, module: nn.Module, inputs: Inputs) -> Any:
        # A module may change its input in place.
        positional, keywords = self._arguments(lambda name, _: inputs[name].clone())
        with WithoutGpus():
            return module(*positional, **keywords)

    def to_check(self) -> Inputs:
        """CHECKED_ROWS rows that differ: the example's first two, and variations of its first."""
        inputs = dict(self.inputs)
        for name in self.batched:
            own = self.inputs[name][:2]
            before = [] if len(own) == 2 else [_varied(own[:1], seed=1)]
            inputs[name] = torch.cat([*before, own, _varied(own[:1], seed=2)])
        return inputs

    def middle_row(self, inputs: Inputs) -> Inputs:
        return inputs | {name: inputs[name][1:2].clone() for name in self.batched}

    def with_far_neighbours(self, inputs: Inputs) -> Inputs:
        """The same middle row, between one whose floats are all lower and one whose are higher."""
        spread = dict(inputs)
        for name in self.batched:
            if inputs[name].is_floating_point() and inputs[name].numel():
                before, middle, after = inputs[name].split(1)
                step = 2 * inputs[name].nan_to_num(0, 0, 0).abs().max() + 1
                spread[name] = torch.cat([before - step, middle, after + step])
        return spread

    def _collect(self, name: str, tensor: Tensor) -> Tensor:
        if name in self.inputs:
            raise ValueError(f"the example has two tensors named {name!r}")
        # A copy that is made in inference mode could not be traced.
        with torch.inference_mode(False):
            self.inputs[name] = on_the_cpu(tensor)
        return tensor

    def _arguments(self, change: Callable[[str, Tensor], Tensor]) -> tuple[list, dict[str, Any]]:
        positional = [map_tensors(value, change, name) for name, value in self._positional]
        return positional, map_tensors(self._keywords, change, "")


def _name_arguments(module: nn.Module, example: Any) -> tuple[list[tuple[str, Any]], Mapping]:
    signature = inspect.signature(module.forward)
    kinds = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    names = [name for name, each in signature.parameters.items() if each.kind in kinds]
    if isinstance(example, Mapping):
        try:
            signature.bind(**example)
        except TypeError:
            # As in forward(self, batch).
            if len(names) == 1:
                return [("", example)], {}
        return [], example
    values = example if isinstance(example, tuple) else (example,)
    names += [f"input{i}" if len(values) > 1 else "input" for i in range(len(names), len(values))]
    return list(zip(names, values, strict=False)), {}


def _varied(row: Tensor, seed: int) -> Tensor:
    """Another row that is as valid: floats keep their signs, ids are only moved, and masks stay."""
    if row.is_floating_point():
        noise = torch.rand(row.shape, generator=torch.Generator().manual_seed(seed), device="cpu")
        is_blank = bool((row == row.flatten()[:1]).all())
        is_mask = not is_blank and bool(((row == 0) | (row == 1)).all())
        return row if is_mask else noise if is_blank and not row.any() else row * (0.5 + noise / 2)
    return row.roll(seed, -1) if row.numel() and row.max() > 1 else row
