"""Times `layertap extract` from its start to its exit, and checks that each row is in its place."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from tools.gpu.records import record
from tools.gpu.steps.features import embeddings, extract


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "photos", "to"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--precision", required=True)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--distinct", type=int, required=True)
    arguments = parser.parse_args()
    flags = ["--devices", "cuda:0", "--precision", arguments.precision]
    start = time.perf_counter()
    if status := extract(arguments.model, arguments.photos, arguments.to, *flags):
        sys.exit(f"layertap ended with status {status}")
    seconds = time.perf_counter() - start
    record("rate", what="whole process", per_second=arguments.count / seconds, seconds=seconds)

    rows = embeddings(arguments.to)
    if len(rows) != arguments.count:
        sys.exit(f"there are {len(rows)} rows for {arguments.count} photos")
    first = rows[: arguments.distinct]
    same = float(np.linalg.norm(rows - np.resize(first, rows.shape), axis=1).max())
    different = float(np.median(np.linalg.norm(np.diff(first, axis=0), axis=1)))
    record("order", most_between_same_pictures=same, usual_between_different=different)
    if not same < different / 4:
        sys.exit("two files that show the same picture have different rows")


if __name__ == "__main__":
    main()
