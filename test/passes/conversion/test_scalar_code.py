"""Scalar code that no kernel takes."""

import math

import ml_dtypes
import numpy as np
import pytest

import mublaslt_mlir as ml


def scalar_function(arguments, op, result):
    return ml.compile(
        f"func.func @main({arguments}) -> {result} {{ %r = {op}\n return %r : {result} }}"
    )


@pytest.mark.parametrize(("of_type", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_expm1_keeps_a_small_argument(of_type, dtype):
    expm1 = scalar_function(f"%x: {of_type}", f"math.expm1 %x : {of_type}", of_type)
    values = np.array([1e-19, -1e-9, 0.3, -2, 80, -200, np.inf, -np.inf, np.nan], dtype)
    results = [expm1(float(value)) for value in values]
    np.testing.assert_allclose(results, np.expm1(values), rtol=4 * np.finfo(dtype).eps)


def test_bf16_arithmetic_links():
    square = scalar_function("%x: bf16", "arith.mulf %x, %x : bf16", "bf16")
    for value in np.array([1.0703125, -3.5, 1e30, np.nan], ml_dtypes.bfloat16):
        with np.errstate(over="ignore"):
            np.testing.assert_equal(float(square(float(value))), float(value * value))


def test_f64_is_rounded_to_bf16_once():
    narrow = scalar_function("%x: f64", "arith.truncf %x : f64 to bf16", "bf16")
    tie = 1 + 2**-8
    assert [float(narrow(x)) for x in (tie, tie + 2**-40, -tie + 2**-40)] == [1, 1 + 2**-7, -1]
    assert float(narrow(1e300)) == math.inf


@pytest.mark.parametrize("name", ["divs", "divu", "rems", "remu", "ceildivs", "floordivs"])
def test_an_index_division_by_zero_is_an_error(name):
    divide = scalar_function("%x: index, %y: index", f"index.{name} %x, %y", "index")
    with pytest.raises(ml.Error, match="division by zero"):
        divide(6, 0)
    assert divide(6, 2) == (0 if name.startswith("rem") else 3)


def test_the_size_of_an_axis_that_is_not_there_is_an_error():
    of_type = "tensor<?x?xf32>"
    size = scalar_function(f"%x: {of_type}, %i: index", f"tensor.dim %x, %i : {of_type}", "index")
    matrix = np.zeros((2, 3), np.float32)
    with pytest.raises(ml.Error, match="the axis must be below 2"):
        size(matrix, 1 << 40)
    assert size(matrix, 1) == 3


@pytest.mark.parametrize("axis", [2, 2**31, 2**32])
@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_the_size_of_a_constant_axis_that_is_not_there_is_an_error(kind, axis):
    source = f"""func.func @main(%x: {kind}<?x?xf32>) -> index {{
      %i = arith.constant {axis} : index
      %size = {kind}.dim %x, %i : {kind}<?x?xf32>
      return %size : index
    }}"""
    with pytest.raises(ml.Error, match="the axis must be below 2"):
        ml.compile(source)(np.zeros((2, 3), np.float32))


def test_the_size_of_an_unranked_axis_that_is_not_there_is_an_error():
    size = ml.compile("""func.func @main(%x: memref<?x?xf32>, %i: index) -> index {
      %any = memref.cast %x : memref<?x?xf32> to memref<*xf32>
      %size = memref.dim %any, %i : memref<*xf32>
      return %size : index
    }""")
    matrix = np.zeros((2, 3), np.float32)
    with pytest.raises(ml.Error, match="the axis must be below"):
        size(matrix, 1 << 40)
    assert size(matrix, 1) == 3


def test_what_llvm_cannot_take_is_an_error():
    with pytest.raises(ml.Error, match=r"cannot translate.*llvm\.unheard_of"):
        scalar_function(
            "%x: f32", 'llvm.call_intrinsic "llvm.unheard_of"(%x) : (f32) -> f32', "f32"
        )


def test_a_division_of_wide_integers():
    divide = ml.compile("""func.func @main(%x: i64) -> i64 {
          %wide = arith.extsi %x : i64 to i128
          %square = arith.muli %wide, %wide : i128
          %quotient = arith.divsi %square, %wide : i128
          %r = arith.trunci %quotient : i128 to i64
          return %r : i64
        }""")
    assert divide(-(1 << 40)) == -(1 << 40)


@pytest.mark.parametrize(("op", "winner"), [("maximumf", 0.0), ("minimumf", -0.0)])
def test_extremes_of_scalars_and_vectors_order_the_zeros(op, winner):
    function = ml.compile(f"""
      func.func @main(%a: f32, %b: f32) -> (f32, f32) {{
        %scalar = arith.{op} %a, %b : f32
        %x = vector.broadcast %a : f32 to vector<2x3xf32>
        %y = vector.broadcast %b : f32 to vector<2x3xf32>
        %vector = arith.{op} %x, %y : vector<2x3xf32>
        %lane = vector.extract %vector[1, 2] : f32 from vector<2x3xf32>
        return %scalar, %lane : f32, f32
      }}""")
    for pair in ((0.0, -0.0), (-0.0, 0.0)):
        assert np.signbit(function(*pair)).tolist() == [np.signbit(winner)] * 2


def test_a_maximum_of_wide_floats():
    function = ml.compile("""
      func.func @main(%a: f64, %b: f64) -> f64 {
        %x = arith.extf %a : f64 to f128
        %y = arith.extf %b : f64 to f128
        %wide = arith.maximumf %x, %y : f128
        %r = arith.truncf %wide : f128 to f64
        return %r : f64
      }""")
    assert (function(1.5, -2.0), function(-2.0, 0.25)) == (1.5, 0.25)
