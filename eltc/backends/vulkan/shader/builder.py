"""Builds a shader statement by statement. Between statements, arithmetic is written in primitives."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from eltc.base import symbolic
from eltc.base.dtypes import I32, U32, DType
from eltc.base.symbolic import Size
from eltc.lowering.emit.indexing import as_primitives
from eltc.lowering.emit.linearize import Scope, element_type
from eltc.scalar.values import Value, bitcast, const, named_input

WORKGROUP, THREAD = named_input("workgroup", I32), named_input("thread", I32)
Unrolling: TypeAlias = Literal["None", "Unroll", "DontUnroll"]  # SPIR-V's hints to a driver


class Block(NamedTuple):
    code: tuple[Any, ...]  # instructions, regions and statements
    results: tuple[str, ...]


class Statement(NamedTuple):
    """What `templates/vulkan/statements.mlir.j2` renders with the macro of this name."""

    macro: str
    name: str
    args: tuple[str, ...]
    types: tuple[str, ...]  # of its results
    option: Any = None
    blocks: tuple[Block, ...] = ()


class View(NamedTuple):
    """A binding as an array of vectors of 32-bit words."""

    binding: int
    words: int


class Array(NamedTuple):
    """Memory of one thread, which a driver keeps in registers, or of the workgroup."""

    name: str
    type: str
    length: int
    is_shared: bool


class Builder:
    def __init__(self, *, unrolls: bool):
        self._unrolls = unrolls
        self._scope = Scope()
        self._symbols: dict[str, Value] = {}
        self.parameters: list[str] = []  # the sizes that the host passes
        self.views: dict[View, None] = {}
        self.atomic: dict[int, None] = {}  # the bindings in which it stores parts of words
        self.arrays: dict[Array, DType] = {}

    @property
    def code(self) -> list[Any]:
        return self._scope.code

    def value(self, size: Size) -> Value:
        return as_primitives(size, self._symbol, I32)

    def _symbol(self, name: str) -> Value:
        if name not in self._symbols:
            self._symbols[name] = named_input(f"p{len(self.parameters)}", I32)
            self.parameters.append(name)
        return self._symbols[name]

    def symbol(self, value: Value, bound: Size | None = None) -> Size:
        """An int32 that is never negative as a size, so that addresses made from it can be compared."""
        if value.literal is not None:
            return int(value.literal)
        self._symbols[name := f"%{len(self._symbols)}"] = value
        return symbolic.symbol(name, bound)

    def divided(self, index: Size, divisor: Size) -> tuple[Size, Size]:
        """The quotient and the remainder, for an index of up to 32 bits."""
        if divisor == 1:
            return index, 0
        dividend, by = (bitcast(self.value(size), U32) for size in (index, symbolic.maximum(divisor, 1)))
        quotient = dividend / by
        return self.symbol(bitcast(quotient, I32)), self.symbol(bitcast(dividend - quotient * by, I32), divisor)

    def compute(self, values: Sequence[Value]) -> None:
        """Computes these here, and not in each later block that needs them."""
        self._scope.emit(values)

    def _add(
        self, macro: str, args: Sequence[Value], types: Sequence[DType] = (), option: Any = None, *blocks: Block
    ) -> list[Value]:
        names, name = self._scope.emit(args), self._scope.fresh()
        self.code.append(Statement(macro, name, names, tuple(map(element_type, types)), option, blocks))
        return [named_input(f"{name}#{number}", dtype) for number, dtype in enumerate(types)]

    def load(self, view: View, index: Value) -> list[Value]:
        self.views[view] = None
        return self._add("load", [index], [U32] * view.words, view)

    def load_when_needed(self, binding: int, index: Value) -> Value:
        """A word of a buffer that the shader never writes. It is loaded where a statement first uses it."""
        self.views[View(binding, 1)] = None
        return Value("word", (index,), U32, binding)

    def store(self, binding: int, index: Value, words: Sequence[Value]) -> None:
        self.views[view := View(binding, len(words))] = None
        self._add("store", [index, *words], (), view)

    def store_bits(self, binding: int, index: Value, word: Value, mask: Value) -> None:
        """Changes only the bits of `mask`, while other threads may change the rest of the word.

        It clears some bits and then sets the others. Both steps depend on `word`: when a result overwrites an argument,
        a driver takes them for two buffers, and could else clear an element before it has loaded it.
        """
        self.atomic[binding] = None
        self._add("store_bits", [index, word | ~mask, word & mask], (), binding)

    def array(self, dtype: DType, length: int, *, is_shared: bool = False) -> Array:
        self.arrays[array := Array(f"array{len(self.arrays)}", element_type(dtype), length, is_shared)] = dtype
        return array

    def get(self, array: Array, index: Value) -> Value:
        return self._add("get", [index], [self.arrays[array]], array)[0]

    def put(self, array: Array, index: Value, value: Value) -> None:
        self._add("put", [index, value], (), array)

    def barrier(self) -> None:
        """Waits for all threads of the workgroup, and for what they have put in its arrays."""
        self._add("barrier", ())

    @contextlib.contextmanager
    def _inside(self) -> Iterator[Scope]:
        outer = self._scope
        self._scope = Scope(outer)
        yield self._scope
        self._scope = outer

    def _block(self, build: Callable[[], Sequence[Value] | None]) -> tuple[Block, list[DType]]:
        with self._inside() as scope:
            values = build() or ()
            results = scope.emit(values)
        return Block(tuple(scope.code), results), [value.dtype for value in values]

    def either(
        self,
        condition: Value,
        then: Callable[[], Sequence[Value] | None],
        otherwise: Callable[[], Sequence[Value] | None] = lambda: None,
    ) -> list[Value]:
        """Runs the statements of one function or the other, and gives what that returns."""
        if condition.literal is not None:
            return list((then if condition.literal else otherwise)() or ())
        self.compute([condition])
        (first, types), (second, _) = self._block(then), self._block(otherwise)
        return self._add("either", [condition], types, None, first, second)

    def repeat(
        self,
        count: Size,
        step: Callable[[Size, Sequence[Value]], Sequence[Value] | None],
        state: Sequence[Value] = (),
        unrolling: Unrolling = "None",
    ) -> list[Value]:
        """Runs `step` on each number below `count` and the state, and gives the last state that it returns."""
        if count == 1:
            return list(step(0, state) or ())
        args = [const(0, I32), self.value(count), const(1, I32), *state]
        self.compute(args)
        unrolling = unrolling if self._unrolls else "DontUnroll"
        counter, *carried = (named_input(self._scope.fresh(), value.dtype) for value in args[2:])
        body, types = self._block(lambda: step(self.symbol(counter, count), carried))
        return self._add("repeat", args, types, (unrolling, *(x.name for x in (counter, *carried))), body)
