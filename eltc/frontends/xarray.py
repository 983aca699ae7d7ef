"""Kernels on xarray's arrays, which are aligned and broadcast by dimension name, as for xarray's own operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray

from eltc.api.call import Call
from eltc.api.kernel import Kernel
from eltc.base.errors import ArgumentError, ShapeError
from eltc.frontends.recognition import has_named_dimensions


class _SeveralResults(Exception):
    """apply_ufunc must know their number beforehand, and tracing needs the arrays that it has broadcast."""


def call_by_name(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    given: dict[Any, Any] = {**dict(enumerate(args)), **kwargs}
    named = [key for key, value in given.items() if has_named_dimensions(value)]
    if "out" in named and "out" in kernel._function.call_options:
        raise ArgumentError(f"{kernel.__name__}: out= takes no {type(given['out']).__name__}; pass its .data")
    rearranged = _rearranged({key: given[key] for key in named})

    def apply(count: int | None) -> Any:
        def function(*arrays: Any) -> Any:
            plain = given | dict(zip(named, arrays))
            positional, keywords = [plain[i] for i in range(len(args))], {name: plain[name] for name in kwargs}
            if count is None:
                call = kernel._traced(positional, dict(keywords))
                _check_axes(call, [array for array, key in zip(arrays, named) if key in rearranged])
                if call.graph.returns_tuple:
                    raise _SeveralResults(len(call.graph.results))
            results = kernel(*positional, **keywords)
            _check_shapes(kernel, arrays, [results] if count is None else results)
            return results[0] if count == 1 else results

        return xarray.apply_ufunc(
            function,
            *(given[key] for key in named),
            output_core_dims=[()] * (count or 1),
            join=(join := xarray.get_options()["arithmetic_join"]),
            dataset_join=join,
            dataset_fill_value=np.nan,
            dask="allowed",
        )

    try:
        return apply(None)
    except _SeveralResults as several:
        (count,) = several.args
    return apply(count) if count > 1 else (apply(count),)


def _rearranged(arrays: dict[Any, Any]) -> set[Any]:
    """The keys of those whose axes apply_ufunc will transpose, or put new axes after."""
    variables = {key: [*getattr(x, "data_vars", {None: x}).values()] for key, x in arrays.items()}
    order = [*dict.fromkeys(name for each in variables.values() for x in each for name in x.dims)]
    return {key for key, each in variables.items() if any([*x.dims] != order[len(order) - x.ndim :] for x in each)}


def _check_axes(call: Call, rearranged: Sequence[Any]) -> None:
    """The function would find other axes of these arrays at the numbers that it names."""
    arguments = zip(call.graph.arguments, call.operands)
    origins = {node: node.label for node, x in arguments if any(x is each for each in rearranged)}
    for node in call.graph.nodes:
        arrays = [x for x in node.inputs if x.ndim]
        if node.ndim and arrays and all(x in origins for x in arrays):
            origins[node] = origin = origins[arrays[0]]
            if not node.attrs.keys().isdisjoint(("axis", "axes", "key")):
                raise ShapeError(
                    f"{call.name}: {node.label} counts the axes of {origin}, which are rearranged to match the other "
                    f"arguments' dimensions; give {origin} those dimensions in the same order, or pass its .data"
                )


def _check_shapes(kernel: Kernel, arrays: Any, results: Any) -> None:
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    if wrong := [result.shape for result in results if result.shape != shape]:
        raise ShapeError(
            f"{kernel.__name__}: a result has shape {wrong[0]}, for which the dimensions of {shape} have no names; "
            'pass .data, or use xarray.apply_ufunc with input_core_dims and dask="allowed"'
        )
