"""Applies a rule to every value of a scalar program."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TypeAlias

from eltc.base.traversal import post_order
from eltc.scalar.values import Value

RewriteRule: TypeAlias = Callable[[Value], Value]  # gives the value itself where it does not apply


def all_values(roots: Sequence[Value]) -> list[Value]:
    """`roots` and all that they are computed from, each after its arguments."""
    return post_order(roots, lambda x: x.args)


def rewrite(roots: Sequence[Value], *rules: RewriteRule) -> list[Value]:
    """One pass for each rule, which sees each value after its arguments. Values that are computed alike become one."""
    for rule in rules:
        done: dict[Value, Value] = {}
        alike: dict[Hashable, Value] = {}
        for value in all_values(roots):
            args = tuple(done[x] for x in value.args)
            key = value.primitive, args, value.dtype, value.immediate, value.name, value.rounding
            if key not in alike:
                alike[key] = rule(value.with_args(args) if args else value)
            done[value] = alike[key]
        roots = [done[root] for root in roots]
    return list(roots)
