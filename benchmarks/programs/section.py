"""Times each program in turns with its rivals, after their results are checked against NumPy's."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

import eltc
from benchmarks import runners, timing
from benchmarks.checking import first_difference
from benchmarks.programs.workloads import PROGRAMS, Function
from benchmarks.records import Measurement, Settings
from benchmarks.runners.case import Unsupported

SPLIT = "eltc, split by hand"


def _ways(name: str, settings: Settings, threads: int) -> tuple[dict[str, list[Function]], dict[str, str]]:
    """Each runner's ways to run the program, and the runners that are left out."""
    program = PROGRAMS[name]
    plain = program.build(lambda part: part)
    ways, left_out = {"eltc": [eltc.jit(plain)], "numpy": [plain], SPLIT: [program.build(eltc.jit)]}, {}
    for peer in (peer for peer in runners.PROGRAM_PEERS if peer in settings.runners):
        try:
            ways[peer] = list(runners.program(peer, name, threads))
        except Unsupported as error:
            left_out[peer] = str(error)
    return ways, left_out


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    for name in (name for name in settings.workloads or PROGRAMS if name in PROGRAMS):
        program, (ways, left_out) = PROGRAMS[name], _ways(name, settings, threads)
        for shape in [(math.isqrt(size),) * 2 for size in settings.sizes] if settings.sizes else program.shapes:
            record = Measurement("programs", name, math.prod(shape), threads, shape=[*shape], left_out=left_out)
            arrays, turns = program.inputs(np.random.default_rng(0), shape), {}
            expected = [np.asarray(ways["numpy"][0](*arrays))]
            for runner, functions in ways.items():
                for function in functions:
                    is_exact = program.is_exact and runner not in runners.PROGRAM_PEERS
                    if problem := first_difference(function(*arrays), expected, is_exact, 0):
                        record.wrong[runner] = problem
                    else:
                        turns[runner, function] = timing.warm_turn(
                            timing.timer_of(functools.partial(function, *arrays))
                        )
            for (runner, _), seconds in timing.in_turns(turns, settings.rounds).items():
                record.seconds[runner] = min(seconds, record.seconds.get(runner, math.inf))
            yield record
