"""What a traced array holds, which assignments change. In NumPy a view shares its base's memory, and so it does here.

A graph has values and no memory. So a write to a view gives its base a new value, and a view is taken again when its
base has changed.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from eltc.base.errors import TraceError, warn
from eltc.graph.nodes import Node


class View(NamedTuple):
    name: str  # for messages
    take: Callable[[Node], Node]  # from the base's value to the view's
    # From the base's value and the view's new one to the base's new one. None where NumPy may have made a copy.
    put: Callable[[Node, Node], Node] | None


class Cell:
    def __init__(self, node: Node):
        self.node = node  # as it was last read
        self.view: View | None = None
        self._base: Cell | None = None
        self._base_node, self._base_replacements = node, 0  # those of the base when this was taken from it
        self._writes, self._seen = [0], 0  # to the memory, which all its views share; and how many this has seen
        self._replacements = 0
        self._lost: str | None = None  # the view through which it may or may not have been written

    def viewed(self, view: View) -> Cell:
        cell = Cell(view.take(self.read()))
        cell.view, cell._base, cell._writes, cell._seen = view, self, self._writes, self._writes[0]
        cell._base_node, cell._base_replacements = self.node, self._replacements
        return cell

    def is_view_of(self, other: Cell) -> bool:
        return self._base is other

    @property
    def may_have_changed(self) -> bool:
        return self._writes[0] > 0

    def read(self) -> Node:
        if self._seen != self._writes[0] and self._base is not None and self._base.read() is not self._base_node:
            assert self.view is not None
            if self._base._replacements != self._base_replacements:
                warn(
                    "a view that was taken before an in-place operator on its whole array keeps the old values, "
                    "unlike NumPy's; take the view afterwards, or write y = y + 1 in place of y += 1"
                )
                self._base = None
            elif self.view.put is None:
                self._lost = self.view.name
            else:
                self.node, self._base_node = self.view.take(self._base.node), self._base.node
        if self._lost:
            raise TraceError(
                f"an array and its {self._lost} may share memory, and one of them was changed in place; "
                "go on with the one that was changed, or take a .copy() first"
            )
        self._seen = self._writes[0]
        return self.node

    def replace(self, node: Node) -> None:
        """For an in-place operator."""
        self.write(node)
        self._replacements += 1

    def write(self, node: Node) -> None:
        self.read()
        if self._base is not None and self.view is not None:
            if self.view.put is None:
                self._base._lose(self.view.name)
                self._base = None
            else:
                self._base.write(self.view.put(self._base.read(), node))
                self._base_node = self._base.node
        self._writes[0] += 1
        self.node, self._seen = node, self._writes[0]

    def _lose(self, name: str) -> None:
        cell: Cell | None = self
        while cell is not None:
            cell._lost, cell = name, cell._base
