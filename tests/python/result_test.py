"""layertap.open."""

import json
import os
import pickle
import sys
from pathlib import Path

import layertap
import numpy as np
import pytest
from layertap import _feature_files

from tests.job import harness as h

FORMATS = {"npy": "map.npy", "safetensors": "features.safetensors", "parquet": "features.parquet"}


def edit_manifest(**changes):
    Path("out/manifest.json").write_text(json.dumps(h.manifest() | changes))


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("file_format", FORMATS)
def test_every_format_gives_the_rows_with_their_paths(file_format, dtype):
    files = [*h.make_photos(4), h.write(os.fsdecode(b"photos/caf\xe9\n.png"), h.photo(9))]
    h.write("photos/broken.png", b"no picture")
    h.extract("photos", f"--format={file_format}", f"--output-dtype={dtype}")
    result = layertap.open("out")
    assert result.paths == list(map(str, files))
    assert list(result) == ["pooled", "map"]
    for name, expected in layertap.Extractor(h.IMAGE_MODEL)(result.paths).items():
        wanted = expected.astype(dtype.replace("f", "float"))
        np.testing.assert_array_equal(result[name], wanted, strict=True)
        assert isinstance(result[name], np.memmap) == (file_format != "parquet")
        assert not result[name].flags.writeable
    assert [(each["row"], each["width"]) for each in result.records][:2] == [(0, 11), (1, 12)]
    assert [each["path"] for each in result.skipped] == ["photos/broken.png"]
    assert pickle.loads(pickle.dumps(result)).manifest == result.manifest == h.manifest()
    with pytest.raises(KeyError, match="only.*'pooled'"):
        result["pool"]


@pytest.mark.parametrize("file_format", FORMATS)
def test_integers_odd_names_and_several_row_groups_are_read(file_format):
    ids = np.arange(6).reshape(2, 3)
    np.save("ids.npy", ids)
    h.extract("ids.npy", "-t", "a/b.c:%=ids", "--format", file_format, model=h.MODELS / "pair.ltap")
    np.testing.assert_array_equal(layertap.open("out")["a/b.c:%"], ids, strict=True)
    np.save("x.npy", np.float32([[3], [5]]))
    h.extract("x.npy", "--format", file_format, model=h.MODELS / "wide.ltap", out="wide")
    assert (layertap.open("wide")["y"] == [[3], [5]]).all()


def test_a_job_that_is_not_complete_is_refused():
    h.make_photos(2)
    h.extract("photos", "--shard=0/2")
    with pytest.raises(ValueError, match="is not complete"):
        layertap.open("out")
    h.extract("photos", "--shard=1/2")
    assert len(layertap.open("out").paths) == 2


def test_an_open_result_outlives_an_update():
    files = h.make_photos(2, first=1)
    h.extract("photos")
    result = layertap.open("out")
    before = np.array(result["map"])
    h.make_photos(1)
    h.extract("photos")
    assert result.paths == list(map(str, files)) and (result["map"] == before).all()
    assert len(layertap.open("out")["map"]) == 3


def test_an_update_in_the_middle_of_opening_is_noticed(monkeypatch):
    h.make_photos(2)
    h.extract("photos")
    read = _feature_files.READERS["npy"]

    def update_and_read(file, tap):
        h.write("photos/000.png", h.photo(50))
        h.extract("photos")
        return read(file, tap)

    monkeypatch.setitem(_feature_files.READERS, "npy", update_and_read)
    with pytest.raises(ValueError, match="a job is changing"):
        layertap.open("out")


@pytest.mark.parametrize("file_format", FORMATS)
def test_a_cut_off_or_missing_file_is_named(file_format):
    h.make_photos(2)
    h.extract("photos", "--format", file_format)
    file = Path("out", FORMATS[file_format])
    for size in [file.stat().st_size - 1, 20, 0]:
        os.truncate(file, size)
        with pytest.raises(ValueError, match=f"is damaged: {file.name}"):
            layertap.open("out")
    file.unlink()
    with pytest.raises(ValueError, match=f"no file '{file.name}'"):
        layertap.open("out")


def test_rows_out_of_order_are_noticed():
    h.write("list.txt", "\n".join(map(str, h.make_photos(7) * 200)).encode())
    h.extract("list.txt")
    lines = Path("out/items.jsonl").read_text().splitlines(keepends=True)
    Path("out/items.jsonl").write_text("".join(sorted(lines)))
    with pytest.raises(ValueError, match="out of order: line 3 of items.jsonl is row 10"):
        layertap.open("out")
    Path("out/items.jsonl").write_text("".join(lines[:-2] + lines[:-3:-1]))
    with pytest.raises(ValueError, match="items.jsonl has been edited"):
        layertap.open("out")
    Path("out/items.jsonl").write_text("".join(lines))
    np.save("out/map.npy", np.load("out/map.npy")[[0, 2, 1, *range(3, 1400)]])
    with pytest.raises(ValueError, match="map.npy has been edited, or its rows are out of order"):
        layertap.open("out")


def test_other_folders_are_refused():
    with pytest.raises(FileNotFoundError, match="not a result folder"):
        layertap.open("out")
    h.make_photos(2)
    h.extract("photos")
    good = h.manifest()
    for changes, error, message in [
        ({"format": "other"}, ValueError, "not Layertap's"),
        ({"format_version": 3}, NotImplementedError, "upgrade"),
        ({"rows": 3}, ValueError, r"is float32\[2, 4\], not float32\[3, 4\]"),
        ({"taps": None}, ValueError, "damaged"),
        ({"taps": [good["taps"][0] | {"file": "../out/pooled.npy"}]}, ValueError, "no file"),
    ]:
        edit_manifest(**good | changes)
        with pytest.raises(error, match=message):
            layertap.open("out")
    edit_manifest(**good)
    Path("out/items.jsonl").write_text(json.dumps(h.items()[0]) + "\n")
    with pytest.raises(ValueError, match="has 1 lines, not 2"):
        len(layertap.open("out").paths)
    Path("out/manifest.json").write_text("[" * 100_000)
    with pytest.raises(ValueError, match="damaged"):
        layertap.open("out")


def test_parquet_says_what_it_needs(monkeypatch):
    h.make_photos(1)
    h.extract("photos", "--format=parquet")
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ImportError, match="pip install pyarrow"):
        layertap.open("out")
