"""Applies a rule to every value of a scalar program."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import TypeAlias

from eltc.base.traversal import post_order
from eltc.scalar.values import Value

RewriteRule: TypeAlias = Callable[[Value], Value]  # gives the value itself where it does not apply


def all_values(roots: Sequence[Value]) -> list[Value]:
    """`roots` and all that they are computed from, each after its arguments."""
    return post_order(roots, operator.attrgetter("args"))


def rewrite(roots: Sequence[Value], *rules: RewriteRule) -> list[Value]:
    """One pass for each rule, which sees each value after its arguments. Values that are computed alike become one."""
    for rule in rules:
        done: dict[Value, Value] = {}
        alike: dict[Hashable, Value] = {}
        for value in all_values(roots):
            args = tuple(map(done.__getitem__, value.args))
            key = value.primitive, args, value.dtype, value.immediate, value.name, value.rounding, value.items
            if key not in alike:
                alike[key] = rule(value if args == value.args else value.with_args(args))
            done[value] = alike[key]
        roots = [done[root] for root in roots]
    return list(roots)


def replace(roots: Sequence[Value], chosen: Collection[Value], rule: RewriteRule) -> list[Value]:
    """Applies a rule to just these values."""
    done: dict[Value, Value] = {}
    for value in all_values(roots):
        args = tuple(map(done.__getitem__, value.args))
        new = value if args == value.args else value.with_args(args)
        done[value] = rule(new) if value in chosen else new
    return [done[root] for root in roots]


class Invariants:
    """The values that are computed only from constants, and from leaves for which `is_invariant` holds."""

    def __init__(self, is_invariant: Callable[[Value], bool]):
        self._is_invariant = is_invariant
        self._known: dict[Value, bool] = {}

    @classmethod
    def reads(cls, numbers: Collection[int]) -> Invariants:
        return cls(lambda leaf: leaf.primitive == "read" and leaf.immediate in numbers)

    def __contains__(self, value: object) -> bool:
        assert isinstance(value, Value)
        known = self._known
        for x in () if value in known else post_order([value], lambda x: () if x in known else x.args):
            if x not in known:
                known[x] = all(map(known.get, x.args)) if x.args else x.primitive == "const" or self._is_invariant(x)
        return known[value]
