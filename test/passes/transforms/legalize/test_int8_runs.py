"""Without an int8 product in the library, sums of any length are still exact."""

import numpy as np
import pytest
from mlir import ir

import mublaslt_dialect
import mublaslt_mlir as ml
from conformance.cases import INT8
from conformance.ir_text import verify
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import Capabilities, Signature, Support
from mublaslt_passes.transforms.legalize import Legalize


def source(m, n, k):
    a, b, d = f"tensor<{m}x{k}xi8>", f"tensor<{k}x{n}xi8>", f"tensor<{m}x{n}xi32>"
    return f"""func.func @main(%a: {a}, %b: {b}, %c: {d}) -> {d} {{
        %0 = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {d}) -> {d}
        return %0 : {d}
    }}"""


def assert_exact(function, k):
    """The sums are odd, or the largest there are, and far beyond 2^24."""
    rng = np.random.default_rng(k)
    a, b = (rng.integers(100, 128, shape).astype(np.int8) for shape in ((19, k), (k, 7)))
    a[0], b[:, 0], a[1], b[:, 1] = -128, -128, 127, 127
    c = rng.integers(-9, 9, (19, 7)).astype(np.int32)
    expected = (a.astype(np.int64) @ b + c).astype(np.int32)
    np.testing.assert_array_equal(function(a, b, c), expected)


@pytest.mark.parametrize("k", [1025, 4096, 11008, 140_001])
def test_a_static_product_is_one_call(k):
    function = ml.compile(source(19, 7, k), target="musa-sim", profile="")
    assert_exact(function, k)
    assert function.counters()["gemm_calls"] == 1
    (record,) = function.report
    assert (record.lowered, record.types) == (True, ("f16", "f16", "f32"))


def test_a_dynamic_k():
    function = ml.compile(source("?", 7, "?"), target="musa-sim", profile="")
    for k in (0, 5, 1024, 1025, 5000):
        assert_exact(function, k)


@pytest.mark.parametrize("rows", [19, "?"], ids=["one call", "loop"])
def test_on_a_device(musa, rows):
    assert_exact(ml.compile(source(rows, 7, 2500), target=musa, profile=""), 2500)


def test_16_bit_floats_come_before_f64(tmp_path):
    signatures = [Signature("f64", "f64", "f64"), Signature("bf16", "bf16", "f32")]
    support = Support(frozenset({"batch"}), k_innermost=True)
    path = tmp_path / "profile.json"
    path.write_text(
        profiles.to_json(Capabilities("host", False, dict.fromkeys(signatures, support)))
    )
    function = ml.compile(source(19, 7, 3000), profile=path)
    assert_exact(function, 3000)
    assert function.report[0].types == ("bf16", "bf16", "f32")


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize(
    "problem",
    [
        INT8.but(k=2100, d="f32", bias="f32", activation="relu", transpose_a=True),
        INT8.but(k=2100, c="i32", batch=(2,), transpose_b=True),
    ],
    ids=["epilogue", "batch"],
)
def test_a_written_op(problem, kind):
    verify(problem, kind=kind, target="musa-sim", profile="")


@pytest.mark.parametrize(("rows", "loops"), [(2048, 0), (2049, 1)])
def test_many_partial_sums_are_not_kept_at_once(rows, loops):
    text = source(rows, 4096, 4096).replace("linalg.matmul", "mublaslt.matmul")
    module = ir.Module.parse(text, mublaslt_dialect.new_context())
    Legalize(target="musa").run(module.operation)
    assert len(walk(module.operation, {"scf.for"})) == loops
