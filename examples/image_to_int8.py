"""Turns a photograph, uint8 HWC, into a network's input: normalized, quantized int8 CHW, in one pass.

The kernel runs on the CPU, on Vulkan where there is a device, and from a saved .vmfb file.

    python examples/image_to_int8.py [PHOTO]
"""

from __future__ import annotations

import argparse
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import eltc
from eltc.runtime import vulkan

MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)
SCALE, ZERO_POINT = 0.0187, -14


@eltc.jit
def preprocess(image: Any, mean: Any, std: Any) -> Any:
    x = (image.astype("float32") / 255 - mean) / std
    return eltc.relayout(eltc.quantize(x, SCALE, ZERO_POINT, "int8"), "HWC", "CHW")


def preprocess_with_numpy(image: np.ndarray, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
    x = (image.astype(np.float32) / 255 - mean) / std
    codes = np.clip(np.rint(x / SCALE) + ZERO_POINT, -128, 127).astype(np.int8)
    return np.ascontiguousarray(codes.transpose(2, 0, 1))


def read_rgb(path: Path) -> np.ndarray:
    with Image.open(path) as photo:
        upright = ImageOps.exif_transpose(photo)
    if upright.mode.startswith("I"):  # 16-bit grey, which `convert` would clip and not scale
        upright = Image.fromarray((np.asarray(upright).clip(0, 65535) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGBA").convert("RGB"))  # a palette may hold transparency


def sample_photo() -> Path:
    from matplotlib import cbook

    return Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


def ways(image: np.ndarray) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    yield "NumPy", lambda: preprocess_with_numpy(image, MEAN, STD)
    yield "eltc, CPU", lambda: preprocess(image, MEAN, STD, target="cpu")

    export = preprocess.export("uint8[h,w,3]", "float32[3]", "float32[3]")
    with tempfile.TemporaryDirectory() as folder:
        eltc.compile(export, target="cpu").save(path := Path(folder, "preprocess.vmfb"))
        loaded = eltc.load(path)["preprocess"]  # this needs no compiler
    yield "eltc, CPU, from a saved .vmfb", lambda: loaded(image, MEAN, STD)

    if vulkan.available():
        is_software = vulkan.device().abilities.kind == "software"
        label = "software driver, not a GPU" if is_software else vulkan.device().abilities.name
        yield f"eltc, Vulkan with transfers ({label})", lambda: preprocess(image, MEAN, STD, target="vulkan")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo", type=Path, nargs="?", help="default: the portrait that matplotlib ships")
    path = parser.parse_args().photo or sample_photo()
    try:
        image = read_rgb(path)
    except (OSError, Image.DecompressionBombError) as error:
        parser.error(f"cannot read {path}: {error}")
    expected = preprocess_with_numpy(image, MEAN, STD)
    print(f"{path.name}: uint8 {image.shape} -> int8 {expected.shape}\n")

    rows = []
    for label, run in ways(image):
        result = run()  # the first call compiles
        is_same = result.shape == expected.shape and result.tobytes() == expected.tobytes()
        rows.append((label, min(timeit.repeat(run, number=1, repeat=7)), is_same))
    width, numpy_seconds = max(len(label) for label, _, _ in rows), rows[0][1]
    print(f"{'':{width}}  {'time':>11}  {'speed':>7}  bytes")
    for label, seconds, is_same in rows:
        verdict = "same as NumPy" if is_same else "DIFFERENT"
        print(f"{label:{width}}  {seconds * 1e3:8.3f} ms  {numpy_seconds / seconds:6.1f}x  {verdict}")
    if not vulkan.available():
        print(f"\nVulkan is skipped, since there is no device: {vulkan.HOW_TO_GET_ONE}")
    return int(not all(is_same for _, _, is_same in rows))


if __name__ == "__main__":
    sys.exit(main())
