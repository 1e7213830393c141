"""A kernel in the making: the tensors that it writes, and those computed on the way."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import COLUMN, ROW, TRUE, Node
from mublaslt_passes.kernels.tensors import MOST_WORDS, NEVER, Tensor

# Compilers take more than linear time over one function.
_MOST_NODES = 2000
_SPARE_WORDS = 4


class Output(NamedTuple):
    tensor: Tensor
    where: Sequence[Node]
    parts: Sequence[Node]
    per_row: bool
    guard: Node = TRUE  # Nothing is written where it is false.

    @property
    def replaces(self) -> Tensor | None:
        """The tensor in its memory, if each element of that may be read just before its write."""
        whole, update = self.tensor.destination, self.tensor.update
        if whole is None or whole.storage.view_of or (update and update.may_repeat):
            return None
        return whole.storage


@dataclasses.dataclass(eq=False)
class Group:
    """Loops over `rows` by `columns`, and runs where `root` is defined."""

    root: Tensor
    rows: Node
    columns: Node
    outputs: list[Output] = dataclasses.field(default_factory=list)
    # Replaces reads. Any other is a load.
    definitions: dict[Node, Node] = dataclasses.field(default_factory=dict)
    operands: set[Tensor | Node] = dataclasses.field(default_factory=set)
    node_count: int = 0
    deadline: int = NEVER  # The position of the first user of an output.
    by_rows: bool = False
    has_folds: bool = False
    merged_into: Group | None = None
    is_early: bool = False  # It has checks that must not be put off.
    riders: list[Group] = dataclasses.field(default_factory=list)  # They share its launch.

    @property
    def position(self) -> int:
        return self.root.position

    @property
    def row(self) -> Node:
        return indices.variable(ROW, self.rows)

    @property
    def column(self) -> Node:
        return indices.variable(COLUMN, self.columns)

    @property
    def size(self) -> Node:
        return indices.times(self.rows, self.columns)

    @property
    def offset(self) -> Node:
        return indices.plus(indices.times(self.row, self.columns), self.column)

    def current(self) -> Group:
        group = self
        while group.merged_into:
            group = group.merged_into
        return group

    def has_room(self, operands: set[Tensor | Node], node_count: int) -> bool:
        words = len(self.operands | operands) + len(self.outputs)
        return words <= MOST_WORDS - _SPARE_WORDS and self.node_count + node_count <= _MOST_NODES

    def absorb(self, earlier: Group) -> bool:
        """Takes over a group with the same loops, if its results are not needed before this."""
        if (earlier.rows, earlier.columns) != (self.rows, self.columns):
            return False
        by_rows, has_folds = self.by_rows or earlier.by_rows, self.has_folds or earlier.has_folds
        operands = earlier.operands | {output.tensor for output in earlier.outputs}
        if earlier.deadline <= self.position or (by_rows and has_folds):
            return False
        if earlier.is_early or not self.has_room(operands, earlier.node_count):
            return False
        self.outputs += earlier.outputs
        self.definitions.update(earlier.definitions)
        self.operands |= earlier.operands
        self.node_count += earlier.node_count
        self.deadline = min(self.deadline, earlier.deadline)
        self.by_rows, self.has_folds = by_rows, has_folds
        earlier.merged_into = self
        return True
