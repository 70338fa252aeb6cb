"""PyTorch's images per second, eager and compiled, and then the time of each of its kernels.

The input is normalised and on the device already, and the output stays there.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path

# Lets the compiler fold batch norms and weights. It is read when torch is imported.
os.environ["TORCHINDUCTOR_FREEZING"] = "1"

import torch  # noqa: E402
from torch.autograd import DeviceType  # noqa: E402
from torch.profiler import ProfilerActivity, profile  # noqa: E402

from tools.gpu.records import record  # noqa: E402
from tools.gpu.steps.torch_model import load  # noqa: E402

Network = Callable[[torch.Tensor], torch.Tensor]


def finish(network: Network, images: torch.Tensor, batches: int) -> None:
    outputs = [network(images) for _ in range(batches)]
    outputs[-1][0].cpu()


def rate(network: Network, images: torch.Tensor, seconds: float, batches: int) -> float:
    finish(network, images, batches)
    start = time.perf_counter()
    done = 0
    while done == 0 or time.perf_counter() - start < seconds:
        finish(network, images, batches)
        done += batches * len(images)
    return done / (time.perf_counter() - start)


def record_kernels(what: str, network: Network, images: torch.Tensor, batches: int) -> None:
    activities = [ProfilerActivity.CPU] + [ProfilerActivity.CUDA] * images.is_cuda
    with profile(activities=activities) as profiler:
        finish(network, images, batches)
    place = DeviceType.CUDA if images.is_cuda else DeviceType.CPU
    events = [event for event in profiler.key_averages() if event.device_type == place]
    if not events:
        raise RuntimeError("the profiler saw no kernel")
    for event in events:
        micro = event.self_device_time_total if images.is_cuda else event.self_cpu_time_total
        times = {"launches": event.count / batches, "seconds": micro / batches / 1e6}
        record("kernel", what=what, kernel=event.key[:300], **times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--seconds", type=float, required=True)
    arguments = parser.parse_args()
    model, dtype = load(arguments.model, arguments.device)
    images = torch.randn(arguments.batch, *model.pretrained_cfg["input_size"])
    images = images.to(arguments.device, dtype, memory_format=torch.channels_last)
    batches = 20 if images.is_cuda else 1
    # A rehearsal only traces, since generating code for the CPU takes a minute.
    compiled = torch.compile(model, backend="inductor" if images.is_cuda else "eager")
    networks = {"eager": model, "compiled": compiled}
    with torch.no_grad():
        for what, network in networks.items():
            record("rate", what=what, per_second=rate(network, images, arguments.seconds, batches))
        # Last, since a profiler that has once been started slows later launches.
        for what, network in networks.items():
            record_kernels(what, network, images, batches)


if __name__ == "__main__":
    main()
