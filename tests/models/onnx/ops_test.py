"""Ops beyond those in data/ops_*.onnx, against ONNX Runtime. Three rows run as one batch in
Layertap, and one by one in ONNX Runtime."""

import itertools

import layertap
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

from tools.references.onnx_ops import Graph

RANDOM = np.random.default_rng(0)
INPUTS = {
    "x": RANDOM.uniform(-2, 2, (3, 4, 6, 7)).astype(np.float32),
    "ids": RANDOM.integers(-6, 6, (3, 5)),
}
CASES = []


def case(*opsets):
    def add(build):
        CASES.extend(pytest.param(build, n, id=f"{build.__name__}-{n}") for n in opsets)
        return build

    return add


def save(g, folder, batch):
    ports = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [batch, *x.shape[1:]]
        )
        for name, x in INPUTS.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for name in g.checked]
    graph = helper.make_graph(g.nodes, "ops", ports, outputs, g.weights)
    opsets = [helper.make_opsetid("", g.opset)]
    path = folder / f"{batch}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
    return path


def built(build, opset):
    g = Graph(opset)
    g.checked = list(build(g))
    return g


def compute(path, names, inputs=INPUTS):
    taps = {f"t{i}": name for i, name in enumerate(names)}
    extractor = layertap.Extractor(layertap.load(path), taps, devices="cpu:0", threads=1)
    return list(extractor({name: inputs[name] for name in extractor.model.inputs}).values())


def signed(g, *shape):
    return g.weight(*shape) - 1


def for_each_row(g, array):
    """`array` with the batch as a new first axis."""
    sizes = g("Concat", g("Gather", g("Shape", "x"), [0]), [1] * np.ndim(array), axis=0)
    return g("Expand", np.asarray(array)[None], sizes)


def whole_numbers(g):
    """From -4 to 4, and so with many ties."""
    return g("Round", g("Mul", "x", 2.0)) if g.opset >= 11 else g("Floor", g("Mul", "x", 2.0))


@case(13)
def gathers(g):
    computed = g("Div", "ids", 2)
    yield g("Gather", g.weight(6, 3), computed)
    yield g("Gather", g.weight(2, 6, 3), computed, axis=1)
    yield g("GatherElements", "x", g("Reshape", "ids", [0, 1, 5, 1]), axis=2)
    yield g("GatherElements", "x", g("Cast", whole_numbers(g), to=TensorProto.INT64), axis=-1)
    yield g("GatherElements", "x", for_each_row(g, RANDOM.integers(-6, 6, (4, 3, 7))), axis=2)
    yield g("GatherElements", for_each_row(g, g.weight(6)), "ids", axis=1)
    single = g("Reshape", computed, [0, 5, 1])
    pairs = g("Concat", single, g("Reshape", "ids", [0, 5, 1]), axis=2)
    yield g("GatherND", "x", pairs, batch_dims=1)
    yield g("GatherND", g.weight(4, 6, 2), pairs)
    yield g("GatherND", "x", for_each_row(g, [[3, -1, 0], [0, 2, 6]]), batch_dims=1)
    # As PyTorch writes x[arange(batch)[:, None], computed].
    rows = g("Reshape", g("Range", 0, g("Gather", g("Shape", "x"), 0), 1), [-1, 1, 1])
    yield g("GatherND", "x", g("Concat", g("Expand", rows, g("Shape", single)), single, axis=2))


@case(18)
def scatters(g):
    lines = g("Reshape", "x", [0, 24, 7])
    updates = g("Slice", g("Neg", lines), [0, 0], [3, 5], [1, 2])
    computed = g("Expand", g("Reshape", "ids", [0, 1, 5]), g("Shape", updates))
    known = for_each_row(g, RANDOM.integers(-7, 7, (3, 5)))
    for indices, join in itertools.product((known, computed), ("none", "add", "max", "min")):
        yield g("ScatterElements", lines, indices, updates, axis=2, reduction=join)
    yield g("ScatterElements", lines, known, updates, axis=1, reduction="mul")
    single = g("Reshape", "ids", [0, 5, 1])
    rows = g("Reshape", g("Range", 0, g("Gather", g("Shape", "x"), 0), 1), [-1, 1, 1])
    pairs = g("Concat", g("Expand", rows, g("Shape", single)), single, axis=2)
    five = g("Slice", g("Neg", lines), [0], [5], [1])
    for join in ("add", "max"):
        yield g("ScatterND", lines, pairs, five, reduction=join)
        yield g(
            "ScatterND",
            g("Transpose", lines, perm=[1, 0, 2]),
            [[2], [-1], [2], [0], [2]],
            g("Transpose", five, perm=[1, 0, 2]),
            reduction=join,
        )
    blocks = g("Reshape", "x", [0, 12, 14])
    yield g("Col2Im", blocks, [4, 7], [2, 3], pads=[0, 1, 1, 1], strides=[2, 1], dilations=[2, 1])


@case(9, 14)
def positions(g):
    ties = whole_numbers(g)
    for op, axis, keep in itertools.product(("ArgMax", "ArgMin"), (1, 3), (0, 1)):
        yield g(op, ties, axis=axis, keepdims=keep)
    yield g("Hardmax", ties, axis=2)
    if g.opset < 10:
        yield from g.many(2, "TopK", "x", k=3)
        yield g("Scatter", "x", for_each_row(g, [[[1]]]), for_each_row(g, [[[9.0]]]), axis=3)
        return
    yield g("ArgMax", ties, axis=-2, select_last_index=1)
    for largest in (0, 1):
        yield from g.many(2, "TopK", ties, [3], axis=2, largest=largest)
    for reverse, exclusive in itertools.product((0, 1), repeat=2):
        yield g("CumSum", "x", -2, reverse=reverse, exclusive=exclusive)
    yield g("CumSum", "ids", 1)
    for upper, k in itertools.product((0, 1), (-9, -1, 0, 2)):
        yield g("Trilu", "x", k, upper=upper)
    yield g("OneHot", "ids", 4, [0.5, 3.0], axis=1)
    yield g("Mul", "x", g("EyeLike", g.weight(6, 7), k=1))
    yield g("Gather", "x", g("NonZero", [0, 3, 0, 1]), axis=1)
    yield g("Gather", "x", g.many(2, "TopK", [3.0, 9.0, 1.0, 5.0], [2])[1], axis=1)


@case(18)
def functions(g):
    far = g("Mul", "x", 500.0)
    for op in ("Sin", "Cos", "Round"):
        yield g(op, far)
    for op in ("Selu", "Softsign", "ThresholdedRelu"):
        yield g(op, "x")
    yield g("Tan", g("Mul", "x", 0.5))
    yield g("Celu", "x", alpha=2.0)
    yield g("Shrink", "x", bias=0.25, lambd=1.0)
    yield g("IsInf", g("Mul", "x", 3e38), detect_negative=0)
    yield g("ReduceLogSumExp", far, [1, 3])
    yield g("ReduceLogSum", g("Abs", "x"), [2])
    yield g("LRN", "x", size=3, alpha=0.5, beta=0.6, bias=2.0)


@case(12)
def einsums(g):
    square = g("Slice", "x", [0], [6], [3])
    yield g("Einsum", "x", "x", equation="bhqd,bhkd->bhqk")
    yield g("Einsum", "x", g.weight(6, 5, 7), equation="bchw, hkw -> bkch")
    yield g("Einsum", "x", g.weight(7, 2), g.weight(2, 6), equation="...ij,jk,ki->...i")
    yield g("Einsum", "x", g.weight(3), equation="bchw,k->bkw")
    yield g("Einsum", "x", g.weight(1, 7, 3), equation="b...ij,...jk->b...ik")
    yield g("Einsum", "x", g.weight(4, 7), equation="aczy,cy")
    yield g("Einsum", square, equation="bcii->bic")


@case(7, 19)
def volumes(g):
    x = g("Reshape", g("Tile", "x", [1, 1, 5, 1]), [0, 4, 5, 6, 7])
    x = g("Mul", x, g.weight(5, 1, 1))
    wide = {"strides": [2, 1, 2], "pads": [1, 0, 1, 2, 1, 0]}
    yield g("Conv", x, signed(g, 6, 2, 3, 2, 3), g.weight(6), group=2, dilations=[2, 1, 1], **wide)
    yield g("Conv", x, signed(g, 3, 4, 1, 3, 3), pads=[0, 1, 1] * 2, strides=[2, 2, 2])
    yield g("Conv", x, signed(g, 3, 4, 3, 1, 1), pads=[1, 0, 0] * 2, strides=[2, 1, 1])
    yield g("Conv", x, signed(g, 3, 4, 2, 3, 2), auto_pad="SAME_LOWER", strides=[2, 2, 2])
    yield g("ConvTranspose", x, signed(g, 4, 3, 3, 2, 2), g.weight(6), group=2, **wide)
    yield g("MaxPool", x, kernel_shape=[3, 2, 3], **wide)
    # From opset 19 on, ONNX Runtime miscounts uneven padding, and differs from its own opset 7.
    for counts in (0, 1) if g.opset < 19 else (0,):
        yield g("AveragePool", x, kernel_shape=[3, 2, 3], count_include_pad=counts, **wide)
    yield g("BatchNormalization", x, *(g.weight(4) for _ in range(4)))
    yield g("InstanceNormalization", x, g.weight(4), g.weight(4))


@case(19)
def windows(g):
    line = g("Reshape", "x", [0, 4, -1])
    dilated = {"kernel_shape": [2, 3], "dilations": [3, 2], "strides": [2, 2], "pads": [1, 1, 0, 2]}
    for ceil in (0, 1):
        yield g("MaxPool", "x", ceil_mode=ceil, **dilated)
        yield g("AveragePool", "x", ceil_mode=ceil, **dilated)
    yield g("AveragePool", "x", count_include_pad=1, **dilated)
    yield g("MaxPool", line, kernel_shape=[3], dilations=[4])
    yield g("LpPool", "x", p=3, **dilated)
    yield g("Conv", line, signed(g, 3, 4, 5), dilations=[3], pads=[6, 6])
    weight = signed(g, 4, 2, 3, 4)
    for pad in ("SAME_UPPER", "SAME_LOWER"):
        yield g("ConvTranspose", "x", weight, strides=[2, 3], auto_pad=pad)
    yield g("ConvTranspose", "x", weight, strides=[2, 3], output_shape=[14, 19])


@case(19)
def resizes(g):
    targets = [("", [2, 5]), ("", [9, 3]), ([0.6, 0.4], "")]
    for mode, target, outside in itertools.product(("linear", "cubic"), targets, (0, 1)):
        common = {"mode": mode, "axes": [2, 3], "exclude_outside": outside}
        yield g("Resize", "x", "", *target, antialias=1, **common)
    yield g("Resize", "x", "", "", [3, 4], antialias=1, cubic_coeff_a=-0.5, **common)
    yield g("Resize", "x", "", [1.5, 2.0], **common)
    linear = {"mode": "linear", "axes": [2, 3]}
    symmetric = {"coordinate_transformation_mode": "half_pixel_symmetric"}
    yield g("Resize", "x", "", [0.6, 1.7], **linear, **symmetric)
    for policy in ("not_larger", "not_smaller"):
        yield g("Resize", "x", "", "", [9, 9], keep_aspect_ratio_policy=policy, **linear)


@case(7, 8)
def old_forms(g):
    for mode in ("nearest", "linear"):
        yield g("Upsample", "x", scales=[1.0, 1.0, 2.0, 3.0], mode=mode)
    yield g("BatchNormalization", "x", *(g.weight(4, 6, 7) for _ in range(4)), spatial=0)
    yield g("Gemm", g("Flatten", "x"), signed(g, 168, 2), g.weight(2))
    yield g("Pad", "x", pads=[0, 0, 1, 3, 0, 0, 2, 0], mode="reflect")
    yield g("PRelu", g("Dropout", "x", ratio=0.5), g.weight(4, 1, 1))


@case(16, 20)
def grids(g):
    grid = g("Mul", g("Reshape", g("Neg", "x"), [0, 12, 7, 2]), 1.6)
    modes = ("nearest", *(("linear", "cubic") if g.opset >= 20 else ("bilinear",)))
    for mode, pad, align in itertools.product(modes, ("zeros", "border", "reflection"), (0, 1)):
        # ONNX Runtime also clamps a cubic point that lies outside. modules_test.py has PyTorch's.
        points = g("Mul", grid, 0.25) if mode == "cubic" else grid
        yield g("GridSample", "x", points, mode=mode, padding_mode=pad, align_corners=align)
    if g.opset >= 20:
        volume = g("Reshape", "x", [0, 2, 2, 6, 7])
        yield g("GridSample", volume, g("Mul", g("Reshape", "x", [0, 2, 4, 7, 3]), 0.6))
        size = g("Shape", "x")
        matrices = g("Slice", g("Reshape", "x", [0, 2, -1]), [0], [3], [2])
        for align in (0, 1):
            yield g("GridSample", "x", g("AffineGrid", matrices, size, align_corners=align))


@case(7, 14)
def recurrences(g):
    steps = g("Transpose", g("Reshape", "x", [0, 6, 28]), perm=[1, 0, 2])
    first = g("Gather", "ids", 0, axis=1)
    lengths = g("Cast", g("Add", g("Div", g("Abs", first), 2), 2), to=TensorProto.INT32)
    for (op, gates), way in itertools.product(
        (("RNN", 1), ("GRU", 3), ("LSTM", 4)), ("forward", "reverse", "bidirectional")
    ):
        ways = 2 if way == "bidirectional" else 1
        weights = [signed(g, ways, 3 * gates, size) for size in (28, 3)]
        biases = signed(g, ways, 6 * gates)
        state = g("Gather", g("Gather", steps, [1, 4][:ways]), [0, 1, 2], axis=2)
        count = 3 if op == "LSTM" else 2
        states = [state, g("Neg", state), signed(g, ways, 9)] if op == "LSTM" else [state]
        more = {
            "RNN": {"activations": ["Relu", "Softsign"][:ways]},
            "GRU": {"linear_before_reset": 1, "clip": 0.8},
            "LSTM": {"input_forget": ways - 1, "clip": 0.8},
        }[op]
        common = {"hidden_size": 3, "direction": way}
        yield from g.many(count, op, steps, *weights, **common)
        yield from g.many(count, op, steps, *weights, biases, lengths, *states, **common, **more)


@case(23)
def attentions(g):
    q = g("Mul", "x", 0.7)
    k = g("Slice", g("Neg", "x"), [0, 0], [2, 5], [1, 2])
    v = g("Slice", g("Relu", "x"), [2, 1], [4, 6], [1, 2])
    real = g("Less", g("Mul", "ids", [0, 1, 1, 1, 1]), 2)
    mask = g("Expand", g("Reshape", real, [0, 1, 1, 5]), [1, 1, 6, 5])
    yield g("Attention", q, "x", "x", is_causal=1)
    yield g("Attention", q, k, v, scale=0.3, softcap=0.5)
    yield g("Attention", q, k, v, mask)
    yield g("Attention", q, k, g("Slice", v, [0], [3], [3]), signed(g, 6, 5))
    yield from g.many(3, "Attention", "x", k, v, "", g("Abs", k), g("Neg", v))
    tokens = g("Reshape", "x", [0, 7, 24])
    half = g("Slice", tokens, [0], [12], [2])
    yield g("Attention", tokens, half, g("Abs", half), q_num_heads=4, kv_num_heads=2)

    yield g("RMSNormalization", "x", g.weight(7), epsilon=0.1)
    yield g("RMSNormalization", "x", g.weight(6, 7), axis=2)
    places = g("Abs", g("Concat", "ids", g("Slice", "ids", [0], [2], [1]), axis=1))
    for interleaved, width in itertools.product((0, 1), (4, 6)):
        tables = [signed(g, 7, width // 2) for _ in range(2)]
        form = {"interleaved": interleaved, "rotary_embedding_dim": width % 6, "num_heads": 4}
        yield g("RotaryEmbedding", tokens, *tables, places, **form)


@case(13, 21)
def quantised(g):
    kinds = [np.uint8, np.int8] + [np.int16, np.uint16] * (g.opset >= 21)
    for kind in kinds:
        each = (np.float32(0.01), np.array(3, kind))
        yield (numbers := g("QuantizeLinear", "x", *each))
        yield g("DequantizeLinear", g("Transpose", numbers, perm=[0, 2, 3, 1]), *each)
        channels = (g.weight(6) / 50, np.arange(6).astype(kind))
        numbers = g("QuantizeLinear", "x", *channels, axis=2)
        yield g("DequantizeLinear", numbers, *channels, axis=2)
    yield g("QuantizeLinear", whole_numbers(g), np.float32(2))
    stored = RANDOM.integers(-128, 128, (5, 4, 3, 3)).astype(np.int8)
    weight = g("DequantizeLinear", stored, g.weight(5) / 200, np.zeros(5, np.int8), axis=0)
    bias = g("DequantizeLinear", np.arange(5, dtype=np.int32) * 10**7, np.float32(1e-8))
    yield g("Conv", "x", weight, bias)
    if g.opset >= 21:
        nibbles = RANDOM.integers(-8, 8, 21).tolist()
        g.weights.append(helper.make_tensor("nibbles", TensorProto.INT4, [7, 3], nibbles))
        blocks = g("DequantizeLinear", "nibbles", g.weight(2, 3), axis=0, block_size=4)
        yield g("MatMul", "x", blocks)


@case(24)
def swish(g):
    yield g("Swish", "x")
    yield g("Swish", "x", alpha=0.4)


@pytest.mark.parametrize(("build", "opset"), CASES)
def test_each_row_of_a_batch_is_what_onnx_runtime_gives_for_it_alone(build, opset, tmp_path):
    g = built(build, opset)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    peer = onnxruntime.InferenceSession(save(g, tmp_path, 1), options)
    rows = [peer.run(None, {name: x[[i]] for name, x in INPUTS.items()}) for i in range(3)]
    for batch in (1, "open"):
        found = compute(save(g, tmp_path, batch), g.checked)
        for name, value, *wanted in zip(g.checked, found, *rows, strict=True):
            expected = np.stack(wanted).astype(np.float32)
            assert value.shape in (expected.shape, (3, *expected.shape[2:])), name
            message = f"{name}, with the batch {batch}"
            np.testing.assert_allclose(
                value.reshape(expected.shape), expected, 1e-5, 1e-5, True, message
            )


def result_of(build, opset, folder, batch="open", inputs=INPUTS):
    g = built(lambda g: [build(g)], opset)
    return compute(save(g, folder, batch), g.checked, inputs)[0]


def test_a_row_can_look_up_its_own_elements(tmp_path):
    found = result_of(lambda g: g("Gather", "x", g("Div", "ids", 2), axis=2), 25, tmp_path, 1)
    for row, x, ids in zip(found, *INPUTS.values(), strict=True):
        np.testing.assert_array_equal(row, np.take(x, [np.trunc(ids / 2).astype(int)], axis=1))


def test_a_query_that_sees_no_key_gives_zeros(tmp_path):
    mask = np.tri(6, k=-1, dtype=bool)
    found = result_of(lambda g: g("Attention", "x", "x", "x", mask), 23, tmp_path)
    np.testing.assert_array_equal(found[:, :, 0], 0)
    np.testing.assert_allclose(found[:, :, 1], INPUTS["x"][:, :, 0], 1e-6)


def training_norm(g, mean):
    return g.many(3, "BatchNormalization", "x", *[g.weight(4)] * 2, mean, mean, training_mode=1)[0]


MIXERS = {
    "argmax": lambda g: g("ArgMax", "x", axis=0),
    "cumsum": lambda g: g("CumSum", "x", 0),
    "einsum": lambda g: g("Einsum", "x", "x", equation="achw,bchw->ab"),
    "gather": lambda g: g("Gather", "x", g("Div", "ids", 2), axis=2),
    "first_row": lambda g: g("GatherND", "x", for_each_row(g, [0, 1])),
    "norm": lambda g: training_norm(g, g("ReduceMean", "x", axes=[0, 2, 3], keepdims=0)),
    "steps": lambda g: g(
        "RNN", g("Reshape", "x", [0, 4, 42]), g.weight(1, 2, 42), g.weight(1, 2, 2)
    ),
    "topk": lambda g: g.many(2, "TopK", "x", [1], axis=0)[0],
    "trilu": lambda g: g("Trilu", "ids"),
}


@pytest.mark.parametrize("name", MIXERS)
def test_an_op_across_an_open_batch_is_refused(name, tmp_path):
    with pytest.raises(NotImplementedError, match="a row depends on the others"):
        result_of(MIXERS[name], 17, tmp_path)


def beyond(g):
    return g("Reshape", g("Add", "ids", 9), [0, 5, 1])


OUTSIDE = {
    "gather": lambda g: g("Gather", g.weight(6), beyond(g)),
    "elements": lambda g: g("GatherElements", g("Reshape", "x", [0, 6, -1]), beyond(g), axis=1),
    "one_axis_of_two": lambda g: g(
        "GatherND", g.weight(20, 6), g("Concat", g("Mul", beyond(g), 0), beyond(g), axis=2)
    ),
    "scatter": lambda g: g("ScatterElements", "ids", "ids", "ids", axis=1, reduction="add"),
    "computed_scatter": lambda g: g("ScatterElements", "ids", g("Add", "ids", 9), "ids", axis=1),
}


@pytest.mark.parametrize("name", OUTSIDE)
def test_an_index_out_of_range_fails_its_batch(name, tmp_path):
    inputs = INPUTS | {"ids": np.array([[0, 1, 2, 3, 5]] * 3)}
    with pytest.raises(ValueError, match="index"):
        result_of(OUTSIDE[name], 18, tmp_path, inputs=inputs)


def signed_bytes(g):
    return g("Flatten", g("QuantizeLinear", "x", np.float32(0.01), np.int8(0)))


REFUSALS = {
    "eval": lambda g: training_norm(g, g.weight(4)),
    "int8": lambda g: g("Add", signed_bytes(g), signed_bytes(g)),
    "softcap with a mask": lambda g: g("Attention", "x", "x", "x", is_causal=1, softcap=1.0),
    "tf_crop_and_resize": lambda g: g(
        "Resize", "x", "", [1.0, 1.0, 2.0, 2.0], coordinate_transformation_mode="tf_crop_and_resize"
    ),
    "'Elu'": lambda g: g(
        "RNN",
        g("Reshape", "x", [4, -1, 42]),
        g.weight(1, 2, 42),
        g.weight(1, 2, 2),
        activations=["Elu"],
    ),
    "4096 steps": lambda g: g(
        "GRU",
        g("Reshape", g("Tile", "x", [1, 25, 1, 1]), [-1, 1, 1]),
        g.weight(1, 3, 1),
        g.weight(1, 3, 1),
    ),
    "equation 'ab,b->c'": lambda g: g("Einsum", "ids", g.weight(5), equation="ab,b->c"),
    "two sizes": lambda g: g("Einsum", "ids", g.weight(4), equation="ab,b->a"),
    "depends on the input's values": lambda g: g("NonZero", "x"),
    "index 7 is outside": lambda g: g("GatherND", "x", [[0, 0, 0, 7]]),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_what_cannot_be_computed_is_refused_with_its_cause(cause, tmp_path):
    with pytest.raises(NotImplementedError, match=cause):
        result_of(REFUSALS[cause], 23, tmp_path, batch=1)
