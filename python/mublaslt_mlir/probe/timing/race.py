"""Times one program as it is compiled for several profiles."""

from __future__ import annotations

import fcntl
import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from mublaslt_mlir.compiler.compiler import compile
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.probe.problem import Array
from mublaslt_mlir.probe.resident import ResidentCall
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import Capabilities

# A device that needs longer for a call is given no larger problem.
_LONG_SECONDS = 0.01
_ROUND_SECONDS, _ROUNDS = 0.002, 5
_CALLS_BEFORE_REPLAY = 3
# Of the largest value. The rivals round to 16 bits in different places.
_TOLERANCE = 0.01


class DisagreementError(Exception):
    """The rivals' results differ, so their times say nothing."""


def rival(source: str, capabilities: Capabilities, frozen: Iterable[int] = ()) -> Function:
    with tempfile.TemporaryDirectory(prefix="mublaslt-") as folder:
        profile = Path(folder, "profile.json")
        profile.write_text(profiles.to_json(capabilities))
        return compile(source, capabilities.target, profile=profile, frozen=frozen)


class Race:
    """Races in several processes take turns at the device, by locking the file `turns`."""

    def __init__(self, rivals: Iterable[Function], device: int, turns: Path) -> None:
        self._turns = turns
        self._calls = [ResidentCall(function, device) for function in rivals]

    def seconds(self, arrays: Sequence[Array]) -> list[float]:
        """The best of several rounds, in which the rivals take turns."""
        for call in self._calls:
            call.set_arguments(arrays)
            call.run()
        self._compare()
        with self._turns.open("a") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            return self._best_seconds()

    def _best_seconds(self) -> list[float]:
        best = [call.seconds(1) for call in self._calls]
        is_long = max(best) > _LONG_SECONDS
        for call in () if is_long else self._calls:
            call.run(_CALLS_BEFORE_REPLAY)
        count = math.ceil(_ROUND_SECONDS / max(best))
        for _ in range(1 if is_long else _ROUNDS):
            best = [min(x, call.seconds(count)) for x, call in zip(best, self._calls, strict=True)]
        return best

    def _compare(self) -> None:
        first, *others = (call.result().astype(np.float32) for call in self._calls)
        for other in others:
            error = np.abs(other - first).max() / np.abs(first).max()
            if not error < _TOLERANCE:
                raise DisagreementError(f"two routes differ by {error:.2g} of the largest value")


def rising(
    sizes: Iterable[int], seconds: Callable[[int], list[float]]
) -> Iterator[tuple[int, list[float]]]:
    for size in sizes:
        times = seconds(size)
        yield size, times
        if min(times) > _LONG_SECONDS:
            return
