"""mublaslt-doctor: says which back ends can run here, and what their devices really compute."""

from __future__ import annotations

import argparse
import dataclasses
import json
import math
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mublaslt_dialect.errors import Error, TargetError
from mublaslt_mlir.files import replacing
from mublaslt_mlir.probe import stopping, store
from mublaslt_mlir.probe.explore import Findings, probe
from mublaslt_mlir.probe.timing.setting import measures_limits
from mublaslt_mlir.probe.worker import TIME_LIMIT
from mublaslt_mlir.tools.checkup.report_file import write_report
from mublaslt_mlir.tools.checkup.sample_runs import run_sample
from mublaslt_mlir.tools.checkup.samples import SAMPLES
from mublaslt_mlir.tools.command_line import run_tool, whole_number
from mublaslt_mlir.tools.whole_program import check_whole_program
from mublaslt_passes.target.limits import Limits
from mublaslt_passes.target.needs import describe
from mublaslt_passes.target.targets import (
    ATTENTION_ROUTES,
    FEATURES,
    TARGETS,
    Capabilities,
    Support,
)

_REPORT = Path("mublaslt-report.json")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="mublaslt-doctor", description=__doc__)
    parser.add_argument("--target", choices=TARGETS, help="default: each that can run here")
    parser.add_argument("--device", type=_device, default=0, help="the device's number")
    parser.add_argument("--output", type=Path, metavar="FILE", help="also write the profile here")
    parser.add_argument(
        "--time-limit",
        type=_seconds,
        default=TIME_LIMIT,
        metavar="SECONDS",
        help="how long one check may take (default: %(default)g)",
    )
    parser.add_argument("--verbose", action="store_true", help="give the reason for each refusal")
    parser.add_argument(
        "--full",
        type=Path,
        nargs="?",
        const=_REPORT,
        metavar="FILE",
        help=f"also check and time sample programs, and write a report (default: {_REPORT})",
    )
    flags = parser.parse_args(arguments)
    if flags.output and not flags.target:
        parser.error("--output needs --target")
    return run_tool(parser.prog, lambda: _run(flags))


def _device(text: str) -> int:
    if (number := whole_number(text)) >= 2**31:
        raise argparse.ArgumentTypeError(f"{text} is too large")
    return number


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 86400:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time from 0 to 86400 seconds")
    return seconds


def _run(flags: argparse.Namespace) -> None:
    infos = {target: store.target_info(target, flags.device) for target in TARGETS}
    print("Back ends")
    for target, info in infos.items():
        print(f"  {target:9} {_status(info)}")
    seen: dict[str, dict[str, Any]] = {}
    if not flags.full:
        _probe_all(infos, flags, seen)
        return
    # A path that cannot be written is then refused before the long part.
    write_report(flags.full, infos, seen)
    try:
        _probe_all(infos, flags, seen)
    finally:
        write_report(flags.full, infos, seen)
        print(f"Report: {flags.full}")


def _probe_all(
    infos: dict[str, Any], flags: argparse.Namespace, seen: dict[str, dict[str, Any]]
) -> None:
    if flags.target and not infos[flags.target]["available"]:
        raise TargetError(f"cannot probe {flags.target}: {infos[flags.target]['reason']}")
    errors = []
    for target in [flags.target] if flags.target else [x for x in infos if infos[x]["available"]]:
        try:
            _probe(target, flags, seen.setdefault(target, {}))
        except Error as error:
            seen[target]["error"] = str(error)
            errors.append(str(error))
    if errors:
        raise Error("\n".join(errors))


def _status(info: dict[str, Any]) -> str:
    if info["available"]:
        return f"ready: {info['device']}; {info['library']} {info['library_version']}"
    return f"{'built, but cannot run' if info['built'] else 'not built'}: {info['reason']}"


def _probe(target: str, flags: argparse.Namespace, seen: dict[str, Any]) -> None:
    """What it sees goes into `seen` at once, so that a later failure loses none of it."""
    print(f"\nChecking {target} by its numbers", flush=True)
    findings = probe(target, flags.device, flags.time_limit)
    _print_findings(findings, flags.verbose)
    text = store.profile_text(findings, flags.device)
    seen["profile"] = json.loads(text)
    profile = ""
    if not TARGETS[target].unrestricted:
        profile = str(store.store(store.cached_path(target, flags.device), text))
        print(f"Profile: {profile}")
    if flags.output:
        with replacing(flags.output) as temporary:
            temporary.write_text(text)
        print(f"Profile: {flags.output}")
    if obstacle := stopping.obstacle():
        raise Error(f"the probe of {target} ended early: {obstacle}")
    if not findings.capabilities.signatures:
        raise Error(f"no product is right on {target}; --verbose says why")
    failed = _run_samples(findings.capabilities, flags, seen) if flags.full else []
    if failure := check_whole_program(target, profile, flags.time_limit):
        raise Error(f"a product followed by a generated kernel fails on {target}: {failure}")
    if "blocks" not in findings.capabilities.attention:
        why = findings.failures["attention: blocks"]
        raise Error(f"attention in blocks of library calls fails on {target}: {why}")
    if failed:
        raise Error(f"these samples fail on {target}: {', '.join(failed)}")
    count = len(findings.capabilities.signatures)
    print(f"Passed: {target} multiplies {count} sets of types, and runs generated kernels")


def _run_samples(found: Capabilities, flags: argparse.Namespace, seen: dict[str, Any]) -> list[str]:
    """Returns the names of those that fail."""
    # No program is compiled with the profile of a library that computes everything.
    capabilities = TARGETS[found.target] if TARGETS[found.target].unrestricted else found
    print("Samples", flush=True)
    samples = seen["samples"] = {}
    for name in SAMPLES:
        outcome = run_sample(name, capabilities, flags.device, flags.time_limit)
        samples[name] = dataclasses.asdict(outcome)
        print(f"  {name}: {outcome.summary()}", flush=True)
    return [name for name in samples if samples[name]["failure"]]


def _print_limits(found: Capabilities) -> None:
    usual = vars(Limits())
    changed = {name: value for name, value in vars(found.limits).items() if value != usual[name]}
    changed |= found.product_limits
    print("Measured limits" if changed else "Measured limits: the usual ones")
    for name, value in changed.items():
        print(f"  {name}: {', '.join(sorted(value)) if isinstance(value, frozenset) else value}")


def _print_findings(findings: Findings, verbose: bool) -> None:
    alike: dict[Support, list[str]] = {}
    for signature, support in findings.capabilities.signatures.items():
        alike.setdefault(support, []).append(describe(signature))
    for support, names in alike.items():
        words = [name for name in FEATURES if name in support.features] or ["the product only"]
        print(*(f"  {name}" for name in names), sep="\n")
        lines = textwrap.wrap("; ".join([", ".join(words), *support.constraints()]), 94)
        print(*(f"      {line}" for line in lines), sep="\n")
    routes = findings.capabilities.attention
    print("Attention")
    for route, meaning in ATTENTION_ROUTES.items():
        if route in routes or f"attention: {route}" in findings.failures:
            print(f"  {meaning}: {'right' if route in routes else 'not offered'}")
    if not TARGETS[findings.capabilities.target].graphs:
        print(f"Graph replay: {'right' if findings.capabilities.graphs else 'not used'}")
    if measures_limits(findings.capabilities.target):
        _print_limits(findings.capabilities)
    refused = [name for name, why in findings.failures.items() if why.startswith("refused")]
    faults: dict[str, list[str]] = {}
    for name in (name for name in findings.failures if name not in refused):
        faults.setdefault(name if verbose else name.rpartition(": ")[2], []).append(name)
    if faults:
        print("Faults, which compiled programs will avoid")
    for first, *others in faults.values():
        print(f"  {first}: {findings.failures[first]}")
        if others:
            print(f"      and with {len(others)} more sets of types")
    if refused:
        print(f"Refused: {len(refused)} checks{'' if verbose else '; --verbose lists them'}")
    for name in refused if verbose else ():
        print(f"  {name}: {findings.failures[name]}")


if __name__ == "__main__":
    sys.exit(main())
