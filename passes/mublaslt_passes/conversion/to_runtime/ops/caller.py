"""Gives each call of the runtime its stream and device, and a place for its failure."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.conversion.to_runtime.ops import tokens
from mublaslt_passes.conversion.to_runtime.ops.arguments import function_around, provide
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.discardable import DEVICE, STATUS, STREAM
from mublaslt_passes.ir.traversal import address_of
from mublaslt_passes.target import abi
from mublaslt_passes.target.abi import PTR
from mublaslt_passes.target.runtime_calls.support import Body, Builder, Support

_TYPES = {STREAM: PTR, DEVICE: "i32", STATUS: "memref<i32>"}


@dataclass(frozen=True)
class Placement:
    """The options of these names."""

    stream: str = ""
    device: str = ""
    status: bool = False

    def __post_init__(self) -> None:
        if self.stream not in ("", "argument", "tokens"):
            raise CompileError(f"stream is {self.stream!r}, but must be argument or tokens")
        if not re.fullmatch(r"|argument|current|[0-9]{1,9}", self.device):
            raise CompileError(
                f"device is {self.device!r}, but must be a device's number, argument or current"
            )

    @property
    def marks(self) -> list[str]:
        """Of the arguments that a function needs, in their order."""
        needed = (self.stream == "argument", self.device == "argument", self.status)
        return [mark for mark, is_needed in zip(_TYPES, needed, strict=True) if is_needed]

    @property
    def device_number(self) -> int:
        if self.device.isdigit():
            return int(self.device)
        return abi.CURRENT_DEVICE if self.device or self.stream else 0


class Caller:
    """Making one prepares the functions around `ops`, which must be on memrefs."""

    def __init__(self, support: Support, ops: list[ir.Operation], placement: Placement) -> None:
        self._support, self._placement = support, placement
        self._arguments = {
            mark: provide(support.module, ops, mark, ir.Type.parse(_TYPES[mark]))
            for mark in placement.marks
        }
        self._tokens: dict[int, ir.Value] = {}
        if placement.stream == "tokens":
            self._join_chains(ops)

    def call(
        self,
        op: ir.Operation,
        stem: str,
        operands: Sequence[ir.Value | int],
        results: Sequence[ir.Type],
        write: Builder,
        *,
        key: Hashable = None,
        fallible: bool = True,
    ) -> list[ir.Value]:
        """As `Support.call`, for the call that replaces `op`."""
        if self._placement == Placement():
            return self._support.call(stem, operands, results, write, key=key, fallible=fallible)
        given = self._given(op, self._tokens.get(address_of(op)))
        placed = self._placed(write, list(given), waits=not self._placement.stream)
        operands = [*operands, *given.values()]
        return self._support.plain_call(stem, operands, results, placed, key=key, fallible=False)

    def _given(self, op: ir.Operation, token: ir.Value | None) -> dict[str, ir.Value]:
        given = {
            mark: values[address_of(function_around(op))]
            for mark, values in self._arguments.items()
        }
        return given if token is None else {STREAM: _as_stream(token), **given}

    def _placed(self, write: Builder, marks: list[str], waits: bool) -> Builder:
        """`write`, in a function whose last parameters are those of `marks`."""

        def placed(body: Body, names: list[str]) -> Sequence[str] | None:
            own = len(names) - len(marks)
            given = dict(zip(marks, names[own:], strict=True))
            cell = f"{given[STATUS]}[] : {_TYPES[STATUS]}" if STATUS in given else None
            body.call = body.runtime(
                "call_begin",
                body.descriptor(),
                given.get(DEVICE, self._placement.device_number),
                given.get(STREAM) or body.null(),
                body.value(f"memref.load {cell}") if cell else 0,
            )
            returned = write(body, names[:own])
            flags = abi.call_flags(waits, prints_failure=cell is None)
            status = body.runtime("call_end", body.call, flags)
            if cell:
                body.do(f"memref.store {status}, {cell}")
            return returned

        return placed

    def _join_chains(self, ops: list[ir.Operation]) -> None:
        schedule = tokens.schedule(ops)
        self._tokens = {address_of(op): token for op, token in schedule.streams.items()}
        for op, token in schedule.host_waits:
            with ir.InsertionPoint(op), op.location:
                given = self._given(op, token)
                wait = self._placed(lambda *_: None, list(given), waits=True)
                self._support.plain_call("wait", list(given.values()), [], wait, fallible=False)
        for fork, token in schedule.forks:
            with ir.InsertionPoint.after(fork), fork.location:
                streams = [_as_stream(token), _as_stream(fork.result)]
                self._support.plain_call("order", streams, [], _order_streams, fallible=False)


def _as_stream(token: ir.Value) -> ir.Value:
    """`--gpu-to-llvm` turns a token into its stream."""
    return builder.build("builtin.unrealized_conversion_cast", ir.Type.parse(PTR), token)


def _order_streams(body: Body, streams: list[str]) -> None:
    """Makes the second wait for the first, by the functions that `--gpu-to-llvm` uses."""

    def call(name: str, *arguments: str, result: str = "") -> str:
        signature = f"({', '.join([PTR] * len(arguments))}) -> {result or '()'}"
        body.support.add(name, f"llvm.func @{name}{signature}")
        text = f"llvm.call @{name}({', '.join(arguments)}) : {signature}"
        if result:
            return body.value(text)
        body.do(text)
        return ""

    event = call("mgpuEventCreate", result=PTR)
    call("mgpuEventRecord", event, streams[0])
    call("mgpuStreamWaitEvent", streams[1], event)
    call("mgpuEventDestroy", event)
