"""Times gelu(x @ w.T + b) against its peers: f32 on the host, bf16 on a GPU. Shapes are MxNxK."""

from __future__ import annotations

import argparse
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import direct_calls
import timing
import torch
from timing import OURS, Contender, Shape

import mublaslt_mlir as ml

FRAMEWORKS = ("eager", "inductor", "xla")
PEERS = (*FRAMEWORKS, "addmm_activation", "direct")
MEMORY_CALLS = 100_000


def linear_gelu(x: Any, w: Any, b: Any, form: str) -> Any:
    hidden = torch.nn.functional.linear(x, w, b)
    return torch.nn.functional.gelu(hidden, approximate="tanh" if form == "tanh" else "none")


def random_inputs(shape: Shape, target: str) -> tuple[Any, ...]:
    m, n, k = shape
    device, dtype = ("cuda", torch.bfloat16) if target == "cuda" else ("cpu", torch.float32)
    x, w, b = (torch.randn(size, device=device) for size in [(m, k), (n, k), (n,)])
    return tuple(tensor.to(dtype) for tensor in (x, w / k**0.5, b))


def xla(inputs: tuple[Any, ...], form: str) -> Contender:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax

    compiled = jax.jit(lambda x, w, b: jax.nn.gelu(x @ w.T + b, approximate=form == "tanh"))
    call = functools.partial(compiled, *(jax.numpy.from_dlpack(t).copy() for t in inputs))
    if inputs[0].is_cuda:
        return Contender(call, jax.block_until_ready)
    return Contender(lambda: call().block_until_ready())


def contenders(shape: Shape, inputs: tuple[Any, ...], flags: Any) -> dict[str, Contender]:
    x, w, b = inputs
    source = timing.linear_gelu_source(flags.form, "bf16" if x.is_cuda else "f32", shape)
    function = ml.compile(source, flags.target, require="lowered,bias", tune=flags.tune)
    calls: dict[str, Callable[[], Any]] = {OURS: functools.partial(function, *inputs)}
    if not x.is_cuda:
        calls[f"{OURS}_numpy"] = functools.partial(function, *(t.numpy() for t in inputs))
        calls[f"{OURS}_frozen"] = functools.partial(ml.compile(source, frozen=[1]), *inputs)
    if "eager" in flags.peers:
        calls["eager"] = functools.partial(linear_gelu, *inputs, flags.form)
    if "inductor" in flags.peers:
        torch.compiler.reset()
        compiled = torch.compile(linear_gelu, dynamic=False)
        calls["inductor"] = functools.partial(compiled, *inputs, flags.form)
    # These two have the tanh form on a GPU, and the erf form on the host.
    if (flags.form == "tanh") == x.is_cuda:
        if "addmm_activation" in flags.peers:
            fused = functools.partial(torch._addmm_activation, b, x, w.T, use_gelu=True)
            calls["addmm_activation"] = fused
        if "direct" in flags.peers:
            calls["direct"] = direct_calls.linear_gelu(x, w, b)
    found = {
        name: (timing.on_gpu if x.is_cuda else Contender)(call) for name, call in calls.items()
    }
    return found | ({"xla": xla(inputs, flags.form)} if "xla" in flags.peers else {})


def measure(shape: Shape, flags: Any) -> dict[str, Any]:
    inputs, name = random_inputs(shape, flags.target), timing.shape_name(shape)
    x, w, b = (tensor.double() for tensor in inputs)
    expected, tolerance = linear_gelu(x, w, b, flags.form), 2e-2 if x.is_cuda else 1e-5
    field = contenders(shape, inputs, flags)
    for who, contender in field.items():
        timing.check(f"{who} on {name}", contender.call(), expected, tolerance)
    row = {"name": name, "wall_us": timing.compare(field, flags.rounds)}
    timing.print_row(name, row["wall_us"])
    if x.is_cuda:
        names = [who for who in field if who not in ("inductor", "xla")]
        graphs = {who: timing.replayed(field[who].call) for who in names}
        row["device_us"] = timing.compare(graphs, flags.rounds)
        timing.print_row("  in a graph", row["device_us"])
    timing.check(f"{OURS} on {name}, once warm,", field[OURS].call(), expected, tolerance)
    return row


def memory_growth(flags: Any) -> int:
    """The bytes that the process gains over many calls, once it is warm."""
    shape, element = (8, 64, 64), "bf16" if flags.target == "cuda" else "f32"
    function = ml.compile(timing.linear_gelu_source(flags.form, element, shape), flags.target)
    inputs, marks = random_inputs(shape, flags.target), []
    for count in (1000, MEMORY_CALLS):
        for _ in range(count):
            function(*inputs)
        free_on_device = torch.cuda.mem_get_info()[0] if flags.target == "cuda" else 0
        marks.append(timing.resident_bytes() - free_on_device)
    return marks[1] - marks[0]


def summarize(rows: list[dict[str, Any]]) -> dict[str, float]:
    wall, device = ([row.get(kind, {}) for row in rows] for kind in ("wall_us", "device_us"))
    ratios = {peer: timing.speedup(wall, [peer]) for peer in PEERS}
    ratios["the fastest framework"] = timing.speedup(wall, FRAMEWORKS)
    ratios["direct, in a graph"] = timing.speedup(device, ["direct"])
    return {name: ratio for name, ratio in ratios.items() if ratio}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=["host", "cuda"], default="host")
    parser.add_argument("--form", choices=["erf", "tanh"], help="erf on the host, tanh on a GPU")
    parser.add_argument("--shapes", type=timing.parse_shapes, metavar="MxNxK,...")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--tune", action="store_true")
    parser.add_argument("--json", type=Path, help="where to write the results")
    flags = parser.parse_args()
    on_gpu = flags.target == "cuda"
    flags.form = flags.form or ("tanh" if on_gpu else "erf")
    shapes = flags.shapes or timing.parse_shapes(
        timing.GPU_SHAPES if on_gpu else timing.HOST_SHAPES
    )

    torch.manual_seed(0)
    print("Median microseconds per call")
    rows = [measure(shape, flags) for shape in shapes]
    speedups, growth = summarize(rows), memory_growth(flags)
    for name, ratio in speedups.items():
        print(f"{ratio:.2f}x the speed of {name} (geometric mean)")
    print(f"Memory grew by {growth} bytes over {MEMORY_CALLS} calls")
    title = f"Linear + {flags.form} GELU, {'bf16' if on_gpu else 'f32'}"
    timing.save(flags.json, title, flags.target, rows=rows, speedups=speedups, growth_bytes=growth)


if __name__ == "__main__":
    main()
