"""Compiles and loads the benchmark's own small C helpers."""

from __future__ import annotations

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path

from benchmarks.runners.case import Unsupported


def load(source: str, openmp: bool = False) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "helper.so"))
        flags = ["-O3", "-march=native", *["-fopenmp"] * openmp, "-shared", "-fPIC", "-x", "c", "-", "-o", library]
        try:
            subprocess.run([os.environ.get("CC", "cc"), *flags], input=source.encode(), capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            raise Unsupported("it needs a C compiler" + " with OpenMP" * openmp) from None
        return ctypes.CDLL(library)
