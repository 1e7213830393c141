"""Whether a region or PyTorch runs an attention, and what is made of its mask and its heads."""

import dataclasses
import math

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch_checks import check, check_gradients

from mublaslt_mlir.frontends.pytorch.attention import masks, sdpa
from mublaslt_mlir.frontends.pytorch.attention.routes import Problem, Route, route_of
from mublaslt_mlir.frontends.pytorch.graph.heads import share_heads

BERT = Problem("cuda", torch.bfloat16, 32 * 12, 512, 512, 64, 64, SDPBackend.CUDNN_ATTENTION)
FLASH = {"eager_kernel": SDPBackend.FLASH_ATTENTION}
UNSERVED = {"eager_kernel": SDPBackend.MATH}
F32 = {"dtype": torch.float32, "eager_kernel": SDPBackend.EFFICIENT_ATTENTION}
CPU = {"device": "cpu", **FLASH}
MINILM = {"queries": 128, "keys": 128, "depth": 32, "width": 32}
MUSA_STEP = {"device": "musa", **FLASH, "queries": 1, "has_mask": True}

# How each differs from BERT.
ROUTES = {
    Route.PYTORCH: {
        "enough work": {"heads": 256},
        "enough tokens": {"heads": 1000, "queries": 384},
        "f32": {**F32, "heads": 16, "has_mask": True},
        "wide heads": {"queries": 1024, "keys": 1024, "width": 136, "has_mask": True},
        "musa": {"device": "musa", **FLASH, **MINILM, "has_mask": True, "strict": True},
        "two queries on musa": {**MUSA_STEP, "queries": 2},
        "a wide step on musa": {**MUSA_STEP, "depth": 257},
        "a strict step on musa": {**MUSA_STEP, "strict": True},
        "a step that trains on musa": {**MUSA_STEP, "trains": True},
        "f64 on the CPU": {**CPU, "dtype": torch.float64},
        "training": {"trains": True, "has_mask": True, "queries": 257, "keys": 257},
        "training on the CPU": {**CPU, "trains": True},
        "dropout": {"has_dropout": True, **MINILM},
    },
    Route.REGION: {
        "little work": {"heads": 255},
        "few tokens": {"heads": 1000, "queries": 383},
        "MiniLM": {"heads": 100_000, **MINILM},
        "MiniLM in f32": {"heads": 100_000, **MINILM, **F32},
        "decoding": {"heads": 100_000, "queries": 1, "keys": 100_000},
        "a mask tensor": {"has_mask": True},
        "no cuDNN": FLASH,
        "strict": {"strict": True},
        "little work in f32": {**F32, "heads": 15},
        "heads that fit": {"queries": 1024, "keys": 1024, "width": 128, "has_mask": True},
        "musa without flash": {"device": "musa", **UNSERVED},
        "a step on musa": {**MUSA_STEP, "depth": 256},
        "the CPU": CPU,
        "short training": {"trains": True, "queries": 256, "keys": 256},
        "one block": {**UNSERVED, "trains": True, "heads": 64},
        "unserved dropout": {**UNSERVED, "trains": True, "has_dropout": True},
    },
    Route.BLOCKS: {"two blocks": {**UNSERVED, "trains": True, "heads": 65}},
}


@pytest.mark.parametrize(("route", "case"), [(r, case) for r in ROUTES for case in ROUTES[r]])
def test_the_route(route, case):
    assert route_of(dataclasses.replace(BERT, **ROUTES[route][case])) is route


def attend(x):
    return F.scaled_dot_product_attention(x, x, x)


def test_pytorchs_kernel_is_reported_and_not_counted_as_lowered():
    report = check(attend, torch.randn(1, 2, 40, 4, dtype=torch.float64)).report
    [op] = report.uncompiled
    assert op.reason == "PyTorch's own attention kernel runs it"
    assert (report.lowered_flops, report.total_flops) == (0, 4 * 2 * 40 * 40 * 4)


def test_a_kernel_that_the_user_turned_off_is_not_used():
    with sdpa_kernel(SDPBackend.MATH):
        compiled = check_gradients(attend, torch.randn(1, 2, 40, 4, requires_grad=True))
    compiled.assert_matmuls_lowered()


@pytest.fixture
def masks_and_flags(monkeypatch):
    """For each attention that is traced, whether it has a mask, and whether it is causal."""
    found, written_out = [], sdpa.written_out

    def noting(query, key, value, mask, causal, *more):
        found.append((mask is not None, causal))
        return written_out(query, key, value, mask, causal, *more)

    monkeypatch.setattr(sdpa, "written_out", noting)
    return found


def triangle(rows=5, diagonal=0):
    return torch.arange(5) <= torch.arange(rows)[:, None] + diagonal


def test_only_a_constant_mask_becomes_a_flag(masks_and_flags):
    causal, full, other = (False, True), (False, False), (True, False)

    def function(x, given):
        changed = triangle()
        changed[1, 3] = True
        cases = [
            triangle(),
            torch.where(triangle(), 0, -math.inf),
            torch.where(triangle(), 0, torch.finfo(x.dtype).min),
            triangle(diagonal=4),
            *(triangle(diagonal=1), triangle(rows=1), torch.where(triangle(), 0, -9.0)),
            *(changed, triangle() & given, triangle() & (torch.rand(5) < 2)),
        ]
        return [F.scaled_dot_product_attention(x, x, x, mask) for mask in cases]

    check(function, torch.randn(1, 2, 5, 4), torch.ones(5, dtype=torch.bool))
    assert masks_and_flags[-10:] == [causal] * 3 + [full] + [other] * 6


@pytest.mark.parametrize(
    ("limit", "numerics", "stays"),
    [(25, "default", False), (24, "default", True), (25, "strict", True)],
)
def test_a_constant_mask_stays_if_it_is_huge_or_under_strict(
    masks_and_flags, monkeypatch, limit, numerics, stays
):
    monkeypatch.setattr(masks, "MOST_INSPECTED_ELEMENTS", limit)
    x = torch.randn(1, 2, 5, 4)
    check(lambda x: F.scaled_dot_product_attention(x, x, x, triangle()), x, numerics=numerics)
    assert masks_and_flags[-1] == (stays, not stays)


@pytest.mark.parametrize(
    ("repeat", "heads"),
    [
        (lambda x: x.repeat_interleave(3, 1), 2),
        (lambda x: x[:, :, None].expand(1, 2, 3, 16, 8).reshape(1, 6, 16, 8), 2),
        (lambda x: x[:, None].expand(1, 3, 2, 16, 8).reshape(1, 6, 16, 8), 6),
        (lambda x: F.pad(x, (1, 0))[..., 1:].repeat_interleave(3, 1), 6),
    ],
    ids=["interleaved", "as transformers does", "in another order", "unaligned"],
)
def test_pytorchs_kernel_gets_repeated_heads_once(repeat, heads):
    kernel = torch.ops.aten._scaled_dot_product_cudnn_attention.default

    def function(q, k, v):
        return kernel(q, repeat(k), repeat(v), None, False)[0]

    with FakeTensorMode():
        inputs = [torch.empty(1, n, 16, 8, dtype=torch.bfloat16) for n in (6, 2, 2)]
        graph = make_fx(function, tracing_mode="fake")(*inputs).graph
    share_heads(graph)
    [node] = graph.find_nodes(op="call_function", target=kernel)
    assert [operand.meta["val"].size(1) for operand in node.args[:3]] == [6, heads, heads]
