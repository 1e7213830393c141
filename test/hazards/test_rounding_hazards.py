"""Values whose last bit decides something, and factors that could hide a NaN."""

import ml_dtypes
import numpy as np
import pytest
from hazard_programs import GELU_ERF, RELU, Program

import mublaslt_mlir as ml

ADD, MUL, DIV = (f"%r = arith.{name}f %x, %y : T" for name in ("add", "mul", "div"))
FLOOR = "%r = math.floor %x : T"
TO_INTEGER = "%r = arith.fptosi %x : T to i32"
AT_LEAST = "%c = arith.cmpf oge, %x, %y : T \n %r = arith.uitofp %c : i1 to f32"
# Some multiples of 41, times the reciprocal of 41, fall short of these.
QUOTIENTS = np.arange(32, dtype=np.float32).reshape(4, 8)
EYE = np.eye(8, dtype=np.float32)


def floats(values, dtype=np.float32):
    return np.array(values, dtype)


def by(name, number):
    return f"%k = arith.constant {number} : T \n %r = arith.{name}f %x, %k : T"


@pytest.fixture
def p(target):
    return Program(target)


def quotients(p):
    """`QUOTIENTS`, with the division in each place from which it could move."""
    x, zeros, divided = 41 * QUOTIENTS, 0 * QUOTIENTS, by("div", 41.0)
    divisors = [(floats(41), ""), (floats([41] * 4), "d0"), (floats([41] * 8), "d1")]
    return [
        p.map(divided, p.matmul(x, EYE)),
        p.matmul(p.map(divided, x), EYE),
        p.matmul(EYE[:4, :4], p.map(divided, x)),
        p.map(ADD, p.matmul(zeros, EYE), p.map(divided, x)),
        p.map(divided, p.map(ADD, p.matmul(x - 41, EYE), (floats([41] * 8), "d1"))),
        p.map(divided, p.map(RELU, p.matmul(x, EYE))),
        p.matmul(p.map(divided, p.matmul(x, EYE)), EYE),
        p.matmul(p.map(DIV, x, divisors[1]), EYE),
        *(p.map(DIV, p.matmul(x, EYE), divisor) for divisor in divisors),
    ]


def test_an_exact_quotient_stays_exact_on_its_way_to_a_step(p):
    assert (np.floor(41 * QUOTIENTS * np.float32(1 / 41)) != QUOTIENTS).any()
    steps = [p.map(FLOOR, x) for x in quotients(p)]
    steps += [p.map(TO_INTEGER, x, element="i32") for x in quotients(p)]
    tests = [p.map(AT_LEAST, x, QUOTIENTS) for x in quotients(p)]
    results = p.run(*steps, *tests)
    np.testing.assert_array_equal(results[: len(steps)], [QUOTIENTS] * len(steps))
    np.testing.assert_array_equal(results[len(steps) :], 1)


def test_a_division_fuses_if_nothing_decides_by_it_or_it_is_exact(p):
    relu = """
      %zero = arith.constant 0.0 : T
      %c = arith.cmpf ugt, %x, %zero : T
      %r = arith.select %c, %x, %zero : T"""
    plain, smooth, exact = (p.map(by("div", n), p.matmul(EYE, EYE)) for n in (41.0, 41.0, 4.0))
    p.run(
        p.map(relu, plain), p.map(FLOOR, p.map("%r = math.exp %x : T", smooth)), p.map(FLOOR, exact)
    )
    assert ["alpha" in record.absorbed for record in p.report] == [True] * 3


def test_a_rounded_product_is_rounded_before_the_sum_that_is_truncated(p):
    tens, tenth = 10 * QUOTIENTS, by("mul", 0.1)
    scaled = p.map(ADD, p.map(tenth, p.matmul(tens, EYE)), -QUOTIENTS)
    added = p.map(ADD, p.matmul(-QUOTIENTS, EYE), p.map(tenth, tens))
    results = p.run(*(p.map("%r = math.ceil %x : T", x) for x in (scaled, added)))
    np.testing.assert_array_equal(results, 0)


T = "tensor<4x8xf32>"
DETOURS = {
    "loop": f"""
      %far = scf.for %i = %c0 to %n step %c1 iter_args(%x = %zero) -> {T} {{
        scf.yield %q : {T}
      }}""",
    "slices": f"""
      %both = tensor.concat dim(0) %zero, %q : ({T}, {T}) -> tensor<8x8xf32>
      %far = tensor.extract_slice %both[4, 0] [4, 8] [1, 1] : tensor<8x8xf32> to {T}""",
    "global": f"""
      ml_program.global_store @kept = %q : {T}
      %far = ml_program.global_load @kept : {T}""",
    "call": f"%far = func.call @same(%q) : ({T}) -> {T}",
}


@pytest.mark.parametrize("detour", DETOURS)
def test_a_quotient_is_followed_wherever_it_goes(detour):
    function = ml.compile(f"""
    ml_program.global private mutable @kept(dense<0.0> : {T}) : {T}
    func.func private @same(%x: {T}) -> {T} attributes {{no_inline}} {{ return %x : {T} }}
    func.func @main(%a: {T}, %b: tensor<8x8xf32>, %n: index) -> {T} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %zero = arith.constant dense<0.0> : {T}
      %k = arith.constant dense<41.0> : {T}
      %p = linalg.matmul ins(%a, %b : {T}, tensor<8x8xf32>) outs(%zero : {T}) -> {T}
      %q = arith.divf %p, %k : {T}
      {DETOURS[detour]}
      %r = math.floor %far : {T}
      return %r : {T}
    }}""")
    np.testing.assert_array_equal(function(41 * QUOTIENTS, EYE, 1), QUOTIENTS)
    assert function.report[0].reason == "exact_value"


def test_a_quotient_in_a_buffer_stays_exact():
    m = "memref<4x8xf32>"
    function = ml.compile(f"""
    func.func @main(%a: {m}, %b: memref<8x8xf32>, %d: {m}) {{
      %zero = arith.constant 0.0 : f32
      %k = arith.constant 41.0 : f32
      linalg.fill ins(%zero : f32) outs(%d : {m})
      linalg.matmul ins(%a, %b : {m}, memref<8x8xf32>) outs(%d : {m})
      linalg.map ins(%d : {m}) outs(%d : {m}) (%x: f32, %old: f32) {{
        %q = arith.divf %x, %k : f32
        linalg.yield %q : f32
      }}
      linalg.floor ins(%d : {m}) outs(%d : {m})
      return
    }}""")
    np.testing.assert_array_equal(function(41 * QUOTIENTS, EYE, 0 * QUOTIENTS), QUOTIENTS)


@pytest.mark.parametrize("narrow", ["f16", "bf16"])
def test_amax_is_that_of_the_rounded_result(p, narrow):
    dtype = np.float16 if narrow == "f16" else ml_dtypes.bfloat16
    a, b = floats([[1, 2.0**-12]], dtype), np.ones((2, 4), dtype)
    cast, direct = p.cast(p.matmul(a, b), narrow), p.matmul(a, b, element=narrow)
    unrounded = p.matmul(a, b)
    results = p.run(
        *(x for d in (cast, direct) for x in (d, p.amax(p.cast(d, "f32")))),
        p.cast(unrounded, narrow),
        p.amax(unrounded),
    )
    assert [float(x.max()) for x in results] == [1] * 5 + [1 + 2.0**-12]
    assert "amax" in p.report[2].absorbed or p.target != "host"


def test_a_rounding_before_a_wider_result_stays_if_that_is_truncated():
    size, half = "tensor<2x2xf32>", "tensor<2x2xf16>"
    function = ml.compile(f"""
    func.func @main(%a: {half}, %c: {size}) -> {size} {{
      %zero = arith.constant dense<0.0> : {size}
      %p = linalg.matmul ins(%a, %a : {half}, {half}) outs(%zero : {size}) -> {size}
      %narrow = arith.truncf %p : {size} to {half}
      %wide = arith.extf %narrow : {half} to {size}
      %sum = arith.addf %wide, %c : {size}
      %r = math.floor %sum : {size}
      return %r : {size}
    }}""")
    assert (function.report[0].absorbed, function.report[0].reason) == ({"cast_d"}, "exact_value")


def test_gelu_sees_the_rounded_value_that_another_reader_compares():
    p, one = Program("host"), np.ones((4, 4), np.float16)
    compared, returned = (p.matmul(one, one, element="f16") for _ in range(2))
    p.run(p.map(GELU_ERF, compared), p.amax(compared), p.map(GELU_ERF, returned), returned)
    assert ["aux" in record.absorbed for record in p.report] == [False, True]


def test_relu_passes_no_gradient_where_its_result_rounds_to_zero(p):
    gate = """
      %zero = arith.constant 0.0 : T
      %c = arith.cmpf ole, %y, %zero : T
      %r = arith.select %c, %zero, %x : T"""
    a, b = floats([[1e-4], [1]], np.float16), floats([[1e-4, 1]], np.float16)
    y = p.map(RELU, p.matmul(a, b, element="f16"))
    gradient = p.matmul(np.ones_like(a), np.ones_like(b), element="f16")
    y, gradient = p.run(y, p.map(gate, gradient, y))
    assert y[0, 0] == 0 and gradient.tolist() == [[0, 1], [1, 1]]


def test_a_mask_is_that_of_the_rounded_value_if_that_is_compared(p):
    gate = """
      %zero = arith.constant 0.0 : T
      %small = arith.truncf %y : T to f16
      %wide = arith.extf %small : f16 to f32
      %c = arith.cmpf ogt, %wide, %zero : T
      %r = arith.select %c, %x, %zero : T"""
    p.run(p.map(gate, p.matmul(EYE, EYE), 1e-9 * EYE))
    assert "drelu" not in p.absorbed


def test_an_infinite_factor_of_each_term_keeps_nan():
    v = "tensor<2xf32>"
    function = ml.compile(f"""
    func.func @main(%a: {v}, %b: {v}, %s: f32) -> tensor<f32> {{
      %zero = arith.constant dense<0.0> : tensor<f32>
      %r = linalg.generic {{iterator_types = ["reduction"], indexing_maps = [
          affine_map<(k) -> (k)>, affine_map<(k) -> (k)>, affine_map<(k) -> ()>]}}
          ins(%a, %b : {v}, {v}) outs(%zero : tensor<f32>) {{
        ^bb0(%x: f32, %y: f32, %sum: f32):
          %xy = arith.mulf %x, %y : f32
          %term = arith.mulf %xy, %s : f32
          %next = arith.addf %sum, %term : f32
          linalg.yield %next : f32
      }} -> tensor<f32>
      return %r : tensor<f32>
    }}""")
    found = [function(floats([1, 0]), floats([1, 1]), np.float32(s)) for s in (3, np.inf, 0)]
    np.testing.assert_array_equal(found, [3, np.nan, 0])
    assert function.report[0].absorbed == {"alpha"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [0, 2])
def test_a_moved_factor_never_turns_nan_into_a_number(p, length, dtype):
    element = "f32" if dtype is np.float32 else "f64"
    a = floats([[1, 0], [1, -2], [np.nan, 1], [np.inf, 1]], dtype)[:, :length]
    b = floats([[1, 1, 0], [1, 2, 1]], dtype)[:length]
    found, wanted = [], []
    with np.errstate(all="ignore"):
        for number in (0, np.inf, np.nan):
            one, rows, columns = (np.full(shape, number, dtype) for shape in ((), 4, 3))
            for body, apply in ((MUL, np.multiply), (DIV, np.divide)):
                for factor in ((one, ""), (rows, "d0"), (columns, "d1")):
                    found.append(p.map(body, p.matmul(a, b, element), factor))
                    wanted.append(apply(a @ b, number))
                    on_b = factor[1] == "d1"
                    scaled = p.map(body, b if on_b else a, factor)
                    found.append(p.matmul(*((a, scaled) if on_b else (scaled, b)), element))
                    wanted.append(a @ apply(b, number) if on_b else apply(a, number) @ b)
    found, wanted = np.array(p.run(*found)), np.array(wanted)
    np.testing.assert_array_equal(found[~np.isinf(wanted)], wanted[~np.isinf(wanted)])
    assert not np.isfinite(found[np.isinf(wanted)]).any()


def test_factors_whose_product_underflows_keep_nan(p):
    a, tiny = floats([[np.nan, 1]]), by("mul", "1.0e-25")
    constant = p.map(tiny, p.matmul(p.map(tiny, a), EYE[:2, :2]))
    small = (floats(1e-25), "")
    late = p.map(MUL, p.matmul(p.map(MUL, a, small), EYE[:2, :2]), small)
    assert np.isnan(p.run(constant, late)).all()


@pytest.mark.parametrize("gate_first", [True, False])
def test_an_infinite_gate_of_one_row_is_not_spread_over_a_sum(p, gate_first):
    x, weights = floats([[np.inf, 1]]), floats([[1, 1, -1], [2, 3, 4]])
    first, second = p.matmul(x, weights), p.matmul(x, 2 * weights)
    gate, up = (first, second) if gate_first else (second, first)
    gated = p.map(MUL, p.map(ADD, up, (floats([-1, 1, 1]), "d1")), gate)
    np.testing.assert_array_equal(p.run(gated), [[np.inf] * 3])


@pytest.mark.parametrize("target", ["host", "musa-sim"])
@pytest.mark.parametrize("start", ["a number", "a narrower matrix"])
def test_an_amax_counts_an_initial_value_that_is_added_after_the_call(target, start):
    d, half = "tensor<2x3x5xf32>", "tensor<2x3x5xf16>"
    init = {
        "a number": f"arith.constant dense<2.0> : {d}",
        "a narrower matrix": f"arith.extf %c : {half} to {d}",
    }[start]
    source = f"""func.func @f(%a: tensor<2x3x4xf32>, %b: tensor<2x4x5xf32>, %c: {half})
        -> ({d}, tensor<f32>) {{
      %init = {init}
      %d = linalg.batch_matmul ins(%a, %b : tensor<2x3x4xf32>, tensor<2x4x5xf32>)
          outs(%init : {d}) -> {d}
      %zero = arith.constant dense<0.0> : tensor<f32>
      %amax = linalg.reduce ins(%d : {d}) outs(%zero : tensor<f32>) dimensions = [0, 1, 2]
        (%x: f32, %y: f32) {{
          %size = math.absf %x : f32
          %r = arith.maximumf %size, %y : f32
          linalg.yield %r : f32
        }}
      return %d, %amax : {d}, tensor<f32>
    }}"""
    a, b = np.ones((2, 3, 4), np.float32), np.ones((2, 4, 5), np.float32)
    result, amax = ml.compile(source, target)(a, b, np.full((2, 3, 5), 2, np.float16))
    assert (result.min(), result.max(), amax) == (6, 6, 6)
