"""A CPU target in LLVM's terms."""

from __future__ import annotations

from typing import NamedTuple

from eltc.backends.cpu.target import Cpu

_X86_LEVELS = {
    "x86-64-v4": {"avx512f", "avx512cd", "avx512vl", "avx512bw", "avx512dq"},
    "x86-64-v3": {"avx2", "fma", "f16c"},
    "x86-64-v2": {"sse4.2"},
    "x86-64": set(),
}
# A level includes these too, but `load` cannot check for them on every NumPy, and vector code gains nothing by them.
_UNCHECKED = ("bmi", "bmi2", "lzcnt", "movbe", "popcnt")
# IREE's name for each architecture, and LLVM's data layout.
_ARCHITECTURES = {
    "x86_64": ("x86_64", "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-i128:128-f80:128-n8:16:32:64-S128"),
    "aarch64": ("arm_64", "e-m:e-p270:32:32-p271:32:32-p272:64:64-i8:8:32-i16:16:32-i64:64-i128:128-n32:64-S128-Fn32"),
    "riscv64": ("riscv_64", "e-m:e-p:64:64-i64:64-i128:128-n32:64-S128"),
}
_SYSTEMS = {
    "linux": "unknown-linux-gnu",
    "android": "linux-android24",
    "macos": "apple-macos11",
    "windows": "pc-windows-msvc",
}
OBJECT_FILE = "library.o"  # as the template has it


class LlvmTarget(NamedTuple):
    format: str
    data_layout: str
    triple: str
    model: str
    features: str
    abi: str
    vector_bytes: int
    library: str  # the start of an object file's symbols; empty for code inside a .vmfb


def llvm_target(cpu: Cpu, library: str) -> LlvmTarget:
    features, model, abi = list(cpu.features), "generic", ""
    if cpu.architecture == "x86_64":
        model = next(level for level, needs in _X86_LEVELS.items() if needs <= set(features))
    elif cpu.architecture == "riscv64":
        features, model, abi = [*"mafdc", *features], "generic-rv64", "lp64d"
    switches = [f"+{feature}" for feature in features]
    if cpu.architecture == "x86_64":
        switches += [f"-{feature}" for feature in _UNCHECKED]
    if "avx512vnni" in features:
        switches.append("+fast-dpwssd")  # or LLVM splits that instruction in two, which was better on the first CPUs
    if cpu.architecture == "aarch64":
        switches.append("+reserve-x18")  # which Android, Apple's systems and Windows keep for themselves
    triple = f"{cpu.architecture}-{_SYSTEMS[cpu.system_or_this_one] if library else 'unknown-unknown-eabi-elf'}"
    name, data_layout = _ARCHITECTURES[cpu.architecture]
    return LlvmTarget(name, data_layout, triple, model, ",".join(switches), abi, cpu.vector_bytes, library)


def query_symbol(library: str, executables: int) -> str:
    """The one symbol of an object file. IREE names it after the module where it has linked several executables."""
    return f"{library}_{'linked' if executables > 1 else 0}_library_query"
