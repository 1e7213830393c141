"""Takes the longest formula that can be planned, and says what stopped a longer one."""

from __future__ import annotations

import contextlib
from typing import NamedTuple

from mublaslt_dialect.definitions import GATED
from mublaslt_passes.ir import elements
from mublaslt_passes.ir.linalg_view import is_irregular
from mublaslt_passes.ir.traversal import defining_op
from mublaslt_passes.target.decomposition.product import needs_runs, with_int8_in_runs

from ..axes import flatten, static_size
from ..read.buffers import BufferChain
from ..read.chain import Chain, Place, TensorChain
from ..read.contraction import Contraction
from ..read.decisions import Decisions
from ..read.expression import Node
from ..read.reader import Reader
from ..recognise.formula import ONE, Formula, is_power_of_two, recognise, term_of
from .factors import nan_if_infinite
from .operands import OperandChoices
from .plan import Plan, Policy, RefusalError
from .planner import Planner
from .stops import Stops


class Decision(NamedTuple):
    chain: Chain
    plan: Plan
    stop: RefusalError | None
    may_improve: bool
    """Whether only other users keep a GELU out; a backward call may yet absorb them."""


def decide(reader: Reader, contraction: Contraction, policy: Policy) -> Decision:
    """Raises a `RefusalError` if the contraction cannot be lowered at all."""
    if contraction.layout is None:
        raise RefusalError("unsupported_layout", "the result is indexed by a window or a diagonal")
    if contraction.is_depthwise:
        raise RefusalError("unsupported_layout", "a depthwise convolution is no matrix product")
    if any(map(is_irregular, contraction.op.operands)):
        raise RefusalError("unsupported_layout", "a memref's layout is not strided")
    is_moved = any(not is_power_of_two(factor) for factor in contraction.factors)
    if is_moved and elements.is_float(contraction.type) and not policy.numerics.moves_factors:
        raise RefusalError("strict_numerics", "each product is scaled before it is summed")
    policy = policy._replace(numerics=policy.numerics.of(contraction.op.op))
    is_long = needs_runs(static_size(contraction.summed))
    if policy.splits_int8 and is_long and elements.is_integer(contraction.type):
        policy = policy._replace(capabilities=with_int8_in_runs(policy.capabilities))
    decisions = Decisions(contraction.op.op)
    choices = OperandChoices(reader, contraction, policy, decisions)
    chain, init = _follow(reader, contraction)
    alpha = ONE
    for factor in contraction.factors:
        alpha = alpha.times(term_of(factor))
    if not (elements.is_integer(contraction.type) or policy.numerics.assumes_finite):
        alpha = nan_if_infinite(reader, alpha)
    addends = () if init.constant == 0 else (term_of(init),)
    start = Formula(alpha, addends, adds_integers=bool(addends) and elements.is_integer(init.type))
    for operands in choices.ranked(chain):
        planner = Planner(contraction, chain, operands, policy, decisions)
        plan = _plan_root(planner, start, init)
        if plan is not None:
            return _Search(planner, start, plan).decision()
    a, b = (reader.bare(side).type for side in (contraction.a, contraction.b))
    target = policy.capabilities.target
    raise RefusalError("unsupported_types", f"{target} has no {a} x {b} -> {contraction.type}")


def _follow(reader: Reader, contraction: Contraction) -> tuple[Chain, Node]:
    """The chain after the contraction, and what the contraction accumulates onto."""
    op, layout = contraction.op.op, contraction.layout or ()
    node = reader.graph.root(contraction.type)
    if len(op.results):
        origin = defining_op(contraction.init)
        # Any contents will do for an empty tensor, and zeros need not be read.
        is_empty = origin is not None and origin.name == "tensor.empty"
        zero = reader.graph.constant(0, node.type)
        init = zero if is_empty else reader.operand(contraction.init, layout)
        return TensorChain(reader, op, Place(op.result, node, layout)), init
    if contraction.init in contraction.op.inputs:
        raise RefusalError("aliased_buffers", "the result overwrites an operand")
    chain = BufferChain(reader, contraction, Place(contraction.init, node, layout))
    return chain, chain.init


def _plan_root(planner: Planner, start: Formula, init: Node) -> Plan | None:
    """The call for the contraction alone. What it cannot do exactly is done after it."""
    graph, root = planner.chain.reader.graph, planner.chain.root
    late = planner.contraction.correction
    if not _needs_finishing(planner.contraction):
        with contextlib.suppress(RefusalError):
            return planner.plan(root, start)
    is_late_factor = elements.is_integer(root.type) and start.alpha != ONE
    if start.addends:
        late = init if late is None else graph.combine("add", late, init)
    formula = Formula(ONE if is_late_factor else start.alpha)
    try:
        plan = planner.plan(root, formula, is_finished_later=is_late_factor or late is not None)
    except RefusalError:
        return None
    plan.late_addend = late
    plan.late_factors = planner.contraction.factors if is_late_factor else ()
    what = "zero points are" if planner.contraction.correction else "initial value is"
    plan.workarounds += [f"the {what} added after the call"] * (late is not None)
    return plan


def _needs_finishing(contraction: Contraction) -> bool:
    """Whether the result is wrapped, quantised or corrected, which has to follow the call."""
    is_integer = elements.is_integer(contraction.type)
    wraps = is_integer and (bool(contraction.factors) or contraction.type != "i32")
    return wraps or elements.bits(contraction.type) == 8 or contraction.correction is not None


class _Search:
    def __init__(self, planner: Planner, start: Formula, root_plan: Plan) -> None:
        self.planner, self.chain = planner, planner.chain
        self.plan = root_plan
        self.refusals: dict[Node, RefusalError] = {}
        self.formulas = {self.chain.root: start}
        if not _needs_finishing(planner.contraction):
            self.formulas = recognise(self.chain, start)
        for node in reversed(list(self.formulas)[1:]):
            if not self.chain.can_end_at(node) or not self._pays(node):
                continue
            try:
                self.plan = planner.plan(node, self.formulas[node])
                break
            except RefusalError as refusal:
                self.refusals[node] = refusal

    def _pays(self, node: Node) -> bool:
        """Whether ending at `node` beats leaving its last steps to the op that reads it."""
        formula = self.formulas[node]
        earlier = node
        is_wider = is_rescaled = False
        while earlier.kind in ("cast", "mul", "div", "neg") and not formula.unscaled:
            args = [arg for arg in earlier.args if arg.chained]
            before = self.formulas.get(args[0]) if len(args) == 1 else None
            if before is None or before.activation != formula.activation:
                break
            earlier = args[0]
            is_wider = is_wider or elements.bits(earlier.type) < elements.bits(node.type)
            is_rescaled = is_rescaled or (
                before.addends != formula.addends and self._has_bias(before)
            )
        return not (is_wider or is_rescaled) or not self._is_read_by_linalg(node)

    def _has_bias(self, formula: Formula) -> bool:
        whole = frozenset(flatten(self.planner.contraction.layout or ()) or ())
        arrays = [term.factors[0] for term in formula.addends if term.factors]
        return any(self.chain.reader.axes_of(array) != whole for array in arrays)

    def _is_read_by_linalg(self, node: Node) -> bool:
        exits = self.chain.exits[node]
        return bool(self.chain.users[node]) or any(
            op.name.startswith(("linalg.", "mublaslt.")) for op in exits
        )

    def decision(self) -> Decision:
        may_improve = any(
            refusal.reason == "second_user" and self.formulas[node].activation in GATED
            for node, refusal in self.refusals.items()
        )
        stop = Stops(self.chain, self.plan, self.formulas, self.refusals).first()
        return Decision(self.chain, self.plan, stop, may_improve)
