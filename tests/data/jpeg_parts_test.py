"""A JPEG is decoded only as far as the crop needs, and gives the pixels of a whole one."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.data.pixels_harness import assert_same, pillow

CROP, STRETCH, STRETCH_CROP = 0, 1, 3
KINDS = {
    "4:4:4": ("RGB", {"subsampling": 0}),
    "4:2:2": ("RGB", {"subsampling": 1}),
    "4:2:0": ("RGB", {"subsampling": 2}),
    "restarts": ("RGB", {"subsampling": 2, "restart_marker_blocks": 3}),
    "progressive": ("RGB", {"progressive": True}),
    "grey": ("L", {}),
    "inks": ("CMYK", {}),
}


def jpeg(width, height, kind="4:2:0", orientation=1):
    mode, options = KINDS[kind]
    noise = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = io.BytesIO()
    Image.fromarray(noise).convert(mode).save(file, "JPEG", quality=90, exif=exif, **options)
    return file.getvalue()


def lossless_jpeg(pixels):
    """Each sample is predicted by the one to its left, or in the first column by the one above."""

    def segment(marker, body):
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    samples = pixels.astype(int)
    predicted = np.roll(samples, 1, axis=1)
    predicted[1:, 0], predicted[0, 0] = samples[:-1, 0], 128
    bits = ""
    for difference in (samples - predicted).ravel().tolist():
        size = abs(difference).bit_length()
        bits += f"{size:04b}"
        if size > 0:
            bits += f"{(difference - (difference < 0)) % 2**size:0{size}b}"
    bits += "1" * (-len(bits) % 8)
    return (
        b"\xff\xd8"
        + segment(0xC3, struct.pack(">BHHB", 8, *pixels.shape) + b"R\x11\0G\x11\0B\x11\0")
        + segment(0xC4, bytes([0, 0, 0, 0, 9, *[0] * 12, *range(9)]))
        + segment(0xDA, b"\3R\0G\0B\0\1\0\0")
        + int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")
        + b"\xff\xd9"
    )


def cut(image, resize, size):
    top, left = (resize[0] - size[0]) // 2, (resize[1] - size[1]) // 2
    resized = image.resize(resize[::-1], Image.Resampling.BICUBIC)
    return resized.crop((left, top, left + size[1], top + size[0]))


@pytest.mark.parametrize("kind", KINDS)
def test_any_part_has_pillows_pixels(tool, kind):
    rng = np.random.default_rng(0)
    for case in range(80):
        data = jpeg(*map(int, rng.integers(1, 330, 2)), kind, orientation=1 + case % 8)
        whole = pillow(data)
        # Without a resize, no filter can hide a wrong pixel.
        resize = whole.size[::-1] if case % 3 == 0 else tuple(map(int, rng.integers(1, 200, 2)))
        size = tuple(int(rng.integers(1, side + 1)) for side in resize)
        pixels = tool.preprocess(data, size, STRETCH_CROP, resize, floor=1)
        assert_same(pixels, cut(whole, resize, size))


@pytest.mark.parametrize("draft", [0, 1])
def test_a_lossless_jpeg_is_decoded_whole(tool, draft):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 80, 3), np.uint8)
    ours = tool.preprocess(lossless_jpeg(pixels), (6, 6), CROP, (10, 10), floor=1, draft=draft)
    assert_same(ours, cut(Image.fromarray(pixels), (10, 20), (6, 6)))


def test_a_turned_picture_is_made_grey_before_it_is_resized(tool):
    data = jpeg(300, 90, orientation=6)
    expected = pillow(data).convert("L").resize((20, 50), Image.Resampling.BICUBIC).convert("RGB")
    assert_same(tool.preprocess(data, (50, 20), STRETCH, grey=True), expected)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("side", [16, 17, 32, 60, 65, 130])
def test_a_draft_has_the_pixels_of_pillows(tool, kind, side):
    data = jpeg(391, 129, kind, orientation=1 + side % 8)
    image = Image.open(io.BytesIO(data))
    image.draft(None, (side, side))
    assert (image.height < 129) == (side < 65)
    image = ImageOps.exif_transpose(image).convert("RGB")
    resize = tuple(side * length // min(image.size) for length in image.size[::-1])
    pixels = tool.preprocess(data, (14, 14), CROP, (side, side), floor=1, draft=1)
    assert_same(pixels, cut(image, resize, (14, 14)))


@pytest.mark.parametrize("kind", ["4:2:0", "restarts", "progressive"])
def test_damage_outside_the_crop_is_still_found(tool, kind):
    data = jpeg(64, 640, kind)
    near_the_top = len(data) // 8
    hole = data[:near_the_top] + b"\xff\xd9" + data[near_the_top + 2 :]
    for damaged in (data[:-200], data[: len(data) * 7 // 8], hole):
        assert "cannot decode this JPEG" in tool.preprocess(damaged, (8, 8), CROP, (16, 16))
    whole = tool.preprocess(data, (8, 8), CROP, (16, 16))
    assert_same(tool.preprocess(data[:-2], (8, 8), CROP, (16, 16)), whole)


def test_a_large_jpeg_is_never_held_whole(tool):
    file = io.BytesIO()
    Image.new("RGB", (6000, 5000), "teal").save(file, "JPEG")
    assert_same(
        tool.preprocess(file.getvalue(), (64, 64), STRETCH)[0, 0],
        pillow(file.getvalue()).getpixel((0, 0)),
    )
    assert tool.peak_memory() < 6000 * 5000 * 3 // 2
