"""Writes a small BERT, a MobileNetV3 block and single layers, for tests/graph/layers_test.cc.

tools/peer_python -m tools.references.builder
"""

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torchvision.models.mobilenetv3 import InvertedResidual, InvertedResidualConfig
from transformers import BertConfig, BertModel

from tools.references.common import ROOT, Taps, seed_weights


def weights_of(name: str, module: torch.nn.Module) -> Taps:
    seed_weights(module.eval())
    return {f"{name}.{key}": x for key, x in module.state_dict().items() if x.is_floating_point()}


def bert() -> Taps:
    sizes = {"hidden_size": 8, "intermediate_size": 12, "max_position_embeddings": 6}
    model = BertModel(
        BertConfig(vocab_size=11, num_hidden_layers=2, num_attention_heads=2, **sizes)
    )
    inputs = {
        "input_ids": torch.tensor([[1, 10, 4, 7, 2], [1, 5, 2, 0, 0]]),
        "token_type_ids": torch.tensor([[0, 0, 0, 1, 1], [0, 1, 1, 0, 0]]),
        "attention_mask": torch.tensor([[1, 1, 1, 1, 1], [1, 1, 1, 0, 0]]),
    }
    weights = weights_of("bert", model)
    out = model(**inputs)
    return inputs | weights | {"=tokens": out.last_hidden_state, "=pooled": out.pooler_output}


def mobilenet(x: torch.Tensor) -> Taps:
    config = InvertedResidualConfig(8, 3, 16, 8, True, "HS", 1, 1, 1)
    block = InvertedResidual(config, torch.nn.BatchNorm2d)
    return weights_of("mobilenet", block) | {"=mobilenet": block(x)}


def layers(x: torch.Tensor) -> Taps:
    modules = {
        "rms": torch.nn.RMSNorm(4, eps=0.1),
        "group": torch.nn.GroupNorm(2, 8, eps=0.1),
        "conv": torch.nn.Conv1d(8, 4, 3, stride=2, padding=1, dilation=2, groups=2),
    }
    tensors: Taps = {}
    for name, module in modules.items():
        tensors |= weights_of(name, module)
        tensors[f"={name}"] = module(x.flatten(2) if name == "conv" else x)
    line = x[:, 0]
    results = {
        "relu6": F.relu6(line),
        "hard_swish": F.hardswish(line),
        "hard_sigmoid": F.hardsigmoid(line),
        "leaky_relu": F.leaky_relu(line),
        "elu": F.elu(line, 0.5),
        "softplus": F.softplus(line),
        "mish": F.mish(line),
        "floor": line.floor(),
        "clamp": line.clamp(-1, 2),
        "log_softmax": line.log_softmax(1),
        "equal": line.floor() == 1,
        "less": line.floor() < 1,
        "less_or_equal": line.floor() <= 1,
        "greater": line.floor() > 1,
        "greater_or_equal": line.floor() >= 1,
        "if_else": torch.where(line > 0, line.sqrt(), 7),
        "gather": line[:, :, [3, 0, -1]],
        "constant": F.pad(line, (2, -1), value=5),
    }
    results |= {mode: F.pad(line, (3, 2), mode) for mode in ("reflect", "replicate", "circular")}
    return tensors | {f"={name}": value.float() for name, value in results.items()}


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(2, 8, 3, 4) * 4
    with torch.no_grad():
        tensors = {"x": x} | bert() | mobilenet(x) | layers(x)
    path = ROOT / "tests/graph/data/pytorch.safetensors"
    save_file({name: value.contiguous().clone() for name, value in tensors.items()}, path)


if __name__ == "__main__":
    main()
