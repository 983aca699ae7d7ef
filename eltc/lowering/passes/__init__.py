"""Optimizations. Each takes a request and gives one, before any scheduling, so the cost model sees its result."""

from collections.abc import Callable

from eltc.lowering.backend import Backend
from eltc.lowering.forms.request import Request
from eltc.lowering.passes.fixed_point.apply import fixed_point

GRAPH_PASSES: list[Callable[[Request, Backend], Request]] = [fixed_point]
