"""Interleaved timing, comparing features, and printing tables."""

import statistics
import sys
import time
from collections.abc import Callable

import numpy as np

# Each contender runs for about this long in each round.
ROUND_SECONDS = 1.0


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
    """Rows a second in the median run. `run` must have been warmed up."""
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return rows / statistics.median(times)


def fastest(settings: dict[str, Callable[[], float]], label: str) -> Callable[[], float]:
    """The setting with the best figure in two rounds of trial, which count for nothing else."""
    if len(settings) == 1:
        return next(iter(settings.values()))
    trial = {name: max(figures) for name, figures in interleave(settings, 2).items()}
    print(f"{label}: {trial}", file=sys.stderr)
    return settings[max(trial, key=trial.__getitem__)]


def cosines(exact: np.ndarray, rounded: np.ndarray, axis: int = -1) -> np.ndarray:
    a, b = exact.astype(float), rounded.astype(float)
    lengths = np.linalg.norm(a, axis=axis) * np.linalg.norm(b, axis=axis)
    # A row of zeros has no direction, and matches only another.
    of_zeros = (a == b).all(axis).astype(float)
    return np.ravel(np.divide((a * b).sum(axis), lengths, out=of_zeros, where=lengths != 0))


def check_directions(
    name: str, exact: list[np.ndarray], rounded: list[np.ndarray], least: float
) -> None:
    for a, b in zip(exact, rounded, strict=True):
        lowest = cosines(a, b).min()
        if not lowest >= least:
            raise SystemExit(f"a row of {name} has a cosine of {lowest} to f32")


def check_agreement(name: str, theirs: list[np.ndarray], ours: list[np.ndarray]) -> None:
    for expected, actual in zip(theirs, ours, strict=True):
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
        if actual.shape != expected.shape or not error < 1e-4:
            raise SystemExit(f"{name} and Layertap disagree: the relative L2 error is {error}")


def figure(number: float) -> str:
    return f"{number:.3g}" if number < 999 else f"{number:.0f}"


def spread(figures: list[float]) -> str:
    return f"{figure(statistics.median(figures))} ({figure(min(figures))}–{figure(max(figures))})"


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
