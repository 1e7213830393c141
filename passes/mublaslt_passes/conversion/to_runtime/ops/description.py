"""`mublaslt_module`: what a module tells the runtime once, when an instance is made."""

from __future__ import annotations

import struct
from collections.abc import Mapping

from mlir import ir

from mublaslt_passes.ir.discardable import CHECKS, KERNEL, KERNEL_PRELUDE, SOURCE
from mublaslt_passes.ir.traversal import symbol_name
from mublaslt_passes.target import abi
from mublaslt_passes.target.abi import MODULE, PTR
from mublaslt_passes.target.runtime_calls.support import INTERNAL_LINKAGE, Body, Support

_INSTANCE = "%instance"
_HOST_KERNEL = f"({PTR}, i64, i64) -> i32"


class Description:
    def __init__(self, support: Support) -> None:
        self.support = support
        self._body = Body(support)
        self._sites = 0
        self._kernels: dict[str, int] = {}
        self._sources: list[str] = []

    def add_matmul(self, location: str, attributes: Mapping[int, int | float]) -> int:
        body, site = self._body, self._sites
        self._sites += 1
        body.runtime("matmul_create", _INSTANCE, site, body.string(location))
        for attribute, value in attributes.items():
            if isinstance(value, float):
                bits = struct.pack(">d", value).hex().upper()
                real = body.value(f"llvm.mlir.constant(0x{bits} : f64) : f64")
                body.runtime("matmul_set_real", _INSTANCE, site, attribute, real)
            else:
                body.runtime("matmul_set", _INSTANCE, site, attribute, value)
        return site

    def add_kernel(self, function: ir.Operation) -> int:
        body, name, attributes = self._body, symbol_name(function), function.attributes
        if name in self._kernels:
            return self._kernels[name]
        self._kernels[name] = kernel = len(self._kernels)
        if SOURCE in attributes:
            self._sources.append(attributes[SOURCE].value)
            address = body.null()
        else:
            if KERNEL in attributes:
                # Another module in the program may have a kernel of this name.
                attributes["llvm.linkage"] = ir.Attribute.parse(INTERNAL_LINKAGE)
            symbol = f"@{ir.StringAttr.get(name)}"
            self.support.add(name, f"func.func private {symbol}{_HOST_KERNEL}")
            address = body.value(f"func.constant {symbol} : {_HOST_KERNEL}")
            address = body.value(
                f"builtin.unrealized_conversion_cast {address} : {_HOST_KERNEL} to {PTR}"
            )
        checks = attributes[CHECKS] if CHECKS in attributes else []  # noqa: SIM401
        messages = "".join(check.value.replace("\n", " ") + "\n" for check in checks)
        body.runtime(
            "kernel_create", _INSTANCE, kernel, body.string(name), address, body.string(messages)
        )
        return kernel

    def finish(self, target: str, flags: int) -> None:
        """Defines the descriptor, and `mublaslt_module` as a weak alias of it."""
        body, attributes = self._body, self.support.module.attributes
        if self._sources:
            prelude = attributes[KERNEL_PRELUDE].value if KERNEL_PRELUDE in attributes else ""
            body.runtime(
                "kernel_source", _INSTANCE, body.string("\n".join([prelude, *self._sources]))
            )
        body.do(f"llvm.return {body.constant(0, 'i32')} : i32")
        describe = self.support.unique("describe")
        self.support.add(
            describe, f"llvm.func internal @{describe}({_INSTANCE}: {PTR}) -> i32 {body.text()}"
        )
        self.support.add(abi.DESCRIPTOR_SYMBOL, self._descriptor(describe, target, flags))
        alias = Body(self.support)
        alias.do(f"llvm.return {alias.descriptor()} : {PTR}")
        self.support.add(
            abi.MODULE_SYMBOL,
            f"llvm.mlir.alias weak @{abi.MODULE_SYMBOL} : {MODULE} {alias.text()}",
        )

    def _descriptor(self, describe: str, target: str, flags: int) -> str:
        body = Body(self.support)
        fields = (
            body.constant(abi.ABI_VERSION, "i32"),
            body.constant(flags, "i32"),
            body.string(target) if target else body.null(),
            body.value(f"llvm.mlir.addressof @{describe} : {PTR}"),
        )
        value = body.value(f"llvm.mlir.poison : {MODULE}")
        for position, field in enumerate(fields):
            value = body.value(f"llvm.insertvalue {field}, {value}[{position}] : {MODULE}")
        body.do(f"llvm.return {value} : {MODULE}")
        head = f"llvm.mlir.global internal constant @{abi.DESCRIPTOR_SYMBOL}() : {MODULE}"
        return f"{head} {body.text()}"
