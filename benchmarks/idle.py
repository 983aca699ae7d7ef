"""The CPU time that a process goes on using after its last call."""

from __future__ import annotations

import dataclasses
import statistics
from collections.abc import Iterator

from benchmarks import remote
from benchmarks.records import Measurement, Settings

USED, WATCHED = "CPU time used, from 10 ms after the last call", "time watched"
_GRACE_SECONDS, _WINDOW_SECONDS = 0.01, 0.1
_SIZE = 1 << 20  # enough for every thread to take part


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    fresh = dataclasses.asdict(dataclasses.replace(settings, results=["fresh"]))
    with remote.process(threads) as ask:  # which has no peer's threads in it
        record = Measurement(**ask("prepare", "idle", "add", _SIZE, threads, fresh))
        if not record.wrong:
            used = [ask("idle_cpu_seconds", _GRACE_SECONDS, _WINDOW_SECONDS) for _ in range(settings.rounds)]
            record.seconds = {USED: statistics.median(used), WATCHED: _WINDOW_SECONDS}
    yield record
