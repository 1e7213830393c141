"""Products that the compiler emulates are as accurate as native ones, whatever the data."""

import dataclasses
import functools

import numpy as np
import pytest

import mublaslt_mlir as ml
from mublaslt_passes.target import profiles, targets

BF16X9 = "kind = bf16x9, strategy = eager"
DYNAMIC = "kind = fixed_point, strategy = eager"
H100_LIKE = {"f32": 5e13, "f64": 6e13, "bf16": 7e14, "i8": 1.4e15, "bytes": 3e12}

rng = np.random.default_rng(0)


@pytest.fixture(scope="module")
def device(tmp_path_factory):
    """Gives the keywords that compile for a target whose library has no emulation."""

    @functools.cache
    def keywords(target, without=(), speeds=()):
        built_in = targets.capabilities(target)
        signatures = {
            signature: dataclasses.replace(support, features=support.features - {"emulation"})
            for signature, support in built_in.signatures.items()
            if signature.a not in without
        }
        lacking = dataclasses.replace(built_in, signatures=signatures, speeds=dict(speeds))
        path = tmp_path_factory.mktemp("profile") / "device.json"
        path.write_text(profiles.to_json(lacking))
        return {"target": target, "profile": path}

    return keywords


@pytest.fixture(params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def fast_target(request):
    return request.param


def product(element, emulation, shapes=("?x?", "?x?", "?x?"), attributes=""):
    """A function of A, B and D's destination. For f64 it also returns the bits that were kept."""
    a, b, d = (f"tensor<{shape}x{element}>" for shape in shapes)
    reports = element == "f64"
    return f"""
    func.func @main(%a: {a}, %b: {b}, %d: {d}) -> ({d}{", tensor<i32>" * reports}) {{
      %bits = tensor.empty() : tensor<i32>
      %r:{1 + reports} = mublaslt.matmul ins(%a, %b : {a}, {b}) outs(%d : {d})
          {"mantissa_bits(%bits : tensor<i32>)" * reports}
          {{{attributes} emulation = #mublaslt.emulation<{emulation}>}}
          -> {d}{", tensor<i32>" * reports}
      return %r#0{", %r#1" * reports} : {d}{", tensor<i32>" * reports}
    }}"""


def run(compiled, a, b):
    return compiled(a, b, np.empty((len(a), b.shape[1]), a.dtype))


def error(found, a, b):
    """The largest error, relative to |A| @ |B| as a native product's is."""
    a, b = a.astype(np.longdouble), b.astype(np.longdouble)
    return float((np.abs(found - a @ b) / (np.abs(a) @ np.abs(b))).max())


def badly_scaled(m, n, k, spread):
    """The large elements of A meet the small ones of B, and rows differ by 2^200."""
    inner = 2.0 ** rng.integers(-spread, spread + 1, k)
    a = rng.standard_normal((m, k)) * inner * 2.0 ** rng.integers(-100, 100, (m, 1))
    b = rng.standard_normal((k, n)) / inner[:, None] * 2.0 ** rng.integers(-100, 100, n)
    return a, b


def test_f32_is_as_accurate_as_native(device, fast_target):
    compiled = ml.compile(product("f32", BF16X9), **device(fast_target))
    for m, n, k in [(5, 11, 7), (16, 16, 16), (9, 10, 2500)]:
        a, b = (rng.standard_normal(shape).astype(np.float32) for shape in ((m, k), (k, n)))
        before = compiled.counters()["gemm_calls"]
        assert error(run(compiled, a, b), a, b) < 2 * np.finfo(np.float32).eps
        assert compiled.counters()["gemm_calls"] - before == 2 + -(-k // 1024)


@pytest.mark.parametrize("without", [(), ("i8",), ("i8", "bf16", "f64")], ids=["i8", "bf16", "f16"])
def test_dynamic_f64_is_as_accurate_as_native(without, device, fast_target):
    compiled = ml.compile(product("f64", DYNAMIC), **device(fast_target, without))
    kept = []
    for spread, k in [(0, 7), (6, 2500), (16, 40), (200, 40)]:
        a, b = badly_scaled(5, 11, k, spread)
        found, bits = run(compiled, a, b)
        assert error(found, a, b) <= max(error(a @ b, a, b), np.finfo(np.float64).eps) * (
            1 + (bits < 0) * 3
        )
        kept.append(int(bits))
    assert 53 < kept[0] < kept[1] < kept[2]
    assert kept[3] == -1  # Too many bits: native.


def test_an_f64_program_runs_on_musa_sim_with_its_cautious_profile(device):
    compiled = ml.compile(product("f64", DYNAMIC), **device("musa-sim"))
    a, b = badly_scaled(12, 9, 300, 10)
    found, bits = run(compiled, a, b)
    assert bits > 53
    assert error(found, a, b) <= np.finfo(np.float64).eps


def test_the_error_falls_as_the_bits_rise(device, fast_target):
    a, b = rng.standard_normal((5, 64)), rng.standard_normal((64, 11))
    for bits in (13, 27, 41):
        emulation = f"{DYNAMIC}, mantissa_control = fixed, max_mantissa_bits = {bits}"
        found, kept = run(ml.compile(product("f64", emulation), **device(fast_target)), a, b)
        assert kept == bits
        assert 2.0 ** -(bits + 4) < error(found, a, b) < 2.0 ** -(bits - 5)


@pytest.mark.parametrize(("dtype", "emulation"), [(np.float32, BF16X9), (np.float64, DYNAMIC)])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_special_values_survive(dtype, emulation, device, fast_target):
    limits = np.finfo(dtype)
    compiled = ml.compile(product(f"f{limits.bits}", emulation), **device(fast_target))
    for special in (np.nan, np.inf, -np.inf, limits.max, limits.smallest_subnormal * 1235, 0):
        a, b = np.zeros((2, 3), dtype), np.array([[1, -1], [3, 5], [0, 2]], dtype)
        a[0, 0], a[1] = special, 1
        found = run(compiled, a, b)
        np.testing.assert_array_equal(found[0] if dtype is np.float64 else found, a @ b)
    for m, n, k in [(0, 3, 4), (2, 3, 0)]:
        found = run(compiled, np.ones((m, k), dtype), np.ones((k, n), dtype))
        np.testing.assert_array_equal(found[0] if dtype is np.float64 else found, np.zeros((m, n)))


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize(("element", "emulation"), [("f32", BF16X9), ("f64", DYNAMIC)])
def test_batches_layouts_and_epilogues(kind, element, emulation, device, fast_target):
    a, b, bias, d = (f"{kind}<{shape}x{element}>" for shape in ("5x3x7", "1x11x7", "11", "3x5x11"))
    op = f"""mublaslt.matmul ins(%a, %b : {a}, {b}) c(%d : {d}) bias(%bias : {bias}) outs(%d : {d})
        {{permute_a = array<i64: 1, 0, 2>, transpose_b, alpha = 0.5, beta = 2.0,
          epilogue = #mublaslt.epilogue<bias, relu>,
          emulation = #mublaslt.emulation<{emulation}>}}"""
    body = f"%r = {op} -> {d}\nreturn %r : {d}" if kind == "tensor" else f"{op}\nreturn %d : {d}"
    source = f"func.func @main(%a: {a}, %b: {b}, %bias: {bias}, %d: {d}) -> {d} {{ {body} }}"
    dtype = np.dtype(f"float{element[1:]}")
    shapes = (5, 3, 7), (1, 11, 7), 11, (3, 5, 11)
    x, w, v, c = arrays = [rng.standard_normal(shape).astype(dtype) for shape in shapes]
    compiled = ml.compile(source, **device(fast_target))
    expected = np.maximum(0.5 * x.transpose(1, 0, 2) @ w[0].T + 2 * c + v, 0)
    np.testing.assert_allclose(compiled(*arrays), expected, rtol=0, atol=16 * np.finfo(dtype).eps)
    assert compiled.counters()["gemm_calls"] >= 3


def test_performant_emulates_only_where_the_speeds_say_that_it_pays(device):
    # With these speeds the break-even size is about 100 cubed.
    slow = (("f32", 2.5e9), ("bf16", 3.5e10), ("bytes", 1e11))
    source = product("f32", "kind = bf16x9, strategy = performant")
    compiled = ml.compile(source, **device("host", speeds=slow))
    for size, calls in [(8, 1), (256, 3)]:
        a, before = np.ones((size, size), np.float32), compiled.counters()["gemm_calls"]
        assert (run(compiled, a, a) == size).all()
        assert compiled.counters()["gemm_calls"] - before == calls


@pytest.mark.parametrize("speeds", [(), tuple(H100_LIKE.items())], ids=["unknown", "fast-f64"])
def test_performant_stays_native_where_it_cannot_pay(speeds, device):
    source = product("f64", "kind = fixed_point, strategy = performant")
    compiled = ml.compile(source, **device("host", speeds=speeds))
    found, bits = run(compiled, np.ones((4, 3)), np.ones((3, 2)))
    assert (found == 3).all()
    assert bits == -1
    assert compiled.counters()["gemm_calls"] == 1
