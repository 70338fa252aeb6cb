"""A model's taps, ready to run."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from . import _arguments, _inputs, _native, _taps
from ._arguments import PathLike
from ._frozen import Frozen
from ._inputs import Array, Batch
from ._model import Model, describe, load_replacing, logger
from ._taps import Taps

# A start takes locks that the whole process shares, so a fork waits until it has ended.
_starting = threading.RLock()
os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release
)


@dataclass(frozen=True)
class _Settings:
    """What an extractor has beside its model. Pickles hold these names."""

    devices: str
    precision: str
    threads: int
    batch_size: int
    apply_exif: bool
    max_pixels: int | None
    # Inputs of the whole model that the taps do not need, and that a caller may still give.
    spare_inputs: tuple[str, ...]


class Extractor(Frozen):
    """Computes the taps of a model. Any number of threads may call one extractor.

    Args:
        model: From `load`, or what to load.
        taps: `{"mid": "@block.5:cls"}`, a list of `[NAME=]NODE[:POOL]...`, or one of them. By
            default "@embedding", or the taps that a saved extractor has.
        return_nodes: In place of `taps`, torchvision's `{"layer4": "out"}`, or a list of its names.
        devices: "auto" takes every usable GPU, or else the CPU. Also "cpu", "cuda:0,cuda:1".
        precision: The type in which devices multiply.
        threads: For inference and for decoding. By default one for each usable core.
        batch_size: The most rows that a device takes at once. A call takes any number.
        fit, resize, interpolation, mean, std: Changes to the model's own preprocessing. `mean` and
            `std` are for pixels from 0 to 1.
        channels: The order in which the model takes colours. Pictures are always given as RGB.
        pixel_range: The stored values that mean black and white, such as (0, 4095), or "image" for
            each picture's own darkest and brightest.
        background: What transparent pictures are laid on: "white", "black", "#RRGGBB", or red,
            green and blue from 0 to 255.
        exif: Whether photos are turned upright.
        max_pixels: Larger images are refused. By default 250 million.
        roles: What the axes of pooled values mean, where an ONNX model does not say.
    """

    _remedy = "an extractor never changes. Make a new one with other taps, options or weights"

    def __init__(
        self,
        model: Model | PathLike,
        taps: Taps | None = None,
        *,
        return_nodes: Taps | None = None,
        devices: str | Sequence[str] = "auto",
        precision: Literal["f32", "bf16", "f16"] = "f32",
        threads: int | None = None,
        batch_size: int | None = None,
        fit: Literal["crop", "stretch", "pad"] | None = None,
        resize: int | None = None,
        interpolation: Literal["bilinear", "bicubic", "nearest", "lanczos", "box", "hamming"]
        | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        channels: Literal["rgb", "bgr"] | None = None,
        pixel_range: Sequence[float] | Literal["image"] | None = None,
        background: Sequence[int] | str | None = None,
        exif: Literal["apply", "ignore"] = "apply",
        max_pixels: int | None = None,
        roles: str | Sequence[str] = (),
    ) -> None:
        if not isinstance(model, Model | str | os.PathLike):
            raise _arguments.wrong_type("model", "a layertap.Model, a name or a path", model)
        replaced = (
            fit is not None or resize is not None,
            interpolation is not None,
            mean is not None and std is not None,
        )
        whole = model if isinstance(model, Model) else load_replacing(model, replaced)
        arguments = (
            _taps.resolve(whole, taps, return_nodes),
            _arguments.texts("roles", roles),
            None if fit is None else _arguments.text("fit", fit),
            None if resize is None else _arguments.count("resize", resize),
            None if interpolation is None else _arguments.text("interpolation", interpolation),
            None if mean is None else _arguments.colour("mean", mean),
            None if std is None else _arguments.colour("std", std),
            None if channels is None else _arguments.text("channels", channels),
            None if pixel_range is None else _arguments.word_or_numbers("pixel_range", pixel_range),
            None if background is None else _arguments.word_or_numbers("background", background),
        )
        try:
            narrowed = Model._wrap(whole._graph.narrow(*arguments), has_taps=True)
        except ValueError as error:
            raise ValueError(f"{error}{_taps.hint(whole, taps)}") from None
        settings = _Settings(
            devices=",".join(_arguments.texts("devices", devices)),
            precision=_arguments.text("precision", precision),
            threads=0 if threads is None else _arguments.count("threads", threads),
            batch_size=0 if batch_size is None else _arguments.count("batch_size", batch_size),
            apply_exif=_arguments.choice("exif", exif, "apply", "ignore") == "apply",
            max_pixels=(
                None if max_pixels is None else _arguments.count("max_pixels", max_pixels, 10**12)
            ),
            spare_inputs=tuple(name for name in whole.inputs if name not in narrowed.inputs),
        )
        self._adopt(narrowed, settings)
        self._runner()

    def _adopt(self, model: Model, settings: _Settings) -> None:
        self._model = model
        self._settings = settings
        self._inputs = model.inputs
        self._started: _native.Runner | None = None

    @property
    def model(self) -> Model:
        """The part of the model that the taps need. Its outputs are the taps."""
        return self._model

    @property
    def devices(self) -> list[str]:
        """The devices in use, such as ["cuda:0", "cuda:1"]. Each CPU worker is one."""
        return self._runner().devices()

    @property
    def precision(self) -> str:
        """The precision in use. It is "f32" where a processor lacks the "bf16" that was asked."""
        return self._runner().precision()

    def __call__(self, batch: Batch) -> dict[str, Array]:
        """Returns a new array for each tap, with one row for each input, in order.

        `batch` is one of these:

        - An iterable of images, or one image. Each is a path, encoded bytes, a PIL image, or an RGB
          array of uint8[height, width, 3]. They get the model's preprocessing, and so does an array
          of uint8[batch, height, width, 3].
        - An array that is ready for the model, such as normalised floats of
          [batch, 3, height, width], or a dict of them by input.

        Arrays are NumPy's or offer DLPack, and must not change during the call.
        """
        return self._run(batch, skip_unreadable=False)[0]

    def save(self, path: PathLike) -> None:
        """Writes an .ltap file with the graph, weights, taps and preprocessing, for `load`."""
        file = _arguments.path("path", path)
        if not file.endswith(".ltap"):
            raise ValueError(f"the name of a saved extractor ends in .ltap, unlike {file!r}")
        self._model._graph.save(file)

    def __repr__(self) -> str:
        return f"<layertap.Extractor of {describe(self._model.outputs)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {"model": self._model, "settings": asdict(self._settings)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Devices start at the first call: a pool of processes hangs if unpickling fails in it.
        self._adopt(state["model"], _Settings(**state["settings"]))

    def _runner(self) -> _native.Runner:
        if self._started is not None:
            return self._started
        with _starting:
            if self._started is None:
                own = self._settings
                runner = _native.Runner(
                    self._model._graph,
                    own.devices,
                    own.threads,
                    own.batch_size,
                    own.precision,
                    own.apply_exif,
                    own.max_pixels,
                )
                log = logger.info if runner.precision() == own.precision else logger.warning
                for note in runner.notes():
                    log(note)
                self._started = runner
            return self._started

    def _run(self, batch: Batch, skip_unreadable: bool) -> tuple[dict[str, Array], dict[int, str]]:
        """The features, and why each image that has no row was skipped."""
        inputs = _inputs.sort_out(batch, self._inputs, self._model._graph.takes_images())
        if isinstance(inputs, dict):
            return self._run_arrays(inputs), {}
        return self._run_images(inputs, skip_unreadable)

    def _run_arrays(self, given: dict[str, Any]) -> dict[str, Array]:
        for name in given:
            if name not in self._inputs and name not in self._settings.spare_inputs:
                raise ValueError(f"there is no input {name!r}, only {describe(self._inputs)}")
        arrays = {
            name: _inputs.to_input(name, given[name], port)
            for name, port in self._inputs.items()
            if name in given
        }
        return self._runner().run_arrays(arrays)

    def _run_images(
        self, images: Iterable[Any], skip_unreadable: bool
    ) -> tuple[dict[str, Array], dict[int, str]]:
        if not self._model._graph.takes_images():
            raise ValueError(
                f"the model has no preprocessing, so it takes arrays: {describe(self._inputs)}. "
                "For images, load it with preprocess_like=, or give the extractor all of mean=, "
                "std=, interpolation= and fit="
            )
        runner, own = self._runner(), self._settings
        parts: list[dict[str, Array]] = []
        skipped: dict[int, str] = {}
        first = 0
        groups = _inputs.image_groups(images, own.apply_exif, skipped if skip_unreadable else None)
        for group in groups:
            part, reasons = runner.run_images(group, first, skip_unreadable)
            parts.append(part)
            for number, reason in reasons.items():
                skipped.setdefault(number, reason)
            first += len(group)
            group.clear()
        if len(parts) == 1:
            return parts[0], skipped
        names = list(parts[0])
        return {name: np.concatenate([part.pop(name) for part in parts]) for name in names}, skipped
