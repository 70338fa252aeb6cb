"""Interleaved timing, and running Layertap."""

import json
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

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


def layertap_rate(arguments: list[str], rows: int, threads: int) -> float:
    command = [LAYERTAP, "bench", *arguments, "--json", "--devices=cpu", f"--threads={threads}"]
    command += [f"--batch-size={rows}", f"--seconds={ROUND_SECONDS}"]
    return float(json.loads(subprocess.check_output(command))["images_per_second"])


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
