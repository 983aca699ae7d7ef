"""What the pipeline is asked to compile."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from eltc.base.dtypes import Array
from eltc.base.layout import Layout
from eltc.base.signature import Signature
from eltc.base.symbolic import Condition
from eltc.base.traversal import post_order
from eltc.graph.nodes import Graph, Node, Shapes
from eltc.graph.printing import format_graph

ResultLayout: TypeAlias = Literal["K", "C"] | Layout  # the cheapest order, C order, or the layout of an `out=`


class Stored(NamedTuple):
    """Why a value goes to scratch, and in which order of its axes."""

    why: str
    order: Literal["K", "C"] = "K"


class Placement(NamedTuple):
    """What is computed together. Each batch has one shape, and gets one nest, or one for each region of its joins."""

    batches: Sequence[Sequence[Node]]  # of stored values, each after those that it reads
    results: Sequence[Sequence[int]]  # batches of the results' positions


@dataclass(frozen=True, eq=False)
class Request:
    """A graph, and what is known of its arguments. That knowledge is all that a call and an export differ in."""

    name: str
    graph: Graph
    arguments: Sequence[Layout]  # a call's sizes are plain ints, or lengths from `symbolic.ranged`
    results: Sequence[ResultLayout]
    fast: bool
    signatures: Sequence[Signature] | None = None  # of an export
    values: Mapping[Node, Any] = field(default_factory=dict)  # of a call's numbers and small arrays
    spares_scratch: bool = False  # values are computed again, even if that is slower, unless the code gets too long
    # Passes add the rest.
    watched: frozenset[Node] = frozenset()  # the graph is the right one only while these keep their `values`
    added: Mapping[Node, Array] = field(default_factory=dict)  # further arguments of the graph, and their values
    alternatives: Sequence[Request] = ()  # what other values may need; compiled now, so that they never wait
    arithmetic: Sequence[str] = ()  # for `.explain`: what has replaced the graph's own
    shapes: Shapes = field(default_factory=lambda: Shapes(()))  # of every node
    conditions: Sequence[Condition] = ()  # what each call must check about dynamic sizes
    stored: Mapping[Node, Stored] = field(default_factory=dict)  # every other value is inlined in its readers
    placement: Placement | None = None

    @property
    def is_export(self) -> bool:
        return self.signatures is not None

    def with_results(self, results: Sequence[Node]) -> Request:
        """The request for a graph that gives these results from the same arguments."""
        nodes = tuple(post_order(results, lambda node: node.inputs))
        return replace(self, graph=replace(self.graph, nodes=nodes, results=tuple(results)))

    def __str__(self) -> str:
        return format_graph(self.graph, {node: f"stored, because {each.why}" for node, each in self.stored.items()})
