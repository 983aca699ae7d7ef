"""Integer expressions over named sizes and loop counters, in a normal form.

Shapes, strides and addresses are all a `Size`: a plain int where the value is known, and otherwise a
polynomial. Equal polynomials compare equal, which is how the lowering proves that two axes merge.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")
Size: TypeAlias = "int | Expr"
Shape: TypeAlias = "tuple[Size, ...]"


class Atom(NamedTuple):
    """A symbol, which is never negative, or a call of `floordiv`, `min` or `max`."""

    text: str  # comes first, since it orders and identifies atoms
    function: str | None = None
    args: tuple[Size, ...] = ()
    bound: float = math.inf  # a symbol is below this
    least: int = 0  # and not below this
    likely: int = 0  # its value for cost models, if one is known


Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A sum of products of atoms with integer coefficients, never just a constant."""

    __slots__ = ("_bounds", "_hash", "terms")

    def __init__(self, terms: tuple[tuple[Monomial, int], ...]):
        self.terms, self._hash = terms, 0
        self._bounds: tuple[float, float] | None = None

    def __add__(self, other: Size) -> Size:
        if isinstance(other, Expr):
            return polynomial((*self.terms, *other.terms))
        (atoms, constant), *others = self.terms  # a constant comes first
        constant, varying = (other, self.terms) if atoms else (constant + other, others)
        return Expr((((), constant), *varying) if constant else tuple(varying))

    def __mul__(self, other: Size) -> Size:
        if isinstance(other, Expr):
            return polynomial((tuple(sorted(a + b)), i * j) for a, i in self.terms for b, j in other.terms)
        return self if other == 1 else Expr(tuple((atoms, i * other) for atoms, i in self.terms)) if other else 0

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Size:
        return self * -1

    def __sub__(self, other: Size) -> Size:
        return self + -other

    def __rsub__(self, other: Size) -> Size:
        return -self + other

    def __floordiv__(self, other: Size) -> Size:
        return _floordiv(self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return _floordiv(other, self)

    def __mod__(self, other: Size) -> Size:
        return self - self // other * other

    def __rmod__(self, other: Size) -> Size:
        return other - other // self * self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self.terms == other.terms

    def __hash__(self) -> int:
        self._hash = self._hash or hash(self.terms)
        return self._hash

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.terms,)  # another process hashes strings differently

    def __repr__(self) -> str:
        products = (
            "*".join(([str(factor)] if factor != 1 or not atoms else []) + [atom.text for atom in atoms])
            for atoms, factor in reversed(self.terms)
        )
        return " + ".join(products).replace("+ -", "- ")


class Condition(NamedTuple):
    """Something about dynamic sizes that only a call can check: `zero` must be 0."""

    zero: Size
    message: str


def terms(size: Size) -> tuple[tuple[Monomial, int], ...]:
    return size.terms if isinstance(size, Expr) else (((), size),)


def polynomial(products: Iterable[tuple[Monomial, int]]) -> Size:
    collected: dict[Monomial, int] = {}
    for atoms, factor in products:
        collected[atoms] = collected.get(atoms, 0) + factor
    kept = tuple(sorted(item for item in collected.items() if item[1]))
    return Expr(kept) if kept and kept[-1][0] else sum(factor for _, factor in kept)


def symbol(name: str, bound: Size | None = None) -> Expr:
    """A value in `range(bound)`. Of a symbolic bound, only its greatest value is kept."""
    return Expr((((Atom(name, bound=math.inf if bound is None else bounds(bound)[1]),), 1),))


def ranged(name: str, low: int, high: int, likely: int) -> Expr:
    """A length from `low` to `high`, which cost models take to be `likely`."""
    return Expr((((Atom(name, bound=high + 1, least=low, likely=likely),), 1),))


def _call(function: str, a: Size, b: Size) -> Expr:
    return Expr((((Atom(f"{function}({a}, {b})", function, (a, b)),), 1),))


def bounds(size: Size) -> tuple[float, float]:
    """A least and a greatest value, not always tight."""
    if isinstance(size, int):
        return size, size
    if size._bounds is not None:  # or nested calls would take time exponential in their depth
        return size._bounds
    low: float = 0
    high: float = 0
    for atoms, factor in size.terms:
        corners: list[float] = [factor]
        for atom in atoms:
            products = [a * b if a and b else 0 for b in _atom_bounds(atom) for a in corners]
            corners = [min(products), max(products)]
        low, high = low + corners[0], high + corners[-1]
    size._bounds = low, high
    return low, high


def _atom_bounds(atom: Atom) -> tuple[float, float]:
    if atom.function is None:
        return atom.least, atom.bound - 1
    (a_low, a_high), (b_low, b_high) = map(bounds, atom.args)
    if atom.function == "floordiv":
        low = a_low // b_high if a_low > 0 and b_low >= 1 and b_high < math.inf else min(a_low, 0)
        return low, a_high // b_low if 0 <= a_high < math.inf and b_low >= 1 else max(a_high, 0)
    pick = min if atom.function == "min" else max
    return pick(a_low, b_low), pick(a_high, b_high)


def is_at_most(size: Size, limit: float) -> bool:
    """Whether the bounds of `size` show that it never passes `limit`."""
    return bounds(size)[1] <= limit


def _floordiv(size: Size, divisor: Size) -> Size:
    if isinstance(divisor, Expr):
        return _call("floordiv", size, divisor)
    whole = polynomial((a, f // divisor) for a, f in terms(size) if not a or f % divisor == 0)
    rest = size - whole * divisor
    low, high = bounds(rest)
    if math.isfinite(high - low) and low // divisor == high // divisor:
        return whole + int(low // divisor)
    return whole + _call("floordiv", rest, divisor)


def ceildiv(size: Size, divisor: Size) -> Size:
    return (size + divisor - 1) // divisor


def minimum(a: Size, b: Size) -> Size:
    low, high = bounds(a - b)
    return a if high <= 0 else b if low >= 0 else _call("min", a, b)


def maximum(a: Size, b: Size) -> Size:
    low, high = bounds(a - b)
    return b if high <= 0 else a if low >= 0 else _call("max", a, b)


def product(sizes: Iterable[Size]) -> Size:
    result: Size = 1
    for size in sizes:
        result = result * size
    return result


def dense_strides(shape: Shape, order: Iterable[int] | None = None) -> Shape:
    """The strides, in elements, of a gapless array whose axes are stored in `order`, slowest first."""
    strides: list[Size] = [0] * len(shape)
    step: Size = 1
    for axis in reversed(list(range(len(shape)) if order is None else order)):
        strides[axis] = step
        step = step * shape[axis]
    return tuple(strides)


def atoms(size: Size) -> Iterator[Atom]:
    """Every atom in `size`, those inside calls too."""
    for monomial, _ in terms(size):
        for atom in monomial:
            yield atom
            for argument in atom.args:
                yield from atoms(argument)


def symbols(*sizes: Size) -> list[str]:
    return sorted({atom.text for size in sizes for atom in atoms(size) if atom.function is None})


def fold(
    size: Size,
    leaf: Callable[[Atom], T],
    number: Callable[[int], T],
    functions: Mapping[str, Callable[[T, T], T]],
) -> T:
    """Computes `size` in another domain, whose `functions` are add, mul, floordiv, min and max."""
    total: T | None = None
    for monomial, factor in terms(size):
        term = number(factor) if factor != 1 or not monomial else None
        for atom in monomial:
            if atom.function is None:
                value = leaf(atom)
            else:
                value = functions[atom.function](*(fold(a, leaf, number, functions) for a in atom.args))
            term = value if term is None else functions["mul"](term, value)
        assert term is not None
        total = term if total is None else functions["add"](total, term)
    assert total is not None
    return total


FUNCTIONS: Mapping[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "mul": operator.mul,
    "floordiv": operator.floordiv,
    "min": minimum,
    "max": maximum,
}
_INT_FUNCTIONS: Mapping[str, Callable[[int, int], int]] = {**FUNCTIONS, "min": min, "max": max}


def substitute(size: Size, values: Mapping[str, Size]) -> Size:
    if isinstance(size, int):
        return size
    result: Size = fold(size, lambda atom: values.get(atom.text, Expr((((atom,), 1),))), int, FUNCTIONS)
    return result


def evaluate(size: Size, values: Mapping[str, int], default: int | None = None) -> int:
    """The int that a size has for these values of its symbols.

    With a `default`, a symbol that `values` lacks takes its likely value, or else the default.
    """
    if isinstance(size, int):
        return size
    if default is None:
        return fold(size, lambda atom: values[atom.text], int, _INT_FUNCTIONS)
    return fold(size, lambda atom: values.get(atom.text, atom.likely or default), int, _INT_FUNCTIONS)


def estimate(size: Size) -> int:
    """A likely value, for cost models: an unknown size is taken to be large."""
    return evaluate(size, {}, default=1024)


def has_likely_value(size: Size) -> bool:
    """Whether `estimate` is more than a guess: the size is a number, or made of `ranged` lengths."""
    return all(atom.likely or atom.function for atom in atoms(size))


def is_likely_at_most(size: Size, limit: float) -> bool:
    """Whether a size is probably within a limit.

    For choices that only affect speed. A length of which nothing is known is taken to pass the limit.
    """
    return estimate(size) <= limit if has_likely_value(size) else is_at_most(size, limit)


def magnitude(size: Size) -> int:
    """Orders strides. Unknown sizes are taken to be past any slice's bound, and both even and odd."""
    if isinstance(size, int):
        return abs(size)
    return max(abs(evaluate(size, {}, default=huge)) for huge in (2**52, 2**52 + 1))


def to_json(size: Size) -> Any:
    """A number, a symbol's name, or `[function, a, b]`."""
    calls = {name: lambda a, b, name=name: [name, a, b] for name in FUNCTIONS}
    return fold(size, lambda atom: atom.text, lambda number: number, calls)


def from_json(data: Any) -> Size:
    if isinstance(data, list):
        function, a, b = data
        result: Size = FUNCTIONS[function](from_json(a), from_json(b))
        return result
    return symbol(data) if isinstance(data, str) else int(data)
