"""What a call must know of compiled code for arguments of given sizes, on any device."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from eltc import symbolic
from eltc.dtypes import Array, DType
from eltc.errors import ArgumentError, DTypeError, ShapeError
from eltc.runtime.arrays import stored_order
from eltc.runtime.device_array import DeviceArray

# Takes the arrays that the code reads and those given as `out=`, and returns the results.
Launch: TypeAlias = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]
Slab: TypeAlias = tuple[list[tuple[int, int]], Sequence[int]]  # each buffer's offset and length, and the sizes


class Layout(NamedTuple):
    """A gapless array, with its axes stored in `order`, slowest first."""

    dtype: DType
    shape: tuple[int, ...]
    order: tuple[int, ...]

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        elements = symbolic.dense_strides(tuple(max(n, 1) for n in self.shape), self.order)
        return tuple(symbolic.estimate(stride) * self.dtype.itemsize for stride in elements)

    def describes(self, array: Array) -> bool:
        """Whether a kernel can write this result straight into `array`."""
        return array.dtype.isnative and array.flags.aligned and array.transpose(self.order).flags.c_contiguous


class Slabs(NamedTuple):
    """How to run code on part of its outermost loop, for a thread, or for buffers beyond what a GPU binds."""

    size: int  # which of the recipe's sizes counts that loop
    steps: Sequence[int]  # for each buffer, the bytes that one count moves; 0 where it is read whole


class Recipe(NamedTuple):
    """The code takes buffers for its inputs, the results `written` and `scratch`, and then `sizes`."""

    entry: str  # the function's name in its module
    name: str  # and in messages
    sizes: Sequence[int]
    results: Sequence[Layout]
    written: Sequence[int]
    scratch: Sequence[int]  # bytes
    work: int
    overwritable: frozenset[int]  # inputs that the result may be written exactly over
    slabs: Slabs | None

    def slab(self, first: int, count: int, lengths: Sequence[int]) -> Slab:
        """For `count` steps of the outermost loop from `first` on, in buffers of these lengths."""
        assert self.slabs is not None
        ranges = [(first * step, count * step if step else n) for n, step in zip(lengths, self.slabs.steps)]
        return ranges, [count if i == self.slabs.size else size for i, size in enumerate(self.sizes)]

    @property
    def is_empty(self) -> bool:
        return not any(result.nbytes for result in self.results)


def given_outs(name: str, out: Any) -> tuple[Any, ...]:
    """`out=` as a tuple, in which None asks for a new array."""
    outs = out if type(out) is tuple else (out,)
    for given in outs:
        if type(given) is np.ndarray or given is None:
            continue
        if not isinstance(given, np.ndarray | DeviceArray) or hasattr(given, "mask"):
            raise ArgumentError(f"{name}: out is a {type(given).__name__}; accepted: a NumPy array or a DeviceArray")
    return outs


def order_of(out: Array | DeviceArray) -> tuple[int, ...]:
    return tuple(range(out.ndim)) if isinstance(out, DeviceArray) else stored_order(out)


def check_outs(name: str, outs: Sequence[Any], results: Sequence[tuple[DType, tuple[Any, ...]]]) -> None:
    if outs and len(outs) != len(results):
        raise ArgumentError(f"{name}: out has {len(outs)} arrays, but there are {len(results)} results")
    for i, (out, (dtype, shape)) in enumerate(zip(outs, results)):
        where = f"{name}: out[{i}]" if len(outs) > 1 else f"{name}: out"
        if out is None:
            continue
        if out.dtype not in (dtype, dtype.newbyteorder()):
            raise DTypeError(f"{where} is {out.dtype}, but the result is {dtype}; convert it with dtype= or astype")
        if out.shape != shape:
            raise ShapeError(f"{where} has shape {out.shape}, but the result has shape {shape}")
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ArgumentError(f"{where} is read-only")
