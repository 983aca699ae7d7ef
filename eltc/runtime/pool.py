"""Recycles the memory of large results, since the first touch of a fresh page costs more than filling it."""

from __future__ import annotations

import collections
import contextlib

import numpy as np

from eltc.dtypes import Array
from eltc.runtime.arrays import Memory, address
from eltc.runtime.recipe import Layout

_SMALLEST = 1 << 20
MAX_IDLE_BYTES = 256 << 20
_MAX_IDLE_BLOCKS = 8
_ALIGNMENT = 64  # so that no vector store straddles two cache lines

# Every method of a deque that is used here is atomic, and a finalizer may run at any point, so there is no lock.
_idle: collections.deque[Memory] = collections.deque(maxlen=_MAX_IDLE_BLOCKS)


class _Lease:
    """The base of a result and of all its views. When the last one goes, the block is idle again."""

    __slots__ = ("__array_interface__", "_block")

    def __init__(self, block: Memory):
        self.__array_interface__, self._block = block.__array_interface__, block

    def __del__(self, idle: collections.deque[Memory] = _idle, most: int = MAX_IDLE_BYTES) -> None:
        idle.append(self._block)
        try:  # with no global name, since those are gone when the interpreter finalizes the last results
            while sum([block.owner.size for block in idle.copy()]) > most:
                idle.popleft()
        except IndexError:
            pass


def _block(nbytes: int) -> Memory:
    for block in reversed(_idle.copy()):
        if block.owner.size == nbytes + _ALIGNMENT:
            with contextlib.suppress(ValueError, IndexError):  # another thread took it
                _idle.remove(block)
                return block
    owner = np.empty(nbytes + _ALIGNMENT, np.uint8)
    return Memory(-(-address(owner) // _ALIGNMENT) * _ALIGNMENT, nbytes, owner)


class Allocator:
    """Makes arrays of one layout."""

    def __init__(self, layout: Layout):
        self._dtype, self._shape, self._nbytes = layout.dtype, layout.shape, layout.nbytes
        self._strides = None if list(layout.order) == sorted(layout.order) else layout.strides
        self._pooled = _SMALLEST <= self._nbytes < MAX_IDLE_BYTES

    def __call__(self) -> Array:
        memory = np.asarray(_Lease(_block(self._nbytes))) if self._pooled else None
        return np.ndarray(self._shape, self._dtype, memory, 0, self._strides)
