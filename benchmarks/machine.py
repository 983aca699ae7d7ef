"""The hardware and the versions that a run's figures belong to."""

from __future__ import annotations

import contextlib
import platform
import re
from importlib import metadata
from pathlib import Path

import eltc

_PACKAGES = (
    "iree-base-runtime",
    "numpy",
    "numexpr",
    "numba",
    "torch",
    "jax",
    "onnxruntime",
    "opencv-python-headless",
    "opencv-python",
    "ai-edge-litert",
)


def _processor() -> str:
    with contextlib.suppress(OSError):
        if match := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return match[1]
    return platform.processor() or platform.machine()


def describe() -> dict[str, str]:
    description = {"processor": _processor(), "python": platform.python_version(), "eltc": eltc.__version__}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            description[package] = metadata.version(package)
    return description
