"""The CPU architectures and features that eltc builds for, and those that this machine has."""

from __future__ import annotations

import functools
import importlib
import platform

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


def architecture() -> str:
    machine = platform.machine().lower()
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(machine, machine)


@functools.cache
def features() -> tuple[str, ...]:
    found = importlib.import_module("numpy._core._multiarray_umath").__cpu_features__
    return tuple(name for name, key in FEATURES.get(architecture(), {}).items() if found.get(key))


def why_unsupported(needed_architecture: str, needed_features: tuple[str, ...]) -> str | None:
    """Why this machine cannot run such code. IREE does not check, and the process would die of SIGILL."""
    if needed_architecture != architecture():
        return f"it is built for the {needed_architecture} architecture, but this machine is {architecture()}"
    if missing := [feature for feature in needed_features if feature not in features()]:
        return f"it needs the CPU features {', '.join(missing)}, which this machine lacks"
    return None
