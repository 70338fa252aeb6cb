"""What the tests of the pages of photos and of texts share."""

import numpy as np

from tests.job import harness as h


def run(model, *arguments, out="page.html", status=0):
    return h.run([h.LAYERTAP, "view", model, *arguments, "-o", out, "--devices=cpu"], status)


def component_colours(features):
    centred = features - features.mean(0, dtype=float)
    _, sizes, axes = np.linalg.svd(centred, full_matrices=False)
    axes = np.stack([axis * np.sign(axis[np.abs(axis).argmax()]) for axis in axes[:3]])
    scores = centred @ axes.T
    low, high = np.quantile(scores, [0.02, 0.98], axis=0)
    share = np.sum(sizes[:3] ** 2) / np.sum(sizes**2)
    return 255 * np.clip((scores - low) / (high - low), 0, 1), share
