"""Extractor.update and Model.graft, without PyTorch."""

import json
import pickle
import shutil
import threading
from pathlib import Path

import layertap
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.job import harness as h
from tests.models.onnx import onnx_writer
from tests.python.support import PHOTOS, TAPS, TINY, VIT, assert_same_bytes, run_python

RESNET = TINY / "timm_resnet_d"
TWO = "reference:0,reference:1"


def retrained(folder):
    """Other weights under the checkpoint's own keys, and a model that is loaded from them."""
    random = np.random.default_rng(0)
    weights = {}
    for file in Path(folder).glob("*.safetensors"):
        weights |= load_file(file)
    for key, array in weights.items():
        if array.dtype.kind == "f":
            weights[key] = np.asarray(array * random.uniform(0.5, 1.5, array.shape), array.dtype)
    shutil.copytree(folder, "retrained", ignore=shutil.ignore_patterns("*.safetensors*"))
    save_file(weights, "retrained/model.safetensors")
    return weights, layertap.load("retrained")


@pytest.mark.parametrize(
    ("model", "tap", "prefix"),
    [
        ("timm_resnet_d", "layer1", ""),
        ("timm_resnet_d", "layer2:mean", "module.module."),
        ("timm_vit", "@block.0", "_orig_mod.module."),
        # These have the library's prefix, and weights that no model here reads.
        ("hf_dinov2_registers", "@block.0:cls", "module."),
        ("hf_clip", "@embedding", ""),
        ("hf_vit_sharded", "@logits", ""),
    ],
)
def test_a_whole_state_dict_gives_a_pruned_extractor_what_a_load_of_it_gives(model, tap, prefix):
    weights, expected = retrained(TINY / model)
    extractor = layertap.Extractor(TINY / model, tap, devices="cpu:0,cpu:1")
    before = extractor(PHOTOS)
    extractor.update({prefix + key: array for key, array in weights.items()})
    assert_same_bytes(extractor(PHOTOS), layertap.Extractor(expected, tap)(PHOTOS))
    assert not np.allclose(extractor(PHOTOS)[tap], before[tap])


def test_the_names_that_transformers_5_gives_a_vit_are_known():
    weights, expected = retrained(TINY / "hf_vit_pooler_f16")
    for old, new in [("encoder.layer.", "layers."), (".intermediate.dense.", ".mlp.fc1.")]:
        weights = {
            key.replace(old, new) if ".intermediate." in key else key: array
            for key, array in weights.items()
        }
    assert "layers.0.mlp.fc1.weight" in weights
    extractor = layertap.Extractor(TINY / "hf_vit_pooler_f16")
    extractor.update(weights)
    assert_same_bytes(extractor(PHOTOS), layertap.Extractor(expected)(PHOTOS))


def test_every_device_gets_a_copy_and_nothing_else_changes():
    model = layertap.load(VIT)
    extractor, other = (layertap.Extractor(model, devices=TWO, batch_size=1) for _ in range(2))
    before, old_model = extractor(PHOTOS), extractor.model
    bias = np.arange(16.0)
    extractor.update({"norm.weight": np.zeros(32, np.float16)[::2], "norm.bias": bias})
    bias[:] = 0
    for updated in [extractor, layertap.Extractor(extractor.model)]:
        assert (updated(PHOTOS * 3)["@embedding"] == np.arange(16)).all()
    for kept in [other, *(layertap.Extractor(each, devices=TWO) for each in (model, old_model))]:
        assert_same_bytes(kept(PHOTOS), before)


ONES = np.ones(16, np.float32)


@pytest.mark.parametrize(
    ("weights", "error", "message"),
    [
        ({"norm.wieght": ONES}, ValueError, "'norm.wieght' is no weight.* 'norm.weight'"),
        ({"module.haed.bias": ONES}, ValueError, "nearest names are 'head.bias'"),
        ({"bn.num_batches_tracked": np.int64(1)}, ValueError, "no weight"),
        ({"norm.weight": ONES[:3]}, ValueError, r"must be \[16\], not \[3\]"),
        ({"head.weight": ONES}, ValueError, "'head.weight' must be"),
        ({"norm.weight": ONES.astype(np.int8)}, ValueError, "takes floats, not int8"),
        ({"module.norm.bias": 2 * ONES}, ValueError, "same weight as 'norm.bias'"),
        ({"norm.weight": [1.0] * 16}, TypeError, "'norm.weight' takes .* not list"),
        ({3: ONES}, TypeError, "takes a string"),
        ({f"x{i}": ONES for i in range(1000)}, ValueError, "and 990 more"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refused_update_changes_nothing(weights, error, message):
    extractor = layertap.Extractor(VIT)
    before = extractor(PHOTOS)
    with pytest.raises(error, match=message):
        extractor.update({"norm.bias": ONES} | weights)
    assert_same_bytes(extractor(PHOTOS), before)


def test_a_saved_extractor_knows_only_its_own_weights():
    weights, expected = retrained(RESNET)
    layertap.Extractor(RESNET, "layer1").save("early.ltap")
    extractor = layertap.Extractor("early.ltap")
    with pytest.raises(ValueError, match="strict=False"):
        extractor.update(weights)
    for nothing in [{}, {"state_dict": weights}]:
        with pytest.raises(ValueError, match="none of the model's weights"):
            extractor.update(nothing, strict=False)
    extractor.update(weights, strict=False)
    assert_same_bytes(extractor(PHOTOS), layertap.Extractor(expected, "layer1")(PHOTOS))


def test_a_running_call_keeps_its_weights_from_its_first_image_to_its_last(monkeypatch):
    extractor = layertap.Extractor(VIT, batch_size=1)
    before = extractor(PHOTOS * 4)
    monkeypatch.setattr(layertap._inputs, "_GROUP_BYTES", 1)

    def images():
        for number, path in enumerate(PHOTOS * 4):
            if number == 7:
                extractor.update({"norm.weight": 0 * ONES, "norm.bias": ONES})
            yield path.read_bytes()

    assert_same_bytes(extractor(images()), before)
    assert (extractor(PHOTOS)["@embedding"] == 1).all()


def test_calls_beside_updates_never_mix_two_sets_of_weights():
    extractor = layertap.Extractor(VIT, devices="cpu:0,cpu:1", batch_size=1)
    extractor.update({"norm.weight": 0 * ONES, "norm.bias": 0 * ONES})
    files, done, seen = h.make_photos(40), threading.Event(), set()

    def keep_updating():
        step = 0
        while not done.is_set():
            step += 1
            extractor.update({"norm.bias": step * ONES})

    thread = threading.Thread(target=keep_updating)
    thread.start()
    try:
        while len(seen) < 10 and thread.is_alive():
            [value] = np.unique(extractor(files)["@embedding"])
            seen.add(value)
    finally:
        done.set()
        thread.join()
    assert len(seen) == 10


def test_pickles_forks_files_and_jobs_have_the_new_weights():
    weights, model = retrained(RESNET)
    expected = layertap.Extractor(model, {"x": "layer1"})(PHOTOS)
    extractor = pickle.loads(pickle.dumps(layertap.Extractor(RESNET, {"x": "layer1"})))
    extractor.update(weights)
    extractor.save("new.ltap")
    assert_same_bytes(pickle.loads(pickle.dumps(extractor))(PHOTOS), expected)
    assert_same_bytes(layertap.Extractor("new.ltap")(PHOTOS), expected)
    assert_same_bytes(layertap.extract(extractor.model, PHOTOS, output="out"), expected)
    program = """
        import os, pickle, signal, sys
        import layertap, numpy as np, pytest

        extractor = layertap.Extractor(sys.argv[1])
        extractor.update({"norm.weight": np.zeros(16), "norm.bias": np.full(16, 7.0)})
        if os.fork() == 0:
            signal.alarm(30)
            with pytest.raises(RuntimeError, match="before a fork"):
                extractor.update({"norm.bias": np.ones(16)})
            for new in [pickle.loads(pickle.dumps(extractor)), layertap.Extractor(extractor.model)]:
                assert (new(sys.argv[2])["@embedding"] == 7).all()
            sys.exit(0)
        assert os.wait()[1] == 0
        """
    run_python(program, VIT, PHOTOS[0])


def linear_head(weight):
    """An ONNX model that multiplies by `weight`, which it calls "weight"."""
    parts = [onnx_writer.weight("weight", weight), onnx_writer.node("y", "MatMul", ["x", "weight"])]
    return layertap.load(onnx_writer.save("head.onnx", [1, len(weight)], parts, "y"))


def test_a_whole_model_is_grafted_under_a_name_and_can_be_updated():
    model = layertap.load(RESNET)
    pooled = layertap.Extractor(model, {"x": "layer2:mean"})(PHOTOS)["x"]
    weight = np.random.default_rng(0).normal(size=(pooled.shape[1], 3)).astype(np.float32)
    probe = model.graft(linear_head(weight), onto="layer2:mean", name="probe")
    assert probe.outputs == {"probe": layertap.Port("f32", ("batch", 3))}
    extractor = layertap.Extractor(probe, ["probe", "x=layer2:mean"], devices=TWO)
    np.testing.assert_allclose(extractor(PHOTOS)["probe"], pooled @ weight, atol=1e-4)

    weights, changed = retrained(RESNET)
    extractor.update(weights | {"probe.weight": 2 * weight})
    pooled = layertap.Extractor(changed, {"x": "layer2:mean"})(PHOTOS)["x"]
    np.testing.assert_allclose(extractor(PHOTOS)["x"], pooled, atol=1e-4)
    np.testing.assert_allclose(extractor(PHOTOS)["probe"], pooled @ weight * 2, atol=1e-4)


def test_a_head_may_take_the_name_of_the_one_that_it_replaces():
    model, weight = layertap.load(VIT), np.eye(16, 2, dtype=np.float32)
    embedding = layertap.Extractor(model)(PHOTOS)["@embedding"]
    extractor = layertap.Extractor(model.graft(linear_head(weight)))
    np.testing.assert_allclose(extractor(PHOTOS)["head"], embedding[:, :2], atol=1e-6)
    extractor.update({"head.weight": -weight})
    np.testing.assert_allclose(extractor(PHOTOS)["head"], -embedding[:, :2], atol=1e-6)


def test_a_scope_of_another_model_is_grafted():
    weights, donor = retrained(VIT)
    model = layertap.load(VIT)
    embedding = layertap.Extractor(model)(PHOTOS)["@embedding"]
    extractor = layertap.Extractor(model.graft(donor, scope="head"))
    expected = embedding @ weights["head.weight"].T + weights["head.bias"]
    np.testing.assert_allclose(extractor(PHOTOS)["head"], expected, atol=1e-5)
    extractor.update({"norm.weight": 0 * ONES, "norm.bias": 0 * ONES})
    assert (extractor(PHOTOS)["head"] == weights["head.bias"]).all()
    assert list(model.graft(donor, scope="blocks.0", onto="blocks.1", name="a").outputs) == [
        "a.blocks.0"
    ]


def test_a_graft_that_does_not_fit_is_refused():
    model, head = layertap.load(VIT), linear_head(np.ones((7, 3), np.float32))
    pair = layertap.load(h.MODELS / "pair.ltap")
    for arguments, options, error, message in [
        ([head], {}, ValueError, r"takes f32\[batch, 7\], but '@embedding' gives f32\[batch, 16\]"),
        ([head], {"onto": "blocks.*"}, ValueError, "must name one value"),
        ([head], {"onto": "block.1"}, ValueError, "nearest names"),
        ([pair], {}, ValueError, "takes one value"),
        ([model], {"scope": "blocks.0", "onto": "blocks.1"}, ValueError, "apart with name="),
        ([json], {}, TypeError, "a layertap.Model or an nn.Module, not module"),
    ]:
        with pytest.raises(error, match=message):
            model.graft(*arguments, **options)
    with pytest.raises(ValueError, match="onto must say which"):
        layertap.Extractor(model, TAPS).model.graft(head)
