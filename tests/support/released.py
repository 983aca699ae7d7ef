"""The module in tests/data/format1, which uses every part of the manifest, and a call of each function."""

import numpy as np

import eltc
from eltc import Quant

_rng = np.random.default_rng(0)
_GAINS = np.array([0.5, 1, 2], "f4")


@eltc.jit
def preprocess(image, mean, std):
    x = (image[..., ::-1].astype("float32") / 255 - mean) / std * _GAINS
    return eltc.relayout(eltc.quantize(x, 0.0187, -14, "int8"), "HWC", "CHW")


@eltc.jit
def weights(packed, scale):
    return eltc.dequantize(eltc.unpack(packed, "int4"), scale, 0, "float16", axis=1, block_size=32)


@eltc.jit
def numbers(x, offset, scale):
    return x + offset, eltc.dequantize(x, scale) < np.inf, x < offset * 100


residual = eltc.quantized(
    eltc.add, [Quant(0.02, 120, "uint8"), Quant(0.03, 131, "uint8")], Quant(0.045, 127, "uint8"), eltc.relu
)


def _bytes(*shape):
    return _rng.integers(0, 256, shape, "u1")


EXPORTS = [
    preprocess.export("uint8[h,w,3]", "float32[3]", "float32[3]", name="pre"),
    eltc.add.export("float32[...,3]", "float32[3]", name="bias"),
    residual.export("uint8[n]", "uint8[n]", name="net/add.0"),
    weights.export("uint8[rows,k]", "float16[rows,blocks]"),
    numbers.export("int8[n]", "int", "float"),
    eltc.add_n.export(*["int32[2,5]"] * 40, name="größe"),
]
CALLS = {
    "pre": (preprocess, (_bytes(9, 31, 3), _GAINS / 4, _GAINS)),
    "bias": (eltc.add, (_bytes(2, 7, 3).astype("f4"), _GAINS)),
    "net/add.0": (residual, (_bytes(1001), _bytes(1001))),
    "weights": (weights, (_bytes(3, 40), _bytes(3, 3).astype("f2"))),
    "numbers": (numbers, (_bytes(50).view("i1"), -3, 0.5)),
    "größe": (eltc.add_n, _bytes(40, 2, 5).astype("i4")),
}
