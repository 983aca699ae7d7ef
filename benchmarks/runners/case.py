"""What a runner is given, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from benchmarks import alignment
from benchmarks.timing import Timer
from benchmarks.workloads import Workload

T = TypeVar("T")


class Unsupported(Exception):
    """The runner cannot do this case. The message says why."""


@dataclass(frozen=True)
class Case:
    workload: Workload
    size: int
    sizes: tuple[int, ...]  # all that this workload runs at
    threads: int
    arrays: list[np.ndarray]
    expected: np.ndarray
    out: np.ndarray | None  # None for a fresh result
    simd_library: str | None = None
    also_expected: tuple[np.ndarray, ...] = ()  # the results after the first

    @property
    def all_expected(self) -> tuple[np.ndarray, ...]:
        return self.expected, *self.also_expected

    def operands(self) -> list[np.ndarray]:
        """With copies of those that are written over."""
        return [alignment.placed(x) if i < self.workload.in_place else x for i, x in enumerate(self.arrays)]

    def destination(self) -> np.ndarray:
        """For code that always writes to an array that it is given."""
        return np.empty(self.expected.shape, self.expected.dtype) if self.out is None else self.out

    def require_fresh(self) -> None:
        if self.out is not None:
            raise Unsupported("it has no out=")


def out_keyword(out: T | None) -> dict[str, T]:
    """Empty for a fresh result: on small arrays, even passing out=None shows in the time."""
    return {} if out is None else {"out": out}


class Call(NamedTuple):
    """Only `run` is timed. `read` turns what it returns into what np.asarray takes, or a sequence of such."""

    run: Callable[[], Any]
    read: Callable[[Any], Any] = lambda result: result
    timer: Timer | None = None  # for a runner that times its own calls, in place of timing `run` from Python


def written_for(workload: Workload, formulas: Mapping[str, T], otherwise: str = "it cannot express this") -> T:
    for name in (workload.name, workload.formula):
        if name in formulas:
            return formulas[name]
    raise Unsupported(otherwise)
