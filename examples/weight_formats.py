"""Weight formats in plain NumPy, each one kernel to encode and one to decode.

GGUF's Q8_0, Q4_0 and MXFP4 have the bytes of the gguf package. It only decodes Q4_K, and gets the same values.
NF4 has the levels of QLoRA (Dettmers and others, 2023). The weights may be float32, float16 or bfloat16.
The functions also run without the decorator, which is what the times are compared with.

    python examples/weight_formats.py [ROWS]
"""

from __future__ import annotations

import argparse
import sys
import timeit
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

import eltc

BELOW_HALF = np.nextafter(np.float32(0.5), 0)  # adding this and truncating rounds halves away from zero
# Twice the magnitudes of a 4-bit float.
FP4 = np.float32([0, 1, 2, 3, 4, 6, 8, 12])
FP4_SIGNED = np.concatenate([FP4, 0 - FP4])
# fmt: off
NF4 = np.float32([
    -1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.09105004, 0,
    0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
])
# fmt: on
TILE = 128


def midpoints(levels: np.ndarray) -> np.ndarray:
    return (levels[:-1] + levels[1:]) / 2


def inverse(scale: Any) -> Any:
    return (scale != 0) / np.where(scale == 0, 1, scale)


def in_blocks(weights: Any, *shape: int) -> Any:
    """The weights in float32, in which the formats compute whatever a model stores."""
    return weights.astype(np.float32).reshape(-1, *shape)


def as_bytes(scale: Any) -> Any:
    return scale.astype(np.float16).view(np.uint8)


def scale_of(blocks: Any) -> Any:
    return blocks[:, :2].view(np.float16).astype(np.float32)


def two_per_byte(codes: Any) -> Any:
    """GGUF puts the first half of a block in the low bits."""
    low, high = np.hsplit(codes, 2)
    return low | high << 4


def one_per_byte(packed: Any) -> Any:
    return np.concatenate([packed & 15, packed >> 4], axis=1)


@eltc.jit
def to_q8_0(weights: Any) -> Any:
    blocks = in_blocks(weights, 32)
    scale = abs(blocks).max(axis=1, keepdims=True) / 127
    ratios = blocks * inverse(scale)
    codes = (ratios + np.copysign(BELOW_HALF, ratios)).astype(np.int8)
    return np.concatenate([as_bytes(scale), codes.view(np.uint8)], axis=1)


@eltc.jit
def from_q8_0(blocks: Any) -> Any:
    return blocks[:, 2:].view(np.int8) * scale_of(blocks)


@eltc.jit
def to_q4_0(weights: Any) -> Any:
    blocks = in_blocks(weights, 32)
    scale = np.take_along_axis(blocks, abs(blocks).argmax(axis=1, keepdims=True), axis=1) / -8
    codes = np.minimum(blocks * inverse(scale) + 8.5, 15).astype(np.uint8)
    return np.concatenate([as_bytes(scale), two_per_byte(codes)], axis=1)


@eltc.jit
def from_q4_0(blocks: Any) -> Any:
    return (one_per_byte(blocks[:, 2:]).astype(np.float32) - 8) * scale_of(blocks)


def in_six_bits(values: Any) -> tuple[Any, Any]:
    """A float16 unit for each row, and the values in that unit, rounded up so that they still span their weights."""
    unit = (values.max(axis=1, keepdims=True) / 63).astype(np.float16).astype(np.float32)
    return unit, np.minimum(np.ceil(values * inverse(unit)), 63).astype(np.uint8)


@eltc.jit
def to_q4_k(weights: Any) -> Any:
    """Eight groups of 32, each with a 6-bit scale and offset that span it. It does not search for closer ones."""
    groups = in_blocks(weights, 8, 32)
    offset_unit, offsets = in_six_bits(abs(np.minimum(groups.min(axis=2), 0)))
    offset = offset_unit * offsets
    scale_unit, scales = in_six_bits(abs(groups.max(axis=2) + offset) / 15)
    ratios = (groups + offset[..., None]) * inverse(scale_unit * scales)[..., None]
    codes = np.clip(np.rint(ratios), 0, 15).astype(np.uint8)
    # The last four scales and offsets share four bytes, and keep their top bits above those of the first four.
    first = [each[:, :4] | each[:, 4:] >> 4 << 6 for each in (scales, offsets)]
    last = scales[:, 4:] & 15 | offsets[:, 4:] << 4
    packed = (codes[:, ::2] | codes[:, 1::2] << 4).reshape(-1, 128)
    return np.concatenate([as_bytes(scale_unit), as_bytes(offset_unit), *first, last, packed], axis=1)


@eltc.jit
def from_q4_k(blocks: Any) -> Any:
    last, packed = blocks[:, 12:16], blocks[:, 16:].reshape(-1, 4, 32)
    scale, offset = (
        scale_of(unit) * np.concatenate([first & 63, low | first >> 6 << 4], axis=1)
        for unit, first, low in [(blocks, blocks[:, 4:8], last & 15), (blocks[:, 2:], blocks[:, 8:12], last >> 4)]
    )
    codes = np.stack([packed & 15, packed >> 4], axis=2).reshape(-1, 8, 32)
    return (scale[..., None] * codes - offset[..., None]).reshape(-1, 256)


def half_the_scale(exponent: Any) -> Any:
    """2 ** (exponent - 128), from its bits."""
    wide = exponent.astype(np.int32)
    return np.where(wide < 2, 0x200000 << wide, wide - 1 << 23).view(np.float32)


@eltc.jit
def to_mxfp4(weights: Any) -> Any:
    blocks = in_blocks(weights, 32)
    peak = abs(blocks).max(axis=1, keepdims=True)
    exponent = np.where(peak > 0, np.floor(np.log2(np.where(peak > 0, peak, 1))) + 125, 0).astype(np.uint8)
    scale = np.where(peak > 0, half_the_scale(exponent), 1)  # that of zeros is subnormal, which a GPU may read as 0
    level = np.searchsorted(midpoints(FP4), abs(blocks) / scale).astype(np.uint8)
    codes = np.where((blocks < 0) & (level > 0), level | 8, level)
    return np.concatenate([exponent, two_per_byte(codes)], axis=1)


@eltc.jit
def from_mxfp4(blocks: Any) -> Any:
    return FP4_SIGNED[one_per_byte(blocks[:, 1:])] * half_the_scale(blocks[:, :1])


@eltc.jit
def to_nf4(weights: Any) -> Any:
    blocks = in_blocks(weights, 64)
    peak = abs(blocks).max(axis=1, keepdims=True)
    codes = np.searchsorted(midpoints(NF4), blocks * inverse(peak)).astype(np.uint8)
    return codes[:, ::2] << 4 | codes[:, 1::2], peak


@eltc.jit
def from_nf4(packed: Any, peak: Any) -> Any:
    return NF4[np.stack([packed >> 4, packed & 15], axis=-1).reshape(-1, 64)] * peak


def in_tiles(matrix: Any) -> Any:
    rows, columns = matrix.shape
    return matrix.astype(np.float32).reshape(rows // TILE, TILE, columns // TILE, TILE)


@eltc.jit
def to_float8(weights: Any) -> Any:
    """For ragged edges: eltc.dynamic_quantize(weights, "float8_e4m3fn", axis=(0, 1), block_size=(128, 128))."""
    peak = abs(in_tiles(weights)).max(axis=(1, 3), keepdims=True)
    scales = np.where(peak > 0, peak / 448, 1)
    return (in_tiles(weights) / scales).astype(ml_dtypes.float8_e4m3fn).reshape(weights.shape), scales


@eltc.jit
def from_float8(codes: Any, scales: Any) -> Any:
    return (in_tiles(codes) * scales).reshape(codes.shape)


FORMATS = {
    "Q8_0": (to_q8_0, from_q8_0),
    "Q4_0": (to_q4_0, from_q4_0),
    "Q4_K": (to_q4_k, from_q4_k),
    "MXFP4": (to_mxfp4, from_mxfp4),
    "NF4": (to_nf4, from_nf4),
    "float8": (to_float8, from_float8),
}


def as_tuple(results: Any) -> tuple[np.ndarray, ...]:
    return results if isinstance(results, tuple) else (results,)


def compare(kernel: eltc.Kernel, *arrays: np.ndarray) -> tuple[tuple[np.ndarray, ...], str, bool]:
    """The results, the times, and whether NumPy gives the same bytes."""

    def milliseconds(function: Callable[..., Any]) -> float:
        return 1e3 * min(timeit.repeat(lambda: function(*arrays), number=1, repeat=3))

    results, expected = as_tuple(kernel(*arrays)), as_tuple(kernel.__wrapped__(*arrays))
    own, numpy = milliseconds(kernel), milliseconds(kernel.__wrapped__)
    is_same = all(a.tobytes() == b.tobytes() for a, b in zip(results, expected))
    return results, f"{own:8.2f} ms{numpy / own:6.1f}x", is_same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("rows", type=int, nargs="?", default=1024, help="of 4,096 random weights each")
    if (rows := parser.parse_args().rows) <= 0 or rows % TILE:
        parser.error(f"ROWS must be a positive multiple of {TILE}")
    weights = np.random.default_rng(0).standard_normal((rows, 4096), np.float32) / 50

    print(f"{'':8}{'bits':>5}{'RMS error':>11}{'encode, over NumPy':>20}{'decode, over NumPy':>20}  bytes")
    all_same = True
    for name, (encode, decode) in FORMATS.items():
        stored, encoding, is_same = compare(encode, weights)
        (restored,), decoding, is_same_too = compare(decode, *stored)
        bits = 8 * sum(part.nbytes for part in stored) / weights.size
        error = np.linalg.norm(restored.ravel() - weights.ravel()) / np.linalg.norm(weights)
        verdict = "same as NumPy" if is_same and is_same_too else "DIFFERENT"
        print(f"{name:8}{bits:5.2f}{error:11.2%}{encoding:>20}{decoding:>20}  {verdict}")
        all_same &= is_same and is_same_too
    return int(not all_same)


if __name__ == "__main__":
    sys.exit(main())
