"""What MLIR leaves undefined is an error here, and the next call works."""

import numpy as np
import pytest

import mublaslt_mlir as ml
from corpus_cases import FOLDER


def floats(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def function(arguments, result, body):
    return f"func.func @main({arguments}) -> {result} {{\n{body}\nreturn %r : {result}\n}}"


VECTOR = "tensor<?xf32>"
MATRIX = "tensor<?x?xf32>"

# The source, good arguments with their result, and bad arguments with their error.
CHECKS = {
    "cast": (
        function(
            f"%x: {VECTOR}", "tensor<3xf32>", f"%r = tensor.cast %x : {VECTOR} to tensor<3xf32>"
        ),
        ([floats(3)], floats(3)),
        ([floats(2)], "axis 0 must have size 3"),
    ),
    "elementwise": (
        function(
            f"%x: {VECTOR}, %y: {VECTOR}",
            VECTOR,
            f"%r = linalg.add ins(%x, %y : {VECTOR}, {VECTOR}) outs(%x : {VECTOR}) -> {VECTOR}",
        ),
        ([floats(3), floats(3)], 2 * floats(3)),
        ([floats(3), floats(2)], "disagree"),
    ),
    "contraction": (
        function(
            f"%a: {MATRIX}, %b: {MATRIX}, %c: {MATRIX}",
            MATRIX,
            f"%r = linalg.matmul ins(%a, %b : {MATRIX}, {MATRIX}) outs(%c : {MATRIX}) -> {MATRIX}",
        ),
        ([floats(2, 3), floats(3, 4), floats(2, 4)], floats(2, 3) @ floats(3, 4) + floats(2, 4)),
        ([floats(2, 3), floats(5, 4), floats(2, 4)], "disagree"),
    ),
    "window": (
        function(
            f"%x: {VECTOR}, %k: {VECTOR}, %o: {VECTOR}",
            VECTOR,
            f"%r = linalg.conv_1d ins(%x, %k : {VECTOR}, {VECTOR}) outs(%o : {VECTOR}) -> {VECTOR}",
        ),
        ([floats(4), floats(2), floats(3)], [1, 3, 5]),
        ([floats(3), floats(2), floats(3)], "axis 0 of operand 0 is too short"),
    ),
    "slice": (
        function(
            f"%x: {VECTOR}, %at: index",
            "tensor<2xf32>",
            f"%r = tensor.extract_slice %x[%at] [2] [2] : {VECTOR} to tensor<2xf32>",
        ),
        ([floats(5), 2], [2, 4]),
        ([floats(5), 3], "out of range on axis 0"),
    ),
    "expand": (
        function(
            f"%x: {VECTOR}, %m: index, %n: index",
            MATRIX,
            f"%y = math.absf %x : {VECTOR}\n"
            f"%r = tensor.expand_shape %y [[0, 1]] output_shape [%m, %n] : {VECTOR} into {MATRIX}",
        ),
        ([floats(6), 2, 3], floats(2, 3)),
        ([floats(6), 1, 3], "do not multiply"),
    ),
    "reshape": (
        function(
            f"%x: {MATRIX}, %m: i64, %n: i64",
            MATRIX,
            "%shape = tensor.from_elements %m, %n : tensor<2xi64>\n"
            f"%r = tensor.reshape %x(%shape) : ({MATRIX}, tensor<2xi64>) -> {MATRIX}",
        ),
        ([floats(2, 3), 3, 2], floats(3, 2)),
        ([floats(2, 3), 4, 2], "another number of elements"),
    ),
    "extract": (
        function(f"%x: {VECTOR}, %i: index", "f32", f"%r = tensor.extract %x[%i] : {VECTOR}"),
        ([floats(3), 2], 2),
        ([floats(3), -1], "index is out of range"),
    ),
    "division": (
        function("%a: i32, %b: i32", "i32", "%r = arith.divsi %a, %b : i32"),
        ([7, 2], 3),
        ([7, 0], "division by zero"),
    ),
    "quotient": (
        function("%a: i32, %b: i32", "i32", "%r = arith.divsi %a, %b : i32"),
        ([7, -1], -7),
        ([-(2**31), -1], "overflows"),
    ),
    "negative size": (
        function(
            "%n: index, %v: f32",
            VECTOR,
            f"%e = tensor.empty(%n) : {VECTOR}\n"
            f"%r = linalg.fill ins(%v : f32) outs(%e : {VECTOR}) -> {VECTOR}",
        ),
        ([2, 1.5], [1.5, 1.5]),
        ([-2, 1.5], "negative"),
    ),
    "assert in a loop": (
        function(
            "%n: index",
            "index",
            """%zero = arith.constant 0 : index
            %one = arith.constant 1 : index
            %limit = arith.constant 5 : index
            %r = scf.for %i = %zero to %n step %one iter_args(%sum = %zero) -> index {
              %ok = arith.cmpi slt, %i, %limit : index
              cf.assert %ok, "100% \\"too\\" far"
              %next = arith.addi %sum, %i : index
              scf.yield %next : index
            }""",
        ),
        ([5], 10),
        ([6], '100% "too" far'),
    ),
}


@pytest.mark.parametrize("name", CHECKS)
def test_a_failed_check_is_an_error_and_the_next_call_works(name, target):
    source, (good, expected), (bad, message) = CHECKS[name]
    compiled = ml.compile(source, target=target)
    with pytest.raises(ml.Error, match=message):
        compiled(*bad)
    np.testing.assert_array_equal(compiled(*good), expected)


def test_an_allocation_that_fails_is_an_error(target):
    source, (good, expected), _ = CHECKS["negative size"]
    compiled = ml.compile(source, target=target)
    with pytest.raises(ml.Error, match=r"(?i)allocat|memory"):
        compiled(2**50, 1.5)
    np.testing.assert_array_equal(compiled(*good), expected)


def test_an_exported_cast_to_length_one_refuses_longer_sequences():
    compiled = ml.compile(FOLDER / "broken" / "linear_dynamic_gelu.mlir")
    weights = floats(11, 7), floats(11)
    with pytest.raises(ml.Error, match=r"linear_dynamic_gelu.mlir:\d+.*axis 1 must have size 1"):
        compiled(floats(3, 5, 7), *weights)
    assert compiled(floats(3, 1, 7), *weights).shape == (3, 1, 11)


def test_a_failure_in_a_recursive_function_reaches_the_caller():
    compiled = ml.compile("""
        func.func private @countdown(%n: i64) -> i64 {
          %zero = arith.constant 0 : i64
          %two = arith.constant 2 : i64
          %ok = arith.cmpi sge, %n, %zero : i64
          cf.assert %ok, "went below zero"
          %done = arith.cmpi eq, %n, %zero : i64
          %r = scf.if %done -> i64 {
            scf.yield %two : i64
          } else {
            %less = arith.subi %n, %two : i64
            %rest = func.call @countdown(%less) : (i64) -> i64
            %sum = arith.addi %rest, %n : i64
            scf.yield %sum : i64
          }
          return %r : i64
        }
        func.func @main(%n: i64) -> i64 {
          %r = func.call @countdown(%n) : (i64) -> i64
          return %r : i64
        }""")
    with pytest.raises(ml.Error, match="went below zero"):
        compiled(5)
    assert compiled(6) == 14


@pytest.mark.parametrize(
    ("of_type", "message"),
    [
        ("tensor<*xf32>", "must be a scalar, ranked tensor or ranked memref"),
        ("tensor<2xi4>", "must be a scalar, ranked tensor or ranked memref"),
        ("tensor<" + "1x" * 13 + "f32>", "has 13 axes; the limit is 12"),
    ],
)
def test_a_type_that_cannot_be_passed_is_named(of_type, message):
    with pytest.raises(ml.Error, match=f"argument 0 of @main.*{message}"):
        ml.compile(function(f"%r: {of_type}", of_type, ""))


def test_a_vector_that_overhangs_its_memref_is_an_error():
    body = """%v = vector.load %x[%i] : memref<?xf32>, vector<4xf32>
              %r = vector.reduction <add>, %v : vector<4xf32> into f32"""
    compiled = ml.compile(function("%x: memref<?xf32>, %i: index", "f32", body))
    for index in (-1, 3, 2**40):
        with pytest.raises(ml.Error, match="index is out of range on axis 0"):
            compiled(floats(6), index)
    assert compiled(floats(6), 2) == 2 + 3 + 4 + 5


def test_checking_sizes_does_not_cost_a_dead_contraction_its_record():
    body = f"%d = linalg.matmul ins(%r, %r : {MATRIX}, {MATRIX}) outs(%r : {MATRIX}) -> {MATRIX}"
    compiled = ml.compile(function(f"%r: {MATRIX}", MATRIX, body))
    assert [record.lowered for record in compiled.report] == [True]
    np.testing.assert_array_equal(compiled(floats(2, 2)), floats(2, 2))
