"""The numbers, types and functions of `mublasltrt.h` that compiled code uses."""

from __future__ import annotations

import math
from enum import IntEnum

from mlir import ir

ABI_VERSION = 1
MAX_RANK = 12
MAX_BYTES = 1 << 62
MODULE_REPLAYABLE = 1
MODULE_READS_ARGUMENTS_ONLY = 2
MODULE_SYMBOL = "mublaslt_module"
ENTRY_PREFIX = "mublaslt_entry_"
SCRATCH_ALIGNMENT = 256

ARRAY = f"!llvm.struct<(ptr, i32, i32, array<{MAX_RANK} x i64>, array<{MAX_RANK} x i64>)>"
MODULE = "!llvm.struct<(i32, i32, ptr, ptr)>"
PTR = "!llvm.ptr"

# Parameter types, then the result type, if any.
FUNCTIONS: dict[str, tuple[tuple[str, ...], str | None]] = {
    "matmul_create": ((PTR, "i32", PTR), None),
    "matmul_set": ((PTR, "i32", "i32", "i64"), None),
    "matmul_set_real": ((PTR, "i32", "i32", "f64"), None),
    "kernel_source": ((PTR, PTR), None),
    "kernel_create": ((PTR, "i32", PTR, PTR, PTR), None),
    "call_enter": ((PTR,), PTR),
    "call_leave": ((PTR,), None),
    "call_status": ((PTR,), "i32"),
    "call_fail": ((PTR, PTR), None),
    "argument_check": ((PTR, "i32", PTR, PTR), "i32"),
    "packed": ((PTR, PTR, "i64"), PTR),
    "reshape": ((PTR, PTR, PTR), "i32"),
    "scratch": ((PTR, "i64"), PTR),
    "scratch_release": ((PTR, PTR), None),
    "result": ((PTR, "i32", PTR), PTR),
    "constant": ((PTR, PTR, "i64"), PTR),
    "prepared": ((PTR, "i32", PTR, "i32", "i64", PTR), PTR),
    "copy": ((PTR, PTR, PTR), "i32"),
    "read": ((PTR, PTR, PTR, "i64"), "i32"),
    "write": ((PTR, PTR, PTR, "i64"), "i32"),
    "matmul": ((PTR, "i32", "i64", PTR), "i32"),
    "launch": ((PTR, "i32", "i64", "i64", PTR, "i32", "i64", "i64"), "i32"),
}

TYPE_CODES = {
    "f32": 0,
    "f64": 1,
    "f16": 2,
    "bf16": 3,
    "f8E4M3FN": 4,
    "f8E5M2": 5,
    "f8E8M0FNU": 6,
    "complex<f32>": 7,
    "complex<f64>": 8,
    "i1": 9,
    "i8": 10,
    "i16": 11,
    "i32": 12,
    "i64": 13,
    "ui8": 14,
    "ui16": 15,
    "ui32": 16,
    "ui64": 17,
    "si8": 10,
    "si16": 11,
    "si32": 12,
    "si64": 13,
    "index": 13,
}

_CODES_BY_SIZE = {1: "ui8", 2: "ui16", 4: "ui32", 8: "ui64", 16: "complex<f64>"}

# Each word's position is its number.
ACTIVATIONS = (None, "relu", "gelu_erf", "gelu_tanh", "drelu", "dgelu_erf", "dgelu_tanh")
BIAS_GRADS = (None, "bias_grad", "bias_grad_a", "bias_grad_b")
COMPUTE_TYPES = (
    None,
    "f16",
    "f16_pedantic",
    "f32",
    "f32_pedantic",
    "f32_fast_f16",
    "f32_fast_bf16",
    "f32_fast_tf32",
    "f64",
    "f64_pedantic",
    "i32",
    "i32_pedantic",
)
FILL_MODES = ("full", "lower", "upper")
SCALE_MODES = ("scalar", "vector", "block16", "block32", "block128", "block128x128")
EMULATION_KINDS = (None, "bf16x9", "fixed_point")
EMULATION_STRATEGIES = ("default", "performant", "eager")
SPECIAL_VALUES = {"none": 0, "infinity": 1, "nan": 2, "all": 0xFFFF}


class Operand(IntEnum):
    A = 0
    B = 1
    C = 2
    D = 3
    BIAS = 4
    AUX = 5
    BIAS_GRAD = 6
    ALPHA = 7
    BETA = 8
    HOST_ALPHA = 9
    HOST_BETA = 10
    SCALE_A = 11
    SCALE_B = 12
    SCALE_C = 13
    SCALE_D = 14
    SCALE_AUX = 15
    SCALE_D_OUT = 16
    AMAX_D = 17
    AMAX_AUX = 18
    MANTISSA_BITS = 19


class Attr(IntEnum):
    TRANSPOSE_A = 0
    TRANSPOSE_B = 1
    ACTIVATION = 2
    BIAS_GRAD = 3
    COMPUTE_TYPE = 4
    ALPHA = 5
    ALPHA_IMAG = 6
    BETA = 7
    BETA_IMAG = 8
    FILL_MODE = 9
    FAST_ACCUM = 10
    SM_COUNT_TARGET = 11
    SCALE_A_MODE = 12
    SCALE_B_MODE = 13
    SCALE_C_MODE = 14
    SCALE_D_MODE = 15
    SCALE_AUX_MODE = 16
    SCALE_D_OUT_MODE = 17
    EMULATION_KIND = 18
    EMULATION_STRATEGY = 19
    EMULATION_SPECIAL_VALUES = 20
    EMULATION_MANTISSA_CONTROL = 21
    EMULATION_MAX_MANTISSA_BITS = 22
    EMULATION_MANTISSA_BIT_OFFSET = 23
    FROZEN_B = 24
    ALPHA_VECTOR = 25
    BETA_VECTOR = 26
    K_INNERMOST = 27


def static_bytes(of_type: ir.ShapedType) -> int:
    """The size of a packed array of static shape."""
    return int(math.prod(of_type.shape)) * element_bytes(of_type.element_type)


def element_bytes(element: ir.Type) -> int:
    """The distance between elements in memory, as LLVM lays them out."""
    if isinstance(element, ir.ComplexType):
        return 2 * element_bytes(element.element_type)
    if isinstance(element, ir.VectorType):
        # Only the last axis is a vector there, which is padded. The others are arrays.
        *rows, length = element.shape or [1]
        row_bytes = 1 << (length * element_bytes(element.element_type) - 1).bit_length()
        return int(math.prod(rows) * row_bytes)
    if isinstance(element, ir.IntegerType | ir.FloatType):
        return 1 << ((int(element.width) + 7) // 8 - 1).bit_length()
    return 8


def type_code(element: ir.Type) -> int | None:
    """The ABI's code for `element`. A type without one moves as raw bits of its size."""
    name = str(element)
    if name not in TYPE_CODES:
        name = _CODES_BY_SIZE.get(element_bytes(element), name)
    return TYPE_CODES.get(name)
