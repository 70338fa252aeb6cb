"""Runs jobs while another process holds most of the card. Each must fall back, or be right."""

import argparse
import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from tools.gpu.kit import ROOT
from tools.gpu.records import record
from tools.gpu.steps.features import F16_LIMIT, embeddings, extract, worst_error

PHOTOS = ROOT / "examples/photos"
# Too little for a context; enough for one, but hardly for the libraries; enough for a small batch.
FREE_BYTES = [64 << 20, 900 << 20, 1800 << 20]
SIMULATED_FREE_BYTES = [512, 64 << 20]


@contextlib.contextmanager
def filled(filler: Path, free: int) -> Iterator[None]:
    """The filler holds the memory until its input ends."""
    command = [str(filler), "fill", f"bytes={free}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        if not (line := process.stdout.readline()):
            sys.exit("the card could not be filled")
        print(line.decode(), end="")
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "filler", "to"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    arguments.to.mkdir()
    if extract(arguments.model, PHOTOS, arguments.to / "cpu", "--devices", "cpu"):
        sys.exit("the job failed on the CPU")
    expected = embeddings(arguments.to / "cpu")
    first_card = os.getenv("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    levels = SIMULATED_FREE_BYTES if arguments.rehearse else FREE_BYTES
    failures = []
    for free in levels:
        # Processes do not share a simulated card, so the job is told how much of it is left.
        variables = {"CUDA_VISIBLE_DEVICES": first_card, "SIMULATE_FREE_BYTES": str(free)}
        # The CPU has no f16, and `auto` must be able to take it.
        cases = [("auto", "f32"), ("cuda", "f16")]
        with filled(arguments.filler, free):
            for devices, precision in cases:
                to = arguments.to / f"{free}-{devices}"
                flags = ["--devices", devices, "--precision", precision]
                print(f"-- {devices}, with {free} bytes free")
                status = extract(
                    arguments.model, PHOTOS, to, *flags, environment=os.environ | variables
                )
                error = worst_error(embeddings(to), expected) if status == 0 else None
                record("full card", free=free, devices=devices, status=status, worst_error=error)
                # `cuda` may refuse a card, but not one with room for a small batch.
                may_refuse = devices == "cuda" and free != levels[-1]
                if not (status == 1 and may_refuse if error is None else error <= F16_LIMIT):
                    failures.append(f"{devices} with {free} bytes free")
    if failures:
        sys.exit("a job failed or was wrong: " + ", ".join(failures))


if __name__ == "__main__":
    main()
