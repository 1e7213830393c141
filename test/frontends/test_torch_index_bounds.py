"""Indices that are in range by construction are not checked. All others still are."""

import re

import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx
from torch_checks import Compiled, assert_same, check

import mublaslt_mlir as ml
from mublaslt_mlir.frontends.pytorch.graph.index_bounds import (
    has_indices_in_range,
    mark_indices_in_range,
)


def inverse(order, size=6, accumulate=False):
    blank = order.new_full((size,), 99)
    return blank.index_put((order,), torch.arange(len(order)), accumulate)


# From `x` of 6 x 4 floats and `n` of 6 integers, indices that are at most the number given.
BOUNDED = {
    "topk": (lambda x, n: x.topk(2).indices, 3),
    "topk of columns": (lambda x, n: x.topk(2, 0).indices.t(), 5),
    "sort": (lambda x, n: x.flatten().sort(stable=True).indices, 23),
    "sorted values": (lambda x, n: x.argmax(1).sort().values, 3),
    "argsort": (lambda x, n: n.argsort()[1:], 5),
    "argmin of all": (lambda x, n: x.argmin()[None], 23),
    "max": (lambda x, n: x.max(0).indices.int(), 5),
    "arange": (lambda x, n: torch.arange(2, 7) * 3 + 1, 19),
    "difference": (lambda x, n: (x.argmax(1) + 5) - n.argsort(), 8),
    "quotient": (lambda x, n: x.flatten().argsort() // 5, 4),
    "remainder": (lambda x, n: n % 7, 6),
    "clamp": (lambda x, n: n.clamp(0, 4), 4),
    "two clamps": (lambda x, n: n.clamp(max=4).clamp_min(1), 4),
    "minimum": (lambda x, n: torch.minimum(n % 9, x.argmax(1)), 3),
    "where": (lambda x, n: torch.where(n > 0, x.argmax(1), 7), 7),
    "cat": (lambda x, n: torch.cat([x.argmax(1), x.argmax(0)]), 5),
    "gathered": (lambda x, n: x.argmax(1)[n.argsort()], 3),
    "inverse": (lambda x, n: inverse(n.sort().indices), 5),
    "scattered": (lambda x, n: n.scatter(0, n.argsort(), torch.arange(6)), 5),
}
UNBOUNDED = {
    "input": lambda x, n: n,
    "sorted input": lambda x, n: n.sort().values,
    "one limit": lambda x, n: n.clamp(max=3),
    "negative": lambda x, n: x.argmax(1) - 1,
    "negative divisor": lambda x, n: n % -3,
    "unknown divisor": lambda x, n: x.argmax(1) // n,
    "fmod": lambda x, n: n.fmod(3),
    "alpha": lambda x, n: torch.add(x.argmax(1), 1, alpha=99),
    "descending": lambda x, n: torch.arange(2, -5, -1),
    "overflow": lambda x, n: x.argmax(1) * 2**62 // 2**62,
    "narrowed": lambda x, n: (x.argmax(1) * 2**30).int() // 2**30,
    "through floats": lambda x, n: (x.argmax(1) * 1.5).long(),
    "other bits": lambda x, n: x.argmax(1).int().view(torch.int64),
    "some are not written": lambda x, n: inverse(n.argsort(), size=7),
    "no permutation": lambda x, n: inverse(x.argmax(1)),
    "sorted values are no permutation": lambda x, n: inverse(x.argmax(1).sort().values),
    "a part of a permutation": lambda x, n: inverse(x.flatten().argsort()[:6] // 4),
    "accumulated": lambda x, n: inverse(n.argsort(), accumulate=True),
}


def inputs():
    return torch.randn(6, 4), torch.tensor([5, -3, 80, 1, -99, 2])


def is_proved(indices, rows, mode="fake"):
    trace = make_fx(lambda table, x, n: table[indices(x, n)], tracing_mode=mode)
    graph = trace(torch.randn(rows, 3), *inputs()).graph
    mark_indices_in_range(graph)
    return has_indices_in_range(graph.output_node().all_input_nodes[0])


@pytest.mark.parametrize("name", BOUNDED)
def test_the_bound_is_found_and_no_less(name):
    indices, most = BOUNDED[name]
    assert is_proved(indices, most + 1)
    assert not is_proved(indices, most)


@pytest.mark.parametrize("name", UNBOUNDED)
def test_near_misses_are_not_proved(name):
    assert not is_proved(UNBOUNDED[name], 50)


def test_dynamic_sizes_that_only_happen_to_fit_prove_nothing():
    assert not is_proved(lambda x, n: n.argsort(), 50, "symbolic")


def test_a_write_in_place_spoils_every_proof():
    def indices(x, n):
        order = n.argsort()
        order[:].add_(n)
        return order

    assert not is_proved(indices, 50)


@pytest.fixture
def checks(regions):
    """Says whether a kernel of the regions that the test has compiled has an index check."""
    return lambda: any(re.search(rb"index (is|must)", each._program.code) for each in regions)


READS = {
    "index": lambda x, order: x[order // 2] * 2,
    "two indices": lambda x, order: x[order, order % 4] * 2,
    "inner index": lambda x, order: x[:, order.view(2, -1) % 4] * 2,
    "embedding": lambda x, order: F.embedding(order.int(), x) * 2,
    "index_select": lambda x, order: x.index_select(0, order) * 2,
    "gather": lambda x, order: x.gather(0, order[:, None].expand(-1, 3)) * 2,
    "booleans": lambda x, order: ~(x > 0)[order],
    "bytes": lambda x, order: x.abs().to(torch.uint8)[order] + 1,
}


@pytest.mark.parametrize("name", READS)
def test_a_proved_read_has_no_check(name, checks):
    compiled = check(lambda x, n: READS[name](x, n.sort().indices), *inputs())
    assert compiled.uncompiled == {"aten.sort"} and not checks()


def test_dynamic_sizes_are_proved_too(checks):
    def function(x):
        return x[x[:, 0].sort().indices] + x.gather(1, x.sort().indices)

    compiled = Compiled(function, dynamic=True)
    for x in (torch.randn(6, 4), torch.randn(9, 5)):
        assert_same(compiled(x), function(x))
    assert len(compiled.graphs) == 1 and not checks()


@torch.no_grad()
def test_a_proved_write_has_no_check(checks):
    def function(ring, row, position):
        ring[position % 6] = row * 2

    ours, theirs, row = torch.zeros(6, 4), torch.zeros(6, 4), torch.randn(1, 4)
    compiled = Compiled(function)
    compiled(ours, row, torch.tensor([-8]))
    function(theirs, row, torch.tensor([-8]))
    assert_same(ours, theirs)
    assert compiled.report.regions == 1 and not checks()


def test_the_index_of_a_proved_index_is_still_checked(checks):
    compiled = Compiled(lambda x, n: x[x.sort(0).indices[n, 0]] * 2)
    with pytest.raises(ml.ExecutionError, match="index"):
        compiled(*inputs())
    assert checks()


def test_routing_tokens_to_experts_and_back_has_no_check(checks):
    def route(x, scales):
        weights, chosen = x.softmax(-1).topk(2)
        experts, order = chosen.flatten().sort()
        rows = x[order // 2] * scales[experts] * weights.flatten()[order, None]
        back = torch.empty_like(order)
        back[order] = torch.arange(len(order))
        return rows[back].view(len(x), 2, -1).sum(1)

    compiled = check(route, torch.randn(6, 4), torch.randn(4, 4))
    assert "aten.index.Tensor" not in compiled.uncompiled and not checks()
