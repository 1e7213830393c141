"""Branches and loops in a snippet, steered by scalars that the host computes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.builder.scalars import Scalar
from mublaslt_passes.ir.builder.snippet import Array, Snippet

Branch = Callable[[], tuple[Array, Scalar]]


def on_host(array: Array) -> Scalar:
    """Brings an array of rank 0 to the host, which waits for it."""
    return Scalar(builder.element_at(array.value))


def shared_empty(code: Snippet, element: str, axes: Sequence[str]) -> Array:
    """A destination that stays one buffer, whichever branch or step writes it."""
    if not code.on_tensors:
        return code.empty(element, axes)
    sizes = [code.sizes[axis] for axis in axes]
    of_type = shaped.array_type(sizes, ir.Type.parse(element))
    dynamic = builder.dynamic_part(of_type, sizes)
    name, segments = "bufferization.alloc_tensor", [len(dynamic), 0, 0]
    return Array(builder.build(name, of_type, *dynamic, operandSegmentSizes=segments), tuple(axes))


def choose(
    code: Snippet, condition: Scalar, out: Array, then: Branch, otherwise: Branch
) -> tuple[Array, Scalar]:
    """Each branch writes `out`, and gives an index beside it."""
    types = [ir.IndexType.get(), *[out.value.type] * code.on_tensors]
    op = builder.create("scf.if", types, condition.value, regions=2)
    for region, branch in zip(op.regions, (then, otherwise), strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            with code.scope():
                array, index = branch()
            builder.do("scf.yield", index.value, *[array.value] * code.on_tensors)
    return out.after(op), Scalar(op.results[0])


def repeat(
    code: Snippet,
    end: Scalar,
    step: builder.Size,
    carried: Array,
    body: Callable[[Scalar, Array], Array],
) -> Array:
    """Updates `carried` for each index from 0 to `end`."""
    types, initial = ([x] * code.on_tensors for x in (carried.value.type, carried.value))
    op = builder.create("scf.for", types, 0, end.value, step, *initial, regions=1)
    block = op.regions[0].blocks.append(ir.IndexType.get(), *types)
    inner = replace(carried, value=block.arguments[1]) if code.on_tensors else carried
    with ir.InsertionPoint(block):
        with code.scope():
            updated = body(Scalar(block.arguments[0]), inner)
        builder.do("scf.yield", *[updated.value] * code.on_tensors)
    return carried.after(op)
