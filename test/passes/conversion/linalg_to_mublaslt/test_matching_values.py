"""Runs each function of the lit tests with and without the matcher, and compares the results."""

import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from mlir import ir

import mublaslt_dialect
import mublaslt_mlir as ml
from mublaslt_passes.conversion.linalg_to_mublaslt.converter import Converter
from mublaslt_passes.report import Report

FOLDER = Path(__file__).parent
DYNAMIC_SIZE = 4
DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "complex<f32>": np.complex64,
    "i8": np.int8,
    "i32": np.int32,
}
# Relative to the largest value: a few roundings of the result's type.
TOLERANCES = {"float64": 1e-13, "float32": 2e-6, "complex64": 2e-6, "bfloat16": 2**-7}

# The other files are for device targets, or do not compile.
CASES = [
    (path, name)
    for path in sorted(FOLDER.glob("*.mlir"))
    if path.stem not in ("targets", "slow-epilogues", "fast", "unread-products")
    for name in re.findall(r"^func\.func @(\w+)", path.read_text(), re.MULTILINE)
]


def random_argument(of_type, random):
    is_array = isinstance(of_type, ir.ShapedType)
    dtype = np.dtype(DTYPES[str(of_type.element_type if is_array else of_type)])
    shape = [size if size >= 0 else DYNAMIC_SIZE for size in of_type.shape] if is_array else []
    if dtype.kind == "i":
        data = random.integers(-128, 128, shape)
    else:
        data = random.standard_normal(shape)
        data = data + 1j * random.standard_normal(shape) if dtype.kind == "c" else data
    array = np.asarray(data).astype(dtype)
    return array if is_array else array[()]


def only_function(path, name):
    module = ir.Module.parse(path.read_text(), mublaslt_dialect.new_context())
    for function in list(module.body.operations):
        if function.sym_name.value != name:
            function.erase()
    return str(module), module.body.operations[0].type.inputs


def results_of(source, arguments, numerics):
    function = ml.compile(source, numerics=numerics)
    results = function(*arguments)
    return function.report, results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize(("path", "name"), CASES, ids=[f"{p.stem}-{name}" for p, name in CASES])
def test_fusing_keeps_the_result(path, name, monkeypatch, in_process):
    source, types = only_function(path, name)
    random = np.random.default_rng(0)
    arguments = [random_argument(of_type, random) for of_type in types]
    _, found = results_of(source, arguments, "strict" if path.stem == "strict" else "default")
    monkeypatch.setattr(Converter, "run", lambda _: Report())
    report, wanted = results_of(source, arguments, "strict")
    assert not report
    for one, other in zip(found, wanted, strict=True):
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        tolerance = TOLERANCES.get(other.dtype.name, 0)
        one, other = (x if x.dtype.kind == "c" else x.astype(np.float64) for x in (one, other))
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance * np.abs(other).max())


@pytest.mark.parametrize("place", ["constant", "annotation"])
def test_a_body_may_hold_an_array_of_complex_numbers(place):
    table = "dense<[(1.0, 2.0), (3.0, 4.0)]> : tensor<2xcomplex<f32>>"
    bodies = {
        "constant": f"""%table = arith.constant {table}
            %row = linalg.index 0 : index
            %entry = tensor.extract %table[%row] : tensor<2xcomplex<f32>>
            %real = complex.re %entry : complex<f32>
            %sum = arith.addf %x, %real : f32""",
        "annotation": f"%sum = arith.addf %x, %x {{note = {table}}} : f32",
    }
    source = f"""
    !t = tensor<2x2xf32>
    func.func @main(%a: !t) -> !t {{
      %zero = arith.constant dense<0.0> : !t
      %product = linalg.matmul ins(%a, %a : !t, !t) outs(%zero : !t) -> !t
      %result = linalg.map ins(%product : !t) outs(%zero : !t) (%x: f32, %unused: f32) {{
        {bodies[place]}
        linalg.yield %sum : f32
      }}
      return %result : !t
    }}"""
    a = np.array([[1, 2], [3, 4]], np.float32)
    wanted = a @ a + ([[1], [3]] if place == "constant" else a @ a)
    np.testing.assert_array_equal(ml.compile(source)(a), wanted)
