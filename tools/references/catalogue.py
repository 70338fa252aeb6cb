"""Writes tests/models/data/catalogue.txt: each architecture as its own library builds it.

It also writes the loader's table of timm's tags, and timm_tags.txt, which checks that table.

tools/peer_python -m tools.references.catalogue
"""

import collections
import re
import textwrap
from typing import Any

import timm
import torch
import torchvision

from tools.references.common import DATA, ROOT, fnv1a

TIMM_NAMES = (
    r"(wide_)?resnex?t\d+[cdst]?(_\d+x\d+d|_2)?"
    r"|(vit|deit3?)_(tiny|small|medium|base|large|huge)(_distilled)?_patch\d+_(224|384)"
    r"|vit_[a-z]+_patch14(_reg4)?_dinov2"
    r"|vit_gi(ant|gantic)_patch14_224"
    r"|vit_\w+_(clip(_quickgelu)?|siglip(_gap)?)_\d+"
    r"|vit_\w+_dinov3(_qkvb)?"
    r"|(tf_)?efficientnet(_b\d|_l2|_lite\d|v2_(b\d|s|m|l|xl|rw_[tsm]))"
    r"|mobilenetv2_\d+d?|(tf_)?mobilenetv3_(rw|(large|small)(_minimal)?_\d+d?)"
    r"|convnext(v2)?_[a-z]+(_hnf|_ols|_mlp)?"
)
TORCHVISION_NAMES = ["*resne*", "vit_*", "efficientnet_*", "mobilenet_*"]
# By their mean and std.
COLOURS = {
    (0.485, 0.456, 0.406, 0.229, 0.224, 0.225): "kImageNet",
    (0.5,) * 6: "kHalf",
    (0.48145466, 0.4578275, 0.40821073, 0.26862954, 0.26130258, 0.27577711): "kClip",
    (0, 0, 0, 1, 1, 1): "kPlain",
    (0.430, 0.411, 0.296, 0.213, 0.156, 0.143): "kSatellite",
}


def describe(model: torch.nn.Module) -> str:
    """A checksum of the weights' names and shapes, and what those cannot show."""
    weights = {k: v for k, v in model.state_dict().items() if v.is_floating_point()}
    checksum = sum(fnv1a(f"{name}{list(value.shape)}") for name, value in weights.items()) % 2**32
    heads = max(getattr(module, "num_heads", 0) for module in model.modules())
    norms = torch.nn.LayerNorm | torch.nn.BatchNorm2d
    (epsilon,) = {module.eps for module in model.modules() if isinstance(module, norms)}
    kinds = {type(module).__name__ for module in model.modules()}
    gelu = "quick" if "QuickGELU" in kinds else "tanh" if "GELUTanh" in kinds else ""
    text = f"weights={len(weights)} checksum={checksum} heads={heads} epsilon={epsilon:g}"
    return f"{text} gelu={gelu}" if gelu else text


def preprocessing(crop: int, resize: int, stretch: bool, mode: Any, mean: Any, std: Any) -> str:
    fit = "stretch" if stretch else "crop"
    return f"{fit}={crop} resize={resize} {mode} mean={float(mean[0]):g} std={float(std[2]):g}"


def timm_preprocessing(c: dict[str, Any]) -> str:
    crop, squash = c["input_size"][1], c["crop_mode"] == "squash"
    resize = int(crop / c["crop_pct"])
    return preprocessing(crop, resize, squash, c["interpolation"], c["mean"], c["std"])


def write_timm_tags() -> None:
    groups, lines = collections.defaultdict(list), []
    for name in filter(re.compile(TIMM_NAMES).fullmatch, timm.list_models()):
        known = timm.models._registry._model_default_cfgs[name]
        for tag in known.tags:
            release = f"{name}.{tag}" if tag else name
            c = timm.data.resolve_data_config(pretrained_cfg=known.cfgs[tag].to_dict())
            lines.append(f"{release} {timm_preprocessing(c)}\n")
            stretch = "kStretch" if c["crop_pct"] == 1 else "kStretchCrop"
            fit = {"center": "kCrop", "squash": stretch}[c["crop_mode"]]
            colours = COLOURS[(*c["mean"], *c["std"])]
            row = (
                f"{c['input_size'][1]}, {c['crop_pct']:g}, Colours::{colours}, "
                f"Preprocessing::Interpolation::k{c['interpolation'].title()}, "
                f"Preprocessing::Fit::{fit}"
            )
            groups[row].append(("*" if tag == known.default_with_tag[0] else "") + release)
    (DATA / "timm_tags.txt").write_text("".join(lines))
    table = "// Written by tools/references/catalogue.py. Rows of Releases in families/family.h.\n"
    table += "// clang-format off\n"
    for row, releases in sorted(groups.items()):
        names = textwrap.wrap(" ".join(releases), 94, drop_whitespace=False)
        table += "{" + "\n ".join(f'"{part}"' for part in names) + f",\n {row}}},\n"
    (ROOT / "models/libraries/timm_releases.inc").write_text(table)


def main() -> None:
    write_timm_tags()
    lines = []
    torch.set_default_device("meta")
    for name in timm.list_models():
        if re.fullmatch(TIMM_NAMES, name):
            model = timm.create_model(name, num_classes=1000)
            inputs = timm_preprocessing(timm.data.resolve_model_data_config(model))
            lines.append(f"timm:{name} {describe(model)} {inputs}")
    for name in torchvision.models.list_models(torchvision.models, include=TORCHVISION_NAMES):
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
