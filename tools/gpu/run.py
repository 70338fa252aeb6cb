#!/usr/bin/env python3
"""Checks Layertap's CUDA backend on this machine's GPUs, and times it beside PyTorch.

It needs CUDA 13, and PyTorch with torchvision in this Python. The steps' limits add up to less
than 10 minutes. Each step's output goes to a file in the log folder. The exit status is 0 only if
a GPU ran every step and none failed.
"""

import argparse
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent
BENCH = str(ROOT / "bin/gpu_bench")
TESTS = str(ROOT / "bin/hardware_test")
# Between them, these run every own kernel in both widths.
SANITIZED = "--gtest_filter=*WholeVectors*:*EachCaseMatchesTheReference/*"


def own_environment() -> dict[str, str]:
    """Our libraries first. NVIDIA's may be those that PyTorch's wheels brought."""
    folders = [str(ROOT / "lib"), os.environ.get("LD_LIBRARY_PATH", "")]
    wheels = importlib.util.find_spec("nvidia")
    for place in wheels.submodule_search_locations or [] if wheels else []:
        folders += map(str, sorted(Path(place).glob("*/lib")))
    return {
        **os.environ,
        "LD_LIBRARY_PATH": ":".join(filter(None, folders)),
        "LAYERTAP_CUDA_LIBRARY": str(ROOT / "lib/liblayertap_cuda.so"),
    }


class Steps:
    def __init__(self, logs: Path) -> None:
        self.logs = logs
        self.unfinished: list[str] = []
        # Time that a step leaves unused goes to the later ones.
        self.deadline = time.monotonic()

    def skip(self, name: str, reason: str) -> None:
        print(f"{name}: NOT RUN, since {reason}", flush=True)
        self.unfinished.append(name)

    def run(self, name: str, command: list[str], limit: int, *, peer: bool = False) -> str | None:
        """The step's output, or None if it failed."""
        log = self.logs / (name.replace(" ", "-") + ".log")
        start = time.monotonic()
        self.deadline += limit
        with log.open("w") as file:
            process = subprocess.Popen(
                command,
                env=None if peer else own_environment(),
                stdout=file,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
            try:
                outcome = "ok" if process.wait(self.deadline - start) == 0 else "FAILED"
            except subprocess.TimeoutExpired:
                outcome = "TIMED OUT"
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        print(f"{name}: {outcome} ({time.monotonic() - start:.0f} s, {log})", flush=True)
        output = log.read_text(errors="replace")
        if outcome == "ok":
            return output
        self.unfinished.append(name)
        print("\n".join("    " + line for line in output.splitlines()[-15:]), flush=True)
        return None

    def rates(
        self, name: str, command: list[str], limit: int, *, peer: bool = False
    ) -> list[float]:
        """The images per second that the step prints."""
        output = self.run(name, command, limit, peer=peer)
        lines = [line for line in (output or "").splitlines() if line.startswith("images/s:")]
        return [float(word) for word in lines[-1].split()[1:]] if lines else []


def sanitize(steps: Steps) -> None:
    tool = shutil.which("compute-sanitizer", path=os.environ["PATH"] + ":/usr/local/cuda/bin")
    for check, limit in [("memcheck", 50), ("racecheck", 25), ("synccheck", 20)]:
        if tool is None:
            steps.skip(check, "compute-sanitizer was not found")
            continue
        command = [tool, "--tool", check, "--error-exitcode", "1"]
        if check == "memcheck":
            # The backend tries some calls that may fail, such as opening a path between two GPUs.
            command += ["--report-api-errors", "no", TESTS, SANITIZED]
        else:
            command += ["--kernel-name", "kns=layertap", TESTS, "--gtest_filter=*WholeVectors*"]
        steps.run(check, command, limit)


def compare_speed(steps: Steps, model: str, rehearse: bool) -> None:
    kind, precision, batch = ("cpu", "f32", "1") if rehearse else ("cuda", "f16", "128")
    work = [precision, batch, "2"]
    stretch = 10 if rehearse else 1
    ours = steps.rates(model, [BENCH, model, f"{kind}:0", *work], 25 * stretch)
    peer = [sys.executable, str(ROOT / "peer.py"), model, kind, *work]
    theirs = steps.rates(f"{model} in PyTorch", peer, 100 * stretch, peer=True)
    for label, rate in zip(["Layertap", "eager", "compiled"], ours + theirs, strict=False):
        if ours:
            print(
                f"    {label:9}{rate:10.1f} images/s; Layertap is {ours[0] / rate:.2f} times that"
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, default=Path("gpu-check-logs"))
    parser.add_argument("--rehearse", action="store_true", help="time on the CPU, to try the steps")
    arguments = parser.parse_args()
    arguments.logs.mkdir(parents=True, exist_ok=True)
    steps = Steps(arguments.logs)

    report = steps.run("doctor", [BENCH, "doctor"], 100)
    print(report or "", end="")
    has_gpu = "no GPU is usable" not in (report or "")
    results = steps.run("tests", [TESTS], 100) or ""
    print(
        *(
            f"    {line}"
            for line in results.splitlines()
            if line.startswith(("[  PASSED", "[  SKIPPED ] ")) and "test" in line
        ),
        sep="\n",
    )
    if has_gpu:
        sanitize(steps)
        steps.run(
            "two workers on one card", [BENCH, "resnet50", "cuda:0,cuda:0", "f16", "32", "1"], 25
        )
    else:
        steps.skip("everything on a GPU", "there is none")
    if has_gpu or arguments.rehearse:
        for model in ["resnet50", "vit_b_16"]:
            compare_speed(steps, model, arguments.rehearse)
    if has_gpu and "all GPUs together" not in (report or ""):
        print("Only one GPU was checked: several GPUs and NCCL have not been run.")
    print("failed or not run: " + ", ".join(steps.unfinished) if steps.unfinished else "all passed")
    return 1 if steps.unfinished else 0


if __name__ == "__main__":
    sys.exit(main())
