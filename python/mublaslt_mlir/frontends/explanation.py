"""The report on a PyTorch or JAX program."""

from __future__ import annotations

import dataclasses
import json
from collections import Counter
from collections.abc import Iterable, Sequence

from mublaslt_passes.report import Record, Report


@dataclasses.dataclass(frozen=True)
class UncompiledOp:
    """An op that the framework runs."""

    operation: str
    location: str
    reason: str
    flops: int
    """Those of the products that it holds, or may hold."""
    flops_known: bool = True
    """If not, as for a custom op, `flops` is only the least that such a product would take."""


class Explanation(Report):
    """The records of the compiled contractions, and what was not compiled."""

    def __init__(
        self,
        records: Iterable[Record] = (),
        convolutions: Iterable[Record] = (),
        *,
        uncompiled: Iterable[UncompiledOp] = (),
        regions: int = 0,
        lowered_flops: int = 0,
        total_flops: int = 0,
    ) -> None:
        super().__init__(records, convolutions)
        self.uncompiled = tuple(uncompiled)
        self.regions = regions
        """How many compiled functions one run calls."""
        self.lowered_flops = lowered_flops
        self.total_flops = total_flops
        """Of every traced matmul, wherever it runs, at the sizes that it was traced with."""

    @staticmethod
    def join(parts: Sequence[Explanation]) -> Explanation:
        """One explanation for several graphs."""
        return Explanation(
            [record for part in parts for record in part],
            [record for part in parts for record in part.convolutions],
            uncompiled=[op for part in parts for op in part.uncompiled],
            regions=sum(part.regions for part in parts),
            lowered_flops=sum(part.lowered_flops for part in parts),
            total_flops=sum(part.total_flops for part in parts),
        )

    def __str__(self) -> str:
        lines = [super().__str__(), ""]
        counts = Counter((op.operation, op.reason) for op in self.uncompiled)
        first = {(op.operation, op.reason): op.location for op in reversed(self.uncompiled)}
        for (operation, reason), count in counts.items():
            more = f" and {count - 1} more" if count > 1 else ""
            lines.append(f"not compiled: {operation} at {first[operation, reason]}{more}: {reason}")
        lines.append(f"compiled regions: {self.regions}; matmul FLOPs lowered: {self._share()}")
        return "\n".join(lines)

    def _share(self) -> str:
        # Rounded down, so that 100.0% means all.
        share = f"{1000 * self.lowered_flops // (self.total_flops or 1) / 10:.1f}%"
        unknown = sorted({op.operation for op in self.uncompiled if not op.flops_known})
        return f"at most {share} (those of {', '.join(unknown)} are unknown)" if unknown else share

    def to_json(self) -> str:
        """A report's JSON, with a key for each of the other attributes."""
        more = {
            "uncompiled": [dataclasses.asdict(op) for op in self.uncompiled],
            "regions": self.regions,
            "lowered_flops": self.lowered_flops,
            "total_flops": self.total_flops,
        }
        return json.dumps(json.loads(super().to_json()) | more, indent=2)
