"""Each family of texts against hooks in transformers."""

import functools

import layertap
import numpy as np
import pytest

from tests.models.text.checkpoints import FAMILIES, TEXTS, assert_close, edited, on_cpu
from tools.references.text_models import BLOCK, error, hooked, open_model


@functools.cache
def reference(folder):
    """The ids of TEXTS, and the rows of each tap."""
    tokenizer, model = open_model(folder)
    ids = [tokenizer(text)["input_ids"] for text in TEXTS]
    rows = [hooked(model, row) for row in ids]
    return ids, {tap: [row[tap] for row in rows] for tap in rows[0]}


def at_names(expected):
    return [tap for tap in expected if tap.startswith("@")]


def assert_matches(folder, ours, count=None):
    """`ours` has the rows of the first `count` texts."""
    ids, expected = reference(folder)
    assert [row.tolist() for row in ours.pop("token_ids")] == ids[:count]
    del ours["token_spans"]
    for tap, rows in ours.items():
        assert_close(rows, expected[tap][:count], tap)


def padded(ids, length):
    return np.int32([row + [-1] * (length - len(row)) for row in ids])


@pytest.mark.parametrize("name", FAMILIES)
def test_texts_give_every_at_name_and_each_module_of_a_block(saved, name):
    _, expected = reference(saved(name))
    # Dropouts have no node, nor has the identity in place of the first norm of ModernBERT.
    modules = [tap for tap in expected if BLOCK.match(tap) and "drop" not in tap]
    modules = [tap for tap in modules if tap != "layers.0.attn_norm"]
    extractor = on_cpu(saved(name), at_names(expected) + modules)
    assert_matches(saved(name), extractor(TEXTS))


@pytest.mark.parametrize("name", FAMILIES)
def test_ids_give_the_same_with_any_padding_and_with_none(saved, name):
    ids, expected = reference(saved(name))
    extractor = on_cpu(saved(name), at_names(expected))
    together = extractor(padded(ids, 151))
    alone = [extractor(np.int32([row])) for row in ids]
    for tap in at_names(expected):
        real = [tuple(map(slice, row.shape)) for row in expected[tap]]
        assert_close([together[tap][i][part] for i, part in enumerate(real)], expected[tap], tap)
        assert_close([rows[tap][0] for rows in alone], expected[tap], tap)
    # No real token attends to padding.
    assert not together["@block.1.attention"][1][:, : len(ids[1]), len(ids[1]) :].any()


def test_ids_that_are_padded_on_the_left_are_refused(saved):
    with pytest.raises(ValueError, match="in row 1 of 'input_ids', a token follows the padding"):
        on_cpu(saved("roberta"), ["@embedding"])(np.int32([[5, 6, -1], [-1, 5, 6]]))


def test_a_pattern_leaves_out_the_weights_that_gpt2_stores_transposed(saved):
    rows = on_cpu(saved("gpt2"), ["h.0.mlp.*"])(TEXTS[:1])
    assert {"h.0.mlp.c_fc", "h.0.mlp.c_proj"} <= set(rows)


@pytest.mark.parametrize("devices", ["reference", "cuda"])
@pytest.mark.parametrize("name", ["mpnet", "modernbert", "mistral"])
def test_the_reference_backend_and_simulated_gpus_agree(saved, name, devices):
    taps = ["@embedding", "@block.1", "@block.1.attention", "@block.1:last"]
    extractor = layertap.Extractor(
        saved(name), taps, devices=f"{devices}:0", batch_size=2, max_tokens=24
    )
    assert_matches(saved(name), extractor(TEXTS[:3]), 3)


def test_hidden_keys_do_not_overflow_16_bits_on_a_simulated_gpu(saved):
    _, expected = reference(saved("roberta"))
    extractor = layertap.Extractor(
        saved("roberta"), devices="cuda:0", precision="f16", batch_size=2, max_tokens=24
    )
    rows = extractor(TEXTS[:3])["@embedding"]
    assert error(rows, np.stack(expected["@embedding"][:3])) < 2e-2


@pytest.mark.parametrize(
    ("name", "tap"),
    [("bert", "@block.1:cls"), ("modernbert", "@block.1:cls"), ("mistral", "@block.1:last")],
)
def test_one_token_alone_keeps_its_mask_and_window(saved, name, tap):
    """With only this tap, the runtime may narrow the last block to that token."""
    rows = on_cpu(saved(name), tap)(TEXTS)[tap]
    assert_close(rows, reference(saved(name))[1][tap])


@pytest.mark.parametrize("name", ["mpnet", "modernbert", "qwen2"])
def test_a_saved_extractor_takes_every_length_and_gives_the_same_bytes(saved, name, tmp_path):
    taps = at_names(reference(saved(name))[1])
    extractor = on_cpu(saved(name), taps)
    extractor.save(tmp_path / "text.ltap")
    before, after = extractor(TEXTS), on_cpu(tmp_path / "text.ltap")(TEXTS)
    for tap in taps:
        assert [row.tobytes() for row in after[tap]] == [row.tobytes() for row in before[tap]]
    again = on_cpu(tmp_path / "text.ltap", "@block.1:mean")
    assert_close(again(TEXTS)["@block.1:mean"], reference(saved(name))[1]["@block.1:mean"])


def test_a_pool_over_attention_covers_only_real_queries_and_keys(saved):
    tap = "@block.0.attention"
    extractor = on_cpu(saved("gpt2"), {"y": f"{tap}:mean"}, roles=[f"{tap}:nchw"])
    expected = [row.mean(axis=(1, 2)) for row in reference(saved("gpt2"))[1][tap]]
    assert_close(extractor(TEXTS)["y"], expected)


def test_flat_keeps_a_text_s_own_tokens_or_is_refused(saved):
    rows = on_cpu(saved("gpt2"), {"y": "@block.0:flat:l2"})(TEXTS)["y"]
    expected = [row.ravel() for row in reference(saved("gpt2"))[1]["@block.0"]]
    assert_close(rows, [row / np.linalg.norm(row) for row in expected])
    with pytest.raises(ValueError, match="mix a text's tokens with its padding"):
        on_cpu(saved("gpt2"), "@block.0.attention:flat")


def test_a_decoder_stops_at_its_last_tap_and_has_no_class_token(saved):
    extractor = on_cpu(saved("qwen3"), "@block.0:last")
    names = [node.name for node in extractor.model.nodes()]
    assert any(name.startswith("layers.0.") for name in names)
    assert not any(name.startswith("layers.1.") for name in names)
    with pytest.raises(ValueError, match="needs a class token"):
        on_cpu(saved("qwen3"), "@block.0:cls")


@pytest.mark.parametrize(
    ("name", "members"),
    [
        (
            "qwen2",
            {
                "rope_parameters": None,
                "layer_types": None,
                "rope_theta": 500,
                "rope_scaling": {
                    "type": "yarn",
                    "factor": 4,
                    "original_max_position_embeddings": 40,
                },
            },
        ),
        (
            "modernbert",
            {
                "rope_parameters": None,
                "layer_types": None,
                "global_attn_every_n_layers": 2,
                "global_rope_theta": 300.0,
                "local_rope_theta": 20.0,
                "position_embedding_type": "absolute",
            },
        ),
    ],
)
def test_the_fields_of_older_configs_are_followed(saved, name, members, tmp_path):
    folder = edited(saved(name), tmp_path / "old", {"config.json": members})
    assert_matches(folder, on_cpu(folder, "@block.1")(TEXTS))


@pytest.mark.parametrize(
    ("name", "members", "named"),
    [
        ("bert", {"position_embedding_type": "relative_key"}, "position_embedding_type"),
        ("bert", {"is_decoder": True}, "is_decoder"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("llama3", {"rope_parameters": {"rope_type": "longrope"}}, "longrope"),
        ("llama3", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama3", {"head_dim": 7}, "even width"),
        ("mistral", {"num_key_value_heads": 3}, "cannot share 3"),
        ("qwen2", {"layer_types": ["full_attention", "linear_attention"]}, "layer_types"),
        ("modernbert", {"layer_types": ["full_attention"]}, "a list of 2 names"),
        ("qwen3", {"num_hidden_layers": 1, "layer_types": None}, "no place for 'layers.1."),
    ],
)
def test_what_is_not_implemented_is_refused_by_name(saved, name, members, named, tmp_path):
    with pytest.raises((NotImplementedError, ValueError), match=named):
        layertap.load(edited(saved(name), tmp_path / "other", {"config.json": members}))


def test_a_null_rotary_base_is_not_taken_for_the_usual_one(saved):
    arguments = {"rope_parameters": None, "local_rope_theta": None}
    with pytest.raises(NotImplementedError, match="local_rope_theta"):
        layertap.load(saved("modernbert"), model_args=arguments)
