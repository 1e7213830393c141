"""The whole way from linalg to the LLVM dialect."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from mlir import ir

from mublaslt_passes import module_pass
from mublaslt_passes.conversion.linalg_to_mublaslt.convert import ConvertLinalgToMublaslt
from mublaslt_passes.conversion.to_llvm import ConvertToLlvm
from mublaslt_passes.conversion.to_loops import ConvertToLoops
from mublaslt_passes.conversion.to_runtime.entry_points import AddEntryPoints
from mublaslt_passes.conversion.to_runtime.failures import ReturnOnFailure
from mublaslt_passes.conversion.to_runtime.memory import LowerMemory
from mublaslt_passes.conversion.to_runtime.ops.convert import ConvertMublasltToRuntime
from mublaslt_passes.conversion.to_runtime.results import PlaceResults
from mublaslt_passes.kernels import OutlineKernels
from mublaslt_passes.kernels.attention.expand import ExpandAttention
from mublaslt_passes.kernels.attention.fuse import FuseAttention
from mublaslt_passes.kernels.products.expand import ExpandProducts
from mublaslt_passes.module_pass import ConvertingPass, ModulePass
from mublaslt_passes.report import Report
from mublaslt_passes.target import profiles
from mublaslt_passes.transforms.classify import ClassifyFunctions
from mublaslt_passes.transforms.emulation.expand import ExpandEmulation
from mublaslt_passes.transforms.entries import DeclareEntries
from mublaslt_passes.transforms.guards.scalars import GuardScalars
from mublaslt_passes.transforms.guards.scatters import GuardScatters
from mublaslt_passes.transforms.guards.shapes import GuardShapes
from mublaslt_passes.transforms.guards.sizes import CheckSizes
from mublaslt_passes.transforms.inline import Inline
from mublaslt_passes.transforms.legalize import Legalize
from mublaslt_passes.transforms.memory.bufferize import Bufferize
from mublaslt_passes.transforms.memory.buffers import PrepareBuffers
from mublaslt_passes.transforms.memory.frozen import FreezeWeights
from mublaslt_passes.transforms.memory.global_state import BufferizeGlobals
from mublaslt_passes.transforms.memory.layouts import RelaxLayouts
from mublaslt_passes.transforms.memory.overwritten import SnapshotMemrefs
from mublaslt_passes.transforms.memory.pack_operands import PackOperands
from mublaslt_passes.transforms.memory.plan.offsets import PlanMemory
from mublaslt_passes.transforms.memory.write_back import WriteBack
from mublaslt_passes.transforms.rearrangements import ExpandRearrangements
from mublaslt_passes.transforms.reporting import FinishReport, StartReport
from mublaslt_passes.transforms.siblings.batch import BatchSiblings
from mublaslt_passes.transforms.siblings.join import JoinSiblings
from mublaslt_passes.transforms.structured import ExpandStructured


@dataclasses.dataclass(frozen=True)
class Pipeline(ConvertingPass):
    """Lowers linalg to the LLVM dialect, with calls of the runtime.

    It runs every other pass. Each public function NAME gains `mublaslt_entry_NAME`, for
    `mublasltrt_invoke`, and a failed check returns to the caller.
    """

    name = "mublaslt-pipeline"

    entry: str = module_pass.entry_option()
    frozen: str = module_pass.frozen_option()
    vector_bits: int = module_pass.vector_bits_option()
    in_place: str = module_pass.in_place_option()

    def steps(self) -> list[ModulePass]:
        target, profile, numerics = self.target, self.profile, self.numerics
        return [
            CheckSizes(),
            DeclareEntries(self.entry, self.frozen, self.in_place),
            StartReport(),
            Inline(),
            SnapshotMemrefs(),
            BufferizeGlobals(),
            ExpandRearrangements(),
            GuardScatters(),
            GuardShapes(),
            ExpandStructured(),
            ConvertLinalgToMublaslt(target, numerics, self.emulation, profile, split_int8=True),
            FuseAttention(numerics),
            ExpandProducts(target, profile, self.vector_bits, numerics),
            ExpandAttention(target, profile, self.vector_bits, numerics),
            BatchSiblings(target, profile),
            JoinSiblings(target, profile),
            ExpandEmulation(target, profile),
            Legalize(target, profile, self.remarks, numerics),
            FinishReport(self.remarks, self.report, self.require),
            CheckSizes(),
            OutlineKernels(target, numerics),
            Bufferize(),
            WriteBack(),
            OutlineKernels(target, numerics),
            PrepareBuffers(),
            ConvertToLoops(),
            PackOperands(),
            ClassifyFunctions(target, profile),
            FreezeWeights(),
            RelaxLayouts(),
            PlaceResults(),
            PlanMemory(),
            GuardScalars(),
            LowerMemory(),
            AddEntryPoints(),
            ConvertMublasltToRuntime(),
            ReturnOnFailure(),
            ConvertToLlvm(),
        ]

    def run(
        self, module: ir.Operation, watch: Callable[[ModulePass, object], None] | None = None
    ) -> Report:
        """`watch` gets each step once it has run, with what it returned."""
        results = []
        with module.context, module.location, profiles.read_once():
            for step in self.steps():
                results.append(step.run(module))
                if watch:
                    watch(step, results[-1])
        return [result for result in results if isinstance(result, Report)][-1]
