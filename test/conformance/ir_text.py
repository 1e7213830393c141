"""Writes a problem as IR, runs it, and compares the results with the op's formula."""

import numpy as np

import mublaslt_mlir as ml
from mublaslt_mlir.probe import device_profile
from mublaslt_mlir.probe.formula import mismatch
from mublaslt_mlir.probe.problem import DTYPES, SCALES
from mublaslt_passes.target import profiles

ELEMENTS = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


def attributes_of(problem):
    found = []
    for side in "ab":
        if getattr(problem, f"transpose_{side}"):
            found += [f"transpose_{side}"] + [f"conjugate_{side}"] * problem.conjugate
    for name in ("alpha", "beta"):
        value, place = problem.constant(name), getattr(problem, name)
        found += [f"{name}_vector"] * (place == "vector")
        found += [f"{name} = {value.real:.3e}"] * (place == "constant")
        found += [f"{name}_imag = {value.imag:.3e}"] * (place == "constant" and value.imag != 0)
    saves = problem.aux and not problem.is_backward
    words = (problem.bias and "bias", problem.activation, saves and "aux", problem.bias_grad)
    emulation = problem.emulation and f"kind = {problem.emulation}"
    settings = {
        "epilogue": ", ".join(filter(None, words)),
        "compute": problem.compute,
        "fill_mode": problem.fill_mode.replace("full", ""),
        "emulation": emulation,
    }
    found += [f"{key} = #mublaslt.{key}<{value}>" for key, value in settings.items() if value]
    modes = {name: getattr(problem, name).replace("scalar", "") for name in SCALES}
    found += [f"{name}_mode = #mublaslt.scale_mode<{x}>" for name, x in modes.items() if x]
    found += ["fast_accum"] * problem.fast_accum
    return found + [f"sm_count_target = {problem.sm_count_target}"] * bool(problem.sm_count_target)


def source_of(problem, inputs, kind="tensor", dynamic=False, extra=()):
    """A function of the inputs and then the destinations, which returns the results."""
    outputs = problem.outputs()

    def type_of(name, array):
        if name in ("alpha", "beta") and getattr(problem, name) == "host":
            return ELEMENTS[array.dtype]
        sizes = "".join("?x" if dynamic and size != 1 else f"{size}x" for size in array.shape)
        return f"{kind}<{sizes}{ELEMENTS[array.dtype]}>"

    types = {name: type_of(name, array) for name, array in (inputs | outputs).items()}
    operands = [f"{'outs' if x == 'd' else x}(%{x} : {types[x]})" for x in list(types)[2:]]
    results = ", ".join(types[name] for name in outputs)
    op = (
        f"mublaslt.matmul ins(%a, %b : {types['a']}, {types['b']}) {' '.join(operands)}"
        f" {{{', '.join([*attributes_of(problem), *extra])}}}"
    )
    parameters = {name: f"%{name}" for name in types}
    names = ", ".join(f"%{name}" for name in outputs)
    if kind == "memref":
        parameters |= {name: f"%old_{name}" for name in outputs}
        op = "\n".join([*(_copy(x, types[x], outputs[x].shape, dynamic) for x in outputs), op])
    else:
        names = ", ".join(f"%new_{name}" for name in outputs)
        op = f"{names} = {op} -> {results}"
    signature = ", ".join(f"{parameters[name]}: {types[name]}" for name in types)
    return f"func.func @main({signature}) -> ({results}) {{\n{op}\nreturn {names} : {results}\n}}"


def _copy(name, type_, shape, dynamic):
    axes = [axis for axis, size in enumerate(shape) if dynamic and size != 1]
    lines = [f"%{name}_i{axis} = arith.constant {axis} : index" for axis in axes]
    lines += [f"%{name}_{x} = memref.dim %old_{name}, %{name}_i{x} : {type_}" for x in axes]
    lines.append(f"%{name} = memref.alloc({', '.join(f'%{name}_{x}' for x in axes)}) : {type_}")
    return "\n".join([*lines, f"memref.copy %old_{name}, %{name} : {type_} to {type_}"])


def run(problem, inputs=None, kind="tensor", dynamic=False, extra=(), **options):
    """Returns the results by name, and the compiled function. `options` are for `ml.compile`."""
    inputs, outputs = inputs or problem.inputs(), problem.outputs()
    function = ml.compile(source_of(problem, inputs, kind, dynamic, extra), **options)
    results = function(*inputs.values(), *outputs.values())
    results = results if isinstance(results, tuple) else (results,)
    return dict(zip(outputs, map(np.asarray, results), strict=True)), function


def as_tabled(problem, target):
    """The problem, with the rounding that the target's profile declares."""
    signatures = profiles.resolve(target, device_profile(target)).signatures
    support = signatures.get((problem.a, problem.b, problem.d))
    return problem.but(rounds_early=bool(support and support.rounds_early))


def verify(problem, inputs=None, **options):
    inputs = inputs or problem.inputs()
    results, function = run(problem, inputs, **options)
    problem = as_tabled(problem, function.target)
    assert mismatch(problem, inputs, results) == "", str(problem)
    return results, function
