"""What the planner must know of a GPU: the constants of its cost model, and how it reduces an axis."""

from __future__ import annotations

from eltc.backends.vulkan.grouping import HELD_ELEMENTS
from eltc.backends.vulkan.short_rows import SHORT_ROW
from eltc.base.symbolic import is_at_most
from eltc.lowering.backend import Costs, ReducedAxis, ReductionMethod
from eltc.ops.summation import LANES

# By a roofline, a GPU has 10 to 16 instructions for each byte moved, and a dispatch takes some microseconds.
GENERIC_COSTS = Costs(near_byte=24, far_byte=96, nest=2e7, spare_ops=8, hoisted_lanes=0, row_elements=0, cache_bytes=0)
SHADER_COSTS = GENERIC_COSTS._replace(near_byte=8, row_elements=HELD_ELEMENTS)  # near is in registers
LOOKUP_WEIGHT = 20  # an address, a load from the cache, and a shift

_FEW_ROWS = 512  # at one workgroup each, so few leave a large GPU idle
_LONG_ROW = 32 * HELD_ELEMENTS


def reduction_method(axis: ReducedAxis) -> ReductionMethod:
    """Threads share a row that lies along memory. Across rows, each keeps results of its own."""
    if axis.stride != 1 or (isinstance(axis.length, int) and axis.length <= SHORT_ROW):
        return "unrolled" if isinstance(axis.length, int) and axis.length <= LANES else "levels"
    if is_at_most(axis.length, HELD_ELEMENTS):
        return "row"
    is_long = isinstance(axis.length, int) and axis.length > _LONG_ROW
    return "parts" if is_long or is_at_most(axis.results, _FEW_ROWS) else "row"
