"""Writes tests/models/data/catalogue.txt: each architecture as its own library builds it.

tools/peer_python -m tools.references.catalogue
"""

import re
from typing import Any

import timm
import torch
import torchvision

from tools.references.common import DATA, fnv1a

TIMM_NAMES = (
    r"(wide_)?resnex?t\d+[cdst]?(_\d+x\d+d|_2)?"
    r"|(vit|deit3?)_(tiny|small|medium|base|large|huge)(_distilled)?_patch\d+_(224|384)"
    r"|vit_[a-z]+_patch14(_reg4)?_dinov2"
    r"|convnext(v2)?_[a-z]+(_hnf|_ols|_mlp)?"
)


def describe(model: torch.nn.Module) -> str:
    """A checksum of the weights' names and shapes, and what those cannot show."""
    weights = {k: v for k, v in model.state_dict().items() if v.is_floating_point()}
    checksum = sum(fnv1a(f"{name}{list(value.shape)}") for name, value in weights.items()) % 2**32
    heads = max(getattr(module, "num_heads", 0) for module in model.modules())
    (epsilon,) = {m.eps for m in model.modules() if isinstance(m, torch.nn.LayerNorm)} or {0}
    return f"weights={len(weights)} checksum={checksum} heads={heads} epsilon={epsilon:g}"


def preprocessing(crop: int, resize: int, stretch: bool, mode: Any, mean: Any, std: Any) -> str:
    fit = "stretch" if stretch else "crop"
    return f"{fit}={crop} resize={resize} {mode} mean={float(mean[0]):g} std={float(std[2]):g}"


def main() -> None:
    lines = []
    torch.set_default_device("meta")
    for name in timm.list_models():
        if re.fullmatch(TIMM_NAMES, name):
            model = timm.create_model(name, num_classes=1000)
            c = timm.data.resolve_model_data_config(model)
            crop, squash = c["input_size"][1], c["crop_mode"] == "squash"
            resize = int(crop / c["crop_pct"])
            inputs = preprocessing(crop, resize, squash, c["interpolation"], c["mean"], c["std"])
            lines.append(f"timm:{name} {describe(model)} {inputs}")
    for name in torchvision.models.list_models(torchvision.models, include=["*resne*", "vit_*"]):
        releases = torchvision.models.get_model_weights(name)
        for tag, release in releases.__members__.items():
            t = release.transforms()
            crop, resize = t.crop_size[0], t.resize_size[0]
            size = {"image_size": crop} if name.startswith("vit") else {}
            model = torchvision.models.get_model(name, **size)
            inputs = preprocessing(crop, resize, False, t.interpolation.value, t.mean, t.std)
            spec = name if tag == "DEFAULT" else f"{name}.{tag}"
            lines.append(f"torchvision:{spec} {describe(model)} {inputs}")
    (DATA / "catalogue.txt").write_text("".join(f"{line}\n" for line in lines))


if __name__ == "__main__":
    main()
