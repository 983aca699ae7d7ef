"""Runs a user's function on stand-ins for its arguments, and records the graph that it builds."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from eltc.base import dtypes, limits
from eltc.base.arrays import as_array, python_number
from eltc.base.dtypes import DType
from eltc.base.errors import ArgumentError, DTypeError, ShapeError, TraceError
from eltc.base.traversal import post_order
from eltc.graph.nodes import Graph, Node
from eltc.graph.op import OPS


class _State(threading.local):
    active = False
    ops = 0
    label: str | None = None


state = _State()

_FUNCTIONS: dict[Any, str] = {np.where: "where", np.clip: "clip", np.transpose: "transpose"}
_REDUCTIONS = ("sum", "prod", "mean", "std", "var", "min", "max", "any", "all", "argmin", "argmax", "cumsum")
_USE_NARY = "reduce outside the kernel; to combine several arrays, use eltc.add_n, mean_n, max_n or min_n"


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
        self.node = (result if result.dtype == self.dtype else result.astype(self.dtype)).node
        return self

    return _forward(name), lambda self, other: _call(name, other, self), augmented


class Tracer:
    """Stands for an array while a function is traced."""

    __slots__ = ("node",)

    def __init__(self, node: Node):
        self.node = node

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

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return self.node.ndim

    @property
    def T(self) -> Tracer:
        return self.transpose()

    def astype(self, dtype: Any, *, saturate: bool = False, copy: bool = True) -> Tracer:
        return _call("astype", self, dtype, saturate=saturate)

    def clip(self, min: Any = None, max: Any = None) -> Tracer:
        return _call("clip", self, min, max)

    def transpose(self, *axes: Any) -> Tracer:
        return _call("transpose", self, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None)

    def __divmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Tracer, Tracer]:
        return other // self, other % self

    def __getitem__(self, key: Any) -> Tracer:
        return _call("index", self, key)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **kwargs: Any) -> Tracer:
        name = next((op.name for op in OPS.values() if ufunc.__name__ in op.traits.ufunc_names), ufunc.__name__)
        if method != "__call__":
            raise TraceError(f"{ufunc.__name__}.{method} is not elementwise; {_USE_NARY}")
        if name not in OPS:
            raise TraceError(f"eltc has no op for the ufunc {name}; write it with the ops that `eltc ops` lists")
        if refused := sorted(set(kwargs) - {"dtype"}):
            raise TraceError(
                f"{name}: {refused[0]}= does not work inside a kernel; return the value, and select with np.where"
            )
        if "dtype" not in kwargs and getattr(np, ufunc.__name__, None) is not ufunc:  # SciPy's has its own types
            with contextlib.suppress(TypeError):  # the op then says which types it takes
                kwargs["dtype"] = ufunc.resolve_dtypes((*(as_tracer(x).node.operand_type for x in operands), None))[-1]
        return _call(name, *operands, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Tracer:
        if function not in _FUNCTIONS or (function is np.where and len(args) != 3) or "out" in kwargs:
            advice = _USE_NARY if function.__name__ in _REDUCTIONS else "use the ops that `eltc ops` lists"
            raise TraceError(f"this use of np.{function.__name__} does not work inside a kernel; {advice}")
        return _call(_FUNCTIONS[function], *args, **{k.removeprefix("a_"): v for k, v in kwargs.items()})

    def __bool__(self) -> NoReturn:
        raise TraceError(
            "`if`, `while`, `and`, `or`, `not`, min() and max() need one truth value, but a kernel has one per "
            "element; write eltc.where(x > 0, a, b), &, |, ~, eltc.minimum or eltc.maximum, or name the "
            "parameter in jit(static=...)"
        )

    def _refuse_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(
            "the values of an argument are not known while a kernel is traced; use eltc's ops or NumPy's "
            "ufuncs in place of `math` and np.asarray, or name the parameter in jit(static=...)"
        )

    def _refuse_size(self) -> NoReturn:
        raise TraceError("sizes are not known while a kernel is traced; pass the one you need as an argument")

    __array__ = __float__ = __int__ = __index__ = __round__ = _refuse_value
    __len__ = __iter__ = _refuse_size

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TraceError("a kernel cannot assign to elements; write eltc.where(mask, value, x)")

    def __matmul__(self, other: Any) -> NoReturn:
        raise TraceError("a matrix product is not elementwise; compute it outside the kernel")

    __rmatmul__ = __matmul__

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size"):
            self._refuse_size()
        if name in _REDUCTIONS:
            raise TraceError(f".{name}() is not elementwise; {_USE_NARY}")
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise TraceError(f".{name} does not work inside a kernel; use the ops that `eltc ops` lists")
        raise AttributeError(f"an array inside a kernel has no attribute {name!r}")

    def __repr__(self) -> str:
        if self.node.weak:
            return f"<{self.node.label}, a run-time number, unless jit(static=...) names it>"
        return f"<traced {self.dtype} array of rank {self.ndim}>"


def as_tracer(value: Any, where: str = "a constant") -> Tracer:
    """`value` itself if it is traced, and otherwise a constant."""
    if isinstance(value, Tracer):
        return value
    if (number := python_number(value)) is not None:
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


def trace(function: Callable[..., Any], arguments: Sequence[Node], name: str) -> Graph:
    """The graph of `function`, which is called with one tracer for each of `arguments`."""
    if len(arguments) > limits.MAX_ARGUMENTS:
        raise ArgumentError(f"{name}: got {len(arguments)} arguments; the limit is {limits.MAX_ARGUMENTS}")
    saved = state.active, state.ops, state.label
    state.active, state.ops, state.label = True, 0, None
    try:
        returned = function(*map(Tracer, arguments))
    finally:
        state.active, state.ops, state.label = saved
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
