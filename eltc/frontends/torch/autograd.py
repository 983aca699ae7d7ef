"""Gives a call its derivatives and its rule for vmap. Each of those is the call of another kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch import pyfunctorch
from torch._subclasses.functional_tensor import FunctorchFunctionalizeAPI
from torch.autograd import forward_ad

from eltc.base.errors import ArgumentError, TraceError
from eltc.frontends.derived import leaves
from eltc.frontends.torch import batching, differentiation, operators
from eltc.frontends.torch.calls import TensorCall, can_run, is_recorded
from eltc.frontends.torch.operators import LIBRARY

is_transformed: Callable[[], bool] = torch._C._are_functorch_transforms_active  # by vmap, or another of torch.func


def apply(call: TensorCall, operands: Sequence[Any]) -> tuple[Any, ...]:
    """The call's results, as autograd and torch.func follow them."""
    if not is_transformed():
        return _Differentiable.apply(call, *operands) if _needs_derivative(operands) else call.run(operands)
    transform = pyfunctorch.retrieve_current_functorch_interpreter()
    if not isinstance(transform, pyfunctorch.FunctionalizeInterpreter):
        return _Transformable.apply(call, *operands)  # type: ignore[no-any-return]
    functionalize = FunctorchFunctionalizeAPI(transform)  # which has no rule for an autograd.Function
    plain = functionalize.unwrap_tensors(tuple(operands))
    with functionalize.redispatch_to_next():
        return functionalize.wrap_tensors(apply(call, plain))  # type: ignore[no-any-return]


def _needs_derivative(operands: Sequence[Any]) -> bool:
    if torch.is_grad_enabled() and any(x.requires_grad for x in operands):
        return True
    return forward_ad._current_level >= 0 and any(forward_ad.unpack_dual(x).tangent is not None for x in operands)


def _present(items: Sequence[Any]) -> tuple[int, ...]:
    return tuple([i for i, item in enumerate(items) if item is not None and item is not False])


def _spread(items: Sequence[Any], places: Sequence[int], count: int) -> tuple[Any, ...]:
    return tuple(map(dict(zip(places, items)).get, range(count)))


def _remember(ctx: Any, inputs: Sequence[Any], results: Sequence[Any]) -> None:
    ctx.call, *operands = inputs
    ctx.settings = ctx.call.settings()
    ctx.are_floats = [y.is_floating_point() for y in results]
    ctx.save_for_backward(*operands)
    ctx.save_for_forward(*operands)
    ctx.set_materialize_grads(False)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _backward(ctx: Any, *gradients: Any) -> tuple[Any, ...]:
    call, operands = ctx.call, ctx.saved_tensors
    call.check_unchanged(ctx.settings)
    wanted, given = _present(ctx.needs_input_grad[1:]), _present(gradients)
    seeds, found = [gradients[i] for i in given], list[Any]()
    if seeds:
        settings = tuple([call.places[i] for i in wanted]), given
        try:
            found += apply(*call.derived(_gradients, settings, operands, seeds))
        except TraceError as error:
            if not is_recorded():
                raise
            found += (operators.no_gradient(operands[i], seeds, str(error)) for i in wanted)
    return None, *_spread(found, wanted, len(operands))


def _outputs(function: Any, values: Sequence[Any]) -> list[Any]:
    """Calls the function, and gives its results as a list.

    With gradients on, PyTorch refuses to make a constant of a tensor that needs one, which would then get none.
    """
    try:
        with torch.enable_grad():
            return leaves(function(values))[0]
    except ArgumentError as error:
        raise TraceError(f"a captured tensor has no derivative; pass it as an argument ({error})") from None


def _gradients(function: Any, values: Sequence[Any], sources: Sequence[int], results: Sequence[int]) -> Any:
    outputs, seeds = _outputs(function, values), values[-len(results) :]
    return differentiation.vjp([outputs[i] for i in results], [values[i] for i in sources], seeds)


def _jvp(ctx: Any, _: None, *tangents: Any) -> tuple[Any, ...]:
    given, wanted = _present(tangents), _present(ctx.are_floats)
    settings, seeds = (tuple(ctx.call.places[i] for i in given), wanted), [tangents[i] for i in given]
    found = apply(*ctx.call.derived(_tangents, settings, ctx.saved_tensors, seeds)) if given and wanted else ()
    return _spread(found, wanted, len(ctx.are_floats))


def _tangents(function: Any, values: Sequence[Any], sources: Sequence[int], results: Sequence[int]) -> Any:
    outputs, seeds = _outputs(function, values), values[-len(sources) :]
    return differentiation.jvp([outputs[i] for i in results], [values[i] for i in sources], seeds)


def _vmap(info: Any, axes: Sequence[int | None], call: TensorCall, *operands: Any) -> tuple[Any, Any]:
    batched = _present(axes[1:])
    operands = tuple(x if axis is None else x.movedim(axis, 0) for x, axis in zip(operands, axes[1:]))
    whole, tensors = call.derived(batching.over_batch, (tuple(call.places[i] for i in batched),), operands, ())
    try:
        results = apply(whole, tensors)
        call.rebuild = whole.rebuild
    except TraceError:  # as PyTorch does for an operator that has no rule
        if not info.batch_size:
            raise
        samples = ([x[n] if i in batched else x for i, x in enumerate(operands)] for n in range(info.batch_size))
        results = tuple(map(torch.stack, zip(*(apply(call, sample) for sample in samples))))
    return results, (0,) * len(results)


class _Differentiable(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, call: TensorCall, *operands: Any) -> tuple[Any, ...]:
        results = call.run(operands)
        _remember(ctx, (call, *operands), results)
        return results

    backward, jvp = staticmethod(_backward), staticmethod(_jvp)


class _Transformable(torch.autograd.Function):  # type: ignore[misc]
    """The same in the form that torch.func needs, for which PyTorch inspects a signature on every call."""

    @staticmethod
    def forward(call: TensorCall, *operands: Any) -> tuple[Any, ...]:
        return call.run(operands)

    setup_context, vmap = staticmethod(_remember), staticmethod(_vmap)
    backward, jvp = staticmethod(_backward), staticmethod(_jvp)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _differentiate_operator(*arguments: Any) -> list[Any]:
    """`eltc::kernel`, as autograd and torch.func see it."""
    if is_transformed() or _needs_derivative(arguments[0]):
        program, values = operators.program_and_operands(*arguments)
        return [*apply(*TensorCall.of(program.kernel, (None,) * len(values), values))]
    if can_run(arguments[0]):  # without a second trip through the dispatcher
        return operators.run_portable(*arguments)
    with torch._C._AutoDispatchBelowAutograd():
        return torch.ops.eltc.kernel.default(*arguments)  # type: ignore[no-any-return]


for _key in ("Autograd", "FuncTorchDynamicLayerFrontMode"):
    LIBRARY.impl("kernel", _differentiate_operator, _key)
