"""Attention as blocks of library calls."""

import math

import numpy as np
import pytest
from attention_programs import LOWEST, Case
from routes import profile_with
from written_op import ADD_MASK, arrays, attended, written

import mublaslt_mlir as ml
from mublaslt_passes.kernels.attention.blocks import tiling
from mublaslt_passes.target.targets import Signature, Support

BLOCKS = "attention runs in blocks of queries, each two products and a softmax"
PERMUTED = ("bighd", "bdgj", "jbge", "ibehg")
TARGETS = ["musa-sim", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture
def small_blocks(tmp_path):
    """Thin problems then have many blocks."""
    return lambda target: profile_with(tmp_path, target, "blocks", block_scores=6000)


def calls(function):
    return function.counters()["gemm_calls"]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "case",
    [
        Case(5, 9, 3, 7, b=2, g=3, h=2, change="alibi"),
        Case(1, 7, 300, 270, g=2, h=4, change="padding"),
    ],
    ids=lambda case: case.change,
)
def test_one_block_is_two_calls_and_one_kernel(target, small_blocks, case):
    function = case.check(target, profile=small_blocks(target))
    for record in function.report:
        assert record.lowered and BLOCKS in record.workarounds and not record.reason
    assert (calls(function), function.counters()["kernel_launches"]) == (2, 1)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    "case",
    [
        Case(7, 200, 3, 5, b=5, g=3, h=2, layouts=PERMUTED),
        Case(301, 301, 4, 4, g=2, h=2, change="alibi"),
        Case(301, 301, 4, 4, h=2, change="capped_window", element="f16", dynamic="ij"),
        Case(9, 333, 4, 4, b=3, g=2, change="padding", dynamic="bgijde"),
        Case(290, 290, 4, 4, b=2, change="additive"),
        Case(150, 280, 4, 4, g=2, change="bool", element="bf16", layouts=PERMUTED),
    ],
    ids=lambda case: case.change,
)
def test_many_blocks(target, small_blocks, case):
    assert calls(case.check(target, profile=small_blocks(target))) > 4


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_hidden_keys_are_skipped_unless_a_row_has_no_others(target, small_blocks, kind):
    source = written(kind, "??34", ADD_MASK, f"{kind}<1x?x?xf32>")
    function = ml.compile(source, target, profile=small_blocks(target))
    q, k, v, out = arrays(40, 400, 3, 4)
    mask = np.zeros((1, 40, 400), np.float32)
    mask[..., :130], mask[..., 250:] = -np.inf, LOWEST
    mask[:, 3] = -np.inf
    # A value that is never read cannot spoil the result.
    spoilt = v.copy()
    spoilt[:, :128] = spoilt[:, 256:] = np.nan
    np.testing.assert_allclose(
        function(q, k, spoilt, out, mask), attended(q, k, v, mask), atol=1e-5
    )
    mask[:, 5], mask[:, 15:30] = LOWEST, -np.inf
    mask[:, 35, 130:250] = LOWEST
    np.testing.assert_allclose(function(q, k, v, out, mask), attended(q, k, v, mask), atol=1e-5)

    for m, n in ((0, 5), (3, 0), (2, 3)):
        q, k, v, out = arrays(m, n, 3, 4)
        found = function(q, k, v, out, np.zeros((1, m, n), np.float32))
        np.testing.assert_allclose(found, attended(q, k, v), atol=1e-5)
    with pytest.raises(ml.Error, match="attention: axis 1 of value has the wrong size"):
        function(q, k, v[:, :2], out, np.zeros((1, 2, 3), np.float32))
    with pytest.raises(ml.Error, match="axis 2 of with operand 0 has the wrong size"):
        function(q, k, v, out, np.zeros((1, 2, 1), np.float32))


SINKINGS = {
    "logarithm": ("%l = math.log %m : f32  %u = arith.addf %s, %l : f32", 0, 1),
    "before a step": ("%l = arith.subf %m, %s : f32  %u = arith.addf %l, %l : f32", -1e30, 0),
}


@pytest.mark.parametrize("name", SINKINGS)
def test_faint_keys_count_where_more_than_a_mask_sinks_the_others(small_blocks, name):
    """The first queries can see only padding, so the keys that are hidden from them win."""
    change, padding, token = SINKINGS[name]
    body = f"""{change}
        %faint = arith.constant -1.0e9 : f32
        %seen = arith.cmpi ule, %j, %i : index
        %t = arith.select %seen, %u, %faint : f32"""
    source = written("tensor", (40, 400, 3, 4), body, "tensor<1x1x400xf32>")
    function = ml.compile(source, "musa-sim", profile=small_blocks("musa-sim"))
    q, k, v, out = arrays(40, 400, 3, 4)
    mask = np.where(np.arange(400) < 20, padding, token).astype(np.float32)[None, None]
    expected = [v[0, row + 1 :].mean(0) for row in range(20)]
    np.testing.assert_allclose(function(q, k, v, out, mask)[0, :20], expected, atol=1e-5)


def test_a_mask_that_divides_by_an_operand(small_blocks):
    body = """%column = arith.index_cast %j : index to i32
        %block = arith.divsi %column, %m : i32
        %zero = arith.constant 0 : i32
        %hidden = arith.constant 0xFF800000 : f32
        %seen = arith.cmpi eq, %block, %zero : i32
        %t = arith.select %seen, %s, %hidden : f32"""
    source = written("tensor", (40, 400, 3, 4), body, "tensor<1x1x1xi32>")
    function = ml.compile(source, "musa-sim", profile=small_blocks("musa-sim"))
    q, k, v, out = arrays(40, 400, 3, 4)
    found = function(q, k, v, out, np.full((1, 1, 1), 70, np.int32))
    np.testing.assert_allclose(found, attended(q, k[:, :70], v[:, :70]), atol=1e-5)


@pytest.mark.gpu
def test_masked_blocks_can_be_captured_in_a_graph(small_blocks):
    torch = pytest.importorskip("torch")
    source = written("tensor", "??34", ADD_MASK, "tensor<1x?x?xf32>")
    function = ml.compile(source, "cuda", profile=small_blocks("cuda"))
    q, k, v, out = arrays(40, 400, 3, 4)
    mask = np.zeros((1, 40, 400), np.float32)
    mask[..., :200] = -np.inf
    arguments = [torch.from_numpy(each).cuda() for each in (q, k, v, out, mask)]
    function(*arguments)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function(*arguments)
    arguments[-1].copy_(arguments[-1].flip(-1))
    graph.replay()
    np.testing.assert_allclose(result.cpu(), attended(q, k, v, mask[..., ::-1]), atol=1e-5)


def test_wholly_masked_rows_give_zeros_on_request(small_blocks):
    elements, flag = ("f32", "f32", "f16"), "attributes {zero_masked_rows}"
    source = written("tensor", (40, 200, 3, 4), ADD_MASK, "tensor<2x40x200xf32>", flag, elements)
    q, k, v, out = arrays(40, 200, 3, 4)
    mask = np.zeros((2, 40, 200), np.float32)
    mask[0, :, 70:] = mask[0, 7] = mask[1] = -np.inf
    function = ml.compile(source, "musa-sim", profile=small_blocks("musa-sim"))
    found = function(q, k, v, out.astype(np.float16), mask)
    np.testing.assert_allclose(found, np.nan_to_num(attended(q, k, v, mask)), atol=2e-3)


@pytest.mark.parametrize("sizes", [(0, 5, 3, 4), (3, 0, 3, 4), (3, 5, 0, 4), (3, 5, 3, 0)])
def test_a_static_size_of_zero(sizes):
    q, k, v, out = arrays(*sizes)
    function = ml.compile(written("tensor", sizes, "%t = arith.negf %s : f32"))
    np.testing.assert_allclose(function(q, k, v, out), attended(-q, k, v), atol=1e-5)


def test_a_generated_mask_never_exists_as_a_whole(small_blocks):
    head = """
      %flat = tensor.generate {
      ^bb0(%i: index, %j: index):
        %seen = arith.cmpi ule, %j, %i : index
        %zero = arith.constant 0.0 : f32
        %hidden = arith.constant 0xFF800000 : f32
        %element = arith.select %seen, %zero, %hidden : f32
        tensor.yield %element : f32
      } : tensor<1000x1000xf32>
      %mask = tensor.expand_shape %flat [[0, 1], [2]] output_shape [1, 1000, 1000]
          : tensor<1000x1000xf32> into tensor<1x1000x1000xf32>"""
    source = written("tensor", (1000, 1000, 2, 2), ADD_MASK, "tensor<1x1000x1000xf32>", head=head)
    function = ml.compile(source, "musa-sim", profile=small_blocks("musa-sim"))
    q, k, v, out = arrays(1000, 1000, 2, 2)
    mask = np.triu(np.full((1000, 1000), -np.inf), 1)
    np.testing.assert_allclose(function(q, k, v, out), attended(q, k, v, mask), atol=1e-5)
    assert 0 < function.counters()["scratch_bytes"] <= 2**21


def test_the_report_says_when_no_library_call_is_left(tmp_path):
    # The source's sizes are multiples of 4, but a range of keys is not known to be one.
    signatures = {Signature("f32", "f32", "f32"): Support(frozenset({"batch", "c"}), multiple=4)}
    profile = profile_with(tmp_path, "musa-sim", "blocks", signatures=signatures, block_scores=99)
    case = Case(12, 12, 4, 4, change="causal")
    function = ml.compile(case.source, "musa-sim", profile=profile)
    np.testing.assert_allclose(function(*case.inputs()), case.expected(*case.inputs()), atol=1e-5)
    assert [(x.lowered, x.reason) for x in function.report] == [(False, "target_lacks")] * 2


@pytest.mark.parametrize(
    "scores", [(1, 32, 32768, 32768), (7, 3, 100, 1000), (5000, 1, 900), (3, 2**22), (9, 2, 0, 5)]
)
def test_a_block_stays_within_its_bound(scores):
    lengths = tiling.block_lengths(scores, 2**21)
    assert all(0 < length <= max(size, 1) for length, size in zip(lengths, scores, strict=False))
    assert math.prod(lengths) * scores[-1] <= max(2**21, scores[-1])
