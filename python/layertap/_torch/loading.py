"""From the exported file to a Model that has its preprocessing."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from .. import _arguments
from .._model import Model, load_replacing
from .borrow import unwrap
from .export import Exported

# What timm's `pretrained_cfg` says about photos.
_TIMM_FIELDS = ("input_size", "interpolation", "mean", "std", "crop_pct", "crop_mode")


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


def load(exported: Exported, like: str, changes: Mapping[str, Any], is_optional: bool) -> Model:
    """With `is_optional`, a module that takes no pictures goes without the preprocessing."""
    shapes = [tuple(tensor.shape) for tensor in exported.reference.traced.values()]
    size = _picture_size(shapes[0]) if like and len(shapes) == 1 else None
    if size is None and like and not is_optional:
        raise ValueError(
            "preprocess_like needs an example of one tensor with 1 or 3 channels, first or last, "
            f"unlike {', '.join(str(list(shape[1:])) for shape in shapes)} in each row"
        )
    replaced = (
        "fit" in changes or "resize" in changes,
        "interpolation" in changes,
        "mean" in changes and "std" in changes,
    )
    options = {"image_size": size, "preprocess_like": like} if size else {}
    try:
        graph = load_replacing(exported.path, replaced, **options)._graph
    except (ValueError, NotImplementedError) as error:
        # The file's name means nothing to the caller.
        reason = re.sub(r"^cannot load the model .*?: ", "", str(error))
        raise type(error)(f"cannot convert the module: {located(reason, exported)}") from None
    return Model._wrap(graph.narrow([], [], dict(changes)), has_taps=True)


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
