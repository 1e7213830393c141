"""Puts calls into the chains of `!gpu.async.token`s around them.

`--gpu-to-llvm` gives each chain a stream. A call has no token of its own: it is queued on that
stream, between the ops before and after it. In the source it has finished when the next op
starts, so the host waits for it before any op that the stream does not order after it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.interfaces import touches_no_memory
from mublaslt_passes.conversion.to_runtime.ops.arguments import function_around
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.traversal import (
    address_of,
    children,
    defining_op,
    describe_location,
    users,
    walk,
)

_TOKEN = "!gpu.async.token"
# Their regions run in order, on the thread that reaches them.
_SEQUENTIAL = {"scf.for", "scf.if", "scf.index_switch", "affine.for", "affine.if"}


@dataclass
class Schedule:
    streams: dict[ir.Operation, ir.Value] = field(default_factory=dict)
    """For each call, a token of the stream that it is queued on."""
    host_waits: dict[tuple[ir.Operation, ir.Value], None] = field(default_factory=dict)
    """Before each of these ops, the host has to wait for that stream."""
    forks: dict[tuple[ir.Operation, ir.Value], None] = field(default_factory=dict)
    """These `gpu.wait async`s would wait only for what that stream held before the calls."""


def schedule(calls: Sequence[ir.Operation]) -> Schedule:
    """Calls that no chain passes get one, which also joins the chains before and after them."""
    scheduler = _Scheduler(calls)
    for function in dict.fromkeys(map(function_around, calls)):
        scheduler.place_within(function, [])
    for call in calls:
        scheduler.follow(call)
    return scheduler.schedule


def _tokens(values: Iterable[ir.Value]) -> list[ir.Value]:
    return [value for value in values if value.type == ir.Type.parse(_TOKEN)]


def _is_host_wait(op: ir.Operation) -> bool:
    return op.name == "gpu.wait" and not len(op.results)


def _host_waits_in(op: ir.Operation) -> list[ir.Operation]:
    """Each destroys the streams that it waits for."""
    return list(filter(_is_host_wait, walk(op, {"gpu.wait"})))


def _is_queued(op: ir.Operation) -> bool:
    """Whether it is an op such as `gpu.memcpy async`, whose token has its dependency's stream."""
    is_async = op.name.startswith("gpu.") and op.name != "gpu.wait" and _tokens(op.results)
    return bool(is_async) and len(_tokens(op.operands)) == 1


def _is_stream(token: ir.Value) -> bool:
    """Upstream takes it for an event if it comes from elsewhere and a `gpu.wait` uses it."""
    op = defining_op(token)
    if op is not None and op.name.startswith("gpu."):
        return True
    source = op if op is not None else token.owner.owner.operation
    if source.name.startswith("async."):
        return False
    return source.name == "scf.for" or all(user.name != "gpu.wait" for user in users(token))


def _chain_start(token: ir.Value) -> ir.Value:
    while (op := defining_op(token)) is not None and _is_queued(op):
        [token] = _tokens(op.operands)
    return token


def _stream_of(token: ir.Value) -> ir.Value:
    """The first token of its stream. A loop that yields the stream that it got is seen through."""
    token = _chain_start(token)
    op = defining_op(token)
    loop = op if op is not None else token.owner.owner.operation
    if loop.name != "scf.for":
        return token
    body = loop.regions[0].blocks[0]
    carried = list(body.arguments)[1:]
    number = (carried if op is None else list(loop.results)).index(token)
    if _chain_start(body.operations[-1].operands[number]) != carried[number]:
        return token
    return _stream_of(list(loop.operands)[-len(carried) :][number])


def _is_inert(op: ir.Operation) -> bool:
    return not _tokens([*op.operands, *op.results]) and touches_no_memory(op)


class _Scheduler:
    def __init__(self, calls: Sequence[ir.Operation]) -> None:
        self.calls = set(calls)
        self.schedule = Schedule()
        self._holders: set[int] = set()
        for op in calls:
            while op is not None and not self._holds_call(op):
                self._holders.add(address_of(op))
                op = op.parent
        self._next: dict[ir.Operation, ir.Operation] = {}

    def _holds_call(self, op: ir.Operation) -> bool:
        return address_of(op) in self._holders

    def _steps(self, block: ir.Block) -> list[ir.Operation]:
        """Its last op, and those before it that are calls or do more than compute a value."""
        ops = [op.operation for op in block.operations]
        return [op for op in ops[:-1] if self._holds_call(op) or not _is_inert(op)] + ops[-1:]

    def _only_calls(self, op: ir.Operation) -> bool:
        if op in self.calls:
            return True
        inner = (each for each in children(op) if self._holds_call(each) or not _is_inert(each))
        return op.name in _SEQUENTIAL and self._holds_call(op) and all(map(self._only_calls, inner))

    def place_within(self, op: ir.Operation, in_flight: list[ir.Value]) -> None:
        for block in (block for region in op.regions for block in region.blocks):
            arguments = [token for token in _tokens(block.arguments) if _is_stream(token)]
            self._place(block, in_flight + arguments)

    def _place(self, block: ir.Block, in_flight: list[ir.Value]) -> None:
        """`in_flight` holds the tokens that nothing has depended on yet."""
        steps, position = self._steps(block), 0
        if steps and self._holds_call(steps[-1]):
            raise CompileError(
                f"{describe_location(steps[-1].location)}: stream=tokens needs a terminator "
                f"after {steps[-1].name}"
            )
        while position < len(steps):
            op = steps[position]
            if not in_flight and self._only_calls(op):
                in_flight, position = self._open_chain(steps, position)
                continue
            in_flight = [token for token in in_flight if token not in _tokens(op.operands)]
            if op in self.calls:
                self.schedule.streams[op] = _stream_of(_only(in_flight, op))
            elif self._holds_call(op):
                # The threads of a parallel op must not share a chain.
                self.place_within(op, in_flight if op.name in _SEQUENTIAL else [])
            ended = [_stream_of(x) for wait in _host_waits_in(op) for x in wait.operands]
            in_flight = [token for token in in_flight if _stream_of(token) not in ended]
            in_flight += filter(_is_stream, _tokens(op.results))
            position += 1

    def _open_chain(self, steps: list[ir.Operation], first: int) -> tuple[list[ir.Value], int]:
        """Changes the IR and `steps`; returns the new token, and where the calls now begin.

        `--gpu-async-region` ends a chain before any op that it does not know, and begins another
        after it. Those two become one.
        """
        before = steps[first - 1] if first else None
        if before is not None and _ends_one_stream(before):
            token, first = before.operands[0], first - 1
            steps.pop(first).erase()
        else:
            with ir.InsertionPoint(steps[first]), steps[first].location:
                token = builder.build("gpu.wait", ir.Type.parse(_TOKEN))
        end = first + len(list(itertools.takewhile(self._only_calls, steps[first:])))
        after = steps[end]
        if after.name == "gpu.wait" and len(after.results) and not len(after.operands):
            builder.replace(steps.pop(end), token)
        else:
            with ir.InsertionPoint(after), after.location:
                steps.insert(end, builder.do("gpu.wait", token).operation)
        return [token], first

    def _step_after(self, op: ir.Operation) -> ir.Operation:
        if op not in self._next:
            self._next.update(itertools.pairwise(self._steps(op.block)))
        return self._next[op]

    def follow(self, call: ir.Operation) -> None:
        """Goes on from `call` until an op takes over the duty to order what follows."""
        stream = self.schedule.streams[call]
        ordered, op = [stream], call
        while True:
            op = self._step_after(op)
            after = [_stream_of(token) for token in _tokens(op.operands)]
            is_ordered = any(token in ordered for token in after)
            if op in self.calls:
                if self.schedule.streams[op] in ordered:
                    return
            elif op.name == "func.return" and is_ordered:
                return
            elif op.name == "gpu.wait" and is_ordered and not _is_host_wait(op):
                if stream in after:
                    self.schedule.forks[op, stream] = None
                ordered.append(op.result)
                continue
            elif op == op.block.operations[-1].operation:
                if self._runs_on([stream], op.parent) and not _defines(op.parent, stream):
                    ordered, op = [stream], op.parent
                    continue
            elif self._runs_on(ordered, op):
                continue
            # Also before a host's `gpu.wait`, which upstream's folding may drop for lack of work.
            self.schedule.host_waits[op, stream] = None
            return

    def _runs_on(self, streams: list[ir.Value], op: ir.Operation) -> bool:
        """Whether all that `op` does is queued on these streams."""
        if op in self.calls:
            return self.schedule.streams[op] in streams
        if _is_queued(op):
            return _stream_of(*_tokens(op.operands)) in streams
        blocks = (block for region in op.regions for block in region.blocks)
        inner = (step for block in blocks for step in self._steps(block)[:-1])
        return op.name in _SEQUENTIAL and all(self._runs_on(streams, step) for step in inner)


def _ends_one_stream(op: ir.Operation) -> bool:
    return _is_host_wait(op) and len(op.operands) == 1 and _is_stream(op.operands[0])


def _defines(op: ir.Operation, value: ir.Value) -> bool:
    owner = defining_op(value) or value.owner.owner.operation
    return owner in walk(op, {owner.name})


def _only(in_flight: list[ir.Value], call: ir.Operation) -> ir.Value:
    streams = dict.fromkeys(map(_stream_of, in_flight))
    if len(streams) > 1:
        raise CompileError(
            f"{describe_location(call.location)}: {len(streams)} chains of tokens pass "
            f"{call.name}, so its stream is unclear; join them before it with gpu.wait async"
        )
    return in_flight[0]
