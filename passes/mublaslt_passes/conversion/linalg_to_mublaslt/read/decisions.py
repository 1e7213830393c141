"""Whether the last bit of a value can decide something: an integer, or a comparison."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Sequence
from functools import cached_property

from mlir import ir

from mublaslt_passes.ir.builder import shape_of
from mublaslt_passes.ir.decisions import EXTREMES, STEPS
from mublaslt_passes.ir.effects import base_of, is_memref
from mublaslt_passes.ir.linalg_view import is_array
from mublaslt_passes.ir.traversal import defining_op, final_uses, users, walk
from mublaslt_passes.ir.types import element_type

from ..axes import Axis
from ..recognise.activations import ORDERINGS
from .reader import Reader
from .uses import is_shape_use

# What these give is not exact, whatever they are given.
_INEXACT = frozenset({"math.exp", "math.tanh", "math.erf", "math.erfc", "linalg.softmax"})
_TERMINATORS = ("yield", "condition", "return", "parallel_insert_slice", "in_parallel", "reduce")
_GLOBAL_NAMES = {
    "memref.get_global": "name",
    "ml_program.global_load": "global",
    "ml_program.global_store": "global",
}


class Reach(enum.Enum):
    """How far a value is followed, and what counts as deciding."""

    NEAR = enum.auto()
    """Up to the next sum or product."""
    NEAR_OR_EXTREME = enum.auto()
    """Likewise, and a reduction to an extreme counts too."""
    FAR = enum.auto()
    """Through sums and products, which keep small integers exact."""


class Decisions:
    """The answers for the match at `op`. An unclear flow is taken to go everywhere."""

    def __init__(self, op: ir.Operation) -> None:
        self._op = op
        self._reader = Reader(op)
        self._harmless: dict[Reach, set[ir.Value]] = {reach: set() for reach in Reach}

    def depend_on(
        self, value: ir.Value, reach: Reach, readers: Sequence[ir.Operation] | None = None
    ) -> bool:
        """Whether `value` flows into a truncation or a comparison, by way of `readers` if given."""
        harmless = self._harmless[reach]
        pending, seen = [value], {value}
        while pending:
            current = pending.pop()
            found = list(self._aliases(current))
            for use in current.uses:
                user = use.owner.operation
                if readers is not None and current == value and user not in readers:
                    continue
                if self._decides(user, reach):
                    return True
                found += self._flows(user, use.operand_number, reach)
            fresh = {each for each in found if _is_number(each)} - seen - harmless
            pending += fresh
            seen |= fresh
        harmless |= seen if readers is None else set()
        return False

    def _decides(self, op: ir.Operation, reach: Reach) -> bool:
        counts_extremes = reach is Reach.NEAR_OR_EXTREME
        if op.name == "arith.cmpf":
            is_harmless = self._only_picks(op) or self._tests_for_special_values(op)
            is_extreme = counts_extremes and self._is_reduction(op.parent)
            return (is_extreme or not is_harmless) and _is_live(op.result)
        if op.name in EXTREMES:
            return counts_extremes and self._is_reduction(op.parent)
        return op.name in STEPS or self._rounds_by_adding(op)

    def _only_picks(self, compare: ir.Operation) -> bool:
        """Whether it only chooses between its own operands, as ReLU and a clamp do."""
        if compare.attributes["predicate"].value not in ORDERINGS:
            return False
        compared = {self._identity(value) for value in compare.operands}
        return all(
            user.name == "arith.select"
            and (
                {self._identity(value) for value in list(user.operands)[1:]} == compared
                or not _is_live(user.result)
            )
            for user in users(compare.result)
        )

    def _tests_for_special_values(self, compare: ir.Operation) -> bool:
        left, right = map(self._identity, compare.operands)
        return left == right or any(isinstance(x, float) and math.isinf(x) for x in (left, right))

    def _rounds_by_adding(self, op: ir.Operation) -> bool:
        """(x + c) - c rounds to an integer if c is so large that the sum has no fraction."""
        if op.name != "arith.addf":
            return False
        numbers = map(self._identity, op.operands)
        return any(x in (2.0**23, 1.5 * 2.0**23, 2.0**52, 1.5 * 2.0**52) for x in numbers)

    def _identity(self, value: ir.Value) -> object:
        """The constant that `value` is, and else `value`."""
        source = value
        if isinstance(value.owner, ir.Block):
            op = value.owner.owner.operation
            if not op.name.startswith("linalg."):
                return value
            source = op.operands[ir.BlockArgument(value).arg_number]
        if isinstance(source.type, ir.ShapedType) and not is_array(source):
            return value
        sizes = enumerate(shape_of(source))
        layout = tuple(() if size == 1 else (Axis(size, (source, n)),) for n, size in sizes)
        node = self._reader.operand(source, layout)
        return node.constant if node.kind == "constant" else value

    def _is_reduction(self, op: ir.Operation) -> bool:
        structured = self._reader.structured(op)
        return structured is not None and not structured.is_elementwise

    def _flows(self, user: ir.Operation, number: int, reach: Reach) -> list[ir.Value]:
        """The values that operand `number` of `user` goes into."""
        name, is_near = user.name, reach is not Reach.FAR
        if name in _INEXACT or is_shape_use(user, number):
            return []
        if name == "linalg.yield":
            return self._yielded(user.parent, number, is_near)
        if name.startswith("linalg.") and len(user.regions):
            arguments = user.regions[0].blocks[0].arguments
            return [arguments[number]] if number < len(arguments) else []
        if name.startswith(("arith.", "math.")):
            return list(user.results)
        if name == "mublaslt.matmul" and is_near:
            is_added = list(user.opview.named_operands)[number] in ("c", "bias")
            return _written_by(user) if is_added else []
        if name.startswith("func."):
            return self._across_functions(user)
        if name in _GLOBAL_NAMES:
            return self._loads_of_global(user)
        found = _written_by(user)
        # A terminator hands its operands to the op around it, or to other blocks.
        while not len(user.results) and user.name.endswith(_TERMINATORS):
            if user.parent.name == "func.func":
                break
            user = user.parent
            found += _written_by(user)
        return found + [value for block in user.successors for value in block.arguments]

    def _yielded(self, op: ir.Operation, number: int, is_near: bool) -> list[ir.Value]:
        structured = self._reader.structured(op)
        if structured is None:
            return _written_by(op)
        position = structured.input_count + number
        if is_near and not structured.is_elementwise:
            combiner = defining_op(structured.yielded[number])
            if combiner is not None and combiner.name in ("arith.addf", "complex.add", "math.fma"):
                return []
        result = op.results[number] if len(op.results) else structured.operands[position]
        return [result, *structured.arguments[position : position + 1]]

    def _across_functions(self, op: ir.Operation) -> list[ir.Value]:
        if op.name == "func.return":
            name = op.parent.attributes["sym_name"]
            return [
                value for call in self._calls if _may_call(call, name) for value in call.results
            ]
        functions = walk(self._module, {"func.func"})
        callees = [each for each in functions if _may_call(op, each.attributes["sym_name"])]
        return [*_written_by(op), *(value for each in callees for value in _arguments_in(each))]

    def _aliases(self, value: ir.Value) -> Iterator[ir.Value]:
        """What is written to a view can be read through any other."""
        if not is_memref(value):
            return
        yield (buffer := base_of(value))
        op = defining_op(buffer)
        if op is None:
            name = buffer.owner.owner.operation.attributes
            calls = self._calls if "sym_name" in name else []
            yield from (v for c in calls if _may_call(c, name["sym_name"]) for v in c.operands)
        elif op.name in _GLOBAL_NAMES:
            yield from self._loads_of_global(op)

    def _loads_of_global(self, op: ir.Operation) -> list[ir.Value]:
        def symbol(access: ir.Operation) -> ir.Attribute:
            return access.attributes[_GLOBAL_NAMES[access.name]]

        accesses = walk(self._module, _GLOBAL_NAMES)
        return [value for each in accesses if symbol(each) == symbol(op) for value in each.results]

    @cached_property
    def _module(self) -> ir.Operation:
        op = self._op
        while op.parent is not None:
            op = op.parent
        return op

    @cached_property
    def _calls(self) -> list[ir.Operation]:
        return walk(self._module, {"func.call", "func.call_indirect"})


def _may_call(call: ir.Operation, name: ir.Attribute) -> bool:
    return bool(call.name != "func.call" or call.attributes["callee"].value == name.value)


def _is_number(value: ir.Value) -> bool:
    return str(element_type(value)) not in ("i1", "index")


def _arguments_in(op: ir.Operation) -> list[ir.Value]:
    return [value for region in op.regions for block in region.blocks for value in block.arguments]


def _written_by(op: ir.Operation) -> list[ir.Value]:
    return [*op.results, *_arguments_in(op), *filter(is_memref, op.operands)]


def _is_live(value: ir.Value) -> bool:
    """False if it ends in a result that nothing uses, as the argmax beside a softmax's maximum."""

    def handed_on(op: ir.Operation, number: int) -> Sequence[ir.Value] | None:
        if op.name == "linalg.yield" and len(op.parent.results):
            return op.parent.results[number], op.block.arguments[number - len(op.operands)]
        return list(op.results) if op.name.startswith(("arith.", "math.")) else None

    return any(final_uses(value, handed_on))
