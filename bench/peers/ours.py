"""Layertap's side of a contest: its features from the command, and its engine for timing."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
LAYERTAP = str(ROOT / "bazel-bin/cli/layertap")


def tap_flags(taps: list[str]) -> list[str]:
    return [f"--tap=t{index}={tap}" for index, tap in enumerate(taps)]


def features(model: list[str], taps: list[str], inputs: str, precision: str) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as work:
        command = [LAYERTAP, "extract", *model, inputs, *tap_flags(taps), "-q", "--devices=cpu"]
        subprocess.run([*command, f"--precision={precision}", f"--output={work}/out"], check=True)
        return [np.load(f"{work}/out/t{index}.npy") for index in range(len(taps))]


class Engine:
    """A process of engine.cc, which ends with this object. A call runs it on the inputs."""

    def __init__(
        self, model: list[str], taps: list[str], inputs: bytes, precision: str, threads: int
    ) -> None:
        with tempfile.TemporaryDirectory() as work:
            saved, given = f"{work}/model.ltap", f"{work}/inputs"
            export = [LAYERTAP, "export", *model, *tap_flags(taps), "-q", f"--output={saved}"]
            subprocess.run(export, check=True, stdout=subprocess.DEVNULL)
            Path(given).write_bytes(inputs)
            command = [
                f"{ROOT}/bazel-bin/bench/peers/engine",
                saved,
                given,
                precision,
                str(threads),
            ]
            self.process = subprocess.Popen(
                command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
            self()

    def __call__(self) -> None:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(b"\n")
        if not self.process.stdout.readline():
            raise SystemExit("Layertap's engine has failed")

    def __del__(self) -> None:
        self.process.communicate()


def one_and_two_cores(model: str, taps: list[str], pairs: int) -> tuple[list[float], list[float]]:
    """Images a second on one core and on two, which take turns in one process."""
    command = [str(ROOT / "bazel-bin/bench/cores/one_and_two"), str(pairs), model, *taps]
    figures = [float(word) for word in subprocess.check_output(command).split()]
    return figures[::2], figures[1::2]


def has_bf16() -> bool:
    """Whether Layertap runs bf16 on this processor, and does not fall back to f32."""
    command = [LAYERTAP, "bench", "timm/resnet18.a1_in1k", "--precision=bf16", "--devices=cpu"]
    report = subprocess.check_output([*command, "--json", "--seconds=0.01", "--batch-size=1"])
    return bool(json.loads(report)["precision"] == "bf16")
