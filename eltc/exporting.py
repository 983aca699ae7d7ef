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
from eltc.signature import Signature, has_leading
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
        _check(export._graph, export._signatures, name)
        return export

    def _results(self) -> list[Signature]:
        shapes, _ = self._graph.shapes([each.shape for each in self._signatures])
        return [Signature(node.dtype, shapes[node]) for node in self._graph.results]

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_data, (self._data(),)

    def _data(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "parameters": [node.label for node in self._graph.arguments],
            "arguments": [*map(str, self._signatures)],
            "fast": self._fast,
            "graph": graph_data.to_data(self._graph),
        }

    def __repr__(self) -> str:
        return f"<eltc export {self.name}({', '.join(map(str, self._signatures))})>"


def _from_data(data: Mapping[str, Any]) -> Export:
    name, given = data["name"], dict(zip(data["parameters"], data["arguments"]))
    return Export._of(name, given, lambda nodes: graph_data.from_data(data["graph"], nodes, name), (), data["fast"])


def _check(graph: Graph, signatures: Sequence[Signature], name: str) -> None:
    """Refuses what would give other results in an artifact than in a call."""
    shapes, _ = graph.shapes([each.shape for each in signatures])
    varying = set(graph.arguments)
    for node in graph.nodes:
        if node.op is None or varying.isdisjoint(node.inputs):
            continue
        varying.add(node)
        if node.op.name == "power" and node.operand_type is int and node.inputs[1] in varying:
            raise ArgumentError(f"{name}: an int to the power of an int argument may be a float; write a float base")
        index = tuple(symbolic.symbol(f"#{axis}") for axis in range(node.ndim))
        operands = [shapes[x] for x in node.inputs]
        for position, at in node.op.geometry.sources(index, operands, node.attrs).elements:
            if has_leading(operands[position]) and not (has_leading(shapes[node]) and at[0] == index[0]):
                raise ShapeError(
                    f"{name}: {node.label} moves or cuts the axes that ... stands for; give those axes names"
                )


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
    return export._data() | {
        "results": [*map(str, export._results())],
        "returns_tuple": graph.returns_tuple,
        "conditions": [[symbolic.to_json(zero), message] for zero, message in plan.conditions],
        "checks": _number_checks(graph),
        "interface": plan.interface(function.code).to_data(),
    }


def _number_checks(graph: Graph) -> list[tuple[int, str, str, str]]:
    """Each use of a Python number argument that refuses some values: its position, and how `weak.fit` checks it."""
    positions = {node: i for i, node in enumerate(graph.arguments) if node.ndim == 0}
    checks = []
    for node in graph.nodes:
        for i, operand in enumerate(node.inputs):
            dtype, how, where = node.conversion(i)
            if operand in positions and (how is Fit.SCALE or (operand.weak and dtypes.is_integer(dtype))):
                checks.append((positions[operand], dtype.name, how.value, where))
    return list(dict.fromkeys(checks))


def exports_of(manifest: Mapping[str, Any]) -> list[Export]:
    """The exports that an artifact was built from."""
    return [_from_data(entry) for entry in manifest["functions"]]


def rebuild(manifest: Mapping[str, Any]) -> Artifact:
    from eltc import targets

    return build(exports_of(manifest), targets.from_data(manifest["target"], "the artifact's target"))
