"""Writes linalg over named axes as text, and splices it in place of an op."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from mlir import ir

from mublaslt_passes.ir.scalars import Body, Scalar
from mublaslt_passes.ir.traversal import walk


@dataclass(frozen=True)
class Array:
    """A tensor or memref, with the name of each stored axis."""

    name: str
    type: str
    element: str
    axes: tuple[str, ...]
    broadcast: frozenset[str] = frozenset()
    """The axes of size 1 that stand for any size."""

    def __str__(self) -> str:
        return f"{self.name} : {self.type}"


class Loop(Body):
    """The body of one `linalg.generic`."""

    def __init__(self, snippet: Snippet, loops: Sequence[str]) -> None:
        super().__init__(snippet.names)
        self._kind, self._loops = snippet.kind, loops
        self.inputs: list[Array] = []

    def read(self, array: Array) -> Scalar:
        self.inputs.append(array)
        return Scalar(self, f"%in{len(self.inputs) - 1}", array.element)

    def index(self, axis: str) -> Scalar:
        return self.emit(f"linalg.index {self._loops.index(axis)} : index", "index")

    def gather(self, array: Array, at: Mapping[str, Scalar]) -> Scalar:
        """Reads at the loops' position, but for the axes in `at`."""
        indices = [
            at.get(axis)
            or (self.number(0, "index") if axis in array.broadcast else self.index(axis))
            for axis in array.axes
        ]
        op = "tensor.extract" if self._kind == "tensor" else "memref.load"
        position = ", ".join(index.name for index in indices)
        return self.emit(f"{op} {array.name}[{position}] : {array.type}", array.element)


class Snippet:
    def __init__(self, operands: Mapping[str, ir.Value]) -> None:
        """Each operand is `%NAME` in the text."""
        self.kind = "memref" if isinstance(operands["d"].type, ir.MemRefType) else "tensor"
        self.names = (f"%t{number}" for number in itertools.count())
        self.sizes: dict[str, int | str] = {}
        self._operands = operands
        self.lines: list[str] = []
        self.temporaries: list[Array] = []

    def operand(self, name: str, axes: Sequence[str], may_broadcast: Sequence[str] = ()) -> Array:
        """The axes that it does not broadcast take their sizes from it, unless they have some."""
        shaped = self._operands[name].type
        units = {axis for axis, size in zip(axes, shaped.shape, strict=True) if size == 1}
        broadcast = frozenset(units.intersection(may_broadcast))
        array = Array(f"%{name}", str(shaped), str(shaped.element_type), tuple(axes), broadcast)
        for position, (axis, size) in enumerate(zip(axes, shaped.shape, strict=True)):
            if axis not in self.sizes and axis not in broadcast:
                self.sizes[axis] = size if size >= 0 else self._measure(array, position)
        return array

    def _measure(self, array: Array, position: int) -> str:
        index = self.emit(f"arith.constant {position} : index")
        return self.emit(f"{self.kind}.dim {array.name}, {index} : {array.type}")

    def emit(self, text: str) -> str:
        name = next(self.names)
        self.lines.append(f"{name} = {text}")
        return name

    def empty(
        self, element: str, axes: Sequence[str], broadcast: frozenset[str] = frozenset()
    ) -> Array:
        sizes = [1 if axis in broadcast else self.sizes[axis] for axis in axes]
        shape = "".join("?x" if isinstance(size, str) else f"{size}x" for size in sizes)
        dynamic = ", ".join(size for size in sizes if isinstance(size, str))
        op = "tensor.empty" if self.kind == "tensor" else "memref.alloc"
        of_type = f"{self.kind}<{shape}{element}>"
        array = Array(
            self.emit(f"{op}({dynamic}) : {of_type}"), of_type, element, tuple(axes), broadcast
        )
        self.temporaries.append(array)
        return array

    def into(self, out: Array, text: str) -> Array:
        """Emits a destination-style op, and returns what it wrote."""
        if self.kind == "memref":
            self.lines.append(text)
            return out
        return replace(out, name=self.emit(f"{text} -> {out.type}"))

    def generic(
        self, out: Array, body: Callable[[Loop, Scalar], Scalar], reduced: Sequence[str] = ()
    ) -> Array:
        """`body` takes the element that `out` holds, and returns the new one."""
        loops = [*out.axes, *reduced]
        loop = Loop(self, loops)
        result = body(loop, Scalar(loop, "%out", out.element))
        maps = [_map(loops, x.axes, x.broadcast) for x in loop.inputs] + [_map(loops, out.axes)]
        kinds = ['"parallel"'] * len(out.axes) + ['"reduction"'] * len(reduced)
        names, types = (", ".join(getattr(x, key) for x in loop.inputs) for key in ("name", "type"))
        block = [f"%in{i}: {x.element}" for i, x in enumerate(loop.inputs)] + [
            f"%out: {out.element}"
        ]
        header = f"indexing_maps = [{', '.join(maps)}], iterator_types = [{', '.join(kinds)}]"
        inputs = f"ins({names} : {types})" if names else ""
        lines = "\n".join([*loop.lines, f"linalg.yield {result.name} : {out.element}"])
        region = f"^bb0({', '.join(block)}):\n{lines}"
        return self.into(out, f"linalg.generic {{{header}}} {inputs} outs({out}) {{\n{region}\n}}")

    def compute(self, out: Array, body: Callable[[Loop], Scalar]) -> Array:
        return self.generic(out, lambda loop, _: body(loop).to(out.element))

    def zeros(self, element: str, axes: Sequence[str]) -> Array:
        return self.compute(self.empty(element, axes), lambda loop: loop.number(0, element))

    def replace(self, op: ir.OpView, results: Sequence[Array]) -> None:
        parameters = ", ".join(f"%{name}: {value.type}" for name, value in self._operands.items())
        if self.kind == "memref":
            self.lines += [f"memref.dealloc {array}" for array in self.temporaries]
            results = []
        names, types = (", ".join(getattr(x, key) for x in results) for key in ("name", "type"))
        body = "\n".join([*self.lines, f"return {names} : {types}" if results else "return"])
        module = ir.Module.parse(
            f"func.func @replacement({parameters}) -> ({types}) {{\n{body}\n}}"
        )
        block = module.body.operations[0].regions[0].blocks[0]
        for inner in walk(module.operation):
            inner.location = op.location
        *ops, terminator = block.operations
        for inner in ops:
            inner.move_before(op)
        for argument, value in zip(block.arguments, self._operands.values(), strict=True):
            argument.replace_all_uses_with(value)
        for old, new in zip(op.results, terminator.operands, strict=True):
            old.replace_all_uses_with(new)
        terminator.erase()
        op.erase()


def _map(loops: Sequence[str], axes: Sequence[str], broadcast: frozenset[str] = frozenset()) -> str:
    results = ("0" if axis in broadcast else axis for axis in axes)
    return f"affine_map<({', '.join(loops)}) -> ({', '.join(results)})>"
