"""Checks of arguments, so that an error names the keyword and not a native signature."""

import math
import operator
import os
import sys
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

PathLike: TypeAlias = str | os.PathLike[str]


def wrong_type(keyword: str, expected: str, value: object) -> TypeError:
    return TypeError(f"{keyword} takes {expected}, not {type(value).__name__}")


def is_null(value: object) -> bool:
    """pandas has NaN or NA in an empty cell."""
    pandas_null = getattr(sys.modules.get("pandas"), "NA", None)
    is_nan = isinstance(value, float | np.floating) and math.isnan(value)
    return value is None or value is pandas_null or is_nan


def is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def is_table(value: object) -> bool:
    return is_pandas(value) or (hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema"))


def text(keyword: str, value: object) -> str:
    if not isinstance(value, str):
        raise wrong_type(keyword, "a string", value)
    return value


def texts(keyword: str, value: object) -> list[str]:
    """One string, or several."""
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return [text(keyword, value)]
    return [text(keyword, each) for each in value]


def flag(keyword: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(keyword, "True or False", value)
    return bool(value)


def choice(keyword: str, value: object, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{keyword} takes one of {', '.join(choices)}, not {value!r}")
    return str(value)


def path(keyword: str, value: object) -> str:
    """A path whose UTF-8 form is its bytes on the disk, whatever the locale."""
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(keyword, "a string or a path", value)
    encoded = os.fsencode(value)
    if not encoded or b"\0" in encoded:
        raise ValueError(f"{keyword} is empty or has a null byte: {os.fspath(value)!r}")
    return encoded.decode("utf-8", "surrogateescape")


def count(keyword: str, value: Any, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise wrong_type(keyword, "a whole number", value)
    number = operator.index(value)
    if not 1 <= number <= most:
        raise ValueError(f"{keyword} must be from 1 to {most}, not {number}")
    return number


def number(keyword: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise wrong_type(keyword, "a number", value)
    return float(value)


def counts(keyword: str, value: object) -> list[int]:
    if not isinstance(value, Iterable):
        raise wrong_type(keyword, "a sequence of whole numbers", value)
    return [count(keyword, each) for each in value]


def colour(keyword: str, value: Any) -> Sequence[float]:
    """Red, green and blue. One number stands for all three."""
    channels = list(value) if isinstance(value, Iterable) else [value] * 3
    if len(channels) != 3 or not all(isinstance(each, Real) for each in channels):
        raise ValueError(f"{keyword} takes one number or three, not {value!r}")
    return [float(each) for each in channels]


def word_or_numbers(keyword: str, value: Any) -> str:
    """A word as it is, or numbers as the command line writes them."""
    if isinstance(value, str):
        return value
    numbers: list[Any] = list(value) if isinstance(value, Iterable) else [None]
    if not all(isinstance(each, Real) for each in numbers):
        raise wrong_type(keyword, "a string or a sequence of numbers", value)
    return ",".join(repr(float(each)).removesuffix(".0") for each in numbers)
