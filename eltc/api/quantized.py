"""Kernels on quantized operands."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from eltc.api.arguments import CompileTimeValue, Static
from eltc.api.call import Options
from eltc.api.kernel import Kernel
from eltc.base import dtypes, weak
from eltc.base.arrays import as_array, python_number
from eltc.base.errors import ArgumentError, DTypeError
from eltc.graph import tracing
from eltc.ops.quantization import CODES, checked_type, dequantize, quantize

_OPTIONS = ("axis", "block_size", "reciprocal", "precision", "rounding", "qmin", "qmax")


@dataclass(frozen=True, eq=False)
class Quant(CompileTimeValue):
    """How a tensor is quantized: the arguments of `quantize`, less x."""

    scale: Any
    zero_point: Any = 0
    dtype: Any = None
    _: KW_ONLY
    axis: int | tuple[int, ...] | None = None
    block_size: int | tuple[int, ...] | None = None
    reciprocal: bool = False
    precision: Any = None
    rounding: str = "even"
    qmin: Any = None
    qmax: Any = None

    def __post_init__(self) -> None:
        scale, zero_point = _frozen(self.scale, "Quant, scale"), _frozen(self.zero_point, "Quant, zero_point")
        default = getattr(zero_point, "dtype", dtypes.I8)
        code = checked_type(
            "Quant", "dtype", dtypes.canonical(default if self.dtype is None else self.dtype, "Quant"), CODES
        )
        if np.ndim(scale) == 0:
            weak.fit(scale, dtypes.F64, weak.Fit.SCALE, "Quant, scale")
        if isinstance(zero_point, int | np.integer):
            weak.fit(zero_point, code, weak.Fit.EXACT, "Quant, zero_point")
        self.__dict__.update(scale=scale, zero_point=zero_point, dtype=code)

    def __hash__(self) -> int:
        return hash(Static(vars(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quant) and Static(vars(self)) == Static(vars(other))


def _frozen(value: Any, where: str) -> Any:
    if (number := python_number(value)) is not None:
        return number
    array = as_array(value, where)
    array = np.array(array, dtypes.canonical(array.dtype, where))
    return array if array.ndim else array[()]


def quantized(
    fn: Callable[..., Any],
    inputs: Sequence[Quant | None],
    output: Quant | Sequence[Quant | None] | None,
    activation: Callable[..., Any] | None = None,
) -> Kernel:
    """One kernel that dequantizes, applies `fn` and `activation`, and quantizes.

    None in place of a `Quant` passes that operand or result unchanged. New scales do not recompile.
    """
    inputs = [inputs] if isinstance(inputs, Quant) else inputs
    outputs: list[Any] = list(output) if isinstance(output, list | tuple) else [output]
    if not isinstance(inputs, list | tuple) or not all(q is None or isinstance(q, Quant) for q in (*inputs, *outputs)):
        raise ArgumentError("quantized: inputs must be a list of Quant or None, and output a Quant or None")
    if not callable(fn) or not (activation is None or callable(activation)):
        raise ArgumentError("quantized: fn and activation must be ops or functions, such as eltc.add and eltc.relu")
    labels = [f"input {i + 1}" for i in range(len(inputs))] + [f"output {i + 1}" for i in range(len(outputs))]
    bound = {
        f"{label.replace(' ', '')}_{part}": getattr(q, part)
        for label, q in zip(labels, (*inputs, *outputs))
        if q is not None
        for part in ("scale", "zero_point")
    }
    name = f"quantized_{getattr(fn, '__name__', 'kernel').strip('<>')}"

    def function(*args: Any) -> Any:
        parameters = iter(args[: len(bound)])
        values = []
        for label, q, x in zip(labels, inputs, args[len(bound) :]):
            if q is not None:
                if (x := tracing.as_tracer(x)).dtype != q.dtype:
                    raise DTypeError(f"{name}: {label} is {x.dtype}, but its Quant says {q.dtype}")
                x = dequantize(x, next(parameters), next(parameters), axis=q.axis, block_size=q.block_size)
            values.append(x)
        returned = fn(*values)
        results = list(returned) if isinstance(returned, tuple | list) else [returned]
        if output is not None and len(results) != len(outputs):
            raise ArgumentError(f"{name}: there are {len(results)} results, but output has {len(outputs)}")
        results = [y if activation is None else activation(y) for y in results]
        for i, q in enumerate(outputs):
            if q is not None:
                options = {key: getattr(q, key) for key in _OPTIONS}
                results[i] = quantize(results[i], next(parameters), next(parameters), q.dtype, **options)
        return tuple(results) if isinstance(returned, tuple | list) else results[0]

    names = [*bound, *(f"x{i + 1}" for i in range(len(inputs)))]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{getattr(fn, '__name__', 'A function')} on quantized operands."
    return Kernel(function, bound=list(bound.values()), options=fn._options if isinstance(fn, Kernel) else Options())
