"""What became of each contraction, and why."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Iterable, Sequence
from typing import Any, overload

from mublaslt_dialect.definitions import BACKWARD, FORWARD
from mublaslt_dialect.errors import Error

FORMAT_VERSION = 1


def reported_name(activation: str) -> str:
    """The derivatives of a family share one name."""
    return f"d{BACKWARD[activation].family}" if activation in BACKWARD else activation


ABSORBABLE = (
    "transpose_a",
    "transpose_b",
    "conjugate_a",
    "conjugate_b",
    "scale_a",
    "scale_b",
    "alpha",
    "beta",
    "c",
    "bias",
    *FORWARD,
    "aux",
    *dict.fromkeys(map(reported_name, BACKWARD)),
    "bias_grad",
    "scale_d",
    "amax",
    "cast_a",
    "cast_b",
    "cast_d",
    "permute_d",
    "attention",
    "dequantize_b",
)
"""The names that `Record.absorbed` can hold, in the order in which they print."""

_TITLES = list(dict.fromkeys(row.title.partition(",")[0] for row in FORWARD.values()))
_FAMILIES = f"{', '.join(_TITLES[:-1])} and {_TITLES[-1]}"

REMEDIES = {
    # Why a contraction was not lowered.
    "skipped": "Remove the attribute mublaslt.skip, if the op is to be converted.",
    "unsupported_types": "Use element types that the target multiplies.",
    "unsupported_layout": "Index each operand by distinct loop variables, as a matmul does.",
    "unsupported_op": "Write or lower the product as a linalg matmul, contraction or convolution.",
    "encoded_tensor": "Convert the operands to dense tensors that have no encoding.",
    "inside_kernel": "Move the product out of the kernel: only host code can call the library.",
    "aliased_buffers": "Write the product to a buffer that holds neither operand.",
    # Why the chain after a contraction stopped.
    "second_user": "Drop the other use of the intermediate value, or recompute it there.",
    "unknown_epilogue": f"The library has only scale, addend, bias, {_FAMILIES}; use those.",
    "after_activation": "Scale and add before the activation, if the model allows it.",
    "addend_layout": "Give the addend the result's shape, or one value per column.",
    "addend_type": "Give the addend the result's element type.",
    "too_many_addends": "Sum the addends first: a call takes one matrix and one bias.",
    "nonuniform_scale": "Scale by one number, or by one value per row or per column.",
    "runtime_alpha": "Make the factor a constant, or use numerics=fast: an alpha of 0 hides NaN.",
    "runtime_beta": "Scale C in an op of its own, or use numerics=fast: a beta of 0 hides NaN.",
    "feeds_reduction": "None is needed: the rest runs in the kernel of that reduction.",
    "weights_needed": "Do not return, save or reuse attention's scores or weights.",
    "attention_form": "Multiply V by a softmax over the keys, with its maximum and no dropout.",
    "attention_types": "Compute attention in f32, f16 or bf16.",
    "saved_value": "Save the forward value in the type and layout of the gradient.",
    "unclamped_fp8": "Clamp to the FP8 range before the cast, as the library does, or use fast.",
    "gelu_form": "Write the GELU form that the target has, or allow the swap: numerics=fast.",
    "relu_drops_nan": "Write a ReLU that keeps NaN (arith.maximumf), or use numerics=fast.",
    "exact_value": "None is needed: a kernel does the rest, with the roundings of the source.",
    "strict_numerics": "Use numerics=default, which may drop roundings and move factors.",
    "emulated": "None is needed: the kernel that sums the emulation's products does the rest.",
    "slow_epilogue": "None is needed: on this device a kernel after the call is faster.",
    "target_lacks": "The program is fine; another target or device profile may fuse it.",
}
"""Every reason name, with its remedy. The names are stable."""


@dataclasses.dataclass(frozen=True)
class Record:
    """One contraction of the source."""

    location: str
    lowered: bool
    absorbed: frozenset[str] = frozenset()
    stopped_at: str | None = None
    """The first op left outside the call, as `NAME at LOCATION`."""
    reason: str | None = None
    """A key of `REMEDIES`. None when there was nothing more to absorb."""
    detail: str = ""
    """The particulars of `reason`, for people."""
    workarounds: tuple[str, ...] = ()
    """What the target lacks, and how it was done instead."""
    operation: str = ""
    """The contraction's op name."""
    shape: tuple[int | None, ...] = ()
    """Batch, M, N and K. None stands for a dynamic size."""
    types: tuple[str, ...] = ()
    """Those of A, B and the result in what finally multiplies. Empty if it is not lowered."""

    @property
    def remedy(self) -> str | None:
        """What the user can do about `reason`."""
        return REMEDIES.get(self.reason) if self.reason else None

    @property
    def flops(self) -> int | None:
        """The operations in one execution, if every size is static."""
        sizes = [size for size in self.shape if size is not None]
        return 2 * math.prod(sizes) if sizes and len(sizes) == len(self.shape) else None

    def summary(self) -> str:
        """One line that says all of it but the location."""
        if not self.lowered:
            return f"not lowered: {self._why()}"
        parts = [f"lowered, absorbed {_names(self.absorbed) or 'nothing'}", *self.workarounds]
        if self.reason:
            where = f" at {self.stopped_at}" if self.stopped_at else ""
            parts.append(f"stopped{where}: {self._why()}")
        return "; ".join(parts)

    def _why(self) -> str:
        detail = f" ({self.detail})" if self.detail else ""
        return f"{self.reason}{detail}. {self.remedy}"


class Report(Sequence[Record]):
    """The records of a module's contractions, in source order. It prints as a table."""

    def __init__(self, records: Iterable[Record] = (), convolutions: Iterable[Record] = ()) -> None:
        self._records = tuple(records)
        self.convolutions = tuple(convolutions)
        """The records of the convolutions, which are lowered in the same way."""

    @overload
    def __getitem__(self, index: int) -> Record: ...

    @overload
    def __getitem__(self, index: slice) -> Report: ...

    def __getitem__(self, index: int | slice) -> Record | Report:
        return Report(self._records[index]) if isinstance(index, slice) else self._records[index]

    def __len__(self) -> int:
        return len(self._records)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Report):
            return NotImplemented
        return (self._records, self.convolutions) == (other._records, other.convolutions)

    def __hash__(self) -> int:
        return hash(self._records)

    def __repr__(self) -> str:
        return f"Report({list(self._records)!r}, convolutions={list(self.convolutions)!r})"

    def _labelled(self) -> list[tuple[str, Record]]:
        groups = (("", self._records), ("conv ", self.convolutions))
        return [(f"{word}{n}", record) for word, group in groups for n, record in enumerate(group)]

    def __str__(self) -> str:
        if not self._records and not self.convolutions:
            return "no contractions"
        rows: list[tuple[str, ...]] = [
            ("#", "location", "batch x M x N x K", "types", "absorbed", "reason", "stopped at")
        ]
        rows += [_row(label, record) for label, record in self._labelled()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        return "\n".join(lines + self._footnotes())

    def _footnotes(self) -> list[str]:
        numbers: dict[str, list[str]] = {}
        for label, record in self._labelled():
            for note in [*record.workarounds, *([record._why()] if record.reason else [])]:
                numbers.setdefault(note, []).append(label)
        notes = [f"{', '.join(where)}: {note}" for note, where in numbers.items()]
        return ["", *notes] if notes else []

    def to_json(self) -> str:
        """The report as a JSON object with `version`, `records` and `convolutions`."""
        data = {
            "version": FORMAT_VERSION,
            "records": [_fields(record) for record in self._records],
            "convolutions": [_fields(record) for record in self.convolutions],
        }
        return json.dumps(data, indent=2)

    @staticmethod
    def from_json(text: str) -> Report:
        """Reads what `to_json` wrote, or raises an `Error`."""
        try:
            data = json.loads(text)
            if data["version"] != FORMAT_VERSION:
                raise Error(f"the report has version {data['version']}, not {FORMAT_VERSION}")
            return Report(*(map(record_from_fields, data[x]) for x in ("records", "convolutions")))
        except (ValueError, KeyError, TypeError) as error:
            raise Error(f"this is not a report: {error!r}") from None


def _fields(record: Record) -> dict[str, Any]:
    extra = {"absorbed": sorted(record.absorbed), "remedy": record.remedy}
    return dataclasses.asdict(record) | extra


def record_from_fields(fields: dict[str, Any]) -> Record:
    fields = {"types": (), **fields}
    known = {field.name: fields[field.name] for field in dataclasses.fields(Record)}
    known["absorbed"] = frozenset(known["absorbed"])
    known |= {name: tuple(known[name]) for name in ("workarounds", "shape", "types")}
    return Record(**known)


def _names(absorbed: frozenset[str]) -> str:
    return ", ".join(name for name in ABSORBABLE if name in absorbed)


def _row(label: str, record: Record) -> tuple[str, ...]:
    shape = " x ".join("?" if size is None else str(size) for size in record.shape)
    absorbed = (_names(record.absorbed) or "-") if record.lowered else "NOT LOWERED"
    types = "{} x {} -> {}".format(*record.types) if len(record.types) == 3 else "-"
    stop = record.reason or "-", record.stopped_at or "-"
    return label, record.location, shape, types, absorbed, *stop
