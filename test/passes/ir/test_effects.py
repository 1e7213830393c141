"""The analyses understand an op through its interfaces. None of them names `mublaslt.dgmm`."""

import pytest
from mlir import ir

import mublaslt_dialect
from mublaslt_dialect.interfaces import Effect, declared_effects, destinations, view_source
from mublaslt_passes.conversion.linalg_to_mublaslt.read.aliasing import sole_writer
from mublaslt_passes.conversion.to_runtime.ops.convert import move_to_memrefs
from mublaslt_passes.ir.effects import may_be_written
from mublaslt_passes.ir.functions import entry_block
from mublaslt_passes.ir.lifetimes import lifetimes
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.transforms.memory.frozen import FreezeWeights
from mublaslt_passes.transforms.memory.layouts import RelaxLayouts
from mublaslt_passes.transforms.memory.plan.overwrites import successors

V, M = "memref<4xf32>", "memref<4x4xf32>"


def dgmm(source, out, attributes=""):
    return f"mublaslt.dgmm ins(%v, {source} : {V}, {M}) outs({out} : {M}) {attributes}"


def module_of(body):
    context = mublaslt_dialect.new_context()
    context.allow_unregistered_dialects = True
    text = f"""
    func.func private @kernel() attributes {{mublaslt.kernel, mublaslt.source = ""}}
    func.func @main(%x: {M} {{mublaslt.frozen}}, %y: {M}, %v: {V}, %n: index)
        attributes {{mublaslt.entry = {{}}}} {{
      {body}
      return
    }}"""
    return ir.Module.parse(text, context)


def main_of(module):
    return entry_block(walk(module.operation, {"func.func"})[1])


def test_the_interfaces_answer_for_ops_of_any_dialect():
    module = module_of(f"%w = memref.cast %y : {M} to {M}\n{dgmm('%x', '%w')}")
    cast, op = walk(module.operation, {"memref.cast", "mublaslt.dgmm"})
    assert [declared_effects(op, n) for n in range(3)] == [Effect.READ, Effect.READ, Effect.WRITE]
    assert (list(destinations(op)), list(destinations(cast))) == ([2], [])
    assert view_source(cast) == cast.operands[0] and view_source(op) is None
    with pytest.raises(IndexError, match="has no operand 3"):
        declared_effects(op, 3)


@pytest.mark.parametrize(
    ("body", "is_written"),
    [
        (dgmm("%x", "%y"), False),
        (dgmm("%y", "%x"), True),
        (f"%w = memref.cast %x : {M} to {M}\n{dgmm('%w', '%y')}", False),
        (f"%w = memref.transpose %x (i, j) -> (i, j) : {M} to {M}\n{dgmm('%y', '%w')}", True),
        (f"memref.prefetch %x[%n, %n], read, locality<3>, data : {M}", False),
        (f"%t = bufferization.to_tensor %x : {M} to tensor<4x4xf32>", False),
        (f"%t = bufferization.to_tensor %x writable : {M} to tensor<4x4xf32>", True),
        # These two are pure, but others can then write the memory.
        (f"%p = memref.extract_aligned_pointer_as_index %x : {M} -> index", True),
        (f"%p = builtin.unrealized_conversion_cast %x : {M} to !llvm.ptr", True),
        (f'"unknown.op"(%x) : ({M}) -> ()', True),
    ],
)
def test_an_argument_counts_as_written_unless_it_is_known_not_to_be(body, is_written):
    module = module_of(body)
    assert may_be_written(main_of(module).arguments[0], {}) == is_written


def test_upstream_ops_that_only_read_are_known_to():
    lanes, mask = "vector<4xf32>", "vector<4xi1>"
    maps = "indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>]"
    module = module_of(f"""
      %one = affine.load %x[0, 0] : {M}
      %mask = vector.constant_mask [2] : {mask}
      %at = vector.step : vector<4xindex>
      %a = vector.load %x[%n, %n] : {M}, {lanes}
      %b = affine.vector_load %x[0, 0] : {M}, {lanes}
      %c = vector.transfer_read %x[%n, %n], %one : {M}, {lanes}
      %d = vector.maskedload %x[%n, %n], %mask, %a : {M}, {mask}, {lanes} into {lanes}
      %e = vector.gather %x[%n, %n][%at], %mask, %a
          : {M}, vector<4xindex>, {mask}, {lanes} into {lanes}
      memref.copy %x, %y : {M} to {M}
      linalg.softmax dimension(1) ins(%x : {M}) outs(%y : {M})
      linalg.transpose ins(%x : {M}) outs(%y : {M}) permutation = [1, 0]
      linalg.reduce {{arith.addf}} ins(%x : {M}) outs(%v : {V}) dimensions = [1]
      linalg.map {{math.exp}} ins(%x : {M}) outs(%y : {M})
      linalg.generic {{{maps}, iterator_types = ["parallel", "parallel"]}}
          ins(%x : {M}) outs(%y : {M}) {{
      ^bb0(%unused: f32, %out: f32):
        linalg.yield %one : f32
      }}
      memref.dealloc %x : {M}""")
    x, y, v, _ = main_of(module).arguments
    assert [may_be_written(each, {}) for each in (x, y, v)] == [False, True, True]


@pytest.mark.parametrize(
    ("later", "holds"),
    [
        (dgmm("%x", "%y"), True),
        (dgmm("%y", "%x"), False),
        (f'"unknown.op"(%x) : ({M}) -> ()', False),
    ],
)
def test_a_copy_stands_for_its_source_unless_that_may_change(later, holds):
    module = module_of(
        f"%t = memref.alloc() : {M}\nlinalg.copy ins(%x : {M}) outs(%t : {M})\n{later}"
    )
    alloc, end = walk(module.operation, {"memref.alloc", "func.return"})
    assert (sole_writer(alloc.result, end) is not None) == holds


@pytest.mark.parametrize(
    ("body", "is_relaxed"),
    [
        (dgmm("%x", "%y"), True),
        (f"mublaslt.launch @kernel items(%n) group(%n) ins(%x : {M}) outs(%y : {M})", False),
        (f'"unknown.op"(%x) : ({M}) -> ()', False),
    ],
)
def test_only_a_library_call_takes_any_strides(body, is_relaxed):
    module = module_of(body)
    RelaxLayouts()(module.operation)
    assert ("strided" in str(main_of(module).arguments[0].type)) == is_relaxed


@pytest.mark.parametrize(("user", "is_kept"), [(dgmm("%t", "%y"), True), (dgmm("%y", "%t"), False)])
def test_a_weight_is_prepared_once_if_it_is_only_read(user, is_kept):
    fill = f"mublaslt.launch @kernel items(%n) group(%n) ins(%x : {M}) outs(%t : {M})"
    module = module_of(f"%t = memref.alloc() : {M}\n{fill}\n{user}")
    FreezeWeights(target="cuda")(module.operation)
    assert (not walk(module.operation, {"memref.alloc"})) == is_kept


@pytest.mark.parametrize(("position", "expected"), [(1, {0: 1}), (0, {})])
def test_a_result_takes_the_place_of_only_the_input_that_the_op_offers(position, expected):
    offer = f"{{mublaslt.may_overwrite = array<i64: {position}>}}"
    module = module_of(
        f"%s = memref.alloc() : {M}\n%t = memref.alloc() : {M}\n{dgmm('%s', '%t', offer)}"
    )
    assert successors(lifetimes(main_of(module))) == expected


def test_an_op_on_tensors_moves_to_memrefs_with_no_copy_of_what_it_only_writes():
    vector, matrix = "tensor<4xf32>", "tensor<4x4xf32>"
    module = module_of(
        f"%d = tensor.empty() : {vector}\n%e = tensor.empty() : {matrix}\n"
        f"%r = mublaslt.dgmm ins(%d, %e : {vector}, {matrix}) outs(%e : {matrix}) -> {matrix}"
    )
    with module.context:
        moved = move_to_memrefs(*walk(module.operation, {"mublaslt.dgmm"}))
    assert module.operation.verify() and not len(moved.results)
    assert not walk(module.operation, {"memref.copy"})
