"""A launch: a plan that is ready to run on a device. It may also offer a warm call, which runs without Python."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from eltc.base.dtypes import Array, DType
from eltc.base.symbolic import Size
from eltc.base.weak import Fit
from eltc.runtime import launcher
from eltc.runtime.family import Family
from eltc.runtime.plan import LaunchPlan
from eltc.runtime.pool import new_array


class NumberUse(NamedTuple):
    """An argument that is a number, and what `weak.fit` makes of it."""

    argument: int
    dtype: DType
    how: Fit
    place: tuple[int, int] | None  # the input and the element that take it, or None if it is only checked


class Binding(NamedTuple):
    """Where a launch's inputs are in a call. Arguments count the positional ones first, then the keywords."""

    inputs: Sequence[int | Array]  # an argument, or an array that changes only where `numbers` say
    numbers: Sequence[NumberUse]
    out: int | None
    returns_tuple: bool


class Launch(ABC):
    has_warm_call = False

    @abstractmethod
    def run(self, inputs: Sequence[Any], outs: Sequence[Any]) -> Sequence[Any]:
        """Takes the arrays that the code reads and those given as `out=`, and returns the results."""

    def warm_call(self, binding: Binding, arguments: Sequence[Any]) -> launcher.native.WarmCall | None:
        """What the launcher runs for such calls, or None if it cannot convert these numbers.

        It needs `has_warm_call`.
        """
        raise NotImplementedError

    def family_sizes(self, binding: Binding, family: Family) -> Iterable[Size]:
        """The formulas of all the warm call's sizes. It needs `has_warm_call`."""
        raise NotImplementedError


class EmptyLaunch(Launch):
    """The launch for results without elements. `place` puts a new one where it belongs."""

    def __init__(self, plan: LaunchPlan, place: Callable[[Array], Any]):
        self._results, self._place = plan.results, place

    def run(self, inputs: Sequence[Any], outs: Sequence[Any]) -> Sequence[Any]:
        given = zip(self._results, outs or [None] * len(self._results))
        return [self._place(new_array(layout)) if out is None else out for layout, out in given]
