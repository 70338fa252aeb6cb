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


def timm_preprocessing(c: dict[str, Any]) -> str:
    crop, squash = c["input_size"][1], c["crop_mode"] == "squash"
    resize = int(crop / c["crop_pct"])
    return preprocessing(crop, resize, squash, c["interpolation"], c["mean"], c["std"])


def write_timm_tags() -> None:
    colours = {0.485: "kImageNet", 0.5: "kHalf", 0.48145466: "kClip"}
    groups, lines = collections.defaultdict(list), []
    for name in filter(re.compile(TIMM_NAMES).fullmatch, timm.list_models()):
        known = timm.models._registry._model_default_cfgs[name]
        for tag in known.tags:
            release = f"{name}.{tag}" if tag else name
            c = timm.data.resolve_data_config(pretrained_cfg=known.cfgs[tag].to_dict())
            lines.append(f"{release} {timm_preprocessing(c)}\n")
            fit = {"center": "kCrop", "squash": "kStretch"}[c["crop_mode"]]
            row = (
                f"{c['input_size'][1]}, {c['crop_pct']:g}, Colours::{colours[c['mean'][0]]}, "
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
