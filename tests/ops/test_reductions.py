"""Reductions: NumPy's types and rules, one order of summation everywhere, and one pass over memory."""

import math

import numpy as np
import pytest

import eltc
from eltc.base import dtypes
from support.arrays import assert_same, check, on_each_executor, ordinary
from support.effort import EXHAUSTIVE, sampled

NAMES = ("sum", "prod", "mean", "var", "std", "min", "max", "argmin", "argmax", "any", "all")
# On both sides of each length at which the order, or the code, changes.
LENGTHS = [0, 1, 8, 9, 31, 32, 33, 511, 513, 8192, 8193, 32769, 140_001]


def normal(*shape):
    return ordinary(np.random.default_rng(0), "float32", shape)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NAMES)
def test_the_reference_has_numpys_types_shapes_and_values(name):
    for dtype in set(dtypes.ARITHMETIC) - {dtypes.BF16}:
        x = ordinary(np.random.default_rng(1), dtype, (3, 1, 5))
        for axis in (None, 0, -1, *[(0, 2), ()] * (not name.startswith("arg"))):
            for keepdims in (False, True):
                expected = getattr(np, name)(x.astype("f4") if dtype == dtypes.F16 else x, axis, keepdims=keepdims)
                expected = expected.astype(getattr(np, name)(x, axis).dtype)
                actual = getattr(eltc, name).reference(x, axis, keepdims=keepdims)
                assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
                np.testing.assert_allclose(actual, expected, rtol=1e-3 if dtype == dtypes.F16 else 1e-5)


def test_methods_functions_and_ops_are_the_same():
    kernel = eltc.jit(lambda x: (x.sum(1), np.sum(x, axis=1), np.add.reduce(x, 1), eltc.sum(x, 1)))
    first, *others = kernel.reference(normal(4, 100))
    assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("dtype", dtypes.ARITHMETIC if EXHAUSTIVE else ["float16", "int8"], ids=str)
@pytest.mark.exhaustive(target="vulkan", dtype="int8")
def test_every_reduction_is_its_reference(target, dtype):
    x = ordinary(np.random.default_rng(2), dtype, (5, 70))
    check(eltc.jit(lambda x: tuple(getattr(x, name)(-1) for name in NAMES)), x, target=target)


@pytest.mark.exhaustive(target="vulkan")
def test_nan_and_signed_zeros(target):
    x = np.zeros((4, 40), np.float32)
    x[0, [7, 30]], x[1, :20], x[2], x[3, [5, 39]] = np.nan, -0.0, -0.0, [np.inf, -np.inf]
    kernel = eltc.jit(lambda x: (x.max(1), x.min(1), x.sum(1), x.argmax(1), x.argmin(1)))
    expected = [[np.nan, 0, -0.0, np.inf], [np.nan, -0.0, -0.0, -np.inf], [np.nan, 0, 0, np.nan]]
    assert_same(check(kernel, x, target=target), (*np.float32(expected), x.argmax(1), x.argmin(1)))


@pytest.mark.exhaustive(target="vulkan")
def test_a_sum_has_the_same_bits_for_every_length_in_an_export(target):
    kernel = eltc.jit(lambda rows, columns, flat: (rows.sum(1), columns.sum(0), flat.sum()))
    module = eltc.compile(kernel.export("float32[m,n]", "float32[n,m]", "float32[n]", name="sums"), target=target)
    for length in LENGTHS:
        x = normal(17, length)
        by_rows, by_columns, alone = on_each_executor(lambda x=x: module["sums"](x, x.T.copy(), x[0]))
        assert_same(by_rows, eltc.sum.reference(x, 1))
        assert_same((by_columns, alone), (by_rows, by_rows[0, ...]))


@pytest.mark.parametrize("length", LENGTHS if EXHAUSTIVE else [9, 513, 140_001])
@pytest.mark.exhaustive(target="vulkan", length=513)
def test_a_sum_has_the_same_bits_in_every_layout(target, length):
    kernel, x = eltc.jit(lambda *xs: tuple(x.sum(1) for x in xs)), normal(6, length)
    layouts = x, np.asfortranarray(x), x[:, ::-1].copy()[:, ::-1], np.repeat(x, 3, 1)[:, ::3]
    assert_same(kernel(*layouts, target=target), (eltc.sum.reference(x, 1),) * 4)


def test_threads_do_not_change_a_sum(monkeypatch):
    x = normal(1 << 20)
    for threads in ("1", "2", "5"):
        monkeypatch.setenv("ELTC_NUM_THREADS", threads)
        assert_same(eltc.sum(x), eltc.sum.reference(x))
    assert "threads: 5" in eltc.sum.explain(x)


def test_the_error_of_a_sum_grows_slowly():
    x = np.full(1 << 22, 0.1, np.float32)
    assert abs(float(eltc.sum(x)) / math.fsum(x.tolist()) - 1) < 22 * 2**-24


def test_a_reduction_is_a_generic_with_a_reduction_iterator(monkeypatch):
    kernel, x = eltc.jit(lambda x: x - x.mean(0)), normal(600, 7)
    monkeypatch.setenv("ELTC_VECTOR_TEMPLATE", "0")
    assert '"reduction"]' in kernel.mlir(x, target="vulkan")
    assert '"reduction"]' in kernel.mlir(x)
    check(kernel, x)


@eltc.jit
def rms_quantize(x, residual, weight):
    h = x + residual
    y = h / np.sqrt((h * h).mean(-1, keepdims=True) + 1e-6) * weight
    return eltc.dynamic_quantize(y, "int8", axis=0)


@pytest.mark.exhaustive(target="vulkan")
def test_a_row_is_read_once_in_one_dispatch(target):
    x, weight = normal(50, 768), normal(768)
    check(rms_quantize, x, x[::-1].copy(), weight, target=target)
    text = rms_quantize.explain(x, x, weight)
    assert "dispatches: 1" in text and "temporaries" not in text
    assert f"bytes moved: {2 * x.nbytes + weight.nbytes + x.size + 50 * 5}" in text


def test_other_row_lengths_share_the_code(compilations):
    for shape in ((50, 768), (7, 1000), (300, 4096)):
        check(eltc.softmax, normal(*shape), ulp=4)
    assert len(compilations) <= 1


def test_what_an_unrolled_loop_leaves_of_a_row(executor):
    kernel = eltc.jit(lambda x: x / (x * x).sum(-1, keepdims=True))
    for length in (256, 257, 271, 272, 319):
        x = normal(9, length)
        expected = kernel.reference(x)
        assert_same(kernel(x), expected)
        assert_same(kernel(x, out=x), expected)
    assert "unrolled" in kernel.explain(x, target="x86-64-v3")


def test_a_norm_in_place(executor):
    kernel, x = eltc.jit(lambda x: (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)), normal(100, 333)
    expected = kernel.reference(x)
    assert "copies: 0" in kernel.explain(x, out=x)
    assert_same(kernel(x, out=x), expected)
    by_columns = eltc.jit(lambda x: x - x.T.sum(-1) - x.sum(-1, keepdims=True))
    expected = by_columns.reference(x)
    assert_same(by_columns(x, out=x), expected)


@pytest.mark.exhaustive(target="vulkan")
def test_more_operands_than_a_dispatch_binds(target):
    check(eltc.jit(lambda *xs: sum(xs).sum(1)), *(normal(3, 100) + i for i in range(40)), target=target)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.sum(2), eltc.ArgumentError, "axis 2 is out of bounds for array of dimension 2"),
        (lambda x: x.sum((0, 0)), eltc.ArgumentError, "duplicate value in 'axis'"),
        (lambda x: x[:0].max(), eltc.ShapeError, "zero-size array to reduction operation maximum"),
        (lambda x: x[:, :0].argmin(1), eltc.ShapeError, "zero-size array"),
    ],
)
def test_numpys_complaints(function, error, message):
    with pytest.raises(error, match=message):
        eltc.jit(function)(normal(2, 3))


def test_an_export_refuses_an_empty_max_before_it_writes():
    function, out = eltc.compile(eltc.max.export("float32[m,n]", axis=1))["max"], np.ones(3, np.float32)
    with pytest.raises(eltc.ShapeError, match="zero-size array"):
        function(normal(3, 0), out=out)
    assert out.tolist() == [1, 1, 1]


@pytest.mark.parametrize("shape", sampled([(5, 100), (2, 40_000), (100, 40)], (5, 100)))
def test_a_reduction_of_more_buffers_than_a_dispatch_binds(shape, target):
    axis = int(np.argmax(shape))

    def distances(x):
        largest = x.max(axis, keepdims=True)
        return sum(abs(x - largest * (k / 32)) for k in range(1, 33)).sum(axis)

    x = np.random.default_rng(0).random(shape, "f4")
    np.testing.assert_allclose(eltc.jit(distances)(x, target=target), distances(x.astype("f8")), rtol=1e-6)
