"""Times MiniLM-L6 on 128 tokens against PyTorch: a call, the compile, and peak memory.

The linalg is exported into the folder --programs when it is not there yet. For a GPU machine
without torch-mlir, fill that folder elsewhere with --export-only.
"""

from __future__ import annotations

import argparse
import copy
import functools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import minilm_model
import timing
import torch
from timing import OURS

import mublaslt_mlir as ml

COMPILERS: dict[str, dict[str, Any]] = {
    "inductor": {},
    "inductor_frozen": {"options": {"freezing": True}},
    "inductor_tuned": {"options": {"freezing": True, "max_autotune": True}},
    "inductor_graphs": {"mode": "reduce-overhead"},
    f"{OURS}_backend": {"backend": "mublaslt"},
}
CACHED_COMPILE = """
import pathlib, sys, time
start = time.perf_counter()
import mublaslt_mlir as ml
ml.compile(pathlib.Path(sys.argv[1]), sys.argv[2])
print(time.perf_counter() - start)
"""


def program(flags: Any, batch: int) -> Path:
    path: Path = flags.programs / f"minilm_{flags.target}_{batch}.mlir"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(minilm_model.export(flags.target, batch))
    return path


def prepare(name: str, model: Any, batch: int, flags: Any) -> Callable[[], Any]:
    inputs = minilm_model.inputs(batch, model.device)
    if name in (OURS, f"{OURS}_frozen"):
        weights = minilm_model.weights(model).values()
        frozen = range(2, 2 + len(weights)) if name != OURS else ()
        function = ml.compile(program(flags, batch), flags.target, frozen=frozen, tune=flags.tune)
        return functools.partial(function, *inputs, *weights)
    runner = model if name == "eager" else torch.compile(model, dynamic=False, **COMPILERS[name])
    if COMPILERS.get(name, {}).get("options", {}).get("freezing"):
        # Dynamo must see the setting too, or the weights stay arguments and nothing is frozen.
        with torch._inductor.config.patch(freezing=True):
            runner(*inputs)
    return lambda: runner(*inputs).last_hidden_state


def measure(model: Any, batch: int, flags: Any) -> dict[str, Any]:
    on_gpu, path = flags.target == "cuda", program(flags, batch)
    inputs = minilm_model.inputs(batch, model.device)
    expected = copy.deepcopy(model).float()(*inputs).last_hidden_state
    contenders, first_call, errors = {}, {}, {}
    for name in (OURS, f"{OURS}_frozen", *flags.peers):
        start = time.perf_counter()
        call = prepare(name, model, batch, flags)
        result = call()
        first_call[name] = time.perf_counter() - start
        errors[name] = timing.check(name, result, expected, 5e-2 if on_gpu else 1e-5)
        contenders[name] = timing.on_gpu(call) if on_gpu else timing.Contender(call)
    times = timing.compare(contenders, flags.rounds)
    timing.check(OURS, contenders[OURS].call(), expected, 5e-2 if on_gpu else 1e-5)
    cached = float(
        subprocess.check_output([sys.executable, "-c", CACHED_COMPILE, path, flags.target])
    )

    timing.print_row(f"batch {batch}, us per call", times)
    timing.print_row("  compile and a call, s", first_call)
    print(f"  from the cache, in a new process with its imports: {cached:.2f} s")
    print("  relative error:", "  ".join(f"{name} {error:.1e}" for name, error in errors.items()))
    row = {"name": f"batch {batch}", "wall_us": times, "first_call_s": first_call}
    row |= {"cached_compile_s": cached, "error": errors}
    if flags.memory:
        row["peak_bytes"] = peaks = {name: peak_in_child(name, batch) for name in (OURS, "eager")}
        timing.print_row("  peak memory, MiB", {name: peak / 2**20 for name, peak in peaks.items()})
    return row


def peak_in_child(name: str, batch: int) -> int:
    command = [sys.executable, *sys.argv, "--peak-of", name, "--batches", str(batch)]
    return int(subprocess.check_output(command))


def peak_memory(model: Any, flags: Any) -> int:
    """What the first calls add to the weights: on a GPU its memory, else the resident set.

    Pages of libraries are left out: PyTorch has read most of its own by now, and we have not.
    """
    call = prepare(flags.peak_of, model, flags.batches[0], flags)
    if flags.target == "cuda":
        free = torch.cuda.mem_get_info()[0]
    else:
        for weight in model.parameters():
            weight.sum()  # The checkpoint is mapped, and counts only once it is read.
        timing.reset_peak_memory()
    anonymous = timing.resident_bytes("RssAnon")
    for _ in range(3):
        call()
    if flags.target == "cuda":
        return int(free - torch.cuda.mem_get_info()[0])
    return timing.resident_bytes("VmHWM") - timing.resident_bytes("RssFile") - anonymous


def parse_flags() -> Any:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--target", choices=["host", "cuda"], default="host")
    add("--programs", type=Path, default=Path(__file__).parents[1] / "build" / "programs")
    add("--export-only", action="store_true")
    add("--batches", type=int, nargs="+", help="1 and 8 on the host, 1 and 32 on a GPU")
    add("--peers", nargs="*", choices=["eager", *COMPILERS])
    add("--rounds", type=int, default=11)
    add("--tune", action="store_true")
    add("--cold", action="store_true", help="start with empty caches, ours and Inductor's")
    add("--memory", action="store_true", help="measure peak memory too, in child processes")
    add("--json", type=Path, help="where to write the results")
    add("--peak-of", help=argparse.SUPPRESS)
    flags = parser.parse_args()
    on_gpu = flags.target == "cuda"
    flags.batches = flags.batches or [1, 32 if on_gpu else 8]
    if flags.peers is None:
        flags.peers = ["eager", "inductor", *["inductor_graphs"] * on_gpu]
    return flags


def main() -> None:
    flags = parse_flags()
    paths = [program(flags, batch) for batch in flags.batches]
    if flags.export_only:
        print(*paths, sep="\n")
        return
    model = minilm_model.load(flags.target, "cuda" if flags.target == "cuda" else "cpu")
    with torch.no_grad(), tempfile.TemporaryDirectory() as empty:
        if flags.peak_of:
            print(peak_memory(model, flags))
            return
        if flags.cold:
            os.environ.update(MUBLASLT_CACHE_DIR=empty, TORCHINDUCTOR_CACHE_DIR=empty)
        rows = [measure(model, batch, flags) for batch in flags.batches]
    title = f"MiniLM-L6, 128 tokens, {'bf16' if flags.target == 'cuda' else 'f32'}"
    timing.save(flags.json, title, flags.target, rows=rows, cold=flags.cold)


if __name__ == "__main__":
    main()
