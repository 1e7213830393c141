"""Finds a device's capabilities by asking whether it gets each problem right."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from mublaslt_mlir.probe import attention, checks, long_problems
from mublaslt_mlir.probe.problem import Problem
from mublaslt_mlir.probe.progress import progress_line
from mublaslt_mlir.probe.replay import check_replay
from mublaslt_mlir.probe.timing.measure import measure_limits
from mublaslt_mlir.probe.timing.setting import measures_limits
from mublaslt_mlir.probe.worker import TIME_LIMIT, Worker, child_command
from mublaslt_passes.target import targets
from mublaslt_passes.target.needs import describe
from mublaslt_passes.target.targets import E4M3, Capabilities, Signature, Support

Trial = Callable[[Problem], str]
"""Runs a problem, and says what went wrong. Empty if nothing did."""

_MULTIPLES = (1, 4, 16)
_AUX_MULTIPLE = 8
_GELU_FORMS = frozenset({"gelu_erf", "gelu_tanh"})
_TRAINING = frozenset({"backward", "bias_grad", "bias_grad_ab"})
# Only a device that does a small problem this fast is given the large one.
_FAST_SECONDS = 1.5e-4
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
    """Why each check failed, under "SIGNATURE", "SIGNATURE: FEATURE", "attention: ROUTE",
    "graphs" or "timing: SUBJECT"."""


def probe(target: str, device: int, time_limit: float = TIME_LIMIT) -> Findings:
    built_in = targets.capabilities(target)
    check = functools.partial(attention.check_route, device=device, time_limit=time_limit)
    with (
        progress_line(target) as progress,
        contextlib.closing(Worker(child_command(target, device), time_limit)) as worker,
        ThreadPoolExecutor() as pool,
    ):

        def trial(problem: Problem) -> str:
            progress(f"checking {problem}")
            return worker(problem)

        # Kernels take a while to compile, so they do that while other things are tried.
        kernels = {x: pool.submit(check, x, built_in) for x in attention.kernel_routes(target)}
        findings = explore(target, trial)
        progress("checking attention")
        outcomes = {route: outcome.result() for route, outcome in kernels.items()}
        if built_in.device_memory:
            findings = with_speeds(findings, worker.seconds)
        blocks = pool.submit(check, "blocks", findings.capabilities)
        # Until their own check ends, blocks are taken to work. At worst they are timed in vain.
        findings = with_attention(findings, {"blocks": ""} | outcomes)
        if not built_in.graphs:
            progress("checking graph replay")
            failure = check_replay(findings.capabilities, device, time_limit)
            findings = with_graphs(findings, failure)
        if measures_limits(target):
            measured, failures = measure_limits(findings.capabilities, device, time_limit, progress)
            findings = Findings(measured, findings.failures | failures)
        return with_attention(findings, {"blocks": blocks.result()} | outcomes)


def with_attention(findings: Findings, outcomes: Mapping[str, str]) -> Findings:
    """`outcomes` says what went wrong with each route."""
    routes = frozenset(route for route, failure in outcomes.items() if not failure)
    failures = {f"attention: {route}": why for route, why in outcomes.items() if why}
    capabilities = dataclasses.replace(findings.capabilities, attention=routes)
    return Findings(capabilities, findings.failures | failures)


def with_graphs(findings: Findings, failure: str) -> Findings:
    capabilities = dataclasses.replace(findings.capabilities, graphs=not failure)
    return Findings(capabilities, findings.failures | ({"graphs": failure} if failure else {}))


def explore(target: str, trial: Trial) -> Findings:
    failures: dict[str, str] = {}
    signatures: dict[Signature, Support] = {}
    for signature in targets.capabilities("host").signatures:
        explorer = _Explorer(signature, trial, failures, _ruled_out(signature, signatures))
        if (support := explorer.run()) is not None:
            signatures[signature] = support
    built_in = targets.capabilities(target)
    found = Capabilities(target, built_in.device_memory, signatures, graphs=built_in.graphs)
    return Findings(found, failures)


def _ruled_out(signature: Signature, found: dict[Signature, Support]) -> frozenset[str]:
    """The features that are not tried."""
    if signature.d in ("f32", "f64") and not checks.is_quantized(Problem(*signature)):
        return frozenset()
    # A narrow result is too coarse to tell the GELU forms apart, so the wide ones decide.
    absent = _GELU_FORMS - {name for support in found.values() for name in support.features}
    if not checks.is_quantized(Problem(*signature)):
        return absent
    # Most signatures are quantized. To save time, only two of them get the rarer features.
    is_main = signature in ((E4M3, E4M3, "bf16"), (E4M3, E4M3, E4M3))
    fused = targets.capabilities("host").signatures[signature].features
    return absent | (_TRAINING if is_main else frozenset(checks.CHECKS) - fused - {"fast_accum"})


def with_speeds(findings: Findings, seconds: Callable[[Problem], float | None]) -> Findings:
    """Adds the speeds from which the compiler picks a route for emulation."""
    capabilities, speeds = findings.capabilities, {}
    for name, problem in _TIMED.items():
        signature = Signature(problem.a, problem.b, problem.d)
        if signature not in capabilities.signatures:
            continue
        if problem.emulation and not capabilities.has("emulation", signature):
            continue
        timed = problem.but(m=problem.m // 8, n=problem.n // 8, k=min(problem.k, 256))
        time = seconds(timed)
        if time and time < _FAST_SECONDS:
            timed, time = problem, seconds(problem)
        if time:
            work = timed.m * timed.n * (4 if name == "bytes" else 2 * timed.k)
            speeds[name] = float(f"{work / time:.2g}")
    return Findings(dataclasses.replace(capabilities, speeds=speeds), findings.failures)


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def _padded(problem: Problem, multiple: int) -> Problem:
    return problem.but(n=_round_up(problem.n, multiple), k=_round_up(problem.k, multiple))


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
        return _padded(Problem(*self.signature, transpose_b=True), multiple)

    def run(self) -> Support | None:
        for multiple in _MULTIPLES:
            base = self._base(multiple)
            long = (_padded(each, multiple) for each in long_problems.plain(base))
            if self._passes([*checks.plain(base), *long]):
                others = (x for each in checks.layouts(base, False) for x in checks.plain(each))
                k_innermost = not self._passes(others, "any layout")
                # Arguments come with any strides, so a layout that works must work at any size.
                long = (_padded(each, multiple) for each in long_problems.other_layouts(base))
                if k_innermost or self._passes([base, *long]):
                    return self._features(base, multiple, k_innermost)
        return None

    def _features(self, base: Problem, multiple: int, k_innermost: bool) -> Support:
        support = Support(frozenset(), multiple, k_innermost)
        for feature, check in checks.CHECKS.items():
            if feature in self.ruled_out:
                continue
            problems = list(check(base, support.features))
            if not k_innermost and feature != "bias_grad_ab":
                problems[1::2] = [each.but(transpose_b=False) for each in problems[1::2]]
            long = long_problems.of_feature(feature, problems[0]) if problems else ()
            problems += (_padded(each, multiple) for each in long)
            for limits in self._concessions(support, feature):
                if self._passes((_within(limits, each) for each in problems), feature):
                    support = dataclasses.replace(limits, features=support.features | {feature})
                    break
        return support

    def _concessions(self, support: Support, feature: str) -> Iterator[Support]:
        """The limits found so far, and then stricter ones under which `feature` may work."""
        multiples = {support.aux_multiple, *([_AUX_MULTIPLE] * (feature in ("aux", "backward")))}
        roundings = {support.rounds_early, self.signature.d in ("f16", "bf16")}
        for multiple, early in itertools.product(sorted(multiples), sorted(roundings)):
            yield dataclasses.replace(support, aux_multiple=multiple, rounds_early=early)


def _within(limits: Support, problem: Problem) -> Problem:
    multiple = 1 if problem.aux in ("", "i8") else limits.aux_multiple
    return problem.but(n=_round_up(problem.n, multiple), rounds_early=limits.rounds_early)
