"""`eltc.resize` on a 1080p photograph, against PyTorch, OpenCV and Pillow."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

import eltc
from benchmarks import checking, measure, timing
from benchmarks.records import Measurement, Settings

PILLOW = "pillow"
ANTIALIASED = {"bilinear": "bilinear, antialiased", "bicubic": "bicubic, antialiased"}  # the workloads, by method
BLOB = "blob"
_BLOB_SIZES = {BLOB: (360, 640), "blob, by no whole ratio": (378, 672)}
_PHOTO, _SMALL = (1080, 1920, 3), (224, 224)
_EXACT = ("eltc", "eltc-dynamic")
_CODES_OFF = 2  # of a peer, whose weights have fewer bits

Way = tuple[Callable[[], Any], Callable[[Any], np.ndarray]]  # what is timed, and its result as uint8 HWC


def _own(kernel: eltc.Kernel, photo: np.ndarray, as_image: Callable[[Any], np.ndarray]) -> dict[str, Callable[[], Way]]:
    def exported() -> Way:
        function = eltc.compile(kernel.export("uint8[h,w,3]", name="resize"))["resize"]
        return lambda: function(photo), as_image

    return {"eltc": lambda: (lambda: kernel(photo), as_image), "eltc-dynamic": exported}


def _pytorch(photo: np.ndarray, method: str) -> Way:
    """Its fastest form: uint8, with the channels last in memory."""
    import torch

    batch = torch.from_numpy(photo).permute(2, 0, 1)[None]
    call = functools.partial(torch.nn.functional.interpolate, batch, _SMALL, mode=method, antialias=True)
    return call, lambda result: result[0].permute(1, 2, 0).numpy()


def _pillow(photo: np.ndarray, method: str) -> Way:
    from PIL import Image

    return functools.partial(Image.fromarray(photo).resize, _SMALL, Image.Resampling[method.upper()]), np.asarray


def _from_blob(blob: np.ndarray) -> np.ndarray:
    return np.rint(blob.reshape(blob.shape[-3:]).transpose(1, 2, 0) * 255).astype(np.uint8)


def _opencv(photo: np.ndarray, size: tuple[int, int], threads: int) -> Way:
    import cv2

    cv2.setNumThreads(threads)
    return functools.partial(cv2.dnn.blobFromImage, photo, 1 / 255, size[::-1]), _from_blob


def _blob(photo: Any, size: tuple[int, int]) -> Any:
    return eltc.relayout(eltc.resize(photo, size, antialias=False) * np.float32(1 / 255), "HWC", "CHW")


def _timed(
    record: Measurement, ways: Mapping[str, Callable[[], Way]], expected: np.ndarray, settings: Settings
) -> Measurement:
    turns = {}
    for name in [name for name in ways if name in (*settings.runners, PILLOW)]:
        try:
            call, as_image = ways[name]()
        except ModuleNotFoundError as error:
            record.left_out[name] = f"{error.name} is not installed"
            continue
        if problem := checking.difference(as_image(call()), expected, name in _EXACT, _CODES_OFF):
            record.wrong[name] = problem
        else:
            turns[name] = timing.warm_turn(timing.timer_of(call))
    record.seconds = timing.in_turns(turns, settings.rounds)
    measure.report_progress(record)
    return record


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    photo = np.random.default_rng(0).integers(0, 256, _PHOTO, np.uint8)
    for method, workload in ANTIALIASED.items():
        kernel = eltc.jit(functools.partial(eltc.resize, size=_SMALL, method=method))
        peers = {"torch": functools.partial(_pytorch, photo, method), PILLOW: functools.partial(_pillow, photo, method)}
        record = Measurement("resize", workload, photo.size, threads, shape=[*_SMALL, 3])
        yield _timed(record, _own(kernel, photo, np.asarray) | peers, kernel.reference(photo), settings)
    for workload, size in _BLOB_SIZES.items():
        kernel = eltc.jit(functools.partial(_blob, size=size))
        ways = _own(kernel, photo, _from_blob) | {"opencv": functools.partial(_opencv, photo, size, threads)}
        record = Measurement("resize", workload, photo.size, threads, shape=[3, *size])
        yield _timed(record, ways, _from_blob(kernel.reference(photo)), settings)
