"""The kinds of object that a `Snapshot` looks into, and how to read and copy each."""

from __future__ import annotations

import contextlib
import copy
import dis
import enum
import functools
import inspect
import sys
import sysconfig
import types
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from eltc.base.arrays import as_array
from eltc.base.dtypes import Array
from eltc.base.errors import Error
from eltc.runtime.launcher import WarmCallable

MISSING: Any = object()  # what is read where there is no value
SELF = "self"  # the path of a method's instance
_LENGTH = "length"
_MAX_ITEMS = 1024  # of one container
_ATOMS = (type(None), bool, int, float, complex, str, bytes, range, np.generic, np.dtype, np.ufunc, enum.Enum)
_LIBRARY_FOLDERS = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")
# Attributes that are read without the user's code naming them. PyTorch calls `forward`.
_IMPLIED_ATTRIBUTES = ("__call__", "forward")
_TORCH_TABLES = ("_parameters", "_buffers", "_modules")


class CannotCopy(Exception):
    """An object that has changed has no copy that could hold its old state."""


class Guard(NamedTuple):
    """Holds while a dict's item, or another object's attribute, is this very value. The launcher checks these too."""

    place: object
    name: str
    value: object

    def holds(self) -> bool:
        return _read(self.place, self.name) is self.value


def _read(place: object, name: str) -> Any:
    if type(place) is dict:
        return place.get(name, MISSING)
    try:
        return getattr(place, name)
    except (AttributeError, ValueError):  # an empty cell raises ValueError
        return MISSING


class Names:
    """Tells the user's code from that of libraries, which is not followed, and collects the attributes it names."""

    def __init__(self, function: Any):
        self._package = _package_of(getattr(function, "__module__", None))
        self.attributes: set[str] = set(_IMPLIED_ATTRIBUTES)
        if isinstance(plain := getattr(function, "__func__", function), types.FunctionType):
            self.globals_of(inspect.unwrap(plain))

    def is_users(self, module: str | None, file: str | None) -> bool:
        if (package := _package_of(module)) == "eltc":
            return False
        return package == self._package or not (file or "").startswith(_LIBRARY_FOLDERS)

    def is_users_module(self, name: str | None) -> bool:
        is_built_in = name in sys.builtin_module_names
        return not is_built_in and self.is_users(name, getattr(sys.modules.get(name or ""), "__file__", None))

    def globals_of(self, function: Any) -> list[str]:
        """The globals that a function of the user's reads. This also notes the attributes that it names."""
        if not isinstance(function, types.FunctionType):
            return []
        if not self.is_users(function.__globals__.get("__name__"), function.__code__.co_filename):
            return []
        names = []
        for code in _with_inner_code(function.__code__):
            self.attributes.update(code.co_names, (text for text in code.co_consts if isinstance(text, str)))
            names += [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
        return [name for name in names if name in function.__globals__]


def _package_of(module: object) -> str:
    return str(module).partition(".")[0]


def _with_inner_code(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _with_inner_code(constant)


class Holder:
    """An object with places that hold others. A mutable one has `copy` and `fill`, and any other `rebuilt`."""

    is_mutable = True

    def __init__(self, held: Any):
        self.held = held

    def keys(self, names: Names) -> Iterable[Hashable]:
        raise NotImplementedError

    def read(self, key: Any) -> Any:
        raise NotImplementedError

    def path_of(self, key: Any, own_path: str) -> str:
        return own_path

    def guard(self, key: Any) -> Guard | None:
        return None

    def copy(self) -> Any:
        try:
            duplicate = copy.copy(self.held)
        except Exception as error:  # whatever the object's own __reduce__ raises
            raise CannotCopy from error
        if duplicate is self.held:
            raise CannotCopy
        return duplicate

    def fill(self, duplicate: Any, values: Mapping[Any, Any]) -> None:
        raise CannotCopy

    def rebuilt(self, values: Mapping[Any, Any]) -> Any:
        raise CannotCopy


class _Function(Holder):
    """A function, as a holder of state.

    Its keys are the names that it captures, and those of the attributes with its defaults.
    """

    _DEFAULTS = ("__defaults__", "__kwdefaults__")

    def keys(self, names: Names) -> Iterable[Hashable]:
        defaults = [name for name in self._DEFAULTS if getattr(self.held, name)]
        self._is_users = names.is_users(self.held.__globals__.get("__name__"), self.held.__code__.co_filename)
        cells = [name for name in self.held.__code__.co_freevars if name != "__class__"]
        # A library's closure is followed only to the functions in it, since a decorator holds the user's there.
        if not self._is_users:
            return [name for name in cells if callable(self.read(name))]
        return [*cells, *names.globals_of(self.held), *defaults]

    def _place(self, function: Any, key: str) -> tuple[Any, str]:
        if key in (cells := function.__code__.co_freevars):
            return function.__closure__[cells.index(key)], "cell_contents"
        return (function, key) if key in self._DEFAULTS else (function.__globals__, key)

    def read(self, key: str) -> Any:
        place, name = self._place(self.held, key)
        return place.get(name, MISSING) if isinstance(place, dict) else _read(place, name)

    def path_of(self, key: str, own_path: str) -> str:
        return f"{self.held.__name__}.{key}" if key in self._DEFAULTS else key

    def guard(self, key: str) -> Guard | None:
        is_captured = self._is_users and key not in self._DEFAULTS
        return Guard(*self._place(self.held, key), self.read(key)) if is_captured else None

    def copy(self) -> Any:
        old = self.held
        contents = (_read(cell, "cell_contents") for cell in old.__closure__ or ())
        cells = tuple(types.CellType() if value is MISSING else types.CellType(value) for value in contents)
        new = types.FunctionType(old.__code__, dict(old.__globals__), old.__name__, old.__defaults__, cells)
        new.__kwdefaults__ = old.__kwdefaults__
        vars(new).update(vars(old))
        return new

    def fill(self, duplicate: Any, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            place, name = self._place(duplicate, key)
            if isinstance(place, dict):
                place[name] = value
            elif value is not MISSING:
                setattr(place, name, value)


class _Method(Holder):
    is_mutable = False

    def keys(self, names: Names) -> Iterable[Hashable]:
        return "__func__", "__self__"

    def read(self, key: str) -> Any:
        return getattr(self.held, key)

    def path_of(self, key: str, own_path: str) -> str:
        return own_path or SELF

    def rebuilt(self, values: Mapping[str, Any]) -> Any:
        return types.MethodType(*(values.get(key, self.read(key)) for key in ("__func__", "__self__")))


class _Partial(Holder):
    is_mutable = False
    _PARTS = ("func", "args", "keywords")

    def keys(self, names: Names) -> Iterable[Hashable]:
        return self._PARTS

    def read(self, key: str) -> Any:
        return getattr(self.held, key)

    def path_of(self, key: str, own_path: str) -> str:
        return f"{own_path or 'partial'}.{key}"

    def rebuilt(self, values: Mapping[str, Any]) -> Any:
        function, args, keywords = (values.get(key, self.read(key)) for key in self._PARTS)
        return functools.partial(function, *args, **keywords)


class _Descriptor(Holder):
    """A property, a static method or a class method. Its function names attributes too."""

    is_mutable = False

    def keys(self, names: Names) -> Iterable[Hashable]:
        return ["fget" if isinstance(self.held, property) else "__func__"]

    def read(self, key: str) -> Any:
        return getattr(self.held, key)

    def rebuilt(self, values: Mapping[str, Any]) -> Any:
        return type(self.held)(*values.values())


class _Sequence(Holder):
    def __init__(self, held: Any):
        self.held, self.is_mutable = held, isinstance(held, list)
        self._items = list(held) if len(held) <= _MAX_ITEMS else None

    def keys(self, names: Names) -> Iterable[Hashable]:
        return [_LENGTH, *range(min(len(self.held), _MAX_ITEMS))]

    def read(self, key: Any) -> Any:
        if key == _LENGTH:
            return len(self.held)
        return self.held[key] if key < len(self.held) else MISSING

    def path_of(self, key: Any, own_path: str) -> str:
        return own_path if key == _LENGTH else f"{own_path}[{key}]"

    def fill(self, duplicate: Any, values: Mapping[Any, Any]) -> None:
        if _LENGTH in values:
            if self._items is None:
                raise CannotCopy
            duplicate[:] = self._items
        for key in values.keys() - {_LENGTH}:
            duplicate[key] = values[key]

    def rebuilt(self, values: Mapping[Any, Any]) -> Any:
        items = [values.get(i, item) for i, item in enumerate(self.held)]
        return tuple.__new__(type(self.held), items)


class _Dict(Holder):
    def keys(self, names: Names) -> Iterable[Hashable]:
        """The keys to watch. If the code names some of the keys, it probably reads no others."""
        every = list(self.held)
        return [key for key in every if isinstance(key, str) and key in names.attributes] or every[:_MAX_ITEMS]

    def read(self, key: Any) -> Any:
        return dict.get(self.held, key, MISSING)

    def path_of(self, key: Any, own_path: str) -> str:
        return f"{own_path}[{key!r}]"

    def fill(self, duplicate: Any, values: Mapping[Any, Any]) -> None:
        for key, value in values.items():
            duplicate[key] = value


class _Object(Holder):
    """An instance, a class or a module. Its keys are the names of attributes, its class's too."""

    def keys(self, names: Names) -> Iterable[Hashable]:
        held = self.held
        if isinstance(held, type | types.ModuleType):
            if not names.is_users_module(held.__module__ if isinstance(held, type) else held.__name__):
                return []
            classes, own = (held.__mro__ if isinstance(held, type) else ()), set(vars(held))
        else:
            classes, own = type(held).__mro__, {name for table in self._tables(held) for name in table}
        own.update(name for each in classes if names.is_users_module(each.__module__) for name in vars(each))
        # super() reaches the methods that a subclass hides, and their code names attributes too.
        for hidden in (value for each in classes for name, value in vars(each).items() if name in names.attributes):
            names.globals_of(inspect.getattr_static(hidden, "__wrapped__", hidden))
        return sorted(own & names.attributes - {"__class__", "__dict__"})

    @staticmethod
    def _tables(held: Any) -> list[dict[str, Any]]:
        """The dicts that hold an instance's attributes. PyTorch's modules keep some in dicts of their own."""
        try:
            own = object.__getattribute__(held, "__dict__")
        except AttributeError:
            return []
        return [own, *(own[name] for name in _TORCH_TABLES if isinstance(own.get(name), dict))]

    def _table_with(self, held: Any, key: str) -> dict[str, Any] | None:
        return None if isinstance(held, type) else next((t for t in self._tables(held) if key in t), None)

    def read(self, key: str) -> Any:
        if (table := self._table_with(self.held, key)) is not None:
            return table[key]
        value = inspect.getattr_static(self.held, key, MISSING)
        if isinstance(value, types.MemberDescriptorType) and not isinstance(self.held, type):  # a slot
            return getattr(self.held, key, MISSING)
        return value

    def path_of(self, key: str, own_path: str) -> str:
        return own_path if key in _IMPLIED_ATTRIBUTES else f"{own_path or SELF}.{key}"

    def guard(self, key: str) -> Guard | None:
        table = self._table_with(self.held, key)
        return Guard(table, key, table[key]) if type(table) is dict and key not in _IMPLIED_ATTRIBUTES else None

    def copy(self) -> Any:
        if isinstance(self.held, types.ModuleType):
            duplicate: Any = types.ModuleType(self.held.__name__)
        else:
            duplicate = super().copy()
        if tables := self._tables(self.held):
            inner = {id(table) for table in tables[1:]}
            attributes = {name: copy.copy(value) if id(value) in inner else value for name, value in tables[0].items()}
            vars(duplicate).update(attributes)
        return duplicate

    def fill(self, duplicate: Any, values: Mapping[str, Any]) -> None:
        for key, value in values.items():
            table = self._table_with(duplicate, key)
            if table is None and hasattr(type(value), "__get__"):  # a method: the copy gets its own, bound to it
                if key.startswith("__") or inspect.isdatadescriptor(value):
                    raise CannotCopy
                value = value.__get__(duplicate, type(duplicate))
            try:
                object.__setattr__(duplicate, key, value) if table is None else table.update({key: value})
            except (AttributeError, TypeError) as error:
                raise CannotCopy from error


_HOLDERS: tuple[tuple[Any, type[Holder]], ...] = (
    (types.FunctionType, _Function),
    (types.MethodType, _Method),
    (functools.partial, _Partial),
    (property | staticmethod | classmethod, _Descriptor),
    (list | tuple, _Sequence),
    (dict, _Dict),
    (object, _Object),
)


def holder_of(value: Any) -> Holder | None:
    """None for a value that holds no others, and for a kernel, which follows its own state."""
    if value is MISSING or issubclass(type(value), (*_ATOMS, WarmCallable)):
        return None
    return next(holder for kind, holder in _HOLDERS if issubclass(type(value), kind))(value)


def array_content(value: Any) -> Array | None:
    """The elements of a NumPy array or a PyTorch tensor that a kernel could take as a constant."""
    if isinstance(value, np.ndarray):
        return None if value.dtype.hasobject else np.asarray(value)
    if (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor):
        with contextlib.suppress(Error):  # such as one on a GPU
            return as_array(value.detach(), "a captured tensor")
    return None


def array_copy(value: Any) -> Any:
    return value.copy(order="K") if isinstance(value, np.ndarray) else value.detach().clone()


def same_value(a: Any, b: Any) -> bool:
    """Whether a trace would see no difference. Numbers compare by their bits, so NaN equals NaN, but -0.0 not 0.0."""
    if a is b:
        return True
    first, second = array_content(a), array_content(b)
    if type(a) is type(b) and isinstance(a, float | np.generic):
        first, second = np.asarray(a), np.asarray(b)
    if first is not None and second is not None:
        return (first.dtype, first.shape) == (second.dtype, second.shape) and first.tobytes() == second.tobytes()
    if type(a) is not type(b):
        return False
    if type(a) in (tuple, list):
        return len(a) == len(b) and all(map(same_value, a, b))
    return isinstance(a, _ATOMS) and bool(a == b)
