"""Checks each of attention's routes in a process of its own, with a profile that has no other."""

from __future__ import annotations

import dataclasses

from mublaslt_mlir.probe.worker import run_with_profile
from mublaslt_passes.target.targets import Capabilities

# So few that the check's small problem has several blocks.
_BLOCK_SCORES = 1 << 14


def kernel_routes(target: str) -> list[str]:
    """Those that the target may have, and that need nothing of its library."""
    return ["kernel", "matrix_units"] if target == "cuda" else ["kernel"]


def check_route(route: str, capabilities: Capabilities, device: int, time_limit: float) -> str:
    """Says what went wrong. Empty if nothing did."""
    only = dataclasses.replace(
        capabilities, attention=frozenset({route}), block_scores=_BLOCK_SCORES
    )
    module = "mublaslt_mlir.probe.attention_child"
    return run_with_profile(module, [route], only, device, time_limit)
