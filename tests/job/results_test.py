"""The result folder: its formats, updates to it, and what it refuses."""

import os
import shutil
import zlib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.job import harness as h
from tests.job.reading import read_features

FORMATS = ["npy", "safetensors", "parquet"]


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("kind", FORMATS)
def test_each_format_reads_back_and_can_be_added_to(kind, dtype):
    flags = ["photos", "--format", kind, "--output-dtype", dtype]
    files = h.make_photos(4, first=3)
    h.extract(*flags)
    files = h.make_photos(3) + files
    assert h.computed(h.extract(*flags)) == 3
    h.extract("photos", out="plain")
    h.assert_rows_are(files, "plain")
    assert sorted(read_features()) == ["map", "pooled"]
    for name, features in read_features().items():
        expected = np.load(f"plain/{name}.npy").astype("f2" if dtype == "f16" else "f4")
        np.testing.assert_array_equal(features, expected, strict=True)


def test_parquet_of_several_row_groups_can_be_added_to():
    flags = {"model": h.MODELS / "wide.ltap"}
    np.save("a.npy", [[1.0], [2.0], [3.0]])
    np.save("b.npy", [[4.0]])
    h.extract("a.npy", "--format=parquet", "--output-dtype=f16", **flags)
    h.extract("b.npy", "a.npy", "--format=parquet", "--output-dtype=f16", **flags)
    assert pq.ParquetFile("out/features.parquet").num_row_groups > 1
    assert (read_features()["y"] == [[4], [1], [2], [3]]).all()


def test_the_manifest_describes_the_result():
    h.make_photos(2)
    h.extract("photos", "-t", "conv:mean", "-t", "../a b=conv")
    manifest = h.manifest()
    assert len(manifest["model"].pop("hash")) == len(manifest["preprocessing"].pop("hash")) == 32
    assert manifest.pop("builds") == [h.run([h.LAYERTAP, "--version"]).stdout.split()[1]]
    sizes = {name: len(content) for name, content in h.contents().items() if name[-5:] != ".json"}
    files = manifest.pop("files")
    assert {each["file"]: each["bytes"] for each in files} == sizes
    assert files[0]["sample_crc32"] == zlib.crc32(h.contents()[files[0]["file"]])
    # The published XXH3-128 of no bytes, which is what skipped.jsonl holds.
    assert files[-1]["xxh128"] == "99aa06d3014798d86001c324468d497f"
    tap = {"node": "conv", "dtype": "f32"}
    assert manifest == {
        "format": "layertap-features",
        "format_version": 2,
        "complete": True,
        "model": {"name": str(h.IMAGE_MODEL)},
        "preprocessing": {"image_size": [8, 8], "fit": "crop", "resize": [10, 10], "exif": "apply"}
        | {"interpolation": "bilinear", "mean": list(h.MEAN), "std": list(h.STD)}
        | {"resize_order": "pillow-13", "channels": "rgb", "pixel_range": None, "background": None}
        | {"jpeg_draft": False},
        "precision": "f32",
        "file_format": "npy",
        "taps": [
            tap | {"name": "conv:mean", "file": "conv%3Amean.npy", "pools": ["mean"], "shape": [4]},
            tap | {"name": "../a b", "file": "%2E.%2Fa%20b.npy", "pools": [], "shape": [4, 6, 6]},
        ],
        "backends": ["cpu"],
        "rows": 2,
        "skipped": 0,
        "vanished_rows": 0,
        "non_finite_rows": 0,
    }
    assert read_features()["../a b"].shape == (2, 4, 6, 6)
    assert "only in case" in h.extract("photos", "-t", "a=conv", "-t", "A=conv", status=1)
    assert "rename" in h.extract("photos", "-t", "path=conv", "--format=parquet", status=1)


def test_non_finite_features_and_f16_overflow_are_reported():
    rows = np.ones((4, 3, 4, 5), np.float32)
    rows[1:, 2, 3, 4] = 32759, 32760, np.nan
    np.save("a.npy", rows)
    model = h.MODELS / "double.ltap"
    assert "NaN or infinity in 1 row" in h.extract("a.npy", "--quiet", model=model, out="f32")
    assert "overflows f16" in h.extract("a.npy", "--output-dtype=f16", model=model)
    assert [item.get("non_finite") for item in h.items()] == [None, None, True, True]
    assert np.isfinite(np.load("out/y.npy")).all((1, 2, 3)).tolist() == [True, True, False, False]
    assert h.manifest()["non_finite_rows"] == 2


def test_only_new_and_changed_files_are_computed():
    files = h.make_photos(6)
    h.write("photos/broken.jpg", b"")
    h.extract("photos")
    inodes = {path: path.stat().st_ino for path in Path("out").iterdir()}
    assert "nothing to compute" in h.extract("photos")
    assert inodes == {path: path.stat().st_ino for path in inodes}

    status = files[1].stat()
    files[1].write_bytes(h.photo(40))
    os.utime(files[1], ns=(status.st_atime_ns, status.st_mtime_ns))
    os.utime(files[4], ns=(1, 1))
    h.write("photos/002b.png", h.photo(41))
    h.write("photos/broken.jpg", h.photo(42))
    assert h.computed(h.extract("photos")) == 3, "the file that was only touched keeps its row"
    h.extract("photos", out="fresh")
    assert h.contents() == h.contents("fresh")


def test_a_file_that_could_not_be_read_is_tried_again_once_it_can():
    files = [*h.make_photos(2), h.write("photos/locked.png", h.photo(5))]
    h.extract("photos", env=h.with_fault("unreadable"))
    assert "Permission denied" in h.skipped()["photos/locked.png"]
    assert "nothing to compute" in h.extract("photos", env=h.with_fault("unreadable"))
    assert h.computed(h.extract("photos")) == 1
    h.assert_rows_are(files)


@pytest.mark.parametrize("kind", ["folder", "list", "files"])
def test_work_survives_a_move_of_the_root(kind):
    def inputs(root):
        files = sorted(Path(root).absolute().rglob("*.png"))
        listed = h.write("list.txt", "\n".join(map(str, files)).encode())
        return {"folder": [root], "list": [listed], "files": files}[kind]

    h.make_photos(3, "photos/a")
    h.make_photos(3, "photos/b", first=3)
    h.extract(*inputs("photos"))
    os.renames("photos", "disk/pictures")
    h.write("disk/pictures/a/001.png", h.photo(50))
    h.write("disk/pictures/new.png", h.photo(51))
    assert h.computed(h.extract(*inputs("disk/pictures"), "--prune")) == 2
    h.extract(*inputs("disk/pictures"), out="fresh")
    assert h.contents() == h.contents("fresh")


def test_another_data_set_with_the_same_names_replaces_nothing():
    train = h.make_photos(3, "train")
    val = [h.write(f"val/{i:03}.png", h.photo(20 + i)) for i in range(3)]
    h.extract("train")
    assert "3 vanished" in h.extract("val")
    assert "nothing to compute" in h.extract("train", "val")
    h.assert_rows_are(train + val)


@pytest.mark.parametrize("source", ["photos", "list.txt"])
def test_rows_of_vanished_files_are_kept_in_place_until_pruned(source):
    files = h.make_photos(2, "photos/a") + h.make_photos(2, "photos/b", 2)
    files += h.make_photos(1, "photos/c", 4)
    h.write("list.txt", "\n".join(map(str, files)).encode())
    h.extract(source)
    before = h.contents()

    os.rename("photos/b", "unmounted")
    assert "kept the rows of 2 vanished inputs" in h.extract(source, "--quiet")
    assert [item.get("vanished") for item in h.items()] == [None, None, True, True, None]
    assert h.contents()["map.npy"] == before["map.npy"]
    os.rename("unmounted", "photos/b")
    assert "nothing to compute" in h.extract(source)
    assert h.contents() == before

    os.rename("photos", "unmounted")
    os.mkdir("photos")
    h.extract(source, "--prune", status=1)
    assert h.contents() == before
    os.rename("unmounted", "photos")
    shutil.rmtree("photos/b")
    assert "pruned 2 rows" in h.extract(source, "--prune")
    h.assert_rows_are(files[:2] + files[4:])


def test_other_settings_are_refused_by_name():
    h.make_photos(2)
    model = Path(shutil.copyfile(h.IMAGE_MODEL, "model.ltap"))
    h.extract("photos", model=model)
    before = h.contents()
    for flags, difference in {
        "-t conv": "is now conv (conv)",
        "--fit pad": "the fit was crop and is now pad",
        "--resize 12": "the resize was 10x10 and is now 12x12",
        "--interpolation box": "the interpolation was bilinear and is now box",
        "--mean 0.5": "the mean was 0.485,0.456,0.406 and is now 0.5,0.5,0.5",
        "--std 1,2,3": "is now 1,2,3",
        "--exif ignore": "the exif was apply and is now ignore",
        "--output-dtype f16": "the output dtype was f32 and is now f16",
        "--format parquet": "the format was npy and is now parquet",
    }.items():
        assert difference in h.extract("photos", *flags.split(), model=model, status=1)
    retrained = h.MODELS / "retrained.ltap"
    assert "the model was 'model.ltap'" in h.extract("photos", model=retrained, status=1)
    shutil.copyfile(retrained, model)
    assert "other weights" in h.extract("photos", model=model, status=1)
    assert "nothing to compute" in h.extract("photos", "--threads=1", "--batch-size=5")
    assert h.contents() == before


@pytest.mark.parametrize("state", ["whole", "missing", "damaged"])
def test_overwrite_removes_only_our_own_files(state):
    h.make_photos(2)
    h.write("out/mine.npy", b"mine")
    h.extract("photos")
    if state == "missing":
        shutil.rmtree("out/.layertap")
    if state == "damaged":
        os.truncate("out/.layertap/state", 50)
    if state != "whole":
        assert f"is {state}" in h.extract("photos", status=1)
    assert "did not write" in h.extract("photos", "-t", "mine=conv", "--overwrite", status=1)
    h.extract("fotos", "--overwrite", status=1)
    assert "map.npy" in h.contents()
    for _ in range(2):
        assert h.computed(h.extract("photos", "-t", "conv", "--overwrite")) == 2
    ours = ["conv.npy", "items.jsonl", "manifest.json", "skipped.jsonl"]
    assert sorted(h.contents()) == sorted([*ours, "mine.npy"])
    assert h.contents()["mine.npy"] == b"mine"


def test_a_lost_feature_file_does_not_cost_the_rows_of_vanished_files():
    files = h.make_photos(3)
    h.extract("photos")
    os.remove("out/map.npy")
    files[0].unlink()
    assert "--prune" in h.extract("photos", status=1)
    assert len(np.load("out/pooled.npy")) == 3
    h.extract("photos", "--prune")
    h.assert_rows_are(files[1:])


def test_a_data_set_with_the_name_and_sizes_of_a_vanished_one_replaces_nothing():
    for seed in (1, 2):
        os.utime(h.write(f"day{seed}/cam/0.bmp", h.photo(35 * seed, "BMP")), (seed, seed))
    h.extract("day1/cam")
    shutil.rmtree("day1")
    h.extract("day2/cam")
    h.assert_rows_are([h.photo(35, "BMP"), h.photo(70, "BMP")])


def test_a_job_that_wrote_no_features_does_not_claim_their_names():
    h.extract(h.write("bad.jpg", b""), "-t", "mine=conv", status=1)
    h.write("out/mine.npy", b"mine")
    h.extract(*h.make_photos(1))
    assert h.contents()["mine.npy"] == b"mine"


def test_another_program_s_manifest_is_left_alone():
    h.make_photos(1)
    h.write("out/manifest.json", b'{"taps": [{"file": "a.npy"}]}')
    assert "did not write" in h.extract("photos", "--overwrite", status=1)


def test_a_job_that_cannot_fit_on_the_disk_refuses_at_the_start():
    rows = shutil.disk_usage(".").free * 2 // 3 // (16 << 20)
    np.save("a.npy", np.zeros((rows, 1), np.float32))
    model = h.MODELS / "wide.ltap"
    dry = h.run(h.command("a.npy", "--dry-run", model=model), status=1)
    assert f"f32[{rows}, 4194304]" in dry.stdout and "merge space included" in dry.stderr
    assert not Path("out").exists()
    assert "merge space included" in h.extract("a.npy", model=model, status=1)
    assert h.contents() == {}
