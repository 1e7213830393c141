"""Runs the passes for an opt tool. dialect/tools/PassBridge.cpp is the other end.

`list VERSION` describes the passes, in JSON. `run PASS KEY=VALUE...` takes a module as text and
returns it as bytecode, with what the pass had to say in the attribute `mublaslt.diagnostics`.
`run-nested PARENTS PASS KEY=VALUE...` takes a function, and returns a module that holds it.
`steps PASS KEY=VALUE...` lists the passes that one consists of, with their options, in JSON.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import io
import json
import os
import re
import shlex
import signal
import socket
import struct
import sys
from collections.abc import Callable, Sequence

from mlir import ir

from mublaslt_dialect import new_context
from mublaslt_dialect.context import parse_unverified
from mublaslt_dialect.errors import Error, explain
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.registry import PASSES

PROTOCOL_VERSION = "3"

_ONE_RELEASE = "the plugin and the Python packages must come from one release"
# A request starts with the sizes of its command and its data; a reply with whether it worked and
# its size.
_HEADER = struct.Struct("=QQ")
_LEADING_LOCATION = re.compile(r"((?:(?!: ).)+):(\d+):(\d+): ")


def describe_options(kind: type[ModulePass]) -> list[dict[str, str]]:
    """A pass's options as a command line spells them."""
    defaults = kind().options()
    return [
        {"name": name, "help": field.metadata["description"], "default": defaults[name]}
        for name, field in zip(defaults, dataclasses.fields(kind), strict=True)
    ]


def list_passes() -> str:
    """The reply to `list`, which the plugin has as a file."""
    return json.dumps([_describe(kind) for kind in PASSES.values()], indent=1) + "\n"


def serve(command: Sequence[str], data: bytes) -> bytes:
    """Carries out one command, or raises an `Error`."""
    match command:
        case ["list", version] if version == PROTOCOL_VERSION:
            return list_passes().encode()
        case ["run", name, *options] if name in PASSES:
            return _run(PASSES[name].from_options(shlex.join(options)), data)
        case ["run-nested", parents, name, *options] if name in PASSES:
            return _run(PASSES[name].from_options(shlex.join(options)), data, parents.split())
        case ["steps", name, *options] if name in PASSES:
            steps = PASSES[name].from_options(shlex.join(options)).steps()
            return json.dumps([{"name": x.name, "options": x.options()} for x in steps]).encode()
    raise Error(f"cannot serve {shlex.join(command)!r}: {_ONE_RELEASE}")


def answer(serving: Callable[[], bytes]) -> tuple[bool, bytes]:
    """Whether `serving` worked, and its reply or else the reason. Nothing may reach C++."""
    try:
        return True, serving()
    except Exception as error:
        return False, explain(error).encode(errors="backslashreplace")


def main() -> None:
    """The plugin's child process. It serves the socket that is its standard input, to its end."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if sys.argv[1:] != [PROTOCOL_VERSION]:
        sys.exit(f"error: {_ONE_RELEASE}")
    plugin = socket.socket(fileno=0)
    requests = plugin.makefile("rb")
    worked, content = True, b""
    while True:
        plugin.sendall(_HEADER.pack(worked, len(content)) + content)
        if len(header := requests.read(_HEADER.size)) < _HEADER.size:
            # The tool is waiting, and tearing MLIR down is slow.
            sys.stderr.flush()
            os._exit(0)
        words, data = map(requests.read, _HEADER.unpack(header))
        worked, content = answer(functools.partial(serve, os.fsdecode(words).split("\0"), data))


def _describe(kind: type[ModulePass]) -> dict[str, object]:
    summary = (inspect.getdoc(kind) or "").partition("\n\n")[0]
    return {
        "name": kind.name,
        "help": " ".join(summary.split()),
        "nests": kind.nests,
        "options": describe_options(kind),
    }


def _run(module_pass: ModulePass, text: bytes, parents: list[str] | None = None) -> bytes:
    with new_context() as context:
        context.allow_unregistered_dialects = True
        if parents is None:
            module = ir.Module.parse(text)
            subject = module.operation
        else:
            module = ir.Module.create(ir.Location.unknown())
            subject = _parse_within(module, parents, text)
        location = subject.location
        records: list[ir.Attribute] = []

        def record(diagnostic: ir.Diagnostic) -> bool:
            records.append(_from_diagnostic(diagnostic))
            return True

        with context.attach_diagnostic_handler(record):
            try:
                module_pass(subject)
                if parents is not None:
                    _unwrap(module, subject)
            except Exception as error:
                records.append(_from_error(error, location))
                # What the pass left may not even be printable.
                module = ir.Module.create(location)
        module.operation.attributes["mublaslt.diagnostics"] = ir.ArrayAttr.get(records)
        reply = io.BytesIO()
        module.operation.write_bytecode(reply)
        return reply.getvalue()


def _parse_within(module: ir.Module, parents: list[str], text: bytes) -> ir.Operation:
    """The op, inside empty ones of those names. The symbols that it uses are absent."""
    holder = module.operation
    for name in parents:
        place = ir.InsertionPoint(holder.regions[0].blocks[0])
        holder = ir.Operation.create(name, regions=1, loc=holder.location, ip=place).operation
        holder.regions[0].blocks.append()
    return parse_unverified(text, holder)


def _unwrap(module: ir.Module, op: ir.Operation) -> None:
    """Takes away the ops around `op`, which are not whole enough to be written."""
    outermost = module.body.operations[0].operation
    if outermost != op:
        module.body.append(op)
        outermost.erase()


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
