"""Writes the two models in the hub's layout, and a few pictures of each one's size as raw bytes."""

import argparse
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ImageOps

from tools.gpu.records import record
from tools.gpu.steps.photos import example_photos

# The architecture, and what makes it tiny.
ARCHITECTURES: dict[str, tuple[str, dict[str, Any]]] = {
    "resnet": ("resnet50", {"layers": [1, 1, 1, 1], "channels": [4, 4, 8, 8]}),
    "vit": ("vit_base_patch16_224", {"embed_dim": 16, "depth": 2, "num_heads": 2, "img_size": 32}),
}


def pictures(height: int, width: int) -> np.ndarray:
    """Seven, so that no mistake by a power of two leads to a row with the same picture."""
    photos = example_photos()
    photos += [ImageOps.flip(photo) for photo in photos]
    return np.stack([np.asarray(ImageOps.fit(photo, (width, height))) for photo in photos[:7]])


def write_random(name: str, tiny: bool, folder: Path) -> None:
    # These take seconds to import, and trained models do without them.
    import timm
    import torch
    from safetensors.torch import save_file

    architecture, smaller = ARCHITECTURES[name]
    arguments = smaller if tiny else {}
    side = 32 if tiny else 224
    torch.manual_seed(1)
    model = timm.create_model(architecture, **arguments)
    with torch.no_grad():
        for key, values in model.named_parameters():
            # timm starts these at 0, which would hide a kernel that ignores them.
            if key.endswith("bias"):
                values.normal_(std=0.05)
            elif not values.any():
                values.fill_(0.25)
        # One pass in training mode sets the batch norms' statistics, which keeps values near 1.
        norms = [layer for layer in model.modules() if isinstance(layer, torch.nn.BatchNorm2d)]
        for norm in norms:
            norm.momentum = 1.0
        if norms:
            model(torch.from_numpy(pictures(224, 224)).permute(0, 3, 1, 2) / 64 - 2)
    folder.mkdir()
    save_file(model.state_dict(), folder / "model.safetensors")
    preprocessing = ("interpolation", "crop_pct", "crop_mode", "mean", "std")
    names = ("first_conv", "classifier", "num_classes")
    config = {
        "architecture": architecture,
        "num_classes": model.num_classes,
        "model_args": arguments,
        "pretrained_cfg": {
            "input_size": [3, side, side],
            **{key: model.pretrained_cfg[key] for key in preprocessing + names},
        },
    }
    (folder / "config.json").write_text(json.dumps(config))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--to", type=Path, required=True)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    arguments.to.mkdir()
    for name in ARCHITECTURES:
        folder = arguments.to / name
        trained = bool(arguments.weights) and (arguments.weights / name).is_dir()
        if trained:
            folder.symlink_to(arguments.weights / name)
        else:
            write_random(name, arguments.tiny, folder)
        config = json.loads((folder / "config.json").read_text())
        _, height, width = config["pretrained_cfg"]["input_size"]
        pictures(height, width).tofile(folder.with_suffix(".pixels"))
        record("model", name=name, architecture=config["architecture"], trained=trained)


if __name__ == "__main__":
    main()
