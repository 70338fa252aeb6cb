"""Arrays in the host's memory, from NumPy or through DLPack."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _torch_tensors

Array: TypeAlias = NDArray[Any]
# One array of all rows. Where the rows differ in shape, it is a sequence of arrays.
Rows: TypeAlias = Array | Any

# DLPack's numbers for plain memory, and for the pinned memory of CUDA and ROCm.
_HOST_DEVICES = (1, 3, 11)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or hasattr(value, "__dlpack__")


def as_array(value: Any, what: str) -> Array:
    """A view of a NumPy or DLPack array."""
    if isinstance(value, np.ndarray):
        return value
    if not is_array(value):
        raise _arguments.wrong_type(what, "a NumPy or DLPack array", value)
    if value.__dlpack_device__()[0] not in _HOST_DEVICES:
        raise ValueError(f"{what} is in a device's memory: move it to the host, as with .cpu()")
    if _torch_tensors.is_tensor(value):
        value = _torch_tensors.for_numpy(value)
    # PyTorch may keep a tensor's sign apart from its memory, and DLPack would drop it.
    if hasattr(value, "resolve_neg"):
        value = value.resolve_neg()
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{what} cannot be read through DLPack: {error}") from error
