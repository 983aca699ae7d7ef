"""Recycles the memory of large results, since the first touch of a fresh page costs more than filling it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable

import numpy as np

from eltc.dtypes import Array
from eltc.runtime.arrays import addresses
from eltc.runtime.recipe import Layout

_SMALLEST = 1 << 20
_MAX_BYTES = 256 << 20
_MAX_BLOCKS = 8
_ALIGNMENT = 64  # so that no vector store straddles two cache lines

# The newest first. It is replaced and never changed, so threads need no lock: at worst a block is forgotten.
_blocks: tuple[Array, ...] = ()


def _find(blocks: tuple[Array, ...], size: int, references: int) -> Array | None:
    """A result and all its views refer to their block, and so does a thread that is looking at it."""
    for block in blocks:
        if block.size == size and sys.getrefcount(block) == references:
            return block
    return None


_IDLE = next(count for count in range(9) if _find((np.empty(0),), 0, count) is not None)


def _new_block(size: int) -> Array:
    global _blocks
    blocks = [np.empty(size, np.uint8), *_blocks][:_MAX_BLOCKS]
    while sum(block.size for block in blocks) > _MAX_BYTES:
        blocks.pop()
    _blocks = tuple(blocks)
    return blocks[0]


def allocator(layout: Layout) -> Callable[[], Array]:
    """What makes arrays of one layout."""
    dtype, shape, order = layout
    strides, size = None if list(order) == sorted(order) else layout.strides, layout.nbytes + _ALIGNMENT
    if not _SMALLEST <= size <= _MAX_BYTES:
        new: Callable[..., Array] = np.ndarray
        return functools.partial(new, shape, dtype, None, 0, strides)

    def recycled() -> Array:
        block = _find(_blocks, size, _IDLE)
        if block is None:
            block = _new_block(size)
        return np.ndarray(shape, dtype, block, -addresses(block)[0] % _ALIGNMENT, strides)

    return recycled
