"""Shows the runtime's profile as a table, and as a trace that Perfetto opens."""

from __future__ import annotations

import collections
import json
import statistics
from typing import Any

Event = dict[str, Any]


def table(events: list[Event]) -> str:
    """Each step of a call, in order, with its median time over the calls."""
    steps: dict[tuple[int, str, str], list[Event]] = {}
    positions: collections.Counter[int] = collections.Counter()
    for event in events:
        steps.setdefault((positions[event["call"]], event["kind"], event["name"]), []).append(event)
        positions[event["call"]] += 1
    if not steps:
        return "no GEMM or kernel ran"
    times = [statistics.median(run["duration_us"] for run in runs) for runs in steps.values()]
    total = sum(times)
    rows = [("kind", "time (us)", "share", "rate", "name", "location")]
    for (first, *_), time in zip(steps.values(), times, strict=True):
        share = f"{time / total:.1%}" if total else "-"
        figures = f"{time:.1f}", share, _rate(first, time)
        rows.append((first["kind"], *figures, first["name"], first["location"] or "-"))
    rows.append(("total", f"{total:.1f}", "", "", "", ""))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(map(format, row, map("{}{}".format, "<>>><<", widths))).rstrip() for row in rows
    )


def _rate(event: Event, microseconds: float) -> str:
    amount, unit = (event["flops"], "GFLOP/s") if event["flops"] else (event["bytes"], "GB/s")
    return f"{amount / microseconds / 1e3:.1f} {unit}" if amount and microseconds else "-"


def trace(events: list[Event]) -> str:
    """The Trace Event format, with one slice per step."""
    slices = [
        {
            "name": event["name"],
            "cat": event["kind"],
            "ph": "X",
            "ts": event["start_us"],
            "dur": event["duration_us"],
            "pid": 1,
            "tid": 1,
            "args": {key: event[key] for key in ("call", "location", "flops", "bytes")},
        }
        for event in events
    ]
    return json.dumps({"traceEvents": slices, "displayTimeUnit": "ns"})
