"""The values of the integer tensors that a model computes from shapes, as formulas of an export's named sizes."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import DType
from eltc.base.errors import NeedsValues, TraceError
from eltc.base.inequalities import greatest, is_nonnegative, least
from eltc.base.symbolic import Expr, Size
from eltc.base.traversal import post_order
from eltc.graph import reference, tracing
from eltc.graph.geometry import REDUCED, TAKEN, Index, Join
from eltc.graph.lengths import Length, length_of, quotient, remainder
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, shape_of


class NoFormula(NeedsValues):
    pass


class Known(list[Any]):
    """The elements of an input that chooses the code."""

    def __init__(self, values: Sequence[Any], dtype: DType):
        super().__init__(values)
        self.dtype = dtype


def known(x: Tracer, label: str) -> Known:
    nodes = post_order([x.node], lambda node: node.inputs)
    if unknown := [node.label for node in nodes if node.is_argument]:
        raise TraceError(f"{label}: {unknown[0]} chooses the code, so it cannot be a traced array")
    sizes = [node.attrs["value"] for node in nodes if node.op and node.op.traits.is_size and not node.inputs]
    if any(isinstance(size, Expr) for size in sizes):
        places = np.ndindex(*map(operator.index, x.shape))
        return Known([length_of(formula(x, place)) for place in places], x.dtype)
    values = np.ravel(reference.evaluate_nodes(nodes, {}, [x.node])[0]).tolist()
    return Known([Length(value) if sizes and type(value) is int else value for value in values], x.dtype)


def formula(x: Tracer, index: Index, extents: Mapping[str, Size] = {}) -> Size:
    """The element at `index`, which may have symbols in it, each below its extent."""
    return _Formulas(extents).value(x.node, index)


class _Formulas:
    def __init__(self, extents: Mapping[str, Size]):
        self._extents = extents
        self.value = functools.cache(self._value)
        self._functions: dict[str, Callable[..., Size]] = {
            "add": operator.add,
            "subtract": operator.sub,
            "multiply": operator.mul,
            "negative": operator.neg,
            "floor_divide": quotient,
            "remainder": remainder,
            "trunc_divide": lambda a, b: quotient(a, b) if self._holds(a) == self._holds(b) else -quotient(-a, b),
            "minimum": lambda a, b: least(a, b, extents),
            "maximum": lambda a, b: greatest(a, b, extents),
            "equal": lambda a, b: int(self._is_zero(a - b)),
            "not_equal": lambda a, b: int(not self._is_zero(a - b)),
            "less": lambda a, b: int(not self._holds(a - b)),
            "greater": lambda a, b: int(not self._holds(b - a)),
            "logical_not": lambda a: int(self._is_zero(a)),
            "where": lambda condition, a, b: b if self._is_zero(condition) else a,
            "clip": lambda a, low, high: least(greatest(a, low, extents), high, extents),
            **dict.fromkeys(("astype", "identity", "broadcast_like"), lambda a, *_: a),
        }

    def _holds(self, test: Size) -> bool:
        """Whether it is not negative."""
        if not (holds := is_nonnegative(test, self._extents)) and not is_nonnegative(-test - 1, self._extents):
            raise self._no_formula(f"the sign of {test}")
        return holds

    def _is_zero(self, size: Size) -> bool:
        return not (is_nonnegative(size - 1, self._extents) or not self._holds(size) or not self._holds(-size))

    def _no_formula(self, what: str) -> NoFormula:
        return NoFormula(f"{tracing.state.label}: it needs {what}; fix the model's dynamic dimensions in the signature")

    def _value(self, node: Node, index: Index) -> Size:
        if node.is_argument or (node.op is None and np.any(np.asarray(node.constant) % 1)):  # a float must be whole
            raise self._no_formula(f"the values of {node.label}")
        if node.op is None:
            return self._of_constant(np.asarray(node.constant).astype(np.int64), index)
        geometry, shapes = node.op.geometry, [shape_of(Tracer(x)) for x in node.inputs]
        if isinstance(geometry, Join):
            choice = next(c for c in geometry.choices(index, shapes, node.attrs) if all(map(self._holds, c.tests)))
            return self.value(node.inputs[choice.operand], choice.at)
        elements, positions = geometry.sources(index, shapes, node.attrs)
        if not elements:
            return positions[0]
        if node.op.traits.reduces:
            return self._reduced(node, elements[0][1], shapes[0])
        if node.op.lower is None:  # it moves an element of its last operand
            position, at = elements[-1]
            at = tuple(self.value(node.inputs[0], elements[0][1]) if i == TAKEN else i for i in at)
            return self.value(node.inputs[position], at)
        if node.op.name not in self._functions:
            raise self._no_formula(f"the values of {node.label}")
        return self._functions[node.op.name](*(self.value(node.inputs[position], at) for position, at in elements))

    def _reduced(self, node: Node, at: Index, shape: symbolic.Shape) -> Size:
        if at != (REDUCED,) or node.attrs["combine"] not in self._functions or not isinstance(shape[0], int):
            raise self._no_formula(f"the values of {node.label}")
        values = [self.value(node.inputs[0], (i,)) for i in range(shape[0])]
        return functools.reduce(self._functions[node.attrs["combine"]], values) if values else 1

    def _of_constant(self, array: dtypes.Array, index: Index) -> Size:
        """Along an axis whose index is a symbol, it must go in equal steps."""
        array = array[*(i if isinstance(i, int) else slice(None) for i in index), ...]
        if not array.size:
            return 0
        value: Size = int(array.flat[0])
        for axis, i in enumerate(i for i in index if not isinstance(i, int)):
            if len(steps := np.unique(np.diff(array, axis=axis))) > 1:
                raise self._no_formula("indexes that go in equal steps")
            value += i * int(steps.sum())
        return value
