"""Walks graphs of any depth."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")


def post_order(roots: Iterable[T], children: Callable[[T], Iterable[T]]) -> list[T]:
    """Everything reachable from `roots`, each once and after its children. It does not recurse."""
    order: list[T] = []
    seen: set[T] = set()
    stack: list[tuple[Any, Any]] = [(None, iter(roots))]
    while stack:
        for child in stack[-1][1]:
            if child not in seen:
                seen.add(child)
                stack.append((child, iter(children(child))))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]
