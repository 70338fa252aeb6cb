"""A model's taps, ready to run."""

import logging
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from . import _arguments, _gpu, _inputs, _native, _selection, _weights
from ._arguments import PathLike
from ._arrays import Array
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


class Features(dict[str, Array]):
    """The rows of the images that could be read, by tap.

    Attributes:
        kept: For each row, the position of its image in the call.
        skipped: Why each other image has no row, by its position.
    """

    kept: list[int]
    skipped: dict[int, str]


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

    _remedy = "only update() changes an extractor. Make a new one for other taps or options"

    def __init__(
        self,
        model: Model | PathLike,
        taps: Taps | None = None,
        *,
        return_nodes: Taps | None = None,
        devices: str | Sequence[str] = "auto",
        output_device: str | None = None,
        precision: Literal["f32", "tf32", "bf16", "f16"] = "f32",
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
        options = {
            "return_nodes": return_nodes,
            "roles": roles,
            "fit": fit,
            "resize": resize,
            "interpolation": interpolation,
            "mean": mean,
            "std": std,
            "channels": channels,
            "pixel_range": pixel_range,
            "background": background,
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
        # Inputs of the whole model that the taps do not need, and that a caller may still give.
        self._spare_inputs = tuple(spare_inputs)
        self._told: set[str] = set()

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
        """The precision in use. It is "f32" where a processor lacks the "bf16" that was asked."""
        return self._runner().precision()

    @overload
    def __call__(self, batch: Batch, *, on_error: Literal["skip"]) -> Features: ...
    @overload
    def __call__(self, batch: Batch, *, on_error: Literal["fail"] = ...) -> dict[str, Array]: ...
    def __call__(self, batch: Batch, *, on_error: str = "fail") -> dict[str, Array]:
        """Returns a new array for each tap, with one row for each input, in order.

        `batch` is one of these:

        - An iterable of images, or one image. Each is a path, encoded bytes, a PIL image, or an
          array of uint8: [height, width] for grey, or [height, width, channels] for grey, grey and
          alpha, RGB or RGBA. They get the model's preprocessing, and so does an array of
          uint8[batch, height, width, channels].
        - An array that is ready for the model, such as normalised floats of
          [batch, 3, height, width], or a dict of them by input. These may be on a GPU.

        Arrays are NumPy's or offer DLPack, and must not change during the call.

        With `on_error="skip"`, an image that is None, missing or unreadable gets no row. The result
        is then a `Features`, which says which images those are.
        """
        skip = _arguments.choice("on_error", on_error, "fail", "skip") == "skip"
        runner = self._runner()
        inputs = _inputs.sort_out(batch, self._inputs, self._takes_images)
        skipped: dict[int, str] = {}
        if isinstance(inputs, dict):
            rows = self._run_arrays(runner, inputs)
        else:
            rows = self._run_images(runner, inputs, skipped if skip else None)
        self._tell(runner, logging.WARNING)
        if self._running.output_device:
            rows = {name: GpuArray._wrap(tensor) for name, tensor in rows.items()}
        if not skip:
            return rows
        features = Features(rows)
        features.skipped = dict(sorted(skipped.items()))
        with_rows = [
            name for name, port in self.model.outputs.items() if port.shape[:1] == ("batch",)
        ]
        count = len(skipped) + rows[with_rows[0]].shape[0] if with_rows else 0
        features.kept = [position for position in range(count) if position not in skipped]
        return features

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

    def _run_arrays(self, runner: _native.Runner, given: dict[str, Any]) -> dict[str, Any]:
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
        return runner.run_arrays(arrays)

    def _run_images(
        self, runner: _native.Runner, images: Iterable[Any], skipped: dict[int, str] | None
    ) -> dict[str, Any]:
        """With `skipped`, an image that cannot be read gets its reason there."""
        if not self._takes_images:
            raise ValueError(
                f"the model has no preprocessing, so it takes arrays: {describe(self._inputs)}. "
                "For images, load it with preprocess_like=, or give the extractor all of mean=, "
                "std=, interpolation= and fit="
            )
        parts: list[dict[str, Any]] = []
        first = 0
        for group in _inputs.image_groups(images, self._running.apply_exif, skipped):
            part, reasons = runner.run_images(group, first, skipped is not None)
            parts.append(part)
            if skipped is not None:
                skipped |= reasons | skipped
            first += len(group)
            group.clear()
        if len(parts) == 1:
            return parts[0]
        if self._running.output_device:
            return runner.join(parts)
        names = list(parts[0])
        return {name: np.concatenate([part.pop(name) for part in parts]) for name in names}
