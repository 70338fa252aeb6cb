"""Runs the node tests that come with the `onnx` package, and counts right, refused and wrong.

    ./bazelw build //python
    tools/peer_python -m tools.coverage.node_tests [-v] [PATTERN...]

Each input gets a batch axis in front, and is fed as two equal rows. Since shapes and settings must
be constants, a test also runs with only its first input fed, and with none. It is wrong if any of
those runs gives a wrong output, and otherwise right if one of them gives all outputs.
"""

import argparse
import collections
import fnmatch
import logging
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tools.coverage.package import layertap

TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
REFUSALS = (NotImplementedError, ValueError, TypeError)
# ONNX's own is 1e-3. Layertap computes in f32 what these tests round to 16 bits at each step.
RELATIVE = {TensorProto.FLOAT16: 4e-3, TensorProto.BFLOAT16: 3e-2}


def feeding(
    model: onnx.ModelProto, tensors: list[TensorProto], count: int
) -> tuple[onnx.ModelProto, dict[str, np.ndarray]]:
    """The model with its first `count` inputs fed, and the rest as weights."""
    model = onnx.load_from_string(model.SerializeToString())
    graph = model.graph
    feeds = {}
    for i, (port, tensor) in enumerate(zip(graph.input, tensors, strict=True)):
        tensor.name = port.name
        if i >= count:
            graph.initializer.append(tensor)
            continue
        feeds[f"rows:{i}"] = np.stack([numpy_helper.to_array(tensor)] * 2)
        graph.initializer.append(numpy_helper.from_array(np.array(0), f"first:{i}"))
        graph.node.insert(0, helper.make_node("Gather", [f"rows:{i}", f"first:{i}"], [port.name]))
    feeds = feeds or {"unused": np.zeros((2, 1), np.float32)}
    del graph.input[:]
    for name, rows in feeds.items():
        kind = helper.np_dtype_to_tensor_dtype(rows.dtype)
        graph.input.append(helper.make_tensor_value_info(name, kind, [1, *rows.shape[1:]]))
    return model, feeds


def matches(found: np.ndarray, wanted: TensorProto) -> bool:
    expected = numpy_helper.to_array(wanted).astype(np.float64)
    if found.shape not in (expected.shape, (2, *expected.shape), (2, *expected.shape[1:])):
        return False
    if found.size not in (expected.size, 2 * expected.size):
        return False
    is_integer = "INT" in TensorProto.DataType.Name(wanted.data_type)
    relative = 0 if is_integer else RELATIVE.get(wanted.data_type, 1e-3)
    rows = found.reshape(-1, expected.size)
    return bool(np.allclose(rows, expected.ravel(), relative, 1e-6, equal_nan=True))


def run(path: Path, feeds: dict[str, np.ndarray], output: str) -> Any:
    extractor = layertap.Extractor(layertap.load(path), {"y": output}, devices="cpu:0", threads=1)
    return extractor({name: feeds[name] for name in extractor.model.inputs})["y"]


def judge(test: Path, path: Path) -> tuple[str, str]:
    """The verdict, and its reason."""
    model = onnx.load(test / "model.onnx")
    graph = model.graph
    if not all(port.type.HasField("tensor_type") for port in (*graph.input, *graph.output)):
        return "not run", "an input or an output is a sequence or optional"
    inputs, outputs = (
        [onnx.load_tensor(str(test / "test_data_set_0" / f"{side}_{i}.pb")) for i in range(count)]
        for side, count in (("input", len(graph.input)), ("output", len(graph.output)))
    )
    verdict = None
    for count in sorted({len(inputs), min(len(inputs), 1), 0}, reverse=True):
        changed, feeds = feeding(model, inputs, count)
        onnx.save(changed, path)
        refusals = []
        for port, wanted in zip(graph.output, outputs, strict=True):
            try:
                found = run(path, feeds, port.name)
            except REFUSALS as error:
                refusals.append(str(error))
                continue
            if not matches(found, wanted):
                return "wrong", f"{port.name}, with {count} inputs fed"
        if not refusals:
            verdict = "right", ""
        elif verdict is None or verdict[0] == "refused":
            verdict = "refused", refusals[0]
    assert verdict is not None
    return verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="such as 'test_gru*'")
    parser.add_argument("-v", action="store_true", help="also list the refusals")
    arguments = parser.parse_args()
    # Each load would repeat its refusals as a note.
    logging.getLogger("layertap").setLevel(logging.ERROR)
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as folder:
        for test in sorted(TESTS.iterdir()):
            if not any(fnmatch.fnmatch(test.name, pattern) for pattern in arguments.patterns):
                continue
            verdict, reason = judge(test, Path(folder, "model.onnx"))
            counts[verdict] += 1
            if verdict == "wrong" or (arguments.v and verdict != "right"):
                print(f"{test.name}: {verdict}: {' '.join(reason.split())}", flush=True)
    print(f"onnx {onnx.__version__}:", ", ".join(f"{n} {name}" for name, n in counts.most_common()))
    sys.exit(1 if counts["wrong"] or not counts else 0)


if __name__ == "__main__":
    main()
