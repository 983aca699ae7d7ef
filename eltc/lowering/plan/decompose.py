"""Replaces each step by the primitives that its op is written in, and optimizes those for the target."""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, U8, DType, storage_type
from eltc.base.weak import Fit
from eltc.lowering.forms.steps import OPERAND_RANGES, Apply, Constant, FitNumber, Gather, Lookup, Read, Stage, Step
from eltc.ops import OPS
from eltc.scalar import machine
from eltc.scalar.casts import cast, clamp_integer
from eltc.scalar.division import without_division
from eltc.scalar.machine import Abilities
from eltc.scalar.program import ScalarProgram
from eltc.scalar.ranges import assumed, without_assumption
from eltc.scalar.relaxing import relaxed, strict
from eltc.scalar.rewriting import Invariants, all_values, rewrite
from eltc.scalar.simplify import simplify
from eltc.scalar.values import Value, bitcast, convert, from_bits, not_equal

_MAX_REPEATED = 1000  # primitives that are copies of others; compiling a thousand takes about a second
_WORTH_A_CALL = 16  # primitives


def decompose(stage: Stage, invariant_reads: Collection[int], abilities: Abilities, fast: bool) -> ScalarProgram:
    """`invariant_reads` are those that the vectors' loop does not move."""
    return _decompose(stage.steps, stage.stores, frozenset(invariant_reads), abilities, fast)


@functools.lru_cache(maxsize=256)
def _decompose(
    steps: tuple[Step, ...], stores: tuple[int, ...], invariant_reads: frozenset[int], abilities: Abilities, fast: bool
) -> ScalarProgram:
    outlined = _worth_a_function(steps) if abilities.calls else {}
    functions = {
        name: _decompose((*_operands(call), call), (len(call.inputs),), frozenset(), abilities, fast)
        for call, name in outlined.items()
    }
    values = primitives(steps, outlined)
    roots = [_stored(values[number]) for number in stores]
    invariants = Invariants.reads(invariant_reads)

    def for_the_target(x: Value) -> Value:
        if x.primitive == "either":
            return x.args[not abilities.picks]
        return x if abilities.has_byte_primitives else machine.portable(x)

    roots = simplify(rewrite(roots, for_the_target, relaxed(invariants) if fast else strict), abilities)
    if abilities.has_fma and abilities.branches:
        roots = without_division(roots, invariants)
    return ScalarProgram.of(rewrite(roots, without_assumption), invariants, functions)


def _without_inputs(step: Apply) -> Apply:
    return dataclasses.replace(step, inputs=tuple(range(len(step.inputs))), label="")


def _operands(call: Apply) -> list[Step]:
    return [Read(dtype, number) for number, dtype in enumerate(call.operand_types)]


@functools.lru_cache(maxsize=256)
def _size(call: Apply) -> int:
    return sum(bool(x.args) for x in all_values(primitives([*_operands(call), call], {})[-1:]))


def _worth_a_function(steps: Sequence[Step]) -> dict[Apply, str]:
    """Long ops that the steps repeat so often that their copies would take long to compile, and a name for each."""
    plain = (step for step in steps if isinstance(step, Apply) and len(step.inputs) == len(step.operand_types))
    counts = Counter(map(_without_inputs, plain))
    repeated = [call for call, count in counts.items() if count > 1 and _size(call) >= _WORTH_A_CALL]
    if sum(_size(call) * (counts[call] - 1) for call in repeated) <= _MAX_REPEATED:
        return {}
    return {call: f"{call.op}_{zlib.crc32(repr(call).encode()):x}" for call in repeated}


def primitives(steps: Sequence[Step], outlined: Mapping[Apply, str]) -> list[Value]:
    """The value of each step, as its op defines it, or as a call of the function that `outlined` names."""
    values: list[Value] = []
    for step in steps:
        inputs = [values[number] for number in step.inputs]
        if outlined and isinstance(step, Apply) and (name := outlined.get(_without_inputs(step))):
            operands = tuple(_stored(cast(*each)) for each in zip(inputs, step.operand_types))
            values.append(_loaded(Value("call", operands, storage_type(step.dtype), name=name), step.dtype))
        else:
            values.append(_value(step, inputs))
    return values


def _stored(x: Value) -> Value:
    return (convert if x.dtype == BOOL else bitcast)(x, storage_type(x.dtype))


def _loaded(raw: Value, dtype: DType) -> Value:
    return not_equal(raw, 0) if dtype == BOOL else bitcast(raw, dtype)


def _value(step: Step, inputs: list[Value]) -> Value:
    if isinstance(step, Constant):
        return from_bits(step.bits, step.dtype)
    if isinstance(step, Read | Lookup):
        raw = Value("read", (), storage_type(step.dtype), step.access)
        if isinstance(step, Lookup):
            index = bitcast(inputs[0], U8)
            index = index & step.entries - 1 if step.entries < 256 else index
            raw = machine.lookup(index, step.access, step.entries, raw.dtype)
        return _loaded(raw, step.dtype)
    if isinstance(step, Gather):
        return _loaded(Value("read_at", tuple(inputs), storage_type(step.dtype), step.access), step.dtype)
    if isinstance(step, FitNumber):
        return _fit(inputs[0], step.fitted_to, step.how)
    types, lower = step.operand_types, OPS[step.op].lower
    assert lower is not None
    operands, options = [*map(cast, inputs, types)], dict[str, Any](step.attrs)
    if ranges := options.pop(OPERAND_RANGES, None):
        operands = [x if x.literal is not None else assumed(x, *known) for x, known in zip(operands, ranges)]
    return cast(lower(*operands, *inputs[len(types) :], **options), step.dtype)


def _fit(number: Value, dtype: DType, how: Fit) -> Value:
    """`weak.fit` inside a kernel, for exported functions. The host has already refused the values that do not fit."""
    if not dtypes.is_integer(dtype):
        return cast(cast(number, dtypes.F64) if dtypes.is_float(dtype) else number, dtype)
    nearest = clamp_integer(number, dtype)
    if how is Fit.SIDE:
        return convert(number > nearest, dtypes.I8) - convert(number < nearest, dtypes.I8)
    return cast(number if how is Fit.EXACT else nearest, dtype)
