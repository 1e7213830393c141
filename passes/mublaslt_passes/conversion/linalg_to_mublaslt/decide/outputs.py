"""Finds what a call can supply besides D, so that other users need not hold a fusion back."""

from __future__ import annotations

import math

from mlir import ir

from mublaslt_dialect.definitions import ROWS
from mublaslt_passes.ir import elements
from mublaslt_passes.ir.traversal import defining_op, users

from ..axes import Layout, Run, flatten, static_size
from ..read.chain import Blocker, Chain, Place, Reduction, TensorChain
from ..read.decisions import Decisions, Reach
from ..read.expression import Node, ancestry, only_rounds, uncast
from ..recognise.activations import ORDERINGS
from ..recognise.formula import Formula
from .geometry import Geometry
from .plan import Output, Plan, RefusalError

_MOVABLE = ("linalg.", "tensor.", "arith.", "math.", "affine.apply", "mublaslt.matmul")


def second_user(blocker: Blocker) -> RefusalError:
    return RefusalError("second_user", f"{blocker.op.name} needs an earlier value", blocker.op)


def is_amax(reduction: Reduction) -> bool:
    return reduction.kind in ("max", "maxnum") and uncast(reduction.node).kind == "abs"


def is_sum(reduction: Reduction, of: Node, kept: Run) -> bool:
    is_plain = reduction.kind == "add" and reduction.start == 0
    return is_plain and uncast(reduction.node) is uncast(of) and flatten(reduction.layout) == kept


class OutputFinder:
    """Adds outputs to `plan`, or refuses it if a value inside it is still needed."""

    def __init__(
        self, plan: Plan, chain: Chain, geometry: Geometry, formula: Formula, decisions: Decisions
    ) -> None:
        self.plan, self.chain, self.geometry, self.formula = plan, chain, geometry, formula
        self.decisions, self.may_differ = decisions, plan.policy.numerics.drops_roundings

    def find(self, blockers: list[Blocker], reductions: list[Reduction]) -> None:
        plan = self.plan
        blockers = self._serve_pre_activation(blockers)
        for reduction in reductions:
            if self._take_reduction(reduction):
                plan.reductions.append(reduction.op)
                blockers = [item for item in blockers if not self._serves(item, reduction)]
        if blockers:
            raise second_user(blockers[0])
        is_plain = not (plan.activation or "bias" in plan.inputs or plan.outputs)
        if is_plain and not self.geometry.batch and plan.has("bias_grad_ab"):
            for name, kept in (("a", self.geometry.m), ("b", self.geometry.n)):
                if self._take_operand_sum(name, kept):
                    break

    def _serve_pre_activation(self, blockers: list[Blocker]) -> list[Blocker]:
        plan, node = self.plan, self.formula.pre_activation
        if not isinstance(self.chain, TensorChain) or self.formula.saved or self.formula.unscaled:
            return blockers
        while node is not None:
            own = [item for item in blockers if item.node is node]
            if own and node.type == plan.signature.d and self.chain.places[node]:
                if plan.activation == "relu":
                    if not all(item.user and _tests_sign(item.user, node) for item in own):
                        return blockers
                    plan.stands_in = node
                elif not ROWS[plan.activation or ""].backward or self._needs_one_rounding(
                    node, own
                ):
                    return blockers
                else:
                    need_aux(plan, self.geometry, "aux")
                    plan.aux = node
                    plan.absorbed.add("aux")
                plan.anchor = self.chain.first_step[node].op
                return [item for item in blockers if item.node is not node]
            node = node.args[0] if only_rounds(node) else None
        return blockers

    def _needs_one_rounding(self, node: Node, blockers: list[Blocker]) -> bool:
        """Whether a reader decides by a rounded aux, while GELU would see it unrounded."""
        ops = [blocker.op for blocker in blockers]
        return node.type != elements.compute_type(node.type) and any(
            self.decisions.depend_on(place.value, Reach.NEAR_OR_EXTREME, ops)
            for place in self.chain.places[node]
        )

    def _take_reduction(self, reduction: Reduction) -> bool:
        plan, geometry = self.plan, self.geometry
        result = self.formula.unscaled or plan.end
        is_exact = self.may_differ or result.type == elements.compute_type(result.type)
        if plan.bias_grad is None and self.formula.saved and is_sum(reduction, result, geometry.n):
            is_taken = plan.has("bias_grad") and not geometry.batch and is_exact
            return is_taken and self._take_sum("bias_grad", reduction, geometry.n)
        if "amax_d" in plan.outputs or not is_amax(reduction) or not plan.has("amax"):
            return False
        is_filled = static_size(axis for run in plan.d_layout for axis in run)
        starts_low = reduction.start == 0 or (reduction.start == -math.inf and is_filled)
        is_whole = uncast(uncast(reduction.node).args[0]) is uncast(result) and not any(
            reduction.layout
        )
        keeps_nan = reduction.kind == "max" or plan.policy.numerics.assumes_finite
        if not (is_whole and starts_low and keeps_nan):
            return False
        # The library takes the maximum in f32, of values that it has not rounded yet.
        on_the_way = ancestry([reduction.node], stop={uncast(result)})
        if any(node.type != "f32" for node in on_the_way):
            return False
        output = Output("f32", (), reduction.op.result, reduction.layout)
        return self._take("amax_d", "amax", output)

    def _take_operand_sum(self, name: str, kept: Run) -> bool:
        """The weight gradient's call reads all of dy anyway, so it can sum it for the bias."""
        load = self.plan.inputs[name].node
        order = flatten(load.layout) if load.kind == "load" else None
        if load.value is None or not isinstance(load.value.type, ir.RankedTensorType):
            return False
        if not order or not self.geometry.k or order[-1] not in kept:
            return False
        root = Place(load.value, self.chain.reader.graph.root(load.type), load.layout)
        chain = TensorChain(self.chain.reader, self.plan.anchor, root, only_casts=True)
        for reduction in chain.reductions:
            steps = [node.type for node in chain.interior(reduction.node)] + [reduction.node.type]
            is_exact = self.may_differ or all(elements.holds(t, load.type) for t in steps)
            is_wanted = is_exact and is_sum(reduction, root.node, kept)
            if is_wanted and self._take_sum(f"bias_grad_{name}", reduction, kept):
                return True
        return False

    def _take_sum(self, kind: str, reduction: Reduction, kept: Run) -> bool:
        of_type = self.plan.signature.d
        target: tuple[ir.Value, Layout] | None = (reduction.op.result, reduction.layout)
        if not elements.holds(of_type, reduction.node.type):
            target = self._rounded_sum(reduction, of_type)
        if target is None or not self._take(
            "bias_grad", "bias_grad", Output(of_type, (kept,), *target)
        ):
            return False
        self.plan.bias_grad = kind
        return True

    def _rounded_sum(self, reduction: Reduction, of_type: str) -> tuple[ir.Value, Layout] | None:
        """Where a wide sum is stored as `of_type`, if nothing reads it before that."""
        reader = self.chain.reader
        root = Place(reduction.op.result, reader.graph.root(reduction.node.type), reduction.layout)
        chain = TensorChain(reader, reduction.op, root, only_casts=True)
        casts = chain.users[root.node]
        if chain.exits[root.node] or [cast.type for cast in casts] != [of_type]:
            return None
        places = chain.places[casts[0]]
        return (places[0].value, places[0].layout) if places else None

    def _take(self, name: str, absorbed: str, output: Output) -> bool:
        sunk = _users_before(output.value, self.plan.anchor)
        if sunk is None:
            return False
        self.plan.outputs[name] = output
        self.plan.sunk += sunk
        self.plan.absorbed.add(absorbed)
        return True

    def _serves(self, blocker: Blocker, reduction: Reduction) -> bool:
        """Whether `blocker` is on the way to `reduction` and to nothing else."""
        node, chain = blocker.user, self.chain
        if node is None:
            return bool(blocker.op == reduction.op)
        while len(chain.users[node]) == 1 and not chain.exits[node]:
            node = chain.users[node][0]
        return not chain.users[node] and chain.exits[node] == [reduction.op]


def need_aux(plan: Plan, geometry: Geometry, feature: str) -> None:
    """Refuses unless the library can write or read a GELU aux beside this D."""
    plan.need(feature)
    multiple = plan.policy.capabilities.signatures[plan.signature].aux_multiple
    columns = static_size(geometry.n)
    if multiple > 1 and (columns is None or columns % multiple):
        raise plan.lack(f"aux where N is not a multiple of {multiple}")
    if plan.d_layout != (*geometry.batch, geometry.m, geometry.n):
        raise plan.lack("aux beside a permuted result")


def _tests_sign(user: Node, node: Node) -> bool:
    """Whether `user` is `node > 0` or its opposite."""
    if user.kind != "compare" or user.predicate not in ORDERINGS:
        return False
    is_greater, inclusive, _ = ORDERINGS[user.predicate]
    is_first = user.args[0] is node
    return bool(user.args[is_first].constant == 0) and (is_greater == is_first) != inclusive


def _users_before(value: ir.Value, anchor: ir.Operation) -> list[ir.Operation] | None:
    """All that needs `value` and comes before `anchor`; None if it cannot move after it."""
    found: dict[ir.Operation, None] = {}
    owner = defining_op(value)
    if owner is None or owner.block != anchor.block:
        return None
    pending = users(value)
    while pending:
        op = pending.pop()
        while op.parent != anchor.parent:
            op = op.parent.operation
        if op in found or op.block != anchor.block or anchor.is_before_in_block(op):
            continue
        if op == anchor or not op.name.startswith(_MOVABLE) or not len(op.results):
            return None
        found[op] = None
        pending += [user for result in op.results for user in users(result)]
    return list(found)
