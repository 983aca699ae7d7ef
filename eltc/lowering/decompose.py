"""Replaces each step by the primitives that its op is written in."""

from __future__ import annotations

import functools
from typing import NamedTuple

from eltc import dtypes
from eltc.dtypes import BOOL, DType
from eltc.graph import OPS, post_order
from eltc.lowering.unfold import Step
from eltc.scalar.casts import cast, clamp_integer
from eltc.scalar.values import Value, bitcast, convert, from_bits, not_equal
from eltc.weak import Fit


class Program(NamedTuple):
    """What a dispatch stores, as primitives over "read" leaves, and what a schedule needs to know of it."""

    results: tuple[Value, ...]
    cost: int  # the primitives on the common path
    widest: int  # bytes of the widest value on it
    has_control_flow: bool


def storage_type(dtype: DType) -> DType:
    """The type that a buffer of `dtype` is accessed as."""
    return dtype if dtype in (*dtypes.INTEGERS, dtypes.F32, dtypes.F64) else dtypes.unsigned_like(dtype)


@functools.lru_cache(maxsize=256)
def decompose(steps: tuple[Step, ...], stores: tuple[int, ...]) -> Program:
    values: list[Value] = []
    for step in steps:
        values.append(_value(step, [values[number] for number in step.inputs]))
    stored = (values[number] for number in stores)
    results = tuple((convert if x.dtype == BOOL else bitcast)(x, storage_type(x.dtype)) for x in stored)
    common = post_order(results, lambda x: x.args[: 1 + x.detail] if x.primitive == "branch" else x.args)
    return Program(
        results,
        cost=max(sum(x.primitive not in ("const", "bitcast", "result") for x in common), 1),
        widest=max(x.dtype.itemsize for x in common),
        has_control_flow=any(x.primitive == "result" for x in common),
    )


def _value(step: Step, inputs: list[Value]) -> Value:
    if step.kind == "constant":
        return from_bits(step.detail, step.dtype)
    if step.kind in ("read", "position"):
        raw = Value("read", (), storage_type(step.dtype), step.detail)
        return not_equal(raw, 0) if step.dtype == BOOL else bitcast(raw, step.dtype)
    if step.kind == "fit":
        return _fit(inputs[0], *step.detail)
    types, attrs = step.detail
    lower = OPS[step.kind].lower
    assert lower is not None
    return cast(lower(*map(cast, inputs, types), *inputs[len(types) :], **dict(attrs)), step.dtype)


def _fit(number: Value, dtype: DType, how: Fit) -> Value:
    """`weak.fit` inside a kernel, for exported functions. What that refuses, the host has checked."""
    if not dtypes.is_integer(dtype):
        return cast(cast(number, dtypes.F64) if dtypes.is_float(dtype) else number, dtype)
    nearest = clamp_integer(number, dtype)
    if how is Fit.SIDE:
        return convert(number > nearest, dtypes.I8) - convert(number < nearest, dtypes.I8)
    return cast(number if how is Fit.EXACT else nearest, dtype)
