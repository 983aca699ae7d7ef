"""What a trace costs for a long program, and which lengths share their code."""

import sys

import numpy as np
import pytest

import eltc
from support.arrays import assert_same
from support.effort import sampled


def summed(x, count):
    return sum(x[i] for i in range(count))


def permuted(x, count):
    for _ in range(count // 10):
        x = x[x]
    return x


def filled(x, count):
    y = np.zeros(len(x))
    for i in range(count):
        y.reshape(-1, 2)[i, 0] = x[i] * 2
    return y


@pytest.mark.parametrize("program", sampled([summed, permuted, filled], permuted))
def test_a_trace_grows_as_its_program_does(program):
    def calls(count):
        counted, kernel, before = [], eltc.jit(lambda x: program(x, count)), sys.getprofile()
        sys.setprofile(lambda *_: counted.append(None))
        try:
            kernel._traced([np.arange(1000)], {})
        finally:
            sys.setprofile(before)
        return len(counted)

    assert calls(400) < 4.2 * calls(100)


@pytest.mark.parametrize(
    "function",
    [
        *(lambda x, mode=mode: np.pad(x, 2, mode) for mode in ("constant", "edge", "reflect", "symmetric", "wrap")),
        lambda x: np.roll(x, 1),
        lambda x: x.mean(0),
        lambda x: x / len(x),
        lambda x: x / np.sqrt(len(x)) + np.zeros(len(x), np.float32)[:, None],
    ],
)
def test_neighbouring_lengths_share_their_code(function):
    """A number that follows from a length may be found out only by the second trace."""
    kernel, shapes = eltc.jit(function), [(200, 301), (201, 302), (205, 299), (199, 310)]
    first, *others = (np.random.default_rng(0).integers(0, 9, shape).astype(np.float32) for shape in shapes)
    for x in (first, *others):
        assert_same(kernel.reference(x), function(x))
    assert len({kernel.mlir(x) for x in others}) == 1


def test_an_export_rolls_an_empty_axis():
    function = eltc.compile(eltc.jit(lambda x: np.roll(x, 5)).export("int32[n]", name="f"), target="cpu")["f"]
    for length in (0, 1, 3, 9):
        x = np.arange(length, dtype=np.int32)
        assert_same(function(x), np.roll(x, 5))
