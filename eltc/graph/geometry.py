"""How an op's result is shaped, and which operand elements each of its elements is computed from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from eltc.base import symbolic
from eltc.base.errors import ShapeError
from eltc.base.symbolic import Condition, Shape, Size

Attrs: TypeAlias = Mapping[str, Any]
Index: TypeAlias = "tuple[Size, ...]"


class ShapeChecker:
    """Checks the shapes at one op: at once where they are known, and by a `Condition` where they are not."""

    def __init__(self, op: str, names: Sequence[str], shapes: Sequence[Shape], deferred: list[Condition]):
        self._op, self._names, self._shapes, self._deferred = op, names, shapes, deferred

    def _message(self, problem: str) -> str:
        operands = ", ".join(f"{name} has shape {shape}" for name, shape in zip(self._names, self._shapes))
        return f"{self._op}: {problem}: {operands}"

    def same(self, a: Size, b: Size, problem: str) -> Size:
        if a != b:
            # Two names, or a name and a number, could be equal in some call, but the signature is at fault.
            if all(isinstance(size, int) or [str(size)] == symbolic.symbols(size) for size in (a, b)):
                raise ShapeError(self._message(problem))
            self.zero(a - b, problem)
        return b if isinstance(b, int) else a

    def zero(self, size: Size, problem: str) -> None:
        if isinstance(size, symbolic.Expr):
            self._deferred.append(Condition(size, self._message(problem)))
        elif size:
            raise ShapeError(self._message(problem))

    def at_most(self, a: Size, b: Size, problem: str) -> None:
        self.zero(symbolic.maximum(a - b, 0), problem)


class Sources(NamedTuple):
    """What one element of a result is computed from. The lowering gets both lists, one after the other."""

    elements: Sequence[tuple[int, Index]]  # an operand's position, and an index into it
    positions: Sequence[Size] = ()  # integers that depend on the index


class Geometry:
    """NumPy's broadcasting. Ops that move data about override it."""

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return max(ndims)

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        result: list[Size] = [1] * max(map(len, shapes))
        for shape in shapes:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                if result[axis] == 1:
                    result[axis] = size
                elif size != 1:
                    result[axis] = check.same(result[axis], size, "shapes do not broadcast")
        return tuple(result)

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return Sources([(position, broadcast_index(index, shape)) for position, shape in enumerate(shapes)])


def broadcast_index(index: Index, shape: Shape) -> Index:
    return tuple(0 if size == 1 else i for i, size in zip(index[len(index) - len(shape) :], shape))


def replaced(items: Index, axis: int, item: Size) -> Index:
    return (*items[:axis], item, *items[axis + 1 :])
