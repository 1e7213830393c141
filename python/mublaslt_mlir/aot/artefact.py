"""An object file that exports names of its own, and checks at load what it relies on."""

from __future__ import annotations

import json
import platform
from dataclasses import dataclass, replace
from pathlib import Path

from mlir import ir
from mlir.dialects import llvm as dialect

from mublaslt_mlir.compiler.codegen import emit_object
from mublaslt_mlir.compiler.lowering import lower
from mublaslt_mlir.compiler.options import Options
from mublaslt_mlir.compiler.source import Source
from mublaslt_mlir.execution import llvm
from mublaslt_mlir.execution.program import Program
from mublaslt_passes.ir.discardable import CAPABILITIES
from mublaslt_passes.ir.traversal import children, symbols_of, verify, walk
from mublaslt_passes.target import abi

_X86_LEVELS = {
    "x86-64": (),
    "x86-64-v2": ("sse4.2", "popcnt"),
    "x86-64-v3": ("avx2", "bmi2", "fma"),
    "x86-64-v4": ("avx512bw", "avx512cd", "avx512dq", "avx512vl"),
}
CPUS: dict[str, tuple[str, ...]] = (
    _X86_LEVELS if platform.machine() == "x86_64" else {"generic": ()}
)
"""The levels that the runtime can check, from the lowest, with the features that show each."""

_REQUIRE = "mublasltrt_require"


@dataclass(frozen=True)
class Artefact:
    name: str
    """It exports `NAME_module` and `NAME_entry`."""
    program: Program
    requirements: dict[str, str]
    capabilities: tuple[str, ...]


def native_cpu() -> str:
    features = llvm.host_cpu()[1].split(",")
    return [name for name, needs in CPUS.items() if all(f"+{n}" in features for n in needs)][-1]


def build_artefact(source: Source, options: Options, cpu: str, name: str) -> Artefact:
    module, program = lower(source, replace(options, cpu=cpu, cpu_features=""))
    requirements = {"cpu": cpu} | _probed_on(options.profile)
    with module.context, module.location:
        attributes = {key: module.attributes[key] for key in module.attributes}
        capabilities = tuple(each.value for each in attributes.get(CAPABILITIES, ()))
        _check_at_load(module, requirements)
        # A name of its own needs no weak alias, and two models of one name must not link.
        symbols = symbols_of(module)
        symbols[abi.MODULE_SYMBOL].erase()
        external = ir.Attribute.parse("#llvm.linkage<external>")
        symbols[abi.DESCRIPTOR_SYMBOL].attributes["linkage"] = external
        _rename(module, abi.DESCRIPTOR_SYMBOL, f"{name}_module")
        _rename(module, abi.ENTRY_PREFIX + program.signature.name, f"{name}_entry")
        verify(module, "the lowered module is invalid")
    program = replace(program, code=emit_object(module, cpu, features=""))
    return Artefact(name, program, requirements, capabilities)


def _probed_on(profile: str) -> dict[str, str]:
    """Only the probe can tell what another device or library does, and it needs Python."""
    notes = json.loads(Path(profile).read_bytes()).get("notes") if profile else None
    known = notes if isinstance(notes, dict) else {}
    return {key: str(known[key]) for key in ("device", "library_version") if known.get(key)}


def _check_at_load(module: ir.Operation, requirements: dict[str, str]) -> None:
    symbols = ir.SymbolTable(module)
    addresses = walk(symbols[abi.DESCRIPTOR_SYMBOL].operation, {"llvm.mlir.addressof"})
    fields = [symbols[op.attributes["global_name"].value].operation for op in addresses]
    [describe] = [op for op in fields if op.name == "llvm.func"]
    # It runs before the CPU is known to have more than the lowest level.
    describe.attributes["target_cpu"] = ir.StringAttr.get(next(iter(CPUS)))

    block = describe.regions[0].blocks[0]
    add = module.regions[0].blocks[0].append
    add(ir.Operation.parse(f"llvm.func @{_REQUIRE}({abi.PTR}, {abi.PTR}, {abi.PTR})"))

    def string(symbol: str, text: str) -> ir.Value:
        contents = ir.StringAttr.get(text + "\0")
        add(ir.Operation.parse(f"llvm.mlir.global private constant @{symbol}({contents})"))
        return dialect.AddressOfOp(ir.Type.parse(abi.PTR), symbol).result

    with ir.InsertionPoint.at_block_begin(block):
        for name, value in requirements.items():
            texts = string(f"{_REQUIRE}.{name}", name), string(f"{_REQUIRE}.{name}.value", value)
            dialect.CallOp(None, [block.arguments[0], *texts], [], [], callee=_REQUIRE)


def _rename(module: ir.Operation, old: str, new: str) -> None:
    symbols = ir.SymbolTable(module)
    if new in symbols:
        _rename(module, new, f"{new}.internal")
    for user in children(module):
        ir.SymbolTable.replace_all_symbol_uses(old, new, user)
    ir.SymbolTable.set_symbol_name(symbols[old], new)
