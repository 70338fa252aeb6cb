"""Writes what PyTorch gives for each layer function and pool, for tests/kernels/pytorch_test.cc.

tools/peer_python -m tools.references.ops
"""

from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import save_file

OUTPUT = Path(__file__).parents[2] / "tests/kernels/data/pytorch.safetensors"


def resizes(x: torch.Tensor) -> dict[str, torch.Tensor]:
    results = {}
    for name, size in {"up": (8, 17), "down": (3, 2)}.items():
        for mode in ("nearest", "area", "bilinear", "bicubic"):
            results[f"{name}.{mode}"] = F.interpolate(x, size, mode=mode)
        for mode in ("bilinear", "bicubic"):
            results[f"{name}.{mode}.corners"] = F.interpolate(
                x, size, mode=mode, align_corners=True
            )
            results[f"{name}.{mode}.antialias"] = F.interpolate(x, size, mode=mode, antialias=True)
    return results


def layers(x: torch.Tensor, w: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    tokens = x.flatten(2).transpose(1, 2)
    q, k, v = (t.unflatten(2, (2, 2)).transpose(1, 2) for t in (tokens, tokens.tanh(), -tokens))
    bias = w["bias"] + torch.where((tokens @ -tokens.mT)[:, None] > 1, -torch.inf, 0)
    keys = (x + 3).log().floor()
    falling = keys.argsort(dim=3, descending=True, stable=True)
    return {
        "conv": F.conv2d(x, w["conv.weight"], w["conv.bias"], (2, 1), (1, 2), (1, 2), groups=2),
        "linear": F.linear(x, w["linear.weight"], w["linear.bias"]),
        "bn": F.batch_norm(
            x, w["bn.running_mean"], w["bn.running_var"], w["bn.weight"], w["bn.bias"], eps=0.1
        ),
        "ln": F.layer_norm(x, (7,), w["ln.weight"], w["ln.bias"], eps=0.1),
        "max_pool": F.max_pool2d(x, 3, 2, 1),
        "avg_pool": F.avg_pool2d(x, 3, 2, 1),
        "avg_pool.inside": F.avg_pool2d(x, (3, 2), 1, 1, count_include_pad=False),
        "gelu": F.gelu(x),
        "gelu_tanh": F.gelu(x, approximate="tanh"),
        "quick_gelu": x * torch.sigmoid(1.702 * x),
        "silu": F.silu(x),
        "softmax": x.softmax(2),
        "matmul": x @ x.transpose(2, 3),
        "attention": F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2),
        "@map": (q @ k.transpose(2, 3) / 2**0.5).softmax(-1),
        "biased": F.scaled_dot_product_attention(q, k, v, bias).transpose(1, 2).flatten(2),
        "@biased_map": (q @ k.transpose(2, 3) / 2**0.5 + bias).softmax(-1),
        "range": x[:, 0, 0] + torch.arange(7),
        "sin": x.sin(),
        "cos": x.cos(),
        "round": x.round(),
        "cum_sum": x.cumsum(-1),
        "rising": keys.argsort(dim=2, stable=True).float(),
        "falling": falling.float(),
        "taken": x.gather(3, falling[:, :, 1:4]),
    }


def hidden_keys(x: torch.Tensor) -> dict[str, torch.Tensor]:
    """The last seven queries, in four heads that share two heads of keys."""
    tokens = x.flatten(2).transpose(1, 2)
    late = torch.cat([tokens, tokens.tanh()], 2)[:, 28:]
    q, k, v = (t.unflatten(2, (-1, 2)).transpose(1, 2) for t in (late, tokens, -tokens))
    scores = q @ k.repeat_interleave(2, 1).transpose(2, 3) / 2**0.5
    window = torch.ones(7, 35, dtype=torch.bool).triu(28 - 3).tril(28 + 3)
    results = {}
    for name, seen in {"window": window, "causal": window.tril(28)}.items():
        mixed = F.scaled_dot_product_attention(q, k, v, seen, enable_gqa=True)
        results[name] = mixed.transpose(1, 2).flatten(2)
        results[f"@{name}"] = scores.masked_fill(~seen, -torch.inf).softmax(-1)
    return results


def pools(x: torch.Tensor, w: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """`seq` is `x` as tokens, of which the first five come before a 5 × 6 grid."""
    seq = x.flatten(2).transpose(1, 2)
    patches = seq[:, 5:].transpose(1, 2).unflatten(2, (5, 6))
    results = {
        "x:l2": F.normalize(x, dim=1),
        "x:flat:l2": F.normalize(x.flatten(1)),
        "seq:l2": F.normalize(seq, dim=2),
        "seq:cls": seq[:, 0],
        "seq:map": patches,
        "seq:norm:cls": F.layer_norm(seq, (4,), w["final.weight"], w["final.bias"])[:, 0],
    }
    for name, value in {"x": x, "last": x, "seq": patches}.items():
        results[f"{name}:mean"] = value.mean((2, 3))
        results[f"{name}:max"] = value.amax((2, 3))
        results[f"{name}:gem"] = value.clamp(min=1e-6).pow(3).mean((2, 3)).pow(1 / 3)
        results[f"{name}:grid3"] = F.adaptive_avg_pool2d(value, 3)
    return results


def main() -> None:
    torch.manual_seed(0)
    x = torch.randn(2, 4, 5, 7) * 2
    shapes: dict[str, tuple[int, ...]] = {"conv.weight": (6, 2, 3, 2), "linear.weight": (3, 7)}
    shapes |= {"conv.bias": (6,), "linear.bias": (3,), "ln.weight": (7,), "ln.bias": (7,)}
    shapes |= {f"bn.{name}": (4,) for name in ("weight", "bias", "running_mean", "running_var")}
    shapes |= {"final.weight": (4,), "final.bias": (4,), "bias": (2, 35, 35)}
    weights = {name: torch.rand(shape) + 0.1 for name, shape in shapes.items()}
    results = resizes(x) | layers(x, weights) | hidden_keys(x) | pools(x, weights)
    tensors = {"x": x} | weights | {f"={name}": value for name, value in results.items()}
    OUTPUT.parent.mkdir(exist_ok=True)
    save_file({name: value.contiguous().clone() for name, value in tensors.items()}, OUTPUT)


if __name__ == "__main__":
    main()
