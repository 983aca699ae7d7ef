"""The op x dtype matrix, from the op table. Many ops share one kernel, since a compilation takes a second."""

import inspect

import numpy as np

import eltc
from eltc.base import dtypes
from eltc.ops import OPS
from support.arrays import FLUSHED, assert_same, difference, on_each_executor, operands, ordinary, without_subnormals

# The sign of maximum(0.0, -0.0) is a stated limit.
ANY_ZERO = {"maximum", "minimum", "max_n", "min_n", "clip", "relu", "hardswish", "hardsigmoid"}
HAVE_OWN_TESTS = ("layout", "quantization", "reduction", "ufunc", "formula")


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
        if op.family not in HAVE_OWN_TESTS and op.name != "astype" and dtype in op.rule.accepts
        if exact in (None, not op.ulp or (op.name == "power" and not dtypes.is_float(dtype)))
        if fused or op.name != "fma"
    ]


def kernel_of(names):
    def ops(a, b, c):
        return tuple(getattr(eltc, name)(*(a, b, c)[: arity(name)]) for name in names)

    return eltc.jit(ops)


def problems(names, results, inputs, *, flushed=True):
    found = {}
    for name, actual, expected in zip(names, results, kernel_of(names).reference(*inputs), strict=True):
        ulp = OPS[name].ulp and OPS[name].ulp + 1  # the reference is rounded too
        shown = inputs[: arity(name)]
        if name in ("signbit", "copysign") and dtypes.is_float(shown[-1].dtype):
            with np.errstate(invalid="ignore"):  # and so is the sign of a NaN
                actual = np.where(np.isnan(shown[-1]), expected, actual)
        if name in ("prod_n", "multiply_add", "subtract_multiply") and flushed and actual.dtype in FLUSHED:
            with np.errstate(all="ignore"):  # a subnormal product in between may be zero
                product = np.prod(shown[1:] if name == "subtract_multiply" else shown[:2], axis=0)
                actual = np.where(without_subnormals(product) != product, expected, actual)
        if problem := difference(actual, expected, shown, ulp=ulp, any_zero=name in ANY_ZERO, flushed=flushed):
            found[name] = problem
    return found


def assert_right(names, inputs, target):
    kernel = kernel_of(names)
    found = problems(names, on_each_executor(lambda: kernel(*inputs, target=target)), inputs)
    assert not found, "\n".join(f"{name}: {problem}" for name, problem in found.items())


@eltc.jit
def _the_other_ops(x, scale):
    packed = eltc.pack(eltc.quantize(x.astype("float16"), scale, 0, "int4", axis=1))
    back = eltc.dequantize(eltc.unpack(packed, "int4"), 0.3, 1, "bfloat16").astype("float32")
    return packed, eltc.relayout(back[::-1], "HW", "WH") + eltc.transpose(x), eltc.resize(x, 3, axes=1)


@eltc.jit
def _whole_jobs(x):
    sums = [
        eltc.sum(x, 1),
        eltc.prod(x, 1),
        eltc.mean(x, 1),
        eltc.var(x, 1),
        eltc.std(x, 1),
        eltc.max(x, 1),
        eltc.min(x, 1),
    ]
    places = [eltc.argmax(x, 1), eltc.argmin(x, 1), eltc.any(x, 1), eltc.all(x, 1)]
    codes, scale, _ = eltc.dynamic_quantize(x, axis=0)
    return np.stack(sums, 1), np.stack([each.astype("i4") for each in places]), x[0][codes & 7] * scale[:, None]


def portable_exports(target):
    """Exports that hold every op once, and for each: its inputs, and a function that checks its results."""
    has_float64 = target.vulkan is None or "float64" in target.vulkan.features
    floats = ops_for(dtypes.F32, fused=has_float64)
    integers = [name for name in ops_for(dtypes.I16) if name not in floats or "_divide" in name or name == "power"]
    exports, calls = [], {}
    for dtype, names in ((dtypes.F32, floats), (dtypes.I16, integers)):
        inputs = operands([dtype] * 3)

        def verify(results, names=names, inputs=inputs):
            assert problems(names, results, inputs) == {}

        exports.append(kernel_of(names).export(*[f"{dtype}[n]"] * 3, name=dtype.name))
        calls[dtype.name] = inputs, verify
    rng = np.random.default_rng(0)
    others = ordinary(rng, "float32", (21, 10)), rng.uniform(0.5, 2, 10).astype("f4")
    exports.append(_the_other_ops.export("float32[n,10]", "float32[10]", name="others"))
    calls["others"] = others, lambda results: assert_same(tuple(results), _the_other_ops.reference(*others))
    if has_float64:  # and so the 64-bit integers of an argmax
        exports.append(_whole_jobs.export("float32[n,10]", name="jobs"))
        calls["jobs"] = others[:1], lambda results: assert_same(tuple(results), _whole_jobs.reference(others[0]))
    return exports, calls
