"""A specialized call that is ready to run, and how the launcher is told to repeat it."""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import Any, NamedTuple

from eltc.api.arguments import UNCHANGING, Static
from eltc.api.numbers import Numbers
from eltc.runtime import warm
from eltc.runtime.family import Family
from eltc.runtime.launch import Binding, Launch, NumberUse
from eltc.runtime.launcher import WarmCallable


class Prepared(NamedTuple):
    """The code takes the caller's arrays, those that passes added, the numbers, and the constants."""

    launch: Launch
    positions: Sequence[int]  # of the caller's arrays, among a call's values
    added: Sequence[Any]
    numbers: Numbers
    constants: Sequence[Any]
    returns_tuple: bool
    watched: Sequence[int]  # the positions of the values that the code is fitted to

    def run(self, values: Sequence[Any], outs: Sequence[Any]) -> Any:
        inputs = [*map(values.__getitem__, self.positions), *self.added, *self.numbers.arrays(values), *self.constants]
        results = self.launch.run(inputs, outs)
        return tuple(results) if self.returns_tuple else results[0]

    def remember(
        self,
        owner: WarmCallable,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        values: Sequence[Any],
        bound: int,
        family: Family | None = None,
    ) -> bool:
        """Returns whether the launcher will repeat the call, or with `family`, make all those of the family.

        `values` are the `bound` arguments and then the caller's, less `out=`, as `split_call` gives them. The family's
        arguments are by their positions among those.
        """
        given = [*args, *kwargs.values()]
        out = len(args) + list(kwargs).index("out") if len(values) - bound < len(given) else None
        argument_of = dict(enumerate((i for i in range(len(given)) if i != out), bound))
        static = [i for position, i in argument_of.items() if type(values[position]) is Static]
        if any(type(value) is Static and value.state for value in values):  # which Python must look into
            return False
        if not all((_is_unchanging if i in static else warm.is_plain_operand)(given[i]) for i in argument_of.values()):
            return False
        inputs = [argument_of.get(position, values[position]) for position in self.positions] + [*self.added]
        uses = [
            NumberUse(argument_of[position], slot.dtype, slot.how, (len(inputs) + buffer, element))
            for position, slot, buffer, element in self.numbers.direct
            if position in argument_of
        ]
        inputs += [*self.numbers.arrays(values), *self.constants]
        by_value = sorted(argument_of[p] for p in {*self.watched, *self.numbers.computed_from} if p in argument_of)
        binding = Binding(inputs, uses, None if out is None or given[out] is None else out, self.returns_tuple)
        if family is not None:
            layouts = {argument_of[p]: layout for p, layout in family.arguments.items() if p in argument_of}
            family = family._replace(arguments=layouts)
        return warm.remember(owner, args, kwargs, self.launch, binding, [static, by_value], family)


def _is_unchanging(value: Any) -> bool:
    """Whether the launcher can tell it from others: by its identity, or as for numbers and lists by its content."""
    if type(value) in (tuple, list):
        return all(map(_is_unchanging, value))
    return warm.is_plain_operand(value) or isinstance(value, (*UNCHANGING, type, types.FunctionType))
