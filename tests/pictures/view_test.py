"""`layertap view`: the page's pictures, against NumPy on the features that `extract` gives."""

import base64
import io
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401
from tests.models.onnx import onnx_writer as onnx
from tests.pictures.pages import component_colours, run

TINY = Path("tests/models/data/tiny").absolute()
EXPORTS = Path("tests/models/onnx/data").absolute()
PHOTOS = Path("examples/photos").absolute()
RESNET = TINY / "timm_resnet_d"
AS_IS = ["--mean=0", "--std=1", "--interpolation=nearest", "--fit=crop"]


def decode(url):
    return np.asarray(Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))))


class Page:
    def __init__(self, model, *arguments):
        self.messages = run(model, *arguments).stderr
        self.root = ElementTree.parse("page.html").getroot()
        style = self.root.find(".//style").text
        self.photos = [decode(url) for url in re.findall(r"url\((.*?)\)", style)]
        stops = re.search(r"linear-gradient\((.*?)\)", style)[1]
        self.heat = np.array([list(bytes.fromhex(stop)) for stop in re.findall(r"#(\w+)", stops)])
        self.taps = [name.text for name in self.root.iterfind(".//thead//bdi")]
        self.rows = list(self.root.find(".//tbody"))

    def pictures(self, column, which=0):
        return np.stack(
            [decode(row[column].findall(".//img")[which].get("src")) for row in self.rows]
        )

    def cells(self, column, grid, centred, which=0):
        """The colour of each cell, at the middle of its square or at the first pixel."""
        pictures = self.pictures(column, which)
        step = pictures.shape[1] // grid
        start = step // 2 if centred else 0
        return pictures[:, start::step, start::step, :3].reshape(len(pictures), -1, 3).astype(float)

    def assert_heat(self, column, colours, values):
        low, high = values.min(1, keepdims=True), values.max(1, keepdims=True)
        stops = np.linspace(0, 1, len(self.heat))
        expected = [np.interp((values - low) / (high - low), stops, part) for part in self.heat.T]
        np.testing.assert_allclose(colours, np.stack(expected, -1), atol=0.6)
        ends = [[float(end.text) for end in row[column].iter("span")] for row in self.rows]
        np.testing.assert_allclose(ends, np.hstack([low, high]), rtol=0.0051)

    def assert_components(self, column, grid, centred, features):
        alone, together = (self.cells(column, grid, centred, which) for which in (0, 1))
        joint, joint_share = component_colours(features.reshape(-1, features.shape[-1]))
        np.testing.assert_allclose(together.reshape(-1, 3), joint, atol=0.6)
        for row, colours, own in zip(self.rows, alone, features, strict=True):
            expected, share = component_colours(own)
            np.testing.assert_allclose(colours, expected, atol=0.6)
            captions = row[column].iterfind(".//*[@class='caption']")
            shown = [float(caption.text.split("%")[0]) for caption in captions]
            np.testing.assert_allclose(shown, [100 * share, 100 * joint_share], atol=0.501)

    def assert_neighbours(self, column, vectors):
        unit = vectors / np.linalg.norm(vectors.astype(float), axis=1, keepdims=True)
        cosines = unit @ unit.T - 9 * np.eye(len(unit))
        for row, own in zip(self.rows, cosines, strict=True):
            links = row[column].findall(".//a")
            nearest = np.argsort(-own)[: min(4, len(own) - 1)]
            assert [link.get("href") for link in links] == [f"#p{i}" for i in nearest]
            assert [link.get("class") for link in links] == [f"photo p{i}" for i in nearest]
            np.testing.assert_allclose([float(a[0].text) for a in links], own[nearest], atol=6e-4)


def features(model, *arguments):
    h.extract(*arguments, "--overwrite", model=model)
    return {path.stem: np.load(path) for path in Path("out").glob("*.npy")}


def test_a_transformer_by_default_gets_its_last_block_its_attention_and_its_embedding():
    model = TINY / "timm_dinov2_registers"
    h.make_photos(14)
    page = Page(model, PHOTOS, "photos")
    assert page.taps == ["@block.-1", "@block.-1.attention", "@embedding"]
    taps = ["-tmap=@block.-1:map", "-tattention=@block.-1.attention", "-tvector=@embedding"]
    expected = features(model, PHOTOS, "photos", *taps)
    count, channels, grid, _ = expected["map"].shape
    patches = expected["map"].reshape(count, channels, -1).transpose(0, 2, 1)
    assert expected["attention"].shape[-1] > grid**2 + 1
    page.assert_components(1, grid, True, patches)
    page.assert_heat(2, page.cells(2, grid, True), np.linalg.norm(patches, axis=2))
    page.assert_heat(
        3, page.cells(3, grid, True), expected["attention"][:, :, 0, -(grid**2) :].mean(1)
    )
    page.assert_neighbours(4, expected["vector"])


def test_a_map_with_more_channels_than_solver_steps_also_gives_the_neighbours():
    kernels = np.random.default_rng(1).normal(size=(300, 3, 5, 5))
    layers = [
        onnx.weight("w", kernels),
        onnx.node("c", "Conv", ["x", "w"], strides=[4, 4], pads=[2] * 4),
    ]
    model = onnx.save("wide.onnx", [1, 3, 32, 32], [*layers, onnx.node("y", "Relu", ["c"])], "y")
    # Noise has no leading components to speak of, which is the hardest case for the solver.
    for seed in range(6):
        h.write(
            f"photos/{seed}.png",
            encode(
                Image.fromarray(
                    np.random.default_rng(seed).integers(0, 256, (32, 32, 3), np.uint8)
                ),
                "PNG",
            ),
        )
    arguments = ["photos", "-ty", *AS_IS]
    page = Page(model, *arguments)
    cells = features(model, *arguments)["y"].reshape(6, 300, 64).transpose(0, 2, 1)
    page.assert_components(1, 8, False, cells)
    page.assert_heat(2, page.cells(2, 8, False), np.linalg.norm(cells, axis=2))
    page.assert_neighbours(3, cells.mean(1))


def test_maps_line_up_with_the_crop_that_the_model_saw():
    ones = [onnx.weight(f"w{n}", np.ones((3, 3, n, n))) for n in (3, 5)]
    layers = [
        onnx.node("padded", "Conv", ["x", "w3"], strides=[4, 4], pads=[1] * 4),
        onnx.node("unpadded", "Conv", ["x", "w5"], strides=[5, 5]),
        onnx.node(
            "pooled", "MaxPool", ["padded"], kernel_shape=[1, 3], strides=[1, 2], pads=[0, 1, 0, 1]
        ),
        onnx.node("last", "Transpose", ["pooled"], perm=[0, 2, 3, 1]),
    ]
    model = onnx.save("m.onnx", [1, 3, 32, 48], ones + layers, "last")
    # The crop drops 10 columns on each side. Row 12, column 32 is a cell's centre in every map.
    pixels = np.zeros((32, 68, 3), np.uint8)
    pixels[12, 10 + 32] = pixels[:, :10] = 255
    Image.fromarray(pixels).save("dot.png")
    page = Page(model, "dot.png", "-tpadded", "-tunpadded", "-tlast", "--roles=last:nhwc", *AS_IS)
    assert np.argwhere(page.photos[0][..., 1] > 128).tolist() == [[12, 32]]
    for column, size in [(2, [4, 4]), (4, [5, 5]), (6, [4, 8])]:
        hottest = np.argwhere((page.pictures(column)[0, ..., :3] == page.heat[-1]).all(-1))
        assert (np.ptp(hottest, axis=0) + 1).tolist() == size
        np.testing.assert_allclose(hottest.mean(0), [12, 32], atol=0.5)
    # The unpadded windows never reach the last two rows and three columns.
    seen = page.pictures(4)[0, ..., 3] == 255
    assert seen[:30, :45].all() and seen.sum() == 30 * 45


@pytest.mark.parametrize("fit", ["crop", "pad", "stretch"])
def test_the_photo_is_the_models_input(fit):
    arguments = [PHOTOS / "rocket.jpg", "-timages", f"--fit={fit}", "--mean=0.5", "--std=1"]
    expected = (features(RESNET, *arguments)["images"][0].transpose(1, 2, 0) + 0.5) * 255
    assert np.abs(Page(RESNET, *arguments).photos[0] - expected).mean() < 4


@pytest.mark.parametrize("max_side", [1024, 48])
def test_each_photo_is_shown_at_its_own_size(max_side):
    sizes = [(32, 48), (96, 24), (40, 40)]
    for i, size in enumerate(sizes):
        h.write(f"photos/{i}.png", encode(noise(*size, seed=i), "PNG"))
    h.write("photos/1b.png", b"broken")
    model, native = TINY / "timm_vit", ["photos", "--fit=native", f"--max-side={max_side}"]
    page = Page(model, *native)
    taps = ["-tmap=@block.-1:map", "-tattention=@block.-1.attention", "-tvector=@embedding"]
    stored = features(model, *native, *taps, "-timages")

    def row(name, i):
        start, end = stored[f"{name}.offsets"][i : i + 2]
        return stored[name][start:end].reshape(stored[f"{name}.shapes"][i])

    shapes = [photo.shape[:2] for photo in page.photos]
    assert shapes == [row("images", i).shape[1:] for i in range(3)]
    assert (shapes == sizes) == (max_side == 1024) and "1b.png" in page.messages
    page.assert_neighbours(4, stored["vector"])
    patches = [row("map", i).reshape(len(row("map", i)), -1).T for i in range(3)]
    joint = np.split(
        component_colours(np.concatenate(patches))[0], np.cumsum(list(map(len, patches)))
    )
    for i, only in enumerate(list(page.rows)):
        page.rows, grid = [only], row("map", i).shape[1]
        assert page.pictures(1).shape[1:3] == shapes[i]
        np.testing.assert_allclose(page.cells(1, grid, True, 1)[0], joint[i], atol=0.6)
        alone = component_colours(patches[i])[0]
        np.testing.assert_allclose(page.cells(1, grid, True)[0], alone, atol=0.6)
        page.assert_heat(2, page.cells(2, grid, True), np.linalg.norm(patches[i], axis=1)[None])
        page.assert_heat(3, page.cells(3, grid, True), row("attention", i)[:, 0, 1:].mean(0)[None])


def test_photos_at_their_own_sizes_have_limits_too():
    h.write("a.png", encode(np.zeros((1024, 1000, 3), np.uint8), "PNG"))
    many = h.write("70.txt", b"a.png\n" * 70)
    message = run(RESNET, many, "--fit=native", "-tlayer4:grid2", status=1).stderr
    assert "286,720,000 pixels" in message and "--max-side" in message
    flat = run(RESNET, "a.png", "--fit=native", "-tlayer4:flat", status=1).stderr
    assert "length follows the photo's size" in flat


def test_a_photo_is_turned_upright_unless_that_is_declined():
    exif = Image.Exif()
    exif[0x0112] = 3
    Image.linear_gradient("L").save("turned.png", exif=exif)
    upright, stored = (
        Page(RESNET, "turned.png", f"--exif={how}").photos[0] for how in ("apply", "ignore")
    )
    assert upright[0].mean() > 200 > 50 > stored[0].mean()


def test_a_table_gives_its_boxes():
    Image.linear_gradient("L").save("ramp.png")
    Path("t.csv").write_text("file,l,t,r,b\nramp.png,0,216,40,256\nramp.png,0,0,40,40\n")
    bright, dark = Page(RESNET, "t.csv", "--column=file", "--box=l,t,r,b").photos
    assert abs(bright.mean() - 236) < 4 and abs(dark.mean() - 20) < 4


def test_an_exported_file_gives_the_same_page():
    model, taps = TINY / "hf_deit", ["-t@block.0:norm", "-t@block.1.attention", "-t@embedding"]
    h.run([h.LAYERTAP, "export", model, *taps, "-o", "m.ltap"])
    tables = [
        Page(*source, PHOTOS).root.find(".//table") for source in ([model, *taps], ["m.ltap"])
    ]
    assert ElementTree.tostring(tables[0]) == ElementTree.tostring(tables[1])


def test_onnx_tokens_and_attention_are_shown_once_their_roles_are_stated():
    model = EXPORTS / "timm_vit_torchscript.onnx"
    listing = h.run([h.LAYERTAP, "nodes", model]).stdout
    softmax = re.search(r"^(\S+) +softmax", listing, re.M)[1]
    taps = [PHOTOS, "-ttokens=blocks.0", f"-tattention={softmax}", *AS_IS]
    assert "--roles" in run(model, *taps, status=1).stderr
    page = Page(model, *taps, "--roles=tokens,cls,grid=4x4")
    expected = features(model, *taps)
    page.assert_components(1, 4, True, expected["tokens"][:, 1:])
    page.assert_heat(4, page.cells(4, 4, True), expected["attention"][:, :, 0, 1:].mean(1))


@pytest.mark.parametrize("for_each_node", [False, True])
def test_stated_roles_are_kept_by_an_export_and_can_be_given_after_it(for_each_node):
    model = EXPORTS / "timm_vit_torchscript.onnx"
    softmax = re.search(r"^(\S+) +softmax", h.run([h.LAYERTAP, "nodes", model]).stdout, re.M)[1]
    taps = ["-tblocks.0", f"-t{softmax}", *AS_IS]
    nodes = ["blocks.0:", f"{softmax}:"] if for_each_node else [""]
    roles = [f"--roles={node}tokens,cls,grid=4x4" for node in nodes]
    h.run([h.LAYERTAP, "export", model, *taps, *roles, "-o", "with.ltap"])
    h.run([h.LAYERTAP, "export", model, *taps, "-o", "without.ltap"])
    h.run([h.LAYERTAP, "export", "without.ltap", *roles, "-o", "later.ltap"])
    expected = features(model, PHOTOS, "-tt=blocks.0", f"-ta={softmax}", *AS_IS)
    for first, *rest in (
        [model, *taps, *roles],
        ["with.ltap"],
        ["without.ltap", *roles],
        ["later.ltap"],
    ):
        page = Page(first, PHOTOS, *rest)
        page.assert_components(1, 4, True, expected["t"][:, 1:])
        page.assert_heat(4, page.cells(4, 4, True), expected["a"][:, :, 0, 1:].mean(1))


def test_rounding_is_not_painted():
    page = Page(RESNET, PHOTOS, "-tlayer1:l2")
    assert (page.cells(2, 4, False) == page.cells(2, 4, False)[0, 0]).all()
    layers = [onnx.weight("big", np.full((1, 1, 1, 1), 4e6)), onnx.node("y", "Add", ["x", "big"])]
    page = Page(
        onnx.save("m.onnx", [1, 3, 8, 8], layers, "y"), PHOTOS, "-ty", "--roles=nchw", *AS_IS
    )
    assert (page.cells(1, 8, False) == 128).all()


def test_a_small_object_on_a_plain_ground_stays_visible():
    pixels = np.full((224, 224, 3), 255, np.uint8)
    pixels[100:124, 100:124, 1:] = 0
    Image.fromarray(pixels).save("square.png")
    page = Page(RESNET, "square.png", "-timages", "--image-size=224", "--fit=stretch")
    for which in (0, 1):
        first = page.pictures(1, which)[0, ..., 0]
        np.testing.assert_array_equal(first, pixels[..., 1])


def test_features_without_variance_are_grey_and_those_that_are_not_finite_are_refused():
    Image.new("RGB", (8, 8)).save("black.png")
    page = Page(h.IMAGE_MODEL, h.write("twice.txt", b"black.png\n" * 2))
    assert (page.cells(2, 8, False).reshape(2, 8, 8, 3)[:, 1:-1, 1:-1] == 128).all()
    model = onnx.save("log.onnx", [1, 3, 8, 8], [onnx.node("y", "Log", ["x"])], "y")
    message = run(model, "black.png", "-ty", "--roles=nchw", *AS_IS, status=1).stderr
    assert "'y' of 'black.png'" in message and "infinite" in message


def test_names_stay_text_and_the_page_needs_no_other_file():
    names = {
        b'"><img src=x onerror=alert(1)>.png': None,
        b"' &amp; <!-- \xc3\xa9 %s.png": None,
        b"a\nb\xff.png": "a\\x0ab\\xff.png",
    }
    files = [h.write(os.fsdecode(name), h.photo(i)) for i, name in enumerate(names)]
    h.write("<script>.png", b"broken")
    model = h.write("<title>/<style>.ltap", h.IMAGE_MODEL.read_bytes())
    page = Page(model, files[0], "<script>.png", *files[1:], "-t</table>=conv")
    shown = [text or name.decode() for name, text in names.items()]
    assert [row[0].find(".//bdi").text for row in page.rows] == shown
    assert {link.get("title") for link in page.root.iter("a")} == set(shown)
    assert page.taps == ["</table>"] and page.root.find(".//h1/bdi").text == str(model)
    assert page.root.find(".//li/bdi").text == "<script>.png"
    assert "skipped '<script>.png'" in page.messages and page.root.find(".//script") is None
    page_cells = np.stack([h.expected_map(file).reshape(4, -1).T for file in files])
    ends = [[float(end.text) for end in row[2].iter("span")][1] for row in page.rows]
    np.testing.assert_allclose(ends, np.linalg.norm(page_cells, axis=2).max(1), rtol=0.0051)
    links = [each.get(key, "#") for each in page.root.iter() for key in ("src", "href")]
    assert all(link.startswith(("data:", "#")) for link in links)


def test_limits_and_mistakes_are_named_and_write_nothing():
    photo = h.write("a.png", encode(noise(9, 9), "PNG"))
    h.write("broken.png", b"broken")
    np.save("x.npy", np.zeros(3))
    large = ["--image-size=2048", h.write("60.txt", b"a.png\n" * 60)]
    for arguments, message in [
        ([h.write("201.txt", b"a.png\n" * 201)], "at most 200 photos"),
        ([photo, *(f"-tt{i}=layer1" for i in range(33))], "at most 32 taps"),
        ([*large, "-timages"], "feature values, and the limit is 134,217,728"),
        ([*large, "-tlayer4:grid2"], "pixels, and the limit is 268,435,456"),
        (["broken.png"], "no photo could be read"),
        (["missing.png"], "'missing.png'"),
        (["x.npy"], "no .npy"),
        ([photo, "-tconv1.0.weight"], "needs one row"),
    ]:
        assert message in run(RESNET, *arguments, status=1).stderr
    assert (
        "--preprocess-like" in run(EXPORTS / "vit_dynamo.onnx", photo, "-timages", status=1).stderr
    )
    assert "no/x.html" in run("absent.ltap", photo, out="no/x.html", status=1).stderr
    assert ".html" in run(RESNET, photo, out="a.png", status=2).stderr
    assert sorted(os.listdir()) == ["201.txt", "60.txt", "a.png", "broken.png", "x.npy"]
