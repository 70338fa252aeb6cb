"""Passes PyTorch's tensors through the Python package on a GPU, and compares with PyTorch's own.

Both libraries are in one process here, as they are for users.
"""

import argparse
import sys
from pathlib import Path

import layertap
import numpy as np
import torch

from tools.gpu.records import cannot_run, record
from tools.gpu.steps.features import worst_error
from tools.gpu.steps.torch_model import load

TAPS = {"e": "@embedding"}
LIMIT = 1e-3
# About a second, in which a call that does not wait for the stream would run ahead of it.
CYCLES = 2_000_000_000


def tensors_on_the_gpu(folder: Path, x: torch.Tensor) -> dict[str, np.ndarray]:
    extractor = layertap.Extractor(folder, TAPS, devices="cuda:0", output_device="cuda:0")

    def embed(images: torch.Tensor) -> torch.Tensor:
        rows = torch.from_dlpack(extractor(images)["e"])
        if not rows.is_cuda:
            sys.exit(f"the output is on {rows.device}")
        return rows

    source = x.cuda()
    given, zeros = torch.zeros_like(source), torch.zeros_like(source)
    results = {"dense": embed(source).clone()}
    results["channels last"] = embed(source.to(memory_format=torch.channels_last)).clone()
    if torch.cuda.device_count() > 1:
        results["from another card"] = embed(source.to("cuda:1")).clone()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(CYCLES)
        given.copy_(source)
        rows = embed(given)
        torch.cuda._sleep(CYCLES)
        results["written late, and read late"] = rows.clone()
        del rows
    # This would reuse the output's memory, if that was freed before the stream has read it.
    embed(zeros)
    torch.cuda.synchronize()
    return {what: rows.cpu().numpy() for what, rows in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, required=True)
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    model, _ = load(arguments.model, "cpu")
    x = torch.randn(5, *model.pretrained_cfg["input_size"])
    with torch.no_grad():
        expected = model(x).numpy()

    def is_right(what: str, rows: np.ndarray) -> bool:
        error = worst_error(rows, expected)
        record("dlpack", what=what, worst_error=error, limit=LIMIT)
        return error <= LIMIT

    extractor = layertap.Extractor(arguments.model, TAPS, devices="cuda:0")
    if not is_right("on the host", extractor(x)["e"]):
        sys.exit("the features of a tensor on the host differ from PyTorch's")
    if arguments.rehearse:
        cannot_run("only tensors on the host were checked: PyTorch cannot use a simulated GPU")
    results = tensors_on_the_gpu(arguments.model, x)
    if wrong := [what for what, rows in results.items() if not is_right(what, rows)]:
        sys.exit("these differ from PyTorch's: " + "; ".join(wrong))


if __name__ == "__main__":
    main()
