"""float32 power from tables of 32 entries, for a target that keeps such tables in registers and has a fused mad."""

from __future__ import annotations

import math

import numpy as np

from eltc.base.dtypes import F32
from eltc.scalar.elementary.coefficients import (
    EXP_STEP,
    EXP_TABLE,
    EXP_TABLE_LOW,
    LN2,
    LOG_INVERSES,
    LOG_TABLE,
    LOG_TABLE_LOW,
)
from eltc.scalar.elementary.floats import ordered_sum, polynomial, rounder
from eltc.scalar.machine import PICK_ENTRIES, pick
from eltc.scalar.values import Value, bitcast, bits, const, convert, fabs, mad, two_product

_BELOW_INDEX = 18  # the bits of a mantissa under the five that choose an entry
_LIMIT = 86  # exp of up to this, with either sign, is a normal number


def _log(x: Value) -> tuple[Value, Value]:
    """log(x) as a sum, from x = 2ⁿ·(1 + r)/inverse, where r is small and exact."""
    distance = bits(x) - (bits(const(1, F32)).literal - (1 << _BELOW_INDEX - 1))  # so 1 is in the middle of a piece
    piece, n = distance >> _BELOW_INDEX, convert(distance >> 23, F32)
    r = mad(bitcast(bits(x) - (distance & -(1 << 23)), F32), pick(piece, LOG_INVERSES[F32]), -1)
    linear, error = ordered_sum(mad(n, LN2[F32][0], pick(piece, LOG_TABLE[F32])), r)
    half = r * -0.5
    high = mad(half, r, linear)
    low = mad(n, LN2[F32][1], pick(piece, LOG_TABLE_LOW[F32])) + (error + mad(half, r, linear - high))
    return high, mad(half * r, r * polynomial(r, [-2 / 3, 2 / 4, -2 / 5, 2 / 6]), low)


def power_by_tables(x: Value, y: Value) -> tuple[Value, Value]:
    """x^y for a positive normal x, and whether the result is in the range in which that holds."""
    log_high, log_low = _log(x)
    high, low = two_product(y, log_high)
    field = mad(high, PICK_ENTRIES / math.log(2), rounder(F32))
    steps, (step, step_low) = field - rounder(F32), EXP_STEP[F32]
    r = mad(steps, -step, high) + mad(y, log_low, mad(steps, -step_low, low + pick(bits(field), EXP_TABLE_LOW[F32])))
    # The shifted field adds the exponent to an entry, and also the index, which is taken off here beforehand.
    entries = np.array(EXP_TABLE[F32], F32).view(np.int32) - (np.arange(PICK_ENTRIES, dtype=np.int32) << _BELOW_INDEX)
    scale = bitcast(bits(pick(bits(field), entries.view(F32).tolist())) + (bits(field) << _BELOW_INDEX), F32)
    # Just below x = 1, y·log_low takes r far outside its step, up to 1/8, so the series needs its fifth power.
    return mad(scale, mad(r * r, polynomial(r, [1 / 2, 1 / 6, 1 / 24, 1 / 120]), r), scale), fabs(high) < _LIMIT
