"""Recycles the memory of large results, since the first touch of a fresh page costs more than filling it."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.layout import Layout
from eltc.runtime.arrays import addresses

_SMALLEST = 1 << 20
_MAX_BYTES = 256 << 20
_MAX_BLOCKS = 8
_ALIGNMENT = 64  # so that no vector store straddles two cache lines

# The newest first. It is replaced and never changed, so threads need no lock: at worst a block is forgotten.
_blocks: tuple[Array, ...] = ()


def _find(blocks: tuple[Array, ...], size: int, references: int) -> Array | None:
    """An unused block of this size: one that no result, view or other thread refers to."""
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
    """A function that makes arrays with this layout, which has no gaps."""
    dtype, shape, size = layout.dtype, layout.lengths, layout.nbytes + _ALIGNMENT
    strides = None if layout == Layout.dense(dtype, shape) else layout.byte_strides
    if not _SMALLEST <= size <= _MAX_BYTES:
        new: Callable[..., Array] = np.ndarray
        return functools.partial(new, shape, dtype, None, 0, strides)

    def recycled() -> Array:
        block = _find(_blocks, size, _IDLE)
        if block is None:
            block = _new_block(size)
        return np.ndarray(shape, dtype, block, -addresses(block)[0] % _ALIGNMENT, strides)

    return recycled


def empty_results(layouts: Sequence[Layout], outs: Sequence[Any]) -> list[Any]:
    """What a call returns whose results have no elements."""
    return [allocator(layout)() if out is None else out for layout, out in zip(layouts, outs or [None] * len(layouts))]
