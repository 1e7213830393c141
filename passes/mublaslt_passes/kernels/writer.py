"""What writing a kernel's text takes on any target."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mublaslt_passes.kernels.algebra.nodes import STEP, Node, invariants, ordered, variants
from mublaslt_passes.kernels.lowering import Lowering

# A long sum adds up blocks of terms, and carries each block's rounding error into the next
# (Kahan's summation), so that its error does not grow with its length.
SUM_BLOCK = 16
_LONGEST_PLAIN_SUM = 32


def is_long_sum(steps: Node) -> bool:
    return steps.op != "const" or steps.attr > _LONGEST_PLAIN_SUM


class Code(NamedTuple):
    """A kernel's text, and how to launch it, in terms of its words."""

    text: str
    checks: Sequence[str]
    items: Node
    group: Node
    may_overwrite: Sequence[int] = ()  # The inputs whose memory its one output may have.


class Fold(NamedTuple):
    """The operands of a lowered `fold` node."""

    extent: Node
    step: Node
    inits: Sequence[Node]
    updates: Sequence[Node]
    in_blocks: bool

    @staticmethod
    def of(value: Node) -> Fold:
        extent, step, *rest = value.args
        in_blocks = value.attr == "addf" and is_long_sum(extent)
        return Fold(extent, step, rest[: len(rest) // 2], rest[len(rest) // 2 :], in_blocks)

    @property
    def carried(self) -> list[Node]:
        return [n for n in variants(self.updates, STEP) if n.op == "carried"]


def _needed_first(value: Node) -> Sequence[Node]:
    if value.op == "fold":
        fold = Fold.of(value)
        return invariants([fold.extent, *fold.inits, *fold.updates], STEP)
    return value.args


class Writer(ABC):
    """Writes each value once in a scope, after its operands."""

    def __init__(self) -> None:
        self.lower = Lowering(self.expand)
        self.names: dict[object, str] = {}
        self.checks: list[str] = []
        self._lines: list[str] = []
        self._depth = 0
        self._count = 0

    @abstractmethod
    def expand(self, value: Node) -> Node:
        """Replaces an operation that the target lacks by others."""

    @abstractmethod
    def write(self, value: Node) -> str:
        """Writes a lowered node whose operands have names, and returns its own."""

    @property
    def text(self) -> str:
        return "\n".join(self._lines) + "\n"

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    @contextlib.contextmanager
    def scope(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.line(f"{opening} {{".lstrip())
        outer, self.names = self.names, dict(self.names)
        self._depth += 1
        yield
        self._depth -= 1
        self.names = outer
        self.line(closing)

    def bind(self, variable: Node, name: str) -> None:
        """Names a counter. One that only counts to 1 is the constant 0."""
        if variable.op != "const":
            self.names[variable] = name

    def evaluate(self, lowered: Iterable[Node]) -> None:
        for value in ordered(lowered, self.names, _needed_first):
            self.names[value] = self.write(value)

    def ready(self, value: Node) -> Node:
        """Lowers and writes a node."""
        lowered = self.lower(value)
        self.evaluate([lowered])
        return lowered

    def name(self, value: Node) -> str:
        return self.names[self.ready(value)]

    def hoist(self, roots: Iterable[Node], flags: int) -> None:
        """Writes what the roots need that does not change with `flags`."""
        self.evaluate(invariants(map(self.lower, roots), flags))

    def check_code(self, message: str) -> int:
        if message not in self.checks:
            self.checks.append(message)
        return self.checks.index(message) + 1
