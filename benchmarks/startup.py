"""The times before the first result, each in a new process: import, compile, and the disk cache."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.records import Measurement, Settings
from eltc.backends import targets
from eltc.compiler import iree

_MOST_ROUNDS = 3
_USUAL_STEPS = 10  # of three ops each
_IMPORT = """
import time
start = time.perf_counter()
import {modules}
print(time.perf_counter() - start)
"""
_FIRST_CALL = """
import pathlib, time
import numpy as np
import eltc

@eltc.jit
def kernel(a, b, c):
    for step in range({steps}):
        a = eltc.clip(a * b + c, -step, 6)
    return a

arrays = np.ones((3, 4096), np.float32)
start = time.perf_counter()
kernel(*arrays)
print(time.perf_counter() - start)
pathlib.Path({mlir!r}).write_text(kernel.mlir(*arrays))
"""


def _seconds_printed_by(program: str, cache: Path) -> float:
    environment = {**os.environ, "ELTC_CACHE_DIR": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    return float(subprocess.check_output([sys.executable, "-c", program], env=environment))


def _bare_compile_seconds(mlir: Path) -> float:
    command = [str(iree.executable()), str(mlir), *iree.flags(targets.resolve("cpu")[0].backend)]
    start = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def _round(folder: Path) -> dict[str, float]:
    cache, mlir = folder / "cache", folder / "kernel.mlir"

    def first_call(steps: int) -> float:
        return _seconds_printed_by(_FIRST_CALL.format(steps=steps, mlir=str(mlir)), cache)

    return {
        "first call": first_call(1),
        "bare iree-compile": _bare_compile_seconds(mlir),
        "from the disk cache": first_call(1),
        "usual graph": first_call(_USUAL_STEPS),
        "ten times the graph": first_call(10 * _USUAL_STEPS),
        "import eltc": _seconds_printed_by(_IMPORT.format(modules="eltc"), cache),
        "import numpy, iree.runtime": _seconds_printed_by(_IMPORT.format(modules="numpy, iree.runtime"), cache),
    }


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    rounds = []
    for _ in range(min(settings.rounds, _MOST_ROUNDS)):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append(_round(Path(folder)))
    medians = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    yield Measurement("startup", "clip", 4096, threads, seconds=medians)
