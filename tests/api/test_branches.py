"""`if` on one value, and results that are more than a tuple."""

import collections
import dataclasses
import pickle
import typing

import dask.array as da
import numpy as np
import pytest

import eltc
from support.arrays import assert_same

X = np.float32([1, 4, 9])


class Negative(Exception):
    pass


@pytest.mark.exhaustive(target="vulkan")
def test_a_condition_is_checked_on_every_call(target):
    traces = []

    @eltc.jit(target=target)
    def root(x):
        traces.append(1)
        if np.any(x < 0):
            raise Negative("no root")
        return np.sqrt(x) if x.max() > 1 else x * 2

    out = np.zeros(3, np.float32)
    for _ in range(3):
        assert_same(root(X), np.sqrt(X))
        assert_same(root(X / 16), X / 8)
    assert len(traces) == 2
    with pytest.raises(Negative, match="no root"):
        root(-X, out=out)
    assert not out.any() and root(X, out=out) is out and out[2] == 3


def test_a_condition_on_a_number_needs_no_kernel(compilations):
    kernel = eltc.jit(lambda x, gain: x * gain if gain > 0 and gain != 2 else x)
    for gain in (3.0, 4.0, 2.0, -1.0, 3.0):
        assert_same(kernel(X, gain), kernel.__wrapped__(X, gain))
    assert len(compilations) <= 2


def test_the_kernel_decides_where_numpy_would_differ():
    """The first guess at a branch is NumPy's, whose sine has other last bits."""
    x = np.linspace(0, 9, 1000, dtype=np.float32)
    sines = eltc.sin(x)
    assert (sines != eltc.sin.reference(x)).any()

    def checked(x, sines):
        if (np.sin(x) != sines).any():
            raise Negative
        return x

    assert_same(eltc.jit(checked)(x, sines), x)


def test_a_branch_that_reads_a_shape():
    kernel = eltc.jit(lambda x: sum(x) if x[0] > 0 else x)
    for x in (X, -X, X[:2], -X[:2], X):
        assert_same(kernel.reference(x), kernel.__wrapped__(x))


def test_a_loop_until_convergence_is_refused_without_a_compile(compilations):
    def halved(x):
        while x.max() > 1e-20:
            x = x / 2
        return x

    with pytest.raises(eltc.TraceError, match=r"up to 32 times; keep a loop.* in Python"):
        eltc.jit(halved)(X)
    assert not compilations


def test_an_export_and_a_lazy_array_refuse_a_condition():
    kernel = eltc.jit(lambda x: x if x.sum() > 0 else -x)
    for use in (lambda: kernel.export("float32[n]", name="f"), lambda: kernel(da.from_array(X))):
        with pytest.raises(eltc.TraceError, match="cannot choose a branch by a value"):
            use()


class Pair(typing.NamedTuple):
    low: np.ndarray
    high: np.ndarray


@dataclasses.dataclass(frozen=True, slots=True)
class Summary:
    ends: Pair
    total: np.ndarray
    unit: str = "m"

    def __post_init__(self):
        object.__setattr__(self, "total", self.total + 1)


def summarize(x):
    return collections.OrderedDict(summary=Summary(Pair(x.min(), x.max()), x.sum()), rest=[x * 2, None, len(x)])


def test_results_come_back_as_they_were_returned():
    kernel = eltc.jit(summarize)
    for found in (kernel(X), kernel(X), kernel.reference(X), pickle.loads(pickle.dumps(kernel))(X)):
        assert type(found) is collections.OrderedDict and found["summary"] == Summary(Pair(1, 9), 14)
        assert type(found["summary"].ends) is Pair and found["rest"][1:] == [None, 3]
        assert_same(found["rest"][0], X * 2)
    assert "dispatches" in kernel.explain(X)


def test_a_named_tuple_takes_out_and_exports_as_a_tuple():
    kernel, out = eltc.jit(lambda x: Pair(x - 1, x + 1)), np.zeros(3, np.float32)
    assert kernel(X, out=(None, out)).high is out and out[0] == 2
    assert_same(eltc.compile(kernel.export("float32[n]", name="f"), target="cpu")["f"](X), (X - 1, X + 1))


def test_a_dict_of_lazy_arrays():
    assert_same(eltc.jit(lambda x: {"twice": x * 2})(da.from_array(X, 2))["twice"].compute(), X * 2)


def test_results_that_are_refused():
    with pytest.raises(eltc.TraceError, match="cannot return a deque"):
        eltc.jit(lambda x: collections.deque([x]))(X)
    with pytest.raises(eltc.TraceError, match="flat tuple"):
        eltc.jit(summarize).export("float32[3]")
