"""Plans a graph for given operands: its dispatches, and the buffers and sizes that a call passes."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from eltc import symbolic
from eltc.dtypes import Array, DType
from eltc.errors import TargetError
from eltc.geometry import Condition
from eltc.graph import Graph, Node
from eltc.lowering import layout, nest, schedule, stages
from eltc.lowering.decompose import decompose
from eltc.lowering.generalize import generalize
from eltc.lowering.layout import Order
from eltc.lowering.nest import Address, Loop
from eltc.lowering.slabs import Slabs, find_slabs
from eltc.lowering.stages import Access, Stage
from eltc.lowering.unfold import Buffer, Slot, Step, Unfolder
from eltc.runtime.arrays import View
from eltc.runtime.interface import Interface, Result
from eltc.runtime.vulkan_query import needed_features
from eltc.symbolic import Shape, Size
from eltc.targets import Target

_ROLES = ("argument", "numbers", "constant", "result", "scratch")
# Plans for other lengths share the rearranged copies of a constant, for as long as its graph lives.
_copies: weakref.WeakKeyDictionary[Node, dict[tuple[object, ...], Array]] = weakref.WeakKeyDictionary()


class Dispatch(NamedTuple):
    extents: Shape
    stage: Stage
    schedule: schedule.Generic | schedule.Tiled


class Code(NamedTuple):
    """All that decides a function's MLIR. Calls whose plans have equal code share one compilation."""

    buffers: tuple[Buffer, ...]
    sizes: tuple[str, ...]
    dispatches: tuple[Dispatch, ...]
    fast: bool


@dataclass
class Plan:
    exported: bool
    results: dict[int, Result] = field(default_factory=dict)
    scratch: list[Result] = field(default_factory=list)
    constants: list[Array] = field(default_factory=list)
    slots: dict[DType, list[Slot]] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)  # values of the symbols that `generalize` made
    conditions: list[Condition] = field(default_factory=list)
    dispatches: list[Dispatch] = field(default_factory=list)
    in_place: frozenset[int] = frozenset()  # arguments that the result may be written over
    work: Size = 0  # in primitives and bytes, to choose between one thread and all
    slabs: Slabs | None = None

    def code(self, fast: bool) -> Code:
        accesses = [access for d in self.dispatches for access in (*d.stage.reads, *d.stage.writes)]
        buffers = {access.buffer for access in accesses if access.buffer is not None}
        named = (size for access in accesses for size in (access.address.offset, access.address.irregular))
        sizes = list(self.sizes) or symbolic.symbols(
            *named,
            *(stride for access in accesses for stride in access.address.strides),
            *(extent for dispatch in self.dispatches for extent in dispatch.extents),
        )
        return Code(
            tuple(sorted(buffers, key=lambda b: (_ROLES.index(b.role), b.key, b.dtype.name))),
            tuple(name for name in sizes if not name.startswith("#")),
            tuple(self.dispatches),
            fast,
        )

    def interface(self, code: Code) -> Interface:
        reads = [buffer.key for buffer in code.buffers if buffer.role == "argument"]
        passed = [buffer for buffer in code.buffers if buffer.role != "constant" or not self.exported]
        return Interface(
            reads=reads,
            sizes=code.sizes,
            results=[result for _, result in sorted(self.results.items())],
            written=[buffer.key for buffer in code.buffers if buffer.role == "result"],
            scratch=[length * dtype.itemsize for dtype, (length,), _ in self.scratch],
            work=self.work,
            overwritable=[i for i, key in enumerate(reads) if key in self.in_place],
            slab_size=self.slabs.size if self.slabs else None,
            slab_steps=[self.slabs.steps[buffer] for buffer in passed] if self.slabs else [],
        )


def plan(
    graph: Graph,
    views: Sequence[View],
    orders: Sequence[Order | str],
    target: Target,
    *,
    exported: bool = False,
) -> Plan:
    """`orders` has "K", "C" or the axes for each result. Unless `exported`, sizes are made symbolic."""
    shapes, conditions = graph.shapes([view.shape for view in views])
    result = Plan(exported, conditions=conditions)
    unfolder = Unfolder(graph, shapes, views, host_numbers=not exported)
    pinned = layout.pinned_to_c(graph)
    groups: dict[Shape, dict[int, Order | str]] = {}
    for key, (node, order) in enumerate(zip(graph.results, orders)):
        groups.setdefault(shapes[node], {})[key] = "C" if order == "K" and node in pinned else order
    for shape, wanted in groups.items():
        counters = tuple(0 if size == 1 else nest.counter(axis, size) for axis, size in enumerate(shape))
        if 0 in shape:
            result.results |= {k: Result(graph.results[k].dtype, shape, tuple(range(len(shape)))) for k in wanted}
            continue
        body = unfolder.unfold([graph.results[key] for key in wanted], counters)
        _check_types(body.steps, target)
        reads = [(source.dtype.itemsize, address) for source, address in body.addresses if source is not None]
        for key, order in wanted.items():
            if order == "K":
                order = layout.cheapest_order(shape, counters, reads)
            axes = tuple(range(len(shape))) if isinstance(order, str) else order
            result.results[key] = Result(graph.results[key].dtype, shape, axes)
        loops, accesses = _nest(result, list(wanted), counters, body.addresses)
        count = len(body.addresses)
        whole = Stage(tuple(body.steps), tuple(body.stores), tuple(accesses[:count]), tuple(accesses[count:]))
        _schedule(result, loops, whole, target)
    result.slots = {dtype: list(slots) for dtype, slots in unfolder.slots.items()}
    return result


def _check_types(steps: Sequence[Step], target: Target) -> None:
    if target.vulkan is None:
        return
    for step in steps:
        types = [step.dtype, *(steps[number].dtype for number in step.inputs)]
        if step.label and step.kind != "fit":
            types += step.detail[0]
        for dtype in types:
            # An unlabelled step is a read or a constant, which is better reported at the op that takes it.
            missing = needed_features(dtype) - set(target.vulkan.features)
            if missing and (step.label or not any(other.label for other in steps)):
                advice = "convert the operands, pass dtype="
                if step.kind == "fit":
                    advice = 'export a 0-d array such as "float32[]" in place of a Python number'
                raise TargetError(
                    f"{step.label or 'a copy'} needs {dtype}, but target {target.name} lacks "
                    f"{', '.join(sorted(missing))}; {advice}, or choose another target"
                )


def _nest(
    result: Plan, keys: Sequence[int], counters: Shape, reads: Sequence[tuple[Buffer | Node | None, Size]]
) -> tuple[list[Loop], list[Access]]:
    """The loops of the results `keys`, in the first one's order, and their reads followed by their writes."""
    sources = [source for source, _ in reads]
    expressions = [address for _, address in reads]
    for key in keys:
        dtype, shape, order = result.results[key]
        sources.append(Buffer("result", key, dtype))
        expressions.append(sum(i * stride for i, stride in zip(counters, symbolic.dense_strides(shape, order))))
    _, shape, order = result.results[keys[0]]
    loops = [Loop(str(counters[axis]), shape[axis]) for axis in order if shape[axis] != 1]
    loops, expressions = nest.split(loops, expressions)
    addresses = [nest.affine(expression, loops) for expression in expressions]
    buffers: list[Buffer | None] = []
    for i, source in enumerate(sources):
        if isinstance(source, Node):
            data, addresses[i] = _laid_out(source, addresses[i], loops)
            known = [key for key, other in enumerate(result.constants) if other is data]
            source = Buffer("constant", known[0] if known else len(result.constants), data.dtype)
            result.constants += [data] * (not known)
        buffers.append(source)
    loops, addresses = nest.merge(loops, addresses)
    if not loops:  # one element: make it look like any other flat array, so that they share their code
        loops = [Loop("#0", 1)]
        flat = [buffer is not None and buffer.role != "numbers" for buffer in buffers]
        addresses = [Address(address.offset, (int(moves),)) for address, moves in zip(addresses, flat)]
    return loops, [Access(*pair) for pair in zip(buffers, addresses)]


def _laid_out(constant: Node, address: Address, loops: Sequence[Loop]) -> tuple[Array, Address]:
    """A constant's elements in the order in which the loops read them, and their address there."""
    axes = sorted(address.axes)
    shape, strides = tuple(loops[axis].extent for axis in axes), tuple(address.strides[axis] for axis in axes)
    if address.irregular != 0 or symbolic.symbols(address.offset, *shape, *strides):
        return _rearranged(constant, 0, (constant.constant.size,), (1,)), address
    extents = tuple(loop.extent for loop in loops)
    return _rearranged(constant, address.offset, shape, strides), Address(0, symbolic.dense_strides(extents, axes))


def _rearranged(constant: Node, offset: Any, shape: Any, strides: Any) -> Array:
    """The sizes are plain ints."""
    copies = _copies.setdefault(constant, {})
    if (offset, shape, strides) not in copies:
        flat = constant.constant.reshape(-1)
        view = np.ndarray(shape, flat.dtype, flat, offset * flat.itemsize, [s * flat.itemsize for s in strides])
        copies[offset, shape, strides] = view.reshape(-1) if view.flags.c_contiguous else view.flatten()
    return copies[offset, shape, strides]


def _schedule(result: Plan, loops: Sequence[Loop], whole: Stage, target: Target) -> None:
    extents = tuple(loop.extent for loop in loops)
    elements = symbolic.product(extents)
    scratch = [Buffer("scratch", key, buffer.dtype) for key, buffer in enumerate(result.scratch)]
    parts = stages.cut(whole, Address(0, symbolic.dense_strides(extents)), target.max_bindings, scratch)
    result.scratch += [Result(buffer.dtype, (elements,), (0,)) for buffer in scratch[len(result.scratch) :]]
    alone = len(parts) == 1 and not result.dispatches
    overwritable = alone and len(whole.writes) == 1
    for stage in parts:
        program = decompose(stage.steps, stage.stores)
        streamed = [a.buffer for a in (*stage.reads, *stage.writes) if a.buffer and not a.address.is_uniform]
        result.work += elements * (program.cost * program.widest // 8 + sum(b.dtype.itemsize for b in streamed))
        if target.vulkan is not None:
            if not result.exported:
                extents, stage = generalize(loops, stage, schedule.gpu_static_axes(loops, stage), result.sizes, 12)
            result.dispatches += (Dispatch(*part) for part in schedule.for_gpu(extents, stage, program, target.vulkan))
        else:
            assert target.cpu is not None
            chosen, static = schedule.for_cpu(loops, stage, program, target.cpu, any_length=not result.exported)
            if not result.exported:
                extents, stage = generalize(loops, stage, static, result.sizes, 28)
            result.dispatches.append(Dispatch(extents, stage, chosen))
            if isinstance(chosen, schedule.Tiled) and chosen.row is not None and chosen.tile[chosen.row] > 1:
                overwritable = False  # such tiles always overlap at the edges
    result.slabs = find_slabs(extents, stage, embedded_constants=result.exported) if alone else None
    result.in_place = _read_where_written(whole) if overwritable else frozenset()


def _read_where_written(stage: Stage) -> frozenset[int]:
    """The arguments of which each element is read only to compute the result's element in its place."""
    ((written, place),) = stage.writes
    assert written is not None
    arguments = [(buffer, address) for buffer, address in stage.reads if buffer and buffer.role == "argument"]
    elsewhere = {b.key for b, address in arguments if address != place or b.dtype.itemsize != written.dtype.itemsize}
    return frozenset(buffer.key for buffer, _ in arguments) - elsewhere
