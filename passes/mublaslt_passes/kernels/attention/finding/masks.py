"""Computes in attention's region what would take memory for each pair of a query and a key."""

from __future__ import annotations

from mublaslt_passes.kernels.algebra import indices, scalars
from mublaslt_passes.kernels.algebra.nodes import ONE, TRUE, ZERO, Node, ordered
from mublaslt_passes.kernels.attention import views
from mublaslt_passes.kernels.attention.finding.ir_writer import LEAVES, is_writable, leaves_of
from mublaslt_passes.kernels.attention.views import axes_in, is_plain_read, tensor_of
from mublaslt_passes.kernels.reading.block import Block
from mublaslt_passes.kernels.tensors import Tensor

_MOST_NODES = 400
_DEEPEST = 60
# A small mask with more steps than this is computed once, by a kernel of its own.
_MOST_CHEAP_STEPS = 2


def with_masks_inlined(
    block: Block, position: int, score: Node, keys: Node, of_keys: set[Node]
) -> Node:
    """`of_keys` are the axes that K and V have. A mask with no others is small."""
    inlined: dict[Node, Node] = {}

    def inline(value: Node, depth: int = 0) -> Node:
        if value not in inlined and is_plain_read(value) and depth < _DEEPEST:
            expression = computed(value, depth)
            inlined[value] = expression if is_better(expression, value) else value
        return inlined.get(value, value)

    def computed(read: Node, depth: int) -> Node:
        tensor = tensor_of(read)
        if not _is_elementwise(tensor) or tensor.asserts:
            return read
        expression = views.definition(block, read, position)
        # Two masks of f16's lowest number add up to -inf, but only once they are rounded.
        if any(n.op in ("addf", "subf", "mulf", "divf") for n in ordered([expression])):
            expression = tensor.element.rounded(expression)
        return scalars.rewrite([expression], {}, lambda n: inline(_in_range(n), depth + 1))[0]

    def is_better(expression: Node, read: Node) -> bool:
        nodes, axes = ordered([expression]), axes_in(read)
        if len(nodes) > _MOST_NODES or not all(map(is_writable, nodes)):
            return False
        is_large = keys in axes and bool(axes - of_keys)
        return is_large or _is_cheap(expression) or _is_counted(tensor_of(read))

    return scalars.rewrite([score], {}, inline)[0]


def _in_range(value: Node) -> Node:
    """Folds what a gather does about its indices, once they turn out to be counters."""
    if (value.op, value.attr) == ("cmpi", "ult") and all(map(indices.is_bounded, value.args)):
        return TRUE if scalars.within(*value.args) is TRUE else value
    # torch-mlir broadcasts a dynamic axis by reading it at `size == 1 ? 0 : index`.
    if value.op == "select" and value.args[1] is ZERO and value.args[2].op == "variable":
        condition, _, axis = value.args
        return axis if condition is scalars.compare("eq", axis.args[0], ONE) else value
    return value


def _is_cheap(expression: Node) -> bool:
    """Whether it only tests, chooses or converts, as for a padding mask of integers."""
    nodes = ordered([expression], children=lambda n: () if n.op in LEAVES else n.args)
    steps = [n for n in nodes if n.op not in (*LEAVES, "const")]
    is_simple = all(n.op not in ("call", "divf") and n.type != "f64" for n in steps)
    return is_simple and len(steps) <= _MOST_CHEAP_STEPS and len(leaves_of(expression)) <= 1


def _is_elementwise(tensor: Tensor) -> bool:
    return bool(tensor.parts) and tensor.reduces is None


def _is_counted(tensor: Tensor) -> bool:
    """Whether it is made of indices and constants alone, by way of integers."""
    pending, seen = [tensor], {tensor}
    while pending:
        each = pending.pop()
        is_cheap = not each.sources or each.element.computed[0] == "i" or each.stays
        if not (_is_elementwise(each) and is_cheap):
            return False
        pending += set(each.sources) - seen
        seen.update(each.sources)
    return True
