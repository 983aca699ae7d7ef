"""Tells the launcher how to repeat a call that Python has just prepared."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from eltc.runtime.family import Family
from eltc.runtime.launch import Binding, Launch
from eltc.runtime.launcher import WarmCallable, native


def environment() -> Hashable:
    """The variables that a prepared call depends on."""
    return os.environ.get("ELTC_TARGET"), os.environ.get("ELTC_EXECUTOR"), os.environ.get("ELTC_NUM_THREADS")


def is_plain_operand(value: Any) -> bool:
    """Whether the launcher reads it as it is. Python converts all others, on every call."""
    return type(value) in (np.ndarray, int, float) or isinstance(value, np.generic)


def remember(
    owner: WarmCallable,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    launch: Launch,
    binding: Binding,
    watched: Sequence[Sequence[int]] = (),
    family: Family | None = None,
) -> bool:
    """Returns whether the launcher will repeat the call, or with `family`, make all those of the family.

    `watched` has, in stages, the arguments whose values a later call must share with this one.
    """
    arguments = (*args, *kwargs.values())
    out = None if binding.out is None else arguments[binding.out]
    if not all(x is None or type(x) is np.ndarray for x in (out if type(out) is tuple else [out])):
        return False
    if (call := launch.warm_call(binding, arguments)) is None:  # as for an infinity: keep what Python made of them
        watched = [*watched, sorted({use.argument for use in binding.numbers})]
        call = launch.warm_call(binding._replace(numbers=()), arguments)
    assert call is not None
    stages = tuple(tuple(stage) for stage in watched if stage)
    if family is None:
        return owner._remember_call(args, kwargs, stages, call)
    program = family.program(arguments, binding.out, launch.family_sizes(binding, family))
    return program is not None and owner._remember_family(args, kwargs, native.Family(call, stages, *program))
