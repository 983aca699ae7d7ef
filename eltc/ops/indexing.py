"""Basic indexing: reading `x[key]`, and the array that `x[key] = value` leaves."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.base.inequalities import greatest, least
from eltc.base.symbolic import Expr, Shape, Size
from eltc.graph.call_context import Part, Patch
from eltc.graph.geometry import Attrs, Choice, Geometry, Index, Join, ShapeChecker, Sources, broadcast_index
from eltc.graph.lengths import NamedLength, as_size
from eltc.graph.nodes import Node
from eltc.graph.op import OPS, Rule, Traits, Typing
from eltc.graph.tracing import apply
from eltc.ops.define import operation
from eltc.ops.layout import FAMILY
from eltc.ops.rules import UNCHANGED, strong

WHOLE = (None, None, 1)


def _counts_from_the_end(place: Size) -> bool:
    """A place with a named length in it is taken to have the sign that it has for large lengths. Calls check that."""
    return symbolic.evaluate(place, {}, default=2**40) < 0


def _check_sign(place: Size | None, check: ShapeChecker) -> None:
    if isinstance(place, Expr):
        problem = f"the index {place} has another sign than for long axes"
        check.at_most(place + 1 if _counts_from_the_end(place) else -place, 0, problem)


def _slice(size: Size, start: Size | None, stop: Size | None, step: int) -> tuple[Size, Size]:
    """The first index and the length of a slice, by Python's rules."""
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def resolve(bound: Size | None, default: Size) -> Size:
        if bound is None:
            return default
        return greatest(size + bound, low) if _counts_from_the_end(bound) else least(bound, high)

    first, end = resolve(start, low if step > 0 else high), resolve(stop, high if step > 0 else low)
    if step > 0 and start is not None and not _counts_from_the_end(start):
        first = start  # where it is past the end, the slice is empty anyway
    distance = end - first if step > 0 else first - end
    return first, greatest(symbolic.ceildiv(distance, abs(step)), 0)


def _with_sizes(key: Sequence[Any], shape: Shape) -> Iterator[tuple[Any, Size]]:
    sizes = iter(shape)
    return ((item, 1 if item is None else next(sizes)) for item in key)


def _place(item: Size, size: Size) -> Size:
    return size + item if _counts_from_the_end(item) else item


class _Indexing(Geometry):
    """The key has a place or a (start, stop, step) for every axis, and None for each new axis."""

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return sum(not isinstance(item, int | Expr) for item in attrs["key"])

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        result: list[Size] = []
        for item, size in _with_sizes(attrs["key"], shapes[0]):
            for place in item[:2] if isinstance(item, tuple) else [item]:
                _check_sign(place, check)
            if isinstance(item, int | Expr):
                check.at_most(-item if _counts_from_the_end(item) else item + 1, size, f"index {item} is out of range")
            else:
                result.append(1 if item is None else _slice(size, *item)[1])
        return tuple(result)

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        counters = iter(index)
        source: list[Size] = []
        for item, size in _with_sizes(attrs["key"], shapes[0]):
            if isinstance(item, int | Expr):
                source.append(_place(item, size))
            elif item is None:
                next(counters)
            else:
                source.append(_slice(size, *item)[0] + next(counters) * item[2])
        return Sources([(0, tuple(source))])


def _constant_index(item: Any) -> Size:
    if isinstance(item, NamedLength | Expr):
        return as_size(item)
    if isinstance(item, bool | np.bool_) or not isinstance(item, int | np.integer):
        raise TraceError(
            f"an index or a slice's bound is {item!r}; accepted: an int, or a length from .shape; "
            "a step must be known when the kernel is traced, so name its parameter in jit(static=...)"
        )
    return max(-(2**48), min(int(operator.index(item)), 2**48))  # past any array, and safe to multiply


def _plain_item(item: Any) -> Any:
    if not isinstance(item, slice):
        return item if item is None or item is Ellipsis else _constant_index(item)
    start, stop, step = (None if n is None else _constant_index(n) for n in (item.start, item.stop, item.step))
    if step == 0:
        raise ArgumentError("index: a slice's step cannot be 0")
    return start, stop, operator.index(item.step) if isinstance(step, Expr) else step or 1


def plain_key(key: Any, ndim: int) -> tuple[Any, ...]:
    """A basic index as a node holds it."""
    items = [_plain_item(item) for item in (key if isinstance(key, tuple) else (key,))]
    missing = ndim - sum(item is not None and item is not Ellipsis for item in items)
    if missing < 0 or items.count(Ellipsis) > 1:
        raise ShapeError(f"index: {key} does not fit an array of rank {ndim}")
    gap = items.index(Ellipsis) if Ellipsis in items else len(items)
    return *items[:gap], *[WHOLE] * missing, *items[gap + 1 :]


def with_slices(key: Sequence[Any]) -> tuple[Any, ...]:
    """A node's key as NumPy takes it."""
    return tuple(slice(*item) if isinstance(item, list | tuple) else item for item in key)


def access_of(node: Node) -> Part | Patch | None:
    """The read or the assignment that gave the node, if one did."""
    if node.op is not OPS["index"] and node.op is not OPS["assign"]:
        return None
    part = Part(node.inputs[0], with_slices(node.attrs["key"]))
    return part if node.op is OPS["index"] else Patch(part, node.inputs[1])


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """The key that has `item` at one axis."""
    return *[slice(None)] * axis, item


def _restore_key(attrs: Attrs) -> Attrs:
    return {"key": with_slices(attrs["key"])}


@operation(
    FAMILY,
    UNCHANGED,
    reference=lambda x, key: x[*with_slices(key), ...],
    geometry=_Indexing(),
    traits=Traits(public=False, only_moves=True, restore_options=_restore_key),
)
def index(x: Any, key: Any) -> Any:
    """Basic indexing, written `x[key]` inside a kernel."""
    return apply("index", x, key=plain_key(key, x.ndim))


def _lies_outside(index: Index, key: Sequence[Any], shape: Shape) -> bool:
    """A quick test, for loops that assign one row or element after another."""
    places = (item for item in key if item is not None)
    for item, place, size in zip(places, index, shape):
        if isinstance(item, int) and isinstance(row := item + size if item < 0 else item, int):
            low, high = symbolic.bounds(place)
            if not low <= row <= high:
                return True
    return False


class _Assignment(Join):
    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0]

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        room, value = _Indexing().shape(shapes, attrs, check), shapes[1]
        for size, wanted in zip(value[::-1], (*room[::-1], *[1] * len(value))):
            if size != 1:
                check.stretched(size, wanted, f"could not broadcast input array from shape {value} into shape {room}")
        return shapes[0]

    def choices(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> list[Choice]:
        if _lies_outside(index, attrs["key"], shapes[0]):
            return [Choice((), 0, index)]
        counters, tests, inside = iter(index), list[Size](), list[Size]([0] * len(shapes[1]))
        for item, size in _with_sizes(attrs["key"], shapes[0]):
            if item is None:
                inside.append(0)
            elif item == WHOLE:
                inside.append(next(counters))
            else:
                (first, length), step = (_slice(size, *item), item[2]) if type(item) is tuple else ((item, 1), 0)
                distance = (next(counters) - (first if step else _place(item, size))) * (-1 if step < 0 else 1)
                stride = abs(step) or 1
                tests += [-(distance % stride), distance, (length - 1) * stride - distance]
                inside += [distance // stride] * bool(step)
        return [Choice(tests, 1, broadcast_index(tuple(inside), shapes[1])), Choice((), 0, index)]


def _assigned(x: Any, value: Any, key: Any) -> Any:
    result = np.array(x)
    result[*with_slices(key), ...] = value
    return result


@operation(
    FAMILY,
    Rule(dtypes.ALL, lambda types, attrs: Typing((strong(types[0]),) * 2, strong(types[0]))),
    lower=lambda part: part,
    reference=_assigned,
    geometry=_Assignment(),
    traits=Traits(public=False, result_order="C", restore_options=_restore_key),
)
def assign(x: Any, value: Any, key: Any) -> Any:
    """x after `x[key] = value`. `value` has the type of x."""
    return apply("assign", x, value, key=plain_key(key, x.ndim))
