"""The other exact ufuncs of NumPy. They work inside a kernel, as np.fmax and so on, and are no names of eltc's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, F16, I32, U8, OperandType
from eltc.graph.geometry import Attrs
from eltc.graph.op import Rule, Traits, Typing
from eltc.ops import arithmetic
from eltc.ops.define import Decorator, elementwise
from eltc.ops.rules import FLOATING, like
from eltc.scalar import elementary, integers, values
from eltc.scalar.casts import widen
from eltc.scalar.values import Value, bitcast, bits, const, convert, equal, is_nan, not_equal, repeat_while, select

FAMILY = "ufunc"
HIDDEN = Traits(public=False)


def _like(ufunc: np.ufunc, *, widened: bool = True, traits: Traits = HIDDEN) -> Decorator:
    return elementwise(FAMILY, like(ufunc), reference=ufunc, widened=widened, traits=traits)


@_like(np.fabs, traits=HIDDEN._replace(clears_sign=True))
def fabs(x: Value) -> Value:
    return values.fabs(x)


@_like(np.fmax, traits=HIDDEN._replace(any_zero_sign=True))
def fmax(x1: Value, x2: Value) -> Value:
    return select(is_nan(x1), x2, values.greater(x2, x1)) if dtypes.is_float(x1.dtype) else arithmetic.larger(x1, x2)


@_like(np.fmin, traits=HIDDEN._replace(any_zero_sign=True))
def fmin(x1: Value, x2: Value) -> Value:
    return select(is_nan(x1), x2, values.lesser(x2, x1)) if dtypes.is_float(x1.dtype) else arithmetic.smaller(x1, x2)


@_like(np.heaviside)
def heaviside(x1: Value, x2: Value) -> Value:
    return select(x1 > 0, 1, select(x1 < 0, 0, select(is_nan(x1), x1, x2)))


def _next(x: Value, toward: Value) -> Value:
    """The next float after x in a direction. It works on bits, so that it is exact where subnormals are flushed."""
    sign = const(-0.0, x.dtype)
    a, b = (select(bits(each) < 0, bits(sign) - bits(each), bits(each)) for each in (x, toward))
    stepped = bits(x) + select((a < b) ^ (a < 0), 1, const(-1, a.dtype))
    stepped = select(equal(a, 0), bits(toward) & bits(sign) | 1, stepped)
    moved = select(equal(a, b), x if x.dtype == F16 else toward, bitcast(stepped, x.dtype))  # as in NumPy, for zeros
    return select(is_nan(widen(x)), x, select(is_nan(widen(toward)), toward, moved))


@_like(np.nextafter, widened=False)
def nextafter(x1: Value, x2: Value) -> Value:
    return _next(x1, x2)


@_like(np.spacing, widened=False)
def spacing(x: Value) -> Value:
    """NumPy steps up from a float16 and from a zero, and away from zero otherwise."""
    is_downward = const(False, BOOL) if x.dtype == F16 else bits(x) < 0 if x.dtype == dtypes.BF16 else x < 0
    neighbour = _next(x, select(is_downward, const(-np.inf, x.dtype), const(np.inf, x.dtype)))
    return select(values.is_finite(widen(x)), widen(neighbour) - widen(x), np.nan)


@_like(np.ldexp)
def ldexp(x1: Value, x2: Value) -> Value:
    return elementary.ldexp(x1, x2)


@elementwise(FAMILY, FLOATING, reference=lambda x: np.frexp(x)[0], traits=HIDDEN)
def fraction_of(x: Value) -> Value:
    return elementary.frexp(x)[0]


def _to_int32(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    return FLOATING.resolve(types, attrs)._replace(result=I32)


@elementwise(FAMILY, Rule(dtypes.ARITHMETIC, _to_int32), reference=lambda x: np.frexp(x)[1], traits=HIDDEN)
def exponent_of(x: Value) -> Value:
    return elementary.frexp(x)[1]


def _magnitude(x: Value) -> Value:
    return bitcast(select(x < 0, -x, x), dtypes.unsigned_like(x.dtype))


def _gcd(a: Value, b: Value) -> Value:
    return repeat_while(lambda a, b: not_equal(b, 0), lambda a, b: (b, integers.trunc_divmod(a, b)[1]), (a, b))[0]


@_like(np.gcd)
def gcd(x1: Value, x2: Value) -> Value:
    return _gcd(_magnitude(x1), _magnitude(x2))


@_like(np.lcm)
def lcm(x1: Value, x2: Value) -> Value:
    a, b = _magnitude(x1), _magnitude(x2)
    return integers.trunc_divmod(a, _gcd(a, b))[0] * b


@_like(np.bitwise_count)
def bitwise_count(x: Value) -> Value:
    """Sums of 2 bits, of 4 and of 8, and then a product adds up the bytes."""
    counts, ones = _magnitude(x), (1 << 8 * x.dtype.itemsize) - 1
    for width in (1, 2, 4):
        mask = ones // ((1 << width) + 1)
        counts = (counts & mask) + (counts >> width & mask)
    return convert(counts * (ones // 255) >> 8 * x.dtype.itemsize - 8, U8)
