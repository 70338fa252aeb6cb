"""One small model of each timm family, and transformers' usual encoders and decoders.

All have seeded weights, and nothing is downloaded.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import transformers
from torch import nn

ROWS = 3
SIDE = 64
TOKENS = 12
WORDS = 100

Inputs = dict[str, torch.Tensor]
Arguments = dict[str, Any]


@dataclass(frozen=True)
class Subject:
    """A module that returns one tensor, and ROWS rows of its keyword arguments."""

    module: nn.Module
    inputs: Inputs


SIZED: Arguments = {"img_size": SIDE}
NARROW: Arguments = {"embed_dim": 48, "depth": 2, "num_heads": 2}

# For each of timm.list_modules(): a model, its arguments, and its input's side unless that is SIDE.
TIMM: dict[str, tuple[str, Arguments] | tuple[str, Arguments, int]] = {
    "beit": ("beit_base_patch16_224", SIZED | NARROW),
    "byoanet": ("eca_halonext26ts", {}, 256),
    "byobnet": ("test_byobnet", {}),
    "cait": ("cait_xxs24_224", SIZED | NARROW),
    "coat": ("coat_lite_tiny", SIZED),
    "convit": ("convit_tiny", SIZED | {"depth": 3, "local_up_to_layer": 1}),
    "convmixer": ("convmixer_768_32", {}),
    "convnext": ("test_convnext", {}),
    "crossvit": ("crossvit_tiny_240", {"depth": [[1, 1, 0]]}, 240),
    "csatv2": ("csatv2", {}, 256),
    "cspnet": ("cs3darknet_focus_s", {}),
    "davit": ("davit_tiny", {"depths": (1, 1, 1, 1)}),
    "deit": ("deit_tiny_distilled_patch16_224", SIZED | NARROW),
    "densenet": ("densenet121", {"block_config": (2, 2)}),
    "dla": ("dla46_c", {}),
    "dpn": ("dpn48b", {"k_sec": (2, 2, 2, 2)}),
    "edgenext": ("edgenext_xx_small", {}),
    "efficientformer": ("efficientformer_l1", {}, 224),
    "efficientformer_v2": ("efficientformerv2_s0", SIZED),
    "efficientnet": ("test_efficientnet", {}),
    "efficientvit_mit": ("efficientvit_b0", {}),
    "efficientvit_msra": ("efficientvit_m0", {}, 224),
    "eva": ("eva02_tiny_patch14_224", {"img_size": 56, "depth": 2}, 56),
    "fasternet": ("fasternet_t0", {}),
    "fastvit": ("fastvit_sa12", {"layers": (1, 1, 1, 1)}),
    "focalnet": ("focalnet_tiny_srf", {}),
    "gcvit": ("gcvit_xxtiny", {}, 224),
    "gemma4_vit": ("gemma4_vit_167m", {"depth": 2}, 96),
    "ghostnet": ("ghostnet_050", {}),
    "hardcorenas": ("hardcorenas_a", {}),
    "hgnet": ("hgnetv2_b0", {}),
    "hiera": ("hiera_tiny_224", {"img_size": (SIDE, SIDE), "stages": (1, 2, 2, 1)}),
    "hieradet_sam2": ("sam2_hiera_tiny", {}, 224),
    "hrnet": ("hrnet_w18_small", {}),
    "inception_next": ("inception_next_atto", {}),
    "inception_resnet_v2": ("inception_resnet_v2", {}, 96),
    "inception_v3": ("inception_v3", {}, 96),
    "inception_v4": ("inception_v4", {}, 96),
    "levit": ("levit_128s", SIZED),
    "mambaout": ("test_mambaout", {}),
    "maxxvit": ("maxvit_pico_rw_256", SIZED),
    "metaformer": ("caformer_s18", {}),
    "mlp_mixer": ("gmlp_ti16_224", SIZED),
    "mobilenetv3": ("mobilenetv3_small_050", {}),
    "mobilenetv5": ("mobilenetv5_base", {"channel_multiplier": 0.125}, 128),
    "mobilevit": ("mobilevit_xxs", {}),
    "mvitv2": ("mvitv2_tiny", {"img_size": (SIDE, SIDE)}),
    "naflexvit": ("naflexvit_base_patch16_gap", NARROW),
    "nasnet": ("nasnetalarge", {"num_features": 192}),
    "nest": ("nest_tiny", SIZED),
    "nextvit": ("nextvit_small", {}),
    "nfnet": ("test_nfnet", {}),
    "pit": ("pit_ti_224", SIZED | {"depth": (1, 1, 1)}),
    "pnasnet": ("pnasnet5large", {}),
    "pvt_v2": ("pvt_v2_b0", {}),
    "rdnet": ("rdnet_tiny", {}),
    "regnet": ("regnety_002", {}),
    "repghost": ("repghostnet_050", {}),
    "repvit": ("repvit_m0_9", {}),
    "res2net": ("res2net50_26w_4s", {"layers": (2, 1, 1, 1)}),
    "resnest": ("resnest14d", {}),
    "resnet": ("test_resnet", {}),
    "resnetv2": ("resnetv2_50x1_bit", {}),
    "rexnet": ("rexnet_100", {"depth_mult": 0.3}),
    "selecsls": ("selecsls42", {}),
    "senet": ("legacy_seresnet18", {}),
    "sequencer": ("sequencer2d_s", {"layers": (1, 1, 1, 1)}, 56),
    "shvit": ("shvit_s1", {}),
    "sknet": ("skresnet18", {}),
    "starnet": ("starnet_s050", {}),
    "swiftformer": ("swiftformer_xs", {}),
    "swin_transformer": (
        "swin_tiny_patch4_window7_224",
        {"img_size": 112, "depths": (2, 1, 1, 1)},
        112,
    ),
    "swin_transformer_v2": ("swinv2_tiny_window8_256", SIZED | {"depths": (2, 1, 1, 1)}),
    "swin_transformer_v2_cr": ("swinv2_cr_tiny_224", SIZED | {"depths": (2, 1, 1, 1)}),
    "tiny_vit": ("tiny_vit_5m_224", {}),
    "tnt": ("tnt_s_patch16_224", SIZED | {"depth": 2}),
    "tresnet": ("tresnet_m", {"layers": (1, 1, 1, 1)}),
    "twins": ("twins_svt_small", SIZED | {"depths": (2, 2, 2, 2)}),
    "vgg": ("vgg11", {"mlp_ratio": 0.125}),
    "visformer": ("visformer_tiny", SIZED | {"depth": (1, 1, 1)}),
    "vision_transformer": ("test_vit", SIZED),
    "vision_transformer_hybrid": ("vit_tiny_r_s16_p8_224", SIZED | NARROW),
    "vision_transformer_relpos": ("vit_relpos_small_patch16_224", SIZED | NARROW),
    "vision_transformer_sam": (
        "samvit_base_patch16_224",
        SIZED | NARROW | {"global_attn_indexes": (1,), "window_size": 3},
    ),
    "vitamin": ("vitamin_small_224", SIZED | {"depth": 2}),
    "volo": ("volo_d1_224", SIZED),
    "vovnet": ("ese_vovnet19b_slim_dw", {}),
    "xception": ("legacy_xception", {}),
    "xception_aligned": ("xception41", {}),
    "xcit": ("xcit_nano_12_p16_224", SIZED | {"depth": 2}),
}

# Their equal blocks change the shape, so none can be dropped.
WHOLE = ("hrnet_w18_small", "ese_vovnet19b_slim_dw")

LAYERS: Arguments = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
ENCODER: Arguments = LAYERS | {
    "vocab_size": WORDS,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
DECODER: Arguments = ENCODER | {"num_key_value_heads": 2, "head_dim": 8, "use_cache": False}
PICTURE: Arguments = LAYERS | {"image_size": SIDE, "patch_size": 16}
BOTH_HALVES: Arguments = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 1,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 48,
    "decoder_ffn_dim": 48,
}
BACKBONE: Arguments = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [8, 16, 16, 32],
    "depths": [1, 1, 1, 1],
    "out_features": ["stage4"],
}

# By name: a transformers model type, its kind of input, and its config.
TRANSFORMERS: dict[str, tuple[str, str, Arguments]] = {
    "albert": ("albert", "text", ENCODER | {"embedding_size": 16}),
    "bart": ("bart", "two texts", BOTH_HALVES | {"vocab_size": WORDS, "use_cache": False}),
    "bert": ("bert", "text", ENCODER),
    "clip_text": ("clip_text_model", "text", ENCODER),
    "clip_vision": ("clip_vision_model", "picture", PICTURE),
    "deberta_v2": (
        "deberta-v2",
        "text",
        ENCODER
        | {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]},
    ),
    "detr": (
        "detr",
        "padded picture",
        BOTH_HALVES | {"num_queries": 5, "backbone_config": BACKBONE},
    ),
    "dinov2": ("dinov2", "picture", PICTURE | {"image_size": 96}),
    "dinov3": ("dinov3_vit", "picture", PICTURE | {"num_register_tokens": 2}),
    "distilbert": (
        "distilbert",
        "text",
        {"vocab_size": WORDS, "dim": 32, "hidden_dim": 48, "n_layers": 2, "n_heads": 4},
    ),
    "gemma3": (
        "gemma3_text",
        "text",
        DECODER | {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]},
    ),
    "gpt2": ("gpt2", "text", ENCODER | {"use_cache": False}),
    "mistral": ("mistral", "text", DECODER | {"sliding_window": 4}),
    "modernbert": (
        "modernbert",
        "text",
        ENCODER | {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
    ),
    "mpnet": ("mpnet", "text", ENCODER),
    "qwen3": ("qwen3", "text", DECODER),
    "roberta": ("roberta", "text", ENCODER),
    "segformer": ("segformer", "picture", {"depths": [1, 1, 1, 1]}),
    "siglip_vision": ("siglip_vision_model", "picture", PICTURE),
    "smollm2": ("llama", "text", DECODER | {"tie_word_embeddings": True}),
    "t5": (
        "t5",
        "two texts",
        {
            "vocab_size": WORDS,
            "d_model": 32,
            "d_kv": 8,
            "d_ff": 48,
            "num_layers": 1,
            "num_heads": 4,
            "use_cache": False,
        },
    ),
    "vit": ("vit", "picture", PICTURE),
    "wav2vec2": (
        "wav2vec2",
        "sound",
        LAYERS | {"conv_dim": [16] * 7, "num_conv_pos_embeddings": 16},
    ),
    "whisper": (
        "whisper",
        "spectrogram",
        BOTH_HALVES | {"num_mel_bins": 8, "max_source_positions": 16, "use_cache": False},
    ),
}


def describe(module: nn.Module) -> str:
    """Equal for two blocks that differ only in the numbers of their weights."""
    settings = [
        (name, value)
        for part in module.modules()
        for name, value in vars(part).items()
        if isinstance(value, int | str | tuple)
    ]
    return repr((module, settings, [weight.shape for weight in module.parameters()]))


def drop_repeated_blocks(model: nn.Module) -> None:
    """Keeps the first of equal blocks in a row, since an export takes time for each op."""
    for parent in list(model.modules()):
        if not isinstance(parent, nn.Sequential):
            continue
        previous = None
        for name, block in list(parent.named_children()):
            description = describe(block)
            if description == previous and any(block.children()):
                delattr(parent, name)
            previous = description


@torch.no_grad()
def enliven(module: nn.Module, inputs: Inputs) -> Subject:
    """A new model has branches that are scaled by 0, and these would hide a wrong op."""
    for name, weight in module.named_parameters():
        if weight.min() == weight.max():
            is_factor = weight.squeeze().ndim < 2 and not name.endswith("bias")
            weight.uniform_(*((0.5, 1.0) if is_factor else (-0.1, 0.1)))
    module.eval()
    norms = [part for part in module.modules() if isinstance(part, nn.modules.batchnorm._BatchNorm)]

    def measure(norm: Any, arguments: tuple[torch.Tensor, ...]) -> None:
        norm.running_mean.normal_(0, 0.1 * float(arguments[0].std()))
        norm.running_var.uniform_(0.5, 1.5).mul_(arguments[0].var())

    hooks = [norm.register_forward_pre_hook(measure) for norm in norms]
    module(**inputs)
    for hook in hooks:
        hook.remove()
    return Subject(module, inputs)


def pictures(side: int) -> torch.Tensor:
    """Noise of another colour and contrast in each row, so that pooled features differ too."""
    contrast = torch.linspace(0.5, 1.5, ROWS).view(ROWS, 1, 1, 1)
    return torch.randn(ROWS, 3, side, side) * contrast + torch.randn(ROWS, 3, 1, 1)


def from_timm(name: str, arguments: Arguments, side: int = SIDE) -> Subject:
    model = timm.create_model(name, num_classes=10, **arguments)
    if name not in WHOLE:
        drop_repeated_blocks(model)
    return enliven(model, {"x": pictures(side)})


class HiddenState(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, **inputs: torch.Tensor) -> Any:
        return self.model(**inputs).last_hidden_state


def inputs_of(kind: str) -> Inputs:
    ids = torch.randint(3, WORDS, (ROWS, TOKENS))
    mask = (torch.arange(TOKENS) < torch.tensor([[TOKENS - 3], [TOKENS], [4]])).long()
    text = {"input_ids": ids * mask, "attention_mask": mask}
    answer = {"decoder_input_ids": torch.randint(3, WORDS, (ROWS, 5))}
    real = torch.arange(2 * SIDE) < torch.tensor([[SIDE], [2 * SIDE], [SIDE + 32]])
    return {
        "text": text,
        "two texts": text | answer,
        "picture": {"pixel_values": pictures(SIDE)},
        "padded picture": {
            "pixel_values": pictures(2 * SIDE),
            "pixel_mask": (real[:, :, None] & real.flip(0)[:, None, :]).long(),
        },
        "sound": {"input_values": torch.randn(ROWS, 2000)},
        "spectrogram": {"input_features": torch.randn(ROWS, 8, 32)} | answer,
    }[kind]


def from_transformers(model_type: str, kind: str, arguments: Arguments) -> Subject:
    config = transformers.AutoConfig.for_model(model_type, **arguments)
    model = transformers.AutoModel.from_config(config)
    # With the usual tiny weights, attention is nearly uniform, whatever the positions are.
    for layer in model.modules():
        if isinstance(layer, nn.Linear):
            layer.reset_parameters()
    return enliven(HiddenState(model), inputs_of(kind))


def all_subjects() -> dict[str, Callable[[], Subject]]:
    """A timm family without a row in TIMM is a KeyError."""
    return {
        f"timm/{family}": functools.partial(from_timm, *TIMM[family])
        for family in timm.list_modules()
    } | {
        f"transformers/{name}": functools.partial(from_transformers, *row)
        for name, row in TRANSFORMERS.items()
    }
