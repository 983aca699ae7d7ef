"""Symbolic sizes and the inequalities between them, against Python's integers."""

import itertools
import operator
import pickle
import random

import pytest

from eltc.base import symbolic
from eltc.base.inequalities import clamped, common_factor, exact_quotient, greatest, is_nonnegative, least
from eltc.base.symbolic import bounds, estimate, evaluate, ranged, substitute, symbol

N, I, R = symbol("n"), symbol("i", 5), ranged("r", 3, 6, 4)  # noqa: E741
POINTS = [dict(zip("nir", point)) for point in itertools.product([0, 1, 2, 7, 40], range(5), range(3, 7))]
BINARY = [(f, f) for f in (operator.add, operator.sub, operator.mul)]
BINARY += [(symbolic.minimum, min), (symbolic.maximum, max), (least, min), (greatest, max)]


def _drawn(pick, depth):
    """A size, and the same arithmetic on the numbers of a point."""
    if not depth:
        leaf = pick.choice([N, I, R, pick.randint(-9, 9)])
        return leaf, lambda point: point.get(str(leaf), leaf)
    a, plain_a = _drawn(pick, depth - 1)
    if pick.random() < 0.3:
        function, divisor = pick.choice([operator.floordiv, operator.mod]), pick.choice([1, 2, 3, 8, R])
        return function(a, divisor), lambda point: function(plain_a(point), point.get(str(divisor), divisor))
    (b, plain_b), (function, plain) = _drawn(pick, pick.randrange(depth)), pick.choice(BINARY)
    return function(a, b), lambda point: plain(plain_a(point), plain_b(point))


CASES = [_drawn(random.Random(seed), seed % 4 + 1) for seed in range(300)]


def test_arithmetic_is_that_of_integers():
    for size, plain in CASES:
        assert [evaluate(size, point) for point in POINTS] == [*map(plain, POINTS)], size


def test_bounds_hold_every_value():
    for size, plain in CASES:
        low, high = bounds(size)
        assert all(low <= plain(point) <= high for point in POINTS), size


def test_what_is_proved_is_true():
    inside = [point for point in POINTS if point["i"] < point["n"]]
    proved = [(size, plain) for size, plain in CASES if is_nonnegative(size, {"i": N})]
    assert len(proved) > 100
    for size, plain in proved:
        assert min(map(plain, inside)) >= 0, size


def test_substitution_and_json_keep_the_value():
    for size, plain in CASES:
        point = POINTS[-1]
        assert substitute(size, point) == plain(point)
        assert evaluate(substitute(size, {"n": I + 1}), point) == plain({**point, "n": point["i"] + 1})
        assert evaluate(symbolic.from_json(symbolic.to_json(size)), point) == plain(point)
        assert pickle.loads(pickle.dumps(size)) == size


def test_equal_polynomials_are_equal():
    assert (N + 1) * (N - 1) == N * N - 1 and hash(N + I + 2) == hash(2 + I + N)
    assert N - N == 0 and type(N * 0) is int and type((N + 3) - N) is int
    assert (8 * N + I) // 8 == N and (8 * N + I) % 8 == I


def test_a_range_decides_what_an_unknown_length_does_not():
    assert symbolic.minimum(R, 8) == R and symbolic.maximum(R - 3, 0) == R - 3 and (R + 5) // 4 == 2
    assert symbolic.is_at_most(R * I, 24) and not symbolic.is_at_most(R * I, 23) and not symbolic.is_at_most(N, 2**60)
    assert (estimate(R + 1), estimate(N + 1)) == (5, 1025)
    assert symbolic.has_likely_value(R // 2) and not symbolic.has_likely_value(R + N)


@pytest.mark.parametrize(
    "size, extents",
    [
        (N - N // 2, {}),
        (N - symbolic.minimum(N, 3), {}),
        (N - 1 - symbol("k"), {"k": N}),
        (N - 1 - 2 * symbol("k"), {"k": (N + 1) // 2}),
        (symbolic.ceildiv(N, 4) * 4 - N, {}),
    ],
)
def test_inequalities_that_bounds_cannot_show(size, extents):
    assert bounds(size)[0] < 0 and is_nonnegative(size, extents) and not is_nonnegative(size - 1, extents)


def test_an_index_is_clamped_only_if_it_may_leave_its_axis():
    k = symbol("k")
    assert clamped(k, N, {"k": N}) == k
    assert [evaluate(clamped(k - 1, N), {"k": place, "n": 3}) for place in range(6)] == [0, 0, 1, 2, 2, 2]


def test_factors_and_quotients():
    assert common_factor([6 * N * R, 4 * N]) == 2 * N and common_factor([N + 1, N]) == 1
    assert exact_quotient(6 * N * R + 2 * N, 2 * N) == 3 * R + 1
    assert [exact_quotient(*pair) for pair in [(N, 2), (N + 1, N), (N, 0), (N + 1, N + 1)]] == [None, None, None, 1]
