"""With `frozen=True`, weights are packed again when they change, and only then."""

import gc
from pathlib import Path

import pytest
import torch
from torch import nn
from torch_checks import Compiled, assert_same

import mublaslt_mlir as ml
from mublaslt_mlir.execution import runtime


class ThroughData(torch.optim.Optimizer):
    """Like a fused optimizer, it leaves its parameters' versions alone."""

    def __init__(self, parameters):
        super().__init__(parameters, {})

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            if parameter.grad is not None:
                parameter.data.add_(parameter.grad, alpha=-1.0)


def adamw(parameters):
    return torch.optim.AdamW(parameters, 0.01)


def fused_adamw(parameters):
    return torch.optim.AdamW(parameters, 0.01, fused=True)


class Frozen:
    """A layer that is large enough for its weight to be packed."""

    def __init__(self, requires_grad=True):
        self.model = nn.Linear(256, 256).requires_grad_(requires_grad)
        self.x = torch.randn(256, 256)
        self.compiled = Compiled(self.model, frozen=True)
        self.check()

    @torch.no_grad()
    def check(self):
        assert_same(self.compiled(self.x), self.model(self.x))

    def backward(self):
        self.model(self.x).square().mean().backward()


@pytest.fixture
def frozen():
    return Frozen()


@pytest.fixture
def packings(monkeypatch):
    """Grows by one with each runtime instance, which is what holds the packed weights."""
    opened, real = [], runtime.Instance

    def spy(*arguments):
        opened.append(None)
        return real(*arguments)

    monkeypatch.setattr(runtime, "Instance", spy)
    return opened


def step_of(optimizer, is_compiled):
    return torch.compile(optimizer.step, backend="eager") if is_compiled else optimizer.step


def test_a_write_that_pytorch_does_not_count_shows_that_the_weight_is_packed(frozen):
    frozen.model.weight.data.add_(1.0)
    with pytest.raises(AssertionError):
        frozen.check()


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("make", [adamw, fused_adamw, ThroughData])
def test_an_optimizer_step_reaches_the_weights(frozen, make, is_compiled):
    step = step_of(make(frozen.model.parameters()), is_compiled)
    for _ in range(3):
        frozen.backward()
        step()
        frozen.check()


@pytest.mark.parametrize("gradient_from", ["backward", "closure", "assignment"])
def test_a_step_may_clear_its_gradients(gradient_from):
    frozen = Frozen(requires_grad=gradient_from != "assignment")
    weight = frozen.model.weight
    optimizer = fused_adamw([weight])
    optimizer.register_step_post_hook(lambda *_: optimizer.zero_grad())
    if gradient_from == "backward":
        frozen.backward()
    if gradient_from == "assignment":
        weight.grad = torch.ones_like(weight)
    optimizer.step(frozen.backward if gradient_from == "closure" else None)
    frozen.check()


def test_new_storage_at_the_old_address_is_a_new_weight(frozen):
    # `Module.to` swaps storages like this, and an allocator may hand out the same memory again.
    memory = bytearray(4 * 256 * 256)
    for _ in range(3):
        values = torch.frombuffer(memory, dtype=torch.float32).view(256, 256).normal_(std=0.05)
        frozen.model.weight.data = values
        frozen.check()


def test_new_storage_replaces_the_copy_of_an_unaligned_weight(frozen):
    for _ in range(3):
        unaligned = torch.frombuffer(bytearray(1 + 4 * 256 * 256), dtype=torch.float32, offset=1)
        frozen.model.weight.data = unaligned.view(256, 256).copy_(torch.randn(256, 256) / 32)
        frozen.check()


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("shares_optimizer", [False, True])
def test_training_other_weights_packs_nothing(packings, shares_optimizer, is_compiled):
    frozen, head = Frozen(requires_grad=not shares_optimizer), nn.Linear(11, 2)
    shared = frozen.model.parameters() if shares_optimizer else ()
    step = step_of(fused_adamw([*shared, *head.parameters()]), is_compiled)
    head.weight.grad = torch.ones_like(head.weight)
    step()
    frozen.check()
    assert len(packings) == 1
    frozen.model.weight.detach().mul_(2)
    frozen.check()
    frozen.check()
    assert len(packings) == 2


def test_a_users_optimizer_still_compiles_as_one_graph(frozen):
    optimizer = ThroughData(frozen.model.parameters())
    step = torch.compile(lambda: optimizer.step(), backend="eager", fullgraph=True)
    for number in range(3):
        frozen.backward()
        with torch.compiler.set_stance("fail_on_recompile" if number else "default"):
            step()
        frozen.check()


@pytest.mark.usefixtures("frozen")
def test_an_optimizer_still_steps_under_vmap():
    def stepped(weight):
        weight = weight.detach().clone()
        weight.grad = torch.ones_like(weight)
        torch.optim.SGD([weight], 0.25).step()
        return weight

    assert_same(torch.vmap(stepped)(torch.ones(2, 3)), torch.full((2, 3), 0.75))


def test_parameters_without_storage_may_share_the_optimizer(frozen):
    others = nn.UninitializedParameter(), nn.Parameter(torch.eye(3).to_sparse())
    optimizer = ThroughData([*others, *frozen.model.parameters()])
    frozen.backward()
    optimizer.step()
    frozen.check()


@torch.no_grad()
def test_all_shapes_share_one_packed_weight():
    def resident_bytes():
        gc.collect()
        ml.release_memory()
        return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

    model = nn.Linear(4096, 4096)
    compiled, held = Compiled(model, dynamic=False, frozen=True), []
    for rows in (64, 80, 96):
        x = torch.randn(rows, 4096)
        assert_same(compiled(x), model(x))
        held.append(resident_bytes())
    assert len(compiled.graphs) == 3
    assert held[-1] - held[0] < model.weight.nbytes
