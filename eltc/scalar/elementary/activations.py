"""Activations that are built on the exponential."""

from __future__ import annotations

import math

import numpy as np

from eltc.base.dtypes import F32
from eltc.scalar.elementary import exponential, logarithm
from eltc.scalar.elementary.coefficients import (
    GELU_FACTOR,
    GELU_OFFSET,
    NORMAL_PEAK,
    NORMAL_PIECE_WIDTH,
    NORMAL_PIECES,
    NORMAL_TAIL_DENOMINATOR,
    NORMAL_TAIL_NUMERATOR,
)
from eltc.scalar.elementary.floats import (
    clamp,
    exponent_bias,
    flip_sign,
    negative_abs,
    ordered_sum,
    picked_polynomial,
    polynomial,
    rough_quotient,
    rounder,
    sign_of,
)
from eltc.scalar.machine import PICK_ENTRIES, either
from eltc.scalar.values import Value, bits, const, fabs, greater, is_nan, lesser, mad, rarely, select, two_product

# tanh(softplus(x)) rounds to 1 from here on, in either type.
_MISH_LIMIT = 20


def _gate(x: Value, bounded: Value, exponent: Value, low: Value | None = None) -> Value:
    """x·sigmoid(z) for a z with the sign of x. `exponent + low` is -|z|, and `bounded` is a finite -|x|."""
    small, power = exponential.factors(exponent, low)
    return rough_quotient(select(x < 0, bounded * power * small, x), mad(small, power, 1))


def elu(x: Value, alpha: Value) -> Value:
    below = exponential.expm1_of_negative(x)
    return select(x < 0, below if alpha.literal == 1 else alpha * below, x)


def sigmoid(x: Value) -> Value:
    decay = exponential.exp_of_negative(negative_abs(x))
    return rough_quotient(select(x < 0, decay, 1), decay + 1)


def swish(x: Value, slope: Value) -> Value:
    dtype = x.dtype
    if slope.literal == 1:
        bounded = greater(exponential.vanishing(dtype), negative_abs(x))
        return _gate(x, bounded, bounded)
    # The product's rounding error counts, since the exponential multiplies it by up to 88 or 709.
    # The operands move towards each other first, as that error is exact only for moderate ones.
    step = 2.0 ** (8 * dtype.itemsize)
    up, down = (select(fabs(slope) < 1, factor, const(1 / factor, dtype)) for factor in (step, 1 / step))
    z, low = two_product(slope * up, x * down)
    # The NaN of 0·inf becomes the bound here, which leaves x, as it should be. Any x may meet any z, so
    # the power of two has to span twice the exponent range.
    exponent = greater(negative_abs(z), -2 * exponent_bias(dtype) * math.log(2))
    reduced = exponential.reduce(exponent, 2 * exponent_bias(dtype))
    near = exponential.exp_near_zero(reduced.r - flip_sign(exponential.usable_error(low), sign_of(z)))
    first, second = exponential.two_factors(reduced.field)
    largest = float(np.finfo(dtype).max)
    top = select(z < 0, clamp(x, -largest, largest) * first * near * second, x)
    return rough_quotient(top, mad(near * first, second, select(is_nan(slope), slope, 1)))


def softplus(x: Value) -> Value:
    decay = exponential.exp_of_negative(negative_abs(x))
    halved = decay > math.sqrt(2) - 1
    n, f = select(halved, 1, const(0, x.dtype)), select(halved, mad(decay, 0.5, -0.5), decay)
    return greater(0, x) + logarithm.natural(n, f)


def mish(x: Value, threshold: Value) -> Value:
    bounded = clamp(x, exponential.vanishing(x.dtype), _MISH_LIMIT)
    small, power = exponential.factors(bounded)
    # tanh(softplus(x)) = e·(e + 2)/(e·(e + 2) + 2), where e = exp(x)
    product = small * mad(small, power, 2)
    gated = bounded * power * rough_quotient(product, mad(product, power, 2))
    return select(x > lesser(threshold, _MISH_LIMIT), x, gated)


def gelu(x: Value) -> Value:
    everywhere = _gelu_by_exponential(x)
    if x.dtype != F32:
        return everywhere
    # gelu(x) = max(x, 0) - |x|·Φ(-|x|), with a polynomial for each piece of Φ.
    (width,), last = NORMAL_PIECE_WIDTH[F32], PICK_ENTRIES - 1
    size = lesser((last + 0.49) * width, fabs(x))
    field = mad(size, 1 / width, rounder(F32))
    tail = picked_polynomial(mad(field - rounder(F32), -width, size), bits(field), NORMAL_PIECES[F32])
    by_pieces = mad(-size, tail, greater(0, x))
    return either(rarely(x < -(last + 0.49) * width, [everywhere], [by_pieces])[0], everywhere)


def _gelu_by_exponential(x: Value) -> Value:
    dtype = x.dtype
    size = lesser(math.sqrt(-2 * exponential.vanishing(dtype)), fabs(x))
    small, power = exponential.factors(*two_product(size, size * -0.5), -NORMAL_PEAK[dtype][0])
    # As 1/(size + p/q), the rounding errors of p and q fade in the tail, where they are largest.
    p, q = polynomial(size, NORMAL_TAIL_NUMERATOR[dtype]), polynomial(size, NORMAL_TAIL_DENOMINATOR[dtype])
    # tail·power is -erfc(|x|/√2)/2, which underflows before its product with x does.
    tail = rough_quotient(q, mad(size, q, p)) * small
    return select(x < 0, size * power * tail, x * mad(tail, power, 1))


def gelu_tanh(x: Value) -> Value:
    dtype = x.dtype
    (factor, factor_low), (offset, offset_low) = GELU_FACTOR[dtype], GELU_OFFSET[dtype]
    # z = factor·x·(x² + offset), in two parts for the same reason as in `swish`.
    limit = min(np.roots([factor, 0, factor * offset, -exponential.vanishing(dtype)]).real)
    bounded = greater(float(limit), negative_abs(x))
    square, square_low = two_product(bounded, bounded)
    total, total_low = ordered_sum(offset, square)  # exact in either order, since the offset is short
    scaled, scaled_low = two_product(bounded, factor)
    z, low = two_product(scaled, total)
    low = mad(scaled, total_low + (square_low + offset_low), low)
    return _gate(x, bounded, z, mad(mad(bounded, factor_low, scaled_low), total, low))
