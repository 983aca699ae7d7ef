"""Finds the products that a compiler could fuse into a sum, which would skip their rounding."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eltc.base.dtypes import F32, F64
from eltc.scalar.rewriting import all_values
from eltc.scalar.values import Value

# A shuffle does not: LLVM moves it to the operands of a product with a splat.
_HIDE_A_PRODUCT = ("lt", "le", "eq", "ne", "fma")


def is_product(x: Value) -> bool:
    """Whether `x` is a float product that must be rounded."""
    return x.primitive == "mul" and x.dtype in (F32, F64) and x.rounding != "estimate"


def is_half_product(x: Value) -> bool:
    """Whether `x` is the float16 product of two float16 values, which float16 arithmetic gives too."""
    return x.primitive == "to_half" and is_product(x.args[0]) and all(map(_is_half, x.args[0].args))


def _is_half(x: Value) -> bool:
    with np.errstate(over="ignore"):
        return x.primitive == "from_half" or (x.primitive == "const" and float(np.float16(x.literal)) == x.literal)


def exposed_products(roots: Sequence[Value], *, roots_are_added: bool, native_halves: bool) -> set[Value]:
    """The products that can reach a sum. With `native_halves`, a float16 product stands for its float32 one."""

    def must_round(x: Value) -> bool:
        return is_product(x) or (native_halves and is_half_product(x))

    exposed = set(roots if roots_are_added else ())
    for x in reversed(all_values(roots)):
        if not must_round(x) and (_takes_in_a_product(x) or (x in exposed and not _hides_a_product(x))):
            exposed.update(x.args)
    return set(filter(must_round, exposed))


def _takes_in_a_product(x: Value) -> bool:
    """A sum does, as does what LLVM makes a sum of. Before a narrowing, it would narrow the product's operands."""
    if x.primitive == "fma":
        return any(factor.literal in (1, -1) for factor in x.args[:2])
    if x.primitive == "convert":
        return (x.args[0].dtype, x.dtype) == (F64, F32)
    return x.primitive in ("to_half", "loop") or (x.primitive in ("add", "sub") and x.dtype in (F32, F64))


def _hides_a_product(x: Value) -> bool:
    return x.primitive in _HIDE_A_PRODUCT or (x.primitive == "convert" and x.dtype not in (F32, F64))
