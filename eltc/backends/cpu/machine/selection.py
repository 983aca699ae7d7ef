"""Instruction selection: puts a vector unit's own instructions in the place of machine primitives."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

from eltc.backends.cpu.machine.neon import Neon
from eltc.backends.cpu.machine.unit import VectorUnit
from eltc.backends.cpu.machine.x86 import X86
from eltc.backends.cpu.target import Cpu
from eltc.base.dtypes import I16, I32
from eltc.scalar import vectors
from eltc.scalar.rewriting import Invariants, rewrite
from eltc.scalar.values import Value

_NOT_LANE_BY_LANE = ("branch", "loop", "result", "gather", "lookup", "pick", "scalef")


def vector_unit(cpu: Cpu) -> VectorUnit:
    if cpu.architecture == "aarch64":
        return Neon()
    return X86(cpu) if "sse4.2" in cpu.features else VectorUnit(cpu.vector_bytes)


def select_instructions(roots: Sequence[Value], unit: VectorUnit, lanes: int, splats: Collection[str]) -> list[Value]:
    """Picks the machine's instructions for a body of `lanes` lanes.

    The inputs in `splats` are the same in all lanes.
    """
    same_in_all_lanes = Invariants(lambda leaf: leaf.name in splats)
    in_order = tuple(range(lanes))
    with_any = {"round": unit.round, "round_away": unit.round, "narrow": unit.narrow, "high_product": unit.high_product}
    with_splats = {"weighted_sum": unit.weighted_sum, "centred_product": unit.centred_product}

    def select(x: Value) -> Value:
        if x.primitive == "pick":
            return unit.pick(x, lanes)
        if x.primitive == "scalef":
            return unit.scalef(x, lanes)
        if lanes != unit.lanes:
            return x
        if x.primitive == "lookup":
            return unit.lookup(x)
        if x.primitive in with_splats:
            return with_splats[x.primitive](x) if all(arg in same_in_all_lanes for arg in x.args[2:]) else x
        return with_any.get(x.primitive, lambda x: x)(x)

    def is_reordered(x: Value) -> bool:
        return x.primitive == "shuffle" and len(x.args) == 1 and vectors.lanes_of(x.args[0]) in (None, lanes)

    def rule(x: Value) -> Value:
        """Moves shuffles later.

        Where all operands come through one shuffle, the result goes through it instead, and two become one.
        """
        if x.primitive == "branch" and x.name == "all lanes" and is_reordered(x.args[0]):
            return x.with_args((x.args[0].args[0], *x.args[1:]))  # which lane is in doubt does not matter
        varying = [arg for arg in x.args if arg not in same_in_all_lanes]
        orders = {arg.items if is_reordered(arg) else in_order for arg in varying}
        if len(orders) != 1 or orders == {in_order} or x.primitive in _NOT_LANE_BY_LANE:
            return select(x)
        (order,) = orders
        inner = select(x.with_args(tuple(arg.args[0] if arg in varying else arg for arg in x.args)))
        if is_reordered(inner):
            inner, order = inner.args[0], tuple(inner.items[lane] for lane in order)
        return inner if order == in_order else vectors.shuffle(order, inner)

    def in_any_lane(condition: Value) -> Value:
        """Whether the condition holds in any lane.

        To find any lane beyond a limit, only the least or the largest of several registers needs a comparison.
        """
        if condition.primitive == "or":
            return condition.with_args(tuple(map(in_any_lane, condition.args)))
        if condition.primitive != "le" or (dtype := condition.args[0].dtype) not in (I16, I32):
            return condition
        each = unit.lanes // dtype.itemsize
        if lanes % each or lanes == each or not any(arg in same_in_all_lanes for arg in condition.args):
            return condition

        def folded(x: Value, by: str) -> Value:
            registers = vectors.split(x, each if x in same_in_all_lanes else lanes, each)
            return functools.reduce(functools.partial(vectors.intrinsic, by, dtype, each), registers)

        return vectors.any_at_most(*map(folded, condition.args, ("smin", "smax")))

    def on_one_register(x: Value) -> Value:
        is_for_all_lanes = x.primitive == "branch" and x.name == "all lanes"
        return x.with_args((in_any_lane(x.args[0]), *x.args[1:])) if is_for_all_lanes else x

    return rewrite(roots, rule, on_one_register) if unit.has_byte_primitives else rewrite(roots, rule)
