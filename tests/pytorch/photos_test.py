"""The ways in which a converted module gets its preprocessing."""

import layertap
import pytest
import timm
import torch
from PIL import Image
from torch import nn
from torchvision import transforms

from tests.pytorch.support import CAT, ROOT, assert_close, hooked, randomise

PICTURE = Image.open(CAT).convert("RGB")


def features(model, taps=None):
    return layertap.Extractor(model, taps, devices="cpu")(CAT)


def test_a_timm_model_brings_its_own_at_the_size_of_the_example():
    sizes = {"img_size": 32, "embed_dim": 8, "depth": 1, "num_heads": 2, "num_classes": 3}
    module = randomise(timm.create_model("vit_tiny_patch16_224", reg_tokens=2, **sizes))
    model = layertap.from_torch(module, torch.zeros(1, 3, 32, 32))
    config = timm.data.resolve_data_config({"input_size": (3, 32, 32)}, model=module)
    expected = hooked(module, timm.data.create_transform(**config)(PICTURE)[None])
    found = features(model, {"output": "output", "cls": "blocks.0:cls", "mean": "blocks.0:mean"})
    assert_close(found["output"], expected["output"])
    assert_close(found["cls"], expected["blocks.0"][:, 0])
    assert_close(found["mean"], expected["blocks.0"][:, 3:].mean(1))


def test_keywords_state_it():
    module = nn.Sequential(nn.Conv2d(3, 2, 3))
    keywords = {"resize": 20, "interpolation": "bilinear", "mean": 0.4, "std": (0.2, 0.3, 0.4)}
    model = layertap.from_torch(module, torch.zeros(1, 3, 16, 16), **keywords)
    steps = [transforms.Resize(20), transforms.CenterCrop(16), transforms.ToTensor()]
    x = transforms.Normalize(0.4, (0.2, 0.3, 0.4))(transforms.Compose(steps)(PICTURE))[None]
    assert_close(features(model, {"mean": "0:mean"})["mean"], module(x).mean((2, 3)))


def test_another_model_lends_it():
    like = ROOT / "tests/models/data/tiny/timm_vit"
    x = features(layertap.load(like), "images")["images"]
    module = nn.Conv2d(3, 2, 3)
    model = layertap.from_torch(module, torch.zeros(x.shape), preprocess_like=like)
    assert_close(features(model)["output"], module(torch.from_numpy(x)))
    with pytest.raises(ValueError, match="preprocess_like needs an example of one tensor"):
        layertap.from_torch(nn.ReLU(), torch.zeros(1, 4), preprocess_like=like)
