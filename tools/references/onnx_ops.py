"""A graph with each ONNX op that Layertap imports, in the forms that one opset allows."""

import itertools
import math
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

END = 2**63 - 1


class Graph:
    """Its inputs are x, f32 [1, 4, 6, 7], and ids, i64 [1, 5], from -6 to 5."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.random = np.random.default_rng(opset)

    def weight(self, *shape: int) -> np.ndarray:
        return self.random.uniform(0.5, 1.5, shape).astype(np.float32)

    def name_of(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def many(self, count: int, op: str, *inputs: Any, **attributes: Any) -> list[str]:
        outputs = [f"{op}:{len(self.nodes)}:{i}" for i in range(count)]
        self.nodes.append(
            helper.make_node(op, list(map(self.name_of, inputs)), outputs, **attributes)
        )
        return outputs

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(1, op, *inputs, **attributes)[0]

    def since(self, opset: int, op: str, x: str, moved: dict[str, Any], **attributes: Any) -> str:
        """`moved` are attributes before `opset`, and inputs from then on."""
        if self.opset >= opset:
            return self(op, x, *moved.values(), **attributes)
        return self(op, x, **moved, **attributes)


def add_math(g: Graph) -> None:
    x = g("Mul", "x", 4.0)
    positive = g("Add", g("Abs", x), 0.1)
    unary = "Ceil Elu Erf Exp Floor HardSigmoid Identity Dropout LeakyRelu Neg Relu Sigmoid Sign"
    newer = [
        op for op, opset in [("HardSwish", 14), ("Mish", 18), ("Gelu", 20)] if g.opset >= opset
    ]
    for op in [*unary.split(), "Softplus", "Tanh", *newer]:
        g(op, x)
    for op in ("Log", "Sqrt", "Reciprocal"):
        g(op, positive)
    for op in ("Sub", "Div", "Max", "Min", "Pow", "PRelu"):
        g(op, positive if op == "Pow" else x, g.weight(4, 1, 7))
    g("Sum", x, positive, "x")
    g("Mean", x, positive, "x")
    g("Mul", x, g("Add", g("Sin", g.weight(7)), g("Cos", g.weight(6, 1))))
    g.since(11, "Clip", x, {"min": 0.0, "max": 6.0})
    g.since(11, "Clip", x, {"min": -1.5})
    below, above = g("Less", x, 1.0), g("Greater", x, -1.0)
    for op in ("And", "Or", "Xor"):
        g("Where", g(op, below, g("Not", above)), x, positive)
    whole = g("Cast", x, to=TensorProto.INT64)
    g("Div", whole, 3)
    g("Equal", whole, 2)
    g("Cast", whole, to=TensorProto.BOOL)
    g("Cast", whole, to=TensorProto.UINT8)
    if g.opset >= 12:
        g("Mod", whole, -3)
        g("Mod", x, 1.5, fmod=1)
        g("LessOrEqual", whole, 2)
        g("GreaterOrEqual", whole, 2)
    if g.opset >= 15:
        g("CastLike", whole, x)
    for op in ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"):
        moved = 13 if op == "Sum" else 18
        g.since(moved, f"Reduce{op}", "x", {"axes": [1, 3]}, keepdims=0)
    g("ReduceMean", x)


def add_activations(g: Graph) -> None:
    """As exporters take them apart, and with one number wrong, which must not be recognised."""
    x = g("Mul", "x", 2.0)
    for half in (0.5, 0.501):
        g("Mul", g("Mul", x, half), g("Add", 1.0, g("Erf", g("Div", x, math.sqrt(2)))))
        cubic = g("Add", x, g("Mul", 0.044715, g("Pow", x, 3.0)))
        tanh = g("Tanh", g("Mul", cubic, math.sqrt(2 / math.pi)))
        g("Mul", half, g("Mul", x, g("Add", tanh, 1.0)))
        g("Mul", x, g("Sigmoid", g("Mul", x, 3.404 * half)))
        g("Mul", g("HardSigmoid", x, alpha=1 / 6, beta=half), x)
    g("Mul", "x", g("Sigmoid", x))
    for axis in (2, 3):
        centred = g("Sub", x, g.since(18, "ReduceMean", x, {"axes": [axis]}))
        variance = g.since(18, "ReduceMean", g("Pow", centred, 2.0), {"axes": [axis]})
        unit = g("Div", centred, g("Sqrt", g("Add", variance, 0.25)))
        g("Add", g("Mul", unit, g.weight(7)), g.weight(1, 7))
        g("Mul", g("Add", unit, g.weight(7)), g.weight(7))
        g("Mul", unit, g.weight(6, 1))
    keys = g("Transpose", x, perm=[0, 1, 3, 2])
    for axis in (2, 3):
        g("MatMul", g("Softmax", g("Div", g("MatMul", "x", keys), 3.0), axis=axis), g("Relu", x))


def add_shapes(g: Graph) -> None:
    flat = g("Reshape", "x", [0, -1, 7])
    g("Flatten", "x", axis=3)
    g("Reshape", "x", [-1])
    g("Transpose", "x")
    g.since(13, "Squeeze", g.since(13, "Unsqueeze", flat, {"axes": [0, 3]}), {"axes": [3]})
    g.since(10, "Slice", "x", {"starts": [1, -3], "ends": [END, -1], "axes": [1, 3]})
    g("Concat", "x", g("Expand", g.weight(4, 1, 1), g("Shape", "x")), axis=2)
    g("Concat", g.weight(2, 24, 7), flat, axis=0)
    g("Add", "x", g("Cast", g("Size", "x"), to=TensorProto.FLOAT))
    g("Add", "x", g("ConstantOfShape", [6, 1], value=numpy_helper.from_array(g.weight(1))))
    g("Expand", "x", [2, 1, 1, 1, 1])
    g("Tile", "x", [1, 2, 1, 3])
    g("Gather", "x", [[2, -1], [0, 0]], axis=2)
    g("Gather", "x", 3, axis=1)
    g("Gather", g.weight(6, 3), "ids")
    g("Gather", g.weight(2, 6, 3), "ids", axis=1)
    g.many(2, "Split", "x", axis=2, **({"num_outputs": 2} if g.opset >= 18 else {}))
    g("SpaceToDepth", g("DepthToSpace", "x", blocksize=2), blocksize=2)
    for mode in ["constant", "reflect", "edge"] + ["wrap"] * (g.opset >= 19):
        g.since(11, "Pad", "x", {"pads": [0, 0, 1, 3, 0, 0, 2, 0]}, mode=mode)
    g.since(11, "Pad", "x", {"pads": [0, 1, -1, 0, 0, 0, 2, -2], "value": 1.5})
    if g.opset < 13:
        g.many(2, "Split", "x", axis=3, split=[2, 5])
    else:
        g.many(2, "Split", "x", [2, 5], axis=-1)
    if g.opset >= 11:
        g("Slice", "x", [-1, 1], [-END, 100], [2, 3], [-2, 3])
        g("DepthToSpace", "x", blocksize=2, mode="CRD")
        g("Mul", "x", g("Range", 10.0, -3.0, -2.0))
        g("ScatterND", "x", [[0, 3], [0, 1]], g.weight(2, 6, 7))
        parts = g("SplitToSequence", "x", 3, axis=3)
        g("ConcatFromSequence", g("SequenceInsert", parts, "x", 1), axis=3)
        g("SequenceAt", parts, -1)
        g("ConcatFromSequence", g("SequenceConstruct", "x", g("Neg", "x")), axis=2, new_axis=1)


def add_layers(g: Graph) -> None:
    rows = g("Reshape", "x", [-1, 7])
    g("MatMul", "x", g.weight(7))
    g("MatMul", g.weight(6), "x")
    g("MatMul", g.weight(3, 1, 2, 6), "x")
    g("Gemm", rows, g.weight(24, 3), g.weight(1, 3), transA=1, alpha=0.5, beta=2.0)
    g("Gemm", rows, rows, g.weight(24, 1), transB=1)
    for op, axis in itertools.product(("Softmax", "LogSoftmax"), ({}, {"axis": 2})):
        g(op, "x", **axis)
    g("BatchNormalization", "x", *(g.weight(4) for _ in range(4)), epsilon=0.1)
    g("BatchNormalization", rows, *(g.weight(7) for _ in range(4)))
    g("InstanceNormalization", "x", g.weight(4), g.weight(4), epsilon=0.1)
    if g.opset < 22:
        g("LpNormalization", "x", axis=1)
        g("LpNormalization", "x", p=1)
    if g.opset >= 17:
        g("LayerNormalization", "x", g.weight(7), epsilon=0.1)
        g("LayerNormalization", "x", g.weight(6, 7), g.weight(6, 7), axis=2)
    if g.opset >= 21:
        g("GroupNormalization", "x", g.weight(4), g.weight(4), num_groups=2)


def add_windows(g: Graph) -> None:
    line = g("Reshape", "x", [0, 4, -1])
    g("Conv", "x", g.weight(6, 2, 2, 3), g.weight(6), group=2, pads=[0, 1, 2, 3], dilations=[2, 1])
    g("Conv", g("Reshape", "x", [-1, 2, 6, 7]), g.weight(3, 2, 3, 3))
    g("Conv", line, g.weight(3, 4, 5), strides=[2], pads=[1, 3])
    for pad in ("SAME_UPPER", "SAME_LOWER", "VALID"):
        g("Conv", "x", g.weight(2, 4, 3, 2), strides=[2, 2], auto_pad=pad)
        g("MaxPool", "x", kernel_shape=[3, 2], strides=[2, 2], auto_pad=pad)
    g("ConvTranspose", "x", g.weight(4, 3, 2, 3), g.weight(3), strides=[2, 3])
    wide = {"strides": [2, 3], "pads": [1, 0, 3, 1], "output_padding": [1, 2], "dilations": [1, 2]}
    g("ConvTranspose", "x", g.weight(4, 3, 3, 2), group=2, **wide)
    g("ConvTranspose", line, g.weight(4, 2, 4), g.weight(2), strides=[2], pads=[1, 1])
    g("AveragePool", line, kernel_shape=[3], strides=[2], pads=[1, 0])
    ceil = {"ceil_mode": 1} if g.opset >= 10 else {}
    window = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0], **ceil}
    g("MaxPool", "x", **window)
    g("AveragePool", "x", **window)
    # With ceil_mode, ONNX Runtime would also count the overhang, unlike PyTorch and the standard.
    g("AveragePool", "x", count_include_pad=1, **window | dict.fromkeys(ceil, 0))
    g("GlobalAveragePool", line)
    g("GlobalMaxPool", "x")


def add_resizes(g: Graph) -> None:
    if g.opset < 11:
        for mode in ("nearest", "linear"):
            g("Upsample" if g.opset == 9 else "Resize", "x", [1.0, 1.0, 2.0, 3.0], mode=mode)
        return
    none = np.zeros(0, np.float32)
    targets = [([1.0, 1.0, 2.0, 2.0],), ([1.0, 1.0, 0.6, 1.7],), (none, [1, 4, 9, 4])]
    systems = ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric")
    for mode, system, target in itertools.product(("nearest", "linear", "cubic"), systems, targets):
        g("Resize", "x", none, *target, mode=mode, coordinate_transformation_mode=system)
    for rounding, target in itertools.product(("floor", "ceil", "round_prefer_ceil"), targets):
        asymmetric = {"coordinate_transformation_mode": "asymmetric"}
        g("Resize", "x", none, *target, nearest_mode=rounding, **asymmetric)
    g("Resize", "x", none, *targets[0], mode="cubic", cubic_coeff_a=-0.5)
    if g.opset >= 18:
        g("Resize", "x", "", "", [5, 11], mode="linear", axes=[2, 3])


def every_op(opset: int) -> onnx.ModelProto:
    g = Graph(opset)
    for add in (add_math, add_activations, add_shapes, add_layers, add_windows, add_resizes):
        add(g)
    inputs = [
        helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 4, 6, 7]),
        helper.make_tensor_value_info("ids", TensorProto.INT64, [1, 5]),
    ]
    outputs = [helper.make_tensor_value_info(g("Relu", "x"), TensorProto.FLOAT, None)]
    graph = helper.make_graph(g.nodes, "ops", inputs, outputs, g.weights)
    # ONNX Runtime aligns the corners of a Resize as PyTorch does, and not as the standard does.
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10, producer_name="pytorch")
