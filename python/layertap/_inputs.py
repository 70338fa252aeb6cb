"""What an extractor is called with, as the few kinds of value that the library reads."""

import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np

from . import _arguments, _gpu
from ._arrays import Array, as_array, is_array
from ._model import Port, describe
from ._texts import Text


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


class PillowImage(Protocol):
    def getexif(self) -> Any: ...


Image: TypeAlias = (
    _arguments.PathLike | bytes | bytearray | memoryview | PillowImage | SupportsDLPack
)
Batch: TypeAlias = Image | Iterable[Image | Text] | Mapping[str, SupportsDLPack]
# A path, an encoded image, or u8[height, width, channels].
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
# Grey, grey and alpha, RGB, and RGBA.
_CHANNELS = (1, 2, 3, 4)
# How much of an iterable's images is held before they are run.
_GROUP_BYTES = 256 << 20


def sort_out(
    batch: Any, inputs: Mapping[str, Port], takes_images: bool
) -> dict[str, Any] | Iterable[Any]:
    """Either a dict of the model's own inputs, or images."""
    if isinstance(batch, Mapping):
        return dict(batch)
    if isinstance(batch, str | os.PathLike | bytes | bytearray | memoryview) or _is_pillow(batch):
        return [batch]
    # Iterating over a DataFrame gives its columns' names, which would pass for paths.
    if _arguments.is_table(batch):
        raise TypeError("an extractor takes one column of a table, such as table['path']")
    # Arrow's arrays offer DLPack even for strings, and then refuse it.
    if hasattr(batch, "to_pylist"):
        return list(batch.to_pylist())
    if not is_array(batch):
        # An open file would be read as one image for each line.
        if not isinstance(batch, Iterable) or isinstance(batch, io.IOBase):
            raise _arguments.wrong_type("an extractor", "arrays, paths, bytes or PIL images", batch)
        return batch
    if isinstance(batch, np.ndarray) and batch.dtype.kind in "OUST":
        return list(batch.reshape(-1) if batch.ndim == 0 else batch)
    if len(inputs) != 1:
        raise TypeError(f"the model has several inputs, so give a dict of {describe(inputs)}")
    [(name, port)] = inputs.items()
    takes_floats = port.dtype.startswith("f")
    if _gpu.is_on_gpu(batch):
        is_bytes = str(getattr(batch, "dtype", "")).endswith(("uint8", "u8"))
        if takes_images and (is_bytes or not takes_floats):
            raise ValueError(
                "pictures are preprocessed on the host: move them there, as with .cpu(), or give "
                f"a dict with what is ready for {describe(inputs)}"
            )
        return {name: batch}
    array = as_array(batch, "the batch")
    if array.dtype.kind == "f" and _has_channels_last(array, port):
        # The plain error about shapes would invite a transpose, which gives wrong features.
        raise ValueError(
            f"the batch is {array.dtype}{list(array.shape)}. Give pictures as uint8 from 0 to 255, "
            f"or floats that are already resized and normalised for {describe(inputs)}"
        )
    if takes_images and _is_picture(array):
        return [array]
    if takes_images and array.ndim == 4 and _is_picture(array, skipped_axes=1):
        return array
    if array.dtype != np.uint8 or not takes_floats:
        return {name: array}
    if not takes_images:
        # The call then says that the model has no preprocessing.
        return [array]
    # Three axes could also be one picture with its channels first.
    raise ValueError(
        f"pictures are uint8 [batch, height, width, channels], and this is {list(array.shape)}. "
        "Give them with the channels last, grey ones as batch[..., None] or in a list, or "
        f"normalised floats for {describe(inputs)}"
    )


def _is_picture(array: Array, skipped_axes: int = 0) -> bool:
    """Bytes in one to four channels, or 16-bit grey. Grey needs no axis for its channel."""
    shape = array.shape[skipped_axes:]
    channels = 1 if len(shape) == 2 else shape[2] if len(shape) == 3 else 0
    is_deep_grey = array.itemsize == 2 and channels == 1
    return array.dtype.kind == "u" and (
        is_deep_grey or array.itemsize == 1 and channels in _CHANNELS
    )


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
            damaged = _arguments.is_null(image) or isinstance(image, str) or _is_pillow(image)
            if unreadable is None or not damaged:
                raise
            native, unreadable[number] = b"", str(error)
        group.append(native)
        if not isinstance(native, str) and not (borrowed and _is_view(native, image)):
            held += len(native) if isinstance(native, bytes) else native.nbytes
    yield group


def _is_view(native: NativeImage, image: object) -> bool:
    both_arrays = isinstance(native, np.ndarray) and isinstance(image, np.ndarray)
    return native is image or (both_arrays and np.may_share_memory(native, image))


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
    if not _is_picture(array):
        raise ValueError(
            f"{what} is {array.dtype}{list(array.shape)}, and a picture is uint8[height, width] or "
            "uint8[height, width, 1 to 4]"
            + (". Preprocessed floats go in one stacked array" if array.dtype.kind == "f" else "")
        )
    if array.itemsize == 2:
        if array.size == 0:
            raise ValueError(f"{what} has no pixels")
        return _as_tiff(array.reshape(array.shape[:2]).astype(np.uint16), {})
    if array.ndim == 2:
        array = array[..., None]
    # A generator, such as a reader of video, may put its next picture in the same memory.
    return np.ascontiguousarray(array) if borrowed else np.array(array, order="C")


def _from_pillow(image: Any, apply_exif: bool) -> NativeImage:
    """What gives the pixels that the library's own decoders give for the same file.

    Pillow's own conversion would clip deep values and drop the alpha.
    """
    from PIL import ImageOps

    tags = _range_tags(image)
    orientation_tag = 0x0112
    if apply_exif and image.getexif().get(orientation_tag, 1) != 1:
        image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        return _as_tiff(np.asarray(image).astype(np.uint16), tags)
    if image.mode in ("I", "F"):
        return _as_tiff(np.asarray(image), tags)
    has_alpha = image.mode in ("RGBA", "RGBa", "LA", "PA") or _has_transparent_colours(image)
    mode = "RGBA" if has_alpha else "RGB"
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _as_tiff(values: Array, tags: dict[int, Any]) -> bytes:
    """Deep grey goes to the library as a plain TIFF, which keeps its values and their range."""
    from PIL import Image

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
