"""The values of the integer tensors that a model computes from shapes, as formulas of an export's named sizes."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import DType
from eltc.base.errors import NeedsValues, TraceError
from eltc.base.inequalities import greatest, is_nonnegative, least
from eltc.base.symbolic import Expr, Size
from eltc.base.traversal import post_order
from eltc.graph import reference, tracing
from eltc.graph.geometry import REDUCED, TAKEN, Index, Join
from eltc.graph.lengths import Length, length_of, quotient
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, shape_of
from eltc.ops.dynamic_lengths import require_at_most

_PAST_ANY_LENGTH = 2**48


class NoFormula(NeedsValues):
    @classmethod
    def of(cls, what: str) -> NoFormula:
        return cls(f"{tracing.state.label}: it needs {what}; fix the model's dynamic dimensions in the signature")


class Known(list[Any]):
    """The elements of an input that chooses the code."""

    def __init__(self, values: Sequence[Any], dtype: DType):
        super().__init__(values)
        self.dtype = dtype


def _is_dynamic(attribute: Any) -> bool:
    return any(map(_is_dynamic, attribute)) if isinstance(attribute, tuple) else isinstance(attribute, Expr)


def floor_quotient(a: Size, b: Size, extents: Mapping[str, Size] = {}) -> Size:
    """`a // b` for a divisor of either sign. As in a kernel, it is 0 where b is the number 0."""
    if b == 0:
        return 0
    if is_nonnegative(-b, extents):
        return quotient(-a, -b)
    if symbolic.evaluate(b, {}, default=2**40) <= 0:
        raise NoFormula.of(f"the sign of {b}")
    return quotient(a, b)


class Formulas:
    """Works out elements. An index may have symbols in it, each below its extent."""

    def __init__(self, extents: Mapping[str, Size] = {}):
        self._extents = extents
        self._assumed: dict[Size, str] = {}  # sizes that must not be negative, each with what is wrong if it is
        self.element = functools.cache(self._element)
        self._functions: dict[str, Callable[..., Size]] = {
            "add": operator.add,
            "subtract": operator.sub,
            "multiply": operator.mul,
            "negative": operator.neg,
            "abs": self._magnitude,
            "floor_divide": self._quotient,
            "remainder": lambda a, b: a - self._quotient(a, b) * b if b != 0 else 0,
            "trunc_divide": lambda a, b: self._quotient(a, b) if self._same_sign(a, b) else -self._quotient(-a, b),
            "minimum": lambda a, b: least(a, b, extents),
            "maximum": lambda a, b: greatest(a, b, extents),
            "equal": lambda a, b: 1 - self._truth(a - b),
            "not_equal": lambda a, b: self._truth(a - b),
            "less": lambda a, b: self._is_positive(b - a),
            "less_equal": lambda a, b: self._is_positive(b - a + 1),
            "greater": lambda a, b: self._is_positive(a - b),
            "greater_equal": lambda a, b: self._is_positive(a - b + 1),
            "logical_not": lambda a: 1 - self._truth(a),
            "logical_and": lambda a, b: self._truth(a) * self._truth(b),
            "logical_or": lambda a, b: greatest(self._truth(a), self._truth(b), extents),
            "where": lambda condition, a, b: b + self._truth(condition) * (a - b),
            "clip": lambda a, low, high: least(greatest(a, low, extents), high, extents),
            **dict.fromkeys(("astype", "identity", "broadcast_like"), lambda a, *_: a),
        }

    def known(self, x: Tracer) -> Known:
        """All elements of x, which must follow from constants and shapes alone."""
        nodes = post_order([x.node], lambda node: node.inputs)
        if unknown := [node.label for node in nodes if node.is_argument]:
            raise TraceError(f"{tracing.state.label}: {unknown[0]} chooses the code, so it cannot be a traced array")
        if any(_is_dynamic(tuple(node.attrs.values())) for node in nodes):
            places = np.ndindex(*map(operator.index, x.shape))
            return Known([length_of(self.element(x.node, place)) for place in places], x.dtype)
        varies = any(node.op and node.op.traits.is_size and not node.inputs for node in nodes)
        values = np.ravel(reference.evaluate_nodes(nodes, {}, [x.node])[0]).tolist()
        return Known([Length(value) if varies and type(value) is int else value for value in values], x.dtype)

    def guarded(self, result: Tracer) -> Tracer:
        """`result`, with a check in each call of what the formulas so far have assumed."""
        for size, problem in self._assumed.items():
            result = require_at_most(result, 0, size, problem)
        return result

    def _assume(self, size: Size, problem: str) -> None:
        """Notes that `size` is not negative. Where it has a counter, it goes in equal steps, so its corners decide."""
        if not is_nonnegative(size, self._extents):
            for corner in itertools.product(*((0, extent - 1) for extent in self._extents.values())):
                self._assumed[symbolic.substitute(size, dict(zip(self._extents, corner)))] = problem

    def _holds(self, test: Size) -> bool:
        """Whether it is not negative."""
        if not (holds := is_nonnegative(test, self._extents)) and not is_nonnegative(-test - 1, self._extents):
            raise NoFormula.of(f"the sign of {test}")
        return holds

    def _same_sign(self, a: Size, b: Size) -> bool:
        return self._holds(a) == self._holds(b)

    def _quotient(self, a: Size, b: Size) -> Size:
        if isinstance(b, Expr) and not is_nonnegative(-b, self._extents):
            self._assume(b, f"the divisor {b} is negative")
        return floor_quotient(a, b, self._extents)

    def _magnitude(self, size: Size) -> Size:
        return greatest(size, -size, self._extents)

    def _is_positive(self, size: Size) -> Size:
        """1 or 0."""
        return least(greatest(size, 0, self._extents), 1, self._extents)

    def _truth(self, size: Size) -> Size:
        return self._is_positive(self._magnitude(size))

    def _held_in(self, dtype: DType, size: Size) -> Size:
        """What an element of this type makes of a whole number."""
        if dtype == dtypes.BOOL:
            return self._truth(size)
        if dtypes.is_integer(dtype):
            low, high = dtypes.integer_range(dtype)
            fits = is_nonnegative(size - low, self._extents) and is_nonnegative(high - size, self._extents)
            if isinstance(size, int) or dtype.itemsize < 4:
                return size if fits else (size - low) % (high - low + 1) + low
        elif isinstance(size, int):
            with np.errstate(over="ignore"):
                rounded = float(np.array(float(size)).astype(dtype))
            if not rounded.is_integer():
                raise NoFormula.of(f"{size} as a {dtype}")
            return int(rounded)
        else:
            kind = ml_dtypes.finfo(dtype)
            high = min(2 << kind.nmant, int(kind.max))  # it holds every whole number up to here
            low = -high if kind.min < 0 else 1
        for room, bound in ((size - low, low), (high - size, high)):
            if abs(bound) < _PAST_ANY_LENGTH:
                self._assume(room, f"{dtype} cannot hold the length {size}; fix it in the signature")
        return size

    def _element(self, node: Node, index: Index) -> Size:
        if node.is_argument or (node.op is None and not _is_whole(node.constant)):
            raise NoFormula.of(f"the values of {node.label}")
        if node.op is None:
            return self._of_constant(np.asarray(node.constant), index)
        geometry, shapes = node.op.geometry, [shape_of(Tracer(x)) for x in node.inputs]
        if isinstance(geometry, Join):
            choice = next(c for c in geometry.choices(index, shapes, node.attrs) if all(map(self._holds, c.tests)))
            return self.element(node.inputs[choice.operand], choice.at)
        elements, positions = geometry.sources(index, shapes, node.attrs)
        if not elements:
            return self._held_in(node.dtype, positions[0])
        if node.op.traits.reduces:
            return self._held_in(node.dtype, self._reduced(node, elements[0][1], shapes[0]))
        if node.op.lower is None:  # it moves an element of its last operand
            position, at = elements[-1]
            at = tuple(self.element(node.inputs[0], elements[0][1]) if i == TAKEN else i for i in at)
            return self.element(node.inputs[position], at)
        if node.op.name not in self._functions:
            raise NoFormula.of(f"the values of {node.label}")
        operands = [self.element(node.inputs[position], at) for position, at in elements]
        value = self._functions[node.op.name](*operands)
        held = self._held_in(node.dtype, value)
        if held != value and dtypes.is_integer(node.dtype) and dtypes.is_float(node.inputs[0].dtype):
            low, high = dtypes.integer_range(node.dtype)  # a float saturates, where an integer wraps
            return self._functions["clip"](value, low, high)
        return held

    def _reduced(self, node: Node, at: Index, shape: symbolic.Shape) -> Size:
        combine = node.attrs["combine"]
        if at != (REDUCED,) or combine not in self._functions or not isinstance(shape[0], int):
            raise NoFormula.of(f"the values of {node.label}")
        values = [self.element(node.inputs[0], (i,)) for i in range(shape[0])]
        return functools.reduce(self._functions[combine], values) if values else int(combine == "multiply")

    def _of_constant(self, array: dtypes.Array, index: Index) -> Size:
        """Along an axis whose index is a symbol, it must go in equal steps."""
        array = array[*(i if isinstance(i, int) else slice(None) for i in index), ...]
        if not array.size:
            return 0
        value: Size = int(array.flat[0])
        for axis, i in enumerate(i for i in index if not isinstance(i, int)):
            if len(steps := np.unique(np.diff(array.astype(np.int64), axis=axis))) > 1:
                raise NoFormula.of("indexes that go in equal steps")
            value += i * int(steps.sum())
        return value


def _is_whole(constant: Any) -> bool:
    values = np.asarray(constant, np.float64)
    return bool(np.all(np.isfinite(values) & (values == np.trunc(values))))
