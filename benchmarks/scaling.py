"""eltc on several threads against eltc on one, warm and after a pause.

The two processes take turns. The machine's speed drifts too much to compare one part of a run with a later one.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping

from benchmarks import measure, remote, timing
from benchmarks.records import Measurement, Settings
from benchmarks.workloads import WORKLOADS

ONE_THREAD = "eltc on one thread"
_WORKLOADS = ("add", "quantized_add")
_MORE_ROUNDS = 3  # two runners' turns are cheap, and their bar is a close one


def _compare(
    processes: Mapping[str, remote.Ask], workload: str, size: int, threads: int, settings: Settings
) -> Iterator[Measurement]:
    request = "prepare", "threads", workload, size, threads, dataclasses.asdict(settings)
    checked = [Measurement(**ask(*request)) for ask in processes.values()]
    if wrong := [record for record in checked if record.wrong]:
        yield from wrong
        return
    for pause in (0, timing.SHORTEST_PAUSE_SECONDS):
        turns = {name: functools.partial(ask, "turn", pause) for name, ask in processes.items()}
        seconds = timing.in_turns(turns, settings.rounds * _MORE_ROUNDS)
        measure.report_progress(record := dataclasses.replace(checked[0], pause=pause, seconds=seconds))
        yield record


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    if threads == 1:
        return
    with remote.process(threads) as several, remote.process(1) as one:
        for name in settings.workloads or _WORKLOADS:
            for size in WORKLOADS[name].sizes(settings.sizes):
                for result in settings.results:
                    one_result = dataclasses.replace(settings, results=[result])
                    yield from _compare({"eltc": several, ONE_THREAD: one}, name, size, threads, one_result)
