"""Checks and times each function. One that is refused, or whose package is missing, is left out with the reason."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

import eltc
from benchmarks import checking, timing
from benchmarks.libraries.functions import FUNCTIONS, LibraryFunction
from benchmarks.records import Measurement, Settings

_SIZE = 300_000  # elements of each operand


def _arrays(results: Any) -> list[np.ndarray]:
    if isinstance(results, dict):
        results = [results[key] for key in sorted(results)]
    return [np.asarray(x) for x in (results if isinstance(results, tuple | list) else [results])]


def difference(results: Any, expected: Any, arguments: Sequence[np.ndarray]) -> str | None:
    """What is wrong with a kernel's results, if anything. From float32 arguments they have float32's precision."""
    if isinstance(expected, dict) and (type(results), list(results)) != (type(expected), list(expected)):
        return f"gave a {type(results).__name__} of {list(results)}"
    ours, theirs = _arrays(results), _arrays(expected)
    if (types := [x.dtype for x in ours]) != [x.dtype for x in theirs]:
        return f"gave the types {types}"

    def comparable(x: np.ndarray) -> np.ndarray:
        if x.dtype.kind != "f":
            return x
        x = np.where(x == x, x, np.nan)  # a NaN's sign and payload mean nothing
        return x.astype(np.float32) if arguments[0].dtype == np.float32 else x

    return checking.first_difference([*map(comparable, ours)], [*map(comparable, theirs)], exact=False, codes_off=0)


def _measured(function: LibraryFunction, size: int, threads: int, rounds: int) -> Measurement:
    arguments = function.arguments(size)
    record = Measurement("libraries", function.name, size, threads, shape=list(arguments[0].shape))
    try:
        plain = function.load()
    except (ImportError, AttributeError) as error:
        record.left_out["numpy"] = str(error)
        return record
    calls = {"eltc": functools.partial(eltc.jit(plain), *arguments), "numpy": functools.partial(plain, *arguments)}
    expected = calls["numpy"]()
    try:
        problem = difference(calls["eltc"](), expected, arguments)
    except Exception as error:
        record.left_out["eltc"] = str(error).splitlines()[0]
        return record
    if problem:
        record.wrong["eltc"] = problem
    else:
        record.seconds = timing.in_turns({k: timing.warm_turn(timing.timer_of(v)) for k, v in calls.items()}, rounds)
    return record


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    for function in FUNCTIONS:
        for size in settings.sizes or [_SIZE]:
            with np.errstate(all="ignore"):
                yield _measured(function, size, threads, settings.rounds)
