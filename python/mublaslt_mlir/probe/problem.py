"""A `mublaslt.matmul` with seeded data, for checking a library by its numbers."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from mublaslt_dialect.definitions import BACKWARD
from mublaslt_mlir.value_types import ELEMENTS

Array: TypeAlias = npt.NDArray[Any]

DTYPES: dict[str, Any] = {name: element.dtype.type for name, element in ELEMENTS.items()}
BLOCKS = {"block16": (1, 16), "block32": (1, 32), "block128": (1, 128), "block128x128": (128, 128)}
SCALES = ("scale_a", "scale_b", "scale_c", "scale_d", "scale_aux", "scale_d_out")
_SCALE_TYPES = {"block16": "f8E4M3FN", "block32": "f8E8M0FNU"}
# What outputs hold beforehand, so that one left unwritten shows.
UNWRITTEN = 96


@dataclasses.dataclass(frozen=True)
class Problem:
    """An empty string stands for an absent operand. Types are spelt as in MLIR."""

    a: str = "f32"
    b: str = "f32"
    d: str = "f32"
    m: int = 19
    n: int = 23
    k: int = 37
    batch: tuple[int, ...] = ()
    per_batch: tuple[str, ...] = ("a", "b", "c")
    """The inputs that have the batch axes."""
    transpose_a: bool = False
    transpose_b: bool = False
    conjugate: bool = False
    """Whether the transposes conjugate."""
    c: str = ""
    bias: str = ""
    alpha: str = ""
    """Where it is: constant, host, device or vector. Likewise beta."""
    beta: str = ""
    activation: str = ""
    aux: str = ""
    """The type of aux or aux_in; i8 for ReLU's mask."""
    bias_grad: str = ""
    """The epilogue's word for it."""
    bias_grad_type: str = ""
    scale_a: str = ""
    """A scale mode. Likewise the other scales."""
    scale_b: str = ""
    scale_c: str = ""
    scale_d: str = ""
    scale_aux: str = ""
    scale_d_out: str = ""
    amax_d: bool = False
    amax_aux: bool = False
    fill_mode: str = "full"
    compute: str = ""
    emulation: str = ""
    """As `Emulation.parse` reads it."""
    mantissa_bits: bool = False
    fast_accum: bool = False
    sm_count_target: int = 0
    nan: bool = False
    """Whether A holds a NaN."""
    rounds_early: bool = False
    """Whether to accept what `Support.rounds_early` describes."""
    integers: bool = False
    """Whether the data are 1 and -1, whose sums are exact, so that one lost term shows."""

    def but(self, **changes: Any) -> Problem:
        return Problem(**vars(self) | changes)

    def __str__(self) -> str:
        shown = (f for f in dataclasses.fields(self) if getattr(self, f.name) != f.default)
        return " ".join(f"{field.name}={getattr(self, field.name)}" for field in shown)

    @property
    def factor_type(self) -> str:
        return self.d if self.d in ("f64", "i32") or "complex" in self.d else "f32"

    @property
    def is_backward(self) -> bool:
        return self.activation in BACKWARD

    def constant(self, name: str) -> complex:
        """The value of alpha or beta when it is a constant."""
        real = {"alpha": 0.75, "beta": -1.5}[name] * (4 if self.d == "i32" else 1)
        return complex(real, 0.5) if "complex" in self.d else real

    def inputs(self) -> dict[str, Array]:
        random = np.random.default_rng(0)
        m, n, k = self.m, self.n, self.k
        arrays = {
            "a": self._data(random, "a", (k, m) if self.transpose_a else (m, k), self.a),
            # The pre-activation then spreads over the range where the GELU forms differ most.
            "b": self._data(
                random, "b", (n, k) if self.transpose_b else (k, n), self.b, 2 / math.sqrt(k or 1)
            ),
        }
        if self.integers:
            self._cancel_in_pairs(arrays["a"], arrays["b"])
        if self.nan and self.a != "i8":
            arrays["a"].flat[1], arrays["a"].flat[-1] = np.nan, -np.nan
        if self.c:
            arrays["c"] = self._data(random, "c", (m, n), self.c)
        if self.bias:
            arrays["bias"] = self._data(random, "bias", (n,), self.bias)
        for name in ("alpha", "beta"):
            if (place := getattr(self, name)) not in ("", "constant"):
                shape = self._shape(name, (n,) if place == "vector" else ())
                factors = self.constant(name) * random.uniform(0.5, 1.5, shape)
                arrays[name] = np.asarray(factors).astype(DTYPES[self.factor_type])
        for name in SCALES[:-1]:
            if mode := getattr(self, name):
                scales = random.uniform(0.5, 2, self._shape(name, self._scale_shape(name)))
                arrays[name] = np.asarray(scales).astype(DTYPES[_SCALE_TYPES.get(mode, "f32")])
        if self.is_backward:
            saved = random.integers(-128, 128, self._aux_shape())
            arrays["aux_in"] = (saved if self.aux == "i8" else saved / 32).astype(DTYPES[self.aux])
        return arrays

    def outputs(self) -> dict[str, Array]:
        """The destinations, in the order of the op's results."""
        wanted = {"d": ((*self.batch, self.m, self.n), self.d)}
        if self.aux and not self.is_backward:
            wanted["aux"] = (self._aux_shape(), self.aux)
        if self.bias_grad:
            length = self.m if self.bias_grad == "bias_grad_a" else self.n
            wanted["bias_grad"] = ((*self.batch, length), self.bias_grad_type or self.d)
        wanted |= {name: ((), "f32") for name in ("amax_d", "amax_aux") if getattr(self, name)}
        if self.scale_d_out:
            shape = (*self.batch, *self._scale_shape("scale_d_out"))
            wanted["scale_d_out"] = (shape, _SCALE_TYPES.get(self.scale_d_out, "f32"))
        if self.mantissa_bits:
            wanted["mantissa_bits"] = ((), "i32")
        return {
            name: np.full(shape, UNWRITTEN, np.float32).astype(DTYPES[element])
            for name, (shape, element) in wanted.items()
        }

    def _cancel_in_pairs(self, a: Array, b: Array) -> None:
        """Keeps a long sum small, so that even an 8-bit result holds it exactly.

        Term 1 cancels term 2, and so on: a part of the sum that ends at an even K splits a pair.
        """
        a = a.swapaxes(-1, -2) if self.transpose_a else a
        b = b if self.transpose_b else b.swapaxes(-1, -2)
        a[..., 2::2] = a[..., 1:-1:2]
        b[..., 2::2] = -b[..., 1:-1:2]

    def _shape(self, name: str, own: tuple[int, ...]) -> tuple[int, ...]:
        return (*self.batch, *own) if name in self.per_batch else own

    def _aux_shape(self) -> tuple[int, ...]:
        return (*self.batch, self.m, 16 * math.ceil(self.n / 128) if self.aux == "i8" else self.n)

    def _scale_shape(self, name: str) -> tuple[int, ...]:
        mode = getattr(self, name)
        rows, length = {"scale_a": (self.m, self.k), "scale_b": (self.n, self.k)}.get(
            name, (self.m, self.n)
        )
        if mode not in BLOCKS:
            return (rows,) if mode == "vector" else ()
        return math.ceil(rows / BLOCKS[mode][0]), math.ceil(length / BLOCKS[mode][1])

    def _data(
        self,
        random: np.random.Generator,
        name: str,
        own: tuple[int, ...],
        element: str,
        spread: float = 1,
    ) -> Array:
        shape = self._shape(name, own)
        if self.integers:
            signs = np.array([1, -1]).astype(DTYPES[element])
            return signs.take(random.integers(0, 2, shape, np.bool_))
        if element.startswith("i"):
            # Only small sums fit a narrow result, or tell the GELU forms apart.
            limit = 128 if self.d == "i32" else 2 if self.activation else 4
            return random.integers(1 - limit, limit, shape).astype(DTYPES[element])
        values: Array = random.standard_normal(shape) * spread
        if "complex" in element:
            values = values + 1j * random.standard_normal(shape) * spread
        if element.startswith("f8"):
            # FP8 units sum with about 13 bits. On this grid their sums are still exact.
            values = np.round(values * 4) / 4
        return values.astype(DTYPES[element])
