"""The C launcher. CI runs these under the sanitizers too."""

import ctypes
import gc
import io
import mmap
import sys
import weakref
import zipfile

import ml_dtypes
import numpy as np
import pytest

import eltc
from eltc.base import dtypes
from eltc.runtime import launcher
from eltc.runtime.artifact import Artifact
from support.arrays import assert_same, ordinary
from support.effort import sampled
from support.warm import no_python

pytestmark = pytest.mark.usefixtures("native")
rng = np.random.default_rng(0)
X = np.arange(16, dtype="f4")


def _module():
    return eltc.compile(eltc.add.export("float32[n]", "float"))


def test_warm_calls_run_no_python():
    codes, out = np.arange(16, dtype="u1"), np.empty(16, "f4")
    both, loaded = eltc.jit(lambda x, k: (x * k, x + k)), _module()["add"]
    quantized = eltc.quantized(eltc.add, [eltc.Quant(0.5, 0, "uint8")] * 2, eltc.Quant(0.5, 0, "uint8"))
    cases = [
        (lambda k: eltc.add(X, X), X + X),
        (lambda k: eltc.add(X, k), X + 3),
        (lambda k: eltc.add(X, np.float32(k), out=out), X + 3),
        (lambda k: eltc.quantize(X, 1 / k, dtype="int8"), (X * 3).astype("i1")),
        (lambda k: both(x=X, k=k, out=(None, out)), (X * 3, X + 3)),
        (lambda k: quantized(codes, codes), codes * 2),
        (lambda k: loaded(X, k), X + 3),
        (lambda k: loaded(X, k, out=out), X + 3),
    ]
    for call, right in cases:
        call(2.0)
        with no_python():
            result = call(3.0)
        assert_same(result, right)


def test_calls_that_differ_are_never_taken_for_each_other():
    kernel = eltc.jit(lambda x, k: x * k, static="k")
    square = X.reshape(4, 4)
    arrays = [X, X[:8], X[::2], X[::-1], X.view("i4"), X.astype(">f4"), square, square.T]
    for _ in range(3):
        for x in arrays:
            assert_same(kernel(x, 2), x * 2)
        for k in (0.0, -0.0, 1, 1.0, True, np.float64(1), [1], [2.0]):
            assert_same(kernel(X, k), X * k)


@pytest.mark.parametrize("dtype", sampled([dtypes.I8, dtypes.U64, *dtypes.FLOATS], dtypes.I8, dtypes.BF16), ids=str)
def test_numbers_are_converted_as_python_converts_them(dtype):
    x = np.zeros(4, dtype)
    numbers = [1, 0, -1, 127, 128, -129, 2**24 + 1, 2**53 + 1, 2**63, 2**64, 10**400]
    if dtypes.is_float(dtype):
        info = ml_dtypes.finfo(dtype)
        tie = 1 + float(info.eps) / 2
        numbers += [1.0, tie, tie + 2**-40, -0.0, 1e-320, float(info.max), float(info.max) * 1.001, np.inf, np.nan]
    for number in numbers * 2:
        try:
            right = eltc.subtract.reference(number, x)
        except eltc.Error as error:
            with pytest.raises(type(error)):
                eltc.subtract(number, x)
        else:
            assert_same(eltc.subtract(number, x), right)


def test_a_change_of_the_environment_is_seen_by_the_next_call(monkeypatch):
    eltc.add(X, X)
    monkeypatch.setenv("ELTC_EXECUTOR", "other")
    with pytest.raises(eltc.ArgumentError, match="ELTC_EXECUTOR is 'other'; accepted: native, iree"):
        eltc.add(X, X)
    monkeypatch.setenv("ELTC_EXECUTOR", "iree")
    assert "executor: iree, because ELTC_EXECUTOR is iree" in eltc.add.explain(X, X)
    monkeypatch.delenv("ELTC_EXECUTOR")
    assert "executor: native" in eltc.add.explain(X, X)


def test_a_warm_call_checks_its_out_for_overlap():
    memory = np.arange(4000, dtype="f4")
    for start in (2000, 2000, 0, 1, 999, 1000):
        right = memory[:1000] * 2
        assert_same(eltc.add(memory[:1000], memory[:1000], out=memory[start : start + 1000]), right)


@pytest.mark.parametrize("length", [1, 17, 5000, 1_000_000])
def test_results_are_aligned_and_own_their_memory(length):
    x = np.ones(length, "f4")
    results = [eltc.add(x, x) for _ in range(5)]
    assert all(y.ctypes.data % 64 == 0 and y.flags.owndata and y.base is None for y in results)
    results[0].resize(length * 3, refcheck=False)
    assert results[0].sum() == 2 * length
    assert np._core.multiarray.get_handler_name(np.empty(3)) == "default_allocator"


def test_a_large_result_is_recycled():
    x = np.ones(1_000_000, "f4")
    address = eltc.add(x, x).ctypes.data
    other = np.ones(x.size, "f4")
    assert eltc.add(x, other).ctypes.data == address


def test_calls_keep_nothing_alive():
    kernel, x = eltc.jit(lambda x: x + x), X.copy()
    alive = [weakref.ref(each) for each in (kernel(x), kernel(x), kernel(x, out=x), kernel(x, out=x), kernel)]
    del kernel, x
    gc.collect()
    assert [each() for each in alive] == [None] * 5


def test_calls_give_back_only_the_references_that_they_took():
    """Python 3.11 counts those to None, which the headers of later ones take to be immortal."""
    kernel, memory = eltc.jit(lambda x: x + x), np.zeros(17, "f4")
    kernel(memory[:-1], out=memory[1:])
    before = sys.getrefcount(None)
    for _ in range(1000):
        kernel(memory[:-1], out=memory[1:])  # the launcher declines it, and is then told of it again
    assert sys.getrefcount(None) > before - 500


def _against_a_guard_page(x, at_end):
    """A copy of `x` that starts or ends where memory that cannot be touched does."""
    inner = -(-x.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * mmap.PAGESIZE), "u1")
    for start in (0, mmap.PAGESIZE + inner):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), mmap.PAGESIZE, 0) == 0
    copy = np.ndarray(x.shape, x.dtype, memory, mmap.PAGESIZE + at_end * (inner - x.nbytes))
    copy[...] = x
    return copy


_CODE = eltc.Quant(0.043, 119, "uint8")
GUARDED = {
    "add": (eltc.add, "float32", 2),
    "reversed and strided": (eltc.jit(lambda x: x[::-1, ::2] * 2), "int16", 1),
    "transposed": (eltc.jit(lambda x: x.T + 1, order="C"), "float32", 1),
    "quantize": (eltc.jit(lambda x: eltc.quantize(x, 0.3, 1, "int8")), "float32", 1),
    "quantized add": (eltc.quantized(eltc.add, [_CODE] * 2, eltc.Quant(0.081, 131, "uint8")), "uint8", 2),
    "table": (eltc.quantized(eltc.gelu, [_CODE], _CODE), "uint8", 1),
}


@pytest.mark.parametrize("name", GUARDED)
def test_nothing_is_touched_outside_the_operands(name, executor):
    kernel, dtype, count = GUARDED[name]
    for shape in [(3, 67), (65, 129), (67, 1021)]:
        arrays = [ordinary(rng, dtype, shape) for _ in range(count)]
        right = kernel(*arrays)
        for at_end in (False, True) * 2:
            out, *guarded = (_against_a_guard_page(x, at_end) for x in (np.zeros_like(right), *arrays))
            assert_same(kernel(*guarded, out=out), right)


def test_counts_are_checked_against_the_descriptor():
    data, manifest = _module()._artifact
    (entry,) = manifest.functions
    wrong = [call._replace(constants=(*call.constants, 1)) for call in entry.launch.dispatches]
    entry = entry._replace(launch=entry.launch._replace(dispatches=tuple(wrong)))
    with pytest.raises(eltc.ArtifactError, match=r"launch descriptor: dispatch0 takes \d+ constants"):
        eltc.Module(Artifact(data, manifest._replace(functions=[entry])))["add"](X, 1.0)


def _elf_of(module):
    with zipfile.ZipFile(io.BytesIO(module._artifact.data)) as archive:
        return next(archive.read(name) for name in archive.namelist() if name.endswith(".so"))


def test_code_that_cannot_load_is_refused_with_the_reason():
    elf = _elf_of(_module())
    assert launcher.native.Library(elf).exports() == ["dispatch0"]
    for length in (0, 10, 100, 700):
        with pytest.raises(ValueError, match="not an intact ELF"):
            launcher.native.Library(elf[:length])
    with pytest.raises(ValueError, match="another architecture"):
        launcher.native.Library(elf[:18] + b"\x02\x00" + elf[20:])


def test_the_callers_rounding_mode_neither_counts_nor_changes():
    libm, x = ctypes.CDLL("libm.so.6"), ordinary(rng, "float32", 100_000)
    right = eltc.multiply(x, x)
    toward_zero = next(mode for mode in (0xC00, 0xC00000, 1) if libm.fesetround(mode) == 0)  # x86, Arm, RISC-V
    try:
        result, mode = eltc.multiply(x, x), libm.fegetround()
    finally:
        libm.fesetround(0)
    assert mode == toward_zero
    assert_same(result, right)
