"""The pass that makes one wide product of those that share their left operand."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.discardable import RECORDS
from mublaslt_passes.ir.tensor_views import escapes, identity
from mublaslt_passes.ir.traversal import matmuls_in
from mublaslt_passes.ir.types import element_bytes, static_bytes
from mublaslt_passes.module_pass import TargetPass
from mublaslt_passes.target import needs
from mublaslt_passes.target.limits import Limits
from mublaslt_passes.target.targets import Capabilities
from mublaslt_passes.transforms.siblings.join.rewrite import KEPT, join, width_of
from mublaslt_passes.transforms.siblings.join.sources import never_changes, ops_to_hoist

_KNOWN = {*KEPT, "epilogue", "operandSegmentSizes", RECORDS}

_MOST_SIBLINGS = 4  # With their biases, as many pieces as one kernel concatenates.
_VECTOR_BYTES = 16
_TYPICAL_ROWS = 128
# These bound the memory that joining adds: for one result, and for a module's kept weights.
_MOST_RESULT_BYTES = 32 << 20
_MOST_KEPT_BYTES = 64 << 20
# By the bytes of an element: how many times fewer terms fill the device than with 16 bits.
_SLOWDOWN = {1: 1, 2: 1, 4: 8, 8: 8}


class JoinSiblings(TargetPass):
    """On a device, joins `mublaslt.matmul`s of the same A, such as those for Q, K and V.

    They become one call on their concatenated weights, where that is faster. Weights that are
    constant or frozen are concatenated once, and any others in each call.
    """

    name = "mublaslt-join-siblings"

    def run(self, module: ir.Operation) -> None:
        capabilities = self.capabilities()
        if not capabilities.device_memory:
            return
        room = _MOST_KEPT_BYTES
        for family in _families(module, capabilities):
            while len(family) > 1:
                group, family = _take_group(family)
                size = sum(static_bytes(op.b.type) for op in group)
                once = size <= room and all(never_changes(op.b, op) for op in group)
                if len(group) > 1 and _pays(group, 0 if once else size, capabilities.limits):
                    room -= size * once
                    with group[0].location:
                        join(group, once)


def _families(module: ir.Operation, capabilities: Capabilities) -> list[list[MatmulOp]]:
    def likeness(op: MatmulOp) -> Hashable:
        return _likeness(op) if _is_candidate(op) and not needs.gaps(op, capabilities) else None

    families: dict[Hashable, list[MatmulOp]] = defaultdict(list)
    for number, (key, run) in enumerate(itertools.groupby(matmuls_in(module), likeness)):
        for op in run if key is not None else ():
            # A result of unknown size must not come to live through other products.
            families[key, None if op.d.type.has_static_shape else number].append(op)
    return list(families.values())


def _is_candidate(op: MatmulOp) -> bool:
    operands = op.named_operands
    unknown = set(op.attributes) - _KNOWN - set(op.annotations)
    if not op.results or set(operands) - {"a", "b", "bias", "d"} or unknown:
        return False
    weights = [(op.b, 2), *([(op.bias, 1)] if op.bias is not None else [])]
    if any(not value.type.has_static_shape or value.type.rank != rank for value, rank in weights):
        return False
    elements = [value.type.element_type for value in (op.b, op.d)]
    return (
        builder.shape_of(op.d)[-1] == width_of(op)
        and static_bytes(op.b.type) > 0
        and (op.bias is None or op.bias.type.shape == [width_of(op)])
        and not isinstance(elements[0], ir.ComplexType)
        # Each part of the result must start where its readers can use vectors.
        and all(width_of(op) * element_bytes(each) % _VECTOR_BYTES == 0 for each in elements)
        and not escapes(op.result)
    )


def _likeness(op: MatmulOp) -> Hashable:
    return (
        op.operation.block,
        identity(op.a),
        *(value.type.element_type for value in (op.b, op.d)),
        (op.d if op.bias is None else op.bias).type.element_type,
        *builder.shape_of(op.d)[:-1],
        op.epilogue.activation,
        *(getattr(op, name) for name in KEPT),
    )


def _rows(op: MatmulOp) -> int:
    sizes = builder.shape_of(op.d)[:-1]
    known = math.prod(size for size in sizes if size is not None)
    return known * _TYPICAL_ROWS if None in sizes else known


def _take_group(family: Sequence[MatmulOp]) -> tuple[list[MatmulOp], list[MatmulOp]]:
    """The first op and those that can run with it; then the others."""
    group = [family[0]]
    rest: list[MatmulOp] = []
    for op in family[1:]:
        fits = len(group) < _MOST_SIBLINGS and _fits_in_memory([*group, op])
        (group if fits and ops_to_hoist(op, group[0]) is not None else rest).append(op)
    return group, rest


def _fits_in_memory(group: Sequence[MatmulOp]) -> bool:
    is_dynamic = not group[0].d.type.has_static_shape
    return is_dynamic or sum(static_bytes(op.d.type) for op in group) <= _MOST_RESULT_BYTES


def _pays(group: Sequence[MatmulOp], copied_bytes: int, limits: Limits) -> bool:
    rows, width = _rows(group[0]), element_bytes(group[0].b.type.element_type)
    terms = rows * sum(static_bytes(op.b.type) for op in group) // width
    launch = limits.call_microseconds / 2
    saved = (len(group) - 1) * (launch if rows == 1 else limits.call_microseconds)
    cost = launch + copied_bytes / limits.copied_bytes_per_microsecond
    fits = width in _SLOWDOWN and 0 < terms * _SLOWDOWN[width] <= limits.joined_terms
    return fits and (not copied_bytes or saved > cost)
