"""Has the function refuse inputs of sizes that the export does not cover."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import sympy  # type: ignore[import-untyped]
import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.functions import FloorDiv
from torch.utils._sympy.printers import PythonPrinter

from mublaslt_mlir.frontends.pytorch.emit.specs import UnsupportedError, spec_of
from mublaslt_mlir.frontends.pytorch.exported.builder import ModelBuilder
from mublaslt_mlir.frontends.pytorch.graph.nodes import aten_name, schema_arguments, traced_value

REFUSAL = "the model was exported for inputs with "
"""How the message of each check starts."""

# PyTorch traces as if no size were 0 or 1, and then lets those through.
_LOWEST_TRACED = 2
_AGAINST_SMALL_SIZES = re.compile(r"(!=|>=?) [012]\b|\b[012] (!=|<)")


class Constraints:
    def __init__(self, builder: ModelBuilder) -> None:
        self._builder = builder
        self._given: list[tuple[sympy.Symbol, sympy.Expr]] = []
        """Each dynamic size of an input, under a name for people, with its traced formula."""
        self._names: dict[sympy.Symbol, sympy.Expr] = {}
        self._environment: Any = None

    def declare(self, node: Node, name: str) -> None:
        """Makes an input the function's next argument."""
        builder, traced = self._builder, traced_value(node)
        if isinstance(traced, torch.SymInt):
            sizes = {name: (traced, builder.integer_argument(node))}
        else:
            value = builder.argument(node, spec_of(traced))
            sizes = {
                f"{name}.shape[{axis}]": (size, builder.axis(value, axis))
                for axis, size in enumerate(traced.shape)
                if not isinstance(value.shape[axis], int)
            }
        for label, (size, scalar) in sizes.items():
            symbol = sympy.Symbol(label, integer=True)
            builder.define(symbol, scalar)
            self._given.append((symbol, size.node.expr))
            self._environment = size.node.shape_env

    def check(self, ranges: Mapping[Any, Any], stated: Iterable[str]) -> None:
        """Defines the trace's symbols, and checks all that it assumed of them.

        `stated` is the code of the guards that the export itself made.
        """
        for given, formula in sorted(self._given, key=lambda pair: not pair[1].is_Symbol):
            self._define(given, formula)
        for given, formula in self._given:
            self._require(sympy.Eq(given, self._named(formula)))
            if (bounds := ranges.get(formula)) is not None:
                if bounds.lower.is_Integer and bounds.lower > _LOWEST_TRACED:
                    self._require(given >= bounds.lower)
                if bounds.upper.is_Integer:
                    self._require(given <= bounds.upper)
        stated = [code for code in stated if _AGAINST_SMALL_SIZES.search(code)]
        for guard in self._guards():
            if not _holds_from_two(guard) or self._may_be_among(guard, stated):
                self._require(self._named(guard))

    def check_squeeze(self, node: Node) -> None:
        """The trace kept each dynamic axis, which the model drops if its size is 1."""
        if not (aten_name(node) or "").startswith("squeeze."):
            return
        operand, *axes = schema_arguments(node)
        shape = spec_of(traced_value(operand)).shape
        for axis in tree_leaves(axes) if axes and shape else range(len(shape)):
            if not isinstance(shape[axis], int):
                self._require(self._named(sympy.Ne(shape[axis], 1)))

    def _may_be_among(self, guard: Any, stated: list[str]) -> bool:
        """If not, our own trace made it, as it asked whether a layout is contiguous."""
        labels = (str(given) for given in self._named(guard).free_symbols)
        axes = ["".join(re.findall(r"\[\d+\]$", label)) for label in labels]
        return any(axis in code for axis in axes for code in stated)

    def _guards(self) -> Iterable[Any]:
        guards = self._environment.guards if self._environment else ()
        return dict.fromkeys(g.expr for g in guards if g.expr.free_symbols <= self._names.keys())

    def _define(self, given: sympy.Symbol, formula: sympy.Expr) -> None:
        """A derived size is `factor * symbol + offset`."""
        unknown = formula.free_symbols - self._names.keys()
        if not unknown:
            return
        symbol = unknown.pop()
        factor, offset = formula.coeff(symbol), formula.subs(symbol, 0)
        if unknown or not factor.is_Integer or not factor or formula != factor * symbol + offset:
            raise UnsupportedError(f"{given} is {formula}, from which {symbol} does not follow")
        self._names[symbol] = FloorDiv(given - self._named(offset), factor)
        self._builder.define(symbol, self._builder.scalar(self._names[symbol]))

    def _named(self, formula: Any) -> Any:
        return formula.xreplace(self._names)

    def _require(self, condition: Any) -> None:
        self._builder.require(condition, REFUSAL + PythonPrinter().doprint(condition))


def _holds_from_two(guard: Any) -> bool:
    size = {x: sympy.Dummy(integer=True, nonnegative=True) for x in guard.free_symbols}
    shifted = guard.xreplace({x: size[x] + _LOWEST_TRACED for x in size})
    if isinstance(shifted, sympy.Rel):
        shifted = shifted.func(sympy.expand(shifted.lhs - shifted.rhs), 0)
    return shifted is sympy.true
