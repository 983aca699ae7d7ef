"""The CPU time and memory of a first call, the compiler's included, each in a new process with an empty cache."""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np

import eltc
from benchmarks.programs.workloads import PROGRAMS, Function, jacobi
from benchmarks.records import Measurement, Settings
from eltc.base.limits import MAX_GRAPH_OPS

CPU_TIME, OPS, MEGABYTES = "CPU time", "traced ops", "MB"
REFUSED = "past the limit"
SHORT, LONG = 500, 2000  # ops, about
# A process starts with its parent's peak memory as its own, so a small one stands between it and the benchmark.
_RELAY = (sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))")


def _formula(x: Any, step: int) -> Any:
    return np.maximum(x * (1 + step / 1000), step / 999) + 0.001


def _mixed(x: Any, step: int) -> Any:
    """Steps that differ, so that few share their code."""
    for _ in range(step % 5):
        x = np.tanh(x) * (step + 1) if step % 2 else np.sqrt(abs(x) + step)
    x = x - x.mean(step % 2, keepdims=True)
    return np.roll(x, 1 + step % 3, step % 2) + x * step


# Each one's step, and about how many ops that traces.
_GROWING = {"one formula": (_formula, 3), "stencils": (lambda x, step: jacobi(x), 10), "mixed steps": (_mixed, 14)}


def _case(name: str, ops: int) -> tuple[Function, list[np.ndarray]]:
    random = np.random.default_rng(0)
    if name in PROGRAMS:
        program = PROGRAMS[name]
        return program.build(lambda part: part), [*program.inputs(random, program.shapes[-1])]
    step, each = _GROWING["one formula" if name == REFUSED else name]

    def program_of_steps(x: Any) -> Any:
        for number in range(ops // each):
            x = step(x, number)
        return x

    return program_of_steps, [random.random((500, 600), np.float32)]


def _usage() -> tuple[float, float]:
    """CPU seconds, and the peak megabytes of this process and of its largest child."""
    both = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return sum(each.ru_utime + each.ru_stime for each in both), sum(each.ru_maxrss for each in both) / unit


def _measure_here(name: str, ops: int) -> None:
    function, arrays = _case(name, ops)
    eltc.jit(lambda x: x[1:] + x[:-1] * x.sum())(np.ones((3, 50)))  # the imports and templates are not the program's
    kernel, (start, _) = eltc.jit(function), _usage()
    try:
        kernel(*arrays)
    except eltc.TraceError:
        assert name == REFUSED
    else:
        assert name != REFUSED
    end, megabytes = _usage()
    if name != REFUSED:
        graph = kernel.export(*(f"{x.dtype}{list(x.shape)}" for x in arrays), name="program")._graph
        ops = sum(node.op is not None for node in graph.nodes)
    print(json.dumps([end - start, ops, round(megabytes)]))


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    cases = [*((name, 0) for name in settings.workloads or PROGRAMS if name in PROGRAMS)]
    cases += [(name, ops) for name in _GROWING for ops in (SHORT, LONG) if not settings.workloads]
    for name, ops in [*cases, (REFUSED, 100 * MAX_GRAPH_OPS)]:
        with tempfile.TemporaryDirectory() as cache:
            environment = {**os.environ, "ELTC_CACHE_DIR": cache, "ELTC_NUM_THREADS": "1"}
            printed = subprocess.check_output(
                [*_RELAY, sys.executable, "-m", __name__, name, str(ops)], env=environment
            )
        seconds, traced, megabytes = json.loads(printed)
        counts = {OPS: traced, MEGABYTES: megabytes}
        yield Measurement("compiling", name, ops, threads, seconds={CPU_TIME: seconds}, counts=counts)


if __name__ == "__main__":
    _measure_here(sys.argv[1], int(sys.argv[2]))
