"""What one trace knows of its arguments' labels, and where it has found that the library would differ."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

from eltc.frontends.labelled.axes import Axes
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer


class Described(NamedTuple):
    """The labels of a call's arguments, as far as a trace depends on them."""

    dimensions: tuple[tuple[Hashable, ...] | None, ...]  # of each argument; None for one without labels
    indexed: frozenset[Hashable] = frozenset()  # the dimensions that have coordinates
    realigned: frozenset[tuple[int, Hashable]] = frozenset()  # the arguments that were reindexed, and along what
    elsewhere: frozenset[Hashable] = frozenset()  # the dimensions that only a Dataset's other variables have
    is_lazy: bool = False

    @property
    def all_dimensions(self) -> tuple[Hashable, ...]:
        return tuple(dict.fromkeys(name for names in self.dimensions for name in names or ()))


class Scope:
    def __init__(self, described: Described):
        self.described, self.axes = described, Axes()
        self.warnings: dict[str, Tracer | None] = {}  # each with the bool that says whether it holds in a call
        self.lined_up: set[Node] = set()  # the transposes that pair by name, and that the function did not ask for
        self.uses_names = False  # the function has called a method that no ndarray has

    def warn(self, message: str, where: Any = None) -> None:
        """Has each call warn, or only one in which an element of `where` is true. A lazy call cannot know that."""
        if where is None or self.described.is_lazy:
            self.warnings[message] = None
        elif (earlier := self.warnings.get(message, False)) is not None:
            self.warnings[message] = where.any() if earlier is False else earlier | where.any()
