"""How a tile of one operand is moved between memory and the lanes of a vector."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from eltc.base.symbolic import Shape, Size

BYTE_SQUARE = 16  # the bytes within which all vector units interleave two registers in one instruction
_MAX_GAP = 8  # unwanted elements that are cheaper to load and drop than to load around


class Piece(NamedTuple):
    """Elements that are contiguous in memory."""

    offset: Size  # from the tile's first element
    length: int
    start: int  # in the concatenation of all pieces


def lanes(tile: Sequence[int], slowest: Collection[int] = ()) -> list[tuple[int, ...]]:
    """Each lane's place in the tile, with the last loop running fastest, except for the loops `slowest`."""
    return sorted(itertools.product(*map(range, tile)), key=lambda lane: [lane[axis] for axis in slowest])


def pieces(tile: Sequence[tuple[int, ...]], strides: Shape, *, gaps: bool) -> tuple[list[Piece], list[int]]:
    """The pieces that hold a tile's lanes, and where each lane is in their concatenation.

    With `gaps`, a piece may cover elements between those that are wanted, but none before or after them.
    """
    known = [stride if isinstance(stride, int) else 0 for stride in strides]
    places = [
        (
            sum(i * s for i, s, k in zip(lane, strides, known) if i and not k),
            sum(map(int.__mul__, lane, known)),
        )
        for lane in tile
    ]
    runs: dict[Size, set[int]] = {}
    for base, offset in places:
        runs.setdefault(base, set()).add(offset)
    found: list[Piece] = []
    position: dict[tuple[Size, int], int] = {}
    total = 0
    for base, offsets in runs.items():
        previous = None
        for offset in sorted(offsets):
            if previous is None or offset - previous > 1 + _MAX_GAP * gaps:
                found.append(Piece(base + offset, 0, total))
                previous = offset - 1
            total += offset - previous
            found[-1] = found[-1]._replace(length=total - found[-1].start)
            position[base, offset] = total - 1
            previous = offset
    return found, [position[place] for place in places]


def transposing_steps(found: Sequence[Piece], places: Sequence[int]) -> list[list[int]]:
    """Shuffles that bring pieces of bytes into the order of `places`, if that transposes squares of 16; or none.

    Each step interleaves pairs of rows, which takes one instruction for a register. From a single shuffle, LLVM makes
    code that grows with the square of the number of pieces.
    """
    side, count = BYTE_SQUARE, len(found)
    if count % side or any(piece.length != side for piece in found):
        return []
    if list(places) != [piece * side + i for i in range(side) for piece in range(count)]:
        return []
    squares, half = count // side, side // 2
    order = list(itertools.product(range(side), range(squares), range(side)))  # a register has one row of each square
    side_by_side = [(square * side + row) * side + i for row, square, i in order]
    interleaved = [((row // 2 + i % 2 * half) * squares + n) * side + row % 2 * half + i // 2 for row, n, i in order]
    return [side_by_side, *[interleaved] * half.bit_length()]
