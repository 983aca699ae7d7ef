"""Transposes, indexing and mixed layouts: right values, in one dispatch and with no copy."""

import itertools
import re

import numpy as np
import pytest

import eltc
from support.arrays import assert_same, check, ordinary
from support.effort import EXHAUSTIVE
from support.walk import walk

rng = np.random.default_rng(0)
PERMUTATIONS = [order for rank in range(1, 5) for order in itertools.permutations(range(rank))]


@pytest.fixture(params=["cpu", "cpu without the vector template", "vulkan"])
def target(request, monkeypatch):
    if request.param == "vulkan":
        return request.getfixturevalue("vulkan")
    if request.param != "cpu":
        monkeypatch.setenv("ELTC_VECTOR_TEMPLATE", "0")
    return "cpu"


def stored_as(x, order):
    """The same array, with its axes in memory in `order`."""
    return np.ascontiguousarray(x.transpose(order)).transpose(np.argsort(order))


def plan_of(kernel, *args, **options):
    lines = kernel.explain(*args, **options).splitlines()
    return dict(line.split(": ", 1) for line in lines if line[0] != " " and ": " in line)


@pytest.mark.parametrize("order", PERMUTATIONS, ids=str)
def test_every_permutation_is_one_dispatch_without_copies(order):
    a, b = (ordinary(rng, "float32", (5, 34, 3, 37)[-len(order) :]) for _ in "ab")
    moved = eltc.jit(lambda a, b: a.transpose(order) + eltc.transpose(b, order))
    for kernel, args, right in [
        (eltc.add, (a, stored_as(b, order)), a + b),
        (moved, (a, b), (a + b).transpose(order)),
        (moved.with_options(order="C"), (stored_as(a, order), b), (a + b).transpose(order)),
    ]:
        assert_same(sum(walk(kernel, *args)), right)
        plan = plan_of(kernel, *args)
        assert (plan["dispatches"], plan["copies"]) == ("1", "0")


def test_every_permutation_compiled(target):
    arrays = [ordinary(rng, "int16", shape) for shape in [(41,), (35, 41), (3, 35, 41), (9, 34, 3, 37)]]
    orders = PERMUTATIONS if EXHAUSTIVE else PERMUTATIONS[2::6]
    permuted = eltc.jit(lambda *xs: tuple(xs[len(order) - 1].transpose(order) + 1 for order in orders), order="C")
    assert all(y.flags.c_contiguous for y in check(permuted, *arrays, target=target))


def test_a_tile_of_scattered_elements_stays_small():
    """With 864 loads in one tile, this compiled for minutes."""
    permuted = eltc.jit(lambda x: x.transpose(3, 1, 0, 2) + 1, order="C")
    assert permuted.mlir(np.zeros((9, 34, 3, 37), "i2"), target="x86-64-v4").count("vector.load") < 300


def test_a_tile_of_many_gathers_stays_small():
    """With 42 gathers of 136 lanes, this compiled for a minute."""

    @eltc.jit
    def kernel(x):
        x = np.tile(x, (1, 2, 1))
        return np.diff(np.take_along_axis(x, x.argmax(2, keepdims=True), 2), axis=1)

    text = kernel.mlir(np.zeros((17, 33, 17), "i2").T, target="x86-64-v4")
    assert 0 < sum(map(int, re.findall(r"vector\.gather.*into vector<(\d+)", text))) < 1200


@pytest.mark.parametrize("cpu", ["cpu", "x86-64-v4"])
def test_scattered_operands_keep_their_machine_primitives(cpu):
    """These have no form inside a linalg.generic, so such a nest must stay on the vector template."""

    @eltc.jit(order="C")
    def kernel(*terms):
        total = sum(terms)
        return eltc.gelu(total), eltc.sigmoid(total.astype("uint8") / np.float32(30))

    terms = [rng.uniform(0, 20, (9, 7, 50, 33)).astype("f4").T for _ in range(6)]
    if cpu == "cpu":
        check(kernel, *terms, ulp=8)
    else:
        assert "vpermi2var" in kernel.mlir(*terms, target=cpu)


def test_a_shared_layout_is_kept_and_order_c_is_not(target):
    a = stored_as(ordinary(rng, "float32", (2, 5, 6, 7)), (0, 2, 3, 1))
    assert check(eltc.add.with_options(), a, a, target=target).strides == (a + a).strides
    in_c_order = check(eltc.add.with_options(order="C"), a, a, target=target)
    assert in_c_order.flags.c_contiguous


def test_the_cheapest_layout_wins_whatever_the_order_of_operands():
    heavy, light = np.zeros((40, 50), "f8", order="F"), np.zeros((40, 50), "i1")
    for operands in itertools.permutations([heavy, light, light]):
        assert "(1, 0)" in plan_of(eltc.add_n, *operands)["result 0"]
    for operands in itertools.permutations([heavy, heavy.copy("C"), heavy.copy("C")]):
        assert "C order" in plan_of(eltc.add_n, *operands)["result 0"]


def test_transposes_cancel_and_axes_merge():
    there_and_back = eltc.jit(lambda x: eltc.relayout(-eltc.relayout(x, "NCHW", "NHWC"), "NHWC", "NCHW"))
    assert "loops: 840;" in there_and_back.explain(np.zeros((4, 5, 6, 7)))
    deep = ordinary(rng, "float32", (2, 1) * 12 + (1,) * 8)
    assert "loops: 4096;" in eltc.add.explain(deep, deep)
    check(eltc.add, deep, deep)


def test_constants_are_stored_in_the_order_of_the_loops():
    table, x = ordinary(rng, "float32", (40, 50)), np.zeros((50, 40), "f4")
    kernel = eltc.jit(lambda x: x + eltc.transpose(table))
    assert "constant 0: float32, contiguous" in kernel.explain(x)
    check(kernel, x)


def test_per_axis_scales_follow_their_axis(target):
    q, scale = ordinary(rng, "int8", (2, 6, 9, 40)), np.arange(1, 7, dtype="f4")
    kernel = eltc.jit(lambda q, s: eltc.relayout(eltc.dequantize(q, s, axis=1), "NCHW", "NHWC"))
    assert_same(kernel(q, scale, target=target), q.transpose(0, 2, 3, 1) * scale)


def test_basic_indexing(target):
    keys = np.s_[(..., np.s_[::-1]), (..., 0), (None,), (-1, np.s_[2:-3:2]), (np.s_[::-2], None, 5), (np.s_[9:2],)]
    x = ordinary(rng, "uint8", (11, 70, 3))
    assert_same(
        eltc.jit(lambda x: tuple(x[key] + 1 for key in keys))(x, target=target),
        tuple(x[key] + 1 for key in keys),
    )


@pytest.mark.parametrize("row", [(), (70,), (3,), (600,)], ids=str)
@pytest.mark.exhaustive(target="vulkan", row=[(), (70,), (600,)])
def test_every_tail_and_no_write_past_the_end(row, target):
    """One kernel serves every length, since a new one does not recompile."""
    kernel = eltc.jit(lambda a, b: a * b + a).with_options(target=target)
    for n in [*range(2, 140), 4095, 4097, 32769] if not row else range(33, 70):
        a, b = ordinary(rng, "uint8", (n, *row)), ordinary(rng, "uint8", row or n)
        space = np.full(a.size + 20_200, 99, "u1")
        out = space[100 : 100 + a.size].reshape(a.shape)
        assert_same(kernel(a, b, out=out), a * b + a)
        assert (space[:100] == 99).all() and (space[100 + a.size :] == 99).all()


def test_each_operand_broadcast_in_turn(target):
    operands = [ordinary(rng, "float32", (37, 45)) for _ in range(3)]

    @eltc.jit
    def turns(*xs):
        keys = np.s_[:1], np.s_[:, :1], np.s_[0, 0]
        return tuple(eltc.multiply_add(*xs[:i], xs[i][key], *xs[i + 1 :]) for i in range(3) for key in keys)

    check(turns, *operands, target=target)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (1, 1)], ids=str)
def test_empty_and_rank_0(shape, target):
    a = ordinary(rng, "float32", shape)
    assert isinstance(check(eltc.add.with_options(), a, a, target=target), np.ndarray)


def test_results_of_different_shapes_and_one_that_is_empty(target):
    kernel = eltc.jit(lambda a, b, c: (a + 1, b, a[:, None] * b, c, 7, a + 1))
    check(kernel, ordinary(rng, "int32", 40), ordinary(rng, "float32", 50), np.zeros((0, 3)), target=target)


def test_a_relayout_stays_in_c_order_under_new_axes():
    image, gains = np.zeros((40, 50, 3), "u1"), np.ones((2, 1, 1, 1), "u1")
    for after in (lambda y: y[None], lambda y: y[None] + 1, lambda y: y[1:, None], lambda y: y * gains):
        assert eltc.jit(lambda x, after: after(eltc.relayout(x, "HWC", "CHW")))(image, after).flags.c_contiguous
