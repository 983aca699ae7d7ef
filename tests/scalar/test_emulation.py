"""Exact division, roots and quantizing, on any Vulkan device: fused or not, flushing or not, and inexact."""

import numpy as np
import pytest

from eltc.scalar import emulation
from eltc.scalar.values import bitcast, bits, fabs, greater, is_nan, lesser, select
from support.interpreter import flushed, interpret

rng = np.random.default_rng(0)


@pytest.fixture(params=[-4, 0, 4], autouse=True)
def _estimates_off_by(request, monkeypatch):
    estimate = emulation._estimate

    def off(primitive, *operands):
        x = estimate(primitive, *operands)
        return select(fabs(x) > 0, bitcast(bits(x) + request.param, x.dtype), x)

    monkeypatch.setattr(emulation, "_estimate", off)


def operands(dtype):
    """Any bits, and pairs of the ends of each range with mantissas that are nearly all zeros or ones."""
    info, words = np.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    top, ones = 2 * int(info.maxexp) - 1, (1 << info.nmant) - 1
    exponents = [0, 1, 2, 3, info.nmant, top // 2 - 1, top // 2, top // 2 + 1, top // 2 + 2, top - 2, top - 1, top]
    edges = np.array([int(e) << info.nmant | m for e in exponents for m in (0, 1, 3, ones // 2, ones - 1, ones)], words)
    edges = np.concatenate([edges.view(dtype), -edges.view(dtype)])
    anything = rng.integers(0, np.iinfo(words).max, (2, 30_000), words).view(dtype)
    return [np.concatenate([grid.ravel(), more]) for grid, more in zip(np.meshgrid(edges, edges), anything)]


def assert_bits(actual, expected):
    words = f"u{actual.itemsize}"
    assert np.all((actual.view(words) == expected.view(words)) | (np.isnan(actual) & np.isnan(expected)))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("mode", ["flushes", "may keep", "keeps"])
def test_division_and_roots_are_correctly_rounded(dtype, mode):
    (a, b), kept = operands(dtype), mode == "keeps"
    seen = (lambda x: x) if kept else flushed
    options = {"flush": mode == "flushes", "fused": kept}
    quotient = interpret(lambda x, y: emulation.divide(x, y, subnormals=kept), a, b, **options)
    root = interpret(lambda x: emulation.square_root(x, subnormals=kept), a, **options)
    with np.errstate(all="ignore"):
        expected = seen(seen(a) / seen(b))
        # A quotient that only gradual underflow rounds up to the least normal number is a subnormal one too.
        is_below = (
            (quotient == 0) & (abs(expected) == np.finfo(dtype).smallest_normal) & (abs(a * 4 / b) < abs(4 * expected))
        )
        assert_bits(np.where(is_below & (not kept), expected, quotient), expected)
        assert_bits(root, np.sqrt(seen(a)))


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("subnormals", [False, True])
def test_a_quotient_for_rounding_sides_as_the_true_one_at_every_half(fused, subnormals):
    mantissas = [*(k << 16 | d for k in (1, 37, 64, 127) for d in (0, 1, 2)), *((k << 16) - 1 for k in (1, 77, 128)), 0]
    scales = np.array([120 << 23 | m for m in (*mantissas, *rng.integers(0, 1 << 23, 30))], "u4").view("f4")
    scales = np.concatenate([scales, np.float32([-0.3, 3e38, 2e-38, 0, np.inf, np.nan, *[1e-42] * subnormals])])
    with np.errstate(all="ignore"):
        near = (np.arange(-256, 256, 0.5, "f4")[:, None] * scales).view("i4")
        x = (near[..., None] + np.arange(-3, 4, dtype="i4")).view("f4")
        x, scale = (each.ravel() for each in np.broadcast_arrays(x if subnormals else flushed(x), scales[:, None]))
        expected = np.rint(np.clip(np.nan_to_num(x / scale), -255, 255))

    def limit(dividend, divisor):
        return lesser(greater(select(is_nan(dividend), 0, dividend), divisor * -255), divisor * 255)

    def quotient(a, b):
        return emulation.quotient_for_rounding(a, b, limit, subnormals=subnormals)

    assert np.array_equal(np.rint(interpret(quotient, x, scale, fused=fused, flush=not subnormals)), expected)
