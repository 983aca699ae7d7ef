"""Kernels on Dask arrays: chunking in this process, and the whole path on a cluster of two processes."""

import ml_dtypes
import numpy as np
import pytest

import eltc
from eltc.compiler import iree
from eltc.frontends.dask import tasks
from support.arrays import assert_same
from support.effort import sampled

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")

RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.normal(size=(12, 1)).astype(np.float32)


def floats(*shape):
    return RANDOM.uniform(0.1, 4, shape).astype(np.float32)


def codes(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.fixture
def interpreted(monkeypatch):
    """Each chunk goes to the reference, so that many graphs and chunkings cost no compile."""
    kernel_of = tasks._Task._kernel
    monkeypatch.setattr(tasks._Task, "_kernel", lambda task: kernel_of(task).reference)
    monkeypatch.setattr(tasks, "_kernels", tasks.Cache(128))


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=2,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def pack_blocks(x, scales):
    return eltc.pack(eltc.quantize(x, scales, 0, "int4", axis=1, block_size=5))


def unpack_blocks(packed, scales):
    return eltc.dequantize(eltc.unpack(packed, "int4"), scales, axis=1, block_size=8)


CASES = {
    "broadcast": (lambda a, b, c: a * b + c, floats(12, 1, 10), floats(9, 1), floats(10)),
    "outer": (lambda a, b: a[:, None] * b, floats(7), floats(9)),
    "numbers": (lambda x, a, b, c: x * a + b - c, codes(11), 2, np.float32(0.5), np.array(3.0)),
    "captured": (lambda x: x * WEIGHTS + WEIGHTS[:9, 0], floats(12, 9)),
    "per axis": (lambda x, s, z: eltc.quantize(x, s, z, axis=0), floats(12, 12), floats(12), codes(12)),
    "one scale": (lambda x, s: eltc.quantize(x, s, axis=1), floats(5, 12), floats(1)),
    "packed blocks": (pack_blocks, floats(6, 47), floats(6, 10)),
    "one block": (pack_blocks, floats(6, 5), floats(6, 1)),
    "unpacked blocks": (unpack_blocks, codes(5, 22), floats(5, 6)),
    "count": (lambda packed: eltc.unpack(packed, "uint2", axis=0, count=27), codes(7, 6)),
    "transposes": (lambda a, b: eltc.relayout(a + b.T, "HWC", "CHW"), floats(7, 8, 9), floats(9, 8, 7)),
    "own transpose": (lambda x: x - x.T, floats(9, 9)),
    "transposed sum": (lambda x: (y := x * 2) - y.T, floats(9, 9)),
    "differences": (lambda x: x[1:] - x[:-1], floats(13, 4)),
    "slices of a sum": (lambda x: (y := x + 1)[1:, ::-1] - y[:-1], floats(13, 6)),
    "steps": (lambda x: ((x + 1)[::2, -9::2], (x * 2)[:5, :-2:3]), floats(13, 10)),
    "two steps": (lambda x: (y := x + 1)[::2] + y[:6], floats(12)),
    "picks": (lambda x: (x[None, 3, ::-2] + 1, (x + 1)[..., -1], (x * 2)[2, 2], x[4, 1]), floats(7, 9)),
    "empty": (lambda x, y: (x + 1, y[-20::-1] + 1), floats(0, 6), floats(9)),
    "several": (lambda a, b: (s := a + b, a > b, s.T, s, b * 2, a), floats(8, 9), floats(9)),
    "unrelated": (lambda a, b, unused: (a + 1, b + 1, WEIGHTS * 2), floats(8), floats(5, 7), floats(3)),
    "bfloat16": (lambda a, b: a * b, *floats(2, 9, 7).astype(ml_dtypes.bfloat16)),
}


def random_chunks(shape, random):
    edges = (sorted(random.integers(0, n + 1, random.integers(4))) for n in shape)
    return tuple(tuple(np.diff([0, *inner, n]).astype(int).tolist()) for inner, n in zip(edges, shape))


@pytest.mark.parametrize("name", CASES)
def test_any_chunks_give_the_reference(name, interpreted):
    function, *operands = CASES[name]
    kernel, random = eltc.jit(function), np.random.default_rng(1)
    expected = as_tuple(kernel.reference(*operands))
    for trial in range(6):
        lazy = [
            da.from_array(x, random_chunks(x.shape, random))
            if isinstance(x, np.ndarray) and (i == 0 or trial % 2)
            else x
            for i, x in enumerate(operands)
        ]
        for result, wanted in zip(as_tuple(kernel(*lazy)), expected, strict=True):
            assert (result.dtype, result.shape) == (wanted.dtype, wanted.shape)
            assert_same(result.compute(scheduler="sync"), wanted)
            last = result.blocks[(-1,) * result.ndim] if result.ndim else result
            assert last.compute(scheduler="sync").shape == last.shape


def test_chunks_stay_where_they_can():
    x = da.ones((12, 47), chunks=(4, 23), dtype="float32")
    assert eltc.add(x, floats(47)).chunks == x.chunks
    assert eltc.transpose(x).chunks == x.chunks[::-1]
    assert eltc.jit(pack_blocks)(x, floats(12, 10)).chunks == ((4, 4, 4), (10, 10, 4))
    assert eltc.jit(lambda x: x[1:] - x[:-1])(x).numblocks == (3, 3)
    assert eltc.jit(lambda x: (x + 1)[:, ::-1])(x).chunks == ((4, 4, 4), (47,))


def test_a_call_is_lazy_and_named_by_what_it_computes(compilations):
    x = da.ones(10, chunks=5, dtype="int8")
    same = [eltc.add(x, 1), eltc.add(x, 1)]
    others = [eltc.add(x, y) for y in (2, 1.0, np.int16(1), np.int32(1))]
    others += [eltc.subtract(x, 1), eltc.add.with_options(fast=True)(x, 1)]
    assert len({y.name for y in same + others}) == 1 + len(others)
    assert not compilations


def test_refusals():
    x = da.ones(10, chunks=5)
    with pytest.raises(eltc.ArgumentError, match="out= does not work with Dask"):
        eltc.add(x, x, out=np.empty(10))
    with pytest.raises(eltc.ShapeError, match="do not broadcast"):
        eltc.add(x, np.ones(5))
    with pytest.raises(eltc.ShapeError, match="compute_chunk_sizes"):
        eltc.add(x[x > 0], 1)
    with pytest.raises(eltc.TargetError, match="unknown target"):
        eltc.add(x, x, target="abacus")


def test_options_reach_each_chunk(target, compilations):
    x = floats(80, 60)
    kernel = eltc.jit(lambda x: x / 3 + 17, fast=True)
    result = kernel(da.from_array(x, (40, 60)).T, target=target, order="C")
    chunk = result.to_delayed()[0, 0].compute(scheduler="sync")
    assert chunk.flags.c_contiguous
    assert_same(chunk, kernel(x[:40].T, target=target, order="C"))
    assert [used.name for _, used in compilations] == [target]


@pytest.mark.exhaustive
def test_each_worker_compiles_once(client):
    def count_compilations(dask_worker):
        dask_worker.compilations = seen = []
        compile_module = iree.compile_module
        iree.compile_module = lambda *args: seen.append(None) or compile_module(*args)

    @eltc.jit
    def quantize_rows(x, scales, gain):
        q = eltc.quantize(x * gain, scales, 0, "int4", axis=0)
        return q, eltc.pack(q)

    client.run(count_compilations)
    x, scales = floats(610, 256).astype(ml_dtypes.bfloat16), floats(610)
    for gain in (2.0, 0.5):
        lazy = quantize_rows(da.from_array(x, (70, 256)), scales, gain)
        expected = quantize_rows.reference(x, scales, gain)
        for result, wanted in zip(client.compute(lazy, sync=True), expected, strict=True):
            assert_same(result, wanted)
    counts = client.run(lambda dask_worker: len(dask_worker.compilations))
    assert max(counts.values()) == 1


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x - x.mean(1, keepdims=True),
        lambda x: (x.sum(0), x.var(), x.argmax(1)),
        lambda x: np.concatenate([x, -x], 1) * np.arange(2 * x.shape[1], dtype="f4") / x.shape[0],
        lambda x: x.reshape(len(x), -1, 10).max(-1).ravel(),
        lambda x: x[0][(x > 0).astype("u1")] + np.broadcast_to(x[:1], x.shape),
    ],
)
def test_reductions_and_joins_have_the_same_bits(function):
    kernel, x = eltc.jit(function), np.random.default_rng(0).standard_normal((60, 600), np.float32)
    (actual,) = dask.compute(kernel(da.from_array(x, (25, 250))))
    assert_same(actual, kernel.reference(x))


def test_a_large_reduction_says_which_axis_to_rechunk():
    x = da.zeros((1 << 16, 1 << 16), chunks=4096, dtype="f4")
    with pytest.raises(eltc.ShapeError, match=r"axis 1 is reduced.*x\.rechunk\({0: 'auto', 1: -1}\)"):
        eltc.sum(x, 1)
    assert eltc.sum(x.rechunk({0: "auto", 1: -1}), 1).shape == (1 << 16,)


def with_border(x):
    y = np.zeros_like(x)
    y[1:-1, None, ::2] = x[2:, None, ::2] * 2
    y[0] = 7
    y[::-1, 3] += x[:, 0]
    y[5:5] = 1
    return y


# Each needs whole axes in one pass.
MOVES = {
    "pad": lambda x: np.pad(x, 2, constant_values=3) + 1,
    "reflect": lambda x: np.pad(x * 2, ((1, 3), (2, 0)), "reflect"),
    "edge": lambda x: np.pad(x, 1, "edge"),
    "ravel": lambda x: (x + 1).ravel() * 2,
    "reshape": lambda x: x.reshape(x.shape[1] * 2, -1),
    "diff": lambda x: np.diff(np.diff(x * x, axis=0), 2),
    "roll": lambda x: np.roll(x, 3, 0) - np.roll(x, -1, 1),
    "flip": lambda x: (x + 1)[::-1, ::-2],
    "join": lambda x: np.concatenate([x, x > 1, np.ones_like(x, "f8")]),
    "stack": lambda x: np.stack([x[1:], -x[:-1]], -1),
    "tile": lambda x: np.tile(x, (2, 3)),
    "repeat": lambda x: np.repeat(x, 3, 1),
    "transposed sum": lambda x: (y := x[:, : x.shape[0]] * 2) - y.T,
    "assign": with_border,
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 0).max(-1),
}


@pytest.mark.parametrize("name", MOVES)
def test_moves_keep_chunks_within_the_limit(name, interpreted):
    x, sizes = floats(12, 16), []
    with dask.config.set({"array.chunk-size": 256}):
        result = eltc.jit(MOVES[name])(da.from_array(x, (5, 6)))
    with dask.callbacks.Callback(posttask=lambda key, value, *_: sizes.append(getattr(value, "nbytes", 0))):
        result = result.persist(scheduler="sync", optimize_graph=False)
    assert_same(result.compute(scheduler="sync"), MOVES[name](x))
    assert 0 < max(sizes) <= 256


@pytest.mark.parametrize("name", sampled(["pad", "ravel", "diff", "roll"], "pad"))
def test_a_huge_array_keeps_small_chunks(name):
    result = eltc.jit(MOVES[name])(da.zeros((200_000, 200_000), chunks=(4000, 4000)))
    assert np.prod(result.chunksize) * 8 <= 128 << 20


def test_what_needs_a_huge_chunk_is_refused(monkeypatch):
    monkeypatch.setattr("eltc.frontends.dask.calls._memory_bytes", lambda: 8 << 30)
    x = da.zeros((200_000, 200_000), chunks=4000)
    with pytest.raises(eltc.ShapeError, match=r"x: axis 1 is needed whole.*x\.rechunk\({0: 'auto', 1: -1}\)"):
        eltc.jit(lambda x: x[:, [7, 1, 199_999]])(x)
    with pytest.raises(eltc.ShapeError, match="320,000,000,000 bytes; do that step with Dask"):
        eltc.jit(lambda x, i: x[i][:, i])(x, np.int32([7, 1]))


@pytest.mark.parametrize(
    "function", [lambda x: x[:, [7, 1, 15]], lambda x: x + np.arange(x.shape[1])[::-1] * x[:, [3]]]
)
def test_a_join_past_the_limit_that_fits_in_memory_only_warns(function, interpreted):
    x = floats(12, 16)
    with dask.config.set({"array.chunk-size": 256}), pytest.warns(da.PerformanceWarning, match="1 is needed whole"):
        result = eltc.jit(function)(da.from_array(x, (5, 6)))
    assert_same(result.compute(scheduler="sync"), function(x))
