"""Reaches what no stand-in can: `table[i]` on a real array, `float(x)`, and a call of something kept earlier.

Where a trace fails at such a place, the functions of that module are compiled again from their source, with each
`a[key]` as `hooks.subscripted(a)[key]` and each `f(...)` as `hooks.called(f)(...)`. They run that code while the
function is traced again. The hooks change nothing unless they meet a tracer, so other threads may run it too.
"""

from __future__ import annotations

import ast
import contextlib
import functools
import gc
import linecache
import types
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from eltc.base.process import no_fork
from eltc.graph.tracing import is_traced
from eltc.numpy import interception
from eltc.numpy.conversion import as_float
from eltc.numpy.known import is_known
from eltc.numpy.memory import borrowed
from eltc.numpy.registry import writable

_HOOKS = "\0eltc's hooks"  # a constant that stands for them in the syntax tree


class _Table:
    def __init__(self, array: Any):
        self._array = array

    def __getitem__(self, key: Any) -> Any:
        return (borrowed(self._array) if is_traced(key) else self._array)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        (writable(self._array) if is_traced([key, value]) and not is_known([key, value]) else self._array)[key] = value


class _Hooks:
    @staticmethod
    def subscripted(value: Any) -> Any:
        return _Table(value) if issubclass(type(value), np.ndarray) else value

    @staticmethod
    def called(value: Any) -> Any:
        if value is float:
            return as_float
        if value is map:
            return lambda function, *iterables, **options: map(_Hooks.called(function), *iterables, **options)
        if interception.is_scalar_type(value):
            return interception.ScalarType(value)
        if isinstance(getattr(value, "__self__", value) if type(value) is types.BuiltinMethodType else value, np.ufunc):
            return functools.partial(interception.call_ufunc, value)
        if type(value) is types.BuiltinMethodType and type(value.__self__) is np.ndarray:
            return functools.partial(interception.call_method, value.__self__, value.__name__)
        return interception.function_stand_in(value) if interception.is_numpys_function(value) else value


class _Transformer(ast.NodeTransformer):
    def _through(self, hook: str, value: ast.expr) -> ast.expr:
        return ast.copy_location(ast.Call(ast.Attribute(ast.Constant(_HOOKS), hook, ast.Load()), [value], []), value)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        node.value = self._through("subscripted", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        node.func = self._through("called", node.func)
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return node  # its annotation may be kept as text


def _inner(code: types.CodeType) -> list[types.CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]


def _with_hooks(code: types.CodeType) -> types.CodeType:
    def replaced(constant: Any) -> Any:
        if isinstance(constant, types.CodeType):
            return _with_hooks(constant)
        return _Hooks if isinstance(constant, str) and constant == _HOOKS else constant

    return code.replace(co_consts=tuple(map(replaced, code.co_consts)))


def _pairs(old: types.CodeType, new: types.CodeType) -> Iterator[tuple[types.CodeType, types.CodeType]]:
    yield old, new
    olds, news = _inner(old), _inner(new)
    if [each.co_qualname for each in olds] == [each.co_qualname for each in news]:
        for pair in zip(olds, news):
            yield from _pairs(*pair)


@functools.lru_cache(32)
def _rewritten(source: str, file: str) -> Mapping[types.CodeType, types.CodeType]:
    """The new code for each piece of the old. Code that was not compiled from this very text finds no entry."""
    try:
        with warnings.catch_warnings(action="ignore"):  # the import has given them already
            tree = ast.parse(source)
            old = compile(tree, file, "exec", dont_inherit=True)
            new = compile(ast.fix_missing_locations(_Transformer().visit(tree)), file, "exec", dont_inherit=True)
    except (SyntaxError, RecursionError):
        return {}
    return dict(_pairs(old, _with_hooks(new)))


Replacement = tuple[types.FunctionType, types.CodeType, types.CodeType]  # a function, its own code, and the new


def replacements_around(frame: types.FrameType) -> list[Replacement]:
    """Those for the functions of the frame's module. None if its code has no source, or is new code already."""
    file = frame.f_code.co_filename
    codes = _rewritten("".join(linecache.getlines(file, frame.f_globals)), file)
    if frame.f_code not in codes:
        return []
    functions = (each for each in gc.get_referrers(frame.f_globals) if type(each) is types.FunctionType)
    with no_fork:
        own = {each: _own_code.get(each, each.__code__) for each in functions}
    return [(function, code, codes[code]) for function, code in own.items() if code in codes]


_users: Counter[types.FunctionType] = Counter()
_own_code: dict[types.FunctionType, types.CodeType] = {}


@contextlib.contextmanager
def replacing(replacements: Collection[Replacement]) -> Iterator[None]:
    """The functions run their new code until the last thread that needs it has left this block."""
    with no_fork:
        for function, old, new in replacements:
            _users[function] += 1
            _own_code[function], function.__code__ = old, new
    try:
        yield
    finally:
        with no_fork:
            for function, _, _ in replacements:
                _users[function] -= 1
                if not _users[function]:
                    del _users[function]
                    function.__code__ = _own_code.pop(function)
