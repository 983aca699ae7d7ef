"""The proof for a constant's reciprocal, against trying every dividend."""

import numpy as np
import pytest

from eltc.scalar import reciprocals


def _rounded(x, precision, to_integer=np.rint):
    fraction, exponent = np.frexp(x)
    return np.ldexp(to_integer(np.ldexp(fraction, precision)), exponent - precision)


@pytest.mark.parametrize("precision", [8, 10])
def test_it_accepts_exactly_the_divisors_that_are_right_for_every_dividend(precision):
    """The floats are so short that float64 holds their products and sums."""
    x, refused = np.arange(2 ** (precision - 1), 2**precision, dtype="f8"), 0
    for divisor in x[1:]:
        high = _rounded(1 / divisor, precision, np.floor)
        low = _rounded((1 - high * divisor) / divisor, precision)
        is_right = _rounded(x * high + _rounded(x * low, precision), precision) == _rounded(x / divisor, precision)
        assert reciprocals.proved_reciprocal(divisor, precision) == ((high, low) if is_right.all() else None)
        refused += not is_right.all()
    assert 0 < refused < len(x) / 10


def test_the_terms_follow_the_divisors_sign_and_size():
    high, low = reciprocals.proved_reciprocal(3, 24)
    assert high > low > 0
    assert reciprocals.proved_reciprocal(-3 / 1024, 24) == (-1024 * high, -1024 * low)
