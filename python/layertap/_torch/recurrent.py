"""LSTM and GRU as ONNX's own ops. PyTorch's exporter would write out each step, which is slow."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnxscript import opset18 as op
from torch import nn

# The positions in PyTorch's weights of the gates, in ONNX's order.
_LSTM_GATES = (0, 3, 1, 2)
_GRU_GATES = (1, 0, 2)


def translations(module: nn.Module) -> dict[Any, Callable[..., Any]]:
    """For the exporter's `custom_translation_table`."""
    # ONNX has no projection.
    if any(isinstance(each, nn.LSTM) and each.proj_size for each in module.modules()):
        return {torch.ops.aten.gru.input: _gru}
    return {torch.ops.aten.gru.input: _gru, torch.ops.aten.lstm.input: _lstm}


def _lstm(
    input: Any,
    hx: Sequence[Any],
    params: Sequence[Any],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Any, ...]:
    return _stack(op.LSTM, _LSTM_GATES, input, hx, params, num_layers, bidirectional, batch_first)


def _gru(
    input: Any,
    hx: Any,
    params: Sequence[Any],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Any, ...]:
    def layer(*inputs: Any, **attributes: Any) -> Any:
        return op.GRU(*inputs, linear_before_reset=1, **attributes)

    return _stack(layer, _GRU_GATES, input, [hx], params, num_layers, bidirectional, batch_first)


def _stack(
    layer: Callable[..., Any],
    gates: Sequence[int],
    x: Any,
    states: Sequence[Any],
    weights: Sequence[Any],
    layers: int,
    bidirectional: bool,
    batch_first: bool,
) -> tuple[Any, ...]:
    """Each layer and direction has two matrices among `weights`, and then two biases or none."""
    directions = 2 if bidirectional else 1
    each = len(weights) // (layers * directions)
    hidden = weights[1].shape[1]

    def of_directions(first: int, kind: int) -> Any:
        parts = [
            op.Slice(weights[(first + direction) * each + kind], [g * hidden], [(g + 1) * hidden])
            for direction in range(directions)
            for g in gates
        ]
        sizes = [directions, len(gates) * hidden, *([-1] if kind < 2 else [])]
        return op.Reshape(op.Concat(*parts, axis=0), sizes)

    if batch_first:
        x = op.Transpose(x, perm=[1, 0, 2])
    last_states = []
    for first in range(0, layers * directions, directions):
        own = [of_directions(first, kind) for kind in range(each)]
        steps, *last = layer(
            x,
            *own[:2],
            op.Concat(*own[2:], axis=1) if own[2:] else None,
            None,
            *(op.Slice(state, [first], [first + directions]) for state in states),
            direction="bidirectional" if bidirectional else "forward",
            hidden_size=hidden,
        )
        last_states.append(last)
        x = op.Reshape(op.Transpose(steps, perm=[0, 2, 1, 3]), [0, 0, -1])
    if batch_first:
        x = op.Transpose(x, perm=[1, 0, 2])
    return x, *(op.Concat(*parts, axis=0) for parts in zip(*last_states, strict=True))
