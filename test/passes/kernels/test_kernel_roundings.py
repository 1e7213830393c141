"""A value on which a decision rests is the same for all its readers, and is the source's."""

import numpy as np
import pytest
from kernel_programs import DTYPES, Program, minus_infinity

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def normal(element, *shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(DTYPES[element])


def product_and_sum(program, element, shape):
    a, b, c = (program.argument(normal(element, *shape, seed=seed)) for seed in range(3))
    product = program.apply("arith.mulf", a.data * b.data, a, b)
    return program.apply("arith.addf", product.data + c.data, product, c)


def widened(program, value):
    return value if value.element == "f32" else program.convert("extf", value, "f32")


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_extreme_is_one_of_the_elements(target, dynamic):
    program, results = Program(dynamic), []
    for element in ("f32", "f16", "bf16"):
        for axes in ((0,), (1,), (0, 1)):
            y = product_and_sum(program, element, (9, 40))
            wanted = y.data.max(axes, keepdims=True)
            top = program.reduce("arith.maximumf", minus_infinity(element), wanted, y, axes)
            pair = widened(program, y), widened(program, top)
            results.append(program.apply("arith.subf", pair[0].data - pair[1].data, *pair))
    program.check(results, target)


def test_a_product_is_not_merged_into_its_distance_from_the_extreme(target):
    program = Program()
    a, b = (program.argument(normal("f32", 8, 64, seed=seed) * 1e6) for seed in range(2))
    scores = program.apply("arith.mulf", a.data * b.data, a, b)
    wanted = (scores.data == scores.data.max(1, keepdims=True)).astype(np.float32)
    out = program.empty([8, 64], wanted)
    text = f"linalg.softmax dimension(1) ins({scores.name} : TYPE) outs({out.name} : TYPE) -> TYPE"
    program.check([program.op(wanted, text)], target)


def test_every_reader_sees_the_value_that_a_decision_sees(target):
    program, results = Program(), []
    for element in ("f32", "f16", "bf16"):
        y = product_and_sum(program, element, (4096,))
        whole = program.apply("math.floor", np.floor(y.data), y)
        results.append(program.apply("arith.subf", y.data - whole.data, y, whole))

        wide = widened(program, product_and_sum(program, element, (4096,)))
        body = "%k = arith.constant 1048576.0 : f32\n%s = arith.mulf %a, %k : f32\n"
        wanted = (wide.data * 2**20).astype(np.int32)
        results.append(program.map(body + "%r = arith.fptosi %s : f32 to i32", wanted, wide))

        y = product_and_sum(program, element, (4096,))
        same = program.argument(y.data)
        gap = program.apply("arith.subf", y.data - y.data, y, same)
        body = f"%zero = arith.constant 0.0 : {element}\n%r = arith.cmpf oeq, %a, %zero : {element}"
        results.append(program.map(body, gap.data == 0, gap))
    program.check(results, target)


def test_a_narrow_sum_is_rounded_for_all_readers_of_a_decision(target):
    program, results = Program(), []
    x = program.argument(np.array([[128, 0.75], [128, 0.25]], DTYPES["bf16"]))
    for axis, sums in ((0, [256, 1]), (1, [129, 128])):
        total = program.reduce("arith.addf", 0.0, np.array(sums, x.data.dtype), x, [axis])
        whole = program.apply("math.floor", total.data, total)
        results.append(program.apply("arith.subf", total.data - whole.data, total, whole))
    program.check(results, target)


def test_a_narrow_argmax_takes_the_first_of_those_that_round_alike(target):
    program, bf16 = Program(), DTYPES["bf16"]
    a = program.argument(np.full((3, 70), 256, bf16))
    b = program.argument(np.tile(np.linspace(0, 1.5, 70), (3, 1)).astype(bf16))
    y = program.apply("arith.addf", a.data + b.data, a, b)
    outs = [
        program.filled([3], y.data.max(1), minus_infinity("bf16")),
        program.filled([3], y.data.argmax(1), 0),
    ]
    body = """
        %i = linalg.index 1 : index
        %n = arith.index_cast %i : index to i64
        %top = arith.maximumf %a, %b : bf16
        %wins = arith.cmpf ogt, %a, %b : bf16
        %place = arith.select %wins, %n, %c : i64
        linalg.yield %top, %place : bf16, i64"""
    results = program.generic([y], [[0, 1], [0], [0]], outs, body, [v.data for v in outs], [1])
    program.check(results, target)


def test_a_quotient_by_the_total_of_a_softmax_stays_exact(target):
    program = Program()
    x = program.argument(np.zeros((2, 41), np.float32))
    top = program.reduce("arith.maximumf", minus_infinity("f32"), x.data[:, :1], x, [1])
    powers = program.apply("math.exp", x.data + 1, program.apply("arith.subf", x.data, x, top))
    total = program.reduce("arith.addf", 0.0, top.data + 41, powers, [1])
    multiples = program.argument(41 * np.arange(82, dtype=np.float32).reshape(2, 41))
    program.check([program.apply("arith.divf", multiples.data / 41, multiples, total)], target)


def test_a_function_of_an_exact_quotient_equals_that_of_the_number(target):
    program = Program()
    x = program.argument(np.arange(64, dtype=np.float32) / 32)
    multiples = program.argument(41 * x.data)
    body = """
        %k = arith.constant 41.0 : f32
        %quotient = arith.divf %a, %k : f32
        %left = math.tanh %quotient : f32
        %right = math.tanh %b : f32
        %r = arith.cmpf oeq, %left, %right : f32"""
    program.check([program.map(body, np.ones(64, bool), multiples, x)], target)


def test_a_value_that_is_spelled_twice_does_not_pass_its_extreme(target):
    program, results = Program(), []
    for element in ("f32", "f16", "bf16"):
        a, b = (program.argument(normal(element, 9, 40, seed=seed)) for seed in range(2))
        for op, function in (("subf", np.subtract), ("divf", np.divide)):
            first, second = (program.apply("arith.mulf", a.data * b.data, a, b) for _ in range(2))
            wanted = first.data.max(1, keepdims=True)
            top = program.reduce("arith.maximumf", minus_infinity(element), wanted, first, [1])
            results.append(program.apply(f"arith.{op}", function(second.data, wanted), second, top))
    program.check(results, target)
