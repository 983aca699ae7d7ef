"""What both of the CPU's executors do around a kernel: they run it on NumPy's own memory wherever they can."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from eltc.base.dtypes import Array
from eltc.runtime.arrays import OperandAccess
from eltc.runtime.launch import Launch
from eltc.runtime.outs import WHY_NOT_ITS_LAYOUT, WHY_OVERLAPS, deliver, has_layout, overlap
from eltc.runtime.plan import LaunchPlan
from eltc.runtime.pool import new_array


def why_indirect(plan: LaunchPlan, inputs: Sequence[Any], key: int, out: Array) -> str | None:
    if not has_layout(out, plan.results[key]):
        return WHY_NOT_ITS_LAYOUT
    for position, array in enumerate(inputs):
        if overlap(out, array) and not ((key, position) in plan.descriptor.overwrites and _start(out) == _start(array)):
            return WHY_OVERLAPS
    return None


def _start(array: Array) -> int:
    return array.ctypes.data + sum(stride * (n - 1) for n, stride in zip(array.shape, array.strides) if stride < 0)


class CpuLaunch(Launch):
    def __init__(self, plan: LaunchPlan, accesses: Sequence[OperandAccess]):
        self._plan, self._accesses = plan, accesses

    def run(self, inputs: Sequence[Array], outs: Sequence[Any]) -> Sequence[Array]:
        inputs, plan = [*map(OperandAccess.readable, self._accesses, inputs)], self._plan
        if not outs:
            return self._execute(inputs, [], overwrites=False)
        written = [
            new_array(plan.results[key]) if out is None or why_indirect(plan, inputs, key, out) else out
            for key, out in enumerate(outs)
        ]
        overwrites = any(overlap(written[key], inputs[position]) for key, position in plan.descriptor.overwrites)
        return [*map(deliver, self._execute(inputs, written, overwrites=overwrites), outs)]

    @abstractmethod
    def _execute(self, inputs: Sequence[Array], results: Sequence[Array], *, overwrites: bool) -> Sequence[Array]:
        """Fills `results`, or new arrays if there are none. With `overwrites`, one lies exactly over an input."""
