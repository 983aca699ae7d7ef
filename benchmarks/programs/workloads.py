"""The programs. Each is written over `step`, which wraps its parts: in nothing, or in a kernel each."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Function = Callable[..., Any]
Step = Callable[[Function], Function]
Shape = tuple[int, int]

SMALL, FULL_HD = (100, 100), (1080, 1920)
RADIUS = 7
_BELL = np.exp(-(np.arange(-RADIUS, RADIUS + 1) ** 2) / 18)
WEIGHTS = (_BELL / _BELL.sum()).astype(np.float32)
_TAPS = 4  # of the resize


@dataclass(frozen=True)
class Program:
    build: Callable[[Step], Function]
    inputs: Callable[[np.random.Generator, Shape], Sequence[np.ndarray]]
    shapes: Sequence[Shape] = (SMALL, FULL_HD)
    is_exact: bool = True  # or NumPy sums in another order, or has other elementary functions


def _image(random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
    return [random.random(shape, np.float32) + np.float32(0.1)]


def _signal(random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
    return [x.ravel() for x in _image(random, shape)]


def _bytes(random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
    return [random.integers(0, 256, shape, np.uint8)]


def _chained(*parts: Function) -> Callable[[Step], Function]:
    def build(step: Step) -> Function:
        wrapped = {part: step(part) for part in parts}

        def program(x: Any) -> Any:
            for part in parts:
                x = wrapped[part](x)
            return x

        return program

    return build


def _alone(function: Function) -> Callable[[Step], Function]:
    return lambda step: step(function)


def _pad(x: Any) -> Any:
    return np.pad(x, RADIUS, "edge")


def _across(x: Any) -> Any:
    return sum(weight * x[:, tap : tap - 2 * RADIUS or None] for tap, weight in enumerate(WEIGHTS))


def _down(x: Any) -> Any:
    return sum(weight * x[tap : tap - 2 * RADIUS or None] for tap, weight in enumerate(WEIGHTS))


def jacobi(u: Any) -> Any:
    v = u.copy()
    v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return v


def heat(u: Any) -> Any:
    v = u.copy()
    v[1:-1] += 0.1 * (u[2:] - 2 * u[1:-1] + u[:-2])
    return v


def _box_sum(x: Any) -> Any:
    return sum(x[i : i - 2 or None, j : j - 2 or None] for i in range(3) for j in range(3))


def _normalize_rows(x: Any) -> Any:
    return x / x.sum(1, keepdims=True)


def _normalize_columns(x: Any) -> Any:
    return x / x.sum(0, keepdims=True)


def _resize(step: Step) -> Function:
    down = step(lambda x, rows, weights: (x[rows] * weights[:, :, None]).sum(1))
    across = step(lambda x, columns, weights: (x[:, columns] * weights).sum(-1))
    return lambda x, *tables: across(down(x, *tables[:2]), *tables[2:])


def _resize_inputs(random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
    """An image, and for each axis the taps and weights that shrink it to two thirds."""
    arrays = _image(random, shape)
    for length in shape:
        taps = np.minimum(np.arange(2 * length // 3)[:, None] * 3 // 2 + np.arange(_TAPS), length - 1)
        arrays += [taps, random.random(taps.shape, np.float32)]
    return arrays


def _times_a_sine(step: Step) -> Function:
    sine, product = step(lambda row: np.sin(row)), step(lambda x, row: x * row)
    return lambda x, row: product(x, sine(row))


def _parts(random: np.random.Generator, shape: Shape) -> list[np.ndarray]:
    return [part.copy() for part in np.array_split(*_signal(random, shape), 64)]


def _single_elements(x: Any) -> Any:
    return sum(x[i] for i in range(2000))


def _recurrence(x: Any) -> Any:
    y = x.copy()
    for row in range(1, 100):
        y[row] = 0.5 * y[row - 1] + x[row]
    return y


def _hundred_zeros(x: Any) -> Any:
    y = x.copy()
    for i in range(100):
        y[37 * i] = 0
    return y


def _every_other(x: Any) -> Any:
    y = x.copy()
    y[::2] = 0
    y[1::3] *= 2
    return y


def _jump(p: Any) -> Any:
    return p[p]


PROGRAMS = {
    "blur": Program(_chained(_pad, _across, _down), _image),
    "resize": Program(_resize, _resize_inputs, is_exact=False),
    "jacobi_4": Program(_chained(*[jacobi] * 4), _image),
    "jacobi_10": Program(_chained(*[jacobi] * 10), _image),
    "heat_10": Program(_chained(*[heat] * 10), _signal),
    "box_of_exp": Program(_chained(lambda x: np.exp(x), _box_sum), _image, is_exact=False),
    "times_a_sine": Program(_times_a_sine, lambda r, s: [*_image(r, s), *_signal(r, (1, s[1]))], is_exact=False),
    "sinkhorn_10": Program(_chained(*[_normalize_rows, _normalize_columns] * 10), _image, (SMALL, (300, 300)), False),
    "pointer_jumps": Program(_chained(*[_jump] * 10), lambda r, s: [r.permutation(math.prod(s))], (SMALL, (500, 500))),
    "single_elements": Program(_alone(_single_elements), _signal, (SMALL,)),
    "recurrence": Program(_alone(_recurrence), _image, (SMALL, (100, 10_000))),
    "hundred_zeros": Program(_alone(_hundred_zeros), _signal),
    "every_other": Program(_alone(_every_other), _signal),
    "concatenate_64": Program(_alone(lambda *parts: np.concatenate(parts)), _parts),
    "roll": Program(_alone(lambda x: np.roll(x, 5)), _bytes, (SMALL, (1000, 1001))),
    "argmax": Program(_alone(lambda x: x.argmax()), _bytes, (SMALL, (2048, 2048))),
    "table_rows": Program(_alone(lambda x, ids: x[ids]), lambda r, s: [*_image(r, s), r.integers(0, s[0], s[0])]),
}
STENCILS = {"jacobi_4": 4, "jacobi_10": 10, "heat_10": 10}  # the chained ones, and their steps
