"""Follows what varies among a kernel's calls, and decides when a search for a range is worth its time."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence

from eltc.api.prepared import Prepared
from eltc.api.ranges.search import Search
from eltc.api.ranges.symbols import Place, measures
from eltc.api.specialize import Specialization
from eltc.base.errors import warn
from eltc.base.symbolic import Shape
from eltc.graph.nodes import Graph
from eltc.runtime.family import Family

# Each try of a search is a lowering. It may widen a range by lowering so many steps for each new shape until now, so
# a long kernel starts with narrow ranges, and gets wide ones only if new lengths keep coming.
_STEPS_PER_SHAPE = 60
# A function that reads a shape must run again for each try, side effects and all. A few shapes are not worth that.
_SHAPES_BEFORE_TRACING = 8
# After a search, a new shape must come for each of its tries before the next, so that ranges which never hit about
# double the lowerings. A short kernel's first searches are let off.
_CHEAP_SEARCHES = 32


class History:
    """That of the calls with one set of types and compile-time values."""

    def __init__(self) -> None:
        self._first: dict[Place, int] = {}
        self._varied: frozenset[Place] = frozenset()
        self._shapes = self._searches = self._failures = 0  # the last counts those in a row
        self._next_search = 0

    def family_of(
        self, exact: Specialization, trace: Callable[[Sequence[Shape]], Graph]
    ) -> tuple[Prepared, Family] | None:
        """Notes a call with new lengths or strides. Gives its family, and a prepared call to model that on.

        `trace` runs the function on arguments with ranged shapes.
        """
        self._varied |= {place for place, n in measures(exact.request) if self._first.setdefault(place, n) != n}
        self._shapes += 1
        reads_shapes = exact.call.graph.traced_shapes is not None
        if not self._varied or self._shapes < max(self._next_search, _SHAPES_BEFORE_TRACING * reads_shapes):
            return None

        def graph_for(shapes: Sequence[Shape]) -> Graph | None:
            with contextlib.suppress(Exception):  # the user's code may refuse a length that is no number in any way
                return trace(shapes) if reads_shapes else exact.call.graph
            return None

        search, cheap_tries = Search(exact, self._varied, graph_for), _STEPS_PER_SHAPE / _steps(exact)
        try:
            found = search.widest(int(self._shapes * cheap_tries))
            answer = found and (found.specialization.prepare(), found.family)
        except Exception as error:  # the call itself has its code, and must not fail for this
            warn(
                f"{exact.call.name}: new lengths will take longer, because of a bug in eltc: {error!r}", RuntimeWarning
            )
            answer = None
        self._searches, self._failures = self._searches + 1, 0 if answer else self._failures + 1
        pause = search.tries - int(cheap_tries) * (self._searches <= _CHEAP_SEARCHES)
        self._next_search = self._shapes + max(pause, 2**self._failures // 2)
        return answer


def _steps(exact: Specialization) -> int:
    """A measure of the time that it takes to lower."""
    phases = [phase for dispatch in exact.function.scheduled.code.dispatches for phase in dispatch.phases]
    return sum(len(phase.stage.steps) + len(phase.stage.writes) for phase in phases)
