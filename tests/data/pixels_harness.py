"""Asks pixels_tool for the pixels of a file."""

import io
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.data.image_files import encode

FILTERS = ["BILINEAR", "BICUBIC", "NEAREST", "LANCZOS", "BOX", "HAMMING"]


class Tool:
    def __init__(self, folder, env=None):
        self.file = folder / "image"
        self.process = subprocess.Popen(
            "tests/data/pixels_tool", stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env
        )

    def ask(self, command, data, *numbers):
        """Returns the pixels, or the error's text."""
        self.file.write_bytes(data)
        self.process.stdin.write(f"{command} {self.file} {' '.join(map(str, numbers))}\n".encode())
        self.process.stdin.flush()
        line = self.process.stdout.readline().decode(errors="replace")
        if line.startswith("error"):
            return line
        height, width, self.adjusted = map(int, line.split())
        pixels = self.process.stdout.read(height * width * 3)
        return np.frombuffer(pixels, np.uint8).reshape(height, width, 3)

    def decode(self, data, exif=1, max_pixels=250_000_000, pixel_range=None, background=None):
        words = ["range", *pixel_range] if isinstance(pixel_range, tuple) else [pixel_range or ""]
        words += ["on", *background] if background else []
        return self.ask("decode", data, exif, max_pixels, *words)

    def preprocess(
        self,
        pixels,
        size,
        fit,
        resize=(1, 1),
        name="BICUBIC",
        floor=0,
        pillow=13,
        grey=False,
        draft=0,
    ):
        data = pixels if isinstance(pixels, bytes) else encode(pixels, "BMP")
        choices = FILTERS.index(name), floor, pillow - 12, 2 * grey, draft
        return self.ask("preprocess", data, *size, fit, *resize, *choices)

    def peak_memory(self):
        with open(f"/proc/{self.process.pid}/status") as status:
            return next(int(line.split()[1]) << 10 for line in status if "VmHWM" in line)


@pytest.fixture
def tool(tmp_path):
    tool = Tool(tmp_path)
    with tool.process:
        yield tool


def assert_same(pixels, expected):
    assert not isinstance(pixels, str), pixels
    np.testing.assert_array_equal(pixels, np.asarray(expected))


def pillow(data):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB")
