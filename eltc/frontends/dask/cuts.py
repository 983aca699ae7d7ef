"""Chooses where each axis of a graph is cut into chunks.

Axes that step together through the graph form a track, such as an axis of x, of its block scales and of its
packed codes. All axes of a track are cut at the same places, or not at all.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeAlias

from eltc.base import symbolic
from eltc.base.traversal import post_order
from eltc.frontends.recognition import is_lazy
from eltc.graph.geometry import REDUCED, Join
from eltc.graph.nodes import Node

Axis: TypeAlias = tuple[Node, int]
Lengths: TypeAlias = Mapping[Node, tuple[int, ...]]


def needed(results: Sequence[Node], given: Mapping[Node, Any]) -> list[Node]:
    return post_order(results, lambda node: () if node in given else node.inputs)


@dataclass(frozen=True)
class Cut:
    track: int
    chunks: tuple[int, ...]
    is_reduced: bool


@dataclass
class _Links:
    """Which axes step together. An axis's neighbours come with the length of their elements, in its own."""

    neighbours: dict[Axis, list[tuple[Axis, Fraction]]] = field(default_factory=lambda: defaultdict(list))
    whole: set[Axis] = field(default_factory=set)
    reduced: set[Axis] = field(default_factory=set)

    def add(self, node: Node, shapes: Lengths) -> None:
        assert node.op is not None
        axes = {f"i{axis}": axis for axis in range(node.ndim)}
        operands = [shapes[operand] for operand in node.inputs]
        geometry, counters = node.op.geometry, tuple(map(symbolic.symbol, axes))
        sources = geometry.sources(counters, operands, node.attrs)
        if geometry.names_sizes:
            choices = geometry.choices(counters, operands, node.attrs) if isinstance(geometry, Join) else []
            tested = symbolic.symbols(*sources.positions, *(test for choice in choices for test in choice.tests))
            self.whole.update((node, axes[name]) for name in tested)
            self.whole.update((node, axis) for axis, n in enumerate(node.attrs.get("shape", ())) if n is not None)
            self.whole.update((node.inputs[0], axis) for axis in node.attrs.get("axes", ()))
            self.whole.update((node, axis) for axis in range(node.ndim) if any(0 in shape for shape in operands))
        # Where several elements of an operand make a word, the first says where the word is.
        for position, index in dict(reversed(sources.elements)).items():
            for axis, (source, length) in enumerate(zip(index, operands[position])):
                theirs = node.inputs[position], axis
                own = [(node, axes[name]) for name in symbolic.symbols(source) if name in axes]
                span = _span(source, length, shapes[node][own[0][1]]) if len(own) == 1 else None
                self.reduced.update([theirs] if source == REDUCED else [])
                if span is None:
                    self.whole.update([theirs, *own])
                else:
                    self.neighbours[own[0]].append((theirs, span))
                    self.neighbours[theirs].append((own[0], 1 / span))
        if "count" in node.attrs:  # it counts from the start of the row, not of a chunk
            self.whole.add((node, node.attrs["axis"]))

    def track(self, first: Axis) -> tuple[dict[Axis, Fraction], bool]:
        """The axes that step with `first`, the length of an element of each, and whether they can be cut."""
        spans, waiting, agree = {first: Fraction(1)}, [first], True
        for axis in waiting:
            for neighbour, span in self.neighbours[axis]:
                if neighbour not in spans:
                    waiting.append(neighbour)
                agree &= spans.setdefault(neighbour, spans[axis] * span) == spans[axis] * span
        once_each = len({node for node, _ in spans}) == len(spans)
        return spans, agree and once_each and self.whole.isdisjoint(spans)


def _span(source: symbolic.Size, length: int, result_length: int) -> Fraction | None:
    """The result elements for each operand element, if `source` is i, i * k or i // k from end to end."""
    (name,), atom = symbolic.symbols(source), next(symbolic.atoms(source))
    counter = symbolic.symbol(name)
    if atom.function == "floordiv":
        block = symbolic.estimate(atom.args[1])
        follows = source == counter // block and length == symbolic.ceildiv(result_length, block)
        return Fraction(block) if follows else None
    step = symbolic.evaluate(source, {name: 1})
    follows = step > 0 and source == counter * step and result_length == symbolic.ceildiv(length, step)
    return Fraction(1, step) if follows else None


def cuts_of(nodes: Sequence[Node], given: Mapping[Node, Any], shapes: Lengths) -> dict[Axis, Cut]:
    links = _Links()
    for node in nodes:
        if node.op is not None and node not in given:
            links.add(node, shapes)
    cuts: dict[Axis, Cut] = {}
    for number, axis in enumerate((node, i) for node in nodes for i in range(node.ndim)):
        if axis not in cuts:
            spans, can_cut = links.track(axis)
            places = _places(spans, given, shapes) if can_cut else []
            is_reduced = not links.reduced.isdisjoint(spans)
            for (node, i), span in spans.items():
                edges = [0, *(int(place / span) for place in places), shapes[node][i]]
                chunks = tuple(end - start for start, end in itertools.pairwise(edges))
                cuts[node, i] = Cut(number, chunks, is_reduced)
    return cuts


def _places(spans: Mapping[Axis, Fraction], given: Mapping[Node, Any], shapes: Lengths) -> list[Fraction]:
    """Where a track is cut: where its largest chunked operand is, moved back to whole blocks and words."""
    chunked = [(node, i) for node, i in spans if is_lazy(given.get(node)) and given[node].numblocks[i] > 1]
    if not chunked:
        return []
    leader, axis = max(chunked, key=lambda each: given[each[0]].nbytes)
    grain = Fraction(
        math.lcm(*(span.numerator for span in spans.values())),
        math.gcd(*(span.denominator for span in spans.values())),
    )
    end = min(shapes[node][i] * span for (node, i), span in spans.items())
    edges = itertools.accumulate(given[leader].chunks[axis][:-1])
    places = {edge * spans[leader, axis] // grain * grain for edge in edges}
    return sorted(place for place in places if 0 < place < end)
