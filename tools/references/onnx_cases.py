"""Writes tests/models/onnx/data/case_*: small files that are easy to misread, and their values.

    tools/peer_python -m tools.references.onnx_cases

case_values.safetensors has the inputs as `CASE/in/NAME`, and as `CASE/TAP` what PyTorch or ONNX's
reference implementation gives.
"""

import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional

from tools.references.onnx_models import DATA

Values = dict[str, Tensor]


class Net(nn.Module):
    """A function of the module itself and its inputs, with `parts` as its submodules."""

    def __init__(self, function: Callable[..., Tensor], **parts: nn.Module) -> None:
        super().__init__()
        self.function = function
        for name, part in parts.items():
            self.add_module(name, part)
        self.eval()

    def forward(self, *inputs: Tensor) -> Tensor:
        return self.function(self, *inputs)


def path_of(case: str) -> Path:
    return DATA / f"case_{case}.onnx"


def export(case: str, net: nn.Module, inputs: Values, dynamo: bool = False) -> Values:
    """The newer exporter gets a batch of 1. The older one gets 2 rows, and an open batch."""
    options: dict[str, Any] = {"external_data": False, "verbose": False}
    if not dynamo:
        options = {"dynamic_axes": {name: {0: "batch"} for name in inputs}}
    example = tuple(x[: 1 if dynamo else 2] for x in inputs.values())
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        names: dict[str, Any] = {"input_names": list(inputs), "output_names": ["y"]}
        torch.onnx.export(net, example, path_of(case), dynamo=dynamo, **names, **options)
    model = onnx.load(path_of(case))
    for node in model.graph.node:
        for entry in node.metadata_props:
            entry.value = re.sub(r'File "[^"]*/', 'File "', entry.value)
    onnx.save(model, path_of(case))
    return {f"{case}/in/{name}": x for name, x in inputs.items()}


def pooled(case: str, tap: str, tokens: Tensor, real: Tensor) -> Values:
    rows = [row[keep.bool()] for row, keep in zip(tokens, real, strict=True)]
    pools: dict[str, Callable[[Tensor], Tensor]] = {
        "mean": lambda x: x.mean(0),
        "max": lambda x: x.amax(0),
        "gem": lambda x: x.clamp(min=1e-6).pow(3).mean(0).pow(1 / 3),
        "l2:mean": lambda x: functional.normalize(x, dim=1).mean(0),
    }
    return {f"{case}/{tap}:{name}": torch.stack(list(map(pools[name], rows))) for name in pools}


def padded() -> Values:
    """One encoder with its padding told in three ways, and a causal model padded on the left."""
    lengths = torch.tensor([7, 3, 5, 1])
    real = torch.arange(7) < lengths[:, None]
    ids = torch.randint(1, 20, (4, 7)) * real
    parts = {
        "embed": nn.Embedding(20, 4),
        "layer": nn.TransformerEncoderLayer(4, 2, 4, batch_first=True),
    }

    def encoder(padding: Callable[..., Tensor]) -> Net:
        return Net(lambda m, *x: m.layer(m.embed(x[0]), None, padding(*x)), **parts)

    values: Values = {}
    for case, net, more in [
        ("inverted_mask", encoder(lambda _, mask: mask), {"attention_mask": ~real}),
        ("pad_id", encoder(lambda ids: ids == 0), {}),
        ("lengths", encoder(lambda _, n: torch.arange(7) >= n[:, None]), {"lengths": lengths}),
    ]:
        values |= export(case, net, {"ids": ids, **more})
        values |= pooled(case, "y", net(ids, *more.values()), real)
        values |= pooled(case, "embed", parts["embed"](ids), real)

    config = transformers.GPT2Config(
        vocab_size=20, n_positions=7, n_embd=4, n_layer=1, n_head=2, use_cache=False
    )
    net = Net(
        lambda m, x, mask: m.gpt(x, attention_mask=mask)[0], gpt=transformers.GPT2Model(config)
    )
    left = real.flip(1).long()
    values |= export("causal", net, {"input_ids": ids, "attention_mask": left})
    return values | pooled("causal", "y", net(ids, left), left)


def minilm() -> Values:
    """The sentences of minilm.safetensors, each run alone and without its padding."""
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()
    arrays = {k: torch.from_numpy(x) for k, x in load_file(DATA / "minilm.safetensors").items()}
    means = []
    for row, real in enumerate(arrays["attention_mask"].bool()):
        inputs = {key: arrays[key][row, real][None] for key in ("input_ids", "token_type_ids")}
        means.append(model(**inputs).last_hidden_state[0].mean(0))
    return {"minilm/last_hidden_state:mean": torch.stack(means)}


def assigned(_: nn.Module, x: Tensor) -> Tensor:
    y = x.clone()
    y[:, 0] = 2 * y[:, 1]
    return y


def open_batches() -> Values:
    """The first three take their rows apart and keep them sound. The others do not."""
    x = torch.randn(5, 4, 6)
    functions: dict[str, Callable[..., Tensor]] = {
        "assigned": assigned,
        "indexed": lambda _, x: x[torch.arange(x.size(0)), torch.full((x.size(0),), 2)],
        "doubled": lambda _, x: torch.cat([x, x.flip(2)]).softmax(2)[x.size(0) :],
        "len_in_view": lambda _, x: functional.normalize(x.view(len(x), -1)).view_as(x),
        "len_beside_size": lambda _, x: x.view(len(x), x.size(1), -1).softmax(2).view_as(x),
        "len_in_zeros": lambda _, x: x + torch.zeros(len(x), 1, 1),
    }
    values: Values = {}
    for case, function in functions.items():
        values |= export(case, Net(function), {"x": x}) | {f"{case}/y": Net(function)(x)}
    return values


class Swish(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x * x.sigmoid()


class Named(nn.Module):
    """The newer exporter calls the results of `fc` and `norm` "linear" and "layer_norm"."""

    def __init__(self) -> None:
        super().__init__()
        self.fc, self.linear, self.input = (nn.Linear(4, 4) for _ in range(3))
        self.norm, self.layer_norm = nn.LayerNorm(4), nn.LayerNorm(4)
        self.swish = Swish()

    def forward(self, x: Tensor) -> Tensor:
        x = self.linear(self.norm(self.fc(self.fc(x))))
        x = self.input(self.layer_norm(self.swish(self.swish(x))))
        return x.tanh()


def names() -> Values:
    net, x = Named().eval(), torch.randn(3, 4)
    values = export("names", net, {"input": x}, dynamo=True)
    first = net.fc(x)
    norm = net.norm(net.fc(first))
    layer_norm = net.layer_norm(net.swish(net.swish(net.linear(norm))))
    taps = {"fc": first, "fc#1": net.fc(first), "tensor:linear": first, "linear": net.linear(norm)}
    taps |= {"tensor:layer_norm": norm, "layer_norm": layer_norm}
    taps |= {"tensor:input": x, "input": net.input(layer_norm)}
    return values | {f"names/{tap}": value.clone() for tap, value in taps.items()}


def resizes() -> Values:
    """align_corners with scales that give no whole size, as PyTorch and as the standard mean it."""
    x = torch.randn(2, 1, 6, 7)
    net = Net(lambda _, x: functional.interpolate(x, None, (0.6, 1.7), "bilinear", True))
    values = export("pytorch_resize", net, {"x": x}) | {"pytorch_resize/y": net(x)}
    modes = ["nearest", "linear", "cubic"]
    corners: dict[str, Any] = {"coordinate_transformation_mode": "align_corners"}
    graph = helper.make_graph(
        [helper.make_node("Resize", ["x", "", "s"], [m], mode=m, **corners) for m in modes],
        "resize",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["batch", 1, 6, 7])],
        [helper.make_tensor_value_info(mode, TensorProto.FLOAT, None) for mode in modes],
        [numpy_helper.from_array(np.array([1, 1, 0.6, 1.7], np.float32), "s")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)
    onnx.save(model, path_of("standard_resize"))
    results = ReferenceEvaluator(model).run(None, {"x": x.numpy()})
    for mode, result in zip(modes, results, strict=True):
        values[f"standard_resize/{mode}"] = torch.from_numpy(result)
    return values | {"standard_resize/in/x": x}


def main() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    # The fast path is one op, which no exporter knows.
    torch.backends.mha.set_fastpath_enabled(False)
    values = padded() | minilm() | open_batches() | names() | resizes()
    arrays = {name: np.ascontiguousarray(x.numpy()) for name, x in values.items()}
    save_file(arrays, DATA / "case_values.safetensors")


if __name__ == "__main__":
    main()
