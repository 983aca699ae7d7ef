"""The references of the smooth activations need no long double, even far in their tails."""

import mpmath
import numpy as np
import pytest

import eltc

EXACT = {
    "swish": (lambda x: eltc.swish(x, 1.702), lambda x: x / (1 + mpmath.exp(-x * 1.702)), 445),
    "mish": (eltc.mish, lambda x: x * mpmath.tanh(mpmath.log1p(mpmath.exp(x))), 755),
    "gelu": (eltc.gelu, lambda x: x * mpmath.erfc(-x / mpmath.sqrt(2)) / 2, 39),
    "gelu_tanh": (
        lambda x: eltc.gelu(x, "tanh"),
        lambda x: x / (1 + mpmath.exp(-mpmath.sqrt(8 / mpmath.pi) * (x + mpmath.mpf("0.044715") * x**3))),
        22,
    ),
}


@pytest.mark.parametrize("name", EXACT)
def test_float64_against_mpmath(name, monkeypatch):
    monkeypatch.delattr(np, "longdouble")
    function, exact, reach = EXACT[name]
    rng = np.random.default_rng(0)
    x = np.hstack([rng.uniform(*each, 300) for each in ((-reach, -0.9 * reach), (-reach, 0), (-6, 19))])
    with mpmath.workprec(120):
        expected = np.array([float(exact(mpmath.mpf(each))) for each in x])
    assert (np.abs(eltc.jit(function).reference(x) - expected) <= 4 * np.spacing(np.abs(expected))).all()
