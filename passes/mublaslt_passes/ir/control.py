"""Branches, loops and views in a snippet, steered by scalars that the host computes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from mublaslt_passes.ir.scalars import Body, Scalar
from mublaslt_passes.ir.snippet import Array, Loop, Snippet


class Control:
    def __init__(self, code: Snippet) -> None:
        self.code = code
        self.host = Body(code.names)
        self.host.lines = code.lines
        self._on_tensors = code.kind == "tensor"

    def size(self, axis: str, body: Body | None = None) -> Scalar:
        body, size = body or self.host, self.code.sizes[axis]
        return Scalar(body, size, "index") if isinstance(size, str) else body.number(size, "index")

    def extract(self, array: Array) -> Scalar:
        """Brings an array of rank 0 to the host, which waits for it."""
        op = "tensor.extract" if self._on_tensors else "memref.load"
        return self.host.emit(f"{op} {array.name}[] : {array.type}", array.element)

    def shared_empty(self, element: str, axes: Sequence[str]) -> Array:
        """A destination that stays one buffer, whichever branch or step writes it."""
        array = self.code.empty(element, axes)
        self.code.lines[-1] = self.code.lines[-1].replace(
            "tensor.empty", "bufferization.alloc_tensor"
        )
        return array

    def largest(self, of_type: str, axes: Sequence[str], term: Callable[[Loop], Scalar]) -> Array:
        """The largest of a term that is never negative, by rows first. It keeps NaN."""
        rows = self.row_maxima(of_type, axes[:-1], axes[-1:], term)
        return self.row_maxima(of_type, (), axes[:-1], lambda loop: loop.read(rows))

    def row_maxima(
        self,
        of_type: str,
        kept: Sequence[str],
        reduced: Sequence[str],
        term: Callable[[Loop], Scalar],
    ) -> Array:
        def step(loop: Loop, largest: Scalar) -> Scalar:
            return largest.apply("arith.maximumf", term(loop))

        return self.code.generic(self.code.zeros(of_type, kept), step, reduced)

    def choose(
        self,
        condition: Scalar,
        then: Callable[[], tuple[Array, Scalar]],
        otherwise: Callable[[], tuple[Array, Scalar]],
    ) -> tuple[Array, Scalar]:
        """Each branch writes the same destination, and gives a scalar beside it."""
        lines, name = self.code.lines, next(self.code.names)
        header = len(lines)
        lines.append("")
        for branch, ending in ((then, "} else {"), (otherwise, "}")):
            with self._region():
                array, scalar = branch()
            values = [(scalar.name, scalar.type), *[(array.name, array.type)] * self._on_tensors]
            names, types = (", ".join(column) for column in zip(*values, strict=True))
            lines += [f"scf.yield {names} : {types}", ending]
        lines[header] = f"{name}:{len(values)} = scf.if {condition.name} -> ({types}) {{"
        chosen = replace(array, name=f"{name}#1") if self._on_tensors else array
        return chosen, Scalar(self.host, f"{name}#0", scalar.type)

    def repeat(
        self, end: Scalar, step: int, carried: Array, body: Callable[[Scalar, Array], Array]
    ) -> Array:
        """Updates `carried` for each index from 0 to `end`."""
        start, stride = (self.host.number(number, "index").name for number in (0, step))
        index, inner, result = (next(self.code.names) for _ in range(3))
        header = f"scf.for {index} = {start} to {end.name} step {stride}"
        if self._on_tensors:
            header = f"{result} = {header} iter_args({inner} = {carried.name}) -> ({carried.type})"
            carried = replace(carried, name=inner)
        self.code.lines.append(f"{header} {{")
        with self._region():
            updated = body(Scalar(self.host, index, "index"), carried)
        self.code.lines += [*[f"scf.yield {updated}"] * self._on_tensors, "}"]
        return replace(carried, name=result) if self._on_tensors else carried

    @contextlib.contextmanager
    def _region(self) -> Iterator[None]:
        outer = len(self.code.temporaries)
        yield
        if not self._on_tensors:
            self.code.lines += [
                f"memref.dealloc {array}" for array in self.code.temporaries[outer:]
            ]
        del self.code.temporaries[outer:]

    def join(self, array: Array, outer: str, joined: str) -> Array:
        """Merges the axis `outer` and the next one into `joined`, whose size becomes dynamic."""
        at = array.axes.index(outer)
        groups = [[axis] for axis in range(len(array.axes))]
        groups[at : at + 2] = [[at, at + 1]]
        sizes = self._shape(array)
        both = sizes[at : at + 2]
        sizes[at : at + 2] = ["?" if "?" in both else str(int(both[0]) * int(both[1]))]
        of_type = f"{self.code.kind}<{'x'.join([*sizes, array.element])}>"
        name = self.code.emit(
            f"{self.code.kind}.collapse_shape {array.name} {groups} : {array.type} into {of_type}"
        )
        axes = (*array.axes[:at], joined, *array.axes[at + 2 :])
        return replace(array, name=name, type=of_type, axes=axes)

    def window(self, array: Array, axis: str, start: Scalar, length: Scalar, renamed: str) -> Array:
        """A view of `length` elements along `axis`."""
        offsets = [start.name if each == axis else "0" for each in array.axes]
        sizes = [
            length.name
            if each == axis
            else "1"
            if each in array.broadcast
            else str(self.code.sizes[each])
            for each in array.axes
        ]
        shape = "x".join(
            [*("?" if size.startswith("%") else size for size in sizes), array.element]
        )
        ranges = " ".join(f"[{', '.join(part)}]" for part in (offsets, sizes, ["1"] * len(sizes)))
        if self._on_tensors:
            of_type = f"tensor<{shape}>"
            name = self.code.emit(
                f"tensor.extract_slice {array.name}{ranges} : {array.type} to {of_type}"
            )
        else:
            # With every stride left open, the view's type does not depend on the sizes.
            layout = f"strided<[{', '.join('?' * len(sizes))}], offset: ?>"
            strided, of_type = f"{array.type[:-1]}, {layout}>", f"memref<{shape}, {layout}>"
            whole = self.code.emit(f"memref.cast {array} to {strided}")
            name = self.code.emit(f"memref.subview {whole}{ranges} : {strided} to {of_type}")
        axes = tuple(renamed if each == axis else each for each in array.axes)
        return replace(array, name=name, type=of_type, axes=axes)

    @staticmethod
    def _shape(array: Array) -> list[str]:
        return array.type.partition("<")[2].split("x")[: len(array.axes)]
