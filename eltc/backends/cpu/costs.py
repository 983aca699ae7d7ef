"""What the planner needs to know of a CPU: the constants of its cost model, and how it reduces an axis."""

from __future__ import annotations

from eltc.base.symbolic import is_likely_at_most
from eltc.lowering.backend import Costs, ReducedAxis, ReductionMethod
from eltc.ops.summation import LANES
from eltc.ops.summation_levels import PART

BLOCK_ELEMENTS = 8192  # of one array in a block of rows, at most
# A core does about 56 units of weight in a cycle, and moves 4 to 10 bytes to and from its last cache or memory.
COSTS = Costs(
    near_byte=6,
    far_byte=30,
    nest=50_000,
    spare_ops=3,
    hoisted_lanes=16,
    row_elements=BLOCK_ELEMENTS,
    cache_bytes=256 << 10,
    divided_load=256,
)

_MAX_UNROLLED_ROW = 8
_MAX_ROW_STRIDE = 4  # as for the channels of an image
_LONG_ROW = 4 * PART
_FEW_ROWS = 15  # more are enough for the threads


def reduction_method(axis: ReducedAxis) -> ReductionMethod:
    """A row that lies along memory is one loop on vectors. Across rows, each lane keeps a result of its own."""
    is_short = isinstance(axis.length, int) and axis.length <= LANES
    if is_short and is_likely_at_most(axis.length, _MAX_UNROLLED_ROW):
        return "unrolled"
    if is_likely_at_most(axis.stride, 1 if is_short else _MAX_ROW_STRIDE):
        return (
            "row"
            if is_likely_at_most(axis.length, _LONG_ROW) or not is_likely_at_most(axis.results, _FEW_ROWS)
            else "parts"
        )
    return "unrolled" if is_short else "levels"
