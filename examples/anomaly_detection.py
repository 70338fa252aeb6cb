"""Finds defects with patch features, after PatchCore. It learns only from pictures of good parts.

Each position of a ResNet's middle maps describes one patch of the picture. A patch that is far from
every good patch is a defect. For each picture, this prints the largest such distance, and where it
is as fractions of the width and the height.

    python examples/anomaly_detection.py --good good/*.png --check parts/*.png
"""

import argparse

import layertap
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float32]

# Each picture adds a random share to this many good patches.
BANK_SIZE = 20_000


def smooth(maps: Floats) -> Floats:
    """Averages 3×3 neighbourhoods, which makes a patch tolerate small shifts."""
    padded = np.pad(maps, [(0, 0), (1, 1), (1, 1)], mode="edge")
    return sliding_window_view(padded, (3, 3), axis=(1, 2)).mean(axis=(3, 4))


def describe(extractor: layertap.Extractor, path: str) -> Floats:
    """One descriptor for each patch: [height, width, channels]."""
    features = extractor(path)
    fine, coarse = smooth(features["fine"][0]), smooth(features["coarse"][0])
    return np.concatenate([fine, coarse.repeat(2, axis=1).repeat(2, axis=2)]).transpose(1, 2, 0)


def collect_bank(extractor: layertap.Extractor, paths: list[str]) -> Floats:
    random = np.random.default_rng(0)
    share = max(BANK_SIZE // len(paths), 1)
    samples = []
    for path in paths:
        patches = describe(extractor, path)
        samples.append(random.permutation(patches.reshape(-1, patches.shape[-1]))[:share].copy())
    return np.concatenate(samples)


def distances_to_nearest(patches: Floats, bank: Floats) -> Floats:
    rows = patches.reshape(-1, patches.shape[-1])
    squares = ((bank**2).sum(axis=1) - 2 * rows @ bank.T).min(axis=1) + (rows**2).sum(axis=1)
    return np.sqrt(squares.clip(min=0)).reshape(patches.shape[:-1])


def main() -> None:
    parser = argparse.ArgumentParser(description="Scores pictures by their most unusual patch.")
    parser.add_argument("--good", nargs="+", required=True, help="pictures without defects")
    parser.add_argument("--check", nargs="+", required=True, help="pictures to score")
    parser.add_argument("--model", default="timm/resnet18.a1_in1k")
    arguments = parser.parse_args()

    # Later stages are pruned. Nothing is cropped, since a defect may lie at the edge.
    taps = {"fine": "@stage.2", "coarse": "@stage.3"}
    extractor = layertap.Extractor(arguments.model, taps, fit="stretch")
    bank = collect_bank(extractor, arguments.good)
    for path in arguments.check:
        scores = distances_to_nearest(describe(extractor, path), bank)
        height, width = scores.shape
        y, x = divmod(int(scores.argmax()), width)
        print(f"{path}\t{scores.max():.2f}\t{(x + 0.5) / width:.2f}\t{(y + 0.5) / height:.2f}")


if __name__ == "__main__":
    main()
