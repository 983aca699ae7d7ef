"""eltc: fused elementwise kernels with NumPy's bits, on CPUs and Vulkan.

Names are imported when they are first used, so a program that only loads artifacts never loads the tracer.
"""

# ruff: noqa: F405

import importlib
from typing import TYPE_CHECKING

from eltc import frontends  # noqa: F401, which registers the arrays of other libraries
from eltc.base import process  # noqa: F401, which makes a fork wait for the imports below
from eltc.base.errors import (
    ArgumentError,
    ArtifactError,
    CallError,
    CompileError,
    DeviceError,
    DTypeError,
    Error,
    SemanticsWarning,
    ShapeError,
    TargetError,
    TraceError,
)
from eltc.version import __version__

# fmt: off
__all__ = [  # noqa: RUF022
    "ArgumentError", "ArtifactError", "CallError", "CompileError", "DTypeError", "DeviceArray", "DeviceError",
    "Error", "Export", "Kernel", "Module", "Quant", "SemanticsWarning", "ShapeError", "TargetError", "TraceError",
    "__version__", "abs", "add", "add_n", "arccos", "arcsin", "arctan", "arctan2", "argmax", "argmin", "astype",
    "bitwise_and", "bitwise_or", "bitwise_xor", "ceil", "clamp", "clip", "compile", "copysign", "cos", "cosh",
    "degrees", "dequantize", "divide", "dynamic_quantize", "elu", "equal", "erf", "erfc", "euclidean_divide",
    "evaluate", "exp", "exp2", "expm1", "floor", "floor_divide", "fma", "fmod", "gelu", "greater", "greater_equal",
    "hardsigmoid", "hardswish", "hypot", "identity", "invert", "isfinite", "isinf", "isnan", "jit", "leaky_relu",
    "left_shift", "less", "less_equal", "load", "log", "log10", "log1p", "log2", "logical_and", "logical_not",
    "logical_or", "logical_xor", "max_n", "maximum", "mean", "mean_n", "min_n", "minimum", "mish", "mod", "multiply",
    "multiply_add", "negative", "not_equal", "pack", "power", "prelu", "prod", "prod_n", "quantize", "quantized",
    "radians", "reciprocal", "relayout", "relu", "remainder", "resize", "right_shift", "rint", "sigmoid", "sign",
    "signbit", "sin", "sinh", "softmax", "softplus", "sqrt", "square", "squared_difference", "std", "subtract",
    "subtract_multiply", "swish", "synchronize", "tan", "tanh", "to_device", "transpose", "trunc", "trunc_divide",
    "unpack", "var", "where",
]
# fmt: on
# These are public too, but `from eltc import *` must not hide Python's own.
_NAMED_LIKE_BUILTINS = ("all", "any", "max", "min", "sum")

# The module of each name that is not an op.
_MODULES = {
    "DeviceArray": "runtime.device_array",
    "Export": "api.exports",
    "Kernel": "api.kernel",
    "Module": "api.module",
    "Quant": "api.quantized",
    "compile": "api.compiling",
    "evaluate": "frontends.expression",
    "jit": "api.kernel",
    "load": "api.loading",
    "quantized": "api.quantized",
    "synchronize": "runtime.vulkan",
    "to_device": "runtime.vulkan",
}

if TYPE_CHECKING:
    from eltc import onnx as onnx
    from eltc import torch as torch
    from eltc.api.compiling import compile
    from eltc.api.exports import Export
    from eltc.api.kernel import Kernel, jit
    from eltc.api.loading import load
    from eltc.api.module import Module
    from eltc.api.ops import *  # noqa: F403
    from eltc.api.quantized import Quant, quantized
    from eltc.frontends.expression import evaluate
    from eltc.runtime.device_array import DeviceArray
    from eltc.runtime.vulkan import synchronize, to_device
else:

    def __getattr__(name):
        if name in ("onnx", "torch"):  # which need those libraries
            return importlib.import_module(f"eltc.{name}")
        if name not in __all__ and name not in _NAMED_LIKE_BUILTINS:
            raise AttributeError(f"module 'eltc' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"eltc.{_MODULES.get(name, 'api.ops')}"), name)
        return value

    def __dir__():
        return [*__all__, *_NAMED_LIKE_BUILTINS, "onnx"]
