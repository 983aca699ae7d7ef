"""Finds the linear formula behind a table of codes."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eltc.base.dtypes import Array

_SEARCH_BITS = 7  # least squares finds a slope to within this many fraction bits, and a search finds the rest
_CRITICAL = 64  # points that each round of the search adds


class Formula(NamedTuple):
    """clip((Σ operand · slope + offset) >> shift, low, high), in int32."""

    offset: int
    shift: int
    low: int
    high: int
    slopes: tuple[int, ...]


def fit_table(points: Array, codes: Array) -> Formula | None:
    """A formula that gives exactly these codes at these points, each a row of operands. Both are int64."""
    low, high = int(codes.min()), int(codes.max())
    above, below = codes > low, codes < high
    # In einsum, since a matrix product would start the BLAS library's threads, which then spin.
    design = np.column_stack([points, np.ones_like(codes)])
    inner = design[above & below]
    moments = np.einsum("ki,kj->ij", inner, inner), np.einsum("ki,k->i", inner, codes[above & below])
    plane = np.linalg.lstsq(*moments)[0]
    unclipped = np.einsum("ki,i->k", design, plane)
    if not len(inner) or np.abs(unclipped.clip(low, high) - codes).max() > 0.6:
        return None
    shift = 31 - int(np.abs(unclipped).max() + 2).bit_length()
    slopes = np.rint(plane[:-1] * 2**shift).astype(np.int64)
    slopes = _refined(slopes, [(points[side], codes[side] << shift) for side in (above, below)], shift)
    offset = int(((codes << shift) - points @ slopes)[above].max())
    totals = (points @ slopes + offset).astype(np.int32)
    if not np.array_equal((totals >> shift).clip(low, high), codes):
        return None
    return Formula((offset + 2**31) % 2**32 - 2**31, shift, low, high, tuple(slopes.tolist()))


def _refined(slopes: Array, sides: Sequence[tuple[Array, Array]], shift: int) -> Array:
    """The offset must lift each point to its code, and none to the next. These slopes leave it the most room.

    `sides` are the points, with their codes, that bound it from below and from above. Few of them matter.
    """
    moves = np.array(list(itertools.product(range(-4, 5), repeat=slopes.size)))
    critical: list[list[int]] = [[], []]
    for bits in reversed(range(max(shift - _SEARCH_BITS, 1))):
        trials = slopes + (moves << bits)
        spread = np.zeros(len(trials), np.int64)
        for sign, (points, goals), kept in zip((-1, 1), sides, critical):
            residuals = sign * (points @ slopes - goals)
            kept += np.argpartition(residuals, -min(_CRITICAL, residuals.size))[-_CRITICAL:].tolist()
            spread += (sign * (trials @ points[kept].T - goals[kept])).max(1)
        slopes = trials[spread.argmin()]
    return slopes
