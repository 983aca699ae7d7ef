"""The CPU architectures and features that eltc builds for, and those that this machine has."""

from __future__ import annotations

import functools
import importlib
import platform
import sys
from collections.abc import Mapping

# For each architecture: LLVM's name for a feature, and NumPy's, which asks the processor itself.
FEATURES = {
    "x86_64": {
        "sse4.2": "SSE42",
        "avx": "AVX",
        "avx2": "AVX2",
        "fma": "FMA3",
        "f16c": "F16C",
        "avx512f": "AVX512F",
        "avx512cd": "AVX512CD",
        "avx512vl": "AVX512VL",
        "avx512bw": "AVX512BW",
        "avx512dq": "AVX512DQ",
        "avx512vbmi": "AVX512VBMI",
        "avx512vbmi2": "AVX512VBMI2",
        "avx512vnni": "AVX512VNNI",
    },
    "aarch64": {"neon": "ASIMD", "fullfp16": "ASIMDHP", "dotprod": "ASIMDDP"},
    "riscv64": {"v": "RVV"},
}


# Only artifacts of format 1 need these. Where NumPy is too old to report them, they are taken to be there.
_X86_64_V3_SCALAR = {"bmi": "BMI", "bmi2": "BMI2", "lzcnt": "LZCNT", "movbe": "MOVBE"}


def _reported() -> Mapping[str, bool]:
    found: Mapping[str, bool] = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    return found


def architecture() -> str:
    """That of this process, which an emulator or a 32-bit Python makes another than the machine's."""
    found = _reported()
    name = "x86_64" if found.get("SSE2") else "aarch64" if found.get("NEON") else platform.machine().lower()
    return name if sys.maxsize > 2**32 else f"32-bit {name}"


@functools.cache
def features() -> tuple[str, ...]:
    return tuple(name for name, key in FEATURES.get(architecture(), {}).items() if _reported().get(key))


def why_unsupported(needed_architecture: str, needed_features: tuple[str, ...]) -> str | None:
    """Why this machine cannot run such code. IREE does not check, and the process would die of SIGILL."""
    if needed_architecture != architecture():
        return f"it is built for the {needed_architecture} architecture, but this machine is {architecture()}"
    present = {*features(), *(name for name, key in _X86_64_V3_SCALAR.items() if _reported().get(key, True))}
    if missing := [feature for feature in needed_features if feature not in present]:
        return f"it needs the CPU features {', '.join(missing)}, which this machine lacks"
    return None
