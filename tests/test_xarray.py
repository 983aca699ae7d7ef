"""Kernels on DataArrays, which align by name."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr

import eltc

A = xr.DataArray(np.float32([[1, 2, 3], [4, 5, 6]]), {"y": [0, 1], "x": [10, 20, 30]}, name="a")
B = xr.DataArray(np.float32([7, 8, 9]), {"x": [30, 20, 40]})


@pytest.mark.parametrize("chunks", [None, 1])
def test_arrays_align_by_name(chunks):
    a = A.T if chunks is None else A.T.chunk(chunks)
    result = eltc.jit(lambda a, b, k: a * k + b)(a, k=2, b=B)
    assert (result.chunks is None) == (chunks is None)
    xr.testing.assert_equal(result.compute(), A.T * 2 + B)


def test_several_results_and_a_dataset():
    for actual, expected in zip(eltc.jit(lambda a, b: (a + b, a < b))(A, B), (A + B, A < B), strict=True):
        xr.testing.assert_equal(actual, expected)
    dataset = xr.Dataset({"a": A, "twice": A * 2})
    xr.testing.assert_equal(eltc.negative(dataset), -dataset)
    xr.testing.assert_equal(eltc.evaluate("a + twice", dataset), A * 3)


def test_a_result_of_another_shape_says_what_to_write():
    with pytest.raises(eltc.ShapeError, match="input_core_dims"):
        eltc.sum(A, 1)


def test_an_axis_of_a_rearranged_array_is_refused():
    for function in (lambda a, b: a - b.mean(axis=0), lambda a, b: a - (b * 2)[0]):
        with pytest.raises(eltc.ShapeError, match="counts the axes of b"):
            eltc.jit(function)(A, A.T)
        assert eltc.jit(function)(A, A).values.tolist() == function(A.values, A.values).tolist()
    xr.testing.assert_equal(eltc.jit(lambda a, b: a - b.max() + np.ones_like(b))(A, A.T), A - 5)
    by_rows = eltc.jit(lambda a, gain: a * gain - (a * gain).max(-1, keepdims=True))(A, A[:, 0].drop_vars("x"))
    assert by_rows.values.tolist() == [[-2, -1, 0], [-8, -4, 0]]


def test_importing_eltc_imports_no_other_array_library():
    script = "import sys, eltc; eltc.add, eltc.evaluate; print({'torch', 'pandas', 'xarray', 'dask'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
