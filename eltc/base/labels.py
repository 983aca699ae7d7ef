"""Warns of what an array of another library knows, but a kernel does not: labels, units and missing values."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.errors import warn


def warn_of_losses(value: Any, array: Array, where: str) -> None:
    """`array` has the elements of `value`."""
    if loss := _lost_unit(value) or _lost_missing_values(value, array) or _lost_product(value):
        warn(f"{where}: {loss}")


def _lost_unit(value: Any) -> str | None:
    """astropy has `unit`, and Pint and unyt have `units`."""
    unit = next((getattr(value, name) for name in ("unit", "units") if hasattr(type(value), name)), None)
    if unit is None or str(unit) in ("", "dimensionless"):
        return None
    return f"the unit {unit} of this {type(value).__name__} is dropped; convert all operands to plain numbers first"


def _lost_missing_values(value: Any, array: Array) -> str | None:
    if array.dtype.kind != "f":
        return None
    library, advice = type(value).__module__.partition(".")[0], "fill them, or convert it yourself"
    if library == "pandas":
        types = list(value.dtypes) if value.ndim == 2 else [value.dtype]
        if not all(isinstance(each, np.dtype) for each in types) and np.isnan(array).any():
            rounded = f", and its integers are rounded to {array.dtype}" * any(each.kind in "iu" for each in types)
            return f"the missing values (NA) of this {type(value).__name__} become NaN{rounded}; {advice}"
        if any(each.kind in "iu" and each.itemsize == 8 for each in types):
            return f"the integer columns of this DataFrame are rounded to {array.dtype}; pass them by themselves"
    elif library in ("polars", "pyarrow") and array.ndim == 1:
        count = getattr(value, "null_count", 0)
        if count() if callable(count) else count:
            return f"the missing values of this {type(value).__name__} become NaN, in {array.dtype}; {advice}"
    return None


def _lost_product(value: Any) -> str | None:
    if isinstance(value, np.matrix):
        return "this np.matrix is read as an array, so * and ** are elementwise; pass np.asarray() of it"
    return None


def warn_if_misaligned(values: Iterable[Any], where: str) -> None:
    if (pandas := sys.modules.get("pandas")) is None:
        return
    labelled = [value for value in values if isinstance(value, pandas.Series | pandas.DataFrame)]
    for a, b in itertools.combinations(labelled, 2):
        if not all(ours.equals(theirs) for ours, theirs in zip(a.axes[::-1], b.axes[::-1])):
            warn(f"{where}: elements are paired by position, but the operands' indexes differ; call .align() first")
            return
