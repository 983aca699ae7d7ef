"""Seeded arguments that fit an export's signatures."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import click
import numpy as np

from eltc.api.exports import Export
from eltc.base import dtypes, symbolic
from eltc.base.dtypes import Array, DType

_ELEMENTS = 4099  # many vectors and a tail
_ATTEMPTS = 5000
_LENGTHS = (1, 2, 3, 4, 5, 8, 16, 32, 64, 128, 256)
_SPECIAL_FLOATS = (0, 1, -1, 0.5, -2.5, np.inf, -np.inf, np.nan)


def dimension_names(export: Export) -> list[str]:
    return sorted(symbolic.symbols(*(size for each in export._signatures for size in each.shape)))


def arguments(export: Export, lengths: Mapping[str, int], seed: int) -> list[Any]:
    """`lengths` fixes some of the named dimensions."""
    random = np.random.default_rng(seed)
    sizes = _sizes(export, lengths, random)
    values: list[Any] = []
    for each in export._signatures:
        if each.weak:  # valid as a scale, and as a zero point of any type
            values.append(1 if each.dtype == dtypes.I64 else float(random.uniform(0.02, 0.2)))
        else:
            values.append(_array(each.dtype, tuple(symbolic.evaluate(n, sizes) for n in each.shape), random))
    return values


def _sizes(export: Export, lengths: Mapping[str, int], random: np.random.Generator) -> dict[str, int]:
    """Lengths that meet the graph's conditions, such as one scale for each block."""
    shapes = [each.shape for each in export._signatures]
    _, conditions = export._graph.shapes(shapes)
    names = [name for name in dimension_names(export) if name not in lengths]

    def candidates() -> Iterator[list[int]]:
        largest = max(shapes, key=lambda shape: len(symbolic.symbols(*shape)), default=())
        free = max(len(symbolic.symbols(*largest)), 1)
        fixed = math.prod(size for size in largest if isinstance(size, int) and size)
        side = max(round((_ELEMENTS / fixed) ** (1 / free)), 2)
        yield [side + i for i in range(len(names))]  # unequal, so that swapped axes show
        yield [side] * len(names)
        for _ in range(_ATTEMPTS):
            yield random.choice([n for n in _LENGTHS if n**free <= 256 * _ELEMENTS], len(names)).tolist()

    for candidate in candidates():
        sizes = {**lengths, **dict(zip(names, candidate))}
        unmet = [message for zero, message in conditions if symbolic.evaluate(zero, sizes)]
        if not unmet:
            return sizes
    raise click.ClickException(
        f"{export.name}: found no lengths that fit ({unmet[0]}); give them with --dim NAME=LENGTH"
    )


def _array(dtype: DType, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    count = math.prod(shape)
    if dtype == dtypes.BOOL:
        values = random.integers(0, 2, count)
    elif dtypes.is_integer(dtype):
        low, high = dtypes.integer_range(dtype)
        wide = np.int64 if low else np.uint64
        values = random.integers(low, high, count, wide, endpoint=True)
        small = random.integers(max(low, -8), min(high, 8), count, wide, endpoint=True)
        values = np.where(random.random(count) < 0.25, small, values)
        special = np.array([low, high, 0, 1], wide)
    else:
        values = random.normal(size=count) * random.choice([0.1, 1, 1, 10], count)
        special = np.array(_SPECIAL_FLOATS)
    # A NaN in a small operand, such as a scale, would spread over the whole result.
    if dtype != dtypes.BOOL and count > _ELEMENTS // 4:
        values[random.choice(count, 2 * special.size, replace=False)] = np.tile(special, 2)
    return values.astype(dtype).reshape(shape)
