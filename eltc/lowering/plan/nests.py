"""Builds a function's loop nests: those that fill scratch, and then those for each shape of result."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.base import symbolic
from eltc.base.dtypes import Array
from eltc.base.errors import TargetError
from eltc.base.layout import Layout, Order
from eltc.base.symbolic import Shape, Size
from eltc.graph.geometry import Index
from eltc.graph.nodes import Node
from eltc.lowering.backend import Backend
from eltc.lowering.forms.loops import Address, Loop, counter
from eltc.lowering.forms.nests import Group, LoopNest, Nests
from eltc.lowering.forms.request import Request, ResultLayout
from eltc.lowering.forms.steps import Access, Apply, Constant, FitNumber, Reduction, Stage, Step
from eltc.lowering.plan import loops as reshaping
from eltc.lowering.plan.axes import SMALL_AXIS, invariant_reads
from eltc.lowering.plan.constants import laid_out
from eltc.lowering.plan.decompose import decompose
from eltc.lowering.plan.fusion import fuse
from eltc.lowering.plan.reductions import expand_reductions
from eltc.lowering.plan.regions import Region, regions_of
from eltc.lowering.plan.result_order import cheapest_order, pinned_to_c
from eltc.lowering.plan.scratch import needed_nests, renumbered_scratch
from eltc.lowering.plan.stages import cut
from eltc.lowering.plan.storing import in_batches, store_repeated_values
from eltc.lowering.plan.tables import Nest, with_tables
from eltc.lowering.plan.unfold import Unfolded, Unfolder
from eltc.ops.summation import identity_of
from eltc.runtime.descriptor import Buffer


def build_nests(request: Request, backend: Backend) -> Nests:
    graph = request.graph
    shapes, found = graph.shapes([layout.shape for layout in request.arguments])
    conditions = list(found)  # the nodes that the plan adds need no check
    results, stored = expand_reductions(request, shapes, backend)
    unfolder = Unfolder(request, shapes, backend.index_type)
    builder = _Builder(unfolder, backend, request.fast, [condition.zero for condition in conditions])
    if stored.reduced:
        store_repeated_values(results, shapes, stored)
        for batch in in_batches(results, shapes, stored):
            builder.add_stored(batch, [stored.orders[node] for node in batch])

    pinned = pinned_to_c(graph)
    wanted: list[ResultLayout] = [
        "C" if x == "K" and node in pinned else x for node, x in zip(graph.results, request.results)
    ]
    by_shape: dict[Shape, list[int]] = {}
    for key, node in enumerate(graph.results):
        by_shape.setdefault(shapes[node], []).append(key)
    layouts: dict[int, Layout] = {}
    for keys in by_shape.values():
        outputs = [(results[key], Buffer("result", key, results[key].dtype), wanted[key]) for key in keys]
        layouts.update(zip(keys, builder.add_arrays(outputs)))

    nests = needed_nests(builder.nests)
    if backend.works_by_rows and (stored.reduced or builder.has_regions):
        groups = fuse(nests, builder.scratch, backend.max_bindings)
    else:
        groups = [Group([nest]) for nest in nests]
    groups, scratch = renumbered_scratch(groups, builder.scratch)
    slots = {dtype: list(slots) for dtype, slots in unfolder.numbers.slots.items()}
    return Nests(groups, [layouts[key] for key in sorted(layouts)], scratch, builder.constants, slots, conditions)


def _counters(shape: Shape) -> Index:
    return tuple(0 if size == 1 else counter(axis, size) for axis, size in enumerate(shape))


def _loops(shape: Shape, order: Sequence[int]) -> tuple[Loop, ...]:
    return tuple(Loop(str(counter(axis)), shape[axis]) for axis in order if shape[axis] != 1)


class _Builder:
    def __init__(self, unfolder: Unfolder, backend: Backend, fast: bool, zeros: Sequence[Size]):
        self._unfolder, self._backend, self._fast, self._zeros = unfolder, backend, fast, zeros
        self.nests: list[LoopNest] = []
        self.scratch: list[Layout] = []
        self.constants: list[Array] = []
        self.has_regions = False

    def add_stored(self, nodes: Sequence[Node], orders: Sequence[ResultLayout]) -> None:
        """Adds the nests that compute these nodes, of one shape, into scratch. Later nests read them there."""
        shape = self._unfolder.shapes[nodes[0]]
        buffers = [Buffer("scratch", key, node.dtype) for key, node in enumerate(nodes, len(self.scratch))]
        self.scratch += [Layout.dense(node.dtype, (symbolic.product(shape),)) for node in nodes]
        if nodes[0].op is not None and nodes[0].op.traits.reduces:
            layouts = [self._add_reduction(nodes[0], buffers[0], **nodes[0].attrs)]
        else:
            layouts = self.add_arrays([*zip(nodes, buffers, orders)])
        self._unfolder.in_memory.update(zip(nodes, zip(buffers, layouts)))

    def add_arrays(self, outputs: Sequence[tuple[Node, Buffer, ResultLayout]]) -> list[Layout]:
        """Adds the nests for arrays of one shape. Their loops follow the first one's order in memory."""
        nodes = [node for node, _, _ in outputs]
        shape = self._unfolder.shapes[nodes[0]]
        if 0 in shape:
            return [Layout.dense(node.dtype, shape) for node in nodes]

        def unfold(*regions: Region) -> Unfolded:
            return self._unfolder.unfold([(x, region.at) for region in regions for x in nodes], regions[0].loops)

        natural, counters = tuple(range(len(shape))), _counters(shape)
        body = unfold(Region(_loops(shape, natural), counters))
        reads = [(source.dtype.itemsize, address) for source, address in body.addresses if source is not None]
        orders: list[Order] = [
            x.order if isinstance(x, Layout) else cheapest_order(shape, counters, reads) if x == "K" else natural
            for _, _, x in outputs
        ]
        layouts = [
            x if isinstance(x, Layout) else Layout.dense(node.dtype, shape, order)
            for (node, _, x), order in zip(outputs, orders)
        ]
        whole = Region(_loops(shape, orders[0]), counters)
        alike: dict[tuple[Loop, ...], list[Region]] = {}  # these share a nest, and so their common steps
        is_cut = bool(body.undecided) and self._backend.writes_any_strides
        self.has_regions |= is_cut
        for region in regions_of(whole, lambda region: unfold(region).undecided) if is_cut else [whole]:
            alike.setdefault(region.loops, []).append(region)
        for loops, regions in alike.items():
            body = unfold(*regions) if is_cut else body
            for region in regions:
                body.addresses.extend((x[1], layout.address(region.at)) for x, layout in zip(outputs, layouts))
            self._add_nest(list(loops), body)
        return layouts

    def _add_reduction(self, node: Node, buffer: Buffer, combine: str, lanes: int, part: int) -> Layout:
        shape, length = self._unfolder.shapes[node], self._unfolder.shapes[node.inputs[0]][-1]
        layout, counters, extent = Layout.dense(node.dtype, shape), _counters(shape), part or length
        is_fixed = bool(lanes) and isinstance(extent, int) and (bool(part) or extent <= SMALL_AXIS)
        loops = [*_loops(shape, range(len(shape))), Loop(str(step := counter(len(shape), extent)), extent, is_fixed)]
        index = (*counters[:-1], counters[-1] * part + step) if part else (*counters, step)
        body = self._unfolder.unfold([(node.inputs[0], index)], loops)
        # A reduction cannot be cut, so an operand that needs too many buffers is computed before it.
        if len({(x, isinstance(x, Node) and at) for x, at in body.addresses if x}) >= self._backend.max_bindings:
            self.add_stored(node.inputs[:1], ["C"])
            body = self._unfolder.unfold([(node.inputs[0], index)], loops)
        left = len(body.addresses) if part else None
        body.addresses.extend([(None, length - counters[-1] * part)] if part else [])
        body.addresses.append((buffer, layout.address(counters)))
        self._add_nest(loops, body, Reduction(combine, Constant.of(identity_of(combine, node.dtype)), lanes, left))
        return layout

    def _add_nest(self, loops: list[Loop], body: Unfolded, reduction: Reduction | None = None) -> None:
        """The last of the body's addresses are those of its stores."""
        backend, reduced = self._backend, [loops.pop()] if reduction else []
        _check_types(body.steps, backend)
        loops, expressions = reshaping.split(loops, [address for _, address in body.addresses], self._zeros)
        loops += reduced
        addresses = [reshaping.affine(expression, loops) for expression in expressions]
        buffers: list[Buffer | None] = []
        for i, (source, _) in enumerate(body.addresses):
            if isinstance(source, Node):
                data, addresses[i] = laid_out(source, addresses[i], loops)
                source = self._constant(data)
            buffers.append(source)
        if len(loops) == len(reduced):
            loops, addresses = _with_a_loop(loops, addresses, buffers)
        loops, addresses = reshaping.merge(loops, addresses)
        accesses, count = tuple(map(Access, buffers, addresses)), len(body.stores)
        whole = Stage(tuple(body.steps), tuple(body.stores), accesses[:-count], accesses[-count:], reduction)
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


def _with_a_loop(
    reduced: list[Loop], addresses: Sequence[Address], buffers: Sequence[Buffer | None]
) -> tuple[list[Loop], list[Address]]:
    """For one element. It looks like any other flat array, so that they share their code."""
    moves = [b is not None and b.role != "numbers" and a.irregular == 0 for a, b in zip(addresses, buffers)]
    moves = [*[False] * (len(moves) - 1), True] if reduced else moves
    return [Loop("#one", 1), *reduced], [a._replace(strides=(int(m), *a.strides)) for a, m in zip(addresses, moves)]
