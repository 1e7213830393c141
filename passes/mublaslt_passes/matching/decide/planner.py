"""Plans the call for one formula, or refuses it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.matching import elements
from mublaslt_passes.matching.axes import Layout, flatten, resolved, static_size
from mublaslt_passes.matching.decide.addends import AddendPlacer
from mublaslt_passes.matching.decide.factors import place_factors, product_of
from mublaslt_passes.matching.decide.geometry import Geometry, Storage, find_geometry
from mublaslt_passes.matching.decide.operands import Operand, Operands
from mublaslt_passes.matching.decide.outputs import OutputFinder, need_aux, second_user
from mublaslt_passes.matching.decide.plan import Input, Plan, Policy, RefusalError
from mublaslt_passes.matching.read.aliasing import may_overlap
from mublaslt_passes.matching.read.buffers import BufferChain
from mublaslt_passes.matching.read.chain import Chain, Place
from mublaslt_passes.matching.read.contraction import Contraction
from mublaslt_passes.matching.read.expression import Node, loads_in
from mublaslt_passes.matching.read.uses import readers
from mublaslt_passes.matching.recognise.formula import ONE, Formula
from mublaslt_passes.targets import Signature
from mublaslt_passes.traversal import defining_op

_OTHER_FORM = {"erf": "tanh", "tanh": "erf"}
_EMULATED = {"bf16x9": ("f32", "complex<f32>"), "fixed_point": ("f64", "complex<f64>")}


class _Site(NamedTuple):
    """One way to lay the call out."""

    geometry: Geometry
    a: Operand
    b: Operand
    final_place: Place | None = None


@dataclass(frozen=True)
class Planner:
    contraction: Contraction
    chain: Chain
    operands: Operands
    policy: Policy

    def plan(self, end: Node, formula: Formula) -> Plan:
        self._check_numerics(formula)
        blockers = self.chain.blockers(end)
        if blockers and not (formula.activation or self.chain.reductions):
            raise second_user(blockers[0])
        # A repeating C costs a copy, which pays only if it saves a pass over the result.
        may_broadcast = bool(formula.activation) or end is self.chain.root
        refusals: list[RefusalError] = []
        for d_type, broadcasts in itertools.product(self._d_types(end), (False, True)):
            is_needed = any(refusal.reason == "addend_layout" for refusal in refusals)
            if broadcasts and not (may_broadcast and is_needed):
                continue
            for site in self._sites(end, formula):
                try:
                    plan = self._start(end, d_type, site)
                    self._fill(plan, site, formula, broadcasts)
                    OutputFinder(plan, self.chain, site.geometry, formula).find(blockers)
                    return plan
                except RefusalError as refusal:
                    refusals.append(refusal)
        raise min(refusals, key=lambda item: item.reason == "addend_layout")

    def _check_numerics(self, formula: Formula) -> None:
        numerics = self.policy.numerics
        if formula.is_relaxed and not numerics.drops_roundings:
            raise RefusalError("strict_numerics")
        if formula.drops_nan and not numerics.assumes_finite:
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

    def _sites(self, end: Node, formula: Formula) -> Iterator[_Site]:
        """D as it is last wanted, as `end` has it, as the source has it, and else as a copy."""
        root = self.chain.steps[0].results[0]
        own = list(self._oriented(root))
        span = max((len(site.geometry.m + site.geometry.n) for site in own), default=0)
        place = self.chain.place_of(end)
        others = [] if flatten(place.layout) == flatten(root.layout) else [place]
        if isinstance(self.chain, BufferChain):
            own, others = list(self._oriented(place)), []
        for final in [*self._transposes(end, formula), *others]:
            for site in self._oriented(final):
                geometry = site.geometry
                is_whole = len(geometry.m + geometry.n) >= span
                if geometry.is_direct and is_whole and not self._copies_more(site, own[0]):
                    yield site._replace(final_place=final if final is not place else None)
        direct = [site for site in own if site.geometry.is_direct]
        if len(direct) == 2 and self._is_better_as_a_row(direct[0].geometry, formula):
            direct.reverse()
        yield from direct or [self._copied(own[0])]

    def _is_better_as_a_row(self, geometry: Geometry, formula: Formula) -> bool:
        """Whether the result is one column, whose addend would be a bias if it were one row."""
        if geometry.n or geometry.batch or not geometry.m:
            return False
        loads = [factor for addend in formula.addends for factor in addend.factors]
        added = [load for load in loads if load.value != self.contraction.init]
        return any(map(self.chain.reader.axes_of, added))

    @staticmethod
    def _copies_more(site: _Site, than: _Site) -> bool:
        def copies(geometry: Geometry) -> int:
            return (geometry.a.order is None) + (geometry.b.order is None)

        return copies(site.geometry) > copies(than.geometry)

    def _transposes(self, end: Node, formula: Formula) -> list[Place]:
        """The transposes of `end` on a path that nothing else reads from, the last first."""
        places = self.chain.places[end]
        is_alone = len(self.chain.first_step[end].results) == 1 and not self.chain.blockers(end)
        if not is_alone or formula.saved or isinstance(self.chain, BufferChain):
            return []
        found = []
        for before, place in itertools.pairwise(places):
            if readers(before.value) != [defining_op(place.value)]:
                break
            if flatten(place.layout) not in (None, flatten(before.layout)):
                found.append(place)
        return found[::-1]

    def _oriented(self, place: Place) -> Iterator[_Site]:
        """The call that writes `place`, and the same with the operands swapped."""
        d = Storage.of_layout(place.layout, place.value)
        first, second = self.operands.first, self.operands.second
        supports = [
            support
            for signature, support in self.policy.capabilities.signatures.items()
            if {signature.a, signature.b} == {first.node.type, second.node.type}
        ]
        k_innermost = any(support.k_innermost for support in supports)
        if d is None:
            return
        for a, b in ((first, second), (second, first)):
            storages = Storage.of(a.node), Storage.of(b.node)
            yield _Site(find_geometry(*storages, d, self.contraction.summed, k_innermost), a, b)

    def _copied(self, site: _Site) -> _Site:
        return site._replace(geometry=replace(site.geometry, d=site.geometry.d.copied()))

    def _start(self, end: Node, d_type: str, site: _Site) -> Plan:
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

    def _fill(self, plan: Plan, site: _Site, formula: Formula, may_broadcast: bool) -> None:
        reader, geometry = self.chain.reader, site.geometry
        if formula.addends and formula.adds_integers != elements.is_integer(plan.signature.d):
            raise RefusalError("addend_type", "integers and floats are not added alike")
        place_factors(plan, reader, geometry, site.a.term, site.b.term, formula.alpha)
        placer = AddendPlacer(plan, reader, geometry, may_broadcast)
        placer.place(formula.addends, bool(self.chain.reducers(plan.end)))
        if formula.activation:
            plan.activation = self._activation(plan, formula.activation)
        if formula.saved:
            self._add_saved(plan, geometry, formula.saved)
        if formula.unscaled:
            plan.need("scale_d")
        if formula.scale_d != ONE:
            plan.inputs["scale_d"] = Input(product_of(reader, formula.scale_d, "f32"), ())
            plan.absorbed.add("scale_d")
        has_epilogue = bool(plan.activation or "bias" in plan.inputs)
        plan.need(*["batch", "batched_epilogue"][: bool(geometry.batch) * (1 + has_epilogue)])
        plan.need(*["c_with_epilogue"] * (has_epilogue and "c" in plan.inputs))
        self._check_buffers(plan)

    def _activation(self, plan: Plan, name: str) -> str:
        """The activation to run for `name`, which only fast numerics can make another."""
        forward = name.removeprefix("d")
        plan.absorbed.add(forward if name == forward else name.partition("_")[0])
        kind, _, form = forward.partition("_")
        if plan.has(forward) or not form or not plan.has(f"{kind}_{_OTHER_FORM[form]}"):
            plan.need(forward)
            return name
        other, target = _OTHER_FORM[form], self.policy.capabilities.target
        if not self.policy.numerics.swaps_gelu:
            raise RefusalError(
                "gelu_form", f"this is the {form} form; {target} has the {other} form"
            )
        plan.workarounds.append(f"GELU's {other} form runs in place of the {form} form")
        return name.replace(form, other)

    def _add_saved(self, plan: Plan, geometry: Geometry, saved: Node) -> None:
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
        forward = defining_op(saved.value) if saved.value is not None else None
        is_same = resolved(saved.layout) == layout == plan.d_layout
        if forward is None or not is_same or not self._can_give_mask(forward):
            raise RefusalError("saved_value", "dReLU needs the mask of a ReLU that is fused here")
        plan.mask_from = forward

    def _can_give_mask(self, op: ir.Operation) -> bool:
        if op.name != MatmulOp.OPERATION_NAME:
            return False
        matmul = MatmulOp(op)
        types = map(self.chain.reader.graph.element_type, (matmul.a, matmul.b, matmul.d))
        is_relu = matmul.epilogue.activation == "relu" and matmul.scale_d is None
        has_aux = self.policy.capabilities.has("aux", Signature(*types))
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
