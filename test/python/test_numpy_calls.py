"""Calls with NumPy arrays and numbers."""

import gc
import subprocess
import sys
import weakref

import numpy as np
import pytest
from small_programs import copy_of, linear, linear_inputs

import mublaslt_mlir as ml
from mublaslt_mlir.value_types import ELEMENT_TYPES


@pytest.fixture(scope="module")
def function():
    return ml.compile(linear())


def unaligned(array):
    moved = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    moved[...] = array
    return moved


def field_of_record(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("tag", "i2")])
    records["value"] = array
    return records["value"]


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


class Subclass(np.ndarray):
    pass


LAYOUTS = {
    "column_major": np.asfortranarray,
    "every_other": lambda array: np.repeat(array, 2, -1)[..., ::2],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "broadcast": lambda array: np.broadcast_to(array[:1], array.shape),
    "unaligned": unaligned,
    "field_of_record": field_of_record,
    "byte_swapped": lambda array: array.astype(array.dtype.newbyteorder()),
    "read_only": read_only,
    "subclass": lambda array: array.view(Subclass),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sizes", [(5, 11, 7), (8, 8, 8)])
def test_any_layout_is_read_and_left_unchanged(target, layout, sizes):
    x, w, b = arguments = [LAYOUTS[layout](array) for array in linear_inputs(*sizes)]
    before = [array.copy() for array in arguments]
    result = ml.compile(linear(*sizes), target)(x, w, b)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, x @ w + b)
    np.testing.assert_equal(arguments, before)


def test_every_element_type_passes_through():
    types = ", ".join(f"tensor<3x{element.name}>" for element in ELEMENT_TYPES)
    names = [f"%x{element.code}" for element in ELEMENT_TYPES]
    arguments = ", ".join(f"%x{each.code}: tensor<3x{each.name}>" for each in ELEMENT_TYPES)
    source = f"func.func @f({arguments}) -> ({types}) {{ return {', '.join(names)} : {types} }}"
    arrays = [np.array([1, 2, 4]).astype(element.dtype) for element in ELEMENT_TYPES]
    results = ml.compile(source)(*arrays)
    assert isinstance(results, tuple)
    for result, array in zip(results, arrays, strict=True):
        assert (result.dtype, result.tobytes()) == (array.dtype, array.tobytes())
        assert not np.shares_memory(result, array)


@pytest.mark.parametrize("rows", [0, 1, 3, 700])
def test_dynamic_sizes(target, rows):
    x, w, b = linear_inputs(rows)
    result = ml.compile(linear("?"), target)(x, w, b)
    assert result.shape == (rows, 11)
    np.testing.assert_array_equal(result, x @ w + b)


@pytest.mark.parametrize(
    ("of_type", "value", "expected"),
    [
        ("f32", 0.1, np.float32(0.1)),
        ("f32", 3, np.float32(3)),
        ("f32", np.float64(0.1), np.float32(0.1)),
        ("f64", 0.1, np.float64(0.1)),
        ("f16", np.array(1.5, np.float16), np.float16(1.5)),
        ("i1", True, np.True_),
        ("i8", 255, np.int8(-1)),
        ("i32", -(2**31), np.int32(-(2**31))),
        ("index", 2**40, np.int64(2**40)),
        ("complex<f32>", 1 + 2j, np.complex64(1 + 2j)),
        ("tensor<f32>", 2.5, np.float32(2.5)),
        ("tensor<i64>", np.array(7, np.longlong), np.int64(7)),
    ],
)
def test_numbers(target, of_type, value, expected):
    result = ml.compile(copy_of(of_type), target)(value)
    assert (result.shape, result.dtype, result[()]) == ((), expected.dtype, expected)


@pytest.mark.parametrize(
    ("of_type", "value"), [("i32", 1.5), ("i32", 2**32), ("i64", 2**70), ("f32", 1j), ("i1", 2)]
)
def test_a_number_that_does_not_fit_is_refused(of_type, value):
    with pytest.raises(ml.ArgumentError, match=f"argument 0 .* no value of {of_type}"):
        ml.compile(copy_of(of_type))(value)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x, w, b: (x, w), "takes 3 arguments, not 2"),
        (lambda x, w, b: (x, w, b, b), "takes 3 arguments, not 4"),
        (lambda x, w, b: (x, w.T, b), r"argument 1 .*11x7xf32.*7x11xf32"),
        (lambda x, w, b: (x[None], w, b), "argument 0 .*1x5x7xf32"),
        (lambda x, w, b: (x, w, b.astype(np.float64)), "argument 2 .*11xf64.*11xf32"),
        (lambda x, w, b: (x, w, b.astype(object)), "argument 2 .* type object"),
        (lambda x, w, b: (x, w, list(b)), "argument 2 .* type list"),
        (lambda x, w, b: (x, w, None), "argument 2 .* type NoneType"),
        (lambda x, w, b: (x, w, 1.0), "argument 2"),
        (lambda x, w, b: (x, w, np.ma.array(b)), "argument 2 .* masked"),
        (lambda x, w, b: (x, w, np.zeros((1,) * 13, np.float32)), "argument 2 .* more axes"),
    ],
)
def test_a_wrong_argument_is_named_and_the_next_call_works(function, spoil, message):
    x, w, b = linear_inputs()
    with pytest.raises(ml.ArgumentError, match=message):
        function(*spoil(x, w, b))
    np.testing.assert_array_equal(function(x, w, b), x @ w + b)


def test_keywords_are_refused(function):
    with pytest.raises(ml.ArgumentError, match="no keyword arguments"):
        function(*linear_inputs(), stream=0)


def test_a_result_too_large_to_allocate_is_an_error():
    function = ml.compile(copy_of("tensor<?x?xf32>"))
    with pytest.raises(ml.ExecutionError, match="allocate"):
        function(np.broadcast_to(np.float32(1), (2**25, 2**25)))
    np.testing.assert_array_equal(function(np.ones((2, 3), np.float32)), np.ones((2, 3)))


def test_calls_keep_no_references(function):
    arguments = linear_inputs()
    objects = [*arguments, arguments[0].dtype, function]
    function(*arguments)
    gc.collect()
    before = list(map(sys.getrefcount, objects))
    for _ in range(50):
        result = weakref.ref(function(*arguments))
        assert result() is None
        with pytest.raises(ml.ArgumentError):
            function(*reversed(arguments))
    gc.collect()
    assert list(map(sys.getrefcount, objects)) == before


def test_a_result_outlives_its_function():
    x, w, b = linear_inputs(700)
    function = ml.compile(linear(700))
    result, alive = function(x, w, b), weakref.ref(function)
    del function
    assert alive() is None
    np.testing.assert_array_equal(result, x @ w + b)


def test_a_weight_may_change_unless_it_is_frozen(target):
    x, w, b = linear_inputs(64, 64, 64)
    function = ml.compile(linear(64, 64, 64), target)
    for _ in range(4):
        w += 1
        np.testing.assert_array_equal(function(x, w, b), x @ w + b)


@pytest.mark.parametrize("layout", [np.array, unaligned])
def test_another_frozen_argument_is_not_taken_for_the_last(target, layout):
    function = ml.compile(linear(64, 64, 64), target, frozen=[1])
    for seed in range(4):
        x, w, b = map(layout, linear_inputs(64, 64, 64, seed))
        for _ in range(3):
            np.testing.assert_array_equal(function(x, w, b), x @ w + b)
        del w  # The next one would get its address.


@pytest.mark.parametrize(("on_w", "on_op"), [("{mublaslt.frozen}", ""), ("", "{frozen_b}")])
def test_weights_that_the_source_calls_frozen_are_told_apart(target, on_w, on_op):
    # A device's library cannot read the slice where it lies, so it is copied.
    function = ml.compile(
        f"""!x = tensor<40x16xf32>
        !w = tensor<16x33xf32>
        !b = tensor<16x32xf32>
        !d = tensor<40x32xf32>
        func.func @main(%x: !x, %w: !w {on_w}) -> !d {{
          %b = tensor.extract_slice %w[0, 1] [16, 32] [1, 1] : !w to !b
          %e = tensor.empty() : !d
          %d = mublaslt.matmul ins(%x, %b : !x, !b) outs(%e : !d) {on_op} -> !d
          return %d : !d
        }}""",
        target,
    )
    x = np.ones((40, 16), np.float32)
    for w in [np.full((16, 33), value, np.float32) for value in range(20)]:
        np.testing.assert_array_equal(function(x, w), x @ w[:, 1:])


def test_a_frozen_number_is_known_by_its_value(target):
    function = ml.compile(
        """!x = tensor<256x1xf32>
        func.func @f(%x: !x, %w: tensor<f32>) -> !x {
          %b = tensor.expand_shape %w [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>
          %e = tensor.empty() : !x
          %d = mublaslt.matmul ins(%x, %b : !x, tensor<1x1xf32>) outs(%e : !x) -> !x
          return %d : !x
        }""",
        target,
        frozen=[1],
    )
    x = np.ones((256, 1), np.float32)
    for w in (2.0, 3.0, 2.0):
        for _ in range(2):
            np.testing.assert_array_equal(function(x, w), x * w)
        assert function.counters()["calls"] == 2


def test_counters_and_the_plan_cache():
    function = ml.compile(linear("?"))
    ml.clear_plan_cache()
    for rows in (2, 3, 2, 3, 2):
        function(*linear_inputs(rows))
    counters, info = function.counters(), ml.plan_cache_info()
    assert (counters["calls"], counters["gemm_calls"], counters["kernel_launches"]) == (5, 5, 0)
    assert (info.plans, info.misses, info.hits) == (2, 2, 3)
    ml.clear_plan_cache()
    assert ml.plan_cache_info().plans == 0
    x, w, b = linear_inputs(2)
    np.testing.assert_array_equal(function(x, w, b), x @ w + b)


def test_the_table_of_element_types_agrees_with_numpy():
    for element in ELEMENT_TYPES:
        assert (element.dtype.name, element.dtype.itemsize) == (
            element.dtype_name,
            element.itemsize,
        )
        assert element.is_builtin == (element.dtype.type.__module__ == "numpy")


TO_BF16 = """func.func @cast(%x: tensor<2x2xi8>) -> tensor<2x2xbf16> {
  %y = arith.sitofp %x : tensor<2x2xi8> to tensor<2x2xbf16>
  return %y : tensor<2x2xbf16>
}"""


@pytest.mark.parametrize(
    "first_use",
    [
        f"ml.compile({TO_BF16!r})(x + x)",
        "ml.matmul(*[x.astype(__import__('ml_dtypes').bfloat16)] * 2)",
    ],
    ids=["result", "argument"],
)
def test_a_process_can_start_with_a_type_from_ml_dtypes(first_use):
    script = f"""
import numpy as np, mublaslt_mlir as ml
x = np.ones((2, 2), np.int8)
y = {first_use}
print(y.dtype, y.astype(float).sum())"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "bfloat16 8.0\n"
