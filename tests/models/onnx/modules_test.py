"""PyTorch modules beyond image classifiers, exported with an open batch, against PyTorch."""

import layertap
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional


class Calling(nn.Module):
    """Calls `function` with its input and its layers."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def recurrent(layer):
    def run(x, layer):
        steps, last = layer(x)
        last = torch.cat(last) if isinstance(last, tuple) else last
        return torch.cat([steps.flatten(1), last.transpose(0, 1).flatten(1)], 1)

    return Calling(run, layer)


def standardised(x, conv):
    rows = conv.weight.reshape(1, conv.out_channels, -1)
    weight = functional.batch_norm(rows, None, None, conv.bias, training=True, momentum=0.0)
    return functional.conv2d(x, weight.reshape_as(conv.weight))


def sampled(x):
    grid = x[:, :2].permute(0, 2, 3, 1)
    ways = [
        functional.grid_sample(x, grid, mode, padding, align)
        for mode in ("bilinear", "bicubic", "nearest")
        for padding in ("zeros", "border", "reflection")
        for align in (False, True)
    ]
    return torch.cat(ways, 1)


def most_important(x):
    """Keeps the three tokens with the highest scores, and clears the others."""
    order = x.sum(2).topk(3).indices[:, :, None].expand(-1, -1, x.size(2))
    return torch.zeros_like(x).scatter(1, order, x.gather(1, order).cumsum(1))


def antialiased(x):
    ways = [
        functional.interpolate(x, size, mode=mode, antialias=True).flatten(1)
        for mode in ("bilinear", "bicubic")
        for size in ((3, 4), (12, 2), (1, 5))
    ]
    return torch.cat(ways, 1)


def indexed(x):
    """As CLIP finds its last token, and as transformers spreads a padding mask."""
    rows = torch.arange(x.size(0))
    mask = (x[:, :, 0] > 0)[rows[:, None, None], torch.arange(6).expand(5, 6)]
    return x[rows, x[:, :, 1].argmax(1)] + mask.sum(2)


STACKED = {"num_layers": 2, "bidirectional": True, "batch_first": True}
TOKENS = (6, 5)
MAP = (3, 8, 9)
# A module, the shape of a row, and whether the newer exporter writes it.
MODULES = {
    "lstm": (lambda: recurrent(nn.LSTM(5, 4, **STACKED)), TOKENS, False),
    "gru": (lambda: recurrent(nn.GRU(5, 4, **STACKED)), TOKENS, False),
    "rnn": (lambda: recurrent(nn.RNN(5, 4, nonlinearity="relu", **STACKED)), TOKENS, False),
    "video": (
        lambda: nn.Sequential(
            nn.Conv3d(2, 5, (1, 3, 3), (1, 2, 2), (0, 1, 1)),
            nn.BatchNorm3d(5),
            nn.ReLU(),
            nn.Conv3d(5, 4, (3, 1, 1), padding=(1, 0, 0)),
            nn.Conv3d(4, 4, 3, padding=1),
            nn.MaxPool3d(2, dilation=(2, 1, 1), ceil_mode=True),
            nn.AvgPool3d(2, padding=1),
        ),
        (2, 6, 9, 8),
        False,
    ),
    "generator": (
        lambda: nn.Sequential(
            nn.ReflectionPad2d(3),
            nn.Conv2d(3, 4, 7, 2),
            nn.InstanceNorm2d(4),
            nn.ReLU(),
            nn.ConvTranspose2d(4, 3, 3, 2, padding=1, output_padding=1),
            nn.InstanceNorm2d(3, affine=True),
            nn.Tanh(),
        ),
        MAP,
        False,
    ),
    "speech": (
        lambda: nn.Sequential(
            nn.Conv1d(4, 6, 3, padding=3, dilation=3),
            nn.Conv1d(6, 6, 5, padding=4, dilation=2, groups=3, padding_mode="reflect"),
            nn.ConvTranspose1d(6, 2, 8, 4, padding=2),
        ),
        (4, 11),
        False,
    ),
    "standardised": (lambda: Calling(standardised, nn.Conv2d(3, 4, 3)), MAP, False),
    "sampled": (lambda: Calling(sampled), MAP, False),
    "most_important": (lambda: Calling(most_important), TOKENS, False),
    "folded": (lambda: nn.Fold((5, 4), 3, padding=1, stride=2), (18, 6), False),
    "antialiased": (lambda: Calling(antialiased), MAP, True),
    "indexed": (lambda: Calling(indexed), TOKENS, True),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", MODULES)
def test_an_export_gives_what_its_module_gives(name, tmp_path):
    make, row, dynamo = MODULES[name]
    torch.manual_seed(0)
    module = make().eval()
    x = torch.randn(3, *row)
    path = tmp_path / "model.onnx"
    if dynamo:
        batch = {"dynamic_shapes": [{0: "batch"}], "optimize": False, "verbose": False}
    else:
        batch = {"dynamic_axes": {"x": {0: "batch"}}, "do_constant_folding": False}
    names = {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(module, (x[:2],), path, dynamo=dynamo, opset_version=18, **names, **batch)
    found = layertap.Extractor(path, "y", devices="cpu:0", threads=1)({"x": x.numpy()})["y"]
    np.testing.assert_allclose(found, module(x).detach().numpy(), 1e-5, 1e-5)
