"""Results of many blocks, which several threads write and merge."""

import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.job import harness as h
from tests.job.reading import read_features

PAIR = {"model": h.MODELS / "pair.ltap"}
DOUBLE = {"model": h.MODELS / "double.ltap"}
# The number of rows that a device takes is then no limit to the size of a block.
LARGE_BATCHES = ["--batch-size=8192", "--threads=5"]


def save_pairs(rows):
    ids = np.arange(3 * rows).reshape(rows, 3)
    x = np.float32(ids % 1000 - ids)
    x[rows - 77, 1] = np.nan
    np.save("ids.npy", ids)
    np.save("x.npy", x)
    return {"y": x + np.float32(ids), "same_ids": ids}


@pytest.mark.parametrize("kind", ["npy", "safetensors", "parquet"])
def test_the_bytes_do_not_depend_on_the_threads(kind):
    # An odd number of rows of f16 leaves the integers after them unaligned.
    rows = 110_001 if kind == "parquet" else 30_001
    expected = save_pairs(rows)
    flags = ["ids=ids.npy", "x=x.npy", "--output-dtype=f16", "--format", kind]
    assert h.extract(*flags, *LARGE_BATCHES, **PAIR).count("holds NaN") == 1
    found = read_features()
    np.testing.assert_array_equal(found["y"], np.float16(expected["y"]), strict=True)
    np.testing.assert_array_equal(found["same_ids"], expected["same_ids"], strict=True)
    items = h.items()
    assert [(item["row"], item["index"]) for item in items] == [(i, i) for i in range(rows)]
    assert [item["row"] for item in items if item.get("non_finite")] == [rows - 77]
    if kind == "parquet":
        assert pq.ParquetFile("out/features.parquet").num_row_groups == 2
    h.extract(*flags, "--threads=1", "--batch-size=999", out="alone", **PAIR)
    assert h.contents() == h.contents("alone")

    # Without stamps a job reads each file, and refuses one that does not have its stored hash.
    os.remove("out/.layertap/stamps")
    assert "nothing to compute" in h.extract(*flags, **PAIR)


def save_rows(name, first, count):
    rows = np.arange(60 * first, 60 * (first + count), dtype=np.float32).reshape(count, 3, 4, 5)
    np.save(name, rows)
    return rows


@pytest.mark.parametrize("kind", ["npy", "parquet"])
def test_an_update_merges_old_rows_and_more_parts_than_stay_open(kind):
    old = save_rows("old.npy", 0, 50_000 if kind == "parquet" else 9000)
    new = save_rows("new.npy", 60_000, 6000)
    flags = ["--format", kind, *LARGE_BATCHES]
    h.extract("old.npy", *flags, **DOUBLE)
    for shard in range(11):
        h.extract("new.npy", "old.npy", f"--shard={shard}/11", *flags, **DOUBLE)
    np.testing.assert_array_equal(read_features()["y"], 2 * np.concatenate([new, old]))


def test_only_the_rows_that_are_damaged_or_cut_off_are_computed_again():
    rows = save_rows("a.npy", 0, 20_000)
    h.extract("a.npy", "--shard=0/2", *LARGE_BATCHES, **DOUBLE)
    with open(next(Path("out/.layertap/parts").glob("*.rows")), "r+b") as part:
        part.seek(240 * 4000 + 7)
        part.write(b"!")
        part.truncate(240 * 9990 + 1)
    assert "11 rows" in h.extract("a.npy", "--shard=1/2", *LARGE_BATCHES, status=1, **DOUBLE)
    assert h.computed(h.extract("a.npy", **DOUBLE)) == 11
    np.testing.assert_array_equal(np.load("out/y.npy"), 2 * rows)


def test_rows_are_written_while_a_commit_waits_for_the_disk():
    # Two commits fall due, however fast the job is.
    rows = 150_000
    expected = save_pairs(rows)
    job = h.command("ids=ids.npy", "x=x.npy", "--quiet", *LARGE_BATCHES, **PAIR)

    def size(ending):
        return sum(part.stat().st_size for part in Path("out/.layertap/parts").glob(ending))

    with subprocess.Popen(job, env=h.with_fault("held-sync")) as process:
        try:
            deadline = time.monotonic() + 100
            while size("*.rows") < 36 * rows:
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
            assert size("*.journal") == 0
        finally:
            Path("go-on").touch()
    assert process.returncode == 0
    np.testing.assert_array_equal(np.load("out/y.npy"), expected["y"])


def test_archives_that_are_listed_at_once_keep_their_order():
    inputs, photos = [], []
    for number in range(12):
        own = [h.photo(len(photos) + i) for i in range(1 + (5 - number) % 4)]
        members = {f"{i}.png": photo for i, photo in enumerate(own)}
        inputs.append(f"{number}.tar.gz" if number % 3 == 0 else f"{number}.tar")
        h.write_tar(inputs[-1], members, "w:gz" if number % 3 == 0 else "w")
        photos += own
        if number == 7:
            photos.append(h.photo(99))
            inputs.append(h.write("between.png", photos[-1]))
    h.extract(*inputs, "--threads=4")
    h.assert_rows_are(photos)
