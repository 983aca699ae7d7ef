"""eltc: fused elementwise kernels with NumPy's bits, on CPUs and Vulkan."""

import importlib
from typing import TYPE_CHECKING, Any

from eltc.errors import (
    ArgumentError,
    ArtifactError,
    CompileError,
    DeviceError,
    DTypeError,
    Error,
    ShapeError,
    TargetError,
    TraceError,
)
from eltc.exporting import Export, compile
from eltc.frontends.expression import evaluate
from eltc.kernel import Kernel, jit
from eltc.loading import load
from eltc.ops.activations import hardsigmoid, hardswish, identity, leaky_relu, prelu, relu
from eltc.ops.arithmetic import (
    add,
    copysign,
    divide,
    euclidean_divide,
    floor_divide,
    fmod,
    maximum,
    minimum,
    multiply,
    power,
    remainder,
    squared_difference,
    subtract,
    trunc_divide,
)
from eltc.ops.comparison import equal, greater, greater_equal, less, less_equal, not_equal
from eltc.ops.elementary import (
    arccos,
    arcsin,
    arctan,
    arctan2,
    cos,
    cosh,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    hypot,
    log,
    log1p,
    log2,
    log10,
    sin,
    sinh,
    tan,
    tanh,
)
from eltc.ops.layout import relayout, transpose
from eltc.ops.logic import (
    bitwise_and,
    bitwise_or,
    bitwise_xor,
    invert,
    left_shift,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    right_shift,
)
from eltc.ops.nary import add_n, max_n, mean_n, min_n, prod_n
from eltc.ops.packing import pack, unpack
from eltc.ops.quantization import dequantize, quantize
from eltc.ops.smooth_activations import elu, gelu, mish, sigmoid, softplus, swish
from eltc.ops.ternary import clip, fma, multiply_add, subtract_multiply, where
from eltc.ops.unary import (
    abs,
    astype,
    ceil,
    degrees,
    floor,
    isfinite,
    isinf,
    isnan,
    negative,
    radians,
    reciprocal,
    rint,
    sign,
    signbit,
    sqrt,
    square,
    trunc,
)
from eltc.quant import Quant, quantized
from eltc.runtime.device_array import DeviceArray, to_device
from eltc.runtime.module import Module
from eltc.runtime.vulkan import synchronize
from eltc.version import __version__

if TYPE_CHECKING:
    from eltc import onnx as onnx

mod = remainder
clamp = clip

# fmt: off
__all__ = [  # noqa: RUF022
    "ArgumentError", "ArtifactError", "CompileError", "DTypeError", "DeviceArray", "DeviceError", "Error",
    "Export", "Kernel", "Module", "Quant", "ShapeError", "TargetError", "TraceError", "__version__", "abs",
    "add", "add_n", "arccos", "arcsin", "arctan", "arctan2", "astype", "bitwise_and", "bitwise_or",
    "bitwise_xor", "ceil", "clamp", "clip", "compile", "copysign", "cos", "cosh", "degrees", "dequantize",
    "divide", "elu", "equal", "erf", "erfc", "euclidean_divide", "evaluate", "exp", "exp2", "expm1", "floor",
    "floor_divide", "fma", "fmod", "gelu", "greater", "greater_equal", "hardsigmoid", "hardswish", "hypot",
    "identity", "invert", "isfinite", "isinf", "isnan", "jit", "leaky_relu", "left_shift", "less",
    "less_equal", "load", "log", "log10", "log1p", "log2", "logical_and", "logical_not", "logical_or",
    "logical_xor", "max_n", "maximum", "mean_n", "min_n", "minimum", "mish", "mod", "multiply",
    "multiply_add", "negative", "not_equal", "pack", "power", "prelu", "prod_n", "quantize", "quantized",
    "radians", "reciprocal", "relayout", "relu", "remainder", "right_shift", "rint", "sigmoid", "sign",
    "signbit", "sin", "sinh", "softplus", "sqrt", "square", "squared_difference", "subtract",
    "subtract_multiply", "swish", "synchronize", "tan", "tanh", "to_device", "transpose", "trunc",
    "trunc_divide", "unpack", "where",
]
# fmt: on


def __getattr__(name: str) -> Any:
    if name == "onnx":  # an extra, so it is imported only when it is asked for
        return importlib.import_module("eltc.onnx")
    raise AttributeError(f"module 'eltc' has no attribute {name!r}")
