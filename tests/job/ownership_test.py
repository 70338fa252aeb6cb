"""A job destroys no file of the user's, and passes no result that was edited."""

import json
import os
import resource
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from tests.job import harness as h

NAMES = ["map.npy", "items.jsonl", "skipped.jsonl", "manifest.json"]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("when", ["before", "between shards", "after"])
def test_a_file_of_the_user_s_stays_whenever_it_appeared(when, name):
    files = h.make_photos(4)
    if when != "before":
        h.extract("photos", *["--shard=0/2"] * (when != "after"))
    mine = h.write(f"out/{name}", b"mine")
    h.write("photos/new.png", h.photo(9))
    for flags in ([], ["--shard=1/2"], ["--overwrite"], ["--overwrite", "--fit=pad"]):
        assert name in h.extract("photos", *flags, status=1)
        assert mine.read_bytes() == b"mine"
    mine.rename("moved")
    h.extract("photos")
    h.assert_rows_are([*files, h.photo(9)])


def test_a_file_that_appears_at_any_moment_of_a_job_stays():
    files = h.make_photos(2)
    refusals = 0
    for process in h.stopped_at_each_step(["photos"]):
        mine = Path("out/pooled.npy")
        appeared = not mine.exists()
        if appeared:
            mine.write_text("mine")
        process.send_signal(signal.SIGCONT)
        assert process.wait() == appeared
        if appeared:
            refusals += 1
            assert mine.read_text() == "mine" and not h.is_complete()
            mine.unlink()
            h.extract("photos")
        h.assert_rows_are(files)
        shutil.rmtree("out")
    assert refusals > 15


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("npy", "map.npy"),
        ("npy", "items.jsonl"),
        ("safetensors", "features.safetensors"),
        ("parquet", "features.parquet"),
    ],
)
def test_an_edited_file_neither_passes_nor_is_replaced(kind, name):
    h.make_photos(3)
    flags = ["photos", "--format", kind]
    h.extract(*flags)
    before = h.contents()
    file = Path("out", name)
    status = file.stat()
    edited = bytearray(before[name])
    edited[len(edited) // 3] ^= 1
    file.write_bytes(edited)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    for more in ([], ["--overwrite"]):
        assert f"'{file}' has been edited" in h.extract(*flags, *more, status=1)
    assert file.read_bytes() == edited
    file.rename("moved")
    h.extract(*flags)
    assert h.contents() == before


@pytest.mark.parametrize("has_state", [True, False])
def test_overwrite_leaves_an_array_of_the_user_s_under_an_old_tap_s_name(has_state):
    h.make_photos(2)
    h.extract("photos")
    np.save("out/map.npy", np.ones_like(np.load("out/map.npy")))
    if not has_state:
        shutil.rmtree("out/.layertap")
    h.extract("photos", "-t", "conv", "--overwrite")
    assert (np.load("out/map.npy") == 1).all() and "pooled.npy" not in h.contents()


def test_fields_that_the_user_added_to_the_manifest_stay():
    h.make_photos(1)
    h.extract("photos")
    Path("out/manifest.json").write_text(json.dumps(h.manifest() | {"mine": [0.123456789012]}))
    h.make_photos(2)
    h.extract("photos")
    assert (h.manifest()["mine"], h.manifest()["rows"]) == ([0.123456789012], 2)


def test_a_copy_of_a_result_is_read_once_and_then_trusted():
    h.make_photos(2)
    h.extract("photos", out="first")
    shutil.copytree("first", "out")
    assert "out/map.npy" in h.opened(["photos"], also_results=True)
    assert h.opened(["photos"], also_results=True) == []


def test_files_that_were_removed_are_made_again():
    files = h.make_photos(4)
    h.extract("photos")
    os.remove("out/items.jsonl")
    assert "nothing to compute" in h.extract("photos")
    h.assert_rows_are(files)
    os.remove("out/map.npy")
    assert h.computed(h.extract("photos")) == 4
    h.assert_rows_are(files)


def test_a_job_does_not_remove_or_replace_its_own_input():
    np.save("a.npy", np.ones((2, 3, 4, 5), np.float32))
    model = h.MODELS / "double.ltap"
    h.extract("a.npy", model=model)
    os.symlink("out/y.npy", "link.npy")
    before = h.contents()
    for flags in (["out/y.npy"], ["link.npy", "--overwrite", "-t", "z=x"]):
        assert "this job reads 'out/y.npy'" in h.extract(*flags, model=model, status=1)
    assert h.contents() == before


def test_export_replaces_only_a_model_file_and_never_its_source():
    def export(model, out, status):
        return h.run([h.LAYERTAP, "export", model, "-t", "conv:mean", "-o", out], status).stderr

    whole = Path(shutil.copyfile(h.IMAGE_MODEL, "whole.ltap")).read_bytes()
    os.symlink("whole.ltap", "link.ltap")
    for source in ("whole.ltap", "link.ltap"):
        assert "is read from" in export(source, "./whole.ltap", 1)
    assert "did not write" in export("whole.ltap", h.write("notes.ltap", b"mine"), 1)
    assert Path("whole.ltap").read_bytes() == whole and Path("notes.ltap").read_bytes() == b"mine"
    for _ in range(2):
        export("whole.ltap", "part.ltap", 0)


@pytest.mark.parametrize("out", ["a.html", "a.svg", "a.dot"])
def test_view_and_draw_replace_only_their_own_files(out):
    photo = h.make_photos(1)[0]
    words = ["view", h.IMAGE_MODEL, photo] if out == "a.html" else ["draw", h.IMAGE_MODEL]
    for _ in range(2):
        h.run([h.LAYERTAP, *words, "-o", out])
    h.write(out, b"mine")
    assert "did not write" in h.run([h.LAYERTAP, *words, "-o", out], 1).stderr
    assert Path(out).read_bytes() == b"mine"


def test_overwrite_says_when_it_has_no_effect():
    h.make_photos(4)
    flags = ["photos", "--overwrite", "--quiet"]
    assert h.extract(*flags, "--shard=0/2") == ""
    assert "--overwrite has no effect, and keeps 2 rows" in h.extract(*flags)
    assert "run it without --shard" in h.extract(*flags, "--shard=0/2")
    assert h.extract(*flags) == ""


def test_more_taps_than_open_files_are_refused_before_any_work():
    def run(taps, *flags, status):
        flags += tuple(f"-t{taps}_{i}=conv:mean" for i in range(taps))
        return h.run(
            h.command("photos", *flags, out=f"out{taps}"),
            status,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)),
        ).stderr

    h.make_photos(2)
    assert "ulimit -n" in run(60, status=1)
    assert os.listdir("out60/.layertap/parts") == [] and h.contents("out60") == {}
    run(60, "--format=safetensors", status=0)
    run(20, status=0)
    h.make_photos(3)
    assert "ulimit -n" in run(20, status=1) and h.is_complete("out20")


def test_a_picture_that_does_not_fit_in_memory_fails_the_job():
    side = 15_000
    header = h.look_alike(0)[:54]
    file = h.write("photos/large.bmp", header[:18] + side.to_bytes(4, "little") * 2 + header[26:])
    os.truncate(file, 54 + 3 * side * side)
    h.make_photos(1)
    for megabytes in (600, 1200):

        def limit(size=megabytes << 20):
            resource.setrlimit(resource.RLIMIT_AS, (size, size))

        result = h.run(h.command("photos", "--threads=1"), 1, preexec_fn=limit)
        assert "memory" in result.stderr and not h.is_complete()
