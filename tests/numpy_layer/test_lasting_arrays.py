"""An array that a traced function keeps for later is a real one."""

import functools
import types

import numpy as np
import pytest

import eltc

X = np.float32([1, 2, 3])


def _cached():
    window = functools.lru_cache(lambda n: np.ones(n) * 2)
    return lambda x: x * window(len(x)), lambda: window(3)


def _cached_after_a_write():
    table = functools.cache(lambda: np.full(3, 2.0))

    def f(x):
        y = np.zeros(3)
        y[:] = x
        return y * table()

    return f, table


def _in_an_attribute():
    holder = types.SimpleNamespace()

    def f(x):
        holder.weights = np.zeros(x.shape) + 2
        return x * holder.weights

    return f, lambda: holder.weights


def _in_a_dict():
    windows = {}

    def window(x):
        return np.full(len(x), 2.0)

    def f(x):
        windows[len(x)] = window(x)
        return x * windows[len(x)]

    return f, lambda: windows[3]


def _in_a_list():
    history = []

    def f(x):
        history.append(np.full(len(x), 2.0))
        return x * history[-1]

    return f, lambda: history[-1]


@functools.cache
def _twos():
    return np.full(3, 2.0)


def _cached_after_a_write_to_a_helpers_array():
    def f(x):
        y = _blank(len(x))
        y[:] = x
        return y * _twos()

    return f, _twos


def _blank(n):
    return np.zeros(n)


@pytest.mark.parametrize(
    "make",
    [
        _cached,
        _cached_after_a_write,
        _cached_after_a_write_to_a_helpers_array,
        _in_an_attribute,
        _in_a_dict,
        _in_a_list,
    ],
)
def test_a_kept_array_is_real(make):
    function, kept = make()
    assert eltc.jit(function).reference(X).tolist() == [2, 4, 6]
    assert type(kept()) is np.ndarray
    assert kept().tolist() == [2, 2, 2]


def test_an_array_from_a_helper_can_still_be_written():
    def f(x):
        y = _blank(len(x))
        y[1:] = x[:-1]
        return y

    assert eltc.jit(f).reference(X).tolist() == f(X).tolist()


def test_a_new_array_prints_its_values():
    texts = []
    eltc.jit(lambda x: texts.append(f"{np.ones(len(x))} {np.zeros(x.shape)!s}") or x).reference(X)
    assert texts == ["[1. 1. 1.] [0. 0. 0.]"]
