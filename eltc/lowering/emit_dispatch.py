"""Prepares what the templates need to render one dispatch."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from eltc import dtypes, symbolic
from eltc.graph import post_order
from eltc.lowering import shuffles
from eltc.lowering.decompose import decompose, storage_type
from eltc.lowering.indexing import IndexCode, as_value
from eltc.lowering.legalize import hidden, legalize, rewrite
from eltc.lowering.linearize import element_type, linearize
from eltc.lowering.nest import counter
from eltc.lowering.plan import Dispatch
from eltc.lowering.schedule import Generic, Tiled
from eltc.lowering.stages import Access
from eltc.lowering.unfold import Buffer
from eltc.runtime.vulkan_query import needed_features
from eltc.scalar.values import Value, convert
from eltc.symbolic import Size, ceildiv, maximum, minimum
from eltc.targets import Target

Context = dict[str, Any]
OPAQUE_ONE = "opaque one"  # a size that is always 1, which the compiler cannot see


class Executable(NamedTuple):
    """A dispatch's template data, and what the host passes to it."""

    context: Context
    buffers: list[Buffer]
    workload: list[Size]
    parameters: list[Size]


class _Emitter:
    def __init__(self, dispatch: Dispatch, target: Target, fast: bool):
        self.extents, self.stage, _ = dispatch
        self.target, self.fast = target, fast
        accesses = (*self.stage.reads, *self.stage.writes)
        self.buffers = list(dict.fromkeys(access.buffer for access in accesses if access.buffer is not None))

    def operand(self, name: str, access: Access) -> Context:
        assert access.buffer is not None
        element = element_type(storage_type(access.buffer.dtype))
        return {"name": name, "binding": self.buffers.index(access.buffer), "type": element}

    def common(self, computed: Collection[int], sizes: Mapping[str, str], *, generic: bool) -> Context:
        """The body, in which the reads `computed` work out their own addresses, and the rest are inputs."""
        names = {**sizes, **{str(counter(axis)): f"i{axis}" for axis in range(len(self.extents))}}
        index_type = dtypes.I32 if self.target.vulkan else dtypes.I64
        slow: list[Value] = []
        inner = max(
            axis for axis in range(len(self.extents)) if self.stage.writes[0].address.strides[axis] != 0
        )

        def place(read: Value) -> Value:
            if read.primitive != "read":
                return read
            buffer, address = self.stage.reads[read.detail]
            if read.detail not in computed:
                value = Value("input", (), read.dtype, f"x{read.detail}")
                slow.extend(
                    [value]
                    * (address.is_uniform or (self.target.cpu is not None and address.strides[inner] == 0))
                )
                return value
            index = as_value(address.expression(), names, index_type)
            if buffer is None:
                return convert(index, read.dtype)
            return Value("gather", (index,), read.dtype, self.buffers.index(buffer))

        roots = rewrite(decompose(self.stage.steps, self.stage.stores).results, place)
        roots = legalize(roots, self.target, self.fast, slow)
        if generic:
            # IREE makes a copy, outside the schedule, of a result that equals an input or another one, and fails.
            roots = [hidden(root, salt) for salt, root in enumerate(roots, 1)]
        values = post_order(roots, lambda x: x.args)
        inputs = {x.detail for x in values if x.primitive == "input"}
        types = {x.dtype for x in values if x.dtype != dtypes.BOOL} | {
            buffer.dtype for buffer in self.buffers
        }
        instructions, results = linearize(roots)
        return {
            "bindings": [element_type(storage_type(buffer.dtype)) for buffer in self.buffers],
            "features": sorted(set().union(*map(needed_features, types))) if self.target.vulkan else [],
            "index_type": element_type(index_type),
            "int_sizes": [name for name in sizes.values() if f"int_{name}" in inputs],
            "int_counters": [axis for axis in range(len(self.extents)) if f"int_i{axis}" in inputs],
            "instructions": instructions,
            "results": results,
        }


def emit_dispatch(dispatch: Dispatch, target: Target, fast: bool) -> Executable:
    emitter = _Emitter(dispatch, target, fast)
    if isinstance(dispatch.schedule, Generic):
        return _generic(emitter, dispatch.schedule)
    return _tiled(emitter, dispatch.schedule)


def _size_names(*sizes: Size, first: int = 0) -> dict[str, str]:
    names = [name for name in symbolic.symbols(*sizes) if not name.startswith("#")]
    return {name: f"p{number}" for number, name in enumerate(names, first)}


def _generic(emitter: _Emitter, schedule: Generic) -> Executable:
    extents, reads, writes = emitter.extents, emitter.stage.reads, emitter.stage.writes
    computed = [
        i for i, read in enumerate(reads) if read.buffer is None or not read.address.is_dense(extents)
    ]
    assert all(write.address.is_dense(extents) for write in writes)
    # IREE drops a loop that it knows to run once, and the schedule with it.
    dynamic = [axis for axis, extent in enumerate(extents) if not isinstance(extent, int) or extent == 1]
    offsets = (access.address.offset for access in reads + writes)
    sizes = _size_names(*offsets, *(reads[i].address.expression() for i in computed), first=len(dynamic))
    prologue = IndexCode("t", sizes)

    def tensor(name: str, access: Access) -> Context:
        assert access.buffer is not None
        axes, offset = access.address.axes, access.address.offset
        return emitter.operand(name, access) | {
            "axes": axes,
            "shape": [None if axis in dynamic else extents[axis] for axis in axes],
            "offset": prologue.emit(offset * access.buffer.dtype.itemsize if axes else offset),
        }

    direct = [tensor(f"x{i}", read) for i, read in enumerate(reads) if i not in computed]
    uniforms = [operand for operand in direct if not operand["axes"]]
    gathered = [emitter.buffers.index(buffer) for i in computed if (buffer := reads[i].buffer) is not None]
    context = emitter.common(computed, sizes, generic=True) | {
        "template": "generic",
        "parameters": len(dynamic) + len(sizes),
        "dynamic": dynamic,
        "rank": len(extents),
        "inputs": [operand for operand in direct if operand["axes"]],
        "uniforms": uniforms,
        "outputs": [tensor(f"y{i}", write) for i, write in enumerate(writes)],
        "flat": sorted({*gathered, *(operand["binding"] for operand in uniforms)}),
        "prologue": prologue.steps,
        "schedule": schedule._asdict(),
    }
    workload = [symbolic.symbol(OPAQUE_ONE) if extents[axis] == 1 else extents[axis] for axis in dynamic]
    return Executable(context, emitter.buffers, workload, [*workload, *map(symbolic.symbol, sizes)])


def _tiled(emitter: _Emitter, schedule: Tiled) -> Executable:
    extents, reads, writes = emitter.extents, emitter.stage.reads, emitter.stage.writes
    tile, column, row = schedule.tile, schedule.column, schedule.row
    sizes = _size_names(*extents, *(access.address.expression() for access in reads + writes))
    computed = [i for i, read in enumerate(reads) if read.buffer is None or read.address.irregular != 0]
    inside = [axis for axis in range(len(extents)) if axis not in (column, row) and tile[axis] > 1]
    outside = [axis for axis in range(len(extents)) if axis not in (column, row, *inside)]
    rows, row_step = (1, 1) if row is None else (extents[row], tile[row])
    columns, column_step = extents[column], tile[column]
    block_columns = schedule.block[1]
    block_rows = schedule.block[0] or maximum(block_columns // maximum(columns, 1), 1)

    # A workgroup's number holds its block of columns, its block of rows, and the loops outside them.
    counts = [
        ceildiv(columns, block_columns),
        ceildiv(rows, block_rows),
        *(extents[a] for a in outside[::-1]),
    ]
    prologue = IndexCode("t", {**sizes, "workgroup": "workgroup", "in place": "in_place"})
    digits: list[Size] = []
    number: Size = symbolic.symbol("workgroup")
    for count in map(prologue.bind, counts):
        digits.append(prologue.bind(number % count))
        number = prologue.bind(number // count)
    block_rows = prologue.bind(block_rows)
    first_column, first_row = prologue.bind(digits[0] * block_columns), prologue.bind(digits[1] * block_rows)
    width = prologue.bind(minimum(columns - first_column, block_columns))
    origin: dict[int, Size] = dict.fromkeys(inside, 0) | dict(zip(outside[::-1], digits[2:]))

    # The last tile of a row steps back to overlap its neighbour, which is faster than a scalar remainder.
    # That would read results in place of inputs where they share memory, and needs one whole tile.
    exact = columns % column_step == 0 and rows % row_step == 0
    fits = minimum(columns // column_step, 1) * minimum(rows // row_step, 1)
    tiled_width = (
        width
        if exact
        else prologue.bind(fits) * (width - symbolic.symbol("in place") * (width % column_step))
    )
    bounds = [first_column, first_column + tiled_width, first_column + width]
    edges = [prologue.emit(bound) for bound in bounds]
    row_range = [prologue.emit(first_row), prologue.emit(minimum(first_row + block_rows, rows))]

    def loop(steps: tuple[int, int], span: list[str]) -> Context:
        code = IndexCode("u", {**prologue.names, "row": "row", "column": "column"})
        at = dict(origin)
        shape = list(tile)
        for axis, name, step in zip((row, column), ("row", "column"), steps):
            if axis is not None:
                here = symbolic.symbol(name)
                at[axis] = here if exact or step == 1 else code.bind(minimum(here, extents[axis] - step))
                shape[axis] = step

        def transfer(name: str, access: Access, *, load: bool) -> Context:
            address = access.address
            base = code.bind(address.offset + sum(at[axis] * s for axis, s in enumerate(address.strides)))
            pieces, places = shuffles.pieces(shape, address.strides, gaps=load)
            mask = places if load else sorted(range(len(places)), key=places.__getitem__)
            return emitter.operand(name, access) | {
                "pieces": [(code.emit(base + offset), length, start) for offset, length, start in pieces],
                "total": pieces[-1].start + pieces[-1].length,
                "mask": mask,
            }

        return {
            "lanes": math.prod(shape),
            "steps": [prologue.emit(step) for step in steps],
            "span": span,
            "loads": [
                transfer(f"x{i}", read, load=True) for i, read in enumerate(reads) if i not in computed
            ],
            "stores": [transfer(f"y{i}", write, load=False) for i, write in enumerate(writes)],
            "counters": {
                axis: (code.emit(at[axis]), [lane[axis] for lane in shuffles.lanes(shape)])
                for axis in context["int_counters"]
            },
            "addresses": code.steps,
        }

    context = emitter.common(computed, sizes, generic=False)
    loops = [loop((row_step, column_step), edges[:2]), *([] if exact else [loop((1, 1), edges[1:])])]
    context |= {
        "template": "tiled",
        "parameters": len(sizes),
        "rows": row_range,
        "loops": loops,
        "prologue": prologue.steps,
    }
    return Executable(context, emitter.buffers, [symbolic.product(counts)], [*map(symbolic.symbol, sizes)])
