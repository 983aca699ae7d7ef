"""Every function and method in the tables, against plain NumPy: its values, its keywords, and its memory."""

import contextlib
import inspect

import numpy as np
import pytest

import eltc
from eltc.api.structure import flatten
from eltc.numpy import FUNCTIONS, METHODS
from support.arrays import assert_same
from support.effort import EXHAUSTIVE, sampled
from support.numpy_calls import KEYWORDS, X, call, numpy_function

NAMES = [*sorted(FUNCTIONS), *(f".{name}" for name in sorted(METHODS))]
SOME = sampled(NAMES, "array", "asarray", "ascontiguousarray", "broadcast_arrays", "reshape", "sum", "nanvar", ".conj")
LAYOUTS = {"C": np.copy, "F": np.asfortranarray, "strided": lambda x: np.repeat(x, 2, 1)[:, ::2]}
# What NumPy has and a kernel refuses. All other keywords have NumPy's effect.
REFUSED = {
    *(
        "array ndmax",
        "clip order",
        "fill_diagonal wrap",
        "einsum order",
        "einsum casting",
        "gradient edge_order",
        "interp period",
        "pad mode",
    ),
    *("lib.stride_tricks.sliding_window_view writeable", "linalg.norm ord", "searchsorted sorter"),
    *(f"{name} {keyword}" for name in ("matmul", "matvec", "vecdot", "vecmat") for keyword in KEYWORDS),
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning", "error::FutureWarning")


def parameters_in_numpy(name):
    function = getattr(np.ndarray, name[1:]) if name[0] == "." else numpy_function(name)
    return list(inspect.signature(function).parameters.values())


def assert_same_results(actual, expected):
    """With the same lists, and with Python's numbers and types as they are."""
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected):
            assert_same_results(*pair)
    elif isinstance(expected, np.ndarray | np.generic):
        assert_same(
            np.asarray(actual), np.asarray(expected), ulp=64 if expected.dtype.kind == "f" else 0, any_zero=True
        )
    else:
        assert actual == expected


def traced(function, x):
    return eltc.jit(lambda x: {"result": function(x), "operand": x}, inplace=False).reference(x)["result"]


@pytest.mark.parametrize("name", NAMES)
def test_values(name):
    for dtype in (np.float32, np.int16) if EXHAUSTIVE else [np.float32]:
        assert_same_results(traced(lambda x: call(name, x), X.astype(dtype)), call(name, X.astype(dtype)))


@pytest.mark.parametrize("part", range(8))
@pytest.mark.exhaustive
def test_values_compiled(part, target):
    def together(x):
        return [call(name, x.copy()) for name in NAMES[part::8]]

    assert_same_results(eltc.jit(lambda x: {"all": together(x)}, target=target)(X)["all"], together(X))


@pytest.mark.parametrize("name", SOME)
def test_each_keyword_has_numpys_effect_or_is_refused(name):
    parameters = parameters_in_numpy(name)
    keywords = {p.name for p in parameters if p.default is not p.empty and p.kind is not p.POSITIONAL_ONLY}
    if any(p.kind is p.VAR_KEYWORD for p in parameters) and name != "piecewise":  # which passes them on
        keywords |= {"dtype", "where", "casting", "order", "keepdims", "initial"}
    for keyword, value in ((each, value) for each in sorted(keywords) for value in KEYWORDS[each]):

        def function(x, keyword=keyword, value=value):
            if keyword == "where" and "clip" in name:  # without out=, the other elements have any value
                return call(name, x, where=value, out=x * 2)
            if keyword != "out":
                return call(name, x, **{keyword: value})
            out = np.array(call(name, x.copy()))
            out[...] = 0
            return call(name, x, out=out) is out, out

        try:
            expected = function(X.copy())
        except (TypeError, ValueError, IndexError):
            continue
        is_refused = f"{name.lstrip('.')} {keyword}" in REFUSED
        with contextlib.suppress(eltc.TraceError) if is_refused else contextlib.nullcontext():
            assert_same_results(traced(function, X), expected)


@pytest.mark.parametrize("name", NAMES)
def test_positional_parameters_are_in_numpys_order(name):
    def optional(parameters):
        positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        return {i: p.name for i, p in enumerate(positional) if p.default is not p.empty}

    ours = optional(inspect.signature(METHODS[name[1:]] if name[0] == "." else FUNCTIONS[name]).parameters.values())
    theirs = optional(parameters_in_numpy(name))
    assert all(ours[i] == theirs[i] for i in ours.keys() & theirs.keys())


@pytest.mark.parametrize("name", SOME)
def test_a_result_shares_memory_where_numpys_does(name):
    cases = [{}] + [
        {p.name: value}
        for p in parameters_in_numpy(name)
        if p.name in ("axis", "copy", "order", "n", "decimals", "dtype")
        for value in ([0] if p.name in ("n", "decimals") else ["f4"] if p.name == "dtype" else KEYWORDS[p.name])
    ]
    cases = [each for each in cases if not REFUSED.intersection(f"{name} {keyword}" for keyword in each)]
    for layout, keywords in ((layout, keywords) for layout in LAYOUTS.values() for keywords in cases):

        def after_writes(x, writable, keywords=keywords):
            """Results after a write to the operand, and the operand after a write to each of them."""
            results = [y for y in flatten(call(name, x, **keywords))[0] if isinstance(y, np.ndarray)]
            x[...] = 5
            seen = [y.copy() for y in results]
            for y, is_writable in zip(results, writable or [y.flags.writeable for y in results]):
                if is_writable:
                    y[...] = 1
            return seen, x, [bool(y.flags.writeable) for y in results]

        try:
            *expected, writable = after_writes(layout(X), None)
        except (TypeError, ValueError, IndexError, FutureWarning):
            continue
        assert_same_results(traced(lambda x, writable=writable: after_writes(x, writable)[:2], layout(X)), expected)
