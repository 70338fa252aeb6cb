"""What from_torch leaves behind, what it unwraps, and how it refuses."""

import inspect
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import layertap
import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

from tests.pytorch.support import assert_close, module_of, randomise, run


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(i for i, line in enumerate(lines) if text in line)


def state_of(module):
    attributes = [
        {name: list(map(id, value)) if isinstance(value, dict | list) else id(value)}
        for each in module.modules()
        for name, value in vars(each).items()
    ]
    values = {
        name: (id(each), each.tolist()) for name, each in module.state_dict(keep_vars=True).items()
    }
    return attributes, values, torch.get_rng_state().tolist()


def test_a_module_in_training_stays_as_it_was_and_no_file_is_left(monkeypatch):
    def forward(self, x):
        self.calls += 1
        self.steps += 1
        self.log.append(x)
        self.last = self.body(self.closure(x))
        return self.last

    body = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(0.5), nn.BatchNorm1d(4).eval())
    module = module_of(
        forward, body=body, fc=nn.Linear(3, 4), calls=0, log=[], lock=threading.Lock()
    )
    module.closure = lambda x: module.fc(x)
    module.register_buffer("steps", torch.tensor(0))
    randomise(module).double()
    x = torch.randn(6, 3, dtype=torch.float64)
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").absolute()))
    before = state_of(module)
    with torch.inference_mode():
        model = layertap.from_torch(module, x)
    assert state_of(module) == before
    assert not list(Path("temporary").glob("layertap*"))
    expected = module.eval()(x)
    expected_fc = module.fc(x)
    # The model has weights of its own.
    randomise(module)
    features = run(model, ["fc", "output"], x.float())
    assert_close(features["output"], expected)
    assert_close(features["fc"], expected_fc)


def test_wrappers_are_taken_off_at_any_depth():
    inner = nn.Sequential(nn.Linear(3, 4), nn.Tanh())
    module = module_of(lambda self, x: self.head(self.body(x)), head=nn.Linear(4, 2))
    module.body = nn.DataParallel(inner)
    module.head.compile(backend="eager")
    torch.distributed.init_process_group(
        "gloo", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        distributed = nn.parallel.DistributedDataParallel(module.bfloat16())
        wrapped = nn.DataParallel(torch.compile(distributed, backend="eager"))
        x = torch.randn(4, 3)
        model = layertap.from_torch(wrapped, x)
    finally:
        torch.distributed.destroy_process_group()
    assert isinstance(module.body, nn.DataParallel) and module.head.weight.dtype == torch.bfloat16
    module.float()
    features = run(model, ["body.0", "head"], x)
    assert_close(features["body.0"], inner[0](x))
    assert_close(features["head"], module.head.forward(inner(x)))
    assert [node.op for node in model.nodes("body.module.0.weight")] == ["constant"]


def test_a_forward_pass_that_names_a_gpu_needs_none():
    def forward(self, x):
        ones = torch.ones(3, device=torch.device("cuda", 1))
        return x.cuda() * torch.arange(3).to("cuda:0", torch.float32) + ones

    x = torch.randn(2, 3)
    model = layertap.from_torch(module_of(forward), x)
    assert_close(run(model, None, x)["output"], x * torch.arange(3) + 1)


def refusal(inner, example=None, kind=ValueError):
    module = nn.Sequential(nn.Linear(4, 4), inner)
    before = state_of(module)[:2]
    with pytest.raises(kind) as caught:
        layertap.from_torch(module, torch.ones(2, 4) if example is None else example)
    assert state_of(module)[:2] == before
    assert "layertap-" not in str(caught.value)
    return str(caught.value)


def test_a_failed_export_names_the_module_and_the_line(capfd):
    def forward(self, x):
        if x.abs().sum() > 0:
            return x
        return -x

    message = refusal(module_of(forward))
    line = line_of(forward, "if x.abs")
    assert f"the module '1' (Custom), at line {line} of {__file__}" in message
    assert "depends on a tensor's values" in message
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("stage", ["exporter", "importer"])
def test_an_op_that_is_lacking_names_the_module_and_the_line(stage):
    def forward(self, x):
        if stage == "exporter":
            return torch.special.bessel_j0(x)
        return torch.linalg.det(x.view(-1, 2, 2))

    message = refusal(module_of(forward), kind=NotImplementedError)
    op = "bessel_j0" if stage == "exporter" else "det"
    assert f"the module '1' (Custom), at line {line_of(forward, op)} of {__file__}" in message
    assert op in message.lower()


def test_a_module_that_exports_as_another_function_is_refused():
    differs = module_of(lambda _, x: x * (1.01 if torch.compiler.is_exporting() else 1))
    assert "'1' (Custom) gives other values in Layertap" in refusal(differs)


@pytest.mark.parametrize(
    "forward, cause",
    [
        (lambda _, x: x - x.mean(0), "other values alone than in a batch, first in the module '1'"),
        (lambda _, x: x + torch.arange(len(x))[:, None], "other values alone than in a batch"),
        (lambda _, x: F.dropout(x, 0.5) + torch.rand_like(x), "'1' .Custom. gives random values"),
        (lambda _, x: "text", "it returns no tensor"),
        (lambda _, x: x @ torch.ones(5), "the example fails in the module '1' .Custom., at line"),
    ],
)
def test_what_is_no_function_of_a_row_is_refused_even_with_one_row(forward, cause):
    with pytest.raises(ValueError, match=cause):
        layertap.from_torch(nn.Sequential(nn.Identity(), module_of(forward)), torch.zeros(1, 4))


def test_a_gate_at_zero_does_not_hide_that_rows_mix():
    module = module_of(
        lambda self, x: x + self.gate * self.attention(x, x, x)[0],
        attention=nn.MultiheadAttention(4, 1),
        gate=nn.Parameter(torch.zeros(4)),
    )
    with pytest.raises(ValueError, match="first in the module 'attention'"):
        layertap.from_torch(module, torch.randn(2, 5, 4))
    assert not module.gate.any()


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: x - x.min(),
        lambda self, x: x + self.gate * x.mean(0),
    ],
    ids=["a shared minimum", "a gate outside any submodule"],
)
def test_an_example_does_not_hide_that_rows_mix(forward):
    module = module_of(forward, gate=nn.Parameter(torch.zeros(3)))
    with pytest.raises(ValueError, match="other values alone than in a batch"):
        layertap.from_torch(module, torch.tensor([[0.0, 2.0, 3.0]]))


def test_steps_on_the_first_axis_are_refused():
    with pytest.raises(ValueError, match="batch_first=True"):
        layertap.from_torch(nn.LSTM(3, 4), torch.randn(7, 2, 3))


@pytest.mark.parametrize(
    "module, example, kind, cause",
    [
        (lambda: torch.relu, torch.ones(1, 2), TypeError, "takes a torch.nn.Module"),
        (nn.ReLU, np.ones((1, 2)), TypeError, "example takes a tensor, a tuple or a dict"),
        (nn.ReLU, torch.ones(0, 2), ValueError, "at least one row"),
        (lambda: nn.LazyLinear(2), torch.ones(1, 2), ValueError, "'weight' has no values yet"),
        (lambda: nn.Linear(2, 2, device="meta"), torch.ones(1, 2), ValueError, "no values yet"),
        (
            lambda: torch.jit.trace(nn.ReLU(), torch.ones(1)),
            torch.ones(1),
            TypeError,
            "TorchScript",
        ),
    ],
)
def test_wrong_arguments_are_named(module, example, kind, cause):
    with pytest.raises(kind, match=cause):
        layertap.from_torch(module(), example)


def test_a_saved_extractor_runs_where_pytorch_is_missing():
    module, x = nn.Sequential(nn.Linear(3, 4), nn.ReLU()), torch.randn(5, 3)
    layertap.Extractor(layertap.from_torch(module, x), "0", devices="cpu").save("own.ltap")
    np.save("x.npy", x)
    program = """
import sys
sys.modules.update(torch=None, onnx=None)
import layertap, numpy
numpy.save("y.npy", layertap.Extractor("own.ltap", devices="cpu")(numpy.load("x.npy"))["0"])
layertap.from_torch(None, None)
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ModuleNotFoundError: from_torch needs torch, onnx: install" in result.stderr
    assert_close(np.load("y.npy"), module[0](x))
