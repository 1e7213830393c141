"""PyTorch's attention ops, as regions compute them."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_checks import Compiled, assert_same, check, check_gradients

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


@pytest.mark.parametrize(("dynamic", "autocast"), [(False, False), (False, True), (True, False)])
def test_inference_is_one_kernel_for_each_attention(regions, dynamic, autocast):
    @torch.autocast("cpu", enabled=autocast)
    def attend(seen, bias, k, v, *queries):
        k, v, *queries = (x.transpose(1, 2) for x in (k, v, *queries))
        variants = {}, {"is_causal": True, "scale": 0.2}, {"attn_mask": seen}, {"attn_mask": bias}
        return [
            F.scaled_dot_product_attention(q, k, v, enable_gqa=True, **how)
            for q, how in zip(queries, variants, strict=True)
        ]

    def inputs(batch, queries, keys):
        shapes = [(keys, 2, 8)] * 2 + [(queries, 4, 8)] * 4
        operands = (torch.randn(batch, *shape) for shape in shapes)
        operands = (x.bfloat16() if autocast else x for x in operands)
        return torch.rand(batch, 1, 1, keys) < 0.7, torch.randn(queries, keys), *operands

    compiled = Compiled(attend, dynamic=dynamic)
    for sizes in [(3, 11, 13), (5, 70, 19)][: 1 + dynamic]:
        arguments = inputs(*sizes)
        assert_same(compiled(*arguments), attend(*arguments), 2**-6 if autocast else 1e-5)
    assert compiled.fused_attentions == 4 and not compiled.uncompiled
    [region] = regions
    counters = region.counters()
    assert counters["gemm_calls"] == counters["copies"] == 0
    assert dynamic or counters["kernel_launches"] == 4


@torch.no_grad()
def test_every_path_of_multihead_attention_is_fused():
    heads = nn.MultiheadAttention(16, 2, batch_first=True).eval()

    def attend(a, b, c, d, e, memory):
        calls = (a, a, a), (b, b, b, PADDING), (c, memory, memory), (d, memory, memory, PADDING)
        results = [heads(*call, need_weights=False)[0] for call in calls]
        return *results, heads(e, memory, memory)[0]

    assert check(attend, *torch.randn(6, 3, 5, 16)).fused_attentions == 5


@pytest.mark.parametrize("implementation", ["sdpa", "eager"])
@torch.no_grad()
def test_a_decoder_of_transformers_is_one_region(implementation):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 32, "intermediate_size": 24, "vocab_size": 50, "num_hidden_layers": 2}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **sizes)
    model = transformers.AutoModel.from_config(config, attn_implementation=implementation).eval()
    compiled = check(lambda ids: model(ids, use_cache=False)[0], torch.randint(50, (2, 19)))
    assert (compiled.fused_attentions, compiled.report.regions) == (2, 1)
    assert not compiled.uncompiled


def test_a_constant_that_is_returned_is_new_on_every_call():
    def function(x):
        return x @ x + torch.arange(3).cumsum(0), torch.ones(4).cumsum(0)[1:]

    compiled, x = Compiled(function), torch.randn(3, 3)
    compiled(x)[1].zero_()
    assert_same(compiled(x), function(x))
    assert [op.operation for op in compiled.report.uncompiled] == ["aten.cumsum"]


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
