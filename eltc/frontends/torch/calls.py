"""A call of a kernel on tensors, below autograd: it runs at once, or becomes an operator in a graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch

from eltc.api import structure
from eltc.api.arguments import UNCHANGING, Static
from eltc.api.kernel import Kernel
from eltc.base.errors import TraceError
from eltc.frontends.derived import ONLY, Keywords, Rebuild, derived_kernel, parameter_names, unflattened
from eltc.frontends.torch import operators, programs, symbolic_shapes, tensors

_SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_NEVER_CHANGING = (*UNCHANGING, float, *_SYMBOLS)
_is_autograds_batch = torch._C._functorch.is_legacy_batchedtensor


def is_recorded() -> bool:
    """Whether something in PyTorch wants to see each operator, as its tracers do."""
    return bool(torch._C._len_torch_dispatch_stack() or torch._C._is_tracing() or torch.compiler.is_exporting())


def can_run(values: Sequence[Any]) -> bool:
    """Whether a kernel may run on these at once, and need not be an operator."""
    return not is_recorded() and all(map(_holds_values, values))


@dataclasses.dataclass
class TensorCall:
    """A kernel with all its arguments but the tensors, which autograd and vmap replace."""

    kernel: Kernel
    keywords: Keywords
    values: Sequence[Any]  # with None at `places`
    places: tuple[int, ...]  # of the tensors
    is_compiled: bool  # by torch.compile, so that its graph is never saved
    rebuild: Rebuild = ONLY  # puts its results in what the function returns; known once it has run

    @classmethod
    def of(
        cls, kernel: Kernel, keywords: Keywords, values: Sequence[Any], *, is_compiled: bool = False
    ) -> tuple[TensorCall, list[Any]]:
        """The call, and its tensors."""
        places = tuple([i for i, x in enumerate(values) if isinstance(x, torch.Tensor)])
        others = [None if i in places else x for i, x in enumerate(values)]
        return cls(kernel, keywords, others, places, is_compiled), [values[i] for i in places]

    def _with(self, operands: Sequence[Any]) -> list[Any]:
        values = list(self.values)
        for place, tensor in zip(self.places, operands):
            values[place] = tensor
        return values

    def settings(self) -> dict[int, Static]:
        """By position, the present versions of the compile-time arguments that can change, such as a layer's object."""
        current = self.kernel._function.static_state.current
        statics = {i: Static(x) for i, x in enumerate(self.values) if not isinstance(x, _NEVER_CHANGING)}
        return {i: current(each) if each.may_change else each for i, each in statics.items()}

    def check_unchanged(self, settings: dict[int, Static]) -> None:
        """A gradient traces the function again, which must then compute what it did before."""
        for i, old in settings.items():
            if (old.state and old.state.changes()) or Static(old.value, old.state) != old:
                name = parameter_names(self.kernel, self.keywords)[i]
                raise TraceError(
                    f"{self.kernel.__name__}: {name} changed between the call and its backward pass; "
                    "give each call a copy, or pass what changes as a number or a tensor"
                )

    def derived(
        self, body: Callable[..., Any], settings: tuple[Hashable, ...], operands: Sequence[Any], extra: Sequence[Any]
    ) -> tuple[TensorCall, list[Any]]:
        """The call of a `derived_kernel`, on these tensors and `extra` ones."""
        kernel = derived_kernel(self.kernel, self.keywords, body, settings, len(extra))
        values = [*self._with(operands), *extra]
        return self.of(kernel, (None,) * len(values), values, is_compiled=self.is_compiled)

    def run(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        values = self._with(operands)
        if not can_run(values):
            return self._run_as_operator(values)
        args, kwargs = unflattened(self.keywords, values)
        results = tensors.run(self.kernel, *args, **kwargs)
        flat, self.rebuild = ([results], ONLY) if type(results) is torch.Tensor else structure.flatten(results)
        return tuple(flat)

    def _run_as_operator(self, values: Sequence[Any]) -> tuple[Any, ...]:
        traced = symbolic_shapes.trace(self.kernel, self.keywords, values)
        self.rebuild = traced.rebuild
        text = programs.to_text(self.kernel.__name__, traced.graph, self.kernel._options)
        # The batches of `torch.autograd.grad` fall back to a loop, but not for an operator that takes a list.
        is_own = self.is_compiled or any(isinstance(x, torch.Tensor) and _is_autograds_batch(x) for x in values)
        return tuple((operators.call_own if is_own else operators.call_portable)(text, traced.operands))


def _holds_values(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        is_wrapper = torch._is_functional_tensor(value) or _is_autograds_batch(value)
        return type(value) in tensors.PLAIN_CLASSES and not (value.is_meta or is_wrapper)
    return not isinstance(value, _SYMBOLS)
