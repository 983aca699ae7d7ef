"""The placement pass.

It walks from the results to the arguments, so it knows every use of a value when it decides on it. A value that is
stored has one use again, which keeps the counts small. It cannot yet know what else will be stored further back, so
a second walk, forwards, inlines the values that have turned out to be cheap.
"""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Hashable

from eltc.base.layout import Layout, Order
from eltc.base.symbolic import is_at_most
from eltc.graph.nodes import Node
from eltc.lowering.backend import Backend
from eltc.lowering.forms.loops import is_intricate
from eltc.lowering.forms.request import Placement, Request, ResultLayout, Stored
from eltc.lowering.passes.memory_order import MemoryOrders
from eltc.lowering.passes.placement.costs import Cone, CostModel
from eltc.lowering.passes.placement.reshaped import ReshapedReads
from eltc.lowering.passes.placement.uses import PlannedNest, UseFlow, Uses, element_count, whole
from eltc.lowering.plan.regions import Edge, region_count

_SMALL_SLICE = 4  # a view that leaves out more than all but one in so many elements may be stored in place of its array
_ABOUT_ONCE = 1.05  # the shares of a join's parts are estimates
_PLAIN_REGIONS = 8  # count as one
_MAX_SPARING_COPIES = 4096  # steps that may be repeated so that a function needs no scratch
_WORTH_A_NEST = 16  # steps, for a value that is stored only since its reader is full


def place(request: Request, backend: Backend) -> Request:
    placer = _Placer(request, backend)
    results = placer.add_results()
    for node in reversed(request.graph.nodes):
        placer.decide(node)
        if request.spares_scratch and placer.steps > _MAX_SPARING_COPIES + 2 * len(request.graph.nodes):
            return place(dataclasses.replace(request, spares_scratch=False), backend)
    placer.inline_cheap_values()
    nests = sorted(placer.nests.values(), key=lambda nest: -nest.depth)
    batches = [batch for nest in nests if (batch := [x for x in reversed(nest.roots) if x in placer.stored])]
    stored = {node: placer.stored[node] for batch in batches for node in batch}
    return dataclasses.replace(request, stored=stored, placement=Placement(batches, results))


class _Placer:
    def __init__(self, request: Request, backend: Backend):
        self._request, self._shapes, self._costs = request, request.shapes, backend.costs
        self._flow = UseFlow(request.shapes, cuts_regions=backend.writes_any_strides)
        self._model = CostModel(request, backend, self._flow)
        self._orders = MemoryOrders(request)
        self._uses: defaultdict[Node, Uses] = defaultdict(dict)
        self._inlined_joins: set[Node] = set()
        self._repeated: dict[Node, Uses] = {}  # the values that are stored for what they cost
        self.stored = dict(request.stored)
        self._reshaped = ReshapedReads(request, self._flow, self.stored)
        self.steps = 0  # of all nests
        self.nests: dict[Hashable, PlannedNest] = {}  # those that fill scratch

    def add_results(self) -> list[list[int]]:
        """Starts their nests, and gives the results of each. Joins come first, since only the last can be in place."""
        batches: dict[Hashable, tuple[PlannedNest, list[int]]] = {}
        for key, (node, wanted) in enumerate(zip(self._request.graph.results, self._request.results)):
            new = PlannedNest(0, self._shapes[node], self._order(node, wanted))
            nest, keys = batches.setdefault(self._kind(node), (new, []))
            nest.roots.append(node)
            keys.append(key)
            self._uses[node].update(whole(nest))
        return [keys for nest, keys in sorted(batches.values(), key=lambda x: not self._flow.is_cut(x[0].roots[0]))]

    def _kind(self, node: Node) -> Hashable:
        """Equal for nodes that can share a nest: they have one shape, and if they are joins, the same regions."""
        if not self._flow.is_cut(node):
            return self._shapes[node]
        return self._shapes[node], repr(node.attrs), *(self._shapes[x] for x in node.inputs)

    def _order(self, node: Node, wanted: ResultLayout) -> Callable[[], Order]:
        if wanted == "K":
            return functools.partial(self._orders.order, node)
        return lambda: wanted.order if isinstance(wanted, Layout) else tuple(range(node.ndim))

    def decide(self, node: Node) -> None:
        """Stores or inlines the node, and passes its uses on. All its readers have been decided."""
        uses = self._uses.pop(node, None)
        if not uses or node.number or (0 in self._shapes[node] and node not in self.stored):
            return
        if node.op is not None and node not in self.stored:
            if not self._request.spares_scratch and self._is_better_reshaped_in_memory(node, uses):
                self.stored[node] = Stored("its reshaped rows would be gathered", "C")
            elif why := self._why_stored(node, uses):
                self.stored[node] = Stored(why)
        if node.op is None or node in self.stored or not node.op.traits.only_moves:
            self.steps += len(uses)
            for use in uses:
                use.nest.steps += 1
        if node.op is None:
            return
        if node in self.stored:
            nest = self._nest_for(node, 1 + max(use.nest.depth for use in uses))
            uses = whole(nest)
            if nest.reduces:
                self._uses[node.inputs[0]].update(uses)
                return
        if self._flow.is_cut(node):
            self._inlined_joins.add(node)
            for nest, edges in self._edges(node, uses).items():
                nest.edges |= {edge for edge in edges if edge is not None}
        for operand, use, count in self._flow.of_operands(node, uses):
            self._uses[operand][use] = max(count, self._uses[operand].get(use, 0))

    def _nest_for(self, node: Node, depth: int) -> PlannedNest:
        assert node.op is not None
        order = self.stored[node].order
        if node.op.traits.reduces:
            (operand,) = node.inputs
            key: Hashable = node
            new = PlannedNest(depth, self._shapes[operand], self._order(operand, "C"), reduces=True)
        else:
            key, new = (
                (depth, order, self._kind(node)),
                PlannedNest(depth, self._shapes[node], self._order(node, order)),
            )
        nest = self.nests.setdefault(key, new)
        nest.roots.append(node)
        return nest

    def _is_better_reshaped_in_memory(self, node: Node, uses: Uses) -> bool:
        if not self._costs.divided_load or not (spared := self._reshaped.spared(node, uses)):
            return False
        return spared * self._costs.divided_load > self._model.time_to_store(node, uses)

    def _why_stored(self, node: Node, uses: Uses) -> str | None:
        assert node.op is not None
        if any(is_intricate(place) for use in uses for place in use.at):
            return "its readers' index has grown too intricate"
        if node.op.traits.is_size or (self._request.spares_scratch and not self._may_stay_in_a_block(node, uses)):
            return None
        if node.op.traits.only_moves:
            if element_count(self._shapes[node]) * _SMALL_SLICE > element_count(self._shapes[node.inputs[0]]):
                return None
        elif self._overflows_a_nest(node, uses):
            return "the nest that reads it is full"
        if self._flow.is_cut(node) and (why := self._why_not_cut(node, uses)):
            return why
        if why := self._why_not_repeated(node, uses):
            self._repeated[node] = uses
        return why

    def _may_stay_in_a_block(self, node: Node, uses: Uses) -> bool:
        """Whether it would be on the stack: it follows from a row's reduction, or is a short row that one reads."""
        nests = {use.nest for use in uses}
        if element_count(self._shapes[node]) < min(element_count(nest.shape) for nest in nests):
            return any(x.op and x.op.traits.reduces for x in self._cone(node, _WORTH_A_NEST).reads)
        rows = [nest.hoists and is_at_most(nest.shape[-1], self._costs.row_elements) for nest in nests if nest.reduces]
        return len(nests) > 1 and bool(rows) and all(rows)

    def _overflows_a_nest(self, node: Node, uses: Uses) -> bool:
        is_full = any(use.nest.steps > self._costs.max_steps for use in uses)
        return is_full and len(self._cone(node, _WORTH_A_NEST).steps) >= _WORTH_A_NEST

    def _cone(self, node: Node, limit: int) -> Cone:
        return self._model.cone([node], self.stored.__contains__, limit)

    def _why_not_repeated(self, node: Node, uses: Uses) -> str | None:
        times = sum(uses.values()) / max(element_count(self._shapes[node]), 1)
        is_slower = times > _ABOUT_ONCE or any(use.is_gathered for use in uses)
        if len(uses) == 1 and not is_slower:
            return None
        for limit in (_WORTH_A_NEST, self._costs.max_copies):  # the nearest steps often settle it
            cone = self._cone(node, limit)
            if is_slower and cone.steps and self._model.gain(node, cone, uses) > 0:
                return (
                    f"it is read {round(times, 1):g} times over"
                    if times > _ABOUT_ONCE
                    else "it is read at computed indexes"
                )
            if cone.is_whole:
                break
        # One nest that reads a value at one index shares its steps, however many those are.
        size = len(cone.steps) + len(cone.reads) if cone.is_whole else self._costs.max_copies + 1
        if (cone.steps or not cone.is_whole) and (len(uses) - 1) * size > self._costs.max_copies:
            return f"its code would be needed {len(uses)} times"
        return None

    def _edges(self, node: Node, uses: Uses) -> dict[PlannedNest, set[Edge | None]]:
        edges: defaultdict[PlannedNest, set[Edge | None]] = defaultdict(set)
        for use in uses:
            edges[use.nest] |= self._flow.edges(use.nest, self._flow.choices(node, use))
        return edges

    def _why_not_cut(self, node: Node, uses: Uses) -> str | None:
        """A join is inlined only if its readers' loops can be cut at its edges, into regions that are few enough."""
        for nest, edges in self._edges(node, uses).items():
            if node in nest.roots and not nest.depth and len(uses) == 1:  # its own nest could do no better
                continue
            if None in edges:
                return "its readers' loops cannot be cut where it joins its parts"
            before, after = region_count(nest.edges), region_count(nest.edges | {x for x in edges if x is not None})
            if after > before:

                def stops(x: Node) -> bool:
                    return x in self.stored or (self._flow.is_cut(x) and x not in self._inlined_joins)

                body = self._model.cone(nest.roots, stops, self._costs.max_copies)
                # Regions that only copy or fill share their code, and so do the parts of one join.
                is_first, is_plain = before == 1 and len(uses) == 1, nest.steps <= after
                most = after if is_first else self._costs.max_regions * (_PLAIN_REGIONS if is_plain else 1)
                copies = (after - before) * (len(body.steps) + len(body.reads) - 1)
                if copies > 2 * self._costs.max_copies or after > most:
                    return f"it would cut its reader into {after} regions"
        return None

    def inline_cheap_values(self) -> None:
        for node, uses in reversed(self._repeated.items()):
            if not self._why_not_repeated(node, uses) and not self._cone(node, self._costs.max_copies).joins:
                del self.stored[node]
