"""What each @ name means in timm, torchvision and transformers."""

from collections.abc import Callable
from typing import Any

import timm
import torch
import transformers
from torch.nn import functional

from tools.references.common import Subject, Taps


def convolutional_taps(seen: Taps, stem: str, stages: list[str], block: str) -> Taps:
    """The strings are module paths, and `block` is the first block."""
    taps = {f"@stage.{i + 1}": seen[stage] for i, stage in enumerate(stages)}
    return taps | {
        "@stem": seen[stem],
        "@block.0": seen[block],
        "@block.-1:mean": seen[stages[-1]].mean((2, 3)),
    }


def transformer_taps(
    stem: torch.Tensor,
    blocks: list[torch.Tensor],
    attention: torch.Tensor,
    norm: Callable[[torch.Tensor], torch.Tensor],
    grid: tuple[int, int],
) -> Taps:
    """`attention` is the last block's."""
    middle = (len(blocks) - 1) // 2
    patches = blocks[-1][:, -grid[0] * grid[1] :]
    return {
        "@stem": stem,
        "@block.0": blocks[0],
        f"@block.{middle}": blocks[middle],
        f"@block.{middle}:norm:cls": norm(blocks[middle])[:, 0],
        "@block.-1": blocks[-1],
        "@block.-1:mean": patches.mean(1),
        "@block.-1:map": patches.transpose(1, 2).unflatten(2, grid),
        "@block.-1.attention": attention,
    }


def grid_of(images: torch.Tensor, patch: int) -> tuple[int, int]:
    return images.shape[2] // patch, images.shape[3] // patch


def timm_subject(model: Any) -> Subject:
    is_vit = hasattr(model, "patch_embed")

    def named_taps(images: torch.Tensor, seen: Taps) -> Taps:
        if is_vit:
            model.blocks[-1].attn.fused_attn = False
            # This interpolates the position embedding, as loading at another img_size does.
            model.set_input_size(img_size=tuple(images.shape[2:]))
        features = model.forward_features(images)
        taps = {"@logits": model.forward_head(features)} if model.num_classes else {}
        taps["@embedding"] = model.forward_head(features, pre_logits=True)
        if is_vit:
            blocks = [seen[f"blocks.{i}"] for i in range(len(model.blocks))]
            attention = seen[f"blocks.{len(blocks) - 1}.attn.attn_drop"]
            grid = grid_of(images, model.patch_embed.patch_size[0])
            return taps | transformer_taps(
                seen["pos_drop"], blocks, attention, lambda x: model.fc_norm(model.norm(x)), grid
            )
        if hasattr(model, "stages"):
            stages = [f"stages.{i}" for i in range(4)]
            return taps | convolutional_taps(seen, "stem", stages, "stages.0.blocks.0")
        stages = [f"layer{i + 1}" for i in range(4)]
        return taps | convolutional_taps(seen, "maxpool", stages, "layer1.0")

    preprocess = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return Subject(model, preprocess, named_taps, [(r".*global_pool\.(pool|flatten)", "")])


def torchvision_positions(model: Any, grid: tuple[int, int]) -> torch.Tensor:
    """torchvision's interpolate_embeddings, which itself takes only square sizes."""
    stored = model.encoder.pos_embedding
    side = model.image_size // model.patch_size
    patches = stored[:, 1:].transpose(1, 2).unflatten(2, (side, side))
    patches = functional.interpolate(patches, grid, mode="bicubic", align_corners=True)
    return torch.cat([stored[:, :1], patches.flatten(2).transpose(1, 2)], 1)


def torchvision_subject(model: Any, preprocess: Any) -> Subject:
    def resnet_taps(images: torch.Tensor, seen: Taps) -> Taps:
        taps = {"@logits": model(images), "@embedding": seen["avgpool"].flatten(1)}
        stages = [f"layer{i + 1}" for i in range(4)]
        return taps | convolutional_taps(seen, "maxpool", stages, "layer1.0")

    def vit_taps(images: torch.Tensor, seen: Taps) -> Taps:
        encoder, grid = model.encoder, grid_of(images, model.patch_size)
        if images.shape[2:] == (model.image_size, model.image_size):
            logits = model(images)
        else:
            patches = model.conv_proj(images).flatten(2).transpose(1, 2)
            tokens = torch.cat([model.class_token.expand(len(images), -1, -1), patches], 1)
            tokens = encoder.dropout(tokens + torchvision_positions(model, grid))
            logits = model.heads(encoder.ln(encoder.layers(tokens))[:, 0])
        layers = [f"encoder.layers.encoder_layer_{i}" for i in range(len(encoder.layers))]
        last = seen[f"{layers[-1]}.ln_1"]
        attention = encoder.layers[-1].self_attention(last, last, last, average_attn_weights=False)
        blocks = [seen[layer] for layer in layers]
        taps = {"@logits": logits, "heads": logits, "@embedding": seen["encoder.ln"][:, 0]}
        return taps | transformer_taps(
            seen["encoder.dropout"], blocks, attention[1], encoder.ln, grid
        )

    return Subject(model, preprocess, vit_taps if hasattr(model, "encoder") else resnet_taps)


# The modules of transformers 5, by the keys that it writes to files.
VIT_RENAMES = [
    (r"^layers\.", "encoder.layer."),
    (r"\.q_proj", ".attention.query"),
    (r"\.k_proj", ".attention.key"),
    (r"\.v_proj", ".attention.value"),
    (r"\.o_proj", ".output.dense"),
    (r"\.mlp\.fc1", ".intermediate.dense"),
    (r"\.mlp\.activation_fn", ".intermediate"),
    (r"\.mlp(\.fc2)?", ".output.dense"),
    (r"pooler\.activation", ""),
]


def transformers_subject(folder: str) -> Subject:
    """Loads `folder`, or a hub id, with the class that saved it and a Pillow processor."""
    config = transformers.AutoConfig.from_pretrained(folder)
    kind = config.model_type
    model = getattr(transformers, config.architectures[0]).from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    processor = transformers.AutoImageProcessor.from_pretrained(folder, backend="pil")
    is_clip = kind.startswith("clip")
    attribute = "vision_model" if is_clip else kind
    backbone = getattr(model, attribute, model)
    prefix = "" if backbone is model else f"{attribute}."

    def resnet_taps(images: torch.Tensor, seen: Taps) -> Taps:
        output = model(images)
        taps = {"@logits": output.logits} if "logits" in output else {}
        taps["@embedding"] = seen[f"{prefix}pooler"].flatten(1)
        stages = [f"{prefix}encoder.stages.{i}" for i in range(len(config.depths))]
        return taps | convolutional_taps(seen, f"{prefix}embedder", stages, f"{stages[0]}.layers.0")

    def vit_taps(images: torch.Tensor, seen: Taps) -> Taps:
        resize = {} if kind.startswith("dinov2") else {"interpolate_pos_encoding": True}
        inner = backbone(images, output_hidden_states=True, output_attentions=True, **resize)
        taps = {"@embedding": inner.pooler_output if is_clip else inner.last_hidden_state[:, 0]}
        if kind == "clip":
            taps["@embedding"] = model.get_image_features(images, **resize).pooler_output
        elif backbone is not model:
            output = model(images, **resize)
            taps["@embedding" if is_clip else "@logits"] = output[0]
            if "distillation_logits" in output:
                taps["@embedding"] = inner.last_hidden_state[:, :2].mean(1)
        norm = backbone.post_layernorm if is_clip else backbone.layernorm
        stem, *blocks = inner.hidden_states
        if not is_clip:
            # The last hidden state may be given after the final norm.
            last = [name for name in seen if name.endswith(f".{len(blocks) - 1}")]
            blocks[-1] = seen[last[0]]
        grid = grid_of(images, backbone.config.patch_size)
        return taps | transformer_taps(stem, blocks, inner.attentions[-1], norm, grid)

    renames = [(rf"^{attribute}\.", ""), (r"classifier\.0|embeddings\.position_embedding", "")]
    return Subject(
        model,
        lambda image: processor(image, return_tensors="pt")["pixel_values"][0],
        resnet_taps if kind == "resnet" else vit_taps,
        renames + (VIT_RENAMES if kind in ("vit", "deit") else []),
    )
