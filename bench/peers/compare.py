"""Times Layertap beside its peers, and prints Markdown tables. Run it through bench/run."""

import argparse
import os
import statistics
import tempfile
import warnings
from pathlib import Path

import torch

from bench.peers import chart, images, measure, ours, texts, whole_process
from bench.peers.contest import OUR_F32, OURS, Contest
from bench.peers.engines import PEERS
from bench.peers.subjects import SUBJECTS, Subject

TEXT_MODEL = "minilm"
MODELS = [*SUBJECTS, TEXT_MODEL]
FEW_MODELS = ["resnet18", "resnet50", "vit"]
# The rows, the precision and the models of each part that compares engines.
ENGINE_PARTS = {
    "throughput": (16, "f32", MODELS),
    "int8": (16, "int8", ["resnet50", "dinov2", "vit", TEXT_MODEL]),
    "bf16": (16, "bf16", FEW_MODELS),
    "latency": (1, "f32", FEW_MODELS),
}
# Of batches, on one core and on two.
PAIRS_IN_A_ROUND = 3


def print_cosines(contests: dict[str, Contest]) -> None:
    engines = list(next(iter(contests.values())).cosines)
    measure.print_heading("Cosine to f32: mean (lowest)", *engines)
    for title, contest in contests.items():
        for index, kind in enumerate(("pooled", "each patch or token")):
            cosines = (contest.cosines[engine][index] for engine in engines)
            measure.print_row(
                f"{title}, {kind}", *(f"{x.mean():.4f} ({x.min():.4f})" for x in cosines)
            )


def compare_engines(part: str, options: argparse.Namespace) -> dict[str, list[float]]:
    """Prints one table, and returns each row's ratios to the fastest peer."""
    rows, precision, models = ENGINE_PARTS[part]
    is_int8 = precision == "int8"
    peers = [x for x in options.peers if not is_int8 or x in ("onnxruntime", "openvino")]
    titles = [PEERS[peer][0] for peer in peers]
    heading = [f"Rows/s, {precision}, batch {rows}", OURS, *titles, "To the fastest"]
    measure.print_heading(*heading, *["To our f32"] * is_int8)
    leads = {}
    checked = {}
    for name in filter(options.models.__contains__, models):
        if name == TEXT_MODEL:
            title, contest = texts.TITLE, texts.contest(precision, options.threads, peers)
        else:
            title = SUBJECTS[name].title
            contest = images.contest(SUBJECTS[name], precision, rows, options.threads, peers)
        checked[title] = Contest(cosines=contest.cosines)
        if options.rounds == 0:
            continue
        timers = {x: measure.fastest(own, f"{title}, {x}") for x, own in contest.timers.items()}
        rates = measure.interleave(timers, options.rounds)
        best = max((rates[x] for x in titles if x in rates), key=statistics.median, default=[])
        measure.print_row(
            title,
            *(measure.spread(rates[x]) if x in rates else "" for x in [OURS, *titles]),
            measure.ratio(rates[OURS], best) if best else "",
            *([measure.ratio(rates[OURS], rates[OUR_F32])] if is_int8 else []),
        )
        if best:
            leads[f"{title}, {precision}"] = [a / b for a, b in zip(rates[OURS], best, strict=True)]
    if is_int8 and checked:
        print_cosines(checked)
    return leads


def compare_cores(subject: Subject, options: argparse.Namespace) -> None:
    pairs = PAIRS_IN_A_ROUND * options.rounds
    one, two = ours.one_and_two_cores(subject.source, list(subject.taps), pairs)
    measure.print_row(subject.title, *map(measure.spread, (one, two)), measure.ratio(two, one))


def main() -> None:
    parts = [*ENGINE_PARTS, "cores", "process"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument(
        "--rounds", type=int, default=5, help="0 only compares the engines' outputs"
    )
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--chart", type=Path, help="an SVG file for the f32 and int8 throughput")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    # Every engine and child process gets the same cores, whatever other threads it starts.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.threads])
    torch.set_num_threads(options.threads)
    os.environ["OMP_NUM_THREADS"] = str(options.threads)

    has_bf16 = ours.has_bf16()
    charted: dict[str, list[float]] = {}
    for part in filter(options.parts.__contains__, ENGINE_PARTS):
        if part == "bf16" and not has_bf16:
            print("\nbf16 is skipped, since this processor has no instructions for it.")
            continue
        leads = compare_engines(part, options)
        if part in ("throughput", "int8"):
            charted |= leads
    if options.chart:
        chart.draw(charted, f"Layertap's speed on {options.threads} cores", options.chart)
    if "cores" in options.parts and options.rounds > 0:
        measure.print_heading("Images/s, batch 16", "One core", "Two cores", "Ratio")
        for name in filter(options.models.__contains__, FEW_MODELS):
            compare_cores(SUBJECTS[name], options)
    if "process" in options.parts and options.rounds > 0:
        with tempfile.TemporaryDirectory() as work:
            whole_process.compare(Path(work), options.rounds, options.threads, has_bf16)


if __name__ == "__main__":
    main()
