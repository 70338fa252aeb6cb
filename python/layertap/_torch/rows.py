"""Finding and comparing the rows of a value, which may have its batch on any axis."""

from collections.abc import Iterator

import torch
from torch import Tensor

# Of the L2 norm. A wrong op is far above it, and rounding in the largest models far below.
TOLERANCE = 1e-3
# What rounding leaves of each element where terms near 1 cancel.
_NOISE = 1e-6


def arrangements(value: Tensor, rows: int, size: int) -> Iterator[Tensor]:
    """Each way to read `value` as [rows, size]."""
    if value.numel() == size:
        yield value.reshape(1, size).expand(rows, size)
    elif value.numel() == rows * size:
        for axis, length in enumerate(value.shape):
            if length % rows == 0:
                yield value.unflatten(axis, (rows, -1)).movedim(axis, 0).reshape(rows, size)
            if length % rows == 0 and length > rows:
                yield value.unflatten(axis, (-1, rows)).movedim(axis + 1, 0).reshape(rows, size)


def batch_first(alone: torch.Size, among: torch.Size, rows: int) -> tuple[int, ...]:
    """The shape for one row of a value, with the batch in front if it has an axis to itself."""
    if among.numel() == rows * alone.numel():
        for axis, length in enumerate(among):
            rest = among[:axis] + among[axis + 1 :]
            # squeeze() drops the axis of a single row.
            if length == rows and alone in (rest, among[:axis] + (1,) + among[axis + 1 :]):
                return (1, *rest)
    return tuple(alone)


def distance(actual: Tensor, expected: Tensor) -> float:
    """The relative L2 error. Infinities and NaNs must be the same in both."""
    actual, expected = actual.double(), expected.double()
    same = (actual == expected) | (actual.isnan() & expected.isnan())
    error = (actual - expected).masked_fill(same, 0).norm()
    scale = expected.nan_to_num(0, 0, 0).norm() + _NOISE / TOLERANCE * expected.numel() ** 0.5
    return float((error / scale).nan_to_num(torch.inf, torch.inf))
