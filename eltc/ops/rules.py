"""Type rules. Promotion is NumPy's, and is asked of NumPy wherever it has the op."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, DType, OperandType
from eltc.base.weak import Fit
from eltc.graph.geometry import Attrs
from eltc.graph.op import Rule, Typing


def strong(operand: OperandType) -> DType:
    """The type that a Python number has when nothing else decides."""
    return dtypes.I64 if operand is int else dtypes.F64 if operand is float else np.dtype(operand)


def _require(types: Sequence[OperandType], accepted: Sequence[DType]) -> None:
    if any(strong(operand) not in accepted for operand in types):
        raise TypeError


def promote(types: Sequence[OperandType], attrs: Attrs) -> DType:
    """The common type of the operands, or the one asked for with `dtype=`."""
    _require(types, dtypes.ARITHMETIC)
    if "dtype" in attrs:
        asked = dtypes.canonical(attrs["dtype"])
        _require([asked], dtypes.ARITHMETIC)
        for operand in types:  # raises unless the cast is of the same kind
            np.add.resolve_dtypes((operand, asked, None), signature=(None, None, asked))
        return asked
    arrays = [operand for operand in types if not isinstance(operand, type)]
    numbers = [operand() for operand in types if isinstance(operand, type)]
    if dtypes.BF16 not in arrays:
        return np.result_type(*arrays, *numbers)
    return reduce(lambda a, b: np.add.resolve_dtypes((a, b, None))[2], types, dtypes.BF16)


def like(ufunc: np.ufunc, accepts: tuple[DType, ...] = dtypes.ARITHMETIC) -> Rule:
    """The loop that NumPy picks for `ufunc`, if it computes in one of `accepts`."""

    def resolve(types: Sequence[OperandType], attrs: Attrs) -> Typing:
        _require(types, dtypes.ARITHMETIC)
        asked = dtypes.canonical(attrs["dtype"]) if "dtype" in attrs else None
        if asked in (None, BOOL) and all(isinstance(operand, type) for operand in types):
            types = [promote(types, {})] * len(types)
        *operands, result = ufunc.resolve_dtypes((*types, None), signature=(*[None] * len(types), asked))
        _require([*operands, result], (*accepts, BOOL) if result == BOOL != operands[0] else accepts)
        return Typing(tuple(map(dtypes.canonical, operands)), dtypes.canonical(result))

    def takes(dtype: DType) -> bool:
        try:
            resolve([dtype] * ufunc.nin, {})
        except TypeError:
            return False
        return True

    return Rule(tuple(filter(takes, dtypes.ARITHMETIC)), resolve)


def comparison(ufunc: np.ufunc) -> Rule:
    """The rule of a comparison. Unlike in `like`, an integer array compares with a Python int of any size."""
    base = like(ufunc)

    def resolve(types: Sequence[OperandType], attrs: Attrs) -> Typing:
        typing = base.resolve(types, attrs)
        if not any(operand in dtypes.INTEGERS for operand in types if not isinstance(operand, type)):
            return typing
        return typing._replace(fits=tuple(Fit.NEAREST if operand is int else Fit.EXACT for operand in types))

    return Rule(base.accepts, resolve)


def common(accepts: tuple[DType, ...] = dtypes.ARITHMETIC) -> Rule:
    """The operands and the result all have the operands' common type."""

    def resolve(types: Sequence[OperandType], attrs: Attrs) -> Typing:
        dtype = promote(types, attrs)
        _require([dtype], accepts)
        return Typing((dtype,) * len(types), dtype)

    return Rule(accepts, resolve)


def _floating(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    dtype = promote(types, attrs)
    if "dtype" not in attrs:
        dtype = np.sqrt.resolve_dtypes((dtype, None))[1]
    _require([dtype], dtypes.FLOATS)
    return Typing((dtype,) * len(types), dtype)


def _logical(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    _require(types, dtypes.ARITHMETIC)
    _require([dtypes.canonical(attrs.get("dtype", BOOL))], [BOOL])
    return Typing((BOOL,) * len(types), BOOL)


# The common type, made a float as NumPy's float functions make it: int8 gives float16, int32 float64.
FLOATING = Rule(dtypes.ARITHMETIC, _floating)
LOGICAL = Rule(dtypes.ARITHMETIC, _logical)
# For ops that only move elements.
UNCHANGED = Rule(dtypes.ALL, lambda types, attrs: Typing((strong(types[0]),), strong(types[0])))
