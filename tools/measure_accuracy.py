"""Measures the error of the compiled elementary functions and activations, and prints a Markdown table.

The inputs and true values here also serve tests/scalar/test_elementary_primitives.py.
"""

from __future__ import annotations

import argparse
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import mpmath as mp  # type: ignore[import-untyped]
import numpy as np
from scipy import special  # type: ignore[import-untyped]

import eltc
from eltc.base.dtypes import F32, F64, Array, DType

# mpmath is slow, so a function that needs it gets this many times fewer inputs.
MPMATH_THINNING = 20


class Case(NamedTuple):
    """A function, and the ranges in which its operands are sampled beside random bit patterns."""

    truth: Callable[..., Any]  # on floats that are wider than the type under test
    ranges: tuple[tuple[float, float], ...]
    arity: int = 1
    bound: float = 2
    needs_mpmath: bool = False


def _special_function(name: str) -> Callable[[Array], Any]:
    def one(x: Any) -> Any:
        if not 0 < abs(x) < 30:
            return getattr(math, name)(x)
        top, bottom = x.as_integer_ratio()
        with mp.workprec(80):
            return np.longdouble(mp.nstr(getattr(mp, name)(mp.mpf(top) / bottom), 22))

    return lambda x: getattr(special, name)(x) if x.dtype == F64 else np.array([one(v) for v in x], x.dtype)


def _sigmoid(x: Array) -> Any:
    return np.where(x < 0, np.exp(x), 1) / (1 + np.exp(-np.abs(x)))


def _gated(x: Array, gate: Array) -> Any:
    return np.where((gate == 0) & np.isinf(x), np.copysign(0, x), x * gate)


def _swish(x: Array, slope: Any = 1) -> Any:
    return _gated(x, _sigmoid(np.where((x == 0) & ~np.isnan(slope) | (slope == 0), 0, slope * x)))


def _gelu(x: Array) -> Any:
    return _gated(x, _special_function("erfc")(-x / np.sqrt(x.dtype.type(2))) / 2)


def _gelu_tanh(x: Array) -> Any:
    factor = np.sqrt(2 / np.arctan(x.dtype.type(1)))
    return _gated(x, _sigmoid(factor * (x + x.dtype.type("0.044715") * x**3)))


_EXPONENTS = ((-1, 1), (-8, 8), (-110, 110), (-760, 760))
_LOGARITHMS = ((0.5, 2), (0, 10), (0.99, 1.01))
_ANGLES = ((-2, 2), (-10, 10), (-7e3, 7e3), (-7e6, 7e6))
_SINES = ((-1, 1), (0.45, 0.6), (0.99, 1))
_GAUSSIAN = ((-1.5, 1.5), (-6, 6), (-14, 14), (-39, 39))

CASES = {
    "exp": Case(np.exp, _EXPONENTS),
    "exp2": Case(np.exp2, (*_EXPONENTS, (-1100, 1100))),
    "expm1": Case(np.expm1, _EXPONENTS),
    "log": Case(np.log, _LOGARITHMS),
    "log2": Case(np.log2, _LOGARITHMS),
    "log10": Case(np.log10, _LOGARITHMS),
    "log1p": Case(np.log1p, ((-1, 1), (0, 10), (-0.01, 0.01))),
    "sin": Case(np.sin, _ANGLES),
    "cos": Case(np.cos, _ANGLES),
    "tan": Case(np.tan, _ANGLES),
    "arcsin": Case(np.arcsin, _SINES),
    "arccos": Case(np.arccos, _SINES),
    "arctan": Case(np.arctan, ((-1, 1), (-4, 4), (-100, 100))),
    "arctan2": Case(np.arctan2, ((-1, 1), (0, 10)), 2),
    "sinh": Case(np.sinh, _EXPONENTS),
    "cosh": Case(np.cosh, _EXPONENTS),
    "tanh": Case(np.tanh, ((-1, 1), (-4, 4), (-22, 22))),
    "hypot": Case(np.hypot, ((-1, 1), (0, 10)), 2),
    "erf": Case(_special_function("erf"), ((-1, 1), (0.9, 1.3), (-6.5, 6.5)), needs_mpmath=True),
    "erfc": Case(_special_function("erfc"), _GAUSSIAN, needs_mpmath=True),
    "power": Case(np.power, ((0, 2), (0, 30)), 2),
    "elu": Case(lambda x: np.where(x >= 0, x, np.expm1(x)), _EXPONENTS, bound=4),
    "sigmoid": Case(_sigmoid, _EXPONENTS, bound=4),
    "softplus": Case(lambda x: np.logaddexp(0, x), _EXPONENTS, bound=4),
    "swish": Case(_swish, _EXPONENTS, bound=8),
    "swish_with_slope": Case(_swish, ((-2, 2), (-11, 11), (-30, 30)), 2, bound=8),
    "mish": Case(lambda x: _gated(x, np.tanh(np.logaddexp(0, x))), _EXPONENTS, bound=8),
    "gelu": Case(_gelu, _GAUSSIAN, bound=8, needs_mpmath=True),
    "gelu_tanh": Case(_gelu_tanh, _GAUSSIAN, bound=8),
}


def special_values(dtype: DType) -> Array:
    """Values at which functions change their behaviour, with their neighbours and both signs."""
    info = np.finfo(dtype)
    tiny, largest = float(info.smallest_normal), float(info.max)
    limits = [math.log(largest), math.log(largest) + math.log(2), math.log(tiny), info.maxexp, info.minexp]
    middle = np.array([0.5, 1, 2, 3, 2.0**info.nmant, 2.0 ** (info.nmant + 1), 2 * tiny, *limits], dtype)
    ends = np.array([0, info.smallest_subnormal, tiny / 3, tiny, 2.5, 100, largest / 2, largest, np.inf, np.nan], dtype)
    values = np.concatenate([ends, middle, np.nextafter(middle, np.inf), np.nextafter(middle, -np.inf)])
    return np.concatenate([values, -values])


def random_bits(random: np.random.Generator, dtype: DType, count: int) -> Array:
    """Floats of every size, but no NaN."""
    x = np.frombuffer(random.bytes(count * dtype.itemsize), dtype)
    return np.where(np.isnan(x), 1, x)


def _hard_inputs(name: str, dtype: DType, random: np.random.Generator, count: int) -> list[list[Array]]:
    info = np.finfo(dtype)
    if name in ("sin", "cos", "tan"):
        quadrants = np.concatenate([np.arange(count), random.integers(0, 1 << 23, count)])
        # The floats of each type that come closest to a multiple of π/2.
        closest = 16367173 * 2.0**72 if dtype == F32 else 6381956970095103 * 2.0**797
        return [[quadrants * 2 * np.arctan(np.longdouble(1))], [np.array([closest])]]
    if name == "power":
        # Results of every size, where the error of the logarithm is multiplied most.
        near_one = 1 + random.uniform(-1, 1, count) * 2.0 ** -random.integers(2, info.nmant - 4, count)
        bases = [near_one, random.uniform(0.68, 1.45, count), np.abs(random_bits(random, dtype, count))]
        whole = [random.uniform(-9, 9, count), random.integers(-40, 40, count)]
        bases.append(random.uniform(0.9, 1.1, count))
        edge = [np.array([0.99218726]), np.array([-10858.268])]  # where the tables' logarithm has its largest low part
        return [whole, edge, *([x, random.uniform(-1.2, 1.01, count) * info.maxexp / np.log2(x)] for x in bases)]
    if CASES[name].arity == 2:
        x = random_bits(random, dtype, count)
        if name == "swish_with_slope":
            return [[x, random.uniform(-100, 20, count) / x]]
        return [[x, x * random.uniform(-2, 2, count)]]
    return [[random.choice([-1, 1], count) * 2.0 ** random.uniform(-60, 7, count)]]


def sample(name: str, dtype: DType, count: int, *, flushed: bool = False) -> list[Array]:
    """Operands for a case: special values, and `count` each of random bits, its ranges and hard inputs.

    Without `flushed`, some are subnormal.
    """
    case, random = CASES[name], np.random.default_rng(0)
    if case.needs_mpmath and dtype == F64:
        count //= MPMATH_THINNING
    with np.errstate(all="ignore"):
        groups = [
            list(np.array(list(itertools.product(special_values(dtype), repeat=case.arity))).T),
            [random_bits(random, dtype, count) for _ in range(case.arity)],
            *([random.uniform(*interval, count) for _ in range(case.arity)] for interval in case.ranges),
            [random.uniform(-2, 2, count // 8) * np.finfo(dtype).smallest_normal for _ in range(case.arity)],
            *_hard_inputs(name, dtype, random, count),
        ]
        operands = [np.concatenate([part.astype(dtype) for part in parts]) for parts in zip(*groups)]
        least = np.finfo(dtype).smallest_normal * flushed
        return [np.where(np.abs(x) < least, np.copysign(0, x), x) for x in operands]


def true_values(name: str, operands: list[Array]) -> Any:
    wider = np.float64 if operands[0].dtype == F32 else np.longdouble
    with np.errstate(all="ignore"):
        return CASES[name].truth(*(x.astype(wider) for x in operands))


def ulp_errors(result: Array, truth: Array, *, flushed: bool = False) -> Any:
    """Each error in ULPs of the true value. A wrong NaN, infinity or sign of zero is an infinite error."""
    info = np.finfo(result.dtype)
    with np.errstate(all="ignore"):
        spacing = np.ldexp(np.ones_like(truth), np.maximum(np.frexp(truth)[1] - 1, info.minexp) - info.nmant)
        spacing = np.where(truth == 0, info.smallest_subnormal, spacing)
        # Where subnormals are flushed, a zero may stand for any of them.
        shortfall = np.maximum(np.abs(truth) - info.smallest_normal * flushed, 0)
        errors = np.where(result == 0, shortfall, np.abs(result - truth)) / spacing
        errors = np.where(np.isinf(result) & (result == truth.astype(result.dtype)), 0, errors)
        errors = np.where(np.isnan(errors) | (np.signbit(result) != np.signbit(truth)), np.inf, errors)
    return np.where(np.isnan(result) & np.isnan(truth), 0, errors)


def _compiled(name: str, operands: list[Array], target: str) -> Any:
    if name == "gelu_tanh":
        return eltc.gelu(*operands, approximate="tanh", target=target)
    return getattr(eltc, name.removesuffix("_with_slope"))(*operands, target=target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", default=list(CASES), help="all of them if left out")
    parser.add_argument("--targets", nargs="+", default=["cpu", "x86-64-v2", "vulkan"])
    parser.add_argument("--count", type=int, default=200_000, help="inputs in each group")
    options = parser.parse_args()
    if np.finfo(np.longdouble).nmant <= np.finfo(F64).nmant:
        parser.error("the true values need a long double that is wider than float64")
    columns = [f"{dtype} {target}" for dtype in (F32, F64) for target in options.targets]
    print("| Function | Bound |", " | ".join(columns), "|")
    print("|---|" + "--:|" * (len(columns) + 1))
    for name in options.functions:
        cells = [f"`{name}`", str(CASES[name].bound)]
        for dtype in (F32, F64):
            for target in options.targets:
                flushed = target.startswith("vulkan")
                operands = sample(name, dtype, options.count, flushed=flushed)
                errors = ulp_errors(_compiled(name, operands, target), true_values(name, operands), flushed=flushed)
                cells.append(f"{errors.max():.2f}")
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
