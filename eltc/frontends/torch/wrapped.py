"""A kernel as a function of tensors. A plain eager call skips PyTorch's dispatcher, which costs more than most do."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch.autograd import forward_ad

from eltc.api.kernel import Kernel, jit
from eltc.base import dtypes
from eltc.base.arrays import as_array
from eltc.base.errors import ArgumentError
from eltc.frontends.derived import flattened, parameter_names, split_options
from eltc.frontends.torch import autograd, numbered
from eltc.frontends.torch.calls import TensorCall
from eltc.frontends.torch.tensors import as_tensor, call_directly
from eltc.graph import tracing

_is_dynamo_compiling, _is_grad_enabled = torch.compiler.is_dynamo_compiling, torch.is_grad_enabled
_modes, _is_tracing, _is_transformed = torch._C._len_torch_dispatch_stack, torch._C._is_tracing, autograd.is_transformed
_by_handle: weakref.WeakValueDictionary[str, Wrapped] = weakref.WeakValueDictionary()
_handles = map(str, itertools.count())


def wrap(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A differentiable function from CPU tensors to tensors, with no copy.

    torch.compile and torch.export keep it as one operator.
    """
    kernel = kernel if isinstance(kernel, Kernel) else jit(kernel)
    if kernel._function.inplace:
        raise ArgumentError(
            f"{kernel.__name__}: a wrapped kernel returns new tensors; to work in place, call it itself"
        )
    wrapped = Wrapped(kernel.with_options(order="C"))
    numbered.register(wrapped.__name__, wrapped)
    return wrapped


class Wrapped:
    def __init__(self, kernel: Kernel):
        self.__name__ = self.__qualname__ = kernel.__name__
        self.__doc__, self._kernel = kernel.__doc__, kernel
        self._by_target: dict[Any, Kernel] = {}
        self._handle = next(_handles)
        _by_handle[self._handle] = self

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _is_dynamo_compiling():
            return _call_in_graph(self._handle, *args, **kwargs)
        if not (_modes() or _is_tracing() or _is_transformed() or forward_ad._current_level >= 0 or "out" in kwargs):
            results = call_directly(self._kernel, args, kwargs, _is_grad_enabled())
            if results is not NotImplemented:
                return results
        return self._call(args, kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any], *, is_compiled: bool = False) -> Any:
        kernel = self._kernel
        if tracing.state.active and tracing.is_active():  # inside another kernel, into which it fuses
            return kernel(*args, **kwargs)
        if kwargs:
            kwargs, options = split_options(kernel, kwargs)
            kernel = self._with_options(options)
        keywords, values = flattened(args, kwargs)
        if any(isinstance(x, np.ndarray | np.generic | list | tuple) for x in values):
            names = parameter_names(kernel, keywords)
            values = [
                x if name in kernel._function.static else _as_operand(x, f"{self.__name__}, {name}")
                for name, x in zip(names, values)
            ]
        call, operands = TensorCall.of(kernel, keywords, values, is_compiled=is_compiled)
        # A graph that is saved must hold the operator, which has derivatives of its own, and not a Python function.
        is_saved = _is_tracing() or torch.compiler.is_exporting()
        results = call.run(operands) if is_saved else autograd.apply(call, operands)
        return call.rebuild(results)

    def _with_options(self, options: dict[str, Any]) -> Kernel:
        if "out" in options:
            raise ArgumentError("a wrapped kernel returns new tensors; for out=, call the kernel itself")
        if (target := options.get("target")) is None:
            return self._kernel
        if target not in self._by_target:
            self._by_target[target] = self._kernel.with_options(target=target)
        return self._by_target[target]

    def __reduce__(self) -> tuple[Any, ...]:
        return Wrapped, (self._kernel,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # as for a function, so that the copies of a layer share what is compiled

    def __repr__(self) -> str:
        return f"<eltc.torch.wrap of {self._kernel!r}>"


def _as_operand(value: Any, where: str) -> Any:
    """A tensor for what a kernel reads as an array. A NumPy scalar keeps its type, as a tensor of rank 0 does."""
    if not isinstance(value, np.ndarray | np.generic | list | tuple) or isinstance(value, str):
        return value
    if isinstance(value, list | tuple) and any(isinstance(item, torch.Tensor) for item in value):
        raise ArgumentError("a wrapped kernel takes each tensor as an argument of its own, and not in a list")
    array = np.array(as_array(value, where))
    dtypes.canonical(array.dtype, where)
    return as_tensor(array)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _call_in_graph(handle: str, /, *args: Any, **kwargs: Any) -> Any:
    """Dynamo does not look inside, and its back end traces it. The handle is text, on which Dynamo guards."""
    call = torch.compiler.disable(_by_handle[handle]._call)  # also after a graph break
    return call(args, kwargs, is_compiled=not torch.compiler.is_exporting())
