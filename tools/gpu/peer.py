"""peer.py MODEL cuda|cpu f16|f32 BATCH SECONDS: PyTorch's images per second, eager and compiled.

The model is torchvision's, with seeded weights, up to its embedding. Its input is normalised and on
the device already, and its output stays there, all of which favours PyTorch.
"""

import os
import sys
import time
from collections.abc import Callable

# Lets the compiler fold batch norms and weights. It is read when torch is imported.
os.environ["TORCHINDUCTOR_FREEZING"] = "1"

import torch  # noqa: E402
import torchvision  # noqa: E402


def rate(
    run: Callable[[torch.Tensor], torch.Tensor], images: torch.Tensor, seconds: float
) -> float:
    def finish(batches: int) -> None:
        outputs = [run(images) for _ in range(batches)]
        outputs[-1].cpu()

    batches = 10 if images.is_cuda else 1
    finish(batches)
    start = time.perf_counter()
    done = 0
    while time.perf_counter() - start < seconds:
        finish(batches)
        done += batches * len(images)
    return done / (time.perf_counter() - start)


def main() -> None:
    name, device, precision, batch, seconds = sys.argv[1:]
    dtype = torch.float16 if precision == "f16" else torch.float32
    torch.manual_seed(1)
    torch.backends.cudnn.benchmark = True
    model = torchvision.models.get_model(name).eval()
    setattr(model, "fc" if name == "resnet50" else "heads", torch.nn.Identity())
    model = model.to(device, dtype, memory_format=torch.channels_last)
    images = torch.randn(int(batch), 3, 224, 224).to(
        device, dtype, memory_format=torch.channels_last
    )
    with torch.no_grad():
        print(
            "images/s:",
            *(rate(run, images, float(seconds)) for run in [model, torch.compile(model)]),
        )


if __name__ == "__main__":
    main()
