"""Finds blocks of rows for nests that read their neighbours' rows too, as chained stencils do.

Each workgroup computes, of every temporary, the rows that its own rows of the results need: those, and a halo. Short
rows are taken a block at a time, on the stack. Long ones are taken one at a time, with the last few of each temporary
in a ring, so that the halo is computed only once for a whole strip of rows.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from eltc.backends.cpu.blocks import is_held_whole
from eltc.backends.cpu.stack import fitting_the_stack
from eltc.backends.cpu.walks import Walk, WalkedNest, row_length
from eltc.base import symbolic
from eltc.base.inequalities import greatest
from eltc.base.layout import Layout
from eltc.base.symbolic import Size, ceildiv, estimate, is_at_most
from eltc.lowering.backend import Backend
from eltc.lowering.forms.loops import Loop
from eltc.lowering.forms.nests import BLOCK, OWN_ROW, Blocking, Group, LoopNest, Move, Span
from eltc.lowering.forms.steps import Access
from eltc.lowering.plan.loops import numbered
from eltc.runtime.descriptor import Buffer

_MAX_PHASES = 64
_STACK_ROOM = 16 << 10  # bytes of one temporary
_ROWS_PER_HALO_ROW = 4  # in a block on the stack, at least; a strip has twice as many
_LEAST_RING_ROW = 64  # elements, which must pay for starting each phase
_LEAST_STRIP = 32768  # elements

Need: TypeAlias = tuple[int, int]  # from the first row of a block plus the one, to its last row plus the other


class Found(NamedTuple):
    group: Group
    rings: Mapping[Buffer, Layout]  # all that is left of these scratch buffers


class _Run(NamedTuple):
    """Nests that can be the phases of one dispatch."""

    phases: Sequence[tuple[WalkedNest, Need]]
    local: Mapping[Buffer, Need]


def with_halos(
    end: int,
    walked: Callable[[int], WalkedNest | None],
    uses: Mapping[Buffer, Sequence[int]],
    scratch: Sequence[Layout],
    backend: Backend,
) -> Found | None:
    """The longest group that ends before the nest `end`. `uses` has the numbers of the nests that use each buffer."""
    for run in reversed(list(_runs(end, walked, uses))):
        layouts = {buffer: scratch[buffer.key] for buffer in run.local}
        largest = max(estimate(symbolic.product(x.shape)) * x.dtype.itemsize for x in layouts.values())
        if 2 * largest <= backend.costs.cache_bytes:  # they stay in a cache as they are
            return None
        found = _on_the_stack(run, layouts, backend) or _in_rings(run, layouts, backend)
        if found is not None and found.group.blocking is not None:
            bindings = len(found.group.buffers) - len(found.group.blocking.local)
            if bindings <= backend.max_bindings and _distinct_sizes(found.group) <= backend.max_size_symbols:
                return found
    return None


def _hull(*needs: Need) -> Need:
    return min(low for low, _ in needs), max(high for _, high in needs)


def _runs(end: int, walked: Callable[[int], WalkedNest | None], uses: Mapping[Buffer, Sequence[int]]) -> Iterator[_Run]:
    """Ever longer runs of nests, each with some temporary that it alone writes and reads."""
    phases: list[tuple[WalkedNest, Need]] = []
    needs: dict[Buffer, Need | None] = {}  # None where the readers need rows that are far from their own
    local: dict[Buffer, Need] = {}
    written: set[Buffer] = set()
    for start in reversed(range(max(end - _MAX_PHASES, 0), end)):
        if (each := walked(start)) is None:
            return
        made = [buffer for buffer, _ in each.nest.stage.writes if buffer is not None]
        kept = [buffer for buffer in made if buffer.role == "result" or uses[buffer][-1] >= end]
        wanted = [needs.get(buffer, (0, 0)) for buffer in made]
        if None in wanted:
            return
        need = _hull(*filter(None, wanted), *[(0, 0)] * bool(kept))
        if kept and need != (0, 0):  # two workgroups would write the same rows
            return
        local |= {buffer: _hull(need, local.get(buffer, need)) for buffer in made if buffer not in kept}
        written.update(made)
        for (buffer, _), walk in zip(each.nest.stage.reads, each.walks):
            if buffer in written:  # it holds another value here
                return
            if buffer is not None and buffer.role == "scratch":
                own = walk and (need[0] + walk.reach[0], need[1] + walk.reach[1])
                others = needs.get(buffer, own)
                needs[buffer] = own and others and _hull(own, others)
        phases.insert(0, (each, need))
        if local and all(uses[buffer][0] >= start for buffer in local):
            yield _Run(list(phases), dict(local))


def _rows_of(run: _Run) -> Size:
    """Those that the workgroups share out."""
    ends = (x.first + x.rows for x, _ in run.phases if any(b not in run.local for b, _ in x.nest.stage.writes))
    return functools.reduce(greatest, dict.fromkeys(ends))


def _halos(run: _Run) -> dict[Buffer, int]:
    return {buffer: high - low for buffer, (low, high) in run.local.items()}


def _on_the_stack(run: _Run, layouts: Mapping[Buffer, Layout], backend: Backend) -> Found | None:
    room = min(_STACK_ROOM // max(buffer.dtype.itemsize for buffer in layouts), backend.costs.row_elements)
    halo = max(_halos(run).values())
    longest = functools.reduce(greatest, dict.fromkeys(map(row_length, layouts.values())))
    if not is_at_most(longest * (_ROWS_PER_HALO_ROW * halo + halo + 1), room):
        return None
    nests = [each.nest for each, _ in run.phases]
    local = fitting_the_stack(dict.fromkeys(layouts, room), nests)
    if len(local) < len(layouts) or any(each.rows != 1 and is_held_whole(each.nest) for each, _ in run.phases):
        return None

    def place(buffer: Buffer, walk: Walk) -> Size:
        return walk.row - BLOCK - run.local[buffer][0]

    placed, spans = zip(*(_phase(each, need, run.local, place) for each, need in run.phases))
    blocking = Blocking(_rows_of(run), room // longest - halo, local, tuple(spans), tuple(_halos(run).items()))
    return Found(Group(placed, blocking), {})


def _in_rings(run: _Run, layouts: Mapping[Buffer, Layout], backend: Backend) -> Found | None:
    # Each phase runs as many rows ahead as its readers need, and a ring reaches from there back to the last reader.
    oldest = {buffer: lead for buffer, (_, lead) in run.local.items()}
    for each, (_, lead) in run.phases:
        for (buffer, _), walk in zip(each.nest.stage.reads, each.walks):
            if buffer in oldest and walk is not None:
                oldest[buffer] = min(oldest[buffer], lead + walk.reach[0])
    kept = {buffer: run.local[buffer][1] - oldest[buffer] + 1 for buffer in layouts}
    lengths = {buffer: row_length(layout) for buffer, layout in layouts.items()}
    nbytes = sum(kept[buffer] * estimate(lengths[buffer]) * buffer.dtype.itemsize for buffer in layouts)
    rows, shortest = _rows_of(run), min(lengths.values(), key=estimate)
    least_rows = 2 * _ROWS_PER_HALO_ROW * max(_halos(run).values())
    if nbytes > 2 * backend.costs.cache_bytes or estimate(shortest) < _LEAST_RING_ROW or estimate(rows) < least_rows:
        return None
    wanted = symbolic.maximum(_LEAST_STRIP // symbolic.maximum(shortest, 1), max(least_rows, 1))
    strips = 2 * symbolic.maximum(ceildiv(rows, 2 * wanted), 1)

    def place(buffer: Buffer, walk: Walk) -> Size:
        return BLOCK * kept[buffer] + walk.row % kept[buffer]

    nests, spans = [], []
    for each, need in run.phases:
        nest, span = _phase(each, need, run.local, place)
        nests.append(nest if each.rows == 1 else _one_row(nest, each.steps))
        spans.append(span)
    block = symbolic.maximum(ceildiv(rows, strips), 1)
    blocking = Blocking(rows, block, (), tuple(spans), tuple(_halos(run).items()), slides=True)
    rings = {buffer: Layout.dense(buffer.dtype, (strips * kept[buffer], lengths[buffer])) for buffer in layouts}
    return Found(Group(nests, blocking), rings)


def _phase(
    each: WalkedNest, need: Need, local: Container[Buffer], place: Callable[[Buffer, Walk], Size]
) -> tuple[LoopNest, Span]:
    """The nest, whose addresses in temporaries now start with their rows, and how rows move all its addresses."""
    stage, accesses, moves = each.nest.stage, list[Access](), list[Move]()
    for (buffer, address), walk in zip(stage.accesses, each.walks):
        if buffer is not None and buffer in local:
            assert walk is not None
            accesses.append(Access(buffer, address._replace(offset=walk.column)))
            moves.append(Move(place(buffer, walk), walk.length))
        else:
            accesses.append(Access(buffer, address))
            moves.append(Move(0, 0) if each.rows == 1 else Move(OWN_ROW, each.steps * address.strides[0]))
    return each.nest._replace(stage=stage.with_all(accesses)), Span(
        each.first, each.rows, each.steps, need, tuple(moves)
    )


def _one_row(nest: LoopNest, steps: Size) -> LoopNest:
    """The nest for one row, which takes so many steps of its outermost loop."""
    outermost, *inner = nest.loops
    if steps != 1 or len(inner) == (nest.stage.reduction is not None):
        return nest._replace(loops=[Loop(outermost.counter, steps, steps == 1), *inner])
    stage = nest.stage.with_addresses(lambda x: numbered(inner, [x._replace(strides=x.strides[1:])])[1][0])
    return nest._replace(loops=numbered(inner, [])[0], stage=stage)


def _distinct_sizes(group: Group) -> int:
    """About how many symbols its code needs. With too many, some would be compiled in."""
    assert group.blocking is not None
    spans = group.blocking.spans
    rows = {size for span in spans for size in (span.first, span.rows)}
    extents = {extent for nest in group.nests for extent in nest.extents}
    addresses = {move.length for span in spans for move in span.moves}
    addresses |= {address.offset for nest in group.nests for _, address in nest.stage.writes}
    return 4 + sum(estimate(size) > 8 for sizes in (rows, extents, addresses) for size in sizes)
