"""Reductions along rows, down columns and over everything, and the layers built from them."""

import numpy as np
import pytest
from kernel_programs import DTYPES, Program, chain_of_reductions

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MINUS_INFINITY = "0xFF800000"


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def softmax(program, x):
    last = [x.data.ndim - 1]
    top = program.reduce("arith.maximumf", MINUS_INFINITY, x.data.max(-1, keepdims=True), x, last)
    shifted = program.apply("arith.subf", x.data - top.data, x, top)
    powers = program.apply("math.exp", np.exp(shifted.data), shifted)
    total = program.reduce("arith.addf", 0.0, powers.data.sum(-1, keepdims=True), powers, last)
    return program.apply("arith.divf", powers.data / total.data, powers, total)


@pytest.mark.parametrize("dynamic", [False, True])
def test_softmax_of_any_length(target, dynamic):
    program, results = Program(dynamic), []
    for shape in [(7, 5), (33, 33), (3, 2, 128), (130, 1024), (2, 1003), (2, 20_000)]:
        data = normal(*shape)
        data[..., 1] = -np.inf
        data[0, ..., 2] = np.nan
        results.append(softmax(program, program.argument(data)))
    program.check(results, target, rtol=1e-5)


def awkward_rows(length):
    """Each special value in each place, among ordinary values, zeros and masked ones."""
    backgrounds = normal(length), np.zeros(length), np.full(length, -np.inf)
    rows = [
        np.where(np.arange(length) == place, special, background)
        for background in backgrounds
        for special in (np.nan, -np.nan, np.inf, -np.inf, -0.0, 200.0)
        for place in range(length)
    ]
    return np.array(rows, np.float32)


@pytest.mark.parametrize("dynamic", [False, True])
def test_softmax_of_special_values(target, dynamic):
    program = Program(dynamic)
    results = [softmax(program, program.argument(awkward_rows(n))) for n in (1, 5, 32, 70)]
    program.check(results, target, rtol=1e-5)


def test_maximum_of_a_softmax_stays_exact_where_it_is_a_result(target):
    program = Program()
    x = program.argument(awkward_rows(40))
    top = program.reduce("arith.maximumf", MINUS_INFINITY, x.data.max(-1, keepdims=True), x, [1])
    program.check([softmax(program, x), top], target, rtol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "lowest", "start"),
    [(np.float32, -110, MINUS_INFINITY), (np.float64, -750, "0xFFF0000000000000")],
)
def test_numerators_of_a_softmax_reach_the_subnormals(dtype, lowest, start):
    limits = np.finfo(dtype)
    data = np.linspace(0, lowest, 4 * 5000, dtype=dtype).reshape(5000, 4).T.copy()
    data[:, :4] = [0, -1e9, limits.min, -np.inf]
    data[2, 5], data[3, 5] = np.nan, np.inf
    program = Program()
    x = program.argument(data)
    top = program.reduce("arith.maximumf", start, data.max(-1, keepdims=True), x, [1])
    shifted = program.apply("arith.subf", data - top.data, x, top)
    powers = program.apply("math.exp", np.exp(shifted.data, dtype="g").astype(dtype), shifted)
    program.check([powers], "host", rtol=2 * limits.eps, atol=limits.smallest_subnormal)


@pytest.mark.parametrize("dynamic", [False, True])
def test_long_reductions_on_any_axes(target, dynamic):
    program, results = Program(dynamic), []
    random = np.random.default_rng(0)
    cases = [((1001, 37), (0,)), ((700, 200), (0, 1)), ((2, 140_001), (1,)), ((9, 5, 24), (0, 2))]
    for shape, axes in cases:
        x = program.argument(random.integers(-1000, 1000, shape, np.int32))
        results.append(program.reduce("arith.addi", 3, x.data.sum(axes, np.int32) + 3, x, axes))
    program.check(results, target)


def test_a_narrow_sum_has_a_wide_accumulator(target):
    program, bf16 = Program(), DTYPES["bf16"]
    x = program.argument(np.ones((512, 512), bf16))
    sums = [program.reduce("arith.addf", 0.0, np.full(512, 512, bf16), x, [n]) for n in (0, 1)]
    program.check(sums, target, numerics="strict")


def test_empty_axes(target):
    program = Program(dynamic=True)
    x = program.argument(np.zeros((3, 0), np.float32))
    rows = program.reduce("arith.addf", 2.0, np.full(3, 2, np.float32), x, [1])
    columns = program.reduce("arith.addf", 2.0, np.zeros(0, np.float32), x, [0])
    everything = program.reduce("arith.addf", 2.0, np.float32(2), x, [0, 1])
    top = program.reduce("arith.maximumf", MINUS_INFINITY, np.full(3, -np.inf, "f"), x, [1])
    program.check([rows, columns, everything, top, program.apply("math.exp", x.data, x)], target)


def test_argmax_takes_the_first_largest(target):
    program = Program()
    x = program.argument(np.round(normal(6, 300)))
    x.data[1, 40], x.data[1, 50], x.data[2] = np.nan, 9, -np.inf
    wanted = x.data.argmax(1)
    wanted[1], wanted[2] = x.data[1, :40].argmax(), 7  # Nothing is greater than a NaN.
    top = program.filled([6], x.data.max(1), MINUS_INFINITY)
    place = program.filled([6], wanted, 7)
    body = """
        %i = linalg.index 1 : index
        %n = arith.index_cast %i : index to i64
        %top = arith.maximumf %a, %b : f32
        %wins = arith.cmpf ogt, %a, %b : f32
        %place = arith.select %wins, %n, %c : i64
        linalg.yield %top, %place : f32, i64"""
    outs = [top, place]
    results = program.generic([x], [[0, 1], [0], [0]], outs, body, [v.data for v in outs], [1])
    program.check(results, target)


def test_extremes_keep_nan_and_the_sign_of_zero(target):
    program = Program()
    data = np.tile(np.array([[-0.0], [-3], [np.inf], [-np.inf], [1e-42]], np.float32), (1, 21))
    data[:, 19] = [0.0, -2, np.nan, -np.inf, -1e-42]
    x = program.argument(data)
    top = program.reduce("arith.maximumf", MINUS_INFINITY, data.max(1), x, [1])
    bottom = program.reduce("arith.minimumf", "0x7F800000", data.min(1), x, [1])
    program.check([top, bottom], target)
    assert [np.signbit(found[0]) for found in program.run([top, bottom], target)] == [False, True]


def test_boolean_reductions(target):
    program = Program()
    x = program.argument(normal(40, 21) > -1.8)
    everywhere = program.reduce("arith.andi", 1, x.data.all(1), x, [1])
    anywhere = program.reduce("arith.ori", 0, x.data.any(0), x, [0])
    program.check([everywhere, anywhere], target)


@pytest.mark.parametrize("dynamic", [False, True])
def test_named_softmax_and_pooling(target, dynamic):
    program, results = Program(dynamic), []
    x = program.argument(normal(2, 3, 8, 10))
    for axis in (1, 3):
        shares = np.exp(x.data) / np.exp(x.data).sum(axis, keepdims=True)
        out = program.empty(program.sizes(x), shares)
        operands = f"ins({x.name} : TYPE) outs({out.name} : TYPE)"
        results.append(program.op(shares, f"linalg.softmax dimension({axis}) {operands} -> TYPE"))
    pooled = x.data.reshape(2, 3, 4, 2, 5, 2).max((3, 5))
    window = program.empty([program.hidden(2)] * 2, np.zeros((2, 2), np.float32))
    out = program.filled([program.hidden(n) for n in pooled.shape], pooled, MINUS_INFINITY)
    steps = "strides = dense<2> : vector<2xi64>, dilations = dense<1> : vector<2xi64>"
    operands = f"ins({x.name}, {window.name} : {x.type}, {window.type}) outs({out.name} : TYPE)"
    results.append(program.op(pooled, f"linalg.pooling_nchw_max {{{steps}}} {operands} -> TYPE"))
    program.check(results, target, rtol=1e-5)


def test_many_reductions_in_one_kernel(target):
    program, result = chain_of_reductions(rows=3, count=17)
    program.check([result], target)
