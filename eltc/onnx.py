"""ONNX models as kernels, and ONNX's back-end interface."""

import importlib.util

if importlib.util.find_spec("onnx") is None:
    raise ModuleNotFoundError("ONNX models need eltc's extra `onnx`: pip install onnx", name="onnx")

from eltc.frontends.onnx.backend import Backend
from eltc.frontends.onnx.kernel import exports, load

__all__ = ["Backend", "exports", "load"]
