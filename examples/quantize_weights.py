"""Quantizes a model's weights: per channel to int8, and per block to packed int4.

It prints the error of each scheme, and eltc's time beside NumPy's for the same bytes. Both are given the
scales, so the times are those of quantizing alone. weight_formats.py finds its scales inside the kernel.

    python examples/quantize_weights.py [MODEL.safetensors]
"""

from __future__ import annotations

import argparse
import math
import sys
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401, which gives NumPy the name "bfloat16"
import numpy as np
from safetensors import SafetensorError, safe_open

import eltc

MODEL = "timm/resnet18.a1_in1k"
BLOCK = 32


@eltc.jit
def to_int8(weights: Any, scales: Any) -> Any:
    return eltc.quantize(weights, scales, 0, "int8", axis=0)


@eltc.jit
def from_int8(codes: Any, scales: Any) -> Any:
    return eltc.dequantize(codes, scales, axis=0)


@eltc.jit
def to_int4(weights: Any, scales: Any) -> Any:
    return eltc.pack(eltc.quantize(weights, scales, 0, "int4", axis=1, block_size=BLOCK))


@eltc.jit
def from_int4(packed: Any, scales: Any) -> Any:
    return eltc.dequantize(eltc.unpack(packed, "int4"), scales, axis=1, block_size=BLOCK)


def to_int8_with_numpy(weights: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return np.clip(np.rint(weights / scales[:, None]), -128, 127).astype(np.int8)


def to_int4_with_numpy(weights: np.ndarray, scales: np.ndarray) -> np.ndarray:
    ratios = weights / np.repeat(scales, BLOCK, axis=1)[:, : weights.shape[1]]
    nibbles = np.clip(np.rint(ratios), -8, 7).astype(np.int8).view(np.uint8) & 15
    packed = nibbles[:, ::2].copy()
    packed[:, : weights.shape[1] // 2] |= nibbles[:, 1::2] << 4
    return packed


def scales_for(peaks: np.ndarray, largest_code: int) -> np.ndarray:
    return np.maximum(peaks / largest_code, np.finfo(np.float32).smallest_normal)  # all zeros need one too


def channel_scales(magnitudes: np.ndarray) -> np.ndarray:
    return scales_for(magnitudes.max(axis=1), 127)


def block_scales(magnitudes: np.ndarray) -> np.ndarray:
    return scales_for(np.maximum.reduceat(magnitudes, np.arange(0, magnitudes.shape[1], BLOCK), axis=1), 7)


@dataclass
class Scheme:
    """A way to quantize, and its totals over the tensors so far."""

    name: str
    find_scales: Callable[[np.ndarray], np.ndarray]
    quantize: eltc.Kernel
    quantize_with_numpy: Callable[[np.ndarray, np.ndarray], np.ndarray]
    dequantize: eltc.Kernel
    nbytes: int = 0
    squared_error: float = 0
    seconds: float = 0
    numpy_seconds: float = 0
    is_same: bool = True

    def add(self, weights: np.ndarray) -> None:
        wide = weights.astype(np.float32, copy=False)
        scales = self.find_scales(np.abs(wide))
        codes = self.quantize(weights, scales)  # the first call compiles
        self.is_same &= np.array_equal(codes, self.quantize_with_numpy(weights, scales))
        restored = self.dequantize(codes, scales)[:, : weights.shape[1]]  # an odd row was padded
        self.squared_error += np.square(restored - wide).sum(dtype=np.float64)
        self.nbytes += codes.nbytes + scales.nbytes
        self.seconds += best_seconds(lambda: self.quantize(weights, scales))
        self.numpy_seconds += best_seconds(lambda: self.quantize_with_numpy(weights, scales))


def best_seconds(run: Callable[[], object]) -> float:
    return min(timeit.repeat(run, number=1, repeat=3))


def weight_matrices(path: Path) -> Iterator[np.ndarray]:
    """Each float tensor of rank 2 or more, with a row for each output channel. One is in memory at a time."""
    with safe_open(path, "numpy") as file:
        for name in file.keys():  # noqa: SIM118, since it is not a dict
            header = file.get_slice(name)
            shape = header.get_shape()
            if header.get_dtype() in ("F32", "F16", "BF16") and len(shape) > 1 and math.prod(shape):
                weights = file.get_tensor(name).reshape(shape[0], -1)
                if np.isfinite(weights).all():
                    yield weights
                else:
                    print(f"{name} is skipped, since it is not finite")


def download_model() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(MODEL, "model.safetensors"))
    except OSError as error:
        sys.exit(f"cannot download {MODEL}; name a .safetensors file instead ({error})")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, nargs="?", help=f"default: {MODEL}, from Hugging Face")
    path = parser.parse_args().model or download_model()
    schemes = [
        Scheme("int8 per channel", channel_scales, to_int8, to_int8_with_numpy, from_int8),
        Scheme(f"int4 per {BLOCK}, packed", block_scales, to_int4, to_int4_with_numpy, from_int4),
    ]
    tensors, nbytes, energy = 0, 0, 0.0
    try:
        for weights in weight_matrices(path):
            tensors, nbytes = tensors + 1, nbytes + weights.nbytes
            energy += np.square(weights.astype(np.float32)).sum(dtype=np.float64)
            for scheme in schemes:
                scheme.add(weights)
    except (OSError, SafetensorError) as error:
        parser.error(f"cannot read {path}: {error}")
    if not tensors:
        parser.error(f"{path} has no float32, float16 or bfloat16 tensor of rank 2 or more")

    print(f"{path.name}: {tensors} weight tensors, {nbytes / 1e6:.1f} MB\n")
    print(f"{'':20}{'size':>11}{'RMS error':>11}{'eltc':>12}{'NumPy':>12}{'speed':>8}  bytes")
    for s in schemes:
        error = math.sqrt(s.squared_error / energy) if energy else 0
        print(
            f"{s.name:20}{s.nbytes / 1e6:8.1f} MB{error:11.2%}{s.seconds * 1e3:9.2f} ms"
            f"{s.numpy_seconds * 1e3:9.2f} ms{s.numpy_seconds / s.seconds:7.1f}x  "
            + ("same as NumPy" if s.is_same else "DIFFERENT")
        )
    return int(not all(scheme.is_same for scheme in schemes))


if __name__ == "__main__":
    sys.exit(main())
