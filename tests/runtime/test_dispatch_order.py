"""IREE orders dispatches only by the tensors that they pass on. It cannot know that a result lies over an input."""

import numpy as np

import eltc
from support import planning
from support.arrays import assert_same

X = np.random.default_rng(0).integers(-99, 99, (700, 3000), "i4")


def _corner_and_next(x):
    return x[::-1, :700] * 2, x + 1


def test_an_input_is_read_before_a_result_overwrites_it(target, monkeypatch):
    monkeypatch.setenv("ELTC_EXECUTOR", "iree")
    kernel, put = eltc.jit(_corner_and_next), np.copy if target == "cpu" else lambda x: eltc.to_device(x, target)
    for _ in range(40 if target == "cpu" else 1):  # threads race
        x = put(X)
        results = kernel(x, out=(put(X[:, :700]), x))
        assert_same((*map(np.asarray, results),), _corner_and_next(X))


def test_only_a_reader_that_the_last_dispatch_does_not_wait_for_races():
    assert planning.planned(_corner_and_next, (700, 3000)).launch.races(0)
    assert not planning.planned(lambda x: x - x.sum(0), (700, 3000)).launch.races(0)
