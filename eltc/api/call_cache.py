"""A kernel's prepared calls. The first call with a new key specializes; later ones only look it up."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from eltc.api.call import Call, Options, split_call, trace_call
from eltc.api.function import KernelFunction
from eltc.base.errors import needs_compiler
from eltc.base.foreign import front_end_for
from eltc.base.process import Cache

if TYPE_CHECKING:
    from eltc.api.specialize import Specialization

Prepared: TypeAlias = Callable[[list[Any], Sequence[Any]], Any]  # takes a call's values and its `out=` arrays
_MAX_SETS = 1024
# Fitting a form to a set of values takes milliseconds. After this many sets that came only once, as with scales that
# change on every call, a set is fitted when it comes for the second time.
_MAX_UNREPEATED_SETS = 32


def specialize(call: Call, *, use_values: bool = True) -> Specialization:
    with needs_compiler():
        from eltc.api.specialize import Specialization

    return Specialization(call, use_values=use_values)


class CallCache:
    def __init__(self, function: KernelFunction, options: Options):
        self._function, self._options = function, options
        self._prepared: Cache[Hashable, Prepared] = Cache(128)

    def call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        values, outs, key = split_call(self._function, args, kwargs)
        if (prepared := self._prepared.get(key)) is None:
            call = trace_call(self._function, self._options, values, outs, kwargs)
            if front_end := front_end_for(values):
                return front_end.call(call)
            prepared = self._prepared.make(key, lambda: self._prepare(call))
        return prepared(values, outs)

    def _prepare(self, call: Call) -> Prepared:
        specialization = specialize(call)
        watched = [i for i in specialization.watched if i >= len(self._function.bound)]  # bound ones never change
        return _ByValue(call, watched, specialization.prepare()) if watched else specialization.prepare()


class _ByValue:
    """Calls whose code depends on the values at the positions `watched`, such as scales. Each set has its own."""

    def __init__(self, first: Call, watched: Sequence[int], prepared: Prepared):
        self._template, self._watched = first._replace(values=(), outs=()), watched  # it must keep no array alive
        self._prepared: Cache[Hashable, Prepared] = Cache(_MAX_SETS)
        self._prepared.make(self._snapshot(first.values), lambda: prepared)
        self._seen: Cache[Hashable, bool] = Cache(_MAX_SETS)
        self._unrepeated: set[Hashable] = set()

    def _snapshot(self, values: Sequence[Any]) -> Hashable:
        """Equal only for values with the same bits, which 0.0 and -0.0 do not have."""
        return tuple(
            x.tobytes() if type(x) is np.ndarray else x or str(x) for x in map(values.__getitem__, self._watched)
        )

    def __call__(self, values: list[Any], outs: Sequence[Any]) -> Any:
        snapshot = self._snapshot(values)
        if (prepared := self._prepared.get(snapshot)) is not None:
            self._unrepeated.discard(snapshot)
            return prepared(values, outs)
        call = self._template._replace(values=values, outs=outs)
        if len(self._unrepeated) < _MAX_UNREPEATED_SETS:
            self._unrepeated.add(snapshot)
        elif not self._seen.get(snapshot):
            self._seen.make(snapshot, lambda: True)
            return self._prepared.make(None, lambda: specialize(call, use_values=False).prepare())(values, outs)
        return self._prepared.make(snapshot, lambda: specialize(call).prepare())(values, outs)
