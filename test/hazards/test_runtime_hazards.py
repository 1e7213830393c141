"""Faults at run time that other compilers have shipped, through the whole product."""

import numpy as np
import pytest

import mublaslt_mlir as ml
from conformance.cases import F16, F32
from conformance.ir_text import as_tabled, source_of, verify
from corpus_cases import DTYPES
from mublaslt_mlir.probe.formula import mismatch


@pytest.fixture(params=["host", "musa-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def library(request):
    return request.param


def strided(target, array, strides, offset=0):
    """A copy of `array` in the target's memory with this layout, and NaN all around it."""
    size = offset + 1 + sum(n * stride for n, stride in zip(array.shape, strides, strict=True))
    buffer = np.full(size, np.nan, array.dtype)
    in_bytes = [stride * array.itemsize for stride in strides]
    view = np.lib.stride_tricks.as_strided(buffer[offset:], array.shape, in_bytes)
    view[...] = array
    if target != "cuda":
        return view
    torch = pytest.importorskip("torch")
    return torch.from_numpy(buffer).cuda().as_strided(array.shape, strides, offset)


def check_layouts(target, problem, layouts):
    """One compiled function takes each layout in turn, so a plan kept for another would show."""
    inputs, problem = problem.inputs(), as_tabled(problem, target)
    function = ml.compile(source_of(problem, inputs), target=target)
    for layout in layouts:
        arguments = [
            strided(target, x, *layout.get(name, ([s // x.itemsize for s in x.strides],)))
            for name, x in (inputs | problem.outputs()).items()
        ]
        d = function(*arguments)
        assert mismatch(problem, inputs, {"d": d.cpu().numpy() if target == "cuda" else d}) == "", (
            layout
        )


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("empty", [{"m": 0}, {"n": 0}, {"k": 0}, {"batch": (0,)}], ids=str)
def test_empty_dimensions(library, empty, dynamic):
    problem = F32.but(bias="f32", activation="relu", **empty)
    _, function = verify(problem, dynamic=dynamic, target=library)
    assert "k" in empty or function.counters()["gemm_calls"] == 0


def test_the_stride_of_a_unit_axis_is_ignored(library):
    check_layouts(library, F32.but(m=1, n=3, k=4), [{"a": ((x, 1),)} for x in (1, 0, 4, 1000)])


def test_strides_that_no_layout_describes(library):
    check_layouts(library, F32.but(m=2, n=3, k=4), [{"a": ((8, 2),)}, {"b": ((2, 9),)}])


def test_each_operand_misaligned_in_turn(library):
    problem = F16.but(m=16, n=16, k=16, bias="f16", c="f16")
    layouts = [{name: ((16, 1), 1)} for name in "abcd"]
    check_layouts(library, problem, [{}, *layouts, {"bias": ((1,), 1)}, {}])


def test_a_plan_for_one_row_pitch_is_not_used_for_another(library):
    layouts = [{"a": ((pitch, 1),)} for pitch in (128, 130, 129, 128)]
    check_layouts(library, F16.but(m=4, n=16, k=128, bias="f16"), layouts)


def test_a_batch_whose_strides_keep_it_from_folding_into_m(library):
    problem = F32.but(m=4, n=8, k=6, batch=(3,), per_batch=("a",), bias="f32")
    check_layouts(library, problem, [{}, {"a": ((40, 6, 1),)}, {"a": ((6, 18, 1),)}])


def test_a_very_tall_matrix_with_a_bias(library):
    verify(F32.but(m=655360, n=4, k=4, bias="f32"), target=library)


def test_tuning_does_not_accumulate_into_c(library):
    source = """
    func.func @main(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<2x4xf32>)
        -> tensor<2x4xf32> {
      %d = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x4xf32>)
          outs(%c : tensor<2x4xf32>) -> tensor<2x4xf32>
      return %d : tensor<2x4xf32>
    }"""
    a, b, c = (np.ones(shape, np.float32) for shape in ((2, 3), (3, 4), (2, 4)))
    assert (ml.compile(source, target=library, tune=True)(a, b, c) == 4).all()
    assert (c == 1).all()


@pytest.mark.parametrize("scale_type", ["f32", "tensor<f32>"])
@pytest.mark.parametrize("element", ["f32", "f16", "f8E4M3FN"])
def test_a_factor_of_zero_keeps_nan(library, element, scale_type):
    """BLAS libraries may skip the product when alpha is 0."""
    factor = "%s" if scale_type == "f32" else "%scalar"
    function = ml.compile(
        f"""
        !in = tensor<32x32x{element}>
        !out = tensor<32x32xf32>
        func.func @main(%a: !in, %b: !in, %s: {scale_type}) -> !out {{
          %zero = arith.constant dense<0.0> : !out
          %d = linalg.matmul ins(%a, %b : !in, !in) outs(%zero : !out) -> !out
          %r = linalg.generic {{
              indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> ()>,
                               affine_map<(i, j) -> (i, j)>],
              iterator_types = ["parallel", "parallel"]}}
              ins(%d, %s : !out, {scale_type}) outs(%d : !out) {{
          ^bb0(%x: f32, %scalar: f32, %unused: f32):
            %y = arith.mulf %x, {factor} : f32
            linalg.yield %y : f32
          }} -> !out
          return %r : !out
        }}""",
        target=library,
    )
    a, b = np.ones((2, 32, 32), DTYPES[element])
    a[3, 5] = np.nan
    for scale in np.float32([2, 0, 2]):
        np.testing.assert_array_equal(function(a, b, scale), np.float32(a) @ np.float32(b) * scale)
