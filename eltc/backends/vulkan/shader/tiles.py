"""Shaders whose threads need nothing from each other. Each takes a tile of a nest's elements.

A tile that the arrays end in takes its elements one by one, in a second and much smaller copy of the body.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from dataclasses import astuple

from eltc.backends.vulkan.schedule import Boxes, Runs
from eltc.backends.vulkan.shader.builder import THREAD, WORKGROUP
from eltc.backends.vulkan.shader.counters import counters_of, counters_of_run
from eltc.backends.vulkan.shader.elements import Combiner, Context, Elements, Point
from eltc.base import symbolic
from eltc.base.dtypes import BOOL, U32
from eltc.base.symbolic import Shape, Size
from eltc.lowering.forms.dispatches import Dispatch
from eltc.scalar.values import Value, bitcast, const

_ACROSS = 8  # neighbouring threads along the fastest axis of a transposed operand, which read 128 bytes together


class _Nest:
    """Computes and stores elements. A reduced loop runs whole in each thread, with its totals in registers."""

    def __init__(self, context: Context, nest: Dispatch):
        self._builder, self._elements, self._nest = context.builder, Elements(context, nest), nest
        self._combine = nest.stage.reduction and Combiner(context, nest.stage.reduction)
        self.extents = nest.extents[:-1] if self._combine else nest.extents
        elements, reads = self._elements, nest.stage.reads
        self._moving = [read for read in elements.reads if not reads[read].address.is_uniform]
        uniform = elements.load([r for r in elements.reads if r not in self._moving], [Point((0,) * len(nest.extents))])
        self._uniform = {read: value for read, (value,) in uniform.items()}
        elements.hoist(self._uniform)

    def _compute(self, points: Sequence[Point]) -> list[list[Value]]:
        uniform = {read: [value] * len(points) for read, value in self._uniform.items()}
        return self._elements.compute(uniform | self._elements.load(self._moving, points), points)

    def run(self, points: Sequence[Point]) -> None:
        elements, combine = self._elements, self._combine
        if combine is None:
            elements.store(dict(enumerate(self._compute(points))), points)
            return

        def step(number: Size, totals: Sequence[Value]) -> list[Value]:
            inside = [point._replace(counters=(*point.counters, number)) for point in points]
            (values,) = self._compute(inside)
            return [*map(combine, totals, values)]

        totals = self._builder.repeat(self._nest.extents[-1], step, [combine.identity] * len(points))
        elements.store({0: totals}, [point._replace(counters=(*point.counters, 0)) for point in points])


def build_runs(context: Context, dispatch: Dispatch, schedule: Runs) -> Size:
    """Gives the number of workgroups."""
    builder, nest, (threads, length, count) = context.builder, _Nest(context, dispatch), astuple(schedule)
    total, tile = symbolic.product(nest.extents), threads * length * count
    left = builder.value(total) - WORKGROUP * tile

    def points(run: Size, elements: int) -> list[Point]:
        counters = counters_of_run(builder, run, elements, nest.extents)
        return [Point(each, {len(each): run * elements + number}) for number, each in enumerate(counters)]

    def whole() -> None:
        first = builder.symbol(WORKGROUP * (threads * count) + THREAD)
        nest.run([point for number in range(count) for point in points(first + number * threads, length)])

    def one_by_one() -> None:
        first, steps = (
            builder.symbol(WORKGROUP * tile + THREAD),
            left + (threads - 1) - THREAD >> threads.bit_length() - 1,
        )
        builder.repeat(
            builder.symbol(steps), lambda step, _: nest.run(points(first + step * threads, 1)), (), "DontUnroll"
        )

    if tile == threads:
        builder.either(left > THREAD, whole)
    elif total % tile == 0:
        builder.either(left >= tile, whole)
    else:
        builder.either(left >= tile, whole, one_by_one)
    return symbolic.ceildiv(total, tile)


def build_boxes(context: Context, dispatch: Dispatch, schedule: Boxes) -> Size:
    """Gives the number of workgroups."""
    builder, nest, (threads, shape, crossing) = context.builder, _Nest(context, dispatch), astuple(schedule)
    grid = [*map(symbolic.ceildiv, nest.extents, shape)]
    if crossing is not None:
        across = symbolic.maximum(symbolic.minimum(grid[crossing], _ACROSS), 1)
        grid = [*grid[:crossing], symbolic.ceildiv(grid[crossing], across), *grid[crossing + 1 :], across]
    moving = [axis for axis, count in enumerate(grid) if count != 1]
    thread = WORKGROUP * threads + THREAD
    place = dict(zip(moving, counters_of(builder, builder.symbol(thread), tuple(grid[axis] for axis in moving))))
    box = [place.get(axis, 0) for axis in range(len(grid))]
    if crossing is not None:
        box[crossing] = builder.symbol(builder.value(box[crossing] * across + box.pop()))
    corner = [*map(operator.mul, box, shape)]
    ragged = [axis for axis, side in enumerate(shape) if nest.extents[axis] % side != 0 or axis == crossing]

    def point(offsets: Shape) -> Point:
        return Point(tuple(map(operator.add, corner, offsets)))

    def is_inside(point: Point) -> Value:
        tests = [builder.value(point.counters[axis]) < builder.value(nest.extents[axis]) for axis in ragged]
        return functools.reduce(operator.and_, tests) if tests else const(True, BOOL)

    def one(number: Size, _: object) -> None:
        own = point(counters_of(builder, number, shape))
        builder.either(is_inside(own), lambda: nest.run([own]))

    def run() -> None:
        points = [*map(point, itertools.product(*map(range, shape)))]
        builder.either(
            is_inside(points[-1]),
            lambda: nest.run(points),
            lambda: builder.repeat(math.prod(shape), one, (), "DontUnroll") if len(points) > 1 else None,
        )

    total = symbolic.product(grid)
    builder.either(bitcast(thread, U32) < bitcast(builder.value(total), U32), run)
    return symbolic.ceildiv(total, threads)
