"""What a PyTorch user can see of a compiled model, and can insist on."""

import inspect

import pytest
import torch
from torch import nn
from torch_checks import Compiled, assert_same

import mublaslt_mlir as ml


def two_layers():
    return nn.Sequential(nn.Linear(7, 13), nn.GELU(), nn.Linear(13, 11), nn.Softmax(-1))


def our_events(call):
    with torch.profiler.profile() as profile:
        call()
    return [event for event in profile.events() if event.name.startswith("mublaslt::")]


@torch.no_grad()
def test_the_profiler_shows_each_step_inside_its_region():
    model, x = two_layers(), torch.randn(5, 7)
    compiled = Compiled(model)
    compiled(x)
    region, first, second, kernel = our_events(lambda: assert_same(compiled(x), model(x)))
    assert region.name.startswith("mublaslt::region from 0 (Linear")
    assert first.name.startswith("mublaslt::gemm 5x13x7") and "at 0 (Linear" in first.name
    assert second.name.startswith("mublaslt::gemm 5x11x13") and "at 2 (Linear" in second.name
    assert kernel.name.startswith("mublaslt::kernel kernel_rows_exp")
    assert region.cpu_children == [first, second, kernel]


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(9, 7)

    def forward(self, ids):
        return self.table(ids).tanh()


@torch.no_grad()
def test_a_failed_check_gives_the_module_and_the_line():
    compiled, line = Compiled(Lookup()), inspect.getsourcelines(Lookup.forward)[1] + 1
    compiled(torch.tensor([0, 8]))

    def fail():
        place = rf"^table \(Embedding, test_torch_inspection.py:{line}\): \w"
        with pytest.raises(ml.ExecutionError, match=place):
            compiled(torch.tensor([0, 9]))

    fail()
    assert [event.name.split()[0] for event in our_events(fail)] == [
        "mublaslt::region",
        "mublaslt::kernel",
    ]


def compile_error(message):
    return pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=message)


@torch.no_grad()
def test_require_fails_when_a_fusion_is_lost():
    model, x = two_layers(), torch.randn(5, 7)
    assert_same(Compiled(model, require=["lowered", "bias:2", "gelu_erf"])(x), model(x))
    with compile_error("relu in at least 1"):
        Compiled(model, require="lowered,relu")(x)
    with compile_error("require names 'silu'"):
        Compiled(model, require="silu")(x)


def test_require_lowered_counts_what_pytorch_runs():
    x = torch.randn(3, 3, dtype=torch.complex64)
    with compile_error("require=lowered, but PyTorch runs aten.mm"):
        Compiled(lambda x: x @ x, require="lowered")(x)


def test_in_training_each_graph_answers_for_its_own_epilogues():
    model = nn.Sequential(nn.Linear(7, 13), nn.ReLU(), nn.Linear(13, 11))
    x = torch.ones(5, 7)
    Compiled(model, require="lowered,relu,drelu")(x).sum().backward()
    with pytest.raises(ml.CompileError, match="dgelu in at least 1"):
        Compiled(model, require="relu,dgelu")(x).sum().backward()
