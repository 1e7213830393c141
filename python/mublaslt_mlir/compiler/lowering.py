"""Chooses the entry, and runs the pipeline on it."""

from __future__ import annotations

from dataclasses import replace

from mlir import ir

from mublaslt_dialect import new_context
from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.compiler.dump import run_and_dump
from mublaslt_mlir.compiler.options import Options, dump_folder
from mublaslt_mlir.compiler.parser import parse
from mublaslt_mlir.compiler.resources import respell_as_bytes, spell_out_scalars
from mublaslt_mlir.compiler.source import Source
from mublaslt_mlir.execution.program import Program
from mublaslt_mlir.value_types import ELEMENT_TYPES, Signature, ValueType
from mublaslt_passes.ir.discardable import FROZEN
from mublaslt_passes.ir.functions import argument_attributes, is_public, program_functions
from mublaslt_passes.ir.traversal import symbol_name
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.target import abi
from mublaslt_passes.target.signature import entry_signature


def lower(source: Source, options: Options) -> tuple[ir.Operation, Program]:
    """The module in the LLVM dialect, and its program, which has no code yet."""
    module = parse(source, new_context())
    with module.context, module.location:
        entry = _choose_entry(module, options.entry)
        types = entry_signature(entry, options.in_place)
        arguments, results = (tuple(map(_value_type, t)) for t in (types.arguments, types.results))
        signature = Signature(symbol_name(entry), arguments, results)
        # The passes also trust the source's own marks, so a call must treat those arguments alike.
        marked = {index for index, each in enumerate(argument_attributes(entry)) if FROZEN in each}
        frozen = tuple(sorted({*options.frozen, *marked}))
        pipeline = Pipeline(
            target=options.target,
            numerics=options.numerics,
            emulation=options.emulation,
            profile=options.profile,
            frozen=",".join(map(str, frozen)),
            in_place=",".join(map(str, options.in_place)),
            require=options.require,
            entry=signature.name,
            vector_bits=512
            if "+avx512f" in options.cpu_features or options.cpu == "x86-64-v4"
            else 256,
        )
        spell_out_scalars(module)
        if folder := dump_folder():
            report = run_and_dump(pipeline, module, source, options, folder)
        else:
            report = pipeline.run(module)
        respell_as_bytes(module)
    program = Program(options.target, signature, frozen, report, b"")
    return module, replace(program, in_place=types.in_place, warnings=types.warnings)


def _choose_entry(module: ir.Operation, name: str | None) -> ir.Operation:
    functions = {symbol_name(function): function for function in program_functions(module)}
    if not functions:
        raise CompileError("the source holds no func.func with a body")
    if name is not None:
        chosen = functions.get(name) or functions.get(name.removeprefix("@"))
        if chosen is None:
            raise CompileError(f"there is no function {name!r}, only: {', '.join(functions)}")
        return chosen
    public = [name for name, function in functions.items() if is_public(function)]
    if len(public) != 1:
        raise CompileError(
            f"the source has {len(public)} public functions, "
            f"so the entry must be named; it can be: {', '.join(public or functions)}"
        )
    return functions[public[0]]


def _value_type(of_type: ir.Type) -> ValueType:
    if not isinstance(of_type, ir.RankedTensorType | ir.MemRefType):
        return ValueType(ELEMENT_TYPES[abi.TYPE_CODES[str(of_type)]], is_scalar=True)
    shape = tuple(None if size < 0 else size for size in of_type.shape)
    return ValueType(ELEMENT_TYPES[abi.TYPE_CODES[str(of_type.element_type)]], shape)
