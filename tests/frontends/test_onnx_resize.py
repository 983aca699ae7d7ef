"""ONNX's Resize against onnxruntime, beyond the fixed shapes of ONNX's own cases."""

import numpy as np
import onnxruntime
import pytest

import eltc
from support.onnx_models import parsed

COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def by_scales(options, scales, opset=19):
    operands = "x, scales" if opset == 10 else 'x, "", scales'
    text = f"g (float[1,2,h,w] x) => (float[1,2,?,?] y) {{ y = Resize<{options}>({operands}) }}"
    return parsed(text, opset, scales=np.float32([1, 1, *scales]))


def assert_like_onnxruntime(function, model, shapes):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for shape in shapes:
        x = np.random.default_rng(0).random((1, 2, *shape), "f4")
        np.testing.assert_allclose(function(x), session.run(None, {"x": x})[0], atol=2e-5, strict=True)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_every_choice_of_coordinates(mode, coordinates):
    for scales in [(2, 0.5), (0.25, 1.75)]:
        model = by_scales(f'mode="{mode}", coordinate_transformation_mode="{coordinates}"', scales)
        assert_like_onnxruntime(eltc.onnx.load(model).reference, model, [(4, 10), (17, 3)])


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_opset_10(mode):
    model = by_scales(f'mode="{mode}"', (0.6, 2.5), 10)
    assert_like_onnxruntime(eltc.onnx.load(model).reference, model, [(7, 9)])


def test_a_scale_is_the_fraction_that_it_was_rounded_from():
    model = by_scales('mode="linear"', (0.7, 1 / 300))
    assert_like_onnxruntime(eltc.onnx.load(model).reference, model, [(10, 600)])


@pytest.mark.exhaustive(target="vulkan")
@pytest.mark.parametrize(
    "options",
    [
        'mode="nearest", coordinate_transformation_mode="asymmetric", nearest_mode="floor"',
        pytest.param('mode="linear", coordinate_transformation_mode="align_corners"', marks=pytest.mark.exhaustive),
        pytest.param('mode="cubic", antialias=1, exclude_outside=1', marks=pytest.mark.exhaustive),
    ],
)
def test_one_export_serves_every_size(options, target):
    model = by_scales(options, (2, 0.5))
    function = eltc.compile(eltc.onnx.load(model).export(), target=target)["g"]
    assert_like_onnxruntime(function, model, [(1, 2), (5, 9), (40, 70)])


@pytest.mark.exhaustive
def test_sizes_that_come_from_a_shape():
    text = """g (float[1,2,h,w] x) => (float[1,2,?,?] y) {
        old = Shape(x)  sizes = Add(old, more)  y = Resize<mode="linear">(x, "", "", sizes)
    }"""
    model = parsed(text, 19, more=[0, 0, 3, -1])
    assert_like_onnxruntime(eltc.compile(eltc.onnx.load(model).export())["g"], model, [(1, 2), (21, 40)])


@pytest.mark.parametrize(
    ("options", "scales", "error", "message"),
    [
        ('coordinate_transformation_mode="tf_crop_and_resize"', (2, 2), eltc.TraceError, "accepted: half_pixel"),
        ('mode="area"', (2, 2), eltc.TraceError, "accepted: nearest, linear, cubic"),
        ('nearest_mode="up"', (2, 2), eltc.TraceError, "accepted: round_prefer_floor"),
        ('mode="linear"', (2,), eltc.ShapeError, "one for each of 4 axes"),
        ('mode="linear"', (2, 0), eltc.ArgumentError, "a scale is 0.0"),
        ('mode="linear"', (2, np.nan), eltc.ArgumentError, "a scale is nan"),
    ],
)
def test_what_is_refused(options, scales, error, message):
    with pytest.raises(error, match=message):
        eltc.onnx.load(by_scales(options, scales))
