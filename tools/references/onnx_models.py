"""Writes tests/models/onnx/data: tiny exports, and what ONNX Runtime and PyTorch compute for them.

    tools/peer_python -m tools.references.onnx_models

Each line of NAME.txt has a kind (`tensor` or `module`), a name, and a sketch of that value for
three rows: its size, its length, and its products with vectors of random signs. The mean square by
which two sketches' products differ estimates the squared distance between the whole values.
"""

import copy
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from tools.references.common import ROOT
from tools.references.onnx_ops import every_op
from tools.references.onnx_subjects import EXPORTERS, TINY, can_fold, export, seeded

DATA = ROOT / "tests" / "models" / "onnx" / "data"
PRODUCTS = 6
ROWS = 3
TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"
# For each exporter, the fixed batch size if there is one, and the opset.
FORMS: dict[str, tuple[tuple[int | None, int], ...]] = {
    "resnet": ((None, 11), (1, 18)),
    "block": ((1, 17), (1, 18)),
    "unfolded_block": ((1, 17), (1, 18)),
    "vit": ((2, 14), (None, 18)),
    "timm_vit": ((None, 17), (3, 20)),
    "mobilenetv3": ((1, 13), (None, 18)),
    "efficientnet": ((None, 12), (2, 21)),
    "densenet": ((3, 15), (None, 19)),
    "convnext": ((None, 16), (1, 21)),
    "swin": ((None, 17), (2, 18)),
    "unet": ((2, 11), (None, 20)),
}

Values = dict[str, np.ndarray]


def sketch(value: np.ndarray) -> str:
    flat = value.astype(np.float64).ravel()
    golden = np.uint64(0x9E3779B97F4A7C15)
    state = np.arange(1, flat.size * PRODUCTS + 1, dtype=np.uint64) * golden
    bits = (state ^ state >> np.uint64(32)) * golden >> np.uint64(63)
    products = flat @ (1 - 2 * bits.astype(np.float64)).reshape(-1, PRODUCTS)
    return " ".join([str(flat.size), *(f"{x:.8g}" for x in (np.linalg.norm(flat), *products))])


def session(model: onnx.ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def activations(model: onnx.ModelProto) -> list[str]:
    """The tensors that depend on the values of an input."""
    found = dict.fromkeys(value.name for value in model.graph.input)
    for node in model.graph.node:
        read = node.input[: {"Shape": 0, "Size": 0, "CastLike": 1}.get(node.op_type)]
        if any(name in found for name in read):
            found |= dict.fromkeys(node.output)
    return list(found)[len(model.graph.input) :]


def run_rows(model: onnx.ModelProto, inputs: Values, names: Iterable[str]) -> Values:
    """ONNX Runtime's tensors for each row alone, stacked. Sequences and empty ones are left out."""
    model = copy.deepcopy(model)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    runner = session(model)
    count = len(next(iter(inputs.values())))
    feeds = [{i.name: inputs[i.name][[row]] for i in model.graph.input} for row in range(count)]
    columns = zip(*(runner.run(None, feed) for feed in feeds), strict=True)
    return {
        output.name: np.stack(column)
        for output, column in zip(model.graph.output, columns, strict=True)
        if isinstance(column[0], np.ndarray) and column[0].size > 0
    }


def run_batches(model: onnx.ModelProto, images: np.ndarray, rows: int) -> np.ndarray:
    """The output of a file whose batch is fixed."""
    runner = session(model)
    padded = np.resize(images, (-(-len(images) // rows) * rows, *images.shape[1:]))
    batches = np.split(padded, len(padded) // rows)
    return np.concatenate([runner.run(None, {"input": x})[0] for x in batches])[: len(images)]


def module_outputs(model: torch.nn.Module, images: np.ndarray) -> Values:
    """What each call of each module returns in PyTorch."""
    calls: dict[str, list[np.ndarray]] = {}
    model = copy.deepcopy(model)
    for name, module in list(model.named_modules())[1:]:

        def keep(_module: object, _inputs: object, out: torch.Tensor, name: str = name) -> None:
            value = out[0] if isinstance(out, tuple) else out
            calls.setdefault(name, []).append(value.detach().numpy().copy())

        module.register_forward_hook(keep)
    for image in images:
        model(torch.from_numpy(image[None]))
    values = {}
    for name, outputs in calls.items():
        per_row = len(outputs) // len(images)
        for call in range(per_row):
            values[f"{name}#{call}" if call else name] = np.stack(outputs[call::per_row])
    return values


def write_sketches(name: str, **kinds: Values) -> None:
    lines = [f"{kind} {key} {sketch(x)}\n" for kind in kinds for key, x in kinds[kind].items()]
    (DATA / f"{name}.txt").write_text("".join(lines))


def text_model() -> tuple[Path, Values]:
    """Its file, and three sentences of which two are padded."""
    tokenizer = Tokenizer.from_pretrained(TEXT_MODEL)
    tokenizer.enable_padding()
    rows = tokenizer.encode_batch(["A cat.", "The rocket stands on its pad.", ("Coffee?", "Yes")])
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {name: np.array([getattr(row, key) for row in rows]) for name, key in fields.items()}
    return Path(hf_hub_download(TEXT_MODEL, "onnx/model.onnx")), inputs


def write_text_reference() -> None:
    path, inputs = text_model()
    (hidden,) = session(onnx.load(path)).run(None, inputs)
    save_file(inputs | {"last_hidden_state": hidden}, DATA / "minilm.safetensors")


def main() -> None:
    torch.set_num_threads(1)
    DATA.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(0)
    inputs = {
        "input": random.uniform(-2, 2, (ROWS, 3, 32, 32)).astype(np.float32),
        "x": random.uniform(-2, 2, (ROWS, 4, 6, 7)).astype(np.float32),
        "ids": random.integers(-6, 6, (ROWS, 5)),
    }
    save_file(inputs, DATA / "inputs.safetensors")
    write_text_reference()
    for opset in (9, 11, 13, 18, 21, 23):
        proto = every_op(opset)
        onnx.save(proto, DATA / f"ops_{opset}.onnx")
        write_sketches(f"ops_{opset}", tensor=run_rows(proto, inputs, activations(proto)))
    for name, make in TINY.items():
        model = seeded(make)
        for exporter, (rows, opset) in zip(EXPORTERS, FORMS[name], strict=True):
            path = DATA / f"{name}_{exporter}.onnx"
            fold = not name.startswith("unfolded") and can_fold(name, exporter)
            export(model, path, exporter, 32, rows, opset, fold)
            proto = onnx.load(path)
            if rows and rows > 1:
                tensors = {"output": run_batches(proto, inputs["input"], rows)}
            else:
                tensors = run_rows(proto, inputs, activations(proto))
            write_sketches(path.stem, tensor=tensors, module=module_outputs(model, inputs["input"]))


if __name__ == "__main__":
    main()
