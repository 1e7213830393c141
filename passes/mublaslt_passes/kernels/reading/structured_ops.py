"""Reads linalg's structured operations, named or generic, and its softmax."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir
from mlir.dialects import linalg

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import AXIS, COLUMN, ONE, STEP, ZERO, Node, ordered
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.body import Body, checked_read
from mublaslt_passes.kernels.reading.reductions import Reduction, carried, flatten, fold
from mublaslt_passes.kernels.reading.scalar_ops import settle
from mublaslt_passes.kernels.reading.values import Scalar, Unsupported, affine
from mublaslt_passes.kernels.tensors import Tensor, axes_of


def read_structured(block: Block) -> list[Tensor]:
    """The operation's results. On memrefs there are none, and it goes into `block.updates`."""
    nest = _LoopNest(block)
    results = nest.reduce() if nest.reduced else nest.map()
    for result in results:
        result.asserts = bool(nest.body.asserts)
    if not nest.on_memrefs:
        return results
    block.updates.append(
        [(result, out) for result, (out, _) in zip(results, nest.outs, strict=True)]
    )
    return []


def _output_count(op: ir.Operation) -> int:
    if "operandSegmentSizes" in op.attributes:
        return int(ir.DenseI32ArrayAttr(op.attributes["operandSegmentSizes"])[1])
    return len(op.operands) // 2 if op.name == "linalg.reduce" else 1


class _LoopNest:
    def __init__(self, block: Block) -> None:
        self.block, op = block, block.op
        attributes = linalg.get_indexing_maps(op) if len(op.regions) == 1 else None
        if not attributes:
            raise Unsupported
        maps = [ir.AffineMapAttr(attribute).value for attribute in attributes]
        values = list(op.operands)
        tensors = [block.tensor(v) if isinstance(v.type, ir.ShapedType) else None for v in values]
        self.on_memrefs = not len(op.results)
        if any(t and (t.strides is not None) != self.on_memrefs for t in tensors):
            raise Unsupported
        expressions = [list(map.results) for map in maps]
        self.loops = self._loops(maps[0].n_dims, tensors, expressions)
        self.body = Body(block, self.loops, self.on_memrefs)
        places = [tuple(affine(e, self.loops) for e in results) for results in expressions]
        first_out = len(values) - _output_count(op)

        self.ins: list[Scalar] = []
        self.outs: list[tuple[Tensor, tuple[Node, ...]]] = []
        self.read_at: list[list[Node]] = []
        covered = set()
        for number, (value, tensor, where) in enumerate(zip(values, tensors, places, strict=True)):
            if tensor is None:
                self.ins.append(block.scalar(value))
                continue
            is_whole = _is_whole(where, block.shape(tensor))
            if is_whole:
                covered.add(tensor)
            if number < first_out:
                parts = tensor.at(where) if is_whole else checked_read(block, tensor, where)
                self.ins.append(Scalar(tensor.element, parts))
                self.read_at.append([position for position in where if position is not ZERO])
            elif is_whole:
                self.outs.append((tensor, where))
            else:
                raise Unsupported
        self.covers = frozenset(covered)
        if len({frozenset(where) - {ZERO} for _, where in self.outs}) != 1:
            raise Unsupported
        self.reduced = [n for n in self.loops if n is not ZERO and n not in self.outs[0][1]]

    def _loops(
        self, count: int, tensors: Sequence[Tensor | None], maps: Sequence[Sequence[ir.AffineExpr]]
    ) -> list[Node]:
        extents: dict[int, Node] = {}
        for number, (tensor, expressions) in enumerate(zip(tensors, maps, strict=True)):
            for axis, expression in enumerate(expressions):
                if tensor and isinstance(expression, ir.AffineDimExpr):
                    size = tensor.shape[axis]
                    first = extents.setdefault(expression.position, size)
                    problem = f"axis {axis} of operand {number} disagrees with another in size"
                    self.block.require_equal(first, size, problem)
                    if size.op == "const":
                        extents[expression.position] = size
        if len(extents) != count:
            raise Unsupported
        canonical, position = self.block.sizes.canonical, self.block.position
        return [indices.variable(AXIS, canonical(extents[n], position), n) for n in range(count)]

    def _run(self, outs: Sequence[Sequence[Node]]) -> list[Scalar]:
        pairs = zip(self.outs, outs, strict=True)
        args = self.ins + [Scalar(out.element, tuple(parts)) for (out, _), parts in pairs]
        return self.body.run(self.block.op.regions[0], args)

    def _result(self, number: int, parts: Sequence[Node], reduces: Node | None = None) -> Tensor:
        out, axes = self.outs[number]
        tensor = Tensor(_extents(axes), out.element, axes=axes, parts=tuple(parts), reduces=reduces)
        tensor.covers = self.covers
        return self.block.add(tensor)

    def map(self) -> list[Tensor]:
        yielded = self._run([out.at(where) for out, where in self.outs])
        return [
            self._result(number, [scalars.after(self.body.asserts, part) for part in value.parts])
            for number, value in enumerate(yielded)
        ]

    def reduce(self) -> list[Tensor]:
        inits = [out.at(where) for out, where in self.outs]
        states = [
            [carried(init.type, 2 * number + part) for part, init in enumerate(parts)]
            for number, parts in enumerate(inits)
        ]
        updates = [value.parts for value in self._run(states)]
        steps = [list(map(_as_step, *pair)) for pair in zip(states, updates, strict=True)]
        in_order = any(check.depends & STEP for check in self.body.asserts)
        # On memrefs all results share one kernel, which has one kind of loop.
        in_order |= self.on_memrefs and not all(all(parts) for parts in steps)
        results = []
        for number, parts in enumerate(steps):
            found = [step for step in parts if step]
            if in_order or len(found) < len(parts):
                results.append(self._in_order(number, states, inits, updates))
            else:
                results.append(self._in_any_order(number, found, inits[number]))
        return results

    def _in_any_order(
        self, number: int, steps: Sequence[tuple[str, Node]], inits: Sequence[Node]
    ) -> Tensor:
        reducing = [where for where in self.read_at if set(self.reduced) & set(ordered(where))]
        along_rows = all(where[-1] in self.reduced for where in reducing)
        counter, known = flatten(self.reduced, COLUMN if along_rows else STEP)
        terms = scalars.rewrite([scalars.after(self.body.asserts, t) for _, t in steps], known)
        out, axes = self.outs[number]
        combiners = tuple(combiner for combiner, _ in steps)
        reduction = Reduction(_extents(axes), axes, counter, combiners, terms, self.covers)
        # Partial results are smaller than an operand that has every loop's axis.
        loops = set(self.loops) - {ZERO}
        if not self.on_memrefs and any(loops <= set(where) for where in reducing):
            reduction = reduction.split(self.block)
        return reduction.define(self.block, out.element, inits)

    def _in_order(
        self,
        number: int,
        states: Sequence[Sequence[Node]],
        inits: Sequence[Sequence[Node]],
        updates: Sequence[Sequence[Node]],
    ) -> Tensor:
        olds, starts, news = ([n for parts in x for n in parts] for x in (states, inits, updates))
        step, known = flatten(self.reduced, STEP)
        known.update({old: carried(old.type, place) for place, old in enumerate(olds)})
        checked = scalars.rewrite([scalars.after(self.body.asserts, n) for n in news], known)
        finals = dict(zip(olds, fold(step, starts, checked), strict=True))
        return self._result(number, [finals[state] for state in states[number]], step)


def _extents(axes: Sequence[Node]) -> tuple[Node, ...]:
    return tuple(ONE if axis is ZERO else axis.args[0] for axis in axes)


def _is_whole(where: Sequence[Node], shape: Sequence[Node]) -> bool:
    """Whether the loops visit each element of a tensor, and nothing else."""
    moving = [position for position in where if position is not ZERO]
    if len(set(moving)) < len(moving) or any(n.op != "variable" for n in moving):
        return False
    return _extents(where) == tuple(shape)


def _as_step(state: Node, update: Node) -> tuple[str, Node] | None:
    """The combining operation and the term, if that is all the update is."""
    if update.op == "decode" and update.args[0].op == "encode":
        update = update.args[0].args[0]  # The accumulator may be wider than its type.
    if update.op not in scalars.COMBINERS or state not in update.args:
        return None
    term = update.args[update.args[0] is state]
    return None if term.depends & STEP else (update.op, term)


def read_softmax(block: Block) -> list[Tensor]:
    op = block.op
    if not len(op.results):
        raise Unsupported
    source = block.tensor(op.operands[0])
    shape, element = block.typed_shape(op.result, block.shape(source)), source.element
    axes, axis = axes_of(shape), ir.IntegerAttr(op.attributes["dimension"]).value
    others = (*axes[:axis], ZERO, *axes[axis + 1 :])

    def total(combiner: str, of: Tensor) -> Node:
        if shape[axis] is ONE:
            return of.at(axes)[0]
        is_last = indices.product(shape[axis + 1 :]) is ONE
        counter = indices.variable(COLUMN if is_last else STEP, shape[axis])
        terms = of.at((*axes[:axis], counter, *axes[axis + 1 :]))
        reduction = Reduction(
            _extents(others), others, counter, (combiner,), terms, frozenset([of])
        )
        return reduction.split(block).define(block, element, None).at(others)[0]

    def settled(value: Node) -> Node:
        return settle(value, element, block.strict)

    shifted = settled(scalars.binary("subf", source.at(axes)[0], total("maximumf", source)))
    powers = block.define(shape, [settled(scalars.call("exp", shifted))], [source])
    shares = scalars.binary("divf", powers.at(axes)[0], total("addf", powers))
    return [block.define(shape, [settled(shares)], [powers])]
