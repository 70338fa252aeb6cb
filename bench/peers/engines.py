"""Each peer, set up as well as we know how, as a function from a batch to its features."""

import copy
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

Features = list[np.ndarray]
Engine = Callable[[], Features]
# A peer may have several settings. The fastest one stands for it.
Settings = Iterator[tuple[str, Engine]]


def in_torch(model: Callable[..., tuple[torch.Tensor, ...]], batch: torch.Tensor) -> Features:
    with torch.no_grad():
        return [value.numpy() for value in model(batch)]


def channels_last(model: torch.nn.Module) -> torch.nn.Module:
    # A copy of an extractor starts in training mode.
    return copy.deepcopy(model).eval().to(memory_format=torch.channels_last)


def eager(model: torch.nn.Module, batch: torch.Tensor, _threads: int, _work: Path) -> Settings:
    yield "contiguous", partial(in_torch, model, batch)
    reordered = batch.contiguous(memory_format=torch.channels_last)
    yield "channels-last", partial(in_torch, channels_last(model), reordered)


def compiled(model: torch.nn.Module, batch: torch.Tensor, _threads: int, _work: Path) -> Settings:
    torch.compiler.reset()
    program = torch.compile(channels_last(model), dynamic=False)
    reordered = batch.contiguous(memory_format=torch.channels_last)
    yield "frozen, channels-last", partial(in_torch, program, reordered)


def exported(model: torch.nn.Module, batch: torch.Tensor, work: Path) -> str:
    path = work / f"batch{len(batch)}.onnx"
    if not path.exists():
        torch.onnx.export(model, (batch,), path, input_names=["images"], dynamo=False)
    return str(path)


def onnx_runtime(model: torch.nn.Module, batch: torch.Tensor, threads: int, work: Path) -> Settings:
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = onnxruntime.InferenceSession(
        exported(model, batch, work), options, providers=["CPUExecutionProvider"]
    )
    yield "all optimisations", partial(session.run, None, {"images": batch.numpy()})


def openvino(model: torch.nn.Module, batch: torch.Tensor, threads: int, work: Path) -> Settings:
    # With its telemetry package hidden, OpenVINO uses a stand-in that sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    def compile_for(rows: torch.Tensor, mode: str) -> ov.CompiledModel:
        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads}
        settings["PERFORMANCE_HINT"] = mode
        return ov.Core().compile_model(exported(model, rows, work), "CPU", settings)

    images = batch.numpy()
    request = compile_for(batch, "LATENCY").create_infer_request()
    yield "latency mode", lambda: list(request.infer(images, share_inputs=True).values())
    if len(batch) == 1:
        return

    # Throughput mode runs one image in each of several streams.
    queue = ov.AsyncInferQueue(compile_for(batch[:1], "THROUGHPUT"))
    rows: dict[int, Features] = {}
    queue.set_callback(lambda done, row: rows.update({row: list(done.results.values())}))

    def in_streams() -> Features:
        for row in range(len(images)):
            queue.start_async(images[row : row + 1], row, share_inputs=True)
        queue.wait_all()
        return [np.concatenate(tap) for tap in zip(*map(rows.get, sorted(rows)), strict=True)]

    yield "throughput mode", in_streams


PEERS = {
    "eager": ("PyTorch eager", eager),
    "compile": ("torch.compile", compiled),
    "onnxruntime": ("ONNX Runtime", onnx_runtime),
    "openvino": ("OpenVINO", openvino),
}
