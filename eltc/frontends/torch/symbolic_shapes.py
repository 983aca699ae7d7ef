"""Traces a kernel on tensors that may have no values, and whose sizes may be PyTorch's symbols."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar
from torch.utils._python_dispatch import _disable_current_modes

from eltc.api.arguments import node_for
from eltc.api.kernel import Kernel
from eltc.base import dtypes, symbolic
from eltc.base.errors import ArgumentError, NeedsValues, ShapeError
from eltc.base.symbolic import Shape, Size
from eltc.frontends.derived import ONLY, Keywords, Rebuild, unflattened
from eltc.frontends.torch.tensors import tensor_type
from eltc.graph.nodes import Graph, Node, Shapes

_FUNCTIONS = {"add": operator.add, "mul": operator.mul, "floordiv": operator.floordiv}
_FUNCTIONS |= {"min": torch.sym_min, "max": torch.sym_max}
_Sizes = dict[str, Size]  # by the name of each symbolic size: what it is traced as


class Traced(NamedTuple):
    graph: Graph
    rebuild: Rebuild
    operands: list[Any]  # a tensor or a number for each of the graph's arguments
    shapes: Shapes
    lengths: dict[str, Any]  # PyTorch's size for each symbol in `shapes`

    def empty_results(self, name: str) -> list[Any]:
        """Tensors of the results' types and shapes, on the operands' device."""
        devices = {x.device.type for x in self.operands if isinstance(x, torch.Tensor)} or {"cpu"}
        if devices not in ({"cpu"}, {"meta"}):
            found = " and ".join(sorted(devices))
            raise ArgumentError(f"{name}: its tensors are on {found}; accepted: CPU tensors, or only meta tensors")

        def length(size: Size) -> Any:
            return symbolic.fold(size, lambda atom: self.lengths[atom.text], int, _FUNCTIONS)

        (device,) = devices
        return [
            torch.empty([*map(length, self.shapes[node])], dtype=tensor_type(node.dtype), device=device)
            for node in self.graph.results
        ]


def trace(kernel: Kernel, keywords: Keywords, values: Sequence[Any]) -> Traced:
    """The kernel's graph. Sizes stay symbolic where it allows, and PyTorch is told of each one that it does not."""
    function = kernel._function
    args, kwargs = unflattened(keywords, values)
    arguments, operands = function.bind([*function.bound, *args], kwargs), []
    for i, (name, value, _) in enumerate(arguments[len(function.bound) :], len(function.bound)):
        if (node := _node_for(value, name, kernel)) is not None:
            operands.append(value)
        elif isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
            value = guard_scalar(value)
        arguments[i] = arguments[i]._replace(value=value if node is None else node)

    # Symbols are named in the order of their appearance, so that a graph's text is the same in every process.
    given = [*map(_shape_of, operands)]
    by_text = {str(n): n for shape in given for n in shape if isinstance(n, torch.SymInt)}
    names = {text: f"n{i}" for i, text in enumerate(by_text)}
    lengths = {names[text]: n for text, n in by_text.items()}
    named = [[names.get(str(n), n) for n in shape] for shape in given]  # now, since a guard changes a symbol's text

    def trace_with(sizes: _Sizes) -> Traced:
        shapes: list[Shape] = [tuple(sizes[n] if isinstance(n, str) else n for n in shape) for shape in named]
        with _disable_current_modes():  # under which a captured tensor could not be read
            ending = function._trace(arguments, shapes, is_call=False, recording=None)
        function.report_lost_writes(node.label for node in ending.changed)
        graph = ending.graph
        return Traced(
            graph,
            ending.rebuild or (tuple if graph.returns_tuple else ONLY),
            operands,
            graph.shapes(shapes)[0],
            lengths,
        )

    try:
        return trace_with({name: symbolic.symbol(name) for name in lengths})
    except (NeedsValues, ShapeError):
        if not lengths:
            raise
    sizes = _most_general_sizes(trace_with, {name: n.node.hint for name, n in lengths.items()})
    for name, size in sizes.items():
        torch._check(lengths[name] == (size if isinstance(size, int) else lengths[str(size)]))
    return trace_with(sizes)


def _shape_of(operand: Any) -> tuple[Any, ...]:
    """torch.jit.trace is paused, under which each length would be a tensor."""
    with contextlib.ExitStack() as stack:
        if recording := torch._C._get_tracing_state():
            torch._C._set_tracing_state(None)
            stack.callback(torch._C._set_tracing_state, recording)
        return tuple(getattr(operand, "shape", ()))


def _node_for(value: Any, name: str, kernel: Kernel) -> Node | None:
    """None for a value that is compiled in."""
    where = f"{kernel.__name__}, {name}"
    if isinstance(value, torch.Tensor):
        return Node(dtypes.canonical(str(value.dtype).removeprefix("torch."), where), value.ndim, name)
    if name in kernel._function.static or isinstance(value, bool):
        return None
    if isinstance(value, torch.SymInt) or (isinstance(value, int) and -(2**63) <= value < 2**63):
        return node_for(0, name, where)
    return node_for(0.0, name, where) if isinstance(value, float | torch.SymFloat) else None


def _most_general_sizes(trace_with: Callable[[_Sizes], Traced], examples: dict[str, int | None]) -> _Sizes:
    """Starts from the example's numbers, and frees sizes while the kernel still traces: equal ones together first."""
    sizes: _Sizes = {name: symbolic.symbol(name) if n is None else int(n) for name, n in examples.items()}
    trace_with(sizes)  # an error here is the caller's

    def try_to_free(names: Sequence[str]) -> None:
        freed: _Sizes = dict.fromkeys(names, symbolic.symbol(names[0]))
        with contextlib.suppress(NeedsValues, ShapeError):
            trace_with(sizes | freed)
            sizes.update(freed)

    for example in dict.fromkeys(examples.values()):
        equal = [name for name, n in examples.items() if n == example and n is not None]
        if len(equal) > 1:
            try_to_free(equal)
        for name in equal:
            if sizes[name] != symbolic.symbol(name):
                try_to_free([name])
    return sizes
