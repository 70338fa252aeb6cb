"""Compares a converted Model with what the module's forward hooks saw."""

import torch

from .._extractor import Extractor
from .._model import Model
from .._tasks import logger
from . import rows
from .example import CHECKED_ROWS
from .reference import Reference


def against_hooks(model: Model, reference: Reference) -> None:
    """Raises ValueError at the first tap that differs, and logs those that the model lacks."""
    present = {name for node in model.nodes() for name in (node.name, *node.aliases)}
    names = [name for name in reference.shapes if name in present or name == reference.result]
    taps = {f"tap{number}": name for number, name in enumerate(names)}
    extractor = Extractor(
        model, taps, devices="cpu", threads=torch.get_num_threads(), batch_size=CHECKED_ROWS
    )
    features = extractor({name: tensor.numpy() for name, tensor in reference.inputs.items()})
    for key, name in taps.items():
        actual = torch.from_numpy(features.pop(key)).reshape(reference.rows, -1)
        tap = reference.taps[name]
        expected = rows.arrangements(tap.value, *actual.shape)
        error = min((rows.distance(actual, each) for each in expected), default=torch.inf)
        if error > rows.TOLERANCE:
            raise ValueError(
                f"cannot convert the module: {tap.module} gives other values in Layertap than in "
                f"PyTorch, with a relative error of {error:.2g} in {name!r}. It may work otherwise "
                "when it is exported, depend on other rows, as x / x.max() does, or depend on its "
                "input's values or number of rows in Python"
            )
    lacking = [name for name in reference.taps if name not in present]
    lacking = [name for name in lacking if name in reference.shapes or name in reference.refused]
    if lacking:
        more = f" and {len(lacking) - 3} more" if len(lacking) > 3 else ""
        listed = ", ".join(map(repr, lacking[:3]))
        logger.warning(f"{listed}{more} cannot be tapped. Tapping one gives the reason")
