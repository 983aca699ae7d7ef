"""Runs a user's function on stand-ins for its arguments, and records the graph that it builds."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import operator
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from eltc.base import dtypes, limits
from eltc.base.arrays import as_array, python_number
from eltc.base.dtypes import DType
from eltc.base.errors import ArgumentError, DTypeError, NeedsValues, ShapeError, TraceError, is_eltcs
from eltc.base.symbolic import Shape
from eltc.base.traversal import post_order
from eltc.graph.cells import Cell
from eltc.graph.lengths import Length, NamedLength, Varying, length_of
from eltc.graph.nodes import Graph, Node, Shapes
from eltc.graph.op import OPS


class _State(threading.local):
    active = False
    ops = 0
    label: str | None = None
    shapes: Shapes | None = None
    reads_shapes = False
    is_call = False  # and not an export, so that the next call may have other lengths


state = _State()

_MAKE_IT_STATIC = "a number that is passed to a kernel has no value while it is traced, unless jit(static=...) names it"

# NumPy's functions and an array's methods that work inside a kernel, by name. `eltc.numpy` fills them.
FUNCTIONS: dict[str, Callable[..., Any]] = {}
METHODS: dict[str, Callable[..., Any]] = {}


def _call(name: str, *args: Any, **kwargs: Any) -> Tracer:
    result: Tracer = OPS[name].function(*args, **kwargs)
    return result


def _forward(name: str) -> Callable[..., Tracer]:
    return lambda *operands: _call(name, *operands)


def _operators(name: str) -> tuple[Callable[[Tracer, Any], Tracer], ...]:
    """The plain, the reflected and the augmented form of a binary operator."""

    def augmented(self: Tracer, other: Any) -> Tracer:
        result = _call(name, self, other)
        if self.ndim == 0:  # a number, which cannot change
            return result
        if result.ndim != self.ndim:
            raise ShapeError(f"{name}: an in-place operator cannot store rank {result.ndim} in rank {self.ndim}")
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise DTypeError(f"{name}: an in-place operator cannot store {result.dtype} in {self.dtype}")
        self.cell.replace((result if result.dtype == self.dtype else result.astype(self.dtype)).node)
        return self

    return _forward(name), lambda self, other: _call(name, other, self), augmented


def _as_from_numpy(result: Any) -> Any:
    """On Python numbers alone, a function of NumPy's gives a scalar of its own, which is not weak."""
    if isinstance(result, tuple):
        return tuple(map(_as_from_numpy, result))
    return result.astype(result.dtype) if isinstance(result, Tracer) and result.cell.node.is_python else result


class Tracer:
    """Stands for an array while a function is traced."""

    __slots__ = ("cell",)

    def __init__(self, value: Node | Cell):
        self.cell = value if isinstance(value, Cell) else Cell(value)

    __add__, __radd__, __iadd__ = _operators("add")
    __sub__, __rsub__, __isub__ = _operators("subtract")
    __mul__, __rmul__, __imul__ = _operators("multiply")
    __truediv__, __rtruediv__, __itruediv__ = _operators("divide")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators("floor_divide")
    __mod__, __rmod__, __imod__ = _operators("remainder")
    __pow__, __rpow__, __ipow__ = _operators("power")
    __and__, __rand__, __iand__ = _operators("bitwise_and")
    __or__, __ror__, __ior__ = _operators("bitwise_or")
    __xor__, __rxor__, __ixor__ = _operators("bitwise_xor")
    __lshift__, __rlshift__, __ilshift__ = _operators("left_shift")
    __rshift__, __rrshift__, __irshift__ = _operators("right_shift")
    __lt__, __le__ = _forward("less"), _forward("less_equal")
    __gt__, __ge__ = _forward("greater"), _forward("greater_equal")
    __eq__, __ne__ = _forward("equal"), _forward("not_equal")  # type: ignore[assignment]
    __neg__, __pos__ = _forward("negative"), _forward("identity")
    __abs__, __invert__ = _forward("abs"), _forward("invert")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` asks for this, so the user's code takes the branch that it would take without eltc."""
        node = self.cell.node
        if is_eltcs(sys._getframe(1)):
            return Tracer
        if node.ndim or (node.is_argument and not node.number):
            return np.ndarray
        return node.python_type if node.is_python else node.dtype.type

    @property
    def node(self) -> Node:
        return self.cell.read()

    @property
    def dtype(self) -> DType:
        return self.cell.node.dtype

    @property
    def ndim(self) -> int:
        return self.cell.node.ndim

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(Length(size) if state.is_call else length_of(size) for size in shape_of(self))  # type: ignore[arg-type]

    @shape.setter
    def shape(self, _: Any) -> NoReturn:
        raise TraceError("an array's shape cannot be set inside a kernel; write y = y.reshape(...)")

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return FUNCTIONS["transpose"](self)

    @property
    def mT(self) -> Any:
        return FUNCTIONS["swapaxes"](self, -1, -2)

    @property
    def real(self) -> Tracer:
        return self

    @property
    def imag(self) -> Any:
        return FUNCTIONS["imag"](self)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def __round__(self, decimals: int | None = None) -> Any:
        if decimals is None and not self.ndim:  # which gives a Python int
            self._refuse_value()
        return FUNCTIONS["round"](self, decimals or 0)

    def astype(self, dtype: Any, *, saturate: bool = False, copy: bool = True) -> Tracer:
        result = _call("astype", self, dtype, saturate=saturate)
        return self if not copy and self.ndim and result.dtype == self.dtype and not saturate else result

    def __divmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return other // self, other % self

    def __getitem__(self, key: Any) -> Any:
        return METHODS["__getitem__"](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        METHODS["__setitem__"](self, key, value)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return operator.index(self.shape[0])

    def __iter__(self) -> Iterator[Tracer]:
        return (self[i] for i in range(len(self)))

    def __array_ufunc__(self, *args: Any, **kwargs: Any) -> Any:
        return _as_from_numpy(METHODS["__array_ufunc__"](self, *args, **kwargs))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name not in FUNCTIONS:
            METHODS["__refuse__"](f"np.{name}", function.__name__)
        return _as_from_numpy(FUNCTIONS[name](*args, **kwargs))

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return np

    def __bool__(self) -> NoReturn:
        raise TraceError(
            "`if`, `while`, `and`, `or`, `not`, min() and max() need one truth value, but a kernel has one per "
            "element; write eltc.where(x > 0, a, b), &, |, ~, eltc.minimum or eltc.maximum, or name the "
            "parameter in jit(static=...)"
        )

    def _refuse_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NeedsValues(
            "the values of an argument are not known while a kernel is traced; write np.sin(x) in place of `math`, "
            "x.astype(float) in place of float(x), or name the parameter in jit(static=...)"
        )

    __array__ = __float__ = __int__ = __index__ = _refuse_value

    def __matmul__(self, other: Any) -> Any:
        return METHODS["__matmul__"](self, other)

    __rmatmul__ = __matmul__

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return functools.partial(METHODS[name], self)
        if not name.startswith("_"):
            if hasattr(np.ndarray, name):
                METHODS["__refuse__"](f".{name}", name)
            if (node := self.cell.node).is_python and hasattr(node.python_type, name):
                raise AttributeError(f".{name}: {_MAKE_IT_STATIC}")
        raise AttributeError(f"an array inside a kernel has no attribute {name!r}")

    def __repr__(self) -> str:
        if self.cell.node.weak:
            return f"<{self.cell.node.label}, a run-time number, unless jit(static=...) names it>"
        return f"<traced {self.dtype} array of rank {self.ndim}>"


@contextlib.contextmanager
def explaining_type_errors() -> Iterator[None]:
    """Where Python refuses a tracer itself, as the key of a dict or in a format, it names only the class."""
    try:
        yield
    except TypeError as error:
        if Tracer.__name__ in str(error) and _MAKE_IT_STATIC not in getattr(error, "__notes__", ()):
            error.add_note(_MAKE_IT_STATIC)
        raise


def shape_of(x: Tracer) -> Shape:
    """After this, the graph serves only the shapes that it was traced for."""
    if state.shapes is None:
        raise TraceError("a traced array was used after its kernel was traced; return it instead")
    state.reads_shapes |= bool(x.ndim)
    return state.shapes[x.node] if x.ndim else ()


NamedLength.as_operand = lambda size: apply("size", value=size)


def as_tracer(value: Any, where: str = "a constant") -> Tracer:
    """`value` itself if it is traced, and otherwise a constant."""
    if isinstance(value, Tracer):
        return value
    if isinstance(value, NamedLength):
        return apply("size", value=value.size)
    if (number := python_number(value)) is not None:
        if isinstance(value, Varying):
            return apply("size", value=number)
        dtype = dtypes.I64 if isinstance(number, int) else dtypes.F64
        return Tracer(Node(dtype, 0, "a constant", weak=True, number=True, constant=number))
    if value is None or isinstance(value, str):
        raise DTypeError(f"{where}: got {value!r}; accepted: an array or a number")
    array = as_array(value, where)
    snapshot = np.array(array, dtypes.canonical(array.dtype, where), order="C")
    snapshot.flags.writeable = False
    return Tracer(Node(snapshot.dtype, array.ndim, "a constant", number=array.ndim == 0, constant=snapshot))


def apply(name: str, *operands: Any, **attrs: Any) -> Tracer:
    """Adds a node for the op `name`. The attributes are its public keywords, as plain data."""
    if not state.active:
        raise TraceError(f"{name}: a traced array was used after its kernel was traced; return it instead")
    state.ops += 1
    if state.ops > limits.MAX_GRAPH_OPS:
        raise TraceError(f"a kernel may have up to {limits.MAX_GRAPH_OPS} ops; split this one")
    op, label = OPS[name], state.label or name
    inputs = tuple(as_tracer(value, f"{label}, operand {i + 1}").node for i, value in enumerate(operands))
    attrs = {key: value for key, value in attrs.items() if value is not None}
    if "dtype" in attrs:
        attrs["dtype"] = dtypes.canonical(attrs["dtype"], f"{label}, dtype=").name
    is_python = all(node.is_python for node in inputs) and "dtype" not in attrs
    if is_python and (converted := op.traits.on_python_bool):
        inputs = tuple(node if node.weak else converted(Tracer(node)).node for node in inputs)
    types = [node.operand_type for node in inputs]
    try:
        typing = op.rule.resolve(types, attrs)
    except TypeError as error:
        if isinstance(error, DTypeError):
            raise
        given = ", ".join(f"{node.name_at(i)} is {dtypes.names([types[i]])}" for i, node in enumerate(inputs))
        asked = f" with dtype={attrs['dtype']}, which takes only same-kind casts" if "dtype" in attrs else ""
        raise DTypeError(f"{label}: {given}{asked}; accepted: {dtypes.names(op.rule.accepts)}") from None
    ndim = op.geometry.ndim([node.ndim for node in inputs], attrs)
    if ndim > limits.MAX_RANK:
        raise ArgumentError(f"{label}: the result has {ndim} axes; the limit is {limits.MAX_RANK}")
    number = is_python and ndim == 0 and typing.result in (dtypes.I64, dtypes.F64, dtypes.BOOL)
    weak = number and typing.result != dtypes.BOOL
    return Tracer(Node(typing.result, ndim, label, weak, number, None, op, inputs, attrs, typing))


@contextlib.contextmanager
def labelled(name: str) -> Iterator[None]:
    """Makes messages name the op that the user called, not those that it is composed of."""
    outer, state.label = state.label, state.label or name
    try:
        yield
    finally:
        state.label = outer


@contextlib.contextmanager
def building(shapes: Shapes | None = None, *, is_call: bool = False) -> Iterator[None]:
    """Ops can be applied in the block. `shapes` has at least those of the arguments."""
    saved = dict(vars(state))
    vars(state).update(active=True, ops=0, label=None, shapes=shapes, reads_shapes=False, is_call=is_call)
    try:
        yield
    finally:
        vars(state).clear()
        vars(state).update(saved)


def trace(
    function: Callable[..., Any],
    arguments: Sequence[Node],
    name: str,
    shapes: Sequence[Shape] | None = None,
    *,
    is_call: bool = False,
) -> Graph:
    """The graph of `function`, which is called with one tracer for each of `arguments`, which have these `shapes`."""
    if len(arguments) > limits.MAX_ARGUMENTS:
        raise ArgumentError(f"{name}: got {len(arguments)} arguments; the limit is {limits.MAX_ARGUMENTS}")
    with building(None if shapes is None else Shapes(zip(arguments, shapes)), is_call=is_call):
        graph = _graph_of(function(*map(Tracer, arguments)), arguments, name)
        return dataclasses.replace(graph, traced_shapes=tuple(shapes)) if shapes and state.reads_shapes else graph


def _graph_of(returned: Any, arguments: Sequence[Node], name: str) -> Graph:
    returns_tuple = isinstance(returned, tuple | list)
    values = returned if returns_tuple else [returned]
    if not 0 < len(values) <= limits.MAX_RESULTS or any(v is None or isinstance(v, dict | tuple) for v in values):
        raise TraceError(
            f"{name} returned {type(returned).__name__}; "
            f"return an array, or a flat tuple of 1 to {limits.MAX_RESULTS} arrays"
        )
    results = tuple(as_tracer(value, f"{name}, result").node for value in values)
    nodes = post_order(results, lambda node: node.inputs)
    if {node for node in nodes if node.is_argument} - set(arguments):
        raise TraceError(f"{name} uses a traced array from another call; pass it as an argument")
    return Graph(tuple(arguments), tuple(nodes), results, returns_tuple)
