"""Interleaved timing, and running Layertap."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).parents[2]
LAYERTAP = str(ROOT / "bazel-bin/cli/layertap")
# Each contender runs for about this long in each round.
ROUND_SECONDS = 1.5


def interleave(contenders: dict[str, Callable[[], float]], rounds: int) -> dict[str, list[float]]:
    """One figure from each contender in each round, in an order that rotates."""
    names = list(contenders)
    figures: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        for name in names[turn % len(names) :] + names[: turn % len(names)]:
            time.sleep(0.3)  # The last contender's threads may still be spinning.
            figures[name].append(contenders[name]())
    return figures


def rate(run: Callable[[], object], rows: int) -> float:
    """Rows a second, as `layertap bench` counts them: the median run, after one to warm up."""
    run()
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return rows / statistics.median(times)


def layertap_report(arguments: list[str], seconds: float) -> dict[str, Any]:
    command = [LAYERTAP, "bench", *arguments, "--json", "--devices=cpu", f"--seconds={seconds}"]
    return dict(json.loads(subprocess.check_output(command)))


def layertap_rate(arguments: list[str], rows: int, threads: int) -> float:
    flags = [f"--batch-size={rows}", f"--threads={threads}"]
    return float(layertap_report([*arguments, *flags], ROUND_SECONDS)["images_per_second"])


def one_and_two_cores(model: str, taps: list[str], pairs: int) -> tuple[list[float], list[float]]:
    """Layertap's images a second on one core and on two, which take turns in one process."""
    command = [str(ROOT / "bazel-bin/bench/cores/one_and_two"), str(pairs), model, *taps]
    figures = [float(word) for word in subprocess.check_output(command).split()]
    return figures[::2], figures[1::2]


def has_bf16() -> bool:
    """Whether Layertap runs bf16 on this processor, and does not fall back to f32."""
    arguments = ["timm/resnet18.a1_in1k", "--precision=bf16", "--batch-size=1"]
    return bool(layertap_report(arguments, 0.01)["precision"] == "bf16")


def check_directions(
    name: str, exact: list[np.ndarray], rounded: list[np.ndarray], least: float
) -> None:
    for a, b in zip(exact, rounded, strict=True):
        cosines = (a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
        if not cosines.min() >= least:
            raise SystemExit(f"a row of {name} in bf16 has a cosine of {cosines.min()} to f32")


def check_agreement(name: str, theirs: list[np.ndarray], ours: list[np.ndarray]) -> None:
    for expected, actual in zip(theirs, ours, strict=True):
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        if actual.shape != expected.shape or not error < 1e-4:
            raise SystemExit(f"{name} and Layertap disagree: the relative L2 error is {error}")


def spread(figures: list[float]) -> str:
    return f"{statistics.median(figures):.3g} ({min(figures):.3g}–{max(figures):.3g})"


def ratio(numerators: list[float], denominators: list[float]) -> str:
    """The median of the rounds' own ratios, since a shared machine drifts between rounds."""
    ratios = [a / b for a, b in zip(numerators, denominators, strict=True)]
    return f"**{statistics.median(ratios):.2f}×** ({min(ratios):.2f}–{max(ratios):.2f})"


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def print_heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")
