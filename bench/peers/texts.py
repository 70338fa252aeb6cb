"""The contest on MiniLM, from strings to embeddings, on paragraphs of mixed length."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.optimizer import optimize_model
from sentence_transformers import SentenceTransformer
from tokenizers import Encoding, Tokenizer

from bench.peers import files, measure, ours, runtimes, samples
from bench.peers.contest import OUR_F32, OURS, Contest
from bench.peers.engines import PEERS
from bench.peers.runtimes import Feed

TITLE = "MiniLM"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
ONNX_MODEL = "Xenova/all-MiniLM-L6-v2"
COUNT = 256

# From batches to each one's states of tokens.
Runner = Callable[[list[Feed]], Iterable[np.ndarray]]
# The embeddings, and the states of all texts' tokens, joined.
Embedded = tuple[np.ndarray, np.ndarray]


def load_tokenizer() -> Tokenizer:
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(256)
    return tokenizer


def padded(encodings: list[Encoding]) -> Feed:
    ids = np.zeros((len(encodings), max(map(len, encodings))), np.int64)
    mask = np.zeros_like(ids)
    for row, encoding in enumerate(encodings):
        ids[row, : len(encoding)] = encoding.ids
        mask[row, : len(encoding)] = 1
    return {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}


def embed(tokenizer: Tokenizer, run: Runner, rows: int, texts: list[str]) -> list[np.ndarray]:
    """Each text's states, from batches that are sorted by their number of tokens."""
    encodings = tokenizer.encode_batch_fast(texts)
    order = sorted(range(len(texts)), key=lambda index: -len(encodings[index]))
    groups = [order[first : first + rows] for first in range(0, len(order), rows)]
    batches = run([padded([encodings[index] for index in group]) for group in groups])
    states = dict(zip(order, (row for batch in batches for row in batch), strict=True))
    return [states[index][: len(encoding)] for index, encoding in enumerate(encodings)]


def pooled(states: list[np.ndarray]) -> np.ndarray:
    means = np.stack([tokens.mean(0) for tokens in states])
    return np.asarray(means / np.linalg.norm(means, axis=1, keepdims=True))


def onnx_runtime(precision: str, threads: int) -> Iterator[tuple[str, Runner, int]]:
    def fuse(target: str) -> None:
        plain = hf_hub_download(ONNX_MODEL, "onnx/model.onnx")
        optimize_model(plain, "bert", num_heads=12, hidden_size=384).save_model_to_file(target)

    path = files.made("minilm-fused.onnx", fuse)
    if precision == "int8":
        path = runtimes.quantised_dynamically(path)
    whole, single = runtimes.session(path, threads), runtimes.session(path, 1)
    pool = ThreadPoolExecutor(threads)

    def on_each_core(feeds: list[Feed]) -> Iterable[np.ndarray]:
        return pool.map(lambda feed: single.run(None, feed)[0], feeds)

    yield "threads inside each op", lambda feeds: [whole.run(None, x)[0] for x in feeds], 16
    yield "4 texts on each core", on_each_core, 4
    yield "one text on each core", on_each_core, 1


def openvino(precision: str, threads: int) -> Iterator[tuple[str, Runner, int]]:
    def calibration() -> list[Feed]:
        others = samples.paragraphs()[COUNT : COUNT + 64]
        return [padded([encoding]) for encoding in load_tokenizer().encode_batch(others)]

    path = hf_hub_download(ONNX_MODEL, "onnx/model.onnx")
    if precision == "int8":
        model = runtimes.quantised_by_nncf(path, calibration, is_transformer=True)
    else:
        model = runtimes.ov.Core().read_model(path)
    request = runtimes.compiled(model, precision, threads, "LATENCY").create_infer_request()
    streams = runtimes.in_streams(runtimes.compiled(model, precision, threads, "THROUGHPUT"))

    def in_streams(feeds: list[Feed]) -> list[np.ndarray]:
        return [outputs[0] for outputs in streams(feeds)]

    yield "latency mode", lambda feeds: [request.infer(feed)[0] for feed in feeds], 16
    yield "4 texts in each stream", in_streams, 4
    yield "one text in each stream", in_streams, 1


def layertap_features(file: str, precision: str) -> Embedded:
    embeddings, states = ours.features([MODEL], ["@embedding", "@block.-1"], file, precision)
    return embeddings, states.reshape(-1, embeddings.shape[1])


def contest(precision: str, threads: int, peers: list[str]) -> Contest:
    texts = samples.paragraphs()[:COUNT]
    file = files.made("paragraphs.txt", lambda path: Path(path).write_text("\n".join(texts)))
    exact = layertap_features(file, "f32")
    print(f"{COUNT} texts have {len(exact[1]) / COUNT:.1f} tokens on average", file=sys.stderr)
    result = Contest()

    def check(title: str, rounded: Embedded) -> None:
        if precision == "int8":
            pooled_rows, tokens = map(measure.cosines, exact, rounded)
            result.cosines[title] = pooled_rows, tokens
        else:
            measure.check_agreement(title, list(rounded), list(exact))

    def enter_layertap(name: str, precision: str) -> None:
        engine = ours.Engine([MODEL], ["@embedding"], Path(file).read_bytes(), precision, threads)
        result.enter(name, "", partial(measure.rate, engine, COUNT))

    enter_layertap(OURS, precision)
    if precision == "int8":
        enter_layertap(OUR_F32, "f32")
        check(OURS, layertap_features(file, precision))
    elif "eager" in peers:
        model = SentenceTransformer(MODEL, device="cpu")
        for rows in (8, 32):
            encode = partial(model.encode, texts, batch_size=rows, show_progress_bar=False)
            measure.check_agreement("sentence-transformers", [encode()], [exact[0]])
            result.enter(PEERS["eager"][0], f"{rows} texts", partial(measure.rate, encode, COUNT))

    tokenizer = load_tokenizer()

    def embeddings(run: Runner, rows: int) -> np.ndarray:
        return pooled(embed(tokenizer, run, rows, texts))

    for peer, settings in (("onnxruntime", onnx_runtime), ("openvino", openvino)):
        for setting, run, rows in settings(precision, threads) if peer in peers else ():
            states = embed(tokenizer, run, rows, texts)
            check(PEERS[peer][0], (pooled(states), np.concatenate(states)))
            timer = partial(measure.rate, partial(embeddings, run, rows), COUNT)
            result.enter(PEERS[peer][0], setting, timer)
    return result
