"""Each peer, set up as well as we know how, as a function from a batch to its features."""

import copy
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from bench.peers import files, runtimes
from bench.peers.subjects import Pooled, Subject

Features = list[np.ndarray]
# It takes a batch of the task's number of rows.
Engine = Callable[[np.ndarray], Features]
# A peer may have several settings. The fastest one stands for it.
Settings = Iterator[tuple[str, Engine]]


@dataclass(frozen=True)
class Task:
    """What every engine is given."""

    subject: Subject
    model: Pooled
    # "f32", "bf16" or "int8"
    precision: str
    threads: int
    rows: int


def in_torch(task: Task, layout: torch.memory_format, compiled: bool = False) -> Engine:
    dtype = torch.bfloat16 if task.precision == "bf16" else torch.float32
    # A copy of an extractor starts in training mode.
    model = copy.deepcopy(task.model).eval().to(dtype=dtype, memory_format=layout)
    run = torch.compile(model, dynamic=False) if compiled else model

    def engine(images: np.ndarray) -> Features:
        with torch.no_grad():
            batch = torch.from_numpy(images).to(dtype, memory_format=layout)
            return [value.float().numpy() for value in run(batch)]

    return engine


def eager(task: Task) -> Settings:
    if task.precision != "int8":
        yield "contiguous", in_torch(task, torch.contiguous_format)
        yield "channels-last", in_torch(task, torch.channels_last)


def compiled(task: Task) -> Settings:
    if task.precision != "int8":
        torch.compiler.reset()
        yield "frozen, channels-last", in_torch(task, torch.channels_last, compiled=True)


def exported(task: Task, rows: int) -> str:
    model = task.model
    names = [f"out{index}" for index in range(len(task.subject.taps) + model.with_patches)]

    def write(path: str) -> None:
        inputs = (torch.zeros(rows, 3, 224, 224),)
        torch.onnx.export(
            model, inputs, path, input_names=["images"], output_names=names, dynamo=False
        )

    stem = task.subject.source.rpartition("/")[2]
    return files.made(f"{stem}-{len(names)}-outputs-{rows}-rows.onnx", write)


def calibration(task: Task, rows: int) -> list[dict[str, np.ndarray]]:
    """Other crops of the photos that accuracy is measured on, which favours the peers."""
    return [{"images": batch.numpy()} for batch in task.subject.photos(seed=1)[:16].split(rows)]


def is_transformer(task: Task) -> bool:
    return any(isinstance(module, torch.nn.LayerNorm) for module in task.model.modules())


def joined(rows: Iterable[Features]) -> Features:
    return [np.concatenate(tap) for tap in zip(*rows, strict=True)]


def onnx_runtime(task: Task) -> Settings:
    # It has no bf16 kernels for x86.
    if task.precision == "bf16":
        return

    def file_for(rows: int) -> str:
        if task.precision == "f32":
            return exported(task, rows)
        if is_transformer(task):
            return runtimes.quantised_dynamically(exported(task, rows))
        return runtimes.quantised_statically(exported(task, rows), partial(calibration, task, rows))

    whole = runtimes.session(file_for(task.rows), task.threads)
    yield "threads inside each op", lambda images: whole.run(None, {"images": images})
    if task.rows == 1:
        return

    single = runtimes.session(file_for(1), 1)
    pool = ThreadPoolExecutor(task.threads)

    def on_each_core(images: np.ndarray) -> Features:
        return joined(pool.map(lambda image: single.run(None, {"images": image[None]}), images))

    yield "one image on each core", on_each_core


def openvino(task: Task) -> Settings:
    def compile_for(rows: int, mode: str) -> runtimes.ov.CompiledModel:
        if task.precision != "int8":
            model = runtimes.ov.Core().read_model(exported(task, rows))
        else:
            feeds = partial(calibration, task, rows)
            model = runtimes.quantised_by_nncf(exported(task, rows), feeds, is_transformer(task))
        return runtimes.compiled(model, task.precision, task.threads, mode)

    request = compile_for(task.rows, "LATENCY").create_infer_request()
    yield "latency mode", lambda images: list(request.infer(images, share_inputs=True).values())
    if task.rows == 1:
        return

    # Throughput mode runs one image in each of several streams.
    run = runtimes.in_streams(compile_for(1, "THROUGHPUT"))
    yield "throughput mode", lambda images: joined(run([image[None] for image in images]))


PEERS = {
    "eager": ("PyTorch eager", eager),
    "compile": ("torch.compile", compiled),
    "onnxruntime": ("ONNX Runtime", onnx_runtime),
    "openvino": ("OpenVINO", openvino),
}
