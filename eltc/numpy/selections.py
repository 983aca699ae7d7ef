"""`x[mask]` and `np.where(mask)`, whose lengths depend on the values. Each is kept as a whole array and its mask."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from eltc.base.errors import ArgumentError, TraceError, is_eltcs
from eltc.graph.nodes import Node
from eltc.graph.tracing import FUNCTIONS, Tracer, as_tracer, state
from eltc.numpy.creation import as_element
from eltc.numpy.known import known_value
from eltc.numpy.memory import view_of
from eltc.numpy.reducing import losing_value
from eltc.numpy.registry import check, function_and_method, name_of, register
from eltc.ops.indexing import index
from eltc.ops.layout import normalize_axes
from eltc.ops.ternary import where

# Functions of which each element depends only on those in its place, with the parameters that are such operands.
_ELEMENTWISE: dict[str, slice] = {
    **dict.fromkeys(("around", "astype", "copy", "digitize", "fix", "imag", "interp", "isin", "nan_to_num"), slice(1)),
    **dict.fromkeys(("i0", "isneginf", "isposinf", "round", "sinc"), slice(1)),
    **dict.fromkeys(("empty_like", "full_like", "ones_like", "zeros_like"), slice(1)),
    **{"clip": slice(3), "isclose": slice(2), "polyval": slice(1, 2), "where": slice(3)},
}
_REDUCTIONS = {"all", "any", *(nan + name for nan in ("", "nan") for name in ("mean", "prod", "std", "sum", "var"))}
_EXTREMES = {"amax", "amin", "max", "min", "nanmax", "nanmin"}


def _refuse_length() -> NoReturn:
    raise TraceError(
        "the length of x[mask] depends on the values, so it can only be computed on elementwise, reduced, and assigned "
        "under the same mask; np.count_nonzero(mask) gives that length, and to get its elements, return x and the "
        "mask, and index outside the kernel"
    )


class Count:
    """The length of `x[mask]`. It can be tested, but is no operand, since it would not have a Python int's type."""

    def __init__(self, mask: Tracer, factor: Any = 1):
        self._mask, self._factor = mask, factor

    def _as_tracer(self) -> NoReturn:
        _refuse_length()

    __index__ = __int__ = __float__ = __hash__ = __neg__ = _as_tracer

    def __bool__(self) -> bool:
        return bool(self._factor) and bool(self._mask.any())

    def _value(self) -> Any:
        return self._mask.sum() * self._factor

    def _compared(self, name: str, other: Any) -> Any:
        return getattr(self._value(), name)(other._value() if isinstance(other, Count) else other)

    def __repr__(self) -> str:
        return "<a number of elements>"


for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Count, f"__{_name}__", functools.partialmethod(Count._compared, f"__{_name}__"))
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _side in ("", "r"):
        setattr(Count, f"__{_side}{_name}__", lambda *_: _refuse_length())


class _OfUnknownLength(NDArrayOperatorsMixin):
    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Looks like an ndarray to code outside eltc, as a tracer does."""
        return type(self) if is_eltcs(sys._getframe(1)) else np.ndarray


class Positions(_OfUnknownLength):
    """One of the arrays that `np.nonzero(mask)` gives. Together they serve as an index, in the place of the mask."""

    ndim, dtype = 1, np.dtype(np.intp)

    def __init__(self, mask: Tracer, axis: int):
        self.mask, self.axis = mask, axis

    size = property(lambda self: Count(self.mask))
    shape = property(lambda self: (self.size,))

    def _as_tracer(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(
            "the length of np.where(mask) depends on the values, so it can only be an index, as in "
            "y[np.where(mask)] = 0; to get the positions, return the mask, and call np.where outside the kernel"
        )

    __array__ = __array_ufunc__ = __array_function__ = __len__ = __getitem__ = __iter__ = _as_tracer


@function_and_method
def nonzero(a: Any) -> Any:
    if not a.ndim:
        raise ArgumentError("nonzero: calling it on 0d arrays is not allowed; use np.atleast_1d")
    if (known := known_value(a)) is not None:
        return np.nonzero(known)
    mask = Tracer((a if a.dtype == bool else a != 0).node)
    return tuple(Positions(mask, axis) for axis in range(a.ndim))


register(lambda a: nonzero(a.ravel())[0], "flatnonzero")
register(lambda condition, arr: as_tracer(arr).ravel()[as_tracer(condition).ravel() != 0], "extract")


class Selection(_OfUnknownLength):
    """`x[mask]`, as all of x. The mask covers the axes before the last `trailing` ones."""

    def __init__(self, whole: Tracer, mask: Tracer, trailing: int, *, is_view: bool = False):
        """Selects from `whole` by a mask.

        It is a view where it stands for a slice, such as `x[:n]` for a run-time n. Otherwise it is a copy.
        """
        self._whole = whole if is_view else Tracer(whole.node)
        self._mask, self._trailing = Tracer(mask.node), trailing
        self.dtype, self.ndim = whole.dtype, whole.ndim - mask.ndim + 1
        self._axis = self.ndim - 1 - trailing  # the one whose length is unknown

    @property
    def spread_mask(self) -> Any:
        """The mask, with axes that broadcast against the whole array."""
        return index(self._mask, (..., *[None] * self._trailing)) if self._trailing else self._mask

    @property
    def shape(self) -> tuple[Any, ...]:
        shape = self._whole.shape
        return *shape[: self._axis], Count(self._mask), *shape[len(shape) - self._trailing :]

    @property
    def size(self) -> Count:
        others = [length for axis, length in enumerate(self.shape) if axis != self._axis]
        return Count(self._mask, int(np.prod(others)))

    def _like(self, whole: Any) -> Selection:
        return Selection(whole, self._mask, self._trailing)

    def operand(self, value: Any) -> Any:
        """`value` as an operand for the whole array, or None if it has elements of its own along the unknown axis."""
        if isinstance(value, Selection):
            is_alike = value._trailing == self._trailing and _are_equal(value._mask.node, self._mask.node)
            return value._whole if is_alike else None
        if (x := as_tracer(value)).ndim <= self._trailing:
            return value
        if x.ndim > self.ndim or x.shape[-1 - self._trailing] != 1:
            return None
        return index(x, (..., 0, *[None] * self._mask.ndim, *[slice(None)] * self._trailing))

    def store(self, value: Any) -> bool:
        """Writes under the mask. False if `value` does not fit."""
        if (operand := self.operand(value)) is None:
            return False
        self._whole.cell.write(where(self.spread_mask, as_element(operand, self.dtype), self._whole).node)
        return True

    def _as_tracer(self) -> Any:
        """The elements themselves, which there are if the mask is a constant. A write to them reaches this."""
        if (mask := known_value(self._mask)) is None:
            _refuse_length()
        key: Any = *[slice(None)] * self._axis, *np.nonzero(mask)

        def put(whole: Tracer, new: Tracer) -> Tracer:
            whole[key] = new
            return whole

        def in_numpy(array: Any) -> Any:
            return np.empty(array.shape, array.dtype)[key]  # since `array` has no elements to read

        return view_of(self._whole, "elements under a mask", lambda whole: whole[key], put, in_numpy)

    def _on_elements(self, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        def plain(value: Any) -> Any:
            if type(value) in (tuple, list):
                return type(value)(map(plain, value))
            return as_tracer(value) if hasattr(type(value), "_as_tracer") else value

        if "out" in kwargs:
            _refuse_length()
        return function(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **kwargs: Any) -> Any:
        is_product = ufunc.signature is not None and self._trailing and operands[0] is self
        if is_product and ufunc is np.matmul and not kwargs and as_tracer(operands[1]).ndim == 2:
            return self._like(self._whole @ operands[1])
        wholes = [*map(self.operand, operands)] if method == "__call__" and ufunc.signature is None else [None]
        if any(x is None for x in wholes) or "where" in kwargs or (ufunc.nout > 1 and "out" in kwargs):
            return self._on_elements(getattr(ufunc, method), operands, kwargs)
        (out,) = kwargs.pop("out", [None])
        result = ufunc(*wholes, **kwargs)
        if out is None:
            return tuple(map(self._like, result)) if ufunc.nout > 1 else self._like(result)
        casting = kwargs.get("casting", "same_kind")
        if not isinstance(out, Selection) or not out.store(self._like(result.astype(out.dtype, casting=casting))):
            _refuse_length()
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        name = name_of(function)
        if name in ("shape", "ndim", "size") and len(args) == 1 and not kwargs:
            return getattr(self, name)
        if name == "real":
            return self
        if name == "count_nonzero" or (name == "average" and len(args) == 1 and "weights" not in kwargs):
            return np.mean(self, **kwargs) if name == "average" else np.sum(self != 0, *args[1:], **kwargs)
        if name in _REDUCTIONS | _EXTREMES and args and args[0] is self:
            options = dict(zip([*inspect.signature(FUNCTIONS[name]).parameters][1:], args[1:]), **kwargs)
            if all(options.get(each) is None for each in ("out", "where", "mean")):
                return self._reduced(name, **options)
        if name in _ELEMENTWISE and not {"out", "shape", "copy"} & set(kwargs) and (name, len(args)) != ("where", 1):
            given = list(args)
            wholes = given[_ELEMENTWISE[name]] = [x if x is None else self.operand(x) for x in args[_ELEMENTWISE[name]]]
            if all((x is None) == (y is None) for x, y in zip(wholes, args[_ELEMENTWISE[name]])):
                return self._like(FUNCTIONS[name](*given, **kwargs))
        return self._on_elements(function, args, kwargs)

    def _reduced(self, name: str, axis: Any = None, keepdims: bool = False, **kwargs: Any) -> Any:
        axes, extra = normalize_axes(name, axis, self.ndim), self._mask.ndim - 1
        own = [each + extra * (each > self._axis) for each in axes]
        if self._axis not in axes:
            trailing = self._trailing - (0 if keepdims else sum(each > self._axis for each in axes))
            whole = FUNCTIONS[name](self._whole, own, keepdims=keepdims, **kwargs)
            return Selection(whole, self._mask, trailing)
        if name in _EXTREMES and "initial" not in kwargs:
            if state.call is None and self._mask.node.varies:
                raise TraceError(f"{name}: an export cannot tell whether x[mask] is empty; give initial=")
            check(self._mask.any(), ArgumentError, f"{name}: zero-size array to reduction operation with no identity")
            losing = np.nan if name.startswith("nan") and self.dtype.kind == "f" else losing_value(self.dtype, name)
            whole = where(self.spread_mask, self._whole, self.dtype.type(losing))
        else:
            whole, kwargs = self._whole, {**kwargs, "where": self.spread_mask}
        found = FUNCTIONS[name](whole, [*own, *range(self._axis + 1, self._axis + 1 + extra)], **kwargs)
        return found[tuple(None if each in axes else slice(None) for each in range(self.ndim))] if keepdims else found

    def _part(self, key: Any) -> Selection | None:
        """The view for a key that leaves the unknown axis whole, as in `x[mask][:, 0]`."""
        items = list(key) if isinstance(key, tuple) else [key]
        if not all(item is None or item is ... or isinstance(item, int | np.integer | slice) for item in items):
            return None
        gap = items.index(...) if ... in items else len(items)
        items[gap : gap + 1] = [slice(None)] * (self.ndim - sum(item is not None and item is not ... for item in items))
        if items[: self._axis + 1] != [slice(None)] * (self._axis + 1):
            return None
        covered = self._axis + self._mask.ndim
        part = self._whole[*[slice(None)] * covered, *items[self._axis + 1 :]]
        return Selection(part, self._mask, part.ndim - covered, is_view=True)

    def __getitem__(self, key: Any) -> Any:
        is_inner_mask = isinstance(key, Selection) and key.dtype == bool and key.ndim == self.ndim == 1
        if is_inner_mask and (inner := self.operand(key)) is not None:
            return Selection(self._whole, self._mask & inner, 0)
        return part if (part := self._part(key)) is not None else self._as_tracer()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        if (part := self._part(key)) is None or not part.store(value):
            self._as_tracer()[key] = value

    real = property(lambda self: self)

    def astype(self, dtype: Any, *, copy: bool = True, **options: Any) -> Selection:
        return self if not copy and np.dtype(dtype) == self.dtype else self._like(self._whole.astype(dtype, **options))

    def copy(self) -> Selection:
        return self._like(self._whole)

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Selection:
        return self.copy()

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return self._as_tracer().__array__(*args, **kwargs)

    def __len__(self) -> int:
        return len(self._as_tracer())

    def __iter__(self) -> Any:
        return iter(self._as_tracer())

    def __bool__(self) -> bool:
        return bool(self._as_tracer())

    def __getattr__(self, name: str) -> Any:
        if name in ("clip", "round", *_REDUCTIONS, *_EXTREMES) and hasattr(np.ndarray, name):
            return functools.partial(getattr(np, name), self)
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array inside a kernel has no attribute {name!r}")
        if name in ("fill", "sort", "put"):  # which work in place
            _refuse_length()
        return getattr(self._as_tracer(), name)

    def __repr__(self) -> str:
        return f"<some elements of a traced {self.dtype} array>"


def _are_equal(a: Node, b: Node) -> bool:
    """Whether two nodes are computed alike, as the masks in `y[y < 0] = -y[y < 0]` are."""
    pairs, seen = [(a, b)], set()
    while pairs:
        a, b = pair = pairs.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if a.is_argument or b.is_argument:
            return False
        if (a.op, a.dtype, a.attrs, len(a.inputs)) != (b.op, b.dtype, b.attrs, len(b.inputs)):
            return False
        if a.op is None and not np.array_equal(a.constant, b.constant):
            return False
        pairs += zip(a.inputs, b.inputs)
    return True
