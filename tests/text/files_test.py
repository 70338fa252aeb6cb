"""The ids that AutoTokenizer gives for the files of a repository."""

import json
from functools import partial

import pytest
import transformers
from huggingface_hub import snapshot_download
from tokenizers import models, normalizers

from tests.text import trained
from tools.references import texts

LISTED = {
    "0": {"content": "<s>", "special": True, "normalized": False, "rstrip": True},
    "5000": {"content": "Hello", "special": False, "normalized": True, "single_word": True},
}
ROLES = {"unk_token": "<unk>", "cls_token": "<s>", "sep_token": "</s>", "pad_token": "<pad>"}


def write(folder, kind, model_type, config, others=None):
    (folder / "tokenizer.json").write_text(trained.file_of(kind))
    files = {"config.json": {"model_type": model_type}, "tokenizer_config.json": config}
    for name, content in (files | (others or {})).items():
        (folder / name).write_text(json.dumps(content))
    return [trained.TOOL, folder, model_type]


def check(command, auto, count=100, drops=False):
    tokens = [*trained.TOKENS, *auto.all_special_tokens, "<x>"]
    assert texts.compare(command, partial(texts.by_transformers, auto), tokens, count, drops) == []
    assert texts.encode(command, [])[0] == (
        -1 if auto.pad_token_id is None else auto.pad_token_id,
        auto.model_max_length if auto.model_max_length < texts.NO_LIMIT else -1,
        auto.truncation_side == "left",
    )


@pytest.mark.parametrize(
    ("kind", "model_type", "config"),
    [
        ("wordpiece", "bert", ROLES | {"model_max_length": 77}),
        ("wordpiece", "distilbert", ROLES | {"do_lower_case": False, "strip_accents": True}),
        ("wordpiece", "bert", ROLES | {"tokenize_chinese_chars": False, "mask_token": None}),
        ("wordpiece", "mpnet", ROLES | {"added_tokens_decoder": LISTED}),
        ("gpt2", "roberta", {"add_prefix_space": True, "truncation_side": "left"}),
        ("gpt2", "gpt2", {"add_bos_token": True, "additional_special_tokens": ["<x>"]}),
        ("prefix_space", "llama", {"tokenizer_class": "GPT2Tokenizer", "image_token": "<x>"}),
        ("prefix_space", "modernbert", {"tokenizer_class": "BertTokenizer"}),
        ("clip", "clip", {"model_max_length": 1e30}),
        ("llama3", "llama", {"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "<x>"}),
        ("llama3", "llama", {"added_tokens_decoder": LISTED}),
        ("llama3", "qwen2", {"tokenizer_class": "LlamaTokenizerFast", "eos_token": "<m>"}),
        (
            "llama3",
            "qwen3",
            {"added_tokens_decoder": LISTED, "extra_special_tokens": {"a_token": "<x>"}},
        ),
        ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer"}),
        ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer", "legacy": True}),
        ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer", "add_prefix_space": False}),
        ("llama2", "mistral", {"tokenizer_class": "LlamaTokenizer"}),
        ("mistral", "siglip", {"tokenizer_class": "GemmaTokenizer"}),
        ("mistral", "siglip2", {}),
        ("unigram_bytes", "xlm-roberta", {}),
        ("unigram", "bert", {"tokenizer_class": "PreTrainedTokenizerFast", "do_lower_case": True}),
    ],
)
def test_each_class(kind, model_type, config, tmp_path):
    command = write(tmp_path, kind, model_type, config)
    check(command, transformers.AutoTokenizer.from_pretrained(tmp_path), drops="unigram" in kind)


def test_a_byte_level_file_that_names_llamas_class_is_followed(tmp_path):
    command = write(tmp_path, "llama3", "llama", {"tokenizer_class": "LlamaTokenizerFast"})
    file = json.loads(trained.file_of("llama3"))
    file["decoder"] = {"type": "ByteLevel", "add_prefix_space": True, "trim_offsets": True}
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    # As AutoTokenizer loads DeepSeek's from the hub.
    check(command, transformers.TokenizersBackend.from_pretrained(tmp_path))


def test_older_files(tmp_path):
    special = {"pad_token": {"content": "<x>", "lstrip": True}, "additional_special_tokens": ["of"]}
    others = {"special_tokens_map.json": special, "added_tokens.json": {"world": 5000}}
    command = write(tmp_path, "gpt2", "gpt2", {"pad_token": "<pad>"}, others)
    check(command, transformers.AutoTokenizer.from_pretrained(tmp_path))


def test_siglip_follows_sentencepiece(tmp_path):
    command = write(tmp_path, "unigram", "siglip", {})
    proto = trained.sentencepiece_model()
    (tmp_path / "spiece.model").write_bytes(proto.SerializeToString())
    model = models.Unigram([(piece.piece, piece.score) for piece in proto.pieces], 2, True)
    trained.assemble(model, trained.character_map()).save(str(tmp_path / "tokenizer.json"))
    auto = transformers.AutoTokenizer.from_pretrained(tmp_path)
    check(command, auto)
    # The splits of a run tie, and rounding decides between them.
    runs = [f"{word} {c * n}" for word in texts.WORDS[:20] for c in "az0.e" for n in range(3, 12)]
    ours = texts.encode(command, runs)[1]
    assert texts.differences(runs, ours, texts.by_transformers(auto, runs)) == []


def test_lower_case_comes_first(tmp_path):
    command = write(tmp_path, "prefix_space", "llama", {})
    auto = transformers.AutoTokenizer.from_pretrained(tmp_path)
    backend = auto.backend_tokenizer
    backend.normalizer = normalizers.Sequence([normalizers.Lowercase(), backend.normalizer])
    check([*command, "lower"], auto)


def test_a_published_tokenizer():
    names = ["config.json", "tokenizer*.json", "special_tokens_map.json"]
    folder = snapshot_download("sentence-transformers/all-MiniLM-L6-v2", allow_patterns=names)
    auto = transformers.AutoTokenizer.from_pretrained(folder)
    command = [trained.TOOL, folder, "bert"]
    check(command, auto, 500)
    every = texts.code_point_texts("{0} ", every=True)
    ours = texts.encode(command, every)[1]
    assert texts.differences(every, ours, texts.by_transformers(auto, every, False)) == []


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (
            {"tokenizer_class": "BertJapaneseTokenizer"},
            "'BertJapaneseTokenizer' is not implemented",
        ),
        ({"tokenizer_class": "RobertaTokenizer"}, "needs a BPE model"),
        ({"split_special_tokens": True}, "tokenizer_config.json: split_special_tokens 'true' is"),
        ({"do_lower_case": "yes"}, "do_lower_case must be true or false"),
        ({"model_max_length": 0}, "model_max_length must be at least 1"),
        ({"cls_token": None}, "cls_token is missing"),
        ([], "tokenizer_config.json: it is no JSON object"),
    ],
)
def test_what_is_refused(config, message, tmp_path):
    with pytest.raises(RuntimeError, match=message):
        texts.encode(write(tmp_path, "wordpiece", "bert", config), [])
