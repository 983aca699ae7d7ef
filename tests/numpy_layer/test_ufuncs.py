"""Every ufunc of NumPy, and its other elementwise functions, against NumPy itself."""

import inspect
import math

import mpmath
import numpy as np
import pytest
import scipy.special

import eltc
from eltc.base import dtypes
from eltc.numpy.ufunc_calls import op_name
from eltc.ops import OPS
from support.arrays import assert_same, difference, operands, ordinary
from support.effort import EXHAUSTIVE

UFUNCS = sorted({value for value in vars(np).values() if isinstance(value, np.ufunc)}, key=lambda each: each.__name__)
LEFT_OUT = {"isnat": "dates and times"} | dict.fromkeys(("matmul", "matvec", "vecdot", "vecmat"), "up to 32 long")
SCIPY = [scipy.special.ndtr, scipy.special.logit, scipy.special.xlogy, scipy.special.xlog1py]
# The op matrix compiles the others.
RARE = [u for u in UFUNCS if u.__name__ not in LEFT_OUT and not hasattr(eltc, op_name(u.__name__))] + SCIPY
ARRAY_API = """abs acos acosh add asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_invert bitwise_or
bitwise_right_shift bitwise_xor ceil conj copysign cos cosh divide equal exp expm1 floor floor_divide greater
greater_equal hypot isfinite isinf isnan less less_equal log log1p log2 log10 logaddexp logical_and logical_not
logical_or logical_xor maximum minimum multiply negative nextafter not_equal positive pow reciprocal remainder sign
signbit sin sinh square sqrt subtract tan tanh trunc"""

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda each: each.__name__)
def test_each_ufunc_has_numpys_types_and_values_or_a_reason(ufunc):
    kernel, rng = eltc.jit(lambda *xs: ufunc(*xs)), np.random.default_rng(0)
    if ufunc.__name__ in LEFT_OUT:
        with pytest.raises(eltc.TraceError, match=LEFT_OUT[ufunc.__name__]):
            kernel(*[np.ones((33, 33))] * ufunc.nin)
        return
    for dtype in set(dtypes.NUMBERS if ufunc is np.positive else dtypes.ARITHMETIC) - {dtypes.BF16}:
        a, b = ordinary(rng, dtype, 50), np.maximum(ordinary(rng, dtype, 50), dtype.type(1))
        given = (np.where(a == 0, b, a), b.astype("int32") if ufunc is np.ldexp else b)[: ufunc.nin]
        try:
            expected = as_tuple(ufunc(*given))
        except TypeError:
            with pytest.raises(eltc.DTypeError):
                kernel.reference(*given)
            continue
        for actual, wanted in zip(as_tuple(kernel.reference(*given)), expected, strict=True):
            is_inexact = ufunc is np.float_power or getattr(OPS.get(op_name(ufunc.__name__)), "ulp", 0)
            assert_same(actual, wanted, ulp=8 if is_inexact else 0, any_zero=True)


def test_the_array_api_standards_names_are_those_ufuncs():
    assert all(getattr(np, name) in UFUNCS for name in ARRAY_API.split())
    assert eltc.jit(lambda x: x.__array_namespace__().acosh(x)).reference(np.ones(1)) == 0


@pytest.mark.parametrize("dtype", dtypes.NUMBERS if EXHAUSTIVE else [dtypes.F32, dtypes.I16], ids=str)
@pytest.mark.exhaustive(target="vulkan", dtype=dtypes.F32)
def test_the_rarer_ufuncs_compiled(target, dtype):
    a, b = operands([dtype] * 2)
    a = np.concatenate([a, np.linspace(-1.2, 1.2, 4001).astype(dtype)]) if dtypes.is_float(dtype) else a
    b, n = (
        np.resize(b, a.size),
        np.resize(np.int32([0, 1, -1, 20, -20, 130, -140, 300, -1060, 2**31 - 1, -(2**31)]), a.size),
    )
    chosen = [u for u in RARE if dtypes.is_float(dtype) == (u not in (np.gcd, np.lcm, np.bitwise_count))]
    chosen += [] if dtypes.is_float(dtype) else [np.fmax, np.fmin, np.divmod]
    chosen = [u for u in chosen if u not in SCIPY or dtype in (dtypes.F32, dtypes.F64)]
    kernel = eltc.jit(
        lambda a, b, n: tuple(y for u in chosen for y in as_tuple(u(*(a, n if u is np.ldexp else b)[: u.nin])))
    )
    owners = [u for u in chosen for _ in range(u.nout)]
    problems = {}
    for ufunc, actual, expected in zip(owners, kernel(a, b, n, target=target), kernel.reference(a, b, n), strict=True):
        ulp = 2 if ufunc is np.float_power else getattr(OPS.get(ufunc.__name__), "ulp", 0)
        if ufunc in (np.logaddexp, np.logaddexp2):
            scale = np.maximum(np.maximum(abs(a), abs(b)), dtype.type(1)).astype("f8")
            is_near = abs(actual.astype("f8") - expected.astype("f8")) <= ulp * scale * float(np.spacing(dtype.type(1)))
            actual = np.where(is_near & np.isfinite(scale), expected, actual)
        if ufunc is scipy.special.ndtr and dtype == dtypes.F64:  # where the reference has SciPy's error
            actual = np.where((a < -1) & np.isclose(actual, expected, 1e-12, 0), expected, actual)
        if ufunc is np.cbrt and dtype == dtypes.F64:  # without AVX-512 NumPy calls glibc, which is off by 3 ULP
            with mpmath.workprec(100):
                expected = np.copysign([float(mpmath.cbrt(abs(x))) for x in a.tolist()], a)
        any_zero = ufunc in (np.fmax, np.fmin)
        if problem := difference(actual, expected, (a, b), ulp=ulp and ulp + 1, any_zero=any_zero):
            problems[ufunc.__name__] = problem
    assert problems == {}


@pytest.mark.parametrize("ufunc", SCIPY, ids=lambda each: each.__name__)
def test_scipys_own_values(ufunc):
    for dtype in ("uint8", "float32", "float64"):
        given = [np.float64([0, 0, 0.1, 0.45, 0.9, 1, 3]).astype(dtype)] * ufunc.nin
        assert_same(eltc.jit(lambda *xs: ufunc(*xs)).reference(*given), ufunc(*given), ulp=4)


def masked_ufuncs(x, i):
    y = np.zeros_like(x)
    np.divide(1, x, out=y, where=x != 0)
    np.add(y[1:], i[1:], out=y[1:], casting="unsafe")
    np.copyto(y, 7, where=i > 30)
    z = np.ones(x.shape, np.float32)
    z += y
    z[i < 0] = -1
    z[i > 9] += 2
    return np.clip(z, -5, 5, out=z)


FUNCTIONS = [
    lambda x, i: np.round(x, 2) + x.round() + np.around(x, -1) + np.round(i, -1).astype("f4"),
    lambda x, i: np.fix(x) + x.real + x.imag + np.conj(x),
    lambda x, i: np.select([x < -1, i > 1], [x, i], 0.5),
    lambda x, i: np.piecewise(x, [x < 0, x > 2], [lambda v: -v, 3, lambda v: v * v]),
    lambda x, i: np.choose(i % 3, [x, -x, 2.5 * x]),
    lambda x, i: np.nan_to_num(x / (i % 3), nan=1, neginf=-9),
    lambda x, i: np.isclose(x, np.round(x), atol=0.1) ^ np.isposinf(x / 0) ^ np.isneginf(x) ^ np.isin(i, [1, 5, -7]),
    lambda x, i: np.digitize(x, [-1, 0, 2.5]) + np.digitize(i, [9, 3, 0], right=True),
    lambda x, i: np.polyval(np.float32([0.5, -2, 3]), x),
    lambda x, i: np.diff(x, 2, prepend=0) + np.diff(i),
    lambda x, i: np.ones_like(i) + np.full_like(x, 2) + np.copy(x),
    lambda x, i: np.add.outer(x[:5], i[:3]),
    lambda x, i: np.nanmax(x / (i % 2) * 0 + x) + np.ptp(x) + np.count_nonzero(i).astype("f4"),
    masked_ufuncs,
]


@pytest.mark.exhaustive(target="vulkan")
def test_the_other_functions(target):
    x, i = (ordinary(np.random.default_rng(0), dtype, 200) for dtype in ("float32", "int16"))
    kernel = eltc.jit(lambda x, i: tuple(function(x, i) for function in FUNCTIONS))
    expected = kernel.__wrapped__(x, i)
    assert_same(kernel.reference(x, i), expected)
    assert_same(kernel(x, i, target=target), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sinc_i0_and_norm(dtype):
    x = np.linspace(-60, 60, 2401).astype(dtype)
    sinc, i0, norm = eltc.jit(lambda x: (np.sinc(x), np.i0(x), np.linalg.norm(x)))(x)
    assert_same((sinc, norm), (np.sinc(x), np.linalg.norm(x)), ulp=6)
    assert_same(i0, scipy.special.i0(x.astype("f8")).astype(dtype), ulp=32)


def test_a_refusal_has_the_users_line_and_what_works():
    def ranks(x):
        return np.argsort(x)

    line = inspect.currentframe().f_lineno - 2
    with pytest.raises(
        eltc.TraceError, match=rf"argmax and searchsorted work.*\n  at .*py:{line}: return np.argsort\(x\)"
    ):
        eltc.jit(ranks)(np.ones(3))


@pytest.mark.parametrize(
    "use", [{2: 5}.get, lambda k: k in {2}, lambda k: len(f"{k:03d}"), math.trunc, lambda k: k.bit_length()]
)
def test_where_python_needs_a_numbers_value_the_error_names_static(use):
    def scaled(x, k):
        return x * use(k)

    x = np.ones(3)
    with pytest.raises((TypeError, AttributeError), match=r"jit\(static="):
        eltc.jit(scaled)(x, 2)
    assert_same(eltc.jit(scaled, static="k").reference(x, 2), scaled(x, 2))


def test_complex_numbers_stay_out():
    for call in (lambda: eltc.abs(np.ones(2, complex)), lambda: eltc.jit(lambda x: x * 1j)(np.ones(2))):
        with pytest.raises(eltc.DTypeError, match="no complex numbers"):
            call()
