"""Every kind of input gives the bytes that the command line gives."""

import io
import os
import pickle
from pathlib import Path

import layertap
import numpy as np
import pyarrow
import pytest
from layertap import _inputs
from PIL import Image

from tests.data.image_files import encode, noise, tiff
from tests.job import harness as h
from tests.models.onnx import onnx_writer
from tests.python.support import (
    PHOTOS,
    TAPS,
    VIT,
    assert_same_bytes,
    from_the_command_line,
    run_python,
)


class Foreign:
    """An array that offers nothing but DLPack."""

    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


def rgb(path):
    return np.asarray(Image.open(path).convert("RGB"))


@pytest.fixture(scope="module")
def extractor():
    return layertap.Extractor(layertap.load(VIT), TAPS, devices="cpu")


KINDS = {
    "paths": lambda: PHOTOS,
    "strings": lambda: tuple(map(str, PHOTOS)),
    "array of strings": lambda: np.array([str(path) for path in PHOTOS]),
    "arrow": lambda: pyarrow.array([path.read_bytes() for path in PHOTOS]),
    "bytes": lambda: [path.read_bytes() for path in PHOTOS],
    "buffers": lambda: [memoryview(bytearray(path.read_bytes())) for path in PHOTOS],
    "generator of PIL images": lambda: (Image.open(path) for path in PHOTOS),
    "pictures": lambda: [rgb(path) for path in PHOTOS],
    "strided DLPack pictures": lambda: [Foreign(np.asfortranarray(rgb(path))) for path in PHOTOS],
    "a mixture": lambda: [PHOTOS[0], Image.open(PHOTOS[1]), PHOTOS[2].read_bytes(), *PHOTOS[3:]],
}


@pytest.mark.parametrize("kind", KINDS)
def test_images_of_any_kind_give_the_bytes_of_the_command_line(extractor, kind):
    assert_same_bytes(extractor(KINDS[kind]()), from_the_command_line(PHOTOS))


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
def test_a_generator_may_reuse_its_memory(extractor, wrap):
    frames = np.stack([noise(40, 60, seed=seed) for seed in range(3)])

    def video():
        buffer = np.empty_like(frames[0])
        for frame in frames:
            buffer[:] = frame
            yield wrap(buffer)

    assert_same_bytes(extractor(video()), extractor(frames))


def test_a_pil_image_that_cannot_be_read_is_named(extractor):
    cut = Image.open(io.BytesIO(PHOTOS[0].read_bytes()[:5000]))
    with Image.open(PHOTOS[0]) as closed:
        pass
    for image in [cut, closed]:
        with pytest.raises(ValueError, match=r"^image 1: \w"):
            extractor([PHOTOS[0], image])


def test_features_are_what_numpy_works_out_across_many_chunks():
    files = h.make_photos(150)
    features = layertap.Extractor(h.IMAGE_MODEL)(files)
    assert list(features) == ["pooled", "map"]
    np.testing.assert_allclose(features["map"], [h.expected_map(f) for f in files], atol=1e-4)


def test_one_image_gives_one_row_and_none_gives_none(extractor):
    path = PHOTOS[0]
    for image in [path, str(path), path.read_bytes(), Image.open(path), rgb(path), rgb(path)[None]]:
        assert_same_bytes(extractor(image), extractor([path]))
    for nothing in [[], np.zeros((0, 5, 5, 3), np.uint8), np.zeros((0, 3, 32, 32), np.float32)]:
        assert [array.shape for array in extractor(nothing).values()] == [(0, 16, 4, 4), (0, 16)]


@pytest.mark.parametrize("exif", ["apply", "ignore"])
def test_pil_images_are_turned_and_converted_as_files_are(exif):
    turned = Image.Exif()
    turned[0x0112] = 6
    picture = Image.fromarray(noise(40, 60))
    files = [
        h.write("0.jpg", encode(picture, "JPEG", exif=turned)),
        h.write("1.png", encode(noise(40, 60, 1, bits=16)[..., 0], "PNG")),
        h.write("2.png", encode(noise(40, 60, 4), "PNG")),
        h.write("3.gif", encode(picture, "GIF")),
        h.write("4.jpg", encode(picture.convert("CMYK"), "JPEG")),
    ]
    expected = from_the_command_line(files, f"--exif={exif}")
    extractor = layertap.Extractor(VIT, TAPS, exif=exif)
    assert_same_bytes(extractor(files), expected)
    assert_same_bytes(extractor([Image.open(file) for file in files]), expected)


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"pixel_range": (10, 200.5)}, ["--pixel-range=10,200.5"]),
        ({"pixel_range": "image", "channels": "bgr"}, ["--pixel-range=image", "--channels=bgr"]),
        ({"background": (255, 128, 0)}, ["--background=#ff8000"]),
    ],
)
def test_ranges_and_backgrounds_hold_for_every_kind_of_image(options, flags):
    grey, drawing = noise(40, 60, 1)[..., 0], noise(40, 60, 4) * np.uint8([0, 0, 0, 1])
    files = [
        h.write("0.png", encode(noise(40, 60) // 2, "PNG")),
        h.write("1.png", encode(drawing, "PNG")),
        h.write("2.gif", encode(noise(40, 60), "GIF", transparency=3)),
        h.write("3.tif", tiff(noise(40, 60, 1, bits=12), 1, bits=12)),
        h.write("4.tif", tiff(noise(40, 60, 1, bits=10), 1, tags={281: [1023]})),
    ]
    if "pixel_range" in options:
        for dtype in ("u2", "i4", "f4"):
            files.append(h.write(f"{dtype}.tif", encode(grey.astype(dtype), "TIFF")))
    expected = from_the_command_line(files, *flags, "--on-error=fail")
    extractor = layertap.Extractor(VIT, TAPS, **options)
    assert_same_bytes(extractor(files), expected)
    assert_same_bytes(extractor([Image.open(file) for file in files]), expected)
    assert_same_bytes(extractor(rgb(files[0])), extractor(files[0]))


def test_an_array_of_pictures_is_preprocessed_for_a_model_that_takes_bytes():
    model = onnx_writer.save_cast("m.onnx", [1, 4, 6, 3], np.uint8)
    options = {"fit": "stretch", "interpolation": "nearest", "channels": "bgr"}
    extractor, batch = layertap.Extractor(model, "y", **options), noise(4, 6)[None]
    np.testing.assert_array_equal(extractor(batch)["y"], batch[..., ::-1])
    np.testing.assert_array_equal(extractor({"x": batch})["y"], batch)
    np.testing.assert_array_equal(layertap.Extractor(model, "y")(batch)["y"], batch)


def test_a_name_that_is_not_utf8_is_read(extractor):
    file = h.write(os.fsdecode(b"caf\xe9.jpg"), PHOTOS[0].read_bytes())
    assert_same_bytes(extractor(file), extractor(PHOTOS[0]))


def test_converted_images_are_run_in_groups(extractor, monkeypatch):
    expected = extractor(PHOTOS)
    monkeypatch.setattr(_inputs, "_GROUP_BYTES", 1)
    images = [Image.open(path) for path in PHOTOS]
    assert len(list(_inputs.image_groups(images, True))) == len(PHOTOS)
    assert_same_bytes(extractor(images), expected)
    with pytest.raises(ValueError, match="^image 5: "):
        extractor([*images, b"junk"])


def test_ready_arrays_give_the_bytes_of_the_command_line(extractor):
    batch = np.random.default_rng(0).normal(size=(6, 3, 32, 32)).astype(np.float32)
    np.save("x.npy", batch)
    expected = from_the_command_line(["x.npy"])
    unaligned = np.frombuffer(b"." + batch.tobytes(), np.float32, offset=1).reshape(batch.shape)
    for given in [
        batch,
        Foreign(batch),
        {"images": Foreign(batch)},
        batch.astype(">f8"),
        np.asfortranarray(batch),
        np.load("x.npy", mmap_mode="r"),
        unaligned,
    ]:
        assert_same_bytes(extractor(given), expected)


def test_several_inputs_go_by_name_and_integers_are_converted_exactly():
    model = layertap.load(h.MODELS / "pair.ltap")
    x, ids = np.ones((2, 3), np.float32), np.arange(6, dtype=np.int16).reshape(2, 3)
    extractor = layertap.Extractor(model)
    assert_same_bytes(
        extractor({"ids": ids, "x": x}), {"y": x + ids, "same_ids": ids.astype(np.int64)}
    )
    assert list(layertap.Extractor(model, "same_ids")({"x": x, "ids": ids})) == ["same_ids"]
    for batch, error, message in [
        (x, TypeError, "several inputs"),
        ({"x": x}, ValueError, "'ids'.* is missing"),
        ({"x": x, "ids": ids, "id": ids}, ValueError, "no input 'id'"),
        ({"x": x, "ids": x}, TypeError, "takes i64, not float32"),
        ({"x": x, "ids": ids[:1]}, ValueError, "has 2 rows"),
        ({"x": x, "ids": np.full((2, 3), 2**63, np.uint64)}, ValueError, "does not fit"),
        ({"x": x, "ids": [[1, 2, 3]]}, TypeError, "DLPack array, not list"),
        (PHOTOS, ValueError, "no preprocessing"),
    ]:
        with pytest.raises(error, match=message):
            extractor(batch)


def test_a_sign_that_pytorch_keeps_apart_is_applied(extractor):
    class Negated(Foreign):
        def resolve_neg(self):
            return Foreign(-self.array)

    images = layertap.Extractor(VIT, "images")(PHOTOS[:1])["images"]
    assert_same_bytes(extractor(Negated(images)), extractor(-images))


def test_arrays_pass_in_and_out_without_a_copy():
    program = """
        import sys
        import layertap, numpy as np
        from tests.python.inputs_test import Foreign

        def peak():
            return 1024 * int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])

        extractor = layertap.Extractor(sys.argv[1], devices="cpu", threads=2)
        batch = np.ones((400_000, 3, 4, 5), np.float32)
        before = peak()
        extractor(batch)
        extractor(Foreign(batch))
        print((peak() - before) / batch.nbytes)
        """
    # The output is as large as the input, so one copy of either would make this 2.
    assert 0.8 < float(run_python(program, h.MODELS / "double.ltap")) < 1.3


def test_outputs_are_writable_and_outlive_the_extractor():
    extractor = layertap.Extractor(h.MODELS / "double.ltap")
    batch = np.ones((2, 3, 4, 5), np.float32)
    first, second = extractor(batch)["y"], extractor(batch)["y"]
    del extractor
    first += 1
    assert (first == 3).all() and (second == 2).all() and (batch == 1).all()


def test_a_tap_of_the_input_does_not_alias_it():
    ids = np.arange(3).reshape(1, 3)
    same = layertap.Extractor(h.MODELS / "pair.ltap", {"a": "ids", "b": "ids"})(ids)
    assert not np.shares_memory(same["a"], ids) and not np.shares_memory(same["a"], same["b"])


FLOATS = np.zeros((1, 3, 32, 32), np.float32)


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ([PHOTOS[0], "a --b.jpg"], FileNotFoundError, "image 1: cannot open 'a --b.jpg'"),
        ([Path(".")], ValueError, "not a regular file"),
        ([str(PHOTOS[0]) + "\0x"], ValueError, "null byte"),
        ([PHOTOS[0].read_bytes()[:5000]], ValueError, "image 0: "),
        ([b""], ValueError, "image 0: "),
        ([np.zeros((0, 4, 3), np.uint8)], ValueError, "image 0: its size is 4x0"),
        ([None], TypeError, "image 0 takes .* not NoneType"),
        ([io.BytesIO()], TypeError, "not BytesIO"),
        (io.BytesIO(PHOTOS[0].read_bytes()), TypeError, "not BytesIO"),
        (7, TypeError, "not int"),
        (
            [Image.new("F", (8, 8))],
            ValueError,
            "image 0: its 32-bit floating-point .* pixel_range=",
        ),
        ([Image.new("I;16", (8, 8), 200)], ValueError, "reach only 200.* pixel_range="),
        (list(FLOATS), ValueError, "one stacked array"),
        (FLOATS[0], ValueError, r"must be f32\[batch, 3, 32, 32\]"),
        (FLOATS.transpose(0, 2, 3, 1), ValueError, "uint8 from 0 to 255"),
        (np.zeros((40, 60, 3)), ValueError, r"is float64\[40, 60, 3\]. Give pictures as uint8"),
        (FLOATS.astype(np.uint8), ValueError, "channels last"),
        (FLOATS[0].astype(np.uint8), ValueError, r"grey ones as batch\[..., None\]"),
        (FLOATS.astype(np.int32), TypeError, "takes f32, not int32"),
        (FLOATS.astype(np.complex64), TypeError, "not complex64"),
        (Foreign(FLOATS, device=(2, 0)), ValueError, "move it to the host"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_batch_raises_and_the_extractor_goes_on(extractor, batch, error, message):
    with pytest.raises(error, match=message):
        extractor(batch)
    assert extractor(PHOTOS[0])["last"].shape == (1, 16)


def test_the_pixel_limit_holds_for_every_kind_of_image():
    extractor = layertap.Extractor(VIT, max_pixels=100)
    for image in [PHOTOS[0], rgb(PHOTOS[0])]:
        with pytest.raises(ValueError, match=r"limit of 100 pixels \(max_pixels=\)"):
            extractor(image)


@pytest.mark.parametrize("options", [{}, {"background": "#ff8000", "pixel_range": (10, 200)}])
@pytest.mark.parametrize("channels", [1, 2, 4])
def test_grey_and_transparent_pictures_give_the_bytes_of_their_files(channels, options):
    pictures = np.stack([noise(40, 60, channels, seed=seed) for seed in range(3)])
    if channels > 1:
        # A drawing that lies wholly in its alpha.
        pictures[0, ..., :-1] = 0
    plain = pictures[..., 0] if channels == 1 else pictures
    files = [h.write(f"{i}.png", encode(Image.fromarray(plain[i]), "PNG")) for i in range(3)]
    flags = ["--background=#ff8000", "--pixel-range=10,200"] if options else []
    expected = from_the_command_line(files, *flags)
    extractor = layertap.Extractor(VIT, TAPS, **options)
    for given in [pictures, list(plain), map(Foreign, pictures), map(Image.open, files)]:
        assert_same_bytes(extractor(given), expected)
    assert_same_bytes(extractor(plain[1]), extractor(files[1]))


def test_an_array_of_16_bit_grey_gives_the_bytes_of_its_file():
    scan = noise(40, 60, 1, bits=12)[..., 0]
    file = h.write("scan.png", encode(scan, "PNG"))
    extractor = layertap.Extractor(VIT, TAPS, pixel_range=(0, 4095))
    for given in [scan, [scan.astype(">u2")], scan[None, ..., None]]:
        assert_same_bytes(extractor(given), from_the_command_line([file], "--pixel-range=0,4095"))


def test_a_call_may_skip_bad_images_and_says_which(extractor):
    cut = Image.open(io.BytesIO(PHOTOS[0].read_bytes()[:5000]))
    images = [None, PHOTOS[0], "absent.png", b"junk", rgb(PHOTOS[1]), cut, PHOTOS[2]]
    features = extractor(iter(images), on_error="skip")
    assert_same_bytes(features, extractor(PHOTOS[:3]))
    assert features.kept == [1, 4, 6] and list(features.skipped) == [0, 2, 3, 5]
    assert "absent.png" in features.skipped[2] and "truncated" in features.skipped[5]
    assert pickle.loads(pickle.dumps(features)).kept == features.kept
    nothing = extractor([b""], on_error="skip")
    assert (nothing["last"].shape, nothing.kept) == ((0, 16), [])
    assert extractor(FLOATS, on_error="skip").kept == [0]
    with pytest.raises(ValueError, match="one stacked array"):
        extractor(list(FLOATS), on_error="skip")
