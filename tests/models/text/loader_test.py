"""What the loader does for texts in any family."""

import os
import re
import shutil
from pathlib import Path

import layertap
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.models.text.checkpoints import TEXTS, assert_close, edited, on_cpu, save

VIT = Path("tests/models/data/tiny/timm_vit").absolute()
ONNX = Path("tests/models/onnx/data/case_causal.onnx").absolute()
SHAPES = {"attention_mask": (1, 7)}


def embeddings(model):
    return on_cpu(model)(TEXTS)["@embedding"]


def test_options_of_another_kind_of_model_are_refused(saved, tmp_path):
    on_cpu(VIT).save(tmp_path / "pictures.ltap")
    on_cpu(saved("bert")).save(tmp_path / "texts.ltap")
    for model in (VIT, tmp_path / "pictures.ltap", ONNX):
        for options in ({"max_tokens": 9}, {"prompt": "query"}, {"tower": "text"}):
            with pytest.raises(ValueError, match=next(iter(options))):
                layertap.load(model, **options)
    for model in (saved("bert"), tmp_path / "texts.ltap"):
        for options in ({"image_size": 32}, {"tower": "image"}, {"preprocess_like": VIT}):
            with pytest.raises(ValueError, match=next(iter(options))):
                layertap.load(model, **options)
    for model in (tmp_path / "pictures.ltap", ONNX):
        with pytest.raises(ValueError, match="has one size"):
            on_cpu(model, "images", fit="native")


def test_the_limit_is_the_tokenizer_s_or_what_the_positions_allow(saved, tmp_path):
    assert layertap.load(saved("bert")).max_tokens == 160
    assert layertap.load(saved("roberta")).max_tokens == 158
    folder = edited(
        saved("bert"), tmp_path / "a", {"tokenizer_config.json": {"model_max_length": 50}}
    )
    assert layertap.load(folder).max_tokens == 50
    assert on_cpu(saved("roberta"))("x" * 500).tokens == [158]


def test_an_onnx_file_serves_without_weights_or_for_its_own_inputs(saved, tmp_path):
    folder = edited(saved("bert"), tmp_path / "both", {})
    shutil.copy(ONNX, folder / "model.onnx")
    own = list(layertap.load(ONNX, input_shapes=SHAPES).inputs)
    assert list(layertap.load(folder).inputs) == ["input_ids"] != own
    for shapes in (SHAPES, {"input_ids": (1, 7)}):
        assert list(layertap.load(folder, input_shapes=shapes).inputs) == own
    assert layertap.load(saved("bert"), input_shapes={"input_ids": (1, 7)}).max_tokens == 160
    (folder / "model.safetensors").unlink()
    assert list(layertap.load(folder).inputs) == own
    with pytest.raises(ValueError, match="its one input is 'input_ids'"):
        layertap.load(saved("bert"), input_shapes=SHAPES)


def test_a_head_is_left_out_and_the_user_is_told(saved, caplog):
    with caplog.at_level("INFO"):
        layertap.load(saved("roberta"))
        assert not caplog.text
        layertap.load(saved("bert_classifier"))
    assert re.search("left out weights beyond the backbone: 'classifier", caplog.text)


def test_old_checkpoints_have_other_names_and_buffers(saved, tmp_path):
    for name, buffers in [("bert", ["embeddings.position_ids"]), ("gpt2", ["h.0.attn.bias"])]:
        folder = edited(saved(name), tmp_path / name, {})
        weights = {}
        for key, weight in load_file(saved(name) / "model.safetensors").items():
            key = key.replace("LayerNorm.weight", "LayerNorm.gamma").removeprefix("transformer.")
            weights[key.replace("LayerNorm.bias", "LayerNorm.beta")] = weight
        save_file(
            weights | {key: torch.ones(1, 9) for key in buffers}, folder / "model.safetensors"
        )
        np.testing.assert_array_equal(embeddings(folder), embeddings(saved(name)))


def resident_bytes(path):
    """How much of this file the process has mapped in."""
    maps = Path("/proc/self/smaps").read_text()
    return 1024 * sum(map(int, re.findall(rf"{re.escape(str(path))}\n(?:.*\n)*?Rss: +(\d+)", maps)))


@pytest.mark.parametrize("name", ["qwen3", "llama_bf16"])
def test_a_large_vocabulary_stays_in_its_file(name, tmp_path):
    folder = save(name, tmp_path / "large", vocab_size=400_000, tie_word_embeddings=True)
    on_cpu(folder, "@stem").save(tmp_path / "large.ltap")
    table = load_file(folder / "model.safetensors")["model.embed_tokens.weight"].float().clone()
    ids = np.int32([[0, 399_999, 7, 200_000]])
    for model, file in [(folder, folder / "model.safetensors"), (tmp_path / "large.ltap",) * 2]:
        before = resident_bytes(file)
        extractor = on_cpu(model, "@stem")
        np.testing.assert_array_equal(extractor(ids)["@stem"][0], table[ids[0]])
        # A copy would leave none of the file's pages mapped in, and a scan all of them.
        assert 0 < resident_bytes(file) - before < file.stat().st_size / 2
        os.utime(file, (1, 1))
        with pytest.raises(RuntimeError, match="has changed on disk"):
            extractor(ids)
    # New values are copied, so their array may change afterwards.
    values = np.float32(table) + 1
    extractor.update({"embed_tokens.weight": values})
    values[:] = 0
    assert_close(extractor(ids)["@stem"][0], table[ids[0]].numpy() + 1)
