"""Under any limit on memory, a command gives its usual result or fails with status 1."""

import functools
import os
import resource
import shutil
import sys
from pathlib import Path

import pytest

from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401

MB = 1 << 20
# Set it lower for a finer search.
STEP = int(os.environ.get("MEMORY_STEP_KB", "5100")) << 10
TINY = Path("tests/models/data/tiny").absolute()
ONNX = Path("tests/models/onnx/data/vit_torchscript.onnx").absolute()
PACKAGE = Path("python").absolute()
ON_CPU = ["--devices=cpu", "--threads=3"]

COMMANDS = {
    "extract": ["extract", TINY / "timm_resnext", "photos", "-o", "out", "-q", *ON_CPU],
    "parquet": [
        "extract",
        TINY / "timm_vit",
        "photos",
        "-o",
        "out",
        "-q",
        "--format=parquet",
        *ON_CPU,
    ],
    "view": ["view", TINY / "timm_vit", "photos", "-o", "out/page.html", *ON_CPU],
    "export": ["export", TINY / "timm_resnet", "-o", "out/model.ltap"],
    "nodes": ["nodes", ONNX],
    "draw": ["draw", TINY / "hf_clip", "-o", "out/graph.dot"],
}


def run_within(limit, arguments):
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")
    return h.run(
        [h.LAYERTAP, *map(str, arguments)],
        None,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)),
    )


@functools.cache
def least_that_loads():
    """Below it, the system's loader gives up before Layertap runs."""
    low, high = 16 * MB, 1024 * MB
    while high - low > MB // 4:
        middle = (low + high) // 2
        loaded = run_within(middle, ["--version"]).returncode in (0, 1)
        low, high = (low, middle) if loaded else (middle, high)
    return high


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_works_or_names_the_lack_of_memory(name):
    h.make_photos(5)
    usual = run_within(resource.getrlimit(resource.RLIMIT_AS)[1], COMMANDS[name])
    assert usual.returncode == 0, usual.stderr
    expected = usual.stdout, h.contents()
    statuses = []
    # Threads that may fail to start take what there is, so failures come back after a success.
    for limit in range(least_that_loads(), least_that_loads() + 180 * MB, STEP):
        result = run_within(limit, COMMANDS[name])
        statuses.append(result.returncode)
        if result.returncode == 0:
            assert (result.stdout, h.contents()) == expected, limit
        else:
            assert result.returncode == 1 and "memory" in result.stderr, (limit, result.stderr)
    assert statuses[0] == 1 and 0 in statuses


def test_the_message_names_the_limit():
    with open("huge.ltap", "wb") as file:
        file.truncate(5 << 30)
    result = run_within(3_000_000_000, ["nodes", "huge.ltap"])
    assert result.returncode == 1
    assert (
        "'huge.ltap'" in result.stderr and "`ulimit -v` allows this process 3.0 GB" in result.stderr
    )


IN_PYTHON = """
import os, resource, sys, traceback
import layertap, numpy

def features():
    extractor = layertap.Extractor(sys.argv[1], devices="cpu", threads=3)
    return [array.tobytes() for array in extractor(sys.argv[3:]).values()]

def in_a_child(room):
    # A new process each time, since one that has had threads keeps their stacks.
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
    _, most = resource.getrlimit(resource.RLIMIT_AS)
    try:
        resource.setrlimit(resource.RLIMIT_AS, (used + room, most))
        try:
            got = features()
        except MemoryError:
            got = None
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
        usual = features()
        os._exit(3 if got is None else 0 if got == usual else 4)
    except Exception:
        traceback.print_exc()
        os._exit(5)

print(*{in_a_child(room) for room in range(0, 160 << 20, int(sys.argv[2]))})
"""


def test_python_raises_memory_error_and_goes_on():
    arguments = [TINY / "timm_resnext", STEP, *h.make_photos(5)]
    # Each thread's own heap would take 64 MB of the room.
    result = h.run(
        [sys.executable, "-c", IN_PYTHON, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(PACKAGE), "MALLOC_ARENA_MAX": "1"},
    )
    assert sorted(result.stdout.split()) == ["0", "3"], result.stderr
