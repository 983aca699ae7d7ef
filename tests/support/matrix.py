"""The op x dtype matrix, from the op table. Many ops share one kernel, since a compilation takes a second."""

import inspect

import numpy as np

import eltc
from eltc import dtypes
from eltc.graph import OPS
from support.arrays import FLUSHED, difference, without_subnormals

# The sign of maximum(0.0, -0.0) is a stated limit.
ANY_ZERO = {"maximum", "minimum", "max_n", "min_n", "clip", "relu", "hardswish", "hardsigmoid"}
_HAVE_OWN_TESTS = ("layout", "quantization")


def arity(name):
    parameters = inspect.signature(OPS[name].function).parameters.values()
    if name == "clip" or any(p.kind is p.VAR_POSITIONAL for p in parameters):
        return 3
    return sum(p.default is p.empty for p in parameters)


def ops_for(dtype, *, exact=None, fused=True):
    """The ops that take `dtype`. Without `fused`, those that may need a true fused multiply-add are left out."""
    return [
        op.name
        for op in OPS.values()
        if op.family not in _HAVE_OWN_TESTS and op.name != "astype" and dtype in op.rule.accepts
        if exact in (None, not op.ulp or (op.name == "power" and not dtypes.is_float(dtype)))
        if fused or op.name != "fma"
    ]


def kernel_of(names):
    def ops(a, b, c):
        return tuple(getattr(eltc, name)(*(a, b, c)[: arity(name)]) for name in names)

    return eltc.jit(ops)


def problems(names, results, inputs):
    found = {}
    for name, actual, expected in zip(names, results, kernel_of(names).reference(*inputs), strict=True):
        ulp = OPS[name].ulp and OPS[name].ulp + 1  # the reference is rounded too
        shown = inputs[: arity(name)]
        if name in ("signbit", "copysign") and dtypes.is_float(shown[-1].dtype):
            with np.errstate(invalid="ignore"):  # and so is the sign of a NaN
                actual = np.where(np.isnan(shown[-1]), expected, actual)
        if name in ("prod_n", "multiply_add", "subtract_multiply") and actual.dtype in FLUSHED:
            with np.errstate(all="ignore"):  # a subnormal product in between may be zero
                product = np.prod(shown[1:] if name == "subtract_multiply" else shown[:2], axis=0)
                actual = np.where(without_subnormals(product) != product, expected, actual)
        if problem := difference(actual, expected, shown, ulp=ulp, any_zero=name in ANY_ZERO):
            found[name] = problem
    return found


def assert_right(names, inputs, target):
    found = problems(names, kernel_of(names)(*inputs, target=target), inputs)
    assert not found, "\n".join(f"{name}: {problem}" for name, problem in found.items())
