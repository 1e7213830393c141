"""What kernels compute for single elements: functions, conversions, integers, complex numbers."""

import math

import numpy as np
import pytest
from kernel_programs import DTYPES, Program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = [0.0, -0.0, np.inf, -np.inf, np.nan, 1.0, -1.0, 2.0, 8.0, 1e-40, -1e-44, 3e38, -3e38]
FUNCTIONS = {
    "exp": np.exp, "exp2": np.exp2, "expm1": np.expm1, "log": np.log, "log2": np.log2,
    "log1p": np.log1p, "tanh": np.tanh, "erf": np.vectorize(math.erf), "sin": np.sin,
    "cos": np.cos, "sqrt": np.sqrt, "rsqrt": lambda x: 1 / np.sqrt(x), "atan": np.arctan,
    "erfc": np.vectorize(math.erfc), "floor": np.floor, "roundeven": np.rint,
}  # fmt: skip


def floats(count=20_000):
    random = np.random.default_rng(0)
    any_bits = random.integers(0, 1 << 32, count, dtype=np.uint32).view(np.float32)
    near = [random.uniform(-scale, scale, count) for scale in (1, 10, 110, 1e5)]
    return np.concatenate([SPECIAL, any_bits, *near]).astype(np.float32)


def assert_same(found, wanted, name=""):
    """Equal, with the same zeros and NaNs."""
    found, wanted = found.astype(np.float64), wanted.astype(np.float64)
    np.testing.assert_array_equal(found, wanted, err_msg=name)
    np.testing.assert_array_equal(np.signbit(found[wanted == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_are_within_six_ulp(target, dtype):
    program = Program()
    x = program.argument(np.concatenate([floats(), np.linspace(-750, 750, 999)]).astype(dtype))
    exact = {name: function(x.data.astype(np.float64)) for name, function in FUNCTIONS.items()}
    results = [program.apply(f"math.{name}", y.astype(dtype), x) for name, y in exact.items()]
    for (name, wanted), found in zip(exact.items(), program.run(results, target), strict=True):
        nearest = wanted.astype(dtype)
        special = ~np.isfinite(nearest) | (wanted == 0) & (x.data == 0)
        assert_same(found[special], nearest[special], name)
        error = np.abs(found - wanted)[~special] / np.spacing(np.abs(nearest[~special]))
        assert error.max() <= 6, f"{name}({x.data[~special][error.argmax()]})"


def test_powers(target):
    program = Program()
    values = np.array([*SPECIAL, 0.5, 3, -3, 2.5, 0.99999, 1e4, 126.5], np.float32)
    a, b = program.argument(values[:, None]), program.argument(values)
    wanted = np.power(a.data.astype(np.float64), b.data).astype(np.float32)
    program.check([program.apply("math.powf", wanted, a, b)], target, rtol=5e-7, atol=3e-45)


def test_narrow_floats_convert_exactly(target):
    program, results = Program(), []
    for name in ("f16", "bf16", "f8E4M3FN", "f8E5M2"):
        size = np.dtype(DTYPES[name]).itemsize
        every = np.arange(1 << 8 * size).astype(f"u{size}").view(DTYPES[name])
        values = np.unique(every.astype(np.float64))
        ties = ((values[1:] + values[:-1]) / 2).astype(np.float32)
        hard = np.concatenate([ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf)])
        wide = program.argument(np.concatenate([hard, floats(1000), [464, 465, 65520]], dtype="f"))
        results.append(program.convert("extf", program.argument(every), "f32"))
        results.append(program.convert("truncf", wide, name))
    for found, result in zip(program.run(results, target), results, strict=True):
        assert_same(found, result.data, result.type)


def test_f64_narrows_with_one_rounding(target):
    program = Program()
    x = program.argument([1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-8, 1e300, -1e-300, np.nan])
    wanted = np.array([1 + 2.0**-7, 1, np.inf, -0.0, np.nan], DTYPES["bf16"])
    program.check([program.map("%r = arith.truncf %a : f64 to bf16", wanted, x)], target)


@pytest.mark.parametrize(("numerics", "left"), [("strict", 0.0), ("default", 1.0)])
def test_only_strict_rounds_between_steps(target, numerics, left):
    program, bf16 = Program(), DTYPES["bf16"]
    small, large = (program.argument(np.full(19, n, bf16)) for n in (1, 1024))
    total = program.apply("arith.addf", large.data, small, large)
    difference = program.apply("arith.subf", np.full(19, left, bf16), total, large)
    program.check([difference], target, numerics=numerics)


def test_a_value_equals_its_stored_copy(target):
    program, bf16 = Program(), DTYPES["bf16"]
    x = program.argument(np.random.default_rng(0).normal(size=(24, 16)).astype(bf16))
    square = program.apply("arith.mulf", x.data * x.data, x, x)
    top = program.reduce("arith.maximumf", "0xFF80", square.data.max(0), square, [0])
    hits = program.map("%r = arith.cmpf oeq, %a, %b : bf16", square.data == top.data, square, top)
    program.check([hits], target)


def test_comparisons_and_extremes_treat_nan_as_arith_says(target):
    program = Program()
    a = program.argument(np.array(SPECIAL, np.float32)[:, None])
    b = program.argument(np.array(SPECIAL, np.float32))
    x, y = a.data, b.data
    unordered = np.isnan(x) | np.isnan(y)
    relations = {"eq": x == y, "ne": (x < y) | (x > y), "lt": x < y, "ge": x >= y}
    wanted = {"ord": ~unordered, "uno": unordered}
    for name, holds in relations.items():
        wanted |= {f"o{name}": holds, f"u{name}": holds | unordered}
    results = [
        program.map(f"%r = arith.cmpf {p}, %a, %b : f32", w, a, b) for p, w in wanted.items()
    ]
    extremes = {"maximumf": np.maximum, "minimumf": np.minimum, "maxnumf": np.fmax}
    results += [program.apply(f"arith.{op}", f(x, y), a, b) for op, f in extremes.items()]
    program.check(results, target)


@pytest.mark.parametrize("type", ["f32", "f64"])
@pytest.mark.parametrize(("op", "winner"), [("maximumf", 0.0), ("minimumf", -0.0)])
def test_extremes_put_minus_zero_below_zero(target, type, op, winner):
    program, length = Program(), 128
    data = np.where(np.eye(length + 1, length, dtype=bool), winner, -winner).astype(DTYPES[type])
    won = np.signbit(data) == np.signbit(winner)
    x, flipped = program.argument(data), program.argument(-data)
    winners = np.full_like(data, winner)
    results = [
        program.apply(f"arith.{op}", winners, *pair) for pair in ((x, flipped), (flipped, x))
    ]
    for constant, wanted in ((winner, winners), (-winner, data)):
        body = f"%c = arith.constant {constant} : {type}\n%r = arith.{op} %a, %c : {type}"
        results.append(program.map(body, wanted, x))
    for axis in (0, 1):
        wanted = np.where(won.any(axis), winner, -winner).astype(data.dtype)
        results.append(program.reduce(f"arith.{op}", -winner, wanted, x, [axis]))
    for found, result in zip(program.run(results, target), results, strict=True):
        assert found.tobytes() == result.data.tobytes()


@pytest.mark.parametrize("dtype", [np.int8, np.int64])
def test_integer_operations_never_trap(target, dtype):
    limits, program = np.iinfo(dtype), Program()
    values = np.array([limits.min, -7, -2, -1, 0, 1, 2, 3, 7, 70, limits.max], dtype)
    a, b = program.argument(values[:, None]), program.argument(values)
    modulus = 1 << limits.bits

    def table(function):
        rows = [[function(int(x), int(y)) % modulus for y in values] for x in values]
        return np.array(rows, f"u{limits.bits // 8}").view(dtype)

    def toward_zero(x, y):
        return abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)

    operations = {
        "arith.divsi": lambda x, y: toward_zero(x, y or 1),
        "arith.remsi": lambda x, y: x - toward_zero(x, y or 1) * (y or 1),
        "arith.floordivsi": lambda x, y: x // (y or 1),
        "arith.ceildivsi": lambda x, y: -(-x // (y or 1)),
        "arith.divui": lambda x, y: x % modulus // (y % modulus or 1),
        "arith.muli": lambda x, y: x * y,
        "arith.minui": lambda x, y: min(x % modulus, y % modulus),
        "arith.shli": lambda x, y: x << y if 0 <= y < limits.bits else 0,
        "arith.shrsi": lambda x, y: x >> min(y % modulus, limits.bits),
    }
    results = [program.apply(op, table(function), a, b) for op, function in operations.items()]
    counts = {
        "math.ctpop": lambda _, y: (y % modulus).bit_count(),
        "math.ctlz": lambda _, y: limits.bits - (y % modulus).bit_length(),
        "math.absi": lambda _, y: abs(y),
    }
    results += [program.apply(op, table(function)[0], b) for op, function in counts.items()]
    program.check(results, target)


def test_complex_numbers(target):
    random, program = np.random.default_rng(0), Program()
    a, b = (program.argument(random.normal(size=(5, 38)).astype("f").view("F")) for _ in "ab")
    product = program.apply("complex.mul", a.data * b.data, a, b)
    results = [
        program.reduce("complex.add", "[0.0 : f32, 0.0 : f32]", product.data.sum(1), product, [1]),
        program.apply("complex.div", a.data / b.data, a, b),
        program.apply("complex.conj", a.data.conj(), a),
        program.apply("complex.exp", np.exp(a.data), a),
        program.apply("complex.abs", np.abs(a.data), a),
    ]
    program.check(results, target, rtol=1e-5)
