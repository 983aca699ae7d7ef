"""The primitives, as an expression graph that is built with Python's operators.

Each primitive is about one machine instruction, and is undefined where that is: an integer division by
zero, a shift by the width or more, a float that `convert` cannot fit. A result that is undefined may be
discarded by `select`, except that of an integer division, which can trap.

Arithmetic takes bool, the integers, float32 and float64. Operands have the same type; a Python number takes
the other operand's. Integers wrap. Floats round to nearest after every step, and nothing is reassociated
or fused. On a GPU, subnormals may read and round as zero. The other types can only be selected, reinterpreted, and
converted with `casts.cast`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, DType

Operand: TypeAlias = "Value | int | float"
# An "estimate" may be fused or inexact. `fast=True` makes one of a "relaxable" value, which is otherwise exact.
Rounding: TypeAlias = Literal["exact", "relaxable", "estimate"]
_loop_variables = itertools.count()  # each has its own number, so that two never look alike


def _operator(primitive: str, *, swap: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        operands = _unify(other, self) if swap else _unify(self, other)
        return Value(primitive, operands, BOOL if primitive in ("lt", "le") else self.dtype)

    return method


class Value:
    """One step of a scalar program. `==` is identity: compare values with `equal` and `not_equal`.

    `immediate` is a constant's bits, the number of a read, a binding or a result, or how many values a branch or a
    loop gives. An input has a `name`. `items` are the bits of a table's entries, or the lanes that a shuffle takes.
    """

    __slots__ = ("args", "dtype", "immediate", "items", "name", "primitive", "rounding")
    __array_ufunc__ = None

    def __init__(
        self,
        primitive: str,
        args: tuple[Value, ...],
        dtype: DType,
        immediate: int = 0,
        *,
        name: str = "",
        rounding: Rounding = "exact",
        items: tuple[int, ...] = (),
    ):
        self.primitive, self.args, self.dtype = primitive, args, dtype
        self.immediate, self.name, self.rounding, self.items = immediate, name, rounding, items

    def with_args(self, args: tuple[Value, ...]) -> Value:
        primitive, dtype, immediate = self.primitive, self.dtype, self.immediate
        return Value(primitive, args, dtype, immediate, name=self.name, rounding=self.rounding, items=self.items)

    def with_rounding(self, rounding: Rounding) -> Value:
        return Value(self.primitive, self.args, self.dtype, self.immediate, rounding=rounding)

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    # Correctly rounded on floats; towards zero on integers.
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __and__, __rand__ = _operator("and"), _operator("and", swap=True)
    __or__, __ror__ = _operator("or"), _operator("or", swap=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", swap=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", swap=True)
    # Arithmetic on signed types, logical on unsigned ones.
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", swap=True)
    # False where an operand is NaN.
    __lt__, __gt__ = _operator("lt"), _operator("lt", swap=True)
    __le__, __ge__ = _operator("le"), _operator("le", swap=True)

    def __neg__(self) -> Value:
        return Value("neg", (self,), self.dtype) if dtypes.is_float(self.dtype) else 0 - self

    def __invert__(self) -> Value:
        return self ^ from_bits(1 if self.dtype == BOOL else -1, self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("a Value has no truth value while the program is built; use select()")

    @property
    def literal(self) -> Any:
        """The Python number that a constant holds, or None for any other value."""
        if self.primitive != "const":
            return None
        return np.array(self.immediate, dtypes.unsigned_like(self.dtype)).view(self.dtype).item()


def _unify(*operands: Operand) -> tuple[Value, ...]:
    types = {operand.dtype for operand in operands if isinstance(operand, Value)}
    if len(types) != 1:
        raise TypeError(f"a primitive needs operands of one type, got {dtypes.names(types) or 'numbers'}")
    (dtype,) = types
    return tuple(operand if isinstance(operand, Value) else const(operand, dtype) for operand in operands)


def from_bits(pattern: int, dtype: DType) -> Value:
    """The constant with this bit pattern."""
    return Value("const", (), dtype, pattern % (1 << 8 * dtype.itemsize))


def named_input(name: str, dtype: DType) -> Value:
    """A value that the template defines."""
    return Value("input", (), dtype, name=name)


def const(number: Any, dtype: DType) -> Value:
    """The constant nearest to `number`. An integer must fit."""
    with np.errstate(over="ignore"):
        return from_bits(int(np.array(number, dtype).view(dtypes.unsigned_like(dtype))), dtype)


def equal(a: Operand, b: Operand) -> Value:
    return Value("eq", _unify(a, b), BOOL)


def not_equal(a: Operand, b: Operand) -> Value:
    """True where an operand is NaN."""
    return Value("ne", _unify(a, b), BOOL)


def select(condition: Value, if_true: Operand, if_false: Operand) -> Value:
    a, b = _unify(if_true, if_false)
    if condition.literal is not None:
        return a if condition.literal else b
    return Value("select", (condition, a, b), a.dtype)


def lesser(a: Operand, b: Operand) -> Value:
    """`a < b ? a : b`, so `b` where either is NaN."""
    a, b = _unify(a, b)
    return select(a < b, a, b)


def greater(a: Operand, b: Operand) -> Value:
    """`a > b ? a : b`, so `b` where either is NaN."""
    a, b = _unify(a, b)
    return select(a > b, a, b)


def convert(x: Value, dtype: DType) -> Value:
    """C's conversion: integers wrap or extend, floats round to nearest, float to integer truncates."""
    return x if x.dtype == dtype else Value("convert", (x,), dtype)


def bitcast(x: Value, dtype: DType) -> Value:
    """The same bits as another type of the same size."""
    if x.primitive == "const":
        return from_bits(x.immediate, dtype)
    if x.primitive == "bitcast":
        x = x.args[0]
    return x if x.dtype == dtype else Value("bitcast", (x,), dtype)


def bits(x: Value) -> Value:
    """The bits of `x` as a signed integer."""
    return bitcast(x, dtypes.signed_like(x.dtype))


def _float_function(primitive: str) -> Callable[[Value], Value]:
    return lambda x: Value(primitive, (x,), x.dtype)


fabs = _float_function("abs")
sqrt = _float_function("sqrt")  # correctly rounded
floor = _float_function("floor")
ceil = _float_function("ceil")
trunc = _float_function("trunc")
rint = _float_function("rint")  # halves go to even


def fma(a: Operand, b: Operand, c: Operand) -> Value:
    """a·b + c with one rounding. Slow or refused where the target has no such instruction."""
    operands = _unify(a, b, c)
    return Value("fma", operands, operands[0].dtype)


def mad(a: Operand, b: Operand, c: Operand) -> Value:
    """a·b + c with one rounding or two, whichever is faster on the target."""
    operands = _unify(a, b, c)
    return Value("mad", operands, operands[0].dtype)


def two_product(a: Operand, b: Operand) -> tuple[Value, Value]:
    """The rounded product and its exact error, where neither overflows nor underflows."""
    a, b = _unify(a, b)
    product = a * b
    return product, Value("product_error", (a, b, product), a.dtype)


def two_sum(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded sum and its exact error, where the sum is finite."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def is_nan(x: Value) -> Value:
    return not_equal(x, x)


def is_finite(x: Value) -> Value:
    return fabs(x) < np.inf


def sign_bit(x: Value) -> Value:
    return bits(x) < 0


def copy_sign(magnitude: Operand, sign: Value) -> Value:
    magnitude, sign = _unify(magnitude, sign)
    mask = bits(const(-0.0, sign.dtype))
    return bitcast((bits(magnitude) & ~mask) | (bits(sign) & mask), sign.dtype)


def rarely(condition: Value, taken: Sequence[Value], otherwise: Sequence[Value]) -> tuple[Value, ...]:
    """`select` for each pair, where the steps that only `taken` needs are skipped while no lane takes them.

    When one lane of a vector takes them they run on all lanes, so they must not trap on any input.
    """
    branch = Value("branch", (condition, *otherwise, *taken), BOOL, len(taken))
    return tuple(Value("result", (branch,), value.dtype, i) for i, value in enumerate(taken))


def speculate(fast: Value, doubt: Value, careful: Value) -> Value:
    """`careful`, which is computed only while some lane is in doubt. In all other lanes, `fast` must equal it."""
    if doubt.literal is not None:
        return careful if doubt.literal else fast
    return Value("result", (Value("branch", (doubt, fast, careful), BOOL, 1, name="all lanes"),), fast.dtype)


def repeat_while(
    condition: Callable[..., Value], step: Callable[..., Sequence[Value]], initial: Sequence[Value]
) -> tuple[Value, ...]:
    """The state after `while condition(*state): state = step(*state)`.

    It must end on every input. `step` also runs on lanes that have finished, whose state is then kept.
    """
    state = tuple(Value("carried", (), value.dtype, next(_loop_variables)) for value in initial)
    running = condition(*state)
    following = (select(running, new, old) for new, old in zip(step(*state), state, strict=True))
    loop = Value("loop", (*initial, *state, running, *following), BOOL, len(state))
    return tuple(Value("result", (loop,), value.dtype, i) for i, value in enumerate(initial))


def relaxable(x: Value) -> Value:
    """Marks a product or quotient that `fast=True` may fuse, or compute with a reciprocal."""
    return x.with_rounding("relaxable")
