"""A compiled program, in a form that can be stored."""

from __future__ import annotations

from dataclasses import dataclass, field

from mublaslt_mlir.execution.constants import Constants
from mublaslt_mlir.value_types import Signature, ValueType
from mublaslt_passes.report import Report


@dataclass(frozen=True)
class Program:
    target: str
    signature: Signature
    frozen: tuple[int, ...]
    report: Report
    code: bytes
    """A relocatable object file."""
    constants: Constants = field(default_factory=Constants)
    """Those that the object file only declares."""
    in_place: dict[int, int | None] = field(default_factory=dict)
    """The arguments that are updated where they lie, and the result that each is, if any."""
    warnings: tuple[str, ...] = ()

    @property
    def delivered(self) -> tuple[ValueType, ...]:
        """The results that the entry point gives: those that are no argument."""
        tied = set(self.in_place.values())
        return tuple(each for i, each in enumerate(self.signature.results) if i not in tied)
