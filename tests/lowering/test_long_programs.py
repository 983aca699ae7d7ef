"""Random programs of many steps against plain NumPy, with the planner's limits and choices drawn at random too.

The verifiers run after every pass. `make fuzz` runs many more.
"""

import os
import random

import numpy as np
import pytest

import eltc
from support import planning
from support.arrays import assert_same, on_each_executor
from support.effort import EXHAUSTIVE, sampled

EXAMPLES = int(os.environ.get("ELTC_FUZZ_EXAMPLES", "12" if EXHAUSTIVE else "2"))
SEED = int(os.environ.get("ELTC_FUZZ_SEED", "0"))
SHAPES = [(40_000,), (777,), (600, 70), (4000, 9), (300, 131), (37, 200), (500, 24, 3), (530, 5, 16), (12, 7)]
REPEATS = 3  # of a step, at most


def _along(axis, item):
    return (*[slice(None)] * axis, item)


def _stencil(pick, shape):
    axis, mode = pick.choice([0, pick.randrange(len(shape))]), pick.choice(["constant", "edge", "reflect", "wrap"])
    before, after = (min(pick.choice([0, 1, 1, 2, 5]), shape[axis] - 1) for _ in range(2))
    widths = [(before, after) if each == axis else (0, 0) for each in range(len(shape))]

    def step(x, y):
        padded, last = np.pad(x, widths, mode), before + after
        return sum(padded[_along(axis, slice(tap, tap - last or None))] * (2 * tap + 3) for tap in range(last + 1))

    return f"taps of pad(x, {widths}, {mode})", step


def _interior(pick, shape):
    axes = range(pick.randint(1, len(shape)))
    inside = tuple(slice(1, -1) for _ in axes)

    def step(x, y):
        result = y.copy()
        for axis in axes:
            for window in (slice(None, -2), slice(2, None)):
                result[inside] += x[(*inside[:axis], window, *inside[axis + 1 :])] * 3
        return result

    return f"y{list(inside)} += the neighbours in x", step


def _assignment(pick, shape):
    items = [0, -1, 1, slice(2, None), slice(None, -1), slice(1, None, 2), slice(None, None, -3), slice(None)]
    key = tuple(pick.choice(items) for _ in range(pick.randint(1, len(shape))))

    def step(x, y):
        result = x.copy()
        result[key] = y[key] + 1
        return result

    return f"x[{key}] = y[...] + 1", step


def _join(pick, shape):
    axis, shift = pick.randrange(len(shape)), pick.choice([1, 2, -1, 5])
    cuts = sorted(pick.sample(range(1, shape[axis]), min(pick.choice([1, 3, 11]), shape[axis] - 1)))
    parts = [_along(axis, slice(*ends)) for ends in zip([0, *cuts], [*cuts, None])]
    return pick.choice(
        [
            (f"roll(x, {shift}, {axis}) + y", lambda x, y: np.roll(x, shift, axis) + y),
            (f"roll(x, {shift})", lambda x, y: np.roll(x, shift)),
            (
                f"parts of x and y in turn, cut at {cuts} along {axis}",
                lambda x, y: np.concatenate([(x, y)[i % 2][part] + i for i, part in enumerate(parts)], axis),
            ),
            (
                f"diff(x, {axis}), after y",
                lambda x, y: np.concatenate([y[_along(axis, slice(1))], np.diff(x, axis=axis)], axis),
            ),
        ]
    )


def _reduction(pick, shape):
    name, axis = pick.choice(["sum", "max", "min"]), pick.choice([-1, -1, 0, None])
    return f"x - {name}(y, {axis})", lambda x, y: x - getattr(y, name)(axis, keepdims=True).astype(x.dtype)


def _move(pick, shape):
    axis = pick.randrange(len(shape))
    rows = np.random.default_rng(pick.getrandbits(32)).integers(0, shape[axis], shape[axis])
    return pick.choice(
        [
            (f"flip(x, {axis}) + y", lambda x, y: np.flip(x, axis) + y),
            (f"take(x, rows, {axis}) - y", lambda x, y: np.take(x, rows, axis) - y),
            (f"take_along_axis(x, y, {axis})", lambda x, y: np.take_along_axis(x, y % shape[axis], axis)),
            ("x.T.reshape(shape)", lambda x, y: x.T.reshape(shape)),
            (f"x * (its first along {axis} // 7)", lambda x, y: x * (y[_along(axis, slice(1))] // 7)),
        ]
    )


def _arithmetic(pick, shape):
    return pick.choice(
        [
            ("x * 5 + y", lambda x, y: x * 5 + y),
            ("x // 7 ^ y", lambda x, y: x // 7 ^ y),
            ("where(x > y, x, y + 1)", lambda x, y: np.where(x > y, x, y + 1)),
            ("sqrt(abs(x)) + y", lambda x, y: np.sqrt(abs(x.astype("f4"))).astype(x.dtype) + y),
        ]
    )


def _program(pick, shape, arguments):
    """Its text and its function, on int32 values, for which no order of summation matters."""
    kinds = pick.sample([_stencil, _interior, _assignment, _join, _reduction, _move], pick.randint(1, 4))
    steps, lines = [], []
    for _ in range(pick.randint(4, 12)):
        text, step = pick.choice([*kinds, _arithmetic])(pick, shape)
        for _ in range(pick.choice([1, 1, REPEATS])):
            last = arguments + len(steps) - 1
            steps.append((step, last, pick.choice([last, last, pick.randint(0, last)])))
            lines.append(f"{last + 1} = {text}, with x, y = {steps[-1][1:]}")
    others = [pick.randrange(arguments, arguments + len(steps)) for _ in range(pick.choice([0, 0, 1, 2]))]

    def program(*arrays):
        values = list(arrays)
        for step, x, y in steps:
            values.append(step(values[x], values[y]))
        return values[-1], *(values[i] for i in others)

    return "\n".join([*lines, f"and results {others}"]), program


def _limits(pick):
    drawn = {
        "max_bindings": [4, 6, 12],
        "cache_bytes": [0, 2_000, 20_000, 20_000],
        "row_elements": [0, 512],
        "nest": [0, 0, 1e9],
        "far_byte": [0, 300],
        "max_copies": [0, 16],
        "max_steps": [8, 40],
        "max_regions": [1, 4],
    }
    chances = {"cache_bytes": 0.8, "nest": 0.6}
    return {name: pick.choice(values) for name, values in drawn.items() if pick.random() < chances.get(name, 0.2)}


@pytest.mark.exhaustive(target="vulkan", number=list(range(1, EXAMPLES)))
@pytest.mark.parametrize("number", range(SEED * EXAMPLES, (SEED + 1) * EXAMPLES))
def test_random_programs(target, number):
    pick = random.Random(f"{target}{number}")
    shape, order, count = pick.choice(SHAPES), pick.choice("CCCF"), pick.randint(1, 3)
    arrays = [
        np.asarray(x, order=order) for x in np.random.default_rng(number).integers(-999, 999, (count, *shape), "i4")
    ]
    text, program = _program(pick, shape, count)
    limits, stored_share = _limits(pick), pick.choice([0, 0, 0.1, 0.5])
    print(f"{count} of {shape} in order {order}, with {limits}, storing {stored_share} of all values\n{text}")
    kernel = eltc.jit(program, target=target)
    with planning.limits(**limits), planning.storing(lambda node: pick.random() < stored_share or None):
        actual = on_each_executor(lambda: kernel(*arrays))
    assert_same(actual, program(*arrays))


@pytest.mark.parametrize("number", sampled([2249, 2384, 2335], 2249))
def test_scratch_is_read_before_it_is_reused(vulkan, number):
    """In these programs, IREE would move a write before an earlier read, if nothing tied the two together."""
    test_random_programs(vulkan, number)
