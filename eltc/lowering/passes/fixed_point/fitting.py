"""Finds the formula behind a table of codes, and proves it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eltc.base.dtypes import F32, I32, I64, Array
from eltc.ops.formulas import FACTOR_BITS, fixed_product_of, scaled_product_of
from eltc.scalar.machine import WEIGHT_BITS

LEAST_SHIFT = 16  # so that a code comes from the high half of a total alone
_SEARCH_BITS = 7  # least squares finds a slope to within this many fraction bits, and a search finds the rest
_CRITICAL = 24  # points that each step of the search adds
_NEAR = 0.03  # of a code; only points this near a threshold can decide the search
_MOVES_PER_BIT = 32
_ROUNDS = 4  # of searching again, with the points that the last slopes came near
_FINE_SHIFT = 44  # a product's factor is searched with more bits than a float32 has


class Formula(NamedTuple):
    """clip((total + offset) >> shift, low, high), in int32."""

    offset: int
    shift: int
    low: int
    high: int
    doubt_mask: int  # unless it is 0, the formula may be wrong where total + offset has none of these bits
    terms: tuple[int, ...]  # of the total: each operand's slope, or the last three operands of a product's op


class _Plane(NamedTuple):
    slopes: Array
    values: Array  # at each point, before rounding and clipping


def fit_linear(operands: Sequence[Array], codes: Array, max_doubt: float) -> Formula | None:
    """The arrays are flat. `max_doubt` is the share of the points at which the formula may be in doubt."""
    points, codes = np.array(operands, I64), codes.astype(I64)
    if (plane := _least_squares(points, codes)) is None:
        return None
    shift = _shift_for(plane)
    if len(operands) == 2:
        shift = min(shift, WEIGHT_BITS - 1 - int(np.frexp(np.abs(plane.slopes).max() * 1.01)[1]))
    slopes = _refined(points, codes, plane, shift)
    if shift < LEAST_SHIFT or (len(operands) == 2 and np.abs(slopes).max() >= 1 << WEIGHT_BITS - 1):
        return None
    return _proved(_dot(slopes, points), codes, shift, tuple(slopes.tolist()), max_doubt)


def fit_product(operands: Sequence[Array], codes: Array, max_doubt: float, *, in_integers: bool) -> Formula | None:
    """Fits a formula for `fixed_product` if it is `in_integers`, and otherwise for `scaled_product`."""
    (a, b), codes = np.array(operands, I64), codes.astype(I64)
    if (expanded := _least_squares(np.array([a * b, b, a]), codes)) is None or expanded.slopes[0] == 0:
        return None
    zeros = np.rint(-expanded.slopes[1:] / expanded.slopes[0]).clip(-256, 511).astype(int).tolist()
    products = ((a - zeros[0]) * (b - zeros[1]))[None]
    if (plane := _least_squares(products, codes)) is None:
        return None
    shift, slope = _shift_for(plane), int(_refined(products, codes, plane, _FINE_SHIFT)[0]) * 2.0**-_FINE_SHIFT
    if in_integers:
        shift = min(shift, 31 - FACTOR_BITS - int(np.frexp(slope * 1.001)[1]))
        total, factor = fixed_product_of, round(slope * 2.0 ** (shift + FACTOR_BITS))
        fits = max(np.abs(a - zeros[0]).max(), np.abs(b - zeros[1]).max()) <= 255
    else:
        total, factor = scaled_product_of, int(F32.type(slope * 2.0**shift).view(I32))
        fits = np.abs(products).max() * abs(slope) * 2.0**shift <= 0.999 * 2**31
    if shift < LEAST_SHIFT or not fits:
        return None
    found = []
    for step in (0, 1, -1):
        terms = *zeros, factor + step
        if formula := _proved(total(a, b, *terms).astype(I64), codes, shift, terms, max_doubt):
            found.append(formula)
            if not formula.doubt_mask:
                break
    return found[-1] if found else None


def _dot(slopes: Array, points: Array) -> Array:
    """A matrix product by einsum, since `@` would start the BLAS library's threads, which then spin."""
    total: Array = np.einsum("...i,ik->...k", slopes, points)
    return total


def _least_squares(points: Array, codes: Array) -> _Plane | None:
    """The plane through the codes that are not clipped, if all codes follow it. `points` has a row for each slope."""
    design = np.vstack([points, np.ones(codes.size)])
    inner = design * ((codes > codes.min()) & (codes < codes.max()))
    if not inner.any():
        return None
    fitted = np.linalg.lstsq(np.einsum("ik,jk->ij", inner, design), np.einsum("ik,k->i", inner, codes * 1.0))[0]
    values = _dot(fitted, design)
    return _Plane(fitted[:-1], values) if np.abs(values.clip(codes.min(), codes.max()) - codes).max() <= 0.75 else None


def _shift_for(plane: _Plane) -> int:
    return 31 - int(max(np.abs(plane.values).max(), np.ptp(plane.values)) + 2).bit_length()


def _refined(points: Array, codes: Array, plane: _Plane, shift: int) -> Array:
    """An offset must lift each point to its code, and none to the next. These slopes leave it the most room."""
    start: Array = np.rint(plane.slopes * 2.0**shift).astype(I64)
    sides = {-1: codes > codes.min(), 1: codes < codes.max()}  # the points that bound it from below and from above
    near = {sign: _nearest(sign * (plane.values - codes), bounds) for sign, bounds in sides.items()}
    for _ in range(_ROUNDS):
        chosen = [(sign * points[:, each], sign * codes[each] << max(shift, 0)) for sign, each in near.items()]
        slopes = _search(start, chosen, shift)
        excess = _dot(slopes, points) * 2.0**-shift - codes
        if all((sign * excess)[near[sign]].max() == (sign * excess)[bounds].max() for sign, bounds in sides.items()):
            break
        near = {sign: near[sign] | _nearest(sign * excess, bounds) for sign, bounds in sides.items()}
    return slopes


def _nearest(excess: Array, among: Array) -> Array:
    """The points that come nearest to a threshold."""
    excess = np.where(among, excess, -np.inf)
    near: Array = excess >= min(excess.max() - _NEAR, np.sort(excess[excess > excess.max() - 0.5])[-256:][0])
    return near


def _search(slopes: Array, sides: Sequence[tuple[Array, Array]], shift: int) -> Array:
    """Settles one bit after the other. Each side has points, and the totals that they should not pass."""
    moves = np.array(list(itertools.product(range(-4, 5), repeat=slopes.size)))
    criticals: list[list[int]] = [[] for _ in sides]
    for bits in reversed(range(max(shift - _SEARCH_BITS, 1))):
        for _ in range(_MOVES_PER_BIT):  # the best slopes may lie far along a narrow valley
            trials = slopes + (moves << bits)
            spread = np.zeros(len(trials), I64)
            for (points, goals), critical in zip(sides, criticals):
                worst = np.argsort(_dot(slopes, points) - goals)[-_CRITICAL:]
                critical[:] = {*critical, *worst.tolist()}
                spread += (_dot(trials, points[:, critical]) - goals[critical]).max(1)
            if spread.min() == spread[len(moves) // 2]:  # the middle move is none
                break
            slopes = trials[spread.argmin()]
    return slopes


def _proved(totals: Array, codes: Array, shift: int, terms: tuple[int, ...], max_doubt: float) -> Formula | None:
    low, high = int(codes.min()), int(codes.max())
    offset = int(((codes << shift) - totals)[codes > low].max())
    totals = (totals + offset).astype(I32)
    wrong, mask = (totals >> shift).clip(low, high) != codes, 0
    if wrong.any():  # these were lifted just past their next threshold
        margin = int((totals[wrong] & (1 << shift) - 1).max()).bit_length()
        mask = (1 << shift) - (1 << margin)
        if ((totals & mask) == 0).mean() > max_doubt:
            return None
    return Formula((offset + 2**31) % 2**32 - 2**31, shift, low, high, mask, terms)
