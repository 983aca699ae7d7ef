"""Calls by a formula, which holds for the parameters of the first call. Others take the exact code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.arguments import Static
from eltc.dtypes import Array
from eltc.fixed_point.rewrite import MAX_CHANNELS, Rewrite, rewrite_of
from eltc.kernel import Call
from eltc.runtime.device_array import DeviceArray, to_device
from eltc.runtime.process import Cache
from eltc.specialize import Prepared, Specialization

_WORTH_A_FIT = 1 << 16  # elements; a fit takes tens of milliseconds, once for each set of parameters
_fits: Cache[tuple[Rewrite, Static], tuple[Array | None]] = Cache(256)


def _snapshot(values: Sequence[Any], positions: Sequence[int]) -> list[Any]:
    """Equal only for parameters with the same bits, which 0.0 and -0.0 do not have."""
    found = map(values.__getitem__, positions)
    return [x.tobytes() if type(x) is np.ndarray else x or str(x) for x in found]


class FixedPoint(Specialization):
    def __init__(self, exact: Specialization, rewrite: Rewrite, positions: Sequence[int], blank: Array):
        """`positions` are those of the parameters among the call's values."""
        call, formulas = exact.call, None
        self._exact, self._positions = exact, positions
        if exact.recipe.results[0].nbytes >= _WORTH_A_FIT:
            parameters = [call.values[i] for i in positions]
            (formulas,) = _fits.make((rewrite, Static(parameters)), lambda: (rewrite.fit(parameters),))
        self._fits = formulas is not None
        formulas = blank if formulas is None else formulas
        values = [*call.values, to_device(formulas, exact.home.name) if exact.home else formulas]
        graph = rewrite.with_formulas_as_argument
        super().__init__(call._replace(graph=graph, values=values, positions=[*call.positions, len(call.values)]))

    def prepare(self) -> Prepared:
        # Both are compiled now, so that other scales and lengths never have to be.
        exact, by_formula = self._exact.prepare(), super().prepare()
        positions, formulas = self._positions, self.call.values[-1]
        fitted = _snapshot(self.call.values, positions)

        def prepared(values: list[Any], outs: Sequence[Any]) -> Any:
            if _snapshot(values, positions) == fitted:
                return by_formula([*values, formulas], outs)
            return exact(values, outs)

        return prepared if self._fits else exact

    def shown(self) -> Specialization:
        return self if self._fits else self._exact


def specialize(call: Call) -> Specialization:
    """The call's plan, in fixed point where that may be possible."""
    exact = Specialization(call)
    if (rewrite := rewrite_of(call.graph)) is None:
        return exact
    positions = [call.positions[call.graph.arguments.index(node)] for node in rewrite.parameters]
    parameters = [call.values[i] for i in positions]
    if any(isinstance(x, DeviceArray) or np.size(x) > MAX_CHANNELS for x in parameters):
        return exact
    blank = rewrite.blank(parameters)
    return exact if blank is None else FixedPoint(exact, rewrite, positions, blank)
