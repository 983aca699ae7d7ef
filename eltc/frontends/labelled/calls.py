"""Calls a kernel on arrays whose labels have been taken off, with a function that is traced as if they had not."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eltc.api.function import ChecksShapes, KernelFunction
from eltc.api.kernel import Kernel
from eltc.base.errors import warn
from eltc.base.foreign import WRAPPERS, Wrapper
from eltc.base.traversal import post_order
from eltc.frontends.derived import Keywords, derived_kernel, leaves, parameter_names, unflattened
from eltc.frontends.labelled.axes import Axis, Labels
from eltc.frontends.labelled.scope import Described, Scope
from eltc.frontends.labelled.tracer import Labelled, plain
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.ops.ternary import where


class Results(NamedTuple):
    arrays: Sequence[Any]
    labels: Sequence[Labels]
    rebuild: Callable[[Sequence[Any]], Any]  # gives what the function returned, around one value for each array


@dataclasses.dataclass(frozen=True, eq=False)
class _Findings:
    """What a trace found. The derived function returns it as the key of a dict, so that it stays with its branch."""

    labels: Sequence[Labels]
    rebuild: Callable[[Sequence[Any]], Any]
    warnings: Sequence[str]
    possible_warnings: Sequence[str]  # a further result has a bit for each


def is_eltcs_own(function: KernelFunction) -> bool:
    """Whether it is an op, an expression or a model, which calls no method of its arguments."""
    return str(getattr(function.function, "__module__", "")).startswith("eltc.")


def call(
    kernel: Kernel,
    method: str,
    keywords: Keywords,
    values: Sequence[Any],
    options: dict[str, Any],
    kind: type[Labelled],
    described: Described,
) -> Results | str:
    """Text comes from the methods that give it."""
    if isinstance(function := kernel._function.function, ChecksShapes):
        for name, x in zip(parameter_names(kernel, keywords), values):
            function.check_shape(name, np.shape(x))
    if has_out := (out := options.get("out")) is not None:
        options = options | {"out": (*out, None) if isinstance(out, tuple | list) else (out, None)}
    derived = derived_kernel(kernel, keywords, _traced, (kernel._function, keywords, kind, described, has_out))
    if isinstance(returned := getattr(derived, method)(*values, **options), str):
        return returned
    ((findings, arrays),) = returned.items()
    bits = int(np.asarray(arrays[-1])) if findings.possible_warnings else 0
    for message in (*findings.warnings, *(each for i, each in enumerate(findings.possible_warnings) if bits >> i & 1)):
        warn(f"{kernel.__name__}: {message}")
    return Results(arrays[: len(findings.labels)], findings.labels, findings.rebuild)


def _traced(
    _: Any,
    values: Sequence[Any],
    function: KernelFunction,
    keywords: Keywords,
    kind: type[Labelled],
    described: Described,
    has_out: bool,
) -> Any:
    scope, operands = Scope(described), list(values)
    for i, (x, names) in enumerate(zip(values, described.dimensions)):
        if names is not None and isinstance(x, Tracer):
            scope.axes[x.node] = tuple(
                Axis(name, range(length), i if (i, name) in described.realigned else None)  # type: ignore[arg-type]
                for name, length in zip(names, shape_of(x))
            )
            operands[i] = kind(x.cell, scope)
    returned = _inline(function, *unflattened(keywords, operands))
    arrays, rebuild = leaves(returned)
    if not arrays and not function.inplace:
        return returned  # which is refused
    results = [as_tracer(x) if function.inplace else kind.as_result(as_tracer(x), scope) for x in arrays]
    labels = [_labels_of(x, scope, getattr(given, "is_librarys", False)) for x, given in zip(results, arrays)]
    ends = [x.node for x in (*results, *values) if isinstance(x, Tracer)]
    kind.compare_graph(scope, post_order(ends, lambda node: node.inputs))

    certain = [message for message, holds in scope.warnings.items() if holds is None]
    possible = {message: holds for message, holds in scope.warnings.items() if holds is not None}
    if possible or has_out:
        bits = [where(holds, np.int64(1 << i), np.int64(0)) for i, holds in enumerate(possible.values())]
        results.append(functools.reduce(operator.or_, bits, as_tracer(np.int64(0))))
    return {_Findings(labels, rebuild, certain, [*possible]): results}


def _labels_of(x: Tracer, scope: Scope, is_librarys: bool) -> Labels:
    """An ndarray's elements would not have taken their coordinates along."""
    return tuple(axis if is_librarys or not axis else axis._replace(places=None) for axis in scope.axes[x.node])


def _inline(function: KernelFunction, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    operands = [x for x in (*args, *kwargs.values()) if isinstance(x, Labelled)]
    if operands and is_eltcs_own(function):
        is_librarys = any(x.is_librarys for x in operands)
        return operands[0].call(lambda *a, **k: function.inline(a, k), args, kwargs, is_librarys=is_librarys)
    by_node = {x.node: x for x in operands}

    def relabel(x: Any) -> Any:
        return by_node[x.node].with_cell(x.cell) if isinstance(x, Tracer) and x.node in by_node else x

    return function.inline([*map(plain, args)], {name: plain(x) for name, x in kwargs.items()}, relabel)


def _call_inside_a_kernel(kernel: Kernel, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return _inline(kernel._function, args, kwargs)


WRAPPERS.append(Wrapper(lambda x: isinstance(x, Labelled), _call_inside_a_kernel, is_traced=True))
