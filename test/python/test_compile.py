"""`compile`: its sources, entries and options."""

import io
import re

import numpy as np
import pytest
from mlir import ir
from mlir.passmanager import PassManager
from small_programs import copy_of, linear, linear_inputs

import mublaslt_mlir as ml
from corpus_cases import CASES
from mublaslt_mlir import dialect, passes

TWO_FUNCTIONS = linear() + copy_of("tensor<2xf32>")


def check_linear(function):
    x, w, b = linear_inputs()
    np.testing.assert_array_equal(function(x, w, b), x @ w + b)


def test_the_report_points_into_the_file():
    case = CASES["linear_gelu_erf"]
    function = ml.compile(case.path)
    case.check(function(*case.arguments()))
    [record] = function.report
    lines = case.path.read_text().splitlines()
    line = next(number for number, text in enumerate(lines, 1) if "linalg.matmul" in text)
    assert record.location.startswith(f"{case.path}:{line}:")
    assert record.lowered
    assert record.absorbed == {"transpose_b", "bias", "gelu_erf"}


@pytest.mark.parametrize("text", [linear(), TWO_FUNCTIONS], ids=["one_op", "several"])
def test_a_file_without_a_module_op_keeps_its_locations(tmp_path, text):
    path = tmp_path / 'modèle "1".mlir'
    path.write_text(text)
    function = ml.compile(path, entry="linear")
    check_linear(function)
    assert function.report[0].location == f"{path}:6:8"


def test_a_module_is_left_as_it_is():
    module = ir.Module.parse(linear(), ir.Context())
    before = str(module)
    check_linear(ml.compile(module))
    assert str(module) == before


def test_a_module_of_other_bindings():
    other = pytest.importorskip("jaxlib.mlir.ir")
    registry = other.DialectRegistry()
    pytest.importorskip("jaxlib.mlir._mlir_libs._jax_mlir_ext").register_dialects(registry)
    with other.Context() as context:
        context.append_dialect_registry(registry)
        module = other.Module.parse(copy_of("tensor<2xf32>"))
    assert ml.compile(module)(np.float32([1, 2])).tolist() == [1, 2]


def test_bytecode(tmp_path):
    stored = io.BytesIO()
    ir.Module.parse(linear(), ir.Context()).operation.write_bytecode(stored)
    (tmp_path / "linear.mlirbc").write_bytes(stored.getvalue())
    check_linear(ml.compile(tmp_path / "linear.mlirbc"))


def test_the_entry_is_chosen_by_name():
    assert ml.compile(TWO_FUNCTIONS, entry="copy")(np.float32([1, 2])).tolist() == [1, 2]
    check_linear(ml.compile(TWO_FUNCTIONS.replace("@copy", "private @copy")))
    with pytest.raises(ml.CompileError, match=r"2 public functions.*linear, copy"):
        ml.compile(TWO_FUNCTIONS)


@pytest.mark.parametrize("name", ["main", "malloc", '"größe 模型"', '"a\\22b\\\\c;\\0A%s"'])
def test_any_name_serves(target, name):
    check_linear(ml.compile(linear().replace("@linear", f"@{name}"), target))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "tpu"}, "tpu"),
        ({"target": None}, "target is None"),
        ({"entry": "missing"}, "no function 'missing', only: linear"),
        ({"numerics": "loose"}, "strict, default, fast"),
        ({"emulation": 39}, "must be an Emulation"),
        ({"emulation": "ozaki"}, "ozaki"),
        ({"frozen": [3]}, "argument 3"),
        ({"frozen": [-1]}, "argument -1"),
        ({"frozen": 1}, "must list argument indices"),
        ({"profile": "no/such/file.json"}, "no/such/file.json"),
        ({"require": ["lowered", "relu"]}, "relu"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(ml.Error, match=re.escape(message)):
        ml.compile(linear(), **options)


def test_emulation_reaches_the_library():
    random = np.random.default_rng(0)
    x, w, b = (random.standard_normal(array.shape) for array in linear_inputs())
    errors = []
    for bits in (15, 39):
        emulation = ml.Emulation("fixed_point", "eager", "fixed", max_mantissa_bits=bits)
        function = ml.compile(linear(element="f64"), emulation=emulation)
        errors.append(abs(function(x, w, b) - (x @ w + b)).max())
    assert 1e-2 > errors[0] > 1e-7 > errors[1]


def test_a_missing_target_compiles_and_then_says_what_is_missing():
    from mublaslt_mlir.execution import runtime

    info = {name: runtime.query("target_info", name.encode(), 0) for name in ("musa", "cuda")}
    missing = [name for name in info if not info[name]["available"]]
    if not missing:
        pytest.skip("every target can run here")
    function = ml.compile(linear(), missing[0])
    assert function.report[0].lowered
    with pytest.raises(ml.TargetError, match=re.escape(info[missing[0]]["reason"])):
        function(*linear_inputs())


def test_our_passes_run_in_a_users_pass_manager():
    with ir.Context() as context:
        dialect.register(context)
        module = ir.Module.parse(linear())
        manager = PassManager()
        manager.add(passes.ConvertLinalgToMublaslt(target="host"))
        manager.add("canonicalize")
        manager.run(module.operation)
    ops = module.body.operations[0].regions[0].blocks[0].operations
    [product] = [op for op in ops if isinstance(op, dialect.MatmulOp)]
    assert product.epilogue == dialect.Epilogue(bias=True)
    check_linear(ml.compile(module))


def test_every_public_name_exists():
    assert all(getattr(ml, name) for name in ml.__all__)
