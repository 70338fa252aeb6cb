"""Photos at their own sizes, and the taps whose shapes then vary."""

import pickle
from pathlib import Path

import layertap
import numpy as np
import pytest
from PIL import Image

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.python import text_models
from tests.python.support import TAPS, VIT, assert_same_bytes, from_the_command_line

SIZES = [(32, 48), (64, 24), (32, 48), (40, 40)]
FORMATS = ["npy", "safetensors", "parquet"]


@pytest.fixture(scope="module")
def model():
    return layertap.load(VIT, fit="native")


@pytest.fixture
def files():
    return [
        h.write(f"photos/{i}.png", encode(noise(*size, seed=i), "PNG"))
        for i, size in enumerate(SIZES)
    ]


def lists(rows):
    return [row.tolist() for row in rows]


def test_each_photo_gets_the_features_of_a_model_of_its_size(model, files):
    extractor = layertap.Extractor(model, TAPS)
    features = extractor([*files[:2], b"broken", *map(Image.open, files[2:])], on_error="skip")
    assert features.kept == [0, 1, 3, 4] and isinstance(features["mid"], list)
    for row, (file, size) in enumerate(zip(files, SIZES, strict=True)):
        fixed = layertap.Extractor(layertap.load(VIT, image_size=size), TAPS, fit="stretch")
        for name, [expected] in fixed(file).items():
            np.testing.assert_allclose(features[name][row], expected, atol=1e-4, strict=True)
    assert model.inputs == {"images": layertap.Port("f32", ("batch", 3, "*", "*"))}
    assert extractor.model.outputs["mid"].shape[2:] == ("*", "*")
    for other in [
        pickle.loads(pickle.dumps(extractor)),
        layertap.Extractor(VIT, TAPS, fit="native"),
    ]:
        assert lists(other(files)["mid"]) == lists(features["mid"])
    assert extractor(np.zeros((2, 3, 16, 24), np.float32))["mid"].shape[2:] == (2, 3)


def test_a_longer_side_is_scaled_down_and_the_fit_is_chosen_at_the_load(model, files):
    images = layertap.Extractor(model, "images", max_side=32)([noise(64, 32), noise(16, 8)])
    assert [each.shape for each in images["images"]] == [(3, 32, 16), (3, 16, 8)]
    with pytest.raises(ValueError, match=r'give fit="native" to load\(\)'):
        layertap.Extractor(layertap.load(VIT), fit="native")
    with pytest.raises(ValueError, match="give fit='pad' to the extractor"):
        layertap.load(VIT, fit="pad")


def test_a_draft_of_a_jpeg_is_that_of_the_command_line():
    file = h.write("large.jpg", encode(noise(300, 400), "JPEG"))
    draft = layertap.Extractor(VIT, TAPS, jpeg_draft=True)(file)
    assert_same_bytes(draft, from_the_command_line([file], "--jpeg-draft"))
    assert (draft["last"] != layertap.Extractor(VIT, TAPS)(file)["last"]).any()


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("file_format", FORMATS)
def test_every_format_gives_a_sequence_of_arrays(model, files, file_format, dtype):
    options = {"format": file_format, "output_dtype": dtype}
    result = layertap.extract(VIT, "photos", TAPS, output="out", fit="native", **options)
    stored = dtype.replace("f", "float")
    expected = [row.astype(stored) for row in layertap.Extractor(model, TAPS)(files)["mid"]]
    channels = len(expected[0])
    assert f"'mid' [4, {channels}, *, *]" in repr(result)
    rows = result["mid"]
    assert (rows.shape, rows.dtype) == ((4, channels, None, None), stored)
    assert lists(rows) == lists(expected) == lists(result.to_pandas()["mid"])
    assert isinstance(rows[0], np.memmap) == (file_format != "parquet")
    assert not rows[0].flags.writeable and np.shares_memory(rows[1], rows.values)
    for picked in [rows[1::2], rows[[1, -1]], rows[np.arange(4) % 2 == 1], [rows[1], rows[-1]]]:
        assert lists(picked) == lists(expected[1::2])
    assert lists(pickle.loads(pickle.dumps(rows))) == lists(expected)
    with pytest.raises(IndexError, match="no row 4 among 4"):
        rows[4]
    with pytest.raises(TypeError, match="take one first"):
        rows[:, 0]


@pytest.mark.parametrize("file_format", FORMATS)
def test_rows_without_any_value_are_read(file_format):
    model = text_models.make_gpt2("gpt2")
    result = layertap.extract(
        model, ["", None], {"x": "@block.0"}, output="out", format=file_format
    )
    assert [row.shape for row in result["x"]] == [(0, text_models.WIDTH)] * 2
    assert [row.shape for row in result["token_spans"]] == [(0, 2)] * 2


def test_damaged_offsets_and_shapes_are_noticed(model, files):
    rows = layertap.extract(model, files, TAPS, output="out")["mid"]
    with pytest.raises(ValueError, match="damaged: row 1 has the shape"):
        list(layertap.Ragged(rows.values, rows.offsets, rows.shapes[[0, 3, 2, 1]], rows.shape[1:]))
    for name, change, message in [
        ("mid.offsets.npy", lambda offsets: offsets[:-1], r"is int64\[4\], not int64\[5\]"),
        ("mid.shapes.npy", lambda shapes: shapes[:, [0, 2, 1]], "mid.shapes.npy has been edited"),
        ("mid.npy", lambda values: values[1:], "'mid' is float32"),
    ]:
        file = Path("out", name)
        good = file.read_bytes()
        np.save(file, change(np.load(file)))
        with pytest.raises(ValueError, match=message):
            layertap.open("out")
        file.write_bytes(good)
