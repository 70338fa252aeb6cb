"""Seeded weights and sampled taps. tests/models/parity.cc repeats these formulas."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from safetensors.torch import save_file

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "models" / "data"
PHOTOS = ("cat.png", "rocket.jpg")
NOISE_PERIOD = 4099
SAMPLE_STRIDE = 1000003

Taps = dict[str, torch.Tensor]


def fnv1a(text: str) -> int:
    value = 2166136261
    for byte in text.encode():
        value = (value ^ byte) * 16777619 % 2**32
    return value


def noise(name: str, shape: Sequence[int], centre: float, reach: float) -> torch.Tensor:
    """Numbers within `reach` of `centre` that depend only on the name, and repeat."""
    state, period = fnv1a(name), []
    for _ in range(min(NOISE_PERIOD, math.prod(shape))):
        state = (state * 1664525 + 1013904223) % 2**32
        period.append(centre + reach * (state / 2**31 - 1))
    return torch.from_numpy(np.resize(np.array(period, np.float32), shape))


def waves(shape: Sequence[int]) -> torch.Tensor:
    """An input from -2 to 2 that tests/models/support.py makes too."""
    return (torch.arange(math.prod(shape)) * 7919 % 257 / 64 - 2).reshape(tuple(shape))


def seed_weights(model: torch.nn.Module) -> None:
    """Replaces every weight, so that no norm, bias or layer scale is left trivial."""
    for name, weight in model.state_dict().items():
        if not weight.is_floating_point():
            continue
        if re.search("pos_embed|position|token", name):
            centre, reach = 0.0, 0.5
        elif weight.dim() > 1:
            centre, reach = 0.0, math.sqrt(3 / weight[0].numel())
        elif re.search("(weight|_var|gamma|lambda1)$", name):
            centre, reach = 1.0, 0.5
        else:
            centre, reach = 0.0, 0.25
        weight.copy_(noise(name, weight.shape, centre, reach))


@dataclass
class Subject:
    """A model in its own library."""

    model: torch.nn.Module
    preprocess: Callable[[Image.Image], torch.Tensor]
    # The taps to check at both sizes, from the input and from what each module returned.
    named_taps: Callable[[torch.Tensor, Taps], Taps]
    # (pattern, replacement) pairs that turn a module's path into its tap. "" leaves it out.
    renames: list[tuple[str, str]] = field(default_factory=list)


def trace(subject: Subject, images: torch.Tensor) -> tuple[Taps, Taps]:
    """Returns the named taps, and what each module that computes something first returned."""
    seen: Taps = {}

    def remember(name: str) -> Callable[..., None]:
        def hook(_module: Any, _inputs: Any, output: Any) -> None:
            output = output[0] if isinstance(output, tuple) else output
            # A later in-place ReLU or sum would overwrite it.
            if isinstance(output, torch.Tensor):
                seen.setdefault(name, output.clone())

        return hook

    modules = dict(subject.model.named_modules())
    hooks = [m.register_forward_hook(remember(name)) for name, m in modules.items() if name]
    named = subject.named_taps(images, seen)
    for handle in hooks:
        handle.remove()
    by_tap: Taps = {}
    for name, value in seen.items():
        if isinstance(modules[name], torch.nn.Identity | torch.nn.Dropout):
            continue
        for pattern, replacement in subject.renames:
            name = re.sub(pattern, replacement, name)
        if name:
            by_tap[name] = value
    return named, by_tap


def samples(group: str, taps: Taps, count: int) -> Taps:
    """Up to `count` elements of each tap, under the key "GROUP|TAP|SHAPE"."""
    sampled = {}
    for name, value in taps.items():
        flat = value.flatten()
        picks = torch.arange(min(count, len(flat))) * SAMPLE_STRIDE % len(flat)
        sampled[f"{group}|{name}|{list(value.shape)}"] = flat[picks]
    return sampled


def write_references(
    name: str, subject: Subject, other_size: tuple[int, int], module_pattern: str = ""
) -> None:
    """Runs the photos at the model's own size, and noise at `other_size`.

    A large model has a `module_pattern`, which selects the modules to keep.
    """
    subject.model.eval()
    photos = [Image.open(ROOT / "examples" / "photos" / photo).convert("RGB") for photo in PHOTOS]
    images = torch.stack([subject.preprocess(photo) for photo in photos])
    named, modules = trace(subject, images)
    other, _ = trace(subject, noise("images", (2, 3, *other_size), 0, 2))
    modules = {tap: value for tap, value in modules.items() if re.match(module_pattern, tap)}
    # A few values of a wide, sparse map are a poor estimate of its norm.
    count, module_count = (512, 512) if module_pattern else (256, 32)
    (DATA / "references").mkdir(parents=True, exist_ok=True)
    save_file(
        samples("photos", {"images": images} | named, count)
        | samples("modules", modules, module_count)
        | samples("resized", other, count),
        DATA / "references" / f"{name}.safetensors",
    )
    print(f"{name}: {len(named)} named taps, {len(modules)} modules", flush=True)
