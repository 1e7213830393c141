"""The order in which tensors lie when they pass between regions and PyTorch's ops."""

import importlib.util

import pytest
import torch
import torch.nn.functional as F
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch_checks import Compiled, assert_same, check_gradients

from mublaslt_mlir.frontends.pytorch import graph_compiler
from mublaslt_mlir.frontends.pytorch.graph.heads import skip_copies_of_heads

aten = torch.ops.aten
flash = aten._scaled_dot_product_flash_attention_for_cpu.default


@pytest.fixture
def strided(monkeypatch):
    """The shapes of the arguments that regions get with strides, and may have to pack."""
    found = []

    def watched(function, _):
        def run(*arguments):
            tensors = filter(torch.is_tensor, arguments)
            found.extend(tuple(x.shape) for x in tensors if not x.is_contiguous())
            return function(*arguments)

        return run

    monkeypatch.setattr(graph_compiler, "with_events", watched)
    return found


@torch.no_grad()
def check_with_strides(function, *inputs, **options):
    compiled = Compiled(function, **options)
    found, expected = compiled(*inputs), function(*inputs)
    assert_same(found, expected, 1e-4)
    assert [x.stride() for x in found] == [x.stride() for x in expected]
    return compiled


def heads(x):
    return x.unflatten(-1, (2, 8)).transpose(1, 2)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_permuted_input_is_taken_as_it_lies(strided, dynamic):
    x = torch.randn(3, 5, 7).permute(2, 0, 1)
    check_with_strides(lambda x: (x.sin() + 1, x.sum(1) * 2, x.clone()), x, dynamic=dynamic)
    assert not strided


def test_an_operand_may_lie_otherwise_than_it_was_traced(strided):
    @torch.library.custom_op("layouts::misdescribed", mutates_args=())
    def misdescribed(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    misdescribed.register_fake(lambda x: x.new_empty(x.shape[::-1]).permute(2, 1, 0))
    x = torch.randn(3, 5, 7)
    with torch.no_grad():
        assert_same(Compiled(lambda x: misdescribed(x).sin() + 1)(x), x.sin() + 1)


def test_the_results_of_attention_are_not_packed_in_training(strided):
    def layer(x, w, out):
        q, k, v = map(heads, (x @ w).chunk(3, -1))
        mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
        return F.linear(mixed, out)

    shapes = (2, 40, 5), (5, 48), (7, 16)
    inputs = [torch.randn(shape).div(3).requires_grad_() for shape in shapes]
    assert check_gradients(layer, *inputs, tolerance=1e-4).pytorch_attentions
    assert not strided


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("reader", ["a region", "the caller", "PyTorch"])
def test_only_what_leaves_the_regions_has_eagers_strides(monkeypatch, reader, dynamic):
    def function(x, w):
        stream = (x @ w).transpose(1, 2).sin()
        result = (stream.cos().cumsum(1).contiguous() + stream).exp()
        if reader == "PyTorch":
            return result, stream.as_strided((4, 3), (2, 1)).cumsum(0)
        return (result,) if reader == "a region" else (result, stream.transpose(0, 1))

    plans, assemble = [], graph_compiler.assemble
    monkeypatch.setattr(graph_compiler, "assemble", lambda *x: plans.append(x[1]) or assemble(*x))
    check_with_strides(function, torch.randn(3, 5, 4), torch.randn(4, 7), dynamic=dynamic)
    first, *_ = plans[0].regions
    assert [node.name for node in first.private] == ["sin"] * (reader == "a region")


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("reader", ["a region", "the caller", "PyTorch"])
def test_attention_without_its_copies_gives_the_same(reader, dynamic):
    def function(x, w):
        q, k, v = (heads(each).contiguous() for each in (x @ w).chunk(3, -1))
        mixed = flash(q, k, v)[0]
        if reader == "a region":
            return mixed.transpose(1, 2).flatten(2) + 1, mixed.view(-1, 8) * 2
        return (mixed,) if reader == "the caller" else (mixed.view(-1).cumsum(0),)

    check_with_strides(function, torch.randn(3, 9, 5), torch.randn(5, 48) / 3, dynamic=dynamic)


def cudnn(*operands, dropout=0.0):
    return aten._scaled_dot_product_cudnn_attention.default(*operands, None, False, dropout)


def copies(x):
    return [heads(each).contiguous() for each in x.chunk(3, -1)]


def with_a_kept_query(x):
    q, k, v = copies(x * 2)
    return cudnn(q, k, v)[0] + 1, q


def with_a_kept_sum(x):
    mixed, sums, *_ = cudnn(*copies(x * 2))
    return mixed + 1, sums


# Which of the three operands are still copied.
COPIES = {
    "cudnn": (lambda x: cudnn(*copies(x * 2))[0] + 1, ""),
    "flash": (lambda x: aten._scaled_dot_product_flash_attention(*copies(x * 2))[0] + 1, ""),
    "efficient": (
        lambda x: aten._scaled_dot_product_efficient_attention(*copies(x * 2), None, False)[0],
        "",
    ),
    "a returned result": (lambda x: cudnn(*copies(x * 2))[0], "q"),
    "a kept query": (with_a_kept_query, "q"),
    "a kept sum": (with_a_kept_sum, "qkv"),
    "an input": (lambda x: cudnn(*copies(x))[0] + 1, "qkv"),
    "dropout": (lambda x: cudnn(*copies(x * 2), dropout=0.1)[0] + 1, "qkv"),
    "unaligned": (lambda x: cudnn(*copies(F.pad(x, (1, 0))[..., 1:]))[0] + 1, "qkv"),
    "a broadcast": (lambda x: cudnn(*copies((x[:1] * 2).expand_as(x)))[0] + 1, "qkv"),
}


@pytest.mark.parametrize("name", COPIES)
def test_pytorchs_kernel_gets_its_heads_as_they_lie(name):
    function, expected = COPIES[name]
    with FakeTensorMode():
        x = torch.empty(2, 16, 48, dtype=torch.bfloat16)
        graph = make_fx(function, tracing_mode="fake")(x).graph
    skip_copies_of_heads(graph)
    graph.lint()
    [node] = [each for each in graph.nodes if "scaled_dot_product" in str(each.target)]
    operands = zip("qkv", node.args, strict=False)
    assert "".join(n for n, x in operands if x.target is aten.clone.default) == expected


@pytest.mark.gpu
@torch.no_grad()
def test_cudnn_reads_the_projections_where_they_lie(strided):
    if not torch.cuda.is_available() or not importlib.util.find_spec("torch_mlir"):
        pytest.skip("needs torch-mlir, and a build of PyTorch with CUDA")

    def layer(x, w):
        parts = (x @ w).unflatten(-1, (3, 12, 64)).unbind(2)
        mixed = F.scaled_dot_product_attention(*(y.transpose(1, 2).contiguous() for y in parts))
        return x + mixed.transpose(1, 2).flatten(2)

    x, w = (torch.randn(shape, device="cuda").bfloat16() for shape in ((4, 1500, 768), (768, 2304)))
    assert_same(Compiled(layer)(x, w / 28), layer(x, w / 28), 3e-2)
    assert not strided


ENDS = {
    "transposed": (lambda y: (y.transpose(-1, 1) + 1,), True),
    "permuted": (lambda y: (y.permute(0, 2, 1), y.mT.cumsum(1)), True),
    "also as it is": (lambda y: (y.transpose(1, 2) + 1, y), False),
    "along other axes": (lambda y: (y.transpose(0, 1) + 1,), False),
}


@pytest.mark.parametrize("batch", [1, 3, "dynamic"])
@pytest.mark.parametrize("end", ENDS)
def test_convolutions_that_are_read_transposed_have_their_channels_last(monkeypatch, end, batch):
    finish, expected = ENDS[end]

    def function(x, first, second, third, bias, gain, by_place):
        y = F.gelu(F.conv1d(x, first, bias, padding=1)) * gain + by_place
        y = F.conv1d(y, second, stride=2, padding=3, dilation=2).double().tanh().float()
        return finish(y + F.conv1d(y, third))

    texts, to_linalg = [], graph_compiler.to_linalg
    monkeypatch.setattr(graph_compiler, "to_linalg", lambda *x: texts.append(x[0]) or to_linalg(*x))
    x = torch.randn(2 if batch == "dynamic" else batch, 5, 19)
    if batch == "dynamic":
        torch._dynamo.mark_dynamic(x, 0)
    shapes = (7, 5, 3), (6, 7, 4), (6, 6, 1), (7,), (7, 1), (19,)
    compiled = check_with_strides(function, x, *(torch.randn(shape) / 2 for shape in shapes))
    assert [record.lowered for record in compiled.report.convolutions] == [True] * 3
    assert ("nhwc" in texts[0]) == expected
