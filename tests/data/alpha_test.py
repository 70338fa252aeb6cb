"""What becomes of transparency."""

import io
import struct

import numpy as np
import pytest
from PIL import Image

from tests.data import image_files as files
from tests.data.image_files import encode, noise
from tests.data.pixels_harness import assert_same, pillow


def drawing(colour):
    return Image.fromarray(np.dstack([np.full((20, 30, 3), colour, np.uint8), noise(20, 30, 1)]))


def laid_on(colour, data):
    image = Image.open(io.BytesIO(data)).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", image.size, colour), image).convert("RGB")


def with_palette(image, kind):
    """The colour of each alpha value is that of one of its pixels."""
    pixels = np.asarray(image)
    palette = np.tile(pixels[0, 0, :3], (256, 1))
    palette[pixels[..., 3]] = pixels[..., :3]
    indices = Image.fromarray(pixels[..., 3])
    indices.putpalette(palette.tobytes())
    if kind == "GIF":
        return encode(indices, kind, transparency=int(pixels[0, 0, 3]), optimize=False)
    return encode(indices, kind, transparency=bytes(range(256)))


def bmp_with_masks(image):
    masks = struct.pack("<4I", 0xFF, 0xFF00, 0xFF0000, 0xFF000000)
    data = files.bmp(*image.size, 32, np.asarray(image)[::-1].tobytes(), 3, masks)
    return data[:14] + struct.pack("<I", 56) + data[18:]


WRITERS = {
    "png": lambda image: encode(image, "PNG"),
    "png grey": lambda image: encode(image.convert("LA"), "PNG"),
    "png of 16 bits": lambda image: files.png(np.asarray(image) * np.uint16(257), 6, 16),
    "png palette": lambda image: with_palette(image, "PNG"),
    "gif": lambda image: with_palette(image, "GIF"),
    "webp": lambda image: encode(image, "WEBP"),
    "webp lossless": lambda image: encode(image, "WEBP", lossless=True, exact=True),
    "avif": lambda image: encode(image, "AVIF"),
    "tiff": lambda image: encode(image, "TIFF"),
    "tiff grey": lambda image: encode(image.convert("LA"), "TIFF"),
    "tiff planes": lambda image: files.tiff(np.asarray(image), 2, planar=True, tags={338: [2]}),
    "bmp": bmp_with_masks,
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("colour", "background"),
    [((0, 0, 0), "white"), ((200, 30, 30), "white"), ((255, 255, 255), "black")],
)
def test_a_drawing_that_lies_wholly_in_alpha_is_laid_on_a_contrast(
    tool, writer, colour, background
):
    data = WRITERS[writer](drawing(colour))
    assert_same(tool.decode(data), laid_on(background, data))
    assert tool.adjusted


@pytest.mark.filterwarnings("ignore:Palette images")
@pytest.mark.parametrize("writer", WRITERS)
def test_other_pictures_keep_their_colours_unless_a_background_is_given(tool, writer):
    data = WRITERS[writer](Image.fromarray(noise(60, 90, 4)))
    assert_same(tool.decode(data), pillow(data))
    assert not tool.adjusted
    assert_same(tool.decode(data, background=(10, 200, 77)), laid_on((10, 200, 77), data))


def test_a_flat_picture_with_a_flat_alpha_keeps_its_colour(tool):
    data = encode(Image.new("RGBA", (5, 4), (9, 8, 7, 100)), "PNG")
    assert_same(tool.decode(data), pillow(data))


def test_a_colour_that_a_png_marks_as_transparent_shows_the_background(tool):
    data = encode(noise(9, 7, bits=1), "PNG", transparency=(1, 0, 1))
    assert_same(tool.decode(data, background=(10, 200, 77)), laid_on((10, 200, 77), data))


def test_the_fourth_byte_of_a_plain_bmp_is_alpha_unless_it_is_unused(tool):
    black = drawing((0, 0, 0))
    assert_same(tool.decode(encode(black, "BMP")), laid_on("white", encode(black, "PNG")))
    unused = noise(9, 7, 4) * np.uint8([1, 1, 1, 0])
    assert_same(tool.decode(encode(unused, "BMP"), background=(9, 9, 9)), unused[..., :3])


def test_a_fourth_band_that_is_not_alpha_hides_nothing(tool):
    bands = noise(9, 7, 4)
    assert_same(
        tool.decode(files.tiff(bands, 2, tags={338: [0]}), background=(9, 9, 9)), bands[..., :3]
    )
