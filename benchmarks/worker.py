"""Measures at one thread count, in a process of its own: most thread pools are sized once."""

from __future__ import annotations

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.records import Measurement, Settings
from benchmarks.sections import SECTIONS

_THREAD_VARIABLES = ("ELTC_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS")


def cores() -> list[int]:
    return (
        sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else [*range(os.cpu_count() or 1)]
    )


def run(settings: Settings, threads: int) -> tuple[list[Measurement], int]:
    """What a new process measured, even if it died, and its exit status."""
    environment = {
        **os.environ,
        **dict.fromkeys(_THREAD_VARIABLES, str(threads)),
        "ELTC_TARGET": "cpu",
        "OPENBLAS_NUM_THREADS": "1",  # nothing here uses it
    }
    chosen = cores()[:threads]
    # JAX has no switch for its threads, and counts the cores that the process may use.
    confine = (lambda: os.sched_setaffinity(0, chosen)) if hasattr(os, "sched_setaffinity") else None
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "measurements.jsonl")).touch()
        arguments = [json.dumps(dataclasses.asdict(settings)), str(threads), str(log)]
        status = subprocess.call(
            [sys.executable, "-m", "benchmarks.worker", *arguments],
            env=environment,
            cwd=Path(__file__).parent.parent,
            preexec_fn=confine,
        )
        return [Measurement(**json.loads(line)) for line in log.read_text().splitlines()], status


def _work(settings: Settings, threads: int, log: Path) -> None:
    with log.open("w") as file:
        for section in settings.sections:
            for record in SECTIONS[section](settings, threads):
                print(json.dumps(dataclasses.asdict(record)), file=file, flush=True)


if __name__ == "__main__":
    _work(Settings(**json.loads(sys.argv[1])), int(sys.argv[2]), Path(sys.argv[3]))
