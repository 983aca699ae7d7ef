"""Cuts the loops of a call whose arrays are larger than a GPU binds, and which cannot run in slabs.

Each dispatch runs by itself, once for each piece of its loops, and binds only the range of each buffer that the piece
touches. Its code gets further sizes: where the piece starts, how long it is, and where the ranges start.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from eltc.base import symbolic
from eltc.base.symbolic import Size
from eltc.lowering.forms.dispatches import Dispatch, Fused, Scheduled
from eltc.lowering.forms.loops import Address, counter, size_symbols
from eltc.lowering.forms.steps import Access
from eltc.runtime.descriptor import OFFSET_ALIGNMENT, Buffer, Piece, runs_dispatch

_MAX_PIECES = 1024  # of one dispatch
_MAX_INDEX = 2**31  # an address that only adds and multiplies may wrap beyond it, and any other must not
_Box = Mapping[int, range]  # the part of each loop that is cut


def in_pieces(scheduled: Scheduled, lengths: Mapping[Buffer, int], limit: int, max_sizes: int) -> Scheduled:
    """`lengths` has each buffer's bytes. Where no pieces are within `limit`, it gives the call as it is."""
    code, values = scheduled.code, scheduled.likely_values
    dispatches, pieces = [], []
    for number, dispatch in enumerate(code.dispatches):
        cutter = _Cutter(dispatch, f"piece{number}", values, lengths, limit)
        if (own := cutter.pieces()) is None:
            return scheduled
        dispatches.append(cutter.dispatch())
        if len(size_symbols(*dispatches[-1].sizes)) > max_sizes:
            return scheduled
        pieces += [Piece(ranges, {**sizes, runs_dispatch(number): 1}) for ranges, sizes in own]
    added = {name: 0 for piece in pieces for name in piece.sizes}
    code = code._replace(dispatches=tuple(dispatches), sizes=(*code.sizes, *added))
    return scheduled._replace(code=code, values={**scheduled.values, **added}, slabs=None, pieces=tuple(pieces))


class _Cutter:
    def __init__(
        self,
        dispatch: Dispatch | Fused,
        name: str,
        values: Mapping[str, int],
        lengths: Mapping[Buffer, int],
        limit: int,
    ):
        self._dispatch, self._name, self._values, self._lengths, self._limit = dispatch, name, values, lengths, limit
        self._large = [buffer for buffer in dispatch.buffers if lengths[buffer] > limit]
        self._extents = [[symbolic.evaluate(n, values) for n in phase.extents] for phase in dispatch.phases]
        if isinstance(dispatch, Fused):  # only its rows can be cut, which each phase's outermost loop counts
            self._whole = {0: math.gcd(*(extents[0] for extents in self._extents))}
        else:
            self._whole = dict(enumerate(self._extents[0][: -1 if dispatch.stage.reduction else None]))
        self._sides = dict(self._whole)

    @property
    def _cut(self) -> list[int]:
        return [axis for axis, side in self._sides.items() if side < self._whole[axis]]

    def _symbol(self, *parts: object) -> str:
        return "_".join(map(str, (self._name, *parts)))

    def _boxes(self, sides: Mapping[int, int]) -> Iterator[_Box]:
        loops = [[range(n)[i : i + sides[axis]] for i in range(0, n, sides[axis])] for axis, n in self._whole.items()]
        return (dict(zip(self._whole, parts)) for parts in itertools.product(*loops))

    def _ranges(self, box: _Box) -> dict[Buffer, tuple[int, int]]:
        """The offset and the length in bytes of what this piece may touch of each large buffer."""
        reach: dict[Buffer, list[float]] = {buffer: [] for buffer in self._large}
        for phase, extents in zip(self._dispatch.phases, self._extents):
            known: dict[str, Size] = {**self._values}
            for axis, extent in enumerate(extents):
                scale, part = (extent // self._whole[axis], box[axis]) if axis in box else (1, range(extent))
                known[str(counter(axis))] = part.start * scale + counter(axis, len(part) * scale)
            for buffer, address in phase.stage.accesses:
                if buffer in reach:
                    reach[buffer] += symbolic.bounds(symbolic.substitute(address.expression(), known))
        found = {}
        for buffer, ends in reach.items():
            start = int(max(min(ends), 0)) * buffer.dtype.itemsize // OFFSET_ALIGNMENT * OFFSET_ALIGNMENT
            found[buffer] = start, int(min((max(ends) + 1) * buffer.dtype.itemsize, self._lengths[buffer])) - start
        return found

    def _excess(self, sides: Mapping[int, int]) -> int:
        return sum(max(n - self._limit, 0) for box in self._boxes(sides) for _, n in self._ranges(box).values())

    def _spans(self, sides: Mapping[int, int]) -> int:
        """The bytes of the largest piece."""
        return max(sum(n for _, n in self._ranges(box).values()) for box in self._boxes(sides))

    def pieces(self) -> list[Piece] | None:
        """Halves whichever loop shrinks the pieces most, until all fit."""
        accesses = [access for phase in self._dispatch.phases for access in phase.stage.accesses]
        may_wrap = any(self._lengths[buffer] // buffer.dtype.itemsize >= _MAX_INDEX for buffer in self._large)
        if may_wrap and any(buffer is None or address.irregular != 0 for buffer, address in accesses):
            return None
        while self._excess(self._sides):
            halved = [{**self._sides, axis: -(-side // 2)} for axis, side in self._sides.items() if side > 1]
            if not halved or math.prod(-(-n // self._sides[axis]) for axis, n in self._whole.items()) >= _MAX_PIECES:
                return None
            self._sides = min(halved, key=self._spans)
        return [*map(self._piece, self._boxes(self._sides))]

    def _piece(self, box: _Box) -> Piece:
        ranges = self._ranges(box)
        sizes = {self._symbol(buffer): start // OFFSET_ALIGNMENT for buffer, (start, _) in ranges.items()}
        for axis in self._cut:
            sizes |= {self._symbol("first", axis): box[axis].start, self._symbol("count", axis): len(box[axis])}
        return Piece(ranges, sizes)

    def dispatch(self) -> Dispatch | Fused:
        """The dispatch that serves any one piece."""
        phases = tuple(map(self._phase, self._dispatch.phases, self._extents))
        return dataclasses.replace(self._dispatch, phases=phases) if isinstance(self._dispatch, Fused) else phases[0]

    def _phase(self, phase: Dispatch, whole: Sequence[int]) -> Dispatch:
        def size(what: str, axis: int) -> Size:
            return symbolic.symbol(self._symbol(what, axis)) * (whole[axis] // self._whole[axis])

        def moved(access: Access) -> Access:
            buffer, (offset, strides, irregular) = access
            offset += sum(strides[axis] * size("first", axis) for axis in self._cut)
            if buffer is not None and buffer in self._large:
                offset -= symbolic.symbol(self._symbol(buffer)) * (OFFSET_ALIGNMENT // buffer.dtype.itemsize)
            shifted = {str(counter(axis)): counter(axis) + size("first", axis) for axis in self._cut}
            return Access(buffer, Address(offset, strides, symbolic.substitute(irregular, shifted)))

        extents = tuple(size("count", axis) if axis in self._cut else n for axis, n in enumerate(phase.extents))
        return dataclasses.replace(phase, extents=extents, stage=phase.stage.with_accesses(moved))
