"""Runs a call that is more than one graph: a kernel for each condition, and then one for the results and the writes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eltc.api.branches import Condition, Ending, in_numpy
from eltc.api.call import BoundCall, Call, Options, bind_call, report_lost_writes, split_call
from eltc.api.function import Argument, KernelFunction, Walk
from eltc.api.writes import Writes, check_targets
from eltc.base.errors import ArgumentError
from eltc.base.process import Cache
from eltc.graph import reference
from eltc.graph.nodes import Graph
from eltc.runtime.outs import as_given

# Takes a graph, the call's options, the graph's operands, and its `out=` arrays.
Run = Callable[[Graph, Options, Sequence[Any], Sequence[Any]], Any]


class OneGraph(KernelFunction):
    """A function that is traced already."""

    def __init__(self, graph: Graph, name: str):
        super().__init__(lambda *operands: None, name, (), ())
        self._only = Ending(graph)

    def branches_for(self, arguments: Sequence[Argument], operands: Sequence[Any]) -> Walk:
        return lambda operands, evaluate: self._only


class _Reached(NamedTuple):
    """A call whose conditions are all decided."""

    ending: Ending
    operands: Sequence[Any]
    outs: Sequence[Any]
    options: Options


class Steps:
    def __init__(
        self, function: KernelFunction, options: Options, kernel_of: Callable[[Graph, Options], Callable[..., Any]]
    ):
        self._function, self._options, self._kernel_of = function, options, kernel_of
        self._bound: Cache[Hashable, BoundCall] = Cache(128)
        self._kernels: Cache[Any, Callable[..., Any]] = Cache(1024)
        self._writes: Cache[Hashable, Writes] = Cache(128)

    def call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        reached = self._reach(args, kwargs, self._compiled)
        report_lost_writes(self._function, reached.ending, reached.operands, reached.outs)
        out = kwargs.get("out") if reached.outs else None
        return self._finish(reached, self._compiled, [*args, *kwargs.values()], out)

    def reference(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        reached = self._reach(args, kwargs, _op_by_op)
        if reached.outs:
            raise ArgumentError(f"{self._function.name}.reference returns new arrays, and takes no out=")
        return self._finish(reached, _op_by_op, [*args, *kwargs.values()], None)

    def last_call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        """That of the kernel which gives the results, for a look at it."""
        ending, operands, outs, options = reached = self._reach(args, kwargs, _op_by_op)
        graph = ending.graph
        if (writes := self._writes_of(reached)) is not None:
            graph, (operands, outs, _) = writes.graph, writes.arrays(operands, outs)
        if not graph.results:
            raise ArgumentError(f"{self._function.name}: for these arguments it computes nothing")
        return Call(self._function.name, graph, operands, range(len(operands)), outs, options)

    def _reach(self, args: Sequence[Any], kwargs: dict[str, Any], run: Run) -> _Reached:
        keywords = dict(kwargs)
        values, outs, key = split_call(self._function, args, keywords)
        bound = self._bound.make(key, lambda: bind_call(self._function, self._options, values, keywords))
        operands = [values[i] for i in bound.positions]

        def evaluate(condition: Condition) -> bool:
            graph = condition.graph
            if condition.is_of_numbers:
                return bool(reference.evaluate_number(graph.nodes, dict(zip(graph.arguments, operands))))
            return bool(np.asarray(run(graph, bound.options, operands, ())))

        return _Reached(bound.walk(operands, evaluate), operands, outs, bound.options)

    def _writes_of(self, reached: _Reached) -> Writes | None:
        if not (self._function.inplace and (ending := reached.ending).changed):
            return None
        given = zip(ending.graph.arguments, reached.operands)
        has_views = all(isinstance(x, np.ndarray) for node, x in given if node in ending.changed)
        return self._writes.make((ending, has_views), lambda: Writes(ending, in_parts=has_views))

    def _finish(self, reached: _Reached, run: Run, given: Sequence[Any], out: Any) -> Any:
        """`given` are the arguments and `out` the option, as the caller wrote them."""
        ending, operands, outs, options = reached
        results: Any
        if (writes := self._writes_of(reached)) is not None:
            originals = check_targets(self._function.name, ending, operands, outs, given)
            results = writes.run(lambda graph, *arrays: run(graph, options, *arrays), operands, outs, originals)
            results = tuple(results) if ending.graph.returns_tuple else results[0]
        else:
            results = run(ending.graph, options, operands, outs) if ending.graph.results else ()
        results = as_given(results, out)
        return results if ending.rebuild is None else ending.rebuild(results)

    def _compiled(self, graph: Graph, options: Options, operands: Sequence[Any], outs: Sequence[Any]) -> Any:
        kernel = self._kernels.make((graph, options), lambda: self._kernel_of(graph, options))
        return kernel(*operands, out=tuple(outs)) if outs else kernel(*operands)


def _op_by_op(graph: Graph, options: Options, operands: Sequence[Any], outs: Sequence[Any]) -> Any:
    results = [np.asarray(x, order="C") if options.order == "C" else x for x in in_numpy(graph, operands)]
    for i, out in enumerate(outs):
        if out is not None:
            if not isinstance(out, np.ndarray):
                raise ArgumentError("reference changes only NumPy's arrays in place; copy the others with np.asarray")
            out[...] = results[i]
    return tuple(results) if graph.returns_tuple else results[0]
