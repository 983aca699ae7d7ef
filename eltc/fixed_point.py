"""Replaces float math on one or two 8-bit operands by a linear formula in 32-bit fixed point.

There are only 65,536 pairs of operands, so the formula is fitted to the reference's results on all of them, and is
used only if it gives every one. Nothing here looks at which ops the graph has.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eltc import dtypes, reference, tracing
from eltc.dtypes import I8, I32, U8, Array, DType
from eltc.errors import ArgumentError
from eltc.graph import Graph, Node
from eltc.ops.ternary import clip

_MAX_NODES = 200
_CRITICAL = 64  # points that each round of the search adds
_SEARCH_BITS = 7  # least squares finds a slope to within this many fraction bits, and a search finds the rest


class Formula(NamedTuple):
    """clip((Σ operand · slope + offset) >> shift, low, high)."""

    offset: int
    shift: int
    low: int
    high: int
    slopes: tuple[int, ...]

    def numbers(self) -> list[int]:
        return [*self[:-1], *self.slopes]


def operands(graph: Graph) -> list[Node]:
    """The 8-bit arrays on which the graph's only result depends, element by element. Empty for any other graph."""
    arrays = [node for node in graph.nodes if node.op is None and not node.number]
    ops = [node for node in graph.nodes if node.op is not None]
    suitable = (
        len(graph.results) == 1
        and len(arrays) <= 2
        and len(graph.nodes) <= _MAX_NODES
        and all(node.dtype in (I8, U8) for node in (*arrays, *graph.results))
        and all(node.is_argument for node in arrays)
        and any(dtypes.is_float(node.dtype) for node in ops)
        and all(node.op and not node.op.ulp and node.op.family != "layout" and "axis" not in node.attrs for node in ops)
    )
    return arrays if suitable else []


@functools.lru_cache(maxsize=256)
def fit(graph: Graph, numbers: tuple[Any, ...]) -> Formula | None:
    """`numbers` are the values of the graph's arguments that are numbers."""
    arrays = operands(graph)
    grids = np.meshgrid(*(np.arange(256, dtype=U8).view(node.dtype) for node in arrays))
    values = dict(zip(arrays, grids)) | dict(zip((node for node in graph.arguments if node.number), numbers))
    try:
        (table,) = reference.evaluate_nodes(graph.nodes, values, graph.results)
    except ArgumentError:  # a number that an op refuses, which the call itself reports
        return None
    return _fit_table(np.stack([grid.ravel() for grid in grids], 1).astype(np.int64), table.ravel().astype(np.int64))


def _fit_table(points: Array, codes: Array) -> Formula | None:
    low, high = int(codes.min()), int(codes.max())
    above, below = codes > low, codes < high
    # In einsum, since a matrix product would start the BLAS library's threads, which then spin.
    design = np.column_stack([points, np.ones_like(codes)])
    inner = design[above & below]
    moments = np.einsum("ki,kj->ij", inner, inner), np.einsum("ki,k->i", inner, codes[above & below])
    plane = np.linalg.lstsq(*moments)[0]
    unclipped = np.einsum("ki,i->k", design, plane)
    if not len(inner) or np.abs(unclipped.clip(low, high) - codes).max() > 0.6:
        return None
    shift = 31 - int(np.abs(unclipped).max() + 2).bit_length()
    slopes = np.rint(plane[:-1] * 2**shift).astype(np.int64)
    slopes = _refined(slopes, [(points[side], codes[side] << shift) for side in (above, below)], shift)
    offset = int(((codes << shift) - points @ slopes)[above].max())
    totals = (points @ slopes + offset).astype(I32)
    if not np.array_equal((totals >> shift).clip(low, high), codes):
        return None
    return Formula((offset + 2**31) % 2**32 - 2**31, shift, low, high, tuple(slopes.tolist()))


def _refined(slopes: Array, sides: Sequence[tuple[Array, Array]], shift: int) -> Array:
    """The offset must lift each point to its code, and none to the next. These slopes leave it the most room.

    `sides` are the points, with their codes, that bound it from below and from above. Few of them matter.
    """
    moves = np.array(list(itertools.product(range(-4, 5), repeat=slopes.size)))
    critical: list[list[int]] = [[], []]
    for bits in reversed(range(max(shift - _SEARCH_BITS, 1))):
        trials = slopes + (moves << bits)
        spread = np.zeros(len(trials), np.int64)
        for sign, (points, goals), kept in zip((-1, 1), sides, critical):
            residuals = sign * (points @ slopes - goals)
            kept += np.argpartition(residuals, -min(_CRITICAL, residuals.size))[-_CRITICAL:].tolist()
            spread += (sign * (trials @ points[kept].T - goals[kept])).max(1)
        slopes = trials[spread.argmin()]
    return slopes


def _evaluate(arrays: Sequence[Any], numbers: Sequence[Any], code: DType) -> Any:
    total, shift, low, high, *slopes = numbers
    for array, slope in zip(arrays, slopes):
        total = array.astype(I32) * slope + total
    # Clipping to the type's own range first is free, since the instructions that narrow also saturate.
    return clip(clip(total >> shift, *dtypes.integer_range(code)).astype(code), low, high)


@functools.lru_cache(maxsize=256)
def replacement(graph: Graph, formula: Formula | None = None) -> Graph:
    """A graph with the same arguments. Without a formula, it takes the numbers of one after them."""
    arrays, count = operands(graph), len(graph.arguments)
    names = [] if formula else [*Formula._fields[:-1], *(f"{node.label} slope" for node in arrays)]

    def function(*tracers: tracing.Tracer) -> Any:
        numbers = formula.numbers() if formula else tracers[count:]
        result = _evaluate([*map(tracing.Tracer, arrays)], numbers, graph.results[0].dtype)
        return (result,) if graph.returns_tuple else result

    extra = [Node(dtypes.I64, 0, name, weak=True, number=True) for name in names]
    return tracing.trace(function, [*graph.arguments, *extra], "fixed point")


def for_export(graph: Graph) -> Graph:
    """The graph itself, unless a formula fits it whatever the arguments."""
    if not operands(graph) or any(node.number for node in graph.arguments):
        return graph
    formula = fit(graph, ())
    return replacement(graph, formula) if formula else graph
