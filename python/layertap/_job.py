"""`layertap extract` as a function."""

import importlib.util
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, overload

from . import _arguments, _native, _progress, _selection, _sources, _tasks
from ._arguments import PathLike
from ._choices import Exif, Precision
from ._model import Model, Port
from ._progress import OnProgress
from ._result import Result
from ._sources import Inputs
from ._taps import Taps
from ._tasks import logger


@dataclass(frozen=True)
class DryRun:
    """What a job would do.

    Attributes:
        taps: The type and shape of each tap's array, with "*" for an axis that varies.
        pending, done, skipped, vanished: How many inputs are to be computed, have a row already,
            are known to give none, and have a row but are found nowhere.
        memory_bytes: For the weights, the working memory and the queues.
        output_bytes: Of the finished files. Where shapes vary, it is estimated from a sample.
        needed_bytes: The most that the job would add to the disk at any moment.
        free_bytes: On that disk.
    """

    taps: dict[str, Port]
    pending: int
    done: int
    skipped: int
    vanished: int
    memory_bytes: int
    output_bytes: int
    needed_bytes: int
    free_bytes: int


@overload
def extract(
    model: Model | PathLike,
    inputs: Inputs,
    taps: Taps | None = ...,
    *,
    output: PathLike,
    dry_run: Literal[True],
    **options: Any,
) -> DryRun: ...
@overload
def extract(
    model: Model | PathLike,
    inputs: Inputs,
    taps: Taps | None = ...,
    *,
    output: PathLike,
    shard: tuple[int, int] | str,
    **options: Any,
) -> Result | None: ...
@overload
def extract(
    model: Model | PathLike,
    inputs: Inputs,
    taps: Taps | None = ...,
    *,
    output: PathLike,
    **options: Any,
) -> Result: ...
def extract(
    model: Model | PathLike,
    inputs: Inputs,
    taps: Taps | None = None,
    *,
    output: PathLike,
    column: str | None = None,
    box: Sequence[str] | None = None,
    member: str | None = None,
    format: Literal["npy", "safetensors", "parquet"] = "npy",
    output_dtype: Literal["f32", "f16"] = "f32",
    on_error: Literal["skip", "fail"] = "skip",
    exif: Exif = "apply",
    max_pixels: int | None = None,
    devices: str | Sequence[str] = "auto",
    precision: Precision = "f32",
    min_cosine: float = 0.98,
    threads: int | None = None,
    batch_size: int | None = None,
    shard: tuple[int, int] | str | None = None,
    overwrite: bool = False,
    prune: bool = False,
    dry_run: bool = False,
    progress: bool | OnProgress = True,
    **options: Any,
) -> Result | DryRun | None:
    """Runs a model over many inputs, writes a result folder, and opens it.

    Ctrl-C saves the work so far and raises KeyboardInterrupt. The same call then resumes the job.
    On a finished folder it computes only what is new or has changed.

    Args:
        model: A `Model`, or what to load.
        inputs: A path of an image, a folder, a path list, a tar archive, a table or an .npy file;
            a list of those; or a DataFrame. A list of nothing but images is read as a path list
            is, so it may repeat a file, and a missing one is skipped. For a model of texts, the
            strings in a list are the texts themselves, and a .txt file has one on each line.
        taps: As for `Extractor`.
        output: The result folder.
        column: A table's column of paths, encoded images or texts.
        box: A table's four columns with the left, top, right and bottom of each row's crop.
        member: Which picture or text of each sample in a tar archive, such as "jpg".
        format, output_dtype: Of the feature files.
        on_error: Whether an unreadable input is listed in `Result.skipped`, or ends the job.
        exif, max_pixels, devices, precision, threads, batch_size: As for `Extractor`.
        min_cosine: In another precision than f32, the job stops if one of its first rows has a
            lower cosine to f32. With 0 it does not compare them.
        shard: `(k, n)` does part k, from 0, of n, and "auto" reads the launcher's rank. The call
            returns None while other shards have work left.
        overwrite: Whether to replace a result that is in the folder.
        prune: Whether to drop the rows of inputs that have vanished.
        dry_run: Writes nothing, and returns a `DryRun`.
        progress: Whether to show a bar. A function gets the phase, its count so far and its total.
        **options: The keywords of `load`, and those of `Extractor` for taps and preprocessing.
    """
    _selection.check_keywords("extract", options, _selection.MODEL_KEYWORDS)
    running = _selection.Running.check(devices, precision, threads, batch_size, exif, max_pixels)
    display = _progress.display_for(progress)
    if isinstance(box, str):
        box = box.split(",")
    job = {
        "output": _arguments.path("output", output),
        "executor": running.to_devices(),
        "format": _arguments.choice("format", format, "npy", "safetensors", "parquet"),
        "output_dtype": _arguments.choice("output_dtype", output_dtype, "f32", "f16"),
        "apply_exif": running.apply_exif,
        "max_pixels": running.max_pixels,
        "fail_on_error": _arguments.choice("on_error", on_error, "skip", "fail") == "fail",
        "min_cosine": _arguments.number("min_cosine", min_cosine),
        "shard": _shard(shard),
        "overwrite": _arguments.flag("overwrite", overwrite),
        "prune": _arguments.flag("prune", prune),
        "dry_run": _arguments.flag("dry_run", dry_run),
        "member": "" if member is None else _arguments.text("member", member),
        "box": [] if box is None else _arguments.texts("box", box),
    }
    if format == "parquet" and importlib.util.find_spec("pyarrow") is None:
        raise ImportError("reading a result in Parquet needs pyarrow: pip install pyarrow")
    given = _sources.collect(inputs)
    shapes = _native.array_shapes(_sources.array_files(given))
    whole = _selection.whole_model(model, options, array_shapes=shapes)
    narrowed = _selection.narrow(whole, taps, options)
    source = _sources.source_of(given, narrowed.takes_texts(), column)
    job |= {
        "column": source.column,
        "model_name": whole._origin.name,
        "model_files": list(whole._origin.files),
        "table_name": source.table_name,
    }

    def run(paths: list[str]) -> Any:
        return _tasks.finish(
            _native.start_job(whole._graph, narrowed, job | {"inputs": paths}), display
        )

    if dry_run:
        with _sources.in_temporary_folder(source) as paths:
            return _forecast(run(paths))
    folder = Path(output)
    try:
        with _sources.in_result_folder(source, folder) as paths:
            report = run(paths)
    except KeyboardInterrupt:
        logger.warning("interrupted; the work so far is saved, and the same call resumes it")
        raise
    _summarise(report)
    if not report["complete"]:
        return None
    # A shard that starts late still lists the inputs.
    if shard is None:
        _sources.forget(folder)
    return Result(os.fspath(output))


def _shard(shard: Any) -> str:
    if shard is None:
        return "0/1"
    if isinstance(shard, str):
        return shard
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise _arguments.wrong_type("shard", '(k, n) or "auto"', shard)
    return f"{shard[0]}/{shard[1]}"


def _forecast(report: Mapping[str, Any]) -> DryRun:
    rows = report["rows"] + report["pending"]
    return DryRun(
        {name: Port(dtype, (rows, *shape)) for name, (dtype, shape) in report["taps"].items()},
        report["pending"],
        report["rows"],
        report["skipped"],
        report["vanished"],
        report["memory_bytes"],
        report["output_bytes"],
        report["needed_bytes"],
        report["free_bytes"],
    )


def _summarise(report: Mapping[str, Any]) -> None:
    logger.info("rows computed: %d, in %.1f s", report["computed"], report["seconds"])
    if not report["complete"]:
        logger.info("this shard is done; inputs left for the others: %d", report["pending"])
        return
    for count, message in [
        ("skipped", "inputs skipped: %d; the result's `skipped` says why"),
        ("cut", "texts cut to the limit of tokens: %d; the result's `cut` says which"),
        ("non_finite", 'rows with NaN or infinity: %d, marked "non_finite" in the records'),
        ("vanished", 'rows kept of vanished inputs: %d, marked "vanished"; prune=True drops them'),
    ]:
        if report[count]:
            logger.warning(message, report[count])
