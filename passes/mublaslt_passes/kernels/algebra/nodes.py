"""The nodes of scalar expressions. Equal expressions are one object, so `is` compares them.

Types are i1, i8, i16, i32, i64, f32 and f64. Most operations are named as in `arith`. The others:

    const                             attr: the integer, or the bits of the value as an f64
    variable(extent)                  a loop's counter; attr: (its flag, a number)
    size, stride, scalar              a value of the enclosing function; a size is never negative
    word                              a kernel's parameter; attr: (position, whether it is a size)
    polynomial, quotient, negative    index arithmetic: see `indices`
    read(guard, *indices)             an element of a tensor; attr: (tensor, part)
    load(buffer, offset, guard)       memory, which is not touched where the guard is false
    check(failed)                     fails the call; attr: the message
    after(*checks, value)             the value, once the checks are made
    masked(guard, value)              a store's value, which is not stored where the guard is false
    reduce(term)                      the term combined over a row; attr: the combining operation,
                                      or `larger`, a maximum that skips NaN and takes either zero
    fold(step, *inits, *updates)      a sequential loop, whose updates read `carried` values;
                                      attr: `addf` if they are sums that may run in any order
    result(fold)                      one of a fold's values
    named                             a variable of the emitted code, which its writer binds
    encode, decode                    between an f32 and the bits of a narrow float
    call                              a function of the `math` dialect
"""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import itertools
import struct
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

# What a node's value can change with.
ROW, COLUMN, LANE, STEP, AXIS = 1, 2, 4, 8, 16

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64, "f32": 32, "f64": 64}

_serials = itertools.count()


class Node:
    """One operation of an expression. Make it with `node`, and never change it."""

    __slots__ = ("args", "attr", "depends", "divisions", "op", "serial", "terms", "type")

    def __init__(self, op: str, type: str, args: tuple[Node, ...], attr: Any) -> None:
        self.op = op
        self.type = type
        self.args = args
        self.attr = attr
        self.serial = next(_serials)
        self.terms: dict[tuple[Node, ...], int] | None = None
        depends = attr[0] if op == "variable" else STEP if op == "carried" else 0
        divisions = 0
        for arg in args:
            depends |= arg.depends
            divisions = max(divisions, arg.divisions)
        # How deeply quotients nest in it, which is what simplifying an index costs.
        self.divisions: int = 0 if op == "variable" else divisions + (op == "quotient")
        if op == "reduce":
            depends &= ~(COLUMN | LANE)
        elif op == "fold":
            depends &= ~STEP
        self.depends: int = depends


ZERO, ONE = Node("const", "i64", (), 0), Node("const", "i64", (), 1)
FALSE, TRUE = Node("const", "i1", (), 0), Node("const", "i1", (), 1)

_table: contextvars.ContextVar[dict[object, Node]] = contextvars.ContextVar("nodes")


@contextlib.contextmanager
def expression_scope() -> Iterator[None]:
    """Nodes can be made inside this, and are freed with it. Each thread has its own."""
    token = _table.set({(n.op, n.type, n.args, n.attr): n for n in (ZERO, ONE, FALSE, TRUE)})
    try:
        yield
    finally:
        _table.reset(token)


def node(op: str, type: str, args: tuple[Node, ...] = (), attr: Any = None) -> Node:
    """The node with these fields, not simplified."""
    table = _table.get()
    key = (op, type, args, attr)
    found = table.get(key)
    if found is None:
        found = table[key] = Node(op, type, args, attr)
    return found


def is_float(type: str) -> bool:
    return type[0] == "f"


def const(type: str, value: float) -> Node:
    """A constant, rounded or wrapped to its type."""
    if is_float(type):
        if type == "f32":
            value = ctypes.c_float(value).value
        return node("const", type, (), struct.unpack("<Q", struct.pack("<d", value))[0])
    if type == "i1":
        return TRUE if int(value) & 1 else FALSE
    half = 1 << (BITS[type] - 1)
    return node("const", type, (), (int(value) + half) % (2 * half) - half)


def float_value(constant: Node) -> float:
    return float(struct.unpack("<d", struct.pack("<Q", constant.attr))[0])


def float_bits(constant: Node) -> int:
    """The bits of a float constant in its own type."""
    if constant.type == "f64":
        return int(constant.attr)
    return int(struct.unpack("<I", struct.pack("<f", float_value(constant)))[0])


def ordered(
    roots: Iterable[Node],
    known: Container[object] = (),
    children: Callable[[Node], Sequence[Node]] | None = None,
) -> list[Node]:
    """The nodes under `roots`, each after its operands, stopping at those in `known`."""
    order: list[Node] = []
    seen: set[Node] = set()
    path: list[tuple[Node, Iterator[Node]]] = []
    pending = iter(roots)
    while True:
        for current in pending:
            if current in seen or current in known:
                continue
            seen.add(current)
            if operands := children(current) if children else current.args:
                path.append((current, pending))
                pending = iter(operands)
                break
            order.append(current)
        else:
            if not path:
                return order
            current, pending = path.pop()
            order.append(current)


def _down_to_invariants(roots: Iterable[Node], flags: int) -> list[Node]:
    return ordered(
        roots, children=lambda n: n.args if n.depends & flags and n.op != "variable" else ()
    )


def variants(roots: Iterable[Node], flags: int) -> list[Node]:
    """The expressions under `roots` that change with `flags`."""
    return [n for n in _down_to_invariants(roots, flags) if n.depends & flags]


def invariants(roots: Iterable[Node], flags: int) -> list[Node]:
    """The largest expressions under `roots` that do not change with `flags`."""
    return [n for n in _down_to_invariants(roots, flags) if not n.depends & flags]
