"""From the exported file to a Model that has its preprocessing."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn

from .. import _arguments
from .._model import Model, load_replacing
from .borrow import unwrap
from .export import Exported

# What timm's `pretrained_cfg` says about photos.
_TIMM_FIELDS = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode")


class Changes(NamedTuple):
    """The keywords about preprocessing, in the order of `_native.Model.narrow`."""

    fit: str | None
    resize: int | None
    interpolation: str | None
    mean: Sequence[float] | None
    std: Sequence[float] | None
    channels: str | None
    pixel_range: str | None
    background: str | None

    @classmethod
    def of(cls, *values: Any) -> "Changes":
        text, colour, either = _arguments.text, _arguments.colour, _arguments.word_or_numbers
        readers: list[Any] = [text, _arguments.count, text, colour, colour, text, either, either]
        return cls._make(
            None if value is None else read(keyword, value)
            for keyword, read, value in zip(cls._fields, readers, values, strict=True)
        )


def preprocessing_source(module: nn.Module, like: Any, folder: Path) -> str:
    """What `load` takes as `preprocess_like`, or "". A timm module's is written into `folder`."""
    if like is not None and not isinstance(like, nn.Module):
        return _arguments.path("preprocess_like", like)
    config = getattr(unwrap(module if like is None else like), "pretrained_cfg", None)
    if not isinstance(config, dict) or "mean" not in config:
        if like is None:
            return ""
        raise ValueError("preprocess_like is a module without timm's pretrained_cfg")
    fields = {name: config[name] for name in _TIMM_FIELDS if name in config}
    whole = {"architecture": config.get("architecture", ""), "pretrained_cfg": fields}
    (folder / "config.json").write_text(json.dumps(whole))
    return _arguments.path("TMPDIR", folder)


def load(exported: Exported, like: str, changes: Changes, is_optional: bool) -> Model:
    """With `is_optional`, a module that takes no pictures goes without the preprocessing."""
    shapes = [tuple(tensor.shape) for tensor in exported.reference.traced.values()]
    size = _picture_size(shapes[0]) if like and len(shapes) == 1 else None
    if size is None and like and not is_optional:
        raise ValueError(
            "preprocess_like needs an example of one tensor with 1 or 3 channels, first or last, "
            f"unlike {', '.join(str(list(shape[1:])) for shape in shapes)} in each row"
        )
    replaced = (
        changes.fit is not None or changes.resize is not None,
        changes.interpolation is not None,
        changes.mean is not None and changes.std is not None,
    )
    try:
        graph = load_replacing(exported.path, replaced, size=size, like=like if size else "")._graph
    except (ValueError, NotImplementedError) as error:
        # The file's name means nothing to the caller.
        reason = re.sub(r"^cannot load the model .*?: ", "", str(error))
        raise type(error)(f"cannot convert the module: {located(reason, exported)}") from None
    return Model._wrap(graph.narrow([], [], *changes), has_taps=True)


def located(reasons: str, exported: Exported) -> str:
    """The importer's reasons, one a line, each with the module and the line that it is about."""
    lines = []
    for line in reasons.splitlines():
        known = [name for name in re.findall(r"['\"](.*?)['\"]", line) if name in exported.places]
        if known:
            line = re.sub(r"^ *: ", "  ", re.sub(r" ?at ['\"]/.*?/\d+['\"]", "", line))
            line += f", in {exported.places[known[-1]]}"
        lines.append(line)
    return "\n".join(lines)


def _picture_size(shape: tuple[int, ...]) -> tuple[int, ...] | None:
    if len(shape) == 4 and shape[1] in (1, 3):
        return shape[2:]
    return shape[1:3] if len(shape) == 3 or (len(shape) == 4 and shape[3] in (1, 3)) else None
