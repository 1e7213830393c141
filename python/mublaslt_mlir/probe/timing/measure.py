"""Measures the limits, each subject in a process of its own."""

from __future__ import annotations

import dataclasses
import os
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mublaslt_mlir.probe.worker import run_for_answer
from mublaslt_passes.target.targets import PRODUCT_LIMITS, Capabilities

SUBJECTS = "epilogues", "joining", "padding", "attention", "few rows", "narrow weights"
_CHILD = "mublaslt_mlir.probe.timing.child"


def measure_limits(
    found: Capabilities, device: int, time_limit: float, progress: Callable[[str], None]
) -> tuple[Capabilities, dict[str, str]]:
    """Also returns why each subject that keeps its usual limits could not be timed."""
    changes: dict[str, Any] = {}
    failures = {}
    outcomes = _outcomes(found, device, time_limit, progress)
    for subject, (failure, answer) in outcomes.items():
        if failure:
            failures[f"timing: {subject}"] = failure
        changes |= {x: frozenset(y) if isinstance(y, list) else y for x, y in answer.items()}
    rows = {name: changes.pop(name) for name in PRODUCT_LIMITS if name in changes}
    limits = dataclasses.replace(found.limits, **changes)
    return dataclasses.replace(found, limits=limits, product_limits=rows), failures


def _outcomes(
    found: Capabilities, device: int, time_limit: float, progress: Callable[[str], None]
) -> dict[str, tuple[str, dict[str, Any]]]:
    """Compiling takes most of the time, so subjects run side by side where each has two cores."""
    together = max(1, len(os.sched_getaffinity(0)) // 2)
    with tempfile.NamedTemporaryFile() as turns, ThreadPoolExecutor(together) as pool:
        answers = pool.map(
            lambda x: run_for_answer(_CHILD, [x, turns.name], found, device, time_limit), SUBJECTS
        )
        outcomes = {}
        for number, subject in enumerate(SUBJECTS, 1):
            progress(f"timing {subject} ({number} of {len(SUBJECTS)})")
            outcomes[subject] = next(answers)
        return outcomes
