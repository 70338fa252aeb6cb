"""Loading, choosing taps, options and saving."""

import dataclasses
import json
import math
import os
from pathlib import Path

import layertap
import numpy as np
import pytest
from layertap import _taps

from tests.job import harness as h
from tests.python.support import (
    ONNX_VIT,
    PHOTOS,
    TAPS,
    TINY,
    VIT,
    assert_same_bytes,
    from_the_command_line,
)


@pytest.fixture(scope="module")
def model():
    return layertap.load(VIT)


def test_nodes_are_those_that_the_command_line_lists(model):
    for pattern in [[], ["blocks.*.mlp"]]:
        listed = json.loads(h.run([h.LAYERTAP, "nodes", VIT, *pattern, "--json"]).stdout)["nodes"]
        nodes = json.loads(json.dumps(list(map(dataclasses.asdict, model.nodes(*pattern)))))
        assert nodes == [node for node in listed if node["op"] != "constant"]
    assert [node.op for node in model.nodes("cls_token")] == ["constant"]
    assert model.inputs == {"images": layertap.Port("f32", ("batch", 3, 32, 32))}
    with pytest.raises(ValueError, match="nearest names.*'blocks.1'"):
        model.nodes("block.1")


def test_taps_are_a_dict_a_list_a_string_or_the_default(model):
    expected = layertap.Extractor(model, TAPS)(PHOTOS)
    listed = layertap.Extractor(model, ["mid=@block.0:map", "last=@embedding"])
    assert_same_bytes(listed(PHOTOS), expected)
    for extractor in [layertap.Extractor(model, "@embedding"), layertap.Extractor(model)]:
        assert_same_bytes(extractor(PHOTOS), {"@embedding": expected["last"]})
    assert list(layertap.Extractor(model, {"b": "blocks.*"})([])) == ["b.blocks.0", "b.blocks.1"]
    assert_same_bytes(layertap.Extractor(listed.model)(PHOTOS), expected)


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"fit": "pad", "mean": 0.25}, ["--fit=pad", "--mean=0.25"]),
        ({"resize": 50, "interpolation": "box"}, ["--resize=50", "--interpolation=box"]),
        ({"std": np.float32([0.1, 0.2, 0.3])}, ["--std=0.1,0.2,0.3"]),
        ({"devices": ["cpu:0", "cpu:1"], "threads": 3, "batch_size": 2}, []),
    ],
)
def test_options_do_what_their_flags_do(model, options, flags):
    features = layertap.Extractor(model, TAPS, **options)(PHOTOS)
    assert_same_bytes(features, from_the_command_line(PHOTOS, *flags))


def test_devices_and_threads_reach_the_executor(model):
    assert layertap.Extractor(model, devices="cpu", threads=3).devices == [
        f"cpu:{i}" for i in range(3)
    ]
    assert layertap.Extractor(model, devices="reference:0").devices == ["reference:0"]


def test_bf16_is_used_or_else_warned_of(model, caplog):
    extractor = layertap.Extractor(model, devices="cpu", precision="bf16")
    assert ("running in f32" in caplog.text) == (extractor.precision == "f32")
    plain = layertap.Extractor(model, devices="cpu")(PHOTOS)["@embedding"]
    # This model's layers are all too narrow for bf16, so no processor rounds them.
    assert (extractor(PHOTOS)["@embedding"] == plain).all()


def test_a_load_takes_other_weights_and_another_size():
    weights = VIT / "model.safetensors"
    model = layertap.load(VIT, weights=weights, image_size=(16, 40))
    expected = from_the_command_line(PHOTOS, "--image-size=16x40")
    assert_same_bytes(layertap.Extractor(model, TAPS)(PHOTOS), expected)
    with pytest.raises(FileNotFoundError, match="absent.pth"):
        layertap.load(VIT, weights="absent.pth")


def test_onnx_takes_preprocessing_roles_and_shapes():
    taps = {"cls": "encoder.layers.encoder_layer_0:cls"}
    model = layertap.load(ONNX_VIT, preprocess_like=VIT)
    expected = from_the_command_line(
        PHOTOS, f"--preprocess-like={VIT}", "--roles=tokens,cls", model=ONNX_VIT, taps=taps
    )
    assert_same_bytes(layertap.Extractor(model, taps, roles="tokens,cls")(PHOTOS), expected)
    with pytest.raises(ValueError, match="with roles="):
        layertap.Extractor(model, taps)
    with pytest.raises(NotImplementedError, match="name one with taps="):
        layertap.Extractor(model)
    with pytest.raises(ValueError, match=r"\[1, 3, 8, 8\]"):
        layertap.load(ONNX_VIT, input_shapes={"input": (1, 3, 8, 8)})


def test_a_saved_extractor_is_the_file_that_export_writes(model):
    extractor = layertap.Extractor(model, TAPS, fit="stretch")
    extractor.save("saved.ltap")
    taps = [f"--tap={name}={tap}" for name, tap in TAPS.items()]
    h.run([h.LAYERTAP, "export", VIT, *taps, "--fit=stretch", "-o", "exported.ltap"])
    assert Path("saved.ltap").read_bytes() == Path("exported.ltap").read_bytes()
    assert_same_bytes(layertap.Extractor(Path("saved.ltap"))(PHOTOS), extractor(PHOTOS))
    with pytest.raises(ValueError, match="ends in .ltap"):
        extractor.save("model.safetensors")
    with pytest.raises(FileNotFoundError, match="absent/a.ltap"):
        extractor.save("absent/a.ltap")


def test_a_model_that_mixes_rows_gets_its_batch_whole():
    x = np.linspace(0, 1, 200, dtype=np.float32)[:, None]
    y = layertap.Extractor(h.MODELS / "mixer.ltap")(x)["y"]
    np.testing.assert_allclose(y, np.exp(x) / np.exp(x).sum(), rtol=1e-5)


def test_return_nodes_go_from_node_to_name():
    model = layertap.load(TINY / "timm_resnet")
    expected = layertap.Extractor(model, {"out": "layer4", "0": "images"})(PHOTOS)
    assert_same_bytes(
        layertap.Extractor(model, return_nodes={"layer4": "out", "x": 0})(PHOTOS), expected
    )
    assert list(layertap.Extractor(model, return_nodes=["layer2", "x"])([])) == ["layer2", "x"]


def write_empty_vit(path):
    """A checkpoint of torchvision's vit_b_32 that is all zeros, and takes no room on the disk."""
    width = 768
    layers = {"conv_proj": (width, 3, 32, 32), "encoder.ln": (width,), "heads.head": (10, width)}
    shapes = {"class_token": (1, 1, width), "encoder.pos_embedding": (1, 50, width)}
    for block in (f"encoder.layers.encoder_layer_{i}." for i in range(12)):
        layers |= {block + "ln_1": (width,), block + "ln_2": (width,)}
        layers |= {block + "mlp.0": (4 * width, width), block + "mlp.3": (width, 4 * width)}
        layers[block + "self_attention.out_proj"] = (width, width)
        shapes[block + "self_attention.in_proj_weight"] = (3 * width, width)
        shapes[block + "self_attention.in_proj_bias"] = (3 * width,)
    for name, shape in layers.items():
        shapes |= {name + ".weight": shape, name + ".bias": shape[:1]}
    entries, end = {}, 0
    for name, shape in shapes.items():
        start, end = end, end + 4 * math.prod(shape)
        entries[name] = {"dtype": "F32", "shape": shape, "data_offsets": [start, end]}
    header = json.dumps(entries).encode().ljust(1 << 16)
    h.write(path, len(header).to_bytes(8, "little") + header)
    os.truncate(path, 8 + len(header) + end)


def test_return_nodes_count_repeats_as_torchvision_does():
    write_empty_vit("vit.safetensors")
    model = layertap.load("torchvision:vit_b_32", weights="vit.safetensors")
    block = "encoder.layers.encoder_layer_0."
    # tools/references/torchvision_names.py compares every name by its values.
    for theirs, ours in {"ln": "ln_1", "ln_1": "ln_2", "add": "add", "add_1": "add#1"}.items():
        extractor = layertap.Extractor(model, return_nodes=[block + theirs])
        assert extractor.model.nodes()[-1].name == block + ours
    with pytest.raises(ValueError, match="torchvision's names there"):
        layertap.Extractor(model, return_nodes=[block + "ln_2"])
    with pytest.raises(ValueError, match="does not take as PyTorch does"):
        layertap.Extractor(model, return_nodes=["reshape"])
    assert _taps.resolve(model, None, {"getitem_5": "cls"}) == ["cls=@embedding"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"taps": "block.1"}, ValueError, "nearest names.*'blocks.1'"),
        ({"taps": {"blocks.1": "out"}}, ValueError, "return_nodes is torchvision's"),
        ({"taps": []}, ValueError, "at least one tap"),
        ({"taps": [3]}, TypeError, "taps takes a string, not int"),
        ({"taps": {"a=b": "norm"}}, ValueError, "cannot contain '='"),
        ({"taps": "norm", "return_nodes": ["norm"]}, TypeError, "not both"),
        ({"taps": "a --b\udce9\0"}, ValueError, r"named 'a --b\\xe9\\x00'"),
        ({"devices": "tpu"}, ValueError, "no kind of device 'tpu'"),
        ({"devices": "cuda:99"}, (RuntimeError, ValueError), "(?i)cuda|NVIDIA"),
        ({"devices": 0}, TypeError, "devices takes a string"),
        (
            {"precision": "fp16"},
            ValueError,
            "precision takes one of f32, bf16, f16, tf32, int8, not 'fp16'",
        ),
        ({"precision": "f16", "devices": "cpu"}, (NotImplementedError, ValueError), "f32"),
        ({"threads": 0}, ValueError, "threads must be from 1"),
        ({"threads": 10**6}, ValueError, "number of threads"),
        ({"batch_size": 2**70}, ValueError, "batch_size must be"),
        ({"batch_size": 2.0}, TypeError, "whole number"),
        ({"fit": "cover"}, ValueError, "fit takes one of crop, stretch, pad, native, not"),
        ({"fit": "pad", "resize": 40}, ValueError, "resize= is the size before a crop"),
        ({"mean": (1, 2)}, ValueError, "one number or three"),
        ({"mean": (123, 116, 103)}, ValueError, "cannot be 123: divide it and std= by 255"),
        ({"channels": "grey"}, ValueError, "one of rgb, bgr"),
        ({"pixel_range": (5, 1)}, ValueError, "pixel_range= takes a number and a higher one"),
        ({"pixel_range": 4095}, TypeError, "pixel_range takes"),
        ({"background": (0.5, 0.5, 0.5)}, ValueError, "from 0 to 255"),
        ({"mean": math.nan}, ValueError, "mean"),
        ({"std": 0}, ValueError, "std"),
        ({"exif": True}, ValueError, "exif takes one of apply, ignore"),
    ],
    ids=lambda value: repr(value) if isinstance(value, dict) else "",
)
def test_a_bad_option_is_named(model, options, error, message):
    with pytest.raises(error, match=message):
        layertap.Extractor(model, **options)


def test_a_bad_model_is_named(model):
    h.write("cut.ltap", h.IMAGE_MODEL.read_bytes()[:-1])
    for spec, options, error, message in [
        ("absent.ltap", {}, FileNotFoundError, "absent.ltap"),
        ("cut.ltap", {}, ValueError, "cut off"),
        ("timm:resnet50", {}, ValueError, "checkpoint with weights="),
        (None, {}, TypeError, "not NoneType"),
        (VIT, {"image_size": 2**31 - 1}, ValueError, "size"),
        (VIT, {"image_size": (1, 2, 3)}, ValueError, "image_size takes"),
    ]:
        with pytest.raises(error, match=message):
            layertap.load(spec, **options)
    with pytest.raises(TypeError, match="layertap.Model, a name or a path, not dict"):
        layertap.Extractor({})
    with pytest.raises(ValueError, match="each item needs one row"):
        layertap.Extractor(model, "cls_token")(PHOTOS)


@pytest.mark.parametrize("name", ["fc2", "taps", "devices", "model", "mean"])
def test_an_assignment_that_would_be_ignored_raises(name):
    extractor = layertap.Extractor(VIT)
    for target in (extractor, extractor.model, layertap.RayExtractor(VIT, column="image")):
        with pytest.raises(AttributeError, match=f"{type(target).__name__}.{name} cannot be set"):
            setattr(target, name, None)


def test_a_subclass_may_have_attributes_of_its_own():
    class Labelled(layertap.Extractor):
        pass

    extractor = Labelled(VIT)
    extractor.label = "mine"
    assert extractor.label == "mine"
