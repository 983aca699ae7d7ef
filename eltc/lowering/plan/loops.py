"""Reshapes a loop nest: loops are split until addresses are affine, then merged wherever all addresses allow."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from eltc.base import symbolic
from eltc.base.symbolic import Size
from eltc.lowering.forms.loops import Address, Loop, counter

_SHORT = 32
_BLOCK_SIZES = (64, 128, 256)  # any other long factor is taken for an array's length, as in a reshape


def split(loops: list[Loop], addresses: list[Size], zeros: Collection[Size] = ()) -> tuple[list[Loop], list[Size]]:
    """Replaces i by 32·high + low where an address has i // 32, if the extent is a multiple of 32.

    `zeros` are sizes that each call checks to be 0.
    """
    while (found := _splittable(loops, addresses, {0, *zeros})) is not None:
        axis, factor = found
        name, extent, fixed = loops[axis]
        high = Loop(f"{name}.high", extent // factor, fixed)
        low = Loop(f"{name}.low", factor, factor <= _SHORT or factor in _BLOCK_SIZES)
        value = symbolic.symbol(high.counter, high.extent) * factor + symbolic.symbol(low.counter, factor)
        addresses = [symbolic.substitute(address, {name: value}) for address in addresses]
        loops = [*loops[:axis], high, low, *loops[axis + 1 :]]
    return loops, addresses


def _splittable(loops: Sequence[Loop], addresses: Sequence[Size], zeros: set[Size]) -> tuple[int, int] | None:
    axis_of = {loop.counter: axis for axis, loop in enumerate(loops)}
    for address in addresses:
        for atom in symbolic.atoms(address):
            if atom.function != "floordiv" or not isinstance(divisor := atom.args[1], int):
                continue
            for monomial, coefficient in symbolic.terms(atom.args[0]):
                if len(monomial) == 1 and (axis := axis_of.get(monomial[0].text)) is not None:
                    factor, extent = divisor // math.gcd(divisor, coefficient), loops[axis].extent
                    if 1 < factor != extent and extent % factor in zeros:
                        return axis, factor
    return None


def affine(address: Size, loops: Sequence[Loop]) -> Address:
    """Takes `address` apart. The irregular part keeps the names that the counters have in `loops`."""
    axis_of = {loop.counter: axis for axis, loop in enumerate(loops)}
    offset: Size = 0
    irregular: Size = 0
    strides: list[Size] = [0] * len(loops)
    for monomial, factor in symbolic.terms(address):
        inside = symbolic.symbols(*(size for atom in monomial for size in atom.args))
        beside = [atom.text for atom in monomial if atom.text not in axis_of]
        if any(name.startswith("#") for name in (*inside, *beside)):  # a counter in a call, or a table's index
            irregular += symbolic.polynomial([(monomial, factor)])
            continue
        term = symbolic.polynomial([(tuple(atom for atom in monomial if atom.text not in axis_of), factor)])
        moving = [axis_of[atom.text] for atom in monomial if atom.text in axis_of]
        if moving:
            strides[moving[0]] += term
        else:
            offset += term
    return Address(offset, tuple(strides), irregular)


def merge(loops: Sequence[Loop], addresses: Sequence[Address]) -> tuple[list[Loop], list[Address]]:
    """Joins neighbouring loops that every address walks as one."""
    apart = symbolic.symbols(*(address.irregular for address in addresses))
    merged: list[Loop] = []
    kept: list[int] = []  # for each merged loop, the innermost of the loops that it came from
    for axis, loop in enumerate(loops):
        if (
            merged
            and loop.counter not in apart
            and merged[-1].counter not in apart
            and all(a.strides[kept[-1]] == a.strides[axis] * loop.extent for a in addresses)
        ):
            outer = merged.pop()
            kept.pop()
            loop = Loop(loop.counter, outer.extent * loop.extent, outer.fixed and loop.fixed)
        merged.append(loop)
        kept.append(axis)
    return numbered(merged, [a._replace(strides=tuple(a.strides[axis] for axis in kept)) for a in addresses])


def numbered(loops: Sequence[Loop], addresses: Sequence[Address]) -> tuple[list[Loop], list[Address]]:
    """Names each counter after the position of its loop."""
    names = {loop.counter: counter(axis) for axis, loop in enumerate(loops)}
    renamed = [address._replace(irregular=symbolic.substitute(address.irregular, names)) for address in addresses]
    return [loop._replace(counter=str(counter(axis))) for axis, loop in enumerate(loops)], renamed
