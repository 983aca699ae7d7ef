"""Machine primitives, tables, formulas and division without a divide, against the reference on each instruction set.

Integer forms run on their whole domain, and float forms around every threshold.
"""

import numpy as np
import pytest

import eltc
from eltc import Quant as Q
from eltc.backends.cpu import schedule
from eltc.scalar import reciprocals
from support.arrays import assert_same, check, every_value, hard_values
from support.cpus import INSTRUCTION_SETS, built_for
from support.effort import EXHAUSTIVE, sampled

each_instruction_set = pytest.mark.parametrize("cpu", sampled(INSTRUCTION_SETS, "cpu", "x86-64-v3"))
rng = np.random.default_rng(0)


def assert_all_right(cpu, calls, folder, **tolerance):
    for (kernel, arrays), result in zip(calls, built_for(cpu, calls, folder)):
        assert_same(result, kernel.reference(*arrays), **tolerance)


def all_pairs(code):
    return [np.append(grid.ravel(), grid[5, :37]) for grid in np.meshgrid(every_value(code), every_value(code))]


def neighbours(x, count):
    """Each value, and the `count` floats on each side of it."""
    return (x.view(f"i{x.itemsize}")[..., None] + np.arange(-count, count + 1, dtype=f"i{x.itemsize}")).view(x.dtype)


@each_instruction_set
def test_formulas_on_every_pair(cpu, tmp_path):
    def relu6(x):
        return eltc.clip(x, 0, 6)

    cases = [
        (eltc.add, None, "uint8", (0.0213, 0.0307, 0.0441)),
        (eltc.add, eltc.relu, "int8", (0.02, 0.03, 0.045)),  # round numbers, so that some sums are near a tie
        (eltc.subtract, relu6, "int8", (0.0517, 0.0123, 0.0611)),
        (eltc.multiply, None, "uint8", (0.0213, 0.0307, 0.0641)),
        (eltc.multiply, eltc.relu, "int8", (0.0713, 0.0107, 0.0531)),
    ]
    calls = []
    for op, activation, code, scales in cases:
        a, b, out = (Q(scale, zero, code) for scale, zero in zip(scales, (120, 31, 77)))
        calls.append((eltc.quantized(op, [a, b], out, activation), all_pairs(code)))
    assert sum("fixed point" in kernel.explain(*pairs, target=cpu) for kernel, pairs in calls) >= 4
    assert_all_right(cpu, calls, tmp_path)


@each_instruction_set
def test_quantize_around_every_threshold(cpu, tmp_path):
    """Each row has its own scale, which its loop takes as invariant."""
    extremes = [1, 0.5, 1e-38, 3e-33, 1e-10, 1e10, 3e33, np.nextafter(np.float32(2), 0), np.nextafter(np.float32(1), 2)]
    scales = np.float32([*extremes, *np.exp(rng.uniform(-12, 4, 4000 if EXHAUSTIVE else 300))])
    # A reciprocal in two terms comes nearest to failing where a scale's low 16 bits are near 0.
    hardest = (scales[-200:].view("i4") & -0x10000) + np.resize(np.arange(-20, 20, dtype="i4"), 200)
    scales = np.hstack([scales, hardest.view("f4")])[:, None]
    ties = neighbours((np.arange(-256, 256, dtype="f4") + 0.5) * scales, 3).reshape(len(scales), -1)
    x = np.hstack([ties, np.tile(hard_values("float32"), (len(scales), 1)), ties[:, :70] * 130])
    kernels = [
        lambda x, scale: eltc.quantize(x, scale, 3, "int8"),
        lambda x, scale: eltc.quantize(x, scale, 131, "uint8", reciprocal=True),
        lambda x, scale: eltc.quantize(x, scale, 1, "int4").astype("int8"),
    ]
    assert_all_right(cpu, [(eltc.jit(kernel), (x, scales)) for kernel in kernels], tmp_path)


@each_instruction_set
def test_division_by_an_invariant_is_correctly_rounded(cpu, tmp_path):
    calls = []
    for dtype in ("float32", "float64"):
        hard, smallest = hard_values(dtype), np.finfo(dtype).smallest_subnormal
        all_ones = np.nextafter(np.array([2, -4, 2.0**-30], dtype), 0)
        divisors = np.hstack([hard, all_ones, smallest, np.exp(rng.uniform(-40, 40, 200))]).astype(dtype)[:, None]
        quotients = rng.uniform(-2, 2, (len(divisors), 200)).astype(dtype)
        with np.errstate(all="ignore"):  # the hardest quotients are those halfway between two floats
            halfway = quotients * divisors + np.spacing(quotients) / 2 * divisors
            parts = neighbours(halfway, 1).reshape(len(divisors), -1), quotients * smallest * 2**24, quotients * 1e38
        calls.append((eltc.divide, (np.hstack([*parts, np.tile(hard, (len(divisors), 1))]), divisors)))
    for (_, (x, divisors)), result in zip(calls, built_for(cpu, calls, tmp_path)):
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(result, x / divisors)
    assert "math.fma" in eltc.divide.mlir(np.ones(999, "f4"), 0.3, target="x86-64-v3")


def _hardest_dividends(divisor):
    """Those whose quotients are nearest to a midpoint, at every size down to the subnormals."""
    limits = np.finfo(divisor.dtype)
    whole = int(np.ldexp(np.frexp(abs(divisor))[0], limits.nmant + 1))
    near = np.array([1, *reciprocals._near_a_midpoint(whole, limits.nmant + 1)], divisor.dtype)
    return np.ldexp(np.frexp(near)[0][:, None], np.arange(limits.minexp - limits.nmant, limits.maxexp + 1)).ravel()


@each_instruction_set
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_division_by_a_constant_is_correctly_rounded(cpu, dtype, tmp_path):
    drawn = np.exp(np.random.default_rng(0).uniform(-20, 20, 99)).astype(dtype)
    unproved = next(x for x in drawn if not reciprocals.proved_reciprocal(float(x), np.finfo(dtype).nmant + 1))
    divisors = np.array([255, -0.0997, 3e-9, unproved], dtype)
    x = np.hstack([*map(_hardest_dividends, divisors), hard_values(dtype).repeat(40)])

    def quotients(x):
        return tuple(x / float(divisor) for divisor in divisors)

    def of_roots(x, divisor):
        return np.sqrt(x) / 0.0997, np.sqrt(x) / divisor

    calls = [(eltc.jit(quotients), [x]), (eltc.jit(of_roots), [x, np.array([[0.3], [-2e9], [0], [1e-30]], dtype)])]
    for (kernel, arrays), result in zip(calls, built_for(cpu, calls, tmp_path)):
        with np.errstate(all="ignore"):
            assert_same(result, kernel.__wrapped__(*arrays), flushed=False)


def test_a_root_over_a_constant_needs_no_divide():
    x = np.ones(999, "f4")
    assert "arith.divf" not in eltc.jit(lambda x: np.sqrt(x) / 0.0997).mlir(x, target="x86-64-v3")
    assert "arith.divf" in eltc.jit(lambda x: x / 0.0997).mlir(x, target="x86-64-v3")


@pytest.mark.parametrize("target", [*sampled(INSTRUCTION_SETS, "cpu", "x86-64-v3"), "vulkan"])
def test_halves_round_away_from_zero(target, request, tmp_path):
    if target == "vulkan":
        request.getfixturevalue("vulkan")
    below_half, scale = np.nextafter(np.float32(0.5), 0), np.float32(0.37)
    x = neighbours(np.arange(-300, 300, dtype="f4") / 2, 3).ravel()
    x = np.hstack([x, neighbours(x * scale, 1).ravel(), hard_values("float32").repeat(64)])

    def written_out(x):
        return tuple((x + np.copysign(half, x)).astype("int8") for half in (below_half, np.float32(0.5)))

    def codes(whole, zero_point=0):
        return np.clip(np.nan_to_num(np.trunc(whole)) + zero_point, -128, 127).astype("int8")

    calls = [(eltc.jit(written_out), [x]), (eltc.jit(lambda x: eltc.quantize(x, scale, 3, rounding="away")), [x])]
    (away, plus_a_half), quantized = built_for(target, calls, tmp_path)
    with np.errstate(all="ignore"):
        assert_same(away, codes(x.astype("f8") + np.copysign(0.5, x)))
        assert_same(plus_a_half, codes(x + np.copysign(np.float32(0.5), x)))
        assert_same(quantized, codes((x / scale).astype("f8") + np.copysign(0.5, x), 3))
    assert "fcvtas" in calls[0][0].mlir(x, target="aarch64")


@each_instruction_set
def test_saturating_narrow_on_every_int16(cpu, tmp_path):
    def narrow(x):
        wide = x.astype("int32") * 70_001
        return x.astype("int8", saturate=True), eltc.clip(x, 0, 255).astype("uint8"), wide.astype("int8", saturate=True)

    assert_all_right(cpu, [(eltc.jit(narrow), [np.append(every_value("int16"), np.int16([1, 300, -300]))])], tmp_path)


def _curve(x):
    return eltc.hardswish(x) / (abs(x) + 1) / (x * x + 0.3) / (abs(x) + 2)


@each_instruction_set
def test_tables_give_the_bits_of_the_code_they_replace(cpu, tmp_path):
    def activation(q, scale):
        return eltc.quantize(_curve(eltc.dequantize(q, scale, 100)), 0.001, -7)

    def nibbles(packed, scale):
        return _curve(eltc.dequantize(eltc.unpack(packed, "int4"), scale, 1))

    codes, scales = np.resize(every_value("uint8"), (3, 1283)), np.float32([0.02, 0.031, 0.11])
    calls = [
        (eltc.jit(activation), (codes.ravel(), scales[:1])),
        (eltc.jit(activation), (codes.T.copy(), scales)),  # interleaved channels
        (eltc.jit(activation), (np.tile(codes, (2, 1)), np.tile(scales, 2)[:, None])),  # a plane for each
        (eltc.jit(nibbles), (codes.ravel(), scales[:1])),
    ]
    assert all("a table" in kernel.explain(*arrays, target="aarch64") for kernel, arrays in calls)
    assert_all_right(cpu, calls, tmp_path)


def test_a_table_is_filled_again_for_each_call(compilations):
    kernel = eltc.jit(lambda q, scale: eltc.quantize(_curve(eltc.dequantize(q, scale, 3)), 0.001, 0))
    q, scale = np.resize(every_value("int8"), 5000), np.float32([0.02])
    assert "a table" in kernel.explain(q, scale)
    check(kernel, q, scale)
    count, scale[0] = len(compilations), 0.07
    check(kernel, q, scale)
    assert len(compilations) == count


def test_a_cheap_body_gets_no_table():
    assert "a table" not in eltc.dequantize.explain(np.zeros(5000, "u1"), 0.1, 3, target="x86-64-v3")


def test_results_beyond_the_cache_are_streamed_wherever_they_lie(monkeypatch):
    monkeypatch.setattr(schedule, "_BEYOND_THE_CACHE", 1 << 16)
    kernel, (a, b) = eltc.jit(lambda a, b: a + b), rng.standard_normal((2, 100_003), "f4")
    assert "nontemporal" in kernel.mlir(a, b, target="x86-64-v3")
    expected, room = a + b, np.zeros(a.size + 16, "f4")
    check(kernel, a, b)
    for start in range(16):
        assert_same(kernel(a, b, out=room[start:][: a.size]), expected)
    assert_same(kernel(a, b, out=a), expected)


def test_a_float16_product_is_rounded_once():
    kernel = eltc.jit(lambda q, scale: eltc.dequantize(q, scale, 0, "float16"), fast=True)
    check(kernel, every_value("int16")[:, None], np.float16([0.1, 0.0333, 1.7] * 11))
