"""@embedding against `encode` of sentence-transformers."""

import json

import layertap
import pytest
import torch
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from tests.models.text.checkpoints import TEXTS, assert_close, edited, on_cpu

MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
PROMPTS = {"query": "Find: ", "document": "In this passage "}


def encoder(base, folder, steps, **options):
    transformer = modules.Transformer(str(base), max_seq_length=40)
    SentenceTransformer(modules=[transformer, *steps], device="cpu", **options).save(
        str(folder), create_model_card=False
    )
    return folder


def assert_encodes(folder, prompt=None, model=None):
    expected = SentenceTransformer(str(folder), device="cpu").encode(TEXTS, prompt_name=prompt)
    ours = on_cpu(model or folder, prompt=prompt)(TEXTS)
    assert_close(ours["@embedding"], expected)
    return ours


@pytest.fixture(scope="module")
def plain(saved, tmp_path_factory):
    steps = [modules.Pooling(32), modules.Dense(32, 16), modules.Normalize()]
    return encoder(saved("bert"), tmp_path_factory.mktemp("plain"), steps, prompts=PROMPTS)


@pytest.mark.parametrize("name", ["bert", "qwen3"])
@pytest.mark.parametrize("include_prompt", [True, False])
def test_every_pooling_mode_with_and_without_the_prompt(saved, name, include_prompt, tmp_path):
    pooling = modules.Pooling(32, MODES[::-1], include_prompt)
    folder = encoder(saved(name), tmp_path, [pooling], prompts=PROMPTS, default_prompt_name="query")
    assert assert_encodes(folder).cut == [3]
    assert_encodes(folder, "document")


def test_dense_layers_then_a_unit_length_then_a_cut(saved, tmp_path):
    steps = [
        modules.Pooling(32, "cls"),
        modules.Dense(32, 24, activation_function=torch.nn.GELU(), use_residual=True),
        modules.Dropout(),
        modules.Dense(24, 24, bias=False, activation_function=None, use_residual=True),
        modules.Dense(24, 16),
        modules.Normalize(),
    ]
    folder = encoder(saved("mpnet"), tmp_path, steps, truncate_dim=10)
    assert assert_encodes(folder)["@embedding"].shape == (4, 10)


def test_the_files_of_older_releases(saved, tmp_path):
    folder = edited(saved("roberta"), tmp_path / "old", {})
    paths = {"Transformer": "", "Pooling": "1_Pooling", "Normalize": "2_Normalize"}
    (folder / "1_Pooling").mkdir()
    files = {
        "modules.json": [
            {"idx": i, "name": str(i), "path": path, "type": f"sentence_transformers.models.{kind}"}
            for i, (kind, path) in enumerate(paths.items())
        ],
        "sentence_bert_config.json": {"max_seq_length": 24, "do_lower_case": True},
        "1_Pooling/config.json": {
            "word_embedding_dimension": 32,
            "pooling_mode_mean_tokens": True,
            "pooling_mode_cls_token": True,
            "pooling_mode_max_tokens": False,
        },
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    assert assert_encodes(folder).tokens[3] == 24


@pytest.mark.parametrize("name", ["distilbert", "llama_bf16"])
def test_a_model_without_modules_pools_as_the_library_would(saved, name):
    options = {"device": "cpu", "model_kwargs": {"dtype": torch.float32}}
    expected = SentenceTransformer(str(saved(name)), **options).encode(TEXTS)
    assert_close(on_cpu(saved(name))(TEXTS)["@embedding"], expected)


def test_a_saved_model_takes_another_prompt_and_limit(plain, tmp_path):
    path = tmp_path / "text.ltap"
    on_cpu(plain).save(path)
    assert_encodes(plain, "query", path)
    library = SentenceTransformer(str(plain), device="cpu")
    for limit in (9, 60):
        library.max_seq_length = limit
        for model in (plain, path):
            ours = on_cpu(model, max_tokens=limit)(TEXTS)
            assert_close(ours["@embedding"], library.encode(TEXTS))
            assert ours.tokens[3] == limit


def test_a_saved_pooling_that_skips_the_prompt_keeps_that_prompt(plain, tmp_path):
    folder = edited(plain, tmp_path / "a", {"1_Pooling/config.json": {"include_prompt": False}})
    on_cpu(folder, prompt="query").save(tmp_path / "text.ltap")
    assert_encodes(folder, "query", tmp_path / "text.ltap")
    with pytest.raises(ValueError, match="export it again"):
        layertap.load(tmp_path / "text.ltap", prompt="document")


def test_choices_that_cannot_be_followed_are_refused(plain, saved):
    for options, message in [
        ({"prompt": "querry"}, "'document', 'query'"),
        ({"max_tokens": 161}, "from 3 to 160"),
        ({"max_tokens": 7, "prompt": "query"}, "from 8 to 160 for this model and prompt"),
        ({"weights": saved("bert")}, "Dense modules have weights of their own"),
    ]:
        with pytest.raises(ValueError, match=message):
            layertap.load(plain, **options)


@pytest.mark.parametrize(
    ("file", "members", "named"),
    [
        ("sentence_bert_config.json", {"modality_config": {"message": {}}}, "chat template"),
        ("sentence_bert_config.json", {"config_args": {"is_causal": True}}, "is_causal"),
        ("sentence_bert_config.json", {"query_length": 32}, "query_length"),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}, "SparseEncoder"),
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "median"),
        ("2_Dense/config.json", {"activation_function": "my.Tanh"}, "my.Tanh"),
        ("2_Dense/config.json", {"module_input_name": "token_embeddings"}, "module_input_name"),
        ("2_Dense/config.json", {"out_features": 8}, "must have 'linear.weight'"),
    ],
)
def test_options_that_are_not_implemented_are_named(plain, file, members, named, tmp_path):
    with pytest.raises((NotImplementedError, ValueError), match=named):
        layertap.load(edited(plain, tmp_path / "other", {file: members}))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"type": "sentence_transformers.models.Router"}, "Router"),
        ({"type": "custom.Dense"}, "custom.Dense"),
        ({"path": "../2_Dense"}, "not in the model's folder"),
        ({"path": "absent"}, "absent/config.json"),
    ],
)
def test_a_module_is_never_passed_over(plain, change, named, tmp_path):
    folder = edited(plain, tmp_path / "other", {})
    entries = json.loads((folder / "modules.json").read_text())
    entries[2] |= change
    (folder / "modules.json").write_text(json.dumps(entries))
    with pytest.raises((NotImplementedError, ValueError), match=named):
        layertap.load(folder)
