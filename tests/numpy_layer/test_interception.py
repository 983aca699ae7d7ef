"""What NumPy has no hook for, wherever the code is installed, and refusals that the code swallows."""

import copy
import importlib
import sys
import threading
import types

import numpy as np
import pytest

import eltc
from eltc.api.state import holders
from support.arrays import assert_same

X = np.float32([1, 2, 3])
LIBRARY = """
import numpy as np
from numpy import asarray

TABLE = np.float32([5, 6, 7, 8])
runs = []

def converted(x):
    runs.append(1)
    y = np.zeros(len(x), np.float32)
    y[1:] = np.float64(np.ascontiguousarray(x, dtype=int))[1:]
    return np.array([y, np.asanyarray(x)], ndmin=3) + np.sum([x, y], axis=0)

def looked_up(x):
    return TABLE[x.astype(int)] + TABLE.take(x.astype(int)) + np.maximum.reduce([x, -x])

def imported(x, kind=np.float64):
    return kind(asarray(x))

def filled(x):
    y = np.ones(5)
    y[:3] = x
    z = np.array([1.0, 2.0, 3.0])
    z += x
    table, columns = TABLE.copy(), np.empty((2, 3), order="F")
    table[0] = columns[...] = x[1]
    columns.reshape(-1)[0] = 0
    return y, z, table, columns

def seen_through_a_view(x):
    y, rows = np.zeros(len(x)), np.zeros((2, 3))
    view, row = asarray(y), rows[x.argmin()]
    y[0] = x[1]
    row += x
    return view, rows

def stretched(x):
    low, high = map(float, (x.min(), x.max()))
    return (x - low) / (high - low) if high != low else x, x * float(x[1]) ** 2 + x.sum().item()

def with_a_table_of_its_own(x):
    weights = np.ones(len(x))
    np.add.at(weights, [0, 0, 2], 1)
    return x * weights
"""


@pytest.fixture
def library(tmp_path, monkeypatch):
    (tmp_path / "installed.py").write_text(LIBRARY)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(holders, "_LIBRARY_FOLDERS", (str(tmp_path),))
    yield importlib.import_module("installed")
    del sys.modules["installed"]


@pytest.mark.parametrize(
    "name", ["converted", "looked_up", "imported", "filled", "seen_through_a_view", "with_a_table_of_its_own"]
)
def test_an_installed_function(library, name):
    function = getattr(library, name)
    code = function.__code__
    assert_same(eltc.jit(lambda x: function(x)).reference(X), function(X))
    assert function.__code__ is code and type(np) is types.ModuleType


@pytest.mark.exhaustive(target="vulkan")
def test_a_float_from_an_array_is_weak(library, target):
    assert_same(eltc.jit(library.stretched)(X, target=target), library.stretched(X))


def test_a_conversion_runs_the_function_once(library):
    eltc.jit(library.converted).reference(X)
    assert library.runs == [1]


def test_a_table_in_code_without_source():
    names = {"TABLE": X * 2}
    exec("def look_up(i): return TABLE[i]", names)
    assert_same(eltc.jit(names["look_up"]).reference(np.int8([2, 0])), np.float32([6, 2]))


def test_another_thread_gets_numpys_own_functions():
    seen, own = [], np.asarray

    def traced(x):
        thread = threading.Thread(target=lambda: seen.append(np.asarray is own))
        thread.start()
        thread.join()
        seen.append(x.dtype.type is np.float32)
        return np.asarray(x)

    eltc.jit(traced).reference(X)
    assert seen == [True, True]


def test_c_code_gets_numpys_own_functions():
    """A generator makes its result with np.empty, and then writes to its memory."""

    def noisy(x):
        return x + np.random.default_rng(0).normal(size=x.shape)

    assert_same(eltc.jit(noisy).reference(X), noisy(X))


def test_probes_get_an_answer():
    def probes(x):
        names = [hasattr(x, name) for name in ("flags", "strides", "sort", "ctypes", "values", "__array_namespace__")]
        return names, x.device, x.flags.c_contiguous, x.T.flags["C"], x.strides, x.nbytes, x.base is None

    seen, x = [], np.ones((2, 3))
    eltc.jit(lambda x: seen.append(probes(x)) or x).reference(x)
    assert seen == [probes(x)]


@pytest.mark.parametrize(
    "take",
    [
        copy.copy,
        copy.deepcopy,
        lambda y: np.asarray(y, copy=True),
        lambda y: np.ascontiguousarray(y.T),
        lambda y: np.ascontiguousarray(y),
        lambda y: y.sum(axis=()),
        lambda y: y[..., 0, 0],
        lambda y: y.conj(),
        lambda y: np.broadcast_arrays(y, 1)[0],
        lambda y: y.reshape(-1),
        lambda y: y.T.reshape(-1),
        lambda y: np.float32(y),
        lambda y: y.astype("f4", order="F", copy=False),
        lambda y: np.einsum("ij->ji", y),
        lambda y: +y,
        lambda y: y[np.array(1)],
    ],
)
def test_a_write_reaches_the_operand_where_numpys_does(take):
    def function(x):
        y = x.copy()
        z = take(y)
        z += 100
        return y, z

    x = np.stack([X, -X])
    assert_same(eltc.jit(function).reference(x), function(x))


@pytest.mark.parametrize(
    "refused",
    [np.sort, int, lambda x: x.astype(complex), lambda x: x.tolist(), lambda x: {x[0]: 1}, lambda x: x[x > 0][0]],
)
def test_a_refusal_that_the_function_swallows_is_raised(refused):
    def careful(x):
        try:
            return x * (refused(x[0] if refused is int else x) is not None)
        except Exception:
            return -x

    with pytest.raises(eltc.Error) as caught:
        eltc.jit(careful)(X)
    assert "The function caught this error" in caught.value.__notes__[0]


def test_an_error_that_numpy_raises_too_may_be_caught():
    def careful(x):
        try:
            return x.reshape(2, -1)
        except ValueError:
            try:
                return x * float(x)
            except TypeError:
                return np.asarray(x, dtype=float) * np.finfo(x[0]).eps

    assert_same(eltc.jit(careful).reference(X), careful(X))


def writes_through_an_unknown_layout(x):
    y = x + np.ones((2, 3), order="F")
    y.reshape(-1)[0] = 0
    return y


def writes_outside(x):
    X[0] = x[1]
    return x


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (writes_outside, eltc.TraceError, "cannot write to an array from outside"),
        (lambda x: np.isin(x, x, kind="sort", size=1), eltc.TraceError, "unexpected keyword argument 'size'"),
        (lambda x: np.lib.stride_tricks.as_strided(x), eltc.TraceError, "uses an array's memory"),
        (writes_through_an_unknown_layout, eltc.TraceError, "may share memory"),
        (lambda x: x.sum(x.argmax()), eltc.TraceError, r"the axis chooses the code.*static="),
        (lambda x: np.arange(2**31) * x[0], eltc.ShapeError, "the limit is 2147483647"),
        (lambda x: np.broadcast_to(x[0], 2**50) + 1, eltc.ShapeError, "the limit is 1,099,511,627,776"),
        (lambda x: np.zeros((2**25, 2**25), "f4") + x[0], eltc.ShapeError, "the limit is 1,099,511,627,776"),
    ],
)
def test_a_refusal_names_its_cause(function, error, message):
    with pytest.raises(error, match=message):
        eltc.jit(function)(X.copy())
