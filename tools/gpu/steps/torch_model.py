"""The peers' model: the same weights as Layertap's, up to the embedding."""

from pathlib import Path

import timm
import torch


def load(folder: Path, device: str) -> tuple[torch.nn.Module, torch.dtype]:
    """In f16 and channels-last on a GPU, which is PyTorch's fastest, and in f32 on the CPU."""
    torch.backends.cudnn.benchmark = True
    dtype = torch.float16 if device == "cuda" else torch.float32
    model = timm.create_model(f"local-dir:{folder}", pretrained=True, num_classes=0).eval()
    return model.to(device, dtype, memory_format=torch.channels_last), dtype
