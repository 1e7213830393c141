"""Compiles and runs attention by one route, and compares the numbers with NumPy's."""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import numpy as np

from mublaslt_dialect.errors import Error
from mublaslt_mlir.compiler.compiler import compile
from mublaslt_mlir.execution.device_array import DeviceArray, is_device
from mublaslt_mlir.execution.frameworks import own_memory
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.probe.problem import DTYPES, Array
from mublaslt_mlir.probe.stopping import stop_when_asked

_HEADS = 2
_LOWEST = np.finfo(np.float32).min
# A weight and the result are each rounded once.
_TOLERANCES = {"f32": 2e-5, "f16": 4e-3, "bf16": 3e-2}


class _Problem(NamedTuple):
    """Two heads that share their keys, with an additive mask."""

    queries: int
    keys: int
    width: int
    element: str

    def shapes(self) -> list[tuple[tuple[int, ...], str]]:
        """Of the queries, the keys, the values and the mask."""
        shared = (1, self.keys, self.width), self.element
        query = (_HEADS, self.queries, self.width), self.element
        return [query, shared, shared, ((1, self.queries, self.keys), "f32")]

    def inputs(self) -> list[Array]:
        random = np.random.default_rng(0)
        *arrays, mask = (
            random.standard_normal(shape).astype(DTYPES[element])
            for shape, element in self.shapes()
        )
        # The mask leaves some tiles alone, changes some and hides others, in both ways.
        mask[..., : self.keys // 3] = 0
        mask[..., self.keys // 2 :] = _LOWEST
        mask[..., -self.keys // 4 :] = -np.inf
        mask[:, self.queries // 2 + 1 :: 50, : self.keys // 2] = _LOWEST
        return [*arrays, mask]

    def expected(self, *inputs: Array) -> Array:
        query, key, value, mask = (each.astype(np.float64) for each in inputs)
        scores = query @ key.swapaxes(1, 2) / 4 + mask
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        result: Array = weights / weights.sum(-1, keepdims=True) @ value
        return result


# With one query, a kernel splits the keys among blocks.
_PROBLEMS = {
    "kernel": (_Problem(70, 397, 20, "f32"), _Problem(1, 701, 20, "f16")),
    "matrix_units": (_Problem(70, 397, 64, "bf16"), _Problem(1, 701, 72, "f16")),
    "blocks": (_Problem(90, 397, 20, "f32"),),
}


def _source(problems: tuple[_Problem, ...]) -> str:
    arguments, lines, types = [], [], []
    for n, problem in enumerate(problems):
        q, k, v, m = (f"tensor<{'x'.join(map(str, (*s, e)))}>" for s, e in problem.shapes())
        arguments.append(f"%q{n}: {q}, %k{n}: {k}, %v{n}: {v}, %m{n}: {m}")
        types.append(q)
        lines.append(f"""
          %e{n} = tensor.empty() : {q}
          %o{n} = mublaslt.attention ins(%q{n}, %k{n}, %v{n} : {q}, {k}, {v})
              with(%m{n} : {m}) outs(%e{n} : {q}) {{
          ^bb0(%score: f32, %head: index, %row: index, %column: index, %mask: f32):
            %scale = arith.constant 0.25 : f32
            %scaled = arith.mulf %score, %scale : f32
            %masked = arith.addf %scaled, %mask : f32
            mublaslt.yield %masked : f32
          }} -> {q}""")
    names, results = ", ".join(f"%o{n}" for n in range(len(problems))), ", ".join(types)
    head = f"func.func @main({', '.join(arguments)}) -> ({results}) {{"
    return "\n".join([head, *lines, f"return {names} : {results}", "}"])


def _run(route: str, target: str, device: str, profile: str) -> str | None:
    problems = _PROBLEMS[route]
    inputs = [problem.inputs() for problem in problems]
    function = compile(_source(problems), target, profile=profile)
    results = _call(function, [array for arrays in inputs for array in arrays], int(device))
    results = results if len(problems) > 1 else [results]
    for problem, arrays, found in zip(problems, inputs, results, strict=True):
        error = np.abs(found.astype(np.float64) - problem.expected(*arrays)).max()
        if not error < _TOLERANCES[problem.element]:
            return f"WRONG: the error is {error:.2g} ({problem})"
    return None


def _call(function: Function, arrays: list[Array], device: int) -> Any:
    target = function.target
    if not is_device(target):
        return function(*arrays)
    # An ordinary call would take NumPy's arrays to device 0.
    placed = tuple(
        DeviceArray(target, array.shape, wanted.element, device).upload(array)
        for array, wanted in zip(arrays, function.signature.arguments, strict=True)
    )
    return function._call_on(own_memory(target), device, placed)


if __name__ == "__main__":
    stop_when_asked(sys.argv[2], int(sys.argv[3]))
    try:
        sys.exit(_run(*sys.argv[1:]))
    except Error as failure:
        sys.exit(f"refused: {failure}")
