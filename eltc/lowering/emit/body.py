"""The body of a dispatch as instructions, which both dispatch templates render with the same macros."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

from eltc.base import dtypes
from eltc.base.dtypes import storage_type
from eltc.base.symbolic import Size
from eltc.lowering.backend import Backend
from eltc.lowering.emit.indexing import as_value
from eltc.lowering.emit.legalize import hidden, may_fold_to_an_input
from eltc.lowering.emit.linearize import element_type, linearize
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.loops import counter, size_symbols
from eltc.lowering.forms.mlir import Body, Function
from eltc.scalar.machine import portable
from eltc.scalar.rewriting import all_values, rewrite
from eltc.scalar.values import Value, convert, named_input


def parameter_names(*sizes: Size, first: int = 0) -> dict[str, str]:
    """The MLIR name of each symbol in `sizes`, which a dispatch gets as its parameters from `first` on."""
    return {name: f"p{number}" for number, name in enumerate(size_symbols(*sizes), first)}


def emit_body(
    dispatch: Dispatch,
    backend: Backend,
    computed: Collection[int],
    sizes: Mapping[str, str],
    *,
    consecutive: Collection[int] = (),
    distinct_results: bool = False,
    select_instructions: Callable[[Sequence[Value]], Sequence[Value]] = lambda roots: roots,
) -> Body:
    """The reads `computed` work out their own addresses. The template loads each other one as x<number>.

    Those among them that are `consecutive` have neighbouring addresses in neighbouring lanes, and so are one load.
    The machine primitives that `select_instructions` leaves get their portable forms.
    """
    stage, loops, buffers = dispatch.stage, range(len(dispatch.extents)), dispatch.stage.buffers
    names = {**sizes, **{str(counter(axis)): f"i{axis}" for axis in loops}}
    inner = max(axis for axis in loops if stage.writes[0].address.strides[axis] != 0)
    uniform: list[Value] = []

    def place(read: Value) -> Value:
        if read.primitive not in ("read", "read_at", "lookup"):
            return read
        buffer, address = stage.reads[read.immediate]
        if read.immediate in computed:
            is_lookup = read.primitive == "lookup"
            index = as_value(address.expression(), names, backend.index_type, () if is_lookup else read.args)
            if buffer is None:
                return convert(index, read.dtype)
            index = index + convert(read.args[0], index.dtype) if is_lookup else index
            form = "consecutive" * (read.immediate in consecutive)
            return Value("gather", (index,), read.dtype, buffers.index(buffer), name=form)
        if read.primitive == "lookup":
            return read
        value = named_input(f"x{read.immediate}", read.dtype)
        uniform.extend([value] * (address.strides[inner] == 0))
        return value

    def for_the_target(roots: Sequence[Value]) -> list[Value]:
        return backend.legalize(rewrite(select_instructions(roots), portable), uniform)

    roots = for_the_target(rewrite(dispatch.program.results, place))
    calls = {x.name: x for x in all_values(roots) if x.primitive == "call"}
    called = {name: for_the_target(rewrite(dispatch.program.functions[name].results, _operand))[0] for name in calls}
    if distinct_results and (len(roots) > 1 or stage.reduction or may_fold_to_an_input(roots[0])):
        roots = [hidden(root, salt) for salt, root in enumerate(roots, 1)]
    values = all_values([*roots, *called.values()])
    inputs = {x.name for x in values}
    types = {x.dtype for x in values if x.dtype != dtypes.BOOL} | {buffer.dtype for buffer in buffers}
    instructions, results = linearize(roots)
    return Body(
        bindings=[element_type(storage_type(buffer.dtype)) for buffer in buffers],
        written=len({write.buffer for write in stage.writes}),
        features=sorted(set[str]().union(*map(backend.features_for, types))),
        index_type=element_type(backend.index_type),
        int_sizes=[name for name in dict.fromkeys(sizes.values()) if f"int_{name}" in inputs],
        int_counters=[axis for axis in loops if f"int_i{axis}" in inputs],
        instructions=instructions,
        results=results,
        functions=[_function(calls[name], root) for name, root in called.items()],
    )


def _operand(x: Value) -> Value:
    return named_input(f"a{x.immediate}", x.dtype) if x.primitive == "read" else x


def _function(call: Value, root: Value) -> Function:
    instructions, (result,) = linearize([root])
    return Function(
        call.name, [element_type(x.dtype) for x in call.args], instructions, result, element_type(call.dtype)
    )
