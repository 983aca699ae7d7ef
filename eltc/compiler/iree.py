"""Compiles a module with IREE, through the disk cache."""

from __future__ import annotations

from pathlib import Path

from eltc.compiler import cache, debug, libraries, tools
from eltc.lowering.backend import Backend
from eltc.lowering.emit.render import fingerprint, render
from eltc.lowering.forms.mlir import MlirModule

_BYTECODE = "module.vmfb"


def flags(backend: Backend) -> list[str]:
    # IREE always verifies its input. Verifying after each of its own passes too takes a fifth of the time.
    verify = [] if debug.is_on() else ["--verify=false"]
    return ["--iree-input-type=none", "--iree-input-demote-f64-to-f32=false", *verify, *backend.compiler_flags()]


def version() -> str:
    return tools.version()


def executable() -> Path:
    return tools.path("iree-compile")


def compile_module(module: MlirModule, backend: Backend) -> bytes:
    """The bytecode for a module's template data, from the disk cache if it is there.

    A CPU module without host functions needs no virtual machine, and gives the archive of `libraries.build`.
    """
    arguments = flags(backend)
    key = fingerprint(version(), arguments, libraries.RECIPE, module)
    if (built := cache.read(key)) is None:
        built = _run(module, arguments, backend) if module.functions else libraries.build(module, backend)
        cache.write(key, built)
    return built


def _run(module: MlirModule, arguments: list[str], backend: Backend) -> bytes:
    if len(module.executables) <= 1:  # there is nothing to share out, and the threads cost time
        arguments = [*arguments, "--mlir-disable-threading"]
    with tools.workspace(backend.name) as workspace:
        workspace.start(executable(), ["-", *arguments, "-o", _BYTECODE], lambda: render(module))
        workspace.finish()
        return (workspace.folder / _BYTECODE).read_bytes()
