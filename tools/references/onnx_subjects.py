"""The networks whose ONNX exports are checked, and how PyTorch exports them."""

import functools
import warnings
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

import onnx
import timm
import torch
from timm.models.resnet import Bottleneck, ResNet
from timm.models.vision_transformer import VisionTransformer
from torch import nn
from torchvision import models
from torchvision.models import convnext, efficientnet, mobilenetv3, resnet

from tools.references.common import seed_weights

EXPORTERS = ("torchscript", "dynamo")


class UNet(nn.Module):
    """Goes up once by a transposed convolution, and then by bilinear interpolation."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        widths = [width << level for level in range(depth + 1)]
        self.down = nn.ModuleList(map(self.block, [3, *widths], widths))
        self.grow = nn.ModuleList(
            nn.ConvTranspose2d(2 * w, w, 2, stride=2)
            if level % 2 == 0
            else nn.Sequential(nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2d(2 * w, w, 1))
            for level, w in enumerate(reversed(widths[:-1]))
        )
        self.up = nn.ModuleList(self.block(2 * w, w) for w in reversed(widths[:-1]))
        self.head = nn.Conv2d(width, 2, 1)

    @staticmethod
    def block(inputs: int, outputs: int) -> nn.Module:
        layers: list[nn.Module] = []
        for width in (inputs, outputs):
            conv = nn.Conv2d(width, outputs, 3, padding=1, bias=False)
            layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU()]
        return nn.Sequential(*layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for block in self.down:
            x = block(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for grow, block, skip in zip(self.grow, self.up, reversed(skips[:-1]), strict=True):
            x = block(torch.cat([skip, grow(x)], 1))
        return self.head(x)


def tiny_mobilenet() -> nn.Module:
    block = functools.partial(mobilenetv3.InvertedResidualConfig, dilation=1, width_mult=1)
    blocks = [block(8, 3, 8, 8, True, "RE", 2), block(8, 5, 16, 8, True, "HS", 1)]
    return mobilenetv3.MobileNetV3(blocks, last_channel=16, num_classes=5)


def tiny_block() -> nn.Module:
    """torchvision's block calls its ReLU twice."""
    block = nn.Sequential(resnet.BasicBlock(4, 4))
    return nn.Sequential(
        OrderedDict(conv1=nn.Conv2d(3, 4, 3, 4), bn1=nn.BatchNorm2d(4), layer1=block)
    )


def tiny_efficientnet() -> nn.Module:
    blocks = [
        efficientnet.MBConvConfig(1, 3, 2, 8, 8, 1),
        efficientnet.MBConvConfig(2, 5, 1, 8, 8, 1),
    ]
    return efficientnet.EfficientNet(blocks, dropout=0.1, num_classes=5)


# For 32 x 32 images. Most are torchvision's, so that timm's below bring other graphs.
TINY: dict[str, Callable[[], nn.Module]] = {
    "resnet": lambda: ResNet(
        Bottleneck, (1, 2, 1, 1), 5, channels=(4, 4, 4, 4), stem_width=4, stem_type="deep"
    ),
    "block": tiny_block,
    "unfolded_block": tiny_block,
    "vit": lambda: models.VisionTransformer(32, 8, 2, 2, 16, 24, num_classes=5),
    "timm_vit": lambda: VisionTransformer(32, 8, num_classes=5, embed_dim=12, depth=2, num_heads=3),
    "mobilenetv3": tiny_mobilenet,
    "efficientnet": tiny_efficientnet,
    "densenet": lambda: models.DenseNet(4, (2, 1), 8, bn_size=2, num_classes=5),
    "convnext": lambda: convnext.ConvNeXt(
        [convnext.CNBlockConfig(8, 12, 1), convnext.CNBlockConfig(12, None, 1)], num_classes=5
    ),
    "swin": lambda: models.SwinTransformer([4, 4], 8, [2, 1], [2, 2], [3, 3], 2, num_classes=5),
    "unet": lambda: UNet(2, 2),
}

# For 224 x 224 images.
FULL: dict[str, Callable[[], nn.Module]] = {
    name: functools.partial(timm.create_model, name)
    for name in (
        "resnet18",
        "vit_tiny_patch16_224",
        "mobilenetv3_small_100",
        "efficientnet_b0",
        "densenet121",
        "convnext_atto",
        "swin_tiny_patch4_window7_224",
    )
} | {"unet": lambda: UNet(16, 4)}


def seeded(make: Callable[[], nn.Module]) -> nn.Module:
    model = make().eval()
    with torch.no_grad():
        seed_weights(model)
    return model


def can_fold(name: str, exporter: str) -> bool:
    """onnxscript 0.5.6 gives one bias to a ResNet's two convolutions that read the same tensor."""
    return not (name.startswith("resnet") and exporter == "dynamo")


def drop_stack_traces(graph: onnx.GraphProto) -> None:
    """They hold the paths of the exporting machine."""
    for node in graph.node:
        kept = [entry for entry in node.metadata_props if not entry.key.endswith("stack_trace")]
        del node.metadata_props[:]
        node.metadata_props.extend(kept)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                drop_stack_traces(attribute.g)


def export(
    model: nn.Module,
    path: Path,
    exporter: str,
    side: int,
    rows: int | None,
    opset: int,
    fold: bool = True,
) -> None:
    """Writes `model` with a fixed batch of `rows`, or else with an open one."""
    example = (torch.zeros(rows or 2, 3, side, side),)
    options: dict[str, object] = {"dynamo": exporter == "dynamo"}
    options["optimize" if exporter == "dynamo" else "do_constant_folding"] = fold
    if exporter == "dynamo":
        options |= {"external_data": False, "verbose": False}
        options |= {} if rows else {"dynamic_shapes": ({0: torch.export.Dim.DYNAMIC},)}
    elif not rows:
        options["dynamic_axes"] = {"input": {0: "batch"}, "output": {0: "batch"}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            example,
            path,
            input_names=["input"],
            output_names=["output"],
            opset_version=opset,
            **options,
        )
    proto = onnx.load(path)
    drop_stack_traces(proto.graph)
    onnx.save(proto, path)
