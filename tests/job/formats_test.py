"""Result folders that earlier releases wrote are resumed and updated, and lose no row.

Each archive was made once, by the script that names it, and must never be made again.
"""

import io
import os
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.job import harness as h
from tests.job import varying as v
from tests.job.make_finished_fixture import TINY_FLAGS, TINY_MODEL, tall_photo
from tests.job.make_format_fixture import FORMATS
from tests.job.make_varying_fixture import TEXTS
from tests.job.reading import read_features

KEPT = Path("tests/job").absolute()


def unpack(name):
    with tarfile.open(KEPT / name) as archive:
        archive.extractall(filter="data")


def extract(*inputs, **options):
    return h.extract(*inputs, **{"model": "image.ltap"} | options)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", FORMATS)
def test_an_unfinished_folder_is_resumed(kind, version):
    unpack(f"format_{version}.tar")
    assert not h.is_complete(kind)
    assert h.computed(extract("photos", "--format", kind, out=kind)) == 1
    files = sorted(Path("photos").glob("*.png"))
    assert h.paths(kind) == list(map(str, files)) and list(h.skipped(kind)) == ["photos/empty.jpg"]
    expected = [h.expected_map(file) for file in files]
    np.testing.assert_allclose(read_features(kind)["map"], expected, atol=1e-4)
    assert h.manifest(kind)["format_version"] == 2
    assert h.opened(["photos", "--format", kind], model="image.ltap", out=kind) == []


@pytest.mark.parametrize("kind", FORMATS)
def test_an_unfinished_folder_of_texts_is_resumed(kind):
    unpack("format_2_varying.tar")
    assert not h.is_complete(kind)
    assert h.computed(extract("texts.txt", "--format", kind, model="text.ltap", out=kind)) == 1
    v.assert_rows_are_of_texts(TEXTS, kind)
    assert h.manifest(kind)["cut_rows"] == 1


def test_a_finished_folder_of_maps_at_their_own_sizes_is_updated():
    unpack("format_2_varying.tar")
    files = sorted(Path("photos").iterdir())
    v.assert_rows_are_of_photos(files, "maps")
    files += v.make_photos(1, first=len(files))
    assert h.computed(extract("photos", model="native.ltap", out="maps")) == 1
    v.assert_rows_are_of_photos(files, "maps")


@pytest.mark.parametrize("kind", ["npy", "parquet"])
def test_a_finished_folder_keeps_its_rows_but_that_of_a_picture_which_was_misread(kind):
    unpack("format_1_finished.tar")
    flags, out = ["photos", "--format", kind], f"out-{kind}"
    before = read_features(out)["map"]
    dry = h.run(h.command(*flags, "--dry-run", model="image.ltap", out=out)).stdout
    assert "5 done" in dry and h.manifest(out)["format_version"] == 1
    assert h.computed(extract(*flags, out=out)) == 1
    # The archive's photos have moved, so the misread row cannot be told from another file's.
    assert [item["row"] for item in h.items(out) if item.get("vanished")] == [1, 4]
    after = read_features(out)["map"]
    assert (after[:5] == before).all() and np.ptp(before[4][0]) == 0 < np.ptp(after[5][0])

    os.utime(h.write("photos/001.png", h.photo(1)), (1_700_000_000, 1_700_000_000))
    assert "nothing to compute" in extract(*flags, out=out)
    assert h.manifest(out)["vanished_rows"] == 1 and (read_features(out)["map"] == after).all()
    os.rename("photos/001.png", "photos/001b.png")
    assert "nothing to compute" in extract(*flags, out=out) and h.manifest(out)["rows"] == 6


def test_the_rows_of_archives_and_arrays_are_kept():
    unpack("format_1_finished.tar")
    for out, model, inputs in [
        ("out-tar", "image.ltap", ["shard.tar"]),
        ("out-ready", TINY_MODEL, ["ready.npy"]),
        ("out-arrays", "pair.ltap", ["x=x.npy", "ids=ids.npy"]),
    ]:
        before, items = read_features(out), h.items(out)
        assert "nothing to compute" in extract(*inputs, model=model, out=out)
        assert h.items(out) == items
        np.testing.assert_equal(read_features(out), before)


def test_wrong_rows_are_not_taken_over():
    unpack("format_1_finished.tar")
    assert h.computed(extract("test", "--prune", out="out-deceived")) == 3
    h.assert_rows_are(sorted(Path("test").iterdir()), "out-deceived")


def test_an_edited_feature_file_is_not_taken_over():
    unpack("format_1_finished.tar")
    np.save("out-tar/map.npy", np.load("out-tar/map.npy")[::-1].copy())
    before = h.contents("out-tar")["map.npy"]
    assert "has been edited" in extract("shard.tar", out="out-tar", status=1)
    assert h.contents("out-tar")["map.npy"] == before


def test_an_edited_list_of_items_is_not_replaced():
    unpack("format_1_finished.tar")
    file = Path("out-tar/items.jsonl")
    file.write_text(file.read_text().replace('"cls": 7', '"cls": 8'))
    assert "has been edited" in extract("shard.tar", out="out-tar", status=1)
    assert h.items("out-tar")[0]["cls"] == 8


def test_overwrite_replaces_a_folder_that_has_lost_its_state():
    unpack("format_1_finished.tar")
    shutil.rmtree("out-tar/.layertap")
    extract("shard.tar", "-t", "conv", "--overwrite", out="out-tar")
    assert [name for name in h.contents("out-tar") if name.endswith(".npy")] == ["conv.npy"]


def test_a_folder_keeps_its_order_of_resizing_until_it_is_overwritten():
    unpack("format_1_finished.tar")
    h.write("tall/1.png", tall_photo(1))
    photo = Image.open(io.BytesIO(tall_photo(1)))
    bilinear = Image.Resampling.BILINEAR
    width_first = photo.resize((32, photo.height), bilinear).resize((32, 32), bilinear)
    assert width_first != photo.resize((32, 32), bilinear)
    for flags, count, expected in [
        ([], 1, width_first),
        (["--overwrite"], 2, photo.resize((32, 32), bilinear)),
    ]:
        assert h.computed(extract(*TINY_FLAGS, *flags, model=TINY_MODEL, out="out-tall")) == count
        pixels = np.load("out-tall/images.npy")[1]
        np.testing.assert_allclose(pixels, h.normalised(expected, 0, 1), atol=1e-6)
