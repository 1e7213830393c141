"""Keeps one record per contraction of the source, though inlining copies ops and CSE joins them."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from mlir import ir

from mublaslt_passes.ir.discardable import ORIGIN
from mublaslt_passes.ir.products import may_contract, read_product, stages_an_operand
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.report.records import Record


def may_be_product(op: ir.Operation) -> bool:
    """Whether `op` may get a record."""
    return (may_contract(op) or read_product(op) is not None) and not stages_an_operand(op)


def mark_origins(module: ir.Operation) -> None:
    """Numbers the contractions, since locations need not tell them apart."""
    for number, op in enumerate(filter(may_be_product, walk(module))):
        op.attributes[ORIGIN] = ir.IntegerAttr.get(ir.IndexType.get(), number)


def take_origin(op: ir.Operation) -> int | None:
    """Removes the op's number, if it has one, and returns it."""
    if ORIGIN not in op.attributes:
        return None
    number = ir.IntegerAttr(op.attributes[ORIGIN]).value
    del op.attributes[ORIGIN]
    return int(number)


def merge(copies: Sequence[Record]) -> Record:
    """The record of the copy that fared worst, claiming only what every copy absorbed."""
    worst = min(copies, key=lambda copy: (copy.lowered, len(copy.absorbed), copy.reason is None))
    return dataclasses.replace(
        worst,
        absorbed=frozenset.intersection(*(copy.absorbed for copy in copies)),
        workarounds=tuple(dict.fromkeys(each for copy in copies for each in copy.workarounds)),
    )
