"""Every op on the allow-list gives eager's result, with static and with dynamic shapes."""

import pytest
import torch
import torch.nn.functional as F
from op_groups import (
    GROUPS,
    activations,
    arithmetic,
    losses,
    named,
    products,
    random,
    reductions,
    vision,
)
from torch_checks import Compiled, assert_same, check, check_gradients, results_and_gradients

import mublaslt_mlir as ml
from mublaslt_mlir.frontends.pytorch import graph_compiler
from mublaslt_mlir.frontends.pytorch.graph import nodes
from mublaslt_mlir.frontends.pytorch.rules import RULES
from mublaslt_mlir.frontends.pytorch.rules.scatters import SCATTERS

DIFFERENTIATED = arithmetic, activations, losses, reductions


@pytest.mark.parametrize("group", GROUPS, ids=named)
def test_static_shapes(group):
    report = check(group, *GROUPS[group](3)).report
    assert report.regions == 1
    assert {op.operation for op in report.uncompiled} <= {"aten.new_empty"}, report


@pytest.mark.parametrize("group", [group for group in GROUPS if group is not vision], ids=named)
def test_dynamic_shapes(group):
    compiled = Compiled(group, dynamic=True)
    for n in (3, 9):
        inputs = [x.contiguous() for x in GROUPS[group](n)]
        assert_same(compiled(*inputs), group(*inputs))
    assert len(compiled.graphs) == 1
    assert compiled.uncompiled <= {"aten.new_empty"}, compiled.report


@pytest.mark.parametrize("group", [*DIFFERENTIATED, products], ids=named)
def test_gradients(group):
    inputs = [x.double().requires_grad_() if x.is_floating_point() else x for x in GROUPS[group](3)]
    compiled = check_gradients(group, *inputs, tolerance=1e-11)
    assert [graph.regions > 0 for graph in compiled.graphs] == [True, True]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_narrow_floats(dtype):
    def function(x, y):
        norm = F.layer_norm(x, (7,), y, y)
        return F.gelu(x), F.silu(x), x * 0.1, x / y, x.softmax(-1), x.sum(), norm, x == 0.1

    x, y = random(40, 7, dtype=dtype), random(7, dtype=dtype)
    x[0, 0] = 0.1
    assert not check(function, x, y, tolerance=2 * torch.finfo(dtype).eps).uncompiled


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64], ids=str)
def test_large_integers_stay_exact(dtype):
    def function(i):
        signs = [-i, -i + i, i.abs(), i.sign(), F.relu(i), 1 - i, i.clamp(min=3), ~i]
        return *signs, i * 3, i**2, i.sum(), i.amax(), i.amin(), i > i - 1, i.long(), i.int()

    limits = torch.iinfo(dtype)
    i = torch.tensor([2**24 + 1, -123456789, limits.max, limits.min + 1, limits.min], dtype=dtype)
    assert not check(function, i, tolerance=0).uncompiled


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: F.embedding(i, x) * 2,
        lambda x, i: x[i * 0, i + 2] * 2,
        lambda x, i: x[-i - 1] * 2,
        lambda x, i: x.gather(0, i[None]) * 2,
    ],
    ids=["embedding", "inner axis", "negative", "gather"],
)
def test_an_index_out_of_range_is_an_error(function):
    x = random(4, 6)
    compiled = check(function, x, torch.tensor([0, 3]))
    with pytest.raises(ml.ExecutionError, match="index"):
        compiled(x, torch.tensor([0, 4]))


def test_every_rule_is_used_above(monkeypatch):
    """A rule cannot join the allow-list without a test."""
    used = set()

    def note_ops(compiler):
        used.update(map(nodes.aten_name, compiler._module.graph.nodes))
        return compiler._module.forward

    monkeypatch.setattr(graph_compiler.GraphCompiler, "run", note_ops)
    for group, make in GROUPS.items():
        inputs = make(3)
        if group in DIFFERENTIATED:
            inputs = [x.requires_grad_(x.is_floating_point()) for x in inputs]
            results_and_gradients(Compiled(group), inputs)
        else:
            Compiled(group)(*inputs)
    # test_torch_quantised.py has these.
    quantised = ("_int_mm", "_scaled_mm", "_weight_int8pack_mm")
    unused = {name for name in set(RULES) - used if not name.startswith(quantised)}
    assert unused == {
        "embedding_dense_backward.default",
        "native_dropout_backward.default",
        *SCATTERS,
    }
