"""The host looks up weights that are decoded from four bits, with every rounding of the source."""

import platform
import re
import shutil
import subprocess

import numpy as np
import pytest
from kernel_programs import DTYPES
from mlir import ir
from product_programs import Layers

from mublaslt_dialect import new_context
from mublaslt_mlir.compiler.codegen import emit_object
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.target import few_rows


def rounded_weights(program, values, group):
    """Whole numbers, which both the zero points and the scales make too long for their type."""
    axis, element = int(program.along_depth), values.element
    values = program.split(values, axis, group)
    each = [1 if n == axis + 1 else size for n, size in enumerate(values.shape)]
    low = -300 if element == "bf16" else -2100
    for op, bounds in (("subf", (low, low + 100)), ("mulf", (-7, 8))):
        other = program.whole(element, *each, low=bounds[0], high=bounds[1])
        values = program.arithmetic(op, values, other)
    return program.merged(values, axis)


def layer(program, form, element, rows, columns, depth, group):
    weights = rounded_weights(program, program.quantized(form, element, columns, depth), group)
    return program.linear(program.whole(element, rows, depth, low=-1, high=2), weights)


def is_looked_up(program, result):
    return "llvm.arithmetic.fence" in program.fused([result], numerics="strict")


def check(program, result, looked_up=True):
    assert is_looked_up(program, result) == looked_up
    program.check([result], "host", numerics="strict")


# Whether the weights lie along the depth; the form, the type, the rows, columns and depth; a group.
CASES = [
    (True, "nibbles", "bf16", 1, 37, 256, 128),
    (True, "nibbles", "f16", 5, 16, 288, 32),
    (True, "nibbles", "bf16", 16, 18, 1216, 64),
    (True, "nibbles in runs", "bf16", 2, 8, 160, 32),
    (True, "nibbles in halves", "f16", 1, 8, 256, 64),
    (True, "nibbles of columns", "bf16", 1, 10, 128, 128),
    (True, "words", "bf16", 3, 9, 384, 32),
    (False, "nibbles", "bf16", 1, 48, 128, 64),
    (False, "words", "f16", 2, 32, 384, 128),
    (False, "nibbles of columns", "f16", 1, 64, 128, 64),
    (False, "words of columns", "bf16", 16, 288, 1152, 64),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_each_packing(case):
    program = Layers(case[0])
    check(program, layer(program, *case[1:]))


@pytest.mark.parametrize("case", [CASES[n] for n in (1, 3, 6, 8, 9)], ids=str)
def test_the_vectors_of_avx_512(case, in_process, monkeypatch):
    monkeypatch.setattr(few_rows, "product_step", lambda *_: "wide")
    program = Layers(case[0])
    check(program, layer(program, *case[1:]))


@pytest.mark.parametrize(
    ("case", "looked_up"),
    [
        ((True, "nibbles", "bf16", 1, 8, 64, 32), True),
        ((True, "nibbles", "bf16", 1, 8, 32, 32), False),
        ((True, "nibbles", "bf16", 1, 8, 128, 16), False),
        ((True, "nibbles in runs", "bf16", 1, 8, 128, 16), False),
        ((True, "int8", "bf16", 1, 8, 128, 32), False),
        ((False, "words", "bf16", 1, 16, 128, 64), True),
        ((False, "words", "bf16", 1, 16, 128, 32), False),
        ((False, "words", "bf16", 1, 24, 128, 64), False),
        ((False, "words", "bf16", 1, 16, 160, 160), False),
        ((False, "words of columns", "bf16", 1, 48, 128, 64), False),
    ],
    ids=str,
)
def test_small_groups_and_ragged_sizes_are_computed(case, looked_up, in_process, monkeypatch):
    monkeypatch.setattr(few_rows, "product_step", lambda *_: "narrow")
    program = Layers(case[0])
    check(program, layer(program, *case[1:]), looked_up)


def spelled(program, *spellings):
    """Codes of bytes, each from some ops with a constant, and with their meaning in NumPy."""
    packed = program.split(program.whole("i8", 8, 256 // len(spellings), low=-128, high=128), 1, 1)
    parts = []
    for steps, meaning in spellings:
        lines, name = [], "%a"
        for number, (op, constant) in enumerate(steps):
            result = "%r" if number == len(steps) - 1 else f"%t{number}"
            lines.append(f"%k{number} = arith.constant {constant} : i8")
            lines.append(f"{result} = arith.{op} {name}, %k{number} : i8")
            name = result
        parts.append(program.map("\n".join(lines), meaning(packed.data).astype(np.int8), packed))
    return program.convert("sitofp", program.merged(program.joined(parts, 2), 1), "bf16")


SPELLINGS = {
    "signed": [
        ([("shli", 4), ("shrsi", 4)], lambda p: p << 4 >> 4),
        ([("shrsi", 4)], lambda p: p >> 4),
    ],
    "divided": [
        ([("divui", 16)], lambda p: p.view(np.uint8) // 16),
        ([("remui", 16)], lambda p: p.view(np.uint8) % 16),
    ],
    "offset": [
        ([("andi", 15), ("subi", 5)], lambda p: (p & 15) - 5),
        ([("floordivsi", 16), ("addi", 3)], lambda p: p // 16 + 3),
    ],
    "two bits": [([("shrui", n), ("andi", 3)], lambda p, n=n: p >> n & 3) for n in range(0, 8, 2)],
    "seventeen values": [
        ([("andi", 15)], lambda p: p & 15),
        ([("shrui", 4), ("addi", 1)], lambda p: (p >> 4 & 15) + 1),
    ],
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_codes_are_found_by_their_values(name):
    program = Layers()
    weights = rounded_weights(program, spelled(program, *SPELLINGS[name]), 128)
    result = program.linear(program.whole("bf16", 1, 256), weights)
    check(program, result, name != "seventeen values")


@pytest.mark.parametrize("form", ["nibbles", "int8"])
def test_scales_that_are_not_finite_or_not_normal(form):
    """Rows of the identity give back single weights."""
    program = Layers()
    codes = program.quantized(form, "bf16", 32, 128)
    bits = [0x7FFF, 0xFFFF, 0x7F81, 0x7F80, 0xFF80, 0x7F7F, 0x0001, 0x0055]
    scales = np.array(bits * 4, np.uint16).view(DTYPES["bf16"]).reshape(32, 1)
    with np.errstate(all="ignore"):
        weights = program.arithmetic("mulf", codes, program.argument(scales))
        thirds = program.argument(np.full((32, 1), 1 / 3, DTYPES["bf16"]))
        weights = program.arithmetic("mulf", weights, thirds)
        result = program.linear(program.argument(np.eye(4, 128, dtype=DTYPES["bf16"])), weights)
    check(program, result, form == "nibbles")


@pytest.mark.parametrize("along_depth", [True, False])
def test_siblings_share_a_launch(along_depth):
    program = Layers(along_depth)
    x = program.whole("bf16", 2, 128)
    codes = [program.quantized("words", "bf16", columns, 128) for columns in (32, 32, 48)]
    results = [program.linear(x, rounded_weights(program, each, 64)) for each in codes]
    assert program.launches(results) == ["product"] and is_looked_up(program, results[0])
    program.check(results, "host", numerics="strict")


def test_codes_in_words_are_not_converted_by_way_of_f64():
    program = Layers()
    assert "f64" not in program.fused([layer(program, "words", "bf16", 1, 8, 24, 8)])


@pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("objdump"), reason="reads x86 instructions"
)
@pytest.mark.parametrize(
    ("cpu", "bits"), [("x86-64-v2", 256), ("x86-64-v3", 256), ("x86-64-v4", 512)]
)
@pytest.mark.parametrize("group", [32, 128])
def test_llvm_makes_shuffles_of_the_lookups(cpu, bits, group, tmp_path):
    program, path = Layers(), tmp_path / "kernel.o"
    source = program.source([layer(program, "nibbles", "bf16", 1, 8, 256, group)])
    module = ir.Module.parse(source, new_context())
    Pipeline(vector_bits=bits).run(module.operation)
    path.write_bytes(emit_object(module.operation, cpu, ""))
    text = subprocess.run(
        ["objdump", "-d", path], capture_output=True, text=True, check=True
    ).stdout
    assert "pshufb" in text and not re.search("pinsrb|pextrb", text)
