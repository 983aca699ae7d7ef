"""Elementary functions and smooth activations on float32 and float64, written over the primitives.

Each holds its bound whether `mad` is fused or not, and whether subnormals are flushed or not. The float32
functions use 32-bit types only. docs/accuracy.md has the measured errors.
"""

from eltc.scalar.elementary.activations import elu, gelu, gelu_tanh, mish, sigmoid, softplus, swish
from eltc.scalar.elementary.error_function import erf, erfc
from eltc.scalar.elementary.exponential import exp, exp2, expm1
from eltc.scalar.elementary.exponents import cbrt, frexp, ldexp
from eltc.scalar.elementary.hyperbolic import arccosh, arcsinh, arctanh, cosh, sinh, tanh
from eltc.scalar.elementary.inverse_trigonometric import arccos, arcsin, arctan, arctan2
from eltc.scalar.elementary.logarithm import log, log1p, log2, log10
from eltc.scalar.elementary.modulo import floor_divide, fmod, remainder
from eltc.scalar.elementary.powers import hypot, power
from eltc.scalar.elementary.trigonometric import cos, sin, tan

__all__ = [
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "cbrt",
    "cos",
    "cosh",
    "elu",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor_divide",
    "fmod",
    "frexp",
    "gelu",
    "gelu_tanh",
    "hypot",
    "ldexp",
    "log",
    "log1p",
    "log2",
    "log10",
    "mish",
    "power",
    "remainder",
    "sigmoid",
    "sin",
    "sinh",
    "softplus",
    "swish",
    "tan",
    "tanh",
]
