"""NVIDIA's real libraries, where the system's loader knows nothing of them."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

BACKEND = Path("kernels/cuda/liblayertap_cuda.so").resolve()
PARTS = ["graph", "engines_precompiled", "engines_runtime_compiled", "heuristic"]


def needed(binary, name):
    listing = subprocess.run(["ldd", binary], capture_output=True, text=True, check=True).stdout
    return re.search(rf"(/\S*{name}\S*) \(", listing)[1]


def run_without_the_loaders_cache(program, *words, **variables):
    command = [needed(program, "ld-linux"), "--inhibit-cache", program, *words]
    environment = {**os.environ, "LD_LIBRARY_PATH": "", **variables}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)


def test_cudnn_compiles_although_nvrtc_cannot_find_its_builtins():
    # As from pip. It proves that only where no other search path leads NVRTC to them.
    if not os.environ["LAYERTAP_DRIVER_STUB"]:
        pytest.skip("the toolkit has no stub of the driver")
    result = run_without_the_loaders_cache(
        str(Path("tests/cuda/deviceless_test").resolve()), "--gtest_filter=*WithGelu"
    )
    assert "[  PASSED  ] 1 test" in result.stdout, result.stdout + result.stderr


@pytest.mark.parametrize("damaged", ["graph", "heuristic"])
def test_an_incomplete_cudnn_is_reported_and_does_not_end_the_process(tmp_path, damaged):
    cudnn = Path(needed(BACKEND, "libcudnn.so.9"))
    shutil.copy(cudnn, tmp_path)
    for part in PARTS:
        name = f"libcudnn_{part}.so.9"
        if part == damaged:
            (tmp_path / name).touch()
        else:
            (tmp_path / name).symlink_to(cudnn.with_name(name))
    environment = {
        **os.environ,
        "LAYERTAP_CUDA_LIBRARY": str(BACKEND),
        "LD_PRELOAD": str(tmp_path / cudnn.name),
        "CUDA_VISIBLE_DEVICES": "",
    }
    command = ["cli/layertap", "doctor"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    assert f"cuDNN is incomplete ({tmp_path}/libcudnn_{damaged}.so.9" in result.stdout
