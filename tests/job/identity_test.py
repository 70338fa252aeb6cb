"""A row belongs to the content of its input, wherever that goes and whenever it changes."""

import os
import shutil
import signal
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.job import harness as h

DOUBLE = h.MODELS / "double.ltap"


def vanished():
    return [item["path"] for item in h.items() if item.get("vanished")]


def samples(first, count=6):
    for i in range(count):
        yield from [(f"{i}.bmp", h.look_alike(first + i)), (f"{i}.cls", b"%d" % (first + i))]


def test_another_data_set_with_equal_names_sizes_and_times_is_no_move():
    train = [file.read_bytes() for file in h.write_look_alikes("train", 0)]
    h.extract("train")
    shutil.rmtree("train")
    test = h.write_look_alikes("test", 10)
    assert h.computed(h.extract("test")) == 3
    h.assert_rows_are(train + test)
    assert vanished() == [f"train/{i}.bmp" for i in range(3)]


@pytest.mark.parametrize("how", ["in place", "by renaming its folder", "through a link"])
def test_a_file_that_is_replaced_by_one_of_its_size_and_time_is_computed_again(how):
    h.write_look_alikes("first", 0)
    h.write_look_alikes("second", 10)
    (os.symlink if how == "through a link" else os.rename)("first", "photos")
    h.extract("photos")
    if how == "in place":
        h.write_look_alikes("photos", 10)
    else:
        os.rename("photos", "old")
        (os.symlink if how == "through a link" else os.rename)("second", "photos")
    assert h.computed(h.extract("photos")) == 3
    assert vanished() == [os.path.abspath(f"first/{i}.bmp") for i in range(3) if "link" in how]
    h.extract("photos", "--prune")
    h.assert_rows_are([h.look_alike(10 + i) for i in range(3)])


def test_rows_follow_files_that_are_moved_swapped_or_copied():
    h.make_photos(3, "photos/cats")
    h.make_photos(2, "photos/dogs", first=3)
    h.extract("photos")
    os.rename("photos/cats/000.png", "photos/dogs/was a cat.png")
    for old, new in [
        ("cats/001.png", "x"),
        ("dogs/003.png", "cats/001.png"),
        ("x", "dogs/003.png"),
    ]:
        os.rename(f"photos/{old}", f"photos/{new}")
    shutil.copytree("photos", "copy", copy_function=shutil.copyfile)
    assert "nothing to compute" in h.extract("copy")
    h.extract("copy", out="fresh")
    assert h.contents() == h.contents("fresh")


def test_only_content_that_is_found_nowhere_has_vanished():
    files = h.make_photos(2)
    twin = h.write("photos/twin.png", h.photo(0))
    h.extract("photos")
    for file in files:
        file.unlink()
    h.extract("photos")
    assert h.paths() == ["photos/001.png", str(twin)] and vanished() == ["photos/001.png"]
    h.write("photos/001.png", h.photo(7))
    h.extract("photos")
    h.assert_rows_are([h.photo(7), twin])


def test_a_file_that_can_no_longer_be_read_keeps_its_row():
    files = [h.write("photos/a.png", h.photo(0)), h.write("photos/locked.png", h.photo(1))]
    h.extract("photos")
    files[1].chmod(0o600)
    for _ in range(2):
        h.extract("photos", env=h.with_fault("unreadable"))
        assert vanished() == list(h.skipped()) == ["photos/locked.png"]
    assert "nothing to compute" in h.extract("photos")
    h.assert_rows_are(files)
    assert vanished() == list(h.skipped()) == []


def test_an_archive_that_is_repacked_or_moved_keeps_its_rows_and_gets_its_new_labels():
    h.write_tar("a.tar", samples(0))
    h.extract("a.tar")
    os.remove("a.tar")
    h.write_tar("b.tar.gz", [*samples(2, 5), ("x.bmp", h.look_alike(0)), ("x.cls", b"9")], "w:gz")
    assert h.computed(h.extract("b.tar.gz", "--prune")) == 1
    h.assert_rows_are([h.look_alike(seed) for seed in (2, 3, 4, 5, 6, 0)])
    assert [item["cls"] for item in h.items()] == [2, 3, 4, 5, 6, 9]


def test_moved_archives_of_one_name_are_each_opened_twice():
    def archives(root):
        return [f"{root}/{i}/data.tar" for i in range(40)]

    for seed, path in enumerate(archives("old")):
        h.write_tar(path, samples(seed, 1))
    h.extract(*archives("old"))
    os.rename("old", "new")
    assert sorted(h.opened(archives("new"))) == sorted(2 * archives("new"))
    h.assert_rows_are([h.look_alike(seed) for seed in range(40)])


def test_a_rerun_opens_no_input_and_an_update_only_the_new_one():
    h.make_photos(3)
    h.write("photos/no ending", h.photo(3))
    h.write("photos/broken.png", b"no picture")
    h.write_tar("a.tar.gz", samples(0), "w:gz")
    h.write("photos/000.json", b"{}")
    h.write_tar("texts.tar", {"0.txt": b"no picture"})
    h.write("cut.tar.gz", Path("a.tar.gz").read_bytes()[:-200])
    inputs = ["photos", "a.tar.gz", "texts.tar", "cut.tar.gz"]
    h.extract(*inputs)
    assert h.opened(inputs, also_results=True) == []
    h.write("photos/new.png", h.photo(9))
    assert h.opened(inputs) == ["photos/new.png"]
    os.utime("photos/001.png")
    assert h.opened(inputs) == ["photos/001.png"] and h.opened(inputs) == []


def test_only_the_changed_rows_of_an_array_are_computed():
    rows = np.arange(5 * 60, dtype=np.float32).reshape(5, 3, 4, 5)
    np.save("a.npy", rows)
    h.extract("a.npy", "./a.npy", model=DOUBLE)
    rows = rows[[4, 0, 1, 2, 3]]
    rows[2, 0, 0, 0] = -1
    np.save("a.npy", rows)
    assert h.computed(h.extract("a.npy", model=DOUBLE)) == 1
    np.testing.assert_array_equal(np.load("out/y.npy"), 2 * rows)


@pytest.mark.parametrize("mistake", ["a=a b=c c=b", "a=b b=a c=c", "a=a b=c c=c"])
def test_arrays_that_were_given_for_the_wrong_inputs_leave_no_row(mistake):
    for name, value in zip("abc", (7, 2, 3), strict=True):
        np.save(name, np.full((3, 1), value, np.float32))
    for inputs in (mistake, "a=a b=b c=c"):
        h.extract(*[f"{each}.npy" for each in inputs.split()], model=h.MODELS / "triple.ltap")
    assert np.load("out/y.npy").tolist() == [[(7 - 2) * 3]] * 3


def write_input(kind, first):
    if kind == "folder":
        return h.write_look_alikes("photos", first, 6)[0].parent
    h.write_tar("a.tar", samples(first))
    os.utime("a.tar", (1, 1))
    return "a.tar"


def assert_rows_start_at(first, kind):
    h.assert_rows_are([h.look_alike(first + i) for i in range(6)])
    labels = [first + i if kind == "archive" else None for i in range(6)]
    assert [item.get("cls") for item in h.items()] == labels and h.skipped() == {}


@pytest.mark.parametrize("kind", ["folder", "archive"])
def test_an_input_that_changes_between_shards_gives_no_mixture(kind):
    h.extract(write_input(kind, 0), "--shard=0/2")
    assert "has changed" in h.extract(write_input(kind, 50), "--shard=1/2", "--on-error=fail")
    assert_rows_start_at(50, kind)


@pytest.mark.parametrize("kind", ["folder", "archive"])
def test_an_input_that_changes_at_any_moment_of_a_job_gives_no_mixture(kind):
    flags = [write_input(kind, 0), "--threads=1", "--batch-size=1"]
    outcomes = set()
    for process in h.stopped_at_each_step(flags):
        write_input(kind, 50)
        process.send_signal(signal.SIGCONT)
        assert process.wait() == 0
        changed = not np.allclose(
            np.load("out/map.npy")[0], h.expected_map(h.look_alike(0)), 0, 1e-4
        )
        assert_rows_start_at(50 * changed, kind)
        outcomes.add(changed)
        shutil.rmtree("out")
        write_input(kind, 0)
    assert outcomes == {False, True}


def test_a_folder_that_is_swapped_for_one_shard_and_back_leaves_no_foreign_row():
    files = h.write_look_alikes("photos", 0, 6)
    h.write_look_alikes("other", 50, 6)
    for shard in range(3):
        h.extract("photos", f"--shard={shard}/3")
        for old, new in [("photos", "x"), ("other", "photos"), ("x", "other")] * (shard < 2):
            os.rename(old, new)
    h.assert_rows_are(files)


def test_a_file_that_is_ruined_keeps_its_row_as_vanished_until_it_is_mended():
    files = h.make_photos(3)
    h.extract("photos")
    files[1].write_bytes(b"")
    for _ in range(2):
        h.extract("photos")
        h.assert_rows_are([h.photo(0), h.photo(1), h.photo(2)])
        assert vanished() == list(h.skipped()) == ["photos/001.png"]
    files[1].write_bytes(h.photo(9))
    h.extract("photos")
    h.assert_rows_are(files)
    assert h.opened(["photos"], also_results=True) == []


def test_a_picture_that_needs_a_missing_library_does_not_reopen_a_finished_job():
    h.make_photos(2)
    h.write("photos/a.heic", b"\0\0\0\x18ftypheic" + bytes(30))
    without = os.environ | {"LD_LIBRARY_PATH": str(h.write("lib/libheif.so.1", b"").parent)}
    h.extract("photos", env=without)
    assert "install" in h.skipped()["photos/a.heic"]
    for shard in (1, 0):
        assert "nothing to compute" in h.extract("photos", f"--shard={shard}/2", env=without)
        assert h.is_complete()


def test_an_array_that_changes_between_shards_gives_no_mixture():
    for shard in range(2):
        np.save("a.npy", np.full((6 - 2 * shard, 3, 4, 5), shard + 1, np.float32))
        h.extract("a.npy", f"--shard={shard}/2", model=DOUBLE)
    assert np.load("out/y.npy").mean((1, 2, 3)).tolist() == [4] * 4


def test_a_changed_archive_is_not_opened_again_for_each_member():
    h.write_tar("a.tar.gz", samples(0, 60), "w:gz")
    h.extract("a.tar.gz", "--shard=0/2")
    h.write_tar("a.tar.gz", [("extra.txt", b""), *samples(0, 60)], "w:gz")
    # To list it, to hash its members, and to compute the second half.
    assert h.opened(["a.tar.gz", "--shard=1/2"]) == ["a.tar.gz"] * 3
    h.assert_rows_are([h.look_alike(seed) for seed in range(60)])


def test_an_input_that_never_rests_ends_the_job_with_its_name():
    h.make_photos(2)
    h.write("photos/restless.png", h.photo(5))
    messages = h.extract("photos", env=h.with_fault("restless"), status=1)
    assert "'photos/restless.png' keeps changing" in messages and not h.is_complete()
    assert h.computed(h.extract("photos")) == 1


def test_a_damaged_row_of_a_vanished_input_is_dropped_only_by_prune():
    files = h.make_photos(4)
    h.extract("photos", "--shard=0/2")
    with open(next(Path("out/.layertap/parts").glob("*.rows")), "r+b") as part:
        part.write(np.float32(1).tobytes())
    files[0].unlink()
    for _ in range(2):
        assert "'photos/000.png'" in h.extract("photos", status=1)
    assert "pruned 1 row" in h.extract("photos", "--prune")
    h.assert_rows_are(files[1:])


def test_parquet_marks_vanished_rows_even_beside_a_tap_of_that_name():
    files = h.make_photos(3)
    for out, tap, column in [("a", "x", "vanished"), ("b", "vanished", "vanished_")]:
        for inputs in (files, files[::2]):
            h.extract(*inputs, "--format=parquet", "-t", f"{tap}=conv", out=out)
        assert pq.read_table(f"{out}/features.parquet")[column].to_pylist() == [False, True, False]
