"""Checks what every nest pass must leave true. Dynamic sizes are checked at their likely values."""

from __future__ import annotations

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from eltc.base.layout import Layout
from eltc.base.symbolic import estimate
from eltc.lowering.forms.nests import Group, LoopNest, Nests
from eltc.lowering.forms.steps import Access
from eltc.runtime.descriptor import Buffer


def verify_nests(nests: Nests, arguments: Sequence[Layout]) -> None:
    """Raises AssertionError unless the nests are well formed, stay inside their buffers, and write each result once."""
    written: Counter[Buffer] = Counter()
    runs: defaultdict[Buffer, list[tuple[int, int]]] = defaultdict(list)  # a result's writes that have no gaps
    fits = not any(estimate(condition.zero) for condition in nests.conditions)  # or no call has the likely sizes
    for group in nests.groups:
        for number, nest in enumerate(group.nests):
            repeats = estimate(group.blocking.repeats(number)) if group.blocking else 1
            nest.stage.check(len(nest.loops))
            for buffer, _ in nest.stage.reads:
                assert buffer is None or buffer.role != "result", f"{buffer} is read"
                assert buffer is None or buffer.role != "scratch" or buffer in written, f"nothing has written {buffer}"
            extents = [*map(estimate, nest.extents)]
            for write in nest.stage.writes:
                assert write.buffer is not None
                written[write.buffer] += repeats * (count := _elements_written(nest, write, extents))
                if write.buffer.role == "result" and count and repeats == 1 and write.address.is_dense(nest.extents):
                    runs[write.buffer].append((estimate(write.address.offset), count))
            if fits and repeats and 0 not in extents:
                _check_bounds(nest, extents, group, nests, arguments)
    for key, layout in enumerate(nests.results if fits else ()):
        count, wanted = written[Buffer("result", key, layout.dtype)], math.prod(map(estimate, layout.shape))
        assert count == wanted, f"result {key} has {wanted} elements, but {count} are written"
        for (start, count), (following, _) in itertools.pairwise(sorted(runs[Buffer("result", key, layout.dtype)])):
            assert start + count <= following, f"elements of result {key} from {following} on are written twice"


def _elements_written(nest: LoopNest, write: Access, extents: Sequence[int]) -> int:
    """Checks that no two steps of the loops write the same element, but for those that a reduction combines."""
    strides = write.address.strides
    assert write.address.irregular == 0, f"{write} is scattered"
    if nest.stage.reduction is not None:
        assert strides[-1] == 0, f"the reduced loop moves {write}"
        strides, extents = strides[:-1], extents[:-1]
    for axis, (stride, extent) in enumerate(zip(strides, nest.extents)):
        assert stride != 0 or extent == 1, f"{write} ignores loop {axis}, and has no reduction"
    return math.prod(extents)


def _check_bounds(
    nest: LoopNest, extents: Sequence[int], group: Group, nests: Nests, arguments: Sequence[Layout]
) -> None:
    stage = nest.stage
    homes, ends_early = group.homes, stage.reduction is not None and stage.reduction.left is not None
    for number, (buffer, address) in enumerate(stage.accesses):
        if buffer is None or address.irregular != 0 or (ends_early and number < len(stage.reads)):
            continue
        if buffer in homes:  # it was checked while it was still a whole array
            continue
        reaches = [estimate(stride) * (extent - 1) for stride, extent in zip(address.strides, extents)]
        first = estimate(address.offset) + sum(reach for reach in reaches if reach < 0)
        last = estimate(address.offset) + sum(reach for reach in reaches if reach > 0)
        length = _length(buffer, nests, arguments)
        assert 0 <= first <= last < length, f"{buffer} has {length} elements, but {first} to {last} are used"


def _length(buffer: Buffer, nests: Nests, arguments: Sequence[Layout]) -> int:
    if buffer.role == "numbers":
        return len(nests.slots[buffer.dtype])
    if buffer.role == "constant":
        return nests.constants[buffer.key].size
    layout = {"argument": arguments, "result": nests.results, "scratch": nests.scratch}[buffer.role][buffer.key]
    return 1 + sum(abs(estimate(stride)) * (estimate(n) - 1) for n, stride in zip(layout.shape, layout.strides))
