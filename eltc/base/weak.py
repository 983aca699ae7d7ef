"""How a number that is passed by itself becomes a value of the type that an op computes in."""

from __future__ import annotations

from enum import StrEnum
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import Array, DType
from eltc.base.errors import ArgumentError


class Fit(StrEnum):
    """What happens to a number that the type cannot hold."""

    EXACT = "exact"  # an integer must be in range
    LOWER = "lower"  # a lower bound may be below the range
    UPPER = "upper"  # an upper bound may be above it
    NEAREST = "nearest"  # any integer becomes the nearest in range
    SIDE = "side"  # -1, 0 or 1 for below, in or above the range
    SCALE = "scale"  # must be positive and finite in the type


def fitted_type(dtype: DType, how: Fit) -> DType:
    return dtypes.I8 if how is Fit.SIDE else dtype


def fit(number: Any, dtype: DType, how: Fit, where: str) -> Array:
    """`number` as a 0-d array of `fitted_type(dtype, how)`. `where` names the op and operand in an error."""
    if dtypes.is_integer(dtype):
        low, high = dtypes.integer_range(dtype)
        if type(number) is float:  # it was traced as an int
            raise ArgumentError(f"{where}: a negative power gave the float {number}; write the base as a float")
        number = int(number)
        if how is Fit.SIDE:
            return np.array((number > high) - (number < low), dtypes.I8)
        if how in (Fit.LOWER, Fit.NEAREST):
            number = max(number, low)
        if how in (Fit.UPPER, Fit.NEAREST):
            number = min(number, high)
        if not low <= number <= high:
            raise ArgumentError(f"{where}: {_shown(number)} does not fit {dtype}, which holds {low} to {high}")
        return np.array(number, dtype)
    try:
        with np.errstate(over="ignore"):
            value = np.array(float(number) if type(number) is int else number).astype(dtype)
    except OverflowError:
        raise ArgumentError(f"{where}: {_shown(number)} is too large for {dtype}") from None
    if how is Fit.SCALE and not 0 < float(value) < np.inf:
        raise ArgumentError(f"{where}: a scale must be positive and finite in {dtype}, got {number}")
    return value


def _shown(number: int) -> str:
    return str(number) if number.bit_length() <= 128 else f"an integer of {number.bit_length()} bits"
