"""A plain run covers every feature on both back ends. ELTC_TEST_EXHAUSTIVE=1 adds repeats and slow edge cases."""

import os

import pytest

EXHAUSTIVE = os.environ.get("ELTC_TEST_EXHAUSTIVE", "0") not in ("", "0")


def sampled(cases, *always):
    """Parameters for a test, of which a plain run takes only `always`."""
    return [case if case in always else pytest.param(case, marks=pytest.mark.exhaustive) for case in cases]
