"""Families: the launcher prepares a call with new lengths by itself. CI runs these under the sanitizers too."""

import itertools
import tracemalloc

import numpy as np
import pytest

import eltc
from eltc.base import symbolic
from eltc.base.layout import Layout
from eltc.runtime import warm
from eltc.runtime.family import Bound, Family
from eltc.runtime.launch import Binding
from eltc.runtime.launcher import native
from support.arrays import assert_same
from support.warm import no_python, python_calls

pytestmark = pytest.mark.usefixtures("native")
rng = np.random.default_rng(0)


def whole(*shape, dtype="f4"):
    """Small whole numbers, whose sums are the same in any order."""
    return rng.integers(-9, 10, shape).astype(dtype)


@pytest.fixture(scope="module")
def built():
    return eltc.compile(
        eltc.add.export("float32[n]", "float"),
        eltc.jit(lambda x, w: (x * w, (x * w).sum(-1))).export("float32[...,c]", "float32[c]", name="scale"),
        eltc.jit(lambda x: x[::2] + x[1::2]).export("float32[n]", name="pairs"),
    )


@pytest.fixture
def module(built):
    """It has had no calls."""
    return eltc.Module(built._artifact)


def test_a_loaded_function_takes_new_lengths_without_python(module):
    add = module["add"]
    add(whole(5), 1.0)
    add(whole(5), out=whole(5), **{add._parameters[1]: 1.0})
    for n in (1, 2, 17, 1000, 300_001):
        x, out = whole(n), whole(n)
        with no_python():
            fresh, given = add(x, 2.0), add(x, out=out, **{add._parameters[1]: 3.0})
        assert given is out
        assert_same((fresh, out), (x + 2, x + 3))


def test_leading_axes_and_scratch_follow_the_lengths(module):
    scale = module["scale"]
    for first, *others in [[(2, 3, 4), (5, 2, 70), (3, 1, 2), (2, 2, 9001)], [(4,), (1,), (70_000,)]]:
        scale(whole(*first), whole(first[-1]))
        for shape in others:
            x, w = whole(*shape), whole(shape[-1])
            with no_python():
                results = scale(x, w)
            assert_same(results, (x * w, np.asarray((x * w).sum(-1))))
            assert results[0].strides == x.strides


def test_a_call_outside_the_family_is_left_to_python(module):
    add, scale, pairs = module["add"], module["scale"], module["pairs"]
    scale(whole(2, 4), whole(4))
    with pytest.raises(eltc.ShapeError, match="where c is already 5"):
        scale(whole(2, 5), whole(6))
    assert_same(scale(whole(2, 0), whole(0)), (whole(2, 0), np.zeros(2, "f4")))
    pairs(whole(10))
    with pytest.raises(eltc.ShapeError, match="where n is 13"):
        pairs(whole(13))
    add(whole(5), 1.0, out=whole(5))
    with pytest.raises(eltc.ShapeError, match=r"out has shape \(7,\)"):
        add(whole(6), 1.0, out=whole(7))
    x = whole(100)
    right = x[:-1] + 1
    assert_same(add(x[:-1], 1.0, out=x[1:]), right)
    assert_same(add(x, np.inf), x + np.inf)


def test_going_round_many_lengths_takes_no_python_and_bounded_memory(module):
    add, x = module["add"], whole(6000)
    add(x, 1.0)
    tracemalloc.start()
    try:
        used = []
        for lengths in (range(1, 1500), range(1, 6000)):
            with no_python():
                assert all(add(x[:n], 1.0)[-1] == x[n - 1] + 1 for n in lengths)
            used.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert used[1] < used[0] * 1.1


N = symbolic.symbol("n")


@pytest.mark.parametrize(
    "formula",
    [
        (7 - N) // 3,
        (N * N) // (5 - N) + 9,
        symbolic.minimum(N, 6) - symbolic.maximum(N - 4, 1),
        N * 2**61 // (2**62 + 1),  # its product passes 64 bits from 4 on
        (N * 2**60 + 2**62) // (2**63 - 1),
    ],
    ids=str,
)
def test_the_launcher_computes_formulas_as_python_does(module, formula):
    """A family with one condition serves the lengths where that holds, and where 64 bits are enough to tell."""
    add, x = eltc.Module(module._artifact)["add"], whole(12)
    launch, layout = add._prepare([x, np.asarray(1.0)], ()), Layout.dense(x.dtype, (N,))
    add._is_dynamic = False  # or it would make a family of its own
    add(x, 1.0)
    family = Family({0: layout}, [layout], {}, [Bound(formula, -1, 1)])
    assert warm.remember(add, (x, 1.0), {}, launch, Binding([0, np.asarray(1.0)], [], None, False), family=family)

    def checked(function):
        return lambda a, b: np.int64(function(int(a), int(b)))

    functions = {name: checked(function) for name, function in symbolic.FUNCTIONS.items()}
    for n in range(1, 12):
        try:
            belongs = -1 <= int(symbolic.fold(formula, lambda _, n=n: n, int, functions)) <= 1
        except (OverflowError, ZeroDivisionError):
            belongs = False
        with python_calls() as entered:
            result = add(x[:n], 1.0)
        assert_same(result, x[:n] + 1)
        assert bool(entered) != belongs, n


def test_a_program_that_reads_past_its_registers_is_refused(module):
    add, x = module["add"], whole(12)
    call = add._prepare([x, np.asarray(1.0)], ()).warm_call(Binding([0, np.asarray(1.0)], [], None, False), (x, 1.0))
    for count in itertools.count():  # of the launch's sizes
        try:
            native.Family(call, (), 2, (), (0,) * count)
        except ValueError:
            assert count < 100
        else:
            break
    for instructions, register in [(((1, 0, 2),), 0), (((1, -1, 0),), 0), (((7, 0, 0),), 0), ((), 2)]:
        with pytest.raises(ValueError, match="reads a register that is not set"):
            native.Family(call, (), 2, instructions, (register,) * count)
