"""Fills a table when it is compiled, where its steps have only constants and every target must give the same entries.

NumPy has an exact op's bits. An elementary function may give any value within its bound, so each of those is tried.
A rounding to 8 bits nearly always makes them all alike.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import U8, Array
from eltc.lowering.forms.steps import OPERAND_RANGES, Apply, Constant, Step
from eltc.ops import OPS

_ERROR_FACTOR = 2  # over an op's bound on a CPU, as a GPU may have


@functools.lru_cache(maxsize=64)
def known_entries(steps: Sequence[Step], entries: int) -> Array | None:
    """The last step's value for each key, which is the first step. None if only a kernel can tell."""
    applied = [step for step in steps[1:] if not isinstance(step, Constant)]
    if not all(map(_is_plain, applied)) or sum(isinstance(x, Apply) and OPS[x.op].ulp > 0 for x in applied) > 1:
        return None
    values = [np.arange(entries, dtype=U8).view(steps[0].dtype)[None]]  # a row for each error that is tried
    with np.errstate(all="ignore"):
        for step in steps[1:]:
            values.append(_value(step, values))
    table = np.ascontiguousarray(values[-1])
    patterns = table.view(dtypes.unsigned_like(table.dtype))
    return table[0] if table.shape[1:] == (entries,) and (patterns == patterns[0]).all() else None


def _is_plain(step: Step) -> bool:
    """Whether it is an op whose reference needs only the values of its operands."""
    if not isinstance(step, Apply) or len(step.inputs) != len(step.operand_types) or "axis" in dict(step.attrs):
        return False
    op = OPS[step.op]
    return op.reference is not None and op.traits.public and not op.geometry.names_sizes


def _value(step: Step, values: Sequence[Array]) -> Array:
    if isinstance(step, Constant):
        return np.array(step.bits, dtypes.unsigned_like(step.dtype)).view(step.dtype)
    assert isinstance(step, Apply)
    op, options = OPS[step.op], {name: value for name, value in step.attrs if name != OPERAND_RANGES}
    assert op.reference is not None
    operands = (values[number].astype(dtype) for number, dtype in zip(step.inputs, step.operand_types))
    result = np.asarray(op.reference(*operands, **options)).astype(step.dtype)
    return _within(result, int(op.ulp * _ERROR_FACTOR) + 1) if op.ulp and dtypes.is_float(step.dtype) else result


def _within(x: Array, ulp: int) -> Array:
    """A row for each float that has the sign of `x` and is at most so many steps from it."""
    signed = dtypes.signed_like(x.dtype)
    patterns, infinity = x.reshape(1, -1).view(signed), np.array(np.inf, x.dtype).view(signed)
    sizes = patterns & np.iinfo(signed).max
    moved = np.clip(sizes + np.arange(-ulp, ulp + 1, dtype=signed)[:, None], 0, infinity)
    return np.where(sizes > infinity, patterns, moved | (patterns ^ sizes)).view(x.dtype)
