"""mublaslt-run's arguments and results: `.npz` files, and random inputs."""

from __future__ import annotations

import math
import re
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mublaslt_dialect.errors import ArgumentError, Error
from mublaslt_mlir.files import replacing
from mublaslt_mlir.value_types import Signature, ValueType


def read_inputs(path: Path, signature: Signature) -> list[NDArray[Any]]:
    names = [f"arg{index}" for index in range(len(signature.arguments))]
    try:
        with path.open("rb") as file:
            if not zipfile.is_zipfile(file):
                raise ValueError("it is not an .npz file, or is cut off")
            file.seek(0)
            with np.load(file, allow_pickle=False) as stored:
                _check_names(names, stored.files)
                arrays = [np.asarray(stored[name]) for name in names]
    except Exception as error:  # Each layer, from zip to the array's header, has its own kinds.
        reason = getattr(error, "strerror", None) or error
        raise ArgumentError(f"cannot read {path}: {reason}") from None
    return list(map(_as_argument, arrays, signature.arguments))


def _check_names(wanted: list[str], found: list[str]) -> None:
    if {name for name in found if re.fullmatch(r"arg\d+", name)} != set(wanted):
        needed = f"arg0 to {wanted[-1]}" if len(wanted) > 1 else "".join(wanted) or "no arguments"
        held = ", ".join(found) or "nothing"
        raise ValueError(f"the function needs {needed}, but the file holds {held}")


def _as_argument(array: NDArray[Any], of_type: ValueType) -> Any:
    """NumPy's files know neither bf16 nor FP8, so those are stored as raw bits."""
    element = of_type.element
    same_size = array.dtype.itemsize == element.itemsize
    if not element.is_builtin and same_size and array.dtype.kind in "iuV":
        return array.astype(array.dtype.newbyteorder("=")).view(element.dtype)
    return array[()] if of_type.is_scalar else array


def write_outputs(
    path: Path,
    results: Sequence[NDArray[Any]],
    updated: Mapping[int, NDArray[Any]],
    signature: Signature,
) -> None:
    named = [(f"out{i}", result, signature.results[i]) for i, result in enumerate(results)]
    named += [(f"arg{i}", array, signature.arguments[i]) for i, array in updated.items()]
    arrays: dict[str, Any] = {
        name: array if of_type.element.is_builtin else array.view(f"u{array.itemsize}")
        for name, array, of_type in named
    }
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **arrays)


def random_inputs(signature: Signature, dynamic_size: int, seed: int) -> list[NDArray[Any]]:
    generator = np.random.default_rng(seed)
    try:
        return [
            _random(generator, of_type, dynamic_size, is_weight=index > 0)
            for index, of_type in enumerate(signature.arguments)
        ]
    except (ValueError, OverflowError) as error:
        raise Error(f"the random inputs are too large to make: {error}") from None


def _random(
    generator: np.random.Generator, of_type: ValueType, dynamic_size: int, is_weight: bool
) -> NDArray[Any]:
    shape = tuple(dynamic_size if size is None else size for size in of_type.shape)
    element = of_type.element
    if element.is_integer and element.itemsize == 1:
        return generator.integers(0, 256, shape, np.uint8).view(element.dtype)
    if element.is_integer and of_type.is_scalar:
        return np.array(dynamic_size).astype(element.dtype)
    if element.dtype.kind in "iub":
        # Wide integers are mostly indices or masks, and 0 and 1 suit both.
        return generator.integers(0, 2, shape).astype(element.dtype)
    values: Any = generator.standard_normal(shape, np.float32)
    if element.is_complex:
        values = values + 1j * generator.standard_normal(shape, np.float32)
    if is_weight and len(shape) > 1:
        values /= math.sqrt(max(shape[-1], 1))  # Keeps a deep model's values in range.
    return np.asarray(abs(values) if element.name == "f8E8M0FNU" else values).astype(element.dtype)
