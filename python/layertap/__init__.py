"""Named intermediate outputs ("taps") of neural networks.

>>> model = layertap.load("facebook/dinov2-small")
>>> extractor = layertap.Extractor(model, {"mid": "@block.5:cls", "last": "@embedding"})
>>> features = extractor(["cat.jpg", "dog.jpg"])
"""

from . import _native
from ._extractor import Extractor
from ._model import Model, Node, Port, load
from ._ray import RayExtractor
from ._result import Result
from ._result import open as open
from ._torch import from_torch

__version__: str = _native.version
# Without `open`, so that `from layertap import *` leaves the built-in alone.
__all__ = ["Extractor", "Model", "Node", "Port", "RayExtractor", "Result", "from_torch", "load"]

# Pickles then name the public module, and outlive any change to the private ones.
for _name in [*__all__, "open"]:
    globals()[_name].__module__ = __name__
del _name
