"""Values that other libraries, and IREE itself, have got wrong. The expectations are written out."""

import itertools

import numpy as np
import pytest

import eltc
from eltc import Quant as Q
from support.arrays import assert_same
from support.effort import EXHAUSTIVE
from support.walk import walk

NAN, INF = np.nan, np.inf


def array(dtype):
    return lambda *values: np.array(values, dtype)


f16, f32, f64, i8, i16, i32, i64, u8 = map(array, ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1"])
X, Z = f32(1 + 2**-12), f32(-(1 + 2**-11))
SMALLEST = -(2**31)

# name: (function, arguments, right value)
ROWS = {
    "reflected": (lambda x: 1 - x, [f32(0, 1, 5)], f32(1, 0, -4)),
    "weak float": (lambda x: x * 2.0, [f32(1.5)], f32(3)),
    "wide clip": (lambda x: eltc.clip(x, -1000, 1000), [i8(-128, 5, 127)], i8(-128, 5, 127)),
    "float64 stays": (lambda x: x * 3, [f64(1 + 2**-40)], f64(3.0000000000027285)),
    "unsigned maximum": (lambda x: eltc.maximum(x, 100), [u8(200, 1)], u8(200, 100)),
    "int64 stays": (lambda x: x + 1, [i64(2**53)], i64(9007199254740993)),
    "wraps when fused": (lambda x: (x + x).astype("int16"), [u8(128)], i16(0)),
    "floor": (eltc.floor_divide, [i32(-7, 7, -7), i32(2, -2, -2)], i32(-4, -4, 3)),
    "trunc": (eltc.trunc_divide, [i32(-7, 7, -7), i32(2, -2, -2)], i32(-3, -3, 3)),
    "Euclidean": (eltc.euclidean_divide, [i32(-7, 7, -7), i32(2, -2, -2)], i32(-4, -3, 4)),
    "trapping quotients": (eltc.floor_divide, [i32(5, SMALLEST), i32(0, -1)], i32(0, SMALLEST)),
    "trapping remainders": (eltc.remainder, [i64(5, -(2**63)), i64(0, -1)], i64(0, 0)),
    "remainder": (eltc.mod, [i32(-135, 135), i32(360, -360)], i32(225, -225)),
    "fmod": (eltc.fmod, [i32(-135, 135), i32(360, -360)], i32(-135, 135)),
    "large remainder": (lambda x: x % 3, [f32(1e10)], f32(1)),
    "long left shift": (eltc.left_shift, [i32(1), i32(32)], i32(0)),
    "long right shift": (eltc.right_shift, [i32(-8), i32(33)], i32(-1)),
    "integer power": (eltc.power, [i64(3), i64(39)], i64(4052555153018976267)),
    "negative power": (eltc.power, [i32(2, 1, -1, -1, 0), i32(-1, -3, -3, -2, -1)], i32(0, 1, -1, 1, 0)),
    "negative base": (eltc.power, [f32(-2, 0, 1.5, -2), f32(3, 3, 3, 0.5)], f32(-8, 0, 3.375, NAN)),
    "NaN minimum": (eltc.minimum, [f32(NAN, 1, 20), f32(10)], f32(NAN, 1, 10)),
    "NaN bound": (lambda x, low: eltc.clamp(x, low, 6), [f32(1), f32(NAN)], f32(NAN)),
    "minus zero": (lambda c, x: eltc.where(c, x, 1), [np.array([True]), f32(-0.0)], f32(-0.0)),
    "no hidden fma": (lambda x, z: x * x + z, [X, Z], f32(0)),
    "multiply_add": (lambda x, z: eltc.multiply_add(x, x, z), [X, Z], f32(0)),
    "fma": (lambda x, z: eltc.fma(x, x, z), [X, Z], f32(2**-24)),
    "float16 rounds": (lambda x: (x + 1) + 1, [f16(2048)], f16(2048)),
    "bfloat16 rounds": (lambda x: ((x.astype("bfloat16") + 1) + 1).astype("f4"), [f32(256)], f32(256)),
    "one rounding to float16": (lambda x: x.astype("f2"), [f64(1 + 2**-11 + 2**-40)], f16(1 + 2**-10)),
    "no algebra": (lambda x: (x + 1e8) - 1e8, [f32(1)], f32(0)),
    "x - x": (lambda x: x - x, [f32(INF)], f32(NAN)),
    "x * 0": (lambda x: x * 0, [f32(INF, -1)], f32(NAN, -0.0)),
    "x + 0": (lambda x: x + 0, [f32(-0.0)], f32(0.0)),
    "through float16": (lambda x: x.astype("f2").astype("f4"), [f32(2049)], f32(2048)),
    "saturating cast": (lambda x: x.astype("int8"), [f32(200, 1e10, -1e10, NAN)], i8(127, 127, -128, 0)),
    "halves": (lambda x: eltc.quantize(x, 1.0, 1), [f32(0.5, 1.5, 2.5, -0.5)], i8(1, 3, 3, 1)),
    "int32 codes": (lambda x: eltc.quantize(x, 1.0, 0, "int32"), [f32(3e9)], i32(2147483647)),
    "true division": (lambda x: eltc.quantize(x, 0.3), [f32(2.25)], i8(7)),
    "reciprocal": (lambda x: eltc.quantize(x, 0.3, reciprocal=True), [f32(2.25)], i8(8)),
    "far values": (
        lambda x: eltc.quantize(x, 1.0, 133, "uint8"),
        [f32(INF, -INF, 2**32, NAN)],
        u8(255, 0, 255, 133),
    ),
    "tiny scale": (
        eltc.quantized(eltc.add, [Q(1.0), Q(1.0)], Q(2**-21)),
        [i8(0, 1, -1), i8(0)],
        i8(0, 127, -128),
    ),
    "relu and a zero point": (
        eltc.quantized(eltc.add, [Q(1.0), Q(1.0)], Q(1.0, 10), activation=eltc.relu),
        [i8(-100, 0, 3), i8(0)],
        i8(10, 10, 13),
    ),
    "softplus": (eltc.softplus, [f32(100)], f32(100)),
    "integer mean": (eltc.mean_n, [i32(2**31 - 1, -3), i32(2**31 - 1, 0)], i32(2**31 - 1, -1)),
    "a constant in another layout": (
        lambda x: eltc.relayout(eltc.relayout(x, "NCHW", "NHWC") * f32(10, 100), "NHWC", "NCHW"),
        [f32(*range(8)).reshape(1, 2, 2, 2)],
        f32(0, 10, 20, 30, 400, 500, 600, 700).reshape(1, 2, 2, 2),
    ),
}


def _export(number, function, arguments):
    return eltc.jit(function).export(*(f"{x.dtype}{list(x.shape)}" for x in arguments), name=f"row{number}")


@pytest.mark.parametrize("name", ROWS)
def test_the_reference(name):
    function, arguments, right = ROWS[name]
    assert_same(eltc.jit(function).reference(*arguments), right)


@pytest.mark.exhaustive(target="vulkan")
def test_just_in_time(target):
    """As one kernel, since a compilation for each row would take a minute."""

    def rows(*arrays):
        remaining = iter(arrays)
        return tuple(function(*itertools.islice(remaining, len(arguments))) for function, arguments, _ in ROWS.values())

    results = eltc.jit(rows)(*(x for _, arguments, _ in ROWS.values() for x in arguments), target=target)
    assert_same(results, tuple(right for _, _, right in ROWS.values()))


@pytest.mark.exhaustive
def test_ahead_of_time(target):
    rows = list(ROWS.values())
    module = eltc.compile(
        *(_export(i, function, arguments) for i, (function, arguments, _) in enumerate(rows)), target=target
    )
    results = tuple(module[f"row{i}"](*arguments) for i, (_, arguments, _) in enumerate(rows))
    assert_same(results, tuple(right for _, _, right in rows))


def test_empty_where(target):
    assert eltc.where(np.zeros((0, 1), bool), np.zeros((1, 3)), np.zeros(()), target=target).shape == (0, 3)


@pytest.mark.exhaustive(target="vulkan")
def test_every_pair_of_shapes_of_ones_and_threes(target):
    """The plans are followed in Python, and a sample is compiled."""
    shapes = [shape for rank in range(6) for shape in itertools.product((1, 3), repeat=rank)]
    pairs = [
        tuple((np.arange(np.prod(s), dtype="i4") * k).reshape(s) for s, k in zip(pair, (1, 1000)))
        for pair in itertools.product(shapes, shapes)
    ]
    for a, b in pairs[:: 1 if EXHAUSTIVE and target == "cpu" else 11]:
        assert_same(sum(walk(eltc.add, a, b, target=target)), a + b)
    for a, b in pairs[5::1000]:
        assert_same(eltc.add(a, b, target=target), a + b)


def test_quantized_add_on_all_pairs(target):
    a, b = np.meshgrid(np.arange(256, dtype="u1"), np.arange(256, dtype="u1"))
    real = [(x.astype("f4") - 128) * np.float32(0.1) for x in (a, b)]
    right = np.clip(np.rint((real[0] + real[1]) / np.float32(0.2)) + 128, 0, 255).astype("u1")
    folded = np.clip(np.rint((a.astype("f4") + b - 256) / 2) + 128, 0, 255)
    assert (folded != right).sum() > 1000
    add = eltc.quantized(eltc.add, [Q(0.1, 128, "uint8")] * 2, Q(0.2, 128, "uint8"))
    assert_same(add(a, b, target=target), right)


@pytest.mark.parametrize("length", [4, 100_000])
def test_out_overlaps_an_input(length, target):
    y = np.arange(length)
    eltc.add(y[:-1], 10, out=y[1:], target=target)
    assert y.tolist() == [0, *range(10, length + 9)]
