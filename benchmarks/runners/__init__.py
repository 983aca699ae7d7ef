"""Who is timed. A runner's `prepare` gives its ways to do a case, and the fastest right one counts."""

from __future__ import annotations

import importlib
from collections.abc import Iterator

from benchmarks.jobs.workloads import JOBS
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
JOB_PEERS = ("numpy", "numba", "torch", "torch.compile", "jax", "onnxruntime", "opencv")  # in benchmarks.jobs
ALL = (*_OWN, *_PEERS)
READY_AT_ONCE = ("numpy", "numexpr", "torch", "opencv")  # their first call compiles nothing, and sets nothing up
EXACT = ("eltc", "eltc-v3", "eltc-dynamic", "eltc-fixed", "eltc-c")


def prepare(runner: str, case: Case) -> Iterator[Call]:
    module, function = (_OWN | _PEERS)[runner].split(".")
    package = "benchmarks.jobs" if case.workload.name in JOBS and runner in PEERS else __name__
    try:
        yield from getattr(importlib.import_module(f"{package}.{module}"), function)(case)
    except ModuleNotFoundError as error:
        if runner not in PEERS:
            raise
        raise Unsupported(f"{error.name} is not installed") from None
