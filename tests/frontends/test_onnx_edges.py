"""ONNX operators at the edges of their definitions, in a call and in an export with dynamic sizes."""

import itertools

import numpy as np
import onnxruntime
import pytest

import eltc
from support.arrays import assert_same
from support.onnx_models import parsed

NUMBERS = {"zero": np.int64([0]), "one": np.int64([1]), "two": np.int64([2])}


def exported(model, target="cpu"):
    return eltc.compile(eltc.onnx.load(model).export(name="f"), target=target)["f"]


def as_list(results):
    return list(results) if isinstance(results, tuple) else [results]


def assert_all_same(actual, expected):
    for ours, theirs in zip(as_list(actual), expected, strict=True):
        assert_same(np.asarray(ours), np.asarray(theirs))


def onnxruntime_of(model):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return lambda *inputs: session.run(None, {each.name: x for each, x in zip(session.get_inputs(), inputs)})


@pytest.mark.parametrize(
    ("dtype", "start", "step"),
    [("f8", 1e10, 1), ("f8", -1e15, -2), ("f4", 2**32, 512), ("f8", 0.25, 0.5), ("i8", 2**62, -(2**40)), ("i2", -5, 3)],
)
def test_range_counts_in_its_own_type(dtype, start, step):
    given = np.array([start, start + 3 * step, step], dtype)
    model = parsed("g () => (y) { y = Range(a, b, c) }", **dict(zip("abc", given)))
    assert_same(eltc.onnx.load(model).reference(), np.array([start + i * step for i in range(3)], dtype))


@pytest.mark.parametrize("given", [(0, 1, 0), (0, np.inf, 1), (np.nan, 1, 1)])
def test_a_range_without_an_end(given):
    with pytest.raises(eltc.ArgumentError, match="it has no end"):
        eltc.onnx.load(parsed("g () => (y) { y = Range(a, b, c) }", **dict(zip("abc", np.float32(given)))))


def test_a_range_up_to_a_dynamic_length():
    text = """g (float[n] x) => (y, z) {
        n = Size(x)  length = Cast<to=11>(n)  y = Range(half, length, half)
        far = Add(length, big)  z = Range(big, far, unit)
    }"""
    function = exported(parsed(text, half=0.5, big=1e10, unit=1.0))
    for n in (0, 1, 5):
        assert_all_same(function(np.zeros(n, "f4")), [np.arange(0.5, n, 0.5), 1e10 + np.arange(n)])


def test_a_cast_of_a_dynamic_length_changes_it():
    text = """g (float[n] x) => (float[?] flag, float[?] wrapped, float[?] compared) {
        n = Shape(x)
        a = Cast<to=9>(n)  a64 = Cast<to=7>(a)  flag = Slice(x, zero, a64)
        b = Cast<to=2>(n)  b64 = Cast<to=7>(b)  wrapped = Slice(x, zero, b64)
        c = Greater(n, two)  c64 = Where(c, two, one)  compared = Slice(x, zero, c64)
    }"""
    model = parsed(text, **NUMBERS)
    function, expected = exported(model), onnxruntime_of(model)
    for n in (0, 1, 3, 256, 260):
        x = np.arange(n, dtype="f4")
        assert_all_same(function(x), expected(x))
        assert_all_same(eltc.onnx.load(model).reference(x), expected(x))


def test_an_export_refuses_a_length_that_a_float_would_round():
    text = "g (int8[n] x) => (y) { n = Shape(x)  h = Cast<to=10>(n)  e = Cast<to=7>(h)  y = Slice(x, zero, e) }"
    function = exported(parsed(text, **NUMBERS))
    assert function(np.zeros(2048, "i1")).shape == (2048,)
    with pytest.raises(eltc.ShapeError, match="float16 cannot hold the length"):
        function(np.zeros(2049, "i1"))


@pytest.mark.parametrize("operator", ["ScatterND", "ScatterElements"])
def test_scatters_at_every_short_run_of_indices(operator):
    x = np.arange(4, dtype="f4")
    for first, step, count in itertools.product(range(-4, 4), (-2, -1, 1, 3), (1, 2, 3)):
        places, updates = first + step * np.arange(count), np.float32([10, 20, 30])[:count]
        indices = places[:, None] if operator == "ScatterND" else places
        model = parsed(f'g (float[4] x) => (y) {{ y = {operator}<reduction="add">(x, i, u) }}', i=indices, u=updates)
        if -4 <= places[-1] < 4:
            np.add.at(expected := x.copy(), places, updates)
            assert_same(eltc.onnx.load(model).reference(x), expected)
        else:
            with pytest.raises(eltc.ShapeError, match="out of range"):
                eltc.onnx.load(model)


def test_an_exported_scatter_on_both_ends():
    text = "g (float[n] x) => (a, b) { a = ScatterND(x, column, u)  b = ScatterElements(x, row, u) }"
    function = exported(parsed(text, column=[[-1], [0]], row=[0, -1], u=np.float32([7, 8])))
    assert_all_same(function(np.zeros(3, "f4")), np.float32([[8, 0, 7], [7, 0, 8]]))
    with pytest.raises(eltc.ShapeError, match="out of range"):
        function(np.zeros(0, "f4"))


EMPTY_AXES = {
    "Softmax(x)": lambda x: np.exp(x) / np.exp(x).sum(1, keepdims=True),
    "LogSoftmax(x)": lambda x: x - np.log(np.exp(x).sum(1, keepdims=True)),
    "ReduceMax(x, one)": lambda x: x.max(1, keepdims=True, initial=-np.inf),
    "ReduceMin<keepdims=0>(x)": lambda x: x.min(initial=np.inf),
    "ReduceLogSumExp(x, one)": lambda x: np.log(np.exp(x).sum(1, keepdims=True)),
}


@pytest.mark.exhaustive(target="vulkan")
def test_reductions_over_an_axis_that_may_be_empty(target):
    body = "  ".join(f"y{i} = {node}" for i, node in enumerate(EMPTY_AXES))
    model = parsed(f"g (float[n,m] x) => (y0, y1, y2, y3, y4) {{ {body} }}", **NUMBERS)
    function = exported(model, target)
    for shape in [(2, 0), (0, 3), (0, 0), (2, 3)]:
        x = np.arange(np.prod(shape), dtype="f4").reshape(shape) - 9
        for results in (function(x), eltc.onnx.load(model).reference(x)):
            for result, expected in zip(results, EMPTY_AXES.values(), strict=True):
                with np.errstate(divide="ignore"):
                    np.testing.assert_allclose(result, expected(x), rtol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("name", "dtype", "least"), [("int8", "i1", -128), ("bool", "?", 0), ("float16", "f2", -np.inf)]
)
def test_the_maximum_of_nothing_is_the_least_value(name, dtype, least):
    kernel = eltc.onnx.load(parsed(f"g ({name}[n,m] x) => (y) {{ y = ReduceMax(x, one) }}", **NUMBERS))
    assert_same(kernel.reference(np.zeros((2, 0), dtype)), np.full((2, 1), least, dtype))


def test_dynamic_quantization_of_nothing():
    model = parsed("g (float[n] x) => (uint8[n] y, float s, uint8 z) { y, s, z = DynamicQuantizeLinear(x) }")
    function, x = exported(model), np.float32([-1, 0.3, 2.5])
    assert_all_same(function(x), onnxruntime_of(model)(x))
    for each in (function, eltc.onnx.load(model).reference):
        assert_all_same(each(x[:0]), [np.uint8([]), np.float32(1), np.uint8(0)])


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(1, 0, 8), (0, 3, 8), (1, 2, 0, 4), (1, 0, 3, 4)])
def test_a_rotary_embedding_of_nothing(shape, interleaved):
    text = f"g (x, c) => (y) {{ y = RotaryEmbedding<num_heads=2, interleaved={interleaved}>(x, c, c) }}"
    x = np.zeros(shape, "f4")
    assert_same(eltc.onnx.load(parsed(text, 23)).reference(x, np.zeros((shape[0], shape[-2], 2), "f4")), x)


@pytest.mark.parametrize(
    ("body", "constants", "message"),
    [
        ("y, z = Split(x, k)", [1, 1], r"length 5 does not split into \[1, 1\]"),
        ("y, z = Split(x, k)", [4, 4], "does not split into"),
        ("y, z = Split(x, k)", [6, -1], "does not split into"),
        ("y, z = Split(x, k)", [1, 1, 3], "3 parts, but has 2 outputs"),
        ("y, z = Split(x)", [], "2 equal parts"),
        ("y = Squeeze(x, k)", [0], "axis 0 has length 5, and not 1"),
        ("y = Reshape(x, k)", [-2], "a negative length other than -1"),
        ("y = Tile(x, k)", [2, 2], "one for each of 1 axes"),
        ("y = Pad(x, k)", [-4, -2], "it crops 6 elements of 5"),
        ("y = Pad(x, k)", [1], "two widths for each axis"),
    ],
)
def test_lengths_that_do_not_fit_are_refused(body, constants, message):
    with pytest.raises(eltc.ShapeError, match=message):
        eltc.onnx.load(parsed(f"g (float[5] x) => (y) {{ {body} }}", 17, k=np.int64(constants)))


def test_an_export_checks_a_split_in_each_call():
    function = exported(parsed("g (float[n] x) => (y, z) { y, z = Split(x, k) }", k=[1, 1]))
    assert_all_same(function(np.float32([1, 2])), np.float32([[1], [2]]))
    with pytest.raises(eltc.ShapeError, match=r"does not split into \[1, 1\]"):
        function(np.zeros(5, "f4"))


@pytest.mark.exhaustive(target="vulkan")
def test_blocks_triangles_and_pools_with_dynamic_sizes(target):
    text = """g (float[n,8,h,w] x, int64 k, int64[n,h] classes) => (wide, rows, deep, upper, peak, hot) {
        wide = DepthToSpace<blocksize=2>(x)  rows = DepthToSpace<blocksize=2, mode="CRD">(x)
        deep = SpaceToDepth<blocksize=2>(x)  upper = Trilu(x, k)  peak = GlobalMaxPool(x)
        hot = OneHot<axis=1>(classes, depth, values)
    }"""
    model = parsed(text, depth=np.int64(3), values=np.float32([-1, 5]))
    function, random = exported(model, target), np.random.default_rng(0)
    for (n, h, w), k in [((1, 2, 4), 1), ((2, 6, 2), -2)]:
        inputs = random.standard_normal((n, 8, h, w), "f4"), np.array(k), random.integers(-5, 5, (n, h))
        assert_all_same(function(*inputs), onnxruntime_of(model)(*inputs))
    with pytest.raises(eltc.ShapeError, match="does not divide into blocks of 2 x 2"):
        function(np.zeros((1, 8, 3, 2), "f4"), np.array(0), np.zeros((1, 3), "i8"))


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_an_exported_pad_may_be_wider_than_the_array(mode):
    model = parsed(f'g (float[n] x) => (y) {{ y = Pad<mode="{mode}">(x, k) }}', k=[2, 7])
    function = exported(model)
    for n in (1, 2, 3, 9):
        x = np.arange(n, dtype="f4")
        assert_same(function(x), np.pad(x, (2, 7), mode))
    with pytest.raises(eltc.ShapeError, match="an empty axis"):
        function(np.zeros(0, "f4"))
