"""Compares compiled results with the NumPy reference.

A fixed tolerance would be wrong for most functions: `exp(x) - 1` loses every digit, and a quantized `gelu`
moves by a whole code. So each inexact op is moved by its own error bound in the reference, and an element may
be off by as much as those moves change it. With no inexact op, that is by nothing.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import Array, DType
from eltc.graph import reference
from eltc.graph.nodes import Graph, Node
from eltc.runtime.device import Device

_FLUSHED = (dtypes.BF16, dtypes.F32, dtypes.F64)
_FAST_ULP = 3
_MAX_GROUPS = 32  # of ops that move together, which bounds the number of evaluations
_finfo: Any = ml_dtypes.finfo


class Expectation:
    """What a graph must give for these arguments, on a kind of device."""

    def __init__(self, graph: Graph, arguments: Sequence[Any], *, fast: bool, device: Device):
        flushed = self._flushed = () if device.keeps_subnormals else _FLUSHED
        self._results = reference.evaluate(graph, arguments)
        bounds = _bounds(graph, fast, device.elementary_error_factor)
        self.exact = not bounds
        self._signed_zeros = self.exact and not any(
            node.op is not None and node.op.traits.any_zero_sign for node in graph.nodes
        )
        self._tolerances = [np.zeros(result.shape) for result in self._results]
        mixes_elements = any(node.op and (node.op.traits.reduces or node.op.traits.only_moves) for node in graph.nodes)
        for start in range(min(len(bounds), _MAX_GROUPS)):
            group = [*bounds.items()][start::_MAX_GROUPS]
            # Elements that all move alike may cancel, as in a softmax. So they also move each in its own direction.
            moved = [
                reference.evaluate(_moved(graph, {x: sign * ulp for x, ulp in group}, flushed, scattered), arguments)
                for sign in (1, -1)
                for scattered in (False, True)[: 1 + mixes_elements]
            ]
            for tolerance, result, *others in zip(self._tolerances, self._results, *moved):
                tolerance += np.max([_distance(other, result, flushed) for other in others], axis=0)

    def mismatch(self, results: Sequence[Array]) -> str | None:
        """The first way in which `results` are wrong."""
        for i, (got, expected, tolerance) in enumerate(zip(results, self._results, self._tolerances)):
            if (got.dtype, got.shape) != (expected.dtype, expected.shape):
                return f"result {i} is {got.dtype} {got.shape}, expected {expected.dtype} {expected.shape}"
            wrong = _distance(got, expected, self._flushed) > tolerance
            if self._signed_zeros and dtypes.is_float(got.dtype):
                wide, wanted = got.astype(np.float64), expected.astype(np.float64)
                wrong |= (wide == wanted) & (np.signbit(wide) != np.signbit(wanted))
            if wrong.any():
                at = tuple(np.argwhere(wrong)[0].tolist())
                allowed = f" +/- {tolerance[at]:.3g}" if tolerance[at] else ""
                return (
                    f"result {i} differs in {wrong.sum()} of {wrong.size} elements; "
                    f"at {list(at)} it is {got[at].item()}, expected {expected[at].item()}{allowed}"
                )
        return None


def _bounds(graph: Graph, fast: bool, error_factor: int) -> dict[Node, float]:
    """The error in ULP that each inexact node may add. One more allows for the reference's own rounding."""
    bounds: dict[Node, float] = {}
    affected: set[Node] = set()
    for node in graph.nodes:
        inherits = not affected.isdisjoint(node.inputs)
        if node.op is not None and node.dtype in dtypes.FLOATS:
            if node.op.ulp:
                bounds[node] = node.op.ulp * error_factor + 1
            elif node.op.traits.reduces and (fast or inherits):  # its terms may all be off in one direction
                bounds[node] = max(bounds.values(), default=1)
            elif node.op.traits.rounds == "result" and (fast or inherits):
                bounds[node] = _FAST_ULP if fast else 1
        elif fast and node.op is not None and node.op.traits.rounds == "operand":
            bounds[node] = _FAST_ULP
        if inherits or node in bounds:
            affected.add(node)
    return bounds


def _moved(graph: Graph, ulps: Mapping[Node, float], flushed: Sequence[DType], scattered: bool) -> Graph:
    """A copy of `graph` whose reference is off by so many ULP at each of these nodes."""
    copies: dict[Node, Node] = {node: node for node in graph.arguments}
    for node in graph.nodes:
        if node.op is None:
            copies[node] = node
            continue
        op = node.op
        if node in ulps:
            step = functools.partial(_stepped, ulp=ulps[node], flushed=flushed, scattered=scattered)
            op = dataclasses.replace(op, reference=_off_by(node, step))
        copies[node] = dataclasses.replace(node, op=op, inputs=tuple(copies[x] for x in node.inputs))
    return dataclasses.replace(
        graph, nodes=tuple(copies[x] for x in graph.nodes), results=tuple(copies[x] for x in graph.results)
    )


def _off_by(node: Node, step: Callable[[Array], Array]) -> Callable[..., Any]:
    assert node.op is not None and node.op.reference is not None
    exact = node.op.reference
    if node.op.traits.rounds == "operand":  # such as a quotient, before it becomes a code
        return lambda x, *rest, **attrs: exact(step(x), *rest, **attrs)
    return lambda *operands, **attrs: step(np.asarray(exact(*operands, **attrs)).astype(node.dtype))


def _stepped(x: Array, ulp: float, flushed: Sequence[DType], scattered: bool) -> Array:
    info, wide = _finfo(x.dtype), x.astype(np.float64)
    smallest = float(info.smallest_normal if x.dtype in flushed else info.smallest_subnormal)
    spacing = np.where(wide == 0, 0, np.ldexp(float(info.eps), np.frexp(wide)[1] - 1))
    signs = np.random.default_rng(0).choice([-1, 1], x.shape) if scattered else 1
    return np.asarray(wide + signs * ulp * np.maximum(spacing, smallest)).astype(x.dtype)


def _distance(a: Array, b: Array, flushed: Sequence[DType]) -> Array:
    """|a - b|: 0 between NaNs and between subnormals that flush, and infinite from NaN to a number."""
    if not dtypes.is_float(a.dtype):
        # float64 cannot tell all 64-bit integers apart.
        return np.asarray(np.maximum(np.abs(a.astype(np.float64) - b.astype(np.float64)), a != b))
    x, y = a.astype(np.float64), b.astype(np.float64)
    tiny = float(_finfo(a.dtype).smallest_normal) if a.dtype in flushed else 0
    same = (x == y) | (np.isnan(x) & np.isnan(y)) | ((np.abs(x) < tiny) & (np.abs(y) < tiny))
    with np.errstate(all="ignore"):
        difference = np.abs(x - y)
    return np.where(same, 0, np.where(np.isnan(difference), np.inf, difference))
