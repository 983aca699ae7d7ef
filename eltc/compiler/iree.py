"""Runs iree-compile."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import os
import subprocess
from pathlib import Path

from eltc.base.errors import CompileError
from eltc.compiler import cache
from eltc.lowering.backend import Backend
from eltc.lowering.emit.render import fingerprint, render
from eltc.lowering.forms.mlir import MlirModule


def flags(backend: Backend) -> list[str]:
    return ["--iree-input-type=none", "--iree-input-demote-f64-to-f32=false", *backend.compiler_flags()]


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


def compile_module(module: MlirModule, backend: Backend) -> bytes:
    """The bytecode for a module's template data, from the disk cache if it is there."""
    arguments = flags(backend)
    key = hashlib.sha256("\n".join([version(), *arguments, fingerprint(module)]).encode()).hexdigest()
    if (bytecode := cache.read(key)) is None:
        bytecode = _run(module, arguments, backend)
        cache.write(key, bytecode)
    return bytecode


def _run(module: MlirModule, arguments: list[str], backend: Backend) -> bytes:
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
            f"iree-compile failed for target {backend.name} with status {process.returncode}; "
            f".mlir() gives its input\n{_first_error(messages.decode(errors='replace'))}"
        )
    return bytecode


def _first_error(messages: str) -> str:
    """IREE follows an error with pages of its own IR."""
    lines = messages.partition("see current operation")[0].splitlines()
    return "\n".join(line[:300] for line in lines[:12])
