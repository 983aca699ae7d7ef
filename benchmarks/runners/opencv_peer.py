"""OpenCV: its image functions, and its DNN module on the ONNX models."""

from __future__ import annotations

import functools
from collections.abc import Iterator

import cv2
import numpy as np

from benchmarks import jobs, workloads
from benchmarks.programs.workloads import WEIGHTS, Function
from benchmarks.runners import onnx_models
from benchmarks.runners.case import Call, Case, Unsupported

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def _image_functions(case: Case) -> Iterator[Call]:
    """For NV12, eltc's image kernel follows its conversion."""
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


def _networks(case: Case) -> Iterator[Call]:
    """The inputs are set once, so only `forward` is timed."""
    case.require_fresh()
    if case.expected.dtype.name == "bfloat16":
        raise Unsupported("its Python binding takes no bfloat16")
    refused = False
    for model, inputs in onnx_models.models(case):
        try:
            net = cv2.dnn.readNetFromONNX(np.frombuffer(model.SerializeToString(), np.uint8))
            for name, array in inputs.items():
                net.setInput(cv2.Mat(array, wrap_channels=False), name)
            net.forward()
        except cv2.error:
            refused = True
            continue
        yield Call(net.forward, lambda result: result.reshape(case.expected.shape))
    if refused:
        raise Unsupported("it refuses the model")


def prepare(case: Case) -> Iterator[Call]:
    cv2.setNumThreads(case.threads)
    return _image_functions(case) if case.workload.name in jobs.JOBS else _networks(case)


def program(name: str, threads: int) -> Iterator[Function]:
    """The blur, in both of its forms."""
    if name == "blur":
        cv2.setNumThreads(threads)
        yield lambda x: cv2.sepFilter2D(x, -1, WEIGHTS, WEIGHTS, borderType=cv2.BORDER_REPLICATE)
        yield lambda x: cv2.GaussianBlur(x, (len(WEIGHTS),) * 2, 3, borderType=cv2.BORDER_REPLICATE)
