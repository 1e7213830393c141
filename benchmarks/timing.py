"""What the benchmarks share: fair timing, checks, and the record of a run."""

from __future__ import annotations

import ctypes
import json
import os
import platform
import random
import re
import statistics
import string
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1
OURS = "mublaslt"
Shape = tuple[int, int, int]

HOST_SHAPES = "8x64x64,1x3072x768,16x3072x768,128x1536x384,128x3072x768,1024x3072x768,1000x1003x517"
GPU_SHAPES = (
    "16x4096x4096,128x3072x768,1024x1536x384,4096x3072x768,16384x3072x768,4096x768x3072,"
    "4096x4096x4096,1000x1003x517"
)

_TURN_SECONDS = 0.015
_SETTLE_SECONDS = 0.005
_CALLS_PER_GRAPH = 20


@dataclass(frozen=True)
class Contender:
    call: Callable[[], Any]
    wait: Callable[[Any], object] = lambda _result: None
    """Returns when the device has finished the given result."""
    repeats: int = 1
    """How many times one call does the work."""
    keeps: object = None
    """What must outlive it. A graph holds only the addresses of its operands."""


def compare(contenders: Mapping[str, Contender], rounds: int) -> dict[str, float]:
    """Median microseconds per call. All take turns in each round, so drift hits them alike."""
    counts = {name: _calls_per_turn(contender) for name, contender in contenders.items()}
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    order, start, others = random.Random(0), time.perf_counter(), _cpu_seconds_of_others()
    for _ in range(rounds):
        for name in order.sample(list(contenders), len(contenders)):
            # The last contender's threads spin for a while, and the caches hold its data.
            settled = time.perf_counter() + _SETTLE_SECONDS
            while time.perf_counter() < settled:
                _turn(contenders[name], 1)
            samples[name].append(_turn(contenders[name], counts[name]) / contenders[name].repeats)
    cores = (_cpu_seconds_of_others() - others) / (time.perf_counter() - start)
    if cores > 0.1 * len(os.sched_getaffinity(0)):
        print(f"Do not trust the next times: other processes kept {cores:.1f} cores busy")
    return {name: 1e6 * statistics.median(times) for name, times in samples.items()}


def _cpu_seconds_of_others() -> float:
    ours = {f"cpu{number}" for number in os.sched_getaffinity(0)}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    ticks = sum(int(field) for name, *fields in rows if name in ours for field in fields[:3])
    return ticks / os.sysconf("SC_CLK_TCK") - time.process_time()


def _calls_per_turn(contender: Contender) -> int:
    _turn(contender, 3)
    count = 1
    while count * _turn(contender, count) < _TURN_SECONDS / 1.5:
        count *= 2
    return count


def _turn(contender: Contender, count: int) -> float:
    call, start = contender.call, time.perf_counter()
    for _ in range(count - 1):
        call()
    contender.wait(call())
    return (time.perf_counter() - start) / count


def on_gpu(call: Callable[[], Any]) -> Contender:
    return Contender(call, lambda _result: sys.modules["torch"].cuda.synchronize())


def replayed(call: Callable[[], Any]) -> Contender:
    """The calls in a CUDA graph, which leaves only the device's time."""
    cuda = sys.modules["torch"].cuda
    stream, graph = cuda.Stream(), cuda.CUDAGraph()
    cuda.synchronize()
    with cuda.stream(stream):
        call()
    with cuda.graph(graph, stream=stream):
        for _ in range(_CALLS_PER_GRAPH):
            call()
    return Contender(graph.replay, lambda _result: cuda.synchronize(), _CALLS_PER_GRAPH, call)


def check(name: str, result: Any, expected: Any, tolerance: float) -> float:
    """The largest error relative to the largest expected value. A time without it is worthless."""
    torch = sys.modules["torch"]
    found = result if isinstance(result, torch.Tensor) else torch.from_dlpack(result)
    error = float((found.to(expected.dtype) - expected).abs().max() / expected.abs().max())
    if not error <= tolerance:
        raise SystemExit(f"{name} is wrong: its error is {error:.2g}, over {tolerance:g}")
    return error


def parse_shapes(text: str) -> list[Shape]:
    return [(int(m), int(n), int(k)) for m, n, k in (s.split("x") for s in text.split(","))]


def shape_name(shape: Shape) -> str:
    return "x".join(map(str, shape))


def linear_gelu_source(form: str, element: str, shape: Shape) -> str:
    path = Path(__file__).parent / "programs" / f"linear_gelu_{form}_{element}.mlir.in"
    return string.Template(path.read_text()).substitute(dict(zip("MNK", shape, strict=True)))


def resident_bytes(field: str = "VmRSS") -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def reset_peak_memory() -> None:
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def print_row(label: str, times: Mapping[str, float]) -> None:
    figures = "  ".join(f"{name} {time:.1f}" for name, time in times.items())
    print(f"{label:<24}{figures}", flush=True)


def speedup(rows: Iterable[Mapping[str, float]], peers: Iterable[str]) -> float | None:
    """Ours over the fastest of `peers` in each row, as a geometric mean."""
    names = set(peers)
    ratios = [
        min(row[name] for name in names & row.keys()) / row[OURS]
        for row in rows
        if names & row.keys()
    ]
    return statistics.geometric_mean(ratios) if ratios else None


def save(path: Path | None, title: str, target: str, **results: Any) -> None:
    if path is None:
        return
    packages = {
        name: sys.modules[name].__version__ for name in ("torch", "jax") if name in sys.modules
    }
    record = {"version": FORMAT_VERSION, "title": title, "target": target}
    record |= {"machine": _machine(target), "packages": packages, **results}
    path.write_text(json.dumps(record, indent=1) + "\n")


def _machine(target: str) -> str:
    if target == "cuda":
        return str(sys.modules["torch"].cuda.get_device_name())
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores"
