"""Builds exports into an artifact: one module, and its manifest."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Container, Sequence

from eltc.api.exports import Export, from_source
from eltc.backends import targets
from eltc.backends.targets import Target
from eltc.base import dtypes
from eltc.base.errors import ArgumentError
from eltc.base.layout import Layout
from eltc.base.signature import Signature
from eltc.base.weak import Fit
from eltc.compiler import iree
from eltc.compiler.pipeline import Lowered, lower
from eltc.graph.nodes import Graph
from eltc.lowering.backend import Backend
from eltc.lowering.emit.module import LoweredFunction
from eltc.lowering.forms.request import Request, ResultLayout
from eltc.runtime import artifact
from eltc.runtime.artifact import Artifact
from eltc.runtime.manifest import FunctionEntry, Manifest, NumberCheck
from eltc.version import __version__


def lowered(
    exports: Sequence[Export], target: Target, backend: Backend | None = None, sparing: Container[str] = ()
) -> Lowered:
    """Lowers exports as one module. `backend` replaces the target's own, and those in `sparing` avoid scratch."""
    wrong = [f"a {type(export).__name__}" for export in exports if not isinstance(export, Export)]
    if wrong or not exports:
        raise ArgumentError(
            f"compile: got {wrong[0] if wrong else 'nothing'}; "
            'accepted: exports, such as kernel.export("float32[n]"), each as its own argument'
        )
    name, count = Counter(export.name for export in exports).most_common(1)[0]
    if count > 1:
        raise ArgumentError(f"compile: {count} exports are named {name!r}; give each its own name=")
    requests = [dataclasses.replace(_request(export), spares_scratch=export.name in sparing) for export in exports]
    return lower(requests, backend or target.backend)


def _request(export: Export) -> Request:
    arguments = [Layout.dense(each.dtype, each.shape) for each in export._signatures]
    results: list[ResultLayout] = ["C"] * len(export._graph.results)
    return Request(export.name, export._graph, arguments, results, export._fast, export._signatures)


def build(exports: Sequence[Export], target: Target) -> Artifact:
    module = lowered(exports, target)
    bytecode = module.bytecode()
    entries = [_entry(export, function, bytecode) for export, function in zip(exports, module.functions)]
    manifest = Manifest(__version__, iree.version(), target.to_data(), module.requirements, entries)
    return artifact.pack(bytecode, manifest)


def rebuild(manifest: Manifest) -> Artifact:
    exports = [from_source(entry.source) for entry in manifest.functions]
    return build(exports, targets.from_data(manifest.target, "the artifact's target"))


def _entry(export: Export, function: LoweredFunction, bytecode: bytes) -> FunctionEntry:
    graph, launch = export._graph, function.launch
    results = [str(Signature(layout.dtype, layout.shape)) for layout in launch.results]
    conditions, checks = function.nests.conditions, number_checks(graph)
    embedded = [function.nests.constants[buffer.key].tobytes() for buffer in launch.embedded]
    constants = [(bytecode.index(data), len(data)) for data in embedded]  # IREE stores each as it is
    return FunctionEntry(export._source(), results, graph.returns_tuple, conditions, checks, launch, constants)


def number_checks(graph: Graph) -> list[NumberCheck]:
    """Each use of a Python number argument that refuses some values."""
    positions = {node: i for i, node in enumerate(graph.arguments) if node.ndim == 0}
    checks = []
    for node in graph.nodes:
        for i, operand in enumerate(node.inputs):
            dtype, how, where = node.conversion(i)
            if operand in positions and (how is Fit.SCALE or (operand.weak and dtypes.is_integer(dtype))):
                checks.append(NumberCheck(positions[operand], dtype, how, where))
    return list(dict.fromkeys(checks))
