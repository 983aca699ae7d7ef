"""What a trace puts in the place of NumPy's functions and new arrays answers as they do."""

import pickle

import numpy as np
import pytest

import eltc

X = np.float32([1, 2, 3])
ZEROS, FILLS = np.zeros, {np.ones: 1}


def _raises(kind, action, x):
    array = np.ones(len(x))
    try:
        action(array)
    except kind:
        return True
    return False


@pytest.mark.parametrize(
    "holds",
    [
        lambda: ZEROS is np.zeros,
        lambda: np.zeros is ZEROS,
        lambda: np.zeros == np.zeros != np.ones,
        lambda: ZEROS in (np.ones, np.zeros),
        lambda: np.ones in FILLS,
        lambda: pickle.loads(pickle.dumps(np.zeros))(2).size == 2,
    ],
)
def test_a_function_is_recognized(holds):
    assert eltc.jit(lambda x: x * holds()).reference(X).tolist() == X.tolist()


@pytest.mark.parametrize(
    "factor",
    [
        lambda x: np.full(x.shape, 2**63),
        lambda x: np.full(len(x), fill_value=1.5, dtype=int),
        lambda x: hasattr(np.ones(len(x))[0], "is_integer"),
        lambda x: _raises(IndexError, lambda a: a[5], x),
        lambda x: _raises(ValueError, lambda a: a + np.ones(2), x),
        lambda x: _raises(ValueError, lambda a: a.reshape(2), x),
    ],
)
def test_a_new_array_is_like_numpys(factor):
    np.testing.assert_array_equal(eltc.jit(lambda x: x * factor(x)).reference(X), X * factor(X), strict=True)
