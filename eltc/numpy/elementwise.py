"""Elementwise functions that are not ufuncs. Each has NumPy's own order of roundings."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import ml_dtypes
import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ArgumentError, TraceError
from eltc.graph.tracing import FUNCTIONS, Tracer, as_tracer
from eltc.numpy.creation import as_element, full_like
from eltc.numpy.refusals import refuse
from eltc.numpy.registry import array_method, filling_out, function_and_method, numpy_function, register, writable
from eltc.numpy.ufunc_calls import store
from eltc.ops import elementary, ternary, unary
from eltc.ops.gathering import searchsorted
from eltc.ops.rules import promote
from eltc.ops.shapes import broadcast_like

_MAX_LISTED = 256  # values that np.isin compares with
_BESSEL_SERIES_UP_TO = 20


@numpy_function
def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    if x is None and y is None:
        return FUNCTIONS["nonzero"](condition)
    if x is None or y is None:
        raise ArgumentError("where: either both or neither of x and y should be given")
    result = ternary.where(condition, x, y)
    return result if result.ndim else FUNCTIONS["array"](result)  # it is never a scalar


@numpy_function
def clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
    dtype: Any = None,
    where: Any = True,
    casting: str = "same_kind",
) -> Any:
    clipped = ternary.clip(a, min if a_min is None else a_min, max if a_max is None else a_max, dtype=dtype)
    return store(clipped, out, where, casting)


@array_method("clip")
def _clip(
    a: Any,
    min: Any = None,
    max: Any = None,
    out: Any = None,
    *,
    dtype: Any = None,
    where: Any = True,
    casting: str = "same_kind",
) -> Any:
    return clip(a, min, max, out, dtype=dtype, where=where, casting=casting)


@function_and_method
def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    factor = 10.0 ** abs(decimals := operator.index(decimals))
    if dtypes.is_integer(a.dtype):
        rounded = a.copy() if decimals >= 0 else (unary.rint(a / factor) * factor).astype(a.dtype)
    elif decimals:
        rounded = unary.rint(a * factor) / factor if decimals > 0 else unary.rint(a / factor) * factor
    else:
        rounded = unary.rint(a)
    return store(rounded, out, True, "same_kind")


register(round, "around")
register(lambda x, out=None: store(unary.trunc(x), out, True, "same_kind"), "fix")
register(lambda val: val, "real")
register(lambda a, tol=100: a, "real_if_close")
register(lambda val: full_like(val, 0), "imag")
register(lambda z, deg=False: elementary.arctan2(0, z) * (180 / math.pi if deg else 1), "angle")
register(lambda x: full_like(x, True, bool), "isreal")
register(lambda x: full_like(x, False, bool), "iscomplex")
register(lambda x: True, "isrealobj")
register(lambda x: False, "iscomplexobj")
register(lambda x, out=None: store(unary.isinf(x) & (x > 0), out, True, "same_kind"), "isposinf")
register(lambda x, out=None: store(unary.isinf(x) & (x < 0), out, True, "same_kind"), "isneginf")
register(lambda x, dtype, *, copy=True: x.astype(dtype, copy=copy), "astype")
register(lambda from_, to, casting="safe": np.can_cast(from_.dtype, to, casting), "can_cast")
array_method("conj")(lambda a: a)
array_method("conjugate")(lambda a: a)
array_method("to_device")(lambda a, device: a if device == "cpu" else refuse(".to_device", "to_device"))


@numpy_function
def result_type(*arrays_and_dtypes: Any) -> Any:
    plain = (x.node.operand_type if isinstance(x, Tracer) else x for x in arrays_and_dtypes)
    return np.result_type(*(y() if y is not x and isinstance(y, type) else y for x, y in zip(arrays_and_dtypes, plain)))


@numpy_function
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ArgumentError("select: list of cases must be same length as list of conditions, and not empty")
    dtype = promote([as_tracer(x).node.operand_type for x in (*choicelist, default)], {})
    result = as_element(default, dtype)
    for condition, choice in reversed([*zip(condlist, choicelist)]):
        result = ternary.where(condition, as_element(choice, dtype), result)
    return result


@numpy_function
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    """Each function gets all of x. Where conditions overlap, the last counts."""
    conditions = list(condlist) if isinstance(condlist, list | tuple) else [condlist]
    if len(funclist) - len(conditions) not in (0, 1):
        raise ArgumentError("piecewise: give a function for each condition, and at most one more")
    pieces = [as_element(each(x, *args, **kw) if callable(each) else each, x.dtype) for each in funclist]
    default = pieces.pop() if len(pieces) > len(conditions) else full_like(x, 0)
    return broadcast_like(select(conditions[::-1], pieces[::-1], default), x)


@filling_out(method=True)
def choose(a: Any, choices: Any, out: Any = None, mode: str = "raise") -> Any:
    """An index out of range is clamped, as for a table."""
    *first, last = map(as_tracer, choices)
    a = a % (len(first) + 1) if mode == "wrap" else a
    return select([a <= i for i in range(len(first))] + [a == a], [*first, last], last)


@numpy_function
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not dtypes.is_float(x.dtype):
        return x.copy() if copy else x
    largest = ml_dtypes.finfo(x.dtype).max
    fills = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    result = select([x != x, x == math.inf, x == -math.inf], [as_element(fill, x.dtype) for fill in fills], x)
    return store(result, None if copy or not x.cell.is_array else x, True, "no")


@numpy_function
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = as_tracer(a), as_tracer(b)
    b = b if dtypes.is_float(b.dtype) else b * 1.0
    close = (abs(a - b) <= atol + rtol * abs(b)) & unary.isfinite(b) | (a == b)
    return close | (a != a) & (b != b) if equal_nan else close


register(lambda a, b, rtol=1e-5, atol=1e-8, equal_nan=False: isclose(a, b, rtol, atol, equal_nan).all(), "allclose")


@numpy_function
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = as_tracer(a1), as_tracer(a2)
    return a.shape == b.shape and ((a == b) | (a != a) & (b != b) if equal_nan else a == b).all()


@numpy_function
def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: Any = None
) -> Any:
    listed = as_tracer(test_elements).ravel()
    if listed.size > _MAX_LISTED:
        raise TraceError(f"np.isin compares with up to {_MAX_LISTED} values; for more, use np.searchsorted")
    return (as_tracer(element)[..., None] == listed).any(-1) ^ bool(invert)


@numpy_function
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = as_tracer(x), as_tracer(bins)
    rising, falling = (searchsorted(each, x, right=not right).astype(dtypes.I64) for each in (bins, bins[::-1]))
    return ternary.where(bins[0] <= bins[-1], rising, len(bins) - falling)


@numpy_function
def polyval(p: Any, x: Any) -> Any:
    x = as_tracer(x)
    return functools.reduce(lambda y, coefficient: y * x + coefficient, as_tracer(p), full_like(x, 0))


@numpy_function
def sinc(x: Any) -> Any:
    """sin(πx) / (πx), with the error of `sin`."""
    angle = math.pi * x
    angle = ternary.where(angle, angle, ml_dtypes.finfo(angle.dtype).eps)
    return elementary.sin(angle) / angle


@numpy_function
def i0(x: Any) -> Any:
    """Within 32 ULP."""
    result = x.dtype if dtypes.is_float(x.dtype) else dtypes.F64
    x = abs(x.astype(np.promote_types(result, dtypes.F32)))
    quarter_square, series, asymptotic = x * x / 4, 1.0, 1.0
    for k in range(48 if x.dtype == dtypes.F64 else 30, 0, -1):
        series = 1 + series * quarter_square * (1 / k**2)
    for k in range(24 if x.dtype == dtypes.F64 else 8, 0, -1):
        asymptotic = 1 + asymptotic * (1 / x) * ((2 * k - 1) ** 2 / (8 * k))
    large = elementary.exp(x) * asymptotic / unary.sqrt(2 * math.pi * x)
    return ternary.where(x <= _BESSEL_SERIES_UP_TO, series, large).astype(result)


@numpy_function
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    source, dst = as_tracer(src), writable(dst)
    store(as_element(source, dst.dtype) if source.node.weak else source, dst, where, casting)


@numpy_function
def putmask(dst: Any, /, mask: Any, values: Any) -> None:
    a, source = writable(dst), as_tracer(values)
    if source.ndim and source.shape != a.shape:
        raise TraceError("np.putmask: inside a kernel it takes one value, or as many as the array has; use np.where")
    copyto(a, source, "unsafe", as_tracer(mask).astype(bool).reshape(a.shape))


array_method("fill")(lambda a, value: copyto(a, value, "unsafe"))
