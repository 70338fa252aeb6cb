"""Boxes, and a job's promises when its input is a table: updates, resuming, shards and dry runs."""

import io
import itertools
import os
import shutil
import signal
from pathlib import Path

import pytest
from PIL import Image

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.job.table_files import write_table

EDGES = ["x1", "y1", "x2", "y2"]
BOX = ["--column=image", "--box", ",".join(EDGES)]
TABLES = ["t.csv", "t.parquet"]


def write_rows(name, rows):
    """Each row is a file, a label, and perhaps four edges. Parquet gets the file's bytes."""
    cell = Path.read_bytes if name.endswith(".parquet") else str
    keys = ["image", "label", *EDGES]
    write_table(name, [dict(zip(keys, [cell(row[0]), *row[1:]], strict=False)) for row in rows])


def cut(file, *box):
    target = io.BytesIO()
    Image.open(file).convert("RGB").crop(box).save(target, "PNG")
    return target.getvalue()


def assert_result_is(rows):
    h.assert_rows_are([cut(row[0], *row[2:]) if row[2:] else row[0] for row in rows])
    assert [each["label"] for each in h.fields()] == [row[1] for row in rows]


def large_photos(count):
    return [h.write(f"photos/{i}.png", encode(noise(30, 40, seed=i), "PNG")) for i in range(count)]


@pytest.mark.parametrize("name", TABLES)
def test_a_box_gives_the_pixels_of_pillows_crop(name):
    a, b = large_photos(2)
    boxes = [
        (4, 6, 24, 26),
        (0.5, 1.5, 12.5, 29.4),
        (-5, -3, 12, 9),
        (30, 20, 50, 45),
        (0, 0, 1, 1),
    ]
    rows = [(file, "x", *box) for file in (a, b) for box in boxes]
    write_rows(name, rows)
    h.extract(name, *BOX)
    assert_result_is(rows)
    first, second, *_ = h.items()
    assert (first["width"], first["height"], first["crop"]) == (40, 30, [6, 8, 22, 24])
    assert (first["box"], second["box"]) == ([4, 6, 24, 26], [0, 2, 12, 29])


def test_a_box_counts_in_the_upright_picture():
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(noise(30, 40)).save("a.png", exif=exif)
    Image.open("a.png").transpose(Image.Transpose.ROTATE_270).save("upright.png", exif=b"")
    write_rows("t.csv", [("a.png", "x", 2, 20, 12, 38)])
    h.extract("t.csv", *BOX)
    h.assert_rows_are([cut("upright.png", 2, 20, 12, 38)])


@pytest.mark.parametrize("threads", [1, 3])
def test_a_photo_is_read_once_for_all_its_boxes_wherever_they_stand(threads):
    files = large_photos(20)
    rows = [(file, "x", i, i, 20, 20) for i in range(3) for file in files]
    write_rows("t.csv", rows)
    opened = h.opened(["t.csv", *BOX, f"--threads={threads}"])
    assert sorted(opened) == sorted(["t.csv", *map(str, files)])
    assert_result_is(rows)


def test_a_box_that_is_not_in_pixels_is_skipped_or_refused():
    large_photos(1)
    causes = {
        "1;2;20;": "the cell of 'y2' is empty",
        "1;2;n/a;9": "no number of pixels",
        "1;2;nan;9": "no number of pixels",
        "1;2;1,234;9": "thousands or decimals",
        "1.200;2;1300;9": "thousands or decimals",
        "0.1;0.2;0.8;0.9": "fractions",
        "20;20;5;5": "holds no pixel",
        "40;0;50;9": "outside the picture of 40x30",
        "0;0;900000;900000": "over the limit",
    }
    lines = [f"photos/0.png;{box}" for box in ["1;2;20,6;9", "1.200;2.5;20;9", *causes]]
    h.write("t.csv", "\n".join(["image;x1;y1;x2;y2", *lines]).encode())
    h.extract("t.csv", *BOX)
    h.assert_rows_are([cut("photos/0.png", 1, 2, right, 9) for right in (21, 20)])
    for line, cause in zip(h.lines("out/skipped.jsonl"), causes.values(), strict=True):
        assert cause in line["reason"]

    h.write("sizes.csv", b"image,x,y,w,h\nphotos/0.png,1,2,10,10\n")
    for box, status, cause in [
        ("x,y,w,h", 1, "named as sizes"),
        ("x,y,x,y", 1, "four different columns"),
        ("x,y,r,b", 1, "no column is named 'r'"),
        ("x,y", 2, "four columns"),
    ]:
        assert cause in h.extract("sizes.csv", "--column=image", "--box", box, status=status)
    assert "are for tables" in h.extract("photos", "--box=x,y,r,b", status=1)


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("box", [(), (1, 2, 20, 22)])
def test_a_row_is_its_content(name, box):
    def update(computed):
        write_rows(name, rows)
        assert h.computed(h.extract(name, *flags)) == computed
        h.extract(name, *flags, "--overwrite", out="fresh")
        assert h.contents() == h.contents("fresh")
        assert_result_is(rows)

    flags = BOX if box else BOX[:1]
    files = large_photos(4)
    rows = [(file, f"label {i}", *box) for i, file in enumerate(files[:3])]
    update(3)
    assert h.opened([name, *flags]) == ([name] if name == "t.csv" else [])
    rows[1] = (files[1], "edited", *box)
    update(0)
    rows.reverse()
    update(0)
    files[0].write_bytes(encode(noise(30, 40, seed=9), "PNG"))
    update(1)
    rows.insert(0, (files[3], "new", *box))
    update(1)
    if box:
        rows[2] = (*rows[2][:2], 1, 2, 20, 23)
        update(1)


@pytest.mark.parametrize("name", TABLES)
def test_a_deleted_row_stays_with_its_labels_until_it_is_pruned(name):
    [file] = large_photos(1)
    rows = [(file, f"box {i}", i, i, 20, 20) for i in range(3)]
    write_rows(name, rows)
    h.extract(name, *BOX)
    write_rows(name, rows[1:])
    for _ in range(2):
        assert "kept the rows of 1 vanished input" in h.extract(name, *BOX)
        assert_result_is(rows)
        assert [item.get("table_row") for item in h.items()] == [None, 0, 1]
    rows.append((file, "added later", 5, 5, 20, 20))
    write_rows(name, rows[1:])
    h.extract(name, *BOX)
    assert_result_is(rows)
    assert h.computed(h.extract(name, *BOX, "--prune")) == 0
    assert_result_is(rows[1:])


@pytest.mark.parametrize("name", TABLES)
def test_a_changed_box_replaces_its_row_though_the_update_was_stopped(name):
    rows = [(file, "x", 1, 1, 20, 20) for file in large_photos(2)]
    write_rows(name, rows)
    h.extract(name, *BOX)
    rows = [(*row[:-1], 25) for row in rows]
    write_rows(name, rows)
    assert h.computed(h.extract(name, *BOX, "--shard=0/2")) == 1
    assert h.computed(h.extract(name, *BOX)) == 1
    assert_result_is(rows)


def test_rows_computed_from_a_folder_gain_the_labels_of_a_table():
    rows = [(file, file.stem) for file in h.make_photos(3)]
    h.extract("photos")
    write_rows("t.csv", rows[::-1])
    assert h.opened(["t.csv", "--column=image"]) == ["t.csv"]
    assert_result_is(rows[::-1])
    os.remove("t.csv")
    write_rows("t.parquet", rows)
    assert h.computed(h.extract("t.parquet", "--column=image")) == 0
    assert_result_is(rows)


@pytest.mark.parametrize(("name", "kind"), [("t.csv", "parquet"), ("t.parquet", "npy")])
def test_a_killed_job_and_shards_give_the_same_bytes(name, kind):
    files = large_photos(3)
    write_rows(name, [(files[i % 3], f"box {i}", i, i, 20, 20) for i in range(7)])
    flags = [name, *BOX, "--format", kind, "--threads=2", "--batch-size=2"]
    assert "7 to compute" in h.run(h.command(*flags, "--dry-run")).stdout
    assert not Path("out").exists()
    h.extract(*flags, out="unbroken")
    for shard in (2, 0, 1):
        h.extract(*flags, f"--shard={shard}/3", out="shards")
    assert h.contents("shards") == h.contents("unbroken")
    for moment in itertools.count(1, 3):
        shutil.rmtree("out", ignore_errors=True)
        result = h.run(h.command(*flags), None, env=h.with_fault("kill", moment))
        if result.returncode == 0:
            break
        assert result.returncode == -signal.SIGKILL
        h.extract(*flags)
        assert h.contents() == h.contents("unbroken"), moment
    assert moment > 10


@pytest.mark.parametrize("name", TABLES)
def test_a_table_that_is_edited_between_shards_is_listed_again(name):
    rows = [(file, "old") for file in h.make_photos(4)]
    write_rows(name, rows)
    h.extract(name, "--column=image", "--shard=0/2")
    rows = [(file, "new") for file, _ in rows[::-1]]
    write_rows(name, rows)
    messages = h.extract(name, "--column=image", "--shard=1/2")
    assert "has changed under the job" in messages and h.computed(messages) == 2
    assert_result_is(rows)


@pytest.mark.parametrize("file", ["items.jsonl", "features.parquet"])
@pytest.mark.parametrize("flags", [[], ["--overwrite"]])
def test_a_job_does_not_replace_the_table_that_it_reads(file, flags):
    h.make_photos(1)
    h.extract("photos", "--format=parquet")
    before = h.contents()
    messages = h.extract(f"out/{file}", "--column=path", "--format=parquet", *flags, status=1)
    assert "would replace or remove it" in messages and h.contents() == before
