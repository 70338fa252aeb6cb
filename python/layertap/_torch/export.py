"""From a module to an ONNX file whose outputs are its taps, through PyTorch's own exporter."""

import contextlib
import logging
import re
import traceback
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from .._arguments import PathLike
from . import mended_ops, onnx_file, recurrent, views
from .borrow import attributes, borrowed, describe, refuse_torchscript, unwrap
from .example import Example
from .hooks import Recorder, line_among
from .reference import Reference, observe

OPSET = 20
# The attribute under which the exporter sees the module.
_ROOT = "root"


@dataclass
class Exported:
    path: Path
    reference: Reference
    # The module and the line from which the file's tensors come, by their names and by their op.
    places: dict[str, str]


class _Untraceable(Exception):
    """Carries the module's own exception, as its cause, out through the exporter."""


class _Tapped(nn.Module):
    """Returns what the hooks recorded."""

    def __init__(
        self, root: nn.Module, example: Example, reference: Reference, recorder: Recorder
    ) -> None:
        super().__init__()
        self.add_module(_ROOT, root)
        self.training = False

        # In a closure, since the exporter copies and restores the containers among attributes.
        def run(inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            try:
                example.call(root, dict(zip(reference.traced, inputs, strict=True)))
            except Exception as error:
                # For some kinds of error, the exporter would print its whole graph.
                raise _Untraceable from error
            for name in [name for name in reference.shapes if name not in recorder.taps]:
                tap = reference.taps[name]
                if tap.is_result:
                    raise ValueError(f"it does not return {name!r} while it is exported")
                reason = f"{tap.module} does not give {name!r} while it is exported"
                reference.refused |= dict.fromkeys(tap.names, reason)
                del reference.shapes[name]
            values = [(recorder.taps[name].value, dims) for name, dims in reference.shapes.items()]
            return tuple(x if x.shape == dims else x.reshape(dims) for x, dims in values)

        self.run = run

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.run(inputs)


def export(module: nn.Module, example: Any, folder: PathLike) -> Exported:
    """Writes model.onnx and its weights into `folder`. `layertap.load` reads that file."""
    module = unwrap(module)
    refuse_torchscript(module)
    call = Example(module, example)
    reference = observe(module, call)
    # A list or a closure goes on holding the module's own tensors while it has copies.
    originals = {name: x for name, x in module.state_dict().items() if isinstance(x, Tensor)}
    stored_views = {
        path: view
        for path, tensor in attributes(module).items()
        if path not in originals and (view := views.find(tensor, originals))
    }
    with borrowed(module) as tensors, _quietly(), _with_causal_hints_only():
        recorder = Recorder(module, reference.traced, tensors)
        try:
            program = torch.export.export(
                _Tapped(module, call, reference, recorder),
                tuple(reference.traced.values()),
                strict=False,
            )
        except Exception as error:
            cause = _causes(error)[1 if isinstance(error, _Untraceable) else 0]
            place = recorder.place_of(cause) if cause is not error else describe("", module)
            raise ValueError(f"PyTorch cannot export {place}: {_summary(cause)}") from cause
        modules = dict(module.named_modules(remove_duplicate=False))

        def locate(scopes: list[str], stack: str) -> tuple[str, str]:
            paths = [scope.removeprefix(_ROOT + ".") for scope in scopes if "." in scope]
            path = next((each for each in reversed(paths) if each in modules), "")
            frames = [(file, int(line)) for file, line in re.findall(r'"(.*)", line (\d+)', stack)]
            return path, describe(path, modules[path]) + line_among(frames)

        try:
            # The optimiser would fold weights into each other, and away from their names.
            converted = torch.onnx.export(
                _without_views(program),
                opset_version=OPSET,
                optimize=False,
                verbose=False,
                dynamo=True,
                custom_translation_table=mended_ops.TRANSLATIONS | recurrent.translations(module),
            )
        except Exception as error:
            meta = _failed_step(error)
            scopes = [path for path, _ in meta.get("nn_module_stack", {}).values()]
            _, place = locate(scopes, meta.get("stack_trace") or "")
            raise NotImplementedError(
                f"PyTorch cannot write {place} as ONNX: {_summary(_causes(error)[-1])}"
            ) from error
        path = Path(folder, "model.onnx")
        places = onnx_file.write(
            converted.model, tensors, originals, stored_views, reference, locate, path
        )
    return Exported(path, reference, places)


def _without_views(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """The exporter traces the program again, and the result of an attention then has other strides,
    of which `view` may fail. `reshape` is a view wherever that is possible."""
    for part in program.graph_module.modules():
        for node in part.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default):
            node.target = torch.ops.aten.reshape.default
        part.recompile()
    return program


def _with_causal_hints_only() -> contextlib.AbstractContextManager[Any]:
    """PyTorch's transformers look at a mask's values to see whether it is causal, which cannot be
    traced. The answer only lets them take a faster way."""

    def hint(mask: Any, is_causal: bool | None = None, size: Any = None) -> bool:
        return bool(is_causal)

    return mock.patch.object(nn.modules.transformer, "_detect_is_causal_mask", hint, create=True)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's warnings are about its own steps and the hooks, and the result is checked."""
    with contextlib.ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore")
        for name in ("torch.onnx", "torch.export", "torch.fx.experimental.symbolic_shapes"):
            logger = logging.getLogger(name)
            undo.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        yield


def _causes(error: BaseException) -> list[BaseException]:
    return [error, *(_causes(error.__cause__) if error.__cause__ else [])]


def _summary(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    if "DataDependent" in type(error).__name__:
        return f"what it does next depends on a tensor's values ({first_line})"
    return first_line or type(error).__name__


def _failed_step(error: BaseException) -> dict[str, Any]:
    """What the trace recorded about the op at which the exporter failed, which it does not give."""
    steps = [
        value.meta
        for cause in _causes(error)
        for frame, _ in traceback.walk_tb(cause.__traceback__)
        for name, value in frame.f_locals.items()
        if name in ("node", "n") and isinstance(value, torch.fx.Node)
    ]
    return steps[-1] if steps else {}
