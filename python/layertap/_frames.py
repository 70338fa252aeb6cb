"""A result's rows and records as one DataFrame."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ._arrays import Array, Rows
from ._ragged import Ragged

# A record has these only where they are true.
_MARKS = ("non_finite", "vanished", "cut", "null")
# These get their names before the table's columns do, so that all are named as in Parquet output.
_ALSO_IN_PARQUET = ("vanished", "label", "table", "table_row", "line")


def join(
    records: Iterable[dict[str, Any]], features: Mapping[str, Rows], all_taps: Iterable[str]
) -> Any:
    """The columns are the path, the taps, the table's other columns, and the rest of the record.

    One whose name is taken, in any letter case, gets closing underscores until it is free. The
    table's own `width` thus keeps its name, and the picture's becomes `width_`.
    """
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_pandas() needs pandas: pip install pandas") from error
    own: dict[str, list[Any]] = {}
    fields: dict[str, list[Any]] = {}
    rows = 0
    for record in records:
        del record["row"]
        _append(fields, record.pop("fields", {}), rows)
        _append(own, record, rows)
        rows += 1
    taken = {name.lower() for name in all_taps}

    def free(name: str) -> str:
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        return name

    def column(values: list[Any], is_mark: bool = False) -> Any:
        values += [None] * (rows - len(values))
        return _to_series(pandas, list(map(bool, values)) if is_mark else values)

    columns = {free("path"): column(own.pop("path", []))}
    for name, array in features.items():
        columns[name] = pandas.Series(_cells(array))
    own.setdefault("vanished", [])
    if "tokens" in own:
        own.setdefault("cut", [])
    for name in _ALSO_IN_PARQUET:
        if name in own:
            columns[free(name)] = column(own.pop(name), name in _MARKS)
    for name, values in fields.items():
        columns[free(name)] = column(values)
    for name, values in own.items():
        columns[free(name)] = column(values, name in _MARKS)
    return pandas.DataFrame(columns)


def _to_series(pandas: Any, values: list[Any]) -> Any:
    """In a type that holds every value exactly. pandas alone makes floats of integers with gaps."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    largest = max((abs(value) for value in present if type(value) is int), default=0)
    gaps = np.array([value is None for value in values], bool)
    if gaps.any() and kinds == {bool}:
        return pandas.Series(values, dtype="boolean")
    if kinds == {int} and largest < 2**63:
        numbers = np.array([value or 0 for value in values], np.int64)
        return pandas.Series(pandas.arrays.IntegerArray(numbers, gaps) if gaps.any() else numbers)
    # Its own type for text refuses the paths that are not UTF-8.
    has_odd_text = any(isinstance(value, str) and not _is_utf8(value) for value in present)
    return pandas.Series(values, dtype=object if largest > 2**53 or has_odd_text else None)


def _append(columns: dict[str, list[Any]], record: Mapping[str, Any], row: int) -> None:
    for name, value in record.items():
        values = columns.setdefault(name, [])
        values += [None] * (row - len(values))
        values.append(value)


def _cells(rows: Rows) -> Array:
    """Plain views, since pandas has no use for the class of a mapped array."""
    if isinstance(rows, Ragged):
        return np.fromiter(map(np.asarray, rows), object, len(rows))
    plain = np.asarray(rows)
    return plain if plain.ndim == 1 else np.fromiter(plain, object, len(plain))


def _is_utf8(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= each <= "\udfff" for each in text)
