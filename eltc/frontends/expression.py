"""Expression strings, with numexpr's syntax and NumPy's types. They are parsed and traced, never executed."""

from __future__ import annotations

import ast
import collections
import difflib
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eltc.api.arguments import Parameters
from eltc.api.kernel import Kernel
from eltc.base import limits, python_numbers
from eltc.base.errors import ArgumentError
from eltc.base.traversal import post_order
from eltc.graph.tracing import FUNCTIONS, as_tracer
from eltc.ops import OPS

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "remainder",
    ast.Pow: "power",
    ast.BitAnd: "bitwise_and",
    ast.BitOr: "bitwise_or",
    ast.BitXor: "bitwise_xor",
    ast.LShift: "left_shift",
    ast.RShift: "right_shift",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.USub: "negative",
    ast.UAdd: "identity",
    ast.Invert: "invert",
}
_ALIASES = {
    "absolute": "abs",
    "clamp": "clip",
    "conj": "identity",
    "copy": "identity",
    "mod": "remainder",
    "pow": "power",
    "real": "identity",
}
_REDUCTIONS = {"sum": "add_n", "prod": "prod_n", "min": "minimum", "max": "maximum", "mean": "mean_n"}
_ADVICE: dict[type[ast.AST], str] = {
    ast.BoolOp: "write & and |, with parentheses around each comparison",
    ast.UnaryOp: "write ~ or logical_not(x)",
    ast.Compare: "compare two values with <, <=, ==, !=, >= or >; for a range, write (a < x) & (x < b)",
    ast.IfExp: "write where(condition, a, b)",
    ast.Attribute: 'call functions by their bare names, as in sin(x) or astype(x, "float32")',
    ast.Subscript: "index the array before you pass it",
    ast.Constant: "eltc has only bools, integers and real floats, and no complex numbers",
}
_ACCEPTED = "accepted: variables, numbers, elementwise operators and calls of the ops that `eltc ops` lists"
_MAX_CONSTANT_BITS = 4096  # past every type's range, and small enough for any arithmetic to be instant
_MAX_QUOTED = 60
_SCOPES = ("local_dict", "global_dict")  # numexpr's names


def _reduction(name: str) -> Callable[..., Any]:
    def reduce(x: Any, axis: Any = None) -> Any:
        if not isinstance(axis, int | tuple | None):
            raise ArgumentError(f"expression: {name}() takes an axis; for two arrays, write {_REDUCTIONS[name]}(a, b)")
        return OPS[name].function(x, axis)

    return reduce


@functools.cache
def _functions() -> dict[str, Callable[..., Any]]:
    ops = (op for op in OPS.values() if op.traits.public or (hasattr(np, op.name) and op.family == "ufunc"))
    return {
        **{op.name: op.function for op in ops if op.name != "dynamic_quantize"},
        **{name: _reduction(name) for name in _REDUCTIONS},
        "round": lambda x: FUNCTIONS["round"](as_tracer(x)),
        "ones_like": lambda x: FUNCTIONS["ones_like"](as_tracer(x)),
        "imag": lambda x: FUNCTIONS["imag"](as_tracer(x)),
    }


def _function(name: str) -> Callable[..., Any]:
    if function := _functions().get(_ALIASES.get(name, name)):
        return function
    if name == "complex":
        raise ArgumentError("expression: eltc has no complex numbers; compute the two parts by themselves")
    close = difflib.get_close_matches(name, _functions(), n=3)
    hint = f" (the nearest: {', '.join(close)})" if close else ""
    raise ArgumentError(f"expression: there is no function {_short(name)!r}{hint}; `eltc ops` lists them all")


def _short(text: str) -> str:
    return text if len(text) <= _MAX_QUOTED else f"{text[:_MAX_QUOTED]}..."


def _parse(source: str) -> ast.expr:
    try:
        return ast.parse(source, mode="eval").body
    except SyntaxError as error:
        near = (error.text or source)[max((error.offset or 0) - _MAX_QUOTED // 2, 0) :].rstrip("\\\n ")
        raise ArgumentError(f"expression: {error.msg}, in {_short(near)!r}") from None
    except ValueError as error:
        raise ArgumentError(f"expression: {error}") from None
    except (RecursionError, MemoryError):  # the two ways in which Python's parser runs out of stack
        raise ArgumentError(
            "expression: it is nested too deeply for Python's parser; "
            "put the terms of a long chain in groups, with parentheses"
        ) from None


def _bounded(constant: Any) -> Any:
    if isinstance(constant, int) and constant.bit_length() > _MAX_CONSTANT_BITS:
        raise OverflowError
    return constant


class Expression:
    """A parsed expression, as a function to trace.

    Its parameters are `parameters`, or else its variables in the order in which they appear.
    """

    __name__ = "expression"

    def __init__(self, text: str, parameters: Sequence[str] | None = None):
        if len(text) > limits.MAX_EXPRESSION_LENGTH:
            raise ArgumentError(
                f"expression: it has {len(text)} characters; the limit is {limits.MAX_EXPRESSION_LENGTH}"
            )
        if not text.strip():
            raise ArgumentError("expression: it is empty")
        self._text = text
        self._source = " \\\n".join(text.strip().splitlines())  # so that a line may break anywhere
        self._nodes = post_order([_parse(self._source)], self._operands)
        self.variables = tuple(dict.fromkeys(node.id for node in self._nodes if isinstance(node, ast.Name)))
        self._parameters = self.variables if parameters is None else tuple(parameters)
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in self._parameters]
        )

    def _operands(self, node: ast.expr) -> Sequence[ast.expr]:
        """The allow-list: any node that is not matched here is refused."""
        match node:
            case ast.Name() | ast.Constant(value=None | int() | float() | str()):
                return []
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return [operand]
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return [left, right]
            case ast.Tuple(elements) | ast.List(elements):
                return elements
            case ast.Call(ast.Name(name), arguments, keywords) if self._are_distinct(keywords):
                Parameters(_function(name), name).check(len(arguments), [str(k.arg) for k in keywords])
                return [*arguments, *(keyword.value for keyword in keywords)]
        advice = _ADVICE.get(type(node.func if isinstance(node, ast.Call) else node), _ACCEPTED)
        raise ArgumentError(f"expression: {self._quoted(node)} is not allowed; {advice}")

    @staticmethod
    def _are_distinct(keywords: Sequence[ast.keyword]) -> bool:
        return len({keyword.arg for keyword in keywords} - {None}) == len(keywords)

    def _quoted(self, node: ast.expr) -> str:
        return repr(_short((ast.get_source_segment(self._source, node) or "").replace("\\\n", "")))

    def __call__(self, *arguments: Any) -> Any:
        variables = dict(zip(self._parameters, arguments))
        values: dict[ast.expr, Any] = {}
        for node in self._nodes:
            values[node] = self._value(node, values, variables)
        return values[self._nodes[-1]]

    def _value(self, node: ast.expr, values: Mapping[ast.expr, Any], variables: Mapping[str, Any]) -> Any:
        match node:
            case ast.Name(name):
                return variables[name]
            case ast.Constant(constant):
                return self._constant(node, lambda: constant)
            case ast.Tuple(elements) | ast.List(elements):
                return tuple(values[element] for element in elements)
            case ast.Call(ast.Name(name), arguments, keywords):
                options = {str(keyword.arg): values[keyword.value] for keyword in keywords}
                return _function(name)(*(values[argument] for argument in arguments), **options)
        assert isinstance(node, ast.UnaryOp | ast.BinOp | ast.Compare)
        name = _OPERATORS[type(node.ops[0] if isinstance(node, ast.Compare) else node.op)]
        operands = [values[operand] for operand in self._operands(node)]
        if python_numbers.is_foldable(name, operands):  # so that 2**-1 and 10**20 mean what they do in NumPy code
            return self._constant(node, lambda: python_numbers.fold(name, operands))
        return OPS[name].function(*operands)

    def _constant(self, node: ast.expr, compute: Callable[[], Any]) -> Any:
        try:
            return _bounded(compute())
        except OverflowError:
            raise ArgumentError(f"expression: {self._quoted(node)} is too large for any type") from None
        except python_numbers.NO_RESULT as error:
            raise ArgumentError(f"expression: {self._quoted(node)} has no value: {error}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Expression, (self._text, self._parameters)  # pickle would recurse into the tree


@functools.lru_cache(maxsize=256)
def _kernels(text: str) -> tuple[tuple[str, ...], Kernel, Kernel]:
    """The variables, the exact kernel and the fast one."""
    expression = Expression(text)
    exact = Kernel(expression)
    return expression.variables, exact, exact.with_options(fast=True)


def evaluate(expr: str, variables: Mapping[str, Any] | None = None, /, **names: Any) -> Any:
    """Computes an expression such as "clip(a*b + c, 0, 6)" in one kernel.

    Its variables come from the keywords, or else from `variables`, `local_dict` or `global_dict`: each a mapping, a
    DataFrame or a Dataset. The last two keywords, `out`, `target`, `order` and `fast` are options, unless the
    expression has a variable of that name.
    """
    if not isinstance(expr, str):
        raise ArgumentError(f"evaluate: the expression is a {type(expr).__name__}; accepted: a string")
    used, exact, fast = _kernels(expr)
    scopes = {"variables": variables} | {name: names.get(name) for name in _SCOPES if name not in used}
    for name, scope in scopes.items():
        if scope is not None and not hasattr(scope, "keys"):  # which lets a data frame in
            raise ArgumentError(f"evaluate: {name} is a {type(scope).__name__}; accepted: a mapping from name to value")
    found = collections.ChainMap(*(scope for scope in scopes.values() if scope is not None))  # type: ignore[arg-type]
    if missing := [name for name in used if name not in names and name not in found]:
        raise ArgumentError(
            f"evaluate: there is no value for {_short(', '.join(missing))}; pass each variable by keyword "
            "or in a mapping, since none is taken from the caller"
        )
    values = [names.pop(name) if name in names else found[name] for name in used]
    if "dtype" in names:
        raise ArgumentError('evaluate: there is no option dtype; write astype(x, "float64") in the expression')
    options = {name: names[name] for name in ("out", "target", "order") if name in names}
    return (fast if names.get("fast") else exact)(*values, **options)
