"""A tracer that stands for an array with labels. Each of its operations is a plain tracer's, with steps around it."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ArgumentError, ShapeError
from eltc.base.traversal import post_order
from eltc.frontends.labelled.axes import counts_axes, is_elementwise_or_broadcast
from eltc.frontends.labelled.scope import Scope
from eltc.graph.cells import Cell
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.ops.shapes import broadcast_to

Names = tuple[Hashable, ...]
# NumPy's functions that call the method of that name, if an object has one.
_DELEGATED = {"all", "any", "argmax", "argmin", "clip", "max", "mean", "min", "prod", "round", "std", "sum", "var"}
_DELEGATED |= {"squeeze", "transpose"}
_ALIASES = {"amax": "max", "amin": "min", "around": "round"}
_BINARY = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift")


class Labelled(Tracer):
    __slots__ = ("is_librarys", "order", "scope")
    library: ClassVar[Any]  # its class, which is asked which methods it has
    skips_nan: ClassVar[frozenset[str]]  # the methods of an ndarray in which the library does
    how_to_skip_nan: ClassVar[str]

    def __init__(self, cell: Cell, scope: Scope, *, is_librarys: bool = True, order: Names | None = None):
        """Wraps a cell. Without eltc, a value that is not the library's would be an ndarray, as that of np.where is.

        `order` is that of the dimensions in the library, where it differs.
        """
        super().__init__(cell)
        self.scope, self.is_librarys, self.order = scope, is_librarys, order

    def _as_tracer(self) -> Tracer:
        return Tracer(self.cell)

    @property
    def _names(self) -> Names | None:
        return self.scope.axes.names(self.node)

    def with_cell(self, cell: Cell) -> Self:
        return type(self)(cell, self.scope, is_librarys=self.is_librarys, order=self.order)

    # What each library defines.

    def _paired(self, operands: Sequence[Any], onto: Names | None = None) -> tuple[list[Any], Names | None]:
        """The operands of an elementwise op as plain tracers that broadcast, and the result's `order`."""
        raise NotImplementedError

    def _meets_the_calls_shape(self, operands: Sequence[Any]) -> bool:
        """Whether, to be paired with an array that has no names, these must first be `_spread`."""
        return False

    def _spread(self, operands: Sequence[Any]) -> list[Any]:
        """The operands as plain tracers that broadcast against an array with all the call's dimensions."""
        raise NotImplementedError

    @staticmethod
    def as_result(x: Tracer, scope: Scope) -> Tracer:
        return x

    def _compare_method(self, name: str, args: Sequence[Any], kwargs: dict[str, Any], *, from_numpy: bool) -> None:
        """Warns where the library's method of this name would give another result than an ndarray's."""
        if name in self.skips_nan and dtypes.is_float(self.dtype):
            x, library = plain(self), self.library.__module__.partition(".")[0]
            self.scope.warn(
                f".{name}() does not skip NaN here, as it does in {library}; {self.how_to_skip_nan}", x != x
            )

    def _compare_operator(self, name: str, operands: Sequence[Any]) -> None:
        """The same for an operator or a ufunc."""

    def _counts_axes(self) -> None:
        """Is called when the function reads an axis by its position."""

    @staticmethod
    def compare_graph(scope: Scope, nodes: Sequence[Node]) -> None:
        """Warns of what only the finished graph shows."""

    # The three kinds of operation.

    def _elementwise(self, name: str, function: Callable[..., Any], operands: Sequence[Any], out: Any = None) -> Any:
        paired, order = self._paired(operands, out._names if isinstance(out, Labelled) else None)
        if is_librarys := any(x.is_librarys for x in labelled_in(operands)):
            self._compare_operator(name, paired)
        return self._labelled(function(*paired), is_librarys=is_librarys, order=order)

    def _method(self, name: str, function: Any, args: Any, kwargs: dict[str, Any], *, from_numpy: bool = False) -> Any:
        """`args` starts with this array."""
        is_librarys = self.is_librarys and hasattr(self.library, name)
        if is_librarys:
            self._compare_method(name, args[1:], kwargs, from_numpy=from_numpy)
        return self.call(function, args, kwargs, is_librarys=is_librarys)

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any], *, is_librarys: bool) -> Any:
        """Calls a function of plain tracers. Its operands are paired by name if it pairs their elements."""
        operands = [*labelled_in([*args, *kwargs.values()])]
        before = [x.node for x in operands]

        def run(replacements: Sequence[Any]) -> Any:
            remaining = iter(replacements)
            positional, keywords = _replaced([args, [*kwargs.values()]], lambda _: next(remaining))
            result = function(*positional, **dict(zip(kwargs, keywords)))
            for x in _tracers_in(result):
                shape_of(x)  # which raises if the operands do not fit
            return result

        paired, order = self._paired(operands) if len({x._names for x in operands if x.ndim}) > 1 else ([], None)
        if self._meets_the_calls_shape([*args, *kwargs.values(), *_shape_given_to(function, args, kwargs)]):
            with contextlib.suppress(ShapeError, ArgumentError):
                spread, others = self._spread(operands), _tracers_in([*args, *kwargs.values()])
                starts = [x.node for x in (*spread, *others)]
                result = run(spread)
                if starts != [x.node for x in (*spread, *others)] or _only_pairs(result, starts):  # it wrote, or paired
                    return self._labelled(result, is_librarys=False, order=None)
        moved = {new.node for new, old in zip(paired, before) if new.node is not old}
        try:
            result = run([*map(plain, operands)])
        except (ShapeError, ArgumentError):
            if not moved or _counts_axes_of(moved, result := run(paired), before):
                raise
        else:
            nodes = _nodes_between(before, result)
            has_written = any(x.node is not node for x, node in zip(operands, before))
            if moved and not has_written and any(map(self.scope.axes.clash_at, nodes)):
                with contextlib.suppress(ShapeError, ArgumentError):
                    result = result if _counts_axes_of(moved, by_name := run(paired), before) else by_name
        if type(result) is Tracer and len({x._names for x in operands if x.ndim}) == 1:
            self.scope.axes.complete(result.node, like=max(before, key=lambda node: node.ndim))
        if _counts_axes_of(set(before), result, before):
            for x in operands:
                x._counts_axes()
        return self._labelled(result, is_librarys=is_librarys, order=order or self.order, like=operands)

    def _like_this(self, value: Any) -> Any:
        """A mask or a value as a plain tracer that broadcasts against this array, if it has no other dimension."""
        names = self._names
        if names and isinstance(value, Labelled) and {*(value._names or ())} <= {*names}:
            return self._paired([value], names)[0][0]
        return plain(value)

    def _stored_in(self, target: Tracer) -> Any:
        """This array as a plain tracer, for `target += self` or `target[...] = self` on a plain one."""
        if self._meets_the_calls_shape([target, self]):
            return self._spread([self])[0]
        return type(self)(target.cell, self.scope, is_librarys=False)._like_this(self)

    def _labelled(self, result: Any, *, is_librarys: bool, order: Names | None, like: Sequence[Labelled] = ()) -> Any:
        """An ndarray that is made of the arrays `like` goes on being paired by name, if it still has their axes."""
        if type(result) in (tuple, list):
            return type(result)(self._labelled(x, is_librarys=is_librarys, order=order, like=like) for x in result)
        if type(result) is not Tracer:
            return result
        names = self.scope.axes.names(result.node)
        if like and not is_librarys:
            union = {name for x in like for name in x._names or ()}
            if not names or not (names in [x._names for x in like] or all(x.ndim < len(union) for x in like)):
                return result
        kept = tuple(name for name in order or () if name in (names or ()))
        is_other = names is not None and len(kept) == len(names) and kept != names
        return type(self)(result.cell, self.scope, is_librarys=is_librarys, order=kept if is_other else None)

    # An ndarray's interface.

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        def function(*values: Any, **keywords: Any) -> Any:
            return plain(self).__array_ufunc__(ufunc, method, *values, **keywords)

        if method != "__call__":
            return self.call(function, operands, options, is_librarys=False)
        outs, mask = options.get("out", ()), [options["where"]] if "where" in options else []
        options |= {"out": tuple(map(plain, outs))} if outs else {}

        def apply(*values: Any) -> Any:
            return function(*values[: len(operands)], **options | dict(zip(["where"], values[len(operands) :])))

        result = self._elementwise(ufunc.__name__, apply, [*operands, *mask], *outs[:1])
        return outs[0] if len(outs) == 1 and result is not NotImplemented else result

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        @functools.wraps(function)
        def apply(*values: Any, **keywords: Any) -> Any:
            others = tuple(Tracer if issubclass(each, Tracer) else each for each in types)
            return plain(self).__array_function__(function, others, values, keywords)

        return self._call_numpy(apply, args, kwargs)

    def _call_numpy(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """`function` is one of NumPy's, in a form that takes plain tracers."""
        name = _ALIASES.get(function.__name__, function.__name__)
        if name in _DELEGATED and args and args[0] is self:
            return self._method(name, function, args, kwargs, from_numpy=True)
        if name in ("copyto", "putmask") and args and args[0] is self:
            return function(*map(self._like_this, args), **{key: self._like_this(x) for key, x in kwargs.items()})
        return self.call(function, args, kwargs, is_librarys=self.is_librarys and name == "flip")  # which indexes

    def __getattr__(self, name: str) -> Any:
        if not callable(found := getattr(plain(self), name)):
            return found

        def function(x: Tracer, /, *args: Any, **kwargs: Any) -> Any:
            return getattr(x, name)(*args, **kwargs)

        return lambda *args, **kwargs: self._method(name, function, (self, *args), kwargs)

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        return self._method("astype", Tracer.astype, (self, *args), kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self._method("__getitem__", lambda x, key: x[key], (self, key), {})

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.is_librarys:
            self._compare_method("__setitem__", (key,), {}, from_numpy=False)
        if key is ... or getattr(value, "ndim", 0) == self.ndim:
            value = self._like_this(value)
        key = self._like_this(key) if getattr(key, "ndim", 0) == self.ndim else key
        plain(self)[_replaced(key, plain)] = plain(value)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __matmul__(self, other: Any) -> Any:
        return self._method("dot", lambda a, b: a @ b, (self, other), {})

    def __round__(self, decimals: int | None = None) -> Any:
        return self._method("round", round, (self, decimals), {})

    @property
    def T(self) -> Any:
        return self._method("T", lambda x: x.T, (self,), {})

    @property  # type: ignore[misc]
    def shape(self) -> tuple[Any, ...]:
        self._counts_axes()
        return self.values.shape

    @property
    def values(self) -> Tracer:
        return self._as_tracer()

    def to_numpy(self) -> Tracer:
        return self._as_tracer()


def _operator(name: str, special: str) -> Callable[..., Any]:
    def method(self: Labelled, *others: Any) -> Any:
        if special == f"__r{name}__":
            return self._elementwise(name, lambda b, a: getattr(a, special)(b), (*others, self))
        out = self if special == f"__i{name}__" and self.ndim else None
        result = self._elementwise(name, lambda a, *b: getattr(a, special)(*b), (self, *others), out)
        return result if out is None else out

    return method


for _name in (*_BINARY, "lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert"):
    for _prefix in ("", "r", "i") if _name in _BINARY else ("",):
        setattr(Labelled, f"__{_prefix}{_name}__", _operator(_name, f"__{_prefix}{_name}__"))


def plain(value: Any) -> Any:
    return value._as_tracer() if isinstance(value, Labelled) else value


def labelled_in(value: Any) -> Iterator[Labelled]:
    if isinstance(value, Labelled):
        yield value
    elif type(value) in (tuple, list):
        for item in value:
            yield from labelled_in(item)


def _replaced(value: Any, replace: Callable[[Labelled], Any]) -> Any:
    if type(value) in (tuple, list):
        return type(value)(_replaced(item, replace) for item in value)
    return replace(value) if isinstance(value, Labelled) else value


def _tracers_in(result: Any) -> list[Tracer]:
    return [x for x in (result if type(result) in (tuple, list) else [result]) if isinstance(x, Tracer)]


def _nodes_between(operands: Sequence[Node], result: Any) -> list[Node]:
    ends = [x.node for x in _tracers_in(result)]
    return [node for node in post_order(ends, lambda x: () if x in operands else x.inputs) if node not in operands]


def _shape_given_to(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Tracer]:
    """For `broadcast_to`, an array of the shape that its operand is to be paired with."""
    if getattr(function, "__name__", "") != "broadcast_to":
        return []
    return [broadcast_to(as_tracer(np.False_), shape) for shape in (*args[1:2], *filter(None, [kwargs.get("shape")]))]


def _only_pairs(result: Any, operands: Sequence[Node]) -> bool:
    """Whether all ops on the way to `result` are elementwise, or broadcasts."""
    steps = [node for node in _nodes_between(operands, result) if node.op]
    return bool(steps) and all(map(is_elementwise_or_broadcast, steps))


def _counts_axes_of(arrays: set[Node], result: Any, operands: Sequence[Node]) -> bool:
    """Whether, on the way to `result`, an op names an axis of a value that comes from `arrays` alone."""
    arrays = set(arrays)
    for node in _nodes_between([*operands, *arrays], result):
        if (inputs := [x for x in node.inputs if x.ndim]) and arrays.issuperset(inputs):
            arrays.add(node)
            if counts_axes(node):
                return True
    return False
