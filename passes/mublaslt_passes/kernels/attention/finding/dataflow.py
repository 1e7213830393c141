"""Which tensors of a block are made of which, and who else needs them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir.traversal import users
from mublaslt_passes.kernels.attention.finding.products import is_product
from mublaslt_passes.kernels.attention.finding.softmax_form import bare, is_exponential
from mublaslt_passes.kernels.attention.scores import is_rounding
from mublaslt_passes.kernels.attention.views import is_plain_read
from mublaslt_passes.kernels.reading.reader import Reader
from mublaslt_passes.kernels.tensors import NEVER, Tensor


def only_moves(tensor: Tensor) -> bool:
    """Whether each element is one of another tensor, perhaps in another floating-point type."""
    if len(tensor.parts) != 1:
        return False
    (value,) = tensor.parts
    if is_rounding(value) and value.attr == tensor.element.name:
        value = value.args[0].args[0]
    return is_plain_read(value)


class Dataflow:
    def __init__(self, block: Reader) -> None:
        self.block = block
        self.products = dict.fromkeys(filter(is_product, block.defined))
        self._readers: dict[Tensor, list[Tensor]] = defaultdict(list)
        for tensor in block.defined:
            for source in tensor.sources:
                self._readers[source].append(tensor)

    def paths_to(self, ends: Iterable[Tensor]) -> Iterator[list[Tensor]]:
        """Each product that leads to `ends` by way of no other, with the tensors on that way."""
        behind = set(ends)
        pending = list(behind)
        while pending:
            tensor = pending.pop()
            if tensor.parts and tensor not in self.products:
                pending += set(tensor.sources) - behind
                behind.update(tensor.sources)
        computed = sorted((t for t in behind if t.parts), key=lambda tensor: tensor.position)
        steps = [tensor for tensor in computed if tensor not in self.products]
        if not any(map(_has_exponential, steps)):
            return
        for product in (tensor for tensor in reversed(computed) if tensor in self.products):
            path = {product: None}
            for tensor in steps:
                if any(source in path for source in tensor.sources):
                    path[tensor] = None
            yield list(path)

    def sums_an_exponential(self, path: Sequence[Tensor]) -> bool:
        """Whether a reduction reads one, or a plain or masked copy. That of a SiLU is not."""
        powers: set[Tensor] = set()
        for tensor in path:
            reads_one = any(source in powers for source in tensor.sources)
            if tensor.reduces is not None and (reads_one or _has_exponential(tensor)):
                return True
            is_copy = only_moves(tensor) or bare(tensor.parts[0]).op == "select"
            if _has_exponential(tensor) or (reads_one and is_copy):
                powers.add(tensor)
        return False

    def only_reader(self, tensor: Tensor) -> Tensor | None:
        readers = self._readers[tensor]
        if len(readers) != 1 or self._user_outside([tensor.value], {readers[0].op}):
            return None
        return readers[0]

    def is_rounded_to(self, tensor: Tensor, name: str) -> bool:
        """Whether all that sees its elements has them in that type."""
        return tensor.element.name == name or (
            tensor.needed_at == NEVER
            and all(only_moves(t) and self.is_rounded_to(t, name) for t in self._readers[tensor])
        )

    def other_user(self, tensors: Sequence[Tensor], result: Tensor) -> ir.Operation | None:
        """An op that would still need one of the ops of `tensors`, with `result` replaced."""
        ops = [tensor.op for tensor in tensors if tensor.op is not None]
        values = [value for op in ops for value in op.results if value != result.value]
        return self._user_outside(values, {*ops, result.op})

    def _user_outside(
        self, values: Iterable[ir.Value | None], inside: set[ir.Operation | None]
    ) -> ir.Operation | None:
        for user in (user for value in values if value is not None for user in users(value)):
            if user not in inside and user.name != "tensor.dim" and not self._is_dead(user):
                return user
        return None

    def _is_dead(self, op: ir.Operation) -> bool:
        pending = [op]
        seen: set[ir.Value] = set()
        while pending:
            op = pending.pop()
            if not self.block.understands(op) or op.name == MatmulOp.OPERATION_NAME:
                return False
            fresh = set(op.results) - seen
            seen |= fresh
            pending += [user for result in fresh for user in users(result)]
        return True


def _has_exponential(tensor: Tensor) -> bool:
    return any(map(is_exponential, tensor.nodes))
