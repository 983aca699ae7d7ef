"""The fixed-point form of 8-bit kernels: used only where it gives the same codes."""

import numpy as np
import pytest

import eltc
from eltc import Quant as Q
from eltc.api.building import lowered
from eltc.api.specialize import Specialization
from eltc.backends import targets
from support.arrays import assert_same, check, every_value


def all_pairs(code):
    return [grid.ravel() for grid in np.meshgrid(every_value(code), every_value(code))]


def add(scales, zeros=(120, 131, 127), code="uint8", op=eltc.add, activation=None):
    a, b, out = (Q(scale, zero, code) for scale, zero in zip(scales, zeros))
    return eltc.quantized(op, [a, b], out, activation)


def is_fixed_point(kernel, *args):
    """On a target without byte permutes, where one operand gets a formula too, and not a table."""
    return "fixed point" in kernel.explain(*args, target=None if isinstance(args[0], eltc.DeviceArray) else "x86-64-v3")


@pytest.mark.parametrize(
    ("code", "op", "activation"),
    [("uint8", eltc.add, None), ("int8", eltc.subtract, eltc.relu), ("uint8", eltc.multiply, None)],
)
@pytest.mark.exhaustive(target="vulkan", activation=None)
@pytest.mark.exhaustive(target="cpu", op=[eltc.subtract, eltc.multiply])
def test_calibrated_scales_fit_and_keep_every_code(code, op, activation, target, compilations):
    rng, pairs, fitted, counts = np.random.default_rng(0), all_pairs(code), 0, set()
    for _ in range(20):
        a, b = rng.uniform(0.005, 0.1, 2).tolist()
        kernel = add((a, b, (a + b) * rng.uniform(0.3, 1.2)), rng.integers(0, 100, 3).tolist(), code, op, activation)
        check(kernel, *pairs, target=target)
        fitted += is_fixed_point(kernel, *pairs)
        counts.add(len(compilations))
    assert fitted == 20 and len(counts) == 1


@pytest.mark.parametrize(
    "kernel",
    [add((0.1, 0.1, 0.2)), add((1.0, 1.0, 2**-21)), add((0.02, 0.03, 0.045), activation=eltc.hardswish)],
    ids=["ties", "a step", "a curve"],
)
def test_what_no_formula_gives_stays_in_floats(kernel):
    assert not is_fixed_point(kernel, *all_pairs("uint8"))
    check(kernel, *all_pairs("uint8"))


def test_other_numbers_do_not_use_an_earlier_fit(target):
    requantize = eltc.jit(lambda q, scale: eltc.quantize(eltc.dequantize(q, scale, 3), 0.0713, -5))
    q, _ = all_pairs("uint8")
    assert is_fixed_point(requantize, q, 0.0317)
    for scale in (0.0317, 0.05, 0.0317):
        check(requantize, q, scale, target=target)
    with pytest.raises(eltc.ArgumentError, match="positive"):
        requantize(q[::-1], -1.0, target=target)


def test_an_export_is_fitted_when_it_is_built(target):
    kernel, (a, b) = add((0.0213, 0.0307, 0.0441)), all_pairs("uint8")
    export = kernel.export("uint8[n]", "uint8[n]", name="f")
    assert "f32" not in lowered([export], targets.resolve("x86-64-v3")[0]).mlir()
    assert_same(eltc.compile(export, target=target)["f"](a, b), kernel.reference(a, b))


@eltc.jit
def normalize(image, mean, std):
    x = (image[..., ::-1].astype("float32") / 255 - mean) / std
    return eltc.relayout(eltc.quantize(x, 0.0187, -14), "HWC", "CHW")


@pytest.mark.exhaustive(target="vulkan")
def test_a_formula_for_each_channel_and_parameters_that_change_in_place(target):
    image = np.random.default_rng(0).integers(0, 256, (211, 223, 3), "u1")
    mean, std = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
    assert is_fixed_point(normalize, image, mean, std)
    assert check(normalize, image, mean, std, target=target).flags.c_contiguous
    mean[1] = 0.3
    check(normalize, image, mean, std, target=target)
    frozen = eltc.jit(lambda image: normalize(image, mean, std)).export("uint8[h,w,3]", name="f")
    assert_same(eltc.compile(frozen, target=target)["f"](image), normalize.reference(image, mean, std))


def test_on_device_arrays(vulkan):
    kernel, pairs = add((0.0213, 0.0307, 0.0441)), all_pairs("uint8")
    resident = [*map(eltc.to_device, pairs)]
    assert is_fixed_point(kernel, *resident)
    assert_same(np.asarray(kernel(*resident)), kernel.reference(*pairs))


def test_every_set_of_scales_runs_what_explain_says(monkeypatch):
    kernel = eltc.jit(lambda a, b, s: eltc.quantize(eltc.dequantize(a, s, 120) + eltc.dequantize(b, 0.03, 9), 0.05, 7))
    pairs, ran, prepare = all_pairs("uint8"), [], Specialization.prepare
    monkeypatch.setattr(Specialization, "prepare", lambda s: ran.append(s.function.request.arithmetic) or prepare(s))
    for scale in (0.0213, 0.0171, 0.0399):
        assert "fixed point" in kernel.explain(*pairs, scale)
        assert_same(kernel(*pairs, scale), kernel.reference(*pairs, scale))
    assert len(ran) == 3 and all(ran)
