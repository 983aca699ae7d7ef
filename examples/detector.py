"""The steps around an object detector, in NumPy's terms: from a camera's NV12 frame to its input, and to boxes.

Each is one kernel. It is compared with its `.reference`, which runs the same function op by op in NumPy.

    python examples/detector.py
"""

from __future__ import annotations

import sys
import timeit
from typing import Any

import numpy as np

import eltc

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SCALE, ZERO_POINT = 0.0187, -14
BORDER = 114  # the grey that YOLO models are trained with
# BT.601 with limited range, in the 20-bit fixed point that OpenCV has: for R, G and B, the weights of U and V.
LUMA, CHROMA = 1220542, ((0, 1673527), (-409993, -852492), (2116026, 0))


def to_code(value: Any, channel: int) -> Any:
    normalized = (value.astype(np.float32) / 255 - MEAN[channel]) / STD[channel]
    return np.clip(np.rint(normalized / SCALE) + ZERO_POINT, -128, 127).astype(np.int8)


def colours(luma: Any, chroma: Any) -> list[Any]:
    """The planes R, G and B. `chroma` has U and V for each two by two pixels."""
    y = np.maximum(luma.astype(np.int32) - 16, 0) * LUMA + (1 << 19)
    u, v = (chroma[..., i].repeat(2, 0).repeat(2, 1).astype(np.int32) - 128 for i in (0, 1))
    return [np.clip(y + u * a + v * b >> 20, 0, 255).astype(np.uint8) for a, b in CHROMA]


@eltc.jit(static="side")
def letterbox(frame: Any, side: int) -> Any:
    """An NV12 frame of any size as int8 CHW: scaled as by OpenCV until it fits a square, and centred in that."""
    height, width = frame.shape[0] * 2 // 3, frame.shape[1]
    size = [max(round(length * side / max(height, width)), 1) for length in (height, width)]
    margins = [((side - length) // 2, (side - length + 1) // 2) for length in size]
    padded = []
    for channel, plane in enumerate(colours(frame[:height], frame[height:].reshape(height // 2, width // 2, 2))):
        codes = to_code(eltc.resize(plane, size, antialias=False), channel)
        padded.append(np.pad(codes, margins, constant_values=to_code(np.uint8(BORDER), channel)))
    return np.stack(padded)


@eltc.jit
def decode_boxes(head: Any, anchors: Any, stride: float) -> Any:
    """A YOLOv5 head, [anchors, rows, columns, 5 + classes], as x1, y1, x2, y2, score and class for each cell."""
    _, rows, columns, _ = head.shape
    box, objectness = 1 / (1 + np.exp(-head[..., :4])), 1 / (1 + np.exp(-head[..., 4]))
    x = (box[..., 0] * 2 - 0.5 + np.arange(columns, dtype=np.float32)) * stride
    y = (box[..., 1] * 2 - 0.5 + np.arange(rows, dtype=np.float32)[:, None]) * stride
    half_width, half_height = (box[..., 2 + i] ** 2 * 2 * anchors[:, i, None, None] for i in (0, 1))
    score = objectness / (1 + np.exp(-head[..., 5:].max(axis=-1)))
    label = head[..., 5:].argmax(axis=-1).astype(np.float32)
    return np.stack([x - half_width, y - half_height, x + half_width, y + half_height, score, label], -1).reshape(-1, 6)


def report(name: str, kernel: eltc.Kernel, *arguments: Any, out: np.ndarray) -> bool:
    kernel(*arguments, out=out)
    own = min(timeit.repeat(lambda: kernel(*arguments, out=out), number=1, repeat=5))
    numpy = min(timeit.repeat(lambda: kernel.reference(*arguments), number=1, repeat=3))
    expected = kernel.reference(*arguments)
    is_right = np.allclose(out, expected, rtol=1e-5, atol=1e-3)  # exp is not exact
    verdict = "same as NumPy" if np.array_equal(out, expected) else "close to NumPy" if is_right else "DIFFERENT"
    print(f"{name:34}{own * 1e3:8.3f} ms{numpy / own:7.1f}x  {verdict}")
    return is_right


def main() -> int:
    random = np.random.default_rng(0)
    frame = random.integers(0, 256, (720 * 3 // 2, 1280), np.uint8)
    batch = np.zeros((4, 3, 640, 640), np.int8)
    head = random.standard_normal((3, 80, 80, 85), np.float32)
    anchors, boxes = np.float32([[10, 13], [16, 30], [33, 23]]), np.empty((3 * 80 * 80, 6), np.float32)
    checks = [
        report("720p NV12 to a slot of the batch", letterbox, frame, 640, out=batch[2]),
        report("19,200 boxes", decode_boxes, head, anchors, 8.0, out=boxes),
    ]
    return int(not all(checks))


if __name__ == "__main__":
    sys.exit(main())
