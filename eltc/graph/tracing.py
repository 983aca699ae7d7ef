"""Runs a user's function on stand-ins for its arguments, and records the graph that it builds."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from eltc.base import dtypes, limits
from eltc.base.arrays import as_array, python_number
from eltc.base.dtypes import DType
from eltc.base.errors import ArgumentError, DTypeError, ShapeError, TraceError, as_refusal, is_eltcs
from eltc.base.symbolic import Shape
from eltc.base.traversal import post_order
from eltc.graph.call_context import CallContext
from eltc.graph.cells import Cell
from eltc.graph.lengths import Length, NamedLength, Varying, length_of
from eltc.graph.nodes import Graph, Node, Shapes
from eltc.graph.op import OPS, Typing


class _State(threading.local):
    active = False
    ops = 0
    label: str | None = None
    shapes: Shapes | None = None
    reads_shapes = False
    is_call = False  # and not an export, so that the next call may have other lengths
    call: CallContext | None = None
    entered_by: FrameType | None = None
    outer: Mapping[str, Any] = {}  # the state before that frame's block


state = _State()
_IDLE = {name: value for name, value in vars(_State).items() if not name.startswith("_")}

# NumPy's functions that work inside a kernel, by name. `eltc.numpy` fills it.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def _call(name: str, *args: Any, **kwargs: Any) -> Tracer:
    result: Tracer = OPS[name].function(*args, **kwargs)
    return result


def _forward(name: str) -> Callable[..., Tracer]:
    """An operand such as `x[mask]` gets its turn first."""
    return lambda *operands: NotImplemented if hasattr(type(operands[-1]), "_as_tracer") else _call(name, *operands)


def _operators(name: str) -> tuple[Callable[[Tracer, Any], Tracer], ...]:
    """The plain, the reflected and the augmented form of a binary operator."""

    def augmented(self: Tracer, other: Any) -> Tracer:
        if hasattr(type(other), "_stored_in"):  # an array with labels, which lines its axes up
            other = other._stored_in(self)
        return self.updated(_call(name, self, other), name)

    return _forward(name), lambda self, other: _call(name, other, self), augmented


class Tracer:
    """Stands for an array while a function is traced. `eltc.numpy.tracer` gives it the rest of an array's interface."""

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
        if self.cell.is_array:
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
        return tuple(Length(n) if state.is_call and isinstance(n, int) else length_of(n) for n in shape_of(self))

    @shape.setter
    def shape(self, _: Any) -> NoReturn:
        raise TraceError("an array's shape cannot be set inside a kernel; write y = y.reshape(...)")

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
        *,
        saturate: bool = False,
    ) -> Tracer:
        result = _call("astype", self, dtype, saturate=saturate)
        if casting != "unsafe" and not np.can_cast(self.dtype, result.dtype, casting):
            raise DTypeError(f"astype: cannot cast from {self.dtype} to {result.dtype} with casting rule {casting!r}")
        result.cell.is_array = self.cell.is_array
        is_kept = not copy and self.cell.is_array and result.dtype == self.dtype and not saturate
        source = self if is_kept else result
        return source if order == "K" else source._in_order(order, copy=None if is_kept else True)

    def updated(self, result: Tracer, name: str) -> Tracer:
        """What an in-place operator gives: this array holding `result`, or for a scalar `result` itself."""
        fits = np.can_cast(result.dtype, self.dtype, "same_kind")
        if not self.ndim and not (self.cell.is_array and fits and not result.ndim):
            return result
        if result.ndim != self.ndim:
            raise ShapeError(f"{name}: an in-place operator cannot store rank {result.ndim} in rank {self.ndim}")
        if not fits:
            raise DTypeError(f"{name}: an in-place operator cannot store {result.dtype} in {self.dtype}")
        self.cell.write((result if result.dtype == self.dtype else result.astype(self.dtype)).node)
        return self

    def __divmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return other // self, other % self

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        length = operator.index(self.shape[0])
        if state.call is not None:
            state.call.plain_lengths.add(int(length))
        return length

    if TYPE_CHECKING:

        def __getitem__(self, key: Any) -> Any: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...
        def __iter__(self) -> Iterator[Tracer]: ...
        def __getattr__(self, name: str) -> Any: ...

    def __repr__(self) -> str:
        if self.cell.node.weak:
            return f"<{self.cell.node.label}, a run-time number, unless jit(static=...) names it>"
        return f"<traced {self.dtype} array of rank {self.ndim}>"


def shape_of(x: Tracer) -> Shape:
    """The shape of a traced array.

    After this, the graph serves only the shapes that it was traced for, unless x depends on no argument.
    """
    if state.shapes is None:
        raise TraceError("a traced array was used after its kernel was traced; return it instead")
    state.reads_shapes |= bool(x.ndim) and x.node.varies
    return state.shapes[x.node] if x.ndim else ()


NamedLength.as_operand = lambda size: apply("size", value=size)


def is_traced(value: Any) -> bool:
    """Whether `value` is traced, or has something traced in its lists, tuples and slices.

    Besides tracers, that is any object with the method `_as_tracer`, such as `x[mask]`.
    """
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple | list):
        return any(map(is_traced, value))
    return isinstance(value, Tracer | NamedLength) or hasattr(type(value), "_as_tracer")


def as_tracer(value: Any, where: str = "a constant") -> Tracer:
    """`value` itself if it is traced, and otherwise a constant."""
    if isinstance(value, Tracer):
        return value
    if hasattr(type(value), "_as_tracer"):
        return value._as_tracer()  # type: ignore[no-any-return]
    if isinstance(value, tuple | list) and is_traced(value):
        return FUNCTIONS["array"](value)  # type: ignore[no-any-return]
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
    attrs = {} if array.flags.c_contiguous else {"strides": array.strides}  # which NumPy's results would follow
    return Tracer(Node(snapshot.dtype, array.ndim, "a constant", number=not array.ndim, constant=snapshot, attrs=attrs))


def _operand(value: Any, where: str) -> Node:
    """A number that follows from a length is passed at run time, so that other lengths share the code."""
    if state.reads_shapes and state.call is not None and state.call.follows_lengths(value):
        if isinstance(value, np.generic):
            return apply("size", value=value.item()).astype(value.dtype).node
        return apply("size", value=value).node
    return as_tracer(value, where).node


@functools.lru_cache(4096)
def _typing(name: str, *operands: tuple[DType, bool]) -> Typing:
    """The typing of an op without attributes. Each operand is its type, and whether it is weak."""
    return OPS[name].rule.resolve([Node(dtype, 0, "", weak).operand_type for dtype, weak in operands], {})


def apply(name: str, *operands: Any, **attrs: Any) -> Tracer:
    """Adds a node for the op `name`. The attributes are its public keywords, as plain data."""
    if not state.active:
        raise TraceError(f"{name}: a traced array was used after its kernel was traced; return it instead")
    state.ops += 1
    if state.ops > limits.MAX_GRAPH_OPS:
        raise TraceError(f"a kernel may have up to {limits.MAX_GRAPH_OPS} ops; split this one")
    op, label = OPS[name], state.label or name
    inputs = tuple(
        value.node if type(value) is Tracer else _operand(value, f"{label}, operand {i + 1}")
        for i, value in enumerate(operands)
    )
    attrs = {key: value for key, value in attrs.items() if value is not None}
    if "dtype" in attrs:
        attrs["dtype"] = dtypes.canonical(attrs["dtype"], f"{label}, dtype=").name
    is_python = all(node.is_python for node in inputs) and "dtype" not in attrs
    if is_python and (converted := op.traits.on_python_bool):
        inputs = tuple(node if node.weak else converted(Tracer(node)).node for node in inputs)
    try:
        if attrs:
            typing = op.rule.resolve([node.operand_type for node in inputs], attrs)
        else:
            typing = _typing(name, *((node.dtype, node.weak) for node in inputs))
    except TypeError as error:
        if isinstance(error, DTypeError):
            raise
        given = ", ".join(f"{node.name_at(i)} is {dtypes.names([node.operand_type])}" for i, node in enumerate(inputs))
        asked = f" with dtype={attrs['dtype']}, which takes only same-kind casts" if "dtype" in attrs else ""
        refusal = DTypeError(f"{label}: {given}{asked}; accepted: {dtypes.names(op.rule.accepts)}")
        is_numpys_too = all(node.dtype in dtypes.ARITHMETIC for node in inputs)
        raise refusal if is_numpys_too else as_refusal(refusal) from None
    ndim = op.geometry.ndim([node.ndim for node in inputs], attrs)
    if ndim > limits.MAX_RANK:
        raise ArgumentError(f"{label}: the result has {ndim} axes; the limit is {limits.MAX_RANK}")
    is_python = is_python and ndim == 0 and typing.result in (dtypes.I64, dtypes.F64, dtypes.BOOL)
    number = is_python and all(node.number for node in inputs)
    weak = (is_python and typing.result == dtypes.F64) or (number and typing.result == dtypes.I64)
    weak |= op.traits.is_python_float
    result = Node(typing.result, ndim, label, weak, number, None, op, inputs, attrs, typing)
    if state.call is not None and state.shapes is not None and not result.varies:
        state.shapes[result]  # so that arrays which stand for constants raise where NumPy's would, inside a `try`
    return Tracer(result)


@contextlib.contextmanager
def labelled(name: str) -> Iterator[None]:
    """Makes messages name the op that the user called, not those that it is composed of."""
    outer, state.label = state.label, state.label or name
    try:
        yield
    finally:
        state.label = outer


class building:
    """Ops can be applied in the block. `shapes` has at least those of the arguments."""

    def __init__(self, shapes: Shapes | None = None, *, is_call: bool = False):
        self._own = {"active": True, "shapes": shapes, "is_call": is_call}

    def __enter__(self) -> None:
        self._outer = dict(vars(state))
        _become(self._own | {"entered_by": sys._getframe(1), "outer": self._outer})

    def __exit__(self, *error: object) -> None:
        _become(self._outer)


def _become(values: Mapping[str, Any]) -> None:
    """Sets this thread's tracing state in one step, which a signal cannot interrupt halfway."""
    vars(state).update({**_IDLE, **values})


def is_active() -> bool:
    """Whether this thread is inside `building`.

    A KeyboardInterrupt can leave that block without running its exit, so this checks that the block's frame is still
    on the stack, and otherwise does the exit's work.
    """
    while state.active and not any(frame is state.entered_by for frame, _ in traceback.walk_stack(sys._getframe())):
        _become(state.outer)
    return state.active


def trace(
    function: Callable[..., Any],
    arguments: Sequence[Node],
    name: str,
    shapes: Sequence[Shape] | None = None,
    *,
    is_call: bool = False,
) -> Graph:
    """The graph of `function`, which is called with one tracer for each of `arguments`, which have these `shapes`.

    It returns an array, or a flat tuple of them.
    """
    with building(None if shapes is None else Shapes(zip(arguments, shapes)), is_call=is_call):
        returned = function(*map(Tracer, arguments))
        returns_tuple = isinstance(returned, tuple | list)
        results = [as_tracer(value, f"{name}, result").node for value in (returned if returns_tuple else [returned])]
        return graph_of(results, arguments, name, returns_tuple=returns_tuple)


def graph_of(results: Sequence[Node], arguments: Sequence[Node], name: str, *, returns_tuple: bool) -> Graph:
    """The part of the running trace that gives `results`."""
    if len(arguments) > limits.MAX_ARGUMENTS:
        raise ArgumentError(f"{name}: got {len(arguments)} arguments; the limit is {limits.MAX_ARGUMENTS}")
    if len(results) > limits.MAX_RESULTS:
        raise TraceError(f"{name} returned {len(results)} arrays; the limit is {limits.MAX_RESULTS}")
    nodes = post_order(results, lambda node: node.inputs)
    if {node for node in nodes if node.is_argument} - set(arguments):
        raise TraceError(f"{name} uses a traced array from another call; pass it as an argument")
    shapes = state.shapes
    traced_shapes = tuple(shapes[node] for node in arguments) if shapes and state.reads_shapes else None
    return Graph(tuple(arguments), tuple(nodes), tuple(results), returns_tuple, traced_shapes)
