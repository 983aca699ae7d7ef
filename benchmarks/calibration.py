"""Scales and zero points as calibration gives them: from the ranges of sample tensors, and never round numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_SAMPLES = 4096
_SPREADS = (0.3, 3)  # the least and the greatest standard deviation of a tensor


class Parameters(NamedTuple):
    scale: float
    zero_point: int


class Calibrated(NamedTuple):
    """For uint8 operands and a uint8 result."""

    a: Parameters
    b: Parameters
    result: Parameters


def _tensor(random: np.random.Generator) -> np.ndarray:
    spread = np.exp(random.uniform(*np.log(_SPREADS)))
    return random.normal(random.uniform(-spread, spread), spread, _SAMPLES)


def _covering(tensor: np.ndarray) -> Parameters:
    """The codes span the tensor's range, and one of them is exactly zero."""
    low, high = min(tensor.min(), 0), max(tensor.max(), 0)
    scale = float(np.float32((high - low) / 255))
    return Parameters(scale, round(-low / scale))


def calibrate(op: Callable[[np.ndarray, np.ndarray], np.ndarray], seed: int) -> Calibrated:
    """The operands' parameters depend on the seed alone."""
    random = np.random.default_rng(seed)
    a, b = _tensor(random), _tensor(random)
    return Calibrated(*map(_covering, (a, b, op(a, b))))
