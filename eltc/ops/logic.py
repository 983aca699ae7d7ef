"""Logic and bit ops."""

from __future__ import annotations

import numpy as np

from eltc.graph.op import Traits
from eltc.ops.define import bool_as_int, elementwise
from eltc.ops.rules import LOGICAL, like
from eltc.scalar import integers
from eltc.scalar.values import Value

FAMILY = "logic"


@elementwise(FAMILY, LOGICAL, reference=np.logical_and)
def logical_and(x1: Value, x2: Value) -> Value:
    """Whether both operands are non-zero."""
    return x1 & x2


@elementwise(FAMILY, LOGICAL, reference=np.logical_or)
def logical_or(x1: Value, x2: Value) -> Value:
    """Whether either operand is non-zero."""
    return x1 | x2


@elementwise(FAMILY, LOGICAL, reference=np.logical_xor)
def logical_xor(x1: Value, x2: Value) -> Value:
    """Whether exactly one operand is non-zero."""
    return x1 ^ x2


@elementwise(FAMILY, LOGICAL, reference=np.logical_not)
def logical_not(x: Value) -> Value:
    """Whether x is zero."""
    return ~x


@elementwise(FAMILY, like(np.bitwise_and), reference=np.bitwise_and)
def bitwise_and(x1: Value, x2: Value) -> Value:
    """x1 & x2."""
    return x1 & x2


@elementwise(FAMILY, like(np.bitwise_or), reference=np.bitwise_or)
def bitwise_or(x1: Value, x2: Value) -> Value:
    """x1 | x2."""
    return x1 | x2


@elementwise(FAMILY, like(np.bitwise_xor), reference=np.bitwise_xor)
def bitwise_xor(x1: Value, x2: Value) -> Value:
    """x1 ^ x2."""
    return x1 ^ x2


@elementwise(FAMILY, like(np.invert), reference=np.invert)
def invert(x: Value) -> Value:
    """~x."""
    return ~x


@elementwise(FAMILY, like(np.left_shift), reference=np.left_shift, traits=Traits(on_python_bool=bool_as_int))
def left_shift(x1: Value, x2: Value) -> Value:
    """x1 << x2. A count that is negative, or the width or more, gives 0."""
    return integers.shift(x1, x2, left=True)


@elementwise(FAMILY, like(np.right_shift), reference=np.right_shift)
def right_shift(x1: Value, x2: Value) -> Value:
    """x1 >> x2. A count that is negative, or the width or more, gives 0, or -1 for a negative x1."""
    return integers.shift(x1, x2, left=False)
