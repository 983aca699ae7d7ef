"""Ratios between runners, and the groups of measurements that they are reported in."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Sequence

from benchmarks import runners
from benchmarks.records import Measurement
from benchmarks.workloads import DEFAULT_SIZES, WORKLOADS


def fastest_peer(record: Measurement) -> str | None:
    return min((name for name in record.seconds if name in runners.PEERS), key=record.seconds.get, default=None)


def ratio(record: Measurement, over: str | None, under: str = "eltc") -> float | None:
    """One runner's time over another's, if both ran."""
    seconds = record.seconds
    return seconds[over] / seconds[under] if over in seconds and under in seconds else None


def over_fastest_peer(record: Measurement) -> float | None:
    return ratio(record, fastest_peer(record))


def setting(record: Measurement) -> str:
    parts = ["1 thread" if record.threads == 1 else f"{record.threads} threads"]
    if record.section != "overhead":  # which compares one kind of result with the other
        parts.append("fresh results" if record.result == "fresh" else "out=")
    if record.pause:
        parts.append("after a pause")
    return ", ".join(parts)


def grouped(records: Sequence[Measurement]) -> dict[tuple[str, str], list[Measurement]]:
    """By section and setting."""
    groups = defaultdict(list)
    for record in records:
        groups[record.section, setting(record)].append(record)
    return groups


def size_label(size: int) -> str:
    """Rounded, as in 102K or 1.5M."""
    for unit, name in ((1 << 20, "M"), (1 << 10, "K")):
        if size >= unit:
            return f"{round(size / unit, 1 if size < 10 * unit else 0):g}{name}"
    return str(size)


class Grid:
    """eltc's speed over the fastest peer, by workload and size.

    A workload with a size of its own, which is beyond all the others, counts with the largest of them.
    """

    def __init__(self, records: Sequence[Measurement]):
        self.rows: dict[str, dict[int, float]] = defaultdict(dict)
        self.peers: dict[str, dict[int, str]] = defaultdict(dict)
        for record in records:
            if (peer := fastest_peer(record)) and (speed := ratio(record, peer)):
                name, size = record.workload, record.size
                if name in WORKLOADS and size == WORKLOADS[name].own_size:
                    name, size = f"{name} ({size_label(size)})", DEFAULT_SIZES[-1]
                self.rows[name][size], self.peers[name][size] = speed, peer
        self.sizes = sorted({size for row in self.rows.values() for size in row})

    def means_by_size(self) -> dict[int, float]:
        rows = self.rows.values()
        return {size: statistics.geometric_mean(row[size] for row in rows if size in row) for size in self.sizes}
