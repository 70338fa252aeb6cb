"""The stored rows of a tap whose shape varies."""

import math
import operator
from collections.abc import Sequence
from typing import Any, overload

import numpy as np

from ._arrays import Array
from ._frozen import Frozen


class Ragged(Frozen, Sequence[Array]):
    """A sequence of read-only arrays, each with a shape of its own, from a `Result`.

    An index gives a view of one row. A slice, a list of indices or a mask gives a list of those.

    Attributes:
        values: The values of all rows, flat and joined.
        offsets: Where each row starts in `values`, and where the last one ends.
        shapes: Each row's shape: [rows, rank].
        shape: The number of rows, and then a row's shape with None for each axis that varies.
    """

    _remedy = "a result is read-only"
    values: Array
    offsets: Array
    shapes: Array
    shape: tuple[int | None, ...]

    def __init__(
        self, values: Array, offsets: Array, shapes: Array, row_shape: Sequence[int | None]
    ) -> None:
        self.values, self.offsets, self.shapes = values, offsets, shapes
        self.shape = (len(shapes), *row_shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.shapes)

    @overload
    def __getitem__(self, rows: int | np.integer[Any]) -> Array: ...
    @overload
    def __getitem__(self, rows: slice | Sequence[int] | Array) -> list[Array]: ...
    def __getitem__(self, rows: Any) -> Array | list[Array]:
        if isinstance(rows, slice):
            return [self._row(row) for row in range(len(self))[rows]]
        if isinstance(rows, tuple):
            raise TypeError("the rows differ in shape, so take one first: ragged[row][...]")
        if np.ndim(rows) == 1:
            return [self._row(row) for row in np.arange(len(self))[rows]]
        row = operator.index(rows)
        if not -len(self) <= row < len(self):
            raise IndexError(f"there is no row {row} among {len(self)}")
        return self._row(row % len(self))

    def __repr__(self) -> str:
        return f"<layertap.Ragged {self.dtype}{shape_text(self.shape)}>"

    def _row(self, row: int) -> Array:
        start, end = self.offsets[row : row + 2].tolist()
        shape = self.shapes[row].tolist()
        if not 0 <= start <= end <= len(self.values) or end - start != math.prod(shape):
            raise ValueError(
                f"the result is damaged: row {row} has the shape {shape}, but the values from "
                f"{start} to {end} of {len(self.values)}"
            )
        return self.values[start:end].reshape(shape)


def shape_text(shape: Sequence[int | None]) -> str:
    return f"[{', '.join('*' if size is None else str(size) for size in shape)}]"
