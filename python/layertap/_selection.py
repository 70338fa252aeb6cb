"""The keywords that choose a model's taps, its preprocessing and its devices."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _arguments, _native, _taps
from ._model import Model, check_load_options, load_replacing
from ._taps import Taps

LOAD_KEYWORDS = tuple(inspect.signature(check_load_options).parameters)
# With their checks.
PREPROCESSING: dict[str, Callable[[str, Any], Any]] = {
    "fit": _arguments.text,
    "resize": _arguments.count,
    "interpolation": _arguments.text,
    "mean": _arguments.colour,
    "std": _arguments.colour,
    "channels": _arguments.text,
    "pixel_range": _arguments.word_or_numbers,
    "background": _arguments.word_or_numbers,
    "max_side": _arguments.count,
    "jpeg_draft": _arguments.flag,
}
MODEL_KEYWORDS = (*LOAD_KEYWORDS, *PREPROCESSING, "return_nodes", "roles")


def check_keywords(function: str, options: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in options:
        if name not in known:
            raise TypeError(f"{function}() got an unexpected keyword argument {name!r}")


def whole_model(
    model: object,
    options: Mapping[str, Any],
    *,
    array_shapes: Mapping[str, Sequence[int]] | None = None,
    graph_only: bool = False,
) -> Model:
    """Loads `model` unless it is loaded. `options` are among MODEL_KEYWORDS."""
    given = {name: value for name, value in options.items() if value is not None}
    loading = {name: value for name, value in given.items() if name in LOAD_KEYWORDS}
    any_size = given.get("fit") == "native"
    if isinstance(model, Model):
        if loading:
            raise TypeError(f"the model is loaded already: give {next(iter(loading))}= to load()")
        if any_size and model._graph.takes_images() and not model._graph.takes_any_size():
            raise ValueError('the model was loaded for one size: give fit="native" to load()')
        return model
    if not isinstance(model, str | os.PathLike):
        error = _arguments.wrong_type("model", "a layertap.Model, a name or a path", model)
        if isinstance(getattr(model, "model", None), Model):
            raise TypeError(f"{error}: give its .model")
        if hasattr(model, "state_dict"):
            raise TypeError(f"{error}: give layertap.from_torch(module, example)")
        raise error
    replaced = (
        "fit" in given or "resize" in given,
        "interpolation" in given,
        "mean" in given and "std" in given,
    )
    checked = check_load_options(**loading)
    checked["input_shapes"] = {**(array_shapes or {}), **checked["input_shapes"]}
    return load_replacing(model, replaced, any_size=any_size, graph_only=graph_only, **checked)


def check_changes(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords about preprocessing that are given, as `_native.Model.narrow` takes them."""
    return {
        name: check(name, options[name])
        for name, check in PREPROCESSING.items()
        if options.get(name) is not None
    }


def narrow(whole: Model, taps: Taps | None, options: Mapping[str, Any]) -> _native.Narrowed:
    """The part of `whole` that the taps need, with the preprocessing in `options`."""
    listed = _taps.resolve(whole, taps, options.get("return_nodes"))
    roles = _arguments.texts("roles", options.get("roles", ()))
    changes = check_changes(options)
    try:
        return whole._graph.narrow(listed, roles, changes)
    except ValueError as error:
        raise ValueError(f"{error}{_taps.hint(whole, taps)}") from None


@dataclass(frozen=True)
class Running:
    """How a model is run. An extractor's pickle holds these names."""

    devices: str
    precision: str
    threads: int
    batch_size: int
    apply_exif: bool
    max_pixels: int | None
    output_device: str = ""

    @staticmethod
    def check(
        devices: object,
        precision: object,
        threads: object,
        batch_size: object,
        exif: object,
        max_pixels: object = None,
        output_device: object = None,
    ) -> "Running":
        return Running(
            ",".join(_arguments.texts("devices", devices)),
            _arguments.text("precision", precision),
            0 if threads is None else _arguments.count("threads", threads),
            0 if batch_size is None else _arguments.count("batch_size", batch_size),
            _arguments.choice("exif", exif, "apply", "ignore") == "apply",
            None if max_pixels is None else _arguments.count("max_pixels", max_pixels, 10**12),
            "" if output_device is None else _arguments.text("output_device", output_device),
        )

    def to_devices(self) -> _native.Devices:
        return _native.Devices(
            self.devices, self.threads, self.batch_size, self.precision, self.output_device
        )
