"""Ahead-of-time compilation: kernels with fixed signatures become one module, with a manifest."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from eltc import dtypes, graph_data, limits, signature, symbolic
from eltc.errors import ArgumentError, ShapeError, needs_compiler
from eltc.graph import Graph, Node
from eltc.runtime import artifact
from eltc.runtime.arrays import View
from eltc.runtime.artifact import Artifact
from eltc.runtime.module import Module
from eltc.signature import LEADING, Signature
from eltc.version import __version__
from eltc.weak import Fit

if TYPE_CHECKING:
    from eltc.lowering.emit import Function
    from eltc.targets import Target

# IREE calls the functions that start with "__" by itself, and eltc's own names have a "$".
_NAME = re.compile(r"(?!__)[\w./-]+")


@dataclass(frozen=True, eq=False)
class Export:
    """A kernel with a fixed signature, from `kernel.export`, for `eltc.compile`."""

    name: str
    _signatures: Sequence[Signature]
    _graph: Graph
    _fast: bool

    @classmethod
    def _of(
        cls,
        name: str,
        given: Mapping[str, Any],
        trace: Callable[[list[Any]], Graph],
        static: Collection[str],
        fast: bool,
    ) -> Export:
        """Each of `given` that is a string, and not `static`, is a signature; `trace` gets a node for it."""
        if not isinstance(name, str) or not _NAME.fullmatch(name) or len(name) > limits.MAX_NAME_LENGTH:
            raise ArgumentError(
                f"export: {name!r} is not a name; pass name= with up to {limits.MAX_NAME_LENGTH} letters, digits, "
                '"_", "-", "." and "/", not starting with "__"'
            )
        parsed = {key: signature.parse(x) for key, x in given.items() if isinstance(x, str) and key not in static}
        names = symbolic.symbols(*(size for each in parsed.values() for size in each.shape))
        if len(names) > limits.MAX_NAMED_DIMENSIONS:
            raise ArgumentError(
                f"{name}: {len(names)} dimensions have names; the limit is {limits.MAX_NAMED_DIMENSIONS}"
            )
        nodes = {key: Node(each.dtype, len(each.shape), key, each.weak, each.weak) for key, each in parsed.items()}
        export = cls(name, list(parsed.values()), trace([nodes.get(key, x) for key, x in given.items()]), fast)
        for result in export._results():
            if any(LEADING in symbolic.symbols(size) and str(size) != LEADING for size in result.shape):
                raise ShapeError(f"{name}: it slices or packs the axes that ... stands for; give those axes names")
        return export

    def _results(self) -> list[Signature]:
        shapes, _ = self._graph.shapes([each.shape for each in self._signatures])
        return [Signature(node.dtype, shapes[node]) for node in self._graph.results]

    def __repr__(self) -> str:
        return f"<eltc export {self.name}({', '.join(map(str, self._signatures))})>"


def compile(*exports: Export, target: str | os.PathLike[str] = "cpu") -> Module:
    """Compiles exports into one module: a mapping from name to function, with `.save(path)`."""
    with needs_compiler():
        from eltc import targets

    resolved, device_index = targets.resolve(target)
    return Module(build(exports, resolved), device_index)


def _functions(exports: Sequence[Export], target: Target) -> list[Function]:
    from eltc.fixed_point.rewrite import for_export
    from eltc.lowering.emit import Function
    from eltc.lowering.plan import plan

    wrong = [f"a {type(export).__name__}" for export in exports if not isinstance(export, Export)]
    if wrong or not exports:
        raise ArgumentError(
            f"compile: got {wrong[0] if wrong else 'nothing'}; "
            'accepted: exports, such as kernel.export("float32[n]"), each as its own argument'
        )
    name, count = Counter(export.name for export in exports).most_common(1)[0]
    if count > 1:
        raise ArgumentError(f"compile: {count} exports are named {name!r}; give each its own name=")
    functions = []
    for export in exports:
        views = [View.dense(each.shape) for each in export._signatures]
        planned = plan(for_export(export._graph), views, "C" * len(export._graph.results), target, exported=True)
        functions.append(Function(export.name, planned.code(export._fast), planned, export._signatures))
    return functions


def mlir(exports: Sequence[Export], target: Target) -> str:
    from eltc.lowering.emit import emit_module
    from eltc.lowering.render import render

    return render(emit_module(_functions(exports, target), target))


def build(exports: Sequence[Export], target: Target) -> Artifact:
    from eltc import compiler
    from eltc.lowering.emit import emit_module

    functions = _functions(exports, target)
    module = emit_module(functions, target)
    requires: dict[str, Any]
    if target.cpu is not None:
        requires = {"architecture": target.cpu.architecture, "features": target.cpu.features}
    else:
        assert target.vulkan is not None
        requires = {
            "architecture": "vulkan",
            "features": module["features"],
            "workgroup_size": target.vulkan.workgroup_size,
            "bindings": max((len(executable["bindings"]) for executable in module["executables"]), default=0),
        }
    manifest = {
        "eltc": __version__,
        "iree": compiler.version(),
        "target": target.to_data(),
        "requires": requires,
        "functions": [_entry(export, function) for export, function in zip(exports, functions)],
    }
    return artifact.pack(compiler.compile_module(module, target), manifest)


def _entry(export: Export, function: Function) -> dict[str, Any]:
    graph, plan = export._graph, function.plan
    assert plan is not None
    return {
        "name": export.name,
        "parameters": [node.label for node in graph.arguments],
        "arguments": [*map(str, export._signatures)],
        "results": [*map(str, export._results())],
        "returns_tuple": graph.returns_tuple,
        "fast": export._fast,
        "conditions": [[symbolic.to_json(zero), message] for zero, message in plan.conditions],
        "checks": _number_checks(graph),
        "interface": plan.interface(function.code).to_data(),
        "graph": graph_data.to_data(graph),
    }


def _number_checks(graph: Graph) -> list[tuple[int, str, str, str]]:
    """Each use of a Python number argument that refuses some values: its position, and how `weak.fit` checks it."""
    positions = {node: i for i, node in enumerate(graph.arguments) if node.weak}
    uses = (
        (positions[x], *node.conversion(i)) for node in graph.nodes for i, x in enumerate(node.inputs) if x in positions
    )
    refusing = ((i, t.name, how.value, where) for i, t, how, where in uses if dtypes.is_integer(t) or how is Fit.SCALE)
    return list(dict.fromkeys(refusing))


def exports_of(manifest: Mapping[str, Any]) -> list[Export]:
    """The exports that an artifact was built from."""

    def export(entry: Mapping[str, Any]) -> Export:
        name, given = entry["name"], dict(zip(entry["parameters"], entry["arguments"]))
        return Export._of(
            name, given, lambda nodes: graph_data.from_data(entry["graph"], nodes, name), (), entry["fast"]
        )

    return [export(entry) for entry in manifest["functions"]]


def rebuild(manifest: Mapping[str, Any]) -> Artifact:
    from eltc import targets

    return build(exports_of(manifest), targets.from_data(manifest["target"], "the artifact's target"))
