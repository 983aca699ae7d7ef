"""What both dispatch templates need: the bindings, and the body as instructions."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from eltc import dtypes, symbolic
from eltc.graph import post_order
from eltc.lowering.decompose import decompose, storage_type
from eltc.lowering.indexing import as_value
from eltc.lowering.legalize import hidden, legalize, rewrite
from eltc.lowering.linearize import element_type, linearize
from eltc.lowering.nest import counter
from eltc.lowering.plan import Dispatch
from eltc.lowering.stages import Access
from eltc.lowering.unfold import Buffer
from eltc.runtime.vulkan_query import needed_features
from eltc.scalar.values import Value, convert
from eltc.symbolic import Size
from eltc.targets import Target

Context = dict[str, Any]
OPAQUE_ONE = "opaque one"  # a size that is always 1, which the compiler cannot see


class Executable(NamedTuple):
    """A dispatch's template data, and what the host passes to it."""

    context: Context
    buffers: list[Buffer]
    workload: list[Size]
    parameters: list[Size]


class Emitter:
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
        inner = max(axis for axis in range(len(self.extents)) if self.stage.writes[0].address.strides[axis] != 0)

        def place(read: Value) -> Value:
            if read.primitive != "read":
                return read
            buffer, address = self.stage.reads[read.detail]
            if read.detail not in computed:
                value = Value("input", (), read.dtype, f"x{read.detail}")
                slow.extend([value] * (address.strides[inner] == 0))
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
        types = {x.dtype for x in values if x.dtype != dtypes.BOOL} | {buffer.dtype for buffer in self.buffers}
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


def size_names(*sizes: Size, first: int = 0) -> dict[str, str]:
    names = [name for name in symbolic.symbols(*sizes) if not name.startswith("#")]
    return {name: f"p{number}" for number, name in enumerate(names, first)}
