"""A model's taps, ready to run."""

import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from . import _arguments, _gpu, _inputs, _native, _selection, _texts, _weights
from ._arguments import PathLike
from ._arrays import Rows
from ._choices import (
    Background,
    Channels,
    Exif,
    Fit,
    Interpolation,
    PerChannel,
    PixelRange,
    Precision,
    Tower,
)
from ._frozen import Frozen
from ._gpu import GpuArray
from ._inputs import Batch
from ._model import Model, describe
from ._selection import Running
from ._taps import Taps
from ._tasks import logger

# A start or an update takes locks that the whole process shares, so a fork waits for its end.
_starting = threading.RLock()
os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release
)


class Features(dict[str, Rows]):
    """The rows of a call by tap, and what became of its inputs.

    Attributes:
        kept: For each row, the position of its input in the call.
        skipped: Why each other input has no row, by its position.
        cut: The positions of the texts that had more tokens than the model's limit.
        tokens: For each row of a text, how many tokens the model saw.
    """

    kept: list[int]
    skipped: dict[int, str]
    cut: list[int]
    tokens: list[int]

    def __init__(self, *rows: Any, **more: Any) -> None:
        super().__init__(*rows, **more)
        self.kept, self.skipped, self.cut, self.tokens = [], {}, [], []


class _State(NamedTuple):
    """The weights, which a call takes once and an update replaces as a whole."""

    model: Model
    # None until the devices have been started.
    runner: _native.Runner | None


class Extractor(Frozen):
    """Computes the taps of a model. Any number of threads may call one extractor.

    Args:
        model: From `load`, or what to load.
        taps: `{"mid": "@block.5:cls"}`, a list of `[NAME=]NODE[:POOL]...`, or one of them. By
            default "@embedding", or the taps that a saved extractor has.
        return_nodes: In place of `taps`, torchvision's `{"layer4": "out"}`, or a list of its names.
        devices: "auto" takes every usable GPU, or else the CPU. Also "cpu", "cuda:0,cuda:1".
        output_device: One of the GPUs in use, such as "cuda:0". A call then gives a `GpuArray`
            there for each tap.
        precision: The type in which devices multiply.
        threads: For inference and for decoding. By default one for each usable core.
        batch_size: The most rows that a device takes at once. A call takes any number.
        tower, max_tokens, prompt: As for `load`, where `model` is not loaded yet.
        fit, resize, interpolation, mean, std: Changes to the model's own preprocessing. `mean` and
            `std` are for pixels from 0 to 1. The fit "native" keeps each picture at its own size.
        max_side: With that fit, a picture with a longer side is scaled down. By default 1,024.
        channels: The order in which the model takes colours. Pictures are always given as RGB.
        pixel_range: The stored values that mean black and white, such as (0, 4095), or "image" for
            each picture's own darkest and brightest.
        background: What transparent pictures are laid on: "white", "black", "#RRGGBB", or red,
            green and blue from 0 to 255.
        jpeg_draft: Whether a large JPEG is decoded at a fraction of its size, which is faster.
        exif: Whether photos are turned upright.
        max_pixels: Larger images are refused. By default 250 million.
        roles: What the axes of pooled values mean, where an ONNX model does not say.
    """

    _remedy = "only update() changes an extractor. Make a new one for other taps or options"

    def __init__(
        self,
        model: Model | PathLike,
        taps: Taps | None = None,
        *,
        return_nodes: Taps | None = None,
        devices: str | Sequence[str] = "auto",
        output_device: str | None = None,
        precision: Precision = "f32",
        threads: int | None = None,
        batch_size: int | None = None,
        tower: Tower | None = None,
        max_tokens: int | None = None,
        prompt: str | None = None,
        fit: Fit | None = None,
        max_side: int | None = None,
        resize: int | None = None,
        interpolation: Interpolation | None = None,
        mean: PerChannel | None = None,
        std: PerChannel | None = None,
        channels: Channels | None = None,
        pixel_range: PixelRange | None = None,
        background: Background | None = None,
        jpeg_draft: bool | None = None,
        exif: Exif = "apply",
        max_pixels: int | None = None,
        roles: str | Sequence[str] = (),
    ) -> None:
        options = {
            "return_nodes": return_nodes,
            "roles": roles,
            "tower": tower,
            "max_tokens": max_tokens,
            "prompt": prompt,
            "fit": fit,
            "max_side": max_side,
            "resize": resize,
            "interpolation": interpolation,
            "mean": mean,
            "std": std,
            "channels": channels,
            "pixel_range": pixel_range,
            "background": background,
            "jpeg_draft": jpeg_draft,
        }
        running = Running.check(
            devices, precision, threads, batch_size, exif, max_pixels, output_device
        )
        whole = _selection.whole_model(model, options)
        narrowed = whole._derive(_selection.narrow(whole, taps, options))
        self._adopt(
            narrowed, running, [name for name in whole.inputs if name not in narrowed.inputs]
        )
        self._runner()

    def _adopt(self, model: Model, running: Running, spare_inputs: Iterable[str]) -> None:
        self._state = _State(model, None)
        self._running = running
        self._inputs = model.inputs
        self._takes_images = model._graph.takes_images()
        self._takes_texts = model._graph.takes_texts()
        # Inputs of the whole model that the taps do not need, and that a caller may still give.
        self._spare_inputs = tuple(spare_inputs)
        self._told: set[str] = set()
        self._told_of_cuts = False

    @property
    def model(self) -> Model:
        """The part of the model that the taps need, with the weights that it has now."""
        return self._state.model

    @property
    def devices(self) -> list[str]:
        """The devices in use, such as ["cuda:0", "cuda:1"]. Each CPU worker is one."""
        return self._runner().devices()

    @property
    def precision(self) -> str:
        """The precision in use. It is "f32" where a processor lacks the one that was asked for."""
        return self._runner().precision()

    @overload
    def __call__(self, batch: Batch, *, on_error: Literal["skip"]) -> Features: ...
    @overload
    def __call__(self, batch: Batch, *, on_error: Literal["fail"] = ...) -> dict[str, Rows]: ...
    def __call__(self, batch: Batch, *, on_error: str = "fail") -> dict[str, Rows]:
        """Returns a new array for each tap, with one row for each input, in order.

        `batch` is one of these:

        - An iterable of images, or one image. Each is a path, encoded bytes, a PIL image, or an
          array of uint8: [height, width] for grey, or [height, width, channels] for grey, grey and
          alpha, RGB or RGBA. They get the model's preprocessing, and so does an array of
          uint8[batch, height, width, channels].
        - For a model of texts, an iterable of strings, or one string. None and NaN are empty texts.
        - An array that is ready for the model, such as normalised floats of
          [batch, 3, height, width] or ids of [batch, tokens], or a dict of them by input. These may
          be on a GPU.

        Arrays are NumPy's or offer DLPack, and must not change during the call.

        A tap whose shape follows a text's length or a picture's size is a list with an array for
        each input. For texts, "token_ids" and "token_spans" then come with it.

        With `on_error="skip"`, an image that is None, missing or unreadable gets no row, nor does a
        text that is not UTF-8. The result is then a `Features`, which says which inputs those are.
        Texts always give a `Features`, which says which were cut.
        """
        skip = _arguments.choice("on_error", on_error, "fail", "skip") == "skip"
        runner = self._runner()
        if self._takes_texts:
            inputs = _texts.sort_out(batch, next(iter(self._inputs)))
        else:
            inputs = _inputs.sort_out(batch, self._inputs, self._takes_images)
        if isinstance(inputs, dict):
            features = self._run_arrays(runner, inputs)
        elif self._takes_texts:
            features = self._run_texts(runner, inputs, skip)
        else:
            features = self._run_images(runner, inputs, skip)
        self._tell(runner, logging.WARNING)
        if self._running.output_device:
            features.update({name: _on_gpu(rows) for name, rows in features.items()})
        has_more = skip or (self._takes_texts and not isinstance(inputs, dict))
        return features if has_more else dict(features)

    def update(self, state_dict: Mapping[str, Any], *, strict: bool = True) -> None:
        """Replaces weights on all devices at once. If it raises, nothing has changed.

        The values are copied. A call that is running keeps the old ones, and so do other extractors
        and the `Model` that this one was made of.

        Args:
            state_dict: Some or all weights of the whole model, as arrays or tensors. Keys may be
                those of a wrapped module, such as "module.fc.weight". Weights that the taps do not
                need are passed over.
            strict: Whether a key that the whole model does not know is an error.
        """
        model = self._state.model
        constants = _weights.constants_for(
            model._graph, model._keys, state_dict, _arguments.flag("strict", strict)
        )
        with _starting:
            runner = self._runner().updated(constants)
            self._state = _State(model._derive(runner.model()), runner)

    def save(self, path: PathLike) -> None:
        """Writes an .ltap file with the graph, weights, taps and preprocessing, for `load`."""
        file = _arguments.path("path", path)
        if not file.endswith(".ltap"):
            raise ValueError(f"the name of a saved extractor ends in .ltap, unlike {file!r}")
        self.model._graph.save(file)

    def __repr__(self) -> str:
        return f"<layertap.Extractor of {describe(self.model.outputs)}>"

    def __getstate__(self) -> dict[str, Any]:
        settings = asdict(self._running) | {"spare_inputs": self._spare_inputs}
        return {"model": self.model, "settings": settings}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Devices start at the first call: a pool of processes hangs if unpickling fails in it.
        settings = dict(state["settings"])
        spare_inputs = settings.pop("spare_inputs")
        self._adopt(state["model"], Running(**settings), spare_inputs)

    def _runner(self) -> _native.Runner:
        if (runner := self._state.runner) is not None:
            return runner
        with _starting:
            model, runner = self._state
            if runner is None:
                own = self._running
                runner = _native.Runner(
                    model._graph, own.to_devices(), own.apply_exif, own.max_pixels
                )
                as_asked = runner.precision() == own.precision
                self._tell(runner, logging.INFO if as_asked else logging.WARNING)
                self._state = _State(model, runner)
            return runner

    def _tell(self, runner: _native.Runner, level: int) -> None:
        """Logs the runner's new notes."""
        for note in runner.notes():
            if note not in self._told:
                self._told.add(note)
                logger.log(level, "%s", note)

    def _run_arrays(self, runner: _native.Runner, given: dict[str, Any]) -> Features:
        # A model of one length was trained on its padding, and must see it.
        if self._takes_texts and self.model._graph.takes_any_size():
            given = _texts.with_padding_in_ids(given, next(iter(self._inputs)))
        for name in given:
            if name not in self._inputs and name not in self._spare_inputs:
                raise ValueError(f"there is no input {name!r}, only {describe(self._inputs)}")
        arrays: dict[str, object] = {}
        for name, port in self._inputs.items():
            if name not in given:
                continue
            if not _gpu.is_on_gpu(given[name]):
                arrays[name] = _inputs.to_input(name, given[name], port)
            elif all(device.startswith("cuda:") for device in runner.devices()):
                arrays[name] = _gpu.to_capsule(given[name], port.dtype, f"input {name!r}")
            else:
                raise ValueError(
                    f"input {name!r} is on a GPU, and the extractor does not run on GPUs alone: "
                    'move it to the host, as with .cpu(), or use devices="cuda"'
                )
        features = Features(runner.run_arrays(arrays))
        for name, port in self.model.outputs.items():
            if port.shape[:1] == ("batch",):
                shape = _on_gpu(features[name]).shape
                features.kept = list(range(shape[0]))
                break
        return features

    def _run_images(self, runner: _native.Runner, images: Iterable[Any], skip: bool) -> Features:
        if not self._takes_images:
            raise ValueError(
                f"the model has no preprocessing, so it takes arrays: {describe(self._inputs)}. "
                "For images, load it with preprocess_like=, or give the extractor all of mean=, "
                "std=, interpolation= and fit="
            )
        unreadable: dict[int, str] = {}
        groups = _inputs.image_groups(
            images, self._running.apply_exif, unreadable if skip else None
        )
        features = _run_groups(runner, runner.run_images, groups, skip)
        features.skipped |= unreadable
        return features

    def _run_texts(self, runner: _native.Runner, texts: Iterable[Any], skip: bool) -> Features:
        features = _run_groups(runner, runner.run_texts, _texts.groups(texts), skip)
        if features.cut and not self._told_of_cuts:
            self._told_of_cuts = True
            logger.warning(
                "texts cut to %d tokens: %d; the `cut` of this and each later result says which",
                self.model.max_tokens,
                len(features.cut),
            )
        return features


def _run_groups(
    runner: _native.Runner,
    run: Callable[[list[Any], int, bool], tuple[Any, ...]],
    groups: Iterable[list[Any]],
    skip: bool,
) -> Features:
    features = Features()
    parts: list[dict[str, Any]] = []
    first = 0
    for group in groups:
        part, reasons, tokens, cut_rows = run(group, first, skip)
        kept = [
            position for position in range(first, first + len(group)) if position not in reasons
        ]
        parts.append(part)
        features.kept += kept
        features.skipped |= reasons
        features.tokens += tokens
        features.cut += [kept[row] for row in cut_rows]
        first += len(group)
        group.clear()
    for name in list(parts[0]):
        features[name] = _joined(runner, name, [part.pop(name) for part in parts])
    return features


def _joined(runner: _native.Runner, tap: str, pieces: list[Any]) -> Any:
    if len(pieces) == 1:
        return pieces[0]
    if isinstance(pieces[0], list):
        return [row for piece in pieces for row in piece]
    return np.concatenate(pieces) if isinstance(pieces[0], np.ndarray) else runner.join(tap, pieces)


def _on_gpu(rows: Any) -> Any:
    """The library's tensors as `GpuArray`s. The ids and spans of tokens stay on the host."""
    if isinstance(rows, list):
        return list(map(_on_gpu, rows))
    return GpuArray._wrap(rows) if isinstance(rows, _native.GpuTensor) else rows
