"""Kernels on DataArrays give what the function gives in xarray, or warn."""

import re
import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import eltc
from support.effort import sampled

pytestmark = pytest.mark.filterwarnings("error::eltc.SemanticsWarning", "ignore::RuntimeWarning")
A = xr.DataArray(np.float32([[1, 2, 3], [4, 5, 6]]), {"y": [0, 1], "x": [10, 20, 30]}, name="a")
B = xr.DataArray(np.float32([7, 8, 9]), {"x": [30, 20, 40]})
# It is square, so that an axis which is taken for the other raises no error.
SQUARE = xr.DataArray(np.float32([[1, 5, 2], [7, 3, 9], [4, 8, 6]]), {"y": [0, 1, 2], "x": [10, 20, 30]})
SQUARE = SQUARE.assign_coords(area=SQUARE * 2, height=("y", [5, 6, 7]), day=3)
GAPS = SQUARE.where((SQUARE != 7) & (SQUARE.x != 30))
COLUMN = SQUARE.isel(x=0, drop=True).drop_vars("area") * 3


def assert_same(actual, expected):
    """A coordinate may have its dimensions in another order."""
    xr.testing.assert_allclose(actual, expected.transpose(*expected.dims), rtol=1e-6)
    assert actual.dtype == expected.dtype


def check(function, *operands):
    assert_same(eltc.jit(function).reference(*operands), function(*operands))


@pytest.mark.parametrize("chunks", [None, 1])
def test_arrays_align_by_name(chunks):
    a = A.T if chunks is None else A.T.chunk(chunks)
    result = eltc.jit(lambda a, b, k: a * k + b)(a, k=2, b=B)
    assert (result.chunks is None) == (chunks is None)
    xr.testing.assert_equal(result.compute(), A.T * 2 + B)


def test_several_results_and_a_dataset():
    for actual, expected in zip(eltc.jit(lambda a, b: (a + b, a < b))(A, B), (A + B, A < B), strict=True):
        xr.testing.assert_equal(actual, expected)
    dataset = xr.Dataset({"a": A, "twice": A * 2}, {"unused": [1, 2]})
    xr.testing.assert_identical(eltc.negative(dataset), -dataset)
    xr.testing.assert_equal(eltc.evaluate("a + twice", dataset), A * 3)
    dataset["column"] = A.isel(x=0, drop=True)
    found = eltc.jit(lambda d: {"total": d.sum("x")}).reference(dataset)
    xr.testing.assert_equal(found["total"], dataset.sum("x"))
    xr.testing.assert_equal(eltc.add.reference(A.variable, A.T.variable), A.variable * 2)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "std", "var", "min", "max", "count", "any", "all"])
@pytest.mark.parametrize("array", [GAPS, SQUARE.astype("int16")], ids=["gaps", "integers"])
def test_reductions_by_name(name, array):
    for dim in ("x", "y", ["x", "y"], ...):
        check(lambda t: getattr(t, name)(dim), array)  # noqa: B023


XARRAYS = {
    "anomaly": lambda t, u: (t - t.mean("x")) / t.std(dim="y", ddof=1),
    "reduced first": lambda t, u: t.max("y") - t,
    "no skipping": lambda t, u: t.mean("y", skipna=False) + t.sum(axis=0, skipna=True),
    "minimum count": lambda t, u: t.sum("y", min_count=3),
    "positions": lambda t, u: t.argmax("x") + t.argmin(dim="x"),
    "where": lambda t, u: u.where(t > 2),
    "other": lambda t, u: t.where(lambda t: t > 2, u.mean("x")).where(u < 8, -1),
    "promoted": lambda t, u: u.astype("int8").where(t.notnull()) + u.astype("int32").where(t.isnull()).fillna(0),
    "fillna": lambda t, u: t.fillna(t.mean("x")) + t.fillna(u) + t.fillna(0.5),
    "names": lambda t, u: t.transpose("x", ...) / u.sizes["x"] + len(u.dims),
    "isel": lambda t, u: t.isel(x=slice(None, 0, -1)).sum("y"),
    "nested": lambda t, u: eltc.jit(lambda v: v - v.min("y"))(u) + eltc.multiply(u, t),
}


@pytest.mark.parametrize("name", XARRAYS)
def test_xarrays_own_methods(name):
    check(XARRAYS[name], GAPS, SQUARE.T)


@pytest.mark.parametrize("name", sampled(XARRAYS, "anomaly"))
@pytest.mark.parametrize("chunks", sampled([None, 2], None))
def test_those_methods_compiled(name, chunks):
    found = eltc.jit(XARRAYS[name])(GAPS.chunk(chunks) if chunks else GAPS, SQUARE.T)
    assert_same(found.compute(), XARRAYS[name](GAPS, SQUARE.T))


def in_place(a, b):
    y = a * 2
    y += b
    np.multiply(b, y, out=y)
    y[0] = 1
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a + b[(0, 1)[: b.ndim]].values,
        lambda a, b: a[:2].sum("x") * 0 + b[:2].shape[-1] * len(b[1:]) + b.ndim,
        lambda a, b: a - b.mean(axis=0),
        lambda a, b: a - a.mean(axis=1) + b.T,
        lambda a, b: a + a.T + np.maximum(a, b),
        lambda a, b: np.flip(b * 2)[1:],
        lambda a, b: a + a.clip(b, 20),
    ],
)
@pytest.mark.parametrize("b", [SQUARE.T, COLUMN], ids=["transposed", "lower rank"])
def test_each_array_keeps_its_own_axes(function, b):
    a, b = SQUARE.reset_coords(drop=True), b.reset_coords(drop=True)
    check(function, a, b)


@pytest.mark.parametrize("b", [SQUARE.T, COLUMN], ids=["transposed", "lower rank"])
def test_numpys_functions_and_writes_pair_by_name(b):
    def function(a, b):
        return np.where(b > 3, a, b) + np.ones_like(b) * np.clip(b, 2, 5) + eltc.maximum(b, a)

    def converted(a, b):
        y = np.asarray(a) * np.float32(b) + np.take([1, 2], b > 3) * np.select([a > 3], [a], b)
        np.copyto(y, b, where=b > 5)
        return y + np.roll(a, 1) * b + a.max(-1, keepdims=True) * b

    spread = b.broadcast_like(SQUARE).transpose("y", "x").values
    for each in (function, converted, in_place):
        found = eltc.jit(each).reference(SQUARE, b)
        assert found.dims == ("y", "x") and found.values.tolist() == each(SQUARE.values, spread).tolist()


def test_code_for_ndarrays_keeps_its_meaning():
    by_rows = eltc.jit(lambda a, gain: a * gain - (a * gain).max(-1, keepdims=True))(A, A[:, 0].drop_vars("x"))
    assert by_rows.values.tolist() == [[-2, -1, 0], [-8, -4, 0]]
    for function in (lambda a: np.roll(a, 1, 0) - a, lambda a: eltc.softmax(a, 0), lambda a: np.asarray(a)[::-1]):
        xr.testing.assert_allclose(eltc.jit(function).reference(A), A.copy(data=function(A.values)))
    table = np.arange(9, 0, -1)
    xr.testing.assert_equal(eltc.jit(lambda a: table[a.astype(int)]).reference(A), 9 - A)
    xr.testing.assert_equal(eltc.sum.reference(A, 1), A.sum("x"))
    assert eltc.quantize.reference(A, A[:, 0].drop_vars("x"), axis=0).values.tolist() == [[1, 2, 3], [1, 1, 2]]


@pytest.mark.parametrize(
    "function", [lambda t: t - t.mean(), lambda t: np.max(t) * t, lambda t: (t * 2).sum(0), lambda t: t.argmin(axis=1)]
)
def test_numpys_reductions_warn_only_of_a_nan(function):
    kernel = eltc.jit(function)
    for _ in range(2):
        kernel.reference(SQUARE)
        with pytest.warns(eltc.SemanticsWarning, match="does not skip NaN here, as it does in xarray"):
            np.testing.assert_array_equal(kernel.reference(GAPS), function(GAPS.values))


def test_the_warning_comes_from_compiled_and_lazy_calls():
    kernel, out = eltc.jit(lambda t: t - np.log(t).mean()), np.empty((3, 3), "f4")
    assert np.shares_memory(kernel(SQUARE, out=out), out)
    for array in (SQUARE - 2, SQUARE.chunk(2)):
        with pytest.warns(eltc.SemanticsWarning, match="does not skip NaN") as seen:
            kernel(array)
        assert seen[0].filename == __file__
    eltc.jit(lambda t: t - t.values.mean() + np.asarray(t).max() + np.nansum(t)).reference(GAPS)


@pytest.mark.parametrize(
    ("function", "b", "message"),
    [
        (lambda a, b: a - a[::-1], 0, "slices of 'y' are paired by position"),
        (lambda a, b: a + a[[0, 1], [1, 2]].values.sum(), 0, "two lists"),
        (lambda a, b: a @ b, SQUARE, "not over all shared dimensions"),
        (lambda a, b: a.values + b.values, SQUARE.T, "pairs the dimensions 'y' and 'x' by position"),
        (lambda a, b: (b * a).mean(-1), COLUMN.rename(y="x").drop_vars("x"), r"where xarray has \('x', 'y'\)"),
        (lambda a, b: a - b.mean("x"), B, "coordinates of 'x' differ"),
        (lambda a, b: a * len(b), B, "coordinates of 'x' differ"),
        (lambda a, b: a * COLUMN, 0, "captured DataArray"),
        (lambda a, b: b.argmax("y"), GAPS, "all values are NaN"),
    ],
)
def test_other_differences_are_named(function, b, message):
    with pytest.warns(eltc.SemanticsWarning) as seen:
        eltc.jit(function).reference(SQUARE, b)
    assert any(re.search(message, str(each.message)) for each in seen)


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda t: t.mean("x").__iadd__(t[0]), eltc.ShapeError, "cannot store a result with"),
        (lambda t: t.ravel(), eltc.ShapeError, "input_core_dims"),
        (lambda t: t.mean("time"), eltc.ArgumentError, r"no dimension 'time'; this array has \('y', 'x'\)"),
        (lambda t: t.mean("x", window=2), eltc.TraceError, "window= does not work"),
        (lambda t: t.where(t > 0, drop=True), eltc.TraceError, "drop=True"),
        (lambda t: (t > 0).where(t > 1), eltc.DTypeError, "cannot be NaN"),
    ],
)
def test_refusals(function, error, message):
    with pytest.raises(error, match=message):
        eltc.jit(function)(A)


def test_explain_and_mlir():
    kernel = eltc.jit(lambda a, b: a + b)
    assert kernel.explain(A, A.T) == kernel.explain(xr.Dataset({"a": A}), A.T)
    assert "arith.addf" in kernel.mlir(A, B)


def test_branches_and_writes():
    @eltc.jit(inplace=True)
    def fill(t, default):
        if t.isnull().any():
            t[...] = t.fillna(default)

    array = GAPS.copy()
    fill(array, COLUMN)
    xr.testing.assert_equal(array, GAPS.fillna(COLUMN))
    with pytest.raises(eltc.ArgumentError, match="in place, but the coordinates differ"):
        fill(array, B)


def test_importing_eltc_imports_no_other_array_library():
    script = "import sys, eltc; eltc.add, eltc.evaluate; print({'torch', 'pandas', 'xarray', 'dask'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def accumulated(a, b):
    total = np.zeros(a.shape, "f4")
    total += b
    total *= a
    total -= b
    return total


def filled(a, b):
    y = np.empty(a.shape, "f4")
    y[:] = b
    return y


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: np.ones(a.shape) * b,
        lambda a, b: np.broadcast_to(b, a.shape) + a,
        lambda a, b: a.ravel()[::-1].reshape(a.shape) + b,
        lambda a, b: np.where(a.ravel().reshape(a.shape) > 2, b, 0) + a,
        lambda a, b: eltc.maximum(np.full(a.shape, 3), b),
        accumulated,
        filled,
    ],
)
@pytest.mark.parametrize("a", [A, SQUARE.reset_coords(drop=True)], ids=["oblong", "square"])
@pytest.mark.parametrize("b_of", [lambda a: a.T * 2, lambda a: a.sum("x")], ids=["transposed", "lower rank"])
def test_an_array_without_names_may_have_the_calls_shape(function, a, b_of):
    found = eltc.jit(function).reference(a, b := b_of(a))
    assert found.dims == a.dims
    assert found.values.tolist() == function(a.values, b.broadcast_like(a).transpose(*a.dims).values).tolist()


def test_an_array_without_names_that_fits_is_paired_as_in_xarray():
    weights = np.float32([1, 2, 3])
    check(lambda a, b: a + b * weights, SQUARE, SQUARE.T)
    check(lambda a, b: a + b * np.arange(len(b), dtype="f4"), SQUARE, COLUMN)
    found = eltc.jit(lambda a, b: a + b * weights).reference(A, A.T)  # which xarray refuses
    xr.testing.assert_equal(found, A + A * weights)


def test_results_have_the_calls_order_unless_the_function_chooses():
    found = eltc.jit(lambda a, b: (b * 2, a.T)).reference(A, A.T)
    assert [x.dims for x in found] == [("y", "x"), ("x", "y")]
    xr.testing.assert_equal(found[0], A * 2)
