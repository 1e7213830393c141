"""Gives each addend a place: the bias or C."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from mublaslt_passes.ir import elements

from ..axes import Axis, Layout
from ..read.expression import Node, loads_in, rounded
from ..read.reader import Reader
from ..recognise.formula import Term, is_ordinary
from ..recognise.stages import stages
from .factors import product_of
from .geometry import Geometry, Storage
from .plan import Input, Plan, RefusalError


class Spelling(NamedTuple):
    """An addend is `term` times `node`."""

    term: Term
    node: Node

    @property
    def whole(self) -> Term:
        return self.term.times(Term(1.0, (self.node,)))


class AddendPlacer:
    """With `may_broadcast`, C may repeat along any axis, which costs the runtime a copy.

    A factor that `must_stay` does not become beta.
    """

    def __init__(
        self,
        plan: Plan,
        reader: Reader,
        geometry: Geometry,
        may_broadcast: bool,
        must_stay: Callable[[Term], bool],
    ) -> None:
        self.plan, self.reader, self.geometry = plan, reader, geometry
        self.may_broadcast, self.must_stay = may_broadcast, must_stay
        self.batch = frozenset(axis for run in geometry.batch for axis in run)

    def place(self, addends: Sequence[Term], feeds_reduction: bool) -> None:
        vectors: list[tuple[Term, list[Spelling]]] = []
        matrices: list[list[Spelling]] = []
        for addend in self._separated(addends):
            spellings = self._spellings(addend)
            terms = [spelling.whole for spelling in spellings] or [addend]
            vector = next((term for term in terms if self._is_vector(term)), None)
            if vector:
                vectors.append((vector, spellings))
            else:
                matrices.append(spellings)
        wants_c = len(vectors) > 1 or not self.plan.has("bias")
        if wants_c and vectors and not matrices and not self.geometry.m and vectors[-1][1]:
            # With one row, a residual looks like a second bias.
            matrices.append(vectors.pop()[1])
        if len(matrices) > 1:
            raise RefusalError("too_many_addends")
        if matrices:
            self._place_c(matrices[0], feeds_reduction)
        if vectors:
            self._place_bias([term for term, _ in vectors], feeds_reduction)

    def _separated(self, addends: Sequence[Term]) -> Iterator[Term]:
        """The addends, with any that is itself an unstored sum taken apart."""
        pending = list(addends)[::-1]
        while pending:
            addend = pending.pop()
            node = addend.factors[0] if addend.factors else None
            if node is None or node.kind != "add" or not all(map(loads_in, node.args)):
                yield addend
            else:
                pending += [
                    Term(addend.coefficient, (arg, *addend.factors[1:])) for arg in node.args
                ]

    def _varies(self, factors: Sequence[Node]) -> frozenset[Axis]:
        found = [self.reader.axes_of(factor) for factor in factors]
        if None in found:
            raise RefusalError("addend_layout", "the addend is indexed across a reshape")
        return frozenset(axis for item in found for axis in item or ())

    def _is_vector(self, term: Term) -> bool:
        allowed = set(self.geometry.n)
        if self.plan.has("batch_vectors") and self.geometry.m:
            allowed |= self.batch
        return self._varies(term.factors) <= allowed

    def _spellings(self, addend: Term) -> list[Spelling]:
        if not addend.factors:
            return []
        main = max(addend.factors, key=lambda factor: len(self._varies([factor])))
        rest = list(addend.factors)
        rest.remove(main)
        outer = Term(addend.coefficient, tuple(rest))
        numerics = self.plan.policy.numerics
        return [
            Spelling(outer.times(stage.term), stage.node)
            for stage in stages(self.reader, main, lambda varies: not varies)
            if not stage.conjugated
            and (numerics.moves_factors or not stage.is_relaxed)
            and (numerics.moves_factors or Term() in (outer, stage.term))
        ]

    def _place_c(self, spellings: list[Spelling], feeds_reduction: bool) -> None:
        self.plan.need("c")
        refusals = []
        for is_last_resort in (False, True):
            for spelling in reversed(spellings):
                try:
                    return self._try_c(spelling, feeds_reduction, is_last_resort)
                except RefusalError as refusal:
                    refusals.append(refusal)
        raise refusals[0]

    def _try_c(self, spelling: Spelling, feeds_reduction: bool, may_transpose: bool) -> None:
        plan, geometry = self.plan, self.geometry
        beta, node = spelling
        if node.kind != "load":
            raise RefusalError("unknown_epilogue", "the addend is computed in the same op")
        storage = Storage.of(node)
        runs = [run for run in (*geometry.batch, geometry.m, geometry.n) if run]
        present = [run for run in runs if storage.axes.intersection(run)]
        if not all(map(storage.holds, present)):
            raise RefusalError("addend_layout", "no strides describe the addend")
        varies, matrix = self._varies([node]), {*geometry.m, *geometry.n}
        is_shared = not feeds_reduction and varies == storage.axes == matrix
        if varies != matrix | self.batch and not (is_shared or self.may_broadcast):
            raise RefusalError("addend_layout", "the addend repeats, but not as a bias does")
        if geometry.n in present and not (may_transpose or storage.ends_in(geometry.n)):
            raise RefusalError("addend_layout", "the addend is transposed")
        if node.type != plan.signature.d:
            raise RefusalError("addend_type", f"it is {node.type}, the result {plan.signature.d}")
        self._place_beta(beta)
        rows, columns = (run if run in present else () for run in (geometry.m, geometry.n))
        arrangement = geometry.arrange(storage, rows, columns)
        plan.inputs["c"] = Input(node, arrangement.layout)
        plan.settings["permute_c"] = arrangement.full_permutation
        plan.absorbed.add("c")

    def _place_beta(self, beta: Term) -> None:
        plan = self.plan
        compute = elements.compute_type(plan.signature.d)
        if beta == Term():
            return
        if self._varies(beta.factors):
            raise RefusalError("nonuniform_scale", "C takes one factor for all its elements")
        if beta.factors and not plan.policy.numerics.assumes_finite:
            raise RefusalError("runtime_beta")
        if not is_ordinary(beta.coefficient, compute):
            raise RefusalError("unknown_epilogue", "C's factor is zero, or too large or small")
        if self.must_stay(beta):
            raise RefusalError("exact_value", "the library would not round C times its factor")
        if not beta.factors:
            plan.settings["beta"] = beta.coefficient
        elif not any(map(loads_in, beta.factors)):
            plan.host_beta = product_of(self.reader, beta, compute)
        else:
            plan.need("device_alpha")
            plan.inputs["beta"] = Input(product_of(self.reader, beta, compute), ())
        plan.absorbed.add("beta")

    def _place_bias(self, terms: list[Term], feeds_reduction: bool) -> None:
        plan, graph = self.plan, self.reader.graph
        plan.need("bias")
        varies = self._varies([factor for term in terms for factor in term.factors])
        layout: Layout = (self.geometry.n,)
        if varies & self.batch:
            if feeds_reduction:
                raise RefusalError("addend_layout", "the addend differs from batch to batch")
            layout = (*self.geometry.batch, self.geometry.n)
        compute = elements.compute_type(plan.signature.d)
        parts = [product_of(self.reader, term, compute) for term in terms]
        total = functools.reduce(lambda left, right: graph.combine("add", left, right), parts)
        stored = self.reader.bare(total)
        allowed = bias_types(plan)
        if stored.type not in allowed:
            widest = max(allowed, key=elements.bits)
            if not all(self._survives(term, widest) for term in terms):
                raise RefusalError("addend_type", f"the bias would be rounded to {widest}")
            stored = graph.cast(total, widest)
        plan.inputs["bias"] = Input(stored, layout)
        plan.absorbed.add("bias")

    def _survives(self, term: Term, of_type: str) -> bool:
        """Whether storing `term` as `of_type` keeps all the precision that its data came with."""
        if not term.factors:
            return rounded(term.coefficient.real, of_type) == term.coefficient
        is_plain = term.coefficient in (1, -1) and len(term.factors) == 1
        if not (is_plain or self.plan.policy.numerics.moves_factors):
            return False
        return elements.holds(of_type, self.reader.bare(term.factors[0]).type)


def bias_types(plan: Plan) -> list[str]:
    a, _, d = plan.signature
    types = ["bf16" if elements.bits(d) == 8 else d]
    types += ["f32"] * (plan.has("bias_f32") and elements.bits(d) < 32)
    return types + [a] * (plan.has("bias_narrow") and d == "f32" and elements.bits(a) == 16)
