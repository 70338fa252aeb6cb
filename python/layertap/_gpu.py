"""Arrays on a GPU, in and out through DLPack. python/gpu_tensors.h has the rules on streams."""

from typing import Any, NoReturn

from . import _native, _torch_tensors
from ._frozen import Frozen

# DLPack's number for the memory of a CUDA device.
_CUDA = 2


def is_on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] == _CUDA


def to_capsule(value: Any, dtype: str, what: str) -> object:
    """Has the producer make Layertap's shared stream wait for whatever still writes `value`."""
    stream = _native.shared_stream(value.__dlpack_device__()[1])
    if _torch_tensors.is_tensor(value):
        value = _torch_tensors.dense(value, dtype)
    try:
        with _torch_tensors.on_its_gpu(value):
            try:
                return value.__dlpack__(stream=stream, max_version=(1, 0))
            except TypeError:
                # The protocol's own way to meet a producer from before its version 1.
                return value.__dlpack__(stream=stream)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{what} cannot be read through DLPack: {error}") from error


class GpuArray(Frozen):
    """Features on a GPU, for `torch.from_dlpack`, `cupy.from_dlpack` or another extractor.

    They are finished, so any stream may use them. Their memory is freed when this object and all
    arrays made of it are gone, and the GPU has done the work that was queued by then.
    """

    _remedy = "take it into your own library with from_dlpack"
    _tensor: _native.GpuTensor

    def __init__(self) -> None:
        raise TypeError("a GpuArray comes from an Extractor that has an output_device")

    @classmethod
    def _wrap(cls, tensor: _native.GpuTensor) -> "GpuArray":
        array = cls.__new__(cls)
        array._tensor = tensor
        return array

    @property
    def shape(self) -> tuple[int, ...]:
        return self._tensor.shape()

    @property
    def dtype(self) -> str:
        """As in a `Port`: "f32"."""
        return self._tensor.dtype()

    @property
    def device(self) -> str:
        return f"cuda:{self._tensor.ordinal()}"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CUDA, self._tensor.ordinal()

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError(f"a GpuArray is shared on {self.device}: take it there, then copy it")
        shared: Any = self._tensor.share()
        return shared.__dlpack__(max_version=max_version)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(f"the features are on {self.device}: for NumPy, leave out output_device=")

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"the features are on {self.device}, and cannot be pickled or copied")

    def __repr__(self) -> str:
        return f"<layertap.GpuArray {self.dtype}{list(self.shape)} on {self.device}>"
