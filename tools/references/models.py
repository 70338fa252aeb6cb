"""Writes the tiny checkpoints and the reference taps in tests/models/data.

tools/peer_python -m tools.references.models [CASE...]
"""

import shutil
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import timm
import torch
import torchvision
import transformers as hf
from timm.models._hub import save_for_hf
from torchvision.models.vision_transformer import interpolate_embeddings

from tools.references.common import DATA, seed_weights, write_references
from tools.references.subjects import (
    timm_subject,
    torchvision_positions,
    torchvision_subject,
    transformers_subject,
)

# For a grid of 4x4 patches of 8 pixels, this shrinks one axis and enlarges the other.
TINY_VIT_SIZE = (24, 56)
# Its maps have odd sizes.
TINY_CNN_SIZE = (72, 100)
# Of a large model, only the modules outside the blocks and in a few of them are kept.
FEW_MODULES = r"\D*$|(conv|bn|act)1$|layer\d$|layer2\.0|.*(layer[._]5|stages\.1\.layers\.0)\b"


def new_folder(name: str) -> str:
    folder = DATA / "tiny" / name
    shutil.rmtree(folder, ignore_errors=True)
    return str(folder)


def published(hub_id: str, size: tuple[int, int], name: str) -> None:
    if hub_id.startswith("timm/"):
        subject = timm_subject(timm.create_model(f"hf-hub:{hub_id}", pretrained=True))
    else:
        subject = transformers_subject(hub_id)
    write_references(name, subject, size, FEW_MODULES)


def tiny_timm(
    architecture: str, arguments: dict[str, Any], name: str, safe: bool = True, **overlay: Any
) -> None:
    is_vit = "patch" in architecture
    side = 32 if is_vit else 64
    if is_vit:
        arguments = dict(embed_dim=16, depth=2, num_heads=2, patch_size=8, img_size=32) | arguments
    arguments = {"num_classes": 5} | arguments
    overlay["input_size"] = (3, side, side)
    model = timm.create_model(architecture, pretrained_cfg_overlay=overlay, **arguments)
    seed_weights(model)
    folder = new_folder(name)
    save_for_hf(model, folder, model_args=arguments, safe_serialization=safe)
    loaded = timm.create_model(f"local-dir:{folder}", pretrained=True)
    write_references(name, timm_subject(loaded), TINY_VIT_SIZE if is_vit else TINY_CNN_SIZE)


def tiny_transformers(
    make: Callable[[], Any],
    processor: Any,
    name: str,
    dtype: torch.dtype = torch.float32,
    **saving: Any,
) -> None:
    model = make()
    seed_weights(model)
    folder = new_folder(name)
    model.to(dtype).save_pretrained(folder, **saving)
    processor.save_pretrained(folder)
    size = TINY_CNN_SIZE if model.config.model_type == "resnet" else TINY_VIT_SIZE
    write_references(name, transformers_subject(folder), size)


def seeded_torchvision(architecture: str, size: tuple[int, int], name: str) -> None:
    """torchvision's sizes are fixed, so the test makes these weights from their names."""
    model = torchvision.models.get_model(architecture)
    seed_weights(model)
    if architecture.startswith("vit"):
        own = interpolate_embeddings(96, 16, model.state_dict())["encoder.pos_embedding"]
        torch.testing.assert_close(torchvision_positions(model, (6, 6)), own)
    preprocess = torchvision.models.get_model_weights(architecture).DEFAULT.transforms()
    write_references(name, torchvision_subject(model, preprocess), size, FEW_MODULES)


def timm_cases() -> dict[str, Callable[[str], None]]:
    resnet = dict(layers=[2, 1, 1, 1], channels=[4, 8, 8, 12])
    convnext = dict(depths=[2, 1, 1, 1], dims=[8, 12, 16, 20])
    return {
        "timm_resnet": partial(tiny_timm, "resnet18", resnet, safe=False),
        "timm_resnet_d": partial(tiny_timm, "resnet26t", resnet),
        "timm_wide_resnet": partial(tiny_timm, "wide_resnet50_2", resnet),
        "timm_resnext": partial(
            tiny_timm, "resnext50_32x4d", resnet | dict(cardinality=4, base_width=32)
        ),
        "timm_vit": partial(tiny_timm, "vit_tiny_patch16_224", {}),
        "timm_vit_mean": partial(
            tiny_timm, "vit_base_patch16_224", dict(global_pool="avg", qkv_bias=False)
        ),
        "timm_deit_distilled": partial(tiny_timm, "deit_tiny_distilled_patch16_224", {}),
        "timm_deit3": partial(tiny_timm, "deit3_small_patch16_224", {}),
        "timm_dinov2": partial(tiny_timm, "vit_small_patch14_dinov2", dict(num_classes=0)),
        "timm_dinov2_registers": partial(
            tiny_timm, "vit_giant_patch14_reg4_dinov2", dict(embed_dim=24)
        ),
        "timm_convnext": partial(tiny_timm, "convnext_tiny", convnext),
        "timm_convnext_conv_mlp": partial(tiny_timm, "convnext_tiny_hnf", convnext),
        "timm_convnext_v2": partial(
            tiny_timm,
            "convnextv2_tiny",
            convnext | dict(head_hidden_size=12),
            crop_mode="squash",
            crop_pct=0.9,
        ),
        "timm_convnext_overlap": partial(tiny_timm, "convnext_atto_ols", convnext),
    }


def transformers_cases() -> dict[str, Callable[[str], None]]:
    vit = dict(hidden_size=16, num_hidden_layers=2, num_attention_heads=2)
    vit |= dict(patch_size=8, image_size=32)
    plain = vit | dict(intermediate_size=40, num_labels=5)
    resnet = dict(embedding_size=8, hidden_sizes=[8, 16, 24], depths=[2, 1, 1], num_labels=5)
    text = dict(hidden_size=4, intermediate_size=4, num_hidden_layers=1, num_attention_heads=1)
    text |= dict(vocab_size=8, max_position_embeddings=2, bos_token_id=0, eos_token_id=1)
    square = {"height": 32, "width": 32}
    stretch = hf.ViTImageProcessorPil(size=square)
    crop = hf.BitImageProcessorPil(size={"shortest_edge": 37}, crop_size=square)
    clip = hf.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=square)
    deit = hf.DeiTImageProcessorPil(size={"height": 37, "width": 37}, crop_size=square)
    convnext = hf.ConvNextImageProcessorPil(size={"shortest_edge": 64})

    def case(model: Any, processor: Any, config: Any, **rest: Any) -> Callable[[str], None]:
        return partial(tiny_transformers, lambda: model(config), processor, **rest)

    return {
        "hf_resnet_basic": case(
            hf.ResNetModel,
            convnext,
            hf.ResNetConfig(**resnet, layer_type="basic", downsample_in_first_stage=True),
        ),
        "hf_resnet_stride_first": case(
            hf.ResNetForImageClassification,
            convnext,
            hf.ResNetConfig(**resnet, downsample_in_bottleneck=True),
        ),
        "hf_vit_sharded": case(
            hf.ViTForImageClassification, stretch, hf.ViTConfig(**plain), max_shard_size="15KB"
        ),
        "hf_vit_pooler_f16": case(
            hf.ViTModel, stretch, hf.ViTConfig(**plain, hidden_act="gelu_new"), dtype=torch.float16
        ),
        "hf_deit": case(hf.DeiTForImageClassification, deit, hf.DeiTConfig(**plain)),
        "hf_deit_distilled": case(
            hf.DeiTForImageClassificationWithTeacher, deit, hf.DeiTConfig(**plain)
        ),
        "hf_dinov2_swiglu_bf16": case(
            hf.Dinov2Model, crop, hf.Dinov2Config(**vit, use_swiglu_ffn=True), dtype=torch.bfloat16
        ),
        "hf_dinov2_registers": case(
            hf.Dinov2WithRegistersForImageClassification,
            crop,
            hf.Dinov2WithRegistersConfig(**vit, num_register_tokens=3, num_labels=5),
        ),
        "hf_clip": case(
            hf.CLIPModel,
            clip,
            hf.CLIPConfig(vision_config=plain, text_config=text, projection_dim=12),
        ),
        "hf_clip_projection": case(
            hf.CLIPVisionModelWithProjection,
            clip,
            hf.CLIPVisionConfig(**plain, projection_dim=12, hidden_act="gelu"),
        ),
        "hf_clip_tower": case(hf.CLIPVisionModel, clip, hf.CLIPVisionConfig(**plain)),
    }


def large_cases() -> dict[str, Callable[[str], None]]:
    return {
        "resnet18": partial(published, "timm/resnet18.a1_in1k", (104, 168)),
        "resnet50": partial(published, "timm/resnet50.a1_in1k", (104, 168)),
        "resnet_50": partial(published, "microsoft/resnet-50", (104, 168)),
        "vit_base": partial(published, "google/vit-base-patch16-224", (64, 256)),
        "dinov2_small": partial(published, "facebook/dinov2-small", (98, 168)),
        "torchvision_resnet18": partial(seeded_torchvision, "resnet18", TINY_CNN_SIZE),
        "torchvision_resnext": partial(seeded_torchvision, "resnext50_32x4d", TINY_CNN_SIZE),
        "torchvision_wide": partial(seeded_torchvision, "wide_resnet50_2", TINY_CNN_SIZE),
        "torchvision_vit": partial(seeded_torchvision, "vit_b_16", (64, 256)),
    }


def main() -> None:
    torch.set_grad_enabled(False)
    hf.logging.disable_progress_bar()
    cases = timm_cases() | transformers_cases() | large_cases()
    for name in sys.argv[1:] or cases:
        cases[name](name)


if __name__ == "__main__":
    main()
