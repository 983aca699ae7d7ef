"""A call on xarray's arrays: aligns them, runs the kernel on their data, and labels its results."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray

from eltc.api.kernel import Kernel
from eltc.base.errors import ArgumentError, ShapeError
from eltc.frontends.derived import Keywords, flattened, split_options
from eltc.frontends.labelled import calls
from eltc.frontends.labelled.axes import Labels
from eltc.frontends.labelled.calls import Results
from eltc.frontends.labelled.scope import Described
from eltc.frontends.labelled.xarray_tracer import DataArrayTracer
from eltc.frontends.recognition import has_named_dimensions, is_lazy


def call_by_name(kernel: Kernel, method: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    kwargs, options = split_options(kernel, kwargs)
    if has_named_dimensions(out := options.get("out")):
        raise ArgumentError(f"{kernel.__name__}: out= takes no {type(out).__name__}; pass its .data")
    keywords, given = flattened(args, kwargs)
    values, realigned = _aligned(given)
    if realigned and kernel._function.inplace:
        raise ArgumentError(f"{kernel.__name__}: it works in place, but the coordinates differ; align them first")
    whole = _template(values)
    parts = {name: _template(_variable(values, name)) for name in whole} if isinstance(whole, xarray.Dataset) else None
    found = {}
    for name, template in ({None: whole} if parts is None else parts).items():
        operands = values if parts is None else _variable(values, name)
        elsewhere = frozenset(whole.dims) - {*template.dims}
        found[name] = _call(kernel, method, keywords, operands, options, template, (realigned, elsewhere))
    if texts := [each for each in found.values() if isinstance(each, str)]:
        return "\n".join(texts)
    results: Any = found
    if parts is None:
        return results[None].rebuild(results[None].arrays)
    first = next(iter(results.values()), Results([None], [], lambda datasets: datasets[0]))
    columns = ({name: each.arrays[i] for name, each in results.items()} for i in range(len(first.arrays)))
    return first.rebuild([_dataset(variables, whole) for variables in columns])


def _aligned(given: Sequence[Any]) -> tuple[list[Any], frozenset[tuple[int, Hashable]]]:
    """The values after xarray's join, and the positions and dimensions of those that it changed."""
    indexed = {i: x for i, x in enumerate(given) if isinstance(x, xarray.DataArray | xarray.Dataset)}
    if len(indexed) < 2:
        return list(given), frozenset()
    joined = dict(zip(indexed, xarray.align(*indexed.values(), join=_join(), copy=False)))
    changed = frozenset(
        (i, name)
        for i, x in indexed.items()
        for name, index in x.xindexes.items()
        if name in x.dims and not index.equals(joined[i].xindexes[name])
    )
    return [joined.get(i, x) for i, x in enumerate(given)], changed


def _join() -> Any:
    return xarray.get_options()["arithmetic_join"]


def _template(values: Sequence[Any]) -> Any:
    """An array or a Dataset that takes no memory, with the labels that an elementwise result would have."""
    return xarray.apply_ufunc(
        lambda *arrays: np.broadcast_to(False, np.broadcast_shapes(*map(np.shape, arrays))),
        *filter(has_named_dimensions, values),
        join=_join(),
        dataset_join=_join(),
        dataset_fill_value=np.nan,
        dask="allowed",
    )


def _variable(values: Sequence[Any], name: Hashable) -> list[Any]:
    return [x.data_vars.get(name, np.nan) if isinstance(x, xarray.Dataset) else x for x in values]


def _call(
    kernel: Kernel,
    method: str,
    keywords: Keywords,
    values: Sequence[Any],
    options: dict[str, Any],
    template: Any,
    changes: tuple[Any, Any],
) -> Results | str:
    data = [x.data if has_named_dimensions(x) else x for x in values]
    dimensions = tuple(x.dims if has_named_dimensions(x) else None for x in values)
    indexed = frozenset(getattr(template, "xindexes", ()))
    described = Described(dimensions, indexed, *changes, any(map(is_lazy, data)))
    results = calls.call(kernel, method, keywords, data, options, DataArrayTracer, described)
    if isinstance(results, str):
        return results
    arrays = [_labelled(kernel.__name__, *each, template) for each in zip(results.arrays, results.labels)]
    return results._replace(arrays=arrays)


def _labelled(name: str, array: Any, labels: Labels, template: Any) -> Any:
    """An axis without a name takes a remaining one, if the result has all the dimensions."""
    remaining = [each for each in template.dims if all(not axis or axis.name != each for axis in labels)]
    unnamed = [length for axis, length in zip(labels, array.shape) if not axis]
    fits = len(unnamed) == len(remaining) and all(n in (1, template.sizes[d]) for n, d in zip(unnamed, remaining))
    if unnamed and not fits:
        raise ShapeError(
            f"{name}: a result has shape {array.shape}, for which the dimensions of {template.shape} have no names; "
            'pass .data, or use xarray.apply_ufunc with input_core_dims and dask="allowed"'
        )
    dims = [axis.name if axis else remaining.pop(0) for axis in labels]
    if isinstance(template, xarray.Variable):
        return xarray.Variable(dims, array, template.attrs)
    kept = {}  # for each dimension that has coordinates, which of them
    for dim, axis, length in zip(dims, labels, array.shape):
        places = range(template.sizes[dim]) if not axis or axis.places is None else axis.places
        if len(places) == length:
            kept[dim] = (
                slice(places.start, places.stop if places.stop >= 0 else None, places.step) if places else slice(0)
            )
    coordinates = template.coords.to_dataset().drop_dims({*template.dims} - {*kept}, errors="ignore")
    coordinates = coordinates.isel(kept, missing_dims="ignore")
    coordinates = coordinates.transpose(*dims, missing_dims="ignore").coords
    return xarray.DataArray(array, coordinates, dims, template.name, template.attrs)


def _dataset(variables: dict[Any, Any], template: Any) -> Any:
    """A Dataset of these variables, like the template.

    It keeps the coordinates of the dimensions that no variable had.
    """
    had = {dim for x in template.data_vars.values() for dim in x.dims}
    others = template.coords.to_dataset().drop_dims(had, errors="ignore").coords
    return xarray.Dataset(variables, attrs=template.attrs).assign_coords(others)
