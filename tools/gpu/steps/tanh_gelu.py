"""Times ViT-B's first MLP layer with and without cuBLASLt's GELU epilogue, which PyTorch offers.

That GELU is the tanh form, so Layertap does not use it. It shows the least that a GELU can cost.
"""

from collections.abc import Callable

import torch

from tools.gpu.records import record

RUNS = 200


def seconds(work: Callable[[], torch.Tensor]) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    for event in start, end:
        for _ in range(RUNS):
            work()
        event.record()
    end.synchronize()
    return start.elapsed_time(end) / RUNS / 1e3


def main() -> None:
    shapes = [(3072,), (128 * 197, 768), (3072, 768)]
    bias, x, weight = (torch.randn(shape, device="cuda").half() / 8 for shape in shapes)
    ways = {
        "no GELU": lambda: torch.addmm(bias, x, weight.T),
        "erf GELU as its own pass": lambda: torch.nn.functional.gelu(
            torch.addmm(bias, x, weight.T)
        ),
        "tanh GELU as an epilogue": lambda: torch._addmm_activation(
            bias, x, weight.T, use_gelu=True
        ),
    }
    for what, work in ways.items():
        record("product", what=what, seconds=seconds(work))


if __name__ == "__main__":
    main()
