"""Reads the operations that change a few elements of a tensor, so that only those are written."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from mlir import ir

from mublaslt_passes.ir.discardable import ENTRY, SKIPS_OUTSIDE
from mublaslt_passes.ir.functions import Entry, entry_block
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import BITS, ONE, TRUE, ZERO, Node, is_float, ordered
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.values import Unsupported
from mublaslt_passes.kernels.tensors import MOST_WORDS, Tensor, Update, axes_of, extents_of

_DEEPEST_CONDITION = 8


def state_of(last: ir.Operation) -> dict[ir.Value, ir.Value | None]:
    """For `Block.state`, given the block's last operation."""
    function = last.parent
    while function is not None and function.name != "func.func":
        function = function.parent
    if function is None or ENTRY not in function.attributes:
        return {}
    entry, arguments = Entry.of(function), entry_block(function).arguments
    returned = list(last.operands) if last.name == "func.return" else []
    return {
        arguments[argument]: returned[result] if returned else None
        for result, argument in entry.ties.items()
        if isinstance(arguments[argument].type, ir.RankedTensorType)
    }


def define_update(
    block: Block,
    whole: Tensor,
    axes: Sequence[Node],
    where: Sequence[Node],
    values: Sequence[Node],
    guard: Node = TRUE,
    covers: Iterable[Tensor] = (),
    may_repeat: bool = False,
) -> Tensor:
    """`whole` with `values` at `where`, for each value of `axes` at which `guard` holds."""
    writes = Tensor(
        extents_of(axes), whole.element, axes=tuple(axes), parts=(guard, *where, *values)
    )
    result = Tensor(block.shape(whole), whole.element, destination=whole)
    if len(writes.operands | result.operands) >= MOST_WORDS - 2:
        raise Unsupported
    result.update = Update(writes, may_repeat)
    block.add(result)
    writes.covers, writes.op, writes.position = frozenset(covers), result.op, result.position
    return result


def read_scatter(block: Block) -> Tensor:
    source, whole, table = map(block.tensor, block.op.operands)
    scattered, limits = list(block.op.attributes["scatter_dims"]), block.shape(whole)
    leading = block.shape(table)[:-1]
    keeps_ones = len(source.shape) == len(leading) + len(limits)
    kept = [axis for axis in range(len(limits)) if keeps_ones or axis not in scattered]
    shape = [*leading, *(ONE if axis in scattered else limits[axis] for axis in kept)]
    for axis, (size, wanted) in enumerate(zip(source.shape, shape, strict=True)):
        block.require_equal(size, wanted, f"axis {axis} of the source has the wrong size")
    axes = axes_of([block.sizes.canonical(size, block.position) for size in shape])
    where = dict(zip(kept, axes[len(leading) :], strict=True))
    for number, axis in enumerate(scattered):
        (index,) = table.at([*axes[: len(leading)], indices.index(number)])
        where[axis] = scalars.cast("extsi", index, "i64")
    inside = scalars.both(*(scalars.within(where[axis], limits[axis]) for axis in scattered))
    if SKIPS_OUTSIDE not in block.op.attributes:
        failure = scalars.check(scalars.invert(inside), block.message("an index is out of range"))
        inside = scalars.after([failure], inside)
    place = [where[axis] for axis in range(len(limits))]
    return define_update(block, whole, axes, place, source.at(axes), inside, [source], True)


def as_selected_update(block: Block, tensor: Tensor) -> Tensor:
    """An update in its place, if it keeps the old state except at one index of some axes."""
    if tensor.reduces or tensor.asserts or {part.op for part in tensor.parts} != {"select"}:
        return tensor
    conditions, chosen, others = zip(*(part.args for part in tensor.parts), strict=True)
    for old, new, is_inverted in ((others, chosen, False), (chosen, others, True)):
        whole = old[0].attr[0] if old[0].op == "read" else None
        if whole is None or not block.is_state(whole) or len(set(conditions)) > 1:
            continue
        if block.shape(whole) != block.shape(tensor) or old != whole.at(tensor.axes):
            continue
        condition = _spelled_out(conditions[0])
        known, guard = _solved(scalars.invert(condition) if is_inverted else condition, tensor.axes)
        if known:
            update = _selected(block, whole, tensor.axes, known, (guard, *new))
            block.defined.remove(tensor)
            return update
    return tensor


def _selected(
    block: Block,
    whole: Tensor,
    axes: Sequence[Node],
    known: dict[Node, Node],
    roots: Sequence[Node],
) -> Tensor:
    inside = scalars.both(*(scalars.within(index, axis.args[0]) for axis, index in known.items()))
    guard, *values = scalars.rewrite(roots, dict(known), lambda n: scalars.guarded(n, inside))
    left = [ZERO if axis in known else axis for axis in axes]
    where = [known.get(axis, axis) for axis in axes]
    return define_update(block, whole, left, where, values, scalars.both(inside, guard))


def _spelled_out(value: Node, depth: int = _DEEPEST_CONDITION) -> Node:
    """Replaces the reads of computed integers, such as counters and masks, by their formulas."""

    def expand(read: Node) -> Node:
        if read.op != "read" or read.args[0] is not TRUE or is_float(read.type) or not read.depends:
            return read
        tensor: Tensor = read.attr[0]
        if not depth or not tensor.parts or tensor.reduces or tensor.asserts:
            return read
        known = {a: p for a, p in zip(tensor.axes, read.args[1:], strict=True) if a.depends}
        return _spelled_out(scalars.rewrite(tensor.parts, known)[0], depth - 1)

    return scalars.rewrite([value], {}, expand)[0]


def _solved(condition: Node, axes: Sequence[Node]) -> tuple[dict[Node, Node], Node]:
    """The axes that the condition fixes, and what else it asks."""
    known: dict[Node, Node] = {}
    pending, rest = [condition], TRUE
    while pending:
        test = pending.pop()
        if test.op == "andi":
            pending += test.args
            continue
        for counter, index in _equated(test):
            axis = _counted(counter)
            used = set(ordered([index, *known.values()]))
            if axis and axis in axes and axis not in known and used.isdisjoint([axis, *known]):
                known[axis] = scalars.cast("extsi", index, "i64")
                break
        else:
            rest = scalars.both(rest, test)
    return known, rest


def _equated(test: Node) -> list[tuple[Node, ...]]:
    predicate = "eq"
    if test.op == "xori" and test.args[1] is TRUE:
        test, predicate = test.args[0], "ne"
    return [test.args, test.args[::-1]] if (test.op, test.attr) == ("cmpi", predicate) else []


def _counted(counter: Node) -> Node | None:
    """The axis that `counter` is, perhaps in a narrower type that holds all of it."""
    if counter.op == "trunci" and counter.type != "i1":
        fits = indices.is_below(counter.args[0], indices.index(1 << BITS[counter.type] - 1))
        counter = counter.args[0] if fits else counter
    return counter if counter.op == "variable" else None
