"""Runs an export under qemu, and has llvm-mca price the instructions that it executed."""

from __future__ import annotations

import functools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import eltc
from benchmarks.runners.case import Unsupported
from eltc.api.c_export import library
from eltc.backends import targets

LLVM = 22  # the release whose models gave XNNPACK's figures
_DRIVER = """
#include <stdlib.h>
#include <unistd.h>
#include "traced.h"

static void *filled(size_t bytes) {
    char *array = aligned_alloc(64, bytes + 64 - bytes %% 64);
    for (size_t done = 0, got = 1; done < bytes && got; done += got) got = read(0, array + done, bytes - done);
    return array;
}

__attribute__((noipa)) void boundary(void) {}

int main(void) {
    const size_t bytes[] = {%(bytes)s}, count = sizeof bytes / sizeof *bytes;
    void *arrays[count], *scratch = aligned_alloc(64, 1 << 24);
    for (size_t i = 0; i < count; i++) arrays[i] = filled(bytes[i]);
    traced_target();
    boundary();
    int status = traced_kernel(%(arguments)s);
    boundary();
    return status || write(1, arrays[count - 1], bytes[count - 1]) < 0;
}
"""


class Trace(NamedTuple):
    result: np.ndarray
    instructions: list[str]  # as assembly, in the order in which they ran


def _tool(*names: str) -> str:
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    raise Unsupported(f"it needs {names[0]}: install Debian's llvm-{LLVM}, qemu-user and gcc-aarch64-linux-gnu")


@functools.cache
def _llvm(name: str) -> str:
    """Debian's has the release in its name, and conda-forge's does not."""
    path = _tool(f"llvm-{name}-{LLVM}", f"llvm-{name}")
    if f"version {LLVM}." not in _output(path, "--version"):
        raise Unsupported(f"it needs the llvm-{name} of LLVM {LLVM}, since each release has its own models")
    return path


def _output(*command: str | Path, text: str = "") -> str:
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stdout


def trace(
    export: eltc.Export,
    target: str,
    architecture: str,
    inputs: Sequence[np.ndarray],
    out: np.ndarray,
    sizes: Sequence[int],
) -> Trace:
    """One call from C, with its checks of the arguments. `out` has the one result's type and shape."""
    arrays = [*inputs, out]
    compiler, qemu, objdump = _tool(f"{architecture}-linux-gnu-gcc"), _tool(f"qemu-{architecture}"), _llvm("objdump")
    with tempfile.TemporaryDirectory() as name:
        folder, program, log = Path(name), Path(name, "program"), Path(name, "log")
        built = library.build("traced", [export], targets.resolve(target)[0])
        for file, content in library.files("traced", [export], [built]).items():
            (folder / file).write_bytes(content)
        arguments = [*(f"arrays[{i}]" for i in range(len(arrays))), *map(str, sizes)]
        arguments += ["scratch"] * ("\nint64_t traced_kernel_scratch_bytes" in (folder / "traced.h").read_text())
        driver = _DRIVER % {"bytes": ", ".join(str(x.nbytes) for x in arrays), "arguments": ", ".join(arguments)}
        (folder / "traced_main.c").write_text(driver)
        _output(compiler, "-O2", "-static", *folder.glob("traced*.[co]"), "-o", program)
        result = subprocess.run(
            [qemu, "-cpu", "max", "-d", "exec,nochain", "-D", log, program],
            input=b"".join(x.tobytes() for x in arrays),
            env={**os.environ, "QEMU_SINGLESTEP": "1", "QEMU_ONE_INSN_PER_TB": "1"},  # its name before and from 8.1
            capture_output=True,
            check=True,
        ).stdout
        addresses = _between_boundaries(log.read_text())
        limits = f"--start-address={min(addresses)}", f"--stop-address={max(addresses) + 16}"
        listing = _assembly(_output(objdump, "-d", "--no-show-raw-insn", *limits, program))
    return Trace(np.frombuffer(result, out.dtype).reshape(out.shape), [listing[a] for a in addresses])


def _between_boundaries(log: str) -> list[int]:
    call = max(log.split("] boundary\n")[1:-1], key=len)
    return [int(address, 16) for address in re.findall(r"\[\w+/(\w+)/", call)]


def _assembly(listing: str) -> dict[int, str]:
    """Each instruction by its address, without comments, and with one label for every address that it names."""
    lines = re.findall(r"^ *([0-9a-f]+): +\t(.*?)(?: +(?://|# ).*)?$", listing, re.MULTILINE)
    return {int(address, 16): re.sub(r"0x\w+ <.*>", "elsewhere", text) for address, text in lines}


def cycles(instructions: Sequence[str], architecture: str, core: str) -> int:
    """`core` is LLVM's name for it."""
    options = "--iterations=1", "--call-latency=1", "--all-views=false", "--summary-view"
    summary = _output(
        _llvm("mca"), f"--mtriple={architecture}", f"--mcpu={core}", *options, text="\n".join(instructions) + "\n"
    )
    return int(summary.partition("Total Cycles:")[2].split()[0])
