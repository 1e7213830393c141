"""Compiles a sample in a child process, checks its result, and times it."""

from __future__ import annotations

import dataclasses

import numpy as np

import mublaslt_mlir as ml
from mublaslt_mlir.probe.child import Device
from mublaslt_mlir.probe.problem import DTYPES
from mublaslt_mlir.probe.resident import ResidentCall
from mublaslt_mlir.probe.worker import answer_with, run_for_answer
from mublaslt_mlir.tools.checkup.samples import SAMPLES, Model
from mublaslt_passes.target.targets import Capabilities

# Of the largest value. Each of several roundings to f16 may fall the other way.
_TOLERANCE = 4e-3
# The later of these calls replay a graph, where the profile allows it.
_CHECKED_CALLS = 4
_ROUNDS, _CALLS_PER_ROUND = 3, 8
# A slower device, such as a CPU, gets small sizes.
_LEAST_FLOPS_FOR_REAL_SIZES = 1e12


@dataclasses.dataclass(frozen=True)
class Outcome:
    failure: str = ""
    real_sizes: bool = False
    error: float | None = None
    """As a share of the largest value."""
    microseconds: float | None = None
    library_microseconds: float | None = None
    """Of only its weights' products, each a plain f16 call. None if the library refuses them."""
    counters: dict[str, int] = dataclasses.field(default_factory=dict)
    report: str = ""

    def summary(self) -> str:
        if self.failure:
            return self.failure
        ours = f"right, in {self.microseconds:.0f} us{'' if self.real_sizes else ' at small sizes'}"
        if self.library_microseconds is None:
            return ours
        return f"{ours}; its weights' products alone take {self.library_microseconds:.0f} us"


def run_sample(name: str, capabilities: Capabilities, device: int, time_limit: float) -> Outcome:
    speed = max(capabilities.speeds.get(x, 0) for x in ("f16", "f32"))
    size = "large" if speed >= _LEAST_FLOPS_FOR_REAL_SIZES else "small"
    failure, answer = run_for_answer(__name__, [name, size], capabilities, device, time_limit)
    return Outcome(failure) if failure else Outcome(**answer)


def _run(name: str, size: str, target: str, device: int, profile: str) -> Outcome:
    is_large = size == "large"
    model, result = SAMPLES[name](is_large)
    function = ml.compile(model.source(result), target, profile=profile)
    call = ResidentCall(function, device)
    call.set_arguments([x.expected.astype(DTYPES[x.element]) for x in model.arguments])
    errors = []
    for _ in range(_CHECKED_CALLS):
        call.run()
        errors.append(np.abs(call.result() - result.expected).max())
    error = float(np.max(errors) / np.abs(result.expected).max())
    outcome = Outcome(real_sizes=is_large, report=str(function.report))
    if not error < _TOLERANCE:
        return dataclasses.replace(outcome, failure=f"WRONG: the relative error is {error:.2g}")
    return dataclasses.replace(
        outcome,
        error=error,
        microseconds=1e6 * min(call.seconds(_CALLS_PER_ROUND) for _ in range(_ROUNDS)),
        library_microseconds=_library_microseconds(model, Device(target, device)),
        counters=dict(function.counters()),
    )


def _library_microseconds(model: Model, device: Device) -> float | None:
    try:
        times = {x: min(device.seconds(x) for _ in range(_ROUNDS)) for x in set(model.products)}
    except ml.Error:
        return None
    return 1e6 * sum(times[product] for product in model.products)


if __name__ == "__main__":
    answer_with(lambda *arguments: dataclasses.asdict(_run(*arguments)))
