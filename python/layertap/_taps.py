"""Python's ways to name taps, in the grammar [NAME=]NODE[:POOL]..."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from . import _arguments
from ._model import Model

Taps: TypeAlias = Mapping[str, str] | Iterable[str] | str

# Steps that rearrange values or add positions. Layertap's models take other ones than PyTorch's, so
# an equal name would be an accident.
_OWN_STEP = re.compile(r"add|(.*\.)?(broadcast|concat|reshape|slice|transpose)")


def resolve(model: Model, taps: Taps | None, return_nodes: Taps | None) -> list[str]:
    """An empty list stands for the model's own outputs."""
    if taps is not None and return_nodes is not None:
        raise TypeError("give taps or return_nodes, not both")
    if return_nodes is not None:
        listed = _from_return_nodes(model, return_nodes)
    elif isinstance(taps, Mapping):
        listed = [_named(name, _arguments.text("a tap", tap)) for name, tap in taps.items()]
    elif taps is not None:
        listed = _arguments.texts("taps", taps)
    else:
        return [] if model._has_taps else ["@embedding"]
    if not listed:
        raise ValueError("at least one tap is needed")
    return listed


def _named(name: object, tap: str) -> str:
    if "=" in _arguments.text("the name of a tap", name):
        raise ValueError(f"the name of a tap cannot contain '=': {name!r}")
    return f"{name}={tap}"


def hint(model: Model, taps: Taps | None) -> str:
    """What to add to the error for a dict of taps that seems to be in torchvision's order."""
    if not isinstance(taps, Mapping) or not taps:
        return ""
    name, tap = next(iter(taps.items()))
    if not _selects(model, name) or _selects(model, tap.partition(":")[0]):
        return ""
    return "; taps is {name: node}, and return_nodes is torchvision's {node: name}"


def _selects(model: Model, pattern: str) -> bool:
    try:
        return bool(model.nodes(pattern))
    except (ValueError, NotImplementedError):
        return False


def _from_return_nodes(model: Model, nodes: Taps) -> list[str]:
    if not isinstance(nodes, Mapping):
        nodes = {node: node for node in _arguments.texts("return_nodes", nodes)}
    leaves = _leaves(model)
    return [
        _named(str(name), _from_torchvision(leaves, _arguments.text("return_nodes", node)))
        for node, name in nodes.items()
    ]


def _leaves(model: Model) -> dict[str, list[str]]:
    """The nodes that torchvision gives each name to, in the order in which it numbers them.

    It drops a module's own closing number before it counts repeats, so a ViT's `ln_1` and `ln_2`
    are its `ln` and `ln_1`.
    """
    leaves: dict[str, list[str]] = {}
    for node in model.nodes():
        # Names outside any scope may be an ONNX exporter's, whose numbers are its own.
        suffix = r"(_\d+)?(#\d+)?$" if "." in node.name else r"#\d+$"
        stem = "x" if node.op == "input" else re.sub(suffix, "", node.name, count=1)
        leaves.setdefault(stem, []).append(node.name)
    return leaves


def _from_torchvision(leaves: Mapping[str, list[str]], node: str) -> str:
    # The class token after the last norm of torchvision's ViT.
    if node == "getitem_5" and "conv_proj" in leaves:
        return "@embedding"
    match = re.fullmatch(r"(.+)_(\d+)", node)
    stem, repeat = (match[1], int(match[2])) if match and node not in leaves else (node, 0)
    if _OWN_STEP.fullmatch(stem):
        raise ValueError(
            f"return_nodes has {node!r}, a step that Layertap does not take as PyTorch does: "
            "name a module, or give a name from model.nodes() in taps"
        )
    if stem not in leaves:
        return node
    if repeat >= len(leaves[stem]):
        names = [stem] + [f"{stem}_{i}" for i in range(1, len(leaves[stem]))]
        raise ValueError(f"return_nodes has {node!r}, but torchvision's names there are {names}")
    return leaves[stem][repeat]
