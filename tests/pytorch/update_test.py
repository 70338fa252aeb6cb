"""An extractor that follows its module, and the manual's examples."""

import re
import shutil

import layertap
import pytest
import torch
from timm.models import levit
from torch import nn

from tests.pytorch.modules import CASES
from tests.pytorch.support import ROOT, assert_close, converted, hooked, module_of, randomise


@pytest.mark.parametrize("case", CASES)
def test_an_update_gives_the_numbers_of_the_updated_module(case):
    module, model = converted(case)
    kept = {name: tensor.clone() for name, tensor in module.state_dict().items()}
    extractor = layertap.Extractor(model, devices="cpu:0,cpu:1", threads=2)
    extractor.update(randomise(module).state_dict())
    arguments = CASES[case][1](3)
    expected = hooked(module, *arguments)["output"]
    module.load_state_dict(kept)
    assert_close(extractor(dict(zip(model.inputs, arguments, strict=True)))["output"], expected)


def test_nothing_is_computed_ahead_from_small_or_tied_weights():
    def forward(self, ids):
        x = self.embedding(ids).index_select(1, self.order) * self.scale.exp()
        x = x + self.shift.flip(0) * self.gain + self.listed[0][:3]
        return self.head(self.act(x).abs().pow(self.power.abs() + 1).mean(1))

    module = module_of(forward, embedding=nn.Embedding(5, 3), head=nn.Linear(3, 5), act=nn.PReLU())
    module.head.weight = module.embedding.weight
    module.scale, module.power = nn.Parameter(torch.tensor(0.0)), nn.Parameter(torch.ones(1))
    module.register_buffer("shift", torch.zeros(3))
    module.register_buffer("order", torch.tensor([2, 0]))
    module.gain, module.listed = torch.tensor(1.0), [module.head.bias]
    ids = torch.randint(5, (4, 3))
    extractor = layertap.Extractor(layertap.from_torch(module, ids), devices="cpu")
    extractor.update(randomise(module).state_dict())
    assert_close(extractor(ids)["output"], module(ids))
    for name in ("head.weight", "embedding.weight", "gain"):
        tensor = module.gain if name == "gain" else module.get_parameter(name)
        extractor.update({name: tensor.detach().normal_()})
        assert_close(extractor(ids)["output"], module(ids), name)
    with pytest.raises(ValueError, match="'order'"):
        extractor.update({"order": torch.tensor([1, 0])})


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_stored_view_follows_its_weight(dtype):
    def forward(self, x):
        return x @ self.turned * self.corner + self.column + self.same[0, :2] + listed[0].to(x)

    module = module_of(forward, weight=nn.Parameter(torch.randn(2, 3, dtype=dtype)))
    weight = module.weight
    module.turned, module.column, module.same = weight.t(), weight[:, 1], weight.data
    module.corner, listed = weight.detach()[1, 2], [weight.detach()[1, 1:]]
    x = torch.randn(3, 3)
    extractor = layertap.Extractor(layertap.from_torch(module, x), devices="cpu")
    extractor.update(randomise(module).state_dict())
    assert_close(extractor(x)["output"], module(x.to(dtype)))


def test_what_a_module_has_cached_of_its_weights_is_computed_again():
    module = randomise(nn.Sequential(levit.Attention(8, 4, num_heads=2, resolution=2)))
    x = torch.randn(3, 4, 8)
    module.eval()(x)
    assert module[0].attention_bias_cache
    extractor = layertap.Extractor(layertap.from_torch(module, x), devices="cpu")
    extractor.update(randomise(module.train()).state_dict())
    assert_close(extractor(x)["output"], module.eval()(x))


def run_examples(text):
    blocks = re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)
    assert len(blocks) > 1
    names = {}
    for block in blocks:
        exec(block, names)
    return names


def test_the_page_on_modules():
    shutil.copytree(ROOT / "examples/photos", "photos")
    run_examples((ROOT / "docs/pytorch.md").read_text())


@pytest.mark.parametrize("devices", ["cpu:0,cpu:1", "cuda:0,cuda:1"])
def test_the_six_failures_of_data_parallel(devices):
    text = (ROOT / "docs/data-parallel.md").read_text().partition("## Six failures")[2]
    names = run_examples(text.replace('devices = "cpu:0,cpu:1"', f"devices = {devices!r}"))
    assert names["extractor"].devices == devices.split(",")
