"""Shapes, joins, assignment and tables, each against NumPy on the same function."""

import numpy as np
import pytest

import eltc
from support.arrays import assert_same, on_each_executor, ordinary

X = ordinary(np.random.default_rng(0), "float32", (6, 40))
CODES = np.random.default_rng(1).integers(0, 256, (6, 40), np.uint8)
BYTES, LEVELS = np.arange(256, dtype=np.uint8)[::-1].copy(), np.linspace(-3, 3, 16, dtype=np.float32)


def through_a_view(x, codes):
    y = x * 2
    view = y[..., :2]
    view *= 10
    y[1::2, 3] = 7
    y[0] += y[-1]
    return y + view[:, :1]


def under_masks(x, codes):
    y = x.copy()
    y[y < 0] = -y[y < 0]
    y[codes > 200] += 1
    y[:, [0, 2]] = 5
    return y


def rope(x, codes):
    half = x.shape[-1] // 2
    return x + np.concatenate([-x[..., half:], x[..., :half]], -1) * codes


GROUPS = {
    "shapes": [
        lambda x, codes: x.reshape(-1, 8).T.ravel(),
        lambda x, codes: np.moveaxis(x[None, :, None], 0, -1).squeeze(1).swapaxes(0, 1),
        lambda x, codes: np.flip(np.expand_dims(x, 1)) + np.broadcast_to(codes[:1], (x.shape[0], 2, x.shape[1])),
        lambda x, codes: np.subtract(*np.hsplit(x, 2)) + np.split(codes, [20], 1)[0][:, :1],
        lambda x, codes: np.tile(x, 2) * np.repeat(codes, 2, 1),
        lambda x, codes: x * np.arange(x.shape[1], dtype=np.float32) / x.shape[0],
        lambda x, codes: (x * 2).view(np.uint8)[:, 1::4] ^ codes,
        lambda x, codes: codes.view(np.uint32) >> 3,
    ],
    "joins": [
        rope,
        lambda x, codes: np.concatenate([x, codes, x[:0]]),
        lambda x, codes: np.stack([x + 1, x, -x], -1),
        lambda x, codes: np.pad(codes, ((1, 2), (3, 0)), constant_values=9),
        lambda x, codes: np.pad(x, 2, "reflect") + np.pad(x, 2, "edge") + np.pad(x, 2, "wrap"),
        lambda x, codes: x[1:] - x[:-1],
        through_a_view,
        under_masks,
    ],
    "tables": [
        lambda x, codes: BYTES[codes],
        lambda x, codes: LEVELS[codes >> 4] * x,
        lambda x, codes: (x + 1)[codes[0] % 6 - np.int16(3)],
        lambda x, codes: x[codes % 6, codes % 40],
        lambda x, codes: np.take(x, codes, 1, mode="wrap"),
        lambda x, codes: np.take_along_axis(x, codes % 40, 1),
        lambda x, codes: np.searchsorted(LEVELS, x) + np.searchsorted(BYTES[::-5], codes, "right"),
        lambda x, codes: np.interp(x, LEVELS, LEVELS**2),
    ],
}


@pytest.fixture(params=GROUPS)
def together(request):
    """One function for a whole group, since a compilation takes a second."""
    functions = GROUPS[request.param]
    return lambda x, codes: tuple(function(x, codes) for function in functions)


def test_the_reference(together):
    assert_same(eltc.jit(together).reference(X, CODES), together(X, CODES))


@pytest.mark.exhaustive(target="vulkan")
def test_a_call(together, target):
    kernel = eltc.jit(together, target=target)
    assert_same(on_each_executor(lambda: kernel(X, CODES)), together(X, CODES))


@pytest.mark.exhaustive(target="cpu")
def test_an_export_with_dynamic_sizes(together, target, tmp_path):
    export = eltc.jit(together).export("float32[m,n]", "uint8[m,n]", name="f")
    eltc.compile(export, target=target).save(tmp_path / "f.vmfb")
    function = eltc.load(tmp_path / "f.vmfb")["f"]
    for x, codes in ((X, CODES), (np.tile(X, (2, 1)), np.tile(CODES, (2, 1)))):
        assert_same(on_each_executor(lambda x=x, codes=codes: function(x, codes)), together(x, codes))


def test_empty_parts_in_an_export(target):
    kernel = eltc.jit(lambda a, b: np.concatenate([a, b[2:], a]))
    function = eltc.compile(kernel.export("float32[m]", "float32[n]", name="f"), target=target)["f"]
    for m, n in ((0, 5), (3, 0), (0, 0), (1, 2), (40, 37)):
        assert_same(function(X[0, :m], X[1, :n]), kernel.__wrapped__(X[0, :m], X[1, :n]))


def test_an_index_out_of_range_is_clamped(target):
    indexes = np.int64([-(2**40), -41, -40, -1, 39, 40, 2**40])
    assert_same(eltc.jit(lambda table, i: table[i])(X[0], indexes, target=target), X[0, [0, 0, 0, -1, -1, -1, -1]])


def test_each_part_goes_straight_to_its_place():
    text = eltc.jit(rope).explain(X, CODES)
    assert "dispatches: 1" in text and "copies: 0" in text and "computed" not in text and "temporaries" not in text


def test_a_difference_keeps_its_threads_and_its_vectors(monkeypatch, vulkan):
    monkeypatch.setenv("ELTC_NUM_THREADS", "2")
    kernel, x = eltc.jit(lambda x: x[1:] - x[:-1]), np.tile(X.ravel(), 4000)
    assert "threads: 2" in kernel.explain(x)
    assert "memref.load %view0_4" in kernel.mlir(x, target="vulkan")
    assert_same(kernel(x, target="vulkan"), np.diff(x))


def test_a_length_is_not_compiled_in(compilations):
    kernel = eltc.jit(lambda x: x.reshape(x.shape[0], -1) / x.size + np.arange(len(x), dtype="f4")[:, None])
    for shape in ((50, 7, 9), (61, 10, 11)):
        x = np.ones(shape, np.float32)
        assert_same(kernel(x), kernel.__wrapped__(x))
    assert len(compilations) <= 1


def test_python_may_need_a_length():
    kernel = eltc.jit(lambda x: sum(x[i] for i in range(x.shape[0])))
    assert_same(kernel.reference(X[:3]), X[0] + X[1] + X[2])
    assert_same(kernel.reference(X[:2]), X[0] + X[1])
    with pytest.raises(eltc.TraceError, match="fix the dimension m"):
        kernel.export("float32[m,n]", name="f")


def _through_a_reshape(x):
    y = x.T + 1
    y.reshape(-1)[0] = 0
    return y


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x.reshape(7, -1), eltc.ShapeError, "cannot reshape array of size 240"),
        (lambda x: np.concatenate([x, x.T]), eltc.ShapeError, "must match exactly"),
        (lambda x: np.split(x, 4), eltc.ShapeError, "does not result in an equal division"),
        (lambda x: np.stack([x, x], 3), eltc.ArgumentError, "axis 3 is out of bounds"),
        (lambda x: x[:, :3].view("f8"), eltc.ShapeError, "must be a divisor"),
        (lambda x: x[x], eltc.DTypeError, "must be of integer type"),
        (lambda x: x[[6]], eltc.ShapeError, "index 6 is out of bounds for axis 0 with size 6"),
        (_through_a_reshape, eltc.TraceError, "may share memory"),
    ],
)
def test_numpys_complaints(function, error, message):
    with pytest.raises(error, match=message):
        eltc.jit(function)(X)
