"""layertap.extract, its progress bar, and Result.to_pandas."""

import io
import os
import re
import signal
import sys
import time
import types
from pathlib import Path

import layertap
import numpy as np
import pandas
import pyarrow
import pytest
from layertap import _progress

from tests.job import harness as h
from tests.python.support import PHOTOS, TAPS, VIT, assert_same_bytes, run_python


def extract(inputs, *taps, model=h.IMAGE_MODEL, output="out", **options):
    return layertap.extract(model, inputs, *taps, output=output, **options)


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({}, []),
        ({"format": "parquet", "output_dtype": "f16"}, ["--format=parquet", "--output-dtype=f16"]),
        ({"fit": "pad", "exif": "ignore", "threads": 1}, ["--fit=pad", "--exif=ignore"]),
        ({"image_size": 16, "max_pixels": 150}, ["--image-size=16", "--max-pixels=150"]),
    ],
)
def test_a_job_writes_the_files_that_the_command_writes(options, flags, caplog):
    h.make_photos(6)
    h.write("photos/broken.png", b"no picture")
    result = extract("photos", {"x": "@block.*:cls"}, model=VIT, **options)
    h.extract("photos", "--tap=x=@block.*:cls", *flags, model=VIT, out="expected")
    assert h.contents("out") == h.contents("expected")
    assert isinstance(result, layertap.Result) and result.skipped[-1]["path"] == "photos/broken.png"
    assert f"inputs skipped: {len(result.skipped)}" in caplog.text


def test_a_loaded_model_continues_the_folder_of_its_name(caplog):
    caplog.set_level("INFO")
    h.make_photos(3)
    h.extract("photos", "--tap=@embedding", model=VIT)
    h.make_photos(2, first=3)
    result = extract(Path("photos"), model=layertap.load(VIT))
    assert "rows computed: 2," in caplog.text
    assert_same_bytes(result, layertap.Extractor(VIT)(result.paths))


@pytest.mark.parametrize("kind", [list, iter, np.array, pandas.Series, pyarrow.array])
def test_a_list_of_pictures_keeps_its_order_its_repeats_and_its_names(kind):
    names = ["b", "photos/#1 'x'\n\\.png", "photos/000.png", "b"]
    for seed, name in enumerate(names[:3]):
        h.write(name, h.photo(seed))
    result = extract(kind([*names[:2], "absent.png", *names[2:]]))
    assert result.paths == names
    assert [each["path"] for each in result.skipped] == ["absent.png"]
    h.assert_rows_are(names)
    assert not Path("out/.layertap/given").exists()


def test_a_list_may_name_folders_path_lists_archives_and_arrays():
    files = h.make_photos(2) + h.make_photos(1, "more", 2)
    h.write("list.txt", b"more/002.png\n")
    h.write_tar("a.tar", {"0.jpg": b"", "0.png": h.photo(3)})
    extract([Path("photos"), "list.txt"])
    h.assert_rows_are(files)
    assert extract(["a.tar"], member="png", output="tar").paths == ["a.tar/0.png"]
    x, ids = np.ones((2, 3), np.float32), np.arange(6).reshape(2, 3)
    np.save("x.npy", x)
    np.save("ids.npy", ids)
    result = extract(
        ["x=x.npy", "ids=ids.npy"], "same_ids", model=h.MODELS / "pair.ltap", output="a"
    )
    np.testing.assert_array_equal(result["same_ids"], ids)


def test_overwrite_prune_and_dry_run():
    files = h.make_photos(4)
    forecast = extract(files, dry_run=True)
    assert (forecast.pending, forecast.done) == (4, 0) and not Path("out").exists()
    assert forecast.taps["map"] == layertap.Port("f32", (4, 4, 6, 6))
    assert forecast.output_bytes >= 4 * 4 * (4 * 6 * 6 + 4)
    extract(files)
    assert extract(files[1:]).to_pandas()["vanished"].tolist() == [True, False, False, False]
    assert extract(files[1:], prune=True).paths == list(map(str, files[1:]))
    with pytest.raises(RuntimeError, match="other settings.*add overwrite="):
        extract(files, "map")
    assert list(extract(files, "map", overwrite=True)) == ["map"]


def test_shards_of_a_list_make_one_result():
    files = h.make_photos(7)
    assert extract(files, shard=(1, 2)) is None
    assert extract(files, shard="0/2").paths == list(map(str, files))
    h.assert_rows_are(files)


@pytest.mark.parametrize("overwrite", [False, True])
def test_ctrl_c_keeps_the_work_and_the_same_call_resumes_it(caplog, overwrite):
    caplog.set_level("INFO")
    # Bytes after a picture's end make each file another content, which needs its own row.
    pictures = [h.photo(seed) for seed in range(10)]
    files = [h.write(f"{i}.png", pictures[i % 10] + b"%d" % i) for i in range(3000)]
    model = layertap.load(VIT, image_size=64)
    options = {"model": model, "devices": "cpu", "threads": 1, "overwrite": overwrite}
    seen = []

    def press_ctrl_c(phase, done, total):
        if phase == "extracting" and done > 0:
            seen.append((done, total))
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            extract(files, progress=press_ctrl_c, **options)
    finally:
        signal.signal(signal.SIGINT, previous)
    [(done, total)] = seen
    assert total == 3000 and not h.is_complete() and "the same call resumes" in caplog.text
    result = extract(files, **options)
    assert 0 < int(re.search(r"rows computed: (\d+)", caplog.text)[1]) <= total - done
    expected = layertap.Extractor(model)(files[:10])["@embedding"]
    assert_same_bytes(result, {"@embedding": np.tile(expected, (300, 1))})


def test_the_interpreter_exits_while_a_daemon_thread_runs_a_job():
    program = """
        import sys, threading
        import layertap

        started = threading.Event()
        options = {"output": "out", "progress": lambda phase, done, _: done and started.set()}
        arguments = (sys.argv[1], [sys.argv[2]] * 20_000)
        threading.Thread(None, layertap.extract, None, arguments, options, daemon=True).start()
        started.wait()
        """
    run_python(program, VIT, PHOTOS[0])


@pytest.mark.parametrize(
    ("inputs", "options", "error", "message"),
    [
        ("absent", {}, FileNotFoundError, "absent"),
        ([".", "absent"], {}, FileNotFoundError, "absent"),
        (["photos/000.png"], {"member": "png"}, ValueError, "member= picks"),
        (["photos/000.png"], {"shard": (2, 2)}, ValueError, "K from 0 to N-1"),
        ([], {}, ValueError, "empty"),
        ({"a.png"}, {}, TypeError, "not set"),
        (["a.png", None], {}, TypeError, "input 1 takes"),
        ("photos", {"format": "csv"}, ValueError, "format takes one of"),
        ("photos", {"overwrite": "no"}, TypeError, "True or False"),
        ("photos", {"tap": "map"}, TypeError, "unexpected keyword argument 'tap'"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(inputs, options, error, message):
    h.make_photos(1)
    with pytest.raises(error, match=message):
        extract(inputs, output="new/out", **options)
    assert not Path("new").exists()


def test_what_is_no_model_or_no_image_is_named():
    extractor = layertap.Extractor(VIT, TAPS)
    with pytest.raises(TypeError, match="give its .model"):
        extract(PHOTOS, model=extractor)
    with pytest.raises(TypeError, match=r"give image_size= to load\(\)"):
        extract(PHOTOS, model=extractor.model, image_size=16)
    with pytest.raises(ValueError, match="broken.png"):
        extract([h.write("broken.png", b"x"), *PHOTOS], on_error="fail")


def test_to_pandas_has_a_row_for_each_row():
    files = [*h.make_photos(2), h.write(os.fsdecode(b"photos/caf\xe9.png"), h.photo(9))]
    result = extract("photos", ["pooled", "Width=map"])
    frame = result.to_pandas()
    assert list(frame) == ["path", "pooled", "Width", "vanished", "width_", "height", "crop"]
    assert frame["path"].tolist() == list(map(str, files))
    assert frame["width_"].tolist() == [11, 12, 15]
    np.testing.assert_allclose(
        np.stack(frame["Width"]), list(map(h.expected_map, files)), atol=1e-4
    )
    assert np.shares_memory(frame["pooled"][1], result["pooled"])
    assert list(result.to_pandas([]))[:3] == ["path", "vanished", "width_"]


def test_neither_pandas_nor_pyarrow_is_needed_for_a_job():
    program = """
        import sys
        sys.modules.update(pandas=None, pyarrow=None, PIL=None)
        import layertap, pytest

        result = layertap.extract(sys.argv[1], sys.argv[2:], output="out")
        with pytest.raises(ImportError, match="pip install pandas"):
            result.to_pandas()
        with pytest.raises(ImportError, match="pip install pyarrow"):
            layertap.extract(sys.argv[1], sys.argv[2:], output="other", format="parquet")
        """
    run_python(program, VIT, *PHOTOS)


def play(monkeypatch, steps):
    """Shows a job of 2,000 inputs that does 100 a second, at these seconds."""
    display = _progress.display_for(True)
    for second in steps:
        with monkeypatch.context() as patch:
            patch.setattr(time, "monotonic", lambda now=second: now)
            display.show("extracting", int(100 * second), 2000)
    display.close()


def test_a_terminal_gets_one_line_that_is_drawn_over(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setenv("TERM", "xterm")
    play(monkeypatch, [0, 0.05, 5, 5.01])
    line = "extracting [######------------------] 500/2,000 (25%), 100/s, 0:00:15 left"
    assert sys.stderr.getvalue() == f"\r{line}\x1b[K\r\x1b[K"


def test_a_log_gets_a_plain_line_now_and_then(monkeypatch, capsys):
    play(monkeypatch, range(12))
    assert capsys.readouterr().err.splitlines() == [
        "layertap: extracting 500/2,000 (25%), 100/s, 0:00:15 left",
        "layertap: extracting 1,000/2,000 (50%), 100/s, 0:00:10 left",
    ]


def test_a_notebook_gets_one_output_that_is_updated(monkeypatch, capsys):
    outputs = []

    def display(forms, raw, display_id):
        outputs.append([forms["text/html"]])
        return types.SimpleNamespace(update=lambda new, raw: outputs[0].append(new["text/html"]))

    shell = types.SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", types.SimpleNamespace(display=display))
    play(monkeypatch, [0, 5, 10])
    [versions] = outputs
    assert [re.findall('value="(.*?)"', each) for each in versions] == [["0.2500"], ["0.5000"], []]
    assert capsys.readouterr().err == ""
