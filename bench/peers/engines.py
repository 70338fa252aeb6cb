"""Each peer, set up as well as we know how, as a function from a batch to its features."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import torch

Features = list[np.ndarray]
Engine = Callable[[], Features]
# A peer may have several settings. The fastest one stands for it.
Settings = Iterator[tuple[str, Engine]]


@dataclass(frozen=True)
class Task:
    """What every engine is given."""

    model: torch.nn.Module
    batch: torch.Tensor
    # "f32" or "bf16"
    precision: str
    threads: int
    work: Path


def in_torch(model: Callable[..., tuple[torch.Tensor, ...]], batch: torch.Tensor) -> Features:
    with torch.no_grad():
        return [value.float().numpy() for value in model(batch)]


def converted(task: Task, layout: torch.memory_format) -> tuple[torch.nn.Module, torch.Tensor]:
    dtype = torch.bfloat16 if task.precision == "bf16" else torch.float32
    # A copy of an extractor starts in training mode.
    model = copy.deepcopy(task.model).eval().to(dtype=dtype, memory_format=layout)
    return model, task.batch.to(dtype).contiguous(memory_format=layout)


def eager(task: Task) -> Settings:
    yield "contiguous", partial(in_torch, *converted(task, torch.contiguous_format))
    yield "channels-last", partial(in_torch, *converted(task, torch.channels_last))


def compiled(task: Task) -> Settings:
    torch.compiler.reset()
    model, batch = converted(task, torch.channels_last)
    yield "frozen, channels-last", partial(in_torch, torch.compile(model, dynamic=False), batch)


def exported(task: Task, rows: int) -> str:
    path = task.work / f"batch{rows}.onnx"
    if not path.exists():
        inputs = (task.batch[:rows],)
        torch.onnx.export(task.model, inputs, path, input_names=["images"], dynamo=False)
    return str(path)


def joined(rows: Iterable[Features]) -> Features:
    return [np.concatenate(tap) for tap in zip(*rows, strict=True)]


def onnx_runtime(task: Task) -> Settings:
    # It has no bf16 kernels for x86.
    if task.precision != "f32":
        return
    import onnxruntime

    onnxruntime.disable_telemetry_events()

    def session_for(rows: int, threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        providers = ["CPUExecutionProvider"]
        return onnxruntime.InferenceSession(exported(task, rows), options, providers=providers)

    images = task.batch.numpy()
    whole = session_for(len(images), task.threads)
    yield "threads inside each op", partial(whole.run, None, {"images": images})
    if len(images) == 1:
        return

    single = session_for(1, 1)
    pool = ThreadPoolExecutor(task.threads)

    def on_each_core() -> Features:
        return joined(pool.map(lambda image: single.run(None, {"images": image[None]}), images))

    yield "one image on each core", on_each_core


def openvino(task: Task) -> Settings:
    # With its telemetry package hidden, OpenVINO uses a stand-in that sends nothing.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino as ov

    def compile_for(rows: int, mode: str) -> ov.CompiledModel:
        settings = {
            "INFERENCE_PRECISION_HINT": task.precision,
            "INFERENCE_NUM_THREADS": task.threads,
        }
        settings["PERFORMANCE_HINT"] = mode
        return ov.Core().compile_model(exported(task, rows), "CPU", settings)

    images = task.batch.numpy()
    request = compile_for(len(images), "LATENCY").create_infer_request()
    yield "latency mode", lambda: list(request.infer(images, share_inputs=True).values())
    if len(images) == 1:
        return

    # Throughput mode runs one image in each of several streams.
    queue = ov.AsyncInferQueue(compile_for(1, "THROUGHPUT"))
    rows: dict[int, Features] = {}
    queue.set_callback(lambda done, row: rows.update({row: list(done.results.values())}))

    def in_streams() -> Features:
        for row in range(len(images)):
            queue.start_async(images[row : row + 1], row, share_inputs=True)
        queue.wait_all()
        return joined(rows[row] for row in sorted(rows))

    yield "throughput mode", in_streams


PEERS = {
    "eager": ("PyTorch eager", eager),
    "compile": ("torch.compile", compiled),
    "onnxruntime": ("ONNX Runtime", onnx_runtime),
    "openvino": ("OpenVINO", openvino),
}
