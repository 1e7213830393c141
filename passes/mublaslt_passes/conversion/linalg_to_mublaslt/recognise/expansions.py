"""The polynomial expansions of erf and erfc that StableHLO puts in their place.

An expression counts as one only if its normal form is the expansion's, term for term.
"""

from __future__ import annotations

from collections.abc import Sequence

from .algebra import Algebra, Condition
from .polynomial import Polynomial

# fmt: off
_ERF_SMALL_32 = (
    7.85386146e-5, -8.0101937e-4, 0.00518832775, -0.0268538129, 0.112835854, -0.37612626,
    1.12837911,
)
_ERFC_NEAR_32 = (
    2.32682e-2, -0.138703942, 0.368742466, -0.582473278, 0.621000468, -0.494451523, 0.340488,
    -0.274112701, 0.563825965,
)
_ERFC_FAR_32 = (
    -10.477664, 12.9772, -7.49551868, 2.92101908, -1.01526523, 0.42184633, -0.282076746,
    0.564189494,
)
_ERF_RATIO_32 = (
    (
        -2.72614237e-10, 2.77068146e-8, -2.10102394e-6, -5.69250624e-5, -7.34990637e-4,
        -2.9546e-3, -0.0160960332,
    ),
    (-1.45660715e-5, -2.13374049e-4, -0.00168282702, -0.00737332925, -0.0142647391),
)
_ERF_SMALL_64 = (
    (9.60497373987, 90.0260197204, 2232.00534595, 7003.32514113, 55592.3013010),
    (1.0, 33.5617141648, 521.357949780, 4594.32382971, 22629.0000614, 49267.3942609),
)
_ERFC_NEAR_64 = (
    (
        2.46196981474e-10, 0.564189564831, 7.46321056442, 48.6371970986, 196.520832956,
        526.445194995, 934.528527172, 1027.55188690, 557.535335369,
    ),
    (
        1.0, 13.2281951155, 86.7072140886, 354.937778888, 975.708501743, 1823.90916688,
        2246.33760819, 1656.66309194, 557.535340818,
    ),
)
_ERFC_FAR_64 = (
    (0.564189583548, 1.27536670760, 5.01905042251, 6.16021097993, 7.40974269950, 2.97886665372),
    (1.0, 2.26052863220, 9.39603524938, 12.0489539808, 17.0814450748, 9.60896809063, 3.36907645100),
)
# fmt: on


def select(algebra: Algebra, test: Condition, yes: Polynomial, no: Polynomial) -> Polynomial:
    """`algebra.select`, or erf or erfc if this is the branch at |z| < 1 that ends one."""
    result = algebra.select(test, yes, no)
    linear = test.margin.linear()
    if not linear or linear[:2] != (1, -1) or linear[2].name != "abs":
        return result
    z = linear[2].args[0]
    erf = algebra.odd("erf", z)
    for small, large in (_parts_32(algebra, z), _parts_64(algebra, z)):
        if algebra.same(yes, 1 - small) and algebra.same(no, large):
            return 1 - erf
        if algebra.same(yes, small) and algebra.same(no, 1 - large):
            return erf
    return result


def divide(algebra: Algebra, top: Polynomial, bottom: Polynomial) -> Polynomial:
    """`top / bottom`, or erf if this is its rational form over z clamped to [-4, 4]."""
    if len(bottom.symbols) == 1:
        z = clamped = Polynomial.of(next(iter(bottom.symbols)))
        limits = set()
        while (linear := z.linear()) and linear[2].name == "select False True":
            margin, inner, limit = linear[2].args
            if limit.constant not in (-4, 4):
                break
            inside = (limit - inner) * (limit.constant / abs(4 * inner.leading))
            if linear[:2] != (0, 1) or not algebra.same(margin, inside):
                break
            limits.add(limit.constant)
            z = inner
        if len(limits) == 2:
            above, below = (_horner(clamped**2, row) for row in _ERF_RATIO_32)
            if algebra.same(top, clamped * above) and algebra.same(bottom, below):
                return algebra.odd("erf", z)
    return top * algebra.reciprocal(bottom)


def _horner(x: Polynomial, coefficients: Sequence[float]) -> Polynomial:
    result = Polynomial.of(coefficients[0])
    for coefficient in coefficients[1:]:
        result = result * x + coefficient
    return result


def _parts_32(algebra: Algebra, z: Polynomial) -> tuple[Polynomial, Polynomial]:
    """erf for small z, and erfc for the rest."""
    size, inverse = algebra.call("abs", z), algebra.reciprocal(z * z)
    near, far = _horner(inverse, _ERFC_NEAR_32), _horner(inverse, _ERFC_FAR_32)
    scale = algebra.call("exp", -(z * z)) * algebra.reciprocal(size)
    tail = scale * algebra.select(Condition(2 - size), near, far)
    return z * _horner(z * z, _ERF_SMALL_32), _reflected(algebra, z, tail, 88.7228394)


def _parts_64(algebra: Algebra, z: Polynomial) -> tuple[Polynomial, Polynomial]:
    def ratio(x: Polynomial, rows: Sequence[Sequence[float]]) -> Polynomial:
        return _horner(x, rows[0]) * algebra.reciprocal(_horner(x, rows[1]))

    size, scale = algebra.call("abs", z), algebra.call("exp", -(z * z))
    near, far = scale * ratio(size, _ERFC_NEAR_64), scale * ratio(size, _ERFC_FAR_64)
    tail = algebra.select(Condition(8 - size), near, far)
    return z * ratio(z * z, _ERF_SMALL_64), _reflected(algebra, z, tail, 709.782712893)


def _reflected(algebra: Algebra, z: Polynomial, tail: Polynomial, underflow: float) -> Polynomial:
    tail = algebra.select(Condition(z * z - underflow), Polynomial.of(0), tail)
    return algebra.select(Condition(-z), 2 - tail, tail)
