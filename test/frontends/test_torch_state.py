"""Inputs and buffers that a compiled graph changes."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_checks import Compiled, assert_same

import mublaslt_mlir as ml
from mublaslt_mlir.frontends.pytorch.graph import assembly

SHAPE = 3, 4, 200, 20

# Each writes `x`, of shape (3, 4, n, 20), or a part of it, to a cache at the n positions `at`.
UPDATES = {
    "index_put": "c[:, :, at] = x",
    "negative": "c[:, :, at - 200] = x",
    "two_indices": "c[:, at.clamp(max=3), at] = x[:, 0]",
    "indices_apart": "c[at.clamp(max=2), :, at] = x[0].transpose(0, 1)",
    "broadcast_indices": "c[:, torch.arange(4)[:, None], at.int()] = x",
    "last_axis": "c[:, :, 7, torch.arange(len(at)) * 3] = x[..., 0]",
    "number": "c[:, :, at] = 0.5",
    "index_copy": "c.index_copy_(2, at, x)",
    "scatter": "c.scatter_(2, at[:, None].expand(x.shape), x)",
    "scatter_part": "c.scatter_(2, at[:, None].expand(2, 3, -1, 5), x)",
    "scatter_number": "c.scatter_(2, at[:, None].expand(x.shape), 3)",
    "slice": "c[:, :, 5 : 5 + len(at)] = x",
    "slices": "c[1:, :, 3:7:2, :5] = x[1:, :, :2, :5]",
    "select": "c[:, :, -1] = x[:, :, 0]",
    "copy_": "c[1].narrow(1, 9, len(at)).copy_(x[0])",
    "add_to_a_row": "c[:, :, 8] += x[:, :, 0]",
    "add_at_indices": "c[:, :, at] += x",
    "row_from_another": "c[:, :, 8] = c[:, :, 9]",
    "one_layer": "c[1].index_copy_(1, at, x[1])",
    "in_a_slice": "c[:2, :, 50::2][:, :, at] = x[:2]",
    "transposed": "c.transpose(1, 2)[:, at] = x.transpose(1, 2)",
    "paged": "c.view(-1, 20)[at + 400] = x[0, 0]",
    "twice": "c[0, :, at] = x[0]; c[2, :, at] = x[1]",
}


def updater(names):
    lines = [f"    c = caches[{n}]; {UPDATES[name]}" for n, name in enumerate(names)]
    scope = {"torch": torch}
    exec("\n".join(["def update(caches, x, at):", "    x = x * 2", *lines]), scope)
    return scope["update"]


@pytest.fixture
def functions(monkeypatch):
    """The function of each region. No state may be copied back after the graph."""
    made, load = [], ml.Function._start

    def start(function, *arguments):
        made.append(function)
        load(function, *arguments)

    monkeypatch.setattr(ml.Function, "_start", start)
    monkeypatch.setattr(assembly, "write_back", lambda *_: pytest.fail("a state is copied"))
    return made


def check_states(compiled, function, states, *inputs):
    expected, versions = copy.deepcopy(states), [x._version for x in states]
    assert_same(compiled(states, *inputs), function(expected, *inputs))
    assert_same(states, expected)
    assert [x._version for x in states] == [version + 1 for version in versions]


@pytest.mark.parametrize(("target", "dynamic"), [("host", False), ("musa-sim", True)])
def test_an_update_costs_what_it_writes(functions, target, dynamic):
    names = ["index_put", "index_copy", "scatter", "slice", "one_layer"] if dynamic else UPDATES
    update, caches = updater(names), [torch.randn(SHAPE) for _ in names]
    compiled = Compiled(update, target=target)
    for at in (torch.tensor([70, 1, 5]), torch.tensor([0, 9, 31, 2, 74]))[: 1 + dynamic]:
        x = torch.randn(3, 4, len(at), 20)
        if dynamic:
            torch._dynamo.maybe_mark_dynamic(x, 2), torch._dynamo.maybe_mark_dynamic(at, 0)
        check_states(compiled, update, caches, x, at)
    assert compiled.report.regions == 1 and not compiled.uncompiled, compiled.report
    assert functions[-1].counters()["scratch_bytes"] < caches[0].nbytes / 2


def test_a_state_may_have_any_type(functions):
    def update(caches, x, at):
        for cache in caches:
            cache[at] = (x * 2).to(cache.dtype)

    types = torch.bfloat16, torch.float64, torch.bool, torch.uint8, torch.float8_e4m3fn
    caches, compiled = [torch.zeros(9, 20, dtype=dtype) for dtype in types], Compiled(update)
    inputs, expected = (torch.rand(2, 20) * 99, torch.tensor([7, 1])), copy.deepcopy(caches)
    compiled(caches, *inputs), update(expected, *inputs)
    assert_same([x.double() for x in caches], [x.double() for x in expected], 0)
    assert not compiled.uncompiled, compiled.report


def test_a_position_may_be_a_python_integer(functions):
    def update(caches, x, at):
        caches[0][:, :, at : at + 1] = x * 2
        return caches[0][:, :, : at + 1].sum(2)

    compiled, caches = Compiled(update), [torch.randn(SHAPE)]
    for at in (3, 4, 5, 9):
        check_states(compiled, update, caches, torch.randn(3, 4, 1, 20), at)
    assert [graph.regions for graph in compiled.graphs] == [1, 1] and not compiled.uncompiled


@pytest.mark.parametrize(
    ("name", "outside"),
    [("index_put", [200, -201]), ("index_copy", [200, -1]), ("in_a_slice", [75, -76])],
)
def test_an_index_out_of_range_is_an_error_and_writes_nothing_outside(name, outside):
    surrounded, x = torch.zeros(3, *SHAPE), torch.ones(3, 4, 1, 20)
    compiled = Compiled(updater([name]))
    for index in (*outside, 2**40):
        with pytest.raises(ml.ExecutionError, match="out of range"):
            compiled([surrounded[1]], x, torch.tensor([index]))
    assert not surrounded.any()


def test_what_pytorch_runs_is_in_place_too(functions):
    def update(states, x, at):
        states[0].index_add_(0, at, x)
        states[1].index_put_((at,), x, accumulate=True)
        states[2][states[2] > 0] = 0
        states[3].cumsum(0).sum()
        states[3].add_(1.5)
        return states[0].cumsum(0)

    states = [torch.randn(9, 4) for _ in range(4)]
    check_states(Compiled(update), update, states, torch.randn(3, 4), torch.tensor([1, 1, 5]))


def test_a_state_may_change_in_several_regions(functions):
    def update(states, x):
        for row in range(3):
            states[0][row] = x * 2
            x = (x @ states[0]).cumsum(0)
        return x

    compiled = Compiled(update)
    check_states(compiled, update, [torch.randn(8, 8) / 8], torch.randn(8))
    assert compiled.report.regions == 3


def test_old_values_stay_readable():
    def update(states, x):
        a, b, c, d = states
        late = (x @ x).cumsum(0) @ a, d.diagonal() * 2 + 1
        kept, seen = b.clone(), b.t()
        a.mul_(2).add_(1)
        b.copy_(c + x)
        c.copy_(kept)
        d[1] = x[0] * 2
        return late, kept, seen * 2, d.as_strided((3,), (5,)) + 1

    states = [torch.randn(4, 4) for _ in range(4)]
    check_states(Compiled(update), update, states, torch.randn(4, 4))


def test_results_alias_what_they_do_in_eager():
    def update(cache, other, x):
        y = x @ x
        cache[1] = y[0]
        other.copy_(y)
        return cache, cache[1:].t(), cache.clone(), y

    cache, other, x = (torch.randn(4, 4) for _ in range(3))
    expected = update(cache.clone(), other.clone(), x)
    same, view, clone, y = results = Compiled(update)(cache, other, x)
    assert_same(results, expected)
    assert same is cache and view._base is cache and view.stride() == (1, 4)
    assert len({each.data_ptr() for each in (cache, other, clone, y)}) == 4


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1],
        lambda x: x[0].mT.contiguous().mT,
        lambda x: x[:, 1],
    ],
    ids=["offset", "permuted", "with_gaps"],
)
def test_a_state_may_have_any_layout(view):
    def update(caches, x, at):
        caches[0][:, :, at] = x * 2
        caches[0][0, :, 3] = 1
        return caches[0].cumsum(0), caches[0].flatten(2) + 1

    whole, inputs = torch.randn(3, 3, 4, 6, 20), (torch.randn(1, 20), torch.tensor([2]))
    before = whole.clone()
    states, expected = [view(whole)], [view(before)]
    assert_same(Compiled(update)(states, *inputs), update(expected, *inputs))
    assert_same((states, whole), (expected, before))


def test_a_state_may_be_a_negated_view():
    def update(state, x):
        state.copy_(x @ x)

    whole, x = torch.randn(4, 4, dtype=torch.cfloat), torch.randn(4, 4)
    compiled = Compiled(update)
    compiled(whole.conj().imag, x)
    assert_same(whole.imag, -(x @ x))
    compiled.assert_matmuls_lowered()


def test_inputs_may_overlap():
    def update(cache, row):
        cache[2] = row * 2 + 1

    for overlaps in ((False, True), (True,)):
        compiled = Compiled(update)
        for is_view in overlaps:
            cache = torch.randn(4, 4)
            row, expected = cache[0] if is_view else torch.randn(4), cache.clone()
            update(expected, row)
            compiled(cache, row)
            assert_same(cache, expected)


def test_autograd_notices_the_write():
    weight, cache = torch.randn(4, 4, requires_grad=True), torch.randn(4, 4)
    loss = (weight * cache).sum()
    with torch.no_grad():
        Compiled(lambda: cache.index_copy_(0, torch.arange(4), weight @ weight))()
    assert_same(cache, weight @ weight)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "update",
    [lambda x: x.mul_(2).add_(1), lambda x: x.add_(1), lambda x: x.cumsum_(0)],
    ids=["in_a_region", "in_pytorch", "copied_back"],
)
def test_an_inference_tensor_changes_only_in_inference_mode(update):
    compiled = Compiled(lambda x: update(x))
    with torch.inference_mode():
        state = torch.ones(4)
        assert_same(compiled(state), update(torch.ones(4)))
    with pytest.raises(RuntimeError, match="Inplace update to inference tensor"):
        compiled(state)


def test_scatters_that_pytorch_keeps():
    x, at = torch.randn(4, 4), torch.tensor([0, 0])
    compiled = Compiled(lambda x: (x @ x).index_copy(0, at, x[:2]) + 1)
    compiled(x)
    assert "updates no input" in compiled.report.uncompiled[0].reason
    torch.use_deterministic_algorithms(True)
    try:
        compiled = Compiled(lambda x: x.index_copy_(0, at, x[:2] @ x))
        compiled(x)
    finally:
        torch.use_deterministic_algorithms(False)
    assert "deterministic" in compiled.report.uncompiled[0].reason


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(32, 96) for _ in range(2))
        self.register_buffer("cache", torch.zeros(2, 2, 1, 2, 1024, 16))
        self.register_buffer("length", torch.tensor([0]))

    def forward(self, x):
        mask = torch.arange(1024)[None] <= self.length
        for number, layer in enumerate(self.layers):
            keys, values = self.cache[number, 0], self.cache[number, 1]
            q, k, v = layer(x).view(1, 1, 3, 2, 16).permute(2, 0, 3, 1, 4)
            keys[:, :, self.length], values[:, :, self.length] = k, v
            x = x + F.scaled_dot_product_attention(q, keys, values, mask).view(1, 32)
        self.length += 1
        return x


@pytest.mark.parametrize(("target", "frozen"), [("host", True), ("musa-sim", False)])
def test_a_decoding_step_is_one_region(functions, target, frozen):
    model = Decoder()
    eager, compiled = copy.deepcopy(model), Compiled(model, target=target, frozen=frozen)
    with torch.inference_mode():
        x = torch.randn(1, 32)
        for _ in range(3):
            assert_same(compiled(x), x := eager(x))
    assert_same(model.state_dict(), eager.state_dict())
    assert compiled.report.regions == 1 and not compiled.uncompiled, compiled.report
    assert functions[-1].counters()["scratch_bytes"] < model.cache[0, 0].nbytes / 2
