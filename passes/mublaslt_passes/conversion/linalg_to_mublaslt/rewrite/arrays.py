"""Supplies an expression as an array: a view if it is stored already, else a new generic."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped

from .. import axes
from ..axes import Axis, Layout
from ..decide.geometry import Storage, runs_of
from ..read.contraction import Gather, Sum
from ..read.expression import Graph, Node, loads_in
from .scalars import Bound, generic
from .sizes import run_size
from .views import regroup


class ArrayBuilder:
    """Builds at the current insertion point, on tensors or else on memrefs."""

    def __init__(self, graph: Graph, on_tensors: bool) -> None:
        self.graph, self.on_tensors = graph, on_tensors
        self._temporaries: list[ir.Value] = []

    def release(self) -> None:
        """Frees the buffers that were made so far."""
        while self._temporaries:
            builder.do("memref.dealloc", self._temporaries.pop())

    def empty(self, layout: Layout, of_type: str) -> ir.Value:
        sizes, shape = [run_size(run) for run in layout], [axes.static_size(run) for run in layout]
        kind = shaped.array_type(shape, ir.Type.parse(of_type), self.on_tensors)
        array = shaped.empty_of(kind, sizes)
        self._temporaries += [] if self.on_tensors else [array]
        return array

    def supply(self, node: Node, layout: Layout, like: ir.Value | None = None) -> ir.Value:
        """`node` with the dimensions `layout`, and with the shape of `like` if that is given."""
        segments = axes.segments(layout)
        if segments is None:
            return self._with_aliases_apart(node, layout, like)
        runs = tuple(segment.run for segment in segments)
        if node.kind == "load":
            storage = Storage.of(node)
            if storage.order == axes.flatten(layout) and all(map(storage.holds, runs)):
                return regroup(self._stored(node), node.layout, layout, like)
        shape = [axes.static_size(run) for run in runs]
        is_real = not node.type.startswith("complex")
        if node.kind == "constant" and self.on_tensors and None not in shape and is_real:
            of_type = shaped.array_type(shape, ir.Type.parse(node.type))
            return regroup(builder.constant(node.constant, of_type), runs, layout, like)
        loops = _loops(runs, loads_in(node))
        result = self._compute(node, loops, self.empty(loops, node.type), loops)
        return regroup(result, loops, layout, like)

    def _with_aliases_apart(self, node: Node, layout: Layout, like: ir.Value | None) -> ir.Value:
        """As for 6x4 reshaped to 4x6 and transposed: the 4x6 array is made, and then reordered."""
        layout = axes.resolved(layout)
        together = axes.with_aliases_together(layout)
        plain = {axis: Axis(axis.size, axis.origin) for (axis,) in together if axis.alias}

        def renamed(runs: Layout) -> Layout:
            return tuple(tuple(plain.get(axis, axis) for axis in run) for run in runs)

        load = self.graph.load(self.supply(node, together), renamed(together))
        return self.supply(load, renamed(layout), like)

    def store(self, node: Node, buffer: ir.Value, layout: Layout) -> None:
        """Writes `node` to a memref."""
        loops = _loops(axes.resolved(layout), loads_in(node))
        self._compute(node, loops, regroup(buffer, layout, loops), loops)

    def _compute(
        self, node: Node, loops: Layout, init: ir.Value, kept: Layout, total: Node | None = None
    ) -> ir.Value:
        inputs = []
        for load in loads_in(node):
            order = axes.flatten(load.layout) or ()
            own = sorted((run for run in loops if run[0] in order), key=lambda r: order.index(r[0]))
            value = regroup(self._stored(load), load.layout, tuple(own))
            inputs.append(Bound(load, value, shaped.index_map(loops, own)))
        return generic(inputs, [Bound(node, init, shaped.index_map(loops, kept))], total)[0]

    def _stored(self, load: Node) -> ir.Value:
        """The array of a load, which is made now if it has only a recipe."""
        if isinstance(load.recipe, Gather):
            return self._gather(load, load.recipe)
        if isinstance(load.recipe, Sum):
            return self._sum(load, load.recipe)
        assert load.value is not None
        return load.value

    def _gather(self, load: Node, recipe: Gather) -> ir.Value:
        loops, count = range(recipe.index.n_dims), len(recipe.loops)
        renumbered = shaped.index_map(recipe.loops, loops, set(loops) - set(recipe.loops))
        index = ir.AffineMap.get(count, 0, [x.compose(renumbered) for x in recipe.index.results])
        output = Bound(load, self.empty(load.layout, load.type), ir.AffineMap.get_identity(count))
        return generic([Bound(load, recipe.source, index)], [output])[0]

    def _sum(self, load: Node, recipe: Sum) -> ir.Value:
        loops = _loops(
            (*axes.resolved(load.layout), axes.leaves(recipe.over)), loads_in(recipe.term)
        )
        kept = tuple(run for run in loops if run[0] not in axes.leaves(recipe.over))
        zero = self.graph.constant(0, load.type)
        init = self._compute(zero, kept, self.empty(kept, load.type), kept)
        total = self.graph.root(load.type)
        result = self._compute(
            self.graph.combine("add", total, recipe.term), loops, init, kept, total
        )
        return regroup(result, kept, load.layout)


def _loops(runs: Layout, loads: list[Node]) -> Layout:
    """`runs`, cut wherever one of `loads` has a boundary between dimensions."""
    storages = [Storage.of(load) for load in loads]

    def adjoin(major: Axis, minor: Axis) -> bool:
        return all(storage.adjoins(major, minor, within_dimension=True) for storage in storages)

    return tuple(loop for run in runs for loop in runs_of(run, adjoin))
