"""Bad indices and sizes give errors, and programs at the edges of what a kernel takes run."""

import numpy as np
import pytest
from kernel_programs import Program

import mublaslt_mlir as ml

LOOKUP = """
func.func @main(%ids: tensor<?xi64>, %table: tensor<5x24xf32>) -> tensor<1x24xf32> {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %ids, %c0 : tensor<?xi64>
  %empty = tensor.empty(%n) : tensor<?x24xf32>
  %rows = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<?xi64>) outs(%empty : tensor<?x24xf32>) {
  ^bb0(%id: i64, %out: f32):
    %three = arith.constant 3 : i64
    %allowed = arith.cmpi ne, %id, %three : i64
    cf.assert %allowed, "row \\"3\\" is */ reserved"
    %i = arith.index_cast %id : i64 to index
    %j = linalg.index 1 : index
    %element = tensor.extract %table[%i, %j] : tensor<5x24xf32>
    linalg.yield %element : f32
  } -> tensor<?x24xf32>
  %first = tensor.extract_slice %rows[0, 0] [1, 24] [1, 1] : tensor<?x24xf32> to tensor<1x24xf32>
  return %first : tensor<1x24xf32>
}
"""

STRIDED = """
func.func @main(%x: memref<?x40xf32>, %factor: f32) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %x, %c0 : memref<?x40xf32>
  %odd = memref.subview %x[0, 1] [%n, 19] [1, 2]
      : memref<?x40xf32> to memref<?x19xf32, strided<[40, 2], offset: 1>>
  %first = memref.subview %x[0, 0] [%n, 1] [1, 1]
      : memref<?x40xf32> to memref<?xf32, strided<[40]>>
  linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%odd : memref<?x19xf32, strided<[40, 2], offset: 1>>) {
  ^bb0(%old: f32):
    %new = arith.mulf %old, %factor : f32
    linalg.yield %new : f32
  }
  linalg.reduce { arith.addf } ins(%odd : memref<?x19xf32, strided<[40, 2], offset: 1>>)
      outs(%first : memref<?xf32, strided<[40]>>) dimensions = [1]
  return
}
"""

LOOP = """
func.func @main(%x: tensor<?xf32>, %times: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c0 to %times step %c1 iter_args(%total = %x) -> tensor<?xf32> {
    %twice = arith.addf %total, %total : tensor<?xf32>
    %next = arith.subf %x, %twice : tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  return %last : tensor<?xf32>
}
"""


def test_indices_are_checked_even_in_rows_that_nothing_reads(target):
    lookup = ml.compile(LOOKUP, target=target)
    table = np.arange(120, dtype=np.float32).reshape(5, 24)
    with pytest.raises(ml.Error, match=r'row "3" is \*/ reserved'):
        lookup(np.array([0, 3]), table)
    for stray in (5, -1, 1 << 61):
        with pytest.raises(ml.Error, match="an index is out of range"):
            lookup(np.array([stray, 1]), table)
    np.testing.assert_array_equal(lookup(np.array([4, 0]), table), table[4:])


def test_an_assertion_holds_even_if_nothing_uses_its_op(target):
    program = Program()
    x = program.argument(np.array([1, 0, 1], np.bool_))
    program.map('cf.assert %a, "not all set"\n%r = arith.andi %a, %a : i1', x.data, x)
    with pytest.raises(ml.Error, match="not all set"):
        program.run([x], target)


def test_sizes_that_disagree_are_an_error(target):
    source = """
    func.func @main(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
      %sum = arith.addf %a, %b : tensor<?xf32>
      return %sum : tensor<?xf32>
    }"""
    with pytest.raises(ml.Error, match="sizes on axis 0 disagree"):
        ml.compile(source, target=target)(np.ones(9, np.float32), np.ones(3, np.float32))


def test_strided_memrefs_are_updated_in_place(target):
    x = np.arange(120, dtype=np.float32).reshape(3, 40)
    wanted = x.copy()
    wanted[:, 1:39:2] *= 3
    wanted[:, 0] += wanted[:, 1:39:2].sum(1)
    np.testing.assert_array_equal(ml.compile(STRIDED, target=target)(x, 3.0), wanted)


@pytest.mark.parametrize(("axis", "shape"), [(0, "?x?x?"), (1, "3x1x20"), (2, "3x1x20")])
def test_softmax_in_place(target, axis, shape):
    type = f"memref<{shape}xf32>"
    softmax = f"linalg.softmax dimension({axis}) ins(%x : {type}) outs(%x : {type})"
    function = ml.compile(f"func.func @main(%x: {type}) {{\n{softmax}\nreturn\n}}", target=target)
    x = np.random.default_rng(0).normal(size=(3, 1, 20)).astype(np.float32)
    np.testing.assert_allclose(function(x), np.exp(x) / np.exp(x).sum(axis, keepdims=True), 1e-5)


def test_kernels_run_inside_loops(target):
    x = np.arange(21, dtype=np.float32)
    np.testing.assert_array_equal(ml.compile(LOOP, target=target)(x, 3), -5 * x)


def test_unaligned_operands(target):
    program = Program()
    x = program.argument(np.arange(65, dtype=np.float32)[1:].reshape(2, 32))
    total = program.reduce("arith.addf", 0.0, x.data.sum(1), x, [1])
    program.check([program.apply("arith.negf", -x.data, x), total], target)


def test_more_operands_than_one_launch_takes(target):
    program = Program()
    total = program.argument(np.zeros(8, np.int32))
    for number in range(90):
        term = program.argument(np.full(8, number, np.int32))
        total = program.apply("arith.addi", total.data + term.data, total, term)
    program.check([total], target)


def test_a_chain_longer_than_the_recursion_limit():
    program = Program()
    value = x = program.argument(np.arange(8, dtype=np.int32))
    for step in range(1500):
        op, function = [("addi", np.add), ("xori", np.bitwise_xor)][step % 2]
        value = program.op(
            function(value.data, x.data), f"arith.{op} {value.name}, {x.name} : TYPE"
        )
    program.check([value], "host")


def test_padding_that_fills_half_a_vector(target):
    program = Program()
    x = program.argument(np.arange(24, dtype=np.int32).reshape(2, 12))
    body = "^bb0(%i: index, %j: index):\n%k = arith.constant 9 : i32\ntensor.yield %k : i32"
    text = f"tensor.pad {x.name} low[0, 8] high[2, 0] {{\n{body}\n}} : {x.type} to TYPE"
    program.check([program.op(np.pad(x.data, [(0, 2), (8, 0)], constant_values=9), text)], target)


def test_many_shuffles_in_a_row():
    program = Program()
    value = program.argument(np.arange(210, dtype=np.int32))
    for rows in [6, 7, 10, 15] * 10:
        data = value.data.reshape(rows, -1)
        text = f"tensor.expand_shape {value.name} [[0, 1]] output_shape {list(data.shape)}"
        turned = program.transpose(program.op(data, f"{text} : {value.type} into TYPE"), [1, 0])
        text = f"tensor.collapse_shape {turned.name} [[0, 1]] : {turned.type} into TYPE"
        value = program.op(turned.data.ravel(), text)
    program.check([value], "host")


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_body_reads_its_destination(target, dynamic):
    program = Program(dynamic)
    x, start = (program.argument(np.arange(21, dtype=np.float32) * n) for n in (1, 100))
    computed = program.apply("arith.addf", start.data * 2, start, start)
    body = "%r = arith.subf %b, %a : f32\nlinalg.yield %r : f32"
    results = [computed]
    for out in (start, computed):
        wanted = out.data - x.data
        results += program.generic([x], [[0], [0]], [out], body, [wanted])
        operands = f"ins({x.name} : TYPE) outs({out.name} : TYPE)"
        results.append(program.op(wanted, f"linalg.map {operands} (%a: f32, %b: f32) {{{body}}}"))
    program.check(results, target)
