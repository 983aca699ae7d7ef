"""The body of a dispatch as primitives: its cost, its text, and a check of its types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from eltc.base.dtypes import BOOL
from eltc.base.traversal import post_order
from eltc.scalar.rewriting import all_values
from eltc.scalar.values import Value

_FREE = ("const", "bitcast", "result")
_COMPARISONS = ("eq", "ne", "lt", "le")
_CHANGE_TYPE = ("convert", "bitcast", "from_half", "to_half", "gather", "branch", "loop", "result")
_NUMBERED = ("read", "gather", "result", "branch", "loop")


class ScalarProgram(NamedTuple):
    """What a dispatch stores, computed from "read" leaves, and what a schedule needs to know of it."""

    results: tuple[Value, ...]
    cost: int  # the primitives that every element runs, so without those of a rare branch
    widest: int  # bytes of the widest value among those
    has_control_flow: bool

    @classmethod
    def of(cls, results: Sequence[Value]) -> ScalarProgram:
        always_run = post_order(results, lambda x: x.args[: 1 + x.immediate] if x.primitive == "branch" else x.args)
        return cls(
            tuple(results),
            cost=max(sum(x.primitive not in _FREE for x in always_run), 1),
            widest=max(x.dtype.itemsize for x in always_run),
            has_control_flow=any(x.primitive == "result" for x in always_run),
        )

    def check(self) -> None:
        """Raises AssertionError if a primitive has operands or a result of the wrong type."""
        for x in all_values(self.results):
            types = [arg.dtype for arg in x.args]
            if x.primitive in _COMPARISONS:
                is_right = x.dtype == BOOL and types[0] == types[1]
            elif x.primitive == "select":
                is_right = types == [BOOL, x.dtype, x.dtype]
            elif x.primitive == "bitcast":
                is_right = types[0].itemsize == x.dtype.itemsize
            else:
                is_right = x.primitive in _CHANGE_TYPE or all(dtype == x.dtype for dtype in types)
            assert is_right, f"{x.primitive} gives {x.dtype} from {types}"

    def __str__(self) -> str:
        names: dict[Value, str] = {}
        lines: list[str] = []
        for x in all_values(self.results):
            if x.primitive in ("const", "input"):
                names[x] = x.name or repr(x.literal)
                continue
            names[x] = f"%{len(lines)}"
            operands = [*(names[arg] for arg in x.args), *[str(x.immediate)] * (x.primitive in _NUMBERED)]
            rounding = "" if x.rounding == "exact" else f" ({x.rounding})"
            lines.append(f"{names[x]}: {x.dtype} = {x.primitive} {', '.join(operands)}".rstrip() + rounding)
        return "\n".join([*lines, f"store {', '.join(names[x] for x in self.results)}"])
