"""The ids and spans of the `tokenizers` package, and the files and texts that are refused."""

import base64
import json
from functools import partial

import pytest
from tokenizers import Regex, Tokenizer, models
from tokenizers import normalizers as n
from tokenizers import pre_tokenizers as p

from tests.text import trained
from tools.references import texts


@pytest.fixture(name="command_for")
def _command_for(tmp_path):
    def write(file):
        (tmp_path / "t.json").write_text(file if isinstance(file, str) else json.dumps(file))
        return [trained.TOOL, tmp_path / "t.json"]

    return write


def in_bytes(normalizer):
    """Its ids are the normalised text."""
    alphabet = {token: i for i, token in enumerate(sorted(p.ByteLevel.alphabet()))}
    bytewise = p.ByteLevel(add_prefix_space=False, use_regex=False)
    return trained.assemble(models.BPE(alphabet, []), normalizer, bytewise)


def in_words(pre_tokenizer):
    """Its spans are the words."""
    return trained.assemble(models.WordLevel({"?": 0, "a": 1, "1": 2}, "?"), None, pre_tokenizer)


@pytest.mark.parametrize("kind", trained.KINDS)
def test_random_texts(kind, command_for):
    file = trained.file_of(kind)
    peer = partial(texts.by_tokenizers, Tokenizer.from_str(file))
    if kind == "some_bytes":
        # An unknown token comes after the bytes that follow it, and `tokenizers` swaps their spans.
        peer = lambda each, _, peer=peer: peer(each, False)  # noqa: E731
    drops = kind.startswith("unigram")
    assert texts.compare(command_for(file), peer, trained.TOKENS, 400, drops) == []


@pytest.mark.parametrize(
    ("normalizer", "form"),
    [
        (n.BertNormalizer, "{0}"),
        (lambda: n.Sequence([n.Lowercase(), n.StripAccents()]), "{0}"),
        (n.NFC, "a{0}\u0323"),
        (lambda: n.Sequence([n.NFD(), n.NFKC()]), "{0}"),
        (trained.character_map, "\xaa{0}"),
    ],
)
def test_normalizers_on_code_points(normalizer, form, command_for):
    tokenizer = in_bytes(normalizer())
    each = texts.code_point_texts(form, every=False)
    ours = texts.encode(command_for(tokenizer.to_str()), each)[1]
    assert texts.differences(each, ours, texts.by_tokenizers(tokenizer, each, False)) == []


@pytest.mark.parametrize(
    "pre_tokenizer",
    [
        p.Sequence([p.BertPreTokenizer(), p.Digits()]),
        p.Whitespace(),
        p.Split(Regex(trained.LLAMA3), "isolated"),
    ],
)
def test_classes_of_code_points(pre_tokenizer, command_for):
    tokenizer = in_words(pre_tokenizer)
    each = texts.code_point_texts("a{0}1", every=False)
    ours = texts.encode(command_for(tokenizer.to_str()), each)[1]
    assert texts.differences(each, ours, texts.by_tokenizers(tokenizer, each, False)) == []


@pytest.mark.parametrize("invert", [False, True])
@pytest.mark.parametrize(
    "behavior", ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]
)
def test_each_way_to_split(behavior, invert, command_for):
    steps = [p.CharDelimiterSplit("\n"), p.Split(Regex(r"[ .]|\d{2}"), behavior, invert)]
    tokenizer = in_words(p.Sequence([*steps, p.Punctuation(behavior)]))
    peer = partial(texts.by_tokenizers, tokenizer)
    assert texts.compare(command_for(tokenizer.to_str()), peer, [], 50) == []


@pytest.mark.parametrize("keep_end", [False, True])
@pytest.mark.parametrize("kind", trained.KINDS)
def test_a_cut_text_has_the_tokens_of_the_whole(kind, keep_end, command_for):
    # Runs whose other end decides about their tokens.
    runs = [
        "1" * 700,
        " " * 700 + "<mask>",
        "\n" + " " * 700 + "\n",
        "a" + "\u0302" * 400 + "\u0323",
    ]
    each = texts.random_texts(3, 20, trained.TOKENS, words=500, odd=False)
    each += [run + text + run + "1" for run in runs for text in each[:2]] + ["", "a", "ab" * 3000]
    command = command_for(trained.file_of(kind))
    whole = texts.encode(command, each)[1]
    for limit in (3, 24):
        tokenizer = Tokenizer.from_str(trained.file_of(kind))
        tokenizer.enable_truncation(limit, direction="left" if keep_end else "right")
        ours = texts.encode(command, each, limit, keep_end)[1]
        theirs = texts.by_tokenizers(tokenizer, each, spans=kind != "some_bytes")
        theirs = [e._replace(cut=len(w.ids) > limit) for e, w in zip(theirs, whole, strict=True)]
        assert texts.differences(each, ours, theirs) == []


@pytest.mark.parametrize("kind", ["wordpiece", "llama3", "mistral", "unigram"])
def test_huge_texts(kind, command_for):
    """Quadratic time would pass the test's limit."""
    command = command_for(trained.file_of(kind))
    tokenizer = Tokenizer.from_str(trained.file_of(kind))
    tokenizer.enable_truncation(8)
    units = ["a", " ", "\u0301", "hello world "]
    huge = [unit * (2**20 // len(unit.encode())) for unit in units[:3]] + [units[3] * 10**6]
    ours = texts.encode(command, [*huge, " " * (2**22 + 1), b"a\xff"], 8)[1]
    assert [e.ids for e in ours[:4]] == [tokenizer.encode(unit * 4096).ids for unit in units]
    assert "limit of 4 MiB" in ours[4]
    assert ours[5] == "the text is not UTF-8"


def test_a_dropped_character_shifts_no_span(command_for):
    words = in_words(p.WhitespaceSplit())
    words.normalizer = trained.character_map()
    assert texts.encode(command_for(words.to_str()), ["\x01a 1"])[1][0].spans == [(1, 2), (3, 4)]
    letters = Tokenizer(models.BPE({"a": 0, "b": 1}, []))
    assert texts.encode(command_for(letters.to_str()), ["a?b"])[1][0].spans == [(0, 1), (2, 3)]


def test_old_spellings(command_for):
    file = json.loads(trained.file_of("mistral"))
    file["pre_tokenizer"] = {"type": "Metaspace", "replacement": "▁", "add_prefix_space": True}
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    del file["model"]["type"]
    peer = partial(texts.by_tokenizers, Tokenizer.from_str(json.dumps(file)))
    assert texts.compare(command_for(file), peer, trained.TOKENS, 50) == []


def split_at(regex):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated"}


def nested(depth):
    return {"type": "Sequence", "normalizers": [nested(depth - 1)] if depth else []}


SMALL = {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"normalizer": {"type": "Nmt"}}, "UNIMPLEMENTED: normalizer.type 'Nmt' is not"),
        ({"pre_tokenizer": {"type": "UnicodeScripts"}}, "pre_tokenizer.type 'UnicodeScripts'"),
        ({"post_processor": {"type": "New"}}, "post_processor.type 'New' is not implemented"),
        ({"model": SMALL | {"type": "New"}}, "model.type 'New' is not implemented"),
        ({"model": SMALL | {"dropout": 0.1}}, "model.dropout '0.1' is not implemented"),
        ({"pre_tokenizer": split_at(r"\h+")}, "is not implemented"),
        ({"pre_tokenizer": split_at(r"[a[b]]")}, "is not implemented"),
        ({"pre_tokenizer": split_at(r"a*")}, "can match the empty text"),
        ({"pre_tokenizer": split_at(r"(a")}, "missing closing parenthesis"),
        ({"pre_tokenizer": {"type": "Metaspace", "replacement": "ab"}}, "must be one character"),
        ({"normalizer": nested(20)}, "nested deeper than the limit of 32"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAB"}}, "is damaged"),
        ({"model": SMALL | {"merges": ["a b"]}}, "needs a token that the vocabulary lacks"),
        ({"model": SMALL | {"merges": [["a"]]}}, "must hold pairs"),
        ({"model": SMALL | {"vocab": {"a": 2**31}}}, "limit of 4194304 ids"),
        ({"model": SMALL | {"vocab": {"a": 0, "b": 0}}}, "'a' and 'b' have the same id"),
        ({"model": SMALL | {"vocab": {"a" * 1025: 0}}}, "limit of 1024 bytes"),
        ({"model": {"vocab": [["a", 0]], "unk_id": 1}}, "model.unk_id is not in the vocabulary"),
        ({"model": None}, "model.vocab is missing"),
        ({"added_tokens": [{"content": 1}]}, r"added_tokens\[0\].content must be a string"),
    ],
)
def test_a_file_is_refused(change, message, command_for):
    with pytest.raises(RuntimeError, match=f"status 1: .*{message}"):
        texts.encode(command_for({"model": SMALL} | change), [])


DOUBLE = {"type": "Replace", "pattern": {"String": "a"}, "content": "aaaa"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pre_tokenizer": split_at(r"(?:a+)+\d")}, "cannot cope with this text"),
        ({"pre_tokenizer": split_at(r"a+\d")}, "cannot cope with this text"),
        ({"normalizer": {"type": "Sequence", "normalizers": [DOUBLE] * 30}}, "16 times as long"),
        ({"model": {"type": "WordPiece", "vocab": {"b": 0}}}, "none for the unknown"),
    ],
)
def test_a_text_is_refused(change, message, command_for):
    assert message in texts.encode(command_for({"model": SMALL} | change), ["a" * 10**4])[1][0]


def test_a_character_map_that_points_beyond_its_end(command_for):
    trie = b"".join(unit.to_bytes(4, "little") for unit in [0x61 << 10, 0xFFFFFF61])
    damaged = base64.b64encode(len(trie).to_bytes(4, "little") + trie).decode()
    file = {"model": SMALL, "normalizer": {"type": "Precompiled", "precompiled_charsmap": damaged}}
    assert texts.encode(command_for(file), ["ab`"])[1][0].ids == [0, 1]
