"""The pass: decides whether a request gets a formula."""

from __future__ import annotations

import dataclasses

import numpy as np

from eltc.base import symbolic
from eltc.base.dtypes import Array
from eltc.base.layout import Layout
from eltc.base.process import Cache
from eltc.lowering.backend import Backend
from eltc.lowering.forms.request import Request
from eltc.lowering.passes.fixed_point.rewrite import Rewrite, rewrite_of

_WORTH_A_FIT = 1 << 16  # elements; a fit takes tens of milliseconds, once for each set of parameters
_NOTE = "fixed point, which gives the same result for every value of the operands"
_fits: Cache[tuple[Rewrite, str], tuple[Array | None]] = Cache(256)


def fixed_point(request: Request, backend: Backend) -> Request:
    rewrite = rewrite_of(request.graph)
    if rewrite is None or not all(node in request.values for node in rewrite.parameters):
        return request
    if request.is_export:
        if (formulas := rewrite.fit(())) is None:
            return request
        graph = rewrite.with_formulas(formulas.ravel() if formulas[0].size == 1 else formulas, request.graph.arguments)
        return dataclasses.replace(request, graph=graph, arithmetic=[_NOTE])

    values = [request.values[node] for node in rewrite.parameters]
    if (blank := rewrite.blank(values)) is None:
        return request
    shapes, _ = request.graph.shapes([layout.shape for layout in request.arguments])
    formulas = None
    if symbolic.estimate(symbolic.product(shapes[request.graph.results[0]])) >= _WORTH_A_FIT:
        key = repr([x if type(x) in (int, float) else (x.shape, np.asarray(x).tobytes()) for x in values])
        (formulas,) = _fits.make((rewrite, key), lambda: (rewrite.fit(values),))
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
