"""Chooses the phase that asks for an array's next block of rows, so that memory is not idle meanwhile."""

from __future__ import annotations

from collections.abc import Container, Sequence
from typing import NamedTuple

from eltc.backends.cpu.costs import COSTS
from eltc.lowering.forms.steps import Stage
from eltc.runtime.descriptor import Buffer

_BEYOND_THE_NEAR_CACHES = 2 << 20  # bytes


class Prefetch(NamedTuple):
    phase: int
    from_bytes: int  # a smaller array is near enough, and its next block would only evict this one


def prefetches(phases: Sequence[Stage], local: Container[Buffer]) -> dict[Buffer, Prefetch]:
    """Of the phases that read an array again, the one that writes least does it, since stores take the same path."""

    def written(number: int) -> int:
        writes = phases[number].writes
        return sum(b.dtype.itemsize for b, address in writes if b and b not in local and address.strides[-1] != 0)

    readers: dict[Buffer, list[int]] = {}
    seen: set[Buffer] = set()
    for number, stage in enumerate(phases):
        for buffer, address in stage.reads:
            if buffer and buffer in seen and buffer not in local and address.strides[0] != 0:
                readers.setdefault(buffer, []).append(number)
        seen.update(stage.buffers)
    found = {}
    for buffer, numbers in readers.items():
        phase = min(reversed(numbers), key=written)
        is_busy = written(phase) >= buffer.dtype.itemsize
        found[buffer] = Prefetch(phase, _BEYOND_THE_NEAR_CACHES if is_busy else COSTS.cache_bytes)
    return found
