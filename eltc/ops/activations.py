"""Piecewise activations, which are exact. Their parameters are operands, and may be arrays."""

from __future__ import annotations

from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.graph.op import Traits
from eltc.graph.tracing import as_tracer
from eltc.ops.arithmetic import maximum, minimum
from eltc.ops.define import composite, elementwise
from eltc.ops.rules import FLOATING, common
from eltc.ops.ternary import where
from eltc.scalar.values import Value, greater

FAMILY = "activation"


@elementwise(FAMILY, common(), reference=np.asarray, widened=False, traits=Traits(ufunc_names=("positive",)))
def identity(x: Value) -> Value:
    """x."""
    return x


@elementwise(
    FAMILY,
    common(dtypes.NUMBERS),
    reference=lambda x: np.maximum(x, np.zeros((), x.dtype)),
    traits=Traits(any_zero_sign=True),
)
def relu(x: Value) -> Value:
    """max(x, 0). NaN stays NaN."""
    return greater(0, x)


@composite(FAMILY, common())
def prelu(x: Any, slope: Any, *, dtype: Any = None) -> Any:
    """slope · x where x < 0, and x elsewhere."""
    x, slope = identity(x, dtype=dtype), identity(slope, dtype=dtype)
    return where(x < 0, slope * x, x)


@composite(FAMILY, common())
def leaky_relu(x: Any, alpha: Any = 0.01, *, dtype: Any = None) -> Any:
    """alpha · x where x < 0, and x elsewhere."""
    return prelu(x, alpha, dtype=dtype)


def _floating(dtype: Any, *operands: Any) -> list[Any]:
    """The operands in their common float type."""
    if dtype is None:
        operands = tuple(map(identity, operands))
        dtype = FLOATING.resolve([as_tracer(x).node.operand_type for x in operands], {}).result
    return [identity(operand, dtype=dtype) for operand in operands]


@composite(FAMILY, FLOATING)
def hardsigmoid(x: Any, *, scale: Any = 1 / 6, shift: Any = 0.5, dtype: Any = None) -> Any:
    """clip(x · scale + shift, 0, 1)."""
    x, scale, shift = _floating(dtype, x, scale, shift)
    return minimum(relu(x * scale + shift), 1)


@composite(FAMILY, FLOATING)
def hardswish(x: Any, *, shift: Any = 3, scale: Any = 1 / 6, dtype: Any = None) -> Any:
    """max(min(x, shift) + shift, 0) · scale · x."""
    x, shift, scale = _floating(dtype, x, shift, scale)
    return maximum(minimum(x, shift) + shift, 0) * scale * x
