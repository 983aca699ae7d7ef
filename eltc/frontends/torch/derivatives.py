"""The derivative of each op. Where there is none at a point, as for `abs` at 0, the value is PyTorch's.

A rule gets `g`, the gradient of the op's result `y`, and the op's operands and options. It gives a gradient for each
operand, or None. `differentiation` sums it over the axes along which the operand was broadcast.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from eltc.base import dtypes
from eltc.base.errors import TraceError
from eltc.graph.lengths import length_of
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.ops import OPS
from eltc.ops.indexing import along, with_slices
from eltc.ops.layout import axis_order
from eltc.ops.quantization import code_range
from eltc.ops.shapes import broadcast_to, reshaped
from eltc.ops.summation import over_axes

op = SimpleNamespace(**{name: each.function for name, each in OPS.items()})
where = op.where
_LN2, _LN10, _ROOT_PI = math.log(2), math.log(10), math.sqrt(math.pi)
_MAX_GATHER_COST = 1024  # comparisons for each element of the larger of a table and the result

# Ops whose derivative is zero wherever they have one, or that read only the shapes of their operands.
CONSTANT = frozenset(
    {"sign", "floor", "ceil", "trunc", "rint", "floor_divide", "trunc_divide", "euclidean_divide", "spacing"}
    | {"count", "position"}
)


def zeros_like(x: Any, dtype: Any) -> Tracer:
    return broadcast_to(as_tracer(dtype.type(0)), shape_of(x))


def _with_axes(x: Any, axes: Sequence[int]) -> Any:
    """The result of a reduction, with its reduced axes back at length 1."""
    return op.index(x, (*[slice(None)] * axes[0], *[None] * len(axes), ...))


def _larger(g: Any, a: Any, b: Any) -> Any:
    return where(a == b, g / 2, where(a < b, 0, g))


def _either(first: Any, g: Any) -> Any:
    return where(first, g, 0), where(first, 0, g)


def _normal_density(x: Any) -> Any:
    return op.exp(x * x * -0.5) * (1 / math.sqrt(2 * math.pi))


def _power(g: Any, y: Any, x: Any, p: Any) -> Any:
    known = p.node.constant if p.node.weak else None  # as a Python number, p - 1 stays a constant
    lower = x if known == 2 else op.power(x, (p if known is None else known) - 1.0)
    return where(p == 0, 0, g * (p * lower)), where((x == 0) & (p >= 0), 0, g * (y * op.log(x)))


def _clip(g: Any, y: Any, x: Any, low: Any, high: Any) -> Any:
    is_low, is_high = (x < low) & (low <= high), (x > high) | (low > high)
    return where((low <= x) & (x <= high), g, 0), where(is_low, g, 0), where(is_high, g, 0)


def _mish(g: Any, y: Any, x: Any, threshold: Any) -> Any:
    """The derivative of mish.

    With e = exp(x) and n = e·(e + 2), tanh(softplus(x)) is n / (n + 2), which is 1 from x = 20 on.
    """
    bounded = op.clip(x, None, 20)
    e = op.exp(bounded)
    n = e * (e + 2)
    r = 1 / (n + 2)
    return where(x > threshold, g, g * r * (n + 4 * bounded * (e * r) * (e + 1))), None


def _gelu(g: Any, y: Any, x: Any, approximate: str) -> Any:
    if approximate == "none":
        return g * (op.erfc(x * -math.sqrt(0.5)) * 0.5 + x * _normal_density(x))
    factor, cubic = math.sqrt(8 / math.pi), 0.044715
    gate = op.sigmoid(x * factor * (1 + cubic * x * x))
    return g * gate * (1 + (1 - gate) * x * factor * (1 + 3 * cubic * x * x))


def _reduce(g: Any, y: Any, x: Any, combine: str, axes: Sequence[int]) -> Any:
    def over_the_axes(values: Any, how: str = "add") -> Any:
        return _with_axes(op.reduce(values.astype(g.dtype), how, axes), axes)

    g = _with_axes(g, axes)
    if combine == "add":
        return g
    if combine == "multiply":  # the product of all others, also where one is zero
        nonzero = where(x == 0, 1, x)
        return where(over_the_axes(x == 0) == (x == 0), g * over_the_axes(nonzero, combine) / nonzero, 0)
    is_extreme = (x == _with_axes(y, axes)) | (x != x)
    return where(is_extreme, g / over_the_axes(is_extreme), 0)  # ties share it


def _permuted_back(g: Any, y: Any, x: Any, **attrs: Any) -> Any:
    return op.transpose(g, [*map(axis_order(attrs).index, range(x.ndim))])


def _assign(g: Any, y: Any, x: Any, value: Any, key: Any) -> Any:
    written = op.index(g, with_slices(key))
    leading = [None] * (value.ndim - written.ndim)  # as in NumPy, the value may have more axes, of length 1
    return op.assign(g, g.dtype.type(0), with_slices(key)), op.index(written, (*leading, ...))


def _concatenate(g: Any, y: Any, *parts: Any, axis: int) -> Any:
    edges = map(length_of, itertools.accumulate((shape_of(part)[axis] for part in parts), initial=0))
    return tuple(op.index(g, along(axis, slice(*each))) for each in itertools.pairwise(edges))


def _windows(g: Any, y: Any, x: Any, axis: int, width: int) -> Any:
    count = length_of(shape_of(y)[axis])
    places = [along(axis, slice(i, i + count)) for i in range(width)]
    parts = (op.assign(zeros_like(x, g.dtype), op.index(g, (..., i)), key) for i, key in enumerate(places))
    return functools.reduce(operator.add, parts, zeros_like(x, g.dtype))


def _gather(g: Any, y: Any, indexes: Any, table: Any, axis: int, aligned: bool) -> Any:
    """A kernel cannot scatter, so each entry of the table sums over all indexes that equal its own."""
    shape = shape_of(table)
    if not aligned:
        count = math.prod(shape_of(indexes))
        g = reshaped(g, (*shape[:axis], count, *shape[axis + 1 :]))
        indexes = reshaped(indexes, [count if each == axis else 1 for each in range(table.ndim)])
    lengths = shape[axis], shape_of(indexes)[axis]
    if all(isinstance(n, int) and n > _MAX_GATHER_COST for n in lengths):
        raise TraceError(
            f"{y.node.label} has no derivative for {lengths[1]} indexes into {lengths[0]} entries; "
            f"one of the two may be at most {_MAX_GATHER_COST}"
        )
    entry = op.index(op.position(table, [axis], dtypes.I32), along(axis + 1, None))
    taken, g = (op.index(each, along(axis, None)) for each in (indexes, g))
    return None, over_axes(where(taken == entry, g, 0), "add", [axis + 1])


def _quantize(g: Any, y: Any, x: Any, scale: Any, zero_point: Any, **options: Any) -> Any:
    """Rounding passes the gradient straight through, and saturation stops it."""
    precision = y.node.typing.operands[0]
    x, divisor, (low, high) = x.astype(precision), scale.astype(precision), code_range(y.dtype)
    ratio = x * op.reciprocal(divisor) if options.get("reciprocal") else x / divisor
    code = ratio.astype(dtypes.F64)
    if not dtypes.is_float(y.dtype):
        code = op.trunc(code + op.copysign(0.5, code)) if options.get("rounding") == "away" else op.rint(code)
    code = code + zero_point.astype(dtypes.F64)
    is_inside = (low <= code) & (code <= high)
    return where(is_inside, g / scale, 0), where(is_inside, -g * ratio / scale, 0), where(is_inside, g, 0)


def _dequantize(g: Any, y: Any, q: Any, scale: Any, zero_point: Any) -> Any:
    # In float64 the product is exact, so that the rule of `quantize` gets the gradient's own bits back.
    by_code = g.astype(dtypes.F64) * scale
    return by_code, g * (q.astype(g.dtype) - zero_point.astype(g.dtype)), -by_code


RULES: dict[str, Callable[..., Any]] = {
    # Arithmetic
    "identity": lambda g, y, x: g,
    "astype": lambda g, y, x, saturate=False: g,
    "negative": lambda g, y, x: -g,
    "abs": lambda g, y, x: g * op.sign(x),
    "fabs": lambda g, y, x: g * op.sign(x),
    "square": lambda g, y, x: g * (x + x),
    "reciprocal": lambda g, y, x: -g * y * y,
    "sqrt": lambda g, y, x: g / (y + y),
    "cbrt": lambda g, y, x: g / (3 * y * y),
    "radians": lambda g, y, x: op.radians(g),
    "degrees": lambda g, y, x: op.degrees(g),
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "multiply": lambda g, y, a, b: (g * b, g * a),
    "divide": lambda g, y, a, b: (g / b, -g * y / b),
    "fma": lambda g, y, a, b, c: (g * b, g * a, g),
    "remainder": lambda g, y, a, b: (g, -g * op.floor_divide(a, b)),
    "fmod": lambda g, y, a, b: (g, -g * op.rint((a - y) / b)),
    "power": _power,
    "copysign": lambda g, y, a, b: (g * op.sign(a) * op.sign(y), None),
    "ldexp": lambda g, y, x, n: (op.ldexp(g, n), None),
    "fraction_of": lambda g, y, x: op.ldexp(g, -op.exponent_of(x)),
    "nextafter": lambda g, y, a, b: (g, None),
    # Choices
    "where": lambda g, y, condition, a, b: (None, *_either(condition, g)),
    "maximum": lambda g, y, a, b: (_larger(g, a, b), _larger(g, b, a)),
    "minimum": lambda g, y, a, b: (_larger(g, b, a), _larger(g, a, b)),
    "fmax": lambda g, y, a, b: _either((a >= b) | (b != b), g),
    "fmin": lambda g, y, a, b: _either((a <= b) | (b != b), g),
    "heaviside": lambda g, y, x, at_zero: (None, where(x == 0, g, 0)),
    "clip": _clip,
    # Elementary functions
    "exp": lambda g, y, x: g * y,
    "exp2": lambda g, y, x: g * y * _LN2,
    "expm1": lambda g, y, x: g * op.exp(x),
    "log": lambda g, y, x: g / x,
    "log2": lambda g, y, x: g / (x * _LN2),
    "log10": lambda g, y, x: g / (x * _LN10),
    "log1p": lambda g, y, x: g / (x + 1),
    "logaddexp": lambda g, y, a, b: (g * op.sigmoid(a - b), g * op.sigmoid(b - a)),
    "logaddexp2": lambda g, y, a, b: (g * op.sigmoid((a - b) * _LN2), g * op.sigmoid((b - a) * _LN2)),
    "logit": lambda g, y, p: g / (p * (1 - p)),
    "xlogy": lambda g, y, a, b: (op.xlogy(g, b), where(a == 0, 0, g * a / b)),
    "xlog1py": lambda g, y, a, b: (op.xlog1py(g, b), where(a == 0, 0, g * a / (b + 1))),
    "sin": lambda g, y, x: g * op.cos(x),
    "cos": lambda g, y, x: -g * op.sin(x),
    "tan": lambda g, y, x: g * (1 + y * y),
    "arcsin": lambda g, y, x: g / op.sqrt((1 - x) * (1 + x)),
    "arccos": lambda g, y, x: -g / op.sqrt((1 - x) * (1 + x)),
    "arctan": lambda g, y, x: g / (1 + x * x),
    "arctan2": lambda g, y, a, b: (g * b / (a * a + b * b), -g * a / (a * a + b * b)),
    "hypot": lambda g, y, a, b: (g * a / y, g * b / y),
    "sinh": lambda g, y, x: g * op.cosh(x),
    "cosh": lambda g, y, x: g * op.sinh(x),
    "tanh": lambda g, y, x: g * (1 - y * y),
    "arcsinh": lambda g, y, x: g / op.hypot(x, 1),
    "arccosh": lambda g, y, x: g / (op.sqrt(x - 1) * op.sqrt(x + 1)),
    "arctanh": lambda g, y, x: g / ((1 - x) * (1 + x)),
    "erf": lambda g, y, x: g * op.exp(-x * x) * (2 / _ROOT_PI),
    "erfc": lambda g, y, x: g * op.exp(-x * x) * (-2 / _ROOT_PI),
    "ndtr": lambda g, y, x: g * _normal_density(x),
    # Activations
    "relu": lambda g, y, x: where(x <= 0, 0, g),
    "elu": lambda g, y, x, a: (where(x > 0, g, g * a * op.exp(op.clip(x, None, 0))), g * op.elu(op.clip(x, None, 0))),
    "sigmoid": lambda g, y, x: g * y * (1 - y),
    "softplus": lambda g, y, x: g * op.sigmoid(x),
    "mish": _mish,
    "gelu": _gelu,
    # Broadcasts, reductions, shapes and joins
    "broadcast": lambda g, y, x, shape: g,
    "broadcast_like": lambda g, y, x, like: (g, None),
    "reduce": _reduce,
    "reshape": lambda g, y, x, shape: reshaped(g, shape_of(x)),
    "transpose": _permuted_back,
    "relayout": _permuted_back,
    "index": lambda g, y, x, key: op.assign(zeros_like(x, g.dtype), g, with_slices(key)),
    "assign": _assign,
    "concatenate": _concatenate,
    "windows": _windows,
    "gather": _gather,
    # Quantization, with scales that broadcast
    "quantize": _quantize,
    "dequantize": _dequantize,
}


def _flat_at_zero(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a rule give 0 at 0.

    The root in a norm has an infinite slope there, which would make NaN of the gradient.
    """

    def flat(g: Any, y: Any, x: Any, *others: Any) -> Any:
        found = rule(g, y, x, *others)
        return (where(x == 0, 0, found[0]), *found[1:]) if others else where(x == 0, 0, found)

    return flat


# Where PyTorch takes another side of a function's kink than its ops would. By the function's name, and the op's.
RULES_INSIDE: dict[tuple[str, str], Callable[..., Any]] = {
    ("prelu", "where"): lambda g, y, is_negative, scaled, x: (None, *_either(~(x > 0), g)),
    ("leaky_relu", "where"): lambda g, y, is_negative, scaled, x: (None, *_either(~(x > 0), g)),
    ("hardsigmoid", "minimum"): lambda g, y, x, top: _either(x < top, g),
    ("hardswish", "minimum"): lambda g, y, x, top: _either(x < top, g),
    ("hardswish", "maximum"): lambda g, y, x, bottom: _either(x > bottom, g),
    **{
        (function, root): _flat_at_zero(RULES[root])
        for function in ("std", "nanstd", "linalg.norm", "linalg.vector_norm")
        for root in ("sqrt", "power")
    },
}
