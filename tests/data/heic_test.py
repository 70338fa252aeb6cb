"""HEIC is read through the system's libheif, which also writes the files of these tests."""

import ctypes
import os

import numpy as np
import pytest

from tests.data.pixels_harness import Tool

RGB, HEVC, INTERLEAVED = 1, 1, 10


class Error(ctypes.Structure):
    _fields_ = [("code", ctypes.c_int), ("subcode", ctypes.c_int), ("message", ctypes.c_char_p)]


class Options(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint8),
        ("others", ctypes.c_uint8 * 19),
        ("orientation", ctypes.c_int),
    ]


@pytest.fixture
def heic(tmp_path):
    try:
        library = ctypes.CDLL("libheif.so.1")
    except OSError:
        pytest.skip("the system has no libheif")

    def call(name, *arguments, result=Error):
        function = getattr(library, f"heif_{name}")
        function.restype = result
        return function(*arguments)

    def write(pixels, orientation=1):
        """Pixels of 16 bits hold 10."""
        height, width, channels = pixels.shape
        deep = pixels.dtype == np.uint16
        context = ctypes.c_void_p(call("context_alloc", result=ctypes.c_void_p))
        encoder, image, stride = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_int()
        if call("context_get_encoder_for_format", context, HEVC, ctypes.byref(encoder)).code:
            pytest.skip("the system's libheif has no HEVC encoder")
        call("encoder_set_lossy_quality", encoder, 95)
        call("image_create", width, height, RGB, 14 if deep else 7 + channels, ctypes.byref(image))
        call("image_add_plane", image, INTERLEAVED, width, height, 10 if deep else 8)
        plane = call(
            "image_get_plane", image, INTERLEAVED, ctypes.byref(stride), result=ctypes.c_void_p
        )
        for y, row in enumerate(pixels):
            ctypes.memmove(plane + y * stride.value, row.tobytes(), row.nbytes)
        options = call("encoding_options_alloc", result=ctypes.POINTER(Options))
        if options.contents.version < 5:
            pytest.skip("the system's libheif is too old to write these files")
        options.contents.orientation = orientation
        assert not call("context_encode_image", context, image, encoder, options, None).code
        assert not call("context_write_to_file", context, bytes(tmp_path / "a.heic")).code
        return (tmp_path / "a.heic").read_bytes()

    return write


DOWN, ACROSS = np.mgrid[:70, :90]
RAMPS = np.dstack([2 * ACROSS, 3 * DOWN, 250 - ACROSS - DOWN]).astype(np.uint8)


def assert_near(pixels, expected):
    """The format is lossy. Swapped colours or a turn would be off by tens of levels."""
    assert not isinstance(pixels, str), pixels
    assert pixels.shape == expected.shape
    assert np.abs(pixels - expected.astype(int)).mean() < 2


def test_a_heic_gives_its_picture(tool, heic):
    assert_near(tool.decode(heic(RAMPS)), RAMPS)


def test_a_heic_may_be_turned_and_have_odd_sides_or_10_bits(tool, heic):
    assert_near(tool.decode(heic(RAMPS, orientation=6)), np.rot90(RAMPS, -1))
    assert_near(tool.decode(heic(RAMPS[:67, :83])), RAMPS[:67, :83])
    assert_near(tool.decode(heic(RAMPS * np.uint16(4))), RAMPS)


def test_a_drawing_in_a_heic_s_alpha_is_laid_on_white(tool, heic):
    data = heic(np.dstack([0 * RAMPS, RAMPS[..., :1]]))
    assert_near(tool.decode(data), 255 - RAMPS[..., [0, 0, 0]])


def test_a_heic_that_is_cut_off_or_too_large_is_refused(tool, heic):
    data = heic(RAMPS)
    assert "over the limit" in tool.decode(data, max_pixels=70 * 90 - 1)
    for length in range(12, len(data), 23):
        assert "cannot decode this HEIC" in tool.decode(data[:length])


def test_without_libheif_the_reason_says_what_to_install(tmp_path):
    (tmp_path / "libheif.so.1").touch()
    tool = Tool(tmp_path, os.environ | {"LD_LIBRARY_PATH": str(tmp_path)})
    with tool.process:
        assert "install libheif" in tool.decode(b"\0\0\0\x18ftypheic" + bytes(40))
