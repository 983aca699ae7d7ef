"""Compiles and loads the benchmark's own small C helpers."""

from __future__ import annotations

import ctypes
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.runners.case import Unsupported


def load(source: str, openmp: bool = False, more_flags: Sequence[str] = ()) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "helper.so"))
        flags = ["-O3", "-march=native", *["-fopenmp"] * openmp, "-shared", "-fPIC", *more_flags]
        command = [os.environ.get("CC", "cc"), *flags, "-x", "c", "-", "-o", library]
        try:
            subprocess.run(command, input=source.encode(), capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            raise Unsupported("it needs a C compiler" + " with OpenMP" * openmp) from None
        return ctypes.CDLL(library)
