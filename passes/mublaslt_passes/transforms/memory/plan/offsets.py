"""Shares one block of memory among a function's intermediates.

Buffers of static size get offsets in it now. The others come from the runtime's arena when they
are needed, and go back after their last use.
"""

from __future__ import annotations

import bisect

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.functions import entry_block, program_functions
from mublaslt_passes.ir.lifetimes import Lifetime, lifetimes
from mublaslt_passes.ir.traversal import describe_location, walk
from mublaslt_passes.ir.types import MAX_BYTES, packed_type, static_bytes
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.target import abi
from mublaslt_passes.transforms.memory.plan.overwrites import successors


class PlanMemory(ModulePass):
    """Places a function's static buffers in one block, and frees the others after their use."""

    name = "mublaslt-plan-memory"

    def run(self, module: ir.Operation) -> None:
        for function in program_functions(module):
            _plan_memory(function)


def _plan_memory(function: ir.Operation) -> None:
    blocks = dict.fromkeys(op.block for op in walk(function, {"memref.alloc"}))
    for block in blocks:
        planned = []
        for buffer in lifetimes(block):
            if block == entry_block(function) and _is_static(buffer):
                planned.append(buffer)
            else:
                _release(buffer.alloc.result, buffer.last_user)
        if planned:
            _share_one_block(planned)


def assign_offsets(spans: list[tuple[int, int, int]]) -> list[int]:
    """Offsets for (first, last, bytes) spans, given in order of `first`: the tightest gap wins."""
    live: list[tuple[int, int, int]] = []  # (offset, end, last), by offset.
    offsets = []
    for first, last, size in spans:
        live = [block for block in live if block[2] >= first]
        starts = [0, *(end for _, end, _ in live)]
        gaps = [(block[0] - start, start) for start, block in zip(starts, live, strict=False)]
        _, offset = min((gap for gap in gaps if gap[0] >= size), default=(0, starts[-1]))
        bisect.insort(live, (offset, offset + size, last))
        offsets.append(offset)
    return offsets


def _is_static(buffer: Lifetime) -> bool:
    of_type = buffer.alloc.result.type
    return bool(of_type.has_static_shape and of_type == packed_type(of_type))


def _aligned_bytes(alloc: ir.Operation) -> int:
    size = static_bytes(alloc.result.type)
    return -(-size // abi.SCRATCH_ALIGNMENT) * abi.SCRATCH_ALIGNMENT


def _release(buffer: ir.Value, after: ir.Operation) -> None:
    with ir.InsertionPoint.after(after), after.location:
        builder.do("memref.dealloc", buffer)


def _offsets_of(buffers: list[Lifetime], sizes: list[int]) -> list[int]:
    """A buffer that overwrites another continues its span."""
    following = {i: j for i, j in successors(buffers).items() if sizes[i] == sizes[j]}
    chains = [[i] for i in sorted(set(range(len(buffers))) - set(following.values()))]
    for chain in chains:
        while chain[-1] in following:
            chain.append(following[chain[-1]])
    spans = [(buffers[c[0]].first, buffers[c[-1]].last, sizes[c[0]]) for c in chains]
    placed = zip(chains, assign_offsets(spans), strict=True)
    offsets = {index: offset for chain, offset in placed for index in chain}
    return [offsets[index] for index in range(len(buffers))]


def _share_one_block(buffers: list[Lifetime]) -> None:
    sizes = [_aligned_bytes(buffer.alloc) for buffer in buffers]
    offsets = _offsets_of(buffers, sizes)
    total = max(offset + size for offset, size in zip(offsets, sizes, strict=True))
    if total > MAX_BYTES:
        largest = buffers[sizes.index(max(sizes))].alloc
        raise CompileError(
            f"{describe_location(largest.location)}: {largest.result.type} and the arrays that "
            "live beside it are too large to address"
        )
    with ir.InsertionPoint(buffers[0].alloc), buffers[0].alloc.location:
        arena = shaped.empty([total], ir.IntegerType.get_signless(8), on_tensors=False)
    _release(arena, max(buffers, key=lambda buffer: buffer.last).last_user)
    for buffer, offset in zip(buffers, offsets, strict=True):
        with ir.InsertionPoint(buffer.alloc), buffer.alloc.location:
            view = builder.build("memref.view", buffer.alloc.result.type, arena, offset)
        builder.replace(buffer.alloc, view)
