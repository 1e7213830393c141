"""`matmul` and `Matmul`."""

import dataclasses
import math

import ml_dtypes
import numpy as np
import pytest

import mublaslt_mlir as ml
from mublaslt_mlir.direct import specialization


def integers(*shapes, dtype=np.float32):
    random = np.random.default_rng(0)
    return [random.integers(-4, 5, shape).astype(dtype) for shape in shapes]


def gelu(x):
    return 0.5 * x * (1 + np.vectorize(math.erf)(x / math.sqrt(2)))


@pytest.mark.parametrize(
    "shapes",
    [
        [(5, 7), (7, 11)],
        [(8, 8), (8, 8)],
        [(5, 0), (0, 11)],
        [(3, 5, 7), (7, 11)],
        [(2, 1, 5, 7), (3, 7, 11)],
        [(7,), (3, 7, 11)],
        [(5, 7), (7,)],
        [(7,), (7,)],
    ],
    ids=str,
)
def test_shapes_are_numpys(target, shapes):
    a, b = integers(*shapes)
    [c] = integers((a @ b).shape)
    np.testing.assert_array_equal(ml.matmul(a, b, c, target=target), a @ b + c, strict=True)


@pytest.mark.parametrize(("m", "n", "k"), [(5, 11, 7), (8, 8, 8)])
def test_the_whole_formula(target, m, n, k):
    a, b, c, bias = integers((k, m), (n, k), (m, n), (n,))
    options = {"transpose_a": True, "transpose_b": True, "epilogue": "gelu_erf", "target": target}
    result = ml.matmul(a, b, c, bias=bias, alpha=0.125, beta=-0.5, **options)
    np.testing.assert_allclose(result, gelu(0.125 * a.T @ b.T - 0.5 * c + bias), atol=1e-5)


def test_c_broadcasts_and_alpha_may_differ_by_column(target):
    a, b, c, alpha = integers((8, 8), (8, 8), (8, 1), (8,))
    np.testing.assert_array_equal(ml.matmul(a, b, c, alpha=alpha, target=target), a @ b * alpha + c)


def test_complex_and_integer_products():
    x, y = integers((2, 7, 5), (2, 7, 11))
    a, b = x[0] + 1j * x[1], y[0] + 1j * y[1]
    np.testing.assert_array_equal(ml.matmul(a, b, conjugate_a=True, alpha=2j), 2j * a.conj().T @ b)
    full = np.full((16, 256), 127, np.int8)
    np.testing.assert_array_equal(
        ml.matmul(full, full.T), np.full((16, 16), 127 * 127 * 256, np.int32), strict=True
    )


def test_fp8_scales_and_amax(target):
    a, b = integers((16, 32), (48, 32), dtype=ml_dtypes.float8_e4m3fn)
    product = a.astype(np.float32) @ b.astype(np.float32).T
    options = {"transpose_b": True, "dtype": np.float32, "target": target}
    result, amax = ml.matmul(a, b, scale_a=0.5, scale_b=4, amax=True, **options)
    np.testing.assert_array_equal(result, 2 * product)
    assert amax == abs(2 * product).max()
    rows, columns = integers((16,), (48,))
    result = ml.matmul(a, b, scale_a=rows, scale_b=columns, **options)
    np.testing.assert_array_equal(result, rows[:, None] * product * columns)


def test_a_backward_epilogue_takes_the_forward_aux(target):
    x, w, bias, gradient, v = integers((5, 7), (7, 16), (16,), (5, 3), (3, 16))
    y, mask = ml.matmul(x, w, bias=bias, epilogue="relu", aux=True, target=target)
    np.testing.assert_array_equal(y, np.maximum(x @ w + bias, 0))
    dx, db = ml.matmul(gradient, v, epilogue="drelu", aux_in=mask, bias_grad="d", target=target)
    np.testing.assert_array_equal(dx, gradient @ v * (y > 0))
    np.testing.assert_array_equal(db, dx.sum(0))


def test_emulation():
    a, b = np.random.default_rng(0).standard_normal((2, 16, 16))
    coarse = ml.Emulation("fixed_point", "eager", "fixed", max_mantissa_bits=15)
    assert 1e-7 < abs(ml.matmul(a, b, emulation=coarse) - a @ b).max() < 1e-2


def test_torch_tensors_give_tensors():
    torch = pytest.importorskip("torch")
    a, b = (torch.from_numpy(array).bfloat16() for array in integers((5, 7), (7,)))
    assert torch.equal(ml.matmul(a, b, dtype=torch.float32), (a @ b).float())


def test_new_sizes_and_factors_need_no_compile():
    specialization.shared_function.cache_clear()
    for size in range(22, 26):
        a, b = integers((size, size + 1), (size + 1, size + 2))
        np.testing.assert_array_equal(ml.matmul(a, b, alpha=size), size * a @ b)
    assert specialization.shared_function.cache_info().misses == 1


def test_repeated_calls_read_their_own_operands():
    a, b, c = integers((8, 8), (8, 8), (8, 8))
    swapped = a.astype(a.dtype.newbyteorder())
    product = ml.Matmul(swapped, b)
    for factor in (2, 3):
        np.testing.assert_array_equal(ml.matmul(a, b, alpha=factor), factor * a @ b)
        np.testing.assert_array_equal(ml.matmul(a, b, c, beta=factor), a @ b + factor * c)
        np.testing.assert_array_equal(
            ml.matmul(b, a, transpose_a=factor == 2), b.T @ a if factor == 2 else b @ a
        )
        np.testing.assert_array_equal(ml.matmul(a[0], b), a[0] @ b, strict=True)
        np.testing.assert_array_equal(product.execute(), swapped @ b)
        a += 1
        swapped += 1


@pytest.mark.parametrize(
    ("matrices", "alpha", "beta"),
    [("f4", "f8", "f8"), ("f8", "f4", "f4"), ("f4", "bfloat16", "f4"), ("f2", "f2", "f4")],
)
def test_factors_may_be_arrays_of_any_float_type(target, matrices, alpha, beta):
    a, b, c = (x.astype(matrices) for x in integers((5, 7), (7, 11), (5, 11)))
    alpha = np.arange(11).astype(getattr(ml_dtypes, alpha, alpha))
    found = ml.matmul(a, b, c, alpha=alpha, beta=np.array(-2, beta), target=target)
    assert found.dtype == a.dtype
    np.testing.assert_array_equal(found, alpha.astype("f8") * (a @ b) - 2 * c)


def test_every_planned_algorithm_can_be_selected(target):
    a, b, bias, other = integers((64, 32), (32, 48), (48,), (64, 32))
    product = ml.Matmul(a, b, bias=bias, target=target)
    assert product.plan()
    for index in reversed(range(len(product.plan()))):
        product.select(index)
        np.testing.assert_array_equal(product.execute(a=other, blocking=True), other @ b + bias)
        assert product.selected == index
    np.testing.assert_array_equal(product.execute(), a @ b + bias)
    with pytest.raises(ml.ArgumentError, match="no algorithm 99"):
        product.select(99)
    with pytest.raises(ml.ArgumentError, match="planned as tensor<64x32xf32>"):
        product.execute(a=a[:5])
    with pytest.raises(ml.ArgumentError, match="no operand c"):
        product.execute(c=a)


def test_autotuning_times_candidates_and_changes_no_operand(target):
    a, b, c = integers((72, 40), (40, 56), (72, 56))
    expected, product = a @ b + c, ml.Matmul(a, b, c, target=target)
    assert all(algorithm.time_us is None for algorithm in product.plan())
    algorithms = product.autotune()
    assert algorithms[product.selected].time_us > 0
    np.testing.assert_array_equal(product.execute(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transpose_b": True}, "a gives 7 columns, but b gives 11 rows"),
        ({"bias": np.ones(5, np.float32)}, r"bias has the shape \(5,\), but must fit \(11,\)"),
        ({"c": np.ones((11, 5), np.float32)}, "c has the shape"),
        ({"c": 1.0}, "c is a number"),
        ({"beta": 2}, "there is no c"),
        ({"alpha": 1j}, "no value of f32"),
        ({"epilogue": "gelu"}, "gelu_erf, gelu_tanh"),
        ({"epilogue": "drelu"}, "aux_in"),
        ({"dtype": "text"}, "dtype is 'text'"),
        ({"bias": np.ones(11)}, "^the operands do not fit: matmul: .* bias has element type 'f64'"),
        ({"stream": 0}, "a stream needs"),
        ({"target": "tpu"}, "tpu"),
        ({"activation": "relu"}, "no option activation"),
    ],
)
def test_a_bad_request_is_named(options, message):
    with pytest.raises(ml.Error, match=message):
        ml.matmul(*integers((5, 7), (7, 11)), **options)


def test_a_product_is_compiled_with_its_own_devices_profile(monkeypatch):
    asked = []
    monkeypatch.setattr(
        specialization, "device_profile", lambda *place: asked.append(place) or "none"
    )
    planned = ml.Matmul(*integers((2, 3), (3, 4)), target="cuda")._specialization
    with pytest.raises(ml.CompileError, match="cannot read the profile none"):
        specialization.new_function(dataclasses.replace(planned, device=3))
    assert asked == [("cuda", 3)]
