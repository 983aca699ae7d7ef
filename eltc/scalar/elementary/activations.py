"""Activations that are built on the exponential. None of them branches."""

from __future__ import annotations

import math

import numpy as np

from eltc.scalar.elementary import exponential, logarithm
from eltc.scalar.elementary.coefficients import (
    GELU_FACTOR,
    GELU_OFFSET,
    NORMAL_PEAK,
    NORMAL_TAIL_DENOMINATOR,
    NORMAL_TAIL_NUMERATOR,
)
from eltc.scalar.elementary.floats import (
    clamp,
    exponent_bias,
    flip_sign,
    negative_abs,
    ordered_sum,
    polynomial,
    sign_of,
)
from eltc.scalar.values import Value, const, fabs, greater, is_nan, lesser, mad, select, two_product

# x·exp(x) is a normal number for this many binades after exp(x) no longer is. It is odd, as the bias is,
# so that both ways of computing swish round a tie in the reduction alike and give the same bits.
_HEADROOM = 13
# tanh(softplus(x)) rounds to 1 from here on, in either type.
_MISH_LIMIT = 20


def _exp_factors(x: Value, low: Value | None = None) -> tuple[Value, Value]:
    """exp(x + low) as a small number times a power of two, which is 0 at `vanishing` with the headroom."""
    reduced = exponential.reduce(x, exponent_bias(x.dtype) + _HEADROOM)
    r = reduced.r if low is None else reduced.r + low
    return exponential.exp_near_zero(r, 2.0**-_HEADROOM), exponential.power_of_two(reduced.field)


def _gate(x: Value, bounded: Value, exponent: Value, low: Value | None = None) -> Value:
    """x·sigmoid(z) for a z with the sign of x. `exponent + low` is -|z|, and `bounded` is a finite -|x|."""
    small, power = _exp_factors(exponent, low)
    return select(x < 0, bounded * power * small, x) / mad(small, power, 1)


def elu(x: Value, alpha: Value) -> Value:
    below = exponential.expm1_of_negative(x)
    return select(x < 0, below if alpha.literal == 1 else alpha * below, x)


def sigmoid(x: Value) -> Value:
    decay = exponential.exp_of_negative(negative_abs(x))
    return select(x < 0, decay, 1) / (decay + 1)


def swish(x: Value, slope: Value) -> Value:
    dtype = x.dtype
    if slope.literal == 1:
        bounded = greater(exponential.vanishing(dtype, _HEADROOM), negative_abs(x))
        return _gate(x, bounded, bounded)
    # The product's rounding error counts, since the exponential multiplies it by up to 88 or 709.
    # The operands move towards each other first, as that error is exact only for moderate ones.
    step = 2.0 ** (8 * dtype.itemsize)
    up, down = (select(fabs(slope) < 1, factor, const(1 / factor, dtype)) for factor in (step, 1 / step))
    z, low = two_product(slope * up, x * down)
    # The NaN of 0·inf becomes the bound here, which leaves x, as it should be. Any x may meet any z, so
    # the power of two has to span twice the exponent range.
    exponent = greater(negative_abs(z), 2 * exponential.vanishing(dtype))
    reduced = exponential.reduce(exponent, 2 * exponent_bias(dtype))
    near = exponential.exp_near_zero(reduced.r - flip_sign(exponential.usable_error(low), sign_of(z)))
    first, second = exponential.two_factors(reduced.field)
    largest = float(np.finfo(dtype).max)
    top = select(z < 0, clamp(x, -largest, largest) * first * near * second, x)
    return top / mad(near * first, second, select(is_nan(slope), slope, 1))


def softplus(x: Value) -> Value:
    decay = exponential.exp_of_negative(negative_abs(x))
    halved = decay > math.sqrt(2) - 1
    n, f = select(halved, 1, const(0, x.dtype)), select(halved, mad(decay, 0.5, -0.5), decay)
    return greater(0, x) + logarithm.natural(n, f)


def mish(x: Value, threshold: Value) -> Value:
    bounded = clamp(x, exponential.vanishing(x.dtype, _HEADROOM), _MISH_LIMIT)
    small, power = _exp_factors(bounded)
    # tanh(softplus(x)) = e·(e + 2)/(e·(e + 2) + 2), where e = exp(x)
    product = small * mad(small, power, 2)
    gated = bounded * power * (product / mad(product, power, 2))
    return select(x > lesser(threshold, _MISH_LIMIT), x, gated)


def gelu(x: Value) -> Value:
    dtype = x.dtype
    size = lesser(math.sqrt(-2 * exponential.vanishing(dtype)), fabs(x))
    exponent, low = two_product(size, size * -0.5)
    reduced = exponential.reduce(exponent, exponent_bias(dtype))
    # As 1/(size + p/q), the rounding errors of p and q fade in the tail, where they are largest.
    p, q = polynomial(size, NORMAL_TAIL_NUMERATOR[dtype]), polynomial(size, NORMAL_TAIL_DENOMINATOR[dtype])
    # tail·power is -erfc(|x|/√2)/2, which underflows before its product with x does.
    tail = q / mad(size, q, p) * exponential.exp_near_zero(reduced.r + low, -NORMAL_PEAK[dtype][0])
    power = exponential.power_of_two(reduced.field)
    return select(x < 0, size * power * tail, x * mad(tail, power, 1))


def gelu_tanh(x: Value) -> Value:
    dtype = x.dtype
    (factor, factor_low), (offset, offset_low) = GELU_FACTOR[dtype], GELU_OFFSET[dtype]
    # z = factor·x·(x² + offset), in two parts for the same reason as in `swish`.
    limit = min(np.roots([factor, 0, factor * offset, -exponential.vanishing(dtype, _HEADROOM)]).real)
    bounded = greater(float(limit), negative_abs(x))
    square, square_low = two_product(bounded, bounded)
    total, total_low = ordered_sum(offset, square)  # exact in either order, since the offset is short
    scaled, scaled_low = two_product(bounded, factor)
    z, low = two_product(scaled, total)
    low = mad(scaled, total_low + (square_low + offset_low), low)
    return _gate(x, bounded, z, mad(mad(bounded, factor_low, scaled_low), total, low))
