"""How NumPy would lay a traced array out in memory, which decides whether some functions give a view or a copy."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.errors import ArgumentError, TraceError
from eltc.base.symbolic import dense_strides
from eltc.base.traversal import post_order
from eltc.graph.cells import Cell, View
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, as_tracer, shape_of, state
from eltc.numpy.registry import register, writable
from eltc.ops import layout

_ANYWHERE = np.zeros(1, np.uint64)  # where each model starts


def view_of(
    x: Any,
    name: str,
    take: Callable[[Tracer], Tracer],
    put: Callable[[Tracer, Tracer], Tracer],
    in_numpy: Callable[[Array], Array],
    shares: Callable[[], bool | None] = lambda: True,
) -> Tracer:
    """Arguments are as in `View`, on tracers."""
    base = borrowed(x) if isinstance(x, np.ndarray) else as_tracer(x)
    if not base.cell.is_array:  # a scalar has no memory to share
        return take(base)
    on_nodes = (lambda node: take(Tracer(node)).node), (lambda *nodes: put(*map(Tracer, nodes)).node)
    return Tracer(base.cell.viewed(View(name, *on_nodes, in_numpy, functools.cache(shares))))


def borrowed(array: Array) -> Tracer:
    """A constant, for views of it. A write to one would not reach the array, and so is refused."""
    return view_of(as_tracer(array), "table", lambda base: base, lambda _, new: writable(array), np.asarray)


def read_only(name: str) -> Callable[[Tracer, Tracer], Tracer]:
    """The `put` of a view that cannot be written."""

    def refuse(base: Tracer, new: Tracer) -> Tracer:
        raise ArgumentError(f"{name}: assignment destination is read-only; take a .copy() first")

    return refuse


def model(cell: Cell) -> Array | None:
    """An array with this one's shape and strides, whose elements must not be read. None if they are unknown."""
    if cell.view is not None and cell.base is not None and (shares := cell.view.shares()) is not False:
        base = model(cell.base) if shares else None
        return None if base is None else cell.view.in_numpy(base)
    node, shape = cell.first, shape_of(Tracer(cell.first))
    if not all(isinstance(size, int) for size in shape):
        return None
    strides: Any
    if cell.order == "given":
        strides = _given_strides(node)
    elif cell.order != "K" or node.ndim < 2 or _is_in_c_order(node):
        dense = dense_strides(shape[::-1])[::-1] if cell.order == "F" else dense_strides(shape)
        strides = [stride * node.dtype.itemsize for stride in dense]
    else:
        strides = None
    if strides is None:
        return None
    bits = np.lib.stride_tricks.as_strided(_ANYWHERE.view(f"u{node.dtype.itemsize}"), shape, strides)  # type: ignore[arg-type]
    return bits.view(node.dtype)


def _given_strides(argument: Node) -> tuple[int, ...] | None:
    state.reads_shapes = True
    return state.call.strides_of(argument) if state.call else None


_in_c_order: weakref.WeakKeyDictionary[Node, bool] = weakref.WeakKeyDictionary()


def _is_in_c_order(result: Node) -> bool:
    """Whether all that a new array is computed from is in C order, in which NumPy then stores it too."""
    for node in post_order([result], lambda node: () if node in _in_c_order or node.ndim < 2 else node.inputs):
        if node not in _in_c_order:
            _in_c_order[node] = node.ndim < 2 or (_keeps_c_order(node) and all(map(_in_c_order.get, node.inputs)))
    return _in_c_order[result]


def _keeps_c_order(node: Node) -> bool:
    if node.op is not None:  # not a transpose, nor a table's rows, which NumPy stores index by index
        return node.op.traits.result_order != "free" and not (node.attrs.get("aligned") is False and node.attrs["axis"])
    if not node.is_argument and not node.attrs:
        return True
    if (strides := _given_strides(node) if node.is_argument else node.attrs["strides"]) is None:
        return False
    steps = [abs(step) for step, size in zip(strides, shape_of(Tracer(node))) if step and size != 1]
    return steps == sorted(steps, reverse=True)


def reshapes_in_place(cell: Cell, reshape: Callable[[Array], Array]) -> bool | None:
    """Whether NumPy gives a view. `reshape` raises a ValueError where it would have to copy."""
    if is_contiguous(cell, "C"):
        return True
    if (array := model(cell)) is None:
        return None
    try:
        reshape(array)
    except ValueError:
        return False
    return True


def _owner(cell: Cell) -> Cell | None:
    """That of the array's memory. None if that is unknown."""
    while cell.view is not None and cell.base is not None and (shares := cell.view.shares()) is not False:
        if shares is None:
            return None
        cell = cell.base
    return cell


def _register_sharing(test: Callable[[Array, Array], bool]) -> None:
    def shares(first: Any, second: Any, /, max_work: Any = None) -> bool:
        """Two arguments never do: each is the function's own, or else a call refuses them if one is written."""
        cells = [as_tracer(x).cell for x in (first, second)]
        owners = [*map(_owner, cells)]
        if None not in owners and (owners[0] is not owners[1] or not cells[0].is_array):
            return False
        if cells[0] is cells[1]:
            return True
        if None in owners or (a := model(cells[0])) is None or (b := model(cells[1])) is None:
            raise TraceError("whether NumPy would have these two arrays share memory is not known inside a kernel")
        return test(a, b)

    register(shares, test.__name__)


_register_sharing(np.shares_memory)
_register_sharing(np.may_share_memory)


def is_contiguous(cell: Cell, order: str) -> bool | None:
    if cell.view is None and (cell.order == order or (cell.node.ndim < 2 and cell.order != "given")):
        return True
    return None if (array := model(cell)) is None else bool(array.flags[order])  # type: ignore[index]


def in_order(x: Tracer, order: Any, *, copy: bool | None) -> Tracer:
    """x as an array in this order. `copy` is as for np.array: always, only if needed, or never."""
    order = "K" if order is None else str(order).upper()
    if order not in ("K", "A", "C", "F"):
        raise ArgumentError(f"order must be one of 'C', 'F', 'A', or 'K' (got {order!r})")
    if copy or not x.cell.is_array:
        return _copy(x, resolved_order(x, order))
    if order in ("K", "A"):
        return x
    cell = x.cell
    if copy is False and is_contiguous(cell, order) is False:
        raise ArgumentError("Unable to avoid copy while creating an array as requested")
    name = "contiguous form"
    take, shares = functools.partial(_copy, order=order), functools.partial(is_contiguous, cell, order)
    result = view_of(x, name, take, lambda _, new: new, np.asarray, shares)
    result.cell.order = order  # which counts if it is a copy
    return result


def resolved_order(x: Tracer, order: Any) -> Any:
    """ "A" as "F" for an array that is in Fortran order alone, and otherwise as "C"."""
    if order != "A":
        return order
    if x.ndim < 2 or is_contiguous(x.cell, "C"):
        return "C"
    if (is_fortran := is_contiguous(x.cell, "F")) is None:
        raise TraceError('the order that NumPy would store this array in is not known in a kernel; give "C" or "F"')
    return "F" if is_fortran else "C"


def _copy(x: Tracer, order: Any) -> Tracer:
    if order == "F" and x.ndim > 1:  # so that what is computed from it is not taken to be in C order
        x = layout.transpose(layout.transpose(x))
    result = Tracer((x.astype(x.dtype) if x.node.is_python else x).node)
    result.cell.order, result.cell.is_array = order, True
    return result


class Flags:
    """`x.flags`. An array whose layout is unknown counts as not contiguous, so that code which cares copies it."""

    aligned = True
    writebackifcopy = False

    def __init__(self, x: Tracer):
        self._cell = x.cell

    c_contiguous = contiguous = property(lambda self: bool(is_contiguous(self._cell, "C")))
    f_contiguous = fortran = property(lambda self: bool(is_contiguous(self._cell, "F")))
    forc = property(lambda self: self.c_contiguous or self.f_contiguous)

    @property
    def owndata(self) -> bool:
        return self._cell.view is None

    @property
    def writeable(self) -> bool:
        return self.owndata or (array := model(self._cell)) is None or bool(array.flags.writeable)

    @writeable.setter
    def writeable(self, _: bool) -> None:
        """A kernel's results are new arrays, which can be written."""

    def __getitem__(self, name: str) -> Any:
        short = {"C": "c_contiguous", "F": "f_contiguous", "W": "writeable", "O": "owndata", "A": "aligned"}
        return getattr(self, short.get(name, name.lower()))
