"""Which stored values mean black and white."""

import numpy as np
import pytest

from tests.data import image_files as files
from tests.data.image_files import encode, noise
from tests.data.pixels_harness import assert_same, pillow


def scaled(values, low, high):
    levels = np.rint(np.clip((values.astype(float) - low) / (high - low) * 255, 0, 255))
    return np.broadcast_to(levels, (*values.shape[:2], 3))


def high_bytes(values):
    return np.broadcast_to(values >> 8, (*values.shape[:2], 3))


def png(values, significant_bits=None):
    channels = values.shape[2]
    chunk = (
        files.png_chunk(b"sBIT", bytes([significant_bits] * channels)) if significant_bits else b""
    )
    return files.png(values, {1: 0, 2: 4, 3: 2, 4: 6}[channels], 16, chunks=chunk)


def tiff(values, **options):
    return files.tiff(values, 1 if values.shape[2] == 1 else 2, **options)


WRITERS = {
    "png": png,
    "tiff": tiff,
    "tiff that states all 16 bits": lambda values: tiff(values, tags={281: [65535]}),
    "netpbm": lambda values: files.netpbm(values, 65535),
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("bits", [8, 12, 14])
def test_few_bits_in_16_need_a_range(tool, writer, channels, bits):
    values, white = noise(9, 7, channels, bits=16) >> (16 - bits), 2**bits - 1
    data = WRITERS[writer](values)
    assert f"options.pixel_range, such as 0,{white} " in tool.decode(data)
    assert_same(tool.decode(data, pixel_range=(0, white)), scaled(values, 0, white))
    assert tool.adjusted
    assert_same(tool.decode(data, pixel_range="image"), scaled(values, values.min(), values.max()))


@pytest.mark.parametrize("brightest", [0, 16384])
def test_a_picture_that_is_black_or_reaches_a_quarter_needs_no_range(tool, brightest):
    values = np.uint16([[[0], [brightest // 2], [brightest]]])
    assert_same(tool.decode(png(values)), high_bytes(values))
    assert not tool.adjusted


def test_an_opaque_alpha_does_not_count_as_brightness(tool):
    values = noise(9, 7, 4, bits=12) | np.uint16([0, 0, 0, 65535])
    assert "options.pixel_range" in tool.decode(png(values))
    result = tool.decode(png(values), pixel_range=(0, 4095), background=(9, 9, 9))
    assert_same(result, scaled(values[..., :3], 0, 4095))


def test_an_alpha_of_as_few_bits_as_the_colours_is_opaque_at_their_white(tool):
    values = noise(9, 7, 4, bits=12) | np.uint16([0, 0, 0, 4095])
    result = tool.decode(png(values), pixel_range=(0, 4095), background=(9, 9, 9))
    assert_same(result, scaled(values[..., :3], 0, 4095))


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("bits", [9, 12, 15])
def test_a_range_that_the_file_states_is_used_unless_another_is_given(tool, channels, bits):
    values, white = noise(9, 7, channels, bits=bits), 2**bits - 1
    for data in [
        png(values, bits),
        files.netpbm(values, white),
        tiff(values, tags={281: [white]}),
        tiff(values, tags={341: [white] * channels}),
        tiff(values, bits=bits),
        tiff(values, bits=bits, order=">", planar=True, tile=16),
    ]:
        assert_same(tool.decode(data), scaled(values, 0, white))
        assert tool.adjusted
        assert_same(tool.decode(data, pixel_range=(100, 400)), scaled(values, 100, 400))


def test_a_tiff_may_state_its_least_value_or_its_bits_in_ome(tool):
    values = noise(9, 7, 1, bits=10) + 500
    assert_same(
        tool.decode(tiff(values, tags={280: [500], 281: [1600]})), scaled(values, 500, 1600)
    )
    ome = '<OME><Image><Pixels SignificantBits="12" SizeC="1" SizeX="7" SizeY="9"/></Image></OME>'
    assert_same(
        tool.decode(encode(values[..., 0], "TIFF", description=ome)), scaled(values, 0, 4095)
    )


def test_a_stated_range_that_the_values_exceed_is_not_believed(tool):
    values = noise(9, 7, 1, bits=16)
    assert_same(tool.decode(tiff(values, tags={281: [255]})), high_bytes(values))
    assert "options.pixel_range" in tool.decode(tiff(values >> 4, tags={281: [255]}))


def test_a_png_that_was_scaled_up_from_its_significant_bits_may_be_dark(tool):
    dim = noise(9, 7, 1, bits=9) << 4
    assert_same(tool.decode(png(dim, 12)), high_bytes(dim))
    # These would also be 12 bits that were not scaled up.
    assert "options.pixel_range" in tool.decode(png(dim >> 5 << 4, 12))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "i8", "u4", "u8", "f2", "f4", "f8"])
@pytest.mark.parametrize("order", "<>")
def test_other_numbers_are_read_with_a_range(tool, dtype, order):
    low = 0 if dtype[0] == "u" else -100
    for channels in (1, 3):
        values = (noise(9, 7, channels) * 0.8 + low).astype(dtype)
        data = tiff(values, order=order)
        assert "options.pixel_range" in tool.decode(data)
        assert_same(tool.decode(data, pixel_range=(low + 10, 90)), scaled(values, low + 10, 90))


def test_values_that_are_not_finite_do_not_count_in_a_picture_s_own_range(tool):
    data = tiff(np.float32([[[np.nan], [-np.inf], [-1], [-0.6], [1], [np.inf]]]))
    assert tool.decode(data, pixel_range="image")[0, :, 0].tolist() == [0, 0, 0, 51, 255, 255]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "PPM", "BMP"])
def test_a_photo_follows_a_range_unless_that_is_for_deeper_pictures(tool, kind):
    data = encode(noise(9, 7) // 2 + 20, kind)
    values = np.asarray(pillow(data))
    assert_same(tool.decode(data, pixel_range=(30, 100)), scaled(values, 30, 100))
    assert_same(tool.decode(data, pixel_range="image"), scaled(values, values.min(), values.max()))
    for deep in [(0, 4095), (-1000, 200), (0, 1)]:
        assert_same(tool.decode(data, pixel_range=deep), values)


def test_a_mask_of_zeros_and_ones_follows_that_range(tool):
    mask = noise(9, 7, bits=1)
    assert_same(tool.decode(encode(mask, "PNG"), pixel_range=(0, 1)), 255 * mask)


def test_a_picture_stays_adjusted_when_it_is_turned(tool):
    values = noise(9, 7, 1, bits=12)
    result = tool.decode(tiff(values, tags={281: [4095], 274: [6]}))
    assert_same(result, np.rot90(scaled(values, 0, 4095), -1))
    assert tool.adjusted
