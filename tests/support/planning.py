"""Plans kernels without compiling them, and forces the planner's choices."""

import contextlib
import dataclasses
from unittest import mock

import numpy as np

from eltc.backends import targets
from eltc.base.layout import Layout
from eltc.compiler import pipeline
from eltc.graph import tracing
from eltc.graph.nodes import Node
from eltc.lowering.forms.request import Request
from eltc.lowering.passes.placement import choices

BACKEND = targets.resolve("x86-64-v3")[0].backend


def request_for(function, *shapes, dtype="float32"):
    """That of a call on arrays of these shapes, in C order. The function must not read a ranged length."""
    nodes = [Node(np.dtype(dtype), len(shape), f"x{i}") for i, shape in enumerate(shapes)]
    graph = tracing.trace(function, nodes, "kernel", shapes, is_call=True)
    layouts = [Layout.dense(np.dtype(dtype), shape) for shape in shapes]
    return Request("kernel", graph, layouts, ["K"] * len(graph.results), fast=False)


def planned(function, *shapes, dtype="float32", backend=BACKEND):
    """The function in each of its forms."""
    return pipeline.lower([request_for(function, *shapes, dtype=dtype)], backend).functions[0]


def with_limits(backend, max_bindings=None, **costs):
    changed = dataclasses.replace(backend, costs=backend.costs._replace(**costs))
    if max_bindings is not None:
        limited = type(
            type(backend).__name__, (type(backend),), {"max_bindings": min(max_bindings, backend.max_bindings)}
        )
        object.__setattr__(changed, "__class__", limited)
    return changed


@contextlib.contextmanager
def limits(**changes):
    """Every kernel is planned `with_limits`."""

    def limited(passes):
        return lambda request, backend: passes(request, with_limits(backend, **changes))

    names = ("_through_graph_passes", "_through_nest_passes")
    with mock.patch.multiple(pipeline, **{name: limited(getattr(pipeline, name)) for name in names}):
        yield


def storing(is_stored):
    """The placement stores the nodes for which `is_stored` gives True, inlines those for False, and else chooses."""
    choose = choices._Placer._why_stored

    def why(placer, node, uses):
        forced = is_stored(node)
        return choose(placer, node, uses) if forced is None else "a test says so" if forced else None

    return mock.patch.object(choices._Placer, "_why_stored", why)
