"""Copies, views and Python's own types inside a kernel, against the same function without the decorator."""

import numbers

import numpy as np
import pytest

import eltc
from support.arrays import assert_same

X = np.float32([[1, 2], [3, 4]])


def selection_is_a_copy(x):
    y = x * 1
    mask = y > 2
    kept = y[mask]
    y += 1
    y[mask] = kept
    return y


def swap_under_a_mask(x):
    a, b, mask = x * 1, -x, x > 2
    a[mask], b[mask] = b[mask], a[mask].copy()
    return a, b


def selection_changed_in_place(x):
    y = x * 1
    kept = alias = y[x > 2]
    kept += 1
    y[x > 2] = alias
    return y


def astype_without_a_copy(x):
    y = x * 1
    same, converted, copied = y.astype("f4", copy=False), y.astype("f8", copy=False), np.reshape(y, 4, copy=True)
    same += 1
    return y, converted, copied


@pytest.mark.parametrize(
    "function", [selection_is_a_copy, swap_under_a_mask, selection_changed_in_place, astype_without_a_copy]
)
def test_copies_and_aliases(function):
    assert_same(eltc.jit(function).reference(X), function(X))


def test_a_row_at_a_run_time_index_is_a_view():
    def sees_a_later_write(x, k):
        y = x * 1
        row = y[k]
        y[:, 0] = 9
        return row

    def writes_through_it(x, k):
        y = x * 1
        y[k][0] = 9
        return y

    assert_same(eltc.jit(sees_a_later_write)(X, 1), sees_a_later_write(X, 1))
    assert_same(eltc.jit(writes_through_it).reference(X, 1), writes_through_it(X, 1))


@pytest.mark.parametrize("value", [2.0, 2, np.float32(2), np.float64(2), np.int8(2), np.array(2.0), X], ids=repr)
def test_type_tests_take_numpys_branch(value):
    def kinds(value):
        classes = (int, float, bool, np.ndarray, np.generic, np.floating, numbers.Number, tuple)
        return [[np.isscalar(x), *(isinstance(x, kind) for kind in classes)] for x in (value, value * 2, value > 1)]

    seen = []
    eltc.jit(lambda x, value: seen.append(kinds(value)) or x * value).reference(X, value)
    assert seen[0] == kinds(value)


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: x * np.abs(n),
        lambda x, n: x * np.sqrt(n),
        lambda x, n: x * np.clip(n, 0, 5),
        lambda x, n: x * np.where(n > 0, n, 1),
        lambda x, n: x * np.divmod(n, 4)[1],
        lambda x, n: x * ~np.less(n, 1),
        lambda x, n: x * abs(n),
    ],
)
def test_numpy_makes_a_scalar_of_a_python_number(function):
    for x in (np.uint8([200]), X):
        assert_same(eltc.jit(function).reference(x, 3), function(x, 3))


def sets_a_shape(x, _):
    y = x * 1
    y.shape = (4,)
    return y


@pytest.mark.parametrize("function", [sets_a_shape, lambda x, a: x * round(a), lambda x, a: x[x > a][0]])
def test_what_cannot_work_is_a_trace_error(function):
    with pytest.raises(eltc.TraceError):
        eltc.jit(function)(X, 3.2)
