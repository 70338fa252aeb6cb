"""From a state dict to the constants of an extractor, which may have been pruned."""

import difflib
import hashlib
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _arguments, _arrays, _native, _torch_tensors
from ._arrays import Array

# What PyTorch's wrappers, and Lightning's custom, put in front of a module's own keys.
_OUTER_WRAPPERS = ("module", "model")
# Those that may also wrap a part of a module.
_INNER_WRAPPERS = ("_orig_mod", "_checkpoint_wrapped_module", "_fsdp_wrapped_module")
_COUNTER = "num_batches_tracked"
_MOST_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Keys:
    """What the keys of a whole model's state dict stand for. Pickles hold these names."""

    # The weight of each key, which tied keys share. It is "" if the model has left the weight out.
    weights: dict[str, str]
    shapes: dict[str, tuple[int, ...]]
    # The hashes of the weights that hold whole numbers. The graph's indices and shapes have been
    # worked out from those, so new values would have no effect.
    fixed: dict[str, str]

    @staticmethod
    def of(graph: _native.Model, spellings: Mapping[str, str]) -> "Keys":
        """`spellings` has the constant for each key that the loader knows."""
        constants = graph.constants()
        own = {name: first for name, (first, _, _) in constants.items()}
        return Keys(
            {key: own.get(name, "") for key, name in spellings.items()} | own,
            {first: shape for first, shape, _ in constants.values()},
            {own[name]: _hash(values) for name, values in graph.integers().items()},
        )

    def with_head(self, head: "Keys", scope: str, only: Container[str] | None) -> "Keys":
        """The keys after a graft of all of the head's constants, or of `only` these.

        They are named under `scope`, and win over the keys of the part that they have replaced.
        """
        prefix = f"{scope}." if scope else ""
        # The head's weights need names that none of this model's has, and no name has a null byte.
        mark = f"{len(self.shapes)}\0"
        added = {prefix + key: weight and mark + weight for key, weight in head.weights.items()}
        if only is not None:
            taken = {weight for key, weight in added.items() if key in only}
            added = {key: weight for key, weight in added.items() if weight in taken}
        return Keys(
            self.weights | added,
            self.shapes | {mark + weight: shape for weight, shape in head.shapes.items()},
            self.fixed | {mark + weight: digest for weight, digest in head.fixed.items()},
        )

    def find(self, key: str) -> str | None:
        for spelling in _without_wrappers(key):
            if spelling in self.weights:
                return "" if spelling.endswith(_COUNTER) else self.weights[spelling]
            if spelling.endswith(_COUNTER) and (
                spelling.removesuffix(_COUNTER) + "running_mean" in self.weights
            ):
                return ""
        return None


def _without_wrappers(key: str) -> Iterator[str]:
    """The key itself comes first, since a model may have a module that is named "model"."""
    yield key
    parts = [part for part in key.split(".") if part not in _INNER_WRAPPERS]
    while True:
        yield ".".join(parts)
        if len(parts) == 1 or not parts or parts[0] not in _OUTER_WRAPPERS:
            break
        del parts[0]
    # DataParallel around a part, as in "features.module.0.weight".
    yield ".".join(part for part in parts if part != "module")


def _hash(values: Array) -> str:
    return hashlib.sha256(np.asarray(values, np.float64, order="C").tobytes()).hexdigest()


def _on_host(key: str, value: Any) -> Array:
    if _torch_tensors.is_tensor(value):
        value = value.detach().cpu()
    return _arrays.as_array(
        np.asarray(value) if isinstance(value, np.generic) else value, repr(key)
    )


def _misfit(array: Array, weight: str, keys: Keys) -> str | None:
    shape = keys.shapes[weight]
    # As at a load: one program stores as a matrix what another has as a convolution.
    if [size for size in array.shape if size != 1] != [size for size in shape if size != 1]:
        return f"must be {list(shape)}, not {list(array.shape)}"
    if weight not in keys.fixed:
        return None if array.dtype.kind == "f" else f"takes floats, not {array.dtype}"
    if _hash(array) == keys.fixed[weight]:
        return None
    return "holds whole numbers, which are built into the graph: import the model again"


def _unknown(key: str, keys: Keys) -> str:
    *_, plain = _without_wrappers(key)
    nearest = difflib.get_close_matches(plain, keys.weights, n=2)
    hint = f"; the nearest names are {', '.join(map(repr, nearest))}" if nearest else ""
    return f"is no weight of the model{hint}"


def constants_for(
    graph: _native.Model, keys: Keys, state_dict: Mapping[str, Any], strict: bool
) -> dict[str, Array]:
    """The new values of those constants that `graph` has, with one name for each tensor."""
    if not isinstance(state_dict, Mapping):
        raise _arguments.wrong_type("update", "a dict of weights, such as state_dict()", state_dict)
    kept = {
        keys.weights[name]: name
        for name, (_, _, is_float) in graph.constants().items()
        if is_float and name in keys.weights
    }
    given: dict[str, tuple[str, Array]] = {}
    problems: list[tuple[str, str | None]] = []
    for key, value in state_dict.items():
        weight = keys.find(_arguments.text("a key of state_dict", key))
        if weight is None and strict:
            problems.append((key, None))
        if not weight:
            continue
        array = _on_host(key, value)
        first_key, first = given.setdefault(weight, (key, array))
        if misfit := _misfit(array, weight, keys):
            problems.append((key, misfit))
        elif first is not array and not np.array_equal(first, array, equal_nan=True):
            problems.append((key, f"is the same weight as {first_key!r}, but has other values"))
    if problems:
        raise ValueError(_list(problems, keys))
    if not given:
        first_key = next(iter(state_dict), "")
        raise ValueError(
            "the state dict has none of the model's weights"
            + (f": its first key is {first_key!r}" if first_key else "")
        )
    return {
        kept[weight]: _dense(array).reshape(keys.shapes[weight])
        for weight, (_, array) in given.items()
        if weight in kept
    }


def _dense(array: Array) -> Array:
    dtype = array.dtype.newbyteorder("=") if array.itemsize <= 8 else np.dtype(np.float64)
    return np.require(array, dtype, ["C_CONTIGUOUS", "ALIGNED"])


def _list(problems: list[tuple[str, str | None]], keys: Keys) -> str:
    """A problem of None is an unknown key."""
    shown = problems[:_MOST_PROBLEMS_SHOWN]
    lines = [f"  {key!r} {problem or _unknown(key, keys)}" for key, problem in shown]
    if len(problems) > len(shown):
        lines.append(f"  and {len(problems) - len(shown)} more")
    if any(problem is None for _, problem in problems):
        lines.append("strict=False passes over keys that the model does not know.")
    return "\n".join(["cannot update the weights, and nothing has changed:", *lines])
