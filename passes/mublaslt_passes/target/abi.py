"""The numbers, types and functions of `mublasltrt.h` that compiled code uses."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from mlir import ir

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.definitions import ROWS
from mublaslt_passes.ir import elements
from mublaslt_passes.ir.types import element_bytes
from mublaslt_passes.target import header
from mublaslt_passes.target.header import NUMBERS

ABI_VERSION = NUMBERS["ABI_VERSION"]
MAX_RANK = NUMBERS["MAX_RANK"]
MODULE_REPLAYABLE = NUMBERS["MODULE_REPLAYABLE"]
MODULE_READS_ARGUMENTS_ONLY = NUMBERS["MODULE_READS_ARGUMENTS_ONLY"]
MODULE_AVOIDS_GRAPHS = NUMBERS["MODULE_AVOIDS_GRAPHS"]
SCRATCH_ALIGNMENT = NUMBERS["SCRATCH_ALIGNMENT"]
CURRENT_DEVICE = -1
# A module's own code uses the private name, so that several modules can share a program.
DESCRIPTOR_SYMBOL = "mublaslt_descriptor"
MODULE_SYMBOL = "mublaslt_module"
ENTRY_PREFIX = "mublaslt_entry_"
PTR = "!llvm.ptr"

if _lacking := [word for word in ROWS if f"ACTIVATION_{word.upper()}" not in NUMBERS]:
    raise NotImplementedError(f"mublasltrt.h has no number for the activations {_lacking}")

TYPE_CODES = {element.name: NUMBERS[element.abi_name] for element in elements.PASSED}
TYPE_CODES |= {alias: TYPE_CODES[name] for alias, name in elements.ALIASES.items()}
_CODES_BY_SIZE = {1: "ui8", 2: "ui16", 4: "ui32", 8: "ui64", 16: "complex<f64>"}


def _type(kind: str, length: int | None = None) -> str:
    element = PTR if kind in ("pointer", "string") else kind
    return f"!llvm.array<{length} x {element}>" if length else element


def _struct(name: str) -> str:
    types = [_type(kind, length) for _, kind, length in header.fields(name)]
    return f"!llvm.struct<({', '.join(types)})>"


ARRAY, MODULE = _struct("array"), _struct("module")


@functools.cache
def function_type(name: str) -> tuple[tuple[str, ...], str | None]:
    """The parameter types of `mublasltrt_NAME`, and its result type if it has one."""
    parameters, result = header.prototype(name)
    return tuple(map(_type, parameters)), result and _type(result)


def operand(name: str, on_host: bool = False) -> int:
    """The number of an operand of `mublaslt.matmul`. Only a factor can be `on_host`."""
    return NUMBERS[f"OPERAND_{'HOST_' * on_host}{name.removesuffix('_in').upper()}"]


def call_flags(waits: bool, prints_failure: bool) -> int:
    return NUMBERS["CALL_WAITS"] * waits | NUMBERS["CALL_PRINTS_FAILURE"] * prints_failure


def site_attributes(settings: Mapping[str, str | float | None]) -> dict[int, int | float]:
    """Puts the header's numbers for the attributes' names, and for the words that they hold."""
    return {
        NUMBERS[f"ATTR_{name.upper()}"]: _number(name, value) if isinstance(value, str) else value
        for name, value in settings.items()
        if value is not None
    }


def _number(attribute: str, word: str) -> int:
    if attribute == "bias_grad":
        word = "d" if word == "bias_grad" else word.removeprefix("bias_grad_")
    prefix = "scale" if attribute.startswith("scale_") else attribute.removesuffix("_type")
    return NUMBERS[f"{prefix}_{word}".upper()]


def emulation_settings(emulation: Emulation | None) -> dict[str, str | int]:
    """For `site_attributes`."""
    fields = vars(emulation) if emulation else {}
    return {f"emulation_{name}": value for name, value in fields.items()}


def type_code(element: ir.Type) -> int | None:
    """The ABI's code for `element`. A type without one moves as raw bits of its size."""
    name = str(element)
    if name not in TYPE_CODES:
        name = _CODES_BY_SIZE.get(element_bytes(element), name)
    return TYPE_CODES.get(name)
