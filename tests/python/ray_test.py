"""RayExtractor by itself, and on a real local Ray."""

import os
import pickle
import subprocess
import tempfile
from pathlib import Path

import layertap
import numpy as np
import pytest

from tests.data.image_files import encode
from tests.job import harness as h
from tests.python import isolated
from tests.python.support import PHOTOS, ROOT, TAPS, VIT, assert_same_bytes, copy_photos


def stacked(rows, names):
    rows = sorted(rows, key=lambda row: row["path"])
    return {name: np.stack([row[name] for row in rows]) for name in names}


def run_ray_jobs():
    prefix = Path(os.environ["LAYERTAP_RAY_PREFIX"])
    environment = {name: os.environ[name] for name in ["PATH", "PYTHONPATH"]} | {
        "HOME": os.getcwd(),
        "HF_HUB_OFFLINE": "1",
        "PYTHONDONTWRITEBYTECODE": "1",
        "RAY_USAGE_STATS_ENABLED": "0",
        # On any system, this keeps Ray from looking for the machine's outside address.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Unlike the wheel, the module in the build tree shares the libstdc++ that Ray has loaded.
        "LD_LIBRARY_PATH": str(prefix / "lib"),
    }
    python = prefix / "bin/python"
    with tempfile.TemporaryDirectory(dir="/tmp") as temporary:
        command = isolated.command(python, "-P", ROOT / "tests/python/ray_job.py", temporary)
        subprocess.run(command, env=environment, check=True, timeout=280)


def test_two_actors_give_one_process_s_rows_though_one_is_killed():
    if why := isolated.obstacle():
        pytest.skip(f"Ray was not run: no network namespace with only loopback can be made: {why}")
    files = h.make_photos(96, "many")
    photos = copy_photos()
    h.write("photos/broken.jpg", b"no picture")
    # A folder wins over the hub id in the manual's snippet.
    Path("facebook").mkdir()
    Path("facebook/dinov2-small").symlink_to(VIT)
    run_ray_jobs()

    rows = pickle.loads(Path("rows.pickle").read_bytes())
    assert sorted(row["path"] for row in rows) == list(map(str, files))
    assert_same_bytes(stacked(rows, TAPS), layertap.Extractor(VIT, TAPS)(files))

    events = [line.split() for line in Path("events").read_text().splitlines()]
    [killed] = [i for i, event in enumerate(events) if event[1] == "killed"]
    starts = [event for event in events if event[1] == "start"]
    # One extractor in each actor, with one thread for its one core.
    assert len({pid for pid, *_ in starts}) == len(starts) >= 2
    assert {threads for *_, threads in starts} == {"1"}
    assert len({pid for pid, what, *_ in events if what == "batch"}) >= 2
    assert "batch" in [event[1] for event in events[killed:]]

    rows = pickle.loads(Path("embeddings.pickle").read_bytes())
    assert {key for row in rows for key in row} == {"path", "embedding"}
    expected = layertap.Extractor(VIT, {"embedding": "@embedding"})(photos)
    assert_same_bytes(stacked(rows, ["embedding"]), expected)


def test_a_skipped_image_loses_only_its_own_row(caplog):
    files = h.make_photos(150)
    bad = [0, 63, 64, 149]
    for row in bad:
        files[row].write_bytes(b"no picture")
    batch = {"path": np.array([str(file) for file in files], object), "id": np.arange(150)}
    with pytest.raises(ValueError, match="image 0: cannot decode 'photos/000.png'"):
        layertap.RayExtractor(VIT, TAPS, column="path")(batch)

    call = layertap.RayExtractor(VIT, TAPS, column="path", on_error="skip")
    rows = call(batch)
    assert rows.pop("id").tolist() == [row for row in range(150) if row not in bad]
    assert_same_bytes({name: rows[name] for name in TAPS}, call.extractor(rows["path"]))
    assert [str(files[row]) in caplog.text for row in [*bad, 1]] == [True] * 4 + [False]
    assert {len(each) for each in call({"path": batch["path"][:1]}).values()} == {0}


def test_nulls_and_empty_paths_are_skipped_but_wrong_types_are_not(caplog):
    call = layertap.RayExtractor(VIT, TAPS, column="image", on_error="skip")
    paths = np.array([None, str(PHOTOS[0]), "", "absent.png", str(PHOTOS[1])], object)
    rows = call({"image": paths, "id": np.arange(5)})
    assert rows.pop("id").tolist() == [1, 4]
    assert rows.pop("image").tolist() == list(map(str, PHOTOS[:2]))
    assert_same_bytes(rows, call.extractor(PHOTOS[:2]))
    assert "not NoneType" in caplog.text and "image 2 is empty" in caplog.text
    assert "image" in call({"image": np.array(PHOTOS, object)})
    with pytest.raises(TypeError, match="image 0 takes .* not dict"):
        call({"image": np.array([{"bytes": b""}], object)})
    with pytest.raises(TypeError, match="not NoneType"):
        layertap.RayExtractor(VIT, TAPS, column="image")({"image": paths})


def test_several_columns_are_the_inputs_of_those_names():
    call = layertap.RayExtractor(h.MODELS / "pair.ltap", "y", column=["x", "ids"])
    rows = call({"x": np.ones((1, 3)), "ids": np.array([[1, 2, 3]]), "label": np.array([7])})
    assert {name: each.tolist() for name, each in rows.items()} == {"label": [7], "y": [[2, 3, 4]]}


def test_mistakes_with_columns_are_named():
    call = layertap.RayExtractor(VIT, TAPS, column="file")
    files = np.array([str(PHOTOS[0])])
    with pytest.raises(ValueError, match=r"no column 'file', only \['path'\]"):
        call({"path": files})
    with pytest.raises(ValueError, match="'mid' would replace a column"):
        call({"file": files, "mid": files})
    with pytest.raises(TypeError, match="batch_format"):
        call(files)


@pytest.mark.parametrize("shape", [(9, 3), (9, 12), (9, 12, 4)])
def test_a_column_of_grey_or_transparent_pictures_has_one_in_each_row(shape):
    pictures = np.random.default_rng(0).integers(0, 256, (3, *shape), np.uint8)
    files = [h.write(f"{i}.png", encode(each, "PNG")) for i, each in enumerate(pictures)]
    call = layertap.RayExtractor(VIT, TAPS, column="image")
    assert_same_bytes(call({"image": pictures}), call.extractor(files))
