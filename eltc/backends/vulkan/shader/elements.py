"""Runs a loop nest's body on the elements of one thread."""

from __future__ import annotations

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from eltc.backends.vulkan.shader.builder import Builder
from eltc.backends.vulkan.shader.memory import Memory
from eltc.base import symbolic
from eltc.base.dtypes import I32, DType
from eltc.base.symbolic import Shape, Size
from eltc.lowering.emit.legalize import hidden
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.loops import Address, counter, taken
from eltc.lowering.forms.steps import Reduction
from eltc.ops.summation import is_ordered
from eltc.runtime.descriptor import Buffer
from eltc.scalar.program import always_run
from eltc.scalar.rewriting import all_values
from eltc.scalar.values import Value, convert, from_bits, greater, lesser

_NEVER_HOISTED = ("read_at", "lookup", "carried")
_COMBINE: Mapping[str, Callable[[Value, Value], Value]] = {
    "add": operator.add,
    "multiply": operator.mul,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "maximum": greater,
    "minimum": lesser,
}


class Point(NamedTuple):
    """One element of a nest."""

    counters: Shape
    numbers: Mapping[int, Size] = {}  # its number in the order of the first so many loops, where that is at hand


class Context:
    """What all parts of one shader share."""

    def __init__(self, builder: Builder, buffers: Sequence[Buffer], legalize: Callable[[Sequence[Value]], list[Value]]):
        self.builder = builder
        self.memory = Memory(self.builder, buffers)
        self._legalize = legalize
        self.types: set[DType] = set()  # that it computes in
        self.primitives: set[str] = set()

    def legalized(self, roots: Sequence[Value]) -> list[Value]:
        roots = self._legalize(roots)
        values = all_values(roots)
        self.types.update(x.dtype for x in values)
        self.primitives.update(x.primitive for x in values)
        return roots


def _with_leaves(values: Sequence[Value], leaf: Callable[[Value], Value]) -> dict[Value, Value]:
    """A copy of each of `values`, which come after their arguments. `leaf` replaces those that load."""
    copies: dict[Value, Value] = {}
    for x in values:
        copy = x.with_args(tuple(copies[y] for y in x.args)) if x.args else x
        copies[x] = leaf(copy) if x.primitive in ("read", "read_at", "lookup") else copy
    return copies


class Combiner:
    """Joins two values of a reduction."""

    def __init__(self, context: Context, reduction: Reduction):
        dtype = reduction.identity.dtype
        operands = (Value("read", (), dtype, number) for number in range(2))
        (self._result,) = context.legalized([_COMBINE[reduction.combine](*operands)])
        self.is_ordered, identity = is_ordered(reduction.combine, dtype), from_bits(reduction.identity.bits, dtype)
        (self.identity,) = context.legalized([hidden(identity) if self.is_ordered else identity])  # 0 + -0.0 is 0
        self.ignores_repeats = reduction.combine not in ("add", "multiply")

    def __call__(self, a: Value, b: Value) -> Value:
        return _with_leaves(all_values([self._result]), lambda read: (a, b)[read.immediate])[self._result]


class Elements:
    """A nest's body. Its reads are numbered as its stage's, and each has a value for every point."""

    def __init__(self, context: Context, nest: Dispatch):
        self._builder, self._memory, self._stage = context.builder, context.memory, nest.stage
        self._extents = nest.extents
        self._results = context.legalized(nest.program.results)
        self._values = all_values(self._results)
        self._types = {x.immediate: x.dtype for x in self._values if x.primitive == "read"}
        self.reads = self._types.keys()  # those that need no computed index

    def address(self, address: Address, point: Point, indexes: Sequence[Size] = ()) -> Size:
        """Loops that the address walks as one need no counters, which are costly to find."""
        for count, number in sorted(point.numbers.items(), reverse=True):
            strides, extents = address.strides, self._extents
            if count and all(strides[axis - 1] == strides[axis] * extents[axis] for axis in range(1, count)):
                offset = address.offset + strides[count - 1] * number
                address = Address(offset, (*[0] * count, *strides[count:]), address.irregular)
                break
        values = {str(counter(axis)): value for axis, value in enumerate(point.counters)}
        values |= {str(taken(number)): index for number, index in enumerate(indexes)}
        return symbolic.substitute(address.expression(), values)

    def load(
        self, reads: Collection[int], points: Sequence[Point], known: dict[Buffer, dict[Size, Value]] | None = None
    ) -> dict[int, list[Value]]:
        """Reads of one buffer share their accesses. `known` has elements by address, and gets those that are loaded."""
        builder, stage = self._builder, self._stage
        addresses = {read: [self.address(stage.reads[read].address, point) for point in points] for read in reads}
        wanted: dict[Buffer, list[Size]] = {}
        for read, own in addresses.items():
            if (buffer := stage.reads[read].buffer) is not None:
                wanted.setdefault(buffer, []).extend(own)
        loaded = {} if known is None else known
        for buffer, own in wanted.items():
            found = loaded.setdefault(buffer, {})
            if missing := [address for address in own if address not in found]:
                found |= self._memory.read(buffer, missing)

        def value(read: int, address: Size) -> Value:
            buffer = stage.reads[read].buffer
            if buffer is not None:
                return loaded[buffer][address]
            position = builder.value(address)  # the legalized body does not expect a constant, so it hides none
            return convert(hidden(position) if isinstance(address, int) else position, self._types[read])

        return {read: [value(read, address) for address in own] for read, own in addresses.items()}

    def hoist(self, invariant: Mapping[int, Value]) -> None:
        """Computes now what follows from these reads alone, before a loop that would repeat it."""
        values: dict[Value, None] = {}
        for x in self._values:
            is_known = x.immediate in invariant if x.primitive == "read" else x.primitive not in _NEVER_HOISTED
            if is_known and all(y in values for y in x.args):
                values[x] = None
        copies = _with_leaves([*values], lambda read: invariant[read.immediate])
        self._builder.compute([copies[x] for x in always_run(self._results) if x in copies])

    def compute(self, reads: Mapping[int, Sequence[Value]], points: Sequence[Point]) -> list[list[Value]]:
        """For each of the stage's writes, its value at each point."""

        def results(number: int, point: Point) -> list[Value]:
            def leaf(x: Value) -> Value:
                return reads[x.immediate][number] if x.primitive == "read" else self._gathered(x, point)

            copies = _with_leaves(self._values, leaf)
            return [copies[x] for x in self._results]

        return [list(column) for column in zip(*(results(*each) for each in enumerate(points)))]

    def _gathered(self, x: Value, point: Point) -> Value:
        builder, (buffer, address) = self._builder, self._stage.reads[x.immediate]
        indexes = [builder.symbol(convert(index, I32)) for index in x.args]
        at = (
            self.address(address, point) + indexes[0]
            if x.primitive == "lookup"
            else self.address(address, point, indexes)
        )
        index = builder.value(at)
        return convert(index, x.dtype) if buffer is None else self._memory.gather(buffer, index)

    def store(self, results: Mapping[int, Sequence[Value]], points: Sequence[Point]) -> None:
        """`results` has the values of some of the stage's writes. Writes to one buffer share their accesses."""
        elements: dict[Buffer, dict[Size, Value]] = {}
        for write, values in results.items():
            buffer, address = self._stage.writes[write]
            assert buffer is not None
            elements.setdefault(buffer, {}).update(zip((self.address(address, point) for point in points), values))
        for buffer, own in elements.items():
            self._memory.write(buffer, own)
