"""How an op's result is shaped, and which operand elements each of its elements is computed from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from eltc.base import symbolic
from eltc.base.errors import ShapeError
from eltc.base.inequalities import greatest, is_nonnegative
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

    def stretched(self, size: Size, wanted: Size, problem: str) -> Size:
        """`size` broadcasts to `wanted`. The length of `x[:1]` does, in every call in which x is not empty."""
        if size == wanted or not _is_at_most_one(size):
            return self.same(wanted, size, problem)
        self.zero((1 - size) * wanted, problem)
        return wanted

    def zero(self, size: Size, problem: str) -> None:
        if isinstance(size, symbolic.Expr):
            self._deferred.append(Condition(size, self._message(problem)))
        elif size:
            raise ShapeError(self._message(problem))

    def at_most(self, a: Size, b: Size, problem: str) -> None:
        self.zero(greatest(a - b, 0), problem)


class Sources(NamedTuple):
    """What one element of a result is computed from. The lowering gets both lists, one after the other."""

    elements: Sequence[tuple[int, Index]]  # an operand's position, and an index into it
    positions: Sequence[Size] = ()  # integers that depend on the index


# In the index of an op's last element: the value of its first element, and every index along a reduced axis.
TAKEN, REDUCED = symbolic.symbol("#taken"), symbolic.symbol("#reduced")


class Geometry:
    """NumPy's broadcasting. Ops that move data about override it."""

    names_sizes = False  # its values depend on the lengths of whole axes, so it cannot run on a part of them

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return max(ndims, default=0)

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        result: list[Size] = [1] * max(map(len, shapes), default=0)
        for shape in shapes:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                if result[axis] == 1:
                    result[axis] = size
                elif size != 1:
                    pair = (result[axis], size) if _is_at_most_one(result[axis]) else (size, result[axis])
                    result[axis] = check.stretched(*pair, "shapes do not broadcast")
        return tuple(result)

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return Sources([(position, broadcast_index(index, shape)) for position, shape in enumerate(shapes)])


class Choice(NamedTuple):
    tests: Sequence[Size]  # it holds where none of these is negative
    operand: int
    at: Index


class Join(Geometry):
    """Each element of the result is an element of one operand: that of the first choice which holds."""

    names_sizes = True
    may_choose_from_nothing = True  # an operand may be empty where the result is not
    has_regions = True  # its choices divide the result into a few large parts, which loops can take one by one

    def choices(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> list[Choice]:
        """The last has no tests."""
        raise NotImplementedError

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return Sources([choice[1:] for choice in self.choices(index, shapes, attrs)])


def flat_index(index: Sequence[Size], shape: Sequence[Size]) -> Size:
    """The position in C order."""
    return sum(i * stride for i, stride in zip(index, symbolic.dense_strides(tuple(shape))))


def unflattened(flat: Size, shape: Sequence[Size]) -> Index:
    """The index at a position in C order. It is written so that `flat_index` of it is `flat` again."""
    index: list[Size] = []
    outer: Size = 0
    for size, stride in zip(shape, symbolic.dense_strides(tuple(shape))):
        quotient = outer if size == 1 or stride == 0 else flat // stride
        index.append(quotient - outer * size)
        outer = quotient
    return tuple(index)


def _is_at_most_one(size: Size) -> bool:
    return size == 1 if isinstance(size, int) else is_nonnegative(1 - size)


def broadcast_index(index: Index, shape: Shape) -> Index:
    return tuple(0 if _is_at_most_one(size) else i for i, size in zip(index[len(index) - len(shape) :], shape))


def replaced(items: Index, axis: int, item: Size) -> Index:
    return (*items[:axis], item, *items[axis + 1 :])
