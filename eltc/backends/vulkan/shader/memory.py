"""Loads and stores a thread's elements with the widest accesses that their addresses allow.

All memory is 32-bit words. A word is touched only if it has an element that is wanted, or lies between two such, so no
access leaves its buffer. Where only a call knows an alignment, the shader tests it.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from eltc.backends.vulkan.shader.builder import Builder, View
from eltc.backends.vulkan.widening import widened_type
from eltc.base import symbolic
from eltc.base.dtypes import U32, U64, DType, storage_type
from eltc.base.symbolic import Size
from eltc.lowering.plan.axes import power_of_two_below
from eltc.runtime.descriptor import Buffer
from eltc.scalar.values import Value, bitcast, const, convert, equal, lesser, not_equal

WORD, VECTOR = 4, 16  # bytes
_ALL_BITS = 0xFFFFFFFF


def alignment(size: Size, most: int) -> int:
    """The greatest power of two, up to `most`, that is known to divide `size`."""
    return math.gcd(most, *(factor for _, factor in symbolic.terms(size)))


class _Span(NamedTuple):
    """Elements that lie close together, from byte `base + start` up to `base + end`."""

    base: Size
    start: int
    end: int
    places: Mapping[Size, int]  # for each element's address, its byte from `base`

    @property
    def width(self) -> int:
        """The widest access that it can use."""
        return min(max(power_of_two_below(self.end - self.start), WORD), VECTOR)

    @property
    def is_placed(self) -> bool:
        """Whether the code knows how it lies among accesses of that width."""
        return alignment(self.base, self.width) == self.width


def _spans(addresses: Sequence[Size], itemsize: int, gap: int) -> Iterator[_Span]:
    """Neighbours in a span have at most `gap` bytes between them."""
    groups: dict[Size, dict[int, Size]] = {}
    for address in addresses:
        offset = sum(factor for atoms, factor in symbolic.terms(address) if not atoms)
        groups.setdefault((address - offset) * itemsize, {})[offset * itemsize] = address
    for base, group in groups.items():
        runs: list[list[int]] = []
        for byte in sorted(group):
            if not runs or byte - runs[-1][-1] - itemsize > gap:
                runs.append([])
            runs[-1].append(byte)
        for run in runs:
            yield _Span(base, run[0], run[-1] + itemsize, {group[byte]: byte for byte in run})


def _vectors(base: Size, first: int, end: int) -> Iterator[tuple[Size, range]]:
    """Covers the words from `first` up to `end` after byte `base`: each vector's index, and its words."""
    while first < end:
        byte = base + WORD * first
        words = min(alignment(byte, VECTOR) // WORD, power_of_two_below(end - first))
        yield byte // (WORD * words), range(first, first + words)
        first += words


def _element(words: Mapping[int, Value], byte: int, dtype: DType) -> Value:
    word = words[byte // WORD]
    if dtype.itemsize == 8:
        return bitcast(convert(word, U64) | convert(words[byte // WORD + 1], U64) << 32, dtype)
    return bitcast(word >> 8 * (byte % WORD) if byte % WORD else word, widened_type(dtype))


def _packed(elements: Mapping[int, Value], itemsize: int) -> tuple[dict[int, Value], dict[int, int]]:
    """The words that hold the elements at these bytes, and for each a mask of the bits that are theirs."""
    parts: dict[int, list[Value]] = {}
    masks: dict[int, int] = {}
    for byte, x in sorted(elements.items()):
        number, shift, mask = byte // WORD, 8 * (byte % WORD), _ALL_BITS >> 8 * max(WORD - itemsize, 0)
        if itemsize == 8:
            pieces = [convert(bitcast(x, U64), U32), convert(bitcast(x, U64) >> 32, U32)]
        else:
            pieces = [bitcast(x, U32) if itemsize == WORD else (bitcast(x, U32) & mask) << shift]
        for each, piece in enumerate(pieces, number):
            parts.setdefault(each, []).append(piece)
            masks[each] = masks.get(each, 0) | mask << shift
    return {number: functools.reduce(operator.or_, pieces) for number, pieces in parts.items()}, masks


def _shifted_in(low: Value, high: Value, shift: Value) -> Value:
    """The word that starts `shift` bits into `low`. A shift by 32 is undefined, so that one takes two steps."""
    return low >> shift | high << 1 << (shift ^ 31)


class Memory:
    def __init__(self, builder: Builder, buffers: Sequence[Buffer]):
        self._builder, self._buffers = builder, buffers

    def gather(self, buffer: Buffer, index: Value) -> Value:
        """One element of a buffer that the shader never writes, at a computed index."""
        binding, dtype = self._buffers.index(buffer), storage_type(buffer.dtype)
        if dtype.itemsize >= WORD:
            count = dtype.itemsize // WORD
            words = {k: self._builder.load_when_needed(binding, index * count + k) for k in range(count)}
        else:
            byte = index * dtype.itemsize
            words = {0: self._builder.load_when_needed(binding, byte >> 2) >> bitcast((byte & 3) << 3, U32)}
        return _element(words, 0, dtype)

    def read(self, buffer: Buffer, addresses: Sequence[Size]) -> dict[Size, Value]:
        binding, dtype, found = self._buffers.index(buffer), storage_type(buffer.dtype), dict[Size, Value]()
        for span in _spans(addresses, dtype.itemsize, VECTOR - 1):
            if span.is_placed:
                origin, words = 0, self._load(binding, span.base, span.start // WORD, -(-span.end // WORD))
            else:
                origin, words = span.start, dict(enumerate(self._load_anywhere(binding, span)))
            found |= {address: _element(words, byte - origin, dtype) for address, byte in span.places.items()}
        return found

    def _load(self, binding: int, base: Size, first: int, end: int) -> dict[int, Value]:
        builder, words = self._builder, dict[int, Value]()
        for index, numbers in _vectors(base, first, end):
            words.update(zip(numbers, builder.load(View(binding, len(numbers)), builder.value(index))))
        return words

    def _is_aligned(self, span: _Span) -> tuple[Value, Size]:
        """Whether the span starts on an access of its width, and its first byte if it does."""
        first = self._builder.value(span.base + span.start)
        index = self._builder.symbol(first >> span.width.bit_length() - 1)
        return equal(first & span.width - 1, 0), index * span.width

    def _load_anywhere(self, binding: int, span: _Span) -> list[Value]:
        """The span's bytes as words, from its first on."""
        builder, byte, length = self._builder, span.base + span.start, span.end - span.start
        count = -(-length // WORD)

        def word(index: Value) -> Value:
            return builder.load(View(binding, 1), index)[0]

        def by_words() -> list[Value]:
            if alignment(byte, WORD) == WORD:
                return [word(builder.value(byte // WORD + number)) for number in range(count)]
            first = builder.value(byte)
            words, shift = [word((first >> 2) + number) for number in range(count)], bitcast((first & 3) << 3, U32)
            if len(span.places) == 1:  # an element never straddles two words
                return [words[0] >> shift]
            words.append(word(lesser((first >> 2) + count, first + (length - 1) >> 2)))
            return [_shifted_in(low, high, shift) for low, high in itertools.pairwise(words)]

        if span.width == WORD:
            return by_words()
        is_aligned, start = self._is_aligned(span)
        return builder.either(is_aligned, lambda: [*self._load(binding, start, 0, count).values()], by_words)

    def write(self, buffer: Buffer, elements: Mapping[Size, Value]) -> None:
        binding, itemsize = self._buffers.index(buffer), buffer.dtype.itemsize
        for span in _spans([*elements], itemsize, 0):
            origin = 0 if span.is_placed else span.start
            words, masks = _packed({byte - origin: elements[at] for at, byte in span.places.items()}, itemsize)
            if span.is_placed:
                self._store(binding, span.base, words, masks)
            else:
                self._store_anywhere(binding, span, words, masks)

    def _store(self, binding: int, base: Size, words: Mapping[int, Value], masks: Mapping[int, int]) -> None:
        builder, whole = self._builder, [number for number, mask in masks.items() if mask == _ALL_BITS]
        for index, numbers in _vectors(base, min(whole), max(whole) + 1) if whole else ():
            builder.store(binding, builder.value(index), [words[number] for number in numbers])
        for number, mask in masks.items():
            if mask != _ALL_BITS:
                builder.store_bits(binding, builder.value(base // WORD + number), words[number], const(mask, U32))

    def _store_anywhere(self, binding: int, span: _Span, words: Mapping[int, Value], masks: Mapping[int, int]) -> None:
        builder, byte = self._builder, span.base + span.start
        builder.compute([*words.values()])

        def by_words() -> None:
            if alignment(byte, WORD) == WORD:
                self._store(binding, WORD * builder.symbol(builder.value(byte // WORD)), words, masks)
            else:
                self._store_shifted(binding, builder.value(byte), words, masks, straddles=len(span.places) > 1)

        if span.end - span.start < WORD:
            by_words()
        else:
            is_aligned, start = self._is_aligned(span)
            builder.either(is_aligned, lambda: self._store(binding, start, words, masks), by_words)

    def _store_shifted(
        self, binding: int, first: Value, words: Mapping[int, Value], masks: Mapping[int, int], *, straddles: bool
    ) -> None:
        """Stores words from any byte on. The words at both ends are shared with other threads."""
        builder, shift = self._builder, bitcast((first & 3) << 3, U32)

        def moved(parts: Mapping[int, Value], number: int) -> Value:
            own = [parts[number] << shift] if number in parts else []
            carried = [parts[number - 1] >> 1 >> (shift ^ 31)] if number else []
            return functools.reduce(operator.or_, own + carried)

        for number in range(len(words) + straddles):
            index, word = (first >> 2) + number, moved(words, number)
            mask = moved({k: const(bits, U32) for k, bits in masks.items()}, number)
            store = functools.partial(builder.store_bits, binding, index, word, mask)
            if number and masks.get(number) == _ALL_BITS:
                builder.store(binding, index, [word])
            elif number == len(words):
                builder.either(not_equal(mask, 0), store)
            else:
                store()
