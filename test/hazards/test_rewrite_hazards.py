"""Wrong or failed rewrites that other compilers have shipped, each with the right value."""

import ml_dtypes
import numpy as np
import pytest
from hazard_programs import GELU_ERF, RELU, Program

import mublaslt_mlir as ml
from mublaslt_mlir.probe.problem import DTYPES

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
ADD = "%r = arith.addf %x, %y : T"


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def floats(values):
    return np.array(values, np.float32)


def times(number):
    return f"%k = arith.constant {number} : T \n %r = arith.mulf %x, %k : T"


@pytest.fixture(params=["host", "musa-sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def p(request):
    return Program(request.param)


def test_the_indexing_map_decides_the_bias_axis_not_the_size(p):
    product = p.matmul(0 * ones(2, 2), 0 * ones(2, 2))
    assert p.run(p.map(ADD, product, (floats([1, 2]), "d0"))).tolist() == [[1, 1], [2, 2]]


def test_a_scale_after_the_bias_scales_the_bias_too(p):
    biased = p.map(ADD, p.matmul(ones(2, 2), ones(2, 2)), (floats([4, 4]), "d1"))
    assert (p.run(p.map(times(0.5), biased)) == 3).all()


def test_a_negative_scale_stays_after_relu(p):
    activated = p.map(RELU, p.matmul(ones(2, 2), ones(2, 2)))
    assert (p.run(p.map(times(-1.0), activated)) == -2).all()


def test_alpha_and_beta_survive_a_following_relu(p):
    product = p.map(times(0.5), p.matmul(ones(2, 3), ones(3, 2)))
    total = p.map(ADD, product, (p.map(times(0.5), ones(2)), "d1"))
    assert (p.run(p.map(RELU, total)) == 2).all()
    assert "alpha" in p.absorbed


def test_erf_gelu_is_never_computed_by_the_tanh_form(p):
    result = p.run(p.map(GELU_ERF, p.matmul(floats([[-2.7]]), ones(1, 1))))
    assert result.item() == pytest.approx(-0.0093608, abs=2e-6)


def test_tanh_gelu_is_never_computed_by_the_erf_form(p):
    body = """
      %half = arith.constant 0.5 : T
      %one = arith.constant 1.0 : T
      %cubic = arith.constant 0.044715 : T
      %root = arith.constant 0.7978845608 : T
      %x2 = arith.mulf %x, %x : T
      %x3 = arith.mulf %x2, %x : T
      %small = arith.mulf %x3, %cubic : T
      %sum = arith.addf %x, %small : T
      %inner = arith.mulf %sum, %root : T
      %tanh = math.tanh %inner : T
      %gate = arith.addf %tanh, %one : T
      %halved = arith.mulf %x, %half : T
      %r = arith.mulf %halved, %gate : T"""
    result = p.run(p.map(body, p.matmul(floats([[-2.7]]), ones(1, 1))))
    assert result.item() == pytest.approx(-0.0088876, abs=3e-5)


@pytest.mark.parametrize("size", [1, 23, 256])
@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
def test_maximumf_keeps_nan(p, element, size):
    a = np.full((size, size), np.nan, DTYPES[element])
    product = p.matmul(a, np.ones_like(a))
    assert np.isnan(p.run(p.cast(p.map(RELU, product), element)).astype(np.float32)).all()


def test_maxnumf_turns_nan_into_zero(p):
    body = RELU.replace("maximumf", "maxnumf")
    assert p.run(p.map(body, p.matmul(floats([[np.nan]]), ones(1, 1)))) == 0
    assert "relu" not in p.absorbed


def test_a_plain_product_ignores_what_its_buffer_held(p):
    product = p.matmul(ones(1, 4), ones(4, 4), over=np.nan * ones(1, 4))
    assert (p.run(product) == 4).all()


@pytest.mark.parametrize("axes", ["d0, d1", "d1"])
def test_zero_times_c_keeps_its_nan(p, axes):
    c = np.nan * (ones(4) if axes == "d1" else ones(3, 4))
    total = p.map(ADD, p.matmul(ones(3, 4), ones(4, 4)), (p.map(times(0.0), c), axes))
    assert np.isnan(p.run(total)).all()


def test_a_factor_that_is_zero_at_run_time_keeps_nan_too(p):
    scale, zero = "%r = arith.mulf %x, %y : T", (floats(0), "")
    c, a = ones(3, 4), ones(3, 2)
    c[0, 0] = a[2, 0] = np.nan
    total = p.map(ADD, p.map(scale, p.matmul(a, ones(2, 4)), zero), p.map(scale, c, zero))
    np.testing.assert_array_equal(p.run(total), 0 * (a @ ones(2, 4)) + 0 * c)


def test_a_scale_is_not_absorbed_past_a_second_user(p):
    product = p.matmul(ones(2, 3), ones(3, 4))
    plain, doubled = p.run(product, p.map(times(2.0), product))
    assert (plain == 3).all() and (doubled == 6).all()
    assert p.report[0].reason == "second_user"
    assert "return" in f"{p.report[0].stopped_at} {p.report[0].detail}"


def test_a_pre_activation_that_escapes_is_not_activated(p):
    body = "%k = arith.constant 5.0 : T \n %r = arith.subf %x, %k : T"
    shifted = p.map(body, p.matmul(ones(2, 3), ones(3, 4)))
    before, after = p.run(shifted, p.map(RELU, shifted))
    assert (before == -2).all() and (after == 0).all()


def test_a_full_addend_with_a_unit_batch_is_no_bias(p):
    addend = np.arange(8, dtype=np.float32).reshape(1, 2, 4)
    product = p.contract("d0, d1, d3", "d3, d2", "d0, d1, d2", ones(1, 2, 3), ones(3, 4))
    np.testing.assert_array_equal(p.run(p.map(ADD, product, addend)), addend + 3)


def test_a_scalar_after_a_matrix_vector_product_is_no_short_bias(p):
    product = p.contract("d0, d1", "d1", "d0", ones(4, 3), ones(3))
    followed_by_others = floats([10, 20, 30, 40])[:1]
    assert p.run(p.map(ADD, product, (followed_by_others, "0"))).tolist() == [13] * 4


def test_an_f32_addend_of_a_bf16_product_is_never_narrowed(p):
    product = p.matmul(ones(2, 3, dtype=BF16), ones(3, 4, dtype=BF16), element="bf16")
    result = p.run(p.map(ADD, p.cast(product, "f32"), ones(2, 4) + 2.0**-20))
    assert result.dtype == np.float32 and (result == np.float32(4 + 2.0**-20)).all()


@pytest.mark.parametrize("accumulator", ["f32", "bf16"])
def test_bf16_sums_do_not_stick_at_256(p, accumulator):
    product = p.matmul(ones(1, 512, dtype=BF16), ones(512, 1, dtype=BF16), element=accumulator)
    assert p.run(p.cast(product, "bf16")).item() == 512
    assert p.report[0].lowered
    assert p.target != "host" or p.counters["kernel_launches"] == 0


@pytest.mark.parametrize("wide", ["f32", "bf16"])
def test_a_scaled_fp8_layer_is_one_call_or_says_why_not(p, wide):
    random = np.random.default_rng(0)
    x, w = (random.integers(-2, 3, shape).astype(E4M3) for shape in ((32, 64), (128, 64)))
    scale = "%r = arith.mulf %x, %y : T"

    def number(value):
        return np.array(value, BF16 if wide == "bf16" else np.float32), ""

    a, b = (p.map(scale, p.cast(z, wide), number(s)) for z, s in ((x, 0.5), (w, 4)))
    product = p.contract("d0, d2", "d1, d2", "d0, d1", a, b, element=wide)
    clamp = """
      %low = arith.constant -448.0 : T
      %high = arith.constant 448.0 : T
      %above = arith.maximumf %x, %low : T
      %r = arith.minimumf %above, %high : T"""
    clamped = p.map(clamp, p.map(scale, p.map(RELU, product), number(8)))
    expected = np.clip(16 * x.astype(np.float32) @ w.astype(np.float32).T, 0, 448).astype(E4M3)
    np.testing.assert_array_equal(p.run(p.cast(clamped, "f8E4M3FN")), expected)
    (record,) = p.report
    # Kernels may widen bf16 scales, since the library takes f32 ones.
    one_call = {"scale_a", "scale_b", "relu", "scale_d", "cast_d"} <= record.absorbed
    assert p.counters["gemm_calls"] == 1
    assert not one_call or p.counters["kernel_launches"] <= 3 * (wide == "bf16")
    assert one_call or (p.target != "host" and (record.reason or record.workarounds))


def test_amax_of_a_wide_result_from_fp8(p):
    a = ones(16, 16, dtype=E4M3)
    result = p.cast(p.contract("d0, d2", "d1, d2", "d0, d1", a, -a), "bf16")
    values, largest = p.run(result, p.amax(p.cast(result, "f32")))
    assert (values == -16).all() and largest == 16


def test_f32_is_not_rounded_to_tf32(p):
    product = p.matmul(ones(128, 128) + 2.0**-12, np.eye(128, dtype=np.float32))
    assert (p.run(product) == 1.000244140625).all()


def test_an_empty_sum_still_gets_its_epilogue(p):
    product = p.matmul(ones(2, 0), ones(0, 3), over=np.nan * ones(2, 3))
    result = p.run(p.map(RELU, p.map(ADD, product, (floats([-1, 0, 2]), "d1"))))
    assert result.tolist() == [[0, 0, 2]] * 2


def test_a_second_product_with_a_k_of_one_is_no_epilogue_of_the_first(p):
    step = "linalg.matmul ins(%a, %b : memref<2x1xf32>, memref<1x3xf32>) outs(%d : memref<2x3xf32>)"
    source = f"""
    func.func @main(%a: memref<2x1xf32>, %b: memref<1x3xf32>) -> memref<2x3xf32> {{
      %zero = arith.constant 0.0 : f32
      %d = memref.alloc() : memref<2x3xf32>
      linalg.fill ins(%zero : f32) outs(%d : memref<2x3xf32>)
      {step}
      {step}
      return %d : memref<2x3xf32>
    }}"""
    function = ml.compile(source, p.target)
    assert function(floats([[1], [2]]), floats([[1, 2, 3]])).tolist() == [[2, 4, 6], [4, 8, 12]]
    assert [record.lowered for record in function.report] == [True, True]


@pytest.mark.filterwarnings("error")
def test_a_memref_argument_may_go_to_an_op_that_gives_another_memref():
    m = "memref<4xf32>"
    source = f"""func.func @f(%a: {m}) -> {m} {{
      %copy = bufferization.clone %a : {m} to {m}
      return %copy : {m}
    }}"""
    a = np.arange(4, dtype=np.float32)
    np.testing.assert_array_equal(ml.compile(source)(a), a)


def test_a_slice_whose_reach_overflows_is_refused():
    source = f"""func.func @f(%a: tensor<10xf32>, %i: index) -> tensor<5xf32> {{
      %part = tensor.extract_slice %a[%i] [5] [{2**62}] : tensor<10xf32> to tensor<5xf32>
      return %part : tensor<5xf32>
    }}"""
    with pytest.raises(ml.CompileError, match=r":2:\d+: a size or an offset, \d+, does not fit"):
        ml.compile(source)


def test_a_contraction_on_memrefs_that_has_a_result_is_refused():
    source = """func.func @f(%a: T, %d: T) -> T {
      %r = linalg.contract indexing_maps = [affine_map<(i, j, k) -> (i, k)>,
          affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>]
          ins(%a, %a : T, T) outs(%d : T) -> T
      return %r : T
    }"""
    with pytest.raises(ml.CompileError, match="on memrefs must have no result"):
        ml.compile(source.replace("T", "memref<4x4xf32>"))
