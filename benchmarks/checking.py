"""Compares a runner's result with NumPy's, before anything is timed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

# Relative to 1 + |expected|. Peers approximate elementary functions, and fuse multiplies with adds.
_TOLERANCE = {"float64": 1e-9, "float32": 1e-4, "float16": 2e-3, "bfloat16": 1e-2}
_PIECE = 1 << 16  # elements, so that the temporaries stay in the cache


def first_difference(results: Any, expected: Sequence[np.ndarray], exact: bool, codes_off: int) -> str | None:
    pairs = zip(results if isinstance(results, tuple | list) else [results], expected, strict=True)
    return next(filter(None, (difference(np.asarray(a), b, exact, codes_off) for a, b in pairs)), None)


def difference(actual: np.ndarray, expected: np.ndarray, exact: bool, codes_off: int = 0) -> str | None:
    """What is wrong with `actual`, if anything."""
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"gave {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    actual, expected = actual.ravel(), expected.ravel()
    bits = f"u{expected.itemsize}"
    for start in range(0, expected.size, _PIECE):
        got, wanted = actual[start : start + _PIECE], expected[start : start + _PIECE]
        right = got.view(bits) == wanted.view(bits)
        if not exact and not right.all():
            wide = np.promote_types(expected.dtype, np.float32)
            got, wanted = got.astype(wide), wanted.astype(wide)
            tolerance = _TOLERANCE.get(expected.dtype.name)
            right = abs(got - wanted) <= (tolerance * (1 + abs(wanted)) if tolerance else codes_off)
        if not right.all():
            at = start + int(right.argmin())
            return f"element {at} is {actual[at]}, not {expected[at]}"
    return None
