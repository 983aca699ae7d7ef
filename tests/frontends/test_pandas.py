"""A kernel on a Series or a DataFrame follows NumPy, and warns where pandas gives something else."""

import numpy as np
import pandas as pd
import pytest

import eltc

pytestmark = pytest.mark.filterwarnings("error::eltc.SemanticsWarning", "ignore::RuntimeWarning")
SERIES = pd.Series([4.0, 1, 2], index=[2, 0, 1])
GAPS = pd.Series([4.0, np.nan, 2])
FRAME = pd.DataFrame([[1.0, 2.0], [4.0, 8.0]], index=["p", "q"], columns=[1, 0])


def agree(a, b):
    return np.shape(a) == np.shape(b) and np.allclose(a, np.asarray(b, float), equal_nan=True)


@pytest.mark.parametrize(
    ("function", "operand", "message"),
    [
        (lambda s: s / s.std(), SERIES, "by n - 1 in pandas"),
        (lambda s: (s * 2).var(), SERIES, "by n - 1 in pandas"),
        (lambda s: s - s.mean(), GAPS, "does not skip NaN"),
        (lambda s: np.std(s), GAPS, "does not skip NaN"),
        (lambda s: np.sqrt(s - 2).argmax(), SERIES, "does not skip NaN"),
        (lambda s: (s * 0).any(), GAPS, "does not skip NaN"),
        (lambda f: f - f.mean(), FRAME, "each column in pandas"),
        (lambda f: f - f.mean(axis=1), FRAME, "pandas would align"),
        (lambda s: s[1:] - s[:-1], SERIES, "pandas would align"),
        (lambda s: s - s[0], SERIES, "a label in pandas"),
        (lambda f: f[0] * 2, FRAME, "a label in pandas"),
        (lambda s: 4 // s, pd.Series([2, 0]), "divided by zero"),
        (lambda s: (s * 0).clip(None, np.nan), SERIES, "bound of NaN"),
        (lambda s: s * (4 in s), SERIES, "at the labels in pandas"),
    ],
)
def test_a_difference_is_named(function, operand, message):
    assert not agree(function(operand.to_numpy()), function(operand))
    kernel = eltc.jit(function)
    for _ in range(2):
        with pytest.warns(eltc.SemanticsWarning, match=message):
            assert agree(kernel.reference(operand), function(operand.to_numpy()))


@pytest.mark.parametrize(
    ("function", "operand"),
    [
        (lambda s: (s - s.mean()) / s.std(ddof=1) / np.std(s), SERIES),
        (lambda s: s - np.nanmean(s) + s[0], GAPS),
        (lambda s: s.values.std() + np.asarray(s).sum() + s.to_numpy()[0] + np.where(s > 1, s, 0).std(), SERIES),
        (lambda s: s.values[1:] - s.values[:-1] + np.diff(s), SERIES),
        (lambda s: s.clip(0, 3.0) + 8 // s.astype(int) % 3, SERIES),
        (lambda f: f - f.mean(axis=0) + np.sum(f), FRAME),
    ],
)
def test_nothing_is_said_where_they_agree(function, operand):
    assert agree(eltc.jit(function).reference(operand), function(operand))


def test_a_compiled_call_warns_by_its_values():
    kernel, out = eltc.jit(lambda s, k: s * k - s.max()), np.empty(3)
    assert kernel(SERIES, 2, out=out) is out and out.tolist() == [4, -2, 0]
    with pytest.warns(eltc.SemanticsWarning, match=r"\.max\(\) does not skip NaN"):
        assert np.isnan(kernel(GAPS, k=2)).all()


def test_a_static_object_that_changes_is_followed():
    class Settings:
        gain = 2

    kernel, settings = eltc.jit(lambda s, settings: s * settings.gain, static="settings"), Settings()
    for settings.gain in (2, 3):
        assert kernel.reference(SERIES, settings)[0] == 4 * settings.gain
