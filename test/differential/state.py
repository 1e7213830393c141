"""Updates of an argument that is in place, as a cache is."""

import numpy as np

from . import bounds, epilogues
from .bounds import Bounded
from .builder import Axis, shape
from .expressions import Space


def update_state(builder, x):
    """Writes the value into a larger argument. The program goes on with the old or the new one."""
    array, choose = builder.packed(x.space.store(x)), builder.choose
    if not array.axes or 0 in shape(array.axes):
        return array
    along = choose.below(len(array.axes))
    longer = Axis(array.axes[along].size + choose.below(4), array.axes[along].dynamic)
    axes = (*array.axes[:along], longer, *array.axes[along + 1 :])
    if not builder.affords(axes):
        return array
    number, old = len(builder.arguments), builder.argument(x.element, axes)
    on_tensors, new = builder.kind == "tensor", old
    if on_tensors and choose.one_in(4):
        new = _add_bias(builder, new)
    for _ in range(1 + choose.one_in(4)):
        new = choose.pick((_slice, _scatter) if on_tensors else (_slice,))(
            builder, new, array, along
        )
    if on_tensors and choose.one_in(4):
        new = _add_bias(builder, new)
    builder.parameters[number] += f" {{mublaslt.in_place = {len(builder.results)}}}"
    builder.in_place[number] = len(builder.results)
    builder.returns(new)
    return choose.pick((new, new, array, old if on_tensors else new))


def _add_bias(builder, state):
    if state.element.startswith("f8"):
        return state
    space = Space(builder, state.axes, grain=1000)
    return space.store(epilogues.bias(space.read(state)), into=state)


def _written(builder, name, state, rows, along, places):
    centre, radius = state.value.centre.copy(), state.value.radius.copy()
    where = (slice(None),) * along + (places,)
    centre[where], radius[where] = rows.value.centre, rows.value.radius
    return builder.define(name, state.element, state.axes, Bounded(centre, radius))


def _slice(builder, state, rows, along):
    length = rows.axes[along].size
    start = builder.choose.below(state.axes[along].size - length + 1)
    offsets = ["0"] * len(rows.axes)
    offsets[along] = builder.emit(
        f"arith.index_cast {builder.scalar_argument('i32', start)} : i32 to index"
    )
    extents = ", ".join(builder.extent(axis) for axis in rows.axes)
    window, name = (
        f"{state.name}[{', '.join(offsets)}] [{extents}] {[1] * len(offsets)}",
        state.name,
    )
    if builder.kind == "tensor":
        types = f"{builder.type(rows)} into {builder.type(state)}"
        name = builder.emit(f"tensor.insert_slice {rows.name} into {window} : {types}")
    else:
        inner = [state.axes[axis + 1 :] for axis in range(len(offsets))]
        strides = ("?" if any(a.dynamic for a in x) else str(int(np.prod(shape(x)))) for x in inner)
        layout = f", strided<[{', '.join(strides)}], offset: ?>"
        view_type = builder.type_of(rows.element, rows.axes, layout)
        view = builder.emit(f"memref.subview {window} : {builder.type(state)} to {view_type}")
        builder.lines.append(
            f"linalg.copy ins({builder.operands([rows])}) outs({view} : {view_type})"
        )
    return _written(builder, name, state, rows, along, slice(start, start + length))


def _scatter(builder, state, rows, along):
    axis = rows.axes[along]
    places = builder.random.permutation(state.axes[along].size)[: axis.size]
    table = builder.argument("i32", (axis, Axis(1)), places[:, None].astype(bounds.DTYPES["i32"]))
    source = builder.arranged(rows, (axis, *(each for each in rows.axes if each is not axis)))
    types = ", ".join(builder.type(each) for each in (source, state, table))
    name = builder.emit(
        f"tensor.scatter {source.name} into {state.name}[{table.name}] scatter_dims([{along}])"
        f" unique : ({types}) -> {builder.type(state)}"
    )
    return _written(builder, name, state, rows, along, places)
