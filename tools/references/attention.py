"""Writes tests/runtime/data: exports of masked attention, and what ONNX Runtime gives for them.

    tools/peer_python -m tools.references.attention

Of the three rows, the first has no padding, the second has some, and the third is all padding.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np
import onnx
import timm
import torch
import torch.nn.functional as F
import transformers
from safetensors.numpy import save_file
from torch import Tensor, nn

from tools.references.common import ROOT
from tools.references.onnx_models import run_rows

DATA = ROOT / "tests" / "runtime" / "data"
TOKENS, WIDTH, HEADS = 16, 8, 2
SIZES = {"hidden_size": WIDTH, "intermediate_size": 4, "num_hidden_layers": 1, "vocab_size": 3}


class Subject(nn.Module):
    """`call` takes `inner`, the tokens, and a mask that is 0 at padding."""

    def __init__(self, inner: nn.Module, call: Callable[[nn.Module, Tensor, Tensor], Tensor]):
        super().__init__()
        self.inner, self.call = inner, call
        for weight in inner.parameters():
            nn.init.normal_(weight, std=0.5)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.call(self.inner, x, mask)


def of_transformers(config: transformers.PretrainedConfig, attention: str) -> Subject:
    model = transformers.AutoModel.from_config(config, attn_implementation=attention)
    return Subject(model, lambda m, x, mask: m(inputs_embeds=x, attention_mask=mask)[0])


def bert(attention: str) -> Subject:
    sizes = SIZES | {"max_position_embeddings": TOKENS, "num_attention_heads": HEADS}
    return of_transformers(transformers.BertConfig(**sizes), attention)


def llama(attention: str) -> Subject:
    sizes = SIZES | {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 4}
    return of_transformers(transformers.LlamaConfig(**sizes, use_cache=False), attention)


def detr() -> Subject:
    """A decoder layer, in which five queries attend to each other and then to the tokens."""
    config = transformers.DetrConfig(
        d_model=WIDTH, decoder_attention_heads=HEADS, decoder_ffn_dim=4, decoder_layers=1
    )
    config._attn_implementation = "sdpa"

    def call(decoder: nn.Module, x: Tensor, mask: Tensor) -> Tensor:
        return decoder(
            inputs_embeds=x[:, :5],
            encoder_hidden_states=x,
            encoder_attention_mask=mask,
            spatial_position_embeddings=x.tanh(),
            object_queries_position_embeddings=x[:, 5:10],
        )[0]

    return Subject(transformers.models.detr.modeling_detr.DetrDecoder(config), call)


def swin(block: type[nn.Module]) -> Subject:
    """Four shifted windows, with a relative bias and a mask for each."""
    inner = block(WIDTH, (4, 4), num_heads=HEADS, window_size=2, shift_size=1, mlp_ratio=0.5)
    return Subject(inner, lambda m, x, _: m(x.unflatten(1, (4, 4))))


def beit() -> Subject:
    inner = timm.models.beit.Attention(WIDTH, HEADS, qkv_bias=True, window_size=(3, 5))
    return Subject(inner, lambda m, x, _: m(x))


def multi_head(weights: bool) -> Subject:
    return Subject(
        nn.MultiheadAttention(WIDTH, HEADS, batch_first=True),
        lambda m, x, mask: m(x, x, x, key_padding_mask=mask == 0, need_weights=weights)[0],
    )


def by_hand(mix: Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]) -> Subject:
    """`mix` takes q, k, v and whether each key is real."""

    def call(qkv: nn.Module, x: Tensor, mask: Tensor) -> Tensor:
        q, k, v = qkv(x).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        return mix(q, k, v, mask[:, None, None] != 0).transpose(1, 2).flatten(2)

    return Subject(nn.Linear(WIDTH, 3 * WIDTH), call)


def filled(fill: float) -> Subject:
    return by_hand(lambda q, k, v, real: (q @ k.mT / 2).masked_fill(~real, fill).softmax(-1) @ v)


def one_key_head(q: Tensor, k: Tensor, v: Tensor, _: Tensor) -> Tensor:
    return F.scaled_dot_product_attention(q, k[:, :1], v[:, :1], is_causal=True, enable_gqa=True)


# The names that end in "_traced" go through the older exporter.
SUBJECTS: dict[str, Callable[[], Subject]] = {
    "bert_sdpa": lambda: bert("sdpa"),
    "bert_eager": lambda: bert("eager"),
    "llama_sdpa": lambda: llama("sdpa"),
    "llama_eager": lambda: llama("eager"),
    "detr": detr,
    "swin": lambda: swin(timm.models.swin_transformer.SwinTransformerBlock),
    "swin_v2_traced": lambda: swin(timm.models.swin_transformer_v2.SwinTransformerV2Block),
    "beit_traced": beit,
    "multi_head": lambda: multi_head(weights=False),
    "multi_head_weights": lambda: multi_head(weights=True),
    "multi_head_traced": lambda: multi_head(weights=False),
    "sdpa": lambda: by_hand(F.scaled_dot_product_attention),
    "sdpa_traced": lambda: by_hand(F.scaled_dot_product_attention),
    "sdpa_causal": lambda: by_hand(one_key_head),
    "filled_1e4": lambda: filled(-1e4),
    "filled_inf": lambda: filled(-math.inf),
}


def shrunk(model: onnx.ModelProto) -> onnx.ModelProto:
    """Without what only describes the graph, which has the paths of the exporting machine."""
    graph = model.graph
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    for node in graph.node:
        node.ClearField("name")
    return model


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    DATA.mkdir(exist_ok=True)
    x = np.random.default_rng(0).normal(size=(3, TOKENS, WIDTH)).astype("f")
    inputs = {"x": x, "mask": (np.arange(TOKENS) < [[TOKENS], [5], [0]]).astype(np.int64)}
    example = tuple(torch.from_numpy(value[1:2]) for value in inputs.values())
    results = {}
    for name, make in SUBJECTS.items():
        torch.manual_seed(0)
        path = DATA / f"{name}.onnx"
        newer = {"optimize": False, "external_data": False, "verbose": False}
        options = {"dynamo": False} if name.endswith("_traced") else newer
        torch.onnx.export(
            make().eval(), example, path, input_names=[*inputs], output_names=["y"], **options
        )
        model = shrunk(onnx.load(path))
        onnx.save(model, path)
        results[name] = run_rows(model, inputs, ["y"])["y"][:, 0]
    save_file(inputs | results, DATA / "attention.safetensors")


if __name__ == "__main__":
    main()
