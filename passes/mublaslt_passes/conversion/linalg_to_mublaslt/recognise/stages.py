"""Looks behind an input of the call, through views, widening casts and factors."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from mublaslt_passes.ir import elements
from mublaslt_passes.ir.effects import is_memref
from mublaslt_passes.ir.traversal import users

from ..axes import Axis
from ..read.expression import Node, loads_in, only_rounds, widens
from ..read.reader import Reader
from ..read.uses import consumers, is_matmul, readers
from .formula import ONE, Term, inverse_of, is_ordinary, is_power_of_two, term_of

_MOST_STEPS = 64


@dataclass(frozen=True)
class Stage:
    """The input is `term` times `node`, or times its conjugate."""

    node: Node
    term: Term = ONE
    conjugated: bool = False
    is_relaxed: bool = False
    """Whether that drops a rounding or joins factors."""


def stages(reader: Reader, node: Node, may_move: Callable[[frozenset[Axis]], bool]) -> list[Stage]:
    """Each way to supply `node` that saves work, nearest first.

    `may_move` says whether a factor that varies along some axes can be taken off.
    """
    stage = Stage(node)
    found = [stage]
    # A rounding can be skipped only on the way to narrower data, or it would be a loss to skip it.
    ceiling = 1024
    # Nothing is saved by taking a factor off an array that has to be computed for another user.
    is_shared = is_futile = False
    for _ in range(_MOST_STEPS):
        node = stage.node
        if node.kind == "load":
            definition = reader.definition(node)
            if definition is None:
                break
            is_shared = is_shared or _is_needed_anyway(reader, node)
            stage = replace(stage, node=definition)
        elif widens(node):
            stage = replace(stage, node=node.args[0])
        elif only_rounds(node):
            ceiling = min(ceiling, elements.bits(node.type))
            stage = replace(stage, node=node.args[0], is_relaxed=True)
        elif node.kind == "conj":
            stage = replace(stage, node=node.args[0], conjugated=not stage.conjugated)
        elif not stage.conjugated and (peeled := _without_factor(reader, stage, may_move)):
            stage, is_futile = peeled, is_shared
        else:
            break
        width, last = elements.bits(stage.node.type), found[-1]
        is_narrower = width < elements.bits(last.node.type) and bool(loads_in(stage.node))
        is_stored = stage.node.kind == "load" and not is_futile
        if 0 < width < ceiling and (is_narrower or is_stored):
            found.append(stage)
            is_futile = False
    return found


def _is_needed_anyway(reader: Reader, load: Node) -> bool:
    assert load.value is not None
    if is_memref(load.value):
        return sum(user.name.startswith("linalg.") for user in users(load.value)) > 2
    if len(readers(load.value)) < 2:
        return False
    return not all(is_matmul(user) for user in consumers(reader, load.value))


def _without_factor(
    reader: Reader, stage: Stage, may_move: Callable[[frozenset[Axis]], bool]
) -> Stage | None:
    node = stage.node
    if elements.is_integer(node.type) or node.kind not in ("mul", "div", "neg"):
        return None
    if node.kind == "neg":
        return replace(stage, node=node.args[0], term=stage.term.times(Term(-1.0)))
    for main, factor in (node.args, node.args[::-1])[: 2 if node.kind == "mul" else 1]:
        wide, narrow = reader.axes_of(main), reader.axes_of(factor)
        if wide is None or narrow is None or not (narrow < wide and may_move(narrow)):
            continue
        term = term_of(factor) if node.kind == "mul" else inverse_of(reader.graph, factor)
        if term is None or not is_ordinary(stage.term.times(term).coefficient, node.type):
            return None
        is_exact = (
            stage.term == ONE
            and node.type == elements.compute_type(node.type)
            and (node.kind == "mul" or is_power_of_two(factor))
        )
        return Stage(main, stage.term.times(term), is_relaxed=stage.is_relaxed or not is_exact)
    return None
