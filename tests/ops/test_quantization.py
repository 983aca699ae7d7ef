"""Quantize, dequantize, packing, and kernels on quantized operands."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import eltc
from eltc import Quant as Q
from eltc.base import dtypes
from eltc.ops import OPS
from eltc.ops.quantization import CODES
from support import matrix
from support.arrays import assert_same, check, every_value, operands, ordinary, random_bits
from support.effort import EXHAUSTIVE, sampled

rng = np.random.default_rng(0)
ACTIVATIONS = [op.name for op in OPS.values() if op.family == "activation"]
ALL_PAIRS = np.meshgrid(every_value("uint8"), every_value("uint8"))


@pytest.mark.exhaustive(target="vulkan")
def test_every_code_type(target):
    x = np.concatenate([operands([dtypes.F32])[0], np.arange(-600, 600, dtype="f4") * np.float32(0.15)])

    @eltc.jit
    def all_codes(x, scale):
        ways = [{}, {"reciprocal": True}, {"precision": "float16"}]
        codes = [eltc.quantize(x, scale, 1, code, **way) for code in CODES for way in ways]
        wide = [eltc.quantize(x.astype("f8"), scale, 1, code) for code in ("uint8", "int32", "float8_e5m2")]
        return (
            *codes,
            *wide,
            *(eltc.dequantize(q, scale, 1, t) for q in codes[::3] for t in ("float32", "float16")),
        )

    check(all_codes, x, 0.3, target=target)


def test_int32_codes_subtract_exactly(target):
    q, zero = operands([dtypes.I32] * 2)
    assert_same(eltc.dequantize(q, 1.0, zero, target=target), (q.astype("i8") - zero).astype("f4"))


def test_quantize_moves_no_code_at_any_scale(target):
    scale = np.exp(rng.uniform(-12, 3, 200_000)).astype("f4")
    x = (rng.integers(-128, 128, scale.size) + np.float32(0.5)).astype("f4") * scale  # all close to a tie
    assert_same(eltc.quantize(x, scale, target=target), np.rint(x / scale).clip(-128, 127).astype("i1"))


@pytest.mark.parametrize(("length", "block"), [(96, 32), pytest.param(96, 24, marks=pytest.mark.exhaustive), (70, 32)])
@pytest.mark.exhaustive(target="vulkan", length=96)
def test_axes_and_blocks(length, block, target):
    x, count = ordinary(rng, "float32", (length, length)), -(-length // block)
    scales = [rng.uniform(0.05, 1, shape).astype("f4") for shape in (length, (count, length), (length, count))]

    @eltc.jit
    def placed(x, per_axis, down, across, zero):
        codes = [eltc.quantize(x, per_axis, zero, axis=axis) for axis in (0, -1)]
        codes += [eltc.quantize(x, s, 0, "int4", axis=axis, block_size=block) for axis, s in enumerate((down, across))]
        return *codes, eltc.dequantize(codes[3], across, axis=1, block_size=block)

    results = check(placed, x, *scales, ordinary(rng, "uint8", length), target=target)
    assert_same(results[3].astype("i1"), np.rint(x / scales[2].repeat(block, 1)[:, :length]).clip(-8, 7).astype("i1"))


def test_packing_puts_the_first_element_lowest_and_pads(target):
    q = np.array([[1, -2, 3], [-8, 7, -1]], "i1").astype(dtypes.I4)
    assert eltc.pack(q, target=target).tolist() == [[0xE1, 0x03], [0x78, 0x0F]]


@pytest.mark.parametrize("shape", sampled([(64, 48), (7, 37)], (7, 37)), ids=str)
def test_pack_and_unpack(shape, target):
    cases = [
        ("int4", "uint8", 1),
        ("uint4", "int32", 1),
        ("int2", "uint8", 0),
        ("uint2", "uint16", 1),
        ("int8", "uint32", 0),
    ]
    codes = [random_bits(rng, code, shape) for code, _, _ in cases]
    pack = eltc.jit(lambda *qs: tuple(eltc.pack(q, axis=axis, container=word) for q, (_, word, axis) in zip(qs, cases)))
    unpack = eltc.jit(
        lambda *ws: tuple(eltc.unpack(w, code, axis=axis, count=shape[axis]) for w, (code, _, axis) in zip(ws, cases))
    )
    assert_same(unpack(*check(pack, *codes, target=target), target=target), tuple(codes))


def test_packed_int4_weights_dequantize_in_one_kernel(target):
    kernel = eltc.jit(lambda p, s: eltc.dequantize(eltc.unpack(p, "int4"), s, 0, "float16", axis=1, block_size=32))
    args = random_bits(rng, "uint8", (40, 64)), rng.uniform(0.01, 1, (40, 4)).astype("f2")
    check(kernel, *args, target=target)
    assert "dispatches: 1" in kernel.explain(*args, target=target)


def assert_codes(kernels, args, target):
    """Exact ops give the reference's codes. The others may round the other way where they are at a tie."""
    together = eltc.jit(lambda *xs: tuple(kernel(*xs) for _, kernel in kernels))
    for (name, _), got, right in zip(kernels, together(*args, target=target), together.reference(*args)):
        ulp = OPS[name].ulp
        if ulp and dtypes.is_integer(right.dtype):
            assert np.abs(got.astype("i8") - right).max() <= 1 and (got != right).mean() < 0.01, name
        else:
            assert_same(got, right, ulp=ulp and ulp + 1, any_zero=name in matrix.ANY_ZERO)


def _activation(name):
    extra = {"prelu": (0.25,)}.get(name, ())
    return lambda x: getattr(eltc, name)(x, *extra)


@pytest.mark.exhaustive(target="vulkan")
def test_quantized_add_in_eight_combinations_with_each_activation(target):
    quants = Q(0.02, 120, "uint8"), Q(0.03, 131, "uint8"), Q(0.045, 127, "uint8")

    def combination(kinds, name):
        a, b, out = (q if quantized else None for q, quantized in zip(quants, kinds))
        add = eltc.quantized(eltc.add, [a, b], out, activation=_activation(name))
        return name, lambda qa, qb, fa, fb: add(qa if a else fa, qb if b else fb)

    kernels = [combination(kinds, name) for kinds in itertools.product((0, 1), repeat=3) for name in ACTIVATIONS]
    kernels = kernels if EXHAUSTIVE else kernels[::7]
    floats = [rng.uniform(-3, 3, (256, 256)).astype("f4") for _ in "ab"]
    assert_codes(kernels, [*ALL_PAIRS, *floats], target)


@pytest.mark.parametrize("code", ["int8", "uint8", "int32"])
@pytest.mark.exhaustive
def test_every_float_op_runs_quantized(code, target):
    quants = [Q(0.021, 3, code), Q(0.037, 11, code), Q(0.013, 7, code)]

    def on_codes(name):
        count, op = matrix.arity(name), getattr(eltc, name)
        gives_floats = op.reference(*np.ones((count, 1), "f4")).dtype == "f4"
        kernel = eltc.quantized(
            op,
            quants[:count],
            Q(0.5 if code == "int32" and OPS[name].ulp else 0.05, 9, code) if gives_floats else None,
        )
        return name, lambda *xs: kernel(*xs[:count])

    names = matrix.ops_for(dtypes.F32, exact=None if code == "uint8" or target == "cpu" else True)
    assert_codes([*map(on_codes, names)], [ordinary(rng, code, 5001) for _ in quants], target)


@pytest.mark.exhaustive(target="vulkan")
def test_new_scales_do_not_recompile(compilations, target):
    counts = []
    for scale in (0.02, 0.1, 0.0371):
        add = eltc.quantized(
            eltc.add, [Q(scale, 120, "uint8"), Q(0.1, 131, "uint8")], Q(2 * scale, 127, "uint8"), eltc.relu
        )
        check(add, *ALL_PAIRS, target=target)
        counts.append(len(compilations))
    assert len(set(counts)) == 1


@pytest.mark.exhaustive(target="vulkan")
def test_per_axis_quants_and_their_export(target):
    scale = rng.uniform(0.01, 0.1, 5).astype("f4")
    kernel = eltc.quantized(eltc.multiply, [Q(scale, np.zeros(5, "i1"), axis=0), None], Q(0.1, 3, "uint8"))
    q, x = ordinary(rng, "int8", (5, 50)), ordinary(rng, "float32", 50)
    built = eltc.compile(kernel.export("int8[5,n]", "float32[n]", name="f"), target=target)["f"]
    assert_same(built(q, x), check(kernel, q, x, target=target))


def test_a_quant_is_a_compile_time_argument():
    kernel = eltc.jit(lambda x, q: eltc.quantize(x, q.scale, q.zero_point, q.dtype))
    assert kernel.reference(np.ones(1, "f4"), Q(0.5, 3, "uint8")).tolist() == [5]
    assert kernel.reference(np.ones(1, "f4"), Q(0.25)).tolist() == [4]
    assert Q(np.ones(2)) == Q(np.ones(2)) != Q(np.full(2, 2.0))


X = np.ones((4, 6), "f4")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: eltc.quantize(X, 0.0), eltc.ArgumentError, "positive and finite"),
        (lambda: eltc.quantize(X, -1), eltc.ArgumentError, "positive and finite"),
        (lambda: eltc.quantize(X, np.float32("nan")), eltc.ArgumentError, "positive and finite"),
        (lambda: eltc.quantize(X, 1e-60), eltc.ArgumentError, "finite in float32"),
        (lambda: eltc.quantize(X, 1.0, 300, "uint8"), eltc.ArgumentError, "300 does not fit uint8"),
        (lambda: eltc.quantize(X, 1.0, np.int32(300), "int8"), eltc.ArgumentError, "300 does not fit int8"),
        (lambda: eltc.quantized(eltc.abs, [Q(1.0)], None)(), eltc.ArgumentError, r"it takes \(x1\)"),
        (lambda: eltc.quantize(X, 1.0, 0, "float32"), eltc.DTypeError, "accepted: int8"),
        (lambda: eltc.quantize(X, np.ones(5), axis=1), eltc.ShapeError, r"need shape \(6,\)"),
        (
            lambda: eltc.quantize(X, np.ones((4, 1)), axis=1, block_size=4),
            eltc.ShapeError,
            r"need shape \(4, 2\)",
        ),
        (lambda: eltc.quantize(X, 1.0, axis=2), eltc.ArgumentError, "axis 2"),
        (lambda: eltc.quantize(X, 1.0, block_size=2), eltc.ArgumentError, "needs axis"),
        (lambda: eltc.dequantize(X, 1.0), eltc.DTypeError, "q is float32"),
        (lambda: eltc.unpack(X.astype("u1"), "int4", count=13), eltc.ShapeError, "count=13"),
        (lambda: eltc.add(X.astype(dtypes.I4), 1), eltc.DTypeError, "int4"),
        (lambda: Q(float("inf")), eltc.ArgumentError, "positive and finite"),
        (lambda: Q(1.0, -1, "uint8"), eltc.ArgumentError, "does not fit"),
        (lambda: eltc.quantized(eltc.abs, [Q(1.0)], None)(X), eltc.DTypeError, "its Quant says int8"),
        (lambda: eltc.quantized(eltc.abs, [1.0], None), eltc.ArgumentError, "list of Quant"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.exhaustive(target="vulkan")
def test_dequantize_takes_any_zero_point_as_it_is(target):
    codes = [np.uint8([3, 255, 0]), np.int16([-5, 9, 32767]), np.int32([2**31 - 1, -(2**31), 7])]
    zeros = [np.int32([256, -(2**31), 2**24 + 1]), np.int8([-128, 1, -1]), np.uint32([2**32 - 1, 70000, 0])]
    zeros.append(np.int64([2**39 + 1, -(2**35) - 3, 300]))
    kernel = eltc.jit(lambda *xs: tuple(eltc.dequantize(q, 1.0, zero) for q in xs[:3] for zero in xs[3:]))
    expected = tuple((q.astype("i8") - zero).astype("f4") for q in codes for zero in zeros)
    assert_same(kernel(*codes, *zeros, target=target), expected)
    assert_same(kernel.reference(*codes, *zeros), expected)


def test_a_zero_point_array_may_lie_past_a_narrow_code(target):
    """GPTQ stores its zero points less one, so they reach 16."""
    q = np.array([0, 15], "uint4")
    assert check(eltc.dequantize, q, 1.0, np.uint8([16, 16]), target=target).tolist() == [-16, -1]


def test_rounding_away_and_a_narrower_range(target):
    x = np.float32([-200, -2.5, -0.5, -0.49999997, 0.5, 1.5, 2.5, 200, np.nan])
    kernel = eltc.jit(lambda x: eltc.quantize(x, 1.0, 0, rounding="away", qmin=-127, qmax=100))
    assert check(kernel, x, target=target).tolist() == [-127, -3, -1, 0, 1, 2, 3, 100, 0]


@pytest.mark.parametrize("code", ["int8", "float8_e4m3fn"])
@pytest.mark.exhaustive(code="float8_e4m3fn")
def test_dynamic_scales_for_ragged_blocks_on_two_axes(code, target):
    x, place = np.random.default_rng(0).standard_normal((70, 100), np.float32), {"axis": (0, 1), "block_size": (32, 48)}
    x[:32, :48] = 0
    codes, scale, zero_point = check(eltc.jit(lambda x: eltc.dynamic_quantize(x, code, **place)), x, target=target)
    peaks = np.maximum.reduceat(np.maximum.reduceat(abs(x), [0, 32, 64]), [0, 48, 96], axis=1)
    assert_same(scale, np.where(peaks == 0, 1, peaks / (127 if code == "int8" else 448)))
    restored = eltc.dequantize(codes, scale, zero_point, **place, target=target)
    assert np.all(abs(restored - x) <= (scale.max() / 2 if code == "int8" else abs(x) / 16 + scale.max() / 512))


def test_asymmetric_scales_span_the_values_and_zero(target):
    x = np.float32([[0, 2, -3, -2.5, 1.34, 0.5], [1, 2.1, 1.3, 2.5, 3.34, 4], [0] * 6])
    kernel = eltc.jit(lambda x: eltc.dynamic_quantize(x, "uint8", axis=0, symmetric=False))
    codes, scale, zero_point = check(kernel, x, target=target)
    assert (codes[0].tolist(), zero_point.tolist()) == ([153, 255, 0, 26, 221, 179], [153, 0, 0])
    assert_same(scale, np.float32([5, 4, 255]) / 255)


@pytest.mark.parametrize("dtype", [ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu])
def test_the_microscaling_types_convert_as_in_ml_dtypes(dtype, target):
    upper = np.arange(1 << 16, dtype=np.uint32) << 16
    x = np.concatenate([upper, upper + 1, upper - 1]).view(np.float32)
    x = x[~np.isnan(x) & ((abs(x) >= 2**-126) | (target == "cpu"))]
    codes, back = eltc.jit(lambda x: (x.astype(dtype), x.astype(dtype).astype("float32")))(x, target=target)
    assert_same(codes.view(np.uint8), x.astype(dtype).view(np.uint8))
    assert_same(back, codes.astype(np.float32))
