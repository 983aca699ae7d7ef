"""Ops that only rearrange elements. They become part of an operand's address, and copy nothing."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from eltc.base import symbolic
from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.base.symbolic import Shape, Size
from eltc.graph.geometry import Attrs, Geometry, Index, ShapeChecker, Sources
from eltc.graph.op import Traits
from eltc.graph.tracing import Tracer, apply, as_tracer
from eltc.ops.define import Decorator, operation
from eltc.ops.rules import UNCHANGED

FAMILY = "layout"


def normalize_axis(op: str, axis: Any, ndim: int) -> int:
    if not isinstance(axis, int | np.integer) or not -ndim <= axis < ndim:
        raise ArgumentError(f"{op}: axis {axis!r} is not an axis of an array of rank {ndim}")
    return int(axis) % ndim


def _axes(attrs: Attrs) -> list[int]:
    return list(attrs["axes"] if "axes" in attrs else map(attrs["source"].index, attrs["destination"]))


class _Permutation(Geometry):
    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        return tuple(shapes[0][axis] for axis in _axes(attrs))

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        by_axis = dict(zip(_axes(attrs), index))
        return Sources([(0, tuple(by_axis[axis] for axis in range(len(index))))])


def _permutation(result_order: Literal["free", "C"]) -> Decorator:
    return operation(
        FAMILY,
        UNCHANGED,
        lower=lambda x, **attrs: x,
        reference=lambda x, **attrs: x.transpose(_axes(attrs)).copy("C" if result_order == "C" else "K"),
        geometry=_Permutation(),
        traits=Traits(only_moves=True, result_order=result_order),
    )


@_permutation("free")
def transpose(x: Any, axes: Sequence[int] | None = None) -> Any:
    """Permutes the axes, as np.transpose does."""
    x = as_tracer(x)
    given = range(x.ndim)[::-1] if axes is None else [axes] if np.isscalar(axes) else axes
    order = tuple(normalize_axis("transpose", axis, x.ndim) for axis in given)
    if sorted(order) != list(range(x.ndim)):
        raise ArgumentError(f"transpose: axes {axes} are not a permutation of the {x.ndim} axes of x")
    return apply("transpose", x, axes=order)


@_permutation("C")
def relayout(x: Any, source: str, destination: str) -> Any:
    """Permutes axes by their letters, as from "NHWC" to "NCHW". The result is C-contiguous."""
    x = as_tracer(x)
    are_text = isinstance(source, str) and isinstance(destination, str)
    if not are_text or len(set(source)) != len(source) or sorted(source) != sorted(destination):
        raise ArgumentError(
            f'relayout: got {source!r} and {destination!r}; accepted: the same letters, each once, as in "HWC", "CHW"'
        )
    if len(source) != x.ndim:
        raise ShapeError(f"relayout: {source!r} names {len(source)} axes, but x has {x.ndim}")
    return apply("relayout", x, source=source, destination=destination)


def _slice(size: Size, start: int | None, stop: int | None, step: int) -> tuple[Size, Size]:
    """The first index and the length of a slice, by Python's rules."""
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def resolve(bound: int | None, default: Size) -> Size:
        if bound is None:
            return default
        return symbolic.minimum(bound, high) if bound >= 0 else symbolic.maximum(size + bound, low)

    first, end = resolve(start, low if step > 0 else high), resolve(stop, high if step > 0 else low)
    if step > 0 and start is not None and start >= 0:
        first = start  # where it is past the end, the slice is empty anyway
    distance = end - first if step > 0 else first - end
    return first, symbolic.maximum(symbolic.ceildiv(distance, abs(step)), 0)


def _with_sizes(key: Sequence[Any], shape: Shape) -> Iterator[tuple[Any, Size]]:
    sizes = iter(shape)
    return ((item, 1 if item is None else next(sizes)) for item in key)


class _Indexing(Geometry):
    """The key has an int or a (start, stop, step) for every axis, and None for each new axis."""

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return sum(not isinstance(item, int) for item in attrs["key"])

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        result: list[Size] = []
        for item, size in _with_sizes(attrs["key"], shapes[0]):
            if isinstance(item, int):
                check.at_most(item + 1 if item >= 0 else -item, size, f"index {item} is out of range")
            else:
                result.append(1 if item is None else _slice(size, *item)[1])
        return tuple(result)

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        counters = iter(index)
        source: list[Size] = []
        for item, size in _with_sizes(attrs["key"], shapes[0]):
            if isinstance(item, int):
                source.append(item if item >= 0 else size + item)
            elif item is None:
                next(counters)
            else:
                source.append(_slice(size, *item)[0] + next(counters) * item[2])
        return Sources([(0, tuple(source))])


def _constant_index(item: Any) -> int:
    if isinstance(item, bool | np.bool_ | Tracer) or not isinstance(item, int | np.integer):
        raise TraceError(
            "an index inside a kernel must be a constant int, slice, None or ...; "
            "select by a mask with eltc.where, and name an index parameter in jit(static=...)"
        )
    return max(-(2**48), min(operator.index(item), 2**48))  # past any array, and safe to multiply


def _plain_item(item: Any) -> Any:
    if not isinstance(item, slice):
        return item if item is None or item is Ellipsis else _constant_index(item)
    start, stop, step = (None if n is None else _constant_index(n) for n in (item.start, item.stop, item.step))
    if step == 0:
        raise ArgumentError("index: a slice's step cannot be 0")
    return start, stop, step or 1


def with_slices(key: Sequence[Any]) -> tuple[Any, ...]:
    """A node's key as NumPy takes it."""
    return tuple(slice(*item) if isinstance(item, list | tuple) else item for item in key)


@operation(
    FAMILY,
    UNCHANGED,
    lower=lambda x, key: x,
    reference=lambda x, key: x[*with_slices(key), ...],
    geometry=_Indexing(),
    traits=Traits(public=False, only_moves=True, restore_options=lambda attrs: {"key": with_slices(attrs["key"])}),
)
def index(x: Any, key: Any) -> Any:
    """Basic indexing with constants, written `x[key]` inside a kernel."""
    items = [_plain_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    missing = x.ndim - sum(item is not None and item is not Ellipsis for item in items)
    if missing < 0 or items.count(Ellipsis) > 1:
        raise ShapeError(f"index: {key} does not fit an array of rank {x.ndim}")
    gap = items.index(Ellipsis) if Ellipsis in items else len(items)
    return apply("index", x, key=(*items[:gap], *[(None, None, 1)] * missing, *items[gap + 1 :]))
