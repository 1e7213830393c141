"""PyTorch's fused attention ops become matmuls and a softmax."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_checks import Compiled, check, check_gradients

ATTENTION = {
    "plain": {},
    "causal": {"is_causal": True, "scale": 0.2},
    "masked": {"attn_mask": torch.arange(30).reshape(5, 6) % 7 > 5},  # Row 0 sees nothing.
    "biased": {"attn_mask": torch.arange(6.0).expand(2, 1, 5, 6)},
    "grouped": {"enable_gqa": True},
    "dropout": {"dropout_p": 0.4},
}


@pytest.mark.parametrize("case", ATTENTION)
def test_attention(case):
    def attend(q, k, v):
        heads = (x.transpose(1, 2) for x in (q, k, v))
        return F.scaled_dot_product_attention(*heads, **ATTENTION[case])

    groups = 2 if case == "grouped" else 4
    shapes = (2, 5, 4, 8), (2, 6, groups, 8), (2, 6, groups, 8)
    inputs = [torch.randn(shape, requires_grad=True) for shape in shapes]
    compiled = check_gradients(attend, *inputs)
    assert compiled(*inputs).stride() == attend(*inputs).stride()
    assert [len(graph) for graph in compiled.graphs] == [2, 4]
    compiled.assert_matmuls_lowered()


def test_nan_in_a_row_that_sees_nothing_else_spreads():
    scores = torch.full((4, 40), -torch.inf)
    scores[1, 7] = scores[2, 39] = torch.nan
    scores[2:, 3] = 0.5
    compiled = check(lambda x: torch.ops.aten._safe_softmax(x * 2, -1), scores)
    assert not compiled.uncompiled


def test_attention_in_bf16_keeps_f32_scores():
    q, k, v = (torch.randn(2, 3, 16, 32).mul(4).bfloat16().requires_grad_() for _ in range(3))
    compiled = Compiled(lambda q, k, v: F.scaled_dot_product_attention(q, k, v))
    actual = compiled(q, k, v)
    exact = F.scaled_dot_product_attention(q.double(), k.double(), v.double())
    # Scores of about 50, rounded to bf16, would move the weights by a tenth.
    assert (actual - exact).abs().max() < 0.01 * exact.abs().max()
    for ours, theirs in zip(
        *(torch.autograd.grad(y.sum(), (q, k, v)) for y in (actual, exact)), strict=True
    ):
        assert (ours - theirs).abs().max() < 0.03 * theirs.abs().max()
    assert {"cast_a", "cast_b"} <= compiled.graphs[0][0].absorbed


PADDING = torch.arange(5) >= torch.tensor([[5], [3], [2]])


@pytest.mark.parametrize("dropout", [0.0, 0.1])
def test_training_a_transformer_layer(dropout):
    layer = nn.TransformerEncoderLayer(16, 2, 24, dropout=dropout, batch_first=True)
    check_gradients(layer, torch.randn(3, 5, 16)).assert_matmuls_lowered()


def test_training_under_autocast_with_dynamic_shapes():
    torch.manual_seed(0)
    layer, x = nn.MultiheadAttention(12, 2, batch_first=True), torch.randn(3, 7, 12)

    @torch.autocast("cpu")
    def attend(x):
        return layer(x, x, x, need_weights=False)[0]

    compiled = check_gradients(attend, x.requires_grad_(), tolerance=2**-6, dynamic=True)
    compiled.assert_matmuls_lowered()


@pytest.mark.parametrize(
    ("design", "masks"),
    [
        ({}, {"src_key_padding_mask": PADDING}),
        ({"activation": "gelu", "norm_first": True}, {"src_mask": torch.ones(5, 5).triu(1) > 0}),
    ],
    ids=["post-norm", "pre-norm"],
)
@torch.no_grad()
def test_the_inference_path_of_a_transformer_layer(design, masks):
    layer = nn.TransformerEncoderLayer(16, 2, 24, batch_first=True, **design).eval()
    for parameter in layer.parameters():
        parameter.normal_(std=0.3)
    compiled = check(lambda x: layer(x, **masks), torch.randn(3, 5, 16))
    assert [record.lowered for record in compiled.report] == [True] * 8


@torch.no_grad()
def test_the_inference_path_of_multihead_attention():
    heads = nn.MultiheadAttention(16, 2, batch_first=True).eval()

    def attend(x):
        return heads(x, x, x, PADDING), heads(x * 2, x * 2, x, average_attn_weights=False)

    compiled = check(attend, torch.randn(3, 5, 16))
    compiled.assert_matmuls_lowered()
    assert not compiled.uncompiled
