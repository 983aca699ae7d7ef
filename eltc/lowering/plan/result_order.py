"""Layout inference: the order of a result's axes in memory, which is also the order of the loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from eltc.base import symbolic
from eltc.base.layout import Order
from eltc.base.symbolic import Shape, Size


def _unclamped(function: str) -> Callable[[Size, Size], Size]:
    """A stand-in for "min" or "max" that gives the operand that moves. They would hide how far an index moves."""

    def choose(a: Size, b: Size) -> Size:
        moving = [size for size in (a, b) if any(name.startswith("#") for name in symbolic.symbols(size))]
        return moving[0] if moving else symbolic.FUNCTIONS[function](a, b)

    return choose


_UNCLAMPED = {**symbolic.FUNCTIONS, "min": _unclamped("min"), "max": _unclamped("max")}


def _stored_order(address: Size, counters: Sequence[Size]) -> Order:
    """The axes along which `address` moves, by falling stride."""
    if any(atom.function in ("min", "max") for atom in symbolic.atoms(address)):
        address = symbolic.fold(address, lambda atom: symbolic.symbol(atom.text), int, _UNCLAMPED)
    used, far = symbolic.symbols(address), 1 << 20  # far enough to see through a division by a block size
    start = {name: 0 for name in used if name.startswith("#")}
    origin = symbolic.evaluate(address, start, far)
    moves = {
        axis: abs(symbolic.evaluate(address, {**start, str(counter): far}, far) - origin)
        for axis, counter in enumerate(counters)
        if str(counter) in used
    }
    return tuple(sorted(moves, key=lambda axis: -moves[axis]))


def _fill(order: Order, partial: Order) -> Order:
    """`order`, with the axes of `partial` rearranged among their own places."""
    replacements = iter(partial)
    return tuple(next(replacements) if axis in partial else axis for axis in order)


def cheapest_order(shape: Shape, counters: Sequence[Size], reads: Sequence[tuple[int, Size]]) -> Order:
    """The order that has the fewest bytes read against it. `reads` are item sizes and addresses."""
    natural = tuple(range(len(shape)))
    if sum(size != 1 for size in shape) < 2:
        return natural
    weights: dict[Order, int] = {}
    for itemsize, address in reads:
        stored = _stored_order(address, counters)
        weights[stored] = weights.get(stored, 0) + itemsize * symbolic.estimate(
            symbolic.product(shape[axis] for axis in stored)
        )

    def cost(order: Order) -> tuple[int, int, Order]:
        filled = [(stored, tuple(axis for axis in order if axis in stored)) for stored in weights]
        misplaced = sum(weights[stored] for stored, walked in filled if walked != stored)
        # Among equals, it is worst to miss an operand's fastest axis. C order wins a full tie.
        return (
            misplaced,
            sum(weights[stored] for stored, walked in filled if walked[-1:] != stored[-1:]),
            order,
        )

    return min([natural, *(_fill(natural, stored) for stored in weights)], key=cost)
