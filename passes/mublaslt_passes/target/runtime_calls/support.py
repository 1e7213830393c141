"""The small functions and strings that compiled code is supported by.

Each op becomes one call of a support function, which fills in the runtime's structures. Ops of
the same types share one, so the code grows slowly with the program. The functions are written as
text and parsed together, which is much faster than building them op by op.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Hashable, Sequence

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.discardable import FALLIBLE, SUPPORT
from mublaslt_passes.ir.traversal import children, symbol_name, symbols_of, unused_symbol
from mublaslt_passes.target import abi
from mublaslt_passes.target.abi import PTR

_DECLARATION = f"llvm.mlir.global external constant @{abi.DESCRIPTOR_SYMBOL}() : {abi.MODULE}"
INTERNAL_LINKAGE = "#llvm.linkage<internal>"
# For code that only moves a few words between calls. Optimizing it would be most of a compile.
UNOPTIMIZED = '["noinline", "optnone"]'


class Body:
    """The text of one function, written line by line. Values are their names."""

    def __init__(self, support: Support) -> None:
        self.support = support
        self.lines: list[str] = []
        self.call = "%call"
        self._constants: dict[tuple[int, str], str] = {}

    def do(self, text: str) -> None:
        self.lines.append(text)

    def value(self, text: str, results: int = 1) -> str:
        name = f"%v{len(self.lines)}"
        self.do(f"{name}:{results} = {text}" if results > 1 else f"{name} = {text}")
        return name

    def text(self) -> str:
        constants = (
            f"{name} = llvm.mlir.constant({number} : {of_type}) : {of_type}"
            for (number, of_type), name in self._constants.items()
        )
        return "\n".join(["{", *constants, *self.lines, "}"])

    def constant(self, number: int, of_type: str = "i64") -> str:
        return self._constants.setdefault((int(number), of_type), f"%c{len(self._constants)}")

    def i64(self, number: int | str) -> str:
        return self.constant(number) if isinstance(number, int) else number

    def from_index(self, name: str) -> str:
        return self.value(f"arith.index_cast {name} : index to i64")

    def string(self, text: str) -> str:
        return self.value(f"llvm.mlir.addressof @{self.support.string(text)} : {PTR}")

    def descriptor(self) -> str:
        return self.value(f"llvm.mlir.addressof @{abi.DESCRIPTOR_SYMBOL} : {PTR}")

    def null(self) -> str:
        return self.value(f"llvm.mlir.zero : {PTR}")

    def slots(self, element: str, count: int = 1) -> str:
        return self.value(f"llvm.alloca {self.constant(count)} x {element} : (i64) -> {PTR}")

    def runtime(self, name: str, *arguments: str | int) -> str:
        """Calls `mublasltrt_<name>`. Numbers become constants of the parameter's type."""
        parameters, result = abi.function_type(name)
        values = [
            self.constant(argument, parameter) if isinstance(argument, int) else argument
            for argument, parameter in zip(arguments, parameters, strict=True)
        ]
        text = f"func.call @{self.support.declare(name)}({', '.join(values)})"
        text += f" : ({', '.join(parameters)}) -> {result or '()'}"
        if result is not None:
            return self.value(text)
        self.do(text)
        return ""

    def fail_unless(self, condition: str, message: str) -> None:
        self.do(f"scf.if {condition} {{")
        self.do("} else {")
        self.runtime("call_fail", self.call, self.string(message))
        self.do("}")


Builder = Callable[[Body, list[str]], Sequence[str] | None]


class Support:
    """Collects what one pass needs, and adds it to the module when its `with` block ends."""

    def __init__(self, module: ir.Operation) -> None:
        self.module = module
        symbols = symbols_of(module)
        self._taken = set(symbols)
        self._names: dict[Hashable, str] = {}
        self._texts: dict[str, str] = {}
        for name in (abi.MODULE_SYMBOL, abi.DESCRIPTOR_SYMBOL):
            if name in symbols and not symbols[name].name.startswith("llvm.mlir."):
                raise CompileError(f"the name @{name} is reserved for the runtime")

    def __enter__(self) -> Support:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure or not self._texts:
            return
        self._texts.setdefault(abi.DESCRIPTOR_SYMBOL, _DECLARATION)
        parsed = ir.Module.parse("\n".join(self._texts.values()))
        present = symbols_of(self.module)
        for op in children(parsed.operation):
            if symbol_name(op) not in present:
                self.module.regions[0].blocks[0].append(op)

    def add(self, symbol: str, text: str) -> None:
        """If the module has the symbol already, the text serves only to verify what uses it."""
        self._texts[symbol] = text

    def unique(self, stem: str) -> str:
        return unused_symbol(f"mublaslt_{stem}", len(self._names), self._taken)

    def declare(self, name: str) -> str:
        symbol = f"mublasltrt_{name}"
        parameters, result = abi.function_type(name)
        signature = f"({', '.join(parameters)}) -> {result or '()'}"
        self.add(symbol, f"func.func private @{symbol}{signature}")
        return symbol

    def string(self, text: str) -> str:
        """It is named after its contents, so that all passes share it."""
        literal = str(ir.StringAttr.get(text.replace("\0", " ") + "\0"))
        name = f"mublaslt_text_{int(hashlib.sha256(literal.encode()).hexdigest()[:16], 16)}"
        self.add(name, f"llvm.mlir.global private constant @{name}({literal})")
        return name

    def call(
        self,
        stem: str,
        operands: Sequence[ir.Value | int],
        results: Sequence[ir.Type],
        write: Builder,
        *,
        key: Hashable = None,
        fallible: bool = True,
    ) -> list[ir.Value]:
        """Builds a call of the function that `write` writes, at the current insertion point.

        Calls with the same stem, types and `key` share one function. `write` gets the names of
        the parameters and returns those of the results. A number is passed as an i32.
        """

        def within_call(body: Body, names: list[str]) -> Sequence[str] | None:
            body.call = body.runtime("call_enter", body.descriptor())
            returned = write(body, names)
            body.runtime("call_leave", body.call)
            return returned

        return self.plain_call(stem, operands, results, within_call, key=key, fallible=fallible)

    def plain_call(
        self,
        stem: str,
        operands: Sequence[ir.Value | int],
        results: Sequence[ir.Type],
        write: Builder,
        *,
        key: Hashable = None,
        fallible: bool = True,
    ) -> list[ir.Value]:
        """As `call`, but `write` has to begin and end the runtime's call itself."""
        i32 = ir.IntegerType.get_signless(32)
        values = [builder.constant(x, i32) if isinstance(x, int) else x for x in operands]
        parameters = tuple(value.type for value in values)
        identity = (stem, parameters, tuple(results), key)
        if identity not in self._names:
            self._names[identity] = name = self.unique(stem)
            self._define(name, parameters, results, write)
        marks = {FALLIBLE: True} if fallible else {}
        return builder.call(self._names[identity], results, *values, **marks)

    def _define(
        self, name: str, parameters: Sequence[ir.Type], results: Sequence[ir.Type], write: Builder
    ) -> None:
        body = Body(self)
        names = [f"%p{index}" for index in range(len(parameters))]
        returned = write(body, names) or []
        result_types = ", ".join(map(str, results))
        body.do(f"return {', '.join(returned)} : {result_types}" if results else "return")
        signature = ", ".join(f"{n}: {t}" for n, t in zip(names, parameters, strict=True))
        self.add(
            name,
            f"func.func private @{name}({signature}) -> ({result_types}) attributes {{"
            f"{SUPPORT}, llvm.linkage = {INTERNAL_LINKAGE}, "
            f"passthrough = {UNOPTIMIZED}}} {body.text()}",
        )
