"""Times the usual PyTorch script on the photos, and compares Layertap's features with its own."""

import argparse
import os
import sys
import time
from pathlib import Path

# The imports count, as Layertap's start does.
START = time.perf_counter()

import numpy as np  # noqa: E402
import timm.data  # noqa: E402
import torch  # noqa: E402
import torchvision  # noqa: E402

from tools.gpu.records import record  # noqa: E402
from tools.gpu.steps.features import F16_LIMIT, embeddings, worst_error  # noqa: E402
from tools.gpu.steps.torch_model import load  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "photos", "against"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--device", choices=["cuda", "cpu"], required=True)
    parser.add_argument("--batch", type=int, required=True)
    arguments = parser.parse_args()
    model, dtype = load(arguments.model, arguments.device)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    loader = torch.utils.data.DataLoader(
        torchvision.datasets.ImageFolder(arguments.photos, transform),
        batch_size=arguments.batch,
        num_workers=len(os.sched_getaffinity(0)),
        pin_memory=arguments.device == "cuda",
    )
    loop = time.perf_counter()
    with torch.inference_mode():
        batches = [
            model(
                images.to(arguments.device, non_blocking=True).to(
                    dtype, memory_format=torch.channels_last
                )
            )
            for images, _ in loader
        ]
        rows = torch.cat(batches).float().cpu().numpy()
    looped = time.perf_counter()
    np.save(arguments.against.with_suffix(".npy"), rows)
    for what, seconds in (
        ("loop alone", looped - loop),
        ("whole process", time.perf_counter() - START),
    ):
        record("rate", what=what, per_second=len(rows) / seconds, seconds=seconds)

    if not (arguments.against / "embedding.npy").exists():
        print("Layertap's job left no features to compare")
        return
    error = worst_error(embeddings(arguments.against), rows)
    record("agreement", worst_error=error, limit=F16_LIMIT)
    if not error <= F16_LIMIT:
        sys.exit(f"a row of Layertap's is off by {error:.2g}")


if __name__ == "__main__":
    main()
