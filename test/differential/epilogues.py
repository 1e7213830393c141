"""What may follow a contraction: each step maps a term to a term, in one of its spellings."""

import math

from . import bounds

SQRT_HALF = math.sqrt(0.5)
SQRT_TWO_OVER_PI = math.sqrt(2 / math.pi)
CUBIC = 0.044715


def scale(x):
    space = x.space
    if x.element in ("f32", "f64", "f16", "bf16") and space.choose.one_in(4):
        return x / space.choose.pick((4.0, 3.0, -0.7))
    return -x if space.choose.one_in(8) else x * space.factor(x.element)


def bias(x):
    return x + x.space.argument(x.element, x.space.axes[-1:])


def _some_axes(space):
    axes = tuple(axis for axis in space.axes if not space.choose.one_in(2))
    return space.choose.shuffled(axes) if space.choose.one_in(4) else axes


def addend(x):
    """A residual, a mask, a bias on any axis or a scalar; perhaps scaled or of a narrower type."""
    space, choose = x.space, x.space.choose
    axes = _some_axes(space) if choose.one_in(2) else space.axes
    narrow = x.element == "f32" and choose.one_in(6)
    y = space.cast(
        space.argument(choose.pick(("f16", "bf16")) if narrow else x.element, axes), x.element
    )
    if choose.one_in(3):
        y = y * space.factor(x.element)
    return choose.weighted({lambda: x + y: 4, lambda: x - y: 1, lambda: y - x: 1})()


def add_constant(x):
    return x + x.space.choose.pick((1, -5, 0))


def vector_scale(x):
    return x * x.space.argument(x.element, _some_axes(x.space)[-1:], finite=True)


def reuse(x):
    return x.space.choose.pick((lambda: x + x, lambda: x * x, lambda: x - x * 2))()


def relu(x):
    """The spellings that keep NaN."""
    space = x.space
    if bounds.is_integer(x.element):
        return space.extreme("maxsi", x, 0)
    predicate = space.choose.pick((None, "ugt", "uge", "olt", "ole"))
    if predicate is None:
        return space.extreme("maximumf", x, 0)
    return space.where(predicate, x, 0, *((x, 0) if predicate[0] == "u" else (0, x)))


def almost_relu(x):
    space = x.space
    spellings = (
        lambda: space.extreme("maxnumf", x, 0),
        lambda: space.where("ogt", x, 0, x, 0),
        lambda: space.where("ult", x, 0, 0, x),
        lambda: space.extreme("maximumf", x, 0.25),
        lambda: space.extreme("minimumf", x, 0),
        lambda: space.where("ugt", x, 0.5, x, 0),
        lambda: space.where("ugt", x, 0, 0, x),
        lambda: space.where("ugt", x, 0, x, x * 0.01),
        lambda: space.extreme("minimumf", relu(x), 1.5),
        lambda: space.where("ugt", x, 0, x * 2, 0),
    )
    return space.choose.pick(spellings)()


def _gate(x, curve, half=0.5, one=1):
    spellings = (
        lambda: x * ((curve + one) * half),
        lambda: (x * half) * (curve + one),
        lambda: (x * (curve + one)) * half,
        lambda: x * (curve * half + one * half),
        lambda: x * (curve + one) / (1 / half),
    )
    return x.space.choose.pick(spellings)()


def _erf_curve(x, factor=SQRT_HALF):
    return x.space.function("erf", x / (1 / factor) if x.space.choose.one_in(2) else x * factor)


def _tanh_curve(x, factor=SQRT_TWO_OVER_PI, cubic=CUBIC):
    space = x.space
    # torch-mlir takes pi to be 22/7.
    written = 0.797724 if factor == SQRT_TWO_OVER_PI and space.choose.one_in(4) else factor
    scale_ = space.constant(written, x.element, factor)
    if space.choose.one_in(3):
        return space.function("tanh", (x * scale_) * (x * cubic * x + 1))
    return space.function("tanh", (x + space.cube(x) * cubic) * scale_)


def gelu_erf(x):
    return _gate(x, _erf_curve(x))


def gelu_tanh(x):
    return _gate(x, _tanh_curve(x))


def _sigmoid(x):
    return x.space.constant(1, x.element) / (x.space.function("exp", -x) + 1)


def almost_gelu(x):
    spellings = (
        lambda: x * _sigmoid(x),
        lambda: x * _sigmoid(x * 1.702),
        lambda: _gate(x, _erf_curve(x, 0.7)),
        lambda: _gate(x, _erf_curve(x, -SQRT_HALF)),
        lambda: _gate(x, _erf_curve(x), half=0.25),
        lambda: _gate(x, _erf_curve(x), one=1.01),
        lambda: _gate(x, _erf_curve(x + 0.125)),
        lambda: _gate(x * 2, _erf_curve(x)),
        lambda: _gate(x, _tanh_curve(x, cubic=0.047)),
        lambda: _gate(x, _tanh_curve(x, factor=0.79)),
        lambda: _gate(x, x.space.function("tanh", x * SQRT_HALF)),
        lambda: _gate(x.space.argument(x.element, x.space.axes), _erf_curve(x)),
    )
    return x.space.choose.pick(spellings)()


def relu_gradient(dy, x):
    """`x` is the activation's input or its output. The spellings differ for NaN and at 0."""
    space = dy.space
    spellings = (
        lambda: space.where("ogt", x, 0, dy, 0),
        lambda: space.where("ole", x, 0, 0, dy),
        lambda: space.where("ugt", x, 0, dy, 0),
        lambda: space.where("oge", x, 0, dy, 0),
        lambda: dy * space.where("ogt", x, 0, 1, 0),
    )
    return space.choose.pick(spellings)()


def gelu_erf_gradient(dy, x):
    density = x.space.function("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return dy * ((_erf_curve(x) + 1) * 0.5 + x * density)


def gelu_tanh_gradient(dy, x):
    curve = x.space.function("tanh", (x + x.space.cube(x) * CUBIC) * SQRT_TWO_OVER_PI)
    slope = (x * x * (3 * CUBIC) + 1) * SQRT_TWO_OVER_PI
    return dy * ((curve + 1) * 0.5 + x * 0.5 * (-(curve * curve) + 1) * slope)


GRADIENTS = {relu: relu_gradient, gelu_erf: gelu_erf_gradient, gelu_tanh: gelu_tanh_gradient}


def gradient(dy):
    x = dy.space.argument(dy.element, dy.space.axes)
    return dy.space.choose.pick(list(GRADIENTS.values()))(dy, x)


def cast(x):
    targets = {"f32": ("bf16", "f16", "f64"), "i32": ("f32", "f32", "f32", "i8"), "i8": ("i32",)}
    y = x.space.cast(x, x.space.choose.pick(targets.get(x.element, ("f32",))))
    # Sums of int8 products are too large for f16.
    return y * 2.0**-12 if x.element == "i32" and y.element == "f32" else y


def quantize(x):
    space = x.space
    element, largest = space.choose.pick((("f8E4M3FN", 448), ("f8E5M2", 57344), ("f8E4M3FN", 2)))
    x = (
        x * space.choose.pick((1.5, 100.0))
        if space.choose.one_in(2)
        else x * space.factor(x.element)
    )
    return space.cast(
        space.extreme("minimumf", space.extreme("maximumf", x, -largest), largest), element
    )


LINEAR = {bias: 6, scale: 4, addend: 5, vector_scale: 2, add_constant: 1, reuse: 1}
FLOAT = LINEAR | {relu: 4, gelu_erf: 2, gelu_tanh: 2, almost_relu: 2, almost_gelu: 2}
FLOAT |= {gradient: 2, cast: 4}


def steps_for(element):
    if element.startswith("f8"):
        return {cast: 1}
    if bounds.is_complex(element):
        return LINEAR
    return LINEAR | {relu: 2, cast: 10} if bounds.is_integer(element) else FLOAT | {quantize: 1}
