"""The models and taps that are timed, as PyTorch modules with the hub's weights."""

from dataclasses import dataclass
from functools import partial

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torchvision.models.feature_extraction import create_feature_extractor


@dataclass(frozen=True)
class Subject:
    title: str
    hub_id: str
    # Layertap's taps, and the nodes of the PyTorch module that they read.
    taps: dict[str, str]

    def flags(self) -> list[str]:
        return [f"--tap=t{index}={tap}" for index, tap in enumerate(self.taps)]


STAGES = {f"layer{stage}:mean": f"layer{stage}" for stage in (2, 3, 4)}
BLOCKS = {f"@block.{block}:cls": f"blocks.{block}" for block in (5, 11)}
SUBJECTS = {
    "resnet18": Subject("ResNet-18", "timm/resnet18.a1_in1k", STAGES),
    "resnet50": Subject("ResNet-50", "timm/resnet50.a1_in1k", STAGES),
    "vit": Subject("ViT-B/16", "google/vit-base-patch16-224", BLOCKS),
}


def timm_vit(hub_id: str) -> torch.nn.Module:
    """transformers' checkpoint in timm's module, which can be traced and has a fused QKV."""
    stored = load_file(hf_hub_download(hub_id, "model.safetensors"))
    norm = partial(torch.nn.LayerNorm, eps=1e-12)
    model = timm.create_model("vit_base_patch16_224", norm_layer=norm)
    weights = {
        "cls_token": stored["vit.embeddings.cls_token"],
        "pos_embed": stored["vit.embeddings.position_embeddings"],
    }
    names = {
        "patch_embed.proj": ["vit.embeddings.patch_embeddings.projection"],
        "norm": ["vit.layernorm"],
        "head": ["classifier"],
    }
    in_block = {
        "norm1": ["layernorm_before"],
        "attn.qkv": [f"attention.attention.{part}" for part in ("query", "key", "value")],
        "attn.proj": ["attention.output.dense"],
        "norm2": ["layernorm_after"],
        "mlp.fc1": ["intermediate.dense"],
        "mlp.fc2": ["output.dense"],
    }
    for block in range(12):
        for name, parts in in_block.items():
            names[f"blocks.{block}.{name}"] = [f"vit.encoder.layer.{block}.{p}" for p in parts]
    for name, parts in names.items():
        for kind in ("weight", "bias"):
            weights[f"{name}.{kind}"] = torch.cat([stored[f"{part}.{kind}"] for part in parts])
    model.load_state_dict(weights)
    return model


class Pooled(torch.nn.Module):
    """The pruned model from create_feature_extractor, and the taps' pools."""

    def __init__(self, subject: Subject) -> None:
        super().__init__()
        if subject.hub_id.startswith("timm/"):
            model = timm.create_model(f"hf-hub:{subject.hub_id}", pretrained=True)
        else:
            model = timm_vit(subject.hub_id)
        self.body = create_feature_extractor(model.eval(), list(subject.taps.values()))
        self.eval().requires_grad_(False)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values = self.body(images).values()
        return tuple(x.mean((2, 3)) if x.dim() == 4 else x[:, 0] for x in values)
