"""Forward hooks as users write them, against which the tests compare."""

import functools
from collections import Counter
from pathlib import Path

import layertap
import numpy as np
import torch
from torch import nn

from tests.pytorch.modules import CASES

ROOT = Path(__file__).absolute().parents[2]
CAT = ROOT / "examples/photos/cat.png"


def randomise(module):
    """New values for all floats, so that no zero or one among the defaults hides a fault."""
    with torch.no_grad():
        for name, tensor in module.state_dict().items():
            if name.endswith("running_var"):
                tensor.uniform_(0.5, 1.5)
            elif tensor.is_floating_point():
                tensor.normal_(0, 0.4)
    return module


@functools.cache
def converted(case):
    make, arguments = CASES[case]
    module = wrapped = randomise(make())
    while isinstance(module, nn.DataParallel):
        module = module.module
    return module, layertap.from_torch(wrapped, arguments(1 if case == "vit" else 2))


def hooked(module, *arguments, **keywords):
    """The first tensor of each call of each module, by its tap."""
    seen, calls, handles = {}, Counter(), []

    def record(path, result):
        while not isinstance(result, torch.Tensor):
            result = result[0]
        seen[f"{path}#{calls[path]}" if calls[path] else path] = result.clone().numpy()
        calls[path] += 1

    for path, each in module.named_modules():
        name = path or "output"
        handles.append(each.register_forward_hook(lambda _, __, y, name=name: record(name, y)))
    with torch.no_grad():
        module.eval()(*arguments, **keywords)
    for handle in handles:
        handle.remove()
    return seen


def run(model, taps, *arguments, devices="cpu"):
    extractor = layertap.Extractor(model, taps, devices=devices, threads=2, batch_size=2)
    return extractor(dict(zip(model.inputs, arguments, strict=True)))


def assert_close(actual, expected, name=""):
    """Each element is within 1e-4 of the largest."""
    expected = expected.detach().numpy() if isinstance(expected, torch.Tensor) else expected
    assert actual.shape == expected.shape, name
    assert np.abs(expected).max() > 0, name
    assert np.abs(actual - expected).max() <= 1e-4 * np.abs(expected).max(), name


def module_of(forward, **parts):
    """A module with these attributes, and `forward` as its method."""
    module = type("Custom", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        setattr(module, name, part)
    return module
