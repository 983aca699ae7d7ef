"""The nest passes, in the order in which they run. Each takes a function's nests and gives them, to be verified."""

from __future__ import annotations

from collections.abc import Callable

from eltc.base import symbolic
from eltc.base.layout import Layout
from eltc.lowering.backend import Backend
from eltc.lowering.forms.loops import Address
from eltc.lowering.forms.nests import LoopNest, Nests
from eltc.lowering.forms.steps import Access
from eltc.lowering.plan import loops
from eltc.lowering.plan.axes import invariant_reads
from eltc.lowering.plan.decompose import decompose
from eltc.lowering.plan.scratch import drop_unread_nests, reuse_scratch
from eltc.lowering.plan.stages import cut
from eltc.lowering.plan.tables import Nest, with_tables
from eltc.runtime.descriptor import Buffer


def merge_loops(nests: Nests, backend: Backend) -> Nests:
    """Joins the neighbouring loops that every address walks as one."""
    changed = []
    for nest in nests.nests:
        stage = nest.stage
        merged, addresses = loops.merge(nest.loops, [address for _, address in stage.accesses])
        accesses = [Access(buffer, address) for (buffer, _), address in zip(stage.accesses, addresses)]
        changed.append(LoopNest(merged, stage.with_all(accesses)))
    return nests.with_nests(changed)


def use_tables(nests: Nests, backend: Backend) -> Nests:
    """Turns costly functions of one narrow value into look-ups, and adds the nests that fill their tables."""
    scratch, constants, changed = list(nests.scratch), list(nests.constants), list[LoopNest]()
    for own, stage, _ in nests.nests:
        room = backend.max_bindings - len(stage.buffers)
        new = with_tables(Nest(own, stage), backend.abilities, room, scratch, constants)
        changed += [LoopNest(*nest) for nest in new]
    return nests.with_nests(changed)._replace(scratch=scratch, constants=constants)


def cut_for_bindings(nests: Nests, backend: Backend) -> Nests:
    """Cuts each nest that binds more buffers than the target allows into several."""
    layouts, changed = list(nests.scratch), list[LoopNest]()
    scratch = [Buffer("scratch", key, layout.dtype) for key, layout in enumerate(layouts)]
    for nest in nests.nests:
        dense = Address(0, symbolic.dense_strides(nest.extents))
        changed += [LoopNest(nest.loops, stage) for stage in cut(nest.stage, dense, backend.max_bindings, scratch)]
        layouts += [Layout.dense(new.dtype, nest.extents) for new in scratch[len(layouts) :]]
    return nests.with_nests(changed)._replace(scratch=layouts)


def write_in_primitives(nests: Nests, backend: Backend) -> Nests:
    abilities = backend.abilities
    return nests.with_nests(
        nest._replace(program=decompose(nest.stage, invariant_reads(nest.stage, nest.extents), abilities, nests.fast))
        for nest in nests.nests
    )


def group_nests(nests: Nests, backend: Backend) -> Nests:
    """Has the back end choose which neighbours run as one dispatch, and which scratch then stays in a block."""
    scratch = list(nests.scratch)
    return nests._replace(groups=backend.group(nests.nests, scratch, nests.results), scratch=scratch)


NEST_PASSES: list[Callable[[Nests, Backend], Nests]] = [
    drop_unread_nests,
    merge_loops,
    use_tables,
    cut_for_bindings,
    write_in_primitives,
    group_nests,
    reuse_scratch,
]
