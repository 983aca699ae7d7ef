"""Builds the object files, and writes the text around them from the launch descriptors."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from eltc.api import building
from eltc.api.c_export.interface import Compiled, Interface, interface, scratch_offsets, takes_scratch
from eltc.api.c_export.objects import compile_object
from eltc.api.c_export.text import comment, element_type, formula, identifier, identifiers, refuse_clashes, word
from eltc.api.exports import Export, from_source
from eltc.backends.cpu.backend import CpuBackend
from eltc.backends.cpu.target import Cpu
from eltc.backends.targets import Target, from_data, resolve
from eltc.base import dtypes
from eltc.base.errors import ArgumentError, TargetError
from eltc.base.files import replacing
from eltc.compiler.pipeline import Lowered
from eltc.lowering.emit.render import render_text
from eltc.runtime import launcher
from eltc.runtime.cpu import processor
from eltc.runtime.descriptor import OPAQUE_ONE, Buffer
from eltc.runtime.manifest import Manifest
from eltc.version import __version__

_TEXTS = ("h", "c", "cmake")
_LAUNCH_ABI = Path(launcher.__file__).with_name("launch_abi.h")
# Those of the C standard, and those that they or the C file include.
_SYSTEM_HEADERS = """
alloca assert complex cpuid ctype endian errno features fenv float intrin inttypes iso646 limits locale malloc math
pthread sched setjmp signal stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string strings
tgmath threads time uchar unistd wchar wctype windows xmmintrin
"""


class Build(NamedTuple):
    """The library's code for one target."""

    target: str
    cpu: Cpu
    file: str
    query: str
    functions: Sequence[Compiled]
    code: bytes


class Call(NamedTuple):
    executable: int
    bindings: Sequence[str]
    sizes: Sequence[str]
    workgroups: str


def library_name(name: str) -> str:
    library = identifier(name, "kernels").rstrip("_")
    if library.lower() in _SYSTEM_HEADERS.split():
        raise ArgumentError(f"a library named {library} would hide the system's {library}.h; give it another name")
    return library


def check_targets(targets: Sequence[Target]) -> None:
    if gpus := [target.name for target in targets if target.cpu is None]:
        raise TargetError(f"a C library has only CPU code, but {gpus[0]} is a Vulkan target; build a .vmfb for that")
    kinds = {f"{each.cpu.architecture} {each.cpu.system_or_this_one}": each.name for each in targets if each.cpu}
    if len(kinds) > 1:
        listed = ", ".join(f"{name} is for {kind}" for kind, name in kinds.items())
        raise TargetError(f"a C library is for one architecture and system, but {listed}; build one for each")
    refuse_clashes((word(target.name), f"the target {target.name}") for target in targets)


def build(name: str, exports: Sequence[Export], target: Target) -> Build:
    library, backend = library_name(name), target.backend
    assert isinstance(backend, CpuBackend)
    prefix = f"eltc_{len(library)}{library}_{word(target.name)}"  # the length keeps two libraries' symbols apart
    backend = dataclasses.replace(backend, library=prefix)
    lowered = _lowered(exports, target, backend)
    if not lowered.executables:
        raise ArgumentError(f"{library}: every result is empty, so there is nothing to build")
    code, query, stack_bytes = compile_object(lowered.module(), backend)
    file = f"{library}.{word(target.name)}.{'obj' if backend.cpu.system_or_this_one == 'windows' else 'o'}"
    functions = [Compiled(f.launch, f.nests.conditions, f.nests.constants, stack_bytes) for f in lowered.functions]
    return Build(word(target.name).replace("_", "-"), backend.cpu, file, query, functions, code)


def _lowered(exports: Sequence[Export], target: Target, backend: CpuBackend) -> Lowered:
    """A function does without scratch wherever it can. Or its prototype would change whenever the cost model does."""
    fastest = building.lowered(exports, target, backend)
    if not (needy := [x for x, function in zip(exports, fastest.functions) if takes_scratch(function.launch)]):
        return fastest
    tried = building.lowered(needy, target, backend, sparing={export.name for export in needy})
    sparing = {export.name for export, function in zip(needy, tried.functions) if not takes_scratch(function.launch)}
    return building.lowered(exports, target, backend, sparing) if sparing else fastest


def files(name: str, exports: Sequence[Export], builds: Sequence[Build]) -> dict[str, bytes]:
    """Each file's name and content."""
    library, builds = library_name(name), sorted(builds, key=lambda build: -len(build.cpu.features))
    interfaces = [interface(library, x, [build.functions[i] for build in builds]) for i, x in enumerate(exports)]
    constants: dict[tuple[str, tuple[int, ...]], int] = {}
    calls = [[_calls(build.functions[i], each, constants) for build in builds] for i, each in enumerate(interfaces)]
    data = {
        **{"library": library, "version": comment(__version__), "builds": builds},
        "macro": library.upper() if len(library) > 1 else f"ELTC_{library.upper()}",  # unistd.h has F_OK and X_OK
        **{"calls": calls, "constants": list(constants), "launch_abi": _LAUNCH_ABI.read_text("ascii")},
        "features": processor.FEATURES[builds[0].cpu.architecture],
        **{"architecture": builds[0].cpu.architecture, "system": builds[0].cpu.system_or_this_one},
    }

    def render(kind: str, functions: Sequence[Interface]) -> str:
        return render_text(f"c/library.{kind}.j2", functions=functions, **data)

    symbols = [(each, "a name that the library itself uses") for each in identifiers(render("h", []) + render("c", []))]
    for export, function in zip(exports, interfaces):
        suffixes = ["", "_parallel", *["_scratch_bytes"] * bool(function.scratch or function.ignores_scratch)]
        symbols += [(function.symbol + suffix, f"the export {export.name!r}") for suffix in suffixes]
    refuse_clashes(symbols)
    texts = {f"{library}.{kind}": render(kind, interfaces) for kind in _TEXTS}
    return {name: text.encode() for name, text in texts.items()} | {build.file: build.code for build in builds}


def check_replaceable(paths: Iterable[Path]) -> None:
    """A source beside kernels.py may well be called kernels.c."""
    for path in paths:
        if path.suffix[1:] in _TEXTS and path.is_file() and b"built by eltc" not in path.read_bytes()[:4096].lower():
            raise ArgumentError(f"{path} exists, and eltc did not write it; move it, or choose another folder")


def save(manifest: Manifest, folder: Path, name: str, specs: Sequence[str | os.PathLike[str]]) -> None:
    targets = list(dict.fromkeys(resolve(spec)[0] for spec in specs)) or [
        from_data(manifest.target, "the module's target")
    ]
    check_targets(targets)
    exports = [from_source(entry.source) for entry in manifest.functions]
    contents = files(name, exports, [build(name, exports, target) for target in targets])
    check_replaceable(folder / file for file in contents)
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as written:  # no file is replaced until all are written
        for file, content in contents.items():
            written.enter_context(replacing(folder / file)).write(content)


def _calls(function: Compiled, outside: Interface, constants: dict[tuple[str, tuple[int, ...]], int]) -> list[Call]:
    """Adds to `constants` the type and the bits of each that is new."""
    offsets, first_result = scratch_offsets(function.launch), len(outside.parameters) - len(function.launch.results)
    sizes = {**outside.sizes, OPAQUE_ONE: "1"}

    def pointer(buffer: Buffer) -> str:
        if buffer.role == "constant":
            bits = function.constants[buffer.key].view(dtypes.unsigned_like(buffer.dtype))
            return f"constant{constants.setdefault((element_type(bits.dtype), tuple(bits.tolist())), len(constants))}"
        if buffer.role == "scratch":
            return f"bytes + ({formula(offsets[buffer.key], sizes)})"
        if buffer.role == "result":
            return f"a{first_result + buffer.key}"
        return f"a{buffer.key}" if "*" in outside.parameters[buffer.key].declaration else f"&a{buffer.key}"

    return [
        Call(
            call.executable,
            [*map(pointer, call.bindings)],
            [formula(size, sizes) for size in call.constants],
            formula(call.workload[0], sizes),
        )
        for call in function.launch.dispatches or ()
    ]
