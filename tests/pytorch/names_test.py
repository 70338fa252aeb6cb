"""What is a tap and under which name, and the forms that an example may have."""

from collections import namedtuple

import layertap
import numpy as np
import pytest
import torch
import transformers
from torch import nn

from tests.pytorch.support import assert_close, hooked, module_of, randomise, run


def test_a_tap_is_what_its_module_returned_whatever_happens_in_place_later():
    def forward(self, x):
        x *= 2
        y = self.skip(self.fc(x))
        y += 1
        y[:, :1] *= 7
        return self.relu(self.relu(y) - 1)

    module = module_of(forward, fc=nn.Linear(4, 4), skip=nn.Identity(), relu=nn.ReLU(inplace=True))
    module.same = module.fc
    module.unused = nn.Linear(2, 2)
    x = torch.randn(4, 4)
    kept = x.clone()
    model = layertap.from_torch(module, x)
    assert torch.equal(x, kept)
    expected = hooked(module, x.clone())
    assert list(expected) == ["fc", "skip", "relu", "relu#1", "output"]
    assert expected["fc"].min() < 0
    for name, value in run(model, [*expected, "same"], x).items():
        assert_close(value, expected["fc" if name == "same" else name], name)
    with pytest.raises(ValueError, match="nothing in the model is named 'unused'"):
        run(model, "unused", x)
    with pytest.raises(NotImplementedError, match="such as its result 'output'"):
        run(model, "@embedding", x)


def test_parts_of_results_and_names_that_clash():
    pair = namedtuple("Pair", "low high")

    def forward(self, x, extras, flip=False):
        low, high = self.split(self.x(x))
        y = self.output(low * extras["scale"] + self.extras)
        return {"logits": -y if flip else y, "rest": [high, None, extras["shift"]]}

    split = nn.Sequential(nn.Tanh(), module_of(lambda _, x: (x[:, :2], x[:, 2:])))
    split.append(module_of(lambda _, parts: pair(*parts)))
    split.append(module_of(lambda _, parts: tuple(parts)))
    module = module_of(forward, x=nn.Linear(3, 4), split=split, output=nn.Linear(2, 3))
    module.register_buffer("extras", torch.ones(2))
    x, shift, scale = torch.randn(2, 3), torch.randn(2, 1), torch.tensor(3.0)
    model = layertap.from_torch(module, (x, {"scale": scale, "shift": shift}, True))
    assert {name: port.shape for name, port in model.inputs.items()} == {
        "x": ("batch", 3),
        "extras.scale": (),
        "extras.shift": ("batch", 1),
    }
    inner = module.x(x).tanh()
    result = module(x, {"scale": scale + 1, "shift": shift}, True)
    expected = {
        "x": module.x(x),
        "split.0": inner,
        "split.1.1": inner[:, 2:],
        "split.2.high": inner[:, 2:],
        "split": inner[:, :2],
        "split.output.1": inner[:, 2:],
        "self.output": -result["logits"],
        "output": result["logits"],
        "output.logits": result["logits"],
        "output.rest.2": shift,
    }
    for name, value in run(model, list(expected), x, scale + 1, shift).items():
        assert_close(value, expected[name], name)


def test_a_dict_is_keywords_and_stated_roles_leave_out_padding():
    config = transformers.BertConfig(
        vocab_size=30,
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=8,
    )
    module = randomise(transformers.BertModel(config))
    ids = torch.randint(30, (4, 6))
    mask = (torch.arange(6) < torch.tensor([[6], [2], [5], [3]])).long()
    example = {"input_ids": ids[:1], "attention_mask": mask[:1], "output_hidden_states": False}
    model = layertap.from_torch(module, transformers.BatchEncoding(example))
    assert list(model.inputs) == ["input_ids", "attention_mask"]
    with torch.no_grad():
        result = module.eval()(input_ids=ids, attention_mask=mask)
    taps = {"pooled": "output.pooler_output", "mean": "encoder.layer.0:mean"}
    extractor = layertap.Extractor(model, taps, roles="tokens,cls", devices="cpu")
    features = extractor({"input_ids": ids, "attention_mask": mask})
    assert_close(features["pooled"], result.pooler_output)
    real = mask[:, 1:, None]
    assert_close(features["mean"], (result.last_hidden_state[:, 1:] * real).sum(1) / real.sum(1))


def test_a_dict_may_be_the_one_argument_and_a_squeezed_row_keeps_its_batch():
    module = module_of(lambda self, batch: self.fc(batch["a"] - batch["b"]).squeeze())
    module.fc = nn.Linear(3, 1)
    a, b = torch.randn(2, 4, 3)
    model = layertap.from_torch(module, {"a": a[:1], "b": b[:1]})
    assert list(model.inputs) == ["a", "b"]
    assert_close(run(model, None, a, b)["output"], module({"a": a, "b": b}))


def test_a_module_with_a_fixed_batch_takes_any_number_of_rows():
    module = module_of(lambda self, x: self.fc(x.view(4, 6)), fc=nn.Linear(6, 2))
    model = layertap.from_torch(module, torch.randn(4, 2, 3))
    x = torch.randn(7, 2, 3)
    assert_close(run(model, None, x)["output"], module.fc(x.flatten(1)))


def test_a_value_that_mixes_rows_is_refused_and_the_others_stay(caplog):
    def forward(self, x):
        y = self.fc(x)
        return {"similarity": y @ y.T, "embedding": y}

    module = module_of(forward, fc=nn.Linear(3, 2))
    x = torch.randn(5, 3)
    model = layertap.from_torch(module, x)
    assert "'output' cannot be tapped" in caplog.text
    features = run(model, None, x)
    assert np.allclose(features["output.embedding"], module.fc(x).detach(), atol=1e-6)
    with pytest.raises(NotImplementedError, match="other values alone than in a batch"):
        run(model, "output.similarity", x)
