"""Triangular solves, and symmetric and diagonal products, against SciPy's BLAS."""

import itertools

import numpy as np
import pytest
from scipy.linalg import blas

import mublaslt_mlir as ml

# The order of A, and B's other size. A solve has blocks of 8 rows, in panels of 128.
SIZES = [(0, 3), (3, 0), (1, 1), (5, 11), (8, 8), (37, 1), (128, 19), (267, 35)]
ELEMENTS = {np.float32: "f32", np.float64: "f64"}

each_dtype = pytest.mark.parametrize("dtype", ELEMENTS)
on_host_and_cuda = pytest.mark.parametrize(
    "place", ["host", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def each_choice(*names):
    choices = [
        dict(zip(names, values, strict=True))
        for values in itertools.product([False, True], repeat=len(names))
    ]
    return pytest.mark.parametrize(
        "flags", choices, ids=lambda flags: "-".join(filter(flags.get, flags)) or "plain"
    )


def operands(n, other, dtype, right=False, upper=False, unit_diagonal=False, transpose=False):
    """A well-conditioned A with NaN wherever it has no say, and B and C."""
    random = np.random.default_rng(n)
    a = random.standard_normal((n, n)) / (2 * max(n, 1) ** 0.5)
    np.fill_diagonal(a, np.nan if unit_diagonal else random.choice([-2, -1.25, 1.5, 3], n))
    a[np.tril_indices(n, -1) if upper else np.triu_indices(n, 1)] = np.nan
    b, c = random.standard_normal((2, other, n) if right else (2, n, other))
    return a.astype(dtype), b.astype(dtype), c.astype(dtype)


def trsm(a, b, alpha=1, right=False, upper=False, transpose=False, unit_diagonal=False):
    options = {"side": right, "lower": not upper, "trans_a": transpose, "diag": unit_diagonal}
    return blas.dtrsm(alpha, a, b, **options) if b.size else b


def symm(a, b, c, alpha=1, beta=1, right=False, upper=False):
    return blas.dsymm(alpha, a, b, beta, c, side=right, lower=not upper) if b.size else b


def assert_close(found, expected, dtype):
    assert (found.shape, found.dtype) == (expected.shape, dtype)
    tolerance = 32 * np.finfo(dtype).eps * np.abs(expected).max(initial=0)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance, equal_nan=False)


@on_host_and_cuda
@each_dtype
@each_choice("right", "upper", "transpose", "unit_diagonal")
def test_triangular_solve(place, dtype, flags):
    for sizes in SIZES:
        a, b, _ = operands(*sizes, dtype, **flags)
        found = ml.triangular_solve(a, b, alpha=-1.5, target=place, **flags)
        assert_close(found, trsm(a, b, -1.5, **flags), dtype)


@on_host_and_cuda
@each_dtype
@each_choice("right", "upper")
def test_symmetric_multiply(place, dtype, flags):
    for sizes in SIZES:
        a, b, c = operands(*sizes, dtype, **flags)
        found = ml.symmetric_multiply(a, b, c, alpha=-1.5, beta=0.25, target=place, **flags)
        assert_close(found, symm(a, b, c, -1.5, 0.25, **flags), dtype)


@on_host_and_cuda
@each_dtype
@each_choice("right")
def test_diagonal_multiply(place, dtype, flags):
    for sizes in SIZES:
        a, b, _ = operands(*sizes, dtype, **flags)
        expected = b * a.diagonal() if flags["right"] else b * a.diagonal()[:, None]
        found = ml.diagonal_multiply(a.diagonal(), b, target=place, **flags)
        np.testing.assert_array_equal(found, expected, strict=True)


@each_dtype
@pytest.mark.parametrize("place", ["musa", "musa-sim"])
def test_the_musa_targets(place, dtype, request):
    if place == "musa":
        request.getfixturevalue("musa")
    flags = {"right": dtype is np.float64, "upper": True}
    for sizes in [(0, 3), (3, 0), (5, 11), (139, 3)]:
        a, b, c = operands(*sizes, dtype, **flags)
        assert_close(ml.triangular_solve(a, b, target=place, **flags), trsm(a, b, **flags), dtype)
        found = ml.symmetric_multiply(a, b, c, target=place, **flags)
        assert_close(found, symm(a, b, c, **flags), dtype)


def test_an_ill_conditioned_solve_has_a_small_residual():
    random = np.random.default_rng(0)
    a, x = np.tril(random.standard_normal((150, 150))), random.standard_normal((150, 5))
    b = a @ x
    found = ml.triangular_solve(a, b)
    assert np.linalg.cond(a) > 1e15
    assert np.all(np.abs(a @ found - b) <= 32 * np.finfo(float).eps * (np.abs(a) @ np.abs(found)))


def test_a_zero_pivot_spoils_only_the_rows_from_its_own():
    a, b, _ = operands(21, 3, np.float64)
    a[11, 11] = 0
    found = ml.triangular_solve(a, b)
    assert_close(found[:11], trsm(a[:11, :11], b[:11]), np.float64)
    assert not np.isfinite(found[11:]).any()
    np.testing.assert_array_equal(ml.triangular_solve(a, b, alpha=0), np.zeros_like(b))


def test_c_is_optional_and_a_beta_of_zero_ignores_it():
    a, b, c = operands(5, 11, np.float32)
    assert_close(ml.symmetric_multiply(a, b), symm(a, b, c, beta=0), np.float32)
    assert_close(ml.symmetric_multiply(a, b, c * np.nan, beta=0), symm(a, b, c, beta=0), np.float32)


def test_strided_arrays():
    a, b, _ = operands(21, 6, np.float32)
    a, b = np.asfortranarray(a), b[::-1, ::2]
    assert_close(ml.triangular_solve(a, b), trsm(a, b), np.float32)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_tensors_stay_where_they_are(device):
    torch = pytest.importorskip("torch")
    a, b, _ = operands(21, 6, np.float32)
    tensors = [torch.from_numpy(each).to(device) for each in (a, b)]
    # A device replays later calls, which must still see their own alpha.
    for alpha in (1, 2, 3, 4):
        found = ml.triangular_solve(*tensors, alpha=alpha)
        assert found.device.type == device
        assert_close(found.cpu().numpy(), trsm(a, b, alpha), np.float32)


@pytest.mark.parametrize(("n", "other"), [(1, 1), (8, 8), (139, 5), (0, 3)])
def test_static_sizes(n, other):
    square, matrix = f"tensor<{n}x{n}xf32>", f"tensor<{n}x{other}xf32>"
    inputs = f"ins(%a, %b : {square}, {matrix})"
    function = ml.compile(f"""
        func.func @main(%a: {square}, %b: {matrix}) -> ({matrix}, {matrix}) {{
          %x = mublaslt.trsm {inputs} outs(%b : {matrix}) {{upper}} -> {matrix}
          %y = mublaslt.symm {inputs} c(%x : {matrix}) outs(%x : {matrix}) {{upper}} -> {matrix}
          return %x, %y : {matrix}, {matrix}
        }}""")
    a, b, _ = operands(n, other, np.float32, upper=True)
    x, y = function(a, b)
    assert_close(x, trsm(a, b, upper=True), np.float32)
    assert_close(y, symm(a, b, x, upper=True), np.float32)


def test_memrefs_in_place():
    function = ml.compile("""
        !m = memref<?x?xf64>
        func.func @main(%a: !m, %b: !m, %c: !m, %v: memref<?xf64>) {
          mublaslt.trsm ins(%a, %b : !m, !m) outs(%b : !m) {right}
          mublaslt.symm ins(%a, %b : !m, !m) c(%c : !m) outs(%c : !m) {right}
          mublaslt.dgmm ins(%v, %c : memref<?xf64>, !m) outs(%c : !m) {right}
          return
        }""")
    a, b, c = operands(139, 5, np.float64, right=True)
    diagonal, x = a.diagonal().copy(), trsm(a, b, right=True)
    expected = symm(a, x, c, right=True) * diagonal
    with pytest.raises(ml.Error, match="trsm: the sizes of axis 0 of a and axis 1 of b disagree"):
        function(a[1:].copy(), b, c, diagonal)
    new_b, new_c = function(a, b, c, diagonal)
    assert_close(new_b, x, np.float64)
    assert_close(new_c, expected, np.float64)


def test_a_solve_inside_a_loop():
    function = ml.compile("""
        !a = tensor<21x21xf64>
        !b = tensor<21x?xf64>
        func.func @main(%a: !a, %b: !b) -> !b {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c3 = arith.constant 3 : index
          %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%x = %b) -> !b {
            %next = mublaslt.trsm ins(%a, %x : !a, !b) outs(%x : !b) -> !b
            scf.yield %next : !b
          }
          return %last : !b
        }""")
    a, b, _ = operands(21, 6, np.float64)
    assert_close(function(a, b), trsm(a, trsm(a, trsm(a, b))), np.float64)


def test_a_diagonal_folds_into_the_product_before_it():
    function = ml.compile("""
        !d = tensor<5x11xf32>
        func.func @main(%x: tensor<5x7xf32>, %w: tensor<7x11xf32>, %v: tensor<11xf32>) -> !d {
          %zeros = arith.constant dense<0.0> : !d
          %p = linalg.matmul ins(%x, %w : tensor<5x7xf32>, tensor<7x11xf32>) outs(%zeros : !d) -> !d
          %e = tensor.empty() : !d
          %d = mublaslt.dgmm ins(%v, %p : tensor<11xf32>, !d) outs(%e : !d) {right} -> !d
          return %d : !d
        }""")
    random = np.random.default_rng(0)
    x, w, v = (random.integers(-4, 5, shape).astype(np.float32) for shape in [(5, 7), (7, 11), 11])
    np.testing.assert_array_equal(function(x, w, v), x @ w * v)
    counters = function.counters()
    assert (counters["gemm_calls"], counters["kernel_launches"]) == (1, 0)


A, B = np.eye(3), np.ones((3, 5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ml.triangular_solve(A, B, right=True), r"\(3, 3\), but must have \(5, 5\)"),
        (lambda: ml.triangular_solve(A, B[:, 0]), r"b has the shape \(3,\), but must be a matrix"),
        (lambda: ml.triangular_solve(A, B.astype(int)), "b holds i64, but must hold f32 or f64"),
        (lambda: ml.triangular_solve(A.astype("f"), B), "a holds f32, but must hold f64"),
        (lambda: ml.triangular_solve(A, B, alpha=1j), "alpha is 1j, but must be a real number"),
        (lambda: ml.symmetric_multiply(A, B, beta=2), "beta scales c, but there is no c"),
        (lambda: ml.symmetric_multiply(A, B, A), r"c has the shape \(3, 3\), but must have \(3, 5"),
        (lambda: ml.diagonal_multiply(A, B), r"a has the shape \(3, 3\), but must have \(3,\)"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ml.ArgumentError, match=message):
        call()
