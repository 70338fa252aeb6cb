"""What a model of texts is given: strings, or the ids that a tokenizer made of them."""

import io
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from . import _arguments, _gpu
from ._arrays import as_array, is_array

# None and NaN stand for the empty text.
Text: TypeAlias = str | bytes | float | None

# How much of an iterable's texts is held before they are run.
_GROUP_BYTES = 64 << 20
_PADDING_ID = -1


def sort_out(batch: Any, port: str) -> dict[str, Any] | Iterable[Any]:
    """Either a dict of the model's own inputs, or texts."""
    if isinstance(batch, Mapping):
        return dict(batch)
    if isinstance(batch, str | bytes | os.PathLike):
        return [batch]
    if _arguments.is_table(batch):
        raise TypeError("an extractor takes one column of a table, such as table['text']")
    if hasattr(batch, "to_pylist"):
        return list(batch.to_pylist())
    if isinstance(batch, np.ndarray) and _holds_texts(batch):
        return list(batch.reshape(-1) if batch.ndim == 0 else batch)
    if is_array(batch):
        return {port: batch}
    if isinstance(batch, io.IOBase):
        raise TypeError(
            "the lines of an open file end in line breaks, which change their features: give a "
            "list of the lines without them, or give the file's name to layertap.extract"
        )
    if not isinstance(batch, Iterable):
        raise _arguments.wrong_type("an extractor of texts", "strings or an array of ids", batch)
    return batch


def _holds_texts(array: Any) -> bool:
    # pandas makes floats of a column that has nothing but nulls.
    only_nulls = array.dtype.kind == "f" and array.ndim == 1 and np.isnan(array).all()
    return array.dtype.kind in "OUST" or bool(only_nulls)


def encoded(text: object, number: int) -> bytes | None:
    """None for a null. The bytes of a string with a lone surrogate are not UTF-8."""
    if isinstance(text, str):
        return text.encode("utf-8", "surrogatepass")
    if isinstance(text, bytes):
        return bytes(text)
    if _arguments.is_null(text):
        return None
    error = _arguments.wrong_type(f"text {number}", "a string or None", text)
    if isinstance(text, os.PathLike):
        raise TypeError(f"{error}. layertap.extract reads files of texts, given by themselves")
    if isinstance(text, Iterable) or hasattr(text, "__index__"):
        raise TypeError(f"{error}. Ready ids go in one array of [batch, tokens]")
    raise error


def groups(texts: Iterable[Any]) -> Iterator[list[bytes]]:
    """At least one group."""
    group: list[bytes] = []
    held = 0
    for number, text in enumerate(texts):
        if held >= _GROUP_BYTES:
            yield group
            group, held = [], 0
        group.append(encoded(text, number) or b"")
        held += len(group[-1])
    yield group


def with_padding_in_ids(given: dict[str, Any], port: str) -> dict[str, Any]:
    """Takes what a tokenizer of transformers returns. Its mask becomes the model's padding."""
    rest = dict(given)
    types, mask = rest.pop("token_type_ids", None), rest.pop("attention_mask", None)
    if any(map(_gpu.is_on_gpu, (types, mask))):
        raise ValueError(f"on a GPU, give {port!r} alone, with {_PADDING_ID} after each text")
    if types is not None and as_array(types, "token_type_ids").any():
        raise ValueError("token_type_ids must all be 0: the model takes no pairs of texts")
    if mask is None or port not in rest:
        return rest
    ids, real = as_array(rest[port], f"input {port!r}"), as_array(mask, "attention_mask")
    if ids.ndim != 2 or real.shape != ids.shape:
        raise ValueError(
            f"{port} and attention_mask are both [batch, tokens], unlike {list(ids.shape)} and "
            f"{list(real.shape)}"
        )
    if not np.isin(real, (0, 1)).all() or (real[:, 1:] > real[:, :-1]).any():
        raise ValueError("each row of attention_mask must be ones and then zeros: pad on the right")
    signed = ids.astype(np.int64) if ids.dtype.kind == "u" else ids
    return rest | {port: np.where(real, signed, _PADDING_ID)}
