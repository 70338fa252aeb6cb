"""Small seeded models of texts, as their own libraries save them."""

import functools
import json
import shutil
import string

import layertap
import tokenizers
import torch
import transformers as hf
from tokenizers import models, normalizers, pre_tokenizers, processors

from tools.references.text_models import TOLERANCE, error

# By default, an extractor would take the simulated GPUs.
on_cpu = functools.partial(layertap.Extractor, devices="cpu")

# A character is a token. The last text is longer than MPNet's last step of distances.
TEXTS = ["a", "It has <pad> inside.", "Two words", "The five boxing wizards jump quickly, " * 3]
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
SIZES = {
    "vocab_size": 300,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 160,
    "bos_token_id": 0,
    "pad_token_id": 1,
    "eos_token_id": 2,
}
MLP = {"intermediate_size": 48}
GROUPED = MLP | {"num_key_value_heads": 2}


def rope(kind, **parameters):
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, **parameters}}


STRETCH = {"factor": 4.0, "original_max_position_embeddings": 40}
WINDOWS = {"use_sliding_window": True, "sliding_window": 6, "max_window_layers": 1}
BIASES = {"attention_bias": True, "mlp_bias": True}
FAMILIES = {
    "bert": (hf.BertModel, MLP),
    "bert_classifier": (hf.BertForSequenceClassification, MLP | {"hidden_act": "relu"}),
    "distilbert": (hf.DistilBertForMaskedLM, {"hidden_dim": 48}),
    "roberta": (hf.RobertaForMaskedLM, MLP | {"type_vocab_size": 1}),
    "xlm_roberta": (hf.XLMRobertaModel, MLP),
    "mpnet": (hf.MPNetModel, MLP),
    "modernbert": (hf.ModernBertForMaskedLM, MLP | {"local_attention": 10}),
    "modernbert_biases": (hf.ModernBertModel, MLP | BIASES | {"norm_bias": True}),
    "gpt2": (hf.GPT2LMHeadModel, {}),
    "llama_bf16": (hf.LlamaForCausalLM, GROUPED),
    "llama3": (
        hf.LlamaModel,
        MLP | BIASES | rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0, **STRETCH),
    ),
    "llama_both_ways": (hf.LlamaModel, GROUPED | rope("linear", factor=2.0) | {"is_causal": False}),
    "mistral": (hf.MistralForCausalLM, GROUPED | {"sliding_window": 5, "head_dim": 12}),
    "qwen2": (hf.Qwen2ForCausalLM, GROUPED | WINDOWS | rope("yarn", **STRETCH)),
    "qwen3": (hf.Qwen3ForCausalLM, GROUPED | {"head_dim": 16} | rope("default", rope_theta=5e6)),
}


def make_tokenizer(pieces, adds_ends):
    if pieces:
        letters = list(string.ascii_letters + string.punctuation)
        vocabulary = SPECIAL + letters + [f"##{letter}" for letter in letters]
    else:
        vocabulary = SPECIAL + sorted(pre_tokenizers.ByteLevel.alphabet())
    ids = {token: index for index, token in enumerate(vocabulary)}
    if pieces:
        tokenizer = tokenizers.Tokenizer(models.WordPiece(ids, unk_token="<unk>"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    else:
        tokenizer = tokenizers.Tokenizer(models.BPE(ids, []))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    if adds_ends:
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A </s>", special_tokens=[("<s>", 0), ("</s>", 2)]
        )
    roles = dict(zip(["bos_token", "pad_token", "eos_token", "unk_token"], SPECIAL, strict=True))
    return hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer, **roles)


def save(name, folder, **changes):
    kind, options = FAMILIES[name]
    torch.manual_seed(0)
    model = kind(kind.config_class(**SIZES | options | changes))
    # The libraries start with weights so small that positions and masks would hardly show.
    for weight in model.parameters():
        weight.data += 0.2 * torch.randn_like(weight)
    model.to(torch.bfloat16 if name.endswith("bf16") else torch.float32).save_pretrained(folder)
    is_encoder = "bert" in name or name == "mpnet"
    make_tokenizer(name.startswith(("bert", "distil")), is_encoder).save_pretrained(folder)
    return folder


def edited(source, target, files):
    """A copy with these members set in its JSON files. None takes a member out."""
    shutil.copytree(source, target)
    for name, members in files.items():
        path = target / name
        own = json.loads(path.read_text()) if path.exists() else {}
        kept = {key: value for key, value in own.items() if key not in members}
        path.write_text(json.dumps(kept | {k: v for k, v in members.items() if v is not None}))
    return target


def assert_close(ours, theirs, what=""):
    for index, (row, expected) in enumerate(zip(ours, theirs, strict=True)):
        assert error(row, expected) < TOLERANCE, (what, index)
