"""Ops that only the compiler's passes write: the parts of a fixed-point formula, and the keys of a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import F32, I16, I32, I64, Array, DType
from eltc.graph.op import Rule, Traits, Typing
from eltc.graph.tracing import apply
from eltc.ops.define import Decorator, operation
from eltc.scalar import machine, values
from eltc.scalar.values import Value, bitcast, convert

FAMILY = "formula"
FROM_BITS = "from_bits"
FACTOR_BITS = 17  # after the point, in `fixed_product`


def _internal(result: DType | None, lower: Callable[..., Value], reference: Callable[..., Any]) -> Decorator:
    """Defines an op that only passes use.

    Its operands keep their types. Without `result`, it has the type that is asked for, or its first operand's.
    """

    def resolve(types: Any, attrs: Any) -> Typing:
        return Typing(tuple(types), np.dtype(attrs.get("dtype", types[0])) if result is None else result)

    return operation(FAMILY, Rule((), resolve), lower=lower, reference=reference, traits=Traits(public=False))


def weighted_sum_of(a: Array, b: Array, a_weight: Any, b_weight: Any, addend: Any) -> Any:
    return a.astype(I32) * a_weight + b.astype(I32) * b_weight + addend


@_internal(I32, machine.weighted_sum, weighted_sum_of)
def weighted_sum(*operands: Any) -> Any:
    """The op for the primitive `machine.weighted_sum`."""
    return apply("weighted_sum", *operands)


def scaled_product_of(a: Array, b: Array, a_zero: Any, b_zero: Any, factor: Any) -> Any:
    product = (a.astype(I32) - a_zero) * (b.astype(I32) - b_zero)
    return (product.astype(F32) * np.asarray(factor, I32).view(F32)).astype(I32)


def _lower_scaled_product(a: Value, b: Value, a_zero: Value, b_zero: Value, factor: Value) -> Value:
    product = machine.centred_product(a, b, convert(a_zero, I16), convert(b_zero, I16))
    return convert(convert(product, F32) * bitcast(factor, F32), I32)


@_internal(I32, _lower_scaled_product, scaled_product_of)
def scaled_product(*operands: Any) -> Any:
    """(a - a_zero)·(b - b_zero)·factor, truncated. `factor` is the bits of a float32, and the result must fit."""
    return apply("scaled_product", *operands)


def fixed_product_of(a: Array, b: Array, a_zero: Any, b_zero: Any, factor: Any) -> Any:
    return ((a.astype(I64) - a_zero) * (b.astype(I64) - b_zero) * factor >> FACTOR_BITS).astype(I32)


def _lower_fixed_product(a: Value, b: Value, a_zero: Value, b_zero: Value, factor: Value) -> Value:
    lift = (31 - FACTOR_BITS) // 2  # all that int16 has room for
    a, b = ((convert(x, I16) << lift) - (convert(zero, I16) << lift) for x, zero in ((a, a_zero), (b, b_zero)))
    return machine.high_product(convert(a, I32) * convert(b, I32), factor)


@_internal(I32, _lower_fixed_product, fixed_product_of)
def fixed_product(*operands: Any) -> Any:
    """(a - a_zero)·(b - b_zero)·factor, rounded down. `factor` is in fixed point, and a difference at most ±255."""
    return apply("fixed_product", *operands)


@_internal(None, values.speculate, lambda fast, doubt, careful: np.where(doubt, careful, fast))
def speculate(fast: Any, doubt: Any, careful: Any) -> Any:
    """The op for the primitive `values.speculate`."""
    return apply("speculate", fast, doubt, careful)


@_internal(None, lambda x, dtype: bitcast(x, dtypes.canonical(dtype)), lambda x, dtype: x.view(dtype))
def from_bits(x: Any, dtype: Any) -> Any:
    """The value of another one-byte type that has these bits."""
    return apply(FROM_BITS, x, dtype=dtype)
