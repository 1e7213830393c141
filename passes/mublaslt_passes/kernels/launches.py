"""Replaces a block's fused operations by launches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence, Set

from mlir import ir

from mublaslt_dialect import ops
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.discardable import MAY_OVERWRITE
from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import ZERO, Node, ordered
from mublaslt_passes.kernels.groups import Group
from mublaslt_passes.kernels.kernel import finish
from mublaslt_passes.kernels.library import Library
from mublaslt_passes.kernels.lowering import Lowering
from mublaslt_passes.kernels.reading.reader import Reader
from mublaslt_passes.kernels.reading.sizes import Requirement
from mublaslt_passes.kernels.tensors import Tensor
from mublaslt_passes.kernels.writer import Code


def rewrite_block(block: Reader, groups: Sequence[Group], library: Library) -> None:
    rewriter = _Rewriter(block, library)
    # Everything is built in program order, so that a size is computed before each use of it.
    steps: list[tuple[int, ir.Operation, Requirement | Node | Group]] = [
        *((each.position, each.op, each) for each in block.requirements),
        *block.dims,
        *((group.position, group.root.op, group) for group in groups if group.root.op),
    ]
    for _, op, step in sorted(steps, key=lambda step: step[0]):
        with ir.InsertionPoint(op), op.location:
            if isinstance(step, Requirement):
                builder.require(rewriter.sizes.value(step.condition), step.message)
            elif isinstance(step, Group):
                rewriter.launch(step, op)
            else:
                op.result.replace_all_uses_with(rewriter.sizes.value(step))
    for op in reversed(block.understood.values()):
        if not any(next(iter(result.uses), None) for result in op.results):
            op.erase()


class _Rewriter:
    def __init__(self, block: Reader, library: Library) -> None:
        self._block = block
        self._library = library
        self.sizes = SizeBuilder()
        self._views: dict[Tensor, list[Tensor]] = defaultdict(list)
        for tensor in block.defined:
            if tensor.view_of:
                self._views[tensor.view_of].append(tensor)

    def launch(self, group: Group, anchor: ir.Operation) -> None:
        kernel, operands = finish(group, self._block.sizes, self._block.strict)
        members = (group, *group.riders)
        outputs = list(dict.fromkeys(o.tensor for member in members for o in member.outputs))
        on_memrefs = outputs[0].strides is not None
        if on_memrefs:
            results = outs = [_in_ir(output) for output in outputs]
        else:
            read = {operand.attr for operand in operands if operand.op == "buffer"}
            results = outs = [self._destination(each, read, group.position) for each in outputs]
        if any(output.size is not ZERO for output in outputs):
            known = dict(zip(kernel.words, operands, strict=True))
            flags = {"reads_outs": kernel.in_place, "strided": on_memrefs}
            results = launch(self._library.function_for(kernel), known, outs, self.sizes, **flags)
        if on_memrefs:
            return
        for output, result in zip(outputs, results, strict=True):
            if output.value is not None:
                output.value.replace_all_uses_with(result)
            output.value = result
            self._move_views(output, anchor, group.position)

    def _move_views(self, output: Tensor, anchor: ir.Operation, position: int) -> None:
        """A view that stays must follow the launch that now makes its source."""
        pending = list(self._views[output])
        while pending:
            view = pending.pop()
            if view.op and view.position < position and view.value == view.op.result:
                view.op.move_before(anchor)
                pending += self._views[view]

    def _destination(self, output: Tensor, read: Set[Tensor], position: int) -> ir.Value:
        """If a kernel reads old state out of step, all of its new value goes elsewhere first."""
        whole = output.destination
        if whole is None or (whole in read and not output.update):
            return self._empty(output, position)
        assert output.value is not None
        value, of_type = _in_ir(whole), output.value.type
        return value if value.type == of_type else shaped.cast(value, of_type)

    def _empty(self, tensor: Tensor, position: int) -> ir.Value:
        if tensor.value is not None:
            type = tensor.value.type
        else:
            shape = [size.attr if size.op == "const" else None for size in tensor.shape]
            type = shaped.array_type(shape, ir.Type.parse(tensor.element.name))
        dynamic = [size for size, fixed in zip(tensor.shape, type.shape, strict=True) if fixed < 0]
        sizes = [self.sizes.value(self._block.sizes.canonical(size, position)) for size in dynamic]
        return builder.build("tensor.empty", type, *sizes)


def launch(
    function: tuple[str, Code],
    operands: dict[Node, Node],
    outs: Sequence[ir.Value],
    sizes: SizeBuilder,
    **flags: bool,
) -> list[ir.Value]:
    """`operands` has what each word stands for, with the outputs last."""
    name, code = function
    given = list(operands.values())[: -len(outs)]
    items, threads = map(sizes.value, scalars.rewrite([code.items, code.group], operands))
    ins = [sizes.operand(operand) for operand in given]
    op = ops.launch(name, items, threads, ins, outs, checked=bool(code.checks), **flags)
    if code.may_overwrite:
        op.attributes[MAY_OVERWRITE] = ir.DenseI64ArrayAttr.get(code.may_overwrite)
    return list(op.results)


class SizeBuilder:
    """Builds what a kernel gets from the function around it."""

    def __init__(self) -> None:
        self._lower = Lowering()
        self._values: dict[Node, ir.Value] = {}

    def sizes(self, shape: Sequence[Node]) -> list[builder.Size]:
        return [size.attr if size.op == "const" else self.value(size) for size in shape]

    def operand(self, operand: Node) -> ir.Value:
        if operand.op == "buffer":
            return _in_ir(operand.attr)
        if operand.op != "scalar":
            return self.value(operand)
        value, part = operand.attr
        if not isinstance(value.type, ir.ComplexType):
            return value
        return builder.build(("complex.re", "complex.im")[part], value.type.element_type, value)

    def value(self, size: Node) -> ir.Value:
        """A size or a condition on sizes, computed in the function."""
        lowered = self._lower(size)
        for each in ordered([lowered], self._values):
            self._values[each] = _build(each, [self._values[arg] for arg in each.args])
        return self._values[lowered]


def _in_ir(tensor: Tensor) -> ir.Value:
    assert tensor.value is not None, "a tensor is read before any kernel has written it"
    return tensor.value


def _build(value: Node, args: Sequence[ir.Value]) -> ir.Value:
    type = ir.IntegerType.get_signless(1) if value.type == "i1" else ir.IndexType.get()
    match value.op:
        case "const":
            return builder.constant(value.attr, type)
        case "size" if value.attr[1] is not None:
            return builder.as_value(builder.size_of(*value.attr))
        case "size" | "scalar":
            given: ir.Value = value.attr[0]
            return given if given.type == type else builder.build("arith.index_cast", type, given)
        case "stride":
            memref, axis = value.attr
            return shaped.strided_metadata(memref)[2][axis]
        case "extsi":
            return args[0]
        case "cmpi":
            return builder.compare(value.attr, *args)
    return builder.build(f"arith.{value.op}", type, *args)
