"""`eltc.resize` against Pillow, OpenCV and PyTorch."""

import itertools
import re

import cv2
import ml_dtypes
import numpy as np
import pytest
from PIL import Image

import eltc
from support.arrays import assert_same
from support.effort import EXHAUSTIVE

METHODS = ["nearest", "bilinear", "bicubic"]


def photo(*shape):
    """Noise, with black and white in it, past which a cubic overshoots."""
    return np.random.default_rng(0).integers(-100, 356, shape).clip(0, 255).astype("u1")


def sizes(count, longest=70):
    """Pairs of an old and a new size: whole ratios, tall images, single pixels, and random ones."""
    chosen = [((36, 48), (12, 16)), ((12, 16), (24, 8)), ((90, 20), (14, 17)), ((1, 1), (3, 2)), ((9, 7), (9, 1))]
    return chosen + [
        (tuple(a), tuple(b)) for a, b in np.random.default_rng(1).integers(1, longest, (count, 2, 2)).tolist()
    ]


def by_pillow(image, size, method):
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling[method.upper()]))


def by_opencv(image, size, method):
    flag = {"nearest": cv2.INTER_NEAREST, "bilinear": cv2.INTER_LINEAR, "bicubic": cv2.INTER_CUBIC}[method]
    return cv2.resize(image, size[::-1], interpolation=flag)


def by_pytorch(batch, size, method, antialias):
    torch = pytest.importorskip("torch")
    options = {"mode": method, "align_corners": False, "antialias": antialias}
    if method == "nearest":
        options = {"mode": "nearest-exact" if antialias else "nearest"}
    return torch.nn.functional.interpolate(torch.from_numpy(batch), size, **options).numpy()


def assert_within_one_code(actual, expected, method):
    assert actual.dtype == expected.dtype and actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).max() <= (method != "nearest")


@pytest.mark.parametrize("method", METHODS)
def test_the_reference_has_pillows_bytes(method):
    for old, new in sizes(40, 200):
        assert_same(eltc.resize.reference(photo(*old, 3), new, method=method), by_pillow(photo(*old, 3), new, method))


@pytest.mark.parametrize("method", METHODS)
def test_the_reference_is_within_one_code_of_opencv(method):
    for old, new in sizes(40, 200):
        result = eltc.resize.reference(photo(*old, 3), new, method=method, antialias=False)
        assert_within_one_code(result, by_opencv(photo(*old, 3), new, method), method)


@pytest.mark.exhaustive
@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_reference_follows_pytorch(dtype, method, antialias):
    tolerance = {"f4": 1e-5, "f8": 1e-13}[dtype]
    for old, new in sizes(40):
        new = new[0], max(new[1], 2)  # with one column, PyTorch 2.13's antialiasing repeats the first row
        x = np.random.default_rng(0).random((2, 3, *old), dtype)
        result = eltc.resize.reference(x, new, axes=(2, 3), method=method, antialias=antialias)
        if method == "nearest":  # for which PyTorch breaks a float64's ties in two ways, by the size
            assert_same(result.astype("f4"), by_pytorch(x.astype("f4"), new, method, antialias))
        else:
            np.testing.assert_allclose(result, by_pytorch(x, new, method, antialias), 0, tolerance, strict=True)


@pytest.mark.exhaustive(target="vulkan", method=["nearest", "bicubic"])
@pytest.mark.parametrize("method", METHODS)
def test_a_call_has_pillows_bytes(method, target):
    for old, new in [((70, 101), (24, 19)), ((90, 20), (14, 47)), *sizes(4) * EXHAUSTIVE]:
        result = eltc.resize(photo(*old, 3), new, method=method, target=target)
        assert_same(result, by_pillow(photo(*old, 3), new, method))


@pytest.mark.exhaustive(target="vulkan")
@pytest.mark.exhaustive(method="nearest")
@pytest.mark.parametrize("method", ["nearest", "bicubic"])
def test_one_export_has_pillows_bytes_for_every_size(method, target):
    """The second argument is there for its shape."""
    kernel = eltc.jit(lambda x, like: eltc.resize(x, like.shape, method=method))
    function = eltc.compile(kernel.export("uint8[h,w,3]", "uint8[m,n]", name="f"), target=target)["f"]
    for old, new in sizes(60, 200):
        assert_same(function(photo(*old, 3), np.zeros(new, "u1")), by_pillow(photo(*old, 3), new, method))
    assert function(photo(4, 5, 3), np.zeros((0, 2), "u1")).shape == (0, 2, 3)
    with pytest.raises(eltc.ShapeError, match="axis 1 is empty"):
        function(photo(4, 0, 3), np.zeros((2, 2), "u1"))


@pytest.mark.exhaustive
@pytest.mark.parametrize("method", METHODS)
def test_without_antialiasing_a_call_and_an_export_agree(method, target):
    kernel = eltc.jit(lambda x: eltc.resize(x, (12, 16), method=method, antialias=False))
    function = eltc.compile(kernel.export("uint8[h,w,3]", name="f"), target=target)["f"]
    for old in [(36, 48), (24, 32), (50, 7), (12, 16)]:
        result = kernel(photo(*old, 3), target=target)
        assert_within_one_code(result, by_opencv(photo(*old, 3), (12, 16), method), method)
        assert_same(function(photo(*old, 3)), result)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("method", "antialias"), [("nearest", False), ("bilinear", True), ("bicubic", False)])
def test_an_export_of_floats_follows_pytorch(method, antialias, target):
    kernel = eltc.jit(lambda x: eltc.resize(x, (19, 21), axes=(-2, -1), method=method, antialias=antialias))
    function = eltc.compile(kernel.export("float32[n,3,h,w]", name="f"), target=target)["f"]
    for old, _ in sizes(10):
        x = np.random.default_rng(0).random((2, 3, *old), "f4")
        np.testing.assert_allclose(function(x), by_pytorch(x, (19, 21), method, antialias), 0, 1e-5, strict=True)
        assert_same(function(x), kernel.reference(x))


@pytest.mark.exhaustive(target="vulkan")
def test_it_fuses_with_a_crop_a_letterbox_and_quantizing(target):
    def after(x):
        boxed = np.pad(x[2:-1, 3:], ((5, 4), (0, 0), (0, 0)), constant_values=114)
        return np.clip(np.rint((boxed / np.float32(255) - 0.45) * 50), -128, 127).astype("i1").transpose(2, 0, 1)

    image = photo(80, 130, 3)
    result = eltc.jit(lambda x: after(eltc.resize(x[::-1, 10:], (30, 40))))(image, target=target)
    assert_same(result, after(by_pillow(image[::-1, 10:], (30, 40), "bilinear")))


@pytest.mark.exhaustive
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_any_layout(order):
    image = photo(40, 50, 3)
    moved = np.ascontiguousarray(image.transpose(order))
    axes = order.index(0), order.index(1)
    expected = by_pillow(image, (17, 23), "bilinear")
    assert_same(eltc.resize(moved.transpose(np.argsort(order)), (17, 23)), expected)
    if axes[0] < axes[1]:
        assert_same(eltc.resize(moved, (23, 17), axes=axes[::-1]), expected.transpose(order))


@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", "f2", ml_dtypes.bfloat16])
def test_other_types_are_computed_in_float32_and_rounded_once(dtype):
    is_float = np.dtype(dtype).kind in "fV"
    low, high = (-2, 2) if is_float else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.where(photo(9, 11) > 128, high, low).astype(dtype)
    wide = np.asarray(Image.fromarray(x.astype("f4")).resize((25, 20), Image.Resampling.BICUBIC))
    result = eltc.resize.reference(x, (20, 25), method="bicubic")
    assert result.dtype == dtype
    expected = wide if is_float else wide.clip(low, high)
    np.testing.assert_allclose(result.astype("f4"), expected, 0, 2**-7 if is_float else 0.65)


def test_one_axis_and_three():
    assert_same(eltc.resize(np.float32([0, 4]), 4, axes=0), np.float32([0, 1, 3, 4]))
    volume = np.arange(8, dtype="f4").reshape(2, 2, 2)
    assert_same(eltc.resize.reference(volume, (1, 1, 1), axes=(0, 1, 2)), np.float32([[[3.5]]]))


def test_nearest_takes_any_type():
    for mask in (np.array([[True, False]]), np.int64([[2**60 + 1, -1]])):
        assert_same(eltc.resize.reference(mask, (2, 4), method="nearest"), mask.repeat(2, 0).repeat(2, 1))


def test_a_nan_reaches_only_the_results_that_weigh_it():
    x = np.ones(30, "f4")
    x[15] = np.nan
    assert np.flatnonzero(np.isnan(eltc.resize(x, 7, axes=0))).tolist() == [3, 4]


def test_a_call_needs_no_float64_on_a_gpu(vulkan):
    code = eltc.resize.mlir(photo(40, 50, 3), (7, 9), target=vulkan)
    assert re.search(r"\bi32\b", code) and not re.search(r"[ x]f64\b", code)


@pytest.mark.parametrize(
    ("x", "size", "options", "error", "message"),
    [
        (photo(4, 4), (2, 2), {"method": "area"}, eltc.ArgumentError, "accepted: 'nearest', 'bilinear', 'bicubic'"),
        (photo(4, 4), 2, {}, eltc.ShapeError, r"a length for each of the axes \(0, 1\)"),
        (photo(4, 4), (2, -1), {}, eltc.ShapeError, "a length for each"),
        (photo(4, 4), (2, 0.5), {}, eltc.ShapeError, "a length is 0.5"),
        (photo(4, 4), (2, 2), {"axes": (0, -2)}, eltc.ArgumentError, "duplicate"),
        (photo(4), (2, 2), {}, eltc.ArgumentError, "axis 1 is out of bounds"),
        (photo(0, 4), (2, 2), {}, eltc.ShapeError, "axis 0 is empty"),
        (np.zeros((4, 4), "i4"), (2, 2), {}, eltc.DTypeError, "x is int32; accepted for bilinear: uint8"),
        (np.broadcast_to(np.float32(0), (2**23, 1)), (2, 1), {}, eltc.ShapeError, "the limit is 4194304"),
        (photo(4, 4), (2, 2**40), {}, eltc.ShapeError, "too long"),
        (photo(4, 4), (2, 2**40), {"method": "nearest"}, eltc.ShapeError, "too long"),
    ],
)
def test_what_is_refused(x, size, options, error, message):
    with pytest.raises(error, match=message):
        eltc.resize(x, size, **options)


@pytest.mark.parametrize("options", [{}, {"antialias": False}, {"method": "nearest"}])
def test_the_result_is_in_c_order_though_it_is_computed_transposed(options):
    assert "C order" in str(eltc.resize.explain(photo(90, 40, 3), (17, 19), **options))
