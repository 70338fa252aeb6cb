"""Starting ONNX Runtime and OpenVINO, and quantising a model with their own tools."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization

from bench.peers import files

# With their telemetry package hidden, OpenVINO and NNCF use stand-ins that send nothing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
os.environ["NNCF_CI"] = "1"
import openvino as ov  # noqa: E402

onnxruntime.disable_telemetry_events()

Feed = dict[str, np.ndarray]


def session(path: str, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def compiled(model: ov.Model, precision: str, threads: int, mode: str) -> ov.CompiledModel:
    settings = {"INFERENCE_NUM_THREADS": threads, "PERFORMANCE_HINT": mode}
    if precision != "int8":
        settings["INFERENCE_PRECISION_HINT"] = precision
    return ov.Core().compile_model(model, "CPU", settings)


def in_streams(model: ov.CompiledModel) -> Callable[[list[Any]], list[list[np.ndarray]]]:
    """A function that runs each of its inputs on whichever stream is free."""
    queue = ov.AsyncInferQueue(model)
    outputs: dict[int, list[np.ndarray]] = {}
    queue.set_callback(lambda done, index: outputs.update({index: list(done.results.values())}))

    def run(inputs: list[Any]) -> list[list[np.ndarray]]:
        for index, values in enumerate(inputs):
            queue.start_async(values, index, share_inputs=True)
        queue.wait_all()
        return [outputs[index] for index in range(len(inputs))]

    return run


def quantised_dynamically(path: str) -> str:
    """What ONNX Runtime advises for transformers. Weights of 7 bits cannot saturate in AVX2."""

    def write(target: str) -> None:
        # It cannot infer the types after its own fused ops.
        extra = {"DefaultTensorType": onnx.TensorProto.FLOAT}
        ops = ["MatMul", "Gemm", "Attention"]
        quantization.quantize_dynamic(
            path, target, ops, per_channel=True, reduce_range=True, extra_options=extra
        )

    return files.made(f"dynamic-{Path(path).name}", write)


def quantised_statically(path: str, feeds: Callable[[], list[Feed]]) -> str:
    """What it advises for convolutional networks."""

    class Reader:
        def __init__(self) -> None:
            self.left = iter(feeds())

        def get_next(self) -> Feed | None:
            return next(self.left, None)

    def write(target: str) -> None:
        quantization.quant_pre_process(path, f"{target}.folded", skip_symbolic_shape=True)
        quantization.quantize_static(
            f"{target}.folded",
            target,
            Reader(),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )

    return files.made(f"static-{Path(path).name}", write)


def quantised_by_nncf(path: str, feeds: Callable[[], list[Feed]], is_transformer: bool) -> ov.Model:
    def write(target: str) -> None:
        import nncf

        samples = feeds()
        model = nncf.quantize(
            ov.Core().read_model(path),
            nncf.Dataset(samples),
            subset_size=len(samples),
            model_type=nncf.ModelType.TRANSFORMER if is_transformer else None,
        )
        ov.save_model(model, target, compress_to_fp16=False)

    return ov.Core().read_model(files.made(f"nncf-{Path(path).stem}.xml", write))
