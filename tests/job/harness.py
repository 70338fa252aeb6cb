"""Runs the command line on tiny models, and reads its results as a user would."""

import io
import itertools
import json
import os
import re
import subprocess
import tarfile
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


def opened(arguments, also_results=False, out="out", **options):
    """Runs a job, and returns a path for each time that it opened a file below this folder."""
    log = run(command(*arguments, out=out, **options), env=with_fault("log-opens")).stdout
    ignored = ["..", f"{out}/.layertap", f"{out}/manifest.json", *[out] * (not also_results)]
    found = map(os.path.relpath, re.findall("^opened (.*)$", log, re.MULTILINE))
    return [
        path
        for path in found
        if os.path.isfile(path) and not path.startswith(tuple(ignored)) and path[-5:] != ".ltap"
    ]


def stopped_at_each_step(arguments):
    """Runs the job again and again, and yields it while it stands still before its next write."""
    for moment in itertools.count(1):
        job = command(*arguments, "--quiet")
        with subprocess.Popen(job, env=with_fault("stop", moment)) as process:
            ended = os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            if ended.si_code != os.CLD_STOPPED:
                return
            try:
                yield process
            finally:
                process.kill()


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


def look_alike(seed):
    """All of these have one size."""
    return encode(noise(9, 9, seed=seed), "BMP")


def write_look_alikes(folder, first, count=3):
    """Files with one size and one time, as an unpacked data set has them."""
    files = [write(f"{folder}/{i}.bmp", look_alike(first + i)) for i in range(count)]
    for file in files:
        os.utime(file, (1_700_000_000, 1_700_000_000))
    return files


def write_tar(path, members, mode="w", **options):
    """`members` is a dict or pairs, of names and bytes."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode, **options) as archive:
        for name, content in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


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


def fields(out="out"):
    return [item["fields"] for item in items(out)]


def skipped(out="out"):
    return {line["path"]: line["reason"] for line in lines(f"{out}/skipped.jsonl")}


def manifest(out="out"):
    return json.loads(Path(out, "manifest.json").read_text())


def is_complete(out="out"):
    return Path(out, "manifest.json").exists() and manifest(out)["complete"]


def contents(out="out"):
    """The bytes of every file that a user sees."""
    return {path.name: path.read_bytes() for path in Path(out).glob("*") if path.is_file()}
