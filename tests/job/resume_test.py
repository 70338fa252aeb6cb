"""A job that is killed, interrupted or out of space ends as an unbroken one does."""

import itertools
import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

from tests.job import harness as h


def assert_not_misleading(*whole_results):
    """A folder that says it is complete is, and rows and items are never out of step."""
    found = h.contents()
    if h.is_complete():
        assert found in whole_results
    found.pop("manifest.json", None)
    assert any(found.items() <= whole.items() for whole in whole_results)


def assert_tidy():
    hidden = [path.name for path in Path("out/.layertap").rglob("*") if path.is_file()]
    assert set(hidden) - {"stamps"} == {"lock", "state"}


@pytest.mark.parametrize(
    ("fault", "start", "kind"),
    [
        ("kill", "new", "npy"),
        ("kill", "update", "npy"),
        ("kill", "overwrite", "safetensors"),
        ("full", "new", "npy"),
        ("full", "update", "parquet"),
    ],
)
def test_a_fault_at_every_write_rename_and_removal(fault, start, kind):
    flags = ["photos", "--format", kind, "--threads=1", "--batch-size=3"]
    h.make_photos(3, first=2)
    h.write("photos/003b.jpg", b"")
    os.mkdir("before")
    if start != "new":
        h.extract(*flags, out="before")
    if start == "overwrite":
        flags += ["--overwrite", "--fit=pad"]
    h.make_photos(2)
    h.extract(*flags, out="unbroken")

    for moment in itertools.count(1):
        shutil.rmtree("out", ignore_errors=True)
        shutil.copytree("before", "out")
        result = h.run(h.command(*flags), None, env=h.with_fault(fault, moment))
        if result.returncode == 0:
            break
        if fault == "full":
            assert result.returncode == 1 and "No space left" in result.stderr
        else:
            assert result.returncode == -signal.SIGKILL
        assert_not_misleading(h.contents("before"), h.contents("unbroken"))
        messages = h.extract(*flags)
        assert start != "update" or h.computed(messages) <= 2
        assert h.contents() == h.contents("unbroken"), moment
        assert_tidy()
    assert moment > 20


def long_list(count):
    files = [*h.make_photos(40), h.write("photos/empty.jpg", b"")]
    return h.write("list.txt", "".join(f"{files[i % 41]}\n" for i in range(count)).encode())


def test_kills_at_seeded_moments_and_changes_of_batch_and_threads():
    inputs = long_list(13_000)
    started = time.monotonic()
    h.extract(inputs, out="unbroken")
    seconds = time.monotonic() - started
    generator = random.Random(7)
    kills = 0
    while kills < 25:
        flags = ["--threads", generator.randint(1, 3), "--batch-size", generator.randint(4, 40)]
        with subprocess.Popen(h.command(inputs, "--quiet", *flags)) as process:
            try:
                assert process.wait(generator.uniform(0, 0.7 * seconds)) == 0
            except subprocess.TimeoutExpired:
                process.kill()
                kills += 1
        assert_not_misleading(h.contents("unbroken"))
        if h.is_complete():
            shutil.rmtree("out")
    h.extract(inputs)
    assert h.contents() == h.contents("unbroken")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_slow_job_keeps_its_work_when_it_gets_a_signal(number):
    inputs = long_list(2000)
    with subprocess.Popen(
        h.command(inputs, "--threads=1", "--batch-size=2"),
        env=h.with_fault("slow-read"),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        progress = next(line for line in process.stderr if "extracting" in line)
        process.send_signal(number)
        messages = process.stderr.read()
    assert process.returncode == -number
    assert ("same command resumes" in messages) == (number != signal.SIGKILL)
    assert not h.is_complete() and list(h.contents()) == ["manifest.json"]

    # The first line of progress comes after two seconds, and a commit after one.
    done = int(progress.split()[2].split("/")[0])
    kept = 1952 - h.computed(h.extract(inputs))
    assert kept >= (done // 4 if number == signal.SIGKILL else done - done // 41)
    h.extract(inputs, out="unbroken")
    assert h.contents() == h.contents("unbroken")


def test_a_file_size_limit_ends_the_job_cleanly_and_each_run_gets_further():
    inputs = long_list(400)
    h.extract(inputs, out="unbroken")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    for _ in range(3):
        assert "too large" in h.run(h.command(inputs, "--batch-size=4"), 1, preexec_fn=limit).stderr
    assert "nothing to compute" in h.extract(inputs)
    assert h.contents() == h.contents("unbroken")


def test_a_damaged_part_is_never_merged():
    files = h.make_photos(6)
    h.extract("photos", "--shard=0/2")
    with open(next(Path("out/.layertap/parts").glob("*.rows")), "r+b") as part:
        part.write(np.float32(1).tobytes())
    assert "changed on disk" in h.extract("photos", "--shard=1/2", status=1)
    assert h.computed(h.extract("photos")) == 1
    h.assert_rows_are(files)


def test_memory_does_not_grow_with_the_features_written():
    def peak(rows):
        np.save("a.npy", np.ones((rows, 1), np.float32))
        flags = ["a.npy", "--threads=1", "--batch-size=1", "--overwrite", "--quiet"]
        process = subprocess.Popen(h.command(*flags, model=h.MODELS / "wide.ltap"))
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status
        assert status == 0
        return usage.ru_maxrss << 10

    # A row takes 16 MiB, and the queues hold up to five.
    assert peak(24) - peak(6) < 5 << 24
    shutil.rmtree("out")
