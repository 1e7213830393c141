"""What a user of `torch.compile(model, backend="mublaslt")` relies on."""

import copy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from op_groups import STRIDED
from torch import nn
from torch_checks import Compiled, assert_same, check, check_gradients

import mublaslt_mlir as ml


def mlp(activation=None, width=(7, 13, 11)):
    return nn.Sequential(nn.Linear(*width[:2]), activation or nn.GELU(), nn.Linear(*width[1:]))


def test_it_is_found_by_name_with_no_import():
    program = """
import torch
x, w = torch.randn(5, 7), torch.randn(7, 3)
graphs = []
f = torch.compile(torch.mm, backend="mublaslt", options={"on_report": graphs.append})
torch.testing.assert_close(f(x, w), x @ w)
assert [record.lowered for record in graphs[0]] == [True]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("width", [(7, 13, 11), (5, 5, 5)])
@torch.no_grad()
def test_inference_fuses_the_epilogues(width):
    report = check(mlp(width=width), torch.randn(5, width[0])).report
    assert [record.absorbed for record in report] == [
        {"transpose_b", "bias", "gelu_erf"},
        {"transpose_b", "bias"},
    ]


@pytest.mark.parametrize(
    ("activation", "forward", "backward"),
    [
        (nn.GELU(), {"gelu_erf", "aux"}, "dgelu"),
        (nn.GELU("tanh"), {"gelu_tanh", "aux"}, "dgelu"),
        (nn.ReLU(), {"relu"}, "bias_grad"),
    ],
    ids=["erf", "tanh", "relu"],
)
def test_training_fuses_both_ways(activation, forward, backward):
    compiled = check_gradients(mlp(activation, (8, 16, 24)), torch.randn(2, 5, 8))
    compiled.assert_matmuls_lowered()
    assert forward <= compiled.graphs[0][0].absorbed
    assert any(backward in record.absorbed for record in compiled.graphs[1])


def test_one_compile_serves_every_size():
    model = mlp()
    compiled = Compiled(model, dynamic=True)
    for batch, length in [(2, 3), (4, 9), (3, 2)]:
        x = torch.randn(batch, length, 7, requires_grad=True)
        actual, expected = compiled(x), model(x)
        assert_same(actual, expected)
        sources = [x, *model.parameters()]
        assert_same(*(torch.autograd.grad(y.square().sum(), sources) for y in (actual, expected)))
    assert [graph.regions for graph in compiled.graphs] == [1, 1]
    compiled.assert_matmuls_lowered()


def test_autocast():
    model, x = mlp(), torch.randn(5, 7, requires_grad=True)

    def forward(x):
        with torch.autocast("cpu", torch.bfloat16):
            return model(x)

    compiled = check_gradients(forward, x, tolerance=2e-2)
    assert compiled(x).dtype == torch.bfloat16
    compiled.assert_matmuls_lowered()


@pytest.mark.parametrize(
    "view",
    [lambda x: x.t()[:5, :7], lambda x: x[1:11:2, 1:15:2], lambda x: x[0, :7].expand(5, 7)],
    ids=["transposed", "stepped", "broadcast"],
)
@torch.no_grad()
def test_inputs_of_any_strides(view):
    model = mlp()
    check(lambda x: (model(x), x * 2 + 1), view(torch.randn(16, 16))).assert_matmuls_lowered()


def test_outputs_have_eager_strides_and_aliases():
    def function(x, w):
        y = x @ w
        return y, y[1:], y.t(), y.t() * 2, x.t(), x.clone(), (y.t() + 1).t().view(-1)

    x, w = torch.randn(5, 7), torch.randn(7, 3)
    actual, expected = check(function, x, w)(x, w), function(x, w)

    def layout(tensors):
        storages = [each.untyped_storage().data_ptr() for each in (x, *tensors)]
        return [each.stride() for each in tensors], [storages.index(each) for each in storages]

    assert layout(actual) == layout(expected)


def test_results_outlive_later_calls():
    compiled, w = Compiled(lambda x, w: (x @ w).relu()), torch.randn(7, 3)
    inputs = [torch.randn(5, 7) for _ in range(3)]
    assert_same([compiled(x, w) for x in inputs], [(x @ w).relu() for x in inputs])


def test_mutated_buffers_and_inputs():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Linear(7, 4), nn.BatchNorm1d(4), nn.Linear(4, 3))
            self.register_buffer("total", torch.zeros(5, 3))

        def forward(self, x):
            x.mul_(2)
            self.total += self.layers(x).detach()
            return self.total + 1

    ours = Counting()
    eager, compiled = copy.deepcopy(ours), Compiled(ours)
    for _ in range(2):
        x = torch.randn(5, 7)
        twin = x.clone()
        assert_same((compiled(x), x), (eager(twin), twin), 1e-4)
    assert_same(ours.state_dict(), eager.state_dict(), 1e-4)
    compiled.assert_matmuls_lowered()


@pytest.mark.parametrize("frozen", [False, True])
@torch.no_grad()
def test_weights_may_change_between_calls(frozen):
    model, x = mlp(width=(64, 96, 80)), torch.randn(32, 64)
    compiled = check(model, x, frozen=frozen)
    model.load_state_dict(mlp(width=(64, 96, 80)).state_dict())
    assert_same(compiled(x), model(x))
    model[0].weight = nn.Parameter(model[0].weight * 2)
    assert_same(compiled(x), model(x))
    assert len(compiled.graphs) == 1


@torch.no_grad()
def test_only_the_frozen_option_freezes_and_only_weights(monkeypatch):
    frozen, real = [], ml.compile

    def spy(source, **options):
        function = real(source, **options)
        frozen.append({function.signature.arguments[i].shape for i in options["frozen"]})
        return function

    monkeypatch.setattr(ml, "compile", spy)
    model, x = mlp(), torch.randn(5, 7)
    compiled = check(model, x)
    model[0].weight.data *= 2  # PyTorch does not count this as a write.
    assert_same(compiled(x), model(x))
    check(model, x, frozen=True)
    assert frozen == [set(), {(13, 7), (11, 13)}]


@pytest.mark.parametrize("dynamic", [False, True])
def test_dropout_follows_the_seed_and_splits_no_region(dynamic):
    model = nn.Sequential(mlp(), nn.Dropout(0.3), nn.Linear(11, 6), nn.Dropout(0.5))
    x = torch.randn(9, 7)
    compiled = check_gradients(model, x, dynamic=dynamic)
    assert [graph.regions for graph in compiled.graphs] == [1, 1]
    assert not torch.equal(compiled(x), compiled(x))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("view", STRIDED.values(), ids=STRIDED)
def test_dropout_on_a_view_draws_eagers_mask(view, dynamic):
    x = torch.randn(3, 7, 12, requires_grad=True)
    compiled = check_gradients(lambda x: F.dropout(view(x * 2), 0.3) * 2, x, dynamic=dynamic)
    assert [graph.regions for graph in compiled.graphs] == [1, 1]


def test_activation_checkpointing():
    model = nn.Sequential(mlp(), nn.Dropout(0.3), nn.Tanh())

    def forward(x):
        return torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False)

    check_gradients(forward, torch.randn(5, 7, requires_grad=True)).assert_matmuls_lowered()


@torch.no_grad()
def test_the_options_reach_the_compiler():
    model, x = mlp(nn.GELU("tanh")), torch.randn(5, 7)
    assert "gelu_tanh" in check(model, x, tune=True).report[0].absorbed
    assert "gelu_tanh" not in check(model, x, target="musa-sim", profile="").report[0].absorbed

    a, b = torch.randn(2, 32, 32, dtype=torch.float64)
    coarse = ml.Emulation("fixed_point", "eager", mantissa_control="fixed", max_mantissa_bits=15)
    error = (Compiled(torch.mm, emulation=coarse)(a, b) - a @ b).abs().max()
    assert 1e-9 < error < 1e-1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"numerix": "fast"}, "unknown option 'numerix'"),
        ({"numerics": "sloppy"}, "sloppy"),
        ({"target": "tpu"}, "tpu"),
        ({"frozen": [1]}, "frozen must be True or False"),
        ({"profile": "no-such-profile.json"}, "no-such-profile.json"),
    ],
)
def test_a_bad_option_is_an_error_and_no_fallback(options, message):
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message):
        Compiled(torch.mm, **options)(torch.ones(2, 2), torch.ones(2, 2))
