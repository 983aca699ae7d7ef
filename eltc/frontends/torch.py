"""A kernel as a PyTorch custom operator. A plain eager call skips the dispatcher, which costs more than most do."""

from __future__ import annotations

import ast
import functools
import itertools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from eltc.api.arguments import node_for
from eltc.api.kernel import Kernel, jit
from eltc.base import dtypes, symbolic
from eltc.base.arrays import ONLY_IN_ML_DTYPES, tensor_elements
from eltc.base.dtypes import Array, DType
from eltc.base.errors import ArgumentError, DTypeError, NeedsValues, ShapeError, TraceError
from eltc.base.symbolic import Shape, Size
from eltc.graph.nodes import Graph, Node, Shapes
from eltc.runtime import launcher

Tensor = torch.Tensor
# `recipe` is the text of a literal: for each argument its keyword, its kind, and its value if that is a constant.
_SCHEMA = "(Tensor[] tensors, Scalar[] numbers, str recipe) -> Tensor[]"
_NUMBERS = (int, float, torch.SymInt, torch.SymFloat)
_FUNCTIONS = {"add": operator.add, "mul": operator.mul, "floordiv": operator.floordiv}
_FUNCTIONS |= {"min": torch.sym_min, "max": torch.sym_max}
_serial_numbers = itertools.count()
_view: Callable[[Any], Array] = Tensor.numpy
if launcher.WHY_UNAVAILABLE is None and hasattr(Tensor, "__dlpack_c_exchange_api__"):
    _view = functools.partial(launcher.native.view_of_tensor, Tensor.__dlpack_c_exchange_api__)


def wrap(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A function from CPU tensors to tensors, with no copy, that torch.compile and torch.export keep as one operator.

    It has no gradient.
    """
    kernel = (kernel if isinstance(kernel, Kernel) else jit(kernel)).with_options(order="C")
    custom_op = _Operator(kernel).register()
    is_compiling, from_numpy, ndarray = torch.compiler.is_compiling, torch.from_numpy, np.ndarray
    is_tracing, modes = torch._C._get_tracing_state, torch._C._len_torch_dispatch_stack

    def wrapped(*args: Any, **kwargs: Any) -> Any:
        if not (is_compiling() or kwargs or modes() or is_tracing()):
            try:
                arrays = [
                    _view(x) if type(x) is Tensor and not (x.requires_grad or x.is_neg()) else _plain(x) for x in args
                ]
            except (TypeError, RuntimeError, BufferError):  # such as for bfloat16, or a tensor that needs a gradient
                pass
            else:
                result = kernel(*arrays)
                return (
                    from_numpy(result) if type(result) is ndarray and result.dtype.isbuiltin == 1 else _tensors(result)
                )
        tensors, numbers, recipe = _split([*((None, x) for x in args), *kwargs.items()])
        results = custom_op(tensors, numbers, recipe)
        return tuple(results[:-1]) if len(results) > 1 else results[0]

    wrapped.__name__, wrapped.__doc__ = kernel.__name__, kernel.__doc__
    return wrapped


def _plain(value: Any) -> Any:
    """An argument of a plain eager call, or TypeError."""
    if type(value) in (Tensor, torch.nn.Parameter) and not torch.is_grad_enabled():
        return value.detach().numpy()
    if type(value) not in (int, float):
        raise TypeError
    return value


def _split(arguments: Sequence[tuple[str | None, Any]]) -> tuple[list[Any], list[Any], str]:
    tensors, numbers, recipe = [], [], []
    for keyword, value in arguments:
        if keyword == "out":
            raise ArgumentError("a wrapped kernel returns new tensors; for out=, call the kernel itself")
        if isinstance(value, Tensor):
            tensors.append(value)
            recipe.append((keyword, "tensor", None))
        elif isinstance(value, _NUMBERS) and not isinstance(value, bool):
            numbers.append(value)
            recipe.append((keyword, "number", None))
        else:
            recipe.append((keyword, "constant", value))
    return tensors, numbers, repr(tuple(recipe))


def _joined(tensors: Sequence[Any], numbers: Sequence[Any], recipe: str) -> tuple[list[Any], dict[str, Any]]:
    try:
        items = ast.literal_eval(recipe)
    except (ValueError, SyntaxError):
        raise ArgumentError(
            "a wrapped kernel takes tensors, numbers, bools, strings, None and tuples of those; capture any other value"
        ) from None
    given = {"tensor": iter(tensors), "number": iter(numbers)}
    values = [(keyword, next(given[kind]) if kind in given else value) for keyword, kind, value in items]
    return [value for keyword, value in values if keyword is None], {k: value for k, value in values if k is not None}


def _tensor_type(dtype: DType) -> Any:
    if dtype in (*dtypes.SUB_BYTE, dtypes.E2M1):
        raise DTypeError(f"PyTorch has no tensors of {dtype}; return eltc.pack() of them, or another type")
    return getattr(torch, dtype.name)


def _tensors(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_tensors, result))
    dtype = _tensor_type(result.dtype)
    is_foreign = result.dtype.name in ONLY_IN_ML_DTYPES
    return torch.from_numpy(result.view(dtypes.signed_like(result.dtype)) if is_foreign else result).view(dtype)


def _refuse_gradient(like: Any, after: Any, name: str) -> Any:
    raise TraceError(f"{name} is an eltc kernel, which has no gradient; use torch.no_grad(), or .detach() its inputs")


# An operator, so that it raises when the gradient is asked for, and not when torch.compile prepares for that.
_no_gradient = torch.library.custom_op(
    "eltc::no_gradient", _refuse_gradient, mutates_args=(), schema="(Tensor like, Tensor[] after, str name) -> Tensor"
)
_no_gradient.register_fake(lambda like, after, name: torch.empty_like(like))


class _Operator:
    """It returns a list. An empty tensor at its end says that the kernel returns a tuple."""

    def __init__(self, kernel: Kernel):
        self._kernel = kernel

    def register(self) -> Any:
        name = re.sub(r"\W", "", self._kernel.__name__, flags=re.ASCII)
        custom_op = torch.library.custom_op(
            f"eltc::kernel{next(_serial_numbers)}_{name}", self._run, mutates_args=(), schema=_SCHEMA
        )
        custom_op.register_fake(self._describe)
        custom_op.register_autograd(self._backward, setup_context=self._remember)
        return custom_op

    def _array(self, tensor: Any) -> Array:
        if tensor.device.type != "cpu":
            raise ArgumentError(f"{self._kernel.__name__}: a tensor is on {tensor.device}; accepted: CPU tensors")
        return tensor_elements(tensor.detach().resolve_neg())

    def _run(self, tensors: Sequence[Any], numbers: Sequence[Any], recipe: str) -> list[Any]:
        args, kwargs = _joined([*map(self._array, tensors)], numbers, recipe)
        results = _tensors(self._kernel(*args, **kwargs))
        return [*results, torch.empty(0)] if isinstance(results, tuple) else [results]

    def _describe(self, tensors: Sequence[Any], numbers: Sequence[Any], recipe: str) -> list[Any]:
        """Tensors of the results' types and shapes. PyTorch's symbolic sizes stay so, if the kernel allows."""
        sizes = {str(n): n for tensor in tensors for n in tensor.shape if isinstance(n, torch.SymInt)}
        try:
            graph, shapes = self._trace(
                tensors, numbers, recipe, lambda n: symbolic.symbol(str(n)) if str(n) in sizes else n
            )
        except (NeedsValues, ShapeError):
            graph, shapes = self._trace(tensors, numbers, recipe, int)

        def length(size: Size) -> Any:
            return symbolic.fold(size, lambda atom: sizes[atom.text], int, _FUNCTIONS)

        results = [torch.empty([*map(length, shapes[node])], dtype=_tensor_type(node.dtype)) for node in graph.results]
        return [*results, torch.empty(0)] if graph.returns_tuple else results

    def _trace(
        self, tensors: Sequence[Any], numbers: Sequence[Any], recipe: str, size_of: Callable[[Any], Size]
    ) -> tuple[Graph, Shapes]:
        function = self._kernel._function
        args, kwargs = _joined(tensors, numbers, recipe)
        keywords = {name: value for name, value in kwargs.items() if name not in function.call_options}
        arguments, shapes = function.bind([*function.bound, *args], keywords), list[Shape]()
        for i, (name, value, _) in enumerate(arguments):
            if isinstance(value, Tensor):
                dtype = dtypes.canonical(str(value.dtype).removeprefix("torch."), f"{function.name}, {name}")
                node = Node(dtype, value.ndim, name)
            elif isinstance(value, _NUMBERS) and not isinstance(value, bool) and name not in function.static:
                node = node_for(0 if isinstance(value, int | torch.SymInt) else 0.0, name, function.name)
            else:
                continue
            arguments[i] = arguments[i]._replace(value=node)
            shapes.append(tuple(map(size_of, getattr(value, "shape", ()))))
        graph = function.trace(arguments, shapes, is_call=False)
        return graph, graph.shapes(shapes)[0]

    def _remember(self, ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(*inputs[0])
        ctx.numbers = len(inputs[1])

    def _backward(self, ctx: Any, gradients: Any) -> Any:
        given, name = [each for each in gradients if each is not None], self._kernel.__name__
        refused = [_no_gradient(x, given, name) if x.requires_grad else None for x in ctx.saved_tensors]
        return refused, None if ctx.numbers else [], None
