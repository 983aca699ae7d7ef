"""Runs iree-compile."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from eltc.base.errors import CompileError
from eltc.base.process import no_fork
from eltc.compiler import cache, debug
from eltc.lowering.backend import Backend
from eltc.lowering.emit.render import fingerprint, render
from eltc.lowering.forms.mlir import MlirModule

_BYTECODE = "module.vmfb"


def flags(backend: Backend) -> list[str]:
    # IREE always verifies its input. Verifying after each of its own passes too takes a fifth of the time.
    verify = [] if debug.is_on() else ["--verify=false"]
    return ["--iree-input-type=none", "--iree-input-demote-f64-to-f32=false", *verify, *backend.compiler_flags()]


@functools.cache
def _package() -> Path:
    # Importing the package would load all of MLIR into this process.
    spec = importlib.util.find_spec("iree.compiler")
    if spec is None or not spec.submodule_search_locations:
        raise CompileError("compiling needs IREE's compiler: pip install 'iree-base-compiler==3.14.*'")
    return Path(spec.submodule_search_locations[0]).absolute()


def executable() -> Path:
    return _package() / "_mlir_libs" / ("iree-compile.exe" if os.name == "nt" else "iree-compile")


@functools.cache
def version() -> str:
    return (_package() / "version.py").read_text().split('\nVERSION = "')[1].split('"')[0]


def compile_module(module: MlirModule, backend: Backend, product: str = _BYTECODE) -> bytes:
    """The bytecode for a module's template data, or another file that it makes, from the disk cache if it is there."""
    arguments = flags(backend)
    if len(module.executables) <= 1:  # there is nothing to share out, and the threads cost time
        arguments.append("--mlir-disable-threading")
    key = hashlib.sha256("\n".join([version(), product, *arguments, fingerprint(module)]).encode()).hexdigest()
    if (bytecode := cache.read(key)) is None:
        bytecode = _run(module, arguments, backend, product)
        cache.write(key, bytecode)
    return bytecode


def _run(module: MlirModule, arguments: list[str], backend: Backend, product: str) -> bytes:
    try:
        with _scratch_folder() as scratch:
            output, log = scratch / product, scratch / "messages"
            status = _compile_in(scratch, module, [*arguments, "-o", _BYTECODE], log)
            if status == 0:
                return output.read_bytes()
            messages = log.read_text(errors="replace")
    except OSError as error:
        raise CompileError(f"cannot run iree-compile: {error}") from None
    raise CompileError(
        f"iree-compile failed for target {backend.name} with status {status}; "
        f".mlir() gives its input\n{_first_error(messages)}"
    )


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    """Not a TemporaryDirectory, which a forked child would remove when it exits."""
    import shutil  # only here: a call that the disk cache serves never pays for these
    import tempfile

    folder = tempfile.mkdtemp(prefix="eltc-")
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _environment() -> dict[str, str]:
    """IREE runs its linker through a shell, unquoted. So no path of the user's may be part of that command."""
    if os.name == "nt":
        return dict(os.environ)
    linker = os.environ.get("IREE_LLVM_EMBEDDED_LINKER_PATH") or str(executable().with_name("iree-lld"))
    return {**os.environ, "TMPDIR": ".", "IREE_LLVM_EMBEDDED_LINKER_PATH": '"$ELTC_LINKER"', "ELTC_LINKER": linker}


def _compile_in(folder: Path, module: MlirModule, arguments: list[str], log: Path) -> int:
    """The compiler's exit status."""
    command = [str(executable()), "-", *arguments]
    with contextlib.ExitStack() as cleanup:
        # A child that is forked while a pipe is open would hold it open, and the other end would wait for that child.
        with no_fork, log.open("wb") as messages:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=messages, stderr=messages, cwd=folder, env=_environment()
            )
            cleanup.callback(process.wait)
            cleanup.callback(process.kill)
            assert process.stdin is not None
            with contextlib.suppress(BrokenPipeError), process.stdin:  # its status then tells why
                process.stdin.write(render(module).encode())  # while the compiler starts
        return process.wait()


def _first_error(messages: str) -> str:
    """IREE follows an error with pages of its own IR."""
    lines = messages.partition("see current operation")[0].splitlines()
    return "\n".join(line[:300] for line in lines[:12])
