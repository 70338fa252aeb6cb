"""ONNX models on the command line."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

from tests.data.image_files import encode, noise
from tests.job import harness as h
from tests.job.conftest import in_a_new_folder  # noqa: F401
from tests.models.onnx import onnx_writer as onnx

DATA = Path("tests/models/onnx/data").absolute()
TINY = Path("tests/models/data/tiny").absolute()
VIT = DATA / "vit_torchscript.onnx"
BLOCK = "encoder.layers.encoder_layer_0"
TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"


def photo():
    image = Image.fromarray(noise(90, 150))
    h.write("a.png", encode(image, "PNG"))
    return image


def test_preprocessing_is_never_guessed():
    image = photo()
    flags = ["--mean=0.5", "--std=0.25", "--resize=40", "--interpolation=bicubic"]
    for given in [[], *(flags[:i] + flags[i + 1 :] for i in range(4))]:
        assert "--preprocess-like" in h.extract(
            "a.png", "-t", "images", *given, model=VIT, status=1
        )
    h.extract("a.png", "-t", "images", *flags, model=VIT)
    expected = h.normalised(h.cropped(image, 40, 32, Image.Resampling.BICUBIC), 0.5, 0.25)
    np.testing.assert_allclose(np.load("out/images.npy")[0], expected, atol=1e-6)


@pytest.mark.parametrize("like", ["timm_resnet_d", "hf_deit"])
def test_preprocessing_is_taken_from_a_model_that_need_not_be_built_in(like):
    photo()
    shutil.copytree(TINY / like, "like", ignore=shutil.ignore_patterns("*.safetensors"))
    config = json.loads(Path("like/config.json").read_text())
    config["architecture" if "architecture" in config else "model_type"] = "unheard_of"
    Path("like/config.json").unlink()
    Path("like/config.json").write_text(json.dumps(config))
    flags = ["a.png", "-t", "images", "--image-size=32"]
    h.extract(*flags, model=TINY / like, out="expected")
    h.extract(*flags, "--preprocess-like=like", model=VIT)
    np.testing.assert_array_equal(np.load("out/images.npy"), np.load("expected/images.npy"))


def test_mistakes_are_told_with_their_remedy():
    photo()
    like = ["a.png", "--preprocess-like=timm:resnet50"]
    assert "--image-size" in h.extract(*like, "-t", "output", model=VIT, status=1)
    like.append("--image-size=32")
    assert "name one with -t" in h.extract(*like, model=VIT, status=1)
    assert "--roles" in h.extract(*like, "-t", f"{BLOCK}:cls", model=VIT, status=1)
    assert "only for ONNX" in h.extract(*like, model=TINY / "timm_vit", status=1)
    assert "--input-shape" in h.extract("a.png", "--input-shape=1,x", model=VIT, status=2)


def test_a_folder_gives_its_onnx_file_and_roles_reach_the_pools():
    h.write("model/onnx/model.onnx", VIT.read_bytes())
    np.save("x.npy", load_file(DATA / "inputs.safetensors")["input"])
    taps = ["-t", f"all={BLOCK}", "-t", f"mean={BLOCK}:mean", "--roles=tokens,cls"]
    assert "onnx/model.onnx" in h.extract("x.npy", *taps, model="model")
    tokens = np.load("out/all.npy")
    assert tokens.shape == (3, 17, 16)
    np.testing.assert_allclose(np.load("out/mean.npy"), tokens[:, 1:].mean(1), atol=1e-5)


def as_bf16(x):
    bits = x.view(np.uint32).astype(np.uint64)
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16).astype(np.uint32).view(np.float32)
    return np.where(np.isnan(x), x, rounded)


@pytest.mark.parametrize(("kind", "rounded"), [(10, np.float16), (16, as_bf16)])
def test_a_cast_to_16_bits_rounds_to_even(kind, rounded):
    # Every tie between two numbers of either type, the floats on both sides of it, and the limits.
    ties = np.arange(2**11, 2**19 - 2**11, dtype=np.uint32) << 12
    x = np.concatenate([ties - 1, ties, ties + 1]).view(np.float32)
    x = np.concatenate(
        [x[x >= np.finfo(np.float32).tiny], [0, np.inf, np.nan, np.finfo(np.float32).max]]
    )
    x = np.float32([x, -x])
    np.save("x.npy", x)
    few = np.float32([0.1, 2049, -1e-7, 65520, -3.4e38])
    layers = [
        onnx.node("y", "Cast", ["x"], to=kind),
        onnx.weight("few", few[None]),
        onnx.node("folded", "Cast", ["few"], to=kind),
        onnx.node("row", "Cast", ["folded"], to=1),
        onnx.weight("first", np.int64([0])),
        onnx.node("x0", "Gather", ["x", "first"], axis=1),
        onnx.node("z", "Concat", ["x0", "row"], axis=1),
    ]
    model = onnx.save("cast.onnx", [1, x.shape[1]], layers, "y")
    h.extract("x.npy", "-ty", "-tz", model=model)
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(np.load("out/y.npy"), np.float32(rounded(x)))
        np.testing.assert_array_equal(np.load("out/z.npy")[0, 1:], np.float32(rounded(few)))


@pytest.mark.parametrize("with_config", [False, True])
def test_a_cached_onnx_file_loads_offline_only_if_no_other_weights_exist(with_config):
    commit, folder = "0123456789" * 4, Path("cache/models--owner--name")
    h.write(folder / "refs/main", commit.encode())
    if with_config:
        h.write(
            folder / f"snapshots/{commit}/config.json", (TINY / "timm_vit/config.json").read_bytes()
        )
    command = [h.LAYERTAP, "nodes", "owner/name"]
    offline = os.environ | {"HF_HUB_CACHE": "cache", "HF_HUB_OFFLINE": "1"}
    assert "HF_HUB_OFFLINE" in h.run(command, 1, env=offline).stderr
    h.write(folder / f"snapshots/{commit}/onnx/model.onnx", VIT.read_bytes())
    for name in ("model.safetensors", "pytorch_model.bin"):
        assert f"{commit}/onnx/model.onnx" in h.run(command, 1, env=offline).stderr
        for suffix in ("", ".index.json"):
            h.write(folder / f".no_exist/{commit}/{name}{suffix}", b"")
    result = h.run(command, env=offline)
    assert BLOCK in result.stdout and "onnx/model.onnx" in result.stderr


def test_a_missing_shard_does_not_select_the_onnx_file():
    h.write("model/model.onnx", VIT.read_bytes())
    h.write("model/config.json", (TINY / "timm_vit/config.json").read_bytes())
    h.write("model/model.safetensors.index.json", b'{"weight_map": {"a": "one.safetensors"}}')
    assert "one.safetensors" in h.run([h.LAYERTAP, "nodes", "model"], 1).stderr


def test_minilm_matches_onnx_runtime():
    listing = h.run([h.LAYERTAP, "nodes", TEXT_MODEL, "--input-shape=input_ids=1,7"])
    assert "[batch, 7, 384]" in listing.stdout
    arrays = load_file(DATA / "minilm.safetensors")
    expected = arrays.pop("last_hidden_state")
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    inputs = [f"{name}={name}.npy" for name in arrays]
    h.extract(*inputs, "-t", "last_hidden_state", model=TEXT_MODEL)
    error = np.load("out/last_hidden_state.npy") - expected
    assert np.linalg.norm(error) < 1e-4 * np.linalg.norm(expected)

    # This tap does not need the mask, and an index beyond the vocabulary is an error.
    h.extract(*inputs, "-t", "embeddings", model=TEXT_MODEL, out="early")
    np.save("input_ids.npy", arrays["input_ids"] + 30522)
    assert "'input_ids' holds the index" in h.extract(
        *inputs, "-t", "embeddings", model=TEXT_MODEL, out="bad", status=1
    )
