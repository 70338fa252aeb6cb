"""Runs the command line on tiny models, and reads its results as a user would."""

import io
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

from tests.data.image_files import encode, noise

LAYERTAP = str(Path("cli/layertap").absolute())
FAULTS = str(Path("tests/job/libfaults.so").absolute())
MODELS = Path("tests/job/models").absolute()
IMAGE_MODEL = MODELS / "image.ltap"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def command(*arguments, model=IMAGE_MODEL, out="out"):
    return [LAYERTAP, "extract", str(model), *map(str, arguments), "-o", str(out), "--devices=cpu"]


def with_fault(fault, at=0):
    return os.environ | {"LD_PRELOAD": FAULTS, "FAULT": fault, "FAULT_AT": str(at)}


def run(arguments, status=0, **options):
    """With `status` None, any exit status is fine."""
    result = subprocess.run(arguments, capture_output=True, text=True, timeout=120, **options)
    assert status in (None, result.returncode), result.stderr
    return result


def extract(*arguments, status=0, env=None, **options):
    """Returns what was printed on stderr."""
    return run(command(*arguments, **options), status, env=env).stderr


def computed(messages):
    return sum(int(n.replace(",", "")) for n in re.findall(r"computed ([\d,]+) row", messages))


def photo(seed, kind="PNG"):
    return encode(noise(12 + seed % 7, 11 + seed % 5, seed=seed), kind)


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def make_photos(count, folder="photos", first=0):
    return [write(f"{folder}/{i:03}.png", photo(i)) for i in range(first, first + count)]


def normalised(image, mean=MEAN, std=STD):
    pixels = np.asarray(image, np.float32) / np.float32(255)
    return ((pixels - np.float32(mean)) / np.float32(std)).transpose(2, 0, 1)


def cropped(image, short=10, size=8, resample=Image.Resampling.BILINEAR):
    resized = image.resize([int(short * side / min(image.size)) for side in image.size], resample)
    left, top = (round((side - size) / 2) for side in resized.size)
    return resized.crop((left, top, left + size, top + size))


def expected_map(file):
    """The image model's "map" for a path or for bytes, by Pillow and NumPy."""
    image = Image.open(io.BytesIO(file) if isinstance(file, bytes) else file).convert("RGB")
    windows = np.lib.stride_tricks.sliding_window_view(normalised(cropped(image)), (3, 3), (1, 2))
    return np.einsum("cyxij,ocij->oyx", windows, np.sin(np.arange(108)).reshape(4, 3, 3, 3))


def assert_rows_are(files, out="out"):
    expected = np.stack([expected_map(file) for file in files])
    np.testing.assert_allclose(np.load(f"{out}/map.npy"), expected, atol=1e-4)
    np.testing.assert_allclose(np.load(f"{out}/pooled.npy"), expected.mean((2, 3)), atol=1e-4)
    assert [item["row"] for item in items(out)] == list(range(len(files)))


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def items(out="out"):
    return lines(f"{out}/items.jsonl")


def paths(out="out"):
    return [item["path"] for item in items(out)]


def skipped(out="out"):
    return {line["path"]: line["reason"] for line in lines(f"{out}/skipped.jsonl")}


def manifest(out="out"):
    return json.loads(Path(out, "manifest.json").read_text())


def is_complete(out="out"):
    return Path(out, "manifest.json").exists() and manifest(out)["complete"]


def contents(out="out"):
    """The bytes of every file that a user sees."""
    return {path.name: path.read_bytes() for path in Path(out).glob("*") if path.is_file()}
