"""Expression strings. Most cases use the reference, which traces as a call does but compiles nothing."""

import pickle

import numexpr
import numpy as np
import pandas
import pytest

import eltc
from eltc.base import limits
from eltc.frontends import expression
from eltc.frontends.expression import Expression

VALUES = {
    "a": np.array([0.25, -1.5, 2.5, 0.75], np.float32),
    "b": np.array([2, 0.5, -3, 0.75], np.float32),
    "i": np.array([7, -7, 100, 0], np.int8),
    "j": np.array([2, 3, 1, 5], np.int8),
    "m": np.arange(6, dtype=np.int16).reshape(2, 3),
    "k": 3,
}
a, b, i, j, m, k = VALUES.values()


def reference(text):
    parsed = Expression(text)
    return eltc.Kernel(parsed).reference(*(VALUES[name] for name in parsed.variables))


def assert_same(got, expected):
    np.testing.assert_array_equal(got, np.asarray(expected), strict=True)


@pytest.mark.parametrize(
    "operator",
    ["+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>", "<", "<=", "==", "!=", ">=", ">"],
)
@pytest.mark.parametrize("form", ["i {} j", "i {} 2", "k {} j", "7 {} 2"])
def test_operators_are_numpys(operator, form):
    text = form.format(operator)
    assert_same(reference(text), eval(text, dict(VALUES)))


@pytest.mark.parametrize(
    "text",
    [
        "-a",
        "+a",
        "~(a > b)",
        "a * 2.5",
        "a * 2**-1",
        "a * 10**20",
        "a + (1 << 70) // (1 << 68)",
        "a + 1**(10**30)",
        "(a > 0) & True",
        "where(a > b, a, 0)",
        "abs(i)",
        "round(a)",
        "round(i)",
        "real(a) + conj(a) + copy(a) + imag(a)",
        "ones_like(i)",
        "clip(a, None, 1)",
        "maximum(a, b) % 2",
        "transpose(m, (-1, 0))",
        'add(i, j, dtype="int32")',
    ],
)
def test_numpy_gives_the_same(text):
    assert_same(reference(text), eval(text, {**vars(np), **VALUES}))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("arctan2(a, b) + log1p(abs(a))", lambda: eltc.arctan2(a, b) + eltc.log1p(eltc.abs(a))),
        ('quantize(a, 1/255, -3, "int8")', lambda: eltc.quantize(a, 1 / 255, -3, "int8")),
        ("gelu(a, approximate='tanh')", lambda: eltc.gelu(a, approximate="tanh")),
        ("leaky_relu(a, alpha=b)", lambda: eltc.leaky_relu(a, b)),
        ("\n  a +\r\n\n b\n   * 2  # a comment\n", lambda: a + b * 2),
    ],
)
def test_ops_and_their_options(text, expected):
    assert_same(reference(text), eltc.jit(expected).reference())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("a +", "invalid syntax, in 'a +'"),
        ("a = 1", "invalid syntax"),
        ("a # and\n + b", "expression: "),
        ("a\0", "null bytes"),
        ("a and b", "write & and |"),
        ("not a", "logical_not"),
        ("0 < a < 1", "(a < x) & (x < b)"),
        ("a if b else 0", "where(condition"),
        ("a[0]", "'a[0]' is not allowed"),
        ("a @ b", "'a @ b' is not allowed"),
        ("a.__class__", "is not allowed"),
        ("np.sin(a)", "bare names"),
        ("(lambda: a)()", "is not allowed"),
        ("[x for x in a]", "is not allowed"),
        ("add(*a, b)", "is not allowed"),
        ("sin(a, **b)", "is not allowed"),
        ("sin(a, dtype='float32', dtype='float64')", "expression: "),
        ("a + 1j", "real floats"),
        ("__import__('os')", "no function '__import__'"),
        ("index(a, 0)", "no function 'index'"),
        ("sqr(a)", "sqrt"),
        ("max(a, a)", "write maximum"),
        ("where(a, b)", "it takes (condition, x, y, dtype)"),
        ("sin(a, out=b)", "unexpected keyword argument 'out'"),
        ("a & b", "a is float32"),
        ("a + 'x'", "accepted: an array or a number"),
        ("i + 1000", "does not fit int8"),
        ("a + 9**9**9", "'9**9**9' is too large"),
        ("a + (1 << 10**10)", "too large"),
        ("a + 2**4000 * 2**4000", "too large"),
        ("a + 1e308**2", "too large"),
        ("a + 1/0", "'1/0' has no value"),
        ("a + (-8)**0.5", "complex"),
        ("a + (1 << -1)", "has no value"),
        pytest.param("a + 0x" + "f" * 5000, "too large", id="long literal"),
        pytest.param("(" * 1000 + "a" + ")" * 1000, "too many nested", id="parentheses"),
        pytest.param("-" * 50_000 + "a", "nested too deeply", id="signs"),
        pytest.param("a" + "**a" * 30_000, "nested too deeply", id="powers"),
        pytest.param("a" + "+a" * 45_000, "", id="long sum"),
        pytest.param("a" + " " * limits.MAX_EXPRESSION_LENGTH, "the limit is 100000", id="length"),
    ],
)
def test_mistakes_get_a_short_message(text, message):
    with pytest.raises(eltc.Error) as error:
        reference(text)
    assert message in str(error.value)
    assert len(str(error.value)) < 400


def test_variables_are_never_the_callers():
    with pytest.raises(eltc.ArgumentError, match="no value for a, b"):
        eltc.evaluate("a + b")


@pytest.mark.parametrize("arguments", [(3,), (b"a",), ("a", [a])])
def test_arguments_of_the_wrong_type(arguments):
    with pytest.raises(eltc.ArgumentError, match="accepted: a"):
        eltc.evaluate(*arguments)


def test_runs_with_options(target):
    out = np.empty(4, np.float32)
    assert eltc.evaluate("clip(a*b + k, 0, 6)", VALUES, k=1, out=out, target=target) is out
    assert_same(out, np.clip(a * b + 1, 0, 6))


def test_options_reach_the_kernel(compilations):
    with pytest.raises(eltc.TargetError):
        eltc.evaluate("a", a=a, target="nowhere")
    with pytest.raises(eltc.ArgumentError, match="order"):
        eltc.evaluate("a", a=a, order="F")
    for fast in (False, True):
        np.testing.assert_allclose(eltc.evaluate("a / 3", a=a, fast=fast), a / 3, rtol=1e-6)
    assert len(compilations) == 2


def test_a_variable_wins_over_an_option():
    names = {"out": a, "target": b, "order": 2, "fast": 3.0, "expr": a, "variables": b}
    total, product = eltc.evaluate("out + target + order, fast * expr * variables", **names)
    assert_same(total, a + b + 2)
    assert_same(product, 3.0 * a * b)


def test_compiles_once_and_keeps_a_bounded_number_of_kernels(compilations):
    for scale in (1.5, 2.5):
        assert_same(eltc.evaluate("a * scale - 7", a=a, scale=scale), a * scale - 7)
    assert len(compilations) == 1
    assert expression._kernels.cache_info().maxsize is not None


def test_fuses_inside_a_kernel():
    assert_same(eltc.jit(lambda x: eltc.evaluate("x + 1", x=x) * 2).reference(a), (a + 1) * 2)


def test_a_sum_of_1000_terms():
    text = " + ".join("ab"[n % 2] for n in range(1000))
    assert_same(eltc.evaluate(text, a=a, b=b), (a + b) * 500)
    assert_same(pickle.loads(pickle.dumps(eltc.Kernel(Expression(text)))).reference(a, b), (a + b) * 500)


def test_1000_variables():
    kernel = eltc.Kernel(Expression("+".join(f"x{n}" for n in range(1000))))
    assert_same(kernel.reference(*[a] * 1000), a * 1000)


def test_every_real_function_of_numexpr():
    x, y = np.linspace(0.1, 0.9, 6), np.linspace(2, 1, 6)
    for name in set(numexpr.expressions.functions) - {"complex", "contains"}:
        binary = name in ("arctan2", "copysign", "fmod", "hypot", "maximum", "minimum", "nextafter")
        text = "where(x > 0.5, x, y)" if name == "where" else f"{name}(x, y)" if binary else f"{name}(x)"
        expression = Expression(text, ["x", "y"])
        np.testing.assert_allclose(
            eltc.jit(expression).reference(x, y), numexpr.evaluate(text, {"x": x, "y": y}), 1e-14
        )
    assert eltc.evaluate("sum(x * x, axis=0)", x=np.int32([[1, 2], [3, 4]])).tolist() == [10, 20]


def test_numexprs_dictionaries_and_a_data_frame():
    frame = pandas.DataFrame({"a": [1.0, 2.0], "b": [10.0, 20.0]})
    assert eltc.evaluate("a + b * k", local_dict=frame, global_dict={"k": 2, "a": 0}).tolist() == [21, 42]
    assert eltc.evaluate("local_dict + 1", local_dict=np.ones(1)).tolist() == [2]
