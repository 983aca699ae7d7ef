"""Each thread count has a process of its own, since most thread pools are sized once."""

from __future__ import annotations

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks import precompile
from benchmarks.records import Measurement, Settings
from benchmarks.sections import SECTIONS

_THREAD_VARIABLES = ("ELTC_NUM_THREADS", "OMP_NUM_THREADS", "NUMBA_NUM_THREADS", "NUMEXPR_NUM_THREADS")
_HAS_AFFINITY = hasattr(os, "sched_setaffinity")


def cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if _HAS_AFFINITY else range(os.cpu_count() or 1))


def _start(settings: Settings, threads: int, allowed: list[int], *job: object) -> subprocess.Popen[bytes]:
    environment = {
        **os.environ,
        **dict.fromkeys(_THREAD_VARIABLES, str(threads)),
        "ELTC_TARGET": "cpu",
        "OPENBLAS_NUM_THREADS": "1",  # nothing here uses it
    }
    return subprocess.Popen(
        [
            sys.executable,
            "-m",
            "benchmarks.worker",
            json.dumps([dataclasses.asdict(settings), threads, *job]),
        ],
        env=environment,
        cwd=Path(__file__).parent.parent,
        preexec_fn=(lambda: os.sched_setaffinity(0, allowed)) if _HAS_AFFINITY else None,
    )


def fill_caches(settings: Settings, thread_counts: Sequence[int]) -> None:
    if precompile.is_worthwhile(settings, thread_counts):
        print("Compiling...", file=sys.stderr, flush=True)
        processes = [
            _start(settings, threads, cores(), "precompile", part, len(thread_counts))
            for part, threads in enumerate(thread_counts)
        ]
        for process in processes:
            process.wait()


def measure(settings: Settings, threads: int) -> tuple[list[Measurement], int]:
    """What a new process measured, even if it died, and its exit status."""
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder, "measurements.jsonl")).touch()
        # JAX has no switch for its threads, and counts the cores that the process may use.
        status = _start(settings, threads, cores()[:threads], "measure", str(log)).wait()
        return [Measurement(**json.loads(line)) for line in log.read_text().splitlines()], status


def _measure_here(settings: Settings, threads: int, log: str) -> None:
    with Path(log).open("w") as file:
        for section in settings.sections:
            for record in SECTIONS[section](settings, threads):
                print(json.dumps(dataclasses.asdict(record)), file=file, flush=True)


def _main() -> None:
    settings, threads, job, *arguments = json.loads(sys.argv[1])
    {"measure": _measure_here, "precompile": precompile.run}[job](Settings(**settings), threads, *arguments)


if __name__ == "__main__":
    _main()
