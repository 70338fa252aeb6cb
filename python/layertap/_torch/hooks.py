"""Records what each module returns, under the names by which it is tapped."""

import dataclasses
import traceback
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from .borrow import describe

RESULT = "output"


@dataclass
class Tap:
    # All that select it. The first is its own.
    names: list[str]
    value: Tensor
    module: str
    # Whether it is the whole module's result, or a part of that.
    is_result: bool


class Recorder:
    """Puts hooks on a borrowed module, whose return takes them off again."""

    def __init__(self, root: nn.Module, inputs: Collection[str], tensors: Collection[str]) -> None:
        # By their own names, in the order in which the modules returned.
        self.taps: dict[str, Tap] = {}
        paths: dict[nn.Module, list[str]] = {}
        for path, module in root.named_modules(remove_duplicate=False):
            paths.setdefault(module, []).append(path)
        self.paths = {path for own in paths.values() for path in own}
        self._inputs = inputs
        self._taken = {*self.paths, *inputs, *tensors}
        self._calls: Counter[str] = Counter()
        self._running = [describe("", root)]
        for module, own in paths.items():
            module.register_forward_pre_hook(partial(self._enter, own[0]), prepend=True)
            module.register_forward_hook(partial(self._leave, own))

    def place_of(self, error: BaseException) -> str:
        """The module that was running when `error` was raised, and its line."""
        frames = traceback.extract_tb(error.__traceback__)
        return self._running[-1] + line_among([(each.filename, each.lineno) for each in frames])

    def _enter(self, path: str, module: nn.Module, _arguments: Any) -> None:
        self._running.append(describe(path, module))

    def _leave(self, paths: list[str], _module: nn.Module, _arguments: Any, result: Any) -> None:
        earlier = self._calls[paths[0]]
        self._calls[paths[0]] += 1
        calls = [self._name(path) + (f"#{earlier}" if earlier else "") for path in paths]
        parts = list(_parts(result, ""))
        stems = [self._stem(call, [key for key, _ in parts]) for call in calls]
        for i, (key, tensor) in enumerate(parts):
            names = (calls if i == 0 else []) + [stem + key for stem in stems if key]
            # A later op may change the tensor in place.
            self.taps[names[0]] = Tap(names, tensor.clone(), self._running[-1], not paths[0])
        self._running.pop()

    def _name(self, path: str) -> str:
        if path == RESULT:
            return f"self.{path}"
        name = path or RESULT
        # An input keeps its name, to be fed. A tap of that name looks for this spelling first.
        return f"module:{name}" if name in self._inputs else name

    def _stem(self, call: str, keys: list[str]) -> str:
        """What the names of a result's parts start with. A submodule may have a part's number."""
        while any(key and call + key in self._taken for key in keys):
            call += f".{RESULT}"
        return call


def line_among(frames: Sequence[tuple[str, int | None]]) -> str:
    """The innermost line of the user's in a stack, or else of PyTorch's layers, as a clause."""
    pytorch, package = Path(torch.__file__).parent, Path(__file__).parent
    lines = [(Path(file), line) for file, line in frames if not file.startswith("<")]
    of_users = [
        (file, line)
        for file, line in lines
        if not file.is_relative_to(pytorch) and file.parent != package
    ]
    of_layers = [
        (file, line)
        for file, line in lines
        if file.parent == pytorch / "nn/modules" and file.stem != "module"
    ]
    return "".join(f", at line {line} of {file}" for file, line in (of_users or of_layers)[-1:])


def _parts(value: Any, key: str) -> Iterator[tuple[str, Tensor]]:
    """The tensors in a result, with keys such as ".1.0" or ".pooler_output"."""
    if isinstance(value, Tensor):
        yield key, value
        return
    items: Any = ()
    if isinstance(value, Mapping):
        items = value.items()
    elif isinstance(value, tuple | list):
        items = zip(getattr(value, "_fields", range(len(value))), value, strict=True)
    elif dataclasses.is_dataclass(value):
        items = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    for name, part in items:
        yield from _parts(part, f"{key}.{name}")
