"""Stands for a DataArray. It pairs elements by dimension name, and has xarray's methods that take those names."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import xarray

from eltc.base import dtypes
from eltc.base.errors import ArgumentError, DTypeError, ShapeError, TraceError
from eltc.base.traversal import post_order
from eltc.frontends.labelled import skipping_nan
from eltc.frontends.labelled.axes import Axis, Labels, counts_axes
from eltc.frontends.labelled.scope import Scope
from eltc.frontends.labelled.tracer import Labelled, Names, plain
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.ops.indexing import index
from eltc.ops.layout import transpose
from eltc.ops.ternary import where

_BY_POSITION = "; write .values to mean that, and use names otherwise"
_MISSING: Any = object()


class DataArrayTracer(Labelled):
    __slots__ = ()
    library = xarray.DataArray
    skips_nan = frozenset(("argmax", "argmin", "max", "mean", "min", "prod", "std", "sum", "var"))
    how_to_skip_nan = "give it the dimensions by name, or ... for all of them, or skipna="

    def _paired(self, operands: Sequence[Any], onto: Names | None = None) -> tuple[list[Any], Names | None]:
        operands = [self._captured(x) if isinstance(x, xarray.DataArray) else x for x in operands]
        named = [(x, names) for x in operands if isinstance(x, Labelled) and (names := x._names)]
        self._compare_coordinates([x for x, _ in named if x.is_librarys])
        in_xarray = tuple(dict.fromkeys(name for x, names in named for name in x.order or names))
        if onto and not {*onto} >= {*in_xarray}:
            raise ShapeError(f"an array with the dimensions {onto} cannot store a result with {in_xarray}")
        order = onto or self._chosen_order([n for _, n in named], in_xarray)
        paired = [_arranged(x, order) if isinstance(x, Labelled) else x for x in operands]
        if not onto and self._meets_the_calls_shape(paired):
            return self._spread(operands), None
        return paired, onto or in_xarray

    def _spread(self, operands: Sequence[Any]) -> list[Any]:
        return [_arranged(x, self.scope.described.all_dimensions) if isinstance(x, Labelled) else x for x in operands]

    def _meets_the_calls_shape(self, operands: Sequence[Any]) -> bool:
        """Whether an array without names stands for the call's dimensions, as in `np.ones(a.shape) * b`.

        xarray gives it those of the other operands, so that holds only where it does not fit them, or where it is
        made of arguments that have the call's.
        """
        scope, whole = self.scope, self.scope.described.all_dimensions
        named = [x for x in operands if isinstance(x, Tracer) and any(scope.axes[x.node])]
        if scope.uses_names or not named or all(_ends(whole, scope.axes[x.node]) for x in named):
            return False
        own = [
            {n for n in lengths if n != 1} for lengths in zip_longest(*(shape_of(x)[::-1] for x in named), fillvalue=1)
        ]
        arrays = [as_tracer(x) for x in operands if _is_array(x)]
        for x in (x for x in arrays if 0 < x.ndim <= len(whole) and not any(scope.axes[x.node])):
            if x.ndim > len(own) or any(n != 1 and n not in each for n, each in zip(shape_of(x)[::-1], own)):
                return True
            leaves = [scope.axes[node] for node in post_order([x.node], lambda node: node.inputs) if not node.inputs]
            if x.ndim == len(whole) and any(map(any, leaves)) and all(_ends(whole, axes) for axes in leaves):
                return True
        return False

    @staticmethod
    def as_result(x: Tracer, scope: Scope) -> Tracer:
        """Code for ndarrays gets its results in the order of the kernel's arguments, unless it picks axes itself."""
        names, whole = scope.axes.names(x.node), scope.described.all_dimensions
        if names and names != whole and {*names} == {*whole} and not scope.uses_names:
            nodes = {*post_order([x.node], lambda node: node.inputs)} - scope.lined_up
            if not any(counts_axes(node) or (node.op and node.op.name == "relayout") for node in nodes):
                x = transpose(x, [*map(names.index, whole)])
        return x

    def _chosen_order(self, operands: Sequence[Names], in_xarray: Names) -> Names:
        """Code for ndarrays counts on the order of the kernel's arguments, as in `(gain * x).mean(-1)`."""
        if self.scope.uses_names or not operands:
            return in_xarray
        in_the_call = tuple(name for name in self.scope.described.all_dimensions if name in in_xarray)
        return operands[0] if len(operands[0]) == len(in_xarray) and in_the_call not in operands else in_the_call

    def _captured(self, array: Any) -> Any:
        if array.indexes or not {*array.dims} <= {*self.scope.described.all_dimensions}:
            self.scope.warn("the coordinates of a captured DataArray are not used; pass it as an argument")
        x = as_tracer(array.values)
        if not {*array.dims} <= {*self.scope.described.all_dimensions}:
            return x
        self.scope.axes[x.node] = tuple(Axis(name, range(length)) for name, length in array.sizes.items())
        return DataArrayTracer(x.cell, self.scope, is_librarys=False)

    def _compare_coordinates(self, operands: Sequence[Labelled]) -> None:
        axes = [axis for x in operands for axis in self.scope.axes[x.node] if axis and axis.places is not None]
        for name in self.scope.described.indexed:
            if len({axis.places for axis in axes if axis.name == name}) > 1:
                self.scope.warn(f"slices of {name!r} are paired by position, not by coordinate{_BY_POSITION}")

    def _compare_method(self, name: str, args: Sequence[Any], kwargs: dict[str, Any], *, from_numpy: bool) -> None:
        super()._compare_method(name, args, kwargs, from_numpy=from_numpy)
        if name in ("__getitem__", "__setitem__") and isinstance(key := args[0], tuple):
            if sum(isinstance(x, list) or (not isinstance(x, Labelled) and np.ndim(x) > 0) for x in key) > 1:
                self.scope.warn(f"two lists in a key pick single elements, not rows and columns{_BY_POSITION}")
        elif name == "dot" and args and isinstance(args[0], Labelled):
            own, other = self._names, args[0]._names
            if own and other and ({*own} & {*other} != {own[-1]} or other[0] != own[-1]):
                self.scope.warn(f"a product sums over the last axis, not over all shared dimensions{_BY_POSITION}")

    def _counts_axes(self) -> None:
        if self.order and self.is_librarys:
            self.scope.warn(f"axes are counted in the order {self._names}, where xarray has {self.order}; use names")

    @property  # type: ignore[misc]
    def shape(self) -> tuple[Any, ...]:
        for axis in self.scope.axes[self.node]:
            if axis and axis.realigned is not None:
                self.scope.warn(_realigned(axis.name))
        return super().shape

    @staticmethod
    def compare_graph(scope: Scope, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if clash := scope.axes.clash_at(node):
                scope.warn(f"{node.label} pairs the dimensions {clash[0]!r} and {clash[1]!r} by position")
            if node in scope.axes.reads_realigned:
                scope.warn(_realigned(scope.axes.reads_realigned[node]))

    # xarray's own interface.

    @property
    def data(self) -> Tracer:
        return self.values

    @property
    def dims(self) -> Names:
        if (names := self._names) is None:
            raise TraceError("an axis of this array has no name, as after keepdims=True or a reshape")
        return names

    @property
    def sizes(self) -> dict[Hashable, Any]:
        self.scope.uses_names = True
        return dict(zip(self.dims, self._as_xarrays(plain(self), None).shape))

    def __getattr__(self, name: str) -> Any:
        if name not in skipping_nan.REDUCTIONS:
            return super().__getattr__(name)

        def method(*args: Any, **kwargs: Any) -> Any:
            has_names = bool(args) and _is_names(args[0])
            if has_names or name == "count" or not kwargs.keys().isdisjoint(("dim", "skipna", "min_count")):
                return self._reduced(name, *args, **kwargs)
            return Labelled.__getattr__(self, name)(*args, **kwargs)

        return method

    def _reduced(self, name: str, dim: Any = None, *, axis: Any = None, keep_attrs: Any = None, **options: Any) -> Any:
        if dim is not None and axis is not None:
            raise ArgumentError(f".{name}: give dim or axis, and not both")
        if dim is not None and dim is not ...:
            axis = self._axes_of(name, dim)
        if name in ("argmax", "argmin"):
            if isinstance(dim, list | tuple) or dim is ... or axis == ():
                raise TraceError(f".{name}: inside a kernel it takes one dimension")
            axis = axis[0] if isinstance(axis, tuple) else axis
            if dtypes.is_float(self.dtype) and options.get("skipna") is not False and not self.scope.described.is_lazy:
                x = plain(self)
                self.scope.warn(f".{name}() gives 0 where all values are NaN, and xarray raises", (x != x).all(axis))
        return self._as_xarrays(skipping_nan.reduce(name, plain(self), axis, **options), self.order)

    def _axes_of(self, method: str, dim: Any) -> tuple[int, ...]:
        own = [axis and axis.name for axis in self.scope.axes[self.node]]
        names = list(dim) if isinstance(dim, list | tuple | set | frozenset) else [dim]
        if unknown := [name for name in names if name not in own and name not in self.scope.described.elsewhere]:
            raise ArgumentError(f".{method}: there is no dimension {unknown[0]!r}; this array has {tuple(own)}")
        return tuple(own.index(name) for name in names if name in own)

    def _as_xarrays(self, result: Tracer, order: Names | None) -> Any:
        """The result of a method that no ndarray has."""
        self.scope.uses_names = True
        labelled = self._labelled(result, is_librarys=True, order=order)
        return (
            self._labelled(_arranged(labelled, labelled.order), is_librarys=True, order=None)
            if labelled.order
            else labelled
        )

    def where(self, cond: Any, other: Any = _MISSING, drop: bool = False) -> Any:
        if drop:
            raise TraceError(".where: drop=True decides the shape by the values; do that outside the kernel")
        self.scope.uses_names = True
        cond, other = (each(self) if callable(each) else each for each in (cond, other))
        other = _missing_value(self.dtype) if other is _MISSING else other
        return self._elementwise("where", lambda x, cond, other: where(cond, x, other), (self, cond, other))

    def fillna(self, value: Any) -> Any:
        return self.where(self.notnull(), value)

    def isnull(self) -> Any:
        return self != self

    def notnull(self) -> Any:
        return self == self

    def transpose(self, *dims: Any) -> Any:
        if not dims or not _is_names(dims):
            return Labelled.__getattr__(self, "transpose")(*dims)
        gap, axes = (*dims, ...).index(...), self._axes_of("transpose", [name for name in dims if name is not ...])
        rest = [axis for axis in range(self.ndim) if axis not in axes and ... in dims]
        return self._as_xarrays(transpose(plain(self), [*axes[:gap], *rest, *axes[gap:]]), None)

    def isel(self, indexers: Any = None, **others: Any) -> Any:
        key: list[Any] = [slice(None)] * self.ndim
        for name, item in dict(indexers or {}, **others).items():
            if not isinstance(item, int | np.integer | slice):
                raise TraceError(".isel: inside a kernel it takes ints and slices")
            for axis in self._axes_of("isel", [name]):
                key[axis] = item
        return self._as_xarrays(plain(self)[tuple(key)], self.order)


def _is_names(value: Any) -> bool:
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    return any(isinstance(item, str) or item is ... for item in items)


def _is_array(value: Any) -> bool:
    is_numbers = isinstance(value, list) and all(isinstance(item, int | float) for item in value)
    return is_numbers or isinstance(value, Tracer | np.ndarray)


def _ends(dimensions: Names, axes: Labels) -> bool:
    """Whether those of the axes that have a name are at its place, counted from the end."""
    return all(not axis or axis.name == name for axis, name in zip(axes[::-1], dimensions[::-1]))


def _arranged(x: Labelled, order: Names) -> Any:
    """x as a plain tracer that broadcasts against an array with these dimensions."""
    names, result = x._names, plain(x)
    if not names or names == order[-len(names) :]:
        return result
    if (axes := [names.index(name) for name in order if name in names]) != sorted(axes):
        result = transpose(result, axes)
        x.scope.lined_up.add(result.node)
    rest = order[min(map(order.index, names)) :]
    return (
        result if len(rest) == len(names) else index(result, tuple(slice(None) if n in names else None for n in rest))
    )


def _missing_value(dtype: Any) -> Any:
    """NaN, in the type that xarray promotes to."""
    if dtype == dtypes.BOOL:
        raise DTypeError(".where: a bool cannot be NaN; give it `other`, or use .astype first")
    return (dtype if dtypes.is_float(dtype) else dtypes.F32 if dtype.itemsize <= 2 else dtypes.F64).type("nan")


def _realigned(name: Hashable) -> str:
    return (
        f"the arguments' coordinates of {name!r} differ, and are joined before the function counts, reduces or "
        "indexes that dimension; call xarray.align first"
    )
