"""Replaces each step by the primitives that its op is written in."""

from __future__ import annotations

import functools

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, DType, storage_type
from eltc.base.weak import Fit
from eltc.lowering.forms.steps import Constant, FitNumber, Read, Step
from eltc.ops import OPS
from eltc.scalar.casts import cast, clamp_integer
from eltc.scalar.program import ScalarProgram
from eltc.scalar.values import Value, bitcast, convert, from_bits, not_equal


@functools.lru_cache(maxsize=256)
def decompose(steps: tuple[Step, ...], stores: tuple[int, ...]) -> ScalarProgram:
    values: list[Value] = []
    for step in steps:
        values.append(_value(step, [values[number] for number in step.inputs]))
    stored = (values[number] for number in stores)
    return ScalarProgram.of([(convert if x.dtype == BOOL else bitcast)(x, storage_type(x.dtype)) for x in stored])


def _value(step: Step, inputs: list[Value]) -> Value:
    if isinstance(step, Constant):
        return from_bits(step.bits, step.dtype)
    if isinstance(step, Read):
        raw = Value("read", (), storage_type(step.dtype), step.access)
        return not_equal(raw, 0) if step.dtype == BOOL else bitcast(raw, step.dtype)
    if isinstance(step, FitNumber):
        return _fit(inputs[0], step.fitted_to, step.how)
    types, lower = step.operand_types, OPS[step.op].lower
    assert lower is not None
    return cast(lower(*map(cast, inputs, types), *inputs[len(types) :], **dict(step.attrs)), step.dtype)


def _fit(number: Value, dtype: DType, how: Fit) -> Value:
    """`weak.fit` inside a kernel, for exported functions. The host has already refused the values that do not fit."""
    if not dtypes.is_integer(dtype):
        return cast(cast(number, dtypes.F64) if dtypes.is_float(dtype) else number, dtype)
    nearest = clamp_integer(number, dtype)
    if how is Fit.SIDE:
        return convert(number > nearest, dtypes.I8) - convert(number < nearest, dtypes.I8)
    return cast(number if how is Fit.EXACT else nearest, dtype)
