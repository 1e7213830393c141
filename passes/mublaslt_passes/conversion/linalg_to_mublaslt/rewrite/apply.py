"""Puts a plan's call in the program, and hands its results to those who need them."""

from __future__ import annotations

from collections.abc import Container, Hashable
from typing import Any

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_dialect.attributes import Epilogue
from mublaslt_dialect.interfaces import copy_annotations
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import elements
from mublaslt_passes.ir.traversal import defining_op

from ..axes import flatten
from ..decide.geometry import Storage
from ..decide.plan import Plan
from ..read.buffers import BufferChain
from ..read.chain import Chain, InOrder, Place, Step
from ..read.contraction import Contraction
from ..read.expression import Node, ancestry
from ..read.uses import is_matmul, readers
from .arrays import ArrayBuilder
from .destinations import Destination, fresh_destination, in_place_of
from .masks import packed_signs, with_mask
from .scalars import Bound, emit, generic
from .sweep import sweep, sweep_buffers, sweep_moves
from .views import regroup


class Rewriter:
    """Rewrites one contraction. `spared` holds the contractions that are yet to be matched."""

    def __init__(
        self, contraction: Contraction, chain: Chain, plan: Plan, spared: Container[Hashable]
    ) -> None:
        self.contraction, self.chain, self.plan, self.spared = contraction, chain, plan, spared
        self.graph = chain.reader.graph
        self.arrays = ArrayBuilder(self.graph, on_tensors=not isinstance(chain, BufferChain))
        self.forward: ir.Operation | None = None
        """What `plan.mask_from` became."""

    def run(self) -> ir.Operation:
        """Returns the call."""
        with self.contraction.op.op.location:
            if isinstance(self.chain, BufferChain):
                return self._on_memrefs(self.chain)
            return self._on_tensors()

    def _inputs(self) -> dict[str, Any]:
        plan, supply = self.plan, self.arrays.supply
        inputs = {name: supply(*item) for name, item in plan.inputs.items()}
        for name, factor in (("alpha", plan.host_alpha), ("beta", plan.host_beta)):
            if factor is not None:
                inputs[name] = emit([factor], {})[0]
        if plan.signs is not None:
            inputs["aux_in"] = packed_signs(supply(*plan.signs), plan.signs_pass_nan)
        return inputs

    def _call(self, inputs: dict[str, Any], d: ir.Value) -> MatmulOp:
        plan, empty = self.plan, self.arrays.empty
        outputs = {name: empty(item.layout, item.type) for name, item in plan.outputs.items()}
        if plan.aux:
            outputs["aux"] = empty(plan.d_layout, plan.signature.d)
        epilogue = Epilogue("bias" in inputs, plan.activation, plan.aux is not None, plan.bias_grad)
        call = ops.matmul(d=d, epilogue=epilogue, **plan.settings, **inputs, **outputs)
        copy_annotations(self.contraction.op.op, call.operation)
        return call

    def _result(self, d: ir.Value) -> Node:
        """What the chain's end is, in terms of D."""
        plan = self.plan
        node = self.graph.load(d, plan.d_layout)
        if elements.is_integer(plan.end.type) or elements.is_integer(node.type):
            node = self.graph.cast(node, plan.end.type)
        for factor in plan.late_factors:
            node = self.graph.combine("mul", node, factor)
        if plan.late_addend is not None:
            node = self.graph.combine("add", node, self.graph.cast(plan.late_addend, node.type))
        return self.graph.cast(node, plan.end.type)

    def _is_direct(self, place: Place) -> bool:
        """Whether D can be a view of the array at `place`."""
        plan, storage = self.plan, Storage.of(self.graph.load(place.value, place.layout))
        return (
            place.node is plan.end
            and not (plan.late_addend or plan.late_factors)
            and plan.signature.d == plan.end.type
            and storage.order == flatten(plan.d_layout)
            and all(map(storage.holds, plan.d_layout))
        )

    def _on_memrefs(self, chain: BufferChain) -> ir.Operation:
        plan, place = self.plan, chain.place_of(self.plan.end)
        is_direct = self._is_direct(place)
        with ir.InsertionPoint(plan.anchor):
            inputs = self._inputs()
            if not is_direct:
                d = self.arrays.empty(plan.d_layout, plan.signature.d)
            elif self._c_is(place.value):
                d = inputs["c"]
            else:
                d = regroup(place.value, place.layout, plan.d_layout)
            call = self._call(inputs, d)
            if not is_direct:
                self.arrays.store(self._result(d), place.value, place.layout)
            self.arrays.release()
        replaced = chain.steps_to(plan.end)
        buffers = [value for op in replaced for value in op.operands]
        moves = [op for op in dict.fromkeys(chain.moves) if op not in replaced]
        for op in replaced:
            op.erase()
        sweep_buffers(buffers + sweep_moves(moves))
        return call.operation

    def _c_is(self, value: ir.Value) -> bool:
        """Whether C is `value`, in D's own layout."""
        c = self.plan.inputs.get("c")
        if c is None or c.node.value is None:
            return False
        return bool(c.node.value == value) and c.layout == self.plan.d_layout

    def _on_tensors(self) -> ir.Operation:
        plan = self.plan
        with ir.InsertionPoint(plan.anchor):
            inputs = self._inputs()
            if plan.mask_from is not None:
                forward = with_mask(MatmulOp(plan.mask_from))
                self.forward, inputs["aux_in"] = forward.operation, forward.named_results["aux"]
            call = self._call(inputs, self._destination(inputs))
        results = call.named_results
        supplied = {plan.end: self._result(results["d"])}
        if plan.aux:
            supplied[plan.aux] = self.graph.load(results["aux"], plan.d_layout)
        if plan.stands_in:
            supplied[plan.stands_in] = self.graph.load(results["d"], plan.d_layout)
        replacements = self._replacements(supplied)
        replaced = [step.op for step in self.chain.steps]
        last = self._supply_outputs(call, replacements, replaced)
        for old, new in replacements:
            old.replace_all_uses_with(new)
        for op in sorted(set(plan.sunk), key=InOrder):
            op.move_after(last)
            last = op
        sweep(replaced, self.spared)
        if plan.mask_from and self.forward and plan.mask_from != self.forward:
            plan.mask_from.results[0].replace_all_uses_with(self.forward.results[0])
            plan.mask_from.erase()
        return call.operation

    def _destination(self, inputs: dict[str, Any]) -> ir.Value:
        """D goes where the source put it. Otherwise an accumulator is updated in place."""
        plan, c = self.plan, inputs.get("c")
        source = plan.inputs["c"].node.value if c is not None else None
        if source is not None and not self._c_is(source):
            source = None
        place = plan.final_place or self.chain.place_of(plan.end)
        destination = Destination.of(place.value)
        if destination.is_chosen and self._is_direct(place):
            arrays = {name: v for name, v in inputs.items() if isinstance(v.type, ir.ShapedType)}
            read = {name for name, v in arrays.items() if destination.overlaps(v)}
            if not read:
                return regroup(destination.build(), place.layout, plan.d_layout)
            is_in_place = source is not None and Destination.of(source).tensor == destination.tensor
            if read == {"c"} and is_in_place:
                return c
        if source is not None:
            producer = defining_op(source)
            is_sum = producer is not None and is_matmul(producer) and len(readers(source)) <= 2
            if source == self.contraction.init or is_sum:
                return c
        return self.arrays.empty(plan.d_layout, plan.signature.d)

    def _replacements(self, supplied: dict[Node, Node]) -> list[tuple[ir.Value, ir.Value]]:
        plan = self.plan
        gone = set(self.chain.interior(plan.end)) - supplied.keys()
        found = []
        for step in self.chain.steps:
            inputs = {*(step.operands or {}).values(), step.source and step.source.node}
            is_early = step.op.is_before_in_block(plan.anchor)
            with ir.InsertionPoint(step.op):
                for place in step.results:
                    is_first = place.node in supplied and place.node not in inputs and not is_early
                    if is_first or place is plan.final_place:
                        new = self.arrays.supply(supplied[place.node], place.layout, place.value)
                        found.append((place.value, in_place_of(place.value, new)))
                if step.structured and not is_early and (inputs & gone or plan.stands_in in inputs):
                    found += self._remainder(step, supplied, gone)
        return found

    def _remainder(
        self, step: Step, supplied: dict[Node, Node], gone: set[Node]
    ) -> list[tuple[ir.Value, ir.Value]]:
        """What is left of an op of which the call absorbed a part, as a generic."""
        op, source = step.structured, step.source
        assert op is not None and source is not None
        left = [
            n for n, p in enumerate(step.results) if p.node not in gone and p.node not in supplied
        ]
        operands = {node: n for n, node in (step.operands or {}).items() if node not in gone}
        nodes = [step.results[number].node for number in left]
        needed = ancestry(nodes, stop={*supplied, *operands})
        computed = [node for node in needed if node in supplied and node not in operands]
        reads_gone = not gone.isdisjoint((step.operands or {}).values())
        if not left or not gone.isdisjoint(needed) or not (computed or reads_gone):
            return []
        inputs = [
            Bound(node, op.operands[operands[node]], op.maps[operands[node]])
            for node in needed
            if node in operands and node.kind not in ("constant", "scalar")
        ]
        for node in computed:
            value = self.arrays.supply(supplied[node], source.layout, source.value)
            inputs.insert(0, Bound(node, value, op.maps[step.source_number]))
        outputs = [
            Bound(node, fresh_destination(step.results[number].value), op.output_maps[number])
            for node, number in zip(nodes, left, strict=True)
        ]
        with step.op.location:
            results = generic(inputs, outputs)
        return [(step.results[n].value, new) for n, new in zip(left, results, strict=True)]

    def _supply_outputs(
        self,
        call: MatmulOp,
        replacements: list[tuple[ir.Value, ir.Value]],
        replaced: list[ir.Operation],
    ) -> ir.Operation:
        """Replaces the absorbed reductions, and returns the last op that does so early."""
        last = call.operation
        for name, output in self.plan.outputs.items():
            owner = defining_op(output.value)
            assert owner is not None
            is_early = owner.is_before_in_block(call.operation)
            load = self.graph.load(call.named_results[name], output.layout)
            node = self.graph.cast(load, self.graph.element_type(output.value))
            with ir.InsertionPoint(self.plan.anchor if is_early else owner):
                new = self.arrays.supply(node, output.value_layout, output.value)
                new = in_place_of(output.value, new)
            last = (defining_op(new) or last) if is_early and new != load.value else last
            replacements.append((output.value, new))
            replaced.append(owner)
        return last
