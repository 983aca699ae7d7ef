"""OpenCV's image functions. For NV12, eltc's image kernel follows its conversion."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import cv2
import numpy as np

from benchmarks import workloads
from benchmarks.runners.case import Call, Case, Unsupported


def prepare(case: Case) -> Iterator[Call]:
    cv2.setNumThreads(case.threads)
    if case.workload.name == "look_up":
        yield Call(functools.partial(cv2.LUT, *case.arrays))
    elif case.workload.name == "nv12":
        luma, chroma = case.arrays
        frame = np.concatenate([luma, chroma.reshape(len(chroma), -1)])
        yield Call(
            lambda: workloads.preprocess(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), workloads.MEAN, workloads.STD)
        )
    else:
        raise Unsupported("it cannot express this")
