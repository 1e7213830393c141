"""A compiled program, in a form that can be stored."""

from __future__ import annotations

from dataclasses import dataclass, field

from mublaslt_mlir.execution.constants import Constants
from mublaslt_mlir.value_types import Signature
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
