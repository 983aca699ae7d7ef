"""Takes a workgroup's number apart, into its place along each loop."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.base import symbolic
from eltc.base.symbolic import Size
from eltc.lowering.emit.indexing import IndexCode


def workgroup_digits(counts: Sequence[Size], prologue: IndexCode) -> list[Size]:
    """The first of `counts` runs fastest."""
    prologue.names["workgroup"] = "workgroup"
    digits: list[Size] = [0] * len(counts)
    number: Size = symbolic.symbol("workgroup")
    varying = [place for place, count in enumerate(counts) if count != 1]
    for place in varying[:-1]:
        count = prologue.bind(counts[place])
        higher = prologue.quotient(number, count)
        digits[place], number = prologue.bind(number - higher * count), higher
    if varying:  # the last is in range already
        digits[varying[-1]] = number
    return digits
