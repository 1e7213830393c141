"""Casts, strides, types and refusals are eager's, also where PyTorch's tracing has others."""

import copy
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad
from torch_checks import Compiled, assert_same, check, check_gradients, results_and_gradients

from mublaslt_mlir import probe
from mublaslt_mlir.frontends.pytorch import graph_compiler
from mublaslt_mlir.frontends.pytorch.graph import eager_semantics

INTEGERS, FLOATS = torch.arange(6).reshape(2, 3), torch.linspace(-1, 1, 6).reshape(2, 3)
REFUSED = {
    "a type": (lambda x: x.log_softmax(0), INTEGERS),
    "a type, in a large tensor": (lambda x: F.silu(x), torch.ones(300, 20, dtype=torch.int32)),
    "a type, in a decomposed op": (F.hardswish, INTEGERS),
    "a narrower addend": (lambda x: torch.addmm(x[0, :2].half(), x, x.t()), FLOATS),
    "a number out of range": (lambda x: torch.full_like(x, 300), INTEGERS.to(torch.int8)),
    "a scalar tensor out of range": (
        lambda x, fill: x.masked_fill(x > 0, fill),
        FLOATS.half(),
        torch.tensor(-1e9),
    ),
    "integer attention": (lambda x: F.scaled_dot_product_attention(x, x, x), INTEGERS),
}


@pytest.mark.parametrize("case", REFUSED)
def test_what_eager_refuses_is_refused(case):
    op, *inputs = REFUSED[case]
    with pytest.raises(RuntimeError) as refusal:
        op(*inputs)
    with pytest.raises(RuntimeError, match=re.escape(str(refusal.value)[:30])):
        Compiled(lambda *inputs: op(*inputs) * 2 + 1)(*inputs)


def test_a_constant_scalar_tensor_that_fits_is_compiled():
    assert not check(lambda x: x.masked_fill(x > 0, torch.tensor(-6e4)), FLOATS.half()).uncompiled


def test_large_operands_are_rehearsed_small(monkeypatch):
    sizes, allocate = [], eager_semantics.StandIn.allocate
    monkeypatch.setattr(eager_semantics, "_outcomes", {})
    monkeypatch.setattr(
        eager_semantics.StandIn, "allocate", lambda x: sizes.extend(x.shape) or allocate(x)
    )
    model = nn.Sequential(nn.Linear(300, 200), nn.LayerNorm(200), nn.GELU())
    check_gradients(model, torch.randn(8, 100, 300), tolerance=1e-3)
    assert 8 in sizes and max(sizes) < 16


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("size", [4, 12])
def test_strides_that_tracing_guesses_wrong(size, dynamic):
    def function(x):
        gate = F.logsigmoid(x)
        moved = x[..., :3].roll(1, 3) * 2
        return [
            *(gate + 1, gate.contiguous() * 2, gate.flatten(1) * 2, moved, moved.reshape(-1) + 1),
            *(F.pad(x, (1, 1, 1, 1), "reflect") * 2, x.cumsum(1) * 2, x.sort(2).values * 2),
            *(F.glu(x, 1) * 2, F.hardswish(x) * 2, x[:1].transpose(0, 2) * 2, x.tril() * 2),
        ]

    x = torch.randn(2, size, 3, 5).contiguous(memory_format=torch.channels_last)
    compiled = check(function, x, dynamic=dynamic)
    assert [y.stride() for y in compiled(x)] == [y.stride() for y in function(x)]
    assert "aten.log_sigmoid_forward" not in compiled.uncompiled


def test_dropping_everything_draws_nothing():
    check_gradients(lambda x: F.dropout(x, 1) + F.dropout(x, 0.5), FLOATS.clone().requires_grad_())


def test_a_mask_scales_integers_as_floats():
    apply_mask = torch.ops.aten.native_dropout_backward
    assert not check(lambda x: apply_mask(x, x > 1, 2.5) + 1, INTEGERS).uncompiled


def test_a_transposed_result_may_be_written_to():
    def function(x):
        return (x.t() * 2).exp()

    x = torch.randn(3, 5, requires_grad=True)
    compiled = Compiled(lambda x: function(x) + 1)
    actual, expected = compiled(x).mul_(3), (function(x) + 1).mul_(3)
    assert_same(*(torch.autograd.grad(y.sum(), x) for y in (actual, expected)))


@pytest.mark.parametrize("parameters", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("norm", [nn.BatchNorm1d, nn.InstanceNorm1d])
def test_training_a_norm_with_running_statistics_on_bf16(norm, parameters):
    layer = norm(6, affine=True, track_running_stats=True).to(parameters)
    ours = nn.Sequential(nn.Tanh(), layer, nn.SiLU())
    eager, x = copy.deepcopy(ours), torch.randn(4, 6, 5).bfloat16().requires_grad_()
    actual = results_and_gradients(Compiled(ours), [x], ours.parameters())
    assert_same(actual, results_and_gradients(eager, [x], eager.parameters()), 2**-5)
    assert_same(ours.state_dict(), eager.state_dict(), 2**-7)


def test_autocast_rounds_every_addend():
    """The addends round to 256, which the products cancel exactly."""

    @torch.autocast("cpu")
    def function(x, w, bias, addend):
        return [
            F.linear(x, w, bias),
            F.linear(x[None], w, bias).relu(),
            F.linear(x, w, bias).float(),
            torch.addmm(addend, x, w.t()),
            torch.addmm(bias[0], x, w.t()),
            torch.baddbmm(addend, x[None], w.t()[None]),
            torch.addbmm(addend, x[None], w.t()[None]),
            F.conv1d(x.t()[None], w[..., None], bias),
        ]

    inputs = torch.ones(5, 8), torch.full((3, 8), -32.0), torch.full((3,), 256.9)
    results = Compiled(function)(*inputs, torch.full((5, 3), 256.9))
    assert [y.abs().max().item() for y in results] == [0] * len(results)


@pytest.mark.parametrize("autocast", [True, False])
def test_the_mask_of_attention_is_cast_only_under_autocast(autocast):
    @torch.autocast("cpu", enabled=autocast)
    def attend(x, mask):
        return F.scaled_dot_product_attention(x, x, x, mask)

    # In bf16 the entries of a row are all equal, and those of row 0 are -inf.
    mask = 512 + torch.linspace(0, 1.9, 6).repeat(6, 1)
    mask[0] = torch.finfo(torch.float32).min
    x = torch.randn(2, 2, 6, 8, dtype=torch.float32 if autocast else torch.bfloat16)
    check(attend, x, mask, tolerance=2**-6).assert_matmuls_lowered()


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_the_inference_path_of_a_transformer_layer_under_autocast(norm_first):
    layer = nn.TransformerEncoderLayer(8, 2, 12, batch_first=True, norm_first=norm_first).eval()
    with torch.autocast("cpu"):
        check(layer, torch.randn(3, 5, 8), tolerance=2**-5).assert_matmuls_lowered()


def test_16_bit_attention_under_transforms():
    def attend(query, other):
        return F.scaled_dot_product_attention(query, other, other)

    def function(x, y):
        with forward_ad.dual_level():
            tangents = [
                forward_ad.unpack_dual(attend(*pair)).tangent
                for pair in [(forward_ad.make_dual(x, y), y), (x, forward_ad.make_dual(y, x))]
            ]
        return [
            *tangents,
            torch.vmap(lambda row: attend(x, y) + row)(x),
            torch.vmap(attend, (0, None))(x, y[0]),
            torch.func.grad(lambda scale: (attend(x, y) * scale).sum())(y),
            torch.func.jvp(lambda query: attend(query, y), (x,), (y,))[1],
        ]

    check(function, *(torch.randn(3, 5, 8).bfloat16() for _ in range(2)), tolerance=2**-5)


def test_the_profile_is_that_of_the_tensors_device(monkeypatch):
    asked, partition = [], graph_compiler.partition

    def on_device_3(*arguments):
        plan = partition(*arguments)
        for region in plan.regions:
            object.__setattr__(region, "device", torch.device("cuda", 3))
        return plan

    monkeypatch.setattr(graph_compiler, "partition", on_device_3)
    monkeypatch.setattr(probe, "device_profile", lambda *device: asked.append(device) or "")
    check(torch.mm, FLOATS, FLOATS.t(), target="musa-sim", profile="")
    assert not asked
    check(torch.mm, FLOATS, FLOATS.t(), target="musa-sim").assert_matmuls_lowered()
    assert set(asked) == {("musa-sim", 3)}
