"""Training keeps no scores for the backward pass, and its gradients are eager's."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint
from torch_checks import Compiled, assert_same, check_gradients, kept_bytes, results_and_gradients

from mublaslt_mlir.frontends.pytorch.attention import routes

BLOCKS = "mublaslt.attention_backward_in_blocks"


def operands(tokens, width=4, dtype=torch.float32):
    return [torch.randn(2, 3, tokens, width, dtype=dtype, requires_grad=True) for _ in "qkv"]


def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def assert_keeps_no_scores(compiled, *inputs):
    assert kept_bytes(compiled, *inputs) <= 2 * sum(x.nbytes for x in inputs)


@pytest.mark.parametrize(
    ("tokens", "dtype", "route"),
    [
        (16, torch.float32, "kept"),
        (16, torch.bfloat16, "recomputed"),
        (32, torch.float32, "recomputed"),
        (33, torch.float32, "pytorch"),
    ],
)
def test_training_keeps_at_most_twice_what_eager_keeps(tokens, dtype, route):
    inputs = operands(tokens, 8, dtype)
    compiled = check_gradients(causal, *inputs, tolerance=1e-5 if dtype.itemsize == 4 else 2**-5)
    assert kept_bytes(compiled, *inputs) <= 2 * kept_bytes(causal, *inputs)
    products = {"kept": [2, 4], "recomputed": [2, 5], "pytorch": [0, 0]}[route]
    assert [len(graph) for graph in compiled.graphs] == products
    assert compiled.fused_attentions == (route == "recomputed")
    assert len(compiled.pytorch_attentions) == (route == "pytorch")


def test_multihead_attention_trains_on_pytorchs_kernel():
    heads, x = nn.MultiheadAttention(8, 2), torch.randn(90, 2, 8, requires_grad=True)

    def attend(x):
        return heads(x, x, x, need_weights=False)[0]

    compiled = check_gradients(attend, x)
    assert compiled.pytorch_attentions
    assert kept_bytes(compiled, x) <= 2 * kept_bytes(attend, x)


def by_softmax(q, k, v):
    hidden = torch.ones(q.size(2), k.size(2), dtype=torch.bool).triu(1)
    return (3 * torch.tanh(q @ k.mT / 3)).masked_fill(hidden, -math.inf).softmax(-1) @ v


def by_exponentials(q, k, v):
    scores = torch.einsum("bhqd,bhkd->bhqk", q, k)
    powers = (scores - scores.amax(-1, keepdim=True)).exp()
    return torch.einsum("bhqk,bhkd->bhqd", powers / powers.sum(-1, keepdim=True), v)


def with_dropout(q, k, v):
    first = F.scaled_dot_product_attention(q, k, v, dropout_p=0.3)
    return F.dropout((first @ k.mT).softmax(-1), 0.3) @ v


@pytest.mark.parametrize("attend", [by_softmax, by_exponentials])
def test_hand_written_attention_keeps_no_scores(attend):
    inputs = operands(90)
    compiled = check_gradients(attend, *inputs, tolerance=1e-4)
    assert_keeps_no_scores(compiled, *inputs)
    assert compiled.fused_attentions == 1
    compiled.assert_matmuls_lowered()


@pytest.mark.parametrize("dynamic", [False, True])
def test_dropout_is_drawn_again_and_leaves_the_generator_alone(dynamic):
    compiled, inputs, outcomes = Compiled(with_dropout, dynamic=dynamic), operands(150), []
    for each in (compiled, with_dropout):
        torch.manual_seed(1)
        result, between = each(*inputs), torch.rand(3)
        gradients = torch.autograd.grad(result.square().sum(), inputs)
        outcomes.append((result, between, gradients, torch.rand(3)))
    assert_same(*outcomes, 1e-4)
    assert_keeps_no_scores(compiled, *inputs)


def test_recomputing_beside_a_checkpoint():
    def function(q, k, v):
        return checkpoint(by_softmax, by_softmax(q, k, v), k, v, use_reentrant=False)

    inputs = operands(90)
    assert_keeps_no_scores(check_gradients(function, *inputs, tolerance=1e-4), *inputs)


def test_scores_are_kept_if_their_mask_changes_before_the_backward_pass():
    def attend(q, k, v, bias):
        result = (q @ k.mT + bias).softmax(-1) @ v
        bias.neg_()
        return result

    inputs, bias = operands(40), torch.randn(40)
    functions = Compiled(attend), attend
    assert_same(*(results_and_gradients(f, [*inputs, bias.clone()]) for f in functions), 1e-4)


@pytest.mark.parametrize("dynamic", [False, True])
def test_blocks_serve_where_pytorch_has_no_kernel(monkeypatch, dynamic):
    """On the CPU it has none for unequal widths. Seven rows make a block, and the last is short."""
    monkeypatch.setattr(routes, "MOST_SCORES_OF_A_BLOCK", 7 * 3 * 4 * 70)

    def attend(q, k, v, bias, seen):
        variants = {"is_causal": True}, {"attn_mask": bias, "scale": 0.3}, {"attn_mask": seen}
        for how in variants:
            result = F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **how)
            q = q + result.mean(-1, keepdim=True)
        return q, result

    shapes = (3, 4, 60, 6), (3, 2, 70, 6), (3, 2, 70, 5), (60, 70)
    seen = torch.rand(3, 1, 1, 70) < torch.tensor([0, 0.5, 1]).view(3, 1, 1, 1)
    inputs = [*(torch.randn(shape, requires_grad=True) for shape in shapes), seen]
    compiled = check_gradients(attend, *inputs, tolerance=1e-4, dynamic=dynamic)
    assert compiled.fused_attentions == 3
    blocks = [op for op in compiled.report.uncompiled if op.operation == BLOCKS]
    assert [op.flops for op in blocks] == [2 * 12 * 60 * 70 * (3 * 6 + 2 * 5)] * 3
    assert kept_bytes(compiled, *inputs) < kept_bytes(attend, *inputs) / 3
