"""The compact tables of a run, as Markdown for the docs: eltc's speed over its peers."""

from __future__ import annotations

import statistics
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from benchmarks import comparison, runners
from benchmarks.comparison import Grid, size_label
from benchmarks.records import Measurement
from benchmarks.tables import factor, table
from benchmarks.workloads import SMALLEST_TENSOR

_TITLES = {
    "workloads": "Over the fastest peer",
    "jobs": "Whole jobs, over the fastest peer",
    "pause": "Over the fastest peer",
    "unaligned": "Over the fastest peer, 16 bytes past a cache line",
}


def _by_size(grid: Grid) -> str:
    def row(name: str, speeds: Mapping[int, float], peers: str) -> list[str]:
        mean = statistics.geometric_mean(speeds.values())
        return [name, *(factor(speeds.get(size)) for size in grid.sizes), factor(mean), peers]

    rows = [
        row(f"`{name}`", speeds, ", ".join(peer for peer, _ in Counter(grid.peers[name].values()).most_common()))
        for name, speeds in grid.rows.items()
    ]
    if len(rows) > 1:
        rows.append(row("Geometric mean", grid.means_by_size(), ""))
    return table(["Workload", *map(size_label, grid.sizes), "Mean", "Fastest peers"], rows)


def _by_peer(records: Sequence[Measurement]) -> str:
    means = {
        peer: factor(statistics.geometric_mean(speeds))
        for peer in runners.PEERS
        if (speeds := [speed for record in records if (speed := comparison.ratio(record, peer))])
    }
    return table(list(means), [list(means.values())])


def parts(records: Sequence[Measurement]) -> Iterator[str]:
    for (section, setting), group in comparison.grouped(records).items():
        if section not in _TITLES or not Grid(group).rows:
            continue
        yield f"### {_TITLES[section]}: {setting}"
        tensors = [record for record in group if record.size >= SMALLEST_TENSOR]
        if (grid := Grid(tensors)).rows:
            yield _by_size(grid)
            yield "Over one peer at a time, as a geometric mean of the cases that it has:"
            yield _by_peer(tensors)
        if (grid := Grid([record for record in group if record.size < SMALLEST_TENSOR])).rows:
            yield f"Below {size_label(SMALLEST_TENSOR)} elements:"
            yield _by_size(grid)
