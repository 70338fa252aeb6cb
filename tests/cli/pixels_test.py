"""Photos reach an input of any layout and type, and the flags for their pixels are stored."""

import io
import re
from pathlib import Path

import layertap
import numpy as np
import pytest
from PIL import Image

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401
from tests.models.onnx import onnx_writer

VERSION_1 = Path("tests/graph/data/version1.ltap").absolute()
PHOTO = Image.fromarray(noise(40, 13))
PNG = encode(PHOTO, "PNG")
STRETCH = ["--fit=stretch", "--interpolation=bicubic"]
PLAIN = [*STRETCH, "--mean=0", "--std=1"]
FIRST, LAST = [1, 3, 6, 10], [1, 6, 10, 3]


def seen(shape, dtype, *flags, file=PNG):
    """What an input of that shape and type gets."""
    model = onnx_writer.save_cast("m.onnx", shape, dtype)
    h.extract(h.write("a.png", file), "-tx", "-ty", *flags, "--overwrite", model=model)
    np.testing.assert_array_equal(np.load("out/x.npy"), np.load("out/y.npy"))
    return np.load("out/y.npy")


def refusal(shape, dtype, *flags):
    model = onnx_writer.save_cast("m.onnx", shape, dtype)
    return h.extract(h.write("a.png", PNG), "-ty", *flags, model=model, status=1)


@pytest.mark.parametrize("shape", [FIRST, LAST])
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int32"])
@pytest.mark.parametrize("order", ["rgb", "bgr"])
def test_colours_reach_any_layout_type_and_order(shape, dtype, order):
    resized, flags = PHOTO.resize((10, 6)), [*STRETCH, f"--channels={order}"]
    expected = np.asarray(resized).transpose(2, 0, 1)
    if "float" in dtype:
        expected = h.normalised(resized, (0.2, 0.4, 0.6), (0.5, 0.25, 1)).astype(dtype)
        flags += ["--mean=0.2,0.4,0.6", "--std=0.5,0.25,1"]
    expected = expected[::-1] if order == "bgr" else expected
    expected = expected.transpose(1, 2, 0) if shape == LAST else expected
    np.testing.assert_array_equal(seen(shape, dtype, *flags)[0], expected)


@pytest.mark.parametrize("shape", [[1, 1, 6, 10], [1, 6, 10, 1], [1, 6, 10]])
def test_an_input_of_one_channel_gets_the_grey_of_pillow(shape):
    grey = np.asarray(PHOTO.convert("L").resize((10, 6))).reshape(shape)
    np.testing.assert_array_equal(seen(shape, "uint8", *PLAIN), grey)
    floats = seen(shape, "float32", *STRETCH, "--mean=0.25", "--std=0.5")
    np.testing.assert_array_equal(floats, (np.float32(grey) / 255 - 0.25) / 0.5)


@pytest.mark.parametrize("shape", [FIRST, LAST, [1, 1, 6, 10], [1, 6, 10]])
@pytest.mark.parametrize("dtype", ["float32", "float16", "uint8", "int32"])
def test_python_gives_an_input_the_same_values_as_a_job(shape, dtype):
    options = {"fit": "stretch", "interpolation": "bicubic"}
    options |= {"channels": "bgr"} if 3 in shape else {}
    options |= {"mean": 0.25, "std": 0.3} if "float" in dtype else {}
    expected = seen(shape, dtype, *[f"--{name}={value}" for name, value in options.items()])
    extractor = layertap.Extractor("m.onnx", "y", devices="cpu", **options)
    np.testing.assert_array_equal(extractor(PNG)["y"], expected, strict=True)


def test_a_borrowed_preprocessing_is_grey_only_for_an_input_of_one_channel():
    grey = onnx_writer.save_cast("grey.onnx", [1, 6, 10], "float32")
    h.run([h.LAYERTAP, "export", grey, "-ty", *PLAIN, "-o", "grey.ltap"])
    for shape in (LAST, [1, 6, 10]):
        borrowed = seen(shape, "float32", "--preprocess-like=grey.ltap")
        np.testing.assert_array_equal(borrowed, seen(shape, "float32", *PLAIN))


def test_flags_that_an_input_could_not_follow_are_refused():
    assert "scales them itself" in refusal(LAST, "uint8", *STRETCH, "--mean=0.5")
    assert "one number each" in refusal(
        [1, 1, 6, 10], "float32", *STRETCH, "--mean=0,0,1", "--std=1"
    )
    assert "leave out --channels" in refusal([1, 1, 6, 10], "float32", *PLAIN, "--channels=bgr")
    assert "1 or 3 channels" in refusal([1, 13, 6, 10], "float32", *PLAIN)
    assert "all of --mean" in refusal(LAST, "float32", *STRETCH)


def test_a_page_has_the_same_pictures_whichever_axis_the_channels_are():
    pictures = []
    for shape, roles in [(FIRST, "nchw"), (LAST, "nhwc")]:
        model = onnx_writer.save_cast("m.onnx", shape, "uint8")
        view = [h.LAYERTAP, "view", model, h.write("a.png", PNG), "-ty", *STRETCH]
        h.run([*view, f"--roles={roles}", "-o", f"{roles}.html"])
        pictures.append(re.findall(r"data:image[^\"]*", Path(f"{roles}.html").read_text()))
    assert len(pictures[0]) > 1 and pictures[0] == pictures[1]


def test_a_range_may_start_below_zero():
    values = noise(6, 10, 1)
    file = encode(values[..., 0].astype("i4") - 100, "TIFF")
    result = seen(LAST, "uint8", *STRETCH, "--pixel-range", "-100,155", file=file)
    np.testing.assert_array_equal(result[0], values.repeat(3, axis=2))


@pytest.mark.parametrize(
    ("text", "colour"),
    [
        ("white", [255] * 3),
        ("Black", [0] * 3),
        ("1,20,255", [1, 20, 255]),
        ("#Ff8001", [255, 128, 1]),
    ],
)
def test_a_background_is_a_name_or_numbers(text, colour):
    clear = encode(Image.new("RGBA", (4, 4), (9, 9, 9, 0)), "PNG")
    assert (seen(LAST, "uint8", *STRETCH, f"--background={text}", file=clear) == colour).all()


@pytest.mark.parametrize(
    ("flag", "difference"),
    [
        ("--channels=bgr", "the order of channels was bgr and is now rgb"),
        ("--pixel-range=0.5,99", "the pixel range was 0.5,99 and is now not set"),
        ("--pixel-range=image", "the pixel range was image and is now not set"),
        ("--background=#ff8000", "the background was 255,128,0 and is now not set"),
    ],
)
def test_a_result_and_an_exported_file_keep_each_flag(flag, difference):
    h.write("a.png", encode(noise(12, 12, 4) // 2, "PNG"))
    h.extract("a.png", flag)
    assert h.computed(h.extract("a.png", flag)) == 0
    assert difference in h.extract("a.png", status=1)
    h.run([h.LAYERTAP, "export", h.IMAGE_MODEL, flag, "-o", "m.ltap"])
    h.extract("a.png", model="m.ltap", out="exported")
    h.extract("a.png", out="plain")
    assert (
        h.contents()["map.npy"]
        == h.contents("exported")["map.npy"]
        != h.contents("plain")["map.npy"]
    )


def test_a_file_of_version_1_keeps_its_resize_order_and_its_hashes():
    h.extract(h.write("a.png", PNG), "-timages", *PLAIN, model=VERSION_1)
    expected = PHOTO.resize((8, 40)).resize((8, 8))
    assert expected != PHOTO.resize((8, 8))
    np.testing.assert_array_equal(np.load("out/images.npy")[0], h.normalised(expected, 0, 1))
    # As Layertap 0.1.0 wrote them.
    assert h.manifest()["model"]["hash"] == "b7518a7caadcfa54be00fa0c52d7d9fe"
    assert h.manifest()["preprocessing"]["hash"] == "aa2aaa5312862280b82599da5e6adb2f"


def test_a_draft_has_pillows_pixels_and_is_one_of_the_jobs_settings():
    file = encode(Image.fromarray(noise(50, 90)), "JPEG")
    whole, drafted = Image.open(io.BytesIO(file)), Image.open(io.BytesIO(file))
    drafted.draft("RGB", (10, 6))
    assert drafted.width < whole.width
    np.testing.assert_array_equal(
        seen(LAST, "uint8", *STRETCH, file=file)[0], whole.resize((10, 6))
    )
    pixels = seen(LAST, "uint8", *STRETCH, "--jpeg-draft", file=file)[0]
    np.testing.assert_array_equal(pixels, drafted.resize((10, 6)))
    assert f'"width": {whole.width},' in Path("out/items.jsonl").read_text()
    assert "jpeg draft" in h.extract("a.png", "-tx", "-ty", *STRETCH, model="m.onnx", status=1)
