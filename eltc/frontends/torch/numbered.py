"""The operators that programs saved with eltc 0.2 name, by the order in which their process wrapped its kernels."""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from eltc.frontends.derived import unflattened
from eltc.frontends.torch.operators import LIBRARY, identifier

_serial_numbers = itertools.count()


def register(name: str, wrapped: Callable[..., Any]) -> None:
    def call(tensors: Sequence[Any], numbers: Sequence[Any], recipe: str) -> list[Any]:
        """`recipe` is a literal with each argument's keyword, its kind, and its value if that is a constant."""
        items, given = ast.literal_eval(recipe), {"tensor": iter(tensors), "number": iter(numbers)}
        values = [next(given[kind]) if kind in given else value for _, kind, value in items]
        args, kwargs = unflattened(tuple(keyword for keyword, _, _ in items), values)
        results = wrapped(*args, **kwargs)
        return [*results, torch.empty(0)] if isinstance(results, tuple) else [results]  # the empty one marks a tuple

    numbered = f"kernel{next(_serial_numbers)}_{identifier(name)}"
    LIBRARY.define(f"{numbered}(Tensor[] tensors, Scalar[] numbers, str recipe) -> Tensor[]")
    LIBRARY.impl(numbered, call, "CompositeImplicitAutograd")
