"""Builds a function's loop nests: one for each shape of result, cut where it binds too many buffers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from eltc.base import symbolic
from eltc.base.dtypes import Array
from eltc.base.errors import TargetError
from eltc.base.layout import Layout, Order
from eltc.base.symbolic import Shape
from eltc.graph.nodes import Node
from eltc.lowering.backend import Backend
from eltc.lowering.forms.loops import Address, Loop, counter
from eltc.lowering.forms.nests import LoopNest, Nests
from eltc.lowering.forms.request import Request, ResultLayout
from eltc.lowering.forms.steps import Access, Apply, FitNumber, Stage, Step
from eltc.lowering.plan import loops as reshaping
from eltc.lowering.plan.axes import invariant_reads
from eltc.lowering.plan.constants import laid_out
from eltc.lowering.plan.decompose import decompose
from eltc.lowering.plan.result_order import cheapest_order, pinned_to_c
from eltc.lowering.plan.stages import cut
from eltc.lowering.plan.tables import Nest, with_tables
from eltc.lowering.plan.unfold import Unfolded, Unfolder
from eltc.runtime.descriptor import Buffer


def build_nests(request: Request, backend: Backend) -> Nests:
    graph = request.graph
    shapes, conditions = graph.shapes([layout.shape for layout in request.arguments])
    pinned = pinned_to_c(graph)
    by_shape: dict[Shape, dict[int, ResultLayout]] = {}
    for key, (node, wanted) in enumerate(zip(graph.results, request.results)):
        by_shape.setdefault(shapes[node], {})[key] = "C" if wanted == "K" and node in pinned else wanted
    unfolder = Unfolder(graph, shapes, request.arguments, host_numbers=not request.is_export)
    builder = _Builder(graph.results, unfolder, backend, request.fast)
    for shape, layouts in by_shape.items():
        builder.add_results(shape, layouts)
    results = [layout for _, layout in sorted(builder.results.items())]
    slots = {dtype: list(slots) for dtype, slots in unfolder.slots.items()}
    return Nests(builder.nests, results, builder.scratch, builder.constants, slots, conditions)


class _Builder:
    def __init__(self, nodes: Sequence[Node], unfolder: Unfolder, backend: Backend, fast: bool):
        self._nodes, self._unfolder, self._backend, self._fast = nodes, unfolder, backend, fast
        self.nests: list[LoopNest] = []
        self.results: dict[int, Layout] = {}
        self.scratch: list[Layout] = []
        self.constants: list[Array] = []

    def add_results(self, shape: Shape, wanted: Mapping[int, ResultLayout]) -> None:
        """Adds the nests for results of one shape. Their loops follow the first one's order in memory."""
        if 0 in shape:
            self.results |= {key: Layout.dense(self._nodes[key].dtype, shape) for key in wanted}
            return
        counters = tuple(0 if size == 1 else counter(axis, size) for axis, size in enumerate(shape))
        body = self._unfolder.unfold([self._nodes[key] for key in wanted], counters)
        _check_types(body.steps, self._backend)
        reads = [(source.dtype.itemsize, address) for source, address in body.addresses if source is not None]
        orders: list[Order] = []
        for key, layout in wanted.items():
            if isinstance(layout, Layout):
                orders.append(layout.order)
            else:
                orders.append(cheapest_order(shape, counters, reads) if layout == "K" else tuple(range(len(shape))))
                layout = Layout.dense(self._nodes[key].dtype, shape, orders[-1])
            self.results[key] = layout
            body.addresses.append((Buffer("result", key, layout.dtype), layout.address(counters)))
        self._add_nest([Loop(str(counters[axis]), shape[axis]) for axis in orders[0] if shape[axis] != 1], body)

    def _add_nest(self, loops: list[Loop], body: Unfolded) -> None:
        """The last of the body's addresses are those of its stores."""
        loops, expressions = reshaping.split(loops, [address for _, address in body.addresses])
        addresses = [reshaping.affine(expression, loops) for expression in expressions]
        buffers: list[Buffer | None] = []
        for i, (source, _) in enumerate(body.addresses):
            if isinstance(source, Node):
                data, addresses[i] = laid_out(source, addresses[i], loops)
                source = self._constant(data)
            buffers.append(source)
        loops, addresses = reshaping.merge(loops, addresses)
        if not loops:  # one element: make it look like any other flat array, so that they share their code
            loops = [Loop("#0", 1)]
            flat = [buffer is not None and buffer.role != "numbers" for buffer in buffers]
            addresses = [Address(address.offset, (int(moves),)) for address, moves in zip(addresses, flat)]
        accesses, count = tuple(map(Access, buffers, addresses)), len(body.stores)
        whole = Stage(tuple(body.steps), tuple(body.stores), accesses[:-count], accesses[-count:])

        backend = self._backend
        room = backend.max_bindings - len(whole.buffers)
        for nest in with_tables(Nest(loops, whole), backend.abilities, room, self.scratch):
            self._add_stages(*nest)

    def _add_stages(self, loops: Sequence[Loop], whole: Stage) -> None:
        extents, backend = tuple(loop.extent for loop in loops), self._backend
        scratch = [Buffer("scratch", key, layout.dtype) for key, layout in enumerate(self.scratch)]
        for stage in cut(whole, Address(0, symbolic.dense_strides(extents)), backend.max_bindings, scratch):
            program = decompose(stage, invariant_reads(stage, extents), backend.abilities, self._fast)
            self.nests.append(LoopNest(loops, stage, program))
        self.scratch += [Layout.dense(new.dtype, (symbolic.product(extents),)) for new in scratch[len(self.scratch) :]]

    def _constant(self, data: Array) -> Buffer:
        key = next((key for key, other in enumerate(self.constants) if other is data), len(self.constants))
        self.constants[key : key + 1] = [data]
        return Buffer("constant", key, data.dtype)


def _check_types(steps: Sequence[Step], backend: Backend) -> None:
    """A type that the target lacks is reported at the op that takes it, if there is one, and not at its read."""
    for step in [step for step in steps if step.inputs] or steps:
        types = [step.dtype, *(steps[number].dtype for number in step.inputs)]
        for dtype in (*types, *(step.operand_types if isinstance(step, Apply) else ())):
            if missing := backend.features_for(dtype).difference(backend.features):
                advice = "convert the operands, pass dtype="
                if isinstance(step, FitNumber):
                    advice = 'export a 0-d array such as "float32[]" in place of a Python number'
                raise TargetError(
                    f"{step.label if isinstance(step, FitNumber | Apply) else 'a copy'} needs {dtype}, but target "
                    f"{backend.name} lacks {', '.join(sorted(missing))}; {advice}, or choose another target"
                )
