"""NumPy code whose speed is mostly its plumbing: the place of an extreme, writes in place, and a checked input."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import eltc
from benchmarks import checking, timing
from benchmarks.records import Measurement, Settings

_SIZE = 1 << 22


def _diffuse(u: Any) -> Any:
    u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return u


def _checked_level(x: Any) -> Any:
    if np.any(x < 0):
        raise ValueError("a power cannot be negative")
    return 10 * np.log10(x)


# Each with the type of its one argument.
_PROGRAMS: dict[str, tuple[Callable[[Any], Any], str]] = {
    **{f"argmax/{dtype}": (np.argmax, dtype) for dtype in ("uint8", "int16", "int32", "float32")},
    "argmin/uint8": (np.argmin, "uint8"),
    "diffuse_in_place": (_diffuse, "float32"),
    "checked_level": (_checked_level, "float32"),
}


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    for name, (function, dtype) in _PROGRAMS.items():
        kernel = eltc.jit(function, inplace=True)
        for size in settings.sizes or [_SIZE]:
            x = np.random.default_rng(0).integers(1, 200, size).astype(dtype)
            record = Measurement("numpy", name, size, threads, shape=[size])
            calls = {"eltc": functools.partial(kernel, x.copy()), "numpy": functools.partial(function, x)}
            if problem := checking.difference(calls["eltc"](), np.asarray(calls["numpy"]()), exact=False):
                record.wrong["eltc"] = problem
            else:
                turns = {runner: timing.warm_turn(timing.timer_of(call)) for runner, call in calls.items()}
                record.seconds = timing.in_turns(turns, settings.rounds)
            yield record
