"""Compiles one forward, backward or inference graph of AOTAutograd."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from typing import Any

import torch
from torch.fx import GraphModule, Node

import mublaslt_mlir
from mublaslt_dialect.errors import TargetError
from mublaslt_mlir import probe
from mublaslt_mlir.execution.in_place import UpdatingFunction
from mublaslt_mlir.extras import MissingExtraError
from mublaslt_mlir.frontends.pytorch.emit.specs import is_dense
from mublaslt_mlir.frontends.pytorch.emit.to_linalg import to_linalg
from mublaslt_mlir.frontends.pytorch.graph import locations
from mublaslt_mlir.frontends.pytorch.graph.assembly import CompiledRegion, assemble
from mublaslt_mlir.frontends.pytorch.graph.boundaries import with_orders
from mublaslt_mlir.frontends.pytorch.graph.channels_last import keep_channels_last, mark_sequences
from mublaslt_mlir.frontends.pytorch.graph.in_place import in_place_variant, with_updates_in_place
from mublaslt_mlir.frontends.pytorch.graph.index_bounds import mark_indices_in_range
from mublaslt_mlir.frontends.pytorch.graph.nodes import (
    is_getitem,
    kind_of,
    producer,
    tensors_of,
    traced_value,
)
from mublaslt_mlir.frontends.pytorch.graph.partition import Plan, Region, partition
from mublaslt_mlir.frontends.pytorch.graph.rewrites import prepare
from mublaslt_mlir.frontends.pytorch.graph.state import new_values, take_states, updates_state
from mublaslt_mlir.frontends.pytorch.graph.support import TARGETS, refusals, refusals_of_devices
from mublaslt_mlir.frontends.pytorch.graph.translate import Program, translate, translate_alone
from mublaslt_mlir.frontends.pytorch.graph.writes import allowing_overlap
from mublaslt_mlir.frontends.pytorch.weights.frozen import FrozenWeights
from mublaslt_passes.target import profiles

from ..checks import check_options, warn_of_fallback
from .options import Options
from .profiling import with_events
from .replay.obstacles import obstacle
from .replay.replayer import Replayer, warn_of_direct_run
from .reporting import check_requirements, describe_graph
from .rules import Kind


class GraphCompiler:
    """Whatever fails to compile stays in PyTorch, and the rest is cut into regions again."""

    def __init__(self, module: GraphModule, options: Options, frozen: Collection[Node]) -> None:
        self._module, self._options, self._frozen = module, options, frozen
        self._compiled: dict[Region, CompiledRegion] = {}

    def run(self) -> Callable[..., Any]:
        changed = take_states(self._module.graph)
        prepare(self._module)
        mark_indices_in_range(self._module.graph)
        if not changed:
            keep_channels_last(self._module.graph, self._options.target)
            mark_sequences(self._module.graph)
        states = new_values(self._module.graph, changed)
        refused = refusals(self._module.graph)
        refused |= refusals_of_devices(self._module.graph, self._options.target)
        while True:
            plan = with_updates_in_place(partition(self._module.graph, refused), states)
            plan = with_orders(plan, self._frozen)
            more = _unfit(plan) or self._compile_regions(plan)
            if not more:
                break
            refused |= more
        compiled = {region: self._compiled[region] for region in plan.regions}
        if self._options.on_report is not None or self._options.require:
            explanation = describe_graph(compiled, refused)
            if self._options.on_report is not None:
                self._options.on_report(explanation)
            check_requirements(self._options.requirements, explanation)
        forward: Callable[..., Any] = assemble(self._module, plan, compiled, states).forward
        return self._replayed(forward, plan, changed) if self._options.replays else forward

    def _replayed(
        self, forward: Callable[..., Any], plan: Plan, changed: Collection[Node]
    ) -> Callable[..., Any]:
        graph = self._module.graph
        steps = len(plan.regions) + sum(
            isinstance(step, Node) and bool(tensors_of(step)) and not is_getitem(step)
            for step in plan.steps
        )
        devices = (tensor.device for node in graph.nodes for tensor in tensors_of(node))
        device = next((each for each in devices if each.type in ("cuda", "musa")), None)
        # The runtime replays a single region by itself.
        if device is None or steps < 2:
            return forward
        reason = "it has frozen weights" if self._frozen else obstacle(graph, device)
        if reason := reason or self._why_no_graphs(device):
            warn_of_direct_run(reason)
            return forward
        return Replayer(forward, graph, changed, steps, device)

    def _why_no_graphs(self, device: torch.device) -> str | None:
        """The rule of the runtime's own replay. On some SDKs a capture ends the process."""
        if setting := os.environ.get("MUBLASLT_GRAPHS"):
            return None if setting == "1" else f"MUBLASLT_GRAPHS is {setting}"
        profile = os.fspath(self._profile(device))
        is_known = profiles.resolve(self._target(device), profile).graphs
        return None if is_known else "the probe has not seen graphs work on this device"

    def _compile_regions(self, plan: Plan) -> dict[Node, str]:
        """Compiles what is new in the plan. Returns the ops to leave out, if that fails."""
        for region in plan.regions:
            if region in self._compiled:
                continue
            check_options(
                self._target(region.device),
                self._numerics(region),
                None,
                self._profile(region.device),
            )
            try:
                program = translate(
                    region.members,
                    region.results,
                    plan.free,
                    region.overwrites,
                    permuted=region.permuted,
                    private=region.private,
                )
                if not any(isinstance(n, Node) and tensors_of(n) for n in program.arguments):
                    return dict.fromkeys(_ops(region), "its region would read no tensor")
                self._compiled[region] = self._compile(program, region)
            except (TargetError, MissingExtraError):
                raise
            except Exception as error:
                return self._blame(region, error)
        return {}

    def _target(self, device: torch.device) -> str:
        return self._options.target or TARGETS[device.type]

    def _numerics(self, region: Region) -> str:
        return self._options.numerics or self._options.precision.numerics_of(region.members)

    def _profile(self, device: torch.device) -> str | os.PathLike[str]:
        if self._options.profile is not None:
            return self._options.profile
        return probe.device_profile(self._target(device), device.index or 0)

    def _compile(self, program: Program, region: Region) -> CompiledRegion:
        source = to_linalg(program.text, [locations.as_mlir(site) for site in program.sites])
        options = self._options
        frozen = [
            index
            for index, each in enumerate(program.arguments)
            if isinstance(each, Node) and each in self._frozen
        ]
        function = mublaslt_mlir.compile(
            source,
            target=self._target(region.device),
            numerics=self._numerics(region),
            emulation=options.emulation,
            profile=self._profile(region.device),
            tune=options.tune,
            frozen=frozen,
        )
        if updated := function._program.in_place:
            function = function._afresh(UpdatingFunction)
        callable_: Callable[..., Any] = FrozenWeights(function, frozen) if frozen else function
        callable_ = allowing_overlap(callable_, updated) if updated else callable_
        name = f"from {locations.describe(region.members[0])}"
        return CompiledRegion(program, with_events(callable_, name), function.report)

    def _blame(self, region: Region, error: Exception) -> dict[Node, str]:
        """The ops that fail alone; failing that all but the matmuls, and at last those."""
        ops = _ops(region)
        verdicts: dict[str, bool] = {}
        culprits = []
        for node in ops:
            program = translate_alone(node)
            if program.text not in verdicts:
                verdicts[program.text] = self._compiles(program, region)
            culprits += [] if verdicts[program.text] else [node]
        culprits = culprits or [node for node in ops if kind_of(node) is not Kind.MATMUL] or ops
        reason = warn_of_fallback(error, f"{len(culprits)} of {len(ops)} ops in PyTorch")
        return dict.fromkeys(culprits, reason)

    def _compiles(self, program: Program, region: Region) -> bool:
        try:
            self._compile(program, region)
        except Exception:
            return False
        return True


def _ops(region: Region) -> list[Node]:
    return [node for node in region.members if not is_getitem(node)]


def _unfit(plan: Plan) -> dict[Node, str]:
    """Ops whose region would gain nothing, or could not give the strides that eager does."""
    reasons: dict[Node, str] = {}
    for region in plan.regions:
        ops = _ops(region)
        # PyTorch would copy a whole state for an update that it cannot make in place.
        saves_copy = bool(region.overwrites) and updates_state(ops[0])
        saves_copy = saves_copy and in_place_variant(ops[0]) is None
        is_alone = len(ops) == 1 and kind_of(ops[0]) is not Kind.MATMUL and not saves_copy
        if not region.results or is_alone:
            reasons |= dict.fromkeys(ops, "there is nothing to fuse it with")
        for result in (each for each in region.results if each not in plan.overwrites):
            if not tensors_of(result) or not is_dense(traced_value(result)):
                reasons[producer(result)] = "its result is not dense"
    return reasons
