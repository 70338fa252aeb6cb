"""Takes a small model of each family through the steps of `from_torch`, against PyTorch.

    ./bazelw build //python
    tools/peer_python -m tools.coverage.models FOLDER [NAME...]

A NAME is as in the output, or a pattern such as 'timm/swin*'. FOLDER keeps each export with
PyTorch's values. A later run only imports and compares those, and so also continues one that was
stopped. The values are pickled, so use only a folder that this command wrote.
"""

import argparse
import collections
import fnmatch
import gc
import importlib
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from tools.coverage.package import layertap
from tools.coverage.subjects import ROWS, Subject, all_subjects

TOLERANCE = 1e-4
# It is written last, so a folder that has it is complete.
VALUES = "values.pt"
# The steps of `from_torch`, which this command takes apart in order to keep the export.
EXPORT = importlib.import_module("layertap._torch.export")
CHECK = importlib.import_module("layertap._torch.check")


@torch.no_grad()
def row_by_row(subject: Subject) -> torch.Tensor:
    rows = [{name: x[[row]] for name, x in subject.inputs.items()} for row in range(ROWS)]
    return torch.cat([subject.module(**row) for row in rows])


def export(subject: Subject, output: torch.Tensor, folder: Path) -> None:
    """Keeps the file, what the hooks saw, the inputs and `output`."""
    folder.mkdir(parents=True, exist_ok=True)
    hooked = EXPORT.export(subject.module, subject.inputs, folder).reference
    unfinished = folder / f"unfinished_{VALUES}"
    torch.save((hooked, subject.inputs, output), unfinished)
    unfinished.replace(folder / VALUES)


def distance(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def compare(folder: Path) -> tuple[str, str]:
    hooked, inputs, output = torch.load(folder / VALUES, weights_only=False)
    expected = output.double().numpy()
    # The comparison must be able to tell one row from another.
    if not distance(np.roll(expected, 1, 0), expected) > 10 * TOLERANCE:
        return "undecided", "PyTorch's output hardly depends on the input"
    model = layertap.load(folder / "model.onnx")
    try:
        CHECK.against_hooks(model, hooked)
    except ValueError as error:
        return "wrong", str(error)
    extractor = layertap.Extractor(model, "output", devices="cpu:0", threads=1)
    found = extractor({name: inputs[name].numpy() for name in extractor.model.inputs})["output"]
    if found.shape != expected.shape:
        return "wrong", f"its shape is {found.shape}, not {expected.shape}"
    worst = np.max([distance(*rows) for rows in zip(found, expected, strict=True)])
    return "right" if worst <= TOLERANCE else "wrong", f"{worst:.1e}"


def judge(make: Callable[[], Subject], folder: Path) -> tuple[str, str]:
    """The verdict, with the largest relative L2 error of a row or the reason."""
    subject = None
    if not (folder / VALUES).exists():
        torch.manual_seed(0)
        subject = make()
        alone = row_by_row(subject)
        mixing = distance(subject.module(**subject.inputs).detach().numpy(), alone.numpy())
        if mixing > TOLERANCE:
            return "mixes rows", f"in PyTorch, a batch differs from its rows alone by {mixing:.1e}"
    try:
        if subject is not None:
            export(subject, alone, folder)
        return compare(folder)
    except (NotImplementedError, ValueError) as error:
        verdict = "not exported" if str(error).startswith("PyTorch cannot") else "refused"
        return verdict, " ".join(str(error).split())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=["*"])
    arguments = parser.parse_args()
    subjects = all_subjects()
    chosen = []
    for pattern in arguments.names:
        chosen += fnmatch.filter(subjects, pattern) or parser.error(f"no model matches {pattern!r}")
    torch.set_num_threads(1)
    # An export makes millions of objects, and each collection would visit all of PyTorch again.
    gc.freeze()
    gc.set_threshold(50_000)
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    for name in dict.fromkeys(chosen):
        verdict, detail = judge(subjects[name], arguments.folder / name)
        print(f"{name:34}{verdict:14}{detail}", flush=True)
        counts[name.partition("/")[0], verdict] += 1
    for (library, verdict), count in sorted(counts.items()):
        print(f"{library}: {count} {verdict}")
    sys.exit(any(verdict not in ("right", "not exported", "mixes rows") for _, verdict in counts))


if __name__ == "__main__":
    main()
