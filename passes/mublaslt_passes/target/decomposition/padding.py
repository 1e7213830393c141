"""Pads large 16-bit products to rows of whole vectors, where that saves the runtime a copy.

The runtime pads each product alone, with a copy of each operand. Here a kernel that computes an
operand writes it padded, one that reads the result skips the padding, and products share a copy.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Hashable, Mapping, Sequence

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.discardable import PADDED_SIZE, RECORDS
from mublaslt_passes.ir.tensor_views import count_readers, escapes, identity, origin
from mublaslt_passes.ir.traversal import defining_op
from mublaslt_passes.ir.types import element_bytes, static_bytes

# Any other attribute may give the added rows a meaning, or promise something about an address.
_KNOWN = {
    *("alpha", "beta", "transpose_a", "transpose_b", "compute", "fast_accum", "epilogue"),
    *("operandSegmentSizes", PADDED_SIZE, RECORDS),
}
_MULTIPLE = 8
# From here on the runtime's estimate has it pad too, even rows that are aligned to 8 bytes.
_LEAST_SIDE = 512

Shapes = Mapping[str, tuple[int, ...]]


def pad_products(ops: Sequence[MatmulOp], padded_size: int) -> None:
    """`ops` are in program order, and `padded_size` is the profile's."""
    wanted = [(op, _padded_shapes(op, max(_LEAST_SIDE, padded_size))) for op in ops]
    padded: dict[Hashable, ir.Value] = {}
    for op, shapes in _those_that_gain(wanted):
        with ir.InsertionPoint(op), op.location:
            _pad(op, shapes, padded)


def _those_that_gain(wanted: list[tuple[MatmulOp, Shapes]]) -> list[tuple[MatmulOp, Shapes]]:
    """An op that drops out shares no copy, which may make another drop out."""
    while True:
        readers = collections.Counter(
            _key(op, name, shape) for op, shapes in wanted for name, shape in shapes.items()
        )
        chosen = [(op, shapes) for op, shapes in wanted if _saved_bytes(op, shapes, readers) > 0]
        if len(chosen) == len(wanted):
            return chosen
        wanted = chosen


def _key(op: MatmulOp, name: str, shape: tuple[int, ...]) -> Hashable:
    """Equal for inputs that one padded tensor serves."""
    return op.operation.block, identity(op.named_operands[name]), shape


def _is_candidate(op: MatmulOp) -> bool:
    operands, destination = op.named_operands, defining_op(op.d)
    if not op.results or set(operands) - {"a", "b", "c", "bias", "d"}:
        return False
    return (
        set(op.attributes) <= _KNOWN | set(op.annotations)
        and all(value.type.has_static_shape for value in operands.values())
        and element_bytes(op.a.type.element_type) == 2
        and destination is not None
        and destination.name == "tensor.empty"
    )


def _padded_shapes(op: MatmulOp, least_side: int) -> Shapes:
    """Those of the operands that grow, when each axis that is some matrix's row does."""
    if not _is_candidate(op):
        return {}
    axes = {"a": "km" if op.transpose_a else "mk", "b": "nk" if op.transpose_b else "kn"}
    axes |= {"c": "mn", "d": "mn", "bias": "n"}
    sides = op.a.type.shape[-2:] + op.b.type.shape[-2:]
    sizes = dict(zip(axes["a"] + axes["b"], sides, strict=True))
    rows = math.prod(op.d.type.shape[:-1]) if op.b.type.rank == 2 else sizes["m"]
    if min(rows, sizes["n"], sizes["k"]) < least_side:
        return {}
    innermost = {axes[name][-1] for name in "abd"}
    shapes = {}
    for name, value in op.named_operands.items():
        shape = list(value.type.shape)
        for place, axis in enumerate(axes[name], start=-len(axes[name])):
            # An axis that C broadcasts stays as it is.
            if axis in innermost and shape[place] == sizes[axis]:
                shape[place] += -shape[place] % _MULTIPLE
        if shape != list(value.type.shape):
            shapes[name] = tuple(shape)
    return shapes


def _saved_bytes(op: MatmulOp, shapes: Shapes, readers: Mapping[Hashable, int]) -> float:
    """How much less is copied than if the runtime pads."""
    saved = 0.0
    for name, shape in shapes.items():
        value = op.named_operands[name]
        source, sharing = defining_op(origin(value)), readers[_key(op, name, shape)]
        if name == "d":
            share = float(not escapes(op.result))
        elif source is not None and source.name.startswith("linalg."):
            is_stored_anyway = count_readers(origin(value)) > sharing
            share = 1 - is_stored_anyway / sharing
        elif source is None and sharing == 1:
            share = -1  # If the argument comes with strides, it is packed for the kernel first.
        else:
            share = 1 - 1 / sharing
        saved += share * static_bytes(value.type)
    return saved


def _pad(op: MatmulOp, shapes: Shapes, padded: dict[Hashable, ir.Value]) -> None:
    operands = dict(op.named_operands)
    for name, shape in shapes.items():
        if name == "d":
            operands[name] = shaped.empty(shape, op.d.type.element_type)
            continue
        if (key := _key(op, name, shape)) not in padded:
            padded[key] = shaped.pad_with_zeros(operands[name], shape)
        operands[name] = padded[key]
    result = builder.rebuild(op.operation, op.name, [operands["d"].type], *operands.values()).result
    if "d" in shapes:
        result = shaped.extract_slice(result, [0] * op.d.type.rank, op.d.type.shape)
    builder.replace(op, result)
