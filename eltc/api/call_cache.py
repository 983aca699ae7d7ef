"""A kernel's prepared calls. The first call with a new key specializes; later ones only look it up."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from eltc.api.arguments import Static
from eltc.api.call import Call, Options, split_call, trace_call, trace_for_ranges
from eltc.api.function import KernelFunction
from eltc.base.errors import needs_compiler
from eltc.base.foreign import front_end_for
from eltc.base.process import Cache
from eltc.runtime.device_array import DeviceArray, fingerprint, on_host
from eltc.runtime.launcher import WarmCallable

if TYPE_CHECKING:
    from eltc.api.prepared import Prepared
    from eltc.api.ranges.history import History
    from eltc.api.specialize import Specialization
    from eltc.runtime.family import Family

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
        self._variants: Cache[Hashable, _Variants] = Cache(128)
        self._on_device: Cache[Hashable, _Variants] = Cache(128)  # the same, by a key that is quicker to make
        self._histories: Cache[Hashable, History] = Cache(128)

    def call(self, owner: WarmCallable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Runs a call that the launcher does not know, and tells `owner` how to repeat it."""
        is_resident = not kwargs and {*map(type, args)} == {DeviceArray}  # the launcher never takes such a call
        if is_resident and (variants := self._on_device.get(tuple(map(fingerprint, args)))) is not None:
            values = [*self._function.bound, *args]
            return variants.choose(values, ())[0].run(values, ())
        keywords, bound = dict(kwargs), len(self._function.bound)
        values, outs, key = split_call(self._function, args, keywords)
        first = None
        if (variants := self._variants.get(key)) is None:
            call = trace_call(self._function, self._options, values, outs, keywords)
            if front_end := front_end_for(values):
                return front_end.call(call)
            first = specialize(call)
            variants = self._variants.make(key, functools.partial(_Variants, first, bound))
        if is_resident and not self._function.static_positions:
            self._on_device.make(tuple(map(fingerprint, args)), lambda: variants)
        prepared, is_final = variants.choose(values, outs)
        is_warm = is_final and prepared.launch.has_warm_call and prepared.remember(owner, args, kwargs, values, bound)
        if is_warm and first is not None and (found := self._family_of(first, keywords)):
            model, family = found
            model.remember(owner, args, kwargs, values, bound, family)
        return prepared.run(values, outs)

    def _family_of(self, exact: Specialization, keywords: dict[str, Any]) -> tuple[Prepared, Family] | None:
        from eltc.api.ranges.history import History

        values, outs = exact.call.values, exact.call.outs
        kinds: list[object] = [tuple(keywords)]
        for x in (*values, *outs):
            kinds.append(x if type(x) is Static else (getattr(x, "dtype", type(x)), np.ndim(x)))
        history = self._histories.make(tuple(kinds), History)
        return history.family_of(exact, functools.partial(trace_for_ranges, self._function, values, keywords))


class _Variants:
    """The prepared calls for one key: one for each set of the values that its code is fitted to, such as scales."""

    def __init__(self, specialization: Specialization, bound: int):
        first, prepared = specialization.call, specialization.prepare()
        self._first = prepared
        self._watched = [position for position in prepared.watched if position >= bound]  # bound ones never change
        if self._watched:
            self._template = first._replace(values=(), outs=())  # it must keep no array alive
            self._prepared: Cache[Hashable, Prepared] = Cache(_MAX_SETS)
            self._prepared.make(self._snapshot(first.values), lambda: prepared)
            self._seen: Cache[Hashable, bool] = Cache(_MAX_SETS)
            self._unrepeated: set[Hashable] = set()

    def _snapshot(self, values: Sequence[Any]) -> Hashable:
        """Equal only for values with the same bits, which 0.0 and -0.0 do not have."""
        watched = map(on_host, map(values.__getitem__, self._watched))
        return tuple(x.tobytes() if type(x) is np.ndarray else x or str(x) for x in watched)

    def choose(self, values: Sequence[Any], outs: Sequence[Any]) -> tuple[Prepared, bool]:
        """What runs these values now, and whether the launcher may take over for them."""
        if not self._watched:
            return self._first, True
        snapshot = self._snapshot(values)
        if (prepared := self._prepared.get(snapshot)) is not None:
            self._unrepeated.discard(snapshot)
            return prepared, True
        call = self._template._replace(values=values, outs=outs)
        if len(self._unrepeated) < _MAX_UNREPEATED_SETS:
            self._unrepeated.add(snapshot)
        elif not self._seen.get(snapshot):
            self._seen.make(snapshot, lambda: True)
            return self._prepared.make(None, lambda: specialize(call, use_values=False).prepare()), False
        return self._prepared.make(snapshot, lambda: specialize(call).prepare()), False
