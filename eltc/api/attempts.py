"""Traces a function again, with more help each time, where NumPy has asked a tracer for its values.

Most functions need one attempt. A later one runs the function's side effects again, so it is made only after the one
before it has failed, and the next trace starts with the one that worked.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple, TypeVar

import numpy as np

from eltc.api.cloning import stand_in, with_stand_ins
from eltc.base.errors import NeedsValues, raising_swallowed_refusals, users_frames
from eltc.graph import tracing
from eltc.numpy import rewriting
from eltc.numpy.interception import Interception, NewArrays
from eltc.numpy.registry import WritesToConstant

T = TypeVar("T")
Function = Callable[..., Any]
# Calls the function that it is given, and converts its untraced arguments with the second.
Run = Callable[[Function, Callable[[Any], Any]], T]


class _Help(NamedTuple):
    new_arrays: NewArrays = NewArrays.OF_A_SHAPE
    replacements: frozenset[rewriting.Replacement] = frozenset()
    is_cloned: bool = False

    def increased(self, error: NeedsValues, interception: Interception) -> _Help | None:
        """What may get a trace past this error."""
        if isinstance(error, WritesToConstant):
            if self.new_arrays in (NewArrays.OF_TRACED_VALUES, NewArrays.OF_A_SHAPE):
                return self._replace(new_arrays=NewArrays.NOT_KEPT)
            if self.new_arrays is NewArrays.NOT_KEPT and interception.has_spared_new_arrays:
                return self._replace(new_arrays=NewArrays.ALL)
        frames = users_frames(error)
        found = rewriting.replacements_around(frames[-1][0]) if frames else []
        if {old for _, old, _ in found} - {old for _, old, _ in self.replacements}:
            return self._replace(replacements=self.replacements.union(found))
        return None if self.is_cloned else self._replace(is_cloned=True)  # there may be no source

    def call(self, function: Function, run: Run[T]) -> T:
        return run(with_stand_ins(function), stand_in) if self.is_cloned else run(function, lambda value: value)


# That of the outermost kernel, with the frame that entered its trace. Only that kernel tries again.
_running: ContextVar[tuple[_Help, object] | None] = ContextVar("running", default=None)


class Attempts:
    """Those of one function."""

    def __init__(self) -> None:
        self._help = _Help()

    def first_that_works(self, function: Function, run: Run[T]) -> T:
        if (running := _running.get()) is not None and running[1] is tracing.state.entered_by:
            return running[0].call(function, run)
        help, ops, has_traced_new_arrays = self._help, tracing.state.ops, False
        while True:
            interception = Interception(help.new_arrays)
            try:
                return self._attempt(help, interception, function, run, ops)
            except Exception as error:
                has_traced_new_arrays |= interception.has_traced_new_arrays
                if isinstance(error, NeedsValues) and (more := help.increased(error, interception)) is not None:
                    help = more
                    continue
                if has_traced_new_arrays:  # they may be tables, which the function fills in ways that a kernel lacks
                    with contextlib.suppress(Exception):
                        help = help._replace(new_arrays=NewArrays.OF_TRACED_VALUES)
                        return self._attempt(help, Interception(help.new_arrays), function, run, ops)
                raise

    def _attempt(self, help: _Help, interception: Interception, function: Function, run: Run[T], ops: int) -> T:
        tracing.state.ops = ops
        token = _running.set((help, tracing.state.entered_by))
        try:
            # errstate takes back an np.seterr that a failed attempt did not get to undo.
            with interception, rewriting.replacing(help.replacements), np.errstate(), raising_swallowed_refusals():
                result = help.call(function, run)
        finally:
            _running.reset(token)
        self._help = help
        return result
