"""What the tests of checkpoints and options share."""

import json
import math
import shutil
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tests.job import harness as h

DATA = Path("tests/models/data").absolute()
TINY = DATA / "tiny"


def waves(shape):
    """As in tools/references/common.py."""
    return np.float32(np.arange(math.prod(shape)) * 7919 % 257 / 64 - 2).reshape(shape)


def array(shape=(1, 3, 32, 32)):
    np.save("x.npy", waves(shape))
    return "x.npy"


def photo():
    Image.fromarray(np.uint8(waves((40, 52, 3)) * 60 + 128)).save("a.png")
    return "a.png"


def copy_of(name, files=None):
    """A tiny model's folder, with these members set in its JSON files."""
    folder = Path(tempfile.mkdtemp(dir="."))
    for file in (TINY / name).iterdir():
        shutil.copyfile(file, folder / file.name)
    for file, members in (files or {}).items():
        path = folder / file
        own = json.loads(path.read_text()) if path.exists() else {}
        path.write_text(json.dumps(own | members))
    return folder


def features(model, *arguments, tap="@embedding"):
    out = tempfile.mkdtemp(dir=".")
    h.extract(*arguments, f"-ty={tap}", model=model, out=out)
    return np.load(f"{out}/y.npy")


def refusal(model, *arguments):
    return h.extract(*arguments, model=model, status=1)


def assert_close(values, expected):
    assert values.size == np.size(expected)
    error = values.ravel() - np.ravel(expected)
    assert np.linalg.norm(error) < 1e-4 * np.linalg.norm(expected)
