"""What a user would write with timm and Pillow: FOLDER OUTPUT.npy [--preprocess-only]."""

import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image


def main() -> None:
    model = timm.create_model("hf-hub:timm/resnet50.a1_in1k", pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    paths = sorted(Path(sys.argv[1]).iterdir())
    if "--preprocess-only" in sys.argv:
        start = time.perf_counter()
        for path in paths:
            transform(Image.open(path).convert("RGB"))
        print(time.perf_counter() - start)
        return
    features = []
    with torch.inference_mode():
        for first in range(0, len(paths), 16):
            images = [Image.open(path).convert("RGB") for path in paths[first : first + 16]]
            features.append(model(torch.stack([transform(image) for image in images])).numpy())
    np.save(sys.argv[2], np.concatenate(features))


if __name__ == "__main__":
    main()
