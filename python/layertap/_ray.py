"""The callable for Ray Data. It needs Ray only to learn its share of the machine."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from . import _arguments
from ._arguments import PathLike
from ._arrays import Array
from ._extractor import Extractor, Features
from ._frozen import Frozen
from ._model import Model
from ._taps import Taps
from ._tasks import logger


class RayExtractor(Frozen):
    """For `Dataset.map_batches`, which makes one in each actor.

    It gives each batch's columns and one for each tap. Images and arrays that it has read are
    dropped, and a column of paths or texts stays. Texts also get the column COLUMN_cut, which says
    whether each had more tokens than the model's limit.

    Args:
        model: What each actor loads, or a loaded model, which Ray sends to them.
        taps: As for `Extractor`.
        column: The column of paths, encoded bytes, pictures, texts or ready arrays. For a model
            with several inputs, a list of the columns that have their names.
        on_error: Whether a null or an unreadable image fails the batch, or just loses its row.
        **options: As for `Extractor`. By default, `threads` is the actor's `num_cpus`.

    Attributes:
        extractor: The actor's `Extractor`.
    """

    _remedy = "make a new one with other arguments"
    extractor: Extractor

    def __init__(
        self,
        model: Model | PathLike,
        taps: Taps | None = None,
        *,
        column: str | Sequence[str],
        on_error: Literal["fail", "skip"] = "fail",
        **options: Any,
    ) -> None:
        self._columns = _arguments.texts("column", column)
        self._by_name = not isinstance(column, str)
        self._skip = _arguments.choice("on_error", on_error, "fail", "skip") == "skip"
        if options.get("output_device") is not None:
            raise ValueError("Ray's batches are in the host's memory: leave out output_device=")
        if options.get("threads") is None:
            options["threads"] = _assigned_cores()
        self.extractor = Extractor(model, taps, **options)

    def __call__(self, batch: Mapping[str, Array]) -> dict[str, Array]:
        if not isinstance(batch, Mapping):
            raise _arguments.wrong_type("RayExtractor", 'batch_format="numpy"', batch)
        for name in self._columns:
            if name not in batch:
                raise ValueError(f"the batch has no column {name!r}, only {list(batch)}")
        inputs: Any = {name: batch[name] for name in self._columns}
        if not self._by_name:
            inputs = self._rows_of(inputs[self._columns[0]])
        has_texts = self.extractor._takes_texts and not self._by_name and np.ndim(inputs) == 1
        kept = {
            name: values
            for name, values in batch.items()
            if name not in self._columns or has_texts or _holds_paths(values)
        }
        rows = self.extractor(inputs, on_error="skip") if self._skip else self.extractor(inputs)
        added = {name: _column(each) for name, each in rows.items()}
        for name in added:
            if name in kept:
                raise ValueError(f"the tap {name!r} would replace a column: give it another name")
        if not isinstance(rows, Features):
            return kept | added
        if has_texts:
            mark = f"{self._columns[0]}_cut"
            while mark in kept or mark in added:
                mark += "_"
            added[mark] = np.isin(rows.kept, rows.cut)
        for row, reason in rows.skipped.items():
            labels = {name: each[row] for name, each in kept.items() if isinstance(each[row], str)}
            if has_texts:
                labels.pop(self._columns[0], None)
            logger.warning("skipped %s: %s", labels or "a row", reason)
        if rows.skipped:
            kept = {
                name: np.delete(each, list(rows.skipped), axis=0) for name, each in kept.items()
            }
        return kept | added

    def _rows_of(self, column: Array) -> Array | list[Array]:
        """Ray stacks grey pictures of one size, and the stack could be taken for one picture."""
        is_stack = isinstance(column, np.ndarray) and column.dtype.kind == "u" and column.ndim < 4
        return list(column) if is_stack and self.extractor._takes_images else column


def _column(rows: Array | list[Array]) -> Array:
    """Ray takes rows that differ in shape as an array of arrays."""
    return np.fromiter(rows, object, len(rows)) if isinstance(rows, list) else rows


def _holds_paths(values: Array) -> bool:
    first = next((value for value in values if value is not None), None)
    return isinstance(first, str | os.PathLike)


def _assigned_cores() -> int | None:
    """Without this, each actor of a machine would start a thread for every core."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    if context.worker.mode != ray.WORKER_MODE:
        return None
    cores = context.get_assigned_resources().get("CPU", 0)
    return max(int(cores), 1) if cores else None
