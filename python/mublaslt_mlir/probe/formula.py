"""The formula of `mublaslt.matmul` in NumPy, with the error that rounding may add."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np

from mublaslt_dialect.definitions import BACKWARD, FORWARD
from mublaslt_mlir.probe.problem import BLOCKS, DTYPES, UNWRITTEN, Array, Problem

_erf = np.vectorize(math.erf, otypes=[float])
_finfo: Any = ml_dtypes.finfo
_GELU_CUBIC = 0.044715
# Devices approximate tanh and erf. This, times 1 + |x|, is a quarter of the gap between the forms.
_GELU_ERROR = 3e-5
_OPERAND_ROUNDING = {"f32_fast_tf32": 2.0**-9, "f32_fast_f16": 2.0**-9, "f32_fast_bf16": 2.0**-6}


def mismatch(problem: Problem, inputs: Mapping[str, Array], results: Mapping[str, Array]) -> str:
    """Describes the first result that is wrong. Empty if all are right."""
    found = {name: _wide(result) for name, result in results.items()}
    if "aux" in results and problem.aux == "i8":
        found["aux"] = _unpacked(results["aux"], problem.n)
    with np.errstate(all="ignore"):
        for name, (wanted, bound) in _expected(problem, inputs, found).items():
            right = np.abs(found[name] - wanted) <= bound
            wrong = ~(right | (np.isnan(wanted) & np.isnan(found[name])))
            if wrong.any():
                at = tuple(int(index) for index in np.argwhere(wrong)[0])
                value = np.broadcast_to(wanted, wrong.shape)[at]
                return (
                    f"{name}{list(at)} is {found[name][at]:.9g}, but must be {value:.9g}; "
                    f"{wrong.sum()} of {wrong.size} values are wrong"
                )
    return ""


def _wide(array: Array) -> Array:
    return np.asarray(array).astype(np.complex128 if np.iscomplexobj(array) else np.float64)


def _unpacked(mask: Array, n: int) -> Array:
    return _wide(np.unpackbits(mask.view(np.uint8), axis=-1, bitorder="little")[..., :n])


def _spread(scales: Array, mode: str, shape: tuple[int, ...]) -> Array:
    """One scale for each element of a matrix of `shape`."""
    if mode not in BLOCKS:
        return scales[..., None] if mode == "vector" else scales
    rows, columns = BLOCKS[mode]
    return scales.repeat(rows, -2).repeat(columns, -1)[..., : shape[-2], : shape[-1]]


def _scaled(problem: Problem, inputs: Mapping[str, Array], name: str, matrix: Array) -> Array:
    if name not in inputs:
        return matrix
    scaled: Array = matrix * _spread(_wide(inputs[name]), getattr(problem, name), matrix.shape)
    return scaled


def _factor(problem: Problem, inputs: Mapping[str, Array], name: str) -> Array:
    place = getattr(problem, name)
    if name not in inputs:
        return np.asarray(problem.constant(name) if place else 1)
    return _wide(inputs[name])[(..., None, slice(None) if place == "vector" else None)]


def _operand(problem: Problem, inputs: Mapping[str, Array], name: str) -> Array:
    """op(A), or the transpose of op(B): K is the last axis."""
    x, transposed = _wide(inputs[name]), getattr(problem, f"transpose_{name}")
    x = x.conj() if transposed and problem.conjugate else x
    return x.swapaxes(-1, -2) if transposed == (name == "a") else x


def _unit(problem: Problem) -> float:
    """The error of one addition. Matrix units truncate, so it is a whole last place."""
    if problem.a == "i8":
        return 0 if problem.d == "i32" else 2.0**-23
    if problem.compute.startswith("f16"):
        return 2.0**-10
    unit = 2.0**-52 if "f64" in problem.a else 2.0**-23
    return unit * 3 if "complex" in problem.a else unit


def _sum_error(problem: Problem, terms: int) -> float:
    """The relative error of a sum."""
    return 0 if problem.integers else terms * _unit(problem)


def _pre_activation(problem: Problem, inputs: Mapping[str, Array]) -> tuple[Array, Array]:
    a, b = (_scaled(problem, inputs, f"scale_{x}", _operand(problem, inputs, x)) for x in "ab")
    alpha = _factor(problem, inputs, "alpha")
    terms = [alpha * (a @ b.swapaxes(-1, -2))]
    magnitudes = problem.k if problem.integers else np.abs(a) @ np.abs(b).swapaxes(-1, -2)
    size = np.abs(alpha) * magnitudes
    if problem.c:
        c = _scaled(problem, inputs, "scale_c", _wide(inputs["c"]))
        terms.append(_factor(problem, inputs, "beta") * c)
    if problem.bias:
        terms.append(_wide(inputs["bias"])[..., None, :])
    error = size * (_sum_error(problem, problem.k) + _OPERAND_ROUNDING.get(problem.compute, 0))
    error = error + (size + sum(np.abs(term) for term in terms[1:])) * 8 * _unit(problem)
    if problem.rounds_early:
        partial_sums = itertools.accumulate(terms)
        error = error + sum(map(np.abs, partial_sums)) * float(_finfo(DTYPES[problem.d]).eps) / 2
    shape = (*problem.batch, problem.m, problem.n)
    return np.broadcast_to(sum(terms), shape), np.broadcast_to(error, shape)


def _gelu_erf(x: Array) -> tuple[Array, Array]:
    gate = (1 + _erf(x / math.sqrt(2))) / 2
    return x * gate, gate + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi)


def _gelu_tanh(x: Array) -> tuple[Array, Array]:
    root = math.sqrt(2 / math.pi)
    curve = np.tanh(root * (x + _GELU_CUBIC * x**3))
    slope = (1 - curve**2) * root * (1 + 3 * _GELU_CUBIC * x**2)
    return x * (1 + curve) / 2, (1 + curve + x * slope) / 2


# Each gives its value and its slope. They are an oracle, so they take nothing from the table.
_REFERENCES = {"gelu_erf": _gelu_erf, "gelu_tanh": _gelu_tanh}
if _lacking := FORWARD.keys() - _REFERENCES.keys() - {"relu"}:
    raise NotImplementedError(f"the probe has no reference formula for {_lacking}")


def _activated(
    problem: Problem, inputs: Mapping[str, Array], x: Array, error: Array
) -> tuple[Array, Array]:
    activation = problem.activation
    if activation in ("", "relu"):
        return (np.maximum(x, 0) if activation else x), error
    if activation == "drelu":
        return x * _unpacked(inputs["aux_in"], problem.n), error
    approximation = 1e-14 if problem.a == "f64" else _GELU_ERROR
    if activation in FORWARD:
        y, slope = _REFERENCES[activation](x)
        return y, (np.abs(slope) + error) * error + approximation * (1 + np.abs(x))
    slope = _REFERENCES[BACKWARD[activation].word](_wide(inputs["aux_in"]))[1]
    return x * slope, 1.2 * error + 4 * approximation * np.abs(x)


def _stored(value: Array, error: Array, element: str) -> tuple[Array, Array]:
    """The value and its bound once it is rounded to `element`, with saturation into 8 bits."""
    if element.startswith("i"):
        limits = np.iinfo(DTYPES[element])
        return np.clip(value, limits.min, limits.max), error + (0.5 if element == "i8" else 0)
    info = _finfo(DTYPES[element])
    if element.startswith("f8"):
        value = np.clip(value, -float(info.max), float(info.max))
    rounding = (np.abs(value) + error) * float(info.eps) * (1 if "complex" in element else 0.5)
    return value, error + rounding + float(info.smallest_subnormal)


def _bias_grad(
    problem: Problem, inputs: Mapping[str, Array], y: Array, error: Array
) -> tuple[Array, Array]:
    if problem.bias_grad == "bias_grad":
        # The library may sum D as it is stored.
        terms, errors = (each.swapaxes(-1, -2) for each in _stored(y, error, problem.d))
    else:
        terms = _operand(problem, inputs, problem.bias_grad[-1])
        errors = np.zeros(terms.shape)
    bound = errors.sum(-1) + np.abs(terms).sum(-1) * _sum_error(problem, terms.shape[-1])
    return _stored(terms.sum(-1), bound, problem.bias_grad_type or problem.d)


def _block_maxima(y: Array, mode: str) -> Array:
    maxima = np.abs(y)
    for axis, size in zip((-2, -1), BLOCKS[mode], strict=True):
        maxima = np.maximum.reduceat(maxima, np.arange(0, y.shape[axis], size), axis)
    return maxima


def _expected(
    problem: Problem, inputs: Mapping[str, Array], found: Mapping[str, Array]
) -> dict[str, tuple[Array, Array]]:
    x, x_error = _pre_activation(problem, inputs)
    y, y_error = _activated(problem, inputs, x, x_error)
    expected = {}
    scale = _scaled(problem, inputs, "scale_d", np.ones(y.shape))
    if problem.scale_d_out:
        # The scale that fills D's range, to within the spacing of the scale's own type.
        ideal = _block_maxima(y * scale, problem.scale_d_out) / float(_finfo(DTYPES[problem.d]).max)
        expected["scale_d_out"] = (
            ideal * 1.5,
            ideal * 0.6 + 2.0**-9 * (problem.scale_d_out == "block16") + 2.0**-100,
        )
        scale = scale / _spread(found["scale_d_out"], problem.scale_d_out, y.shape)
    d, d_error = _stored(y * scale, y_error * scale, problem.d)
    if problem.fill_mode != "full":
        kept = (np.tril if problem.fill_mode == "lower" else np.triu)(np.ones(y.shape, bool))
        d, d_error = np.where(kept, d, UNWRITTEN), np.where(kept, d_error, 0)
    expected["d"] = (d, d_error)
    if "aux" in found and problem.aux == "i8":
        expected["aux"] = (_wide(~(x <= 0)), _wide(np.abs(x) <= x_error))
    elif "aux" in found:
        scale = _scaled(problem, inputs, "scale_aux", np.ones(x.shape))
        expected["aux"] = _stored(x * scale, x_error * scale, problem.aux)
    if problem.bias_grad:
        expected["bias_grad"] = _bias_grad(problem, inputs, y, y_error)
    for name, value, error in (("amax_d", y, y_error), ("amax_aux", x, x_error)):
        if name in found:
            expected[name] = _stored(np.abs(value).max(initial=0), error.max(initial=0), "f32")
    return expected
