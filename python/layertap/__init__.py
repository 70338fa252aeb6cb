"""Named intermediate outputs ("taps") of neural networks.

>>> model = layertap.load("facebook/dinov2-small")
>>> extractor = layertap.Extractor(model, {"mid": "@block.5:cls", "last": "@embedding"})
>>> features = extractor(["cat.jpg", "dog.jpg"])
"""

from . import _native
from ._extractor import Extractor, Features
from ._gpu import GpuArray
from ._job import DryRun, extract
from ._model import Model, Node, Port, load
from ._pictures import Drawing, Page, draw, view
from ._ragged import Ragged
from ._ray import RayExtractor
from ._result import Result
from ._result import open as open
from ._torch import from_torch

__version__: str = _native.version
# Without `open`, so that `from layertap import *` leaves the built-in alone.
__all__ = [
    "Drawing",
    "DryRun",
    "Extractor",
    "Features",
    "GpuArray",
    "Model",
    "Node",
    "Page",
    "Port",
    "Ragged",
    "RayExtractor",
    "Result",
    "draw",
    "extract",
    "from_torch",
    "load",
    "view",
]

# Pickles then name the public module, and outlive any change to the private ones.
for _name in [*__all__, "open"]:
    globals()[_name].__module__ = __name__
del _name
