"""update, graft and tensors as inputs, against PyTorch."""

import copy

import layertap
import numpy as np
import pytest
import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.bn = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)
        self.mid, self.twin = nn.Linear(4, 4), nn.Linear(4, 4)
        self.twin.weight = self.mid.weight
        self.fc, self.unused = nn.Linear(4, 2), nn.Linear(2, 2)
        self.register_buffer("order", torch.tensor([2, 0, 3, 1]))

    def middle(self, x):
        pooled = self.bn(self.conv(x)).relu().mean((2, 3))
        return self.mid(pooled.index_select(1, self.order))

    def forward(self, x):
        return self.fc(self.twin(self.middle(x)))


X = torch.randn(5, 3, 8, 8, generator=torch.Generator().manual_seed(0))
TWO = "reference:0,reference:1"


@pytest.fixture(scope="module")
def imported():
    torch.manual_seed(0)
    module = Net().eval()
    return module, layertap.from_torch(module, X[:2])


def trained(module):
    module = copy.deepcopy(module).train()
    module(X).square().sum().backward()
    torch.optim.SGD(module.parameters(), lr=0.1).step()
    return module.eval()


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected.detach().numpy(), atol=1e-5)


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: nn.DataParallel(nn.DataParallel(m))])
def test_a_pruned_extractor_follows_a_step_of_training(imported, wrap):
    module, model = trained(imported[0]), imported[1]
    extractor = layertap.Extractor(model, "mid", devices=TWO, batch_size=1)
    assert not np.allclose(extractor(X)["mid"], module.middle(X).detach(), atol=1e-2)
    extractor.update(wrap(module).state_dict())
    expected = module.middle(X)
    with torch.no_grad():
        module.mid.weight.zero_()
    assert_close(extractor(X)["mid"], expected)


def test_parameters_in_bf16_and_under_a_tied_name_are_taken(imported):
    module, model = trained(imported[0]), imported[1]
    extractor = layertap.Extractor(model, "mid")
    extractor.update(module.bfloat16().state_dict(keep_vars=True))
    assert_close(extractor(X)["mid"], module.float().middle(X))
    extractor.update({"twin.weight": torch.zeros(4, 4)})
    assert_close(extractor(X.clone().requires_grad_())["mid"], module.mid.bias.expand(5, 4))


def test_what_could_not_take_effect_is_refused(imported):
    module, model = imported
    extractor = layertap.Extractor(model)
    for change, message in [
        ({"order": torch.arange(4)}, "'order' holds whole numbers"),
        ({"twin.weight": torch.zeros(4, 4)}, "same weight as 'mid.weight'"),
        ({"unused.wieght": torch.zeros(2, 2)}, "nearest names are 'unused.weight'"),
    ]:
        with pytest.raises(ValueError, match=message):
            extractor.update(module.state_dict() | change)
    assert_close(extractor(X)["output"], module(X))


def test_a_module_is_grafted_and_both_parts_are_updated(imported):
    module, model = imported
    head = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 6), nn.GELU(), nn.Linear(6, 3)).eval()
    state = torch.get_rng_state()
    probe = model.graft(head, onto="mid", name="probe")
    assert torch.equal(state, torch.get_rng_state())
    extractor = layertap.Extractor(probe, ["probe", "probe.1", "mid"], devices=TWO)
    assert_close(extractor(X)["probe"], head(module.middle(X)))
    assert_close(extractor(X)["probe.1"], head[:2](module.middle(X)))

    module = trained(module)
    with torch.no_grad():
        head[0].running_mean += 1
    extractor.update(module.state_dict() | head.state_dict(prefix="probe."))
    assert_close(extractor(X)["probe"], head(module.middle(X)))
    with pytest.raises(ValueError, match=r"'mid' gives f32\[batch, 4\]"):
        model.graft(nn.Linear(7, 3), onto="mid")
