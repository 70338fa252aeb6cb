"""Reading the folder that `layertap extract` writes. docs/result-folder.md has its format."""

import base64
import json
import mmap
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from . import _arguments, _feature_files, _frames
from ._arguments import PathLike
from ._arrays import Rows
from ._feature_files import MAX_HEADER_BYTES, READERS, DamageError, ParquetColumn
from ._frozen import Frozen
from ._ragged import shape_text

_FORMAT_VERSION = 2
_SAMPLED_BLOCKS = 256
_BLOCK_BYTES = 1 << 16
_LINES_CHECKED_AT_ONCE = 1000


class Result(Frozen, Mapping[str, Rows]):
    """A finished job, from `extract` or `open`: a read-only array of rows for each tap.

    A tap whose shape varies is a `Ragged`. The result keeps showing what was opened, even if a
    later job updates the folder. A pickle holds only the folder's path.

    Attributes:
        manifest: The content of manifest.json.
    """

    manifest: dict[str, Any]
    _remedy = "a result is read-only, so keep your own values beside it"

    def __init__(self, folder: PathLike) -> None:
        _arguments.path("folder", folder)
        self._folder = Path(folder).absolute()
        version = self._manifest_version()
        try:
            self._read()
        except DamageError as error:
            raise self._damaged(str(error)) from error
        except (KeyError, TypeError, AttributeError, RecursionError, EOFError) as error:
            raise self._damaged(repr(error)) from error
        finally:
            if self._manifest_version() != version:
                raise ValueError(
                    f"a job is changing {str(self._folder)!r}: open it when it is done"
                )

    def __getitem__(self, tap: str) -> Rows:
        if tap not in self._arrays:
            raise KeyError(f"there is no tap {tap!r}, only {list(self._arrays)}")
        array = self._arrays[tap]
        if isinstance(array, ParquetColumn):
            try:
                array = self._arrays[tap] = array.read()
            except (ValueError, OSError) as error:
                raise self._damaged(f"{tap!r}: {error}") from error
        return array

    def __contains__(self, tap: object) -> bool:
        return tap in self._arrays

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    @cached_property
    def paths(self) -> list[str]:
        """Each row's input, as it was named to the job."""
        return [record["path"] for record in self._lines("items.jsonl", "rows")]

    @cached_property
    def records(self) -> list[dict[str, Any]]:
        """Each row's line of items.jsonl, with its path, its size or tokens, and any label."""
        return list(self._lines("items.jsonl", "rows"))

    @cached_property
    def cut(self) -> list[int]:
        """The rows whose texts had more tokens than the model's limit."""
        return [record["row"] for record in self._lines("items.jsonl", "rows") if record.get("cut")]

    @cached_property
    def skipped(self) -> list[dict[str, Any]]:
        """The `path` and the `reason` of each input that gave no row."""
        return list(self._lines("skipped.jsonl", "skipped"))

    def to_pandas(self, taps: str | Iterable[str] | None = None) -> Any:
        """A DataFrame with each row's path, features, record and the other columns of its table.

        A tap's cell is a read-only view of its row, or a number if the row is just that.

        Args:
            taps: The taps that get a column. By default, all.
        """
        names = list(self) if taps is None else _arguments.texts("taps", taps)
        return _frames.join(self._lines("items.jsonl", "rows"), {n: self[n] for n in names}, self)

    def __repr__(self) -> str:
        shapes = ", ".join(
            f"{name!r} {shape_text(each.shape)}" for name, each in self._arrays.items()
        )
        return f"<layertap.Result in {str(self._folder)!r}: {shapes}>"

    def __reduce__(self) -> tuple[Callable[[PathLike], "Result"], tuple[str]]:
        return open, (str(self._folder),)

    def _damaged(self, why: str) -> ValueError:
        return ValueError(f"the result in {str(self._folder)!r} is damaged: {why}")

    def _manifest_version(self) -> tuple[int, int]:
        """A job replaces the manifest before and after it replaces any other file."""
        try:
            status = (self._folder / "manifest.json").stat()
        except (FileNotFoundError, NotADirectoryError):
            raise FileNotFoundError(
                f"{str(self._folder)!r} is not a result folder: it has no manifest.json"
            ) from None
        return status.st_ino, status.st_mtime_ns

    def _read(self) -> None:
        try:
            manifest = json.loads(self._map("manifest.json")[:MAX_HEADER_BYTES])
        except ValueError as error:
            raise self._damaged(f"manifest.json: {error}") from error
        name = repr(str(self._folder))
        if not isinstance(manifest, dict) or manifest.get("format") != "layertap-features":
            raise ValueError(f"the manifest.json in {name} is not Layertap's")
        if manifest["format_version"] > _FORMAT_VERSION or manifest["file_format"] not in READERS:
            raise NotImplementedError(f"a newer Layertap wrote {name}: upgrade this one")
        if manifest["complete"] is not True:
            raise ValueError(
                f"the job in {name} is not complete: wait for it, or resume it with its command"
            )
        self.manifest = manifest
        self._lists = {file: self._map(file) for file in ("items.jsonl", "skipped.jsonl")}
        self._arrays = {
            tap["name"]: _feature_files.read_tap(tap, manifest, self._file)
            for tap in manifest["taps"]
        }
        # Reading millions of lines can wait until someone asks for them.
        for _ in islice(self._lines("items.jsonl", "rows"), _LINES_CHECKED_AT_ONCE):
            pass
        for entry in manifest.get("files", []):
            written = entry.get("sample_crc32")
            if written is not None and written != _sample_checksum(self._map(entry["file"])):
                raise self._damaged(
                    f"{entry['file']} has been edited, or its rows are out of order"
                )

    def _file(self, name: str) -> Path:
        # Opening a pipe would block.
        if "/" in name or not (self._folder / name).is_file():
            raise self._damaged(f"it has no file {name!r}")
        return self._folder / name

    def _map(self, name: str) -> mmap.mmap | bytes:
        with self._file(name).open("rb") as file:
            if os.fstat(file.fileno()).st_size == 0:
                return b""
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _lines(self, name: str, counter: str) -> Iterator[dict[str, Any]]:
        content, start, lines = self._lists[name], 0, 0
        while end := content.find(b"\n", start) + 1:
            lines += 1
            try:
                record = json.loads(content[start:end])
                if "path_base64" in record:
                    record["path"] = os.fsdecode(base64.b64decode(record.pop("path_base64")))
                _arguments.text("path", record["path"])
            except (ValueError, KeyError, TypeError, RecursionError) as error:
                raise self._damaged(f"line {lines} of {name}: {error!r}") from error
            if counter == "rows" and record.get("row") != lines - 1:
                raise self._damaged(
                    f"rows are out of order: line {lines} of {name} is row {record.get('row')!r}"
                )
            yield record
            start = end
        if lines != self.manifest.get(counter):
            raise self._damaged(f"{name} has {lines} lines, not {self.manifest.get(counter)}")


def _sample_checksum(content: mmap.mmap | bytes) -> int:
    checksum = 0
    for start in range(0, len(content), max(_BLOCK_BYTES, -(-len(content) // _SAMPLED_BLOCKS))):
        checksum = zlib.crc32(content[start : start + _BLOCK_BYTES], checksum)
    return checksum


def open(folder: PathLike) -> Result:
    """Opens the folder of a finished `layertap extract`, in any of its formats.

    The arrays are mapped from their files, except Parquet's, which pyarrow reads into memory when
    they are first used.
    """
    return Result(folder)
