"""The node cases of the installed onnx package, through `eltc.onnx.Backend`.

A compilation for each case is slow, so cases are merged into larger models, for `prepare_all`.
A few go unchanged through `run_model` and `run_node`; with ELTC_TEST_ONNX_PLAIN=1, all do.
"""

import os
import warnings
from collections import Counter, defaultdict

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner

import eltc
from eltc.base import dtypes
from eltc.frontends.onnx.operators import COMPILE_TIME_INPUTS, OPERATORS
from support.paths import ROOT

Backend = eltc.onnx.Backend
GROUP = 10  # with two inputs and one output each, as many as one dispatch binds
SAMPLE = {"test_clip_default_max", "test_unsqueeze_unsorted_axes"}


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x for x in values]


def reason_to_leave_out(case):
    """Decided from the case alone, so that the importer cannot excuse itself from one."""
    graph = case.model.graph
    if any(node.op_type not in OPERATORS for node in graph.node):
        return "operators"
    codes = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in dtypes.ALL}
    if any(each.type.tensor_type.elem_type not in codes for each in (*graph.input, *graph.output)):
        return "types"
    if case.name.startswith("test_scatter") and "mean" in case.name:
        return "operators"
    if "tf_crop_and_resize" in case.name:
        return "operators"
    if "small_log_probability" in case.name and "_expanded" in case.name:
        return "the expansion loses what the case tests"
    return "training" if "training" in case.name else None


@pytest.fixture(scope="module")
def all_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return load_model_tests(kind="node")


@pytest.fixture(scope="module")
def cases(all_cases):
    return [case for case in all_cases if reason_to_leave_out(case) is None]


def merged(cases):
    """One model with the cases side by side, and its inputs. Those that choose the code are initializers."""
    graph, feeds = onnx.GraphProto(), {}
    for case in cases:
        own, ((inputs, _),) = onnx.compose.add_prefix_graph(case.model.graph, f"{case.name}/"), case.data_sets
        graph.MergeFrom(own)
        feeds |= zip((each.name for each in own.input), arrays(inputs), strict=True)
    for node in graph.node:
        for i, name in enumerate(node.input):
            if i in COMPILE_TIME_INPUTS.get(node.op_type, ()) and name in feeds:
                graph.initializer.append(numpy_helper.from_array(np.asarray(feeds.pop(name)), name))
    return onnx.helper.make_model(graph, opset_imports=cases[0].model.opset_import), feeds


def groups(cases):
    """Cases with one opset and one shape of results, which fuse into one loop, a few at a time."""
    alike = defaultdict(list)
    for case in cases:
        alike[case.model.opset_import[0].version, arrays(case.data_sets[0][1])[0].shape].append(case)
    return [each[i : i + GROUP] for each in alike.values() for i in range(0, len(each), GROUP)]


def failures(cases, run):
    found = {}
    for case in cases:
        ((inputs, expected),) = case.data_sets
        try:
            Runner.assert_similar_outputs(arrays(expected), run(case, arrays(inputs)), case.rtol, case.atol)
        except (AssertionError, eltc.Error) as error:
            found[case.name] = str(error)
    return found


@pytest.mark.exhaustive
def test_every_case(cases, target):
    if target == "vulkan" and not os.environ.get("ELTC_TEST_ONNX_PLAIN"):  # lavapipe compiles slowly
        cases = [case for case in cases if "_expanded" not in case.name][::3]
    models, feeds = zip(*map(merged, groups(cases)))
    results = {}
    for model, inputs, prepared in zip(models, feeds, Backend.prepare_all(models, target.upper())):
        results |= zip((each.name for each in model.graph.output), prepared.run(inputs), strict=True)

    def run(case, _):
        return [results[f"{case.name}/{each.name}"] for each in case.model.graph.output]

    assert failures(cases, run) == {}


def test_cases_one_at_a_time(cases, target):
    chosen = [case for case in cases if case.name in SAMPLE or os.environ.get("ELTC_TEST_ONNX_PLAIN")]
    device = target.upper()

    def run_node(case, inputs):
        version = case.model.opset_import[0].version
        return Backend.run_node(case.model.graph.node[0], inputs, device, opset_version=version)

    assert len(chosen) >= len(SAMPLE)
    assert failures(chosen, lambda case, inputs: Backend.run_model(case.model, inputs, device)) == {}
    assert failures([case for case in chosen if "_expanded" not in case.name], run_node) == {}


def test_the_reference_passes_every_case(cases):
    def run(case, inputs):
        results = eltc.onnx.load(case.model).reference(*inputs)
        return results if isinstance(results, tuple) else [results]

    assert failures(cases, run) == {}


def test_every_other_case_is_refused(all_cases):
    for case in all_cases:
        if reason_to_leave_out(case) in ("operators", "types", "training"):
            with pytest.raises(eltc.Error):
                eltc.onnx.load(case.model).reference(*arrays(case.data_sets[0][0]))


def test_the_counts_in_the_docs(all_cases, cases):
    assert len(cases) > 340
    if onnx.__version__.startswith("1.24."):
        page = (ROOT / "docs/onnx.md").read_text()
        assert f"onnx 1.24 has {len(all_cases):,} node cases" in page
        for count in Counter(map(reason_to_leave_out, all_cases)).values():
            assert f"| {count:,} |" in page
