"""The error of a sum does not grow with its length."""

import functools

import numpy as np
import pytest
from kernel_programs import DTYPES, Program

import mublaslt_mlir as ml

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LONG = 1_000_003


def exact_sum(data, axis):
    return data.sum(axis, np.longdouble).astype(data.dtype)


def constant_rows(rows, length, dtype):
    """Equal terms round the same way each time, so their errors add up."""
    values = np.array([0.1, 1234.567, 1 / 3, 0.7], dtype)
    return np.repeat(np.resize(values, rows)[:, None], length, 1)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_of_equal_terms(target, dtype, dynamic):
    program, results = Program(dynamic), []
    for shape in [(4, 768), (4, 100_000), (2, LONG), (1, LONG)]:
        data = constant_rows(*shape, dtype)
        wanted = (data[:, 0].astype(np.longdouble) * shape[1]).astype(dtype)
        for axis, laid_out in ((1, data), (0, data.T.copy())):
            results.append(
                program.reduce("arith.addf", 0.0, wanted, program.argument(laid_out), [axis])
            )
    program.check(results, target, rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
def test_sums_on_memrefs(target, element):
    source = f"""
    func.func @main(%x: memref<?x?x{element}>, %y: memref<{LONG}x2x{element}>,
                    %rows: memref<?x{element}>, %columns: memref<2x{element}>) {{
      linalg.reduce {{ arith.addf }} ins(%x : memref<?x?x{element}>)
          outs(%rows : memref<?x{element}>) dimensions = [1]
      linalg.reduce {{ arith.addf }} ins(%y : memref<{LONG}x2x{element}>)
          outs(%columns : memref<2x{element}>) dimensions = [0]
      return
    }}"""
    x, starts = np.full((2, LONG), 0.01, DTYPES[element]), np.full((2, 2), 64, DTYPES[element])
    wanted = np.array(float(x[0, 0]) * LONG + 64, x.dtype)
    for found in ml.compile(source, target=target)(x, x.T.copy(), *starts):
        np.testing.assert_allclose(found.astype(float), float(wanted), rtol=5e-7)


def test_ones_are_counted_beyond_the_precision_of_f32(target):
    """One accumulator takes every term here, and it starts where adding 1 changes nothing."""
    source = """
    func.func @main(%x: memref<?x2xf32>, %sums: memref<2xf32>) {
      linalg.reduce { arith.addf } ins(%x : memref<?x2xf32>) outs(%sums : memref<2xf32>)
          dimensions = [0]
      return
    }"""
    starts = np.array([2**24, 2**30], np.float32)
    found = ml.compile(source, target=target)(np.ones((4096, 2), np.float32), starts.copy())
    np.testing.assert_array_equal(found, starts + 4096)


def test_masked_sums_and_differences(target):
    program, results = Program(), []
    x = program.argument(constant_rows(2, 100_000, np.float32))
    x.data[:, ::2] = np.nan
    wanted = exact_sum(x.data[:, 1::2], 1)
    for op, sign in (("addf", 1), ("subf", -1)):
        body = f"""
            %skipped = arith.cmpf uno, %a, %a : f32
            %next = arith.{op} %b, %a : f32
            %r = arith.select %skipped, %b, %next : f32
            linalg.yield %r : f32"""
        out = program.filled([2], wanted, 0.0)
        results += program.generic([x], [[0, 1], [0]], [out], body, [sign * wanted], [1])
    program.check(results, target, rtol=5e-7)


# Bodies over the term %a and the accumulator %b, with what they add for a term.
SPELLED_SUMS = {
    "%r = math.fma %a, %a, %b : T": lambda a: a * a,
    "%s = arith.addf %b, %a : T\n%r = arith.addf %a, %s : T": lambda a: 2 * a,
    "%s = arith.subf %b, %a : T\n%r = math.fma %a, %a, %s : T": lambda a: a * a - a,
    "%s = math.fma %a, %a, %b : T\n%r = arith.subf %s, %a : T": lambda a: a * a - a,
    """%s = arith.addf %b, %a : T
       %t = math.fma %a, %a, %b : T
       %square = arith.mulf %a, %a : T
       %is_small = arith.cmpf olt, %square, %a : T
       %r = arith.select %is_small, %s, %t : T""": lambda a: np.maximum(a, a * a),
}


@pytest.mark.parametrize(("element", "numerics"), [("f32", "default"), ("bf16", "strict")])
def test_sums_spelled_as_chains_or_with_fma(target, element, numerics):
    program, results = Program(), []
    data = constant_rows(2, 100_000, DTYPES[element])
    for axis, x in ((1, program.argument(data)), (0, program.argument(data.T.copy()))):
        for body, term in SPELLED_SUMS.items():
            wanted = (term(data[:, 0].astype(float)) * data.shape[1]).astype(data.dtype)
            body = f"{body}\nlinalg.yield %r : T".replace("T", element)
            out = program.filled([2], wanted, 0.0)
            results += program.generic([x], [[0, 1], [1 - axis]], [out], body, [wanted], [axis])
    program.check(results, target, rtol=5e-7 if element == "f32" else 2**-7, numerics=numerics)


def test_recurrences_that_are_no_sums_run_in_order(target):
    program, results = Program(), []
    x = program.argument(np.array([[2, 1, 3, -1, 2]], np.float32))
    for body, step in {
        "%r = math.fma %b, %a, %a : f32": lambda b, a: b * a + a,
        "%r = math.fma %b, %a, %b : f32": lambda b, a: b * a + b,
        "%r = arith.subf %a, %b : f32": lambda b, a: a - b,
        "%s = arith.addf %b, %a : f32\n%r = arith.addf %s, %b : f32": lambda b, a: 2 * b + a,
        "%s = arith.addf %b, %a : f32\n%r = arith.mulf %s, %a : f32": lambda b, a: (b + a) * a,
    }.items():
        wanted = np.array([functools.reduce(step, x.data[0], 5)], np.float32)
        out, body = program.filled([1], wanted, 5.0), f"{body}\nlinalg.yield %r : f32"
        results += program.generic([x], [[0, 1], [0]], [out], body, [wanted], [1])
    program.check(results, target)


@pytest.mark.parametrize("dynamic", [False, True])
def test_long_sums_keep_infinities_nan_and_minus_zero(target, dynamic):
    data = np.ones((6, 20_000), np.float32)
    data[0, 3], data[1, 3], data[2, 3], data[2, -9] = np.inf, np.nan, np.inf, -np.inf
    data[3], data[4], data[5] = -0.0, 1e36, -3e38
    wanted = np.array([np.inf, np.nan, np.nan, -0.0, np.inf, -np.inf], np.float32)
    program = Program(dynamic)
    results = [
        program.reduce("arith.addf", -0.0, wanted, program.argument(laid_out), [axis])
        for axis, laid_out in ((1, data), (0, data.T.copy()))
    ]
    for found in program.run(results, target):
        np.testing.assert_array_equal(found, wanted)
        assert np.signbit(found[3])


def test_the_total_of_a_narrow_softmax_does_not_overflow(target):
    program, length = Program(), 1 << 17
    x = program.argument(np.zeros((length, 2), np.float16))
    out = program.empty(x.shape, x.data + 1 / length)
    text = f"linalg.softmax dimension(0) ins({x.name} : TYPE) outs({out.name} : TYPE) -> TYPE"
    program.check([program.op(out.data, text)], target)
