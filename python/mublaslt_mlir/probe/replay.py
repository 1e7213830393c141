"""Checks in a process of its own that the device's graphs give right numbers."""

from __future__ import annotations

import dataclasses

from mublaslt_mlir.probe.worker import run_with_profile
from mublaslt_passes.target.targets import Capabilities


def check_replay(capabilities: Capabilities, device: int, time_limit: float) -> str:
    """Says what went wrong. Empty if nothing did."""
    trusting = dataclasses.replace(capabilities, graphs=True)
    return run_with_profile("mublaslt_mlir.probe.replay_child", [], trusting, device, time_limit)
