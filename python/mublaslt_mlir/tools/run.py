"""Compiles an MLIR or .pt2 file, runs it, and shows what was fused and how fast it ran."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import statistics
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mublaslt_mlir as ml
from mublaslt_mlir.execution.device_array import is_device
from mublaslt_mlir.execution.runtime import Option
from mublaslt_mlir.files import replacing
from mublaslt_mlir.tools import array_files, command_line, timeline
from mublaslt_mlir.value_types import Signature

_NAME = "mublaslt-run"
_DYNAMIC_SIZE = 8
_TIMING_SECONDS = 0.25
_MOST_CALLS = 1000
_PROFILED_CALLS = 5


def main(arguments: Sequence[str] | None = None) -> int:
    flags = _parser().parse_args(arguments)
    return command_line.run_tool(_NAME, lambda: _run(flags))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=_NAME, description=__doc__, allow_abbrev=False)
    add, number = parser.add_argument, command_line.whole_number
    add("--inputs", type=Path, metavar="NPZ", help="arg0, arg1...; else examples, or random")
    add("--output", type=Path, metavar="NPZ", help="where to write out0, out1...")
    add("--seed", type=number, default=0, help="of the random inputs (default: 0)")
    add("--dynamic-size", type=number, metavar="N", help="of their dynamic axes (default: 8)")
    add("--tune", action="store_true", help="time each GEMM's algorithms, and store the best")
    add("--profile", action="store_true", help="show the time of each GEMM and kernel")
    add("--trace", type=Path, metavar="JSON", help="the profile's trace (mublaslt-trace.json)")
    command_line.add_compiler_flags(parser)
    return parser


def _run(flags: argparse.Namespace) -> None:
    start = time.perf_counter()
    source, model = command_line.source_of(flags)
    function = ml.compile(source, **command_line.compiler_options(flags), tune=flags.tune)
    compile_seconds = time.perf_counter() - start

    examples, weights = model.as_arrays() if model else (None, [])
    if flags.inputs:
        inputs = array_files.read_inputs(flags.inputs, _without(function, weights)) + weights
        given, returned = _call(function, inputs)
    elif examples is not None and flags.dynamic_size is None:
        inputs = examples + weights
        given, returned = _call(function, inputs)
    else:
        inputs, given, returned = _call_on_random_inputs(function, weights, flags)
    results = returned if isinstance(returned, tuple) else () if returned is None else (returned,)
    if flags.output:
        updated = {index: given[index] for index in function._program.in_place}
        array_files.write_outputs(flags.output, results, updated, function.signature)

    print(function.report, end="\n\n")
    for index, result in enumerate(results):
        print(f"out{index}: {result.dtype} {list(result.shape)}")
    print(f"compiled for {function.target} in {compile_seconds:.2f} s")
    print(_time(function, inputs))
    if flags.profile or flags.trace:
        _profile(function, inputs, flags.trace or Path("mublaslt-trace.json"))


def _without(function: ml.Function, weights: list[Any]) -> Signature:
    """The signature, less the weights at its end."""
    arguments = function.signature.arguments
    return dataclasses.replace(function.signature, arguments=arguments[: -len(weights) or None])


def _with_fresh_state(function: ml.Function, inputs: list[Any]) -> list[Any]:
    """Each call starts from the same state, since a later one may be out of range."""
    return [x.copy() if i in function._program.in_place else x for i, x in enumerate(inputs)]


def _call(function: ml.Function, inputs: list[Any]) -> tuple[list[Any], Any]:
    given = _with_fresh_state(function, inputs)
    return given, function(*given)


def _call_on_random_inputs(
    function: ml.Function, weights: list[Any], flags: argparse.Namespace
) -> tuple[list[Any], list[Any], Any]:
    def attempt(size: int) -> tuple[list[Any], list[Any], Any]:
        inputs = array_files.random_inputs(_without(function, weights), size, flags.seed) + weights
        return inputs, *_call(function, inputs)

    sizes = {size for argument in function.signature.arguments for size in argument.shape}
    if flags.dynamic_size is not None:
        return attempt(flags.dynamic_size)
    try:
        return attempt(_DYNAMIC_SIZE)
    except (ml.ArgumentError, ml.ExecutionError) as error:
        if None not in sizes:
            raise
        # A dynamic size often has to equal a static one.
        for size in sorted(size for size in sizes if size is not None and size <= 4096):
            with contextlib.suppress(ml.ArgumentError, ml.ExecutionError):
                return attempt(size)
        raise type(error)(f"{error}. The inputs were random: see --inputs") from None


def _time(function: ml.Function, inputs: list[Any]) -> str:
    times: list[float] = []
    deadline = time.perf_counter() + _TIMING_SECONDS
    while not times or (len(times) < _MOST_CALLS and time.perf_counter() < deadline):
        given = _with_fresh_state(function, inputs)
        start = time.perf_counter()
        function(*given)
        times.append(time.perf_counter() - start)
    seconds = statistics.median(times)
    took = f"{seconds * 1e3:.2f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.1f} us"
    copies = ", with the copies to and from the device" * is_device(function.target)
    return f"ran in {took} (median of {len(times)} calls{copies})"


def _profile(function: ml.Function, inputs: list[Any], trace: Path) -> None:
    function._set_option(Option.PROFILE, 1)
    for _ in range(_PROFILED_CALLS):
        _call(function, inputs)
    events = [event for each in function._instances.values() for event in each.take_profile()]
    print(f"\n{timeline.table(events)}\n")
    with replacing(trace) as temporary:
        temporary.write_text(timeline.trace(events))
    print(f"wrote {trace}, which https://ui.perfetto.dev opens")


if __name__ == "__main__":
    sys.exit(main())
