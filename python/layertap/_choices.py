"""The types of the keywords that several functions take."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

Precision: TypeAlias = Literal["f32", "tf32", "bf16", "f16", "int8"]
Tower: TypeAlias = Literal["image", "text"]

# These give every picture the same size.
FixedFit: TypeAlias = Literal["crop", "stretch", "pad"]
Fit: TypeAlias = FixedFit | Literal["native"]
Interpolation: TypeAlias = Literal["bilinear", "bicubic", "nearest", "lanczos", "box", "hamming"]
# One number for all channels, or red, green and blue.
PerChannel: TypeAlias = float | Sequence[float]
Channels: TypeAlias = Literal["rgb", "bgr"]
PixelRange: TypeAlias = Sequence[float] | Literal["image"]
Background: TypeAlias = Sequence[int] | str
Exif: TypeAlias = Literal["apply", "ignore"]
