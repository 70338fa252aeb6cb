"""Times Layertap beside its peers, and prints Markdown tables. Run it through bench/run."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

from bench.peers import chart, measure, whole_process
from bench.peers.engines import PEERS, Features, Task
from bench.peers.subjects import SUBJECTS, Pooled, Subject

# The rows and the precision of each part that compares engines.
ENGINE_PARTS = {"throughput": (16, "f32"), "bf16": (16, "bf16"), "latency": (1, "f32")}
# Of batches, on one core and on two.
PAIRS_IN_A_ROUND = 3

# An engine's images a second in each round.
Rates = dict[str, list[float]]


def layertap_features(subject: Subject, task: Task, precision: str) -> Features:
    np.save(task.work / "batch.npy", task.batch.numpy())
    folder = task.work / precision
    command = [measure.LAYERTAP, "extract", subject.hub_id, *subject.flags(), "--devices=cpu", "-q"]
    command += [f"--precision={precision}", f"{task.work}/batch.npy", f"--output={folder}"]
    subprocess.run(command, check=True)
    return [np.load(folder / f"t{index}.npy") for index in range(len(subject.taps))]


def time_engines(subject: Subject, task: Task, options: argparse.Namespace) -> Rates:
    """Layertap, and each peer that has the precision at its fastest setting."""
    rows = len(task.batch)
    exact = layertap_features(subject, task, "f32")
    if task.precision == "bf16":
        measure.check_directions("Layertap", exact, layertap_features(subject, task, "bf16"), 0.999)
    arguments = [subject.hub_id, *subject.flags(), f"--precision={task.precision}"]
    contenders: dict[str, Callable[[], float]] = {
        "Layertap": partial(measure.layertap_rate, arguments, rows, task.threads)
    }
    for title, settings in map(PEERS.__getitem__, options.peers):
        for setting, engine in settings(task):
            if task.precision == "f32":
                measure.check_agreement(title, engine(), exact)
            else:
                # This only shows that it computes the same taps.
                measure.check_directions(title, exact, engine(), 0.95)
            contenders[f"{title}: {setting}"] = partial(measure.rate, engine, rows)
    best: Rates = {}
    for name, figures in measure.interleave(contenders, options.rounds).items():
        print(f"{subject.title}, {name}: {measure.spread(figures)}", file=sys.stderr)
        title = name.partition(":")[0]
        best[title] = max(figures, best.get(title, figures), key=statistics.median)
    return best


def compare_engines(part: str, subjects: list[Subject], options: argparse.Namespace) -> None:
    rows, precision = ENGINE_PARTS[part]
    batch = torch.randn(rows, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    peers = [PEERS[peer][0] for peer in options.peers]
    eager = PEERS["eager"][0]
    title = f"Images/s, {precision}, batch {rows}"
    measure.print_heading(title, "Layertap", *peers, "To eager", "To the fastest")
    table: dict[str, Rates] = {}
    for subject in subjects:
        with tempfile.TemporaryDirectory() as work:
            task = Task(Pooled(subject), batch, precision, options.threads, Path(work))
            table[subject.title] = rates = time_engines(subject, task, options)
        ours, *theirs = rates.values()
        measure.print_row(
            subject.title,
            *(
                measure.spread(rates[name]) if name in rates else ""
                for name in ["Layertap", *peers]
            ),
            measure.ratio(ours, rates[eager]) if eager in rates else "",
            measure.ratio(ours, max(theirs, key=statistics.median)) if theirs else "",
        )
    if part == "throughput" and options.chart:
        chart.draw(table, f"{title}, {options.threads} cores", options.chart)


def compare_cores(subject: Subject, options: argparse.Namespace) -> None:
    pairs = PAIRS_IN_A_ROUND * options.rounds
    one, two = measure.one_and_two_cores(subject.hub_id, list(subject.taps), pairs)
    measure.print_row(subject.title, *map(measure.spread, (one, two)), measure.ratio(two, one))


def main() -> None:
    parts = [*ENGINE_PARTS, "cores", "process"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--chart", type=Path, help="an SVG file for the f32 throughput")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # Every engine and child process gets the same cores, whatever other threads it starts.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    torch.set_num_threads(options.threads)
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    subjects = [SUBJECTS[name] for name in options.models]
    has_bf16 = measure.has_bf16()
    for part in filter(options.parts.__contains__, ENGINE_PARTS):
        if part == "bf16" and not has_bf16:
            print("\nbf16 is skipped, since this processor has no instructions for it.")
        else:
            compare_engines(part, subjects, options)
    if "cores" in options.parts:
        measure.print_heading("Images/s, batch 16", "One core", "Two cores", "Ratio")
        for subject in subjects:
            compare_cores(subject, options)
    if "process" in options.parts:
        with tempfile.TemporaryDirectory() as work:
            whole_process.compare(Path(work), options.rounds, options.threads, has_bf16)


if __name__ == "__main__":
    main()
