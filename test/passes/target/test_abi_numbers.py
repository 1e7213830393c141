"""What Python reads from the header is what a C compiler reads."""

import ctypes
import re
import subprocess
from pathlib import Path

import pytest

from mublaslt_dialect.definitions import ENUMS
from mublaslt_dialect.ops.matmul_op import OPERANDS
from mublaslt_mlir.execution import runtime
from mublaslt_passes.target import abi, header

HEADER = Path(__file__).parents[3] / "runtime" / "include" / "mublasltrt.h"


def test_numbers_and_structs_are_the_compilers():
    names = set(re.findall(r"MUBLASLTRT_(\w+)", HEADER.read_text())) - {"H", "API"}
    assert set(header.NUMBERS) == names
    claims = [f"MUBLASLTRT_{name} == {number}" for name, number in header.NUMBERS.items()]
    for name in ("array", "module", "call_options"):
        struct = runtime.structure(name)
        claims.append(f"sizeof(mublasltrt_{name}) == {ctypes.sizeof(struct)}")
        for field, _ in struct._fields_:
            claims.append(
                f"offsetof(mublasltrt_{name}, {field}) == {getattr(struct, field).offset}"
            )
    source = "#include <stddef.h>\n" + "".join(f'_Static_assert({x}, "{x}");\n' for x in claims)
    command = ["cc", "-fsyntax-only", "-include", HEADER, "-xc", "-"]
    result = subprocess.run(command, input=source, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("name", "parameters", "result"),
    [
        ("last_error", [], "string"),
        ("plan_cache_clear", [], None),
        ("call_enter", ["pointer"], "pointer"),
        ("memory_allocate", ["string", "i32", "i64"], "pointer"),
        ("matmul_set_real", ["pointer", "i32", "i32", "f64"], None),
        ("kernel_create", ["pointer", "i32", "string", "pointer", "string"], None),
        ("matmul", ["pointer", "i32", "i64", "pointer"], "i32"),
    ],
)
def test_prototype(name, parameters, result):
    assert header.prototype(name) == (parameters, result)


def test_every_function_is_read():
    for name in re.findall(r"\bmublasltrt_(\w+)\(", HEADER.read_text()):
        assert runtime.function(name)


@pytest.mark.parametrize(
    ("enumeration", "attribute"),
    [
        ("Activation", "activation"),
        ("BiasGrad", "bias_grad"),
        ("ComputeType", "compute_type"),
        ("FillMode", "fill_mode"),
        ("ScaleMode", "scale_d_out_mode"),
        ("EmulationKind", "emulation_kind"),
        ("Strategy", "emulation_strategy"),
        ("SpecialValues", "emulation_special_values"),
        ("MantissaControl", "emulation_mantissa_control"),
    ],
)
def test_every_word_of_the_dialect_has_a_number_of_its_own(enumeration, attribute):
    words = ENUMS[enumeration].values()
    numbers = {
        number for word in words for number in abi.site_attributes({attribute: word}).values()
    }
    assert len(numbers) == len(words)


def test_every_operand_has_a_number():
    assert abi.operand("aux_in") == abi.operand("aux")
    assert len(set(map(abi.operand, OPERANDS))) == len(OPERANDS) - 1
