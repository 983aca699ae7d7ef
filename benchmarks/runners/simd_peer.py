"""The Simd library's quantized add, built from the few files of a checkout that it needs.

A C++ loop makes the calls and reads the clock, so Simd is charged nothing for Python or ctypes. It always writes to
memory that it already has. Simd runs this op on one thread, whatever its thread count.
"""

from __future__ import annotations

import ctypes
import functools
import hashlib
import os
import subprocess
import weakref
from collections.abc import Iterator
from ctypes import c_double, c_float, c_int32, c_long, c_size_t, c_void_p
from pathlib import Path

import numpy as np

from benchmarks import alignment, machine
from benchmarks import workloads as w
from benchmarks.runners.case import Call, Case, Unsupported

_DRIVER = Path(__file__).with_suffix(".cpp")
_INSTRUCTION_SETS = ("Base", "Sse41", "Avx2", "Avx512bw", "Neon")  # the file of one that this CPU lacks is empty


def build(checkout: Path, folder: Path) -> Path:
    """The shared library for this processor. One that is in `folder` from the same sources is used again."""
    sources = [checkout / "src" / "Simd" / f"Simd{name}SynetQuantizedAdd.cpp" for name in _INSTRUCTION_SETS]
    if missing := [path for path in sources if not path.is_file()]:
        raise Unsupported(f"{checkout} is not a checkout of Simd with a quantized add: there is no {missing[0]}")
    digest = hashlib.sha256(machine.describe()["processor"].encode())
    for path in (_DRIVER, *sources, *sorted(sources[0].parent.glob("*.h"))):
        digest.update(path.read_bytes())
    library = (folder / f"simd-{digest.hexdigest()[:16]}.so").resolve()
    if not library.exists():
        folder.mkdir(parents=True, exist_ok=True)
        flags = ["-std=c++17", "-O3", "-DNDEBUG", "-march=native", "-shared", "-fPIC", "-I", checkout.resolve() / "src"]
        files = [_DRIVER, *map(Path.resolve, sources), "-o", library.with_suffix(".partial")]
        try:
            subprocess.run([os.environ.get("CXX", "c++"), *flags, *files], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise Unsupported(f"the C++ compiler did not build it: {error}") from None
        files[-1].replace(library)
    return library


@functools.cache
def _loaded(path: str) -> ctypes.CDLL:
    simd = ctypes.CDLL(path)
    simd.create.argtypes, simd.create.restype = [c_size_t, c_float * 3, c_int32 * 3], c_void_p
    simd.destroy.argtypes, simd.destroy.restype = [c_void_p], None
    simd.seconds_per_call.argtypes, simd.seconds_per_call.restype = [*[c_void_p] * 4, c_long], c_double
    return simd


def prepare(case: Case) -> Iterator[Call]:
    if case.simd_library is None:
        raise Unsupported("--simd names no checkout")
    if case.workload.name != "quantized_add":
        raise Unsupported("only its quantized add is timed")
    simd, (scales, zero_points) = _loaded(case.simd_library), zip(w.A, w.B, w.SUM)
    if not (add := simd.create(case.expected.size, (c_float * 3)(*scales), (c_int32 * 3)(*zero_points))):
        raise Unsupported("it refuses these operands")
    out = alignment.placed(np.zeros_like(case.expected)) if case.out is None else case.out
    pointers = [array.ctypes.data_as(c_void_p) for array in (*case.arrays, out)]  # they keep the arrays alive
    timer = functools.partial(simd.seconds_per_call, add, *pointers)
    weakref.finalize(timer, simd.destroy, add)
    yield Call(functools.partial(timer, 1), lambda _: out, timer)
