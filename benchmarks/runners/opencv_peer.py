"""OpenCV's DNN module, on the ONNX models. The inputs are set once, so only `forward` is timed."""

from __future__ import annotations

from collections.abc import Iterator

import cv2
import numpy as np

from benchmarks.runners import onnx_models
from benchmarks.runners.case import Call, Case, Unsupported

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def prepare(case: Case) -> Iterator[Call]:
    case.require_fresh()
    if case.expected.dtype.name == "bfloat16":
        raise Unsupported("its Python binding takes no bfloat16")
    cv2.setNumThreads(case.threads)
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
