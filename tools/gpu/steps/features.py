"""Runs `layertap extract` for a step, and compares features."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tools.gpu.kit import LAYERTAP

# For a whole model in f16, as in the executor's own check against the CPU.
F16_LIMIT = 0.05


def extract(
    model: Path, inputs: Path, to: Path, *flags: str, environment: Mapping[str, str] | None = None
) -> int:
    """Returns the exit status. What the command prints goes to the step's log."""
    command = [LAYERTAP, "extract", model, inputs, "-t", "embedding=@embedding", "-o", to, *flags]
    return subprocess.run(list(map(str, command)), env=environment).returncode


def embeddings(result: Path) -> np.ndarray:
    return np.load(result / "embedding.npy")


def worst_error(actual: np.ndarray, expected: np.ndarray) -> float:
    """The largest relative L2 error of a row. Compare it with `<=`, so that a NaN fails."""
    if actual.shape != expected.shape:
        raise ValueError(f"the shape is {actual.shape}, and should be {expected.shape}")
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    return float(errors.max())
