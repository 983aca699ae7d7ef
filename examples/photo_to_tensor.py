"""Turns a photograph of any size into the inputs of ResNet and ViT, bit for bit as Hugging Face's processors do.

Each is one kernel. It runs on the CPU, from a saved .vmfb file that serves every size, and on Vulkan where there is a
device. The processors are those that resize with Pillow; the ones on torchvision round in another way.

    python examples/photo_to_tensor.py [PHOTO]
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

SIDE, BEFORE_THE_CROP = 224, 256
MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


def normalized(pixels: Any, mean: Any, std: Any) -> Any:
    return eltc.relayout((pixels / np.float32(255) - np.float32(mean)) / np.float32(std), "HWC", "CHW")


@eltc.jit
def resnet(photo: Any) -> Any:
    """Scales the shorter side to 256, and takes the middle."""
    height, width, _ = photo.shape
    shorter = photo[:width].shape[0]  # in an export, Python's min() would need the numbers
    height, width = BEFORE_THE_CROP * height // shorter, BEFORE_THE_CROP * width // shorter
    scaled = eltc.resize(photo, (height, width), method="bicubic")
    top, left = (height - SIDE) // 2, (width - SIDE) // 2
    return normalized(scaled[top : top + SIDE, left : left + SIDE], MEAN, STD)


@eltc.jit
def vit(photo: Any) -> Any:
    return normalized(eltc.resize(photo, (SIDE, SIDE)), 0.5, 0.5)


def processors() -> dict[eltc.Kernel, Any]:
    """With the settings of microsoft/resnet-50 and google/vit-base-patch16-224, so that nothing is downloaded."""
    from transformers import ConvNextImageProcessorPil, ViTImageProcessorPil

    size, share = {"shortest_edge": SIDE}, SIDE / BEFORE_THE_CROP
    return {
        resnet: ConvNextImageProcessorPil(size=size, crop_pct=share, image_mean=MEAN, image_std=STD),
        vit: ViTImageProcessorPil(),
    }


def read_rgb(path: Path) -> np.ndarray:
    with Image.open(path) as photo:
        upright = ImageOps.exif_transpose(photo)
    if upright.mode.startswith("I"):  # 16-bit grey, which `convert` would clip and not scale
        upright = Image.fromarray((np.asarray(upright).clip(0, 65535) >> 8).astype(np.uint8))
    return np.asarray(upright.convert("RGBA").convert("RGB"))  # a palette may hold transparency


def sample_photo() -> Path:
    from matplotlib import cbook

    return Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))


def ways(kernel: eltc.Kernel, processor: Any, photo: np.ndarray) -> Iterator[tuple[str, Callable[[], np.ndarray]]]:
    yield "Hugging Face", lambda: processor(photo, input_data_format="channels_last")["pixel_values"][0]
    yield "eltc, CPU", lambda: kernel(photo, target="cpu")

    with tempfile.TemporaryDirectory() as folder:
        eltc.compile(kernel.export("uint8[h,w,3]"), target="cpu").save(path := Path(folder, "kernel.vmfb"))
        loaded = eltc.load(path)[kernel.__name__]  # this needs no compiler
    yield "eltc, CPU, from a .vmfb for every size", lambda: loaded(photo)

    if vulkan.available():
        is_software = vulkan.device().abilities.kind == "software"
        label = "software driver, not a GPU" if is_software else vulkan.device().abilities.name
        yield f"eltc, Vulkan with transfers ({label})", lambda: kernel(photo, target="vulkan")


def compare(kernel: eltc.Kernel, processor: Any, photo: np.ndarray) -> bool:
    """Prints each way's time, and tells whether all have the processor's bits."""
    rows = []
    for label, run in ways(kernel, processor, photo):
        result = run()  # the first call compiles
        rows.append((label, result, min(timeit.repeat(run, number=1, repeat=7))))
    (_, expected, their_seconds), width = rows[0], max(len(label) for label, _, _ in rows)
    print(f"\n{f'{kernel.__name__}: {expected.dtype} {expected.shape}':{width}}  {'time':>11}  {'speed':>7}  bits")
    all_same = True
    for label, result, seconds in rows:
        is_same = result.shape == expected.shape and result.tobytes() == expected.tobytes()
        verdict = "" if result is expected else "the same" if is_same else "DIFFERENT"
        print(f"{label:{width}}  {seconds * 1e3:8.3f} ms  {their_seconds / seconds:6.1f}x  {verdict}", flush=True)
        all_same &= is_same
    return all_same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("photo", type=Path, nargs="?", help="default: the portrait that matplotlib ships")
    path = parser.parse_args().photo or sample_photo()
    try:
        photo = read_rgb(path)
    except (OSError, Image.DecompressionBombError) as error:
        parser.error(f"cannot read {path}: {error}")
    print(f"{path.name}: uint8 {photo.shape}", flush=True)
    checks = [compare(kernel, processor, photo) for kernel, processor in processors().items()]
    if not vulkan.available():
        print(f"\nVulkan is skipped, since there is no device: {vulkan.HOW_TO_GET_ONE}")
    return int(not all(checks))


if __name__ == "__main__":
    sys.exit(main())
