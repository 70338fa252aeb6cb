"""Tiny models of texts with seeded weights, as folders in the hub's layout."""

import json
import string
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

TINY = Path(__file__).absolute().parents[1] / "models/data/tiny"
WIDTH = 8
# The tokens of the BERT, by id.
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "cat", "dog", "saw", "query", "."]
WORDS += [":", *string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase)]
BERT_LIMIT = 24


def ids_of(*words):
    return [WORDS.index(word) for word in ("[CLS]", *words, "[SEP]")]


def _write(folder, weights, **files):
    folder = Path(folder)
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / f"{name}.json").write_text(json.dumps(content))
    save_file(weights, folder / "model.safetensors")
    return folder


def _weights(tables, layers, transposed=False):
    """`tables` has the rows of each, and `layers` the (out, in) of each, or None for a norm."""
    random = np.random.default_rng(0)
    weights = {f"{name}.weight": random.normal(size=(rows, WIDTH)) for name, rows in tables.items()}
    for name, shape in layers.items():
        weight = random.normal(0, 0.4, shape) if shape else random.uniform(0.5, 1.5, WIDTH)
        weights[f"{name}.bias"] = random.normal(0, 0.1, len(weight))
        weights[f"{name}.weight"] = weight.T if transposed else weight
    return {name: np.ascontiguousarray(value, np.float32) for name, value in weights.items()}


def _blocks(prefix, layers):
    return {f"{prefix}.{i}.{name}": shape for i in range(2) for name, shape in layers.items()}


def _tokenizer(model, special, **parts):
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [
        {"id": model["vocab"][name], "content": name, "special": True} | flags for name in special
    ]
    absent = dict.fromkeys(["normalizer", "pre_tokenizer", "post_processor", "decoder"])
    return {"version": "1.0", "added_tokens": added, "model": model} | absent | parts


def _byte_tokenizer(special, **parts):
    """Each byte is the token of that id, and the special ones follow."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    tokens = [chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in range(256)]
    vocabulary = {token: i for i, token in enumerate([*tokens, *special])}
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    return _tokenizer(model, special, pre_tokenizer=level, **parts)


_GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
_SIZES = {"hidden_size": WIDTH, "intermediate_size": 12, "num_attention_heads": 2}
_SIZES["num_hidden_layers"] = 2


def make_bert(folder):
    """A sentence-transformers model that takes the mean, and has the prompt "query"."""
    square = (WIDTH, WIDTH)
    block = {f"attention.self.{name}": square for name in ("query", "key", "value")}
    block |= {"attention.output.dense": square, "attention.output.LayerNorm": None}
    block |= {"intermediate.dense": (12, WIDTH), "output.dense": (WIDTH, 12)}
    block |= {"output.LayerNorm": None}
    tables = {"word": len(WORDS), "position": 40, "token_type": 2}
    weights = _weights(
        {f"embeddings.{name}_embeddings": rows for name, rows in tables.items()},
        {"embeddings.LayerNorm": None} | _blocks("encoder.layer", block),
    )
    pieces = {"type": "WordPiece", "vocab": {word: i for i, word in enumerate(WORDS)}}
    pieces |= {"unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    pieces["max_input_chars_per_word"] = 100
    normalizer = {"type": "BertNormalizer", "strip_accents": None}
    normalizer |= dict.fromkeys(["clean_text", "handle_chinese_chars", "lowercase"], True)
    modules = [
        {"path": path, "type": f"sentence_transformers.models.{kind}"}
        for kind, path in [("Transformer", ""), ("Pooling", "1_Pooling")]
    ]
    return _write(
        folder,
        weights,
        config={"model_type": "bert", "vocab_size": len(WORDS), "max_position_embeddings": 40}
        | _SIZES,
        tokenizer=_tokenizer(
            pieces,
            WORDS[:5],
            normalizer=normalizer,
            pre_tokenizer={"type": "BertPreTokenizer"},
            post_processor={"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        ),
        tokenizer_config=_GENERIC,
        modules=modules,
        sentence_bert_config={"max_seq_length": BERT_LIMIT},
        config_sentence_transformers={"prompts": {"query": "query: "}},
        **{"1_Pooling/config": {"embedding_dimension": WIDTH, "pooling_mode": "mean"}},
    )


def make_gpt2(folder, positions=128):
    """Its ids are a text's bytes, and it adds no token."""
    block = {"ln_1": None, "attn.c_attn": (3 * WIDTH, WIDTH), "attn.c_proj": (WIDTH, WIDTH)}
    block |= {"ln_2": None, "mlp.c_fc": (4 * WIDTH, WIDTH), "mlp.c_proj": (WIDTH, 4 * WIDTH)}
    weights = _weights({"wte": 257, "wpe": positions}, _blocks("h", block) | {"ln_f": None}, True)
    config = {"model_type": "gpt2", "vocab_size": 257, "n_positions": positions}
    config |= {"n_embd": WIDTH, "n_layer": 2, "n_head": 2}
    tokenizer = _byte_tokenizer(["<|endoftext|>"])
    return _write(folder, weights, config=config, tokenizer=tokenizer, tokenizer_config=_GENERIC)


def make_clip(folder):
    """The tiny CLIP of the models' tests, with a text tower that takes bytes."""
    block = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
    block |= {"layer_norm1": None, "layer_norm2": None}
    block |= {"mlp.fc1": (12, WIDTH), "mlp.fc2": (WIDTH, 12)}
    tables = {"embeddings.token_embedding": 258, "embeddings.position_embedding": 40}
    tower = _weights(tables, _blocks("encoder.layers", block) | {"final_layer_norm": None})
    weights = {f"text_model.{name}": value for name, value in tower.items()}
    config = {"vocab_size": 258, "max_position_embeddings": 40, "eos_token_id": 257} | _SIZES
    ends = {"type": "BertProcessing", "cls": ["<s>", 256], "sep": ["</s>", 257]}
    tokenizer = _byte_tokenizer(["<s>", "</s>"], post_processor=ends)
    weights |= _weights({"text_projection": 12}, {})
    source = TINY / "hf_clip"
    own = load_file(source / "model.safetensors")
    return _write(
        folder,
        {name: value for name, value in own.items() if not name.startswith("text_")} | weights,
        config=json.loads((source / "config.json").read_text()) | {"text_config": config},
        preprocessor_config=json.loads((source / "preprocessor_config.json").read_text()),
        tokenizer=tokenizer,
        tokenizer_config=_GENERIC,
    )
