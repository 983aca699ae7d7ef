"""What the pipeline is asked to compile."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from eltc.base.dtypes import Array
from eltc.base.layout import Layout
from eltc.base.signature import Signature
from eltc.graph.nodes import Graph, Node
from eltc.graph.printing import format_graph

MAX_KNOWN_ELEMENTS = 16  # of an array whose values passes may use; each later call must compare them
ResultLayout: TypeAlias = Literal["K", "C"] | Layout  # the cheapest order, C order, or the layout of an `out=`


@dataclass(frozen=True, eq=False)
class Request:
    """A graph, and what is known of its arguments. That knowledge is all that a call and an export differ in."""

    name: str
    graph: Graph
    arguments: Sequence[Layout]  # a call's sizes are plain ints
    results: Sequence[ResultLayout]
    fast: bool
    signatures: Sequence[Signature] | None = None  # of an export
    values: Mapping[Node, Any] = field(default_factory=dict)  # of a call's numbers and small arrays
    # Passes add the rest.
    watched: frozenset[Node] = frozenset()  # the graph is the right one only while these keep their `values`
    added: Mapping[Node, Array] = field(default_factory=dict)  # further arguments of the graph, and their values
    alternatives: Sequence[Request] = ()  # what other values may need; compiled now, so that they never wait
    arithmetic: Sequence[str] = ()  # for `.explain`: what has replaced the graph's own

    @property
    def is_export(self) -> bool:
        return self.signatures is not None

    def __str__(self) -> str:
        return format_graph(self.graph)
