"""Runs the passes for an opt tool. dialect/tools/PassBridge.cpp is the other end.

`list VERSION` describes the passes, in JSON. `run PASS KEY=VALUE...` takes a module as text and
returns it as bytecode, with what the pass had to say in the attribute `mublaslt.diagnostics`.
`steps PASS KEY=VALUE...` lists the passes that one consists of, with their options, in JSON.
"""

from __future__ import annotations

import dataclasses
import inspect
import io
import json
import re
import shlex
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from mlir import ir

from mublaslt_dialect import new_context
from mublaslt_dialect.errors import Error, explain
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.registry import PASSES

PROTOCOL_VERSION = "2"

_LEADING_LOCATION = re.compile(r"((?:(?!: ).)+):(\d+):(\d+): ")


def describe_options(kind: type[ModulePass]) -> list[dict[str, str]]:
    """A pass's options as a command line spells them."""
    defaults = kind().options()
    return [
        {"name": name, "help": field.metadata["description"], "default": defaults[name]}
        for name, field in zip(defaults, dataclasses.fields(kind), strict=True)
    ]


def serve(command: Sequence[str], data: bytes) -> bytes:
    """Carries out one command, or raises an `Error`."""
    match command:
        case ["list", version] if version == PROTOCOL_VERSION:
            return json.dumps([_describe(kind) for kind in PASSES.values()]).encode()
        case ["run", name, *options] if name in PASSES:
            return _run(PASSES[name].from_options(shlex.join(options)), data)
        case ["steps", name, *options] if name in PASSES:
            steps = PASSES[name].from_options(shlex.join(options)).steps()
            return json.dumps([{"name": x.name, "options": x.options()} for x in steps]).encode()
    raise Error(
        f"cannot serve {shlex.join(command)!r}: "
        "the plugin and the Python packages must come from one release"
    )


def answer(serving: Callable[[], bytes]) -> tuple[bool, bytes]:
    """Whether `serving` worked, and its reply or else the reason. Nothing may reach C++."""
    try:
        return True, serving()
    except Exception as error:
        return False, explain(error).encode(errors="backslashreplace")


def main() -> None:
    """The plugin's child process. Its arguments are a data file, a reply file and a command."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    data, reply, *command = sys.argv[1:]
    worked, content = answer(lambda: serve(command, Path(data).read_bytes()))
    try:
        Path(reply).write_bytes(content)
    except OSError as error:
        sys.exit(f"error: cannot write {reply}: {error.strerror}")
    sys.exit(0 if worked else 1)


def _describe(kind: type[ModulePass]) -> dict[str, object]:
    summary = (inspect.getdoc(kind) or "").partition("\n\n")[0]
    return {"name": kind.name, "help": " ".join(summary.split()), "options": describe_options(kind)}


def _run(module_pass: ModulePass, text: bytes) -> bytes:
    with new_context() as context:
        context.allow_unregistered_dialects = True
        module = ir.Module.parse(text)
        location = module.operation.location
        records: list[ir.Attribute] = []

        def record(diagnostic: ir.Diagnostic) -> bool:
            records.append(_from_diagnostic(diagnostic))
            return True

        with context.attach_diagnostic_handler(record):
            try:
                module_pass(module.operation)
            except Exception as error:
                records.append(_from_error(error, location))
                # What the pass left may not even be printable.
                module = ir.Module.create(location)
        module.operation.attributes["mublaslt.diagnostics"] = ir.ArrayAttr.get(records)
        reply = io.BytesIO()
        module.operation.write_bytecode(reply)
        return reply.getvalue()


def _from_diagnostic(diagnostic: ir.Diagnostic) -> ir.Attribute:
    notes = [_from_diagnostic(note) for note in diagnostic.notes]
    return _record(diagnostic.severity.name.lower(), diagnostic.location, diagnostic.message, notes)


def _from_error(error: Exception, location: ir.Location) -> ir.Attribute:
    """An error that starts with `file:line:column: ` is reported there."""
    message = explain(error)
    if found := _LEADING_LOCATION.match(message):
        location = ir.Location.file(found[1], int(found[2]), int(found[3]))
        message = message[found.end() :]
    return _record("error", location, message, [])


def _record(
    severity: str, location: ir.Location, message: str, notes: list[ir.Attribute]
) -> ir.Attribute:
    return ir.DictAttr.get(
        {
            "severity": ir.StringAttr.get(severity),
            "location": location.attr,
            "message": ir.StringAttr.get(message.encode(errors="backslashreplace")),
            "notes": ir.ArrayAttr.get(notes),
        }
    )
