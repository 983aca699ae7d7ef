"""What `x.shape` holds inside a kernel. A length stays dynamic through arithmetic, unless Python needs its number."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

import numpy as np

from eltc.base import symbolic
from eltc.base.errors import NeedsValues, ShapeError, is_eltcs
from eltc.base.inequalities import exact_quotient, is_nonnegative
from eltc.base.symbolic import Expr, Size

T = TypeVar("T", bound=type)
_ARITHMETIC = ("add", "sub", "mul", "floordiv", "mod", "truediv", "pow")


def _with_arithmetic(compute: Callable[..., Any]) -> Callable[[T], T]:
    """Gives a class Python's operators, each as `compute(function, *operands)`."""

    def decorate(kind: T) -> T:
        for name in _ARITHMETIC:
            function = getattr(operator, name)
            setattr(kind, f"__{name}__", lambda a, b, function=function: compute(function, a, b))
            setattr(kind, f"__r{name}__", lambda a, b, function=function: compute(function, b, a))
        setattr(kind, "__neg__", lambda a: compute(operator.neg, a))  # noqa: B010
        return kind

    return decorate


def _plain(value: Any) -> Any:
    return int(value) if type(value) is Length else float(value) if type(value) is Ratio else value


def _in_python(function: Callable[..., Any], *operands: Any) -> Any:
    if not all(isinstance(x, int | float) and not isinstance(x, np.generic) for x in operands):
        return NotImplemented
    result = function(*map(_plain, operands))
    return Length(result) if type(result) is int else Ratio(result) if type(result) is float else result


class Varying:
    """A Python number that came from a call's shape. An op takes it at run time, so that no length is compiled in."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **kwargs: Any) -> Any:
        """NumPy would take a subclass of int for an int64, and not for a weak number."""
        if any(hasattr(type(x), "node") for x in operands):
            return NotImplemented
        return getattr(ufunc, method)(*map(_plain, operands), **kwargs)


@_with_arithmetic(_in_python)
class Length(Varying, int):
    pass


@_with_arithmetic(_in_python)
class Ratio(Varying, float):
    pass


def _symbolically(function: Callable[..., Any], *operands: Any) -> Any:
    if all(isinstance(x, int | np.integer | NamedLength) for x in operands):
        sizes = [*map(as_size, operands)]
        if function in (operator.floordiv, operator.mod):
            return length_of(quotient(*sizes) if function is operator.floordiv else remainder(*sizes))
        if function not in (operator.truediv, operator.pow):
            return length_of(function(*sizes))
    return function(*(x.traced() if isinstance(x, NamedLength) else x for x in operands))


def quotient(a: Size, b: Size) -> Size:
    if (exact := exact_quotient(a, b)) is not None:
        return exact
    if isinstance(b, int):
        return -a // -b if b < 0 else a // b
    if is_nonnegative(-a - 1) and is_nonnegative(a + b):  # as for a roll's shift
        return -1
    return 0 if is_nonnegative(a) and is_nonnegative(b - a - 1) else a // symbolic.maximum(b, 1)


def remainder(a: Size, b: Size) -> Size:
    return a - quotient(a, b) * b


@_with_arithmetic(_symbolically)
class NamedLength:
    """A length that is known only in each call: one of an export, or of a trace for a range of lengths."""

    as_operand: Callable[[Expr], Any]  # the tracer sets it

    def __init__(self, size: Expr):
        self.size = size

    def traced(self) -> Any:
        return NamedLength.as_operand(self.size)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **kwargs: Any) -> Any:
        """Calls a ufunc on lengths. On Python numbers alone, NumPy gives a scalar of its own, which is not weak."""
        alone = all(type(x) in (int, float, NamedLength) for x in operands)
        traced = (x.traced().astype("int64") if alone else x.traced() for x in operands if type(x) is NamedLength)
        return getattr(ufunc, method)(*(next(traced) if type(x) is NamedLength else x for x in operands), **kwargs)

    def _refuse(self, *_: Any) -> NoReturn:
        names = " and ".join(symbolic.symbols(self.size))
        raise NeedsValues(f"Python needs the number {self.size} here; fix the dimension {names} in the signature")

    __index__ = __int__ = __float__ = _refuse

    def _compared(self, function: Callable[[Any, Any], Any], other: Any) -> Any:
        if not isinstance(other, int | np.integer | NamedLength):
            return function(self.traced(), other) if hasattr(other, "ndim") or type(other) is float else NotImplemented
        difference = self.size - as_size(other)
        possible = {-1: not is_nonnegative(difference), 1: not is_nonnegative(-difference)}
        possible[0] = not (is_nonnegative(difference - 1) or is_nonnegative(-difference - 1))
        answers = {function(sign, 0) for sign, can_be in possible.items() if can_be}
        return answers.pop() if len(answers) == 1 else self._refuse()

    def __eq__(self, other: object) -> Any:
        return self._compared(operator.eq, other)

    def __ne__(self, other: object) -> Any:
        return self._compared(operator.ne, other)

    def __lt__(self, other: Any) -> Any:
        return self._compared(operator.lt, other)

    def __le__(self, other: Any) -> Any:
        return self._compared(operator.le, other)

    def __gt__(self, other: Any) -> Any:
        return self._compared(operator.gt, other)

    def __ge__(self, other: Any) -> Any:
        return self._compared(operator.ge, other)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> int:
        return hash(self._named())

    def __repr__(self) -> str:
        return repr(self._named())

    def _named(self) -> Expr:
        return self._refuse() if self._stands_for_an_int() else self.size  # which a dict would find, or a string hold

    def _stands_for_an_int(self) -> bool:
        """Whether a plain call would have an int here.

        In a trace for a range, the user's code must do what it does in a plain call, or else fail.
        """
        return any(atom.likely for atom in symbolic.atoms(self.size))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this."""
        return int if self._stands_for_an_int() and not is_eltcs(sys._getframe(1)) else NamedLength


def length_of(size: Size) -> Any:
    """A size as the user's code sees it: an int, or a named length."""
    return size if isinstance(size, int) else NamedLength(size)


def as_size(length: Any) -> Size:
    if isinstance(length, NamedLength):
        return length.size
    if isinstance(length, Expr):
        return length
    try:
        return int(operator.index(length))
    except TypeError:
        raise ShapeError(f"a length is {length!r}; accepted: an int, or a length from .shape") from None
