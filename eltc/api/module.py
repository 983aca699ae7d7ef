"""Compiled functions with fixed signatures, as `compile` and `load` give them."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from eltc.base import dtypes, signature, symbolic, weak
from eltc.base.arrays import as_array, python_number
from eltc.base.dtypes import Array, DType
from eltc.base.errors import (
    ArgumentError,
    ArtifactError,
    CallError,
    DTypeError,
    ShapeError,
    TargetError,
    needs_compiler,
)
from eltc.base.files import replacing
from eltc.base.labels import warn_if_misaligned
from eltc.base.layout import Layout
from eltc.base.process import Cache
from eltc.base.symbolic import Shape
from eltc.runtime import warm
from eltc.runtime.artifact import Artifact
from eltc.runtime.device_array import DeviceArray, fingerprint, resident_device
from eltc.runtime.devices import device_for
from eltc.runtime.family import Bound, Family
from eltc.runtime.launch import Binding, Launch, NumberUse
from eltc.runtime.launcher import WarmCallable
from eltc.runtime.manifest import FunctionEntry
from eltc.runtime.outs import as_given, check_outs, given_outs
from eltc.runtime.plan import LaunchPlan
from eltc.runtime.program import Program


class Module(Mapping[str, "Function"]):
    """Functions that were compiled together for one target, by name."""

    def __init__(self, artifact: Artifact, device_index: int | None = None):
        self._artifact, self._device_index = artifact, device_index
        self._device = device_for(artifact.manifest.requires, device_index)
        self._program = functools.cache(lambda: Program(artifact.data))
        self._functions = {entry.source.name: Function(self, entry) for entry in artifact.manifest.functions}

    @property
    def target(self) -> str:
        return self._artifact.manifest.target_name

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

    def save_c(
        self, folder: str | os.PathLike[str], name: str, *, targets: Iterable[str | os.PathLike[str]] = ()
    ) -> None:
        """Writes a C library that needs no runtime: `name`.h, .c and .cmake, and an object file for each target.

        It compiles the functions again, for `targets`, or else for this module's own.
        """
        with needs_compiler():
            from eltc.api.c_export.library import save
        try:
            specs = [targets] if isinstance(targets, str | os.PathLike) else [*targets]
            save(self._artifact.manifest, Path(folder), name, specs)
        except OSError as error:
            raise ArtifactError(f"cannot write {error.filename or folder}: {error.strerror}") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._artifact, self._device_index)

    def __repr__(self) -> str:
        return f"<eltc module for {self.target}: {', '.join(self)}>"


class _NoSuchFunction(ArgumentError, KeyError):
    __str__ = ArgumentError.__str__


class Function(WarmCallable):
    """A compiled function. It takes `out=`, and returns C-ordered arrays."""

    def __init__(self, module: Module, entry: FunctionEntry):
        self.__name__ = entry.source.name
        self.__doc__ = f"{entry}\n\nCompiled for {module.target}. It takes `out=`, and returns C-ordered arrays."
        self._module, self._entry = module, entry
        self._parameters, self._signatures = entry.source.parameters, entry.source.arguments
        self._reads = entry.launch.keys("argument")
        self._is_dynamic = any(symbolic.symbols(*each.shape) for each in self._signatures)
        self._launches: Cache[Hashable, Launch] = Cache(128)

    @property
    def __signature__(self) -> inspect.Signature:
        names = [re.sub(r"\W", "_", name) for name in self._parameters]  # such as xs[0], of *xs
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        own = [inspect.Parameter(name, kind, annotation=str(each)) for name, each in zip(names, self._signatures)]
        out = [inspect.Parameter("out", inspect.Parameter.KEYWORD_ONLY, default=None)] * ("out" not in names)
        return inspect.Signature([*own, *out], return_annotation=", ".join(self._entry.results))

    @functools.cached_property
    def _constants(self) -> list[Array]:
        """Copies, since the file's bytes need not be aligned in memory."""
        data = self._module._artifact.data
        return [np.frombuffer(data, np.uint8, length, offset).copy() for offset, length in self._entry.constants]

    def _call_in_python(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        values, keywords = args, dict(kwargs)
        out = None if "out" in self._parameters else keywords.pop("out", None)
        outs = () if out is None else given_outs(self.__name__, out)
        if keywords or len(args) != len(self._parameters):
            values = self._by_position(args, keywords)
        warn_if_misaligned(values, self.__name__)
        arrays = [
            x if type(x) is np.ndarray and not expected.weak else self._converted(x, i)
            for i, (x, expected) in enumerate(zip(values, self._signatures))
        ]
        key = warm.environment(), *map(fingerprint, (*arrays, *outs))
        is_new = (launch := self._launches.get(key)) is None
        launch = launch or self._launches.make(key, lambda: self._prepare(arrays, outs))
        if launch.has_warm_call and all(
            x is array if type(x) is np.ndarray else warm.is_plain_operand(x) for x, array in zip(values, arrays)
        ):
            index = {name: i for i, name in enumerate([*self._parameters[: len(args)], *kwargs])}
            binding = self._binding(values, arrays, index, bool(outs))
            if warm.remember(self, args, kwargs, launch, binding) and is_new and self._is_dynamic:
                warm.remember(self, args, kwargs, launch, binding, family=self._family(arrays, index))
        results = launch.run([arrays[i] for i in self._reads], outs)
        return as_given(tuple(results) if self._entry.returns_tuple else results[0], out)

    def _binding(
        self, values: Sequence[Any], arrays: Sequence[Array], index: Mapping[str, int], has_out: bool
    ) -> Binding:
        """`values` and their `arrays` are in the order of the parameters. `index` has each one's place in the call."""
        at = [index[name] for name in self._parameters]
        numbers = [i for i, x in enumerate(values) if type(x) is not np.ndarray]
        places = {i: (position, 0) for position, i in enumerate(self._reads)}
        uses = [NumberUse(at[i], arrays[i].dtype, weak.Fit.EXACT, places.get(i)) for i in numbers]
        uses += [NumberUse(at[i], dtype, how, None) for i, dtype, how, _ in self._entry.checks if i in numbers]
        inputs = [arrays[i] if i in numbers else at[i] for i in self._reads]
        return Binding(inputs, uses, index["out"] if has_out else None, self._entry.returns_tuple)

    def _family(self, arrays: Sequence[Array], index: Mapping[str, int]) -> Family:
        """All calls on C-ordered arrays of these ranks, unless one of them or a result is empty."""
        ranks = (x.ndim - len(e.shape) + 1 for x, e in zip(arrays, self._signatures) if signature.has_leading(e.shape))
        leading = tuple(symbolic.symbol(f"{signature.LEADING}{axis}") for axis in range(next(ranks, 0)))
        values = {signature.LEADING: symbolic.product(leading)}

        def dense(dtype: DType, shape: Shape) -> Layout:
            parts = (leading if str(n) == signature.LEADING else [symbolic.substitute(n, values)] for n in shape)
            return Layout.dense(dtype, tuple(itertools.chain(*parts)))

        arguments = {index[name]: dense(x.dtype, x.shape) for name, x in zip(self._parameters, self._signatures)}
        results = [dense(x.dtype, x.shape) for x in self._entry.launch.results]
        lengths = {n for x in (*arguments.values(), *results) for n in x.shape if not isinstance(n, int)}
        zeros = [symbolic.substitute(zero, values) for zero, _ in self._entry.conditions]
        return Family(arguments, results, values, [*(Bound(n, 1) for n in lengths), *(Bound(x, 0, 0) for x in zeros)])

    def _by_position(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
        if len(args) > len(self._parameters) or set(kwargs) != set(self._parameters[len(args) :]):
            named = f" and {', '.join(kwargs)}" if kwargs else ""
            raise CallError(f"{self.__name__}: got {len(args)} arguments{named}; accepted: {self._entry}")
        return *args, *(kwargs[name] for name in self._parameters[len(args) :])

    def _converted(self, value: Any, position: int) -> Any:
        expected, where = self._signatures[position], f"{self.__name__}, {self._parameters[position]}"
        if expected.weak and isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
            value = value.item()
        number = python_number(value)
        fits = isinstance(number, int) or dtypes.is_float(expected.dtype)
        if number is not None and fits and not expected.shape:
            for check in self._entry.checks:
                if check.position == position:
                    weak.fit(number, check.dtype, check.how, check.where)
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
        for zero, message in self._entry.conditions:
            if symbolic.evaluate(zero, dimensions.values):
                raise ShapeError(
                    f"{name}: {message}, where {', '.join(f'{k} is {v}' for k, v in dimensions.values.items())}"
                )
        descriptor = self._entry.launch
        results = [Layout.dense(layout.dtype, dimensions.resolve(layout.shape)) for layout in descriptor.results]
        plan = LaunchPlan.of(name, name, descriptor, dimensions.values)._replace(
            results=results, embedded=self._constants
        )
        check_outs(name, outs, [(layout.dtype, layout.shape) for layout in results])
        resident = resident_device(name, [*arrays, *outs])
        if resident and resident.kind != module._device.kind:
            raise TargetError(
                f"{name} is built for {module.target}, but an array is on {resident.name}; copy it with np.asarray"
            )
        device = resident or module._device
        device.check_exists()
        if reason := device.why_unsupported(module._artifact.manifest.requires):
            raise TargetError(f"{name} cannot run here: {reason}")
        inputs = [device.access(arrays[i], c_order=True) for i in self._reads]
        return device.prepare(module._program, plan, inputs, outs, resident is not None)

    def __reduce__(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return Module.__getitem__, (self._module, self.__name__)

    def __repr__(self) -> str:
        return f"<eltc function {self._entry}>"
