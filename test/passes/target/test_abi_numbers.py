"""The lowering's copy of the C ABI agrees with the header."""

import re
from pathlib import Path

import pytest

from mublaslt_passes.target import abi

HEADER = (Path(__file__).parents[3] / "runtime" / "include" / "mublasltrt.h").read_text()
CODE = re.sub(r"/\*.*?\*/", "", HEADER, flags=re.DOTALL)
NUMBERS = {name: int(number) for name, number in re.findall(r"MUBLASLTRT_(\w+)(?: =)? (\d+)", CODE)}
C_TYPES = {
    "int32_t": "i32",
    "mublasltrt_status": "i32",
    "int64_t": "i64",
    "double": "f64",
    "void": None,
}


def numbers(prefix):
    return {name.removeprefix(prefix): n for name, n in NUMBERS.items() if name.startswith(prefix)}


def test_operands_and_attributes():
    assert {operand.name: operand.value for operand in abi.Operand} == numbers("OPERAND_")
    assert {attribute.name: attribute.value for attribute in abi.Attr} == numbers("ATTR_")


@pytest.mark.parametrize(
    ("words", "prefix"),
    [
        (abi.ACTIVATIONS, "ACTIVATION_"),
        (abi.COMPUTE_TYPES, "COMPUTE_"),
        (abi.SCALE_MODES, "SCALE_"),
    ],
)
def test_enumerations(words, prefix):
    assert all(numbers(prefix)[word.upper()] == number for number, word in enumerate(words) if word)


def test_limits_and_flags():
    for name in ("ABI_VERSION", "MAX_RANK", "MODULE_REPLAYABLE", "MODULE_READS_ARGUMENTS_ONLY"):
        assert getattr(abi, name) == NUMBERS[name]


def lowered(declaration):
    is_pointer = "*" in declaration or "host_kernel" in declaration
    return abi.PTR if is_pointer else C_TYPES[declaration.split()[0]]


@pytest.mark.parametrize("name", abi.FUNCTIONS)
def test_function_signatures(name):
    [(result, parameters)] = re.findall(rf"API\s+([\w\s*]+?)mublasltrt_{name}\(([^)]*)\)", CODE)
    assert abi.FUNCTIONS[name] == (tuple(map(lowered, parameters.split(","))), lowered(result))
