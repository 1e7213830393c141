"""The kernel functions of a module. Equal kernels share one."""

from __future__ import annotations

from collections.abc import Sequence

from mlir import ir

from mublaslt_passes.ir.discardable import CHECKS, KERNEL, KERNEL_PRELUDE, SOURCE
from mublaslt_passes.ir.traversal import symbols_of, unused_symbol
from mublaslt_passes.kernels.attention.generating.problem import Attention, Plan
from mublaslt_passes.kernels.device.attention import emit_device_attention, plan_device, sources_for
from mublaslt_passes.kernels.device.emitter import emit_device
from mublaslt_passes.kernels.device.prelude import PRELUDE
from mublaslt_passes.kernels.device.products import PRODUCTS_SOURCE, emit_device_products
from mublaslt_passes.kernels.device.products_matrix_units import (
    MATRIX_UNITS_SOURCE,
    emit_matrix_products,
)
from mublaslt_passes.kernels.host.attention import emit_host_attention, plan_host
from mublaslt_passes.kernels.host.emitter import emit_host
from mublaslt_passes.kernels.host.products import emit_host_products
from mublaslt_passes.kernels.kernel import Kernel
from mublaslt_passes.kernels.products.problem import Products
from mublaslt_passes.kernels.writer import Code
from mublaslt_passes.target.few_rows import MATRIX_STEPS

_HOST_SIGNATURE = "(%words: !llvm.ptr, %begin: i64, %end: i64) -> i32"


class Library:
    def __init__(self, module: ir.Operation, on_device: bool, strict: bool) -> None:
        self._module = module
        self.on_device = on_device
        self._strict = strict
        self._taken = set(symbols_of(module))
        self._functions: dict[object, tuple[str, Code]] = {}

    def function_for(self, kernel: Kernel) -> tuple[str, Code]:
        if kernel not in self._functions:
            name = unused_symbol(_describe(kernel), len(self._functions), self._taken)
            code = emit_device(kernel, name, self._strict) if self.on_device else emit_host(kernel)
            self._add(name, code)
            self._functions[kernel] = name, code
        return self._functions[kernel]

    def plan_attention(self, attention: Attention, step: str | None) -> Plan:
        return (plan_device if self.on_device else plan_host)(attention, step)

    def attention_for(self, attention: Attention, plan: Plan) -> tuple[str, Code]:
        if (attention, plan) not in self._functions:
            name = unused_symbol("kernel_attention", len(self._functions), self._taken)
            if self.on_device:
                code = emit_device_attention(attention, plan, name)
            else:
                code = emit_host_attention(attention, plan)
            self._add(name, code, sources_for(plan) if self.on_device else ())
            self._functions[attention, plan] = name, code
        return self._functions[attention, plan]

    def products_for(self, products: Products, step: str) -> tuple[str, Code]:
        if (products, step) not in self._functions:
            name = unused_symbol("kernel_product", len(self._functions), self._taken)
            sources = [PRODUCTS_SOURCE]
            if step in MATRIX_STEPS:
                code = emit_matrix_products(products, MATRIX_STEPS[step], name, self._strict)
                sources.append(MATRIX_UNITS_SOURCE)
            elif self.on_device:
                code = emit_device_products(products, name, self._strict)
            else:
                code = emit_host_products(products, step)
            self._add(name, code, sources)
            self._functions[products, step] = name, code
        return self._functions[products, step]

    def _add(self, name: str, code: Code, sources: Sequence[str] = ()) -> None:
        signature, body = ("()", "") if self.on_device else (_HOST_SIGNATURE, f"{{\n{code.text}}}")
        text = f"func.func private @{name}{signature} attributes {{{KERNEL}}} {body}"
        function = ir.Operation.parse(text, source_name=name).operation
        # The program's own words go in as attributes, and are never parsed.
        if code.checks:
            messages = [ir.StringAttr.get(message) for message in code.checks]
            function.attributes[CHECKS] = ir.ArrayAttr.get(messages)
        if self.on_device:
            function.attributes[SOURCE] = ir.StringAttr.get(code.text)
            attributes = self._module.attributes
            prelude = (
                ir.StringAttr(attributes[KERNEL_PRELUDE]).value
                if KERNEL_PRELUDE in attributes
                else ""
            )
            if missing := [each for each in (PRELUDE, *sources) if each not in prelude]:
                attributes[KERNEL_PRELUDE] = ir.StringAttr.get("".join([prelude, *missing]))
        self._module.regions[0].blocks[0].append(function)


def _describe(kernel: Kernel) -> str:
    """A name for profiles, from the kind of loop and the functions that it calls."""
    if kernel.folds:
        kind = "fold"
    elif kernel.by_rows:
        kind = "rows"
    else:
        kind = "transpose" if kernel.transposes else "map"
    functions = dict.fromkeys(n.attr for n in kernel.nodes if n.op == "call" and n.attr != "absf")
    return "_".join(["kernel", kind, *list(functions)[:3]])
