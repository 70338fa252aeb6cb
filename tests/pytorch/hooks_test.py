"""Whole modules against forward hooks, on two devices."""

import layertap
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tests.pytorch.modules import CASES
from tests.pytorch.support import assert_close, converted, hooked, module_of, randomise, run

ROWS = 5


def expected_taps(module, arguments):
    expected = hooked(module, *arguments)
    for name, value in expected.items():
        if name == "gru":
            expected[name] = value.swapaxes(0, 1)
        elif ".parametrizations." in name:
            expected[name] = np.stack([value] * ROWS)
    return expected


@pytest.mark.parametrize("devices", ["cpu:0,cpu:1", "cuda:0,cuda:1"])
@pytest.mark.parametrize("case", CASES)
def test_every_module_matches_its_hook_on_two_devices(case, devices):
    module, model = converted(case)
    arguments = CASES[case][1](ROWS)
    expected = expected_taps(module, arguments)
    assert len(expected) > 1
    for name, value in run(model, list(expected), *arguments, devices=devices).items():
        assert_close(value, expected[name], name)
    # Without the inner taps, layers are folded and fused.
    alone = run(model, None, *arguments, devices=devices)
    assert list(alone) == ["output"]
    assert_close(alone["output"], expected["output"])


@pytest.mark.parametrize("case", CASES)
def test_each_key_of_the_state_dict_is_a_constant_of_its_shape(case):
    module, model = converted(case)
    for name, tensor in module.state_dict().items():
        [node] = model.nodes(name)
        assert (node.name, node.op, node.shape) == (name, "constant", tuple(tensor.shape))


def test_the_states_of_recurrent_layers_have_the_batch_first():
    module, model = converted("recurrent")
    [x] = CASES["recurrent"][1](ROWS)
    with torch.no_grad():
        steps, (hidden, cell) = module.eval().lstm(x)
        _, last = module.gru(steps.transpose(0, 1))
    features = run(model, ["lstm.0", "lstm.1.0", "lstm.1.1", "gru.1"], x)
    assert_close(features["lstm.0"], steps)
    for name, state in [("lstm.1.0", hidden), ("lstm.1.1", cell), ("gru.1", last)]:
        assert_close(features[name], state.transpose(0, 1), name)


def test_pools_know_the_tokens_of_a_vision_transformer():
    module, model = converted("vit")
    [x] = CASES["vit"][1](ROWS)
    tokens = hooked(module, x)["encoder.layers"]
    features = run(model, {pool: f"encoder.layers:{pool}" for pool in ("cls", "mean", "map")}, x)
    assert_close(features["cls"], tokens[:, 0])
    assert_close(features["mean"], tokens[:, 1:].mean(1))
    assert_close(features["map"], tokens[:, 1:].swapaxes(1, 2).reshape(ROWS, 8, 2, 2))


def test_attention_is_one_node_and_its_probabilities_are_a_tap():
    module, model = converted("vit")
    [x] = CASES["vit"][1](ROWS)
    block = "encoder.layers.encoder_layer_0"
    normed = torch.from_numpy(hooked(module, x)[f"{block}.ln_1"])
    attention = module.get_submodule(block).self_attention
    _, expected = attention(normed, normed, normed, average_attn_weights=False)
    assert_close(run(model, {"p": f"{block}.self_attention.softmax"}, x)["p"], expected)
    ops = [node.op for node in layertap.Extractor(model, "output", devices="cpu").model.nodes()]
    assert "attention" in ops and "softmax" not in ops


def test_the_forms_of_scaled_dot_product_attention():
    def forward(self, x, bias):
        attend = F.scaled_dot_product_attention
        windows = x.unflatten(1, (2, 2))
        masked = attend(x, x, x, bias[:, None])
        return {
            "three_axes": attend(x[:, 0], x[:, 1], x[:, 2], scale=0.3),
            "five_axes": attend(windows, windows, windows),
            "causal_groups": attend(x, x[:, :2], x[:, 2:], is_causal=True, enable_gqa=True),
            "floats": masked.transpose(1, 2).contiguous().view(len(x), 3, -1),
            "flags": attend(x, x, x, bias[:, None] > 0),
        }

    x, bias = torch.randn(ROWS, 4, 3, 2), torch.randn(ROWS, 3, 3)
    bias[3, 1] = -torch.inf
    module = module_of(forward)
    model = layertap.from_torch(module, (x, bias))
    features = run(model, {name: f"output.{name}" for name in module(x, bias)}, x, bias)
    for name, expected in module(x, bias).items():
        assert_close(features[name], expected, name)


def test_pytorchs_transformer_with_a_shared_mask_and_padding():
    module = randomise(
        nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 6, batch_first=True), 1)
    )
    x, later = torch.randn(ROWS, 4, 8), torch.ones(4, 4).triu(1).bool()
    padding = torch.arange(4) >= torch.tensor([[4], [2], [3], [1], [4]])
    model = layertap.from_torch(module, (x[:2], later, padding[:2]))
    expected = hooked(module, x, later, padding)
    for name, value in run(model, list(expected), x, later, padding).items():
        assert_close(value, expected[name], name)


@pytest.mark.parametrize("options", [{"bias": False}, {"proj_size": 2}])
def test_an_lstm_that_starts_from_a_given_state(options):
    def forward(self, x, hidden, cell):
        return self.lstm(x, (hidden[None], cell[None]))

    module = module_of(forward, lstm=nn.LSTM(3, 4, batch_first=True, **options))
    sizes = [(2, 3), (options.get("proj_size", 4),), (4,)]
    arguments = tuple(torch.randn(ROWS, *size) for size in sizes)
    model = layertap.from_torch(module, arguments)
    assert_close(run(model, None, *arguments)["output"], module(*arguments)[0])
