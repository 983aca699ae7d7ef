"""The body of a dispatch as primitives: its cost, its text, and a check of its types."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from eltc.base.dtypes import BOOL
from eltc.base.traversal import post_order
from eltc.scalar.machine import BYTE_PRIMITIVES
from eltc.scalar.rewriting import all_values
from eltc.scalar.values import Value

_FREE = ("const", "assumed", "bitcast", "result", "branch", "rounds_alike")
# In the time of a plain primitive.
_SLOW = {"read_at": 16, "div": 8, "sqrt": 8, "round": 2, "round_away": 2, "weighted_sum": 6, "centred_product": 4}
_COMPARISONS = ("eq", "ne", "lt", "le")
_CHANGE_TYPE = ("convert", "from_half", "to_half", "read_at", "gather", "branch", "loop", "result", "pick", "call")
_NUMBERED = ("read", "read_at", "gather", "result", "branch", "loop", "lookup")


def always_run(roots: Sequence[Value]) -> list[Value]:
    """The values that every element needs, so without those of a rare branch."""

    def needed(x: Value) -> Sequence[Value]:
        return x.args[: 1 + x.immediate] if x.primitive in ("branch", "rounds_alike") else x.args

    return post_order(roots, needed)


class ScalarProgram(NamedTuple):
    """What a dispatch stores, computed from "read" leaves, and what a schedule needs to know of it.

    The figures count the primitives that every element runs: none of a rare branch, and none that the loop hoists.
    """

    results: tuple[Value, ...]
    cost: int  # how many they are
    weight: int  # their time, as vector instructions for one register of bytes: a float32 sum takes 4
    widest: int  # bytes of the widest value
    has_control_flow: bool
    machine_primitives: frozenset[str]
    functions: Mapping[str, ScalarProgram]  # what its "call" primitives name; a read there is an operand
    invariants: int = 0  # the values that the loop uses and does not change, constants included
    divisions: int = 0  # with square roots, which take the same unit

    @classmethod
    def of(
        cls, results: Sequence[Value], invariants: Container[Value] = (), functions: Mapping[str, ScalarProgram] = {}
    ) -> ScalarProgram:
        needed = always_run(results)
        in_loop = [x for x in needed if x not in invariants] or results
        counted = [x for x in in_loop if x.primitive not in _FREE]
        primitives = {x.primitive for x in needed}
        called = [functions[x.name] for x in needed if x.primitive == "call" and x.name in functions]
        return cls(
            tuple(results),
            cost=max(len(counted), 1) + sum(function.cost for function in called),
            weight=sum(_SLOW.get(x.primitive, 1) * max(y.dtype.itemsize for y in (x, *x.args)) for x in counted)
            + sum(function.weight for function in called),
            widest=max(x.dtype.itemsize for x in in_loop),
            has_control_flow=not primitives.isdisjoint(("result", "rounds_alike", "call")),
            machine_primitives=frozenset(primitives.intersection(("pick", "scalef", *BYTE_PRIMITIVES))),
            functions=functions,
            invariants=len({arg for x in counted for arg in x.args if arg in invariants}),
            divisions=sum(x.primitive in ("div", "sqrt") for x in counted),
        )

    def check(self) -> None:
        """Raises AssertionError if a primitive has operands or a result of the wrong type."""
        for x in all_values(self.results):
            types = [arg.dtype for arg in x.args]
            if x.primitive in _COMPARISONS:
                is_right = x.dtype == BOOL and types[0] == types[1]
            elif x.primitive == "select":
                is_right = types == [BOOL, x.dtype, x.dtype]
            elif x.primitive == "rounds_alike":
                is_right = types == [x.dtype, BOOL, x.dtype]
            elif x.primitive == "bitcast":
                is_right = types[0].itemsize == x.dtype.itemsize
            else:
                is_right = x.primitive in (*_CHANGE_TYPE, *BYTE_PRIMITIVES) or all(dtype == x.dtype for dtype in types)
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
            verb = f"call {x.name}" if x.primitive == "call" else x.primitive
            lines.append(f"{names[x]}: {x.dtype} = {verb} {', '.join(operands)}".rstrip() + rounding)
        return "\n".join([*lines, f"store {', '.join(names[x] for x in self.results)}"])
