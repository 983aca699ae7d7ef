"""The cost model: the time that a value takes inlined and stored, in weighted primitives and bytes moved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eltc.base import symbolic
from eltc.base.symbolic import Size
from eltc.graph.geometry import Geometry, Join
from eltc.graph.nodes import Node
from eltc.lowering.backend import Backend
from eltc.lowering.forms.request import Request
from eltc.lowering.forms.steps import Read, Stage
from eltc.lowering.passes.placement.uses import Use, UseFlow, Uses, element_count
from eltc.lowering.plan.axes import SMALL_AXIS
from eltc.lowering.plan.decompose import decompose
from eltc.lowering.plan.unfold import Unfolder

_GATHER = 64  # the weight of a load for one lane
_BYTES_OF_A_MISS = 16  # a miss takes about as long as to store and stream so many
_OUTER_CACHE = 16  # times the size of the near one
_SELECT = 3  # primitives for each part of a join: its test, a clamp and the select
_MINOR_PART = 4  # a part of a join that is so many times smaller than the largest hardly adds to its time


class Cone(NamedTuple):
    """What one element is computed from, down to memory. A node that is needed at two indexes is listed twice."""

    steps: list[Node]
    reads: list[Node]
    joins: list[Node]
    is_whole: bool = True


class CostModel:
    def __init__(self, request: Request, backend: Backend, flow: UseFlow):
        self._shapes, self._fast, self._flow = request.shapes, request.fast, flow
        self._costs, self._abilities = backend.costs, backend.abilities
        self._unfolder = Unfolder(request, backend.index_type)
        self._own_costs: dict[tuple[Node, bool], tuple[float, bool]] = {}

    def cone(self, roots: Sequence[Node], stops: Callable[[Node], bool], limit: int) -> Cone:
        """Walks back from the roots to the nodes that it `stops` at. It gives up after about `limit` steps."""
        cone, pending = Cone([], [], []), [(node, 0) for node in roots]
        seen, paths = set(pending), dict[tuple[int, Node], int]()
        while pending and len(cone.steps) <= limit and len(seen) <= 8 * limit + 8:
            node, path = pending.pop()
            if node.number:
                continue
            if node.op is None or (stops(node) and (path or node not in roots)):
                cone.reads.append(node)
                continue
            operands = () if node.op.traits.is_size else node.inputs
            if self._flow.is_cut(node):
                cone.joins.append(node)
                largest = max(element_count(self._shapes[x]) for x in operands)
                operands = tuple(x for x in operands if element_count(self._shapes[x]) * _MINOR_PART >= largest)
            elif not node.op.traits.only_moves:
                cone.steps.append(node)
            if type(node.op.geometry) is not Geometry:  # its operands are needed at another index
                path = paths.setdefault((path, node), len(paths) + 1)
            new = [(x, path) for x in dict.fromkeys(operands) if (x, path) not in seen]
            seen.update(new)
            pending += new
        return cone._replace(is_whole=not pending)

    def gain(self, node: Node, cone: Cone, uses: Uses) -> float:
        """The time that storing the node saves."""
        saved = sum(count * self._time_inlined(node, cone, use) for use, count in uses.items())
        once = sum(self._own_cost(x, True)[0] for x in cone.steps) + sum(map(self._load, cone.reads))
        spent = element_count(self._shapes[node]) * (once + self._byte(node, uses) * node.dtype.itemsize)
        if self._costs.row_elements and any(x.op and x.op.traits.reduces for x in cone.reads):
            return saved - spent  # it will be a phase of that reduction's dispatch, on a block that is in the cache
        spare = self._costs.spare_ops * node.dtype.itemsize * max(element_count(use.nest.shape) for use in uses)
        return saved - spent - spare - self._costs.nest

    def time_to_store(self, node: Node, uses: Uses) -> float:
        """The time that storing a node adds, where it is computed only once either way."""
        return element_count(self._shapes[node]) * self._byte(node, uses) * node.dtype.itemsize + self._costs.nest

    def _time_inlined(self, node: Node, cone: Cone, use: Use) -> float:
        """The time to compute one element inline, beyond the time to read it from memory."""
        load = self._gather if use.is_gathered else self._load
        weights, branches = zip(*(self._own_cost(x, use.nest.hoists) for x in cone.steps))
        time: float = sum(weights) + sum(map(load, cone.reads)) - load(node)
        return time if any(branches) or not use.nest.hoists else time * self._not_hoisted(use)

    def _byte(self, node: Node, uses: Uses) -> float:
        """The time to write one of its bytes and read it back."""
        near, far = self._costs.near_byte, self._costs.far_byte
        return near if self._stays_near(node, uses) else (near + far) / 3 if self._fits(node, _OUTER_CACHE) else far

    def _fits(self, node: Node, caches: int = 1) -> bool:
        nbytes = symbolic.product(self._shapes[node]) * node.dtype.itemsize
        return symbolic.is_likely_at_most(nbytes, caches * self._costs.cache_bytes)

    def _load(self, node: Node) -> float:
        """The time to read an element. One that serves a whole row stays in a register."""
        return 0 if self._shapes[node][-1:] in ((), (1,)) else node.dtype.itemsize

    def _gather(self, node: Node) -> float:
        """The time to read an element at a computed index, which in a large array misses the cache."""
        return _GATHER + (0 if self._fits(node) else self._costs.far_byte * _BYTES_OF_A_MISS)

    def _own_cost(self, node: Node, hoists: bool) -> tuple[float, bool]:
        """The weight of the node's own op, and whether that branches."""
        assert node.op is not None
        if isinstance(node.op.geometry, Join):
            return _SELECT * len(node.inputs) * node.dtype.itemsize, False
        if node.op.lower is None:  # it only moves an element, from an index that is a value
            return self._gather(node.inputs[-1]), False
        if (node, hoists) not in self._own_costs:
            steps, stores, addresses, _ = self._unfolder.alone(node)
            moving = [f"#{node.ndim - 1}"] if hoists else [f"#{axis}" for axis in range(node.ndim)]
            fixed = [i for i, (_, address) in enumerate(addresses) if set(moving).isdisjoint(symbolic.symbols(address))]
            program = decompose(Stage(tuple(steps), tuple(stores), (), ()), fixed, self._abilities, self._fast)
            loads = sum(s.dtype.itemsize for s in steps if isinstance(s, Read) and s.access not in fixed)
            self._own_costs[node, hoists] = max(program.weight - loads, 1), program.has_control_flow
        return self._own_costs[node, hoists]

    def _not_hoisted(self, use: Use) -> float:
        """The share of a use's count that is left if the loop that vectors run along does not change the value."""
        long = [loop for loop in use.nest.loops if not symbolic.is_likely_at_most(loop.extent, SMALL_AXIS)]
        if (
            not self._costs.hoisted_lanes
            or not long
            or use.is_gathered
            or long[-1].counter in symbolic.symbols(*use.at)
        ):
            return 1
        return min(self._costs.hoisted_lanes / max(symbolic.estimate(long[-1].extent), 1), 1)

    def _stays_near(self, node: Node, uses: Uses) -> bool:
        """Whether it fits a cache, or its readers need only a few of its rows at a time."""
        shape, itemsize = self._shapes[node], node.dtype.itemsize
        if self._fits(node):
            return True
        outer: list[int] = []
        halo = 0
        for level in zip(*map(_followed_loops, uses)):
            (axis, *others), shifts = {axis for axis, _ in level}, {shift for _, shift in level}
            if others or (outer and shifts != {0}):
                break
            outer.append(axis)
            if halo := max(shifts) - min(shifts):
                break
        row = symbolic.product(size for axis, size in enumerate(shape) if axis not in outer)
        if halo:
            return symbolic.is_likely_at_most(row * (halo + 1) * itemsize, self._costs.cache_bytes)
        return bool(outer) and symbolic.is_likely_at_most(row, self._costs.row_elements)


def _followed_loops(use: Use) -> list[tuple[int, int]]:
    """The axis that moves with each of the nest's outer loops, as long as one does, and by how much it leads."""
    found = []
    for counter in use.nest.counters[: -1 if use.nest.reduces else None]:
        shifts: list[tuple[int, Size]] = [(axis, place - counter) for axis, place in enumerate(use.at)]
        if not (following := [(axis, shift) for axis, shift in shifts if isinstance(shift, int)]):
            break
        found.append(following[0])
    return found
