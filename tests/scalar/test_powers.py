"""Negative bases and NaNs get their powers without computing them a second time."""

import numpy as np
import pytest

import eltc
from eltc.base.dtypes import F32
from eltc.scalar import elementary
from eltc.scalar.rewriting import all_values
from eltc.scalar.values import Value
from support.arrays import assert_same
from support.interpreter import interpret

X = np.resize(np.float32([2.5, np.nan, -3, 0.7, -0.2, 1, -1, 9]), 1000)


@pytest.mark.parametrize("y", [-1.6, 3, -4, 0, np.nan, np.inf])
def test_powers_of_missing_and_negative_values(y):
    with np.errstate(invalid="ignore"):
        assert_same(eltc.power(X, np.float32(y)), (X.astype("f8") ** float(np.float32(y))).astype("f4"), ulp=2)


def test_they_take_only_the_first_branch():
    def conditions(x, y):
        by_series = elementary.power(x, y).args[1]
        return [each.args[0] for each in all_values([by_series]) if each.primitive == "branch"]

    count, y = len(conditions(*[Value("input", (), F32)] * 2)), np.full_like(X, -1.6)
    taken = [bool(interpret(lambda *xy, i=i: conditions(*xy)[i], X, y).any()) for i in range(count)]
    assert sorted(taken) == [False, False, True]
