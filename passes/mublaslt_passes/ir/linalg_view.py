"""One view of every linalg op, named or generic: loops, index maps and a scalar body."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from mlir import ir
from mlir.dialects import linalg

from mublaslt_passes.ir.builder import shape_of

Index: TypeAlias = "tuple[int, ...] | None"
"""The loops that sweep a dimension exactly once, major first; None for any other index."""

Axis = TypeVar("Axis")
Run: TypeAlias = tuple[Axis, ...]
"""Whatever a reader labels the parts of a dimension with, major first."""

_SCALAR_DIALECTS = ("arith.", "math.", "complex.")
_PURE = frozenset({"linalg.index", "tensor.extract", "tensor.dim", "affine.apply"})


@dataclass(frozen=True)
class Structured:
    """A linalg op, or an arith or math op on tensors."""

    op: ir.Operation
    operands: list[ir.Value]
    """Inputs, then outputs."""
    output_count: int
    maps: list[ir.AffineMap]
    indices: list[list[Index]]
    """For each operand, how each of its dimensions is indexed."""
    loop_sizes: list[int | None]
    arguments: list[ir.Value]
    """What stands for each operand in `body`."""
    body: list[ir.Operation]
    yielded: list[ir.Value]

    @property
    def input_count(self) -> int:
        return len(self.operands) - self.output_count

    @property
    def output_indices(self) -> list[list[Index]]:
        return self.indices[self.input_count :] or self.indices[:1]

    @property
    def output_maps(self) -> list[ir.AffineMap]:
        return self.maps[self.input_count :] or self.maps[:1]

    @property
    def is_pure(self) -> bool:
        return all(op.name.startswith(_SCALAR_DIALECTS) or op.name in _PURE for op in self.body)

    @property
    def is_elementwise(self) -> bool:
        """Whether each iteration writes an element of its own, and every element is written."""
        return all(self.sweeps_all(indices) for indices in self.output_indices)

    def reads(self, number: int) -> bool:
        """Whether the body uses the elements of operand `number`."""
        return number < len(self.arguments) and any(True for _ in self.arguments[number].uses)

    def sweeps_all(self, indices: list[Index]) -> bool:
        """Whether `indices` visit each element in exactly one iteration."""
        loops = plain_loops(indices)
        return loops is not None and all(
            size == 1 or loop in loops for loop, size in enumerate(self.loop_sizes)
        )

    def loops_from(
        self, indices: list[Index], layout: Sequence[Run[Axis]]
    ) -> list[Run[Axis]] | None:
        """The axes of each loop, given those of an operand that `sweeps_all`."""
        if not self.sweeps_all(indices):
            return None
        loops: list[Run[Axis]] = [()] * len(self.loop_sizes)
        for index, run in zip(indices, layout, strict=True):
            if index:
                loops[index[0]] = run
            elif run:
                return None
        return loops


def layout_from(indices: list[Index], loops: list[Run[Axis]]) -> tuple[Run[Axis], ...] | None:
    """An operand's layout, or None if it is indexed by a window, an offset or a diagonal."""
    used = [loop for index in indices for loop in index or ()]
    if None in indices or len(set(used)) != len(used):
        return None
    return tuple(tuple(axis for loop in index or () for axis in loops[loop]) for index in indices)


def plain_loops(indices: list[Index]) -> list[int] | None:
    """The loops in `indices`, if each dimension has at most one and none repeats."""
    if any(index is None or len(index) > 1 for index in indices):
        return None
    loops = [index[0] for index in indices if index]
    return loops if len(set(loops)) == len(loops) else None


def is_array(value: ir.Value) -> bool:
    """Whether `value` is a dense ranked tensor or a memref."""
    of_type = value.type
    if isinstance(of_type, ir.RankedTensorType):
        return of_type.encoding is None
    return isinstance(of_type, ir.MemRefType)


def is_irregular(value: ir.Value) -> bool:
    """Whether `value` is a memref whose layout no strides describe."""
    if not isinstance(value.type, ir.MemRefType):
        return False
    try:
        value.type.get_strides_and_offset()
    except RuntimeError:
        return True
    return False


def read_structured(op: ir.Operation) -> Structured | None:
    if op.name.startswith(_SCALAR_DIALECTS):
        return _read_mappable(op)
    attribute = linalg.get_indexing_maps(op) if op.name.startswith("linalg.") else None
    if attribute is None or not len(op.regions):
        return None
    operands = list(op.operands)
    if any(isinstance(value.type, ir.ShapedType) and not is_array(value) for value in operands):
        return None
    maps = [ir.AffineMapAttr(item).value for item in ir.ArrayAttr(attribute)]
    shapes = [shape_of(value) if is_array(value) else [] for value in operands]
    forms = [[_linear_form(expr) for expr in item.results] for item in maps]
    sizes = _loop_sizes(maps[0].n_dims, forms, shapes)
    indices = [
        [_index(form, size, sizes) for form, size in zip(row, shape, strict=True)]
        for row, shape in zip(forms, shapes, strict=True)
    ]
    block = op.regions[0].blocks[0]
    *body, terminator = [inner.operation for inner in block.operations]
    yielded = list(terminator.operands)
    arguments: list[ir.Value] = list(block.arguments)
    return Structured(op, operands, len(yielded), maps, indices, sizes, arguments, body, yielded)


def _read_mappable(op: ir.Operation) -> Structured | None:
    operands = list(op.operands)
    if not operands or len(op.results) != 1 or not all(map(is_array, [*operands, op.result])):
        return None
    shape = shape_of(op.result)
    identity = ir.AffineMap.get_identity(len(shape))
    indices: list[Index] = [() if size == 1 else (loop,) for loop, size in enumerate(shape)]
    count = len(operands)
    return Structured(
        op, operands, 0, [identity] * count, [indices] * count, shape, operands, [op], [op.result]
    )


def _linear_form(expr: ir.AffineExpr) -> dict[int, int] | None:
    """The stride of each loop in `expr`, if it is a plain sum of such terms."""
    if isinstance(expr, ir.AffineDimExpr):
        return {expr.position: 1}
    if isinstance(expr, ir.AffineConstantExpr):
        return None if expr.value else {}
    if isinstance(expr, ir.AffineAddExpr):
        left, right = _linear_form(expr.lhs), _linear_form(expr.rhs)
        return None if left is None or right is None or left.keys() & right else left | right
    if isinstance(expr, ir.AffineMulExpr) and isinstance(expr.rhs, ir.AffineConstantExpr):
        form, stride = _linear_form(expr.lhs), expr.rhs.value
        return form and {loop: stride * step for loop, step in form.items()}
    return None


def _loop_sizes(
    count: int, forms: list[list[dict[int, int] | None]], shapes: list[list[int | None]]
) -> list[int | None]:
    sizes: list[int | None] = [None] * count
    for row, shape in zip(forms, shapes, strict=True):
        for form, size in zip(row, shape, strict=True):
            if size is not None and form and list(form.values()) == [1]:
                sizes[next(iter(form))] = size
    return sizes


def _index(form: dict[int, int] | None, size: int | None, loop_sizes: list[int | None]) -> Index:
    if form is None:
        return None
    moving = [loop for loop in form if loop_sizes[loop] != 1]
    if list(form.values()) == [1]:
        return tuple(moving)
    span = 1
    moving.sort(key=form.__getitem__)
    for loop in moving:
        loop_size = loop_sizes[loop]
        if form[loop] != span or not loop_size:
            return None
        span *= loop_size
    return tuple(reversed(moving)) if span == size else None


def loops_in(index: ir.AffineMap) -> list[int]:
    found, pending = [], list(index.results)[::-1]
    while pending:
        expr = pending.pop()
        if isinstance(expr, ir.AffineDimExpr):
            found.append(expr.position)
        elif isinstance(expr, ir.AffineBinaryExpr):
            pending += (expr.rhs, expr.lhs)
    return list(dict.fromkeys(found))
