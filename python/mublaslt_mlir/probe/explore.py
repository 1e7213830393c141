"""Finds a device's capabilities by asking whether it gets each problem right."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

from mublaslt_mlir.probe import checks
from mublaslt_mlir.probe.problem import Problem
from mublaslt_passes import targets
from mublaslt_passes.legalize.needs import describe
from mublaslt_passes.targets import E4M3, Capabilities, Signature, Support

Trial = Callable[[Problem], str]
"""Runs a problem, and says what went wrong. Empty if nothing did."""

_MULTIPLES = (1, 4, 16)
_AUX_MULTIPLES = (1, 8)
_GELU_FORMS = frozenset({"gelu_erf", "gelu_tanh"})
_TRAINING = frozenset({"backward", "bias_grad", "bias_grad_ab"})
_USUAL_FOR_FP8 = _GELU_FORMS | {
    "batch",
    "c",
    "bias",
    "relu",
    "scale_ab",
    "scale_d",
    "amax",
    "fast_accum",
}
_LARGE = Problem(m=2048, n=2048, k=2048, transpose_b=True)
_TIMED = {
    "f64": _LARGE.but(a="f64", b="f64", d="f64"),
    "f32": _LARGE,
    "bf16x9": _LARGE.but(emulation="bf16x9,strategy=eager"),
    "f16": _LARGE.but(a="f16", b="f16"),
    "bf16": _LARGE.but(a="bf16", b="bf16"),
    "i8": _LARGE.but(a="i8", b="i8", d="i32"),
    # With so short a K, the time goes in writing D.
    "bytes": _LARGE.but(a="f16", b="f16", m=8192, n=4096, k=16),
}


@dataclasses.dataclass(frozen=True)
class Findings:
    capabilities: Capabilities
    failures: dict[str, str]
    """Why each check failed, under "SIGNATURE" or "SIGNATURE: FEATURE"."""


def explore(target: str, trial: Trial) -> Findings:
    failures: dict[str, str] = {}
    signatures: dict[Signature, Support] = {}
    for signature in targets.capabilities("host").signatures:
        explorer = _Explorer(signature, trial, failures, _ruled_out(signature, signatures))
        if (support := explorer.run()) is not None:
            signatures[signature] = support
    device_memory = targets.capabilities(target).device_memory
    return Findings(Capabilities(target, device_memory, signatures), failures)


def _ruled_out(signature: Signature, found: dict[Signature, Support]) -> frozenset[str]:
    """The features that are not tried. Most signatures are FP8, and time is short."""
    if not signature.a.startswith("f8"):
        return frozenset()
    # An FP8 result is too coarse to tell the GELU forms apart.
    absent = _GELU_FORMS - {name for support in found.values() for name in support.features}
    is_main = signature in ((E4M3, E4M3, "bf16"), (E4M3, E4M3, E4M3))
    return absent | (_TRAINING if is_main else frozenset(checks.CHECKS) - _USUAL_FOR_FP8)


def with_speeds(findings: Findings, seconds: Callable[[Problem], float | None]) -> Findings:
    """Adds the speeds from which the compiler picks a route for emulation."""
    capabilities, speeds = findings.capabilities, {}
    for name, problem in _TIMED.items():
        signature = Signature(problem.a, problem.b, problem.d)
        if signature not in capabilities.signatures:
            continue
        if problem.emulation and not capabilities.has("emulation", signature):
            continue
        if time := seconds(problem):
            work = problem.m * problem.n * (4 if name == "bytes" else 2 * problem.k)
            speeds[name] = float(f"{work / time:.2g}")
    return Findings(dataclasses.replace(capabilities, speeds=speeds), findings.failures)


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class _Explorer:
    def __init__(
        self,
        signature: Signature,
        trial: Trial,
        failures: dict[str, str],
        ruled_out: frozenset[str],
    ) -> None:
        self.signature, self.trial, self.failures = signature, trial, failures
        self.ruled_out = ruled_out

    def _passes(self, problems: Iterable[Problem], feature: str = "") -> bool:
        name, tried = describe(self.signature) + (feature and f": {feature}"), False
        for problem in problems:
            tried = True
            if failure := self.trial(problem):
                self.failures[name] = f"{failure} ({problem})"
                return False
        self.failures.pop(name, None)
        return tried

    def _base(self, multiple: int) -> Problem:
        base = Problem(*self.signature, transpose_b=True)
        return base.but(n=_round_up(base.n, multiple), k=_round_up(base.k, multiple))

    def run(self) -> Support | None:
        for multiple in _MULTIPLES:
            base = self._base(multiple)
            if self._passes(checks.plain(base)):
                others = (x for each in checks.layouts(base, False) for x in checks.plain(each))
                return self._features(base, multiple, not self._passes(others, "any layout"))
        return None

    def _features(self, base: Problem, multiple: int, k_innermost: bool) -> Support:
        passed: set[str] = set()
        aux_multiple = 1
        for feature, check in checks.CHECKS.items():
            if feature in self.ruled_out:
                continue
            retries = _AUX_MULTIPLES if feature in ("aux", "backward") else ()
            for candidate in [aux_multiple, *(x for x in retries if x > aux_multiple)]:
                problems = [_fit_aux(each, candidate) for each in check(base, passed)]
                if not k_innermost and feature != "bias_grad_ab":
                    problems[1::2] = [each.but(transpose_b=False) for each in problems[1::2]]
                if self._passes(problems, feature):
                    passed.add(feature)
                    aux_multiple = candidate
                    break
        return Support(frozenset(passed), multiple, k_innermost, aux_multiple)


def _fit_aux(problem: Problem, multiple: int) -> Problem:
    return problem if problem.aux in ("", "i8") else problem.but(n=_round_up(problem.n, multiple))
