"""What is worked out at compile time does not depend on the float mode of the thread that compiles."""

import contextlib
import ctypes
import platform

import numpy as np
import pytest

import eltc
from eltc.base import float_mode
from support.arrays import assert_same

# The word of glibc's fenv_t that holds the mode, and the bits to set in it.
_WORD, _MODES = {
    "x86_64": (7, {"flushing": 0x8040, "toward zero": 0x6000, "upward": 0x4000}),
    "aarch64": (0, {"flushing": 1 << 24, "toward zero": 3 << 22, "upward": 1 << 22}),
}[platform.machine()]
CODES = np.resize(np.arange(256, dtype="u1"), 65536)
TINY, HUGE, SEVENTH = np.float32([1e-21, 1e21, 1 / 7])


@contextlib.contextmanager
def _in_mode(name):
    libm, environment = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 16)()
    libm.fegetenv(environment)
    found = bytes(environment)
    environment[_WORD] |= _MODES[name]
    libm.fesetenv(environment)
    try:
        yield
        assert not float_mode.is_default()  # the caller keeps its mode
    finally:
        libm.fesetenv(found)


def _through_subnormals(q):
    return (np.sqrt(q.astype("f4")) / SEVENTH * TINY * TINY * HUGE * HUGE).astype("u1")


def _last_bits(q):
    return (np.sqrt(q.astype("f4")) / SEVENTH * 2**20).astype("i4").astype("u1")


@pytest.mark.parametrize(
    ("mode", "function"),
    [("flushing", _through_subnormals), ("toward zero", _last_bits), ("upward", lambda q: _last_bits(q) + 1)],
)
def test_a_table_of_constants(mode, function):
    kernel = eltc.jit(function)
    with _in_mode(mode):
        result = kernel(CODES)
    assert_same(result, function(CODES))


def test_a_comparison_that_a_range_would_decide():
    def function(x):
        return x.astype("f4") * TINY * TINY > 0

    with _in_mode("flushing"):
        result = eltc.jit(function)(CODES)
    assert_same(result, CODES > 0)
