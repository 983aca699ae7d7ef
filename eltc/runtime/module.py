"""Compiled functions with fixed signatures, as `compile` and `load` give them."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eltc import dtypes, signature, symbolic, weak
from eltc.errors import (
    ArgumentError,
    ArtifactError,
    CallError,
    DeviceError,
    DTypeError,
    ShapeError,
    TargetError,
)
from eltc.files import replacing
from eltc.runtime import launch, processor, vulkan
from eltc.runtime.arrays import as_array, python_number
from eltc.runtime.artifact import Artifact
from eltc.runtime.device_array import DeviceArray, fingerprint, home
from eltc.runtime.interface import Interface
from eltc.runtime.process import Cache
from eltc.runtime.program import Program
from eltc.runtime.recipe import Launch, check_outs, given_outs


def obstacle(manifest: Mapping[str, Any], device_index: int | None = None) -> str | None:
    """Why this machine cannot run an artifact."""
    needs = manifest["requires"]
    if needs["architecture"] != "vulkan":
        return processor.obstacle(needs["architecture"], needs["features"])
    try:
        device = vulkan.abilities_of(device_index)
    except DeviceError as error:
        return f"it is built for Vulkan, but {error}"
    if missing := [feature for feature in needs["features"] if feature not in device.features]:
        return f"it needs the Vulkan features {', '.join(missing)}, which {device.name} lacks"
    if needs["workgroup_size"] > device.max_workgroup_size or needs["bindings"] > device.max_bindings:
        return (
            f"it needs workgroups of {needs['workgroup_size']} and {needs['bindings']} bindings, but "
            f"{device.name} has {device.max_workgroup_size} and {device.max_bindings}"
        )
    return None


class Module(Mapping[str, "Function"]):
    """Functions that were compiled together for one target, by name."""

    def __init__(self, artifact: Artifact, device_index: int | None = None):
        self._artifact, self._device_index = artifact, device_index
        self._program = functools.cache(lambda: Program(artifact.data))
        self._functions = {data["name"]: Function(self, data) for data in artifact.manifest["functions"]}

    @property
    def target(self) -> str:
        return str(self._artifact.manifest["target"]["name"])

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            raise _NoSuchFunction(f"there is no function {name!r}; the module has {', '.join(self._functions)}")
        return self._functions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._functions)

    def __len__(self) -> int:
        return len(self._functions)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes one .vmfb file, whole or not at all."""
        try:
            with replacing(Path(path)) as file:
                file.write(self._artifact.data)
        except OSError as error:
            raise ArtifactError(f"cannot write {path}: {error.strerror}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._artifact, self._device_index)

    def __repr__(self) -> str:
        return f"<eltc module for {self.target}: {', '.join(self)}>"


class _NoSuchFunction(ArgumentError, KeyError):
    __str__ = ArgumentError.__str__


class Function:
    """A compiled function. It takes `out=`, and returns C-ordered arrays."""

    def __init__(self, module: Module, data: Mapping[str, Any]):
        self.__name__: str = data["name"]
        self._module, self._data = module, data
        self._parameters: list[str] = data["parameters"]
        self._signatures = [signature.parse(text) for text in data["arguments"]]
        self._interface = Interface.from_data(data["interface"])
        self._launches: Cache[Hashable, Launch] = Cache(128)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        outs: Sequence[Any] = ()
        if kwargs and "out" not in self._parameters and (out := kwargs.pop("out", None)) is not None:
            outs = given_outs(self.__name__, out)
        if kwargs or len(args) != len(self._parameters):
            args = self._by_position(args, kwargs)
        arrays = [
            x if type(x) is np.ndarray and not expected.weak else self._converted(x, i)
            for i, (x, expected) in enumerate(zip(args, self._signatures))
        ]
        key = tuple(map(fingerprint, (*arrays, *outs)))
        run = self._launches.get(key) or self._launches.make(key, lambda: self._prepare(arrays, outs))
        results = run([arrays[i] for i in self._interface.reads], outs)
        return tuple(results) if self._data["returns_tuple"] else results[0]

    def _by_position(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        if len(args) > len(self._parameters) or set(kwargs) != set(self._parameters[len(args) :]):
            named = f" and {', '.join(kwargs)}" if kwargs else ""
            raise CallError(f"{self.__name__}: got {len(args)} arguments{named}; accepted: {self._text()}")
        return *args, *(kwargs[name] for name in self._parameters[len(args) :])

    def _converted(self, value: Any, position: int) -> Any:
        expected, where = self._signatures[position], f"{self.__name__}, {self._parameters[position]}"
        if expected.weak and isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
            value = value.item()
        number = python_number(value)
        fits = isinstance(number, int) or dtypes.is_float(expected.dtype)
        if number is not None and fits and not expected.shape:
            for argument, dtype, how, use in self._data["checks"]:
                if argument == position:
                    weak.fit(number, dtypes.canonical(dtype), weak.Fit(how), use)
            return weak.fit(number, expected.dtype, weak.Fit.EXACT, where)
        if expected.weak:
            raise DTypeError(f"{where}: got a {type(value).__name__}; accepted: a Python {expected}")
        return value if isinstance(value, DeviceArray) else as_array(value, where)

    def _prepare(self, arrays: Sequence[Any], outs: Sequence[Any]) -> Launch:
        name, module, dimensions = self.__name__, self._module, signature.Dimensions()
        for array, expected, parameter in zip(arrays, self._signatures, self._parameters):
            if array.dtype not in (expected.dtype, expected.dtype.newbyteorder()):
                raise DTypeError(f"{name}, {parameter}: got {array.dtype}; accepted: {expected}")
            dimensions.match(expected, array.shape, f"{name}, {parameter}")
        for zero, message in self._data["conditions"]:
            if symbolic.evaluate(symbolic.from_json(zero), dimensions.values):
                raise ShapeError(
                    f"{name}: {message}, where {', '.join(f'{k} is {v}' for k, v in dimensions.values.items())}"
                )
        recipe = self._interface.recipe(name, name, dimensions.values, dimensions.resolve)
        check_outs(name, outs, [(layout.dtype, layout.shape) for layout in recipe.results])
        resident = home(name, [*arrays, *outs])
        on_gpu = module._artifact.is_vulkan
        if resident and not on_gpu:
            raise TargetError(
                f"{name} is built for {module.target}, but an array is on {resident.name}; copy it with np.asarray"
            )
        index = resident.index if resident else module._device_index
        device = vulkan.device(index) if on_gpu else None
        if reason := obstacle(module._artifact.manifest, index):
            raise TargetError(f"{name} cannot run here: {reason}")
        readings = [launch.reading(arrays[i], on_gpu=on_gpu, c_order=True) for i in self._interface.reads]
        return launch.prepare(module._program, recipe, readings, outs, device, resident is not None)

    def _text(self) -> str:
        return describe_function(self._data)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return Module.__getitem__, (self._module, self.__name__)

    def __repr__(self) -> str:
        return f"<eltc function {self._text()}>"


def describe_function(data: Mapping[str, Any]) -> str:
    """A manifest's entry as `name(a: float32[n]) -> float32[n]`."""
    arguments = ", ".join(f"{name}: {text}" for name, text in zip(data["parameters"], data["arguments"]))
    return f"{data['name']}({arguments}) -> {', '.join(data['results'])}"
