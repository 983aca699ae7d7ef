"""Finds the part of a graph that a formula can stand for, and builds the graph with the formula in its place."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import I8, I32, U8, Array
from eltc.base.errors import ArgumentError
from eltc.base.traversal import post_order
from eltc.graph import reference, tracing
from eltc.graph.nodes import Graph, Node
from eltc.lowering.passes.fixed_point.fitting import LEAST_SHIFT, Formula, fit_linear, fit_product
from eltc.ops import arithmetic
from eltc.ops import formulas as ops
from eltc.ops.ternary import clip
from eltc.scalar.machine import Abilities

_MAX_NODES = 200
_MAX_RANK = 8
_MAX_DOUBT = 1 / 512  # of all pairs; with more, so many vectors run both forms that the floats alone are faster
MAX_CHANNELS = 16  # formulas for one operand, where the parameters are small arrays; two operands get one


def _is_layout(node: Node) -> bool:
    return node.op is not None and node.op.traits.only_moves


def _is_operand(node: Node) -> bool:
    while _is_layout(node):
        node = node.inputs[0]
    return node.is_argument and not node.number and node.dtype in (I8, U8)


class Rewrite:
    """A graph that is layout ops on its 8-bit `operands`, then elementwise math, then layout ops again.

    Its other arguments are `parameters`. The formulas for their values are one int32 array: along its first axis are
    the fields of a `Formula`, and its other axes broadcast as the parameters do.
    """

    def __init__(self, graph: Graph, abilities: Abilities):
        self._graph, self._math = graph, graph.results[0]
        self._after: list[Node] = []
        while _is_layout(self._math):
            self._after.insert(0, self._math)
            self._math = self._math.inputs[0]
        nodes = post_order([self._math], lambda node: () if _is_operand(node) else node.inputs)
        self._nodes = [node for node in nodes if not _is_operand(node)]
        self.operands = [node for node in nodes if _is_operand(node)]
        self.parameters = [node for node in self._nodes if node.is_argument]
        self._may_doubt = abilities.branches and len(self.operands) == 2
        self._in_integers = abilities.has_high_product

    @functools.cached_property
    def _sources(self) -> dict[Node, frozenset[Node]]:
        """The operands that each node depends on."""
        sources = {operand: frozenset([operand]) for operand in self.operands}
        for node in self._nodes:
            sources[node] = frozenset().union(*(sources[x] for x in node.inputs))
        return sources

    @functools.cached_property
    def _products(self) -> list[Node]:
        """The multiplications of two values that both vary."""
        products = (node for node in self._nodes if node.op and node.op.function is arithmetic.multiply)
        return [node for node in products if all(map(self._sources.get, node.inputs))]

    @property
    def is_product(self) -> bool:
        return bool(self._products)

    def _is_sound(self) -> bool:
        varying = [node for node in self._nodes if self._sources[node]]
        factors = [[self._sources[x] for x in node.inputs] for node in self._products]
        return (
            1 <= len(self.operands) <= 2
            and any(dtypes.is_float(node.dtype) for node in varying)
            and not any(_is_layout(node) or "axis" in node.attrs for node in varying)
            and not any(node.op and (node.op.ulp or node.op.geometry.names_sizes) for node in self._nodes)
            and not any("ratio" in node.attrs and node.attrs["ratio"] != 1 for node in self._nodes)
            and all(a.isdisjoint(b) for a, b in factors)  # anything else is a curve
        )

    def _table(self, values: Sequence[Any], count: int) -> tuple[Sequence[Array], Array]:
        """The operands at every point, and the codes there."""
        axes = np.ix_(*(np.arange(count, dtype=U8).view(node.dtype) for node in self.operands))
        known: dict[Node, Any] = {
            x: at.reshape(at.shape + (1,) * self._math.ndim) for x, at in zip(self.operands, axes)
        }
        for node, value in zip(self.parameters, values):
            known[node] = value if node.number else np.asarray(value, node.dtype)
        (codes,) = reference.evaluate_nodes(self._nodes, known, [self._math])
        points = [grid.ravel() for grid in np.broadcast_arrays(*axes)]
        return points, codes.reshape(points[0].size, *codes.shape[len(axes) :])

    @property
    def _fields(self) -> int:
        return len(Formula._fields) - 1 + len(self.operands) + self.is_product

    def blank(self, values: Sequence[Any]) -> Array | None:
        """Zeros in the shape of the formulas for these parameters, or None if they need too many or are refused."""
        try:
            shape = self._table(values, 1)[1].shape[1:]
        except ArgumentError:  # the call itself reports it
            return None
        fits = 0 < np.prod(shape) <= (MAX_CHANNELS if len(self.operands) == 1 else 1)
        return np.zeros((self._fields, *shape), I32) if fits else None

    def fit(self, values: Sequence[Any]) -> Array | None:
        if (formulas := self.blank(values)) is None:
            return None
        points, table = self._table(values, 256)
        fit = functools.partial(fit_product, in_integers=self._in_integers) if self.is_product else fit_linear
        for channel in np.ndindex(table.shape[1:]):
            if (formula := fit(points, table[:, *channel], _MAX_DOUBT * self._may_doubt)) is None:
                return None
            formulas[:, *channel] = *formula[:-1], *formula.terms
        return formulas

    def with_formulas(self, formulas: Any, arguments: Sequence[Node]) -> Graph:
        def function(*_: tracing.Tracer) -> Any:
            offset, shift, low, high, doubt_mask, *terms = (formulas[i] for i in range(self._fields))
            operands, code = [*map(tracing.Tracer, self.operands)], self._math.dtype
            if self.is_product:
                total = (ops.fixed_product if self._in_integers else ops.scaled_product)(*operands, *terms) + offset
            elif len(operands) == 2:
                total = ops.weighted_sum(*operands, *terms, offset)
            else:
                total = operands[0].astype(I32) * terms[0] + offset
            shift = clip(shift, LEAST_SHIFT, 31)  # which it is anyway; this tells the back end
            # Clipping to the type's own range first is free, since the instructions that narrow also saturate.
            result = clip(total >> shift, *dtypes.integer_range(code)).astype(code)
            result = clip(result, low.astype(code), high.astype(code))
            if self._may_doubt:
                checked = ops.speculate(result, total & doubt_mask == 0, tracing.Tracer(self._math))
                result = ops.speculate(result, doubt_mask != 0, checked)
            for node in self._after:
                assert node.op is not None
                result = tracing.apply(node.op.name, result, **node.attrs)
            return (result,) if self._graph.returns_tuple else result

        return tracing.trace(function, arguments, "fixed point")

    @functools.cached_property
    def with_formulas_as_argument(self) -> Graph:
        """The graph in fixed point, which takes the original's arguments and then the formulas."""
        formulas = Node(I32, self._math.ndim + 1, "the formula")
        return self.with_formulas(tracing.Tracer(formulas), [*self._graph.arguments, formulas])


def rewrite_of(graph: Graph, abilities: Abilities) -> Rewrite | None:
    result, *others = graph.results
    if others or result.dtype not in (I8, U8) or len(graph.nodes) > _MAX_NODES:
        return None
    has_large_constants = any(np.size(node.constant) > MAX_CHANNELS for node in graph.nodes if node.ndim)
    return None if has_large_constants else _checked(graph, abilities)


@functools.lru_cache(maxsize=256)
def _checked(graph: Graph, abilities: Abilities) -> Rewrite | None:
    rewrite = Rewrite(graph, abilities)
    return rewrite if rewrite._math.ndim <= _MAX_RANK and rewrite._is_sound() else None
