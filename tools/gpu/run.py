#!/usr/bin/env python3
"""Checks, tunes or times Layertap on this machine's first GPU, within 8 minutes.

  check   facts about the machine, and whether the results are right
  tune    the time of each kernel, and of the others that could take its place
  job     `layertap extract` on 50,000 JPEGs, beside PyTorch and nvJPEG

It needs a driver for CUDA 13, and Python 3.12 with PyTorch for CUDA 13, timm and Pillow. The exit
status is 0 if every step passed. In a rehearsal, steps that need a real card do not count.
"""

import argparse
import contextlib
import os
import resource
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tools.gpu import check, job, tune
from tools.gpu.kit import MODELS, Kit, link_nvidia_packages
from tools.gpu.results import Results, describe
from tools.gpu.runner import Outcome, Verdict, run_steps

COMMANDS = {"check": check, "tune": tune, "job": job}
# The rest of the 8 minutes is for stopping the last steps, and for deleting the photos.
SECONDS = 455
# The photos take 10 GB, and PyTorch's loader passes its batches through the same memory.
MEMORY_BYTES = 20 << 30


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=COMMANDS)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="DIR",
        help="trained timm models in DIR/resnet and DIR/vit, in place of random ones",
    )
    parser.add_argument(
        "--only",
        action="append",
        metavar="TEXT",
        help="run the steps whose names contain TEXT, and what they need; may be repeated",
    )
    parser.add_argument("--seconds", type=float, default=SECONDS, help="when to stop all steps")
    parser.add_argument("--rehearse", action="store_true", help="use simulated GPUs, small sizes")
    arguments = parser.parse_args()
    if arguments.weights:
        arguments.weights = arguments.weights.resolve()
        if not any((arguments.weights / name / "config.json").is_file() for name in MODELS):
            parser.error(f"{arguments.weights} has neither resnet/config.json nor vit/config.json")
    return arguments


def temporary_folder(stack: contextlib.ExitStack, inside: str | None = None) -> Path:
    folder = tempfile.TemporaryDirectory("", "gpu-check-", inside, ignore_cleanup_errors=True)
    return Path(stack.enter_context(folder))


def run(arguments: argparse.Namespace, kit: Kit, deadline: float) -> bool:
    """Whether all went well."""
    command = COMMANDS[arguments.command]
    steps = command.steps(kit)
    if arguments.only:
        chosen = [step for step in steps if any(text in step.name for text in arguments.only)]
        names = {name for step in chosen for name in (step.name, *step.needs)}
        if not names:
            sys.exit("no step has such a name. These do exist: " + "; ".join(s.name for s in steps))
        steps = [step for step in steps if step.name in names]
    title = arguments.command + (", rehearsed on simulated GPUs" if kit.rehearse else "")
    try:
        results = Results(arguments.out, arguments.command, title, steps, command.conclude)
    except OSError as error:
        sys.exit(f"cannot write the results: {error}")

    # A signal ends the time early, so that the steps under way are stopped and saved.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: signals.append(number))

    def report(outcome: Outcome) -> None:
        results.add(outcome)
        print(describe(outcome), flush=True)

    run_steps(
        steps,
        out_of_time=lambda: bool(signals) or time.monotonic() > deadline,
        lanes=min(4, len(os.sched_getaffinity(0))),
        work=kit.work,
        environment=kit.environment(),
        report=report,
    )
    print(*results.conclusions(), sep="\n")
    good = {Verdict.PASSED, Verdict.NOT_RUN} if kit.rehearse else {Verdict.PASSED}
    return all(outcome.verdict in good for outcome in results.outcomes)


def main() -> int:
    start = time.monotonic()
    arguments = parse_arguments()
    # Dumping the core of a process that uses a GPU takes minutes.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    link_nvidia_packages()
    with contextlib.ExitStack() as stack:
        work = memory = temporary_folder(stack)
        if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > MEMORY_BYTES:
            memory = temporary_folder(stack, "/dev/shm")
        kit = Kit(arguments.rehearse, work, memory, arguments.weights)
        return 0 if run(arguments, kit, start + arguments.seconds) else 1


if __name__ == "__main__":
    sys.exit(main())
