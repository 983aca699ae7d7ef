"""The custom operators that stand for kernels in PyTorch's graphs."""

from __future__ import annotations

import functools
import hashlib
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch

from eltc.base.errors import TraceError
from eltc.frontends.torch import programs, symbolic_shapes, tensors
from eltc.frontends.torch.programs import Program

LIBRARY = torch.library.Library("eltc", "FRAGMENT")
_SCHEMA_TYPES = {"tensor": "Tensor", "int": "SymInt", "float": "float"}


def identifier(name: str) -> str:
    """What is left of a kernel's name in an operator's."""
    return re.sub(r"\W", "", name, flags=re.ASCII)


def as_tuple(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def _describe(program: Program, operands: Sequence[Any]) -> list[Any]:
    kernel = program.kernel
    return symbolic_shapes.trace(kernel, (None,) * len(operands), operands).empty_results(kernel.__name__)


# `eltc::kernel` runs any program, so it is the one for graphs that are saved. `autograd` gives it its derivatives.
# Numbers go in a list for each type, since torch.export cannot save a list of Scalar that is empty or mixed.


def call_portable(text: str, operands: Sequence[Any]) -> Sequence[Any]:
    kinds = programs.from_text(text).kinds
    lists = ([x for x, kind in zip(operands, kinds) if kind == wanted] for wanted in _SCHEMA_TYPES)
    return torch.ops.eltc.kernel.default(*lists, text)  # type: ignore[no-any-return]


def program_and_operands(*arguments: Any) -> tuple[Program, list[Any]]:
    """The program and its operands, from the arguments of `eltc::kernel`."""
    program, given = programs.from_text(arguments[-1]), dict(zip(_SCHEMA_TYPES, map(iter, arguments)))
    return program, [next(given[kind]) for kind in program.kinds]


def run_portable(*arguments: Any) -> list[Any]:
    program, operands = program_and_operands(*arguments)
    return [*as_tuple(tensors.run(program.kernel, *operands))]


LIBRARY.define("kernel(Tensor[] tensors, SymInt[] integers, float[] floats, str program) -> Tensor[]")
LIBRARY.impl("kernel", torch.compiler.disable(run_portable), "CompositeExplicitAutograd")
torch.library.register_fake("eltc::kernel", lambda *args: _describe(*program_and_operands(*args)), lib=LIBRARY)


# Under torch.compile each program has an operator of its own, which passes no list or text and skips autograd.

_defining = threading.Lock()


def call_own(text: str, operands: Sequence[Any]) -> Sequence[Any]:
    """Calls a program through an operator of its own. It exists only in this process, and has no derivative."""
    program = programs.from_text(text)
    # An operator's float is a constant, so a changing one would compile again for each value. A tensor does not.
    boxed = tuple(i for i, x in enumerate(operands) if isinstance(x, torch.SymFloat))
    digest = hashlib.sha256(f"{text}{boxed}".encode()).hexdigest()[:32]
    name = f"k{digest}_{identifier(program.kernel.__name__)}"
    with _defining:
        if not hasattr(torch.ops.eltc, name):
            _define_own(name, program, boxed)
    operands = [torch.ones((), dtype=torch.float64) * x if i in boxed else x for i, x in enumerate(operands)]
    return as_tuple(getattr(torch.ops.eltc, name).default(*operands))


def _define_own(name: str, program: Program, boxed: Sequence[int]) -> None:
    def run_unboxed(*operands: Any) -> Any:
        return tensors.run(program.kernel, *(x.item() if i in boxed else x for i, x in enumerate(operands)))

    def describe(*operands: Any) -> Any:
        results = _describe(program, [0.0 if i in boxed else x for i, x in enumerate(operands)])
        return tuple(results) if len(results) > 1 else results[0]

    types = ["Tensor" if i in boxed else _SCHEMA_TYPES[kind] for i, kind in enumerate(program.kinds)]
    parameters = ", ".join(f"{each} x{i}" for i, each in enumerate(types))
    LIBRARY.define(f"{name}({parameters}) -> ({', '.join(['Tensor'] * program.result_count)})")
    run = run_unboxed if boxed else functools.partial(tensors.run, program.kernel)
    LIBRARY.impl(name, run, "CompositeExplicitAutograd")
    LIBRARY.impl(name, torch.library.fallthrough_kernel, "Autograd")
    torch.library.register_fake(f"eltc::{name}", describe, lib=LIBRARY)
    _skip_the_dispatcher_in_inductor(name, run)


def _skip_the_dispatcher_in_inductor(name: str, run: Callable[..., Any]) -> None:
    """Has Inductor's code call `run` itself, since the dispatcher costs more than most kernels."""
    try:
        from torch._inductor.codegen.custom_extern_kernel_codegen import CUSTOM_EXTERN_KERNEL_CODEGEN, CustomCodegen
    except ImportError:  # an older PyTorch
        return

    def write_call(node: Any, write_line: Callable[[str], None]) -> None:
        write_line(f"{node.get_name()} = torch.ops.eltc.{name}.run({', '.join(node.codegen_args())})")

    getattr(torch.ops.eltc, name).run = run
    CUSTOM_EXTERN_KERNEL_CODEGEN[f"torch.ops.eltc.{name}.default"] = CustomCodegen(python=write_call)


def _refuse_gradient(like: Any, after: Any, message: str) -> Any:
    raise TraceError(message)


# An operator, so that it raises when the gradient is asked for, and not when torch.compile prepares for that.
no_gradient = torch.library.custom_op(
    "eltc::no_gradient", _refuse_gradient, mutates_args=(), schema="(Tensor like, Tensor[] after, str name) -> Tensor"
)
no_gradient.register_fake(lambda like, after, name: torch.empty_like(like))
