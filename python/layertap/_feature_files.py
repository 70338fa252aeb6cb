"""Reading one tap from the feature files of a result folder, in each format."""

import json
import mmap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from ._arrays import Array
from ._ragged import Ragged, shape_text

MAX_HEADER_BYTES = 100_000_000
_DTYPES = {"f16": "<f2", "f32": "<f4", "f64": "<f8", "i32": "<i4", "i64": "<i8", "u8": "u1"}
_DTYPES["bool"] = "?"


def _read_npy(file: Path, name: str) -> Array:
    return np.lib.format.open_memmap(file, mode="r")


def _read_safetensors(file: Path, name: str) -> Array:
    with file.open("rb") as stream:
        length = int.from_bytes(stream.read(8), "little")
        if length > MAX_HEADER_BYTES:
            raise ValueError("its header is too long")
        entry = json.loads(stream.read(length))[name]
        offset = 8 + length + entry["data_offsets"][0]
        dtype = _DTYPES[entry["dtype"].lower()]
        # An empty array may lie at the very end, where nothing can be mapped.
        if 0 in entry["shape"]:
            offset = 0
        return np.memmap(stream, dtype, "r", offset, tuple(entry["shape"]))


class ParquetColumn:
    """Parquet's pages cannot be mapped as one array, so a tap is read when it is first used."""

    def __init__(self, file: Path, name: str) -> None:
        try:
            import pyarrow.parquet
        except ImportError as error:
            raise ImportError(
                f"reading {str(file)!r} needs pyarrow: pip install pyarrow"
            ) from error
        # The mapping outlives the file's name, which an update gives to another file.
        with file.open("rb") as stream:
            content = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
        self._open = lambda: pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content))
        self._name = name
        parquet = self._open()
        field = parquet.schema_arrow.field(name)
        self._rows = parquet.metadata.num_rows
        self._row_shape = [None if n < 0 else n for n in json.loads(field.metadata[b"shape"])]
        self.shape = (self._rows, *self._row_shape)
        self.dtype = pyarrow.array([], field.type.value_type).to_numpy().dtype

    def view(self, dtype: Any) -> "ParquetColumn":
        self.dtype = dtype
        return self

    def read(self) -> Array | Ragged:
        if None not in self.shape:
            return self._joined(self._name, self.shape, self.dtype)
        shapes = self._joined(f"{self._name}.shape", (self._rows, len(self._row_shape)), np.int64)
        offsets = np.concatenate([[0], shapes.prod(axis=1).cumsum()])
        offsets.flags.writeable = False
        values = self._joined(self._name, (offsets[-1],), self.dtype)
        return Ragged(values, offsets, shapes, self._row_shape)

    def _joined(self, name: str, shape: Any, dtype: Any) -> Array:
        array = np.empty(shape, dtype)
        flat, start = array.reshape(-1), 0
        for values in self._values(name):
            flat[start : start + len(values)] = values
            start += len(values)
        if start != array.size:
            raise ValueError(f"{name!r} has {start} values, not {array.size}")
        array.flags.writeable = False
        return array

    def _values(self, name: str) -> Iterator[Array]:
        parquet = self._open()
        for group in range(parquet.num_row_groups):
            for rows in parquet.read_row_group(group, [name]).column(name).chunks:
                yield rows.flatten().to_numpy(zero_copy_only=False)


Stored: TypeAlias = Array | Ragged | ParquetColumn

READERS: dict[str, Callable[[Path, str], Any]] = {
    "npy": _read_npy,
    "safetensors": _read_safetensors,
    "parquet": ParquetColumn,
}


class DamageError(Exception):
    """A file does not hold what the manifest says."""


def read_tap(
    tap: Mapping[str, Any], manifest: Mapping[str, Any], find: Callable[[str], Path]
) -> Stored:
    """`tap` is among the manifest's, and `find` gives the file of a name."""
    rows, row_shape, file_format = manifest["rows"], tap["shape"], manifest["file_format"]

    def read(field: str, ending: str, shape: Sequence[int | None], dtype_name: str) -> Any:
        file, name, dtype = find(tap[field]), tap["name"] + ending, np.dtype(_DTYPES[dtype_name])
        try:
            array = READERS[file_format](file, name)
        except ValueError as error:
            raise DamageError(f"{file.name}: {error}") from error
        if dtype.kind == "b" and array.dtype == np.uint8:
            array = array.view(dtype)
        if array.shape != shape or array.dtype != dtype:
            found = f"{array.dtype}{shape_text(array.shape)}"
            raise DamageError(f"{name!r} is {found}, not {dtype}{shape_text(shape)}")
        return array

    if None not in row_shape or file_format == "parquet":
        return read("file", "", (rows, *row_shape), tap["dtype"])
    offsets = read("offsets_file", ".offsets", (rows + 1,), "i64")
    shapes = read("shapes_file", ".shapes", (rows, len(row_shape)), "i64")
    return Ragged(read("file", "", (int(offsets[-1]),), tap["dtype"]), offsets, shapes, row_shape)
