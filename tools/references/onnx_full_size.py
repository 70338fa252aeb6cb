"""Checks full-size exports and a published text model against ONNX Runtime, on the command line.

    tools/peer_python -m tools.references.onnx_full_size FOLDER

The exports stay in FOLDER, with those that bench/onnx times.
"""

import argparse
import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import timm
import torch

from tools.references.common import ROOT
from tools.references.onnx_models import TEXT_MODEL, Values, activations, run_rows, text_model
from tools.references.onnx_subjects import EXPORTERS, FULL, can_fold, export, seeded

TIMED = ("resnet50", "vit_base_patch16_224")
TAPS = 12
TOLERANCE = 1e-4


def export_missing(folder: Path) -> None:
    """The older exporter fixes the batch at 1, and the newer one leaves it open."""
    for name in (*FULL, *TIMED):
        for exporter, rows, opset in zip(EXPORTERS, (1, None), (14, 20), strict=True):
            path = folder / f"{name}_{exporter}.onnx"
            if not path.exists():
                model = seeded(FULL.get(name, functools.partial(timm.create_model, name)))
                export(model, path, exporter, 224, rows, opset, can_fold(name, exporter))


def worst_error(model: str, path: Path, inputs: Values, folder: Path) -> float:
    """The largest relative L2 error of the output and of tensors spread over the graph."""
    proto = onnx.load(path)
    names = activations(proto)
    names = [*names[:: -(-len(names) // (TAPS - 1))], proto.graph.output[0].name]
    expected = run_rows(proto, inputs, dict.fromkeys(names))
    command = [str(ROOT / "bazel-bin/cli/layertap"), "extract", model, "--devices=cpu:0", "-q"]
    for name, array in inputs.items():
        np.save(folder / f"{name}.npy", array)
        command.append(f"{name}={folder / name}.npy")
    command += [f"--tap=t{i}={name}" for i, name in enumerate(expected)]
    subprocess.run([*command, "--overwrite", "-o", str(folder / "out")], check=True)
    errors = []
    for i, wanted in enumerate(expected.values()):
        found = np.load(folder / "out" / f"t{i}.npy").astype(np.float64).reshape(wanted.shape)
        errors.append(
            np.linalg.norm(found - wanted) / max(np.linalg.norm(wanted.astype(float)), 1e-30)
        )
    return float(np.max(errors))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--export-only", action="store_true")
    arguments = parser.parse_args()
    folder = arguments.folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.set_num_threads(1)
    export_missing(folder)
    if arguments.export_only:
        return
    images = {"input": np.random.default_rng(0).uniform(-2, 2, (3, 3, 224, 224)).astype("f")}
    cases = [(TEXT_MODEL, *text_model())]
    paths = [folder / f"{name}_{exporter}.onnx" for name in FULL for exporter in EXPORTERS]
    cases += [(str(path), path, images) for path in paths]
    passed = True
    for model, path, inputs in cases:
        error = worst_error(model, path, inputs, folder)
        print(f"{Path(model).name:48}{error:.1e}", flush=True)
        passed &= error < TOLERANCE
    sys.exit(0 if passed else 1)


if __name__ == "__main__":
    main()
