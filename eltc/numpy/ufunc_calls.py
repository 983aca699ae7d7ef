"""A call of a ufunc, with `out=`, `where=` and its methods."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import DTypeError, TraceError
from eltc.graph.op import OPS
from eltc.graph.tracing import FUNCTIONS, Tracer, as_tracer, labelled
from eltc.numpy import special
from eltc.numpy.known import on_known_values
from eltc.numpy.refusals import refuse
from eltc.numpy.registry import writable
from eltc.ops import arithmetic, ufuncs, unary
from eltc.ops.activations import identity
from eltc.ops.indexing import assign
from eltc.ops.rules import FLOATING
from eltc.ops.ternary import where

_REDUCTIONS = {
    **{"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"},
    **{"logical_or": "any", "logical_and": "all", "fmax": "nanmax", "fmin": "nanmin"},
}
_PRODUCTS = ("matmul", "matvec", "vecdot", "vecmat")


def _modf(x: Any) -> tuple[Any, Any]:
    x = as_tracer(x)
    whole = unary.trunc(x, dtype=FLOATING.resolve([x.node.operand_type], {}).result)
    return arithmetic.copysign(where(unary.isinf(whole), whole.dtype.type(0), x - whole), whole), whole


def _conjugate(x: Any, dtype: Any = None) -> Any:
    return identity(x, dtype=dtypes.I8 if dtype is None and as_tracer(x).dtype == dtypes.BOOL else dtype)


def _float_power(x1: Any, x2: Any, dtype: Any = None) -> Any:
    return arithmetic.power(as_tracer(x1).astype(dtypes.F64), as_tracer(x2).astype(dtypes.F64))


# Those that are not one op.
COMPOSED: dict[str, Callable[..., Any]] = {
    "conjugate": _conjugate,
    "divmod": lambda x1, x2, **options: (
        arithmetic.floor_divide(x1, x2, **options),
        arithmetic.remainder(x1, x2, **options),
    ),
    "float_power": _float_power,
    "frexp": lambda x: (ufuncs.fraction_of(x), ufuncs.exponent_of(x)),
    "modf": _modf,
    **special.UFUNCS,
}


@functools.cache
def op_name(ufunc_name: str) -> str:
    return next((op.name for op in OPS.values() if ufunc_name in op.traits.ufunc_names), ufunc_name)


def call(ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
    name, is_numpys = op_name(ufunc.__name__), getattr(np, ufunc.__name__, None) is ufunc
    if method == "reduce" and name in _REDUCTIONS:
        options = {"axis": 0, **{key: x[0] if key == "out" else x for key, x in options.items()}}
        return FUNCTIONS[_REDUCTIONS[name]](*operands, **options)
    if method == "outer":
        operands = as_tracer(operands[0])[..., *[None] * np.ndim(operands[1])], operands[1]
    elif method != "__call__":
        return _on_constants(ufunc, method, operands, options, f"np.{ufunc.__name__}.{method}", method)
    if name in _PRODUCTS:
        return FUNCTIONS[name](*operands, **{key: x[0] if key == "out" else x for key, x in options.items()})
    if name not in OPS and name not in COMPOSED:
        shown = f"np.{name}" if is_numpys else f"the ufunc {name}"
        return _on_constants(ufunc, "__call__", operands, options, shown, name)
    outs, mask = options.pop("out", [None] * ufunc.nout), options.pop("where", True)
    casting = options.pop("casting", "same_kind")
    if unknown := sorted(set(options) - {"dtype", "order", "subok"}):
        raise TraceError(f"{name}: {unknown[0]}= does not work inside a kernel; it takes out=, where= and dtype=")
    if casting in ("no", "equiv", "safe"):  # raises NumPy's error for an operand that it would not convert
        types = [as_tracer(x).node.operand_type for x in operands] + [None] * ufunc.nout
        ufunc.resolve_dtypes(
            tuple(types), signature=(*[None] * (ufunc.nargs - 1), options.get("dtype")), casting=casting
        )
    if (dtype := options.get("dtype")) is not None and casting == "unsafe":
        operands = tuple(as_tracer(x).astype(dtype) for x in operands)
    if dtype is None and not is_numpys:  # SciPy's has its own types
        with contextlib.suppress(TypeError):  # the op then says which types it takes
            dtype = ufunc.resolve_dtypes((*(as_tracer(x).node.operand_type for x in operands), None))[-1]
    with labelled(name):
        returned = (COMPOSED.get(name) or OPS[name].function)(*operands, **{"dtype": dtype} if dtype else {})
        results = [store(x, out, mask, casting) for x, out in zip(returned if ufunc.nout > 1 else [returned], outs)]
    if options.get("order") in ("C", "F"):
        results = [
            x._in_order(options["order"], copy=True) if out is None and x.ndim else x for x, out in zip(results, outs)
        ]
    return tuple(results) if ufunc.nout > 1 else results[0]


def _on_constants(ufunc: np.ufunc, method: str, operands: Any, options: Any, shown: str, name: str) -> Any:
    if method == "at" or "out" in options:  # which write
        refuse(shown, name)
    return on_known_values(getattr(ufunc, method), operands, options, lambda: refuse(shown, name))


def store(result: Tracer, out: Any, mask: Any, casting: Any) -> Any:
    """Writes `result` into `out` where `mask` holds. Without `out`, where NumPy leaves any value, that is 0."""
    if out is None:
        return result if mask is True else where(mask, result, result.dtype.type(0))
    out = writable(out)
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise DTypeError(f"cannot cast the result from {result.dtype} to {out.dtype} with casting rule {casting!r}")
    result = result if result.dtype == out.dtype and not result.node.weak else result.astype(out.dtype)
    out.cell.write(assign(out, result if mask is True else where(mask, result, out), ...).node)
    return out
