"""TIFF files whose bands or pages are not what they seem."""

import numpy as np
import pytest
from PIL import Image

from tests.data import image_files as files
from tests.data.image_files import encode, noise
from tests.data.pixels_harness import assert_same


def stack(description, pages=6, mode="L"):
    first, *rest = (
        Image.fromarray(noise(40, 48, seed=seed)).convert(mode) for seed in range(pages)
    )
    data = encode(first, "TIFF", save_all=True, append_images=rest, description=description)
    return data, first.convert("RGB")


def ome(channels=1, slices=1, times=1):
    return (
        '<?xml version="1.0"?><OME><Image><Pixels PhysicalSizeZ="2" PhysicalSizeX="1"\n'
        f'SizeC="{channels}" SizeT="{times}" SizeX="48" SizeY="40" SizeZ="{slices}"/></Image></OME>'
    )


@pytest.mark.parametrize(
    ("description", "parts"),
    [
        ("ImageJ=1.54f\nimages=6\nchannels=6\n", "6 channels of"),
        ("ImageJ=1.54f\nimages=6\nslices=6\n", "6 slices of"),
        ("ImageJ=1.54f\nimages=6\n", "6 slices of"),
        ("ImageJ=1.54f\nimages=6\nchannels=2\nslices=3\n", "6 channels and slices of"),
        ("ImageJ=1.54f\nimages=6\nchannels=2\nframes=3\n", "2 channels of"),
        (ome(channels=6), "6 channels of"),
        (ome(slices=3, times=2), "3 slices of"),
        ('{"shape": [6, 40, 48]}', "6 channels or slices of"),
        ('{"shape": [2, 3, 40, 48], "axes": "TCYX"}', "3 channels or slices of"),
        ("shape=(6,40,48)", "6 channels or slices of"),
    ],
)
def test_pages_that_are_parts_of_one_picture_are_not_cut_to_the_first(tool, description, parts):
    assert parts in tool.decode(stack(description)[0])
    alone, picture = stack(description, pages=1)
    assert_same(tool.decode(alone), picture)


def test_a_stack_with_one_directory_is_not_cut_either(tool):
    data = stack("ImageJ=1.54f\nimages=3\nslices=3\n", pages=1)[0] + noise(2 * 40, 48, 1).tobytes()
    assert "3 slices" in tool.decode(data)


@pytest.mark.parametrize(
    ("description", "mode"),
    [
        ("A scanned letter", "L"),
        ("{not JSON", "L"),
        ('{"shape": "round"}', "L"),
        ("ImageJ=1.54f\nimages=6\nframes=6\n", "L"),
        (ome(times=6), "L"),
        (ome(channels=3, times=6), "RGB"),
        ('{"shape": [6, 40, 48], "axes": "TYX"}', "L"),
        ('{"shape": [40, 48, 3]}', "RGB"),
    ],
)
def test_of_pages_that_are_whole_pictures_the_first_is_taken(tool, description, mode):
    data, first = stack(description, mode=mode)
    assert_same(tool.decode(data), first)


@pytest.mark.parametrize("photometric", [8, 9, 10])
def test_lab_is_refused_by_name(tool, photometric):
    assert "Lab" in tool.decode(files.tiff(noise(9, 7), photometric))


@pytest.mark.parametrize("planar", [False, True])
def test_three_bands_that_are_marked_as_grey_are_red_green_and_blue(tool, planar):
    bands = noise(9, 7, 4)
    for count, tags in [(3, {}), (3, {338: [0, 0]}), (4, {338: [0, 0, 2]})]:
        data = files.tiff(bands[..., :count], 1, planar=planar, tags=tags)
        assert_same(tool.decode(data), bands[..., :3])
    assert_same(tool.decode(files.tiff(bands[..., :3] * np.uint16(257), 1)), bands[..., :3])


@pytest.mark.parametrize("bands", [2, 4, 13])
def test_other_numbers_of_bands_are_refused(tool, bands):
    assert f"{bands} bands are not colours" in tool.decode(files.tiff(noise(9, 7, bands), 1))
