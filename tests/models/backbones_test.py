"""Families whose seeded checkpoints the libraries save during the test, against those libraries."""

import json

import layertap
import numpy as np
import pytest
import timm
import torch
import torchvision
import transformers as hf
from PIL import ExifTags, Image, ImageOps
from safetensors.torch import save_file
from timm.layers import SwiGLUPacked
from timm.models._hub import save_for_hf
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from tools.references import backbones as b
from tools.references.common import seed_weights

# Maps of odd and even sizes, down to one position.
ANY_SIDES = [(37, 50), (1, 7)]
# For a grid of 4x4 patches of 8 pixels: one axis shrunk and one enlarged, and a single row.
PATCH_SIDES = [(24, 56), (8, 16)]
TIMM_VIT = {"embed_dim": 16, "depth": 2, "num_heads": 2, "patch_size": 8, "img_size": 32}
BLOCKS = {"hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
BLOCKS |= {"num_attention_heads": 2}
HF_VIT = BLOCKS | {"patch_size": 8, "image_size": 32}
SQUARE = {"height": 32, "width": 32}


def save_timm(folder, name, arguments, side, in_config=None):
    """`in_config` are the arguments that the config records, by default all."""
    overlay = {"input_size": (3, side, side)}
    model = timm.create_model(name, pretrained_cfg_overlay=overlay, **arguments)
    seed_weights(model)
    recorded = arguments if in_config is None else in_config
    save_for_hf(model, folder, model_args=recorded, safe_serialization=True)
    return b.timm_subject(model)


def save_transformers(folder, model, *companions):
    seed_weights(model)
    for part in (model, *companions):
        part.save_pretrained(folder)


def edit_config(folder, **members):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | members))


def compare(spec, subject, sizes, from_files=True, **options):
    own = b.compare_at_own_size(layertap.load(spec, **options), subject, from_files)
    other = b.compare_at_sizes(layertap.load(spec, fit="native", **options), subject, sizes)
    print(f"largest error {max(own, other):.1e}")


# EfficientNet and MobileNet


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("efficientnet_b0", {}),
        ("efficientnet_lite0", {"output_stride": 8, "global_pool": "max"}),
        ("tf_efficientnetv2_b0", {}),
        ("mobilenetv2_035", {"act_layer": "silu", "bn_eps": 0.1}),
        ("mobilenetv3_large_075", {}),
        ("mobilenetv3_rw", {}),
        ("tf_mobilenetv3_small_075", {"act_layer": "gelu"}),
        ("tf_mobilenetv3_small_minimal_100", {}),
    ],
)
def test_a_mobile_network_matches_timm(name, arguments, tmp_path):
    # At 50, TensorFlow's padding meets maps of both odd and even sizes.
    subject = save_timm(tmp_path, name, {"num_classes": 5} | arguments, 50)
    compare(tmp_path, subject, [(32, 96)] if name.startswith("tf_") else ANY_SIDES)


@pytest.mark.parametrize("name", ["efficientnet_b0", "mobilenet_v2", "mobilenet_v3_small"])
def test_a_mobile_network_matches_torchvision(name, tmp_path):
    model = torchvision.models.get_model(name, num_classes=5)
    seed_weights(model)
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    preprocess = torchvision.models.get_model_weights(name).DEFAULT.transforms(crop_size=50)
    subject = b.torchvision_subject(model, preprocess)
    options = {"weights": tmp_path / "w.safetensors", "image_size": 50}
    compare(f"torchvision:{name}", subject, ANY_SIDES[:1], from_files=False, **options)


def test_torchvisions_mobilenet_v3_loads_with_another_classifier(tmp_path):
    model = torchvision.models.mobilenet_v3_small().eval()
    model.classifier = torch.nn.Identity()
    seed_weights(model)
    save_file(model.state_dict(), tmp_path / "w.safetensors")
    loaded = layertap.load(
        "torchvision:mobilenet_v3_small", weights=tmp_path / "w.safetensors", image_size=32
    )
    images = torch.randn(1, 3, 32, 32)
    expected = {"@embedding": model(images).detach()}
    b.largest_error(b.extractor_of(loaded, expected)(images.numpy()), expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mobilenetv3_small_050", (20, 70)),
        ("tf_mobilenetv3_small_075", (32, 64)),
        ("resnet10t", (20, 70)),
        ("convnext_atto", (32, 70)),
    ],
)
def test_a_photo_keeps_its_size_as_far_as_the_network_allows(name, expected, tmp_path):
    save_for_hf(timm.create_model(name, num_classes=0), tmp_path, safe_serialization=True)
    extractor = layertap.Extractor(tmp_path, ["images", "@embedding"], fit="native")
    assert extractor([Image.new("RGB", (70, 20))])["images"][0].shape == (3, *expected)


# timm's transformers


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("vit_base_patch16_clip_224", {}),
        ("vit_base_patch32_clip_quickgelu_224", {}),
        ("vit_base_patch16_siglip_224", {}),
        ("vit_so400m_patch16_siglip_256", {"reg_tokens": 2}),
        ("vit_base_patch32_siglip_gap_256", {}),
        ("vit_tiny_patch16_224", {"global_pool": "map"}),
        ("vit_small_patch16_dinov3", {}),
        ("vit_small_plus_patch16_dinov3_qkvb", {"global_pool": "token", "rope_temperature": 20}),
        ("vit_7b_patch16_dinov3", {"num_reg_tokens": 0, "num_heads": 1}),
    ],
)
def test_a_transformer_matches_timm(name, arguments, tmp_path):
    arguments = TIMM_VIT | {"num_classes": 5, "dynamic_img_size": True} | arguments
    compare(tmp_path, save_timm(tmp_path, name, arguments, 32), PATCH_SIDES)


def test_openclips_names_load_into_timms_tower(tmp_path):
    subject = save_timm(tmp_path, "vit_base_patch16_clip_224", TIMM_VIT | {"num_classes": 0}, 32)
    swaps = {"patch_embed.proj": "conv1", "blocks": "transformer.resblocks", "norm_pre": "ln_pre"}
    swaps |= {"norm.": "ln_post.", "norm": "ln_", "qkv.": "in_proj_", "attn.proj": "attn.out_proj"}
    swaps |= {"fc1": "c_fc", "fc2": "c_proj"}
    own = subject.model.state_dict()
    weights = {
        "visual.class_embedding": own.pop("cls_token")[0, 0],
        "visual.positional_embedding": own.pop("pos_embed")[0],
    }
    for key, value in own.items():
        for ours, theirs in swaps.items():
            key = key.replace(ours, theirs)
        weights[f"visual.{key}"] = value
    # timm's own converter confirms that these are OpenCLIP's names.
    converted = timm.models.vision_transformer.checkpoint_filter_fn(weights, subject.model)
    subject.model.load_state_dict(converted)
    save_file(weights, tmp_path / "open_clip.safetensors")
    model = layertap.load(tmp_path, weights=tmp_path / "open_clip.safetensors")
    b.compare_at_own_size(model, subject)


SWIGLU = {"mlp_layer": SwiGLUPacked, "act_layer": torch.nn.SiLU, "dynamic_img_size": True}


@pytest.mark.parametrize("registers", [0, 4])
def test_virchow_gets_its_swiglu_from_the_weights(registers, tmp_path):
    """Its config has all arguments but the two classes, which JSON cannot hold."""
    recorded = TIMM_VIT | {"init_values": 1e-5, "num_classes": 0, "reg_tokens": registers}
    recorded |= {"embed_dim": 160, "mlp_ratio": 5.3375, "dynamic_img_size": True}
    subject = save_timm(tmp_path, "vit_huge_patch14_224", recorded | SWIGLU, 32, recorded)
    edit_config(tmp_path, model_args=recorded | {"global_pool": ""}, global_pool="")
    compare(tmp_path, subject, PATCH_SIDES)


def test_uni2_needs_only_its_sizes(tmp_path):
    """Its config names an architecture of another width and depth, and has no arguments."""
    arguments = {"embed_dim": 48, "depth": 3, "num_heads": 3, "mlp_ratio": 2.66667 * 2}
    arguments |= {"init_values": 1e-5, "no_embed_class": True, "reg_tokens": 8, "num_classes": 0}
    subject = save_timm(tmp_path, "vit_giant_patch14_224", arguments | SWIGLU, 56, {})
    with pytest.raises(ValueError, match="embed_dim=48, depth=3 and num_heads"):
        layertap.load(tmp_path)
    compare(tmp_path, subject, [(28, 70)], model_args={"embed_dim": 48, "depth": 3, "num_heads": 3})


# DINOv3 in transformers

DINOV3 = {
    "plain": lambda: hf.DINOv3ViTModel(hf.DINOv3ViTConfig(**HF_VIT, num_register_tokens=4)),
    "gated": lambda: hf.DINOv3ViTModel(
        hf.DINOv3ViTConfig(
            **HF_VIT,
            **dict.fromkeys(["query_bias", "value_bias", "proj_bias", "mlp_bias"], False),
            use_gated_mlp=True,
            hidden_act="silu",
            rope_theta=30.0,
        )
    ),
    "key_bias": lambda: hf.DINOv3ViTModel(hf.DINOv3ViTConfig(**HF_VIT, key_bias=True)),
    "convnext": lambda: hf.DINOv3ConvNextModel(
        hf.DINOv3ConvNextConfig(hidden_sizes=[8, 12, 16, 20], depths=[2, 1, 1, 1])
    ),
}


@pytest.mark.parametrize("name", DINOV3)
def test_dinov3_matches_transformers(name, tmp_path):
    save_transformers(tmp_path, DINOV3[name](), hf.DINOv3ViTImageProcessor(size=SQUARE))
    sizes = [(75, 100), (32, 33)] if name == "convnext" else PATCH_SIDES
    compare(tmp_path, b.transformers_subject(tmp_path), sizes)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"resample": 3, "size": {"height": 40, "width": 700}},
        {"size": {"shortest_edge": 51}, "do_center_crop": True, "crop_size": SQUARE},
    ],
)
def test_dinov3s_photos_are_resized_without_rounding(options, tmp_path):
    processor = hf.DINOv3ViTImageProcessor(**options)
    save_transformers(tmp_path, DINOV3["convnext"](), processor)
    paths = [tmp_path / f"{orientation}.jpg" for orientation in range(1, 9)]
    for path in paths:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = int(path.stem)
        Image.open(b.PHOTO_PATHS[0]).convert("RGB").save(path, exif=exif)
    upright = [ImageOps.exif_transpose(Image.open(path)) for path in paths]
    expected = processor(upright, return_tensors="pt")["pixel_values"].numpy()
    extractor = layertap.Extractor(tmp_path, "images")
    extractor.save(tmp_path / "saved.ltap")
    job = layertap.extract(tmp_path / "saved.ltap", paths, output=tmp_path / "features")
    found = extractor(paths)["images"]
    # One level is 0.017.
    np.testing.assert_allclose(found, expected, rtol=0, atol=2e-4)
    np.testing.assert_array_equal(job["images"], found)


# Two towers

CLIP_TEXT = BLOCKS | {"vocab_size": 516, "max_position_embeddings": 24, "bos_token_id": 514}
SIGLIP_TEXT = BLOCKS | {"vocab_size": 258, "bos_token_id": None, "eos_token_id": 1}


def clip_tokenizer():
    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "ca", "cat</w>"]
    tokens += ["<|startoftext|>", "<|endoftext|>"]
    vocabulary = {token: i for i, token in enumerate(tokens)}
    return hf.CLIPTokenizer(vocab=vocabulary, merges=[("c", "a"), ("ca", "t</w>")])


def siglip_tokenizer():
    """As SigLIP 2's, it pads with 0 although the model's config says 1."""
    tokens = ["<pad>", "<eos>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.TemplateProcessing("$A <eos>", None, [("<eos>", 1)])
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="<pad>")


def save_siglip(folder, kind=hf.SiglipModel):
    config = hf.SiglipConfig(vision_config=HF_VIT, text_config=SIGLIP_TEXT, num_labels=5)
    processor = hf.SiglipImageProcessorPil(size=SQUARE)
    save_transformers(folder, kind(config), processor, siglip_tokenizer())


@pytest.mark.parametrize("kind", [hf.SiglipModel, hf.SiglipForImageClassification])
def test_siglips_image_tower_matches_transformers(kind, tmp_path):
    save_siglip(tmp_path, kind)
    compare(tmp_path, b.transformers_subject(tmp_path), PATCH_SIDES)


@pytest.mark.parametrize("has_head", [True, False])
def test_siglips_image_tower_loads_alone(has_head, tmp_path):
    model = hf.SiglipVisionModel(hf.SiglipVisionConfig(**HF_VIT, vision_use_head=has_head))
    save_transformers(tmp_path, model, hf.SiglipImageProcessorPil(size=SQUARE))
    b.compare_at_own_size(layertap.load(tmp_path), b.transformers_subject(tmp_path))


TEXT_TOWERS = {
    "clip": lambda: hf.CLIPModel(
        hf.CLIPConfig(
            vision_config=HF_VIT, text_config=CLIP_TEXT | {"eos_token_id": 515}, projection_dim=12
        )
    ),
    "clip_with_the_early_end_id": lambda: hf.CLIPTextModelWithProjection(
        hf.CLIPTextConfig(**CLIP_TEXT, eos_token_id=2, projection_dim=12)
    ),
    "clip_whose_end_id_never_comes": lambda: hf.CLIPTextModel(
        hf.CLIPTextConfig(**CLIP_TEXT, eos_token_id=3)
    ),
    "siglip": lambda: hf.SiglipModel(
        hf.SiglipConfig(vision_config=HF_VIT, text_config=SIGLIP_TEXT)
    ),
    "siglip_of_an_odd_length": lambda: hf.SiglipTextModel(
        hf.SiglipTextConfig(**SIGLIP_TEXT, max_position_embeddings=37, projection_size=12)
    ),
}


@pytest.mark.parametrize("name", TEXT_TOWERS)
def test_a_text_tower_matches_transformers(name, tmp_path):
    tokenizer = clip_tokenizer() if name.startswith("clip") else siglip_tokenizer()
    save_transformers(tmp_path, TEXT_TOWERS[name](), tokenizer)
    texts = [*b.TEXTS, "a cat<|endoftext|> and more"]
    error = b.compare_on_texts(layertap.load(tmp_path, tower="text"), tmp_path, texts)
    print(f"largest error {error:.1e}")


# Refusals


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("mobilenetv3_small_050", {"pad_type": "valid"}),
        ("mobilenetv3_small_050", {"output_stride": 16}),
        ("mobilenetv3_small_050", {"norm_layer": "groupnorm"}),
        ("vit_small_patch16_dinov3", {"rope_type": "mixed"}),
        ("vit_small_patch16_dinov3", {"global_pool": "map"}),
        ("vit_base_patch16_siglip_224", {"pool_include_prefix": True}),
    ],
)
def test_an_argument_of_timm_that_is_not_followed_is_refused_by_name(name, arguments):
    with pytest.raises(
        NotImplementedError, match=f"'{next(iter(arguments))}' = .* is not implemented"
    ):
        layertap.load(f"timm:{name}", weights="unread.pth", model_args=arguments)


def test_siglip_takes_no_other_length_than_that_of_its_training(tmp_path):
    save_siglip(tmp_path)
    layertap.Extractor(tmp_path, tower="text").save(tmp_path / "text.ltap")
    for model in (tmp_path, tmp_path / "text.ltap"):
        assert layertap.load(model, tower="text", max_tokens=64).max_tokens == 64
        with pytest.raises(ValueError, match="filled up to 64 tokens"):
            layertap.load(model, tower="text", max_tokens=16)


def test_a_siglip_that_fills_on_the_left_is_refused(tmp_path):
    save_siglip(tmp_path)
    path = tmp_path / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"padding_side": "left"}))
    with pytest.raises(NotImplementedError, match="padding_side"):
        layertap.load(tmp_path, tower="text")


def test_siglips_naflex_variant_is_refused_by_name(tmp_path):
    hf.Siglip2Config().save_pretrained(tmp_path)
    with pytest.raises(NotImplementedError, match="NaFlex"):
        layertap.load(tmp_path)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"value_bias": False}, "'value_bias' = false is not implemented"),
        ({"num_attention_heads": 8}, "multiple of 4, not 2"),
        ({"num_register_tokens": 0}, "4 register tokens, and the model none"),
    ],
)
def test_a_config_that_dinov3_cannot_follow_is_refused(members, message, tmp_path):
    save_transformers(tmp_path, DINOV3["plain"]())
    edit_config(tmp_path, **members)
    with pytest.raises((ValueError, NotImplementedError), match=message):
        layertap.load(tmp_path)
