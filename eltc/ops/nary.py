"""Ops of any number of inputs, which broadcast together and fold left to right."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from eltc.base import dtypes, limits
from eltc.base.errors import ArgumentError, DTypeError
from eltc.graph import tracing
from eltc.ops.activations import identity
from eltc.ops.arithmetic import add, maximum, minimum, multiply
from eltc.ops.define import OpFunction, composite
from eltc.ops.rules import common, like, promote

FAMILY = "n-ary"


def _fold(op: OpFunction, inputs: Sequence[Any], dtype: Any = None) -> Any:
    if not 1 <= len(inputs) <= limits.MAX_NARY_INPUTS:
        raise ArgumentError(f"{tracing.state.label}: got {len(inputs)} inputs; accepted: 1 to {limits.MAX_NARY_INPUTS}")
    return reduce(partial(op, dtype=dtype), inputs) if len(inputs) > 1 else identity(inputs[0], dtype=dtype)


@composite(FAMILY, like(np.add))
def add_n(*inputs: Any, dtype: Any = None) -> Any:
    """The sum of the inputs."""
    return _fold(add, inputs, dtype)


@composite(FAMILY, like(np.multiply))
def prod_n(*inputs: Any, dtype: Any = None) -> Any:
    """The product of the inputs."""
    return _fold(multiply, inputs, dtype)


@composite(FAMILY, like(np.maximum))
def max_n(*inputs: Any, dtype: Any = None) -> Any:
    """The largest input, or NaN if any is NaN."""
    return _fold(maximum, inputs, dtype)


@composite(FAMILY, like(np.minimum))
def min_n(*inputs: Any, dtype: Any = None) -> Any:
    """The smallest input, or NaN if any is NaN."""
    return _fold(minimum, inputs, dtype)


@composite(FAMILY, common(dtypes.NUMBERS))
def mean_n(*inputs: Any, dtype: Any = None) -> Any:
    """The sum divided by the count. On integers it keeps the type, does not overflow, and truncates."""
    _fold(add, inputs, dtype)  # for its checks
    operand_types = [tracing.as_tracer(value).node.operand_type for value in inputs]
    result = promote(operand_types, {} if dtype is None else {"dtype": dtype})
    if result == dtypes.BOOL:
        raise DTypeError(f"mean_n: every input is bool; accepted: {dtypes.names(dtypes.NUMBERS)}")
    count = len(inputs)
    inputs = tuple(identity(value, dtype=result) for value in inputs)
    if dtypes.is_float(result):
        return _fold(add, inputs) / count
    if result.itemsize < 4:
        total = _fold(add, [value.astype(dtypes.I32) for value in inputs])
        return tracing.apply("trunc_divide", total, count).astype(result)
    # No wider type holds the sum everywhere, so quotients and remainders are summed apart.
    rest = _fold(add, [value % count for value in inputs])
    floor = _fold(add, [value // count for value in inputs]) + rest // count
    return floor + ((floor < 0) & (rest % count != 0)).astype(result)
