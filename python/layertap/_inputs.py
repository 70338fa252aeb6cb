"""What an extractor is called with, as the few kinds of value that the library reads."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _arguments
from ._model import Port, describe

Array: TypeAlias = NDArray[Any]


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


class PillowImage(Protocol):
    def getexif(self) -> Any: ...


Image: TypeAlias = (
    _arguments.PathLike | bytes | bytearray | memoryview | PillowImage | SupportsDLPack
)
Batch: TypeAlias = Image | Iterable[Image] | Mapping[str, SupportsDLPack]
# A path, an encoded image, or u8[height, width, 3].
NativeImage: TypeAlias = str | bytes | Array

_DTYPES = {
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
    "u8": np.uint8,
    "i32": np.int32,
    "i64": np.int64,
    "bool": np.bool_,
}
# DLPack's numbers for plain memory, and for the pinned memory of CUDA and ROCm.
_HOST_DEVICES = (1, 3, 11)
# How much of an iterable's images is held before they are run.
_GROUP_BYTES = 256 << 20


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
    # PyTorch may keep a tensor's sign apart from its memory, and DLPack would drop it.
    if hasattr(value, "resolve_neg"):
        value = value.resolve_neg()
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError) as error:
        raise TypeError(f"{what} cannot be read through DLPack: {error}") from error


def sort_out(
    batch: Any, inputs: Mapping[str, Port], takes_images: bool
) -> dict[str, Any] | Iterable[Any]:
    """Either a dict of the model's own inputs, or images."""
    if isinstance(batch, Mapping):
        return dict(batch)
    if isinstance(batch, str | os.PathLike | bytes | bytearray | memoryview) or _is_pillow(batch):
        return [batch]
    # Arrow's arrays offer DLPack even for strings, and then refuse it.
    if hasattr(batch, "to_pylist"):
        return list(batch.to_pylist())
    if not is_array(batch):
        # An open file would be read as one image for each line.
        if not isinstance(batch, Iterable) or isinstance(batch, io.IOBase):
            raise _arguments.wrong_type("an extractor", "arrays, paths, bytes or PIL images", batch)
        return batch
    array = as_array(batch, "the batch")
    if array.dtype.kind in "OUST":
        return list(array.reshape(-1) if array.ndim == 0 else array)
    if len(inputs) != 1:
        raise TypeError(f"the model has several inputs, so give a dict of {describe(inputs)}")
    [(name, port)] = inputs.items()
    if array.dtype.kind == "f" and _has_channels_last(array, port):
        # The plain error about shapes would invite a transpose, which gives wrong features.
        raise ValueError(
            f"the batch is {array.dtype}{list(array.shape)}. Give pictures as uint8 from 0 to 255, "
            f"or floats that are already resized and normalised for {describe(inputs)}"
        )
    like_pictures = array.ndim in (3, 4) and array.shape[-1] == 3
    may_be_ready = not port.dtype.startswith("f") and not (takes_images and like_pictures)
    if array.dtype != np.uint8 or may_be_ready:
        return {name: array}
    if not like_pictures:
        raise ValueError(
            f"pictures are uint8 [batch, height, width, 3], and this is {list(array.shape)}. "
            f"Give RGB with the channels last, or normalised floats for {describe(inputs)}"
        )
    return [array] if array.ndim == 3 else array


def _has_channels_last(array: Array, port: Port) -> bool:
    """Whether the array looks like pictures, and cannot be what the port takes."""
    channels_first = len(port.shape) == 4 and port.shape[1] in (1, 3) and port.shape[3] != 3
    return channels_first and array.ndim in (3, 4) and array.shape[-1] == 3


def to_input(name: str, value: object, port: Port) -> Array:
    """Copies only to change the type or to close gaps. Floats and integers never cross."""
    array = as_array(value, f"input {name!r}")
    dtype = np.dtype(_DTYPES.get(port.dtype, np.void))
    if array.dtype.kind not in ("f" if dtype.kind == "f" else "iub") or dtype.kind == "V":
        raise TypeError(f"input {name!r} takes {port.dtype}, not {array.dtype}")
    converted = np.asarray(array, dtype, order="C")
    if dtype.kind != "f" and array.dtype != dtype and not np.array_equal(converted, array):
        raise ValueError(f"input {name!r} has a number that does not fit in {port.dtype}")
    return converted if converted.flags.aligned else converted.copy()


def image_groups(
    images: Iterable[Any], apply_exif: bool, unreadable: dict[int, str] | None = None
) -> Iterator[list[NativeImage]]:
    """At least one group. There are several only where conversions would fill the memory.

    With `unreadable`, a missing or damaged image gets its reason there, and becomes an empty file
    for the library to skip. A value of the wrong type or shape raises even so.
    """
    group: list[NativeImage] = []
    held = 0
    # The caller's own list or array is in memory anyway.
    borrowed = isinstance(images, list | tuple | np.ndarray)
    for number, image in enumerate(images):
        if held >= _GROUP_BYTES:
            yield group
            group, held = [], 0
        try:
            native = _to_native(image, f"image {number}", apply_exif, borrowed)
        except (TypeError, ValueError) as error:
            damaged = image is None or isinstance(image, str) or _is_pillow(image)
            if unreadable is None or not damaged:
                raise
            native, unreadable[number] = b"", str(error)
        group.append(native)
        if not isinstance(native, str) and not (borrowed and native is image):
            held += len(native) if isinstance(native, bytes) else native.nbytes
    yield group


def _is_pillow(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def _to_native(image: Any, what: str, apply_exif: bool, borrowed: bool) -> NativeImage:
    if isinstance(image, str | os.PathLike):
        return _arguments.path(what, image)
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if _is_pillow(image):
        try:
            return _from_pillow(image, apply_exif)
        # Pillow decodes only now. It asserts that the file is still open.
        except (OSError, SyntaxError, ValueError, AssertionError) as error:
            raise ValueError(f"{what}: {str(error) or 'its file is closed'}") from error
    if not is_array(image):
        raise _arguments.wrong_type(what, "a path, bytes, a PIL image or an array", image)
    array = as_array(image, what)
    if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
        raise ValueError(
            f"{what} is {array.dtype}{list(array.shape)}, and a picture is uint8[height, width, 3]"
            + (". Preprocessed floats go in one stacked array" if array.dtype.kind == "f" else "")
        )
    # A generator, such as a reader of video, may put its next picture in the same memory.
    return np.ascontiguousarray(array) if borrowed else np.array(array, order="C")


def _from_pillow(image: Any, apply_exif: bool) -> NativeImage:
    """What gives the pixels that the library's own decoders give for the same file.

    Pillow's own conversion would clip deep values and drop the alpha. Such a picture therefore goes
    to the library as a plain TIFF, which keeps both.
    """
    from PIL import Image, ImageOps

    tags = _range_tags(image)
    orientation_tag = 0x0112
    if apply_exif and image.getexif().get(orientation_tag, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        values = np.asarray(image).astype(np.uint16)
    elif image.mode in ("I", "F"):
        values = np.asarray(image)
    elif image.mode in ("RGBA", "RGBa", "LA", "PA") or _has_transparent_colours(image):
        values = np.asarray(image.convert("RGBA"))
    else:
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
    file = io.BytesIO()
    Image.fromarray(values).save(file, "TIFF", tiffinfo=tags)
    return file.getvalue()


def _has_transparent_colours(image: Any) -> bool:
    return "transparency" in image.info or (image.mode == "P" and image.palette.mode == "RGBA")


def _range_tags(image: Any) -> dict[int, Any]:
    """What a 16-bit TIFF says of its least and greatest values."""
    bits_tag, least_tag, greatest_tag = 258, 280, 281
    if not image.mode.startswith("I;16") or not hasattr(image, "tag_v2"):
        return {}
    own = image.tag_v2
    return {
        least_tag: own.get(least_tag, 0),
        greatest_tag: own.get(greatest_tag, 2 ** own[bits_tag][0] - 1),
    }
