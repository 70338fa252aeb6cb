"""Packs the hardware check, and rehearses it from the archive. Run it with tools/gpu_check."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
TINY = ROOT / "tests/models/data/tiny"

NEED_A_CARD = {
    "check": {"nvidia-smi", "card description", "libraries", "dlpack"},
    "tune": {"replay resnet", "replay vit", "tanh GELU"},
    "job": {"nvJPEG hardware", "nvJPEG gpu_hybrid", "memcheck", "racecheck", "synccheck"},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    toolkit = os.getenv("CUDA_HOME") or shutil.which("nvcc") or os.path.isdir("/usr/local/cuda")
    if not toolkit or os.getenv("LAYERTAP_CUDA") == "off":
        pytest.skip("the CUDA backend is not built")
    folder = tmp_path_factory.mktemp("gpu check")
    subprocess.run([ROOT / "tools/gpu_check"], cwd=folder, check=True)
    subprocess.run(["tar", "xf", "layertap-gpu-check.tar.xz"], cwd=folder, check=True)
    for name in ("resnet", "vit"):
        shutil.copytree(TINY / f"timm_{name}", folder / "weights" / name)
    # The simulation takes its time over each pixel of the stem.
    config = json.loads((TINY / "timm_resnet/config.json").read_text())
    config["pretrained_cfg"]["input_size"] = [3, 16, 16]
    (folder / "weights/resnet/config.json").write_text(json.dumps(config))
    return folder


class Run:
    def __init__(self, folder, command, *flags, out="results", **variables):
        # Nothing of the checkout or of its environments, but Python.
        environment = {
            "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
            "OMP_NUM_THREADS": "1",
        }
        result = subprocess.run(
            ["layertap-gpu-check/run", command, "--out", out, *flags],
            cwd=folder,
            env=environment | variables,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.status, self.printed = result.returncode, result.stdout
        self.text = (folder / out / f"{command}.txt").read_text()
        lines = (folder / out / f"{command}.jsonl").read_text().splitlines()
        self.records = list(map(json.loads, lines))

    def of(self, kind, step=""):
        return [r for r in self.records if r["kind"] == kind and r["step"].startswith(step)]

    def steps(self, verdict):
        return {record["step"] for record in self.of("verdict") if record["verdict"] == verdict}


@pytest.fixture(scope="module")
def runs(folder):
    """`job` makes its own models, and the others are given theirs."""
    flags = {"job": [], "check": ["--weights", "weights"], "tune": ["--weights", "weights"]}
    with ThreadPoolExecutor(2) as pool:
        runs = {name: pool.submit(Run, folder, name, "--rehearse", *flags[name]) for name in flags}
    return {name: run.result() for name, run in runs.items()}


@pytest.mark.parametrize("command", NEED_A_CARD)
def test_every_step_passes_but_those_that_need_a_card(runs, command):
    run = runs[command]
    print(*(line for line in run.printed.splitlines() if "not run" in line), sep="\n")
    assert run.status == 0, run.text
    assert run.steps("not run") == NEED_A_CARD[command]
    assert "simulated GPUs" in run.text.splitlines()[0]


def test_the_archive_and_the_results_are_small(folder, runs):
    assert (folder / "layertap-gpu-check.tar.xz").stat().st_size < 50_000_000
    sizes = [file.stat().st_size for file in (folder / "results").iterdir()]
    assert len(sizes) == 6 and max(sizes) < 16 << 20


def test_check_has_every_row_and_layer(runs):
    run = runs["check"]
    assert [len(record["errors"]) for record in run.of("rows", "rows vit f16")] == [1, 2, 4, 27]
    # The patch embedding, and in each of two blocks four linear layers, two norms and attention.
    assert len(run.of("layer", "layers vit f16")) == 3 * (1 + 2 * 7 + 1)
    errors = {
        p: max(r["error"] for r in run.of("layer", f"layers vit {p}")) for p in ("f32", "f16")
    }
    assert errors["f32"] < 1e-5 < errors["f16"] < 1e-2
    assert [record["ranks"] for record in run.of("clique")] == [1, 2]
    assert any(record["not_finite"] > 0 for record in run.of("planted", "non-finite resnet f16"))
    assert [record["what"] for record in run.of("dlpack")] == ["on the host"]
    assert any("/libsimulated_cuda.so" in path for path in run.of("libraries")[0]["paths"])


def test_tune_has_candidates_that_a_job_never_tries_and_its_switches_work(runs):
    run = runs["tune"]
    for model in ("resnet", "vit"):
        trials = run.of("trial", f"candidates {model} f16")
        assert any(trial["unfit"] and trial["error"] > 0.1 for trial in trials)
        assert any(trial["chosen"] and trial["kernel"] for trial in trials)

    def has_attention(step):
        problems = [r["problem"] for r in run.of("trial") if r["step"] == step]
        return any(problem.startswith("attention") for problem in problems)

    assert has_attention("kernels vit f16")
    assert not has_attention("kernels vit f16 -fused-attention")


def test_job_compares_with_pytorch(runs):
    run = runs["job"]
    assert len(run.of("agreement")) == 2
    assert len(re.findall(r"\d times PyTorch", run.printed)) == 8
    assert "merging" in {record["phase"] for record in run.of("phase", "waits resnet tar")}


def test_a_gpu_that_computes_wrongly_fails_and_its_first_wrong_layer_is_named(folder):
    only = ["--only=rows vit f16", "--only=layers vit f16", "--weights=weights"]
    run = Run(folder, "check", "--rehearse", *only, out="wrong", SIMULATE_WRONG_GPU="1")
    assert run.status == 1
    assert run.steps("failed") == {"rows vit f16", "layers vit f16"}
    assert "conv 0 at batch 4: the relative error is" in run.text


def test_without_a_gpu_no_step_that_needs_one_passes(folder):
    only = ["doctor", "tests 1", "rows vit f32", "nccl", "card description"]
    flags = [*(f"--only={name}" for name in only), "--weights=weights"]
    run = Run(folder, "check", *flags, out="none", CUDA_VISIBLE_DEVICES="")
    assert run.status == 1
    assert run.steps("passed") == {"models"} and len(run.steps("failed")) == len(only)


def test_the_real_cudnn_writes_a_description_that_it_reads_back(folder):
    source = (ROOT / "tests/cuda/deviceless_test.cc").read_text()
    (folder / "given.json").write_text(given := re.findall(r'R"\((\{.*?\})\)"', source, re.S)[0])
    probe = "layertap-gpu-check/site/layertap/bin/probe"
    words = ["description", "inputs=given.json", "to=written.json"]
    subprocess.run([probe, *words], cwd=folder, check=True)
    written = json.loads((folder / "written.json").read_text())
    assert written["multiProcessorCount"] == json.loads(given)["multiProcessorCount"]
