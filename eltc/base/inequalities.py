"""Proves inequalities between sizes that plain bounds cannot, such as that n // 2 is at most n."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence

from eltc.base import symbolic
from eltc.base.symbolic import Atom, Size

_MAX_STEPS = 8


def is_nonnegative(size: Size, extents: Mapping[str, Size] = {}, steps: int = _MAX_STEPS) -> bool:
    """False means that it is not known. Each symbol in `extents` is below its extent."""
    if isinstance(size, int):
        return size >= 0
    low, high = symbolic.bounds(size)
    if low >= 0 or high < 0:
        return low >= 0
    if len(size.terms) <= 2 and all(_is_plain_counter(atoms, extents) for atoms, _ in size.terms):
        return False  # the bounds were tight

    def urgency(atom: Atom) -> int:
        """A counter is replaced only once no call hides it, and other calls may cancel against its extent."""
        if atom.function is None:
            return 2 * (atom.text in extents)
        return 1 if extents.keys().isdisjoint(symbolic.symbols(*atom.args)) else 3

    def holds(smaller: Size) -> bool:
        return is_nonnegative(smaller, extents, steps - 1)

    linear = [(atoms[0], factor) for atoms, factor in symbolic.terms(size) if len(atoms) == 1 and urgency(atoms[0])]
    if not linear or not steps:
        return False
    atom, factor = max(linear, key=lambda term: (urgency(term[0]), len(term[0].text)))
    rest = size - symbolic.polynomial([((atom,), factor)])
    if atom.function is None:
        return holds(rest + min(factor, 0) * (extents[atom.text] - 1))
    a, b = atom.args
    if atom.function == "floordiv":
        return isinstance(b, int) and holds(rest * b + factor * a - max(factor, 0) * (b - 1) + b - 1)
    cases = (holds(rest + factor * each) for each in atom.args)
    return all(cases) if (atom.function == "min") == (factor > 0) else any(cases)


def _is_plain_counter(atoms: Sequence[Atom], extents: Mapping[str, Size]) -> bool:
    """Whether this product is a constant, or one symbol whose extent says no more than its bound."""
    return not atoms or (len(atoms) == 1 and extents.get(atoms[0].text) == atoms[0].bound)


def least(a: Size, b: Size, extents: Mapping[str, Size] = {}) -> Size:
    """The lesser of two sizes. It tries harder than `symbolic.minimum` to tell which one that is."""
    return a if is_nonnegative(b - a, extents) else b if is_nonnegative(a - b, extents) else symbolic.minimum(a, b)


def greatest(a: Size, b: Size, extents: Mapping[str, Size] = {}) -> Size:
    return a if is_nonnegative(a - b, extents) else b if is_nonnegative(b - a, extents) else symbolic.maximum(a, b)


def clamped(index: Size, length: Size, extents: Mapping[str, Size] = {}) -> Size:
    """The nearest index into an axis of this length."""
    return greatest(least(index, length - 1, extents), 0, extents)


def common_factor(sizes: Iterable[Size]) -> Size:
    """The greatest product that divides every term of every size."""
    products = [term for size in sizes for term in symbolic.terms(size)]
    atoms = tuple(atom for atom in dict.fromkeys(products[0][0]) if all(atom in other for other, _ in products))
    return symbolic.polynomial([(atoms, math.gcd(*(factor for _, factor in products)))])


def exact_quotient(size: Size, divisor: Size) -> Size | None:
    """None unless `divisor` is one product, and divides every term."""
    if size == divisor != 0:
        return 1
    (atoms, factor), *others = symbolic.terms(divisor)
    if others or not factor:
        return None
    quotient = []
    for own, coefficient in symbolic.terms(size):
        left = list(own)
        for atom in atoms if coefficient else ():
            if atom not in left:
                return None
            left.remove(atom)
        if coefficient % factor:
            return None
        quotient.append((tuple(left), coefficient // factor))
    return symbolic.polynomial(quotient)
