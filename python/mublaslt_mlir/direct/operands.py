"""Brings operands that follow NumPy's rules of broadcasting to the shapes that the op takes."""

from __future__ import annotations

import contextlib
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from mublaslt_dialect.errors import ArgumentError
from mublaslt_mlir.execution.arguments import Array, peek_array, read_array
from mublaslt_mlir.execution.device_array import DEVICE_TYPES
from mublaslt_mlir.execution.frameworks import framework_of
from mublaslt_mlir.value_types import ELEMENT_TYPES, ELEMENTS, ElementType, ValueType

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operands:
    values: dict[str, Any]
    types: dict[str, ValueType]
    first: Array
    """The first array on a device, or else A."""
    result: ElementType
    are_as_given: bool
    """None had to be reshaped or copied."""
    is_row: bool
    is_column: bool
    """Whether A and B were vectors, whose added axes the result must lose again."""
    product: Shape
    """D's shape with those axes."""

    @property
    def result_type(self) -> ValueType:
        *batch, rows, columns = self.product
        shape = *batch, *[rows] * (not self.is_row), *[columns] * (not self.is_column)
        return ValueType(self.result, shape)

    def drop_added_axes(self, result: Any) -> Any:
        if self.is_row:
            result = result[..., 0, :]
        return result[..., 0] if self.is_column else result


def read_operands(
    given: dict[str, Any], transpose_a: bool, transpose_b: bool, dtype: Any
) -> Operands:
    arrays = {
        name: read_in_place(value, name)
        for name, value in given.items()
        if name in ("a", "b") or not isinstance(value, numbers.Number | np.generic)
    }
    shapes = {name: array.shape for name, array in arrays.items()}
    is_row, is_column = len(shapes["a"]) == 1, len(shapes["b"]) == 1
    if is_row:
        shapes["a"] = (*shapes["a"], 1) if transpose_a else (1, *shapes["a"])
    if is_column:
        shapes["b"] = (1, *shapes["b"]) if transpose_b else (*shapes["b"], 1)
        shapes |= {"c": (*shapes["c"], 1)} if "c" in shapes else {}
    if is_row and len(shapes.get("c", ())) > 1:
        shapes["c"] = (*shapes["c"][:-1], 1, shapes["c"][-1])
    product = _product_shape(shapes["a"], shapes["b"], transpose_a, transpose_b)

    result = _result_type(arrays["a"].type.element, dtype)
    values, types = dict(given), {}
    for name in given:
        if name not in arrays:
            types[name] = _number_type(name, arrays["a"].type.element, result)
            continue
        array, shape = arrays[name], _fit(name, shapes[name], product)
        values[name] = array.value if shape == array.shape else array.value.reshape(shape)
        types[name] = ValueType(array.type.element, shape)
    first = next((array for array in arrays.values() if not array.on_host), arrays["a"])
    as_given = all(values[name] is given[name] for name in given)
    return Operands(values, types, first, result, as_given, is_row, is_column, product)


def on_stream(stream: Any, given: dict[str, Any]) -> contextlib.AbstractContextManager[Any]:
    """Makes `stream` current. Operands are read inside it, since reading one may copy it."""
    if stream is None:
        return contextlib.nullcontext()
    arrays = (peek_array(value, "host", name) for name, value in given.items())
    first = next((array for array in arrays if array and not array.on_host), None)
    framework = framework_of(type(first.value), target_of(first)) if first else None
    if not (first and framework and framework.using_stream):
        raise ArgumentError("a stream needs PyTorch's or CuPy's arrays, on a device")
    return framework.using_stream(stream, first.device)


def device_of(array: Array) -> int:
    """The device that computes with the array. One in host memory is uploaded to the first."""
    return 0 if array.on_host else array.device


def target_of(array: Array) -> str:
    return next(
        (name for name, types in DEVICE_TYPES.items() if array.device_type in types), "host"
    )


def read_in_place(value: Any, name: str) -> Array:
    array = read_array(value, "host", name)
    return array if array.on_host else read_array(array.value, target_of(array), name)


def _product_shape(a: Shape, b: Shape, transpose_a: bool, transpose_b: bool) -> Shape:
    if not a or not b:
        raise ArgumentError("a and b must each have at least one axis")
    rows, depth = a[:-3:-1] if transpose_a else a[-2:]
    other_depth, columns = b[:-3:-1] if transpose_b else b[-2:]
    if depth != other_depth:
        raise ArgumentError(f"a gives {depth} columns, but b gives {other_depth} rows")
    try:
        return (*np.broadcast_shapes(a[:-2], b[:-2]), rows, columns)
    except ValueError:
        raise ArgumentError(f"the batch axes {a[:-2]} of a and {b[:-2]} of b disagree") from None


def _fit(name: str, shape: Shape, product: Shape) -> Shape:
    """The op takes all of the batch axes or none."""
    if name.startswith("scale_") or (name in ("alpha", "beta") and not shape):
        return shape
    own = 2 if name in ("a", "b", "c", "aux_in") else 1
    full = product if own == 2 else (*product[:-2], product[-1])
    if name not in ("a", "b", "aux_in"):
        pairs = zip(reversed(shape), reversed(full), strict=False)
        broadcasts = len(shape) <= len(full) and all(x in (1, y) for x, y in pairs)
        if not broadcasts or (own == 1 and shape[-1:] != full[-1:]):
            raise ArgumentError(f"{name} has the shape {shape}, but must fit {full}")
    rank = own if len(shape) <= own else len(full)
    return (1,) * (rank - len(shape)) + shape


def _result_type(operand: ElementType, dtype: Any) -> ElementType:
    if dtype is None:
        if operand.is_integer:
            return ELEMENTS["i32"]
        return ELEMENTS["bf16"] if operand.name.startswith("f8") else operand
    return element_named(dtype, "dtype")


def element_named(dtype: Any, label: str) -> ElementType:
    name = str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype
    # NumPy knows a name such as "bfloat16" only once ml_dtypes is imported.
    with contextlib.suppress(TypeError):
        name = np.dtype(name).name
    for element in ELEMENT_TYPES:
        if element.dtype_name == str(name):
            return element
    raise ArgumentError(f"{label} is {dtype!r}, which is no element type that a product can have")


def _number_type(name: str, operand: ElementType, result: ElementType) -> ValueType:
    if name.startswith("scale_"):
        return ValueType(ELEMENTS["f32"])
    if name not in ("alpha", "beta"):
        raise ArgumentError(f"{name} is a number, but must be an array")
    is_wide = operand.name == "f64" or operand.is_complex
    element = "i32" if result.is_integer else operand.name if is_wide else "f32"
    return ValueType(ELEMENTS[element], is_scalar=True)
