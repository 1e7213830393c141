"""A compiled program, in a form that can be stored."""

from __future__ import annotations

import json
from dataclasses import dataclass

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

    def to_bytes(self) -> bytes:
        """One line of JSON, then the code. The cache's key covers the version of this layout."""
        header = {
            "target": self.target,
            "name": self.signature.name,
            "arguments": [of_type.to_json() for of_type in self.signature.arguments],
            "results": [of_type.to_json() for of_type in self.signature.results],
            "frozen": self.frozen,
            "report": self.report.to_json(),
        }
        return json.dumps(header).encode() + b"\n" + self.code

    @staticmethod
    def from_bytes(data: bytes) -> Program:
        line, _, code = data.partition(b"\n")
        header = json.loads(line)
        arguments, results = (
            tuple(map(ValueType.from_json, header[key])) for key in ("arguments", "results")
        )
        signature = Signature(header["name"], arguments, results)
        report = Report.from_json(header["report"])
        return Program(header["target"], signature, tuple(header["frozen"]), report, code)
