"""The shaders that eltc schedules by hand: their edges, their dispatches, and the SPIR-V that they become."""

import re
import shutil
import subprocess

import numpy as np
import pytest

import eltc
from eltc.api.building import lowered
from eltc.backends import targets
from eltc.base import dtypes
from eltc.runtime import vulkan as runtime
from eltc.runtime.vulkan import discovery
from support import matrix
from support.arrays import assert_same, every_value, operands, ordinary
from support.compiling import run_iree_compile

rng = np.random.default_rng(0)


@eltc.jit
def layer_norm(x, weight):
    return (x - x.mean(-1, keepdims=True)) / eltc.sqrt(x.var(-1, keepdims=True) + 1e-5) * weight


@eltc.jit
def per_token(x):
    scale = abs(x).max(-1) / 127
    return eltc.quantize(x, scale, 0, "int8", axis=0), scale


def mlir(function, *shapes, dtype="float32"):
    arrays = (np.broadcast_to(np.zeros((), dtype), shape).copy() for shape in shapes)
    return eltc.jit(function, target="vulkan").mlir(*arrays)


@pytest.fixture
def device_with(vulkan, monkeypatch):
    """Has the device claim other abilities."""

    def change(**abilities):
        devices = [device._replace(**abilities) for device in runtime.available()]
        monkeypatch.setattr(runtime.device().queue, "abilities", devices[runtime.device().index])
        monkeypatch.setattr(discovery, "available", lambda: devices)

    return change


MOVES = {  # each takes an array of h by w, one of w by h, and one of h by w by 3
    "odd rows": lambda a, b, c: a + b[:, 0],
    "transposed": lambda a, b, c: a + b.T,
    "to planes": lambda a, b, c: c.transpose(2, 0, 1),
    "shifted": lambda a, b, c: a[:, 1:] - a[::-1, :-1],
}


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.exhaustive(dtype=["int16", "float32"])
def test_tiles_at_every_alignment_and_edge(vulkan, dtype):
    kernel = eltc.jit(lambda *arrays: tuple(move(*arrays) for move in MOVES.values()))
    export = kernel.export(f"{dtype}[h,w]", f"{dtype}[w,h]", f"{dtype}[h,w,3]", name="moves")
    moves = eltc.compile(export, target=vulkan)["moves"]
    for h, w in [(1, 2), (2, 3), (3, 17), (16, 16), (65, 130), (70, 133), (129, 64), (200, 35)]:
        arrays = [ordinary(rng, dtype, shape) for shape in ((h, w), (w, h), (h, w, 3))]
        assert_same(moves(*arrays), tuple(move(*arrays) for move in MOVES.values()))


@pytest.mark.exhaustive
def test_rows_of_any_length_in_one_export(vulkan):
    module = eltc.compile(layer_norm.export("float32[r,n]", "float32[n]"), target=vulkan)
    for rows, length in [(3, 1), (17, 3), (5, 31), (33, 33), (6, 513), (11, 1501), (2, 8192), (2, 8195), (1, 140_001)]:
        x = ordinary(rng, "float32", (rows, length))
        assert_same(module["layer_norm"](x, x[0]), layer_norm.reference(x, x[0]))


def test_rows_that_stay_in_registers_give_narrow_results(vulkan):
    for shape in [(37, 41), (37, 42), (9, 1023), (3, 8192)]:
        x = ordinary(rng, "float32", shape)
        scale = abs(x).max(-1) / np.float32(127)
        assert_same(per_token(x, target=vulkan), (np.rint(x / scale[:, None]).astype("int8"), scale))


@pytest.mark.parametrize("length", [3, 4, 8])
@pytest.mark.exhaustive(length=[4, 8])
def test_one_thread_takes_a_short_row(vulkan, length):
    x = ordinary(rng, "float32", (100_003, length))
    kernel = eltc.jit(lambda x: (*per_token(x), layer_norm(x, x[0])), target=vulkan)
    scale = abs(x).max(-1) / np.float32(127)
    assert "each with a row" in kernel.explain(x)
    assert_same(kernel(x), (np.rint(x / scale[:, None]).astype("int8"), scale, layer_norm.reference(x, x[0])))
    np.testing.assert_allclose(eltc.softmax(x / 9, target=vulkan), eltc.softmax(x / 9), rtol=2e-6, atol=1e-30)


@pytest.mark.parametrize("length", [8193, 200_001, 17_000_001])
@pytest.mark.exhaustive(length=17_000_001)
def test_a_whole_sum_has_the_order_of_a_cpus(vulkan, length):
    x = rng.random(length, np.float32) - np.float32(0.5)
    assert_same(eltc.sum(x, target=vulkan), eltc.sum(x, target="cpu"))


@pytest.mark.parametrize("length", [2, 3, 8, 9, 41, 8192])
def test_a_norm_a_softmax_or_a_quantize_of_rows_is_one_dispatch(length):
    shape = 100_000 if length < 32 else 100, length
    for text in (mlir(layer_norm, shape, shape[1:]), mlir(eltc.softmax, shape), mlir(per_token, shape)):
        assert text.count("flow.dispatch") == 1 and "scratch" not in text
        assert length < 32 or len(re.findall(r"memref.load %view0_4", text)) == 1


def test_a_whole_sum_and_a_ragged_array_need_few_dispatches():
    assert mlir(eltc.mean, (20_000_001,)).count("flow.dispatch") <= 3
    assert mlir(eltc.add, (1001, 1023), (1023,)).count("flow.dispatch") == 1


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (eltc.softmax, [(100, n) for n in (41, 42, 43, 44, 512, 8192)]),
        (lambda x: np.pad(x, 3, mode="reflect"), [(77,), (200,), (301,)]),
        (lambda x: eltc.dynamic_quantize(x, axis=0, block_size=32), [(64, 100), (96, 150), (320, 77)]),
    ],
    ids=["softmax", "reflect", "blocks"],
)
def test_other_lengths_share_the_code(function, shapes):
    assert len({mlir(function, shape) for shape in shapes}) == 1


def test_bytes_halves_and_bools_need_no_feature(vulkan, device_with):
    device_with(features=())
    a, b = ordinary(rng, "float32", (2, 1001))
    arrays = a, b, ordinary(rng, "uint8", 1001), a.astype("float16")

    def mixed(a, b, codes, halves):
        return np.where(a < b, a, b), a < b, codes // 3 + codes, halves * halves

    assert_same(eltc.jit(mixed)(*arrays, target=vulkan), mixed(*arrays))


def test_a_zero_that_a_driver_can_see_keeps_signs_and_nans(vulkan):
    def zeros(x, k):
        return x * 0, x + 0, x - x, (k - k).astype("float32") * x, x * (np.float32(2) - np.float32(2)), 0 / x

    x, k = np.float32([np.inf, np.nan, -0.0, -3, 0]), np.arange(5, dtype="int32")
    with np.errstate(invalid="ignore"):
        assert_same(eltc.jit(zeros)(x, k, target=vulkan), zeros(x, k))

    def by_place(x):
        return x[:, :2] * np.arange(2, dtype="float32") + np.arange(x.shape[1] - 11, dtype="float32"), x.sum(-1)

    rows = np.repeat(np.tile(x, 40)[:, None], 13, 1)
    with np.errstate(invalid="ignore"):
        assert_same(eltc.jit(by_place)(rows, target=vulkan), by_place(rows))


@pytest.mark.exhaustive
@pytest.mark.parametrize("form", ["guards", "linalg.generic"])
def test_every_float_op_without_float_controls(vulkan, device_with, monkeypatch, form):
    features = tuple(name for name in runtime.device().abilities.features if name != "special_values")
    device_with(features=features)
    monkeypatch.setenv("ELTC_VECTOR_TEMPLATE", str(int(form == "guards")))
    names, inputs = matrix.ops_for(dtypes.F32, fused="float64" in features), operands([dtypes.F32] * 3)
    assert (form == "linalg.generic") == ("linalg.generic" in matrix.kernel_of(names).mlir(*inputs, target=vulkan))
    matrix.assert_right(names, inputs, vulkan)


@pytest.mark.exhaustive
def test_a_generic_reduces_and_needs_no_int8_for_a_condition(vulkan, device_with, monkeypatch):
    device_with(features=())
    monkeypatch.setenv("ELTC_VECTOR_TEMPLATE", "0")
    x, kernel = ordinary(rng, "int32", (40, 100)), eltc.jit(lambda x: np.where(x < 2 * x, x, -x).max(-1), target=vulkan)
    assert "linalg.generic" in kernel.mlir(x)
    assert_same(kernel(x), np.where(x < 2 * x, x, -x).max(-1))


@pytest.mark.exhaustive
@pytest.mark.parametrize("template", ["1", "0"], ids=["shader", "linalg.generic"])
def test_more_workgroups_than_one_axis_takes(vulkan, monkeypatch, template):
    """Only the validation layers would object to too many."""
    monkeypatch.setenv("ELTC_VECTOR_TEMPLATE", template)
    x = rng.integers(0, 99, (1_050_000, 9), "int32")
    kernel = eltc.jit(lambda x: x.max(-1) if template == "1" else -x)
    module = eltc.compile(kernel.export("int32[1050000,9]", name="f"), target=vulkan)
    assert np.array_equal(module["f"](x), x.max(-1) if template == "1" else -x)


def test_parameters_on_the_device_get_fixed_point_until_they_change(vulkan):
    kernel = eltc.jit(lambda a, b, s: eltc.quantize(eltc.dequantize(a, s, 3) + eltc.dequantize(b, 0.07, 1), 0.11, 0))
    a, b = (x.ravel() for x in np.meshgrid(*[every_value(dtypes.I8)] * 2))
    scale = eltc.to_device(np.float32(0.05))

    def expected(s):
        total = (a.astype("f4") - 3) * np.float32(s) + (b.astype("f4") - 1) * np.float32(0.07)
        return np.clip(np.rint(total / np.float32(0.11)), -128, 127).astype("int8")

    assert kernel.mlir(a, b, scale) == kernel.mlir(a, b, np.array(0.05, "f4"), target=vulkan)
    assert_same(np.asarray(kernel(a, b, scale)), expected(0.05))
    eltc.add(scale, scale, out=scale)
    assert_same(np.asarray(kernel(a, b, scale)), expected(0.1))


LARGE = {
    "sums of rows": lambda x: x.sum(-1, "int32"),
    "centred rows": lambda x: x - x.max(-1, keepdims=True),
    "a whole sum": lambda x: x.sum(dtype="int32"),
    "maxima of columns": lambda x: x.max(0),
    "stacked": lambda x: np.concatenate([x, x[:200] + 1]),
    "side by side": lambda x: np.concatenate([x, x + 1], 1).astype("uint8"),
    "padded": lambda x: np.pad(x, ((2, 1), (0, 0)), mode="reflect"),
    "transposed": lambda x: x.T.copy(),
}


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.exhaustive(name=["sums of rows", "stacked", "maxima of columns", "side by side", "padded", "transposed"])
def test_arrays_beyond_what_a_device_binds(vulkan, device_with, name):
    device_with(max_buffer_range=1 << 16)
    x = rng.integers(0, 99, (601, 133), "int32")
    assert_same(np.asarray(eltc.jit(LARGE[name])(eltc.to_device(x))), np.asarray(LARGE[name](x)))


@pytest.mark.exhaustive
def test_an_export_of_rows_or_joins_runs_in_slabs(vulkan, device_with):
    kernel = eltc.jit(lambda x: (LARGE["centred rows"](x), LARGE["side by side"](x)))
    module = eltc.compile(kernel.export("int32[n,132]", name="f"), target=vulkan)
    device_with(max_buffer_range=1 << 16)
    x = rng.integers(0, 99, (601, 132), "int32")
    assert_same(module["f"](x), (LARGE["centred rows"](x), LARGE["side by side"](x)))


@pytest.mark.parametrize(("name", "threads"), [("vulkan-nvidia", 256), ("vulkan-mali", 64)])
@pytest.mark.exhaustive(name="vulkan-mali")
def test_the_spirv_is_valid_wide_and_declared_exact(tmp_path, name, threads):
    if not shutil.which("spirv-dis"):
        pytest.skip("no spirv-dis: install Debian's spirv-tools")
    types = ["bool", "int8", "float16", "float32", "int64", *["float64"] * (threads == 256)]
    target, _ = targets.resolve(name)
    module = lowered([eltc.add.export(f"{t}[n]", f"{t}[n]", name=t) for t in types], target)
    run_iree_compile(module.mlir(), target, f"--iree-hal-dump-executable-binaries-to={tmp_path}")
    paths = list(tmp_path.glob("*.spv"))
    assert len(paths) == len(types)
    for path in paths:
        subprocess.run(["spirv-val", "--target-env", "vulkan1.3", path], check=True)
        text = subprocess.run(["spirv-dis", path], capture_output=True, text=True, check=True).stdout
        assert f"LocalSize {threads} 1 1" in text and not re.search("Capability (Int8|Int16|Storage)", text)
        pointers = re.findall(r"OpAccessChain %_ptr_StorageBuffer_(\w+)", text)
        assert pointers.count("v4uint") >= 3 and len(pointers) - pointers.count("v4uint") <= 6  # for the last tile
        assert not re.search(r"OpAtomic\w+ \S+ \S+ \S+ (?!%uint_0\b)", text)  # no atomic is a fence
        if "OpFAdd" in text:
            assert ("SignedZeroInfNanPreserve" in text) == ("special_values" in target.vulkan.features)
            assert text.count("NoContraction") >= text.count("OpFAdd")


@pytest.mark.parametrize(
    ("name", "needs"),
    [
        *((name, ()) for name in ("vulkan", "vulkan-adreno", "vulkan-mali")),
        *((name, ("special_values",)) for name in ("vulkan-amd", "vulkan-nvidia")),
    ],
)
@pytest.mark.exhaustive(name=["vulkan-nvidia", "vulkan-adreno", "vulkan-mali"])
def test_a_shipped_target_asks_little_of_a_device(vulkan, device_with, name, needs):
    def mixed(a, b, halves):
        return a * b + a, np.where(a < b, a, b) * 0, halves * halves

    export = eltc.jit(mixed).export("float32[n]", "float32[n]", "float16[n]", name="f")
    device_with(features=needs)
    a, b = np.float32([[np.inf, np.nan, -0.0, -3, 0.1], [2, 1, 0, -np.inf, 0.3]])
    with np.errstate(invalid="ignore"):
        assert_same(eltc.compile(export, target=name)["f"](a, b, b.astype("f2")), mixed(a, b, b.astype("f2")))


@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_no_atomic_can_run_before_the_load_that_it_overwrites(dtype):
    """Only a dependence on the loaded value orders them, since a result may be bound to its argument's memory."""
    loaded, atomics = set(), 0
    for name, rest in re.findall(r"^\s*(%\w+)\S* = (.*)", mlir(lambda x: x + x, (1001,), dtype=dtype), re.MULTILINE):
        if "memref.load" in rest or not loaded.isdisjoint(re.findall(r"%\w+", rest)):
            loaded.add(name)
        if "spirv.Atomic" in rest:
            atomics += 1
            assert name in loaded, rest
    assert atomics


def test_a_call_declares_the_float_controls_of_its_device(device_with):
    device_with(features=("special_values", "round_to_nearest", "subnormals", "float16"))
    modes = re.findall(r'ExecutionMode @\w+ "(\w+)", (\d+)', mlir(eltc.divide, (9,), (9,), dtype="float16"))
    names = "SignedZeroInfNanPreserve", "RoundingModeRTE", "DenormPreserve"
    assert sorted(modes) == sorted((mode, width) for mode in names for width in ("16", "32"))
