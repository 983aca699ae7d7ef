"""The elementary functions as graphs of primitives, on every kind of target, without the compiler."""

import functools
import itertools
import runpy
from types import SimpleNamespace

import numpy as np
import pytest

from eltc.base.dtypes import F32, F64
from eltc.base.traversal import post_order
from eltc.scalar import elementary
from eltc.scalar.values import Value, const
from support.interpreter import flushed, interpret
from support.paths import ROOT

pytestmark = pytest.mark.skipif(np.finfo(np.longdouble).nmant < 63, reason="needs a wide long double")

accuracy = SimpleNamespace(**runpy.run_path(str(ROOT / "tools/measure_accuracy.py")))
MODULO = ["fmod", "remainder", "floor_divide"]

each_type = pytest.mark.parametrize("dtype", [F32, F64], ids=str)
each_machine = pytest.mark.parametrize(
    "machine",
    [{}, {"picks": True}, {"fused": False}, {"flush": True}, {"fused": False, "flush": True}],
    ids=["fused", "picks", "unfused", "fused, flushing", "unfused, flushing"],
)


def function_of(name):
    function = getattr(elementary, name.removesuffix("_with_slope"))
    parameter = {"elu": 1, "swish": 1, "mish": 20}.get(name)
    return function if parameter is None else lambda x: function(x, const(parameter, x.dtype))


def primitives_of(name, dtype):
    arity = 2 if name in MODULO else accuracy.CASES[name].arity
    root = function_of(name)(*(Value("input", (), dtype, i) for i in range(arity)))
    return post_order([root], lambda x: x.args[1:] if x.primitive == "either" else x.args)


@functools.lru_cache(maxsize=4)
def problem(name, dtype, flush):
    operands = accuracy.sample(name, dtype, 5000, flushed=flush)
    return operands, accuracy.true_values(name, operands)


def assert_same_bits(result, expected, *operands):
    same = (result == expected) & (np.signbit(result) == np.signbit(expected))
    wrong = ~(same | np.isnan(result) & np.isnan(expected))
    assert not wrong.any(), [x[wrong][:5] for x in (*operands, result, expected)]


@each_machine
@each_type
@pytest.mark.parametrize("name", accuracy.CASES)
def test_error_is_within_the_bound(name, dtype, machine):
    flush = "flush" in machine
    operands, truth = problem(name, dtype, flush)
    result = interpret(function_of(name), *operands, **machine)
    errors = accuracy.ulp_errors(result, truth, flushed=flush)
    worst = errors.argmax()
    assert errors[worst] <= accuracy.CASES[name].bound, [x[worst] for x in (*operands, result, truth)]


@each_machine
@each_type
@pytest.mark.parametrize("name", MODULO)
def test_modulo_has_numpys_bits(name, dtype, machine):
    random, count, info = np.random.default_rng(0), 2000, np.finfo(dtype)
    seen = flushed if "flush" in machine else lambda x: x
    any_size = accuracy.random_bits(random, dtype, count)
    divisors = random.uniform(-10, 10, count).astype(dtype)
    with np.errstate(all="ignore"):
        groups = [
            np.array(list(itertools.product(accuracy.special_values(dtype), repeat=2))).T,
            (accuracy.random_bits(random, dtype, count), any_size),
            (any_size * 2.0 ** random.uniform(-2, info.nmant + 4, count), any_size),
            (divisors * random.integers(-1000, 1000, count), divisors),
            (divisors * random.integers(-4 << info.nmant, 4 << info.nmant, count), divisors),
            random.integers(-20, 20, (2, count)),
            random.uniform(-30, 30, (2, count)) * info.smallest_normal,
        ]
        x, y = (seen(np.concatenate([part.astype(dtype) for part in parts])) for parts in zip(*groups))
        expected = getattr(np, name)(x, y)
    assert_same_bits(seen(interpret(function_of(name), x, y, **machine)), seen(expected), x, y)


@each_machine
@each_type
@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("exp", [[0, -np.inf]], [1, 0]),
        ("exp2", [np.arange(-126, 128)], 2.0 ** np.arange(-126, 128)),
        ("expm1", [[-100, -np.inf]], [-1, -1]),
        ("log2", [2.0 ** np.arange(-126, 128)], np.arange(-126, 128)),
        ("log10", [10.0 ** np.arange(11)], np.arange(11)),
        ("cos", [[0, np.pi]], [1, -1]),
        ("sin", [[np.pi / 2]], [1]),
        ("arcsin", [[1, -1]], [np.pi / 2, -np.pi / 2]),
        ("arccos", [[1, 0, -1]], [0, np.pi / 2, np.pi]),
        ("arctan", [[1, np.inf]], [np.pi / 4, np.pi / 2]),
        ("arctan2", [[0, 1, np.inf], [-0.0, 0, -np.inf]], [np.pi, np.pi / 2, 3 * np.pi / 4]),
        ("cosh", [[0]], [1]),
        ("tanh", [[30, -np.inf]], [1, -1]),
        ("hypot", [[3, 5, 0], [4, -12, -7]], [5, 13, 7]),
        ("erf", [[7, -np.inf]], [1, -1]),
        ("erfc", [[0, np.inf, -np.inf]], [1, 0, 2]),
        ("power", [[-2, 0, 1.5, 2, 10, -1], [3, 3, 3, 100, 2, np.inf]], [-8, 0, 3.375, 2.0**100, 100, 1]),
        ("sigmoid", [[0, np.inf, -np.inf]], [0.5, 1, 0]),
        ("softplus", [[100, -np.inf]], [100, 0]),
        ("swish", [[100, -np.inf]], [100, -0.0]),
        ("gelu", [[100, -np.inf]], [100, -0.0]),
    ],
)
def test_well_known_values_are_exact(name, operands, expected, dtype, machine):
    operands = [np.array(x, dtype) for x in operands]
    assert_same_bits(interpret(function_of(name), *operands, **machine), np.array(expected, dtype), *operands)


@each_machine
@each_type
def test_power_of_small_integers_is_exact(dtype, machine):
    pairs = [(x, y) for x in range(-60, 61) for y in range(24) if abs(x) ** y < 2 ** np.finfo(dtype).nmant]
    x, y = np.array(pairs, dtype).T.copy()
    expected = np.array([base**exponent for base, exponent in pairs], dtype)
    assert_same_bits(interpret(elementary.power, x, y, **machine), expected, x, y)


@each_machine
@each_type
@pytest.mark.parametrize("name", ["elu", "swish"])
def test_a_constant_parameter_gives_the_bits_of_a_variable_one(name, dtype, machine):
    (x,) = accuracy.sample(name, dtype, 2000)
    general = interpret(getattr(elementary, name), x, np.ones_like(x), **machine)
    assert_same_bits(flushed(interpret(function_of(name), x, **machine)), flushed(general), x)


@each_type
def test_parameters_of_elu_and_mish(dtype):
    x = np.array([-1, 1, 3, 50], dtype)
    np.testing.assert_allclose(interpret(elementary.elu, x, x * 0 + 2), [2 * np.expm1(-1), 1, 3, 50], 1e-6)
    for threshold in (-2, 1, np.inf, np.nan):
        expected = np.where(x > threshold, x, x * np.tanh(np.logaddexp(0, x)))
        np.testing.assert_allclose(interpret(elementary.mish, x, np.full_like(x, threshold)), expected, 1e-6)


@pytest.mark.parametrize("name", [*accuracy.CASES, *MODULO])
def test_float32_runs_on_any_device(name):
    assert all(value.dtype.itemsize <= 4 and value.primitive != "fma" for value in primitives_of(name, F32))


@each_type
@pytest.mark.parametrize("name", sorted(accuracy.CASES.keys() - {"sin", "cos", "tan", "power"}))
def test_cheap_functions_do_not_branch(name, dtype):
    assert not {"branch", "loop"} & {value.primitive for value in primitives_of(name, dtype)}
