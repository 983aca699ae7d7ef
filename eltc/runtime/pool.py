"""Memory for results. Large blocks are recycled, since the first touch of a fresh page costs more than filling it."""

from __future__ import annotations

import collections
import contextlib
import math
import weakref

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.layout import Layout
from eltc.runtime import launcher
from eltc.runtime.arrays import bytes_at


def new_array(layout: Layout) -> Array:
    """An uninitialized array with this layout."""
    dtype, shape, strides = layout.dtype, layout.lengths, layout.byte_strides
    if layout.offset != 0 or layout.nbytes > math.prod(shape) * dtype.itemsize:
        return np.ndarray(shape, dtype, np.empty(layout.nbytes, np.uint8), layout.byte_offset, strides)
    if launcher.WHY_UNAVAILABLE is None:
        return launcher.native.empty(dtype, shape, strides)
    return np.ndarray(shape, dtype, _borrow(layout.nbytes) if layout.nbytes >= _SMALLEST else None, 0, strides)


# The rest stands in for the launcher's allocator. Python cannot align an array that owns its memory, so it serves only
# large results.
_SMALLEST = 1 << 20
_MAX_IDLE_BYTES = 256 << 20
_ALIGNMENT = 64  # so that no vector store straddles two cache lines

_idle: collections.deque[Array] = collections.deque(maxlen=8)  # its ends are thread-safe; the oldest is first


def _borrow(nbytes: int) -> Array:
    """Aligned bytes, whose block becomes idle again when the last view of them is dropped."""
    block = _take_idle(nbytes + _ALIGNMENT)
    lent = bytes_at(block, -block.ctypes.data % _ALIGNMENT, nbytes)
    weakref.finalize(lent, _give_back, block)
    return lent


def _take_idle(size: int) -> Array:
    with contextlib.suppress(IndexError):  # another thread took the last
        for _ in range(len(_idle)):
            if (block := _idle.pop()).size == size:
                return block
            _idle.appendleft(block)
    return np.empty(size, np.uint8)


def _give_back(block: Array) -> None:
    if block.size <= _MAX_IDLE_BYTES:
        _idle.append(block)
    with contextlib.suppress(IndexError):
        while sum(each.size for each in _idle.copy()) > _MAX_IDLE_BYTES:
            _idle.popleft()
