"""Makes format_1_finished.tar with the program of commit 2b842f9. It must never be made again.

From the runfiles of //tests/job:formats_test:

    python -m tests.job.make_finished_fixture /path/to/format_1_finished.tar /path/to/old/layertap
"""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.job.make_format_fixture import anonymous

UNFINISHED = Path("tests/job/format_1.tar").absolute()
TINY_MODEL = Path("tests/models/data/tiny/timm_vit").absolute()
TINY_FLAGS = ["tall", "-t", "images", "--fit=stretch", "--interpolation=bilinear"]
TINY_FLAGS += ["--mean=0", "--std=1"]


def tall_photo(seed):
    """Pillow 12 and Pillow 13 resize it in different orders."""
    return encode(noise(160, 40, seed=seed), "PNG")


def extract(*inputs, **options):
    for file in Path().glob("*/*.*"):
        os.utime(file, (1_700_000_000, 1_700_000_000))
    for file in Path().glob("*.*"):
        os.utime(file, (1_700_000_000, 1_700_000_000))
    h.extract(*inputs, **{"model": "image.ltap"} | options)


def make_results():
    drawing = Image.new("RGBA", (12, 12))
    drawing.putalpha(Image.fromarray(noise(12, 12)).convert("L"))
    h.write("photos/drawing.png", encode(drawing, "PNG"))
    gone = h.make_photos(4)[1]
    for kind in ("npy", "parquet"):
        extract("photos", "--format", kind, out=f"out-{kind}")
    gone.unlink()
    for kind in ("npy", "parquet"):
        extract("photos", "--format", kind, out=f"out-{kind}")

    h.write_tar("shard.tar", [("0.png", h.photo(0)), ("0.cls", b"7"), ("1.png", h.photo(1))])
    extract("shard.tar", out="out-tar")
    np.save("x.npy", np.full((2, 3), 0.5, np.float32))
    np.save("ids.npy", np.arange(6).reshape(2, 3))
    extract("x=x.npy", "ids=ids.npy", model="pair.ltap", out="out-arrays")

    # That program takes the second data set for the first, moved, and keeps the wrong rows.
    for name, first in (("train", 0), ("test", 10)):
        shutil.rmtree("train", ignore_errors=True)
        h.write_look_alikes(name, first)
        extract(name, out="out-deceived")

    h.write("tall/0.png", tall_photo(0))
    os.symlink(TINY_MODEL, "tiny")
    extract(*TINY_FLAGS, model="tiny", out="out-tall")
    np.save("ready.npy", np.ones((1, 3, 32, 32), np.float16))
    extract("ready.npy", model="tiny", out="out-ready")
    os.remove("tiny")


if __name__ == "__main__":
    h.LAYERTAP = sys.argv[2]
    with tarfile.open(sys.argv[1], "x") as archive, tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        shutil.copyfile(h.MODELS / "pair.ltap", "pair.ltap")
        with tarfile.open(UNFINISHED) as unfinished:
            unfinished.extract("image.ltap", filter="data")
        make_results()
        for name in sorted(os.listdir()):
            archive.add(name, filter=anonymous)
