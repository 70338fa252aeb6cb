"""Compares Layertap with transformers and sentence-transformers, from raw texts to taps.

The tests use these functions on small seeded models. As a program, this checks published weights:

./bazelw build //python && tools/peer_python -m tools.references.text_models [MODEL...]
"""

import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers as hf
from sentence_transformers import SentenceTransformer

TOLERANCE = 1e-4
PUBLISHED = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
TEXTS = [
    "Hello",
    " Où est la gare?  Straße 12, 東京 <pad> 🙂\n",
    "A model reads each text as tokens, and a tap gives what one of its layers made of them. " * 4,
]
BLOCK = re.compile(r"(?:encoder\.layer|transformer\.layer|layers|h)\.(\d+)")
FINAL_NORMS = ("final_norm", "ln_f", "norm")


def error(ours: Any, theirs: Any) -> float:
    """The relative error in the L2 norm."""
    if ours.shape != theirs.shape:
        raise ValueError(f"the shapes differ: {ours.shape} and {theirs.shape}")
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def open_model(name: str | Path) -> tuple[Any, Any]:
    model = hf.AutoModel.from_pretrained(name, attn_implementation="eager", dtype=torch.float32)
    return hf.AutoTokenizer.from_pretrained(name), model.eval()


@torch.no_grad()
def hooked(model: Any, ids: Sequence[int]) -> dict[str, Any]:
    """What each module gives for one text without padding, and the values that have @ names."""
    values: dict[str, Any] = {}

    def keep(name: str) -> Callable[..., None]:
        def hook(module: Any, inputs: Any, output: Any) -> None:
            value = output if isinstance(output, torch.Tensor) else output[0]
            values[name] = value[0].clone()
            if name in FINAL_NORMS:
                values["@norm"] = value[0]
            if block := BLOCK.fullmatch(name):
                values[f"@block.{block[1]}"] = value[0]
                values.setdefault("@stem", inputs[0][0])

        return hook

    modules = [(name, module) for name, module in model.named_modules() if name]
    handles = [module.register_forward_hook(keep(name)) for name, module in modules]
    output = model(input_ids=torch.tensor([ids]), output_attentions=True, use_cache=False)
    for handle in handles:
        handle.remove()
    for index, attention in enumerate(output.attentions):
        values[f"@block.{index}.attention"] = attention[0]
    last = output.last_hidden_state[0]
    is_decoder = model.config.model_type in ("gpt2", "llama", "mistral", "qwen2", "qwen3")
    is_causal = is_decoder and getattr(model.config, "is_causal", True)
    values["@embedding"] = last[-1] if is_causal else last.mean(0)
    if "@norm" in values:
        (norm,) = (module for name, module in modules if name in FINAL_NORMS)
        values["@block.0:norm"] = norm(values["@block.0"])
        values["@block.0:last:norm"] = values["@block.0:norm"][-1]
    tokens = values["@block.1"]
    values |= {"@block.1:mean": tokens.mean(0), "@block.1:max": tokens.amax(0)}
    values["@block.1:last"] = tokens[-1]
    if not is_decoder:
        values["@block.1:cls"] = tokens[0]
    return {name: value.numpy() for name, value in values.items()}


def check_published(name: str) -> dict[str, float]:
    """The largest errors of the embedding, the other @ taps, and the attention maps."""
    import layertap

    tokenizer, model = open_model(name)
    ids = [tokenizer(text)["input_ids"] for text in TEXTS]
    expected = [hooked(model, row) for row in ids]
    if name.startswith("sentence-transformers/"):
        encoder = SentenceTransformer(name, device="cpu")
        for values, vector in zip(expected, encoder.encode(TEXTS), strict=True):
            values["@embedding"] = vector
    taps = [tap for tap in expected[0] if tap.startswith("@")]
    ours: Any = layertap.Extractor(name, taps, devices="cpu")(TEXTS)
    if [row.tolist() for row in ours["token_ids"]] != ids:
        raise ValueError(f"{name} gives other token ids")
    errors = {"embedding": 0.0, "states": 0.0, "attention": 0.0}
    for tap in taps:
        kind = next((kind for kind in errors if kind in tap), "states")
        for row, values in zip(ours[tap], expected, strict=True):
            errors[kind] = float(np.maximum(errors[kind], error(row, values[tap])))
    return errors


def main() -> None:
    passed = True
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree("python/layertap", Path(folder, "layertap"))
        shutil.copy("bazel-bin/python/layertap/_native.so", package)
        sys.path.insert(0, folder)
        for name in sys.argv[1:] or PUBLISHED:
            errors = check_published(name)
            print(name, *(f"{kind} {value:.1e}" for kind, value in errors.items()), flush=True)
            passed &= all(value < TOLERANCE for value in errors.values())
    sys.exit(0 if passed else f"an error is above {TOLERANCE}")


if __name__ == "__main__":
    main()
