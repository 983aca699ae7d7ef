"""Kernels on xarray's arrays, which are aligned and broadcast by dimension name, as for xarray's own operators."""

from __future__ import annotations

from typing import Any

import numpy as np
import xarray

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

    def apply(count: int | None) -> Any:
        def function(*arrays: Any) -> Any:
            plain = given | dict(zip(named, arrays))
            positional, keywords = [plain[i] for i in range(len(args))], {name: plain[name] for name in kwargs}
            if count is None and (graph := kernel._traced(positional, dict(keywords)).graph).returns_tuple:
                raise _SeveralResults(len(graph.results))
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


def _check_shapes(kernel: Kernel, arrays: Any, results: Any) -> None:
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    if wrong := [result.shape for result in results if result.shape != shape]:
        raise ShapeError(
            f"{kernel.__name__}: a result has shape {wrong[0]}, for which the dimensions of {shape} have no names; "
            'pass .data, or use xarray.apply_ufunc with input_core_dims and dask="allowed"'
        )
