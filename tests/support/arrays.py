"""Test data, and comparisons that allow only what the stated limits allow."""

import itertools
import os
from unittest import mock

import ml_dtypes
import numpy as np

from eltc.base import dtypes
from support.effort import EXHAUSTIVE

FLUSHED = (dtypes.BF16, dtypes.F32, dtypes.F64)


def hard_values(dtype):
    dtype = dtypes.canonical(dtype)
    if dtype == dtypes.BOOL:
        return np.array([False, True])
    if dtypes.is_integer(dtype):
        low, high = dtypes.integer_range(dtype)
        width = dtypes.bit_width(dtype)
        wanted = {0, 1, 2, 3, 7, -1, -2, -7, width - 1, width, width + 1, low, low + 1, high, high - 1, high // 2 + 1}
        return np.array(sorted(n for n in wanted if low <= n <= high), dtype)
    info = ml_dtypes.finfo(dtype)
    sizes = [0, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 200, 2**31, 1e10, 2.0**63, info.max, info.smallest_normal, np.inf]
    with np.errstate(over="ignore"):
        return np.array([np.nan, *(sign * float(x) for x in sizes for sign in (1, -1))]).astype(dtype)


def without_subnormals(x):
    if x.dtype not in FLUSHED:
        return x
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(x) < ml_dtypes.finfo(x.dtype).smallest_normal, x * x.dtype.type(0), x)


def random_bits(rng, dtype, shape):
    dtype = dtypes.canonical(dtype)
    width = 1 if dtype == dtypes.BOOL else dtypes.bit_width(dtype)
    x = np.asarray(rng.integers(0, 2**width, shape, dtypes.unsigned_like(dtype))).view(dtype)
    with np.errstate(invalid="ignore"):  # NumPy's own loops treat signalling NaNs in several ways
        return without_subnormals(np.where(x != x, dtype.type("nan"), x)) if dtypes.is_float(dtype) else x


def ordinary(rng, dtype, shape):
    dtype = dtypes.canonical(dtype)
    if dtypes.is_float(dtype):
        return np.asarray(rng.standard_normal(shape) * 4).astype(dtype)
    low, high = (0, 1) if dtype == dtypes.BOOL else dtypes.integer_range(dtype)
    return np.asarray(rng.integers(max(low, -40), min(high, 40) + 1, shape)).astype(dtype)


def operands(types, count=600, seed=0):
    """One array for each type: the first two hold every pair of hard values, and then random values follow."""
    rng = np.random.default_rng(seed)
    hard = [hard_values(dtype) for dtype in types]
    grid = [axis.ravel() for axis in np.meshgrid(*hard[:2])]
    grid += [rng.choice(values, grid[0].size) for values in hard[2:]]
    return [np.concatenate([x, random_bits(rng, x.dtype, count), ordinary(rng, x.dtype, count + 1)]) for x in grid]


def every_value(dtype):
    dtype = dtypes.canonical(dtype)
    return without_subnormals(np.arange(2 ** dtypes.bit_width(dtype)).astype(dtypes.unsigned_like(dtype)).view(dtype))


def mismatches(actual, expected, ulp=0, any_zero=False, flushed=True):
    if not dtypes.is_float(expected.dtype):
        return actual != expected
    with np.errstate(all="ignore"):
        got, wanted = actual.astype(np.float64), expected.astype(np.float64)
        same = ((got == wanted) & (any_zero | (np.signbit(got) == np.signbit(wanted)))) | (
            np.isnan(got) & np.isnan(wanted)
        )
        info = ml_dtypes.finfo(expected.dtype)
        if flushed and expected.dtype in FLUSHED:
            same |= (got == 0) & (wanted != 0) & (np.abs(wanted) <= float(info.smallest_normal))
        if ulp:
            exponent = np.frexp(np.maximum(np.abs(wanted), float(info.smallest_normal)))[1]
            same |= (
                np.isfinite(wanted)
                & (got != wanted)
                & (np.abs(got - wanted) <= np.ldexp(float(ulp), exponent - 1 - info.nmant))
            )
    return ~same


def difference(actual, expected, inputs=(), **tolerance):
    """What is wrong with `actual`, or None."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"got {actual.dtype}{actual.shape}, expected {expected.dtype}{expected.shape}"
    wrong = np.argwhere(mismatches(actual, expected, **tolerance))
    rows = [
        f"{[x[i].item() for x in inputs if x.shape == actual.shape]} at {i}: {actual[i]} for {expected[i]}"
        for i in itertools.islice(map(tuple, wrong.tolist()), 3)
    ]
    return f"{len(wrong)} of {actual.size} differ: {'; '.join(rows)}" if rows else None


def assert_same(actual, expected, **tolerance):
    several = isinstance(expected, tuple)
    assert isinstance(actual, tuple) == several
    for i, pair in enumerate(zip(actual, expected, strict=True) if several else [(actual, expected)]):
        problem = difference(*pair, **tolerance)
        assert problem is None, f"result {i}: {problem}"


def on_each_executor(call):
    """Its result, which a warm call must repeat. In an exhaustive run, so must IREE's executor, which compiles too."""
    result = call()
    assert_same(call(), result)
    if EXHAUSTIVE:
        with mock.patch.dict(os.environ, ELTC_EXECUTOR="iree"):
            assert_same(call(), result)
    return result


def check(kernel, *args, target="cpu", **tolerance):
    """Runs a kernel and compares it with its reference."""
    result = on_each_executor(lambda: kernel(*args, target=target))
    assert_same(result, kernel.reference(*args), **tolerance)
    return result
