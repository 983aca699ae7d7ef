"""The three ways to define an op. Each enters one record in the table and returns the public kernel."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from eltc import tracing
from eltc.geometry import Geometry
from eltc.graph import OPS, Op, Rule
from eltc.kernel import Kernel
from eltc.scalar.casts import widen
from eltc.scalar.values import Value

Decorator = Callable[[Callable[..., Any]], Kernel]
# Parameters that choose the code, so that they are never run-time values.
_STATIC = (
    "axes",
    "axis",
    "block_size",
    "count",
    "container",
    "dtype",
    "key",
    "precision",
    "saturate",
    "reciprocal",
    "source",
    "destination",
    "approximate",
)


def operation(
    family: str,
    rule: Rule,
    *,
    lower: Callable[..., Value] | None = None,
    reference: Callable[..., Any] | None = None,
    ulp: float = 0,
    geometry: Geometry | None = None,
) -> Decorator:
    """Defines an op by its public function, which checks the arguments and calls `tracing.apply`."""

    def define(function: Callable[..., Any]) -> Kernel:
        name = function.__name__
        OPS[name] = Op(name, family, function, rule, lower, reference, ulp, geometry or Geometry())
        return Kernel(function, static=[p for p in inspect.signature(function).parameters if p in _STATIC])

    return define


def composite(family: str, rule: Rule) -> Decorator:
    """Defines an op as a function of other ops. `rule` only documents the types that those accept."""

    def define(function: Callable[..., Any]) -> Kernel:
        return operation(family, rule)(tracing.labelled(function.__name__)(function))

    return define


def elementwise(
    family: str, rule: Rule, *, reference: Callable[..., Any], ulp: float = 0, widened: bool = True
) -> Decorator:
    """Defines an op by its lowering, whose name, parameters and docstring the public function takes.

    Every parameter is an operand. The lowering gets float16 and bfloat16 as float32 unless `widened` is
    false, and its result is rounded to the op's type.
    """

    def define(lowering: Callable[..., Value]) -> Kernel:
        own = inspect.signature(lowering).parameters.values()
        dtype_option = inspect.Parameter("dtype", inspect.Parameter.KEYWORD_ONLY, default=None)
        signature = inspect.Signature([*(p.replace(annotation=p.empty) for p in own), dtype_option])

        @functools.wraps(lowering)
        def function(*args: Any, **kwargs: Any) -> tracing.Tracer:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            *operands, dtype = bound.arguments.values()
            return tracing.apply(lowering.__name__, *operands, dtype=dtype)

        function.__signature__ = signature  # type: ignore[attr-defined]
        return operation(
            family,
            rule,
            lower=lambda *operands, dtype=None: lowering(*(map(widen, operands) if widened else operands)),
            reference=lambda *operands, dtype=None: reference(*operands),
            ulp=ulp,
        )(function)

    return define
