"""Compares published tokenizers with AutoTokenizer and `tokenizers`. It takes some minutes.

./bazelw build //tests/text:tokens_tool
tools/peer_python -m tools.references.published_tokenizers [--quick] [REPOSITORY...]
"""

import argparse
import json
import sys
from functools import partial
from pathlib import Path

import tokenizers
import transformers
from huggingface_hub import snapshot_download

from tools.references import texts

TOOL = Path(__file__).parents[2] / "bazel-bin/tests/text/tokens_tool"
REPOSITORIES = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "google-bert/bert-base-cased",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google/siglip-base-patch16-224",
    "google/siglip2-base-patch16-224",
]
FILES = [
    "config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "spiece.*",
]


def check(repository: str, quick: bool) -> bool:
    folder = Path(snapshot_download(repository, allow_patterns=FILES))
    file = folder / "tokenizer.json"
    auto = transformers.AutoTokenizer.from_pretrained(folder)
    plain = tokenizers.Tokenizer.from_file(str(file))
    plain.no_padding()
    plain.no_truncation()
    tokens = [token.content for token in plain.get_added_tokens_decoder().values()][:40]
    drops = "SmolLM2" in repository or "Precompiled" in str(plain.normalizer)
    command = [TOOL, folder, json.loads((folder / "config.json").read_text())["model_type"]]
    found = {
        "AutoTokenizer": texts.compare(
            command, partial(texts.by_transformers, auto), tokens, 2000, drops
        ),
        "tokenizers": texts.compare(
            [TOOL, file], partial(texts.by_tokenizers, plain), tokens, 2000, drops
        ),
    }
    if not quick:
        every = texts.code_point_texts("a{0} ", every=True)
        if not auto.is_fast:
            # It lower-cases in Python, which does not know the newest capitals.
            lower = tokenizers.normalizers.Lowercase().normalize_str
            new = {ord(c): None for c in set("".join(every)) if lower(c) != c.lower() == c}
            print(f"{repository}: {len(new)} capitals are left out")
            every = [text.translate(new) for text in every]
        found["every code point"] = texts.differences(
            every, texts.encode(command, every)[1], texts.by_transformers(auto, every, False)
        )
    limit = auto.model_max_length if auto.model_max_length < texts.NO_LIMIT else -1
    pad = -1 if auto.pad_token_id is None else auto.pad_token_id
    theirs, ours = (pad, limit, auto.truncation_side == "left"), texts.encode(command, [])[0]
    found["limits"] = [] if ours == theirs else [f"{ours} != {theirs}"]
    print(repository, type(auto).__name__, {name: len(each) for name, each in found.items()})
    for name, each in found.items():
        for line in each[:3]:
            print(f"  {name}: {line}")
    return not any(found.values())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="leave out every code point")
    parser.add_argument("repositories", nargs="*", default=REPOSITORIES)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    passed = [check(repository, arguments.quick) for repository in arguments.repositories]
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
