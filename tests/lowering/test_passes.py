"""Each pass on its own input, and the verifiers on forms that are broken on purpose."""

import dataclasses

import numpy as np
import pytest

import eltc
from eltc.lowering.forms.nests import Group
from eltc.lowering.forms.steps import Access
from eltc.lowering.passes import GRAPH_PASSES
from eltc.lowering.passes.common_values import share_common_values
from eltc.lowering.passes.reductions import expand_reductions
from eltc.lowering.passes.shapes import infer_shapes, pin_result_orders
from eltc.lowering.passes.verify import verify_request
from eltc.lowering.plan.nests import build_nests
from eltc.lowering.plan.passes import NEST_PASSES, cut_for_bindings, group_nests, merge_loops, use_tables
from eltc.lowering.plan.scratch import drop_unread_nests, reuse_scratch
from eltc.lowering.plan.verify import verify_nests
from support.planning import BACKEND, request_for, with_limits
from support.programs import repeated, rescale


def _graph_before(wanted, function, *shapes, **options):
    """The request as the pass `wanted` gets it; with None, after all."""
    request = request_for(function, *shapes, **options)
    for graph_pass in GRAPH_PASSES[: GRAPH_PASSES.index(wanted) if wanted else None]:
        request = graph_pass(request, BACKEND)
    return request


def _nests_before(wanted, function, *shapes, **options):
    nests = build_nests(_graph_before(None, function, *shapes, **options), BACKEND)
    for nest_pass in NEST_PASSES[: NEST_PASSES.index(wanted)]:
        nests = nest_pass(nests, BACKEND)
    return nests


def _ops(request):
    return [node.op.name for node in request.graph.nodes if node.op and not node.op.traits.only_moves]


def test_shapes_are_inferred_for_every_node():
    request = infer_shapes(request_for(lambda x, y: (x + y)[1:], (5, 1), (7,)), BACKEND)
    assert [request.shapes[node] for node in request.graph.nodes] == [(5, 1), (7,), (5, 7), (4, 7)]


def test_a_relayout_pins_its_result_to_c_order():
    request = _graph_before(pin_result_orders, lambda x: (eltc.relayout(x, "HW", "WH") + 1, x.T + 1), (4, 5))
    assert pin_result_orders(request, BACKEND).results == ["C", "K"]


def test_common_values_are_shared():
    request = _graph_before(share_common_values, lambda x: np.sin(x * np.float32(2)) + np.sin(x * np.float32(2)), (9,))
    assert _ops(share_common_values(request, BACKEND)) == ["multiply", "sin", "add"]


def test_values_that_only_look_alike_are_not_shared():
    request = _graph_before(share_common_values, lambda x: (x * 0.0, x * -0.0, x * 0, x[1:] + 1, x[:-1] + 1), (9,))
    assert len(set(share_common_values(request, BACKEND).graph.results)) == 5


@pytest.mark.parametrize(
    "shape, axis, ops",
    [
        ((100, 3), 1, ["add", "add", "add"]),
        ((100, 300), 1, ["accumulate"]),
        ((2, 100_000), 1, ["accumulate", "accumulate"]),
        ((300, 100), 0, ["window", "accumulate", *["add"] * 31]),
    ],
)
def test_each_reduction_gets_the_back_ends_method(shape, axis, ops):
    expanded = expand_reductions(_graph_before(expand_reductions, lambda x: x.sum(axis), shape), BACKEND)
    assert _ops(expanded) == ops
    assert [node.op.name for node in expanded.stored] == [op for op in ops if op == "accumulate"]


def test_a_reduction_follows_the_order_of_memory():
    expanded = expand_reductions(_graph_before(expand_reductions, lambda x: (x.T * 2).sum(0), (100, 300)), BACKEND)
    assert _ops(expanded) == ["multiply", "accumulate"]


def test_loops_merge_as_far_as_every_address_allows():
    nests = _nests_before(merge_loops, lambda x, y: x + y, (4, 50, 60), (60,))
    assert nests.nests[0].extents == (4, 50, 60) and merge_loops(nests, BACKEND).nests[0].extents == (200, 60)


def test_a_table_gets_a_nest_that_fills_it():
    nests = _nests_before(use_tables, lambda x: np.exp(x / 64).astype("u1"), (10_000,), dtype="uint8")
    fill, look_up = use_tables(nests, BACKEND).nests
    assert fill.extents == (256,) and list(look_up.stage.tables.values()) == [256]


def test_a_nest_is_cut_to_the_limit_on_bindings():
    nests = _nests_before(cut_for_bindings, lambda *x: sum(x), *[(99,)] * 10)
    pieces = cut_for_bindings(nests, with_limits(BACKEND, max_bindings=4)).nests
    assert len(nests.nests) == 1 and len(pieces) > 2 and max(len(nest.stage.buffers) for nest in pieces) <= 4


def test_nests_whose_scratch_nothing_reads_are_dropped():
    nests = _nests_before(drop_unread_nests, lambda x: (x.sum(1), x + 1), (40, 50))
    total, copy, other = nests.nests
    assert drop_unread_nests(nests, BACKEND).nests == [total, copy, other]
    assert drop_unread_nests(nests.with_nests([total, other]), BACKEND).nests == [other]


def test_a_cpu_groups_the_nests_of_a_norm():
    nests = _nests_before(group_nests, lambda x: x / x.sum(1, keepdims=True), (400, 500))
    (group,) = group_nests(nests, BACKEND).groups
    assert len(group.nests) == 2 and group.blocking.rows == 400 and len(group.blocking.local) == 1


def test_scratch_is_reused():
    short, long = (_nests_before(reuse_scratch, repeated(rescale, times), (300, 300)) for times in (4, 8))
    assert len(long.scratch) > len(short.scratch)
    assert len(reuse_scratch(long, BACKEND).scratch) == len(reuse_scratch(short, BACKEND).scratch)


def _changed(nests, number, **fields):
    changed = list(nests.nests)
    changed[number] = changed[number]._replace(stage=changed[number].stage._replace(**fields))
    return nests.with_nests(changed)


def _shifted(accesses, by):
    return tuple(Access(buffer, address._replace(offset=address.offset + by)) for buffer, address in accesses)


def test_the_nest_verifier_notices_each_fault():
    request = _graph_before(None, lambda x: np.concatenate([x.sum(1), x[:7, 0]]), (40, 50))
    nests = build_nests(request, BACKEND)
    total, first, second = nests.nests
    verify_nests(nests, request.arguments)
    for broken, message in [
        (_changed(nests, 0, reduction=None), "ignores loop 1, and has no reduction"),
        (_changed(nests, 0, reads=_shifted(total.stage.reads, 1)), "argument0 has 2000 elements, but 1 to 2000"),
        (_changed(nests, 1, writes=_shifted(first.stage.writes, -1)), "result0 has 47 elements, but -1 to 38"),
        (nests.with_nests([total, first]), "47 elements, but 40 are written"),
        (nests.with_nests([total, first, second, second]), "47 elements, but 54 are written"),
        (_changed(nests, 2, writes=_shifted(second.stage.writes, -1)), "are written twice"),
        (nests._replace(groups=[Group([first]), Group([total]), Group([second])]), "nothing has written scratch0"),
    ]:
        with pytest.raises(AssertionError, match=message):
            verify_nests(broken, request.arguments)


def test_the_graph_verifier_notices_each_fault():
    request = _graph_before(None, lambda x: np.sqrt(x.sum(1)), (40, 50))
    graph, (result,) = request.graph, request.graph.results
    verify_request(request, request)
    for broken, message in [
        (dataclasses.replace(request, graph=dataclasses.replace(graph, nodes=graph.nodes[::-1])), "before an input"),
        (request.with_results(graph.arguments), "has changed its type"),
        (dataclasses.replace(request, stored={**request.stored, result: None}), "has no nest"),
    ]:
        with pytest.raises(AssertionError, match=message):
            verify_request(broken, request)
