"""Ranges: after two shapes, a kernel's other lengths need neither Python nor a compile."""

import functools
import random

import numpy as np
import pytest

import eltc
from eltc.api.ranges.search import Search
from support.arrays import assert_same
from support.effort import sampled
from support.warm import no_python, python_calls

pytestmark = [pytest.mark.usefixtures("native"), pytest.mark.filterwarnings("error::RuntimeWarning")]
rng = np.random.default_rng(0)


def whole(*shape):
    """Small whole numbers, whose sums are the same in any order."""
    return rng.integers(-9, 10, shape).astype("f4")


def test_new_lengths_need_no_python_and_no_compile(compilations):
    kernel, x = eltc.jit(lambda x, k: x * k + 1), whole(100_000)
    kernel(x[:1000], 2.0)
    before = len(compilations)
    kernel(x[:1001], 2.0)
    lengths = [*range(2, 1200), 100_000]
    with no_python():
        results = [kernel(x[:n], 3.0) for n in lengths]
    assert len(compilations) == before
    assert all(np.array_equal(result, x[:n] * 3 + 1) for result, n in zip(results, lengths))
    for n in (0, 1):
        assert_same(kernel(x[:n], 3.0), x[:n] * 3 + 1)


# A function, and its arguments for two lengths.
CALLS = {
    "broadcast": (lambda x, w: x * w, lambda m, n: (whole(m, n), whole(n))),
    "rows": (lambda x: x - x.max(-1, keepdims=True), lambda m, n: (whole(m, n),)),
    "columns": (lambda x: x.sum(0), lambda m, n: (whole(m, n),)),
    "short inner axis": (lambda x, w: x * w, lambda m, n: (whole(m, n, 3), whole(3))),
    "transposed": (lambda x, y: x + y, lambda m, n: (whole(n, m).T, whole(n, m).T)),
    "crop": (lambda x: x * 2, lambda m, n: (whole(m + 2, n + 9)[1:-1, 4:-5],)),
    "crop of one array": (lambda x: x * 2, lambda m, n: (whole(m, 2000)[:, :n],)),
    "reversed": (lambda x: x * 2, lambda m, n: (whole(m, n)[::-1, ::-1],)),
    "stencil": (lambda x: x[2:, 1:-1] + x[:-2, 2:], lambda m, n: (whole(m, n),)),
    "related lengths": (lambda x, y: x[1:] * y, lambda m, n: (whole(n), whole(n - 1))),
    "join": (lambda x, y: np.concatenate([x, y]), lambda m, n: (whole(m), whole(n))),
}


@pytest.mark.parametrize("name", sampled(CALLS, "broadcast", "rows", "crop", "related lengths"))
def test_a_range_gives_numpys_results(name):
    function, arguments = CALLS[name]
    kernel = eltc.jit(function)
    for lengths in [(70, 300), (73, 305)]:
        kernel(*arguments(*lengths))
    given = arguments(79, 319)
    with no_python():
        result = kernel(*given)
    assert_same(result, function(*given))
    assert result.strides == eltc.jit(function)(*given).strides
    for lengths in [
        (73, 289),
        (80, 320),
        (81, 321),
        (65, 257),
        (128, 512),
        (64, 256),
        (129, 513),
        (33, 1500),
        (300, 33),
        (90, 90),
    ]:
        given = arguments(*lengths)
        assert_same(kernel(*given), function(*given))


def test_out_follows_the_lengths_and_is_still_checked():
    kernel = eltc.jit(lambda x: x[1:] * 2)
    for n in (100, 101):
        kernel(whole(n), out=whole(n - 1))
    x, out = whole(120), whole(119)
    with no_python():
        kernel(x, out=out)
    assert_same(out, x[1:] * 2)
    with pytest.raises(eltc.ShapeError, match=r"out has shape \(110,\)"):
        kernel(whole(110), out=whole(110))
    right = x[1:111] * 2
    assert_same(kernel(x[:111], out=x[2:112]), right)


def test_shapes_that_do_not_fit_are_still_refused():
    kernel = eltc.jit(lambda x, y: x.reshape(-1, 2).sum(-1) + y)
    for n in (100, 102):
        kernel(whole(n), whole(n // 2))
    for m, n in [(105, 52), (104, 53)]:
        with pytest.raises(eltc.ShapeError):
            kernel(whole(m), whole(n))
    x, y = whole(104), whole(1)
    assert_same(kernel(x, y), x.reshape(-1, 2).sum(-1) + y)


READING_SHAPES = {
    "reshape": lambda x: x.reshape(x.shape[0], 20, -1).max(-1),
    "a fixed length as a number": lambda x: x.sum(-1) / x.shape[-1],
    "halves": lambda x: x[: x.shape[0] // 2] + 1,
    "pad": lambda x: np.pad(x, 2, "edge"),
    "a periodic pad": lambda x: np.pad(x, 1, "wrap"),
    "a reflecting pad": lambda x: np.pad(x, (3, 0), "reflect"),
    "roll": lambda x: np.roll(x, 1),
    "gather": lambda x: x[:, np.array([5, 2, 299])],
    "a comparison that the range decides": lambda x: x + 1 if x.shape[0] > 128 else x - 1,
}


@pytest.mark.parametrize("name", sampled(READING_SHAPES, "reshape"))
def test_a_function_that_reads_a_shape_gets_a_range_after_several(name):
    function, traces = READING_SHAPES[name], []
    kernel = eltc.jit(lambda x: traces.append(x.shape) or function(x))
    for rows in range(130, 137):
        kernel(whole(rows, 300))
    assert traces == [(rows, 300) for rows in range(130, 137)]
    kernel(whole(137, 300))
    x = whole(141, 300)
    with no_python():
        result = kernel(x)
    assert_same(result, function(x))
    for rows in (129, 128, 2, 1, 600):
        x = whole(rows, 300)
        assert_same(kernel(x), function(x))


NEEDING_NUMBERS = {
    "len": lambda x: x + (1 if len(x) % 2 else 2),
    "a key": lambda x: x + {112: 5}.get(x.shape[0], 1),
    "a string": lambda x: x + (5 if f"{x.shape[0]}" == "112" else 1),
    "equality": lambda x: x + (5 if x.shape == (112, 40) else 1),
    "an operand": lambda x: x * x.shape[0],
    "a type": lambda x: x + (1 if isinstance(x.shape[0], int) else 2),
    "a type, for a number": lambda x: x * ((1 if isinstance(x.shape[0], int) else 2) * (x.shape[1] - 1)),
}


@pytest.mark.parametrize("name", sampled(NEEDING_NUMBERS, "len", "a key", "an operand"))
def test_a_length_whose_number_python_needs_gives_the_same_as_ever(name):
    function = NEEDING_NUMBERS[name]
    kernel = eltc.jit(function)
    for n in range(97, 120):
        assert_same(kernel(x := whole(n, 40)), function(x))


def test_static_and_fitted_values_keep_their_own_ranges():
    kernel = eltc.jit(lambda x, scale, shift: eltc.quantize(x, scale, 0) + shift, static="shift")
    for n in range(1000, 1006):
        x = whole(n)
        for scale, shift in [(0.5, 1), (0.25, 1), (0.5, 2)]:
            assert_same(kernel(x, scale, shift), (x / scale + shift).astype("i1"))


def test_a_range_ends_where_other_code_would_be_chosen():
    """On x86, results beyond the cache are stored past it."""
    kernel, x = eltc.jit(lambda x: x + 1), np.zeros(1 << 24, "f4")
    for n in (200_000, 200_001):
        kernel(x[:n])
    with python_calls() as entered:
        kernel(x)
    assert bool(entered) or kernel.mlir(x) == kernel.mlir(x[:200_000])


def test_a_failed_search_costs_the_call_only_a_warning(monkeypatch):
    monkeypatch.setattr(Search, "widest", lambda *_: [][0])
    kernel = eltc.jit(lambda x: x + 1)
    kernel(whole(100))
    with pytest.warns(RuntimeWarning, match="new lengths will take longer"):
        assert_same(kernel(x := whole(101)), x + 1)


STEPS = [
    lambda x: x * 3 - 1,
    lambda x: x[1:] - x[:-1],
    lambda x: x[:, 2:] + x[:, :-2],
    lambda x: x[::2],
    lambda x: x[:, ::-1],
    lambda x: x[:, 1::3],
    lambda x: x[:40],
    lambda x: x[:, -50:],
    lambda x: x.T,
    lambda x: x - x.max(1, keepdims=True),
    lambda x: x + x.min(0),
    lambda x: x - x.sum(1, keepdims=True) // 64,
    lambda x: x + x[0],
    lambda x: np.concatenate([x, x[:3]]),
    lambda x: np.concatenate([x[:, 5:], x], 1),
    lambda x: np.where(x > 0, x, x[-1]),
    lambda x: np.pad(x, ((1, 2), (3, 0)), "reflect"),
    lambda x: np.roll(x, (2, -3), (0, 1)),
    lambda x: x[: x.shape[0] // 2 * 2].reshape(-1, 2, x.shape[1]).max(1),
    lambda x: np.repeat(x, 2, 0),
    lambda x: x + np.arange(x.shape[1]),
]
ENDS = [lambda x: x, lambda x: x.sum(0), lambda x: x.sum(), lambda x: x.argmax(1).astype("i4"), lambda x: (x, x.max(1))]
VIEWS = [
    lambda m, n: whole(m, n),
    lambda m, n: whole(n, m).T,
    lambda m, n: whole(m, n + int(rng.integers(1, 9)))[:, :n],
    lambda m, n: whole(2 * m, 2 * n - int(rng.integers(2)))[::-2, ::2],
    lambda m, n: np.broadcast_to(whole(n), (m, n)),
]


@pytest.mark.parametrize("seed", sampled(range(16), 0))
def test_random_programs_on_random_lengths(seed):
    """In integers, so that NumPy's sums are exact."""
    choose = random.Random(seed)
    steps, view = [*choose.choices(STEPS, k=choose.randint(1, 4)), choose.choice(ENDS)], choose.choice(VIEWS)

    def function(x):
        return functools.reduce(lambda value, step: step(value), steps, x.astype("i8"))

    kernel, m, n = eltc.jit(function), choose.randint(70, 200), choose.randint(70, 400)
    for spread in [0.05] * 12 + [0.45] * 10:
        x = view(*(round(length * choose.uniform(1 - spread, 1 + 2 * spread)) for length in (m, n)))
        expected = function(x)
        assert_same(kernel(x), expected if isinstance(expected, tuple) else np.asarray(expected))


NEAR_AN_EDGE = {
    "max of nothing": lambda x: x[40:].max(),
    "argmax of nothing": lambda x: x[40:].argmax().astype("i4"),
    "sum of nothing": lambda x: x[40:].sum() + x,
    "an index": lambda x: x + x[40],
    "an index from the end": lambda x: x + x[-41],
    "a table of indexes": lambda x: x + x[np.array([3, 40])].sum(),
    "a slice that broadcasts": lambda x: x + x[40:41],
    "slices that come to broadcast": lambda x: x[40:] + x[-200:-40],
    "a wide pad": lambda x: np.pad(x, 41, "reflect"),
}


@pytest.mark.parametrize("name", sampled(NEAR_AN_EDGE, "max of nothing"))
def test_lengths_at_which_numpy_fails_or_changes(name):
    function = NEAR_AN_EDGE[name]
    kernel = eltc.jit(function)
    for n in [*range(50, 62), *range(44, 36, -1), 3, 2]:
        x = whole(n)
        try:
            expected = np.asarray(function(x))
        except (ValueError, IndexError):
            with pytest.raises(eltc.Error):
                kernel(x)
        else:
            assert_same(kernel(x), expected)
