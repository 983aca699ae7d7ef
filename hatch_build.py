"""Builds the C launcher: for a wheel, for an editable install, or in the checkout with `python hatch_build.py`.

An install succeeds without it. The reason is then kept in a file in its place, which eltc shows to the user.
ELTC_BUILD_LAUNCHER=0 leaves it out, for a wheel that installs on any platform.
"""

from __future__ import annotations

import argparse
import os
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = "eltc/runtime/launcher"
SOURCES = Path(__file__).parent / PACKAGE
EXTENSION, REASON = "_native.abi3.so", "not_built.txt"
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Wconversion", "-Wstrict-prototypes", "-Werror"]


def build(folder: Path, flags: Sequence[str] = ()) -> Path:
    """Leaves either the extension in `folder`, or the file that says why there is none. Returns that one."""
    for name in (EXTENSION, REASON):
        (folder / name).unlink(missing_ok=True)
    if (reason := _compile(folder / EXTENSION, flags)) is None:
        return folder / EXTENSION
    (folder / REASON).write_text(reason, encoding="utf-8")
    return folder / REASON


def _compile(output: Path, flags: Sequence[str]) -> str | None:
    """Returns why it failed: one line, and then what the compiler printed."""
    if os.environ.get("ELTC_BUILD_LAUNCHER") == "0":
        return "ELTC_BUILD_LAUNCHER was 0"
    if sys.platform != "linux":
        return "it needs Linux"
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        return "its tables and its allocator need the GIL, and this Python is free-threaded"
    compiler = shlex.split(os.environ.get("CC") or "cc")
    command = [
        *compiler,
        *("-std=gnu11", "-D_GNU_SOURCE", "-O2", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden", "-fno-plt"),
        *("-isystem", sysconfig.get_path("include"), "-isystem", np.get_include()),
        *shlex.split(os.environ.get("CFLAGS", "")),
        *flags,
        *sorted(map(str, SOURCES.glob("*.c"))),
        *("-lm", "-o", str(output)),
    ]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    except OSError as error:
        return f"there was no C compiler ({compiler[0]}: {error.strerror})"
    if done.returncode == 0:
        return None
    first_error = next((line for line in done.stderr.splitlines() if "error" in line), f"status {done.returncode}")
    return f"{compiler[0]} failed ({first_error.strip()})\n{done.stderr}"


class LauncherHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        built = build(SOURCES if version == "editable" else Path(self._scratch.name))
        if built.name == REASON:
            self.app.display_warning(f"eltc's launcher was not built, so calls will be slower: {built.read_text()}")
        if version == "editable":
            return
        build_data["force_include"][str(built)] = f"{PACKAGE}/{built.name}"
        if built.name == EXTENSION:
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data.update(pure_python=False, tag=f"cp311-abi3-{platform}")

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()


def main() -> None:
    parser = argparse.ArgumentParser(description="Builds the C launcher, with warnings as errors.")
    parser.add_argument("--into", type=Path, default=SOURCES, help="the folder to build into")
    parser.add_argument("--sanitize", help="the compiler's sanitizers, such as address,undefined or thread")
    options = parser.parse_args()
    sanitizers = [f"-fsanitize={options.sanitize}", "-fno-sanitize-recover=all", "-g"] if options.sanitize else []
    if (built := build(options.into, [*WARNINGS, *sanitizers])).name == REASON:
        sys.exit(built.read_text())


if __name__ == "__main__":
    main()
