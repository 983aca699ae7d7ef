"""A product is rounded before a sum takes it, in both CPU templates, and costs nothing where no sum does."""

import numpy as np
import pytest

import eltc
from eltc.base.dtypes import F32
from eltc.scalar.fusing import exposed_products
from eltc.scalar.values import Value, fma
from support.arrays import assert_same, every_value
from support.cpus import built_for
from support.effort import sampled

rng = np.random.default_rng(0)


def _products(a, b, c):
    p = a * b
    return p + c, c - abs(-p), np.where(a > 0, p, b) + c, a / 2 + c, a / 0.25 - c, p * c + a, p


@pytest.mark.parametrize("cpu", sampled(["cpu", "x86-64-v3", "aarch64-dotprod"], "cpu"))
def test_no_product_is_fused_on_vectors(cpu, tmp_path):
    calls = []
    for dtype in ("float16", "float32", "float64"):
        tiny, huge = np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
        near_one = rng.uniform(-2, 2, (3, 1001))
        edges = [rng.integers(-9, 9, (3, 200)) * tiny, rng.uniform(-1, 1, (3, 200)) * huge]
        calls.append((eltc.jit(_products), list(np.hstack([near_one, *edges]).astype(dtype))))
    with np.errstate(all="ignore"):
        for (_, arrays), results in zip(calls, built_for(cpu, calls, tmp_path)):
            assert_same(results, _products(*arrays))
    assert "arithmetic.fence" in calls[1][0].mlir(*calls[1][1], target=cpu)


@pytest.mark.parametrize("number", range(len(_products(1, 1, 1))))
def test_no_product_is_fused_in_a_generic(number):
    near_one, tiny = rng.uniform(-2, 2, (3, 500)), rng.integers(-9, 9, (3, 200)) * 2.0**-149
    arrays, kernel = np.hstack([near_one, tiny]).astype("f4"), eltc.jit(lambda *arrays: _products(*arrays)[number])
    assert_same(kernel(*arrays), _products(*arrays)[number])
    assert "linalg.generic" in kernel.mlir(*arrays, target="x86-64-v3")


@pytest.mark.parametrize("cpu", sampled(["cpu", "x86-64-v3", "aarch64"], "cpu"))
def test_no_product_is_fused_through_the_shuffle_of_packed_codes(cpu, tmp_path):
    x, y = rng.uniform(-2, 2, (2, 1001)).astype("f4")
    scale = np.float32(0.0137)
    kernel = eltc.jit(lambda x, y: eltc.dequantize(eltc.quantize(x, scale, 0), scale, 0) + y)
    assert_same(built_for(cpu, [(kernel, [x, y])], tmp_path)[0], np.rint(x / scale).clip(-128, 127) * scale + y)


def test_an_fma_by_one_is_a_sum():
    a, b, c = rng.uniform(-2, 2, (3, 500)).astype("f4")
    assert_same(eltc.jit(lambda a, b, c: eltc.fma(a * b, 1, c))(a, b, c), a * b + c)
    # LLVM may leave this one unfused without a guard, so the values do not show that it has one.
    x = Value("input", (), F32)
    product = x * x
    exposed = [exposed_products([fma(product, k, x)], roots_are_added=False, native_halves=False) for k in (1, -1, 2)]
    assert [product in each for each in exposed] == [True, True, False]


def test_a_product_that_is_only_stored_is_one_multiplication():
    x = np.ones(999, "f4")
    body = eltc.multiply.mlir(x, x, target="x86-64-v3").partition("^bb0")[2].partition("linalg.yield")[0]
    assert [word for word in body.split() if word.startswith(("arith.", "math."))] == ["arith.mulf"]


@pytest.mark.parametrize(
    "function",
    [lambda x: x * 1, lambda x: x / 1 - 0, lambda x: x * (x.astype("int8") & 0 | 1), lambda x: -(-x), np.ones_like],  # noqa: B002
)
def test_a_result_that_folds_to_an_input_or_a_constant(function):
    x = rng.uniform(-2, 2, 100).astype("f4")
    assert_same(eltc.jit(function)(x), function(x))


@pytest.mark.exhaustive
def test_native_float16_arithmetic_has_numpys_bits(tmp_path):
    def formula(a, b):
        return a * b, a + b, a - b, a / b, np.sqrt(a), a * np.float16(0.1) + b

    a = np.tile(every_value("float16"), 4)
    arrays = [a, rng.permutation(a)]
    with np.errstate(all="ignore"):
        assert_same(built_for("aarch64-dotprod", [(eltc.jit(formula), arrays)], tmp_path)[0], formula(*arrays))
