"""The proof behind the two-term reciprocal, checked where it is tightest."""

import numpy as np

from eltc.scalar import division
from eltc.scalar.values import rint
from support.interpreter import interpret


def _wrong_codes(low_bits):
    """How many floats around the thresholds get another code than by a division, for scales that end in these bits."""
    scales = (0x3C000000 + (np.arange(128, dtype="i4")[:, None] << 16) + np.int32(low_bits)).view("f4").reshape(-1, 1)
    ties = (np.arange(256, dtype="f4") + 0.5) * scales
    x = (ties.view("i4")[..., None] + np.arange(-2, 3, dtype="i4")).view("f4").reshape(len(scales), -1)
    x, scales = x.ravel(), np.broadcast_to(scales, x.shape).ravel()
    found = interpret(lambda x, scale: rint(division._for_a_code(x, scale).args[0]), x, scales)
    return int(((found != np.rint(x / scales)) & ~np.isnan(found)).sum()), bool(np.isnan(found).any())


def test_the_nearest_scales_that_are_proved_give_every_code():
    assert _wrong_codes([0, 16, 17, 19, 0xFFED, 0xFFEF, 0xFFF0]) == (0, False)


def test_scales_that_are_not_proved_would_give_wrong_codes(monkeypatch):
    assert _wrong_codes([1, 0xFFFF]) == (0, True)
    monkeypatch.setattr(division, "_MARGIN", 0)
    assert _wrong_codes([1, 0xFFFF])[0] > 0
