"""What the placement stores, where the CPU keeps it, and that no choice changes a result."""

import contextlib
import dataclasses

import numpy as np
import pytest

import eltc
from eltc.base import symbolic
from eltc.compiler import pipeline
from support import planning
from support.arrays import assert_same, on_each_executor
from support.effort import sampled
from support.planning import BACKEND, planned
from support.programs import blur, box_of_roots, heat, jacobi, repeated, rescale

FULL_HD = (1080, 1920)


def _temporaries(function, *shapes, **options):
    return [(x.label, x.layout.shape, x.where) for x in planned(function, *shapes, **options).nests.temporaries]


def _steps(function, *shapes, **options):
    return sum(len(nest.stage.steps) for nest in planned(function, *shapes, **options).nests.nests)


def test_a_value_that_is_read_once_is_inlined():
    assert _temporaries(lambda x: np.exp(x)[1:] * np.sin(x)[:-1], FULL_HD) == []


def test_a_cheap_value_is_computed_again():
    assert _temporaries(lambda x: np.diff(x * 2, axis=0), FULL_HD) == []


def test_a_broadcast_value_is_stored_if_that_pays_for_a_dispatch():
    assert _temporaries(lambda x, row: x * np.sin(row), (1000, 1000), (1000,)) == [("sin", (1000,), "stored whole")]
    assert _temporaries(lambda x, row: x * np.sin(row), (2, 40), (40,)) == []
    assert _temporaries(lambda x, column: x * (1 / column), (1000, 1000), (1000, 1)) == []  # the loop hoists it


def test_a_shifted_value_is_computed_for_each_block_with_its_halo():
    assert _temporaries(box_of_roots, FULL_HD) == [("sqrt", FULL_HD, "computed for each block, with a halo of 2 rows")]


def test_a_value_is_inlined_again_once_what_it_needs_is_stored():
    def program(x):
        powers = np.exp(np.exp(x))
        doubled = powers * 2
        return doubled[1:] + doubled[:-1], powers[2:] + powers[:-2]

    assert [label for label, _, _ in _temporaries(program, FULL_HD)] == ["exp"]


def test_the_powers_of_a_softmax_stay_in_its_block():
    function = planned(eltc.softmax, (512, 1024))
    assert (512, 1024) in [x.layout.shape for x in function.nests.temporaries]
    assert len(function.scheduled.code.dispatches) == 1 and function.launch.scratch == ()


@pytest.mark.parametrize(
    "step, shape, dtype",
    [
        (jacobi, (100, 100), "float32"),
        (rescale, (50, 50), "float32"),
        (lambda p: p[p], (5000,), "int32"),
        (lambda x: np.roll(x, 1) + np.roll(x, -1), (5000,), "float32"),
        (lambda x: x.T.reshape(30, 70), (30, 70), "float32"),
    ],
)
def test_the_plan_grows_no_faster_than_the_program(step, shape, dtype):
    short, long = (_steps(repeated(step, times), shape, dtype=dtype) for times in (8, 24))
    assert long <= 4 * short


def test_repeated_steps_share_their_code_and_their_temporaries():
    short, long = (planned(repeated(jacobi, times), (100, 100)).launch for times in (12, 28))
    assert {call.executable for call in long.dispatches} == {call.executable for call in short.dispatches}
    assert len(long.scratch) == len(short.scratch) == 2


def test_a_long_sum_of_single_elements_is_cut_into_nests():
    nests = planned(lambda x: sum(x[i] for i in range(1000)), (1000,)).nests.nests
    assert len(nests) > 1 and max(len(nest.stage.steps) for nest in nests) < 3 * BACKEND.costs.max_steps


@pytest.mark.parametrize(
    "function, shapes",
    [
        (lambda *parts: np.concatenate(parts), [(100 + i,) for i in range(64)]),
        (lambda x: np.roll(x, 5), [(1000, 1001)]),
        (lambda x: np.roll(x, -5), [(1000, 1001)]),
        (lambda x: np.pad(x, 3, "edge").sum(0), [(100, 100)]),
        (blur, [FULL_HD]),
    ],
)
def test_a_cpu_selects_between_the_parts_of_no_join(function, shapes):
    nests = [nest for nest in planned(function, *shapes).nests.nests if nest.stage.reduction is None]
    assert all(address.irregular == 0 and buffer for nest in nests for buffer, address in nest.stage.accesses)


def _with_zeros(x, *keys):
    for key in keys:
        x = x.copy()
        x[key] = 0
    return x


RESHAPED = {
    "a broadcast row": lambda x: np.roll(x + x[0], 2),
    "a broadcast column": lambda x: np.diff((x * x[:, :1]).ravel()),
    "other rows": lambda x: x[:, 1:].reshape(-1, 100) + 1,
    "tile": lambda x: np.tile(x[0], 1000)[3:] + 1,
    "repeat": lambda x: np.repeat(x.ravel(), 3)[1:] + 1,
    "a join": lambda x: np.roll(_with_zeros(x, np.s_[:, -1]).ravel(), 2),
    "a diagonal": lambda x: _with_zeros(x.ravel(), np.s_[::71]) + 1,
    "a long period": lambda x: _with_zeros(x.ravel(), np.s_[3::100]) * 2,
}


@pytest.mark.parametrize("name", RESHAPED)
def test_no_lane_divides_its_counter(name):
    nests = planned(RESHAPED[name], (1000, 70)).nests.nests
    assert all(address.irregular == 0 for nest in nests for _, address in nest.stage.accesses)


@pytest.mark.parametrize("name", sampled(RESHAPED, "a broadcast row", "a long period"))
def test_reshaped_values_are_right(name):
    x = np.random.default_rng(3).random((1000, 70), "f4")
    assert_same(eltc.jit(RESHAPED[name])(x), RESHAPED[name](x))


@pytest.mark.parametrize("function", [lambda x: np.roll(x[1:] * 2, 1), lambda x: (x + x[0]).ravel() * 2])
def test_a_reshape_whose_divisions_vanish_stores_nothing(function):
    assert _temporaries(function, (1000, 70)) == []


def test_many_reads_with_gaps_get_a_narrow_tile():
    """A wide one takes ten seconds to compile."""

    def pooled(x):
        return sum(x[i::8, j::8] for i in range(8) for j in range(8))

    (dispatch,) = planned(pooled, (512, 512)).scheduled.code.dispatches
    assert dispatch.schedule.tile == (1, 4)


def test_explain_gives_each_choice_and_its_reason():
    text = eltc.jit(repeated(jacobi, 2)).explain(np.empty(FULL_HD, "f4"), target="x86-64-v3")
    assert "float32[1080, 1920]: computed for each block, with a halo of 2 rows, because it is read" in text
    assert "inlined: 9 ops" in text and "dispatches: 1" in text


PROGRAMS = {
    "jacobi": (repeated(jacobi, 3), (120, 331)),
    "heat": (repeated(heat, 3), (40_001,)),
    "narrow": (repeated(jacobi, 2), (5000, 9)),
    "blur": (lambda x: blur(x, "reflect", 2), (240, 150)),
    "box": (box_of_roots, (300, 131)),
    "rescale": (repeated(rescale, 2), (300, 131)),
}
CHOICES = {
    "inlined": lambda: [planning.storing(lambda node: False)],
    "in blocks": lambda: [planning.storing(lambda node: node.label != "index"), planning.limits(cache_bytes=30_000)],
    "whole": lambda: [planning.storing(lambda node: True), planning.limits(cache_bytes=0, row_elements=0)],
    "by cost": lambda: [planning.limits(cache_bytes=30_000, nest=0)],
}


@pytest.mark.exhaustive(target="vulkan", name=["jacobi", "heat", "narrow", "blur", "rescale"])
@pytest.mark.exhaustive(choice="inlined", name="jacobi")
@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("name", sampled(PROGRAMS, "jacobi", "heat", "box"))
def test_no_choice_changes_the_result(name, choice, target):
    program, shape = PROGRAMS[name]
    x, kernel = np.random.default_rng(0).random(shape, "f4") + 1, eltc.jit(program, target=target)
    with contextlib.ExitStack() as stack:
        for forcing in CHOICES[choice]():
            stack.enter_context(forcing)
        assert_same(on_each_executor(lambda: kernel(x)), program(x))


@pytest.mark.parametrize("name, slides", [("jacobi", True), ("heat", False), ("narrow", False)])
def test_the_choices_above_reach_both_kinds_of_halo(name, slides):
    program, shape = PROGRAMS[name]
    with planning.limits(cache_bytes=30_000, nest=0):
        (group,) = planned(program, shape).nests.groups
    assert group.blocking.slides == slides and max(rows for _, rows in group.blocking.halos) >= 2


@pytest.mark.parametrize("shape", sampled([(700, 300), (1081, 67), (400_000, 3)], (700, 300)))
def test_halos_on_several_threads_and_over_the_input(shape, monkeypatch):
    monkeypatch.setenv("ELTC_NUM_THREADS", "3")
    program, x = repeated(jacobi, 4), np.random.default_rng(1).random(shape, "f4")
    expected = program(x)
    assert_same(eltc.jit(program)(x), expected)
    assert_same(eltc.jit(program)(x, out=x), expected)


@pytest.mark.parametrize("name", sampled(["jacobi", "box", "rescale", "blur"], "jacobi"))
def test_an_export_with_dynamic_sizes_stores_values_too(name, target):
    program = blur if name == "blur" else PROGRAMS[name][0]
    function = eltc.compile(eltc.jit(program).export("float32[h,w]", name="f"), target=target)["f"]
    for shape in [(40, 53), (3, 3), (2, 9)]:
        x = np.random.default_rng(2).random(shape, "f4") + 1
        assert_same(function(x), program(x))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.sum(0),
        lambda x: x.mean(0),
        lambda x: (x * x[0]).max(),
        lambda x: x - x[-1, -1],
        eltc.softmax,
        box_of_roots,
        repeated(jacobi, 3),
    ],
)
def test_a_range_of_lengths_gets_the_code_and_the_sizes_of_each(function):
    rows, columns = symbolic.ranged("h", 129, 256, 200), symbolic.ranged("w", 257, 350, 301)
    request = planning.request_for(function, (200, 301))
    layout = request.arguments[0].dense(np.dtype("f4"), (rows, columns))
    ranged = pipeline.lower([dataclasses.replace(request, arguments=[layout])], BACKEND).functions[0]
    for h, w in [(200, 301), (203, 299)]:
        plain = planned(function, (h, w)).scheduled
        assert ranged.scheduled.code == plain.code
        assert {k: symbolic.evaluate(v, {"h": h, "w": w}) for k, v in ranged.scheduled.values.items()} == plain.values


def test_few_short_rows_share_their_code():
    assert len({planned(lambda x: (x * x[0]).max(), (rows, 301)).scheduled.code for rows in (14, 15, 16)}) == 1


def test_a_row_of_a_table_is_one_load():
    table, ids = np.arange(50 * 70, dtype="f4").reshape(50, 70), np.array([3, 49, 0, -2] * 10)
    kernel = eltc.jit(lambda table, ids: table[ids] + 1)
    assert "vector.gather" not in kernel.mlir(table, ids).split("vector<1xf32>")[0]
    assert_same(kernel(table, ids), table[ids] + 1)
