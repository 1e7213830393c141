"""One view of every linalg op, named or generic: loops, index maps and a scalar body."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import TypeAlias, TypeVar

from mlir import ir
from mlir.dialects import linalg

from mublaslt_dialect.interfaces import destinations
from mublaslt_passes.ir.builder import shape_of
from mublaslt_passes.ir.traversal import children, yielded_in

Index: TypeAlias = "tuple[int, ...] | None"
"""The loops that sweep a dimension exactly once, major first; None for any other index."""

Axis = TypeVar("Axis")
Run: TypeAlias = tuple[Axis, ...]
"""Whatever a reader labels the parts of a dimension with, major first."""

SCALAR_DIALECTS = ("arith.", "math.", "complex.")
_PURE = frozenset({"linalg.index", "tensor.extract", "tensor.dim", "affine.apply"})


class Structured:
    """A linalg op, or an arith or math op on tensors. Each part is read when it is first needed."""

    def __init__(self, op: ir.Operation, maps: list[ir.AffineMap]) -> None:
        self.op, self.maps = op, maps
        self.operands: list[ir.Value] = list(op.operands)
        self.input_count = len(maps) - len(destinations(op))
        self.inputs = self.operands[: self.input_count]
        self.outputs = self.operands[self.input_count :]

    @cached_property
    def arguments(self) -> list[ir.Value]:
        """What stands for each operand in `body`."""
        return (
            list(self.op.regions[0].blocks[0].arguments) if len(self.op.regions) else self.operands
        )

    @cached_property
    def body(self) -> list[ir.Operation]:
        return list(children(self.op))[:-1] if len(self.op.regions) else [self.op]

    @cached_property
    def yielded(self) -> list[ir.Value]:
        return yielded_in(self.op) if len(self.op.regions) else [self.op.result]

    @cached_property
    def dimensions(self) -> list[tuple[int, int, int | None]]:
        """Each operand's number and axis, and the loop that is its index, if just one is."""
        return [
            (number, axis, expr.position if isinstance(expr, ir.AffineDimExpr) else None)
            for number, index in enumerate(self.maps)
            for axis, expr in enumerate(index.results)
        ]

    @cached_property
    def loop_sizes(self) -> list[int | None]:
        sizes: list[int | None] = [None] * self.maps[0].n_dims
        shapes = [shape_of(value) for value in self.operands]
        for number, axis, loop in self.dimensions:
            if loop is not None and shapes[number][axis] is not None:
                sizes[loop] = shapes[number][axis]
        return sizes

    @cached_property
    def indices(self) -> list[list[Index]]:
        """For each operand, how each of its dimensions is indexed."""
        rows: list[list[Index]] = [[] for _ in self.maps]
        for number, axis, loop in self.dimensions:
            if loop is None:
                expr, size = self.maps[number].results[axis], shape_of(self.operands[number])[axis]
                rows[number].append(_index(_linear_form(expr), size, self.loop_sizes))
            else:
                rows[number].append(() if self.loop_sizes[loop] == 1 else (loop,))
        return rows

    @property
    def output_indices(self) -> list[list[Index]]:
        return self.indices[self.input_count :] or self.indices[:1]

    @property
    def output_maps(self) -> list[ir.AffineMap]:
        return self.maps[self.input_count :] or self.maps[:1]

    @property
    def is_pure(self) -> bool:
        return all(op.name.startswith(SCALAR_DIALECTS) or op.name in _PURE for op in self.body)

    @property
    def is_elementwise(self) -> bool:
        """Whether each iteration writes an element of its own, and every element is written."""
        return all(self.sweeps_all(indices) for indices in self.output_indices)

    @property
    def reduces(self) -> bool:
        """Whether it has a loop, not of one step, that indexes no dimension of its last result."""
        kept = {loop for number, _, loop in self.dimensions if number == len(self.maps) - 1}
        return any(size != 1 and loop not in kept for loop, size in enumerate(self.loop_sizes))

    @property
    def has_window(self) -> bool:
        """Whether an operand is indexed by a sum of loops, as in a convolution."""
        return any(isinstance(x, ir.AffineAddExpr) for index in self.maps for x in index.results)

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


def indexing_maps(op: ir.Operation) -> list[ir.AffineMap]:
    """One for each operand of a structured linalg op or a `vector.contract`; else none."""
    if op.name == "vector.contract":
        return [item.value for item in op.attributes["indexing_maps"]]
    attribute = linalg.get_indexing_maps(op) if op.name.startswith("linalg.") else None
    return [item.value for item in attribute or ()]


def read_linalg(op: ir.Operation) -> Structured | None:
    """The view of a structured linalg op, whatever the types of its operands."""
    maps = indexing_maps(op) if op.name.startswith("linalg.") else None
    return Structured(op, maps) if maps else None


def read_structured(op: ir.Operation) -> Structured | None:
    """The view of a linalg op on dense arrays, or of a scalar op that is mapped over them."""
    if not op.name.startswith(SCALAR_DIALECTS):
        view = read_linalg(op)
        shaped = (v for v in view.operands if isinstance(v.type, ir.ShapedType)) if view else ()
        return view if all(map(is_array, shaped)) else None
    operands = list(op.operands)
    if not operands or len(op.results) != 1 or not all(map(is_array, [*operands, op.result])):
        return None
    return Structured(op, [ir.AffineMap.get_identity(op.result.type.rank)] * len(operands))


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


def _index(form: dict[int, int] | None, size: int | None, loop_sizes: list[int | None]) -> Index:
    if form is None:
        return None
    moving = sorted((loop for loop in form if loop_sizes[loop] != 1), key=form.__getitem__)
    span = 1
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
