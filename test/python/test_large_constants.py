"""Large constants stay outside the object file, and keep their values."""

import io

import numpy as np
import pytest
from mlir import ir

import mublaslt_mlir as ml
from mublaslt_mlir.compiler import compiler, large_constants
from mublaslt_mlir.value_types import ELEMENTS

LIMIT = large_constants.LEAST_BYTES


def lookups(tables, resource):
    """Bytecode that adds each of `tables`, by type, to an argument. Resources align to 1 KiB."""
    types = [f"tensor<{len(table)}x{element}>" for element, table in tables]
    data = [table.tobytes().hex() for _, table in tables]
    values = [
        f"dense_resource<t{n}>" if resource else f'dense<"0x{each}">' for n, each in enumerate(data)
    ]
    body = "".join(
        f"%t{n} = arith.constant {value} : {type}\n"
        f"%y{n} = arith.add{'i' if 'xi' in type else 'f'} %x{n}, %t{n} : {type}\n"
        for n, (value, type) in enumerate(zip(values, types, strict=True))
    )
    arguments = ", ".join(f"%x{n}: {type}" for n, type in enumerate(types))
    results, returned = ", ".join(f"%y{n}" for n in range(len(types))), ", ".join(types)
    blobs = ", ".join(f't{n}: "0x00040000{each}"' for n, each in enumerate(data))
    text = f"func.func @f({arguments}) -> ({returned}) {{ {body} return {results} : {returned} }}"
    text += f"{{-# dialect_resources: {{ builtin: {{ {blobs} }} }} #-}}" if resource else ""
    with ir.Context():
        ir.Module.parse(text).operation.write_bytecode(file := io.BytesIO())
    return file.getvalue()


def table(element, size):
    dtype = np.dtype(ELEMENTS[element].dtype)
    values = np.random.default_rng(size).integers(-50, 50, size // dtype.itemsize)
    return element, values.astype(dtype)


@pytest.fixture
def programs(monkeypatch):
    built, build = [], compiler._build
    monkeypatch.setattr(compiler, "_build", lambda *given: built.append(build(*given)) or built[-1])
    return built


def check(function, tables):
    results = function(*(np.ones_like(each) for _, each in tables))
    for result, (_, each) in zip(results, tables, strict=True):
        np.testing.assert_array_equal(np.float64(result), np.float64(each) + 1)


@pytest.mark.parametrize("resource", [False, True], ids=["dense", "resource"])
def test_values_survive_the_worker_and_the_cache(target, programs, resource):
    sizes = {"i8": LIMIT + 1, "bf16": LIMIT + 6, "f32": 2 << 20, "i64": LIMIT, "f64": LIMIT - 8}
    tables = [table(*each) for each in sizes.items()]
    source = lookups(tables, resource)
    for _ in range(2):
        check(ml.compile(source, target), tables)
    (program,) = programs
    inside = [each.tobytes() in program.code for _, each in tables]
    assert inside == [size < LIMIT for size in sizes.values()]
    assert all(address % 64 == 0 for address in program.constants.addresses().values())


def returning(table, element, size=None):
    type = f"tensor<2x{size or len(table) // 2}x{element}>"
    return f"""func.func @f() -> {type} {{
      %t = arith.constant dense_resource<t> : {type}
      return %t : {type}
    }}
    {{-# dialect_resources: {{ builtin: {{ t: "0x08000000{table.tobytes().hex()}" }} }} #-}}"""


@pytest.mark.parametrize("count", [6, LIMIT])
@pytest.mark.parametrize("element", ["i1", "complex<f32>", "complex<f64>"])
def test_a_resource_may_hold_booleans_or_complex_numbers(element, count):
    values = np.random.default_rng(0).integers(0, 2, (2, count))
    values = (values[0] + 2j * values[1]).astype(ELEMENTS[element].dtype)
    np.testing.assert_array_equal(ml.compile(returning(values, element))(), values.reshape(2, -1))


@pytest.mark.parametrize("element", ["f32", "i1", "complex<f32>"])
def test_a_resource_may_have_no_axes(element):
    value, tensor = np.array(3).astype(ELEMENTS[element].dtype), f"tensor<{element}>"
    source = f"""memref.global constant @a : memref<{element}> = dense_resource<t>
    ml_program.global private mutable @b(dense_resource<t> : {tensor}) : {tensor}
    func.func @f() -> (memref<{element}>, {tensor}, {tensor}) {{
      %a = memref.get_global @a : memref<{element}>
      %b = ml_program.global_load @b : {tensor}
      %c = arith.constant dense_resource<t> : {tensor}
      return %a, %b, %c : memref<{element}>, {tensor}, {tensor}
    }}
    {{-# dialect_resources: {{ builtin: {{ t: "0x08000000{value.tobytes().hex()}" }} }} #-}}"""
    np.testing.assert_array_equal(ml.compile(source)(), [value] * 3)


def test_a_resource_that_is_too_short_is_an_error():
    with pytest.raises(ml.CompileError, match="cannot translate"):
        ml.compile(returning(np.ones(6, bool), "i1", size=4))


def test_a_large_splat_is_still_whole():
    tables = [("f32", np.full(LIMIT, 3, np.float32)), table("f32", 4 * LIMIT)]
    check(ml.compile(lookups(tables, resource=False)), tables)


def test_aligned_bytecode_that_is_cut_off_is_an_error():
    with pytest.raises(ml.CompileError, match="cannot read the bytecode"):
        ml.compile(lookups([table("f32", LIMIT)], resource=True)[:-4])
