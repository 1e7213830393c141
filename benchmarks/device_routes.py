"""Times what a device does in place of one library call for each product.

That is joined siblings, attention's heads, one row, f64 epilogues and padded frozen weights.
Times are the device's, in a replayed graph, beside the same products in eager PyTorch.
"""

from __future__ import annotations

import argparse
import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import timing
import torch
from timing import OURS
from torch.nn.functional import linear

import mublaslt_mlir as ml

PROFILED = "_profiled"
TYPES = {"bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}


class Case(NamedTuple):
    name: str
    element: str
    shapes: Sequence[Sequence[int]]
    """The result's, and then the arguments'. They are !t0, !t1 and so on, and %a1 has type !t1."""
    body: str
    eager: Callable[..., Any]
    has_weights: bool = False

    def source(self) -> str:
        aliases = "".join(
            f"!t{i} = tensor<{'x'.join(map(str, shape))}x{self.element}>\n"
            for i, shape in enumerate(self.shapes)
        )
        parameters = ", ".join(f"%a{i}: !t{i}" for i in range(1, len(self.shapes)))
        return f"""{aliases} func.func @main({parameters}) -> !t0 {{
          %e = tensor.empty() : !t0
          {self.body}
          return %r : !t0
        }}"""


def linear_op(result: str, weight: int, epilogue: str = "bias") -> str:
    bias = f"bias(%a{weight + 1} : !t{weight + 1})"
    return f"""{result} = mublaslt.matmul ins(%a1, %a{weight} : !t1, !t{weight}) {bias}
        outs(%e : !t0) {{transpose_b, epilogue = #mublaslt.epilogue<{epilogue}>}} -> !t0\n"""


def layer(kind: str, element: str, m: int, n: int, k: int, relu: bool = False) -> Case:
    return Case(
        f"{kind} {element} {m}x{n}x{k}{' relu' * relu}",
        element,
        [(m, n), (m, k), (n, k), (n,)],
        linear_op("%r", 2, "bias, relu" if relu else "bias"),
        (lambda x, w, b: torch._addmm_activation(b, x, w.T)) if relu else linear,
        has_weights=kind == "padded",
    )


def siblings(element: str, m: int, n: int, k: int, count: int) -> Case:
    """The projections' results are multiplied together, so that a kernel follows them."""
    body = linear_op("%p0", 2)
    for i in range(1, count):
        result = "%r" if i == count - 1 else f"%p{i}"
        body += linear_op(f"%d{i}", 2 + 2 * i) + f"{result} = arith.mulf %p{i - 1}, %d{i} : !t0\n"

    def eager(x: Any, *rest: Any) -> Any:
        parts = (linear(x, w, b) for w, b in zip(rest[::2], rest[1::2], strict=True))
        return functools.reduce(torch.mul, parts)

    shapes = [(m, n), (m, k), *[(n, k), (n,)] * count]
    return Case(f"siblings {element} {count} of {m}x{n}x{k}", element, shapes, body, eager, True)


def heads(element: str, batch: int, tokens: int, count: int, width: int) -> Case:
    split = (batch, tokens, count, width)
    return Case(
        f"heads {element} {'x'.join(map(str, split))}",
        element,
        [(batch, count, tokens, tokens), split, split],
        """%r = mublaslt.matmul ins(%a1, %a2 : !t1, !t2) outs(%e : !t0) {transpose_b,
            permute_a = array<i64: 0, 2, 1, 3>, permute_b = array<i64: 0, 2, 1, 3>} -> !t0""",
        lambda q, k: q.transpose(1, 2) @ k.permute(0, 2, 3, 1),
    )


def cases() -> Iterator[Case]:
    for element in TYPES:
        for m in (1, 128, 1024, 4096):
            yield siblings(element, m, 384, 384, 3)
        yield siblings(element, 128, 1024, 512, 2)
    yield siblings("bf16", 128, 768, 768, 3)
    yield siblings("bf16", 4096, 768, 768, 3)
    yield siblings("bf16", 16, 2048, 2048, 3)
    for element in TYPES:
        yield heads(element, 32, 128, 12, 32)
        yield heads(element, 2, 512, 12, 64)
    for element in ("bf16", "f32"):
        for n, k in ((384, 384), (384, 1536), (3072, 768), (4096, 4096), (50257, 768)):
            yield layer("one row", element, 1, n, k)
    for m, n, k in ((128, 3072, 768), (512, 512, 256), (4096, 3072, 768)):
        yield layer("epilogue", "f64", m, n, k)
    yield layer("epilogue", "f64", 16384, 1024, 64, relu=True)
    for m, n, k in ((1000, 1003, 517), (128, 50257, 768)):
        yield layer("padded", "bf16", m, n, k)


def measure(case: Case, rounds: int, profile: Path | None) -> dict[str, Any]:
    arguments = [torch.randn(*s, dtype=TYPES[case.element], device="cuda") for s in case.shapes[1:]]
    expected = case.eager(*(argument.double() for argument in arguments))
    options: dict[str, dict[str, Any]] = {OURS: {}}
    if case.has_weights:
        options[f"{OURS}_frozen"] = {"frozen": range(1, len(arguments))}
    if profile:
        options |= {name + PROFILED: each | {"profile": profile} for name, each in options.items()}
    functions = {name: ml.compile(case.source(), "cuda", **each) for name, each in options.items()}
    contenders = {}
    for name, function in (functions | {"eager": case.eager}).items():
        call = functools.partial(function, *arguments)
        timing.check(
            f"{name} on {case.name}", call(), expected, 2e-2 if case.element == "bf16" else 1e-5
        )
        contenders[name] = timing.replayed(call)
    times = timing.compare(contenders, rounds)
    timing.print_row(f"{case.name:<40}", times)
    return {"name": case.name, "device_us": times}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose names have these words")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", type=Path, help="where to write the results")
    parser.add_argument("--profile", type=Path, help="also time each case under this profile")
    flags = parser.parse_args()
    chosen = (case for case in cases() if flags.only in case.name)
    rows = [measure(case, flags.rounds, flags.profile) for case in chosen]
    if flags.profile and rows:
        ratios = sorted(
            (times[name] / times[name.removesuffix(PROFILED)], row["name"])
            for row in rows
            for times in [row["device_us"]]
            for name in times
            if name.endswith(PROFILED)
        )
        print(
            "Under the profile, the time is from {:.3f}x ({}) to {:.3f}x ({})".format(
                *ratios[0], *ratios[-1]
            )
        )
    timing.save(flags.json, "Routes on a device", "cuda", rows=rows)


if __name__ == "__main__":
    main()
