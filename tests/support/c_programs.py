"""Calls the functions of a C library from a generated program, on this machine or under qemu."""

import os
import shutil
import subprocess
import tempfile

import numpy as np
import pytest

from eltc.base import signature
from support.cpus import emulator

STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"]
# Each machine's compiler, and its emulator with options.
MACHINES = {
    "here": ("cc", []),
    "nehalem": ("cc", ["qemu-x86_64", "-cpu", "Nehalem"]),
    "core2": ("cc", ["qemu-x86_64", "-cpu", "core2duo"]),
    **{
        name: ("aarch64-linux-gnu-gcc", ["qemu-aarch64", "-cpu", cpu, "-L", "/usr/aarch64-linux-gnu"])
        for name, cpu in {"a53": "cortex-a53", "n1": "neoverse-n1", "arm": "max"}.items()
    },
    "windows": ("x86_64-w64-mingw32-gcc", ["wine"]),
}
_HELPERS = """
#include <stdio.h>
#include <stdlib.h>
static void *load(const char *path, size_t bytes) {
    void *data = malloc(bytes + 1);
    FILE *file = fopen(path, "rb");
    if (fread(data, 1, bytes, file) != bytes) exit(100);
    return data;
}
static void store(const char *path, const void *data, size_t bytes) {
    FILE *file = fopen(path, "wb");
    fwrite(data, 1, bytes, file);
    fclose(file);
}
static void backwards(void *context, void (*task)(void *, int64_t, int64_t), void *work, int64_t count) {
    (void)context;
    while (count--) task(work, count, count + 1);
}
"""


def tool(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed: see .ci/run")
    return name


def run_program(source, folder, machine="here", flags=()):
    """Links `source` with every library in the folder, and gives what it prints."""
    compiler, runner = MACHINES[machine]
    (folder / "main.c").write_text(source)
    files = [file for suffix in ("c", "o", "obj", "so") for file in folder.glob(f"*.{suffix}")]
    program = folder / ("app.exe" if machine == "windows" else "app")
    subprocess.run([tool(compiler), "-std=c99", *STRICT, *files, *flags, "-o", program], check=True)
    if machine == "windows":
        return _run_under_wine(program)
    command = [emulator(runner[0]), *runner[1:]] if runner else []
    return subprocess.check_output([*command, program], cwd=folder, text=True)


def _run_under_wine(program):
    output = program.with_suffix(".txt")  # Wine's services would hold a pipe open
    with tempfile.TemporaryDirectory() as prefix, output.open("w") as file:
        own = os.environ | {"WINEPREFIX": prefix, "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
        try:
            subprocess.run([tool("wine"), program], cwd=program.parent, env=own, stdout=file, check=True, timeout=300)
        finally:
            subprocess.run([tool("wineserver"), "--kill"], env=own)
    return output.read_text()


def call_all(module, library, inputs, folder, machine, *, parallel=False):
    """The build that ran, and the results of each function, whose arguments are in `inputs`."""
    header, lines, wanted = (folder / f"{library}.h").read_text(), [], {}
    for name, arguments in inputs.items():
        entry, dimensions, symbol, given = module[name]._entry, signature.Dimensions(), f"{library}_{name}", []
        for i, (x, expected) in enumerate(zip(arguments, entry.source.arguments)):
            dimensions.match(expected, np.shape(x), name)
            if not expected.weak:
                np.ascontiguousarray(x).tofile(folder / f"{name}.{i}")
            given.append(repr(x) if expected.weak else f'load("{name}.{i}", {x.nbytes})')
        wanted[name] = [np.empty(dimensions.resolve(each.shape), each.dtype) for each in entry.launch.results]
        sizes = [*map(str, dimensions.values.values())]
        given += [*(f"r{key}" for key in range(len(wanted[name]))), *sizes]
        takes_scratch = f"\nint64_t {symbol}_scratch_bytes" in header
        given += [f"malloc((size_t){symbol}_scratch_bytes({', '.join(sizes)}))"] * takes_scratch
        call = (
            f"{symbol}_parallel({', '.join(given)}, backwards, NULL)" if parallel else f"{symbol}({', '.join(given)})"
        )
        lines += ["{", *(f"void *r{key} = malloc({x.nbytes} + 1);" for key, x in enumerate(wanted[name]))]
        lines += [f"if ({call}) return 1;"]
        lines += [*(f'store("{name}.r{key}", r{key}, {x.nbytes});' for key, x in enumerate(wanted[name])), "}"]
    body = "\n".join([*lines, "(void)backwards;", f"fputs({library}_target(), stdout);", "return 0;"])
    build = run_program(f'#include "{library}.h"\n{_HELPERS}\nint main(void) {{\n{body}\n}}\n', folder, machine)
    return build, {
        name: tuple(np.fromfile(folder / f"{name}.r{key}", x.dtype).reshape(x.shape) for key, x in enumerate(results))
        for name, results in wanted.items()
    }
