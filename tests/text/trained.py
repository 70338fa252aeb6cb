"""Tiny tokenizers of each kind, which the `tokenizers` package trains."""

import functools
import io
import json

import sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as n
from tokenizers import pre_tokenizers as p
from transformers.utils import sentencepiece_model_pb2_new as schema

from tools.references import texts

TOOL = "tests/text/tokens_tool"
CORPUS = texts.random_texts(0, 400, odd=False)
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|"
    r"\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIAL = ["<s>", "<pad>", "</s>", "<unk>"]
ADDED = [
    AddedToken("<mask>", lstrip=True, special=True, normalized=False),
    AddedToken("<m>", rstrip=True, normalized=False),
    AddedToken("<m>>", normalized=False),
    AddedToken("cat", single_word=True),
    AddedToken("New York", normalized=True),
    AddedToken("\t\t", normalized=False),
]
TOKENS = [*SPECIAL, *(token.content for token in ADDED), "NEW YORK", "<MASK>", "<|endoftext|>"]


@functools.cache
def sentencepiece_model():
    """With the rules of XLM-R's and SigLIP's character map."""
    out = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text.lower() for text in CORPUS),
        model_writer=out,
        vocab_size=500,
        byte_fallback=True,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        num_threads=1,
        minloglevel=2,
    )
    return schema.ModelProto.FromString(out.getvalue())


def character_map():
    return n.Precompiled(sentencepiece_model().normalizer_spec.precompiled_charsmap)


def assemble(model, normalizer=None, pre_tokenizer=None):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    return tokenizer


def _bpe(normalizer, pre_tokenizer, alphabet=(), **options):
    """`alphabet` goes into the vocabulary. Other characters do so only if they are common."""
    affixes = {key: value for key, value in options.items() if key.endswith("fix")}
    tokenizer = assemble(models.BPE(**options), normalizer, pre_tokenizer)
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=SPECIAL, limit_alphabet=60, show_progress=False, **affixes
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    file = json.loads(tokenizer.to_str())
    for token in alphabet:
        file["model"]["vocab"].setdefault(token, len(file["model"]["vocab"]))
    return Tokenizer.from_str(json.dumps(file))


def _byte_level(normalizer, *steps, **options):
    alphabet = sorted(p.ByteLevel.alphabet())
    alphabet += [each + options.get("end_of_word_suffix", "") for each in alphabet]
    return _bpe(normalizer, p.Sequence(list(steps)), alphabet, **options)


def _fallback(normalizer, pre_tokenizer, alphabet=BYTES):
    options = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    return _bpe(normalizer, pre_tokenizer, [*alphabet, "▁"], **options)


def _wordpiece():
    model = models.WordPiece(unk_token="<unk>")
    tokenizer = assemble(model, n.BertNormalizer(), p.BertPreTokenizer())
    trainer = trainers.WordPieceTrainer(vocab_size=500, special_tokens=SPECIAL, show_progress=False)
    tokenizer.train_from_iterator(CORPUS, trainer)
    return tokenizer


def _unigram(byte_fallback):
    pieces = [(piece.piece, piece.score) for piece in sentencepiece_model().pieces[3:]]
    model = models.Unigram([(token, 0) for token in SPECIAL] + pieces, 3, byte_fallback)
    return assemble(model, character_map(), p.Sequence([p.WhitespaceSplit(), p.Metaspace()]))


def _split(pattern):
    return p.Split(Regex(pattern), "isolated"), p.ByteLevel(add_prefix_space=False, use_regex=False)


_MAKERS = {
    "wordpiece": _wordpiece,
    "gpt2": lambda: _byte_level(None, p.ByteLevel(add_prefix_space=False)),
    "prefix_space": lambda: _byte_level(n.NFC(), p.Digits(True), p.ByteLevel()),
    "clip": lambda: _byte_level(
        n.Sequence([n.NFC(), n.Replace(Regex(r"\s+"), " "), n.Lowercase()]),
        p.Whitespace(),
        p.ByteLevel(add_prefix_space=False),
        end_of_word_suffix="</w>",
    ),
    "llama3": lambda: _byte_level(None, *_split(LLAMA3), ignore_merges=True),
    "tekken": lambda: _byte_level(None, *_split(TEKKEN)),
    "llama2": lambda: _fallback(n.Sequence([n.Prepend("▁"), n.Replace(" ", "▁")]), None),
    "mistral": lambda: _fallback(None, p.Metaspace(prepend_scheme="first", split=False)),
    "some_bytes": lambda: _fallback(n.NFKD(), p.Metaspace(), BYTES[:0xE2]),
    "prefixed": lambda: _bpe(
        n.Sequence([n.NFKC(), n.Strip()]),
        p.Punctuation(),
        unk_token="<unk>",
        continuing_subword_prefix="##",
    ),
    "unigram": lambda: _unigram(False),
    "unigram_bytes": lambda: _unigram(True),
}
KINDS = list(_MAKERS)


@functools.cache
def file_of(kind):
    tokenizer = _MAKERS[kind]()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.add_tokens(ADDED)
    template = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    tokenizer.post_processor = {
        "wordpiece": processors.BertProcessing(("</s>", 2), ("<s>", 0)),
        "gpt2": processors.ByteLevel(trim_offsets=False),
        "prefix_space": processors.RobertaProcessing(("</s>", 2), ("<s>", 0)),
        "llama3": processors.Sequence([processors.ByteLevel(), template]),
    }.get(kind, template)
    return tokenizer.to_str()
