"""Ops that give elements other indexes or another type, and ops whose values are lengths and positions.

In a `shape` attribute, None stands for the operand's own length. So such an axis can be cut into chunks.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, limits, symbolic
from eltc.base.dtypes import Array
from eltc.base.errors import ArgumentError, DTypeError, ShapeError
from eltc.base.symbolic import Shape, Size
from eltc.graph.geometry import (
    Attrs,
    Geometry,
    Index,
    ShapeChecker,
    Sources,
    broadcast_index,
    flat_index,
    replaced,
    unflattened,
)
from eltc.graph.lengths import as_size, quotient
from eltc.graph.op import Rule, Traits, Typing
from eltc.graph.tracing import Tracer, apply, shape_of
from eltc.ops.define import operation
from eltc.ops.layout import FAMILY
from eltc.ops.rules import UNCHANGED, strong
from eltc.scalar.values import Value, bitcast, convert, not_equal

_MOVES = Traits(public=False, only_moves=True)
_TO_DTYPE = Rule(dtypes.ALL, lambda types, attrs: Typing(tuple(map(strong, types)), dtypes.canonical(attrs["dtype"])))


def as_shape(lengths: Any) -> Shape:
    """A shape, from one length or a sequence of them."""
    return tuple(map(as_size, lengths if isinstance(lengths, tuple | list | np.ndarray) else [lengths]))


def _filled_in(shape: Sequence[Size | None], own: Shape) -> Any:
    return tuple(mine if size is None else size for size, mine in zip(shape, (*own, *[0] * len(shape))))


class _Reshaping(Geometry):
    names_sizes = True

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return len(attrs["shape"])

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        result: Shape = _filled_in(attrs["shape"], shapes[0])
        total = symbolic.product(shapes[0])
        check.zero(total - symbolic.product(result), f"cannot reshape array of size {total} into shape {result}")
        return result

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        """Axes are taken in the smallest groups that hold equally many elements, which keeps the divisions few."""
        old, new = shapes[0], _filled_in(attrs["shape"], shapes[0])
        source: list[Size] = []
        start = 0
        for end in range(1, len(new) + 1):
            first, size = len(source), symbolic.product(new[start:end])
            stops = [stop for stop in range(first, len(old) + 1) if symbolic.product(old[first:stop]) == size]
            if stops or end == len(new):
                stop = len(old) if end == len(new) else stops[0]
                source += unflattened(flat_index(index[start:end], new[start:end]), old[first:stop])
                start = end
        return Sources([(0, (*source, *[0] * (len(old) - len(source))))])


@operation(
    FAMILY,
    UNCHANGED,
    reference=lambda x, shape: np.ascontiguousarray(x).reshape(_filled_in(shape, x.shape)),
    geometry=_Reshaping(),
    traits=_MOVES._replace(result_order="C"),
)
def reshape(x: Any, shape: Sequence[Size | None]) -> Any:
    """The same elements, in C order."""
    return apply("reshape", x, shape=tuple(shape))


def reshaped(x: Tracer, lengths: Any) -> Tracer:
    """x in another shape, as np.reshape gives it."""
    old, new = shape_of(x), list(as_shape(lengths))
    if (unknown := [axis for axis, size in enumerate(new) if isinstance(size, int) and size < 0])[1:]:
        raise ShapeError("reshape: can only specify one unknown dimension")
    for axis in unknown:
        total, others = symbolic.product(old), symbolic.product(new[:axis] + new[axis + 1 :])
        if others == 0 or (isinstance(total, int) and isinstance(others, int) and total % others):
            raise ShapeError(f"reshape: cannot reshape array of size {total} into shape {tuple(new)}")
        new[axis] = quotient(total, others)
    kept = next((axis for axis, sizes in enumerate(zip(old, new)) if sizes[0] != sizes[1]), min(len(old), len(new)))
    return apply("reshape", x, shape=(*[None] * kept, *new[kept:]))


def _aligned(shape: Sequence[Size | None], own: Shape) -> Any:
    return _filled_in(shape[::-1], own[::-1])[::-1]


class _Broadcasting(Geometry):
    names_sizes = True

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return len(attrs["shape"])

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        result: Shape = _aligned(attrs["shape"], shapes[0])
        for size, wanted in zip(shapes[0][::-1], result[::-1]):
            if size != 1:
                check.stretched(size, wanted, f"it cannot be broadcast to shape {result}")
        for size in result:
            check.at_most(0, size, "negative dimensions are not allowed")
        return result

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return Sources([(0, broadcast_index(index, shapes[0]))])


@operation(
    FAMILY,
    UNCHANGED,
    reference=lambda x, shape: np.broadcast_to(x, _aligned(shape, x.shape)),
    geometry=_Broadcasting(),
    traits=_MOVES,
)
def broadcast(x: Any, shape: Sequence[Size | None]) -> Any:
    """x, repeated along new axes and along those of length 1."""
    return apply("broadcast", x, shape=tuple(shape))


def broadcast_to(x: Tracer, lengths: Any) -> Tracer:
    old, new = shape_of(x), as_shape(lengths)
    if len(new) < len(old):
        raise ShapeError(f"broadcast_to: an array of shape {old} cannot be broadcast to shape {new}")
    padded = (*[None] * (len(new) - len(old)), *old)
    return apply("broadcast", x, shape=tuple(None if size == own else size for size, own in zip(new, padded)))


@operation(
    FAMILY,
    Rule(dtypes.ALL, lambda types, attrs: Typing(tuple(map(strong, types)), strong(types[0]))),
    lower=lambda x, like: x,
    reference=lambda x, like: np.broadcast_arrays(x, like)[0],
    traits=Traits(public=False),
)
def broadcast_like(x: Any, like: Any) -> Any:
    """x, in the shape that it has together with `like`."""
    return apply("broadcast_like", x, like)


class _Viewing(Geometry):
    """`ratio` is the size of a new element over that of an old one, or minus its inverse."""

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        if (ratio := attrs["ratio"]) == 1:
            return shapes[0]
        *outer, length = shapes[0]
        if ratio > 0:
            check.zero(length % ratio, "the new type's size must be a divisor of the size in bytes of the last axis")
        return *outer, length // ratio if ratio > 0 else length * -ratio

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        if (ratio := attrs["ratio"]) == 1:
            return Sources([(0, index)])
        if ratio > 0:
            return Sources([(0, (*index[:-1], index[-1] * ratio + part)) for part in range(ratio)])
        return Sources([(0, (*index[:-1], index[-1] // -ratio))], [index[-1] % -ratio])


def _lower_view(*operands: Value, dtype: str, ratio: int) -> Value:
    """All targets are little-endian."""
    result = dtypes.canonical(dtype)
    word = dtypes.unsigned_like(result)
    parts = [convert(x, dtypes.U8) if x.dtype == dtypes.BOOL else x for x in operands[: max(ratio, 1)]]
    parts = [bitcast(x, dtypes.unsigned_like(x.dtype)) for x in parts]
    if ratio < 0:
        bits = convert(parts[0] >> convert(operands[1], parts[0].dtype) * (8 * word.itemsize), word)
    else:
        shifted = (convert(x, word) << 8 * x.dtype.itemsize * i for i, x in enumerate(parts))
        bits = functools.reduce(operator.or_, shifted)
    return not_equal(bits, 0) if result == dtypes.BOOL else bitcast(bits, result)


def _viewed(x: Array, dtype: str, ratio: int) -> Any:
    result = dtypes.canonical(dtype)
    return x.view(np.uint8) != 0 if result == dtypes.BOOL == x.dtype else np.array(x, order="C").view(result)


@operation(
    FAMILY,
    _TO_DTYPE,
    lower=_lower_view,
    reference=_viewed,
    geometry=_Viewing(),
    traits=Traits(public=False, result_order="C"),
)
def view(x: Any, dtype: Any) -> Any:
    """The same bytes as another type, of which the last axis may hold more or fewer."""
    old, new = x.dtype.itemsize, dtypes.canonical(dtype, "view").itemsize
    if not np.dtype(dtype).isnative:
        raise DTypeError(f"view: {dtype} is not in this machine's byte order")
    if old != new and not x.ndim:
        raise ArgumentError("view: changing the dtype of a 0d array is only supported if the itemsize is unchanged")
    return apply("view", x, dtype=dtype, ratio=new // old or -(old // new))


class _Blocks(Geometry):
    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] + 1

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        (shape,), axis, size = shapes, attrs["axis"], attrs["size"]
        return *shape[:axis], symbolic.ceildiv(shape[axis], size), size, *shape[axis + 1 :]

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        axis, size = attrs["axis"], attrs["size"]
        place, length = index[axis] * size + index[axis + 1], shapes[0][axis]
        place = place if length % size == 0 else symbolic.minimum(place, length - 1)
        return Sources([(0, (*index[:axis], place, *index[axis + 2 :]))])


def _in_blocks(x: Array, axis: int, size: int) -> Any:
    places = np.arange(-(-x.shape[axis] // size) * size).reshape(-1, size)
    return np.take(x, np.minimum(places, x.shape[axis] - 1), axis)


@operation(FAMILY, UNCHANGED, reference=_in_blocks, geometry=_Blocks(), traits=_MOVES)
def blocks(x: Any, axis: int, size: int) -> Any:
    """Cuts an axis into two: blocks, and their elements. A short last block repeats its last element."""
    return apply("blocks", x, axis=axis, size=size)


class _Windows(Geometry):
    names_sizes = True

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] + 1

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        (shape,), axis, width = shapes, attrs["axis"], attrs["width"]
        check.at_most(width, shape[axis], "window shape cannot be larger than input array shape")
        return *replaced(shape, axis, shape[axis] - width + 1), width

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return Sources([(0, replaced(index[:-1], attrs["axis"], index[attrs["axis"]] + index[-1]))])


@operation(
    FAMILY,
    UNCHANGED,
    reference=lambda x, axis, width: np.lib.stride_tricks.sliding_window_view(x, width, axis),
    geometry=_Windows(),
    traits=_MOVES,
)
def windows(x: Any, axis: int, width: int) -> Any:
    """Each run of `width` neighbours along an axis, on a new last axis."""
    return apply("windows", x, axis=axis, width=width)


class _Size(Geometry):
    names_sizes = True

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return Sources([], [attrs["value"]])


@operation(
    FAMILY,
    Rule((), lambda types, attrs: Typing((), dtypes.F64 if type(attrs["value"]) is float else dtypes.I64)),
    lower=lambda position: position,
    reference=lambda value: value,
    geometry=_Size(),
    traits=Traits(public=False, is_size=True),
)
def size(value: Size | float) -> Any:
    """A Python number that was computed from `.shape`."""
    return apply("size", value=value)


class _Count(Geometry):
    names_sizes = True

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return 0

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        return ()

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return Sources([], [symbolic.product(shapes[0][axis] for axis in attrs["axes"])])


@operation(
    FAMILY,
    _TO_DTYPE,
    lower=lambda position: position,
    reference=lambda x, axes, dtype: math.prod(x.shape[axis] for axis in axes),
    geometry=_Count(),
    traits=Traits(public=False, is_size=True),
)
def count(x: Any, axes: Sequence[int], dtype: Any) -> Any:
    """The product of the lengths of these axes."""
    return apply("count", x, axes=tuple(axes), dtype=dtype)


class _Position(Geometry):
    names_sizes = True

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        shape = tuple(size if axis in attrs["axes"] else 1 for axis, size in enumerate(shapes[0]))
        check.at_most(symbolic.product(shape), limits.MAX_POSITION, f"the limit is {limits.MAX_POSITION} positions")
        return shape

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return Sources([], [flat_index(*([each[axis] for axis in attrs["axes"]] for each in (index, shapes[0])))])


def _positions(x: Array, axes: Sequence[int], dtype: str) -> Any:
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    return np.arange(math.prod(shape)).reshape(shape)


@operation(
    FAMILY,
    _TO_DTYPE,
    lower=lambda position, axes, dtype: position,
    reference=_positions,
    geometry=_Position(),
    traits=Traits(public=False),
)
def position(x: Any, axes: Sequence[int], dtype: Any) -> Any:
    """Each element's place among these axes of x, in C order. All other axes have length 1."""
    return apply("position", x, axes=tuple(axes), dtype=dtype)
