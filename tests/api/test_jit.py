"""`jit`: arguments, what may stand inside a kernel, options and errors."""

import dataclasses
import functools
import inspect
import math

import numpy as np
import pytest
import scipy.special

import eltc
from eltc.base import limits
from eltc.ops import OPS
from eltc.runtime.vulkan import discovery
from support.arrays import assert_same, check, ordinary

rng = np.random.default_rng(0)
A, B = ordinary(rng, "float32", 101), ordinary(rng, "float32", 101)


@eltc.jit
def blend(a, b, weight=0.5, *, floor=None):
    """Mixes two arrays."""
    mixed = a * weight + b * (1 - weight)
    return mixed if floor is None else np.maximum(mixed, floor)


def test_a_function_fuses_into_one_generic():
    text = blend.mlir(A, B, 0.25, floor=0)
    assert text.count("linalg.generic") == text.count("flow.dispatch ") == 1


def test_new_numbers_and_lengths_do_not_recompile(compilations, target):
    blend(A, B, 0.1, target=target)
    before = len(compilations)
    for n, weight in [(101, 0.7), (77, -0.0), (77, 0.0), (3, 1e30), (1, 2.5)]:
        assert_same(blend(A[:n], B[:n], weight, target=target), A[:n] * weight + B[:n] * (1 - weight))
    assert len(compilations) == before


def test_a_kernel_keeps_its_name_signature_and_docstring():
    assert (blend.__name__, blend.__doc__) == ("blend", "Mixes two arrays.")
    assert str(inspect.signature(blend)) == "(a, b, weight=0.5, *, floor=None)"
    assert list(inspect.signature(eltc.add).parameters) == ["x1", "x2", "dtype"]


def test_every_op_is_public():
    assert {name for name in OPS if OPS[name].traits.public} == set(OPS) & set(dir(eltc))
    assert all(getattr(eltc, name).__doc__ for name in OPS if OPS[name].traits.public)


def test_python_numbers_are_weak_and_numpy_scalars_are_not():
    small = np.arange(5, dtype="u1")
    scaled = eltc.jit(lambda x, k: x * (k + 1))
    for k in (2, 2.0, np.int32(2), np.float32(2), np.array(2), True, [2]):
        assert_same(scaled.reference(small, k), small * ((np.array(k) if isinstance(k, list) else k) + 1))
    assert_same(scaled(small, 99), small * 100)
    assert_same(eltc.add(1, 2.5), np.array(3.5))


@pytest.mark.exhaustive(target="vulkan")
def test_ints_beyond_the_type_work_where_numpy_takes_them(target):
    x = np.array([0, 5, 255], "u1")
    kernel = eltc.jit(lambda x, n: (x < n, x == n, n <= x, x / n, eltc.clip(x, -abs(n), abs(n))))
    for n in (1000, -1000, 255, 5):
        assert_same(kernel(x, n, target=target), (x < n, x == n, n <= x, x / n, np.clip(x, -abs(n), abs(n))))
    assert eltc.less(x, 10**30, target=target).all()


def test_dtype_makes_one_kernel_of_a_mixed_product(target):
    acc = np.array([2**24 + 1, -7], "i4")
    assert_same(eltc.multiply(acc, A[:2], dtype="float32", target=target), np.multiply(acc, A[:2], dtype="float32"))


def test_compile_time_values():
    @eltc.jit(static="times")
    def repeat(x, times, mode, dtype, negate):
        for _ in range(times):
            x = x + x if mode == "double" else x * x
        return (-x if negate else x).astype(dtype)

    assert repeat.reference(np.int32(3), 2, "double", np.int8, False) == 12
    assert repeat.reference(np.int32(3), times=1, mode="square", dtype="int16", negate=True) == -9


def test_numpy_and_scipy_inside_a_kernel():
    def function(x, y):
        z = np.where(np.isnan(x) | (x > y), np.abs(x), np.clip(y, -1, None)) + A
        z *= np.float32(2)
        return z, B - z.T[::-1] ** 2, np.floor_divide(z, 3).astype(np.int16) >> 1

    assert_same(eltc.jit(function)(A, B), function(A, B))
    assert_same(eltc.jit(lambda x: scipy.special.erf(x))(A), eltc.erf(A))


def test_a_functions_own_parameter_wins_over_an_option():
    assert eltc.jit(lambda x, target, out: x * target + out).reference(2, target=3, out=4) == 10


@pytest.mark.exhaustive(target="vulkan")
def test_256_inputs_take_the_fewest_dispatches(target):
    arrays = [ordinary(rng, "float32", 64 if i % 50 else 1) for i in range(256)]
    check(eltc.add_n, *arrays, target=target)
    assert f"dispatches: {math.ceil(255 / 30)}\n" in eltc.add_n.explain(*arrays, target=target)


def test_eltc_target_is_the_default(monkeypatch):
    monkeypatch.setenv("ELTC_TARGET", "aarch64")
    assert "on aarch64" in eltc.add.explain(A, B)
    assert "on cpu" in eltc.add.explain(A, B, target="llvm-cpu")
    monkeypatch.setenv("ELTC_TARGET", "z80")
    with pytest.raises(eltc.TargetError, match="z80"):
        eltc.add(A, B)


def test_a_missing_vulkan_device_is_an_error_not_a_fallback(monkeypatch):
    monkeypatch.setattr(discovery, "available", list)
    kernel = eltc.jit(lambda x: -x, target="vulkan")
    with pytest.raises(eltc.DeviceError, match=r"no Vulkan device.*mesa-vulkan-drivers"):
        kernel(A)
    assert "vulkan-spirv" in kernel.mlir(A)


def _grow(x):
    for _ in range(limits.MAX_GRAPH_OPS + 1):
        x = -x
    return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x if x > 0 else -x, "eltc.where"),
        (lambda x: max(x, 0), "eltc.maximum"),
        (lambda x: np.add.accumulate(x), "it is a scan; sum and diff work"),
        (lambda x: np.fft.rfft(x), r"^np.fft.rfft does not work inside a kernel\. Call it outside, and pass its"),
        (lambda x: math.sin(x), "in place of `math`"),
        (lambda x: x[x > 0], "index outside the kernel"),
        (lambda x: x @ x, "matrix product"),
        (lambda x: eltc.add(x, x, out=x), "out= does not work"),
        (lambda x: None, "returned NoneType"),
        (_grow, "up to 20000 ops"),
    ],
)
def test_what_a_kernel_cannot_express_says_what_to_write(function, message):
    with pytest.raises(eltc.TraceError, match=message):
        eltc.jit(function)(A)


@pytest.mark.parametrize(
    ("call", "errors", "message"),
    [
        (
            lambda: eltc.add(A, B[:7]),
            (eltc.ShapeError, ValueError),
            r"add.*x1 has shape \(101,\), x2 has shape \(7,\)",
        ),
        (
            lambda: eltc.bitwise_and(A, B),
            (eltc.DTypeError, TypeError),
            "bitwise_and: x1 is float32.*accepted: bool, int8",
        ),
        (lambda: eltc.add(A.astype(complex), 1), (eltc.DTypeError,), "add, x1: it is complex128"),
        (lambda: eltc.add(A, "one"), (eltc.DTypeError,), "add"),
        (lambda: eltc.add(A, B, dtype="int8"), (eltc.DTypeError,), "same-kind"),
        (lambda: eltc.add(A, [[1], [2, 3]]), (eltc.ArgumentError,), "cannot read this list"),
        (lambda: eltc.add(A.astype("i1"), 300), (eltc.ArgumentError, ValueError), "300 does not fit int8"),
        (lambda: eltc.add(A), (eltc.ArgumentError, TypeError), "missing.*x2"),
        (lambda: eltc.add(A, B, order="F"), (eltc.ArgumentError,), '"K", "C"'),
        (
            lambda: eltc.add(A, B, target="tpu"),
            (eltc.TargetError,),
            "unknown target 'tpu'; accepted: aarch64, .*cpu",
        ),
        (lambda: eltc.add(A, B, target="riscv64"), (eltc.TargetError,), "cannot run here.*architecture"),
        (lambda: eltc.add_n(), (eltc.ArgumentError,), "1 to 256"),
        (lambda: eltc.add_n(*[A] * 257), (eltc.ArgumentError,), "1 to 256"),
        (lambda: eltc.jit(lambda x: x, static="y"), (eltc.ArgumentError,), "not one of its parameters"),
        (lambda: eltc.relayout(A, "HW", "WH"), (eltc.ShapeError,), "names 2 axes"),
        (
            lambda: eltc.divide.mlir(*[A.astype("i4")] * 2, target="vulkan-mali"),
            (eltc.TargetError,),
            "divide needs float64",
        ),
    ],
)
def test_refusals(call, errors, message):
    with pytest.raises(eltc.Error, match=message) as caught:
        call()
    assert all(isinstance(caught.value, error) for error in errors)


@pytest.mark.parametrize(
    ("function", "x", "n"),
    [
        (lambda x, n: x * 2**-n, A, 3),
        (lambda x, n: x * 10**n, A, 20),
        (lambda x, n: x / (1 << n), A, 70),
        (lambda x, n: x & ((1 << n) - 1), np.uint64([2**63 + 1]), 64),
        (lambda x, n: x * ((n > 1) * 0.5 + (n > 1) + (n > 0)), A, 3),
        (lambda x, n: np.where(n > 1, x, divmod(7, x)[1]), A, 0),
        (lambda x, n: (np.where(x > 0, x, n), np.where(x > 0, n, x)), A.astype("bfloat16"), 2.5),
    ],
)
def test_python_numbers_among_themselves_follow_python(function, x, n):
    assert_same(check(eltc.jit(function), x, n), function(x, n))


def test_python_numbers_that_cannot_be_followed_are_refused():
    scale = eltc.jit(lambda x, n: x * 2**n)
    with pytest.raises(eltc.ArgumentError, match="write the base as a float"):
        scale(np.int32([1]), -1)
    with pytest.raises(eltc.ArgumentError, match="limit of 65536 bits"):
        scale(A, 10**12)
    with pytest.raises(eltc.ArgumentError, match="write a float base"):
        scale.export("float32[n]", "int", name="f")
    assert eltc.power(2, -3) == eltc.power.reference(2, -3) == 0


def test_an_inner_kernel_takes_a_list_as_an_array():
    inner = eltc.jit(lambda x, w: x * (w * 2))
    assert_same(eltc.jit(lambda x: inner(x, [1.5])).reference(A), inner.reference(A, [1.5]))


def test_an_in_place_operator_changes_every_name():
    def function(x):
        y = alias = x * 2
        y += 1
        return alias

    assert_same(eltc.jit(function).reference(A), function(A))


def test_static_values_that_only_compare_equal_trace_apart():
    @dataclasses.dataclass(frozen=True)
    class Gain:
        value: object

    kernel = eltc.jit(eltc.jit(lambda x, gain: x * gain.value, static="gain"), fast=True)
    assert [kernel.reference(np.int8([1]), Gain(value)).dtype for value in (1, 1.0, [1])] == ["i1", "f8", "i8"]
    assert [kernel.reference(np.array([True]), Gain(value)).dtype for value in (1, True)] == ["i8", "?"]


def test_a_method_is_a_kernel_of_its_instance():
    class Layer:
        def __init__(self, gain):
            self.gain = gain

        @eltc.jit
        def forward(self, x):
            return x * self.gain

    assert [Layer(gain).forward.reference(np.int8([2])).tolist() for gain in (3, 4)] == [[6], [8]]


def test_a_new_row_length_does_not_recompile():
    assert len({blend.mlir(np.zeros((50, n)), np.zeros(n)) for n in (33, 100, 5000)}) == 1


def test_a_decorator_may_supply_an_argument():
    doubled = functools.wraps(blend.__wrapped__)(lambda x: blend.__wrapped__(x, x, 2.0))
    assert_same(eltc.jit(doubled).reference(A), doubled(A))


@pytest.mark.exhaustive
def test_a_long_op_that_is_repeated_is_compiled_once():
    def function(x):
        for k in range(25):
            x = np.sin(x * 3) + (x.astype("float16") ** 1.5 > k / 25)
        return x

    kernel, x = eltc.jit(function), np.float32([*np.linspace(0, 2, 70), 1e30])
    assert len(kernel.mlir(x).splitlines()) < 3000
    expected = x
    for k in range(25):  # the same ops, each in a kernel of its own
        expected = eltc.sin(expected * 3) + (eltc.power(eltc.astype(expected, "float16"), 1.5) > k / 25)
    assert_same(kernel(x), expected)


def test_two_dispatches_may_call_the_same_long_op():
    kernel = eltc.jit(lambda *xs: [functools.reduce(lambda x, _: np.sin(x), range(12), x) for x in xs])
    arrays = np.float32([1, 2, 3]), np.linspace(0, 2, 70, dtype="f4")
    assert kernel.mlir(*arrays).count("func.func private") >= 2
    for result, expected in zip(kernel(*arrays), kernel.reference(*arrays)):
        np.testing.assert_allclose(result, expected, rtol=1e-5)


def test_ragged_packed_rows_share_one_small_build(compilations):
    kernel = eltc.jit(lambda w, scales: eltc.pack(eltc.quantize(w, scales, 0, "int4", axis=1, block_size=32)))
    for length in (49, 51, 77, 1001):
        args = np.linspace(-9, 9, 7 * length, dtype="f4").reshape(7, -1), np.ones((7, -(-length // 32)), "f4")
        assert_same(kernel(*args), kernel.reference(*args))
    assert len(compilations) == 1 and len(kernel.mlir(*args).splitlines()) < 800
