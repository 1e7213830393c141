"""Reads the numbers, structs and functions that `mublasltrt.h` declares."""

from __future__ import annotations

import re

from mublaslt_passes.target.runtime_sources import read_runtime_source

_SCALARS = {"int32_t": "i32", "mublasltrt_status": "i32", "int64_t": "i64", "double": "f64"}
_CODE = re.sub(r"/\*.*?\*/", "", read_runtime_source("include/mublasltrt.h"), flags=re.DOTALL)
_CALLBACKS = set(re.findall(r"typedef \w+ \*?\(\*(\w+)\)", _CODE))
_FUNCTIONS = {
    name: (result, parameters)
    for result, name, parameters in re.findall(
        r"\nMUBLASLTRT_API\s([^(]+)mublasltrt_(\w+)\(([^)]*)\)", _CODE
    )
}

NUMBERS = {
    name: int(number, 0) for name, number in re.findall(r"MUBLASLTRT_(\w+)(?: =)? (\d\w*)", _CODE)
}
"""Every enumerator and macro, without the prefix MUBLASLTRT_."""


def _kind(declaration: str) -> str:
    """One of "i32", "i64", "f64", "string" and "pointer"."""
    if declaration.strip().startswith("const char *"):
        return "string"
    first = declaration.split()[0]
    return "pointer" if "*" in declaration or first in _CALLBACKS else _SCALARS[first]


def prototype(name: str) -> tuple[list[str], str | None]:
    """The kinds of the parameters of `mublasltrt_NAME`, and that of its result if it has one."""
    result, parameters = _FUNCTIONS[name]
    kinds = [_kind(each) for each in parameters.split(",") if each != "void"]
    return kinds, None if result.strip() == "void" else _kind(result)


def fields(name: str) -> list[tuple[str, str, int | None]]:
    """The name, kind and, for an array, the length of each field of `mublasltrt_NAME`."""
    body = _CODE.partition(f"}} mublasltrt_{name};")[0].rpartition("{")[2]
    found = re.findall(r"([^;]+?)(\w+)(?:\[MUBLASLTRT_(\w+)\]|\)\([^;]*)?;", body)
    return [(field, _kind(of_type), NUMBERS.get(length)) for of_type, field, length in found]
