"""Element types and sizes that memory cannot hold."""

import re

import numpy as np
import pytest

import mublaslt_mlir as ml


def through_memory(element, narrow, widen):
    """Adds 2 to eight bytes in `element`, and returns the last four sums and four of the twos."""
    wide, both = f"tensor<8x{element}>", f"tensor<16x{element}>"
    two, add = ("2", "addi") if element.startswith("i") else ("2.0", "addf")
    return f"""func.func @main(%a: tensor<8xi8>) -> tensor<8xi8> {{
      %k = arith.constant dense<{two}> : {wide}
      %w = arith.{widen} %a : tensor<8xi8> to {wide}
      %s = arith.{add} %w, %k : {wide}
      %c = tensor.concat dim(0) %s, %k : ({wide}, {wide}) -> {both}
      %x = tensor.extract_slice %c[4] [8] [1] : {both} to {wide}
      %r = arith.{narrow} %x : {wide} to tensor<8xi8>
      return %r : tensor<8xi8>
    }}"""


@pytest.mark.parametrize(
    ("element", "narrow", "widen"),
    [
        ("f80", "fptosi", "sitofp"),
        ("f128", "fptosi", "sitofp"),
        ("i7", "extsi", "trunci"),
        ("i129", "trunci", "extsi"),
    ],
)
def test_an_array_of_an_odd_type_is_refused(element, narrow, widen):
    with pytest.raises(ml.CompileError, match=f"cannot keep an array of {element} in memory"):
        ml.compile(through_memory(element, narrow, widen))


@pytest.mark.parametrize("element", ["i9", "i24", "i128"])
def test_integers_of_a_byte_or_more_are_computed(element):
    function = ml.compile(through_memory(element, "trunci", "extsi"))
    assert function(np.arange(8, dtype=np.int8)).tolist() == [6, 7, 8, 9, 2, 2, 2, 2]


def test_buffers_of_vectors_do_not_overlap():
    v, m = "vector<3x5xf32>", "memref<16xvector<3x5xf32>>"
    function = ml.compile(f"""func.func @main(%x: f32, %y: f32, %n: index) -> f32 {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %first = memref.alloc() : {m}
      %second = memref.alloc() : {m}
      %xs = vector.broadcast %x : f32 to {v}
      %ys = vector.broadcast %y : f32 to {v}
      scf.for %i = %c0 to %n step %c1 {{
        memref.store %xs, %first[%i] : {m}
        memref.store %ys, %second[%i] : {m}
      }}
      %total = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %xs) -> {v} {{
        %one = memref.load %first[%i] : {m}
        %other = memref.load %second[%i] : {m}
        %both = arith.addf %one, %other : {v}
        %next = arith.addf %sum, %both : {v}
        scf.yield %next : {v}
      }}
      %r = vector.extract %total[2, 4] : f32 from {v}
      return %r : f32
    }}""")
    assert function(np.float32(1), np.float32(100), 16) == 1 + 16 * 101


@pytest.mark.parametrize(
    "of_type",
    [
        f"tensor<{2**62}x8xf32>",
        f"tensor<{2**60 + 1}xf32>",
        f"tensor<0x{2**40}x{2**40}xi8>",
        f"tensor<?x{2**40}x{2**40}xi8>",
        f"memref<8xf32, strided<[{2**61}]>>",
    ],
)
def test_a_static_size_that_overflows_is_refused(of_type):
    with pytest.raises(ml.CompileError, match=re.escape(f"{of_type} is too large")):
        ml.compile(f"func.func @main(%a: {of_type}) -> {of_type} {{ return %a : {of_type} }}")


def test_the_largest_static_size_compiles():
    of_type = f"tensor<{2**60}xf32>"
    ml.compile(f"func.func @main(%a: {of_type}) -> {of_type} {{ return %a : {of_type} }}")


def test_intermediates_that_overflow_together_are_refused():
    m = f"memref<{2**60}xf32>"
    with pytest.raises(ml.CompileError, match="live beside it are too large"):
        ml.compile(f"""func.func @main(%i: index) -> f32 {{
          %a = memref.alloc() : {m}
          %b = memref.alloc() : {m}
          memref.copy %a, %b : {m} to {m}
          %r = memref.load %b[%i] : {m}
          return %r : f32
        }}""")


V, G = "tensor<?xf32>", "tensor<?x?xf32>"
FLAT = f"%r = tensor.collapse_shape %g [[0, 1]] : {G} into {V}"
# Each has sizes that work, and sizes whose product or sum wraps to a harmless number.
WRAPPING = {
    "splat": (f"%g = tensor.splat %one[%m, %n] : {G} \n {FLAT}", (2, 2), (2**62 + 1, 4)),
    "expand": (
        f"""%g = tensor.expand_shape %a [[0, 1]] output_shape [%m, %n] : {V} into {G}
        %r = tensor.extract_slice %g[1, 0] [1, %n] [1, 1] : {G} to {V}""",
        (4, 1),
        (2**62 + 1, 4),
    ),
    "slice": (f"%r = tensor.extract_slice %a[0] [%m] [%n] : {V} to {V}", (4, 1), (5, 2**62)),
    "pad": (
        f"""%r = tensor.pad %a low[%m] high[%n] {{
          ^bb0(%i: index):
            tensor.yield %one : f32
        }} : {V} to {V}""",
        (1, 1),
        (2**63 - 1, 2**63 - 1),
    ),
    "strides": (
        f"""%b = memref.alloc(%m) : memref<?xf32, strided<[4]>>
        linalg.fill ins(%one : f32) outs(%b : memref<?xf32, strided<[4]>>)
        %x = memref.load %b[%n] : memref<?xf32, strided<[4]>>
        %r = tensor.splat %x[%n] : {V}""",
        (2, 1),
        (2**62 + 1, 1),
    ),
}


@pytest.mark.parametrize("name", WRAPPING)
def test_dynamic_sizes_that_overflow_fail_the_call(name):
    body, good, bad = WRAPPING[name]
    function = ml.compile(f"""func.func @main(%a: {V}, %m: index, %n: index) -> {V} {{
      %one = arith.constant 1.0 : f32
      {body}
      return %r : {V}
    }}""")
    ones = np.ones(4, np.float32)
    with pytest.raises(ml.Error, match=r"too large|out of range"):
        function(ones, *bad)
    assert set(function(ones, *good).tolist()) == {1}


@pytest.mark.parametrize("axis", [2**32, 2**62, -(2**32)])
def test_a_reshape_whose_axis_only_wraps_round_to_a_valid_one(axis):
    source = f"""
func.func @f(%x: tensor<8x8xf32>) -> tensor<64xf32> {{
  %flat = tensor.collapse_shape %x [[{axis}, 1]] : tensor<8x8xf32> into tensor<64xf32>
  return %flat : tensor<64xf32>
}}"""
    with pytest.raises(ml.CompileError, match="names no axes"):
        ml.compile(source)
