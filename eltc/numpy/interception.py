"""Stands in for what NumPy offers no hook for, such as `np.asarray(x)`, `np.float32(x)` and `np.sum([x, y], 0)`.

While a function is traced, the numpy module gives that thread stand-ins for these, wherever the code is installed.
A stand-in passes a call that has nothing traced in it straight on.
"""

from __future__ import annotations

import dis
import enum
import functools
import importlib
import itertools
import math
import pkgutil
import sys
import traceback
import types
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import is_eltcs, is_numpys
from eltc.base.process import no_fork
from eltc.graph.lengths import Length, Varying
from eltc.graph.tracing import Tracer, as_tracer, is_traced, state
from eltc.numpy.conversion import as_scalar_type
from eltc.numpy.keeping import is_under_a_cache, may_keep_new_array
from eltc.numpy.registry import FUNCTIONS, METHODS, as_from_numpy, name_of, writable

_BLANK = {"empty", "full", "ones", "zeros"}
_NEW = {*_BLANK, *(f"{name}_like" for name in _BLANK), "arange", "array", "copy", "eye", "identity", "linspace"}
_CONVERSIONS = {"array", "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray", "asfortranarray", "require"}
# These are swapped even where they are not called on the spot. Code may ask of the others, as in `reduce is np.max`.
_ALWAYS = {*_BLANK, *_CONVERSIONS}
_MAX_CONSTANT = 1 << 27  # elements
_SCALAR_TYPES = {dtype.type for dtype in dtypes.ALL}


class NewArrays(enum.Enum):
    """Which arrays from np.zeros and its kin are traced. Any other is a constant, on which all of NumPy works."""

    OF_TRACED_VALUES = enum.auto()
    OF_A_SHAPE = enum.auto()  # also those whose lengths come from an argument's, unless they may outlive the trace
    NOT_KEPT = enum.auto()  # also those of other lengths, so that traced values can be stored in them
    ALL = enum.auto()  # but for those that a cache is sure to keep


_current: ContextVar[Interception | None] = ContextVar("interception", default=None)
_users: set[Interception] = set()


class Interception:
    """Inside this block the numpy module gives stand-ins."""

    def __init__(self, new_arrays: NewArrays):
        self.new_arrays = new_arrays
        self.has_traced_new_arrays = False  # that could have been constants
        self.has_spared_new_arrays = False  # since they may be kept

    def __enter__(self) -> None:
        self._token = _current.set(self)
        with no_fork:
            _users.add(self)
            np.__class__ = _Intercepted

    def __exit__(self, *error: object) -> None:
        with no_fork:
            _users.discard(self)
            if not _users:
                np.__class__ = types.ModuleType
        _current.reset(self._token)

    def new_array(self, name: str, make: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """What a function that makes an array gives, where nothing traced is passed to it."""
        shape = args[0] if args else kwargs.get("shape")
        if _is_huge(name, shape, args):  # the kernel computes it, or names its limit, where NumPy would fill the memory
            return FUNCTIONS[name](*args, **kwargs)
        is_of_a_shape = name in _BLANK and _comes_from_a_shape(shape) and _has_a_kernels_type(name, args, kwargs)
        traces_any = self.new_arrays in (NewArrays.NOT_KEPT, NewArrays.ALL)
        if not (traces_any or (is_of_a_shape and self.new_arrays is NewArrays.OF_A_SHAPE)):
            return make(*args, **kwargs)
        if is_under_a_cache() if self.new_arrays is NewArrays.ALL else may_keep_new_array():
            self.has_spared_new_arrays = True
            return make(*args, **kwargs)
        if is_of_a_shape:
            self.has_traced_new_arrays = True
            return _traced_blank(name, *args, **kwargs)
        array = make(*args, **kwargs)
        if type(array) is not np.ndarray or array.dtype not in dtypes.ALL:
            return array
        self.has_traced_new_arrays = True
        is_blank = name.removesuffix("_like") in _BLANK
        return _traced_blank(name, *args, **kwargs) if is_blank else FUNCTIONS["array"](array)


def _traced_blank(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Traces np.zeros or one of its kin. NumPy converts the value of np.full, as it would for a real array."""

    def full(shape: Any, fill_value: Any, dtype: Any = None, *others: Any, **options: Any) -> Any:
        value = fill_value if isinstance(fill_value, Varying) else np.full(np.shape(fill_value), fill_value, dtype)
        return FUNCTIONS["full"](shape, value, dtype, *others, **options)

    return (full if name == "full" else FUNCTIONS[name])(*args, **kwargs)


def _is_huge(name: str, shape: Any, args: Sequence[Any]) -> bool:
    if name == "arange":
        bounds = args[:3]
        if not bounds or not all(isinstance(x, int | float | np.integer | np.floating) for x in bounds):
            return False
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
        return bool(step) and (float(stop) - float(start)) / float(step) > _MAX_CONSTANT
    lengths = shape if isinstance(shape, tuple | list) else [shape]
    are_ints = name in _BLANK and all(isinstance(n, int | np.integer) for n in lengths)
    return are_ints and math.prod(map(int, lengths)) > _MAX_CONSTANT


def _has_a_kernels_type(name: str, args: Sequence[Any], kwargs: dict[str, Any]) -> bool:
    given = [*args[2 if name == "full" else 1 :], kwargs.get("dtype")]
    return np.dtype(given[0]) in dtypes.ALL


def _comes_from_a_shape(shape: Any) -> bool:
    plain = state.call.plain_lengths if state.call else ()
    lengths = shape if isinstance(shape, tuple | list) else [shape]
    return any(isinstance(length, Length) or (type(length) is int and length in plain) for length in lengths)


@functools.cache
def function_stand_in(function: Callable[..., Any]) -> Callable[..., Any]:
    name = name_of(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not state.active or (current := _current.get()) is None:
            return function(*args, **kwargs)
        if not is_traced(given := [*args, *kwargs.values()]):
            is_the_functions = name in _NEW and not is_numpys(sys._getframe(1))
            return current.new_array(name, function, args, kwargs) if is_the_functions else function(*args, **kwargs)
        if name not in FUNCTIONS or (name not in _CONVERSIONS and any(map(_has_its_own_hook, given))):
            return function(*args, **kwargs)
        for x in itertools.chain(given, *(each for each in given if type(each) in (list, tuple))):
            if hasattr(type(x), "_call_numpy"):  # a subclass of Tracer, which calls it again on plain ones
                return x._call_numpy(call, args, kwargs)
        return as_from_numpy(FUNCTIONS[name](*args, **kwargs))

    return call


class _Alias(functools.partial[Any]):
    """A stand-in that is not called on the spot. Where code compares, looks up or pickles it, it is NumPy's own."""

    __name__: str
    __wrapped__: Callable[..., Any]

    def __new__(cls, function: Callable[..., Any]) -> _Alias:
        alias = super().__new__(cls, function_stand_in(function))
        functools.update_wrapper(alias, function, updated=())
        return alias

    def __eq__(self, other: object) -> bool:
        return bool(other == self.__wrapped__)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"numpy:{self.__name__}",)


def _has_its_own_hook(value: Any) -> bool:
    return not isinstance(value, Tracer | np.ndarray) and hasattr(type(value), "__array_function__")


def is_numpys_function(value: Any) -> bool:
    """Whether it is a function of one of NumPy's modules, and no ufunc, class or method."""
    if type(value) not in (types.FunctionType, types.BuiltinFunctionType, type(np.sum)):
        return False
    module = sys.modules.get(value.__module__) if str(value.__module__).partition(".")[0] == "numpy" else None
    return module is not None and vars(module).get(value.__name__) is value


def is_scalar_type(value: Any) -> bool:
    return type(value) is type and value in _SCALAR_TYPES


class ScalarType:
    """Such as np.float32, which NumPy code also calls on arrays. NumPy takes it for a type by its `dtype`."""

    def __init__(self, kind: type[np.generic]):
        self.dtype = np.dtype(kind)

    def __call__(self, *args: Any) -> Any:
        if args and hasattr(type(args[0]), "_call_numpy"):
            return args[0]._call_numpy(self, args, {})
        return as_scalar_type(args[0], self.dtype) if is_traced(args) else self.dtype.type(*args)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.dtype.type, name)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self.dtype.type)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self.dtype.type)

    def __eq__(self, other: object) -> bool:
        return bool(self.dtype == other)

    def __hash__(self) -> int:
        return hash(self.dtype.type)


def call_ufunc(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Calls a ufunc or one of its methods, which would not look into a list, as in `np.maximum.reduce([x, y])`."""
    return function(*(as_tracer(x) if isinstance(x, tuple | list) and is_traced(x) else x for x in args), **kwargs)


def call_method(array: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Calls a method of a constant, such as `table.take(i)`."""
    if name in METHODS and is_traced([*args, *kwargs.values()]):
        return METHODS[name](writable(array) if name == "fill" else as_tracer(array), *args, **kwargs)
    method = functools.partial(getattr(np.ndarray, name), array)
    if name == "copy" and state.active and (current := _current.get()) is not None:
        return current.new_array(name, method, args, kwargs)
    return method(*args, **kwargs)


@functools.lru_cache(1024)
def _attributes(code: types.CodeType) -> dict[tuple[int, str], bool]:
    """For each instruction that reads an attribute, by its offset and the name: whether that is called on the spot."""
    starts = [(step, step.positions and step.positions[::2]) for step in dis.get_instructions(code)]
    calls = {start for step, start in starts if step.opname.startswith("CALL") and start and None not in start}
    reads = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    return {(step.offset, step.argval): start in calls for step, start in starts if step.opname in reads}


def tests_identity(frame: types.FrameType) -> bool:
    """Whether the frame is about to use `is`, as in `x.dtype.type is np.uint8`, where no stand-in would do."""
    steps = [step for step in dis.get_instructions(frame.f_code) if step.offset > frame.f_lasti]
    return any(step.opname == "IS_OP" for step in steps[:3])


def _is_in_traced_code(frame: types.FrameType) -> bool:
    """Neither eltc's own code, nor an import, which could keep a stand-in for good."""
    frames = (each for each, _ in traceback.walk_stack(frame))
    outside = [*itertools.takewhile(lambda each: not is_eltcs(each), frames)]
    return bool(outside) and not any("<frozen importlib" in each.f_code.co_filename for each in outside)


class _Intercepted(types.ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if state.active and (name in FUNCTIONS or name in _NEW or is_scalar_type(value)):
            if is_eltcs(frame := sys._getframe(1)):
                return value
            # It is None where C code asks, which would take a tracer for an array's memory.
            is_called = _attributes(frame.f_code).get((frame.f_lasti, name))
            if is_called is not None and (is_called or name in _ALWAYS) and _is_in_traced_code(frame):
                if is_scalar_type(value):
                    return ScalarType(value)
                if not is_called:
                    return value if tests_identity(frame) else _Alias(value)
                return value if isinstance(value, np.ufunc) else function_stand_in(value)
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, ("numpy",)
