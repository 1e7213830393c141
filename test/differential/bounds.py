"""Arrays with error bounds: every value that a correct compilation may produce.

An element is a centre and a radius, in f64. The radius grows by the standard bounds of rounding
analysis, so it holds for any order of summation, and whether or not a rounding is dropped. NaN
and infinities are exact. An infinite radius means that even the kind of value is open, as for
an infinity times something whose sign is in doubt.
"""

import functools
import math
from dataclasses import dataclass

import ml_dtypes
import numpy as np

DTYPES = {
    "f32": np.float32,
    "f64": np.float64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "complex<f32>": np.complex64,
    "complex<f64>": np.complex128,
    "i8": np.int8,
    "i32": np.int32,
}

# Vector math libraries promise a few units in the last place of f32 or f64.
FUNCTION_ULPS = 8
# A sum of fewer terms shows a lost one within the standard bound.
LONG_SUM = 200


def _erf(x):
    """Python's erf is slow, and long arrays hold few distinct values."""
    distinct = np.unique(x)
    return np.vectorize(math.erf, otypes=[float])(distinct)[np.searchsorted(distinct, x)]


FUNCTIONS = {"erf": _erf, "tanh": np.tanh, "exp": np.exp}


def is_integer(element):
    return element.startswith("i")


def is_complex(element):
    return element.startswith("complex")


def width(element):
    return np.dtype(DTYPES[element]).itemsize


@functools.cache
def roundoff(element):
    """The relative error of one rounding, doubled for f64 since the centres round too."""
    if is_integer(element):
        return 0.0
    unit = float(ml_dtypes.finfo(DTYPES[element]).eps) / 2
    return unit * (2 if "f64" in element else 1) * (3 if is_complex(element) else 1)


def widen(array):
    return np.asarray(array).astype(np.complex128 if np.iscomplexobj(array) else np.float64)


@dataclass(frozen=True)
class Bounded:
    centre: np.ndarray
    radius: np.ndarray

    @staticmethod
    def exact(array):
        centre = widen(array)
        return Bounded(centre, np.broadcast_to(0.0, centre.shape))

    def view(self, function):
        """Applies a function that only moves elements."""
        return Bounded(function(self.centre), function(self.radius))

    @functools.cached_property
    def open(self):
        return np.isinf(self.radius)

    @functools.cached_property
    def error(self):
        return _replaced(self.radius, self.open, 0)

    @functools.cached_property
    def size(self):
        """The largest finite magnitude that each element may have."""
        return _replaced(np.abs(self.centre), ~np.isfinite(self.centre), 0) + self.error

    @property
    def is_finite(self):
        return bool(np.isfinite(self.centre).all() and np.isfinite(self.radius).all())

    @property
    def doubtful_sign(self):
        return (self.radius > 0) & (np.abs(self.centre) <= self.radius)

    def violations(self, actual):
        actual = widen(actual)
        if np.iscomplexobj(actual):
            same_special = ~np.isfinite(actual)
        else:
            same_special = (actual == self.centre) | (np.isnan(actual) & np.isnan(self.centre))
        near = np.abs(actual - self.centre) <= self.radius
        return ~(np.where(np.isfinite(self.centre), near, same_special) | self.open)


def _replaced(array, where, number):
    """Most arrays have nothing to replace, and long ones are dear to copy."""
    return np.where(where, number, array) if np.any(where) else np.asarray(array)


def _settle(centre, radius, is_open):
    radius = _replaced(radius, ~np.isfinite(centre), 0.0)
    return Bounded(np.asarray(centre), _replaced(radius, is_open | np.isnan(radius), np.inf))


def _between(low, high, is_open):
    """The centre is rounded, so the radius is measured from it to each end."""
    centre = (low + high) / 2
    return _settle(centre, np.maximum(high - centre, centre - low), is_open)


def rounded(x, element, kept):
    """`x` stored as `element`. Unless the rounding is `kept`, it may or may not happen."""
    if is_integer(element):
        return Bounded.exact(x.centre.astype(np.int64).astype(DTYPES[element]))
    info = ml_dtypes.finfo(DTYPES[element])
    is_open = x.open | (x.size > float(info.max) * (1 + 2.0**-16))
    if kept and width(element) <= 2:
        # Rounding is monotonic. The margin allows for arithmetic in f32 on the way.
        margin = x.error + x.size * 2.0**-23
        low, high = (widen((x.centre + s * margin).astype(DTYPES[element])) for s in (-1, 1))
        return _between(low, high, is_open)
    # Libraries flush denormals of f32 and bf16 to zero.
    underflow = float(info.smallest_subnormal if element == "f16" else info.smallest_normal)
    slack = roundoff(element) * x.size + np.where(x.size > 0, underflow, 0)
    return _settle(x.centre, x.error + slack, is_open)


def add(x, y, unit):
    """The bound is in the operands' sizes, so it still holds when a factor is distributed."""
    radius = x.error + y.error + unit * (x.size + y.size)
    return _settle(x.centre + y.centre, radius, x.open | y.open)


def negate(x):
    return Bounded(-x.centre, x.radius)


def multiply(x, y):
    is_open = x.open | y.open
    for left, right in ((x, y), (y, x)):
        if (infinite := np.isinf(left.centre)).any():
            is_open = is_open | (infinite & right.doubtful_sign)
    return _settle(x.centre * y.centre, x.size * y.error + x.error * y.size, is_open)


def divide(x, y, unit):
    """Allows for a multiplication by the rounded reciprocal."""
    size = np.abs(y.centre)
    radius = y.error / (size * (size - y.error)) + unit / size
    return multiply(x, _settle(1 / y.centre, radius, y.open | y.doubtful_sign))


def monotonic(function, *operands):
    """A function that never decreases in any operand."""
    low = function(*(x.centre - x.error for x in operands))
    high = function(*(x.centre + x.error for x in operands))
    is_open = np.isfinite(low) != np.isfinite(high)
    for x in operands:
        is_open = is_open | x.open
    return _between(low, high, is_open)


def transcendental(name, x, element, approximation=0):
    y = monotonic(FUNCTIONS[name], x)
    unit = roundoff("f64" if element == "f64" else "f32")
    scale = y.size * (1 + x.size) if name == "exp" else 1
    return _settle(y.centre, y.error + FUNCTION_ULPS * unit * scale + approximation, y.open)


def compare(predicate, x, y):
    """Centre 0 or 1, with radius 1 where either may come."""
    order = {"gt": np.greater, "ge": np.greater_equal, "lt": np.less, "le": np.less_equal}
    truth = order[predicate[1:]](x.centre, y.centre)
    if predicate[0] == "u":
        truth = truth | np.isnan(x.centre) | np.isnan(y.centre)
    doubt = add(x, negate(y), 0).doubtful_sign | x.open | y.open
    return Bounded(np.asarray(truth, float), np.asarray(doubt, float))


def select(condition, x, y):
    centre = np.where(condition.centre > 0, x.centre, y.centre)
    radius = np.where(condition.centre > 0, x.radius, y.radius)
    either = np.abs(x.centre - y.centre) + np.maximum(x.radius, y.radius)
    either = np.where(np.isnan(either), np.inf, either)
    return Bounded(centre, np.where(condition.radius > 0, either, radius))


def growth(unit, roundings):
    """The relative error after so many roundings."""
    return np.expm1(np.minimum(roundings * math.log1p(unit), 600))


def total(x, axes, unit):
    """A sum in any order."""
    terms = math.prod(x.centre.shape[axis] for axis in axes)
    radius = x.error.sum(axes) + growth(unit, terms + 1) * x.size.sum(axes)
    return _settle(x.centre.sum(axes), radius, x.open.any(axes))


def grid(x):
    """The largest power of two of which all the values are multiples, or 0 if there is none."""
    if not np.isfinite(x.centre).all():
        return 0
    finest = 2.0**-16
    parts = (x.centre.real, x.centre.imag) if np.iscomplexobj(x.centre) else (x.centre,)
    bits = 0
    for part in parts:
        steps = part / finest
        whole = steps.astype(np.int64)
        if not (whole == steps).all():
            return 0
        bits |= int(np.bitwise_or.reduce(whole, axis=None))
    spacing = finest * (bits & -bits) if bits else math.inf
    return spacing if x.radius.max(initial=0) < spacing / 2 else 0


def on_grid(value, spacing, size, unit):
    """Tightens `value`, a sum of multiples of `spacing` whose magnitudes add up to `size`.

    The standard bound grows with the number of terms, until it hides a lost one. But while `size`
    fits the mantissa, every partial sum is exact. What is left of the radius allows for a later
    factor or addend that a library applies to each part of the sum.
    """
    is_exact = (size * unit <= spacing) & (spacing > 0)
    return Bounded(
        value.centre, np.where(is_exact, np.minimum(value.radius, spacing / 8), value.radius)
    )
