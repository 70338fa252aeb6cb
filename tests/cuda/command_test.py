"""The command line, with the real CUDA library and no GPU, and with simulated GPUs."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

REAL = str(Path("kernels/cuda/liblayertap_cuda.so").resolve())
SIMULATED = str(Path("tests/cuda/libsimulated_cuda.so").resolve())
TINY = "tests/models/data/tiny/"


def layertap(*words, library, **variables):
    environment = {**os.environ, "LAYERTAP_CUDA_LIBRARY": library, **variables}
    command = ["cli/layertap", *map(str, words)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def extract(folder, *flags, model="timm_vit", **options):
    return layertap("extract", TINY + model, "examples/photos", "-o", folder, *flags, **options)


def features(folder):
    (file,) = folder.glob("*.npy")
    return np.load(file)


@pytest.mark.parametrize("library", ["", REAL, "/no/such/library.so"])
def test_without_a_gpu_cuda_fails_and_auto_says_why_it_takes_the_cpu(tmp_path, library):
    hidden = {"library": library, "CUDA_VISIBLE_DEVICES": ""}
    refused = extract(tmp_path / "a", "--devices", "cuda", **hidden)
    assert refused.returncode == 1
    reason = refused.stderr.splitlines()[-1].removeprefix("layertap: ")
    assert "NVIDIA driver" in reason or "cannot be loaded" in reason
    fallen_back = extract(tmp_path / "b", **hidden)
    assert fallen_back.returncode == 0
    assert "using the CPU" in fallen_back.stderr and f"since {reason}" in fallen_back.stderr


def test_the_doctor_lists_the_real_libraries_without_a_gpu():
    result = layertap("doctor", library=REAL, CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 0
    for part in ["CUDA 13.", "cuBLASLt 13.", "cuDNN 9.", "NCCL", "no GPU is usable"]:
        assert part in result.stdout


def test_the_doctor_checks_each_gpu():
    sound = layertap("doctor", library=SIMULATED)
    assert sound.returncode == 0, sound.stdout
    assert sound.stdout.count("8 of 8 checks agree") == 2 * 4
    broken = layertap("doctor", library=SIMULATED, SIMULATE_WRONG_GPU="1")
    assert broken.returncode == 1
    assert "FAILED convolutions" in broken.stdout


@pytest.mark.parametrize(
    "model",
    ["timm_resnext", "timm_resnet_d", "timm_convnext_v2", "hf_dinov2_swiglu_bf16", "hf_clip"],
)
def test_a_job_on_all_gpus_gives_the_cpus_features(tmp_path, model):
    options = {"model": model, "library": SIMULATED}
    assert extract(tmp_path / "cpu", "--devices", "cpu", **options).returncode == 0
    expected = features(tmp_path / "cpu")
    for precision, tolerance in [("f32", 1e-5), ("f16", 1e-2)]:
        result = extract(tmp_path / precision, "--precision", precision, **options)
        assert result.returncode == 0, result.stderr
        assert "using every usable GPU: cuda:0" in result.stderr
        error = np.linalg.norm(features(tmp_path / precision) - expected)
        assert error < tolerance * np.linalg.norm(expected)
        assert '"cuda"' in json.dumps(
            json.loads((tmp_path / precision / "manifest.json").read_text())
        )


def test_a_gpu_refuses_int8_and_auto_then_takes_the_cpu(tmp_path):
    refused = extract(tmp_path, "--devices", "cuda", "--precision", "int8", library=SIMULATED)
    assert refused.returncode == 1
    assert "int8 runs only on the CPU: for a GPU, choose --precision f16" in refused.stderr
    auto = extract(tmp_path, "--precision", "int8", library=SIMULATED)
    assert auto.returncode == 0, auto.stderr
    assert "using the CPU" in auto.stderr
    assert "for a GPU, choose --precision f16" in auto.stderr


def test_a_job_stops_before_it_stores_what_a_faulty_gpu_computed(tmp_path):
    broken = extract(tmp_path, "--devices", "cuda:0", library=SIMULATED, SIMULATE_WRONG_GPU="1")
    assert broken.returncode == 1
    assert "the GPU computes wrong rows" in broken.stderr and "layertap doctor" in broken.stderr
    assert extract(tmp_path, "--devices", "cuda:0", library=SIMULATED).returncode == 0
    assert extract(tmp_path / "cpu", "--devices", "cpu", library=SIMULATED).returncode == 0
    np.testing.assert_allclose(features(tmp_path), features(tmp_path / "cpu"), atol=1e-4)
