"""What counts as an array, and what as a Python number."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.errors import ArgumentError, Error
from eltc.base.labels import warn_of_losses

ONLY_IN_ML_DTYPES = ("bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu")  # PyTorch has these too


def python_number(value: Any) -> int | float | None:
    """`value` as a plain int or float if it is weakly typed, or else None. Bools and NumPy scalars are not weak."""
    if isinstance(value, bool | np.generic):
        return None
    return int(value) if isinstance(value, int) else float(value) if isinstance(value, float) else None


def as_array(value: Any, where: str) -> Array:
    """`value` as a NumPy array, without a copy where possible. `where` names it in an error."""
    masked = sys.modules.get("numpy.ma")
    if masked is not None and isinstance(value, masked.MaskedArray):
        raise ArgumentError(f"{where}: a masked array would lose its mask; pass .filled(value) or .data")
    array = _elements(value, where)
    if array is not value:
        warn_of_losses(value, array, where)
    return array


def is_tensor(value: Any) -> bool:
    return (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor)


def tensor_elements(tensor: Any) -> Array:
    """The memory of a PyTorch tensor on the CPU."""
    torch, name = sys.modules["torch"], str(tensor.dtype).removeprefix("torch.")
    if name not in ONLY_IN_ML_DTYPES or tensor.requires_grad:  # which `numpy` then refuses
        return tensor.numpy()  # type: ignore[no-any-return]
    return tensor.view(torch.int16 if name == "bfloat16" else torch.int8).numpy().view(name)  # type: ignore[no-any-return]


def _elements(value: Any, where: str) -> Array:
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        if is_tensor(value):
            return tensor_elements(value.resolve_neg())
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError):  # such as JAX's bfloat16, which its own conversion has
            if not hasattr(value, "__array__"):
                raise
            return np.asarray(value)
    except Error:
        raise
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise ArgumentError(f"{where}: cannot read this {type(value).__name__} as an array: {error}") from None
