"""Plans the call for one formula, or refuses it."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

from mlir import ir

from mublaslt_dialect.definitions import ROWS
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import elements
from mublaslt_passes.ir.traversal import defining_op
from mublaslt_passes.report.records import reported_name
from mublaslt_passes.target.needs import signature_of
from mublaslt_passes.target.targets import Signature

from ..axes import Layout, flatten, resolved, static_size
from ..read.aliasing import may_overlap
from ..read.buffers import BufferChain
from ..read.chain import Chain
from ..read.contraction import Contraction
from ..read.decisions import Decisions
from ..read.expression import Node, loads_in
from ..recognise.formula import ONE, Formula
from .addends import AddendPlacer
from .exactness import check_exactness, must_stay
from .factors import place_factors, product_of, refuse_gated_addends
from .geometry import Geometry, Storage
from .operands import Operand, Operands
from .outputs import OutputFinder, need_aux, second_user
from .plan import Input, Plan, Policy, RefusalError
from .sites import Site, Sites

_OTHER_FORM = {"gelu_erf": "gelu_tanh", "gelu_tanh": "gelu_erf"}
_EMULATED = {"bf16x9": ("f32", "complex<f32>"), "fixed_point": ("f64", "complex<f64>")}


@dataclass(frozen=True)
class Planner:
    contraction: Contraction
    chain: Chain
    operands: Operands
    policy: Policy
    decisions: Decisions

    def plan(self, end: Node, formula: Formula, is_finished_later: bool = False) -> Plan:
        """If D `is_finished_later`, it is not yet the value at `end`, which others reduce."""
        self._check_numerics(formula)
        blockers = self.chain.blockers(end)
        if blockers and not (formula.activation or self.chain.reductions):
            raise second_user(blockers[0])
        # A repeating C costs a copy, which pays only if it saves a pass over the result.
        may_broadcast = bool(formula.activation) or end is self.chain.root
        sites = Sites(self.contraction, self.chain, self.operands, self.policy)
        refusals: list[RefusalError] = []
        for d_type, broadcasts in itertools.product(self._d_types(end), (False, True)):
            is_needed = any(refusal.reason == "addend_layout" for refusal in refusals)
            if broadcasts and not (may_broadcast and is_needed):
                continue
            for site in sites.of(end, formula):
                try:
                    plan = self._start(end, d_type, site)
                    self._fill(plan, site, formula, broadcasts)
                    finder = OutputFinder(plan, self.chain, site.geometry, formula, self.decisions)
                    finder.find(blockers, [] if is_finished_later else self.chain.reductions)
                    check_exactness(plan, formula, self.chain, self.decisions)
                    return plan
                except RefusalError as refusal:
                    refusals.append(refusal)
        # With rows and columns exchanged a bias counts as a matrix, which the user never wrote.
        telling = refusals[:1] + [item for item in refusals if item.reason != "too_many_addends"]
        raise min(telling, key=lambda item: item.reason == "addend_layout")

    def _check_numerics(self, formula: Formula) -> None:
        numerics = self.policy.numerics
        if formula.is_relaxed and not numerics.drops_roundings:
            raise RefusalError("strict_numerics")
        if formula.activation == "relu" and formula.drops_nan and not numerics.assumes_finite:
            raise RefusalError("relu_drops_nan")
        if not formula.saturates and not numerics.assumes_finite:
            raise RefusalError("unclamped_fp8")

    def _d_types(self, end: Node) -> list[str]:
        """The result's own type, then the compute type, which needs a cast after the call."""
        compute = elements.compute_type(self.operands.first.node.type)
        if end is self.chain.root:
            is_plain = elements.bits(end.type) > 8 and end.type != compute
            return [end.type, compute] if is_plain else [compute]
        # Ending before a cast is as good, but an op on memrefs cannot be split.
        is_new = end.kind != "cast" or not self.chain.can_end_at(end.args[0])
        may_cast = is_new and elements.holds(compute, end.type) and compute != end.type
        return [end.type, compute] if may_cast else [end.type]

    def _start(self, end: Node, d_type: str, site: Site) -> Plan:
        geometry = site.geometry
        signature = Signature(site.a.node.type, site.b.node.type, d_type)
        d = geometry.arrange(geometry.d, geometry.m, geometry.n, full=True)
        final = site.final_place and defining_op(site.final_place.value)
        plan = Plan(self.policy, signature, end, d.layout, final or self.chain.first_step[end].op)
        support = self.policy.capabilities.signatures.get(signature)
        if support is None:
            raise plan.lack("this result type")
        sizes = (static_size(geometry.n), static_size(geometry.k))
        if support.multiple > 1 and any(size is None or size % support.multiple for size in sizes):
            raise plan.lack(f"N or K that is not a multiple of {support.multiple}")
        plan.settings["permute_d"] = d.full_permutation
        plan.final_place = site.final_place
        if geometry.d.order not in (None, flatten(self.contraction.layout or ())):
            plan.absorbed.add("permute_d")
        if self.operands.workaround:
            plan.workarounds.append(self.operands.workaround)
        if d_type != end.type:
            plan.workarounds.append(f"{d_type} result, then a cast: no fused {end.type} result")
        elif d_type != self.contraction.type:
            plan.absorbed.add("cast_d")
        self._add_operand(plan, "a", site.a, geometry)
        self._add_operand(plan, "b", site.b, geometry)
        emulation = self.policy.emulation
        if emulation and signature.a in _EMULATED[emulation.kind]:
            plan.settings["emulation"] = emulation
        elif self.policy.numerics.allows_tf32 and plan.has("tf32"):
            plan.settings["compute"] = "f32_fast_tf32"
        return plan

    def _add_operand(self, plan: Plan, name: str, operand: Operand, geometry: Geometry) -> None:
        storage = geometry.a if name == "a" else geometry.b
        rows, columns = (geometry.m, geometry.k) if name == "a" else (geometry.k, geometry.n)
        arrangement = geometry.arrange(storage, rows, columns)
        k_innermost = self.policy.capabilities.signatures[plan.signature].k_innermost
        is_free = name == "b" and storage.order is None
        if is_free and (k_innermost or Storage.of(operand.node).ends_in(geometry.k)):
            arrangement = geometry.arrange(storage, columns, rows)._replace(transposed=True)
        node = operand.node
        if operand.conjugated and not arrangement.transposed:
            node = self.chain.reader.graph.apply("complex.conj", [node], node.type)
        plan.inputs[name] = Input(node, arrangement.layout)
        plan.settings[f"permute_{name}"] = arrangement.permutation
        flags = {
            f"transpose_{name}": arrangement.transposed,
            f"conjugate_{name}": operand.conjugated and arrangement.transposed,
        }
        plan.settings.update(flags)
        flags[f"cast_{name}"] = operand.skips_cast
        plan.absorbed.update(flag for flag, is_set in flags.items() if is_set)

    def _fill(self, plan: Plan, site: Site, formula: Formula, may_broadcast: bool) -> None:
        reader, geometry = self.chain.reader, site.geometry
        if formula.addends and formula.adds_integers != elements.is_integer(plan.signature.d):
            raise RefusalError("addend_type", "integers and floats are not added alike")
        if not geometry.m and not self.policy.numerics.assumes_finite:
            refuse_gated_addends(reader, formula)
        place_factors(plan, reader, geometry, site.a.term, site.b.term, formula.alpha)
        result = self.chain.place_of(plan.end).value
        stays = functools.partial(must_stay, result=result, decisions=self.decisions)
        placer = AddendPlacer(plan, reader, geometry, may_broadcast, stays)
        placer.place(formula.addends, bool(self.chain.reducers(plan.end)))
        if formula.activation:
            plan.activation = self._activation(plan, formula.activation)
        if formula.saved:
            self._add_saved(plan, geometry, formula.saved, passes_nan=not formula.drops_nan)
        if formula.unscaled:
            plan.need("scale_d")
        if formula.scale_d != ONE:
            plan.inputs["scale_d"] = Input(product_of(reader, formula.scale_d, "f32"), ())
            plan.absorbed.add("scale_d")
        has_epilogue = bool(plan.activation or "bias" in plan.inputs)
        if geometry.batch:
            plan.need("batch")
        if geometry.batch and has_epilogue:
            plan.need("batched_epilogue")
        if "c" in plan.inputs and has_epilogue:
            plan.need("c_with_epilogue")
        if has_epilogue and plan.signature.a in self.policy.capabilities.limits.slow_epilogues:
            raise RefusalError("slow_epilogue")
        self._check_buffers(plan)

    def _activation(self, plan: Plan, name: str) -> str:
        """The activation to run for `name`, which only fast numerics can make another."""
        forward = ROWS[name].word
        plan.absorbed.add(reported_name(name))
        if plan.has(forward) or forward not in _OTHER_FORM or not plan.has(_OTHER_FORM[forward]):
            plan.need(forward)
            return name
        form, other = ROWS[forward].curve, ROWS[_OTHER_FORM[forward]].curve
        target = self.policy.capabilities.target
        if not self.policy.numerics.swaps_gelu:
            raise RefusalError(
                "gelu_form", f"this is the {form} form; {target} has the {other} form"
            )
        plan.workarounds.append(f"GELU's {other} form runs in place of the {form} form")
        return name.replace(form, other)

    def _add_saved(self, plan: Plan, geometry: Geometry, saved: Node, passes_nan: bool) -> None:
        saved = self.chain.reader.bare(saved)
        layout: Layout = (*geometry.batch, geometry.m, geometry.n)
        if "bias" in plan.inputs:
            raise plan.lack("a bias before a backward activation")
        if flatten(saved.layout) != flatten(layout):
            raise RefusalError("saved_value", "it is not laid out as the gradient is")
        if plan.activation != "drelu":
            need_aux(plan, geometry, "backward")
            if saved.type != plan.signature.d:
                raise RefusalError("saved_value", f"it is {saved.type}, not {plan.signature.d}")
            plan.inputs["aux_in"] = Input(saved, layout)
            return
        plan.need("backward")
        if plan.d_layout != layout or isinstance(self.chain, BufferChain):
            raise RefusalError("saved_value", "dReLU's mask is made only for tensors in row order")
        forward = Input(saved, layout).producer
        # The library's mask is set for NaN, so it serves only a source that lets NaN pass.
        is_same = passes_nan or self.policy.numerics.assumes_finite
        is_same = is_same and resolved(saved.layout) == layout
        if forward and is_same and self._can_give_mask(forward):
            plan.mask_from = forward
        else:
            plan.signs, plan.signs_pass_nan = Input(saved, layout), passes_nan

    def _can_give_mask(self, op: ir.Operation) -> bool:
        if op.name != MatmulOp.OPERATION_NAME:
            return False
        matmul = MatmulOp(op)
        signature = signature_of(matmul)
        # The mask is taken before D is rounded, so it is set where a small value becomes 0.
        # In bf16, only subnormal numbers do.
        keeps_signs = signature.d in ("f32", "f64") or (
            signature.d == "bf16" and self.policy.numerics.drops_roundings
        )
        is_relu = matmul.epilogue.activation == "relu" and matmul.scale_d is None
        has_aux = self.policy.capabilities.has("aux", signature) and keeps_signs
        return (
            is_relu and has_aux and not matmul.permute_d and len(op.results) == 1 + bool(matmul.aux)
        )

    def _check_buffers(self, plan: Plan) -> None:
        """On memrefs the call may read what it writes only as C, and in D's own layout."""
        if not isinstance(self.chain, BufferChain):
            return
        d = self.chain.place_of(plan.end)
        sources = set(self.contraction.op.operands[:-1])
        for name, item in plan.inputs.items():
            values = {load.value for load in loads_in(item.node)} - sources
            is_in_place = (
                name == "c"
                and values == {d.value}
                and resolved(item.node.layout) == resolved(d.layout)
            )
            if may_overlap(values, [d.value]) and not is_in_place:
                raise RefusalError("aliased_buffers")
