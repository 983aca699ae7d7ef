"""The modules in tests/data, which use every part of their formats, and a call of each function."""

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


# What format 2 adds: scratch, several dispatches, and the ops that no public name stands for.
@eltc.jit
def normalize(x):
    h = x - x.mean(0)
    return (*eltc.dynamic_quantize(h / x.shape[-1], axis=1, block_size=4), h.argmax(-1))


@eltc.jit
def rearrange(x, codes):
    y = np.concatenate([x[:, ::-1], np.broadcast_to(_GAINS[codes[:1]], x.shape)], 1) + np.arange(2 * x.shape[1])
    y[:, 0] = 7
    return y.reshape(-1).view("u1")


@eltc.jit
def ufuncs(x, n):
    fraction, exponent = np.frexp(np.fmax(np.fabs(x), np.fmin(np.heaviside(x, x), np.spacing(x))))
    return np.ldexp(np.nextafter(fraction, x), exponent), np.gcd(n, 12) + np.lcm(n, 3) + np.bitwise_count(n)


FORMAT_2_EXPORTS = [
    *EXPORTS,
    normalize.export("float32[n,10]"),
    rearrange.export("float32[n,m]", "uint8[4]"),
    ufuncs.export("float32[n]", "uint8[n]"),
]
FORMAT_2_CALLS = CALLS | {
    "normalize": (normalize, (_bytes(37, 10).astype("f4"),)),
    "rearrange": (rearrange, (_bytes(3, 21).astype("f4"), _bytes(4) % 3)),
    "ufuncs": (ufuncs, (_bytes(70).astype("f4") - 99, _bytes(70))),
}
