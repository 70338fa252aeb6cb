"""Exported models and other files that are slow to make, and are kept between runs."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path


def made(name: str, write: Callable[[str], object]) -> str:
    """The path of a file or folder, which `write` makes if it is missing, with any beside it."""
    folder = Path(os.environ["LAYERTAP_BENCH_FILES"]) / f"{name}.whole"
    if not folder.exists():
        folder.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            (Path(work) / "new").mkdir()
            write(f"{work}/new/{name}")
            shutil.move(f"{work}/new", folder)
    return str(folder / name)
