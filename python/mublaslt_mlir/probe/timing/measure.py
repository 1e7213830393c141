"""Measures the limits, each subject in a process of its own."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

from mublaslt_mlir.probe.worker import run_for_answer
from mublaslt_passes.target.targets import PRODUCT_LIMITS, Capabilities

SUBJECTS = "epilogues", "joining", "padding", "attention", "few rows"


def measure_limits(
    found: Capabilities, device: int, time_limit: float, progress: Callable[[str], None]
) -> tuple[Capabilities, dict[str, str]]:
    """Also returns why each subject that keeps its usual limits could not be timed."""
    changes: dict[str, Any] = {}
    failures = {}
    for number, subject in enumerate(SUBJECTS, 1):
        progress(f"timing {subject} ({number} of {len(SUBJECTS)})")
        failure, answer = run_for_answer(
            "mublaslt_mlir.probe.timing.child", [subject], found, device, time_limit
        )
        if failure:
            failures[f"timing: {subject}"] = failure
        changes |= {x: frozenset(y) if isinstance(y, list) else y for x, y in answer.items()}
    rows = {name: changes.pop(name) for name in PRODUCT_LIMITS if name in changes}
    limits = dataclasses.replace(found.limits, **changes)
    return dataclasses.replace(found, limits=limits, product_limits=rows), failures
