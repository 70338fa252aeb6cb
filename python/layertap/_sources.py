"""A job's inputs as Python gives them, turned into what the library lists.

A list of pictures or texts and a DataFrame become a file, which is read, resumed and updated
just as a path list and a table are. That file is named after its content, so that all runs and all
shards of one job have the same input.
"""

import contextlib
import hashlib
import io
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, TypeAlias

from . import _arguments, _texts

# Also texts, a DataFrame of pandas or Polars, or an Arrow table.
Inputs: TypeAlias = _arguments.PathLike | Iterable[_arguments.PathLike] | Any

# The files that give many rows each.
_COLLECTIONS = (".txt", ".lst", ".npy", ".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")
_COLLECTIONS_IN_TAR = (".tar", ".tgz", ".tbz2", ".txz", ".tzst")
_ROW_GROUP_BYTES = 32 << 20


@dataclass(frozen=True)
class Source:
    """Either `paths`, or a file that `write` makes."""

    paths: tuple[str, ...] = ()
    write: Callable[[IO[bytes]], object] | None = None
    suffix: str = ""
    table_name: str = ""
    column: str = ""


def collect(inputs: Inputs) -> Source | list[Any]:
    """A list stays one, since only the model tells whether its strings are paths or texts."""
    if isinstance(inputs, str | os.PathLike):
        return Source((_arguments.path("inputs", inputs),))
    if _arguments.is_table(inputs):
        table = _to_arrow(inputs)
        if table.num_rows == 0:
            raise ValueError("the DataFrame has no rows")
        return Source((), lambda file: _write_parquet(table, file), ".parquet", "DataFrame")
    if hasattr(inputs, "to_pylist"):
        inputs = inputs.to_pylist()
    # The order of a set changes from run to run, and a file's lines end in line breaks.
    if isinstance(inputs, bytes | Mapping | set | frozenset | io.IOBase) or not isinstance(
        inputs, Iterable
    ):
        expected = "a path, a list of paths or texts, or a DataFrame"
        raise _arguments.wrong_type("inputs", expected, inputs)
    if not (listed := list(inputs)):
        raise ValueError("the list of inputs is empty")
    return listed


def array_files(given: Source | list[Any]) -> list[str]:
    """The inputs that may be .npy files, whose shapes an ONNX model is loaded for."""
    return [
        _arguments.path("inputs", each)
        for each in (given.paths if isinstance(given, Source) else given)
        if isinstance(each, str | os.PathLike)
        and os.fspath(each)[-4:].lower() == ".npy"
        # A text may hold one, and no path does.
        and "\0" not in os.fspath(each)
    ]


def source_of(given: Source | list[Any], takes_texts: bool, column: str | None) -> Source:
    """`given` is from `collect`."""
    if isinstance(given, Source):
        source = given
        if takes_texts and source.paths and not _names_file(source.paths[0]):
            raise FileNotFoundError(
                f"there is no file {source.paths[0][:200]!r}. If that is a text, put it in a list"
            )
    elif takes_texts and not all(isinstance(each, os.PathLike) for each in given):
        return _of_texts(given, column)
    else:
        source = _of_paths(given, takes_texts)
    return source if column is None else replace(source, column=_arguments.text("column", column))


def _names_file(name: str) -> bool:
    """Also as NAME=FILE.npy."""
    is_array = name.lower().endswith(".npy")
    return os.path.lexists(name) or (is_array and os.path.lexists(name.partition("=")[2]))


def _of_texts(texts: list[Any], column: str | None) -> Source:
    if all(isinstance(each, str) and _is_collection_file(each) for each in texts):
        raise ValueError(
            f"the strings in a list are texts, but each of these names a file, as {texts[0]!r} "
            "does. Give files as pathlib.Path, or such texts in a DataFrame"
        )
    if column is not None:
        raise ValueError("the strings in a list are texts: for tables, give each as pathlib.Path")

    def write(file: IO[bytes]) -> None:
        for number, text in enumerate(texts):
            content = _texts.encoded(text, number)
            try:
                cell = None if content is None else content.decode()
            except UnicodeDecodeError as error:
                raise ValueError(f"text {number} is not UTF-8 at byte {error.start}") from None
            file.write(json.dumps({"text": cell}, ensure_ascii=False).encode() + b"\n")

    return Source((), write, ".jsonl", "list", "text")


def _is_collection_file(name: str) -> bool:
    return _has_collection_ending(name) and _names_file(name)


def _of_paths(inputs: list[Any], takes_texts: bool) -> Source:
    paths = tuple(_arguments.path(f"input {number}", path) for number, path in enumerate(inputs))
    if takes_texts or any(_has_collection_ending(path) or os.path.isdir(path) for path in paths):
        return Source(paths)
    # A zero ends each path, so that any name stays as it is. The leading lines are passed over,
    # and keep a first name of one letter from looking like UTF-16.
    names = b"".join(path.encode("utf-8", "surrogateescape") + b"\0" for path in paths)
    return Source((), lambda file: file.write(b"\n\0\0\n\0" + names), ".lst")


def _has_collection_ending(path: str) -> bool:
    name = path.lower()
    in_tar = name.endswith(_COLLECTIONS_IN_TAR) or os.path.splitext(name)[0].endswith(".tar")
    return in_tar or name.endswith(_COLLECTIONS)


def _to_arrow(frame: Any) -> Any:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise ImportError("a DataFrame as an input needs pyarrow: pip install pyarrow") from error
    if not _arguments.is_pandas(frame):
        return pyarrow.table(frame)
    frame = _with_index_as_columns(frame)
    for position, name in enumerate(frame.columns):
        if (cells := _storable(name, frame.iloc[:, position])) is not None:
            frame.isetitem(position, cells)
    return pyarrow.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


def _with_index_as_columns(frame: Any) -> Any:
    """A shallow copy. After a filter or a sort, even an index without a name identifies a row."""
    index, frame = frame.index, frame.reset_index(drop=True)
    if list(index.names) == [None] and index.equals(frame.index):
        return frame
    for level, own in enumerate(index.names):
        values = index.get_level_values(level).to_series(index=frame.index)
        name = own if own is not None else "index" if index.nlevels == 1 else f"level_{level}"
        while name in frame.columns and not values.equals(frame[name]):
            name = f"{name}_"
        frame[name] = values
    return frame


def _storable(name: object, cells: Any) -> Any:
    """Text in place of cells that Parquet cannot hold in one column, or None if it can."""
    if cells.dtype.name == "category" and cells.cat.categories.dtype.name.startswith("interval"):
        return cells.cat.rename_categories(str)
    # These would come back as counts without their unit.
    if cells.dtype.name.startswith(("period", "timedelta")):
        return cells.astype(str).where(cells.notna(), None)
    if cells.dtype.kind != "O":
        return None
    missing = cells.isna().tolist()
    kinds = {type(cell) for cell, is_missing in zip(cells, missing, strict=True) if not is_missing}
    has_text = any(issubclass(kind, str | os.PathLike) for kind in kinds)
    if not has_text or kinds == {str}:
        return None
    if any(issubclass(kind, bytes | bytearray) for kind in kinds):
        raise ValueError(f"the column {name!r} has both text and bytes: make it all of one kind")
    return [
        None if is_missing else os.fspath(cell) if isinstance(cell, os.PathLike) else str(cell)
        for cell, is_missing in zip(cells, missing, strict=True)
    ]


def _write_parquet(table: Any, file: IO[bytes]) -> None:
    import pyarrow.parquet

    rows = max(1, table.num_rows * _ROW_GROUP_BYTES // max(table.nbytes, _ROW_GROUP_BYTES))
    pyarrow.parquet.write_table(table, file, row_group_size=rows)


def _place(source: Source, folder: Path) -> str:
    """Writes the source's file. One that is there already stays, with its times."""
    assert source.write is not None
    # Not with tempfile, whose files the other users of a shared folder could not read.
    temporary = folder / f"{os.urandom(8).hex()}.tmp"
    try:
        with temporary.open("x+b") as file:
            source.write(file)
            file.flush()
            os.fsync(file.fileno())
            file.seek(0)
            digest = hashlib.sha256()
            while block := file.read(1 << 20):
                digest.update(block)
        path = folder / (digest.hexdigest()[:32] + source.suffix)
        if not path.exists():
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    return _arguments.path("output", path)


@contextlib.contextmanager
def in_temporary_folder(source: Source) -> Iterator[list[str]]:
    if source.write is None:
        yield list(source.paths)
        return
    with tempfile.TemporaryDirectory(prefix="layertap-") as folder:
        yield [_place(source, Path(folder))]


def _given(output: Path) -> Path:
    return output / ".layertap" / "given"


@contextlib.contextmanager
def in_result_folder(source: Source, output: Path) -> Iterator[list[str]]:
    """The file stays until `forget`, unless no job has begun."""
    if source.write is None:
        yield list(source.paths)
        return
    if output.exists() and not output.is_dir():
        raise ValueError(f"the output {str(output)!r} is not a folder")
    folder = _given(output)
    new_folders = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    path = None
    try:
        path = _place(source, folder)
        yield [path]
    except BaseException:
        # A mistake in the inputs should leave no folder behind.
        if not (folder.parent / "lock").exists():
            with contextlib.suppress(OSError):
                if path is not None:
                    os.unlink(path)
                for each in new_folders:
                    each.rmdir()
        raise


def forget(output: Path) -> None:
    """Removes the files of earlier lists and DataFrames, which a complete result does not need."""
    with contextlib.suppress(OSError):
        for file in _given(output).iterdir():
            file.unlink()
        _given(output).rmdir()
