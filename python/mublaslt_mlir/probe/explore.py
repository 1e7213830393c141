"""Finds a device's capabilities by asking whether it gets each problem right."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable

from mublaslt_mlir.probe import checks
from mublaslt_mlir.probe.problem import Problem
from mublaslt_passes import targets
from mublaslt_passes.targets import Capabilities, Signature, Support

Trial = Callable[[Problem], str]
"""Runs a problem, and says what went wrong. Empty if nothing did."""

_MULTIPLES = (1, 4, 16)
_AUX_MULTIPLES = (1, 8)
_GELU_FORMS = frozenset({"gelu_erf", "gelu_tanh"})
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


def describe(signature: Signature) -> str:
    return f"{signature.a} x {signature.b} -> {signature.d}"


def explore(target: str, trial: Trial) -> Findings:
    failures: dict[str, str] = {}
    signatures: dict[Signature, Support] = {}
    for signature in targets.capabilities("host").signatures:
        explorer = _Explorer(signature, trial, failures)
        if signature.d.startswith("f8"):
            # An FP8 result is too coarse to tell the GELU forms apart.
            seen = {name for support in signatures.values() for name in support.features}
            explorer.ruled_out = _GELU_FORMS - seen
        if (support := explorer.run()) is not None:
            signatures[signature] = support
    device_memory = targets.capabilities(target).device_memory
    return Findings(Capabilities(target, device_memory, signatures), failures)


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
    def __init__(self, signature: Signature, trial: Trial, failures: dict[str, str]) -> None:
        self.signature, self.trial, self.failures = signature, trial, failures
        self.ruled_out: frozenset[str] = frozenset()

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
        bases = [base] if k_innermost else [base, base.but(transpose_a=True, transpose_b=False)]
        for feature, check in checks.CHECKS.items():
            if feature in self.ruled_out:
                continue
            retries = _AUX_MULTIPLES if feature in ("aux", "backward") else ()
            for candidate in [aux_multiple, *(x for x in retries if x > aux_multiple)]:
                problems = (x for each in bases for x in check(each, passed))
                if self._passes((_fit_aux(x, candidate) for x in problems), feature):
                    passed.add(feature)
                    aux_multiple = candidate
                    break
        return Support(frozenset(passed), multiple, k_innermost, aux_multiple)


def _fit_aux(problem: Problem, multiple: int) -> Problem:
    return problem if problem.aux in ("", "i8") else problem.but(n=_round_up(problem.n, multiple))
