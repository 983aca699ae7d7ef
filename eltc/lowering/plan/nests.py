"""Builds the loop nests of a placed graph: those that fill scratch, and then those of the results."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.base import symbolic
from eltc.base.dtypes import Array
from eltc.base.errors import TargetError
from eltc.base.layout import Layout, Order
from eltc.graph.nodes import Node
from eltc.lowering.backend import Backend
from eltc.lowering.forms.loops import Address, Loop, counter, counters_of, loops_over
from eltc.lowering.forms.nests import Group, LoopNest, Nests, Temporary
from eltc.lowering.forms.request import Request, ResultLayout, Stored
from eltc.lowering.forms.steps import Access, Apply, Constant, FitNumber, Reduction, Stage, Step
from eltc.lowering.plan import loops as reshaping
from eltc.lowering.plan.axes import SMALL_AXIS
from eltc.lowering.plan.constants import laid_out
from eltc.lowering.plan.regions import Region, in_nests, regions_of
from eltc.lowering.plan.result_order import cheapest_order
from eltc.lowering.plan.unfold import Unfolded, Unfolder
from eltc.ops.summation import identity_of
from eltc.runtime.descriptor import Buffer

_FEW_ROWS = 16  # for which it does not pay to compile a short row's length in
_MAX_STREAMS = 32  # reads of a nest of one element that shares its code with flat arrays


def build_nests(request: Request, backend: Backend) -> Nests:
    assert request.placement is not None
    builder, results = _Builder(request, backend), request.graph.results
    for batch in request.placement.batches:
        builder.add_stored(batch, [request.stored[node] for node in batch])
    layouts: dict[int, Layout] = {}
    for keys in request.placement.results:
        outputs = [(results[key], Buffer("result", key, results[key].dtype), request.results[key]) for key in keys]
        layouts.update(zip(keys, builder.add_arrays(outputs)))
    return Nests(
        [Group([nest]) for nest in builder.nests],
        [layouts[key] for key in sorted(layouts)],
        builder.scratch,
        builder.constants,
        {dtype: list(slots) for dtype, slots in builder.unfolder.numbers.slots.items()},
        request.conditions,
        request.fast,
        builder.temporaries,
    )


class _Builder:
    def __init__(self, request: Request, backend: Backend):
        self._shapes, self._backend = request.shapes, backend
        self._zeros = [condition.zero for condition in request.conditions]
        self._constant_keys: dict[int, int] = {}  # by the array's identity
        self.unfolder = Unfolder(request, backend.index_type)
        self.nests: list[LoopNest] = []
        self.scratch: list[Layout] = []
        self.constants: list[Array] = []
        self.temporaries: list[Temporary] = []

    def add_stored(self, nodes: Sequence[Node], how: Sequence[Stored]) -> None:
        """Adds the nests that compute these nodes, of one shape, into scratch. Later nests read them there."""
        buffers = [Buffer("scratch", key, node.dtype) for key, node in enumerate(nodes, len(self.scratch))]
        self.scratch += [Layout.dense(node.dtype, self._shapes[node]) for node in nodes]
        if nodes[0].op is not None and nodes[0].op.traits.reduces:
            layouts = [self._add_reduction(nodes[0], buffers[0], **nodes[0].attrs)]
        else:
            layouts = self.add_arrays([*zip(nodes, buffers, (each.order for each in how))])
        for node, buffer, layout, (why, _) in zip(nodes, buffers, layouts, how):
            self.unfolder.in_memory[node] = buffer, layout
            self.scratch[buffer.key] = layout
            self.temporaries.append(Temporary(node.label, layout, why, buffer))

    def add_arrays(self, outputs: Sequence[tuple[Node, Buffer, ResultLayout]]) -> list[Layout]:
        """Adds the nests for arrays of one shape. Their loops follow the first one's order in memory."""
        nodes = [node for node, _, _ in outputs]
        shape = self._shapes[nodes[0]]
        if 0 in shape:
            return [Layout.dense(node.dtype, shape) for node in nodes]

        def unfold(*regions: Region) -> Unfolded:
            return self.unfolder.unfold([(x, region.at) for region in regions for x in nodes], regions[0].loops)

        natural, counters = tuple(range(len(shape))), counters_of(shape)
        body = unfold(Region(loops_over(shape, natural), counters))
        reads = [(source.dtype.itemsize, address) for source, address in body.addresses if source is not None]
        orders: list[Order] = [
            x.order if isinstance(x, Layout) else cheapest_order(shape, counters, reads) if x == "K" else natural
            for _, _, x in outputs
        ]
        layouts = [
            x if isinstance(x, Layout) else Layout.dense(node.dtype, shape, order)
            for (node, _, x), order in zip(outputs, orders)
        ]
        whole = Region(loops_over(shape, orders[0]), counters)
        is_cut = bool(body.undecided and whole.loops) and self._backend.writes_any_strides
        nests = [[whole]]
        if is_cut:
            limit = self._backend.costs.max_regions + len(body.undecided)
            slowest = next(axis for axis in orders[0] if shape[axis] != 1)
            nests = in_nests(regions_of(whole, lambda x: unfold(x).undecided, limit), slowest, shape[slowest])
        for regions in nests:
            body = unfold(*regions) if is_cut else body
            for region in regions:
                body.addresses.extend((x[1], layout.address(region.at)) for x, layout in zip(outputs, layouts))
            self._add_nest(list(regions[0].loops), body)
        return layouts

    def _add_reduction(self, node: Node, buffer: Buffer, combine: str, lanes: int, part: int) -> Layout:
        shape, length = self._shapes[node], self._shapes[node.inputs[0]][-1]
        layout, counters, extent = Layout.dense(node.dtype, shape), counters_of(shape), part or length
        is_short = isinstance(extent, int) and extent <= SMALL_AXIS
        is_fixed = bool(
            part or (lanes and is_short and not symbolic.is_likely_at_most(symbolic.product(shape), _FEW_ROWS))
        )
        step = counter(len(shape), extent)
        loops = [*loops_over(shape, range(len(shape))), Loop(str(step), extent, is_fixed)]
        index = (*counters[:-1], counters[-1] * part + step) if part else (*counters, step)
        body = self.unfolder.unfold([(node.inputs[0], index)], loops)
        # A reduction cannot be cut, so an operand that needs too many buffers is computed before it.
        if len({(x, isinstance(x, Node) and at) for x, at in body.addresses if x}) >= self._backend.max_bindings:
            self.add_stored(node.inputs[:1], [Stored("it needs more buffers than a reduction can bind", "C")])
            body = self.unfolder.unfold([(node.inputs[0], index)], loops)
        left = len(body.addresses) if part else None
        body.addresses.extend([(None, length - counters[-1] * part)] if part else [])
        body.addresses.append((buffer, layout.address(counters)))
        self._add_nest(loops, body, Reduction(combine, Constant.of(identity_of(combine, node.dtype)), lanes, left))
        return layout

    def _add_nest(self, loops: list[Loop], body: Unfolded, reduction: Reduction | None = None) -> None:
        """The last of the body's addresses are those of its stores."""
        reduced = [loops.pop()] if reduction else []
        _check_types(body.steps, self._backend)
        loops, expressions = reshaping.split(loops, [address for _, address in body.addresses], self._zeros)
        loops += reduced
        addresses = [reshaping.affine(expression, loops) for expression in expressions]
        buffers: list[Buffer | None] = []
        for i, (source, _) in enumerate(body.addresses):
            if isinstance(source, Node):
                data, addresses[i] = laid_out(source, addresses[i], loops)
                source = self._constant(data)
            buffers.append(source)
        count = len(body.stores)
        if len(loops) == len(reduced):
            loops, addresses = _with_a_loop(loops, addresses, buffers, count)
        loops, addresses = reshaping.numbered(loops, addresses)
        accesses = tuple(map(Access, buffers, addresses))
        stage = Stage(tuple(body.steps), tuple(body.stores), accesses[:-count], accesses[-count:], reduction)
        self.nests.append(LoopNest(loops, stage))

    def _constant(self, data: Array) -> Buffer:
        if id(data) not in self._constant_keys:
            self._constant_keys[id(data)] = len(self.constants)
            self.constants.append(data)
        return Buffer("constant", self._constant_keys[id(data)], data.dtype)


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
    reduced: list[Loop], addresses: Sequence[Address], buffers: Sequence[Buffer | None], writes: int
) -> tuple[list[Loop], list[Address]]:
    """Gives a 0-d nest a loop of one step, so that it shares code with 1-D arrays.

    With many reads, code for vectors would take long to compile, so then the loop is known to have one step.
    """
    moves = [b is not None and b.role != "numbers" and a.irregular == 0 for a, b in zip(addresses, buffers)]
    is_scalar = len(addresses) > _MAX_STREAMS and not reduced
    if reduced or is_scalar:
        moves = [*[False] * (len(moves) - writes), *[True] * writes]
    loops = [Loop("#one", 1, is_scalar), *reduced]
    return loops, [address._replace(strides=(int(m), *address.strides)) for address, m in zip(addresses, moves)]
