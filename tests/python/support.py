"""What the tests of the Python package share."""

import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from tests.job import harness as h

ROOT = Path(__file__).absolute().parents[2]
TINY = ROOT / "tests/models/data/tiny"
VIT = TINY / "timm_vit"
ONNX_VIT = ROOT / "tests/models/onnx/data/vit_torchscript.onnx"
PHOTOS = sorted((ROOT / "examples/photos").glob("*.[jp][pn]g"))
TAPS = {"mid": "@block.0:map", "last": "@embedding"}


def from_the_command_line(inputs, *flags, model=VIT, taps=TAPS):
    arguments = [f"--tap={name}={tap}" for name, tap in taps.items()]
    h.extract(*inputs, *arguments, *flags, "--overwrite", model=model)
    return {name: np.load(f"out/{name}.npy") for name in taps}


def assert_same_bytes(actual, expected):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
        assert actual[name].tobytes() == array.tobytes(), name


def run_python(program, *arguments, status=0):
    """Runs the text in a new interpreter, and returns what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(program), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert result.returncode == status, result.stderr
    return result.stdout


def snippets(page):
    """The Python blocks of a page of the manual, but for those that show PyTorch's way."""
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)
    return [block for block in blocks if not block.startswith("# PyTorch\n")]


def copy_photos(folder="photos"):
    return [h.write(Path(folder, photo.name), photo.read_bytes()) for photo in PHOTOS]
