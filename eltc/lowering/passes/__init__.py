"""The graph passes, in the order in which they run. Each takes a request and gives one, which is then verified."""

from collections.abc import Callable

from eltc.lowering.backend import Backend
from eltc.lowering.forms.request import Request
from eltc.lowering.passes.common_values import share_common_values
from eltc.lowering.passes.fixed_point.apply import fixed_point
from eltc.lowering.passes.placement import place
from eltc.lowering.passes.reductions import expand_reductions
from eltc.lowering.passes.shapes import infer_shapes, pin_result_orders
from eltc.lowering.passes.value_ranges import note_ranges

GRAPH_PASSES: list[Callable[[Request, Backend], Request]] = [
    fixed_point,
    infer_shapes,
    pin_result_orders,
    share_common_values,
    note_ranges,
    expand_reductions,
    place,
]
