"""Parts of an array whose lengths depend on values."""

import operator

import numpy as np
import pytest

import eltc

X = np.float32([1, 2, 3])


@pytest.mark.parametrize(
    "write",
    [
        lambda a: operator.setitem(a, 0, 7),
        lambda a: operator.setitem(a.reshape(-1), 0, 7),
        lambda a: operator.iadd(a[:1], 7),
        lambda a: operator.iadd(np.real(a), 7),
        lambda a: np.copyto(a, 7),
        lambda a: np.putmask(a, a > 2, 7),
    ],
)
def test_a_write_reaches_the_elements_under_a_constant_mask_and_not_their_source(write):
    def f(x):
        a = x[np.array([False, True, True])]
        write(a)
        return a, x

    np.testing.assert_equal(eltc.jit(f).reference(X), f(X))


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt])
def test_two_lengths_compare_by_value(compare):
    def f(x, limit):
        return x * 2 if compare(x[x > 1].shape, x[x > limit].shape) else x

    kernel = eltc.jit(f)
    for limit in (0.0, 1.0, 2.0):
        np.testing.assert_equal(kernel.reference(X, limit), f(X, limit))


def test_a_length_is_no_key():
    with pytest.raises(eltc.TraceError, match="depends on the values"):
        eltc.jit(lambda x: x * (x[x > 1].size in {1, 2})).reference(X)


def test_a_slice_that_is_empty_only_for_some_positions():
    kernel = eltc.jit(lambda x, n: x[n + 1 : n].sum())
    assert kernel.reference(X, 1) == 0
    with pytest.raises(eltc.TraceError, match="run-time position"):
        kernel.reference(X, -1)  # x[0:-1]


@pytest.mark.parametrize(
    "reduce",
    [
        lambda a: a.max(None, None, True),
        lambda a: np.sum(a, 0, None, None, True, 5),
        lambda a: np.var(a, 0, None, None, 1, True),
        lambda a: np.min(a[a > 99], 0, None, False, 7),
    ],
)
def test_a_reduction_takes_its_options_by_position(reduce):
    def f(x):
        return reduce(x[x > 1])

    x = np.float32([[1, 2], [3, 4]])
    np.testing.assert_array_equal(eltc.jit(f).reference(x), f(x), strict=True)
