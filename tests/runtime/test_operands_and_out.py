"""Arrays as users have them, and `out=`."""

import gc
import tracemalloc

import numpy as np
import pytest

import eltc
from eltc.base.layout import Layout
from eltc.runtime import launcher, pool
from support.arrays import assert_same, ordinary

rng = np.random.default_rng(0)
SIDES = [40, 600]  # short rows, and long ones with a recycled result
twice = eltc.jit(lambda x: x + x)


def _read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def _misaligned(x):
    moved = np.ndarray(x.shape, x.dtype, np.zeros(x.nbytes + 1, "u1"), 1)
    moved[...] = x
    return moved


def _field(x):
    records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
    records["value"] = x
    return records["value"]


IN_PLACE = {
    "transposed": lambda x: x.T,
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "read-only": _read_only,
    "cropped": lambda x: x[3:-2, 1:-4],
    "reversed": lambda x: x[::-1, ::-1],
    "stepped": lambda x: x[::2, ::3],
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x[0], 3),
}
COPIED = {"misaligned": _misaligned, "a field": _field, "big-endian": lambda x: x.astype(">f4").T}


@pytest.mark.filterwarnings("error:.*new lengths will take longer")
@pytest.mark.parametrize("kind", IN_PLACE | COPIED)
def test_any_strides(kind, target):
    for side in SIDES:
        x = (IN_PLACE | COPIED)[kind](ordinary(rng, "float32", (side, side)))
        assert_same(twice(x, target=target), x + x)
        assert f"copies: {int(kind in COPIED)}" in twice.explain(x)


def test_a_read_only_memory_map_is_read_in_place(tmp_path):
    x = ordinary(rng, "float32", 100_000)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    assert_same(twice(mapped), x + x)
    assert "copies: 0" in twice.explain(mapped)


def test_dlpack_and_array_likes():
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x = ordinary(rng, "float32", 50)
    assert_same(twice(Foreign(x)), x + x)
    assert_same(twice(memoryview(x)), x + x)
    assert twice([1.0, 2.5]).tolist() == [2, 5]


def test_bool_bytes_other_than_one_are_true():
    assert eltc.logical_not(np.array([0, 1, 2, 255], "u1").view(bool)).tolist() == [True, False, False, False]


def test_a_masked_array_is_refused():
    masked = np.ma.array([1.0, 2.0], mask=[0, 1])
    for call in (
        lambda: twice(masked),
        lambda: eltc.jit(lambda x: x + masked)(1),
        lambda: twice(masked.data, out=masked),
    ):
        with pytest.raises(eltc.ArgumentError, match=r"(?i)masked"):
            call()


OUTS = {
    "the input": lambda x: (x, x),
    "shifted ahead": lambda x: (x[:-1], x[1:]),
    "shifted back": lambda x: (x[1:], x[:-1]),
    "its transpose": lambda x: (x, x.T),
    "its mirror": lambda x: (x, x[::-1]),
    "strided": lambda x: (x[:, 1::2], x[:, ::2]),
    "over a broadcast row": lambda x: (np.broadcast_to(x[0], x.shape), x),
    "big-endian": lambda x: (x, np.zeros(x.shape, ">f4")),
}


@pytest.mark.parametrize("kind", OUTS)
def test_out(kind, target):
    for side in SIDES:
        x, out = OUTS[kind](ordinary(rng, "float32", (side, side)))
        right = x + x
        assert twice(x, out=out, target=target) is out
        assert_same(out.astype("f4"), right)


@pytest.mark.parametrize("shape", [(1000, 37), (9001, 3)], ids=str)
def test_in_place_where_the_last_vector_of_a_row_would_overlap(shape):
    x, row = ordinary(rng, "int32", shape), np.arange(shape[1], dtype="i4")
    right = x + row
    assert_same(eltc.add(x, row, out=x), right)


@pytest.mark.parametrize("side", SIDES)
def test_several_outs_that_are_the_inputs(side, target):
    a, b = (ordinary(rng, "float32", side * side) for _ in "ab")
    right = a + b, a - b
    butterfly = eltc.jit(lambda a, b: (a + b, a - b), target=target)
    assert_same(butterfly(a, b, out=(None, np.empty_like(a))), right)
    butterfly(a, b, out=(a, b))
    assert_same((a, b), right)


def _peak_bytes(call):
    call()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_several_results_are_written_over_their_inputs(executor):
    def adam(p, m, v, g):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        return p - 0.01 * m / (np.sqrt(v) + 1e-8), m, v

    kernel, (p, m, v, g) = eltc.jit(adam), (abs(ordinary(rng, "float32", 100_003)) for _ in range(4))
    right = adam(*adam(p, m, v, g), g)
    assert _peak_bytes(lambda: kernel(p, m, v, g, out=(p, m, v))) < p.nbytes / 4
    assert_same((p, m, v), right)
    assert "copies: 0" in kernel.explain(p, m, v, g, out=(p, m, v))


@pytest.mark.parametrize("key", [np.s_[5:-7, 3:-9], np.s_[:, 4], np.s_[::-1, ::2]], ids=["crop", "column", "stepped"])
def test_a_crop_or_a_column_is_written_in_place(key, executor):
    whole = ordinary(rng, "float32", (30_000, 60))
    x, right = ordinary(rng, "float32", whole[key].shape), whole.copy()
    right[key] = x + x
    assert _peak_bytes(lambda: twice(x, out=whole[key])) < x.nbytes / 4
    assert_same(whole, right)
    assert "copies: 0" in twice.explain(x, out=whole[key])


def test_explain_counts_the_copy_to_an_out_that_overlaps():
    x = np.ones(100, "f4")
    assert "copies: 1\n  result 0, to out, because it overlaps" in twice.explain(x[:-1], out=x[1:])


def test_an_out_that_overlaps_itself_is_filled_as_numpy_fills_it():
    x = ordinary(rng, "float32", (40, 37))
    out, right = (np.lib.stride_tricks.as_strided(np.zeros(200, "f4"), x.shape, (12, 4)) for _ in range(2))
    right[...] = x + x
    assert_same(twice(x, out=out), right)
    assert "copies: 1" in twice.explain(x, out=out)  # or threads would race for its elements


def test_outs_that_share_memory_are_refused(target):
    x, out = np.ones(8, "f4"), np.zeros(9, "f4")
    both = eltc.jit(lambda x: (x + 1, x + 2), target=target)
    both(x, out=(out[:8], np.zeros(9, "f4")[:8]))
    out[:] = 0
    for second in (out[:8], out[1:]):
        with pytest.raises(eltc.ArgumentError, match=r"out\[0\] and out\[1\] share memory"):
            both(x, out=(out[:8], second))
    assert not out.any()


def test_a_refused_call_leaves_out_untouched():
    x, out = np.ones(5, "i1"), np.full(5, 7, "i1")
    eltc.add(x, 6, out=out)
    for error, message, args, given in [
        (eltc.ArgumentError, "does not fit", (x, 300), out),
        (eltc.ShapeError, "out has shape", (x[:4], 1), out),
        (eltc.DTypeError, "out is int8, but the result is float64", (x, 1.5), out),
        (eltc.ArgumentError, "2 arrays", (x, 1), (out, out.copy())),
        (eltc.ArgumentError, "read-only", (x, 1), _read_only(out)),
        (eltc.ArgumentError, "out is a list", (x, 1), [0] * 5),
    ]:
        with pytest.raises(error, match=message):
            eltc.add(*args, out=given)
        assert out.tolist() == [7] * 5


def test_a_call_allocates_only_its_result():
    x = np.ones(5_000_000, "f4")
    twice(x)
    tracemalloc.start()
    kept = twice(x), twice(x)
    twice(x, out=x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < sum(y.nbytes for y in kept) + 2**20


def test_recycled_memory_never_changes_a_live_result():
    kernel = eltc.jit(lambda x, k: x + k)
    x = np.zeros(1_000_000, "f4")
    view = kernel(x, 1)[5:].reshape(5, -1).T
    later = [kernel(x, k).sum() for k in (2, 3)]
    del kernel
    gc.collect()
    assert (view == 1).all() and later == [2e6, 3e6]


def test_without_the_launcher_memory_is_recycled_only_after_its_last_view(monkeypatch):
    monkeypatch.setattr(launcher, "WHY_UNAVAILABLE", "it is not built")
    layout = Layout.dense(np.dtype("f4"), (1_000_003,))
    view = pool.new_array(layout)[5:].reshape(2, -1).T
    other = pool.new_array(layout)
    assert not np.may_share_memory(view, other)
    view[:] = 7
    del view
    assert (pool.new_array(layout)[5:] == 7).all()


@pytest.mark.exhaustive
def test_past_2_to_the_31_elements():
    x = np.zeros(2**31 + 77, "i1")
    marks = [0, 2**31 - 1, 2**31, -1]
    x[marks] = [1, 2, 3, 4]
    eltc.add(x, 1, out=x)
    assert x[marks].tolist() == [2, 3, 4, 5] and x[2**31 + 1] == 1
    rows = x[: x.size // 3 * 3].reshape(-1, 3)
    eltc.add(rows, np.int8([10, 20, 30]), out=rows)
    assert rows[-2].tolist() == [11, 21, 31]
