"""The part of a tracer that makes it an ndarray to the user's code: indexing, methods, and NumPy's protocols."""

from __future__ import annotations

import contextlib
import dis
import functools
import math
import operator
import sys
import traceback
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import DTypeError, NeedsValues, TraceError, as_refusal, is_eltcs, is_numpys
from eltc.graph.tracing import Tracer, shape_of, state
from eltc.numpy import conversion, memory, subscripts, ufunc_calls
from eltc.numpy.known import known_value, lent_value, on_known_values
from eltc.numpy.refusals import refuse
from eltc.numpy.registry import FUNCTIONS, METHODS, WritesToConstant, as_from_numpy, name_of

_MAKE_IT_STATIC = "a number that is passed to a kernel has no value while it is traced, unless jit(static=...) names it"


def _current_instruction() -> str:
    """That of the code outside eltc that has led here."""
    frame = next(frame for frame, _ in traceback.walk_stack(sys._getframe()) if not is_eltcs(frame))
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _needs_values(why: str) -> NeedsValues:
    """The error for a hook that NumPy's or Python's own code has called."""
    return WritesToConstant() if _current_instruction() in ("STORE_SUBSCR", "STORE_SLICE") else NeedsValues(why)


class _NotANumber(TraceError, TypeError):
    """NumPy's own error, by which code tells an array from a number."""

    _may_be_caught = True


def _as_number(x: Tracer, convert: Any) -> Any:
    if (value := known_value(x)) is not None:
        return convert(value)
    if any(isinstance(size, int) and size != 1 for size in shape_of(x)):
        raise _NotANumber("Python needs one number here, but this is an array; write np.sin(x) in place of `math`")
    if convert is operator.index and dtypes.is_float(x.dtype):
        raise _NotANumber(f"a {x.dtype} cannot be interpreted as an integer")
    if x.cell.node.number:
        raise _needs_values(
            f"Python needs a number here, but {_MAKE_IT_STATIC}; in place of `math`, np.sin and its kin work"
        )
    raise _needs_values(
        "Python needs a number here, but an array's values are not known while a kernel is traced; keep it an array, "
        "with np.sin(x) in place of `math`, and x.astype(int) in place of int(x)"
    )


class _ArrayInterface(Tracer):
    """The attributes and methods of an ndarray. Its members are moved to `Tracer`, which lies below this layer."""

    T = property(lambda self: FUNCTIONS["transpose"](self))
    mT = property(lambda self: FUNCTIONS["swapaxes"](self, -1, -2))
    real = property(lambda self: self)
    imag = property(lambda self: FUNCTIONS["imag"](self))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    flags = property(memory.Flags)
    device = property(lambda self: "cpu")
    base = property(lambda self: self.cell.base and Tracer(self.cell.base))
    flat = property(subscripts.Flat, lambda self, value: subscripts.Flat(self).__setitem__(..., value))

    __getitem__ = subscripts.read
    __setitem__ = subscripts.write
    _in_order = memory.in_order

    @property
    def strides(self) -> tuple[int, ...]:
        if (array := memory.model(self.cell)) is None:
            raise TraceError("the strides that NumPy would give this array are not known inside a kernel")
        return array.strides

    def __iter__(self) -> Iterator[Tracer]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __copy__(self) -> Any:
        return conversion.array(self) if self.cell.is_array else self

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __round__(self, decimals: int | None = None) -> Any:
        if decimals is None and not self.ndim:  # which gives a Python int
            return _as_number(self, round)
        return FUNCTIONS["round"](self, decimals or 0)

    def __matmul__(self, other: Any) -> Any:
        return FUNCTIONS["matmul"](self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return FUNCTIONS["matmul"](other, self)

    def __imatmul__(self, other: Any) -> Any:
        return self.updated(self @ other, "matmul")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if any(hasattr(type(x), "_as_tracer") for x in (*operands, *options.get("out", ()))):  # it has its own hook
            return NotImplemented
        return as_from_numpy(ufunc_calls.call(ufunc, method, *operands, **options))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if any(hasattr(kind, "_as_tracer") for kind in types):
            return NotImplemented
        if (name := name_of(function)) not in FUNCTIONS:
            return on_known_values(function, args, kwargs, lambda: refuse(f"np.{name}", name))
        return as_from_numpy(FUNCTIONS[name](*args, **kwargs))

    def __array_namespace__(self, *, api_version: str | None = None) -> Any:
        return np

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if (value := lent_value(self)) is not None:
            return np.array(value, dtype, copy=copy)
        raise _needs_values(
            "this call needs an array's values, which are not known while a kernel is traced; "
            "make it outside the kernel, and pass its result in"
        )

    def __float__(self) -> Any:
        return _as_number(self, float)

    def __int__(self) -> Any:
        return _as_number(self, int)

    def __complex__(self) -> Any:
        return _as_number(self, complex)

    def __trunc__(self) -> Any:
        return _as_number(self, math.trunc) if known_value(self) is not None else self._refuse_type("truncated")

    def __hash__(self) -> int:
        if self.cell.is_array or is_numpys(sys._getframe(1)):  # which then does without its cache, as np.finfo does
            raise TypeError("unhashable type: 'numpy.ndarray'")
        return hash(value) if (value := known_value(self)) is not None else self._refuse_type("hashed")

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise TraceError("an array cannot be pickled while a kernel is traced; return it, and pickle it outside")

    def _refuse_type(self, how: str) -> NoReturn:
        raise as_refusal(DTypeError(f"a traced number cannot be {how}: {_MAKE_IT_STATIC}"))

    def __index__(self) -> Any:
        return _as_number(self, operator.index)

    def __bool__(self) -> bool:
        if (value := known_value(self)) is not None:
            return bool(value)
        if any(size != 1 for size in shape_of(self)):
            raise TraceError(
                "`if`, `while`, `and`, `or`, `not`, min() and max() need one truth value, but this array has one per "
                "element; write eltc.where(x > 0, a, b), &, |, ~, eltc.minimum or eltc.maximum, or test .any()"
            )
        if state.call is None:
            raise TraceError(
                "an export, or a call on lazy arrays, cannot choose a branch by a value, as `if`, `while`, `and`, "
                "`or`, `not`, min() and max() do; write np.where, np.minimum or np.maximum, or name the parameter in "
                "jit(static=...)"
            )
        one = self[(0,) * self.ndim] if self.ndim else self
        return state.call.decide((one if one.dtype == bool else one != 0).node)

    def __format__(self, spec: str) -> str:
        if (value := known_value(self)) is not None:
            return format(value, spec)
        if spec and self.cell.node.number:
            self._refuse_type("formatted")
        return repr(self)

    def __str__(self) -> str:
        return repr(self) if (value := known_value(self)) is None else str(value)

    def __getattr__(self, name: str) -> Any:
        if name in METHODS:
            return functools.partial(METHODS[name], self)
        if name == "__array_interface__" and _current_instruction() == "LOAD_ATTR":  # and not NumPy's own probe
            refuse("Code that uses an array's memory, such as as_strided,", name)
        if not name.startswith("_"):
            if callable(method := getattr(np.ndarray, name, None)):  # refused only when called, so hasattr finds it
                return lambda *args, **kwargs: on_known_values(
                    method, (self, *args), kwargs, lambda: refuse(f".{name}", name)
                )
            if method is not None:
                return _Refused(name)
            if not self.cell.is_array and (value := known_value(self)) is not None and hasattr(value, name):
                return getattr(value, name)
            if (node := self.cell.node).is_python and hasattr(node.python_type, name):
                raise as_refusal(AttributeError(f".{name}: {_MAKE_IT_STATIC}"))
        raise AttributeError(f"an array inside a kernel has no attribute {name!r}")


class _Refused:
    """An attribute such as `.ctypes`, which is there for `hasattr`, but cannot be used."""

    def __init__(self, name: str):
        self._name = name

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        refuse(f".{self._name}", self._name)

    __getattr__ = __getitem__ = __setitem__ = __iter__ = __len__ = __array__ = _refuse


for _name, _member in vars(_ArrayInterface).items():
    if _name not in ("__module__", "__doc__", "__dict__", "__weakref__"):
        setattr(Tracer, _name, _member)


@contextlib.contextmanager
def explaining_type_errors() -> Iterator[None]:
    """Adds advice to a TypeError about a tracer.

    Where Python refuses a tracer itself, as the key of a dict or in a format, it names only the class.
    """
    try:
        yield
    except TypeError as error:
        if Tracer.__name__ in str(error) and _MAKE_IT_STATIC not in getattr(error, "__notes__", ()):
            error.add_note(_MAKE_IT_STATIC)
        raise
