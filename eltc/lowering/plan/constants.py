"""Stores a constant array in the order in which the loops read it."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import symbolic
from eltc.base.dtypes import Array
from eltc.graph.nodes import Node
from eltc.lowering.forms.loops import Address, Loop

# Plans for other lengths share the rearranged copies of a constant, for as long as its graph lives.
_copies: weakref.WeakKeyDictionary[Node, dict[tuple[object, ...], Array]] = weakref.WeakKeyDictionary()


def laid_out(constant: Node, address: Address, loops: Sequence[Loop]) -> tuple[Array, Address]:
    """A constant's elements in the order in which the loops read them, and their address there."""
    axes = sorted(address.axes)
    shape, strides = tuple(loops[axis].extent for axis in axes), tuple(address.strides[axis] for axis in axes)
    if address.irregular != 0 or symbolic.symbols(address.offset, *shape, *strides):
        return _rearranged(constant, 0, (constant.constant.size,), (1,)), address
    extents = tuple(loop.extent for loop in loops)
    return _rearranged(constant, address.offset, shape, strides), Address(0, symbolic.dense_strides(extents, axes))


def _rearranged(constant: Node, offset: Any, shape: Any, strides: Any) -> Array:
    """The sizes are plain ints."""
    copies = _copies.setdefault(constant, {})
    if (offset, shape, strides) not in copies:
        flat = constant.constant.reshape(-1)
        view = np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, [s * flat.itemsize for s in strides])
        copies[offset, shape, strides] = view.reshape(-1) if view.flags.c_contiguous else view.flatten()
    return copies[offset, shape, strides]
