"""Who is timed: eltc, and a file for each peer.

A runner gives its ways to do a workload or a job (`prepare`) or a program (`program`). The fastest right one counts.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from typing import Any

from benchmarks.programs.workloads import Function
from benchmarks.runners.case import Call, Case, Unsupported

_OWN = {
    "eltc": "own.exact",
    "eltc-fast": "own.fast",
    "eltc-v3": "own.x86_64_v3",
    "eltc-dynamic": "own.dynamic_artifact",
    "eltc-fixed": "own.fixed_artifact",
    "eltc-per-tensor": "own.per_tensor",
    "eltc-c": "c_library.prepare",
    "floor": "floor.prepare",
}
_PEERS = {
    "numpy": "numpy_peer.prepare",
    "numexpr": "numexpr_peer.prepare",
    "numba": "numba_peer.prepare",
    "torch": "torch_peer.eager",
    "torch.compile": "torch_peer.compiled",
    "jax": "jax_peer.prepare",
    "onnxruntime": "onnxruntime_peer.prepare",
    "opencv": "opencv_peer.prepare",
    "xnnpack": "xnnpack_peer.prepare",
    "simd": "simd_peer.prepare",
}
PEERS = tuple(_PEERS)
JOB_PEERS = ("numpy", "numba", "torch", "torch.compile", "jax", "onnxruntime", "opencv")
PROGRAM_PEERS = ("opencv", "numba", "jax")
ALL = (*_OWN, *_PEERS)
READY_AT_ONCE = ("numpy", "numexpr", "torch", "opencv")  # their first call compiles nothing, and sets nothing up
EXACT = ("eltc", "eltc-v3", "eltc-dynamic", "eltc-fixed", "eltc-c")


def _ways(runner: str, function: str | None, *arguments: object) -> Iterator[Any]:
    """What a function in the runner's file yields. A peer that is not installed is `Unsupported`."""
    module, usual = (_OWN | _PEERS)[runner].split(".")
    try:
        yield from getattr(importlib.import_module(f"{__name__}.{module}"), function or usual)(*arguments)
    except ModuleNotFoundError as error:
        if runner not in PEERS:
            raise
        raise Unsupported(f"{error.name} is not installed") from None


def prepare(runner: str, case: Case) -> Iterator[Call]:
    return _ways(runner, None, case)


def program(peer: str, name: str, threads: int) -> Iterator[Function]:
    return _ways(peer, "program", name, threads)
