"""Writes tests/models/data/layouts: checkpoints as training programs save them.

tools/peer_python -m tools.references.layouts

Each holds very small networks. expected.json has the arguments that load one of them, and what
PyTorch gives for it.
"""

import argparse
import collections
import datetime
import functools
import io
import json
import pickle
import re
import struct
import tarfile
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from safetensors.torch import save_file
from timm.layers import SwiGLUPacked
from timm.models import convnext, vision_transformer

from tools.references.common import DATA, Taps, waves

FOLDER = DATA / "layouts"
VIT = "vit_tiny_patch16_224"
SIZES: dict[str, dict[str, Any]] = {
    "patch": dict(embed_dim=4, depth=1, num_heads=2, patch_size=8, img_size=32),
    "resnet": dict(layers=[1, 1, 1, 1], channels=[3, 4, 5, 6], stem_width=4),
    "convnext": dict(depths=[1, 1, 1, 1], dims=[3, 3, 3, 6]),
}
cases: list[dict[str, Any]] = []


class Settings(dict[str, Any]):
    """As Lightning's AttributeDict and EasyDict."""


class Node:
    """As OmegaConf's nodes, which point back to their parents."""

    def __init__(self, parent: Any = None) -> None:
        self.parent = parent
        self.children = [] if parent else [Node(self), Node(self)]


def sizes_of(name: str) -> dict[str, Any]:
    return next(sizes for part, sizes in SIZES.items() if part in name)


def network(name: str = VIT, **options: Any) -> Any:
    model = timm.create_model(name, **{"num_classes": 0, **sizes_of(name), **options})
    for key, weight in model.state_dict().items():
        if weight.dim() > 1:
            weight.normal_(0, weight[0].numel() ** -0.5)
        elif key.endswith(("weight", "_var", "gamma")):
            weight.uniform_(0.5, 1.5)
        elif weight.is_floating_point():
            weight.uniform_(-0.3, 0.1) if key.endswith("_mean") else weight.uniform_(-0.1, 0.5)
    return model.eval()


def under(prefix: str, model: Any) -> Taps:
    return {prefix + key: value for key, value in model.state_dict().items()}


def renamed(weights: Taps, *renames: tuple[str, str]) -> Taps:
    def rename(key: str) -> str:
        return functools.reduce(lambda text, pair: re.sub(*pair, text), renames, key)

    return {rename(key): value for key, value in weights.items()}


def save(file: str, content: Any, **options: Any) -> None:
    if file.endswith(".safetensors"):
        save_file({key: value.clone() for key, value in content.items()}, FOLDER / file)
    else:
        torch.save(content, FOLDER / file, **options)


def expect(
    file: str, model: Any, *flags: str, name: str = VIT, size: str = "32x32", **options: Any
) -> None:
    shape = (2, model.in_chans, *map(int, size.split("x")))
    values = model.forward_head(model.forward_features(waves(shape)), pre_logits=True)
    assert (values[0] - values[1]).abs().max() > 1e-4, f"{file} ignores its input"
    stated = [f"--model-arg={k}={json.dumps(v)}" for k, v in (sizes_of(name) | options).items()]
    cases.append(
        {
            "name": " ".join([file, *flags]),
            "model": f"timm:{name}",
            "arguments": [*stated, f"--image-size={size}", *flags],
            "shape": shape,
            "embedding": [float(f"{value:.7g}") for value in values.flatten()],
        }
    )


def training_programs() -> None:
    live, ema = network(), network()
    optimizer = torch.optim.Adam([live.cls_token])
    live.cls_token.grad = torch.zeros_like(live.cls_token)
    optimizer.step()
    save(
        "timm.pth.tar",
        {
            "state_dict": live.state_dict(),
            "state_dict_ema": under("module.", ema),
            "optimizer": optimizer.state_dict(),
            "args": argparse.Namespace(output=Path("runs"), mean=np.float32(0.5)),
        },
    )
    expect("timm.pth.tar", ema)
    expect("timm.pth.tar", live, "--weights-key=state_dict")

    save("partial_ema.pth", {"model": live.state_dict(), "model_ema": {"shadow": [torch.ones(1)]}})
    expect("partial_ema.pth", live, "--weights-key=model")

    compiled = renamed(under("net._orig_mod.backbone.", live), (r"blocks\.0", "blocks.0._orig_mod"))
    tagged = torch.nn.Parameter(compiled["net._orig_mod.backbone.cls_token"])
    tagged.frozen = True
    compiled["net._orig_mod.backbone.cls_token"] = tagged
    compiled["net._orig_mod.backbone.pos_embed"].source = "random"
    never_needed = {
        "head.weight": torch.zeros(2, dtype=torch.int8),
        "scales": torch.zeros(2, dtype=torch.float8_e4m3fn),
        "graph": torch.eye(2).to_sparse(),
        "phases": torch.zeros(1, dtype=torch.complex64).conj(),
        "vast": torch.zeros(1).expand(2**30),
    }
    objects = Settings(
        time=datetime.timedelta(1),
        loss=torch.nn.BCEWithLogitsLoss(pos_weight=torch.ones(1)),
        optimizer=functools.partial(torch.optim.Adam, lr=0.1),
        config=Node(),
        method=Path("a").exists,
        queue=collections.deque([1, 2]),
        random=np.random.default_rng(0),
        big=2**4000,
    )
    lightning = {"state_dict": Settings(compiled | never_needed), "hyper_parameters": objects}
    save("lightning.ckpt", lightning, pickle_protocol=4)
    expect("lightning.ckpt", live)
    # A seed for the fuzzer of pickles.
    with zipfile.ZipFile(FOLDER / "lightning.ckpt") as archive:
        (FOLDER / "lightning.pkl").write_bytes(archive.read("lightning/data.pkl"))

    student = under("module.backbone.", live) | {"module.head.mlp.0.weight": torch.ones(2, 4)}
    save("dino.pth", {"student": student, "teacher": under("backbone.", ema)})
    expect("dino.pth", ema, "--weights-key=teacher")
    expect("dino.pth", live, "--weights-key=student.module.backbone.")

    moco = under("module.encoder_q.", live) | under("module.encoder_k.", ema)
    save("moco.safetensors", moco | {"module.queue": torch.zeros(2, dtype=torch.int16)})
    expect("moco.safetensors", live, "--weights-key=encoder_q")
    expect("moco.safetensors", ema, "--weights-key=_k")

    # One network under two names, and a deeper one that does not fit.
    twice = {"model": live.state_dict(), "backbone": live.state_dict()}
    save("distilled.pth", [twice, {"teacher": network(depth=2).state_dict()}])
    expect("distilled.pth", live)

    trunk = {"base_model": {"model": {"trunk": under("_feature_blocks.", live), "heads": {}}}}
    vissl = {
        "classy_state_dict": trunk,
        "loss": objects["loss"],
        "int8": never_needed["head.weight"],
    }
    save("vissl_before_1_6.torch", vissl, _use_new_zipfile_serialization=False)
    expect("vissl_before_1_6.torch", live)

    write_first_format(FOLDER / "first_format.pth", live.state_dict())
    ema.load_state_dict(torch.load(FOLDER / "first_format.pth", weights_only=False))
    expect("first_format.pth", ema)


def write_first_format(path: Path, weights: Taps) -> None:
    """The tar file of PyTorch 0.1, which today's can only read. All tensors share one storage."""
    values = torch.cat([torch.zeros(3), *(weight.flatten() for weight in weights.values())])
    dump = functools.partial(pickle.dumps, protocol=2)
    storages = dump(1) + dump((1, "cpu", torch.FloatStorage)) + struct.pack("<q", len(values))
    storages += values.numpy().tobytes() + dump([(2, 1, 3, len(values) - 3)])
    tensors, offset, keys = dump(len(weights)), 0, {}
    for key, weight in enumerate(weights.values(), 10):
        numbers = [weight.dim(), *weight.shape, *weight.stride(), offset]
        tensors += dump((key, 2, None)) + struct.pack(f"<{len(numbers)}q", *numbers)
        offset += weight.numel()
        keys[id(weight)] = str(key)

    class AsPython2(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return keys.get(id(value))

        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, collections.OrderedDict):
                return collections.OrderedDict, ([list(item) for item in value.items()],)
            return NotImplemented

    main = io.BytesIO()
    AsPython2(main, 2).dump(weights)
    members = {"storages": storages, "tensors": tensors, "pickle": main.getvalue()}
    with tarfile.open(path, "w", format=tarfile.PAX_FORMAT) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size, member.mtime = len(content), 0.5
            archive.addfile(member, io.BytesIO(content))


def other_spellings() -> None:
    """Where timm converts these names itself, it makes the model that gives the expected values."""
    name = "vit_giant_patch14_reg4_dinov2"
    model = network(name, mlp_ratio=4)
    original = renamed(
        model.state_dict(), ("reg_token", "register_tokens"), ("fc1", "w12"), ("fc2", "w3")
    )
    original["cls_token"] = torch.rand(1, 1, 4)
    original["pos_embed"] = torch.rand(1, 17, 4)
    original["mask_token"] = torch.zeros(1, 4)
    model.load_state_dict(vision_transformer.checkpoint_filter_fn(dict(original), model))
    save(
        "dinov2.safetensors", renamed(original, ("^", "teacher.backbone."), ("blocks", "blocks.0"))
    )
    expect("dinov2.safetensors", model, name=name)
    expect("dinov2.safetensors", model, "--weights-key=teacher")

    model = network("deit3_small_patch16_224")
    original = renamed(model.state_dict(), (r"ls(\d)\.gamma", r"gamma_\1"))
    model.load_state_dict(vision_transformer.checkpoint_filter_fn(original, model, True))
    save("deit3.safetensors", original)
    expect("deit3.safetensors", model)

    model = network("convnextv2_atto", num_classes=2)
    original = renamed(
        {k: v.squeeze() if ".fc" in k else v for k, v in model.state_dict().items()},
        ("^stem", "downsample_layers.0"),
        (r"stages\.(\d)\.downsample", r"downsample_layers.\1"),
        (r"\.blocks", ""),
        ("conv_dw", "dwconv"),
        (r"mlp\.fc", "pwconv"),
        (r"mlp\.grn\.weight", "grn.gamma"),
        (r"mlp\.grn\.bias", "grn.beta"),
        (r"head\.norm", "norm"),
        (r"head\.fc", "head"),
    )
    original = {k: v.view(1, 1, 1, -1) if "grn" in k else v for k, v in original.items()}
    model.load_state_dict(convnext.checkpoint_filter_fn(original, model))
    save("convnext.safetensors", original)
    expect("convnext.safetensors", model, name="convnextv2_atto")

    model = network("resnet10t")
    save("simclr.safetensors", under("backbone.", torch.nn.Sequential(*model.children())))
    expect("simclr.safetensors", model, name="resnet10t")

    model = network()
    openmmlab = renamed(
        under("backbone.", model),
        ("embed.proj", "embed.projection"),
        ("blocks", "layers"),
        (r"norm\.", "ln1."),
        ("norm", "ln"),
        ("mlp.fc1", "ffn.layers.0.0"),
        ("mlp.fc2", "ffn.layers.1"),
    )
    save("mmpretrain.safetensors", openmmlab)
    expect("mmpretrain.safetensors", model)


def variants() -> None:
    """The loader is told only the sizes that all of these share."""
    swiglu = dict(mlp_layer=SwiGLUPacked, act_layer="silu", mlp_ratio=5.5)
    shown: dict[str, dict[str, Any]] = {
        "13_channels": dict(in_chans=13, patch_size=2, img_size=8),
        "grey": dict(in_chans=1),
        "layer_scale": dict(init_values=1e-5, qkv_bias=False),
        "fc_norm": dict(global_pool="avg"),
        "swiglu": swiglu | dict(reg_tokens=2),
        "no_embed_class": dict(no_embed_class=True),
        "oblong": dict(img_size=(16, 64)),
        "larger": dict(img_size=48),
    }
    for name, options in shown.items():
        file, model = f"{name}.safetensors", network(**options)
        save(file, model.state_dict())
        if name == "larger":
            model.set_input_size(img_size=(32, 32))
        size = "x".join(map(str, model.patch_embed.img_size))
        patch = model.patch_embed.patch_size[0]
        expect(file, model, size=size, patch_size=patch, img_size=40)
        if name == "oblong":
            expect(file, model, "--model-arg=img_size=(16, 64)", size=size)
        if name == "fc_norm":
            for pool in ("token", "max"):
                model.global_pool = pool
                expect(file, model, f"--model-arg=global_pool={pool}")

    for name, options in {"resnet10t": {}, "convnext_tiny": dict(ls_init_value=None)}.items():
        model = network(name, in_chans=2, **options)
        save(f"{name}.safetensors", model.state_dict())
        expect(f"{name}.safetensors", model, name=name)
        dilated = network(name, in_chans=2, output_stride=8, **options)
        dilated.load_state_dict(model.state_dict())
        expect(f"{name}.safetensors", dilated, "--model-arg=output_stride=8", name=name)


def main() -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    FOLDER.mkdir(exist_ok=True)
    training_programs()
    other_spellings()
    variants()
    (FOLDER / "expected.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
