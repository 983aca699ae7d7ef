"""Runs Python code with the float mode that kernels have: subnormals are kept, and results round to nearest."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from collections.abc import Iterator

_DEFAULT_ENVIRONMENT = ctypes.c_void_p(-1)  # glibc's FE_DFL_ENV
_ENVIRONMENT_BYTES = 64  # more than a fenv_t has on any of its machines


def is_default() -> bool:
    """Whether this thread has that mode. A library may have changed it, as `torch.set_flush_denormal` does."""
    tiny, step = sys.float_info.min, sys.float_info.epsilon
    return tiny / 2 * 2 == tiny and 1 + step / 4 == 1 and 1 + step * 0.75 > 1


@contextlib.contextmanager
def default() -> Iterator[None]:
    """Gives this thread that mode for a while. It can do so only on Linux."""
    if is_default() or sys.platform != "linux":
        yield
        return
    libm, found = ctypes.CDLL("libm.so.6"), ctypes.create_string_buffer(_ENVIRONMENT_BYTES)
    libm.fegetenv(found)
    libm.fesetenv(_DEFAULT_ENVIRONMENT)
    try:
        yield
    finally:
        libm.fesetenv(found)
