"""Compiles a CPU module's dispatches straight to ELF libraries, which is all that the launcher needs.

Most of iree-compile's time on a small kernel goes to the host's bytecode, to setting up passes that find nothing to do,
and to IREE's C library. iree-opt runs only the passes named here, and writes an object file without that library.
"""

from __future__ import annotations

import contextlib
import io
import os
import zipfile
from collections.abc import Iterator, Sequence

from eltc.compiler import debug, tools
from eltc.lowering.backend import Backend
from eltc.lowering.emit.render import render_text
from eltc.lowering.forms.mlir import GenericCode, MlirModule

# For code that is on vectors and buffers already. The flags let LLVM fuse what it fuses in a .vmfb.
_VECTOR_PASSES = (
    "builtin.module(func.func(convert-scf-to-cf), iree-convert-to-llvm, reconcile-unrealized-casts, "
    "iree-llvmcpu-synchronize-symbol-visibility, llvm.func(iree-codegen-add-fast-math-flags), strip-debuginfo)"
)
# For a linalg.generic, which states its schedule, so that none has to be chosen.
_GENERIC_PASSES = (
    "iree-codegen-create-dispatch-config, builtin.module(func.func(iree-codegen-bufferize-dispatch-tensor-load-store), "
    "iree-codegen-llvmcpu-lowering-pipeline, strip-debuginfo), iree-codegen-propagate-dispatch-config"
)
_PIPELINE = (
    "builtin.module(hal.executable(hal.executable.variant(%s), iree-hal-serialize-target-executables{target=llvm-cpu}))"
)
_OBJECT, _LIBRARY = "library.o", "library.so"
_LINK = ("-flavor", "gnu", "-shared", "--no-undefined", "--gc-sections", "--hash-style=sysv", "--threads=1", "-s")
RECIPE = (_VECTOR_PASSES, _GENERIC_PASSES, _PIPELINE, _LINK)  # for the keys of the disk cache

# Code whose `repr` is this long takes about four times as long to compile as a compiler and a linker take to start.
_WORTH_A_PROCESS = 120_000


def build(module: MlirModule, backend: Backend) -> bytes:
    """A ZIP archive of libraries, as a .vmfb has them. Each is a batch of executables; they compile side by side."""
    batches = list(_batches(module, max(backend.library_compilers(), 1)))
    with contextlib.ExitStack() as stack:
        workspaces = [stack.enter_context(tools.workspace(backend.name)) for _ in batches]
        for workspace, batch in zip(workspaces, batches):
            _start_compiler(workspace, module, batch, backend)
        for workspace in workspaces:
            workspace.finish()
            workspace.start(tools.path("iree-lld"), [*_LINK, _OBJECT, "-o", _LIBRARY])
        with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
            for position, workspace in enumerate(workspaces):
                workspace.finish()
                archive.writestr(zipfile.ZipInfo(f"{position}.so"), (workspace.folder / _LIBRARY).read_bytes())
    return data.getvalue()


def _batches(module: MlirModule, most: int) -> Iterator[list[int]]:
    """Shares executables out among as many compilers as are worth starting. Those of a batch need the same passes."""
    for is_generic in (False, True):
        sizes = {
            number: len(repr(code)) if most > 1 else 1
            for number, code in enumerate(module.executables)
            if isinstance(code, GenericCode) == is_generic
        }
        count = min(len(sizes), most, max(sum(sizes.values()) // _WORTH_A_PROCESS, 1))
        batches: list[list[int]] = [[] for _ in range(count)]
        for number in sorted(sizes, key=sizes.__getitem__, reverse=True):
            min(batches, key=lambda batch: sum(map(sizes.__getitem__, batch))).append(number)
        yield from batches


def _start_compiler(workspace: tools.Workspace, module: MlirModule, batch: Sequence[int], backend: Backend) -> None:
    is_generic = isinstance(module.executables[batch[0]], GenericCode)
    pipeline = _PIPELINE % (_GENERIC_PASSES if is_generic else _VECTOR_PASSES)
    options = [f"--verify-each={debug.is_on():d}", "--mlir-disable-threading", *backend.compiler_flags()]
    data = {"module": module, "numbers": batch, "object_file": _OBJECT, "whole_pipeline": is_generic}
    workspace.start(
        tools.path("iree-opt"),
        ["-", f"--pass-pipeline={pipeline}", *options, "-o", os.devnull],
        lambda: render_text("cpu/library.mlir.j2", **data),
    )
