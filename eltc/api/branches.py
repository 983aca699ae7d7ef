"""The traces of a function, as a tree. Each `if` on one value is a fork, whose sides are traced when first taken."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from eltc.base import limits
from eltc.base.errors import TraceError
from eltc.base.process import Cache
from eltc.base.symbolic import Shape
from eltc.graph import reference, tracing
from eltc.graph.call_context import CallContext, Part, Patch, is_of_numbers
from eltc.graph.nodes import Graph, Node

Answers = tuple[bool, ...]
_MAX_NUMBER_DECISIONS = 256  # which need no kernel
_MAX_STEPS = 1024


@dataclass(frozen=True, eq=False)
class Ending:
    """What a function has done when it returns."""

    graph: Graph  # its results are the arrays that it returns
    rebuild: Callable[[Sequence[Any]], Any] | None = None  # None for an array or a plain tuple of them
    is_flat: bool = True  # it is one of those, or a named tuple of arrays
    changed: Mapping[Node, Node] = field(default_factory=dict)  # the last value of each argument that it wrote to
    returned: Mapping[int, Node] = field(default_factory=dict)  # the results that are such an argument itself
    accesses: Mapping[Node, Part | Patch] = field(default_factory=dict)  # as in `CallContext`


class Condition(NamedTuple):
    """What an `if` tests."""

    graph: Graph
    is_of_numbers: bool  # and of no array, so that Python computes it, as it does other numbers


class Layouts(NamedTuple):
    """The shapes and strides of a call's operands."""

    shapes: tuple[Shape, ...]
    strides: tuple[tuple[int, ...] | None, ...]

    @staticmethod
    def of(operands: Sequence[Any]) -> Layouts:
        strides = tuple(x.strides if isinstance(x, np.ndarray) else None for x in operands)
        return Layouts(tuple(getattr(x, "shape", ()) for x in operands), strides)


class TooManyDecisions(TraceError):
    """A loop runs until a value says that it is done."""


def in_numpy(graph: Graph, operands: Sequence[Any]) -> Sequence[Any]:
    """The graph's results, op by op."""
    given = zip(operands, graph.arguments)
    return reference.evaluate(graph, [x if node.number else np.asarray(x, node.dtype) for x, node in given])


class Recording:
    """One run of the function. It gets the given answers, and after those NumPy guesses what a kernel will find."""

    def __init__(self, name: str, operands: Sequence[Any], given: Answers, earlier_numbers: Sequence[Any]):
        self._name, self._operands, self._given, self._earlier_numbers = name, operands, given, earlier_numbers
        self.steps: list[tuple[Condition | Ending, bool]] = []  # each with whether strides had been read by then
        self.answers: list[bool] = []
        self.context: CallContext | None = None

    def start(self, arguments: Sequence[Node]) -> CallContext:
        """Starts again, as each attempt at a trace does."""
        self._arguments, self.steps, self.answers = arguments, [], []
        self._values: dict[Node, Any] = {}
        strides = {node: x.strides for node, x in zip(arguments, self._operands) if isinstance(x, np.ndarray)}
        self.context = CallContext(strides, self._decide, self._earlier_numbers)
        return self.context

    def add(self, step: Condition | Ending) -> None:
        self.steps.append((step, self.context is not None and self.context.reads_strides))

    def _decide(self, condition: Node) -> bool:
        of_numbers = is_of_numbers(condition)
        limit = _MAX_NUMBER_DECISIONS if of_numbers else limits.MAX_DECISIONS
        if sum(isinstance(step, Condition) and step.is_of_numbers == of_numbers for step, _ in self.steps) == limit:
            raise TooManyDecisions(
                f"a call may choose a branch by a value up to {limit} times; keep a loop that runs until it converges "
                "in Python, and make a kernel of its body"
            )
        graph = tracing.graph_of([condition], self._arguments, self._name, returns_tuple=False)
        is_given = len(self.answers) < len(self._given)
        answer = self._given[len(self.answers)] if is_given else self._guess(graph)
        self.add(Condition(graph, of_numbers))
        self.answers.append(answer)
        return answer

    def _guess(self, graph: Graph) -> bool:
        assert tracing.state.shapes is not None
        tracing.state.shapes.infer(graph.nodes)  # for eltc's own message where shapes do not fit
        if not self._values:
            given = zip(self._operands, self._arguments)
            self._values = {node: x if node.number else np.asarray(x, node.dtype) for x, node in given}
        return bool(reference.evaluate_nodes(graph.nodes, dict(self._values), graph.results)[0])


class Branches:
    """Those for one set of argument types. A step is a condition or an ending."""

    def __init__(self, name: str):
        self._name = name
        self._steps: Cache[Hashable, Condition | Ending] = Cache(_MAX_STEPS)
        self._lock = threading.RLock()  # of several threads that miss a branch, one traces it
        self._numbers: Sequence[Any] = ()

    def _find(self, answers: Answers, layouts: Layouts) -> Condition | Ending | None:
        get = self._steps.get
        return get((answers,)) or get((answers, layouts.shapes)) or get((answers, *layouts))

    def ending(
        self,
        operands: Sequence[Any],
        layouts: Layouts,
        evaluate: Callable[[Condition], bool],
        trace: Callable[[Recording], None],
    ) -> Ending:
        """Follows the conditions, as `evaluate` finds them, and traces what has not been taken before."""
        answers: Answers = ()
        failure: tuple[Answers, Exception] | None = None
        while not isinstance(step := self._find(answers, layouts), Ending):
            if step is not None:
                answers += (evaluate(step),)
                continue
            if failure is not None and failure[0] == answers[: len(failure[0])]:  # a kernel agrees with the guesses
                raise failure[1]
            with self._lock:
                if self._find(answers, layouts) is None:
                    failure = self._record(Recording(self._name, operands, answers, self._numbers), layouts, trace)
                    if failure is None and self._find(answers, layouts) is None:
                        raise TraceError(f"{self._name} took other branches than before, for the same values")
        return step

    def _record(
        self, recording: Recording, layouts: Layouts, trace: Callable[[Recording], None]
    ) -> tuple[Answers, Exception] | None:
        """Keeps the steps of one trace, and gives the error that it ended in."""
        failure = None
        try:
            trace(recording)
        except TooManyDecisions:
            raise
        except Exception as error:
            failure = tuple(recording.answers), error
        for count, (step, reads_strides) in enumerate(recording.steps):
            read = layouts if reads_strides else layouts[:1] if step.graph.traced_shapes is not None else ()
            self._steps.make((tuple(recording.answers[:count]), *read), lambda step=step: step)  # type: ignore[misc]
        if not self._numbers and recording.context is not None:
            self._numbers = recording.context.numbers
        return failure
