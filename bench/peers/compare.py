"""Times Layertap beside its peers in f32, and prints Markdown tables. Run it through bench/run."""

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

from bench.peers import measure, whole_process
from bench.peers.engines import PEERS, Features
from bench.peers.subjects import SUBJECTS, Pooled, Subject

ROWS = {"throughput": 16, "latency": 1}


def layertap_features(subject: Subject, batch: torch.Tensor, work: Path) -> Features:
    np.save(work / "batch.npy", batch.numpy())
    command = [measure.LAYERTAP, "extract", subject.hub_id, *subject.flags(), "--devices=cpu"]
    subprocess.run([*command, "-q", f"{work}/batch.npy", f"--output={work}/out"], check=True)
    return [np.load(work / f"out/t{index}.npy") for index in range(len(subject.taps))]


def compare_engines(subject: Subject, rows: int, options: argparse.Namespace, work: Path) -> None:
    batch = torch.randn(rows, 3, 224, 224, generator=torch.Generator().manual_seed(0))
    model = Pooled(subject)
    ours = layertap_features(subject, batch, work)
    arguments = [subject.hub_id, *subject.flags()]
    contenders: dict[str, Callable[[], float]] = {
        "layertap": partial(measure.layertap_rate, arguments, rows, options.threads)
    }
    for peer in options.peers:
        for setting, engine in PEERS[peer][1](model, batch, options.threads, work):
            measure.check_agreement(peer, engine(), ours)
            contenders[f"{peer}: {setting}"] = partial(measure.rate, engine, rows)
    rates = measure.interleave(contenders, options.rounds)
    for name, figures in rates.items():
        print(f"{subject.title}, {name}: {measure.spread(figures)}", file=sys.stderr)

    def fastest(prefix: str) -> list[float]:
        names = [name for name in rates if name != "layertap" and name.startswith(prefix)]
        return max((rates[name] for name in names), key=statistics.median)

    measure.print_row(
        subject.title,
        measure.spread(rates["layertap"]),
        *(measure.spread(fastest(peer)) for peer in options.peers),
        measure.ratio(rates["layertap"], fastest("eager")) if "eager" in options.peers else "",
        measure.ratio(rates["layertap"], fastest("")),
    )


def compare_cores(subject: Subject, options: argparse.Namespace) -> None:
    run = partial(measure.layertap_rate, [subject.hub_id, *subject.flags()], 16)
    contenders: dict[str, Callable[[], float]] = {"one": partial(run, 1), "two": partial(run, 2)}
    rates = measure.interleave(contenders, options.rounds)
    spreads = map(measure.spread, rates.values())
    measure.print_row(subject.title, *spreads, measure.ratio(rates["two"], rates["one"]))


def main() -> None:
    parts = [*ROWS, "cores", "process"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--models", nargs="+", choices=SUBJECTS, default=list(SUBJECTS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(options.threads)
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    subjects = [SUBJECTS[name] for name in options.models]
    for part in filter(options.parts.__contains__, ROWS):
        peers = [PEERS[peer][0] for peer in options.peers]
        title = f"Images/s, batch {ROWS[part]}"
        measure.print_heading(title, "Layertap", *peers, "To eager", "To the fastest")
        for subject in subjects:
            with tempfile.TemporaryDirectory() as work:
                compare_engines(subject, ROWS[part], options, Path(work))
    if "cores" in options.parts:
        measure.print_heading("Images/s, batch 16", "One core", "Two cores", "Ratio")
        for subject in subjects:
            compare_cores(subject, options)
    if "process" in options.parts:
        with tempfile.TemporaryDirectory() as work:
            whole_process.compare(Path(work), options.rounds, options.threads)


if __name__ == "__main__":
    main()
