"""The examples, run as a user runs them."""

import re
import runpy
import sys

import cv2
import gguf
import ml_dtypes
import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save_file

import eltc
from eltc.runtime import vulkan
from support.arrays import assert_same
from support.paths import ROOT

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *arguments, status=0):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            runpy.run_path(EXAMPLES / f"{name}.py", run_name="__main__")
        output = "".join(capsys.readouterr())
        assert ending.value.code == status, output
        return output

    return run


@pytest.mark.exhaustive
def test_photo_to_tensor(run_example):
    output = run_example("photo_to_tensor")
    assert "uint8 (600, 512, 3)" in output and output.count("float32 (3, 224, 224)") == 2
    assert output.count("the same") == (6 if vulkan.available() else 4)
    if vulkan.available():
        assert ("software driver" in output) == (vulkan.device().abilities.kind == "software")


@pytest.mark.exhaustive
def test_one_export_has_the_bits_of_each_processor_for_every_size():
    random = np.random.default_rng(0)
    for kernel, processor in runpy.run_path(EXAMPLES / "photo_to_tensor.py")["processors"]().items():
        function = eltc.compile(kernel.export("uint8[h,w,3]"))[kernel.__name__]
        for size in [(1, 1), (3, 3), (256, 256), (1080, 1920), (1500, 300), *random.integers(20, 900, (10, 2))]:
            photo = random.integers(0, 256, (*size, 3), np.uint8)
            assert_same(function(photo), processor(photo, input_data_format="channels_last")["pixel_values"][0])


def test_the_demos_kernels_on_what_pillow_resizes():
    example = runpy.run_path(EXAMPLES / "photo_to_tensor.py")
    photo = np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8)
    middle = np.asarray(Image.fromarray(photo).resize((384, 256), Image.Resampling.BICUBIC))[16:240, 80:304]
    expected = ((middle * (1 / 255)).astype("f4") - np.float32(example["MEAN"])) / np.float32(example["STD"])
    assert_same(example["resnet"](photo), expected.transpose(2, 0, 1))


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "CMYK", "I;16", "I", "F"])
def test_a_photo_may_have_any_mode(mode, tmp_path):
    read_rgb = runpy.run_path(EXAMPLES / "photo_to_tensor.py")["read_rgb"]
    grey = Image.new("L", (5, 4), 255 if mode == "1" else 100)
    photo = Image.new(mode, grey.size, 100 << 8) if mode.startswith("I") else grey.convert(mode)
    photo.save(tmp_path / "photo.tiff")
    expected = np.dstack([np.asarray(grey)] * 3)
    np.testing.assert_array_equal(read_rgb(tmp_path / "photo.tiff"), expected, strict=True)


@pytest.mark.exhaustive
def test_quantize_weights(run_example, tmp_path):
    weights = np.random.default_rng(0).normal(size=(40, 3, 7, 7)).astype(ml_dtypes.bfloat16)
    weights[1] = 0
    tensors = {"weight": weights, "bias": np.ones(40, np.float32), "positions": np.ones((1, 9), np.int64)}
    save_file(tensors, tmp_path / "model.safetensors")
    output = run_example("quantize_weights", tmp_path / "model.safetensors")
    assert "1 weight tensors" in output
    assert output.count("same as NumPy") == 2
    int8_error, int4_error = map(float, re.findall(r"([\d.]+)%", output))
    assert 0 < int8_error < 1 < int4_error < 12


def test_quantize_on_disk(run_example, tmp_path):
    x = np.random.default_rng(0).normal(size=(700, 1000)).astype(np.float32)
    np.save(tmp_path / "x.npy", x)
    output = run_example("quantize_on_disk", tmp_path / "x.npy", tmp_path / "q.npy", "--chunk", "1")
    scales = np.abs(x).max(axis=1) / 127
    np.testing.assert_array_equal(np.load(tmp_path / "q.scales.npy"), scales, strict=True)
    codes = np.rint(x / scales[:, None]).astype(np.int8)
    np.testing.assert_array_equal(np.load(tmp_path / "q.npy"), codes, strict=True)
    assert "worst error: 0.500" in output


@pytest.mark.parametrize(
    ("name", "others"), [("photo_to_tensor", []), ("quantize_weights", []), ("quantize_on_disk", ["q.npy"])]
)
def test_a_file_of_another_kind_gets_a_message(name, others, run_example):
    assert "cannot read" in run_example(name, __file__, *others, status=2)


@pytest.mark.exhaustive
def test_weight_formats(run_example):
    assert run_example("weight_formats", 128).count("same as NumPy") == 6


@pytest.mark.exhaustive
def test_detector(run_example):
    output = run_example("detector")
    assert "same as NumPy" in output.splitlines()[0] and "DIFFERENT" not in output


@pytest.mark.exhaustive
def test_the_detectors_letterbox_is_within_one_code_of_opencvs():
    example = runpy.run_path(EXAMPLES / "detector.py")
    frame = np.random.default_rng(0).integers(0, 256, (90 * 3 // 2, 150), np.uint8)
    scaled = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), (64, 38))
    boxed = np.pad(scaled, ((13, 13), (0, 0), (0, 0)), constant_values=114)
    expected = np.stack([example["to_code"](boxed[..., channel], channel) for channel in range(3)])
    assert np.abs(example["letterbox"](frame, 64).astype(int) - expected).max() <= 1


@pytest.mark.exhaustive(target="vulkan")
@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "MXFP4"])
@pytest.mark.exhaustive(name=["Q4_0", "MXFP4"])
def test_gguf_formats_have_the_bytes_of_the_gguf_package(name, target):
    weights = np.random.default_rng(0).standard_normal((70, 32), np.float32)
    weights[0], weights[1], weights[2] = 0, np.arange(-16, 16) * 7.9375, np.arange(32) / 4 - 4  # zeros, and ties
    theirs = getattr(gguf.quants, name)
    with np.errstate(invalid="ignore"):
        packed = theirs.quantize_blocks(weights)
    own = runpy.run_path(EXAMPLES / "weight_formats.py")["FORMATS"][name]
    for encode, decode in (own, map(eltc.jit, (theirs.quantize_blocks, theirs.dequantize_blocks))):
        assert_same(encode(weights, target=target), packed)
        assert_same(decode(packed, target=target), theirs.dequantize_blocks(packed))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
@pytest.mark.parametrize("name", ["Q8_0", "Q4_0", "MXFP4"])
@pytest.mark.exhaustive(name=["Q4_0", "MXFP4"])
def test_gguf_formats_from_weights_as_models_store_them(name, dtype):
    weights = (np.random.default_rng(0).standard_normal((70, 32)) / 50).astype(dtype)
    encode, _ = runpy.run_path(EXAMPLES / "weight_formats.py")["FORMATS"][name]
    assert_same(encode(weights), gguf.quantize(weights, gguf.GGMLQuantizationType[name]))


@pytest.mark.exhaustive
def test_the_gguf_package_decodes_q4_k(target):
    random, theirs = np.random.default_rng(0), gguf.quants.Q4_K.dequantize_blocks
    groups = random.standard_normal((40, 8, 32)) * random.uniform(0.01, 1, (40, 8, 1))
    groups[0], groups[1], groups[2] = 0, abs(groups[1]) + 1, -abs(groups[2]) - 1
    weights = groups.reshape(40, 256).astype(ml_dtypes.bfloat16)
    encode, decode = runpy.run_path(EXAMPLES / "weight_formats.py")["FORMATS"]["Q4_K"]
    packed = encode(weights, target=target)
    assert_same(packed, encode.__wrapped__(weights))
    # Half a step of the 15 that span a group and zero, and the rounding of its 6-bit scale and offset.
    span = groups.max(2, initial=0) - groups.min(2, initial=0)
    error = abs(theirs(packed) - weights.astype(np.float32)).reshape(groups.shape).max(2)
    assert np.all(error <= (span + 2.5 * span.max(1, keepdims=True) / 63) / 30)
    packed[:, 4:] = random.integers(0, 256, (40, 140))
    assert_same(decode(packed, target=target), theirs(packed))
