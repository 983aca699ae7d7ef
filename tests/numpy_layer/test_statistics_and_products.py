"""Reductions, short products and special functions, compiled, against NumPy and SciPy."""

import numpy as np
import pytest
import scipy.special

import eltc
from eltc.numpy import special
from support.arrays import assert_same
from support.effort import sampled

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_a_count_or_a_total_does_not_overflow():
    def means(halves, large):
        return np.nanmean(halves), np.nanmean(large), np.nanstd(large), np.mean(halves, where=halves > 0)

    given = np.full(70_000, 0.5, np.float16), np.full(6, 18 * 10**17)
    assert_same(eltc.jit(means)(*given), means(*given))


def test_nan_is_left_out():
    def statistics(x):
        names = ("sum", "prod", "mean", "var", "std", "max", "min")
        return *(getattr(np, f"nan{name}")(x, 1) for name in names), np.nanvar(x, 1, ddof=1), np.nanargmax(x, 0)

    x = np.float32([[1, np.nan, 3], [np.nan, 2, np.nan], [np.nan] * 3])
    assert_same(eltc.jit(statistics).reference(x), statistics(x))
    with pytest.raises(ValueError, match="All-NaN slice"):
        eltc.jit(lambda x: np.nanargmin(x, 1)).reference(x)


def test_an_initial_value_serves_an_empty_axis():
    x = np.ones((2, 0), np.int16)
    assert_same(eltc.jit(lambda x: x.max(1, initial=4)).reference(x), np.int16([4, 4]))


@pytest.mark.parametrize("dtype", sampled(["float32", "float16", "int8", "bool"], "float32"))
def test_products_over_a_short_axis(dtype):
    def products(image, matrix):
        return (
            *(image @ matrix.T, matrix @ image[0].T, image[0, 0] @ matrix.T, np.dot(image, matrix[0])),
            *(np.einsum("ij,...j->...i", matrix, image), np.einsum("abc,abc", image, image)),
        )

    rng = np.random.default_rng(0)
    given = [rng.integers(0, 9, shape).astype(dtype) for shape in ((5, 7, 3), (4, 3))]
    assert_same(eltc.jit(products)(*given), products(*given))


def test_a_product_has_the_order_of_a_sum():
    a, b = np.random.default_rng(0).random((2, 32, 32), np.float32)
    assert_same(*eltc.jit(lambda a, b: (a @ b, (a[:, None] * b.T).sum(-1))).reference(a, b))


def test_products_that_are_refused():
    with pytest.raises(eltc.ShapeError, match="not aligned"):
        eltc.jit(lambda a, b: a @ b)(np.ones((2, 3)), np.ones((1, 2)))
    with pytest.raises(eltc.TraceError, match=r"fixed and up to 32 long, but it is n"):
        eltc.jit(lambda a: a @ a.T).export("float32[3,n]", name="f")


@pytest.mark.parametrize("name", sampled(sorted(special.UFUNCS), "gammaln"))
def test_scipys_special_functions(name):
    ufunc, rng = getattr(scipy.special, name), np.random.default_rng(0)
    edges = [0, -0.0, 0.5, 1, -1, 2, 3, 12, -2, 171.5, 180, -180.5, 1e300, np.inf, -np.inf, np.nan]
    sizes = 10.0 ** rng.uniform(-300, 0, 500)
    x = np.concatenate([edges, rng.uniform(-1, 2, 2000), rng.uniform(-170, 170, 1000), sizes, -sizes, 1 - sizes**0.05])
    kernel = eltc.jit(lambda *xs: ufunc(*xs))
    for dtype, tolerance in (("float64", 1e-12), ("float32", 3e-7)):
        given = [x.astype(dtype), np.roll(x, 3).astype(dtype)][: ufunc.nin]
        found, tiny = kernel(*given), float(np.finfo(dtype).smallest_normal)
        expected = ufunc(*(each.astype("f8") for each in given)).astype(dtype)
        # Near its zeros below 0, gammaln has an absolute error, as SciPy's has.
        assert found.dtype == dtype
        np.testing.assert_allclose(found, expected, tolerance, 1e-14 if name == "gammaln" else tiny)


@pytest.mark.parametrize("shape", sampled([(300,), (70_001,), (2, 70_000), (150, 600), (30_000, 3)], (70_001,)))
def test_the_place_of_a_narrow_extreme(shape):
    kernel = eltc.jit(lambda x: (x.argmax(), (-x.view(np.int8)).argmin(-1), (x > 8).argmax(-1, keepdims=True)))
    for places in ([], [-1], [-1, -3], [-1, 200], [0, 5], [290, -2048 % 300 - 300]):
        x = np.random.default_rng(0).integers(0, 9, shape, np.uint8)
        x.flat[places] = 9
        assert_same(kernel(x), kernel.__wrapped__(x))


@pytest.mark.parametrize("dtype", sampled(["float32", "float64", "float16"], "float32"))
def test_the_place_of_an_extreme_among_many_floats(dtype):
    kernel = eltc.jit(lambda x: (x.argmax(), (-x).argmin()))
    for changes in ({9000: 0.0, 5000: -0.0}, {-1: np.nan, 7: np.inf}, {-2: np.nan, 9001: -np.nan}, {-2: 1, -1: 1}):
        x = np.full(70_001, -1, dtype)
        x[[*changes]] = [*changes.values()]
        assert_same(kernel(x), kernel.__wrapped__(x))
