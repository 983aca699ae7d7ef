"""Operands that know more than their elements: indexes, units and missing values."""

import astropy.units as u
import numpy as np
import pandas as pd
import pytest
import scipy.special

import eltc
from support.arrays import assert_same
from support.effort import sampled

pytestmark = pytest.mark.filterwarnings("error")
A, B = pd.Series({"p": 1, "q": 2}), pd.Series({"q": 20, "p": 10})


def test_series_are_paired_by_position_with_a_warning():
    loaded = eltc.compile(eltc.add.export("int64[n]", "int64[n]"))["add"]
    for add in (eltc.add, loaded, lambda a, b: eltc.evaluate("a + b", a=a, b=b)):
        assert add(A, B.sort_index()).tolist() == [11, 22]
        with pytest.warns(eltc.SemanticsWarning, match="by position.*align"):
            assert add(A, B).tolist() == [21, 12]


def test_frames_are_compared_by_rows_and_columns():
    frame = pd.DataFrame([[1, 2], [3, 4]], columns=["p", "q"])
    eltc.add(frame, A), eltc.add(frame, frame)
    for other in (B, frame[::-1], frame[["q", "p"]]):
        with pytest.warns(eltc.SemanticsWarning, match="align"):
            eltc.add(frame, other)


@pytest.mark.parametrize(
    ("value", "lost"),
    [
        ([1, 2] * u.km, "unit km of this Quantity is dropped"),
        (
            pd.Series([2**53 + 1, None], dtype="Int64"),
            r"\(NA\) of this Series become NaN, and its integers are rounded",
        ),
        (pd.array([0.5, None], dtype="Float32"), "become NaN; fill"),
        (pd.DataFrame({"a": [2**53 + 1], "b": [0.5]}), "integer columns"),
    ],
    ids=["unit", "Int64", "Float32", "mixed"],
)
def test_what_is_dropped_is_named(value, lost):
    for _ in range(2):
        with pytest.warns(eltc.SemanticsWarning, match=lost):
            eltc.add(value, 1)


def test_nothing_is_said_where_nothing_is_lost():
    assert eltc.add(pd.Series([2**53 + 1], dtype="Int64"), 0).tolist() == [2**53 + 1]
    eltc.add([1.0] * u.dimensionless_unscaled, pd.Series([np.nan]))


@pytest.mark.parametrize("dtype", sampled(["bool", "uint8", "int16", "int64", "float16", "float32"], "uint8"))
def test_scipy_functions_keep_their_types(dtype):
    functions, x = (scipy.special.expit, scipy.special.erf, scipy.special.expm1), np.array([9, 1], dtype)
    assert_same(eltc.jit(lambda x: [f(x) for f in functions])(x), tuple(f(x) for f in functions), ulp=5)
