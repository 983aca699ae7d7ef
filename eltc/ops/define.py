"""The three ways to define an op. Each enters one record in the table and returns the op's function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from eltc.graph import tracing
from eltc.graph.geometry import Geometry
from eltc.graph.op import OPS, Op, Rule, Traits
from eltc.scalar.casts import widen
from eltc.scalar.values import Value

OpFunction = Callable[..., Any]  # works only while a kernel is traced
Decorator = Callable[[Callable[..., Any]], OpFunction]
_NO_TRAITS = Traits()


def bool_as_int(x: tracing.Tracer) -> tracing.Tracer:
    """Makes a Python bool 0 or 1. In Python's arithmetic a bool is an int, where NumPy keeps it a bool."""
    return tracing.apply("where", x, 1, 0)


def operation(
    family: str,
    rule: Rule,
    *,
    lower: Callable[..., Value] | None = None,
    reference: Callable[..., Any] | None = None,
    ulp: float = 0,
    geometry: Geometry | None = None,
    traits: Traits = _NO_TRAITS,
) -> Decorator:
    """Defines an op by its public function, which checks the arguments and calls `tracing.apply`."""

    def define(function: Callable[..., Any]) -> OpFunction:
        name = function.__name__
        OPS[name] = Op(name, family, function, rule, lower, reference, ulp, geometry or Geometry(), traits)
        return function

    return define


def composite(family: str, rule: Rule) -> Decorator:
    """Defines an op as a function of other ops. `rule` only documents the types that those accept."""

    def define(function: Callable[..., Any]) -> OpFunction:
        @functools.wraps(function)
        def with_a_new_result(*args: Any, **kwargs: Any) -> Any:
            with tracing.labelled(function.__name__):
                result = function(*args, **kwargs)
            is_an_operand = any(result is each for each in (*args, *kwargs.values()))  # as in a sum over no axes
            return tracing.Tracer(result.node) if is_an_operand else result

        return operation(family, rule)(with_a_new_result)

    return define


def elementwise(
    family: str,
    rule: Rule,
    *,
    reference: Callable[..., Any],
    ulp: float = 0,
    widened: bool = True,
    traits: Traits = _NO_TRAITS,
) -> Decorator:
    """Defines an op by its lowering, whose name, parameters and docstring the public function takes.

    Every parameter is an operand. The lowering gets float16 and bfloat16 as float32 unless `widened` is
    false, and its result is rounded to the op's type.
    """

    def define(lowering: Callable[..., Value]) -> OpFunction:
        own = inspect.signature(lowering).parameters.values()
        dtype_option = inspect.Parameter("dtype", inspect.Parameter.KEYWORD_ONLY, default=None)
        signature = inspect.Signature([*(p.replace(annotation=p.empty) for p in own), dtype_option])

        @functools.wraps(lowering)
        def function(*args: Any, **kwargs: Any) -> tracing.Tracer:
            if len(args) != len(own) or kwargs:
                bound = signature.bind(*args, **kwargs)
                bound.apply_defaults()
                args, kwargs = bound.args, bound.kwargs
            return tracing.apply(lowering.__name__, *args, **kwargs)

        function.__signature__ = signature  # type: ignore[attr-defined]
        return operation(
            family,
            rule,
            lower=lambda *operands, dtype=None: lowering(*(map(widen, operands) if widened else operands)),
            reference=lambda *operands, dtype=None: reference(*operands),
            ulp=ulp,
            traits=traits,
        )(function)

    return define
