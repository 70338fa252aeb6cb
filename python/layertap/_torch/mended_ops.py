"""Ops that PyTorch's exporter writes as ONNX only in some of their forms."""

import math
from typing import Any

import torch
from onnxscript import ir
from onnxscript import opset18 as op


def _attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """The exporter's takes only four axes, and gives NaN where a mask of floats hides all keys from
    a query. PyTorch gives 0 there."""
    *_, queries, size = query.shape
    rank, keys = len(key.shape), key.shape[-2]
    if enable_gqa:
        key, value = (_with_heads(each, query.shape[-3]) for each in (key, value))
    products = op.MatMul(query, op.Transpose(key, perm=[*range(rank - 2), rank - 1, rank - 2]))
    scores = op.Mul(products, op.Constant(value_float=size**-0.5 if scale is None else scale))
    if is_causal:
        positions = op.Unsqueeze(op.Range(0, queries, 1), [1])
        scores = op.Add(scores, _as_bias(op.LessOrEqual(op.Range(0, keys, 1), positions)))
    if attn_mask is None:
        return op.MatMul(op.Softmax(scores, axis=-1), value)
    bias = _as_bias(attn_mask) if attn_mask.dtype == ir.DataType.BOOL else attn_mask
    weights = op.Softmax(op.Add(scores, bias), axis=-1)
    return op.MatMul(op.Where(op.IsNaN(weights), op.Constant(value_float=0.0), weights), value)


def _as_bias(visible: Any) -> Any:
    return op.Where(visible, op.Constant(value_float=0.0), op.Constant(value_float=-math.inf))


def _with_heads(x: Any, heads: int) -> Any:
    """Repeats each head for its group of queries."""
    *outer, own, tokens, size = x.shape
    repeated = op.Expand(op.Unsqueeze(x, [-3]), [*outer, own, heads // own, tokens, size])
    return op.Reshape(repeated, [*outer, heads, tokens, size])


def _unbind(self: Any, dim: int = 0) -> list[Any]:
    """The exporter's fails on an axis of size 1, which the batch is."""
    return [op.Gather(self, op.Constant(value_int=i), axis=dim) for i in range(self.shape[dim])]


# For the exporter's `custom_translation_table`.
TRANSLATIONS = {
    torch.ops.aten.scaled_dot_product_attention.default: _attention,
    torch.ops.aten.unbind.int: _unbind,
}
