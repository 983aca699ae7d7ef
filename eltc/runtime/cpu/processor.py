"""The CPU architectures and features that eltc builds for, and those that this machine has."""

from __future__ import annotations

import functools
import importlib
import platform
import sys
from collections.abc import Mapping
from typing import NamedTuple


class Feature(NamedTuple):
    """A CPU feature: how Python and C find out whether it is there, and what comes with it."""

    numpy: str  # its key in NumPy's table, which asks the processor itself
    implies: tuple[str, ...] = ()  # what LLVM switches on with it, and a build therefore needs too
    cpuid: tuple[int, str, int] | None = None  # on x86: the leaf, the register and the bit
    saved: int = 0  # on x86: the bits of XCR0 for the registers that the system must save
    hwcap: int | None = None  # elsewhere: its bit of Linux's AT_HWCAP, unless every CPU has it
    windows: int | None = None  # and its number for IsProcessorFeaturePresent


# For each architecture, by LLVM's names.
FEATURES = {
    "x86_64": {
        "sse4.2": Feature("SSE42", cpuid=(1, "ECX", 20)),
        "avx": Feature("AVX", ("sse4.2",), (1, "ECX", 28), saved=0x06),
        "avx2": Feature("AVX2", ("avx",), (7, "EBX", 5)),
        "fma": Feature("FMA3", ("avx",), (1, "ECX", 12)),
        "f16c": Feature("F16C", ("avx",), (1, "ECX", 29)),
        "avx512f": Feature("AVX512F", ("avx2", "fma", "f16c"), (7, "EBX", 16), saved=0xE6),
        "avx512cd": Feature("AVX512CD", ("avx512f",), (7, "EBX", 28)),
        "avx512vl": Feature("AVX512VL", ("avx512f",), (7, "EBX", 31)),
        "avx512bw": Feature("AVX512BW", ("avx512f",), (7, "EBX", 30)),
        "avx512dq": Feature("AVX512DQ", ("avx512f",), (7, "EBX", 17)),
        "avx512vbmi": Feature("AVX512VBMI", ("avx512bw",), (7, "ECX", 1)),
        "avx512vbmi2": Feature("AVX512VBMI2", ("avx512bw",), (7, "ECX", 6)),
        "avx512vnni": Feature("AVX512VNNI", ("avx512f",), (7, "ECX", 11)),
    },
    "aarch64": {
        "neon": Feature("ASIMD"),
        "fullfp16": Feature("ASIMDHP", hwcap=10, windows=67),
        "dotprod": Feature("ASIMDDP", hwcap=20, windows=43),
    },
    "riscv64": {"v": Feature("RVV", hwcap=21)},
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
    return tuple(name for name, each in FEATURES.get(architecture(), {}).items() if _reported().get(each.numpy))


def why_unsupported(needed_architecture: str, needed_features: tuple[str, ...]) -> str | None:
    """Why this machine cannot run such code. IREE does not check, and the process would die of SIGILL."""
    if needed_architecture != architecture():
        return f"it is built for the {needed_architecture} architecture, but this machine is {architecture()}"
    present = {*features(), *(name for name, key in _X86_64_V3_SCALAR.items() if _reported().get(key, True))}
    if missing := [feature for feature in needed_features if feature not in present]:
        return f"it needs the CPU features {', '.join(missing)}, which this machine lacks"
    return None
