"""Times whole models through `torch.compile`, beside eager and Inductor.

They are in f32 on the host, and larger and in bf16 on a GPU. Each runs in a process of its own.
chart.py draws the file that --json writes.
"""

from __future__ import annotations

import argparse
import contextlib
import copy
import fnmatch
import functools
import multiprocessing
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor, wait
from pathlib import Path
from typing import Any

import timing
import torch
from chart import PEERS
from timing import OURS
from workload_models import WORKLOADS, Workload

Row = dict[str, Any]
ELEMENTS = {"host": ("f32", torch.float32, 1e-4), "cuda": ("bf16", torch.bfloat16, 2e-2)}
"""For each target, the type and the error that is always allowed."""
REPLAYED = "mublaslt_graphs"
TOGETHER = {"host": 1, "cuda": 7}
"""How many workloads compile at once. Seven fit 80 GB."""


def peer_backends(workload: Workload, target: str) -> dict[str, dict[str, Any]]:
    backends: dict[str, dict[str, Any]] = {"inductor": {}}
    if target == "cuda":
        backends["inductor_graphs"] = {"mode": "reduce-overhead"}
    if target == "cuda" and workload.has_few_rows:
        # Only then does Inductor write its own products of few rows.
        options = {"triton.cudagraphs": True, "coordinate_descent_tuning": True}
        backends["inductor_graphs_tuned"] = {"options": options}
    return backends


def step_of(model: Any, inputs: list[torch.Tensor], trains: bool) -> Callable[[], torch.Tensor]:
    """It returns the model's result, or in training the first parameter's gradient."""

    @torch.set_grad_enabled(trains)
    def step() -> torch.Tensor:
        if not trains:
            return model(*inputs)
        model.zero_grad()
        model(*inputs).backward()
        return next(model.parameters()).grad

    return step


def error_of(result: torch.Tensor, expected: torch.Tensor) -> float:
    return float((result.float() - expected).norm() / expected.norm())


def stages(name: str, target: str, rounds: int) -> Iterator[Row]:
    """Pauses with an empty row once all is compiled, and then gives the times."""
    warnings.simplefilter("ignore", UserWarning)
    torch.manual_seed(0)
    workload, (_, dtype, tolerance) = WORKLOADS[name](target == "host"), ELEMENTS[target]
    device = "cpu" if target == "host" else target
    model = workload.model.to(device, dtype).train(workload.trains)
    inputs = [x.to(device, dtype if x.is_floating_point() else None) for x in workload.inputs]
    reports: list[Any] = []
    backends = {OURS: {"backend": "mublaslt", "options": {"on_report": reports.append}}}
    if target == "cuda":
        backends[REPLAYED] = {"backend": "mublaslt", "mode": "reduce-overhead"}
    backends |= peer_backends(workload, target)

    steps = {"eager": step_of(model, inputs, workload.trains)}
    expected, first_calls, errors = steps["eager"]().float().clone(), {}, {}
    for who, settings in backends.items():
        compiled = torch.compile(copy.deepcopy(model), dynamic=False, **settings)
        steps[who], start = step_of(compiled, inputs, workload.trains), time.perf_counter()
        errors[who] = error_of(steps[who](), expected)
        first_calls[who] = time.perf_counter() - start
    # Rounding errors add up over a model, so Inductor's own show how much is to be expected.
    ours, limit = {OURS, REPLAYED} & steps.keys(), max(tolerance, 3 * errors["inductor"])
    if not all(errors[who] <= limit for who in ours):
        raise ArithmeticError(f"its result is wrong: the errors are {errors}")
    yield {}

    contender = timing.on_gpu if target == "cuda" else timing.Contender
    wall_us = timing.compare({who: contender(step) for who, step in steps.items()}, rounds)
    # By now graphs are replayed, which the first call never is.
    if not all(error_of(steps[who](), expected) <= limit for who in ours):
        raise ArithmeticError("its result is wrong after the first call")
    # Like the peers, we count with our faster mode.
    modes_us = {who: wall_us.pop(who) for who in sorted(ours)}
    yield {
        "name": name,
        "wall_us": {OURS: min(modes_us.values())} | wall_us,
        "modes_us": modes_us,
        "first_call_s": first_calls,
        "errors": errors,
        "regions": sum(report.regions for report in reports),
        "uncompiled": sorted({op.operation for report in reports for op in report.uncompiled}),
    }


_stages = functools.cache(stages)


def next_stage(name: str, target: str, rounds: int) -> Row:
    return next(_stages(name, target, rounds))


def measure(names: list[str], target: str, rounds: int) -> Iterator[tuple[str, Future[Row]]]:
    """They compile side by side, and are then timed one by one."""
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        processes = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}

        def advance(name: str) -> Future[Row]:
            return processes[name].submit(next_stage, name, target, rounds)

        compiled = {name: advance(name) for name in names}
        wait(compiled.values())
        for name in names:
            yield name, compiled[name] if compiled[name].exception() else advance(name)


def speedup(rows: list[Row]) -> float:
    return timing.speedup([row["wall_us"] for row in rows], PEERS) or 0.0


def table(rows: list[Row]) -> str:
    """In Markdown, with times in milliseconds."""
    peers = [name for name in PEERS if any(name in row["wall_us"] for row in rows)]
    header = ["Workload", "ours", *(PEERS[name][0] for name in peers), "Fastest peer over ours"]
    lines = [header, ["---", *["---:"] * (len(header) - 1)]]
    for row in rows:
        times = [row["wall_us"].get(name) for name in (OURS, *peers)]
        cells = [f"{each / 1000:,.{1 if each > 1e4 else 2}f}" if each else "" for each in times]
        lines.append([f"`{row['name']}`", *cells, f"{speedup([row]):.2f}x"])
    lines.append(["Geometric mean", *[""] * (len(header) - 2), f"{speedup(rows):.2f}x"])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def print_row(row: Row) -> None:
    timing.print_row(f"{row['name']}, us", row["wall_us"])
    if REPLAYED in row["modes_us"]:
        timing.print_row("  our modes, us", row["modes_us"])
    timing.print_row("  first call, s", row["first_call_s"])
    left = ", ".join(row["uncompiled"]) or "nothing"
    print(f"  {speedup([row]):.2f}x; regions: {row['regions']}; in PyTorch: {left}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["*"], metavar="GLOB", help=" ".join(WORKLOADS))
    parser.add_argument("--target", choices=ELEMENTS, default="host")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="where to write the results")
    parser.add_argument("--table", type=Path, help="where to write them as a Markdown table")
    flags = parser.parse_args()
    if unknown := [glob for glob in flags.names if not fnmatch.filter(WORKLOADS, glob)]:
        parser.error(f"no workload matches {', '.join(unknown)}")

    rows, failed = [], []
    title = f"Whole workloads through torch.compile, {ELEMENTS[flags.target][0]}"
    names = [n for n in WORKLOADS if any(fnmatch.fnmatch(n, glob) for glob in flags.names)]
    size = TOGETHER[flags.target]
    groups = (names[start : start + size] for start in range(0, len(names), size))
    for name, row in (each for x in groups for each in measure(x, flags.target, flags.rounds)):
        if error := row.exception():
            print(f"{name} failed: {error!r}", flush=True)
            failed.append(name)
            continue
        rows.append(row.result())
        print_row(rows[-1])
        # After each, so that an interrupted run keeps what it has measured.
        timing.save(flags.json, title, flags.target, rows=rows)
        if flags.table:
            flags.table.write_text(table(rows))
    print(f"\n{table(rows)}")
    if failed:
        raise SystemExit(f"these failed, and are not in the mean: {', '.join(failed)}")


if __name__ == "__main__":
    main()
