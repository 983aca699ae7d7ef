"""Ranges across a reduction shorten the code, and change no bit of its results."""

import numpy as np
import pytest

import eltc
from eltc.scalar import elementary
from eltc.scalar.elementary.exponential import exp_of_negative
from support.arrays import assert_same, hard_values
from support.cpus import built_for
from support.effort import sampled
from support.interpreter import interpret

rng = np.random.default_rng(0)
SQUARE = np.ones((300, 300), "f4")


def _softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True), powers, powers.sum(-1, keepdims=True)


def _noted(function, monkeypatch, capsys):
    monkeypatch.setenv("ELTC_DEBUG", "1")
    eltc.jit(function).mlir(SQUARE)
    return "operand_ranges=((-inf, 0.0),)" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("difference", "is_bounded"),
    [
        (lambda x: x - x.max(), True),
        (lambda x: x - x.max(0), True),
        (lambda x: (x - x.max(1)[:, None]) / 3, True),
        (lambda x: x - x.max(1), False),  # the maximum of another row
        (lambda x: x - x.max(1, keepdims=True)[::-1], False),
        (lambda x: x - x[:, :9].max(1, keepdims=True), False),
        (lambda x: x - x.min(), False),
        (lambda x: x.max() - x, False),
        (lambda x: (x - x.max()) * -1, False),
    ],
)
def test_only_an_elements_own_maximum_bounds_it(difference, is_bounded, monkeypatch, capsys):
    assert _noted(lambda x: np.exp(difference(x)), monkeypatch, capsys) == is_bounded


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("fused", [True, False])
def test_the_short_exponential_has_the_same_bits(dtype, fused):
    x = -abs(np.hstack([hard_values(dtype), rng.uniform(0, 120, 20_000), rng.uniform(700, 760, 5000)])).astype(dtype)
    assert_same(interpret(exp_of_negative, x, fused=fused), interpret(elementary.exp, x, fused=fused))


@pytest.mark.parametrize("cpu", sampled(["cpu", "x86-64-v3", "aarch64"], "cpu"))
@pytest.mark.parametrize("length", sampled([1061, 64], 1061))
def test_a_softmax_divides_and_sums_exactly(cpu, length, tmp_path):
    x = (rng.uniform(-1, 1, (8, length)) * [[1], [9], [60], [200], [1], [1], [1], [1e38]]).astype("f4")
    x[4, ::3], x[5, 7], x[6, 9] = -np.inf, np.nan, np.inf
    ((quotients, powers, sums),) = built_for(cpu, [(eltc.jit(_softmax), [x])], tmp_path)
    with np.errstate(all="ignore"):
        assert_same(powers, np.exp((x - x.max(-1, keepdims=True)).astype("f8")).astype("f4"), ulp=2)
        assert_same(sums, eltc.sum.reference(powers, -1, keepdims=True))
        assert_same(quotients, powers / sums)
        assert_same(built_for(cpu, [(eltc.softmax, [x])], tmp_path)[0], quotients)


@pytest.mark.parametrize("cpu", sampled(["cpu", "aarch64"], "cpu"))
def test_a_rows_extremes_keep_every_nan_and_the_order_of_zeros(cpu, tmp_path):
    nans = np.uint32([0x7F800001, 0x7FFFFFFF, 0xFF800001, 0xFFFFFFFF]).view("f4")
    x = np.float32([[1], [1], [-1], [-1], [-0.0], [0], [-np.inf], [np.inf], [-3]]).repeat(70, 1)
    x[:, 41] = [*nans, 0, -0.0, -np.inf, np.inf, -2]
    ((largest, least),) = built_for(cpu, [(eltc.jit(lambda x: (x.max(1), x.min(1))), [x])], tmp_path)
    assert_same(largest, np.float32([*nans, 0, 0, -np.inf, np.inf, -2]))
    assert_same(least, np.float32([*nans, -0.0, -0.0, -np.inf, np.inf, -3]))
    assert not np.signbit(largest[4:6]).any() and np.signbit(least[4:6]).all()
