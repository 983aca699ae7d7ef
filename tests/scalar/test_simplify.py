"""The simplifier: what it drops, and that no result changes."""

import numpy as np
import pytest

from eltc.base.dtypes import BOOL, F16, F32, I8, I16, I32, U8
from eltc.scalar import values
from eltc.scalar.casts import cast
from eltc.scalar.machine import Abilities, portable
from eltc.scalar.ranges import Ranges
from eltc.scalar.rewriting import all_values, rewrite
from eltc.scalar.simplify import simplify
from eltc.scalar.values import Value, convert, greater, is_nan, lesser, select
from support.arrays import every_value
from support.interpreter import interpret

ABILITIES = Abilities(has_byte_primitives=True, integer_lanes=(I16, I32))


def simplified(x):
    return rewrite(simplify([x], ABILITIES), portable)[0]


def primitives(x):
    return [each.primitive for each in all_values([x]) if each.args]


def test_a_value_in_range_needs_no_nan_test_and_no_clamp():
    back = cast(convert(Value("input", (), U8), F32) * 0.5, I32)
    assert "select" in primitives(back) and primitives(simplified(back)) == ["convert", "mul", "convert"]


def test_any_float_keeps_them():
    converted = cast(Value("input", (), F32), I32)
    assert primitives(simplified(converted)).count("select") == primitives(converted).count("select")


def test_sums_of_bytes_are_computed_in_16_bits():
    a, b = (convert(Value("input", (), U8, i), I32) for i in range(2))
    assert {x.dtype for x in all_values([simplified(convert((a + b + 1) >> 1, U8))])} == {U8, I16}


def test_a_clamp_at_zero_stays_since_it_picks_the_sign():
    clamped = interpret(lambda a: simplified(lesser(convert(a, F32) - 255, values.const(-0.0, F32))), every_value(U8))
    assert np.signbit(clamped).all()


@pytest.mark.parametrize(("dtype", "rounds"), [(U8, False), (I16, True)], ids=str)
def test_only_integers_that_float16_holds_skip_their_rounding(dtype, rounds):
    back = cast(cast(convert(Value("input", (), dtype), F32), F16), F32)
    assert ("to_half" in primitives(simplify([back], ABILITIES)[0])) == rounds


@pytest.mark.parametrize(("longest", "lanes"), [(15, I16), (31, I32)], ids=str)
def test_a_shift_keeps_lanes_that_are_wider_than_its_count(longest, lanes):
    a, b = (convert(Value("input", (), U8, i), I32) for i in range(2))
    shifted = simplified(convert(a >> (b & longest), U8))
    assert [x.dtype for x in all_values([shifted]) if x.primitive == "shr"] == [lanes]


def _random_program(seed, a, b):
    rng = np.random.default_rng(seed)
    pools = {I32: [convert(a, I32), convert(b, I32)], F32: [convert(a, F32), convert(b, F32)]}

    def operand(dtype):
        numbers = [0, 1, 3, -128, 127, 255, 300, 40_000] + [0.5, -0.0, 1e38, np.inf, np.nan] * (dtype == F32)
        if rng.random() < 0.3:
            return values.const(numbers[rng.integers(len(numbers))], dtype)
        return pools[dtype][rng.integers(len(pools[dtype]))]

    shared = [Value.__add__, Value.__sub__, Value.__mul__, lesser, greater, lambda x, y: select(x <= y, y, x - y)]
    own = {
        I32: [Value.__and__, Value.__or__, Value.__xor__, lambda x, y: x >> (y & 7), lambda x, y: x << (y & 15)],
        F32: [Value.__truediv__, lambda x, y: select(is_nan(x), y, x), lambda x, y: values.rint(-values.fabs(x))],
    }
    for _ in range(10):
        dtype = (I32, F32)[rng.integers(2)]
        steps = shared + own[dtype]
        x = steps[rng.integers(len(steps))](operand(dtype), operand(dtype))
        pools[dtype].append(x)
        if rng.random() < 0.3:
            to = (I32, F32)[rng.integers(2)]
            pools[to].append(cast(cast(x, (I8, U8, I16, I32)[rng.integers(4)]), to))
    return cast(x, (U8, I8, I32, F32, BOOL)[rng.integers(5)])


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_random_programs_stay_in_their_ranges_and_keep_their_bits(first):
    pairs = [grid.ravel() for grid in np.meshgrid(every_value(U8)[::5], np.int8([-128, -3, -1, 0, 1, 2, 77, 127]))]
    for seed in range(first, first + 100):
        expected = interpret(lambda a, b, seed=seed: _random_program(seed, a, b), *pairs)
        actual = interpret(lambda a, b, seed=seed: simplified(_random_program(seed, a, b)), *pairs)
        actual, expected = np.broadcast_arrays(actual, expected)
        assert np.array_equal(actual, expected, equal_nan=True), seed
        assert np.array_equal(np.signbit(actual)[actual == 0], np.signbit(expected)[actual == 0]), seed
        low, high, may_be_nan = Ranges()[_random_program(seed, Value("input", (), U8), Value("input", (), I8, 1))]
        assert np.all(((low <= expected) & (expected <= high)) | (may_be_nan & np.isnan(expected))), seed
