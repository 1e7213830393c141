"""Globals keep their values from call to call, and `outs` keeps its own."""

import numpy as np
import pytest

import mublaslt_mlir as ml

T, M = "tensor<2x2xf32>", "memref<2x2xf32>"
ONES = np.ones((2, 2), np.float32)


def calls(function, count, *arguments):
    return [[float(np.max(x)) for x in function(*arguments)] for _ in range(count)]


def test_a_global_is_read_and_written_in_program_order(target):
    function = ml.compile(
        f"""
    ml_program.global private mutable @sum(dense<0.0> : {T}) : {T}
    ml_program.global private mutable @previous(dense<7.0> : {T}) : {T}
    ml_program.global private mutable @count(5 : i32) : i32
    ml_program.global private @weights(dense<2.0> : {T}) : {T}
    func.func @main(%a: {T}) -> ({T}, {T}, {T}, {T}, {T}, i32) {{
      %w = ml_program.global_load_const @weights : {T}
      %old = ml_program.global_load @sum : {T}
      %older = ml_program.global_load @previous : {T}
      %new = linalg.matmul ins(%a, %w : {T}, {T}) outs(%old : {T}) -> {T}
      ml_program.global_store @sum = %new : {T}
      ml_program.global_store @previous = %old : {T}
      %again = ml_program.global_load @sum : {T}
      %more = linalg.matmul ins(%a, %a : {T}, {T}) outs(%again : {T}) -> {T}
      %onto = linalg.matmul ins(%a, %new : {T}, {T}) outs(%w : {T}) -> {T}
      %one = arith.constant 1 : i32
      %n = ml_program.global_load @count : i32
      %next = arith.addi %n, %one : i32
      ml_program.global_store @count = %next : i32
      return %older, %old, %new, %more, %onto, %n : {T}, {T}, {T}, {T}, {T}, i32
    }}""",
        target,
    )
    wanted = [
        [max(4 * n - 4, 0) if n else 7, 4 * n, 4 * n + 4, 4 * n + 6, 8 * n + 10, 5 + n]
        for n in range(5)
    ]
    assert calls(function, 5, ONES) == wanted


def test_a_global_changes_inside_a_loop_and_belongs_to_one_function(target):
    source = f"""
    ml_program.global private mutable @sum(dense<0.0> : {T}) : {T}
    func.func @main(%a: {T}) -> ({T}, {T}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c3 = arith.constant 3 : index
      %last = scf.for %i = %c0 to %c3 step %c1 iter_args(%unused = %a) -> {T} {{
        %old = ml_program.global_load @sum : {T}
        %new = arith.addf %old, %a : {T}
        ml_program.global_store @sum = %new : {T}
        scf.yield %old : {T}
      }}
      %now = ml_program.global_load @sum : {T}
      return %last, %now : {T}, {T}
    }}"""
    for _ in range(2):
        assert calls(ml.compile(source, target), 3, ONES) == [[2, 3], [5, 6], [8, 9]]


@pytest.mark.parametrize("kind", ["", "constant"])
def test_a_memref_global_accumulates_and_is_returned_as_a_copy(target, kind):
    function = ml.compile(
        f"""
    memref.global "private" {kind} @sum : {M} = dense<1.0>
    func.func @main(%a: {M}) -> ({M}, {M}) {{
      %sum = memref.get_global @sum : {M}
      %old = memref.alloc() : {M}
      memref.copy %sum, %old : {M} to {M}
      linalg.matmul ins(%a, %a : {M}, {M}) outs(%sum : {M})
      return %old, %sum : {M}, {M}
    }}""",
        target,
    )
    results = [function(ONES) for _ in range(4)]
    assert [[x.max() for x in pair] for pair in results] == [[1, 3], [3, 5], [5, 7], [7, 9]]


@pytest.mark.parametrize(
    ("value", "of_type", "message"),
    [
        (f"#ml_program.extern<{T}>", T, "must have an initial value"),
        (f"dense<0.0> : {T}", "tensor<?x2xf32>", "static shape"),
    ],
)
def test_a_global_that_has_no_buffer_is_refused(value, of_type, message):
    with pytest.raises(ml.CompileError, match=f"@g.*{message}"):
        ml.compile(f"""
        ml_program.global private mutable @g({value}) : {of_type}
        func.func @main() -> {of_type} {{
          %g = ml_program.global_load @g : {of_type}
          return %g : {of_type}
        }}""")


def test_a_global_may_be_complex():
    z = "tensor<2xcomplex<f32>>"
    function = ml.compile(f"""
    ml_program.global private mutable @g(dense<[(1.0, 2.0), (3.0, 4.0)]> : {z}) : {z}
    func.func @main(%new: {z}) -> {z} {{
      %old = ml_program.global_load @g : {z}
      ml_program.global_store @g = %new : {z}
      return %old : {z}
    }}""")
    new = np.array([5j, 6], np.complex64)
    assert [function(new).tolist() for _ in range(2)] == [[1 + 2j, 3 + 4j], [5j, 6]]


@pytest.mark.parametrize(("element", "dtype"), [("f32", "f"), ("complex<f32>", "F")])
def test_a_global_may_start_from_a_resource(element, dtype):
    start, type = np.arange(1, 4).astype(dtype), f"tensor<3x{element}>"
    function = ml.compile(
        f"""
    ml_program.global private mutable @g(dense_resource<start> : {type}) : {type}
    func.func @main(%a: {type}) -> {type} {{
      %old = ml_program.global_load @g : {type}
      ml_program.global_store @g = %a : {type}
      return %old : {type}
    }}
    {{-# dialect_resources: {{ builtin: {{ start: "0x04000000{start.tobytes().hex()}" }} }} #-}}"""
    )
    np.testing.assert_array_equal([function(-start), function(start)], [start, -start])


def test_an_empty_reduction_gives_its_destination_even_if_its_body_ignores_that():
    v = "tensor<2xf32>"
    function = ml.compile(f"""
    func.func @main(%x: tensor<2x?xf32>, %start: {v}, %n: index) -> {v} {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %r = linalg.reduce ins(%x : tensor<2x?xf32>) outs(%start : {v}) dimensions = [1]
          (%new: f32, %old: f32) {{
        %last = scf.for %i = %c0 to %n step %c1 iter_args(%p = %new) -> f32 {{
          %next = arith.mulf %p, %new : f32
          scf.yield %next : f32
        }}
        linalg.yield %last : f32
      }}
      return %r : {v}
    }}""")
    start = np.array([17, 19], np.float32)
    assert function(ONES[:, :0], start, 1).tolist() == [17, 19]


def test_ops_that_become_plain_loops_keep_what_their_destination_held():
    v = "tensor<2xf32>"
    spread = """linalg.generic {{indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ({0})>],
        iterator_types = ["parallel"]}} ins(%x : tensor<2xf32>) outs(%start : tensor<2x2xf32>) {{
      ^bb0(%new: f32, %old: f32):
        linalg.yield %new : f32
      }} -> tensor<2x2xf32>"""
    function = ml.compile(f"""
    func.func @main(%x: {v}, %start: {T}, %n: index) -> ({T}, {T}, {T}, {T}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %diagonal = {spread.format("i, i")}
      %row = {spread.format("1, i")}
      %fresh = arith.addf %start, %start : {T}
      %powers = linalg.map ins(%start : {T}) outs(%fresh : {T}) (%base: f32, %old: f32) {{
        %power = scf.for %i = %c0 to %n step %c1 iter_args(%p = %old) -> f32 {{
          %next = arith.mulf %p, %base : f32
          scf.yield %next : f32
        }}
        linalg.yield %power : f32
      }}
      return %diagonal, %row, %powers, %fresh : {T}, {T}, {T}, {T}
    }}""")
    results = function(np.array([1, 2], np.float32), 3 * ONES, 2)
    assert [x.ravel().tolist() for x in results] == [[1, 3, 3, 2], [3, 3, 1, 2], [54] * 4, [6] * 4]


STORE = f"bufferization.materialize_in_destination %new in writable %m : ({T}, {M}) -> ()"
WRITES = {
    "stored": STORE,
    "in a branch": f"scf.if %yes {{ {STORE} }}",
    "through a view": f"""
      %flat = memref.collapse_shape %m [[0, 1]] : {M} into memref<4xf32>
      linalg.fill ins(%two : f32) outs(%flat : memref<4xf32>)""",
}


def with_state_in_a_memref(before, write, after):
    return f"""func.func @main(%m: {M}, %x: {T}, %yes: i1, %two: f32) -> {T} {{
      %old = bufferization.to_tensor %m restrict : {M} to {T}
      %new = arith.addf %old, %x : {T}
      {before}
      {write}
      {after}
      return %y : {T}
    }}"""


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize(
    ("before", "after", "wanted"),
    [
        (f"%d = arith.negf %old : {T}", f"%y = arith.subf %x, %d : {T}", 2),
        (f"%d = arith.negf %old : {T}", f"%y = arith.subf %old, %d : {T}", 3),
    ],
    ids=["fused", "beside the view"],
)
def test_a_result_keeps_its_value_when_its_memref_is_written(before, write, after, wanted):
    function = ml.compile(with_state_in_a_memref(before, WRITES[write], after), in_place=[0])
    state = ONES.copy()
    np.testing.assert_array_equal(function(state, ONES, True, 2.0), wanted * ONES)
    np.testing.assert_array_equal(state, 2 * ONES)


def branch(name):
    return f"cf.cond_br %yes, ^{name}, ^not_{name}\n^not_{name}: return %x : {T}\n^{name}:"


VIEW = f"%old = bufferization.to_tensor %m restrict : {M} to {T}"
READ = f"%r = linalg.add ins(%old, %x : {T}, {T}) outs(%x : {T}) -> {T}"
USE = f"%y = linalg.mul ins(%r, %r : {T}, {T}) outs(%x : {T}) -> {T}"
FILL, FILL_ALIAS = (f"linalg.fill ins(%two : f32) outs({name} : {M})" for name in ("%m", "%alias"))
OTHER, SELECT = f"%other = memref.alloc() : {M}", f"%alias = arith.select %yes, %m, %other : {M}"
CHOICE = f"%alias = scf.if %yes -> {M} {{ scf.yield %m : {M} }} else {{ scf.yield %other : {M} }}"
INDIRECT_WRITES = {
    "all in a later block": [VIEW, branch("a"), READ, FILL, USE],
    "each in its own block": [VIEW, branch("a"), READ, branch("b"), FILL, branch("c"), USE],
    "in blocks that merge": [VIEW, READ, "cf.br ^a\n^a:", FILL, "cf.br ^b\n^b:", USE],
    "through a select": [VIEW, OTHER, SELECT, READ, FILL_ALIAS, USE],
    "through a conditional": [VIEW, OTHER, CHOICE, READ, FILL_ALIAS, USE],
    "viewed through a select": [OTHER, SELECT, VIEW.replace("%m", "%alias"), READ, FILL, USE],
    "all in a conditional": [
        *(VIEW, f"%y = scf.if %yes -> {T} {{", READ, FILL, USE.replace("%y", "%z")),
        f"scf.yield %z : {T} }} else {{ scf.yield %x : {T} }}",
    ],
    "read in a region that is inlined": [
        *(VIEW, f"%r = scf.execute_region -> {T} {{", READ.replace("%r", "%z")),
        *(f"scf.yield %z : {T} }}", FILL, USE),
    ],
}


@pytest.mark.parametrize("steps", INDIRECT_WRITES)
def test_a_result_keeps_its_value_across_control_flow_and_aliases(steps):
    body = "\n".join(INDIRECT_WRITES[steps])
    source = f"""func.func @main(%x: {T}, %yes: i1, %two: f32) -> {T} {{
      %m = memref.alloc() : {M}
      bufferization.materialize_in_destination %x in writable %m : ({T}, {M}) -> ()
      {body}
      return %y : {T}
    }}"""
    np.testing.assert_array_equal(ml.compile(source)(ONES, True, 2.0), 4 * ONES)


@pytest.mark.parametrize("between", ["", branch("a")], ids=["one block", "two blocks"])
@pytest.mark.parametrize("read", ["%view", "%twice"])
def test_equal_reads_on_each_side_of_a_write_differ(read, between):
    def first_element(name):
        return f"""%twice{name} = arith.addf %view, %view : {T}
          %{name} = tensor.extract {read.replace("twice", f"twice{name}")}[%c0, %c0] : {T}"""

    source = f"""func.func @main(%m: {M}, %x: {T}, %yes: i1, %two: f32) -> {T} {{
      %c0 = arith.constant 0 : index
      %view = bufferization.to_tensor %m restrict : {M} to {T}
      {first_element("old")}
      {between}
      {FILL}
      {first_element("new")}
      %growth = arith.divf %new, %old : f32
      %y = linalg.fill ins(%growth : f32) outs(%x : {T}) -> {T}
      return %y : {T}
    }}"""
    function = ml.compile(source, in_place=[0])
    np.testing.assert_array_equal(function(ONES.copy(), ONES, True, 2.0), 2 * ONES)


def test_a_memref_that_is_written_last_is_not_copied():
    source = f"""func.func @main(%m: {M}, %row: tensor<2xf32>) {{
      %old = bufferization.to_tensor %m restrict writable : {M} to {T}
      %new = tensor.insert_slice %row into %old[1, 0] [1, 2] [1, 1] : tensor<2xf32> into {T}
      {STORE}
      return
    }}"""
    function = ml.compile(source, in_place=[0])
    np.testing.assert_array_equal(function(ONES.copy(), 3 * ONES[0]), [[1, 1], [3, 3]])
    assert function.counters()["scratch_bytes"] == 0
