"""The pass: decides whether a request gets a formula."""

from __future__ import annotations

import dataclasses

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.layout import Layout
from eltc.base.process import Cache
from eltc.lowering.backend import Backend
from eltc.lowering.forms.request import Request
from eltc.lowering.forms.steps import MAX_INTERLEAVED_TABLES
from eltc.lowering.passes.fixed_point.rewrite import Rewrite, rewrite_of

_NOTE = "fixed point, which gives the same result for every value of the operands"
_FORMULA_WEIGHT = 16  # for one operand, in the units of `ScalarProgram.weight`

_fits: Cache[tuple[Rewrite, str], tuple[Array | None]] = Cache(256)


def fixed_point(request: Request, backend: Backend) -> Request:
    abilities = backend.abilities
    rewrite = rewrite_of(request.graph, abilities)
    if rewrite is None or not all(node in request.values for node in rewrite.parameters):
        return request
    values = [request.values[node] for node in rewrite.parameters]
    if (blank := rewrite.blank(values)) is None:
        return request
    has_fast_tables = abilities.lookup_weights is not None and abilities.lookup_weights[1] < _FORMULA_WEIGHT
    if len(rewrite.operands) == 1 and has_fast_tables and blank[0].size <= MAX_INTERLEAVED_TABLES:
        return request
    key = repr([x if type(x) in (int, float) else (x.shape, np.asarray(x).tobytes()) for x in values])
    (formulas,) = _fits.make((rewrite, key), lambda: (rewrite.fit(values),))
    if request.is_export:
        if formulas is None:
            return request
        graph = rewrite.with_formulas(formulas.ravel() if formulas[0].size == 1 else formulas, request.graph.arguments)
        return dataclasses.replace(request, graph=graph, arithmetic=[_NOTE])
    in_floats = dataclasses.replace(request, values={})
    graph = rewrite.with_formulas_as_argument  # so that all formulas share one compilation
    by_formula = dataclasses.replace(
        in_floats,
        graph=graph,
        arguments=[*request.arguments, Layout.dense(blank.dtype, blank.shape)],
        added={graph.arguments[-1]: blank if formulas is None else formulas},
        arithmetic=[_NOTE],
    )
    chosen, other = (in_floats, by_formula) if formulas is None else (by_formula, in_floats)
    return dataclasses.replace(chosen, watched=frozenset(rewrite.parameters), alternatives=[other])
