"""Checkpoints as training programs save them. tools/references/layouts.py wrote the values."""

import json
import re

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401
from tests.models.support import DATA, array, assert_close, features, refusal

LAYOUTS = DATA / "layouts"
CASES = json.loads((LAYOUTS / "expected.json").read_text())
VIT = CASES[0]["model"]


def flags(file, *more):
    """For the smallest ViT."""
    return [array(), *CASES[0]["arguments"], f"--weights={file}", *more]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_network_is_found_and_gives_what_pytorch_does(case):
    weights = f"--weights={LAYOUTS / case['name'].split()[0]}"
    values = features(case["model"], array(case["shape"]), weights, *case["arguments"])
    assert_close(values, case["embedding"])


@pytest.mark.parametrize(
    ("file", "note"),
    [
        ("timm.pth.tar", "took the weights under 'state_dict_ema.module'"),
        ("lightning.ckpt", "took the weights under 'state_dict.net.backbone'"),
        ("fc_norm.safetensors", "fc_norm (so global_pool=avg is assumed)"),
        ("swiglu.safetensors", "packed SwiGLU, an MLP width of 22, 2 register tokens"),
        ("larger.safetensors", "trained at an image size of 48x48"),
    ],
)
def test_what_was_chosen_is_said(file, note):
    assert note in h.extract(*flags(LAYOUTS / file), model=VIT)


@pytest.mark.parametrize(
    ("file", "more", "message"),
    [
        ("dino.pth", [], "--weights-key with one of 'student.module.backbone', 'teacher.backbone'"),
        ("dino.pth", ["--weights-key=backbone"], "2 networks"),
        ("dino.pth", ["--weights-key=pupil"], "'pupil' selects no"),
        ("moco.safetensors", [], "'module.encoder_k', 'module.encoder_q'"),
        ("timm.pth.tar", ["--weights-key=optimizer"], "selects no"),
        ("partial_ema.pth", [], "EMA weights under 'model_ema'"),
        ("distilled.pth", ["--weights-key=teacher"], "no place for 'blocks.1."),
        ("13_channels.safetensors", [], "patch_embed.proj.weight: expected [4, 13, 8, 8]"),
        ("grey.safetensors", ["--model-arg=in_chans=3"], "found [4, 1, 8, 8]"),
        ("resnet10t.safetensors", [], "no name in the checkpoint is one of"),
        ("../checkpoints/module.pt", [], "whole pickled module"),
    ],
)
def test_a_doubt_is_refused_with_its_cause(file, more, message):
    assert message in refusal(VIT, *flags(LAYOUTS / file, *more))


@pytest.mark.parametrize(
    ("file", "renames"),
    [
        (
            "resnet10t.safetensors",
            {
                r"^conv1\.([036])": lambda found: f"stem.{int(found[1]) // 3}.conv",
                r"^conv1\.([14])": lambda found: f"stem.{int(found[1]) // 3}.bn",
                "^bn1": "stem.2.bn",
            },
        ),
        (
            "convnext.safetensors",
            {"dwconv": "depthwise_conv", "pwconv": "pointwise_conv", "^norm": "norm3"},
        ),
    ],
)
def test_mmpretrains_names_for_convolutional_networks(file, renames):
    weights = load_file(LAYOUTS / file)
    for pattern, replacement in renames.items():
        weights = {re.sub(pattern, replacement, name): value for name, value in weights.items()}
    save_file({f"backbone.{name}": value for name, value in weights.items()}, "w.safetensors")
    case = next(case for case in CASES if case["name"] == file)
    arguments = [array(case["shape"]), "--weights=w.safetensors", *case["arguments"]]
    assert_close(features(case["model"], *arguments), case["embedding"])


def test_positions_that_suit_the_architectures_size_and_the_given_one_are_not_guessed():
    sizes = ["embed_dim=4", "depth=1", "num_heads=2", "patch_size=56"]
    weights = load_file(LAYOUTS / "oblong.safetensors")
    weights["patch_embed.proj.weight"] = np.ones((4, 3, 56, 56), np.float32)
    save_file(weights, "w.safetensors")
    command = [h.LAYERTAP, "nodes", VIT, "--weights=w.safetensors", "--image-size=112x448"]
    command += [f"--model-arg={size}" for size in sizes]
    assert "224x224 or at 112x448" in h.run(command, 1).stderr
    assert " resize " in h.run([*command, "--model-arg=img_size=224"]).stdout
    assert " resize " not in h.run([*command, "--model-arg=img_size=[112,448]"]).stdout


def test_a_quantised_copy_is_no_second_network_but_is_named_when_it_is_asked_for():
    weights = load_file(LAYOUTS / "mmpretrain.safetensors")
    packed = {f"packed.{name}": np.int8(value) for name, value in weights.items()}
    save_file(weights | packed, "w.safetensors")
    expected = next(case for case in CASES if case["name"] == "mmpretrain.safetensors")
    assert_close(features(VIT, *flags("w.safetensors")), expected["embedding"][:4])
    assert "'I8'" in refusal(VIT, *flags("w.safetensors", "--weights-key=packed"))


def test_very_many_networks_are_refused_unless_one_is_named():
    weights = load_file(LAYOUTS / "fc_norm.safetensors")
    save_file({f"m.{i}.{k}": v for i in range(65) for k, v in weights.items()}, "w.safetensors")
    assert "more than 64 networks" in refusal(VIT, *flags("w.safetensors"))
    assert "'m.6'" in h.extract(*flags("w.safetensors", "--weights-key=m.6"), model=VIT)


def test_a_model_with_13_channels_says_why_it_takes_no_photos():
    case = next(case for case in CASES if case["name"] == "13_channels.safetensors")
    weights = f"--weights={LAYOUTS / case['name']}"
    assert "13 input channels" in refusal(VIT, *h.make_photos(1), weights, *case["arguments"])


@pytest.mark.parametrize("prefix", ["backbone_", "backbone/"])
def test_any_prefix_and_a_head_of_another_width_leave_the_backbone_as_it_is(prefix):
    weights = load_file(LAYOUTS / "fc_norm.safetensors")
    own_head = {"head.weight": np.ones((2, 99), np.float32), "head.bias": np.ones(2, np.float32)}
    save_file({prefix + name: x for name, x in (weights | own_head).items()}, "w.safetensors")
    expected = features(VIT, *flags(LAYOUTS / "fc_norm.safetensors"))
    assert_close(features(VIT, *flags("w.safetensors")), expected)


def test_a_layer_before_the_head_is_not_left_out():
    weights = load_file(LAYOUTS / "fc_norm.safetensors")
    save_file(weights | {"pre_logits.fc.bias": np.ones(4, np.float32)}, "w.safetensors")
    assert "no place for 'pre_logits.fc.bias'" in refusal(VIT, *flags("w.safetensors"))
