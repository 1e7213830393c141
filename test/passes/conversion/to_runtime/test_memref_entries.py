"""A function on memrefs gives exactly the arguments that it writes, however it reaches them."""

import numpy as np
import pytest

import mublaslt_mlir as ml

M = "memref<4x4xf32>"
A, B, C = np.random.default_rng(0).standard_normal((3, 4, 4), dtype=np.float32)


def compiled(body, helpers="", **options):
    source = f"""{helpers}
        func.func @main(%a: {M}, %b: {M}, %c: {M}) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c2 = arith.constant 2 : index
          {body}
          return
        }}"""
    return ml.compile(source, **options)


def matmul(a, b, c):
    return f"linalg.matmul ins(%{a}, %{b} : {M}, {M}) outs(%{c} : {M})"


HELPERS = f"""
    func.func private @product(%c: {M}, %a: {M}, %b: {M}) {{
      {matmul("a", "b", "c")}
      return
    }}
    func.func private @same(%x: {M}) -> {M} {{ return %x : {M} }}"""

WRITERS = {
    "call": (f"call @product(%c, %a, %b) : ({M}, {M}, {M}) -> ()", [C + A @ B]),
    "call_result": (f"%x = call @same(%c) : ({M}) -> {M}\n{matmul('a', 'b', 'x')}", [C + A @ B]),
    "softmax": (
        f"linalg.softmax dimension(1) ins(%a : {M}) outs(%c : {M})",
        [np.exp(A) / np.exp(A).sum(1, keepdims=True)],
    ),
    "select": (
        f"""%first = memref.load %a[%c0, %c0] : {M}
        %is_nan = arith.cmpf uno, %first, %first : f32
        %x = arith.select %is_nan, %a, %b : {M}
        {matmul("a", "x", "c")}""",
        [C + A @ B],
    ),
    "swapped_by_a_loop": (
        f"""%r:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%x = %a, %y = %c) -> ({M}, {M}) {{
          {matmul("x", "b", "y")}
          scf.yield %y, %x : {M}, {M}
        }}""",
        [A + (C + A @ B) @ B, C + A @ B],
    ),
    "carried_by_a_loop": (
        f"""%r:2 = scf.for %i = %c0 to %c2 step %c1 iter_args(%x = %a, %y = %c) -> ({M}, {M}) {{
          {matmul("x", "b", "y")}
          scf.yield %x, %y : {M}, {M}
        }}""",
        [C + 2 * A @ B],
    ),
    "dealloc": (f"{matmul('a', 'b', 'c')}\nmemref.dealloc %a : {M}", [C + A @ B]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_the_written_arguments_are_the_results(name):
    body, expected = WRITERS[name]
    arguments = A.copy(), B.copy(), C.copy()
    results = compiled(body, HELPERS)(*arguments)
    results = results if isinstance(results, tuple) else [results]
    np.testing.assert_allclose(np.stack(results), np.stack(expected), atol=1e-5)
    np.testing.assert_array_equal(arguments, (A, B, C))


@pytest.mark.parametrize(("size", "steps"), [(1 << 24, 1), (1 << 10, 1 << 14)])
def test_an_alloca_cannot_overflow_the_stack(size, steps):
    step = f"""
        %t = memref.alloca() : memref<{size}xf32>
        %v = memref.subview %t[0][16][1] : memref<{size}xf32> to memref<16xf32, strided<[1]>>
        memref.copy %flat, %v : memref<16xf32> to memref<16xf32, strided<[1]>>
        memref.copy %v, %out : memref<16xf32, strided<[1]>> to memref<16xf32>"""
    body = f"""
        %flat = memref.collapse_shape %a [[0, 1]] : {M} into memref<16xf32>
        %out = memref.collapse_shape %c [[0, 1]] : {M} into memref<16xf32>
        %n = arith.constant {steps} : index
        scf.for %i = %c0 to %n step %c1 {{ {step} }}"""
    np.testing.assert_array_equal(compiled(body)(A, B, C), A)


@pytest.mark.parametrize(
    ("of_type", "message"),
    [
        ("memref<4x4xf32, 1>", "default memory space"),
        ("memref<4x4xf32, affine_map<(i, j) -> (j, i)>>", "layout must be strided"),
    ],
)
def test_a_memref_that_the_runtime_cannot_describe_is_named(of_type, message):
    with pytest.raises(ml.Error, match=f"argument 0 of @main.*{message}"):
        ml.compile(f"func.func @main(%x: {of_type}) {{ return }}")
    body = f"%t = memref.alloc() : {of_type}\n"
    body += f"memref.copy %a, %t : {M} to {of_type}\nmemref.copy %t, %c : {of_type} to {M}"
    with pytest.raises(ml.Error, match=rf"<source>:\d+:\d+: memref.alloc.*{message}"):
        compiled(body)


def test_a_reshape_checks_its_sizes():
    source = f"""func.func @main(%a: {M}, %shape: memref<2xi64>) -> memref<?x?xf32> {{
          %r = memref.reshape %a(%shape) : ({M}, memref<2xi64>) -> memref<?x?xf32>
          return %r : memref<?x?xf32>
        }}"""
    reshape = ml.compile(source)
    with pytest.raises(ml.Error, match="another number of elements"):
        reshape(A, np.array([3000, 3000]))
    np.testing.assert_array_equal(reshape(A, np.array([2, 8])), A.reshape(2, 8))
    with pytest.raises(ml.Error, match=r"no kernel for this memref\.reshape"):
        ml.compile(source, "musa")
