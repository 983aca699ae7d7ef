"""Runs a kernel on tensors that hold their values, with no copy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from eltc.api import structure
from eltc.api.kernel import Kernel
from eltc.base import dtypes
from eltc.base.arrays import tensor_elements
from eltc.base.dtypes import Array, DType
from eltc.base.errors import ArgumentError, DTypeError
from eltc.runtime import launcher

PLAIN_CLASSES = (torch.Tensor, torch.nn.Parameter)
_DLPACK_CODES = {4: dtypes.BF16, 10: dtypes.E4M3, 12: dtypes.E5M2, 14: dtypes.E8M0}


def tensor_type(dtype: DType) -> Any:
    if dtype in (*dtypes.SUB_BYTE, dtypes.E2M1):
        raise DTypeError(f"PyTorch has no tensors of {dtype}; return eltc.pack() of them, or another type")
    return getattr(torch, dtype.name)


def as_tensor(array: Array) -> Any:
    if array.dtype.isbuiltin == 1:  # and not one of ml_dtypes
        return torch.from_numpy(array)
    dtype = tensor_type(array.dtype)
    return torch.from_numpy(array.view(dtypes.signed_like(array.dtype))).view(dtype)


def as_array(tensor: Any, where: str) -> Array:
    if tensor.device.type != "cpu" or tensor.layout != torch.strided:
        kind = f"is on {tensor.device}" if tensor.layout == torch.strided else f"has the layout {tensor.layout}"
        raise ArgumentError(f"{where}: a tensor {kind}; accepted: dense CPU tensors")
    dtypes.canonical(str(tensor.dtype).removeprefix("torch."), where)
    has_no_memory = tensor._is_zerotensor()  # as autograd makes them
    return tensor_elements(tensor.detach().clone() if has_no_memory else tensor.detach().resolve_neg())


def _as_tensors(results: Any) -> Any:
    if type(results) is np.ndarray:
        return as_tensor(results)
    arrays, rebuild = structure.flatten(results)
    return rebuild([as_tensor(np.asarray(x)) for x in arrays])


def _call_through_numpy(kernel: Kernel, args: tuple[Any, ...], kwargs: dict[str, Any], records_gradients: bool) -> Any:
    """Stands in for the launcher's function, and serves fewer calls."""
    if kwargs or not all(type(x) in (torch.Tensor, int, float) for x in args):
        return NotImplemented
    try:
        arrays = [x.numpy() if type(x) is torch.Tensor else x for x in args]
    except (TypeError, RuntimeError):  # such as for bfloat16, or a tensor that needs a gradient
        return NotImplemented
    return _as_tensors(kernel(*arrays))


# The launcher's `call_on_tensors`, which gives NotImplemented for a call that it cannot make.
call_directly: Callable[[Kernel, tuple[Any, ...], dict[str, Any], bool], Any] = _call_through_numpy
if launcher.WHY_UNAVAILABLE is None and hasattr(torch.Tensor, "__dlpack_c_exchange_api__"):
    _other_types = tuple(map(_DLPACK_CODES.get, range(max(_DLPACK_CODES) + 1)))
    _exchange = torch.Tensor.__dlpack_c_exchange_api__
    _library = _exchange, PLAIN_CLASSES, _other_types, "requires_grad", torch.Tensor.is_neg, _as_tensors
    call_directly = functools.partial(launcher.native.call_on_tensors, _library)


def run(kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    """The kernel's results as tensors, of which autograd knows nothing."""
    if (results := call_directly(kernel, args, kwargs, False)) is not NotImplemented:
        return results

    def operand(value: Any) -> Any:
        return as_array(value, kernel.__name__) if isinstance(value, torch.Tensor) else value

    return _as_tensors(kernel(*map(operand, args), **{name: operand(value) for name, value in kwargs.items()}))
