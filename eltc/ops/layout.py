"""Ops that only rearrange elements. They become part of an operand's address, and copy nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.base.symbolic import Shape
from eltc.graph.geometry import Attrs, Geometry, Index, ShapeChecker, Sources
from eltc.graph.op import Traits
from eltc.graph.tracing import Tracer, apply, as_tracer
from eltc.ops.define import Decorator, operation
from eltc.ops.rules import UNCHANGED

FAMILY = "layout"


def normalize_axis(op: str, axis: Any, ndim: int) -> int:
    if isinstance(axis, Tracer):
        raise TraceError(f"{op}: the axis chooses the code; name its parameter in jit(static=...)")
    if not isinstance(axis, int | np.integer):
        raise ArgumentError(f"{op}: axis is {axis!r}; accepted: one int")
    if not -ndim <= axis < ndim:
        raise ArgumentError(f"{op}: axis {axis!r} is out of bounds for array of dimension {ndim}")
    return int(axis) % ndim


def normalize_axes(op: str, axes: Any, ndim: int) -> tuple[int, ...]:
    """One axis or several, or None for all."""
    given = range(ndim) if axes is None else axes if isinstance(axes, tuple | list | range | np.ndarray) else [axes]
    found = tuple(normalize_axis(op, axis, ndim) for axis in given)
    if len(set(found)) < len(found):
        raise ArgumentError(f"{op}: duplicate value in 'axis': {axes}")
    return found


def axis_order(attrs: Attrs) -> list[int]:
    return list(attrs["axes"] if "axes" in attrs else map(attrs["source"].index, attrs["destination"]))


class _Permutation(Geometry):
    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        return tuple(shapes[0][axis] for axis in axis_order(attrs))

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        by_axis = dict(zip(axis_order(attrs), index))
        return Sources([(0, tuple(by_axis[axis] for axis in range(len(index))))])


def _permutation(result_order: Literal["free", "C"]) -> Decorator:
    return operation(
        FAMILY,
        UNCHANGED,
        reference=lambda x, **attrs: x.transpose(axis_order(attrs)).copy("C" if result_order == "C" else "K"),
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
