"""Replaces each step by the primitives that its op is written in, and optimizes those for the target."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, U8, DType, storage_type
from eltc.base.weak import Fit
from eltc.lowering.forms.steps import Constant, FitNumber, Lookup, Read, Stage, Step
from eltc.ops import OPS
from eltc.scalar import machine
from eltc.scalar.casts import cast, clamp_integer
from eltc.scalar.division import without_division
from eltc.scalar.machine import Abilities
from eltc.scalar.program import ScalarProgram
from eltc.scalar.relaxing import relaxed, strict
from eltc.scalar.rewriting import Invariants, rewrite
from eltc.scalar.simplify import simplify
from eltc.scalar.values import Value, bitcast, convert, from_bits, not_equal


def decompose(stage: Stage, invariant_reads: Collection[int], abilities: Abilities, fast: bool) -> ScalarProgram:
    """`invariant_reads` are those that the vectors' loop does not move."""
    return _decompose(stage.steps, stage.stores, frozenset(invariant_reads), abilities, fast)


@functools.lru_cache(maxsize=256)
def _decompose(
    steps: tuple[Step, ...], stores: tuple[int, ...], invariant_reads: frozenset[int], abilities: Abilities, fast: bool
) -> ScalarProgram:
    values = primitives(steps)
    stored = (values[number] for number in stores)
    roots = [(convert if x.dtype == BOOL else bitcast)(x, storage_type(x.dtype)) for x in stored]
    invariants = Invariants.reads(invariant_reads)

    def for_the_target(x: Value) -> Value:
        if x.primitive == "either":
            return x.args[not abilities.picks]
        return x if abilities.has_byte_primitives else machine.portable(x)

    roots = simplify(rewrite(roots, for_the_target, relaxed(invariants) if fast else strict), abilities)
    if abilities.has_fma and abilities.branches:
        roots = without_division(roots, invariants)
    return ScalarProgram.of(roots, invariants)


def primitives(steps: Sequence[Step]) -> list[Value]:
    """The value of each step, as its op defines it."""
    values: list[Value] = []
    for step in steps:
        values.append(_value(step, [values[number] for number in step.inputs]))
    return values


def _value(step: Step, inputs: list[Value]) -> Value:
    if isinstance(step, Constant):
        return from_bits(step.bits, step.dtype)
    if isinstance(step, Read | Lookup):
        raw = Value("read", (), storage_type(step.dtype), step.access)
        if isinstance(step, Lookup):
            index = bitcast(inputs[0], U8)
            index = index & step.entries - 1 if step.entries < 256 else index
            raw = machine.lookup(index, step.access, step.entries, raw.dtype)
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
