"""The models of pictures that are timed, with their taps, as PyTorch modules."""

from dataclasses import dataclass
from functools import partial

import timm
import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torchvision.models.feature_extraction import create_feature_extractor

from bench.peers import files, samples


@dataclass(frozen=True)
class Subject:
    title: str
    # A hub id, or the name of one of timm's architectures, which then gets seeded weights.
    source: str
    # Layertap's taps, and the nodes of the PyTorch module that they read.
    taps: dict[str, str]
    # Layertap's tap of each patch of the last node, if the model is timed in int8.
    patches: str = ""
    through_onnx: bool = False
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    @property
    def is_seeded(self) -> bool:
        return "/" not in self.source

    def photos(self, seed: int = 0) -> torch.Tensor:
        return samples.photos(seed, self.mean, self.std)


STAGES = {f"layer{stage}:mean": f"layer{stage}" for stage in (2, 3, 4)}
BLOCKS = {f"@block.{block}:cls": f"blocks.{block}" for block in (5, 11)}
EMBEDDING = {"@embedding": ""}
HALF = (0.5, 0.5, 0.5)
SUBJECTS = {
    "resnet18": Subject("ResNet-18", "timm/resnet18.a1_in1k", STAGES),
    "resnet50": Subject("ResNet-50", "timm/resnet50.a1_in1k", STAGES, "layer4"),
    "efficientnet": Subject("EfficientNet-B0", "timm/efficientnet_b0.ra_in1k", EMBEDDING),
    "mobilenet": Subject("MobileNetV3-Large", "timm/mobilenetv3_large_100.ra_in1k", EMBEDDING),
    "convnext": Subject("ConvNeXt-T", "convnext_tiny", EMBEDDING),
    "convnext_atto": Subject("ConvNeXt-Atto", "convnext_atto", EMBEDDING),
    "swin": Subject("Swin-T", "swin_tiny_patch4_window7_224", {"out0": ""}, through_onnx=True),
    "dinov2": Subject("DINOv2-S", "facebook/dinov2-small", {"@norm:cls": ""}, "@norm"),
    "vit": Subject(
        "ViT-B/16", "google/vit-base-patch16-224", BLOCKS, "@block.11", mean=HALF, std=HALF
    ),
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


def seeded(subject: Subject) -> tuple[torch.nn.Module, str]:
    """The module, and the file of its weights."""
    torch.manual_seed(0)
    model = timm.create_model(subject.source, num_classes=0)

    def write(path: str) -> None:
        with torch.no_grad():
            for name, weight in model.named_parameters():
                # Layer scales start near 0, where they would hide any error in their block.
                if name.endswith("gamma"):
                    weight.uniform_(0.2, 1)
        save_file(model.state_dict(), path)

    weights = files.made(f"{subject.source}.safetensors", write)
    model.load_state_dict(load_file(weights))
    return model.eval(), weights


class Pooled(torch.nn.Module):
    """The model as far as the taps need it, and their pools."""

    def __init__(self, subject: Subject, with_patches: bool = False) -> None:
        super().__init__()
        self.with_patches = with_patches
        self.weights = ""
        if subject.is_seeded:
            self.body, self.weights = seeded(subject)
        elif subject.source.startswith("facebook/"):
            self.body = transformers.AutoModel.from_pretrained(subject.source)
        elif subject.taps == EMBEDDING:
            self.body = timm.create_model(
                f"hf-hub:{subject.source}", pretrained=True, num_classes=0
            )
        else:
            if subject.source.startswith("timm/"):
                model = timm.create_model(f"hf-hub:{subject.source}", pretrained=True)
            else:
                model = timm_vit(subject.source)
            self.body = create_feature_extractor(model.eval(), list(subject.taps.values()))
        self.eval().requires_grad_(False)

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.body(images)
        if isinstance(result, torch.Tensor):
            return (result,)
        if isinstance(result, transformers.utils.ModelOutput):
            values = [result.last_hidden_state]
        else:
            values = list(result.values())
        pooled = [x.mean((2, 3)) if x.dim() == 4 else x[:, 0] for x in values]
        return (*pooled, values[-1]) if self.with_patches else tuple(pooled)
