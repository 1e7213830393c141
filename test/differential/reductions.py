"""Reductions of an array to the axes that are kept."""

from . import bounds
from .expressions import arithmetic_op


def reduce_to(builder, array, kept, op, value, start=0):
    out = builder.filled(start, array.element, kept)
    if builder.choose.one_in(2):
        dimensions = [index for index, axis in enumerate(array.axes) if axis not in kept]
        ins = builder.operands([array])
        text = f"linalg.reduce {{ {op} }} ins({ins}) OUTS dimensions = {dimensions}"
        return builder.into(out, text, value, False)
    body = [f"%r = {op} %in0, %out : {array.element}", f"linalg.yield %r : {array.element}"]
    return builder.generic(array.axes, [(array, array.axes)], out, body, value)


def sum_to(builder, array, kept):
    kept = () if kept == array.axes else kept
    summed = tuple(index for index, axis in enumerate(array.axes) if axis not in kept)
    unit = bounds.roundoff(array.element)
    value = bounds.total(array.value, summed, unit)
    if builder.small_integers and array.value.centre.size >= bounds.LONG_SUM * value.centre.size:
        size = array.value.size.sum(summed)
        value = bounds.on_grid(value, bounds.grid(array.value), size, unit)
    value = bounds.rounded(value, array.element, False)
    return reduce_to(builder, array, kept, arithmetic_op("add", array.element), value)
