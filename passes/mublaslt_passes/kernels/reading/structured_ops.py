"""Reads linalg's structured operations, named or generic."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from mublaslt_passes.ir.linalg_view import Structured, read_linalg
from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.elements import ELEMENTS
from mublaslt_passes.kernels.algebra.nodes import AXIS, COLUMN, STEP, ZERO, Node, ordered
from mublaslt_passes.kernels.reading.arg_extremes import Extreme
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.reading.body import Body, checked_read
from mublaslt_passes.kernels.reading.reductions import Reduction, carried, flatten, fold
from mublaslt_passes.kernels.reading.scalar_ops import settle
from mublaslt_passes.kernels.reading.values import Scalar, Unsupported, affine
from mublaslt_passes.kernels.tensors import MOST_WORDS, Tensor, extents_of

# The parts of each result's element.
Parts = Sequence[tuple[Node, ...]]


def read_structured(block: Block) -> list[Tensor]:
    """The operation's results. On memrefs there are none, and it goes into `block.updates`."""
    nest = _LoopNest(block)
    results = nest.reduce() if nest.reduced else nest.map()
    for result in results:
        result.asserts = bool(nest.body.asserts)
    if not nest.on_memrefs:
        return results
    update = [(result, out) for result, (out, _) in zip(results, nest.outs, strict=True)]
    words = {word for result, out in update for word in (out, *result.operands, *out.operands)}
    if len(words) > MOST_WORDS:
        raise Unsupported
    block.updates.append(update)
    return []


class _LoopNest:
    def __init__(self, block: Block) -> None:
        self.block, op = block, block.op
        if (view := read_linalg(op)) is None or not view.outputs:
            raise Unsupported
        values = view.operands
        tensors = [block.tensor(v) if isinstance(v.type, ir.ShapedType) else None for v in values]
        self.on_memrefs = not len(op.results)
        if any(t and (t.strides is not None) != self.on_memrefs for t in tensors):
            raise Unsupported
        self.loops = self._loops(view)
        self.body = Body(block, self.loops, self.on_memrefs)
        places = [tuple(affine(e, self.loops) for e in index.results) for index in view.maps]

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
            if number < view.input_count:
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

    def _loops(self, view: Structured) -> list[Node]:
        extents: dict[int, Node] = {}
        for number, axis, loop in view.dimensions:
            if loop is not None:
                size = self.block.tensor(view.operands[number]).shape[axis]
                problem = f"axis {axis} of operand {number} disagrees with another in size"
                self.block.require_equal(extents.setdefault(loop, size), size, problem)
                if size.op == "const":
                    extents[loop] = size
        if len(extents) != view.maps[0].n_dims:
            raise Unsupported
        canonical, position = self.block.sizes.canonical, self.block.position
        return [indices.variable(AXIS, canonical(extents[n], position), n) for n in sorted(extents)]

    def _run(self, outs: Sequence[Sequence[Node]]) -> list[Scalar]:
        pairs = zip(self.outs, outs, strict=True)
        args = self.ins + [Scalar(out.element, tuple(parts)) for (out, _), parts in pairs]
        return self.body.run(self.block.op.regions[0], args)

    def _result(self, number: int, parts: Sequence[Node], reduces: Node | None = None) -> Tensor:
        out, axes = self.outs[number]
        tensor = Tensor(
            extents_of(axes), out.element, axes=axes, parts=tuple(parts), reduces=reduces
        )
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
            tuple(carried(init.type, 2 * number + part) for part, init in enumerate(parts))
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
            if not in_order and len(found) == len(parts):
                reduction = self._in_any_order(number, found)
                element = self.outs[number][0].element
                results.append(reduction.define(self.block, element, inits[number]))
            elif not in_order and (place := self._place_of_extreme(number, states, inits, updates)):
                results.append(self._result(number, [place]))
            else:
                results.append(self._in_order(number, states, inits, updates))
        return results

    def _place_of_extreme(
        self, number: int, states: Parts, inits: Parts, updates: Parts
    ) -> Node | None:
        """An argmax or argmin along rows."""
        if len(states) != 2 or len(states[0] + states[1]) != 2 or not self._along_rows():
            return None
        (state,), (init,), (update,) = (x[1 - number] for x in (states, inits, updates))
        step = _as_step(state, update)
        extreme = Extreme(state, init, *step) if step else None
        label = extreme.label(states[number][0], updates[number][0]) if extreme else None
        if extreme is None or label is None:
            return None

        def total(combiner: str, term: Node) -> Node:
            reduction = self._in_any_order(number, [(combiner, term)])
            return reduction.define(self.block, ELEMENTS[term.type], None).at(reduction.axes)[0]

        return extreme.winner(label, inits[number][0], self.reduced, total)

    def _reducing_reads(self) -> list[list[Node]]:
        return [where for where in self.read_at if set(self.reduced) & set(ordered(where))]

    def _along_rows(self) -> bool:
        is_last = all(where[-1] in self.reduced for where in self._reducing_reads())
        return is_last or self.block.keeps_rows_whole

    def _in_any_order(self, number: int, steps: Sequence[tuple[str, Node]]) -> Reduction:
        counter, known = flatten(self.reduced, COLUMN if self._along_rows() else STEP)
        terms = scalars.rewrite([scalars.after(self.body.asserts, t) for _, t in steps], known)
        axes = self.outs[number][1]
        combiners = tuple(combiner for combiner, _ in steps)
        reduction = Reduction(extents_of(axes), axes, counter, combiners, terms, self.covers)
        # Partial results are smaller than an operand that has every loop's axis.
        loops = set(self.loops) - {ZERO}
        may_split = any(loops <= set(where) for where in self._reducing_reads())
        return reduction.split(self.block) if may_split and not self.on_memrefs else reduction

    def _in_order(self, number: int, states: Parts, inits: Parts, updates: Parts) -> Tensor:
        olds, starts, news = ([n for parts in x for n in parts] for x in (states, inits, updates))
        step, known = flatten(self.reduced, STEP)
        known.update({old: carried(old.type, place) for place, old in enumerate(olds)})
        checked = scalars.rewrite([scalars.after(self.body.asserts, n) for n in news], known)
        finals = dict(zip(olds, fold(step, starts, checked), strict=True))
        element, exact = self.outs[number][0].element, self.block.is_exact(self.block.op)
        parts = [settle(finals[state], element, exact) for state in states[number]]
        return self._result(number, parts, step)


def _is_whole(where: Sequence[Node], shape: Sequence[Node]) -> bool:
    """Whether the loops visit each element of a tensor, and nothing else."""
    moving = [position for position in where if position is not ZERO]
    if len(set(moving)) < len(moving) or any(n.op != "variable" for n in moving):
        return False
    return extents_of(where) == tuple(shape)


def _as_step(state: Node, update: Node) -> tuple[str, Node] | None:
    """The combining operation and the term, if the update only applies it, perhaps under masks."""
    links = {each: _as_sum(each) for each in ordered([update]) if each.depends & STEP}
    combiners = {link.op for link in links.values()} & scalars.COMBINERS
    if len(combiners) != 1:
        return None
    (combiner,) = combiners
    nothing = scalars.identity(combiner, state.type)
    # Each of these values is the state combined with a term.
    terms = {state: nothing}
    for value, link in links.items():
        moving = [arg for arg in link.args if arg.depends & STEP]
        if link.op == "decode" and moving[0].op == "encode" and moving[0].args[0] in terms:
            terms[value] = terms[moving[0].args[0]]  # The accumulator may be wider than its type.
        elif any(arg not in terms for arg in moving):
            continue
        elif link.op == "select" and moving == list(link.args[1:]):
            terms[value] = scalars.select(link.args[0], *(terms[arg] for arg in moving))
        elif link.op == combiner and len(moving) == 1:
            old, new = terms[moving[0]], link.args[link.args[0] is moving[0]]
            terms[value] = new if old is nothing else scalars.binary(combiner, old, new)
    return (combiner, terms[update]) if update in terms else None


def _as_sum(value: Node) -> Node:
    """Spells a difference or a fused multiply-add as a sum."""
    if value.op == "subf":
        return scalars.binary("addf", value.args[0], scalars.negate(value.args[1]))
    if value.op == "call" and value.attr == "fma":
        return scalars.binary("addf", value.args[2], scalars.binary("mulf", *value.args[:2]))
    return value
