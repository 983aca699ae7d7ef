"""What a traced array holds, which assignments change. In NumPy a view shares its base's memory, and so it does here.

A graph has values and no memory. So a write to a view gives its base a new value, and a view is taken again when its
base has changed.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Literal, NamedTuple

from eltc.base.dtypes import Array
from eltc.base.errors import NeedsValues, TraceError
from eltc.graph.nodes import Node


class View(NamedTuple):
    name: str  # for messages
    take: Callable[[Node], Node]  # from the base's value to the view's
    put: Callable[[Node, Node], Node]  # from the base's value and the view's new one to the base's new one
    in_numpy: Callable[[Array], Array]  # takes the same view of a real array, to find its strides
    # Whether NumPy gives a view and not a copy, or None if that is unknown. It is asked only when it matters.
    shares: Callable[[], bool | None] = lambda: True


class Cell:
    def __init__(self, node: Node):
        self.node = node  # as it was last read
        self.first = node  # which decided how NumPy would lay it out
        self.order: Literal["K", "C", "F", "given"] = "K"  # in memory: its operands', a fixed one, or the caller's
        self.is_array = node.ndim > 0  # and not a scalar, which cannot change
        self.view: View | None = None
        self.base: Cell | None = None
        self._base_node = node  # the base's value when this was last taken from it
        self._writes, self._seen = [0], 0  # to the memory, which all its views share; and how many this has seen
        self.loans: list[weakref.ref[Array]] = []  # real arrays that stand for that memory, and see no write
        self._lost: str | None = None  # the view through which it may or may not have been written

    def viewed(self, view: View) -> Cell:
        cell = Cell(view.take(self.read()))
        cell.view, cell.base, cell._writes, cell._seen = view, self, self._writes, self._writes[0]
        cell._base_node, cell.is_array, cell.loans = self.node, True, self.loans
        return cell

    @property
    def has_changed(self) -> bool:
        """Whether it has been written, or may have been."""
        return self.node is not self.first or self._lost is not None

    def read(self) -> Node:
        if self._seen != self._writes[0] and self.base is not None and self.view is not None:
            if (shares := self.view.shares()) is False:
                self._become_a_copy()
            elif self.base.read() is not self._base_node:
                if shares:
                    self.node, self._base_node = self.view.take(self.base.node), self.base.node
                else:
                    self._lost = self.view.name
        if self._lost:
            raise TraceError(
                f"an array and its {self._lost} may share memory, and one of them was changed in place; "
                "go on with the one that was changed, or take a .copy() first"
            )
        self._seen = self._writes[0]
        return self.node

    def write(self, node: Node) -> None:
        if any(loan() is not None for loan in self.loans):
            raise NeedsValues("this array is changed while a view that NumPy took of it is in use; take a .copy()")
        self.read()
        if self.base is not None and self.view is not None:
            if shares := self.view.shares():
                self.base.write(self.view.put(self.base.read(), node))
                self._base_node = self.base.node
            else:
                if shares is None:
                    self.base._lose(self.view.name)
                self._become_a_copy()
        self._writes[0] += 1
        self.node, self._seen = node, self._writes[0]

    def _become_a_copy(self) -> None:
        self.base = self.view = None

    def _lose(self, name: str) -> None:
        cell: Cell | None = self
        while cell is not None:
            cell._lost, cell = name, cell.base
