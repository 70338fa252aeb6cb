"""Writes JPEGs of about ImageNet's sizes, as a folder and as a tar.

File i shows picture i modulo --distinct. A comment inside it makes its bytes unlike any other's.
"""

import argparse
import io
import os
import struct
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from tools.gpu.kit import ROOT
from tools.gpu.records import record

SIZES = [(500, 375), (375, 500), (500, 333), (500, 375)]


def example_photos() -> list[Image.Image]:
    files = sorted((ROOT / "examples/photos").glob("*.*g"))
    return [Image.open(file).convert("RGB") for file in files]


def encode(photo: Image.Image, size: tuple[int, int], random: np.random.Generator) -> bytes:
    margins = (random.random(4) * 0.2 * np.tile(photo.size, 2)).astype(int)
    part = ImageOps.fit(ImageOps.crop(photo, tuple(margins.tolist())), size)
    # Decoding takes longer with more detail. The grain brings a file to about 100 KB.
    grainy = np.asarray(part) + random.normal(0, 15, (size[1], size[0], 1))
    file = io.BytesIO()
    Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=93)
    return file.getvalue()


def with_comment(jpeg: bytes, text: bytes) -> bytes:
    """The comment comes after the JFIF header, which has to be the first segment."""
    end = 4 + int.from_bytes(jpeg[4:6], "big")
    return b"".join([jpeg[:end], struct.pack(">HH", 0xFFFE, 2 + len(text)), text, jpeg[end:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, required=True)
    parser.add_argument("--tar", type=Path, required=True)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--distinct", type=int, required=True)
    arguments = parser.parse_args()
    photos = example_photos()
    random = np.random.default_rng(1)
    jpegs = [
        encode(photos[i % len(photos)], SIZES[i % len(SIZES)], random)
        for i in range(arguments.distinct)
    ]
    with tarfile.open(arguments.tar, "w", format=tarfile.USTAR_FORMAT) as archive:
        for i in range(arguments.count):
            member = tarfile.TarInfo(f"{i // 1000:03}/{i:06}.jpg")
            content = with_comment(jpegs[i % len(jpegs)], member.name.encode())
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
            file = arguments.folder / member.name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
    mean_bytes = sum(map(len, jpegs)) // len(jpegs)
    record("photos", count=arguments.count, mean_bytes=mean_bytes, folder=str(arguments.folder))
    # Otherwise the first job's commits would wait for gigabytes that are still on their way.
    if arguments.count * mean_bytes > 1 << 30:
        os.sync()


if __name__ == "__main__":
    main()
