"""Runs iree-compile. Every flag that it gets is chosen here."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import subprocess
from pathlib import Path

from eltc import cache
from eltc.errors import CompileError
from eltc.lowering.emit_dispatch import Context
from eltc.lowering.render import fingerprint, render
from eltc.targets import Cpu, Target

_X86_LEVELS = {
    "x86-64-v4": {"avx512f", "avx512cd", "avx512vl", "avx512bw", "avx512dq"},
    "x86-64-v3": {"avx2", "fma", "f16c"},
    "x86-64-v2": {"sse4.2"},
    "x86-64": set(),
}


def _cpu_flags(cpu: Cpu) -> list[str]:
    features, model, abi = list(cpu.features), "generic", []
    if cpu.architecture == "x86_64":
        model = next(level for level, needs in _X86_LEVELS.items() if needs <= set(features))
    elif cpu.architecture == "riscv64":
        features, model, abi = [*"mafdc", *features], "generic-rv64", ["--iree-llvmcpu-target-abi=lp64d"]
    return [
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        f"--iree-llvmcpu-target-triple={cpu.architecture}-unknown-unknown-eabi-elf",
        f"--iree-llvmcpu-target-cpu={model}",
        f"--iree-llvmcpu-target-cpu-features={','.join(f'+{feature}' for feature in features)}",
        *abi,
        "--iree-llvmcpu-debug-symbols=false",
        # IREE assumes 64-byte alignment, and segfaults on most NumPy arrays. Only the subprocess takes this flag.
        "--iree-stream-resource-min-offset-alignment=1",
    ]


def flags(target: Target) -> list[str]:
    """A Vulkan target is stated in the module."""
    common = ["--iree-input-type=none", "--iree-input-demote-f64-to-f32=false"]
    return common if target.cpu is None else [*common, *_cpu_flags(target.cpu)]


@functools.cache
def _package() -> Path:
    # Importing the package would load all of MLIR into this process.
    spec = importlib.util.find_spec("iree.compiler")
    if spec is None or not spec.submodule_search_locations:
        raise CompileError("compiling needs IREE's compiler: pip install 'iree-base-compiler==3.14.*'")
    return Path(spec.submodule_search_locations[0])


def executable() -> Path:
    return _package() / "_mlir_libs" / ("iree-compile.exe" if os.name == "nt" else "iree-compile")


@functools.cache
def version() -> str:
    return (_package() / "version.py").read_text().split('\nVERSION = "')[1].split('"')[0]


def compile_module(module: Context, target: Target) -> bytes:
    """The bytecode for a module's template data, from the disk cache if it is there."""
    arguments = flags(target)
    key = hashlib.sha256("\n".join([version(), *arguments, fingerprint(module)]).encode()).hexdigest()
    if (bytecode := cache.read(key)) is None:
        bytecode = _run(module, arguments, target)
        cache.write(key, bytecode)
    return bytecode


def _run(module: Context, arguments: list[str], target: Target) -> bytes:
    import tempfile  # only here: a call that the disk cache serves never pays for it

    try:
        # The linker's files go to a folder that is removed even if the compiler is interrupted.
        with tempfile.TemporaryDirectory(prefix="eltc-", ignore_cleanup_errors=True) as scratch:
            command, environment = [str(executable()), "-", *arguments], {**os.environ, "TMPDIR": scratch}
            with subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=environment,
            ) as process:
                try:
                    bytecode, messages = process.communicate(render(module).encode())  # while the compiler starts
                except BaseException:
                    process.kill()
                    process.wait()
                    raise
    except OSError as error:
        raise CompileError(f"cannot run iree-compile: {error}") from None
    if process.returncode != 0:
        raise CompileError(
            f"iree-compile failed for target {target.name} with status {process.returncode}; "
            f".mlir() gives its input\n{_first_error(messages.decode(errors='replace'))}"
        )
    return bytecode


def _first_error(messages: str) -> str:
    """IREE follows an error with pages of its own IR."""
    lines = messages.partition("see current operation")[0].splitlines()
    return "\n".join(line[:300] for line in lines[:12])
