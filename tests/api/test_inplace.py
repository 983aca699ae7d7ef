"""Writes to a kernel's arguments."""

import tracemalloc
import warnings

import numpy as np
import pytest

import eltc
from support.arrays import assert_same
from support.effort import sampled


def heat(u, rate):
    u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])


def momentum(u, rate):
    u *= rate
    return u, u.sum()


def borders(u, rate):
    u[0] = rate
    u[:2] += u[-2:]
    u[1:].reshape(-1)[-1] = 7
    return {"first": u[0] * 2}


def corners(u, rate):
    u[0] = u[1] * rate
    u[:, -1] = 3


def by_a_condition(u, rate):
    if u.max() > 20:
        u[u > 9] = rate


@pytest.mark.parametrize("step", sampled([heat, momentum, borders, corners, by_a_condition], heat, momentum, corners))
def test_the_callers_array_changes_as_in_numpy(step):
    kernel = eltc.jit(step, inplace=True)
    ours, checked, theirs = np.tile(np.arange(40, dtype=np.float32).reshape(8, 5) ** 2, (3, 1, 1))
    for _ in range(3):
        found, expected = kernel(ours, 0.25), step(theirs, 0.25)
        kernel.reference(checked, 0.25)
        assert_same((ours, checked), (theirs, theirs))
        assert type(found) is type(expected)
    assert step is not momentum or found[0] is ours


def test_on_a_device(vulkan):
    u = np.arange(40, dtype=np.float32) ** 2
    resident = eltc.to_device(u, vulkan)
    eltc.jit(heat, inplace=True)(resident, 0.25)
    heat(u, 0.25)
    assert_same(np.asarray(resident), u)


def scale(cache, at):
    cache *= 2


def scale_a_part(cache, at):
    cache[1:-1] *= 2


def store_a_row(cache, at):
    cache[at] = cache[0] + 1
    cache[at + 1 : at + 3] = 4


def store_in_a_layer(cache, at):
    cache[1:][at, 1:] = 2


def count_in_place(cache, at):
    cache[at, at] += 1


@pytest.mark.parametrize(
    "step", sampled([scale, scale_a_part, store_a_row, store_in_a_layer, count_in_place], scale_a_part)
)
def test_no_copy_is_made_where_none_is_needed(step, monkeypatch):
    monkeypatch.setenv("ELTC_EXECUTOR", "iree")  # whose arrays NumPy allocates, so that tracemalloc sees them
    kernel, (ours, theirs) = eltc.jit(step, inplace=True), np.ones((2, 500, 300), np.float32)
    kernel(ours, 3)
    tracemalloc.start()
    kernel(ours, 9)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    step(theirs, 3)
    step(theirs, 9)
    assert_same(ours, theirs)
    assert peak < ours.nbytes / 10


def test_a_kernel_inside_another():
    inner = eltc.jit(heat, inplace=True)

    def twice(u):
        inner(u, 0.25)
        inner(u[::-1], 0.5)

    ours, theirs = np.tile(np.arange(9.0) ** 2, (2, 1))
    eltc.jit(twice, inplace=True).reference(ours)
    heat(theirs, 0.25)
    heat(theirs[::-1], 0.5)
    assert_same(ours, theirs)


def advance(u):
    u += 1
    return u


def test_without_the_option_a_write_warns_once_and_stays_inside():
    kernel, u = eltc.jit(advance), np.zeros(3)
    with pytest.warns(eltc.SemanticsWarning, match=r"changes u in place.*jit\(inplace=True\)") as caught:
        kernel(u), kernel(u), kernel(u[:2])
    assert len(caught) == 1 and not u.any()
    with warnings.catch_warnings(action="error"):
        eltc.jit(advance, inplace=False)(u)
        assert not u.any()
        eltc.jit(advance)(u, out=u)
        assert u.all()


def test_what_a_write_cannot_reach_is_refused_untouched():
    def add(a, b):
        a += 1
        a += b

    kernel, u = eltc.jit(add, inplace=True), np.zeros(4)
    for given, message in (
        ((np.broadcast_to(u, 4), 1), "read-only"),
        (([0.0, 1.0], 1), "accepted there: a NumPy array"),
        ((u[:3], u[1:]), "shares memory with b"),
    ):
        with pytest.raises(eltc.ArgumentError, match=message):
            kernel(*given)
    with pytest.raises(eltc.ShapeError):
        kernel(u[:1], np.ones(3))
    with pytest.raises(eltc.TraceError, match="in an export"):
        kernel.export("float32[n]", "float32[n]")
    with pytest.raises(eltc.TraceError, match=r"jit\(inplace=True\)"):
        eltc.jit(add)(u, 1)
    assert not u.any()
