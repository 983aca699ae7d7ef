"""The code for devices that keep subnormals and convert float16. lavapipe does both, though it promises neither."""

import numpy as np
import pytest

import eltc
from eltc.runtime.vulkan import discovery, query


@pytest.mark.exhaustive
def test_halves_and_subnormals_have_numpys_bits(vulkan, monkeypatch):
    devices = [device._replace(features=query.FEATURES) for device in discovery.available()]
    monkeypatch.setattr(discovery, "available", lambda: devices)
    rng, halves = np.random.default_rng(0), np.arange(65536, dtype="u2").view("f2")
    arrays = halves, rng.permutation(halves), *rng.integers(0, 2**32, (2, 100_001), "u4").view("f4")

    def mixed(g, h, a, b):
        return g * h, g + h, g.astype("f4"), a.astype("f2"), a / b, np.sqrt(a)

    with np.errstate(all="ignore"):
        for actual, expected in zip(eltc.jit(mixed)(*arrays, target=vulkan), mixed(*arrays), strict=True):
            words = f"u{actual.itemsize}"
            assert np.all((actual.view(words) == expected.view(words)) | (np.isnan(actual) & np.isnan(expected)))
