"""What `fast=True` does to products, divisions, activations and sums, and that it keeps its stated error."""

import numpy as np
import pytest
from scipy import special

import eltc
from eltc.backends import targets
from eltc.scalar.elementary import short_activations
from support.arrays import assert_same, hard_values
from support.interpreter import interpret

X = np.hstack([hard_values("float32"), np.linspace(-100, 100, 20_001), np.linspace(-7, 7, 200_001)]).astype("f4")
GATES = {
    "sigmoid": special.expit,
    "swish": special.expit,
    "gelu": special.ndtr,
    "gelu_tanh": lambda x: special.expit(2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)),
}


def assert_within_the_bound(name, found):
    x = X.astype("f8")
    with np.errstate(all="ignore"):
        true = GATES[name](x) * (1 if name == "sigmoid" else np.maximum(x, -1e300))
    np.testing.assert_allclose(found, true, rtol=2 * 2.0**-23, atol=1e-6)


@pytest.mark.parametrize("name", GATES)
@pytest.mark.parametrize("fused", [True, False])
def test_a_short_activation_without_the_compiler(name, fused):
    assert_within_the_bound(name, interpret(getattr(short_activations, name), X, fused=fused, flush=not fused))


def test_only_fast_gives_the_short_activations(target):
    def activations(x):
        return eltc.sigmoid(x), eltc.swish(x), eltc.gelu(x), eltc.gelu(x, "tanh")

    for name, found in zip(GATES, eltc.jit(activations, fast=True)(X, target=target)):
        assert_within_the_bound(name, found)
    fast, exact = (eltc.gelu.with_options(fast=fast).mlir(X, target=target) for fast in (True, False))
    assert len(fast) < len(exact)


@pytest.mark.parametrize("length", [256, 1000, 70_001])
def test_a_fast_sum_has_more_lanes_and_every_term(length):
    x = np.random.default_rng(0).integers(-8, 8, (3, length)).astype("f4")  # so that no order rounds
    kernel = eltc.jit(lambda x: (x * x + x).sum(-1), fast=True)
    assert (kernel(x) == (x * x + x).sum(-1)).all() and "in 64 lanes" in kernel.explain(x)


def test_only_fast_multiplies_by_the_reciprocal_of_a_divisor_that_does_not_change():
    x, divisor, kernel = np.arange(1, 1000, dtype="f4"), np.float32(3), eltc.jit(lambda x, divisor: x / divisor)
    assert (x / divisor != x * (1 / divisor)).any()
    assert_same(kernel(x, divisor), x / divisor)
    assert_same(kernel.with_options(fast=True)(x, divisor), x * (1 / divisor))


def test_only_fast_fuses_a_product_into_a_sum():
    x, z, kernel = np.full(99, 1 + 2**-12, "f4"), np.full(99, -(1 + 2**-11), "f4"), eltc.jit(lambda x, z: x * x + z)
    assert (kernel(x, z) == 0).all()
    assert (kernel.with_options(fast=True)(x, z) == 2**-24 * targets.resolve("cpu")[0].cpu.has_fma).all()


def test_a_fast_softmax_of_huge_products_stays_finite():
    x = np.full((2, 500), -3.3e20, "f4")
    assert np.isfinite(eltc.jit(lambda x: np.exp(x * 0.3 - (x * 0.3).max(-1, keepdims=True)), fast=True)(x)).all()


@pytest.mark.parametrize("fused", [True, False])
def test_the_short_exponential_without_the_compiler(fused):
    x = np.hstack([-abs(X), np.linspace(-110, 0, 200_001, dtype="f4")])
    found, true = interpret(short_activations.exp_of_negative, x, fused=fused), np.exp(x.astype("f8"))
    np.testing.assert_allclose(found, true, rtol=2 * 2.0**-23, atol=1e-6)
    np.testing.assert_allclose(found, true, rtol=1e-5, atol=2.0**-149)
    assert (found[x == 0] == 1).all() and (found[x == -np.inf] == 0).all() and np.nanmax(found) == 1


def test_only_a_fast_softmax_has_the_short_exponential(target):
    x = np.random.default_rng(0).uniform(-30, 30, (5, 300)).astype("f4")
    x[0, ::2], fast = -np.inf, eltc.softmax.with_options(fast=True)
    np.testing.assert_allclose(fast(x, target=target), special.softmax(x.astype("f8"), -1), rtol=2e-5, atol=0)
    steps = [kernel.mlir(x, target="x86-64-v3").count("math.fma") for kernel in (fast, eltc.softmax)]
    assert steps[0] < steps[1]
