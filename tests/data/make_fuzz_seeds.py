"""Writes tests/data/fuzz_seeds: `tools/peer_python -m tests.data.make_fuzz_seeds`."""

from pathlib import Path

from PIL import Image

from tests.data import image_files as files
from tests.data.image_files import encode, noise

PHOTO = Image.fromarray(noise(5, 7))
EXIF = Image.Exif()
EXIF[0x112] = 6
SEEDS = {
    "turned.jpg": encode(PHOTO, "JPEG", exif=EXIF, progressive=True),
    "inks.jpg": encode(PHOTO.convert("CMYK"), "JPEG"),
    "interlaced.png": files.png(noise(5, 7), 2, 8, interlaced=True),
    "animated.webp": encode(PHOTO, "WEBP", save_all=True, append_images=[PHOTO.rotate(9)]),
    "palette.gif": encode(PHOTO.quantize(4), "GIF", transparency=1),
    "plain.bmp": encode(PHOTO, "BMP"),
    "runs.bmp": files.bmp(8, 2, 4, bytes([4, 7, 0, 4, 1, 2, 0, 0, 8, 9, 0, 1]), 2, bytes(64)),
    "tiles.tif": files.tiff(noise(5, 7, 4), 2, planar=True, tile=16, tags={338: [1]}),
    "strips.tif": files.tiff(noise(7, 5, bits=16), 2),
    "jpeg.tif": encode(PHOTO.convert("YCbCr"), "TIFF", compression="jpeg"),
    "fax.tif": encode(PHOTO.convert("1"), "TIFF", compression="group4"),
    "alpha.avif": encode(noise(5, 7, 4), "AVIF"),
    "deep.ppm": files.netpbm(noise(5, 7, bits=10), 1023),
    "packed.tif": files.tiff(noise(5, 7, 1, bits=12), 1, bits=12),
    "described.tif": encode(PHOTO.convert("F"), "TIFF", description='{"shape": [5, 7]}'),
}

if __name__ == "__main__":
    for name, content in SEEDS.items():
        (Path(__file__).parent / "fuzz_seeds" / name).write_bytes(content)
