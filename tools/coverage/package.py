"""Imports Layertap as `./bazelw build //python` leaves it, with its sources in this checkout."""

import importlib
import importlib.util
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


def import_built() -> Any:
    extension = ROOT / "bazel-bin/python/layertap/_native.so"
    spec = importlib.util.spec_from_file_location("layertap._native", extension)
    if not extension.exists() or spec is None or spec.loader is None:
        sys.exit("build the package first: ./bazelw build //python")
    sys.modules[spec.name] = native = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(native)
    sys.path.insert(0, str(ROOT / "python"))
    return importlib.import_module("layertap")


layertap = import_built()
