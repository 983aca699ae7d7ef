"""eltc alone in a process that does as it is asked, since a process has one thread count for its whole life."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from benchmarks import measure, timing
from benchmarks.records import Settings
from benchmarks.workloads import WORKLOADS

Ask = Callable[..., Any]  # takes the name of a method of `_Server`, and its arguments


class _Server:
    _timer: timing.Timer

    def prepare(self, section: str, workload: str, size: int, threads: int, settings: dict[str, Any]) -> Any:
        """Checks the case that later requests are about. Gives its record, with no times."""
        (case,) = measure.cases(WORKLOADS[workload], [size], threads, Settings(**settings))
        record = measure.new_record(section, case)
        for timer in measure.checked_timers("eltc", case, record):
            self._timer = timer
        return dataclasses.asdict(record)

    def turn(self, pause: float) -> float:
        return (timing.paused_turn(self._timer, pause) if pause else timing.warm_turn(self._timer))()

    def idle_cpu_seconds(self, grace: float, window: float) -> float:
        """What the other threads use in `window` seconds, from `grace` seconds after the last call."""
        timing.warm_turn(self._timer)()
        time.sleep(grace)
        before = time.process_time() - time.thread_time()
        time.sleep(window)
        return max(time.process_time() - time.thread_time() - before, 0)


@contextlib.contextmanager
def process(threads: int) -> Iterator[Ask]:
    with subprocess.Popen(
        [sys.executable, "-m", "benchmarks.remote"],
        env={**os.environ, "ELTC_NUM_THREADS": str(threads)},
        cwd=Path(__file__).parent.parent,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as child:

        def ask(*request: Any) -> Any:
            print(json.dumps(request), file=child.stdin, flush=True)
            if not (answer := child.stdout.readline()):
                raise RuntimeError(f"eltc's process for {threads} threads ended, with status {child.wait()}")
            return json.loads(answer)

        yield ask


def _serve() -> None:
    server = _Server()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        answer = getattr(server, method)(*arguments)
        timing.wait_for_idle_workers()  # the next turn may be another process's
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    _serve()
