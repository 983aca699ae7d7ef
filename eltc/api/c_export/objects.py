"""Compiles a CPU module to an object file for a C library, and finds how much stack each dispatch needs."""

from __future__ import annotations

import re
from typing import NamedTuple

from eltc.backends.cpu.backend import CpuBackend
from eltc.backends.cpu.llvm import OBJECT_FILE, query_symbol
from eltc.base.errors import CompileError
from eltc.compiler import cache, iree, tools
from eltc.lowering.emit.render import fingerprint, render
from eltc.lowering.forms.mlir import MlirModule

_FRAMES, _ATTRIBUTES = "frames.txt", "attributes.csv"
# IREE has no option for landing pads. LLVM's own take an attribute such as theirs only from a file, by function.
_LANDING_PADS = (f"--forceattrs-csv-path={_ATTRIBUTES}", "--aarch64-mark-bti-property")


class ObjectFile(NamedTuple):
    code: bytes
    query: str  # its one symbol
    stack_bytes: list[int]  # for each executable, with all that it calls


def compile_object(module: MlirModule, backend: CpuBackend) -> ObjectFile:
    """Compiles a module to an object file, or reads that from the disk cache."""
    count = len(module.executables)
    query = query_symbol(backend.library, count)
    arguments = [*iree.flags(backend), f"--stack-usage-file={_FRAMES}"]
    if backend.cpu.architecture == "aarch64" and backend.cpu.system_or_this_one in ("linux", "android"):
        arguments += _LANDING_PADS
    key = fingerprint(tools.version(), OBJECT_FILE, arguments, module)
    if (built := cache.read(key)) is None:
        text = render(module)
        functions = [query, *re.findall(r"func\.func (?:private )?@(\w+)", text)]
        with tools.workspace(backend.name) as workspace:
            folder = workspace.folder
            (folder / _ATTRIBUTES).write_text("".join(f"{name},branch-target-enforcement=true\n" for name in functions))
            workspace.start(iree.executable(), ["-", *arguments, "-o", "unused.vmfb"], lambda: text)
            workspace.finish()
            built = (folder / _FRAMES).read_bytes() + b"\0" + (folder / OBJECT_FILE).read_bytes()
        cache.write(key, built)
    frames, _, code = built.partition(b"\0")
    return ObjectFile(code, query, _stack_bytes(frames.decode(), count))


def _stack_bytes(frames: str, count: int) -> list[int]:
    """Adds up LLVM's frame sizes. No function is recursive, and any may call those of IREE's C library."""
    own, shared = [0] * count, 0
    for name, size, kind in re.findall(r"(\w+)\t(\d+)\t(\w+)", frames):
        if kind != "static":
            raise CompileError(f"the stack that {name} needs has no known bound")
        if number := re.match(r"(?:dispatch|outlined)(\d+)", name):
            own[int(number[1])] += int(size)
        else:
            shared += int(size)
    return [size + shared for size in own]
