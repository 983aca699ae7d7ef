"""eltc: just in time, and from artifacts."""

from __future__ import annotations

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import eltc
from benchmarks.runners.case import Call, Case, Unsupported, out_keyword
from benchmarks.workloads import SCALE, ZERO_POINT, Workload
from eltc.backends import targets
from eltc.runtime.cpu import processor


def _call(function: Callable[..., Any], case: Case, *constants: Any, **keywords: Any) -> Call:
    arrays = case.operands()
    out = tuple(arrays[: case.workload.in_place]) or case.out
    return Call(functools.partial(function, *arrays, *constants, **keywords, **out_keyword(out)))


def _jit_call(kernel: eltc.Kernel, case: Case) -> Call:
    return _call(kernel, case, *case.workload.constants, **case.workload.keywords)


def exact(case: Case) -> Iterator[Call]:
    yield _jit_call(case.workload.kernel, case)


def fast(case: Case) -> Iterator[Call]:
    yield _jit_call(case.workload.kernel.with_options(fast=True), case)


def per_tensor(case: Case) -> Iterator[Call]:
    """What a block format's encoding is compared with: the same array, quantized with one known scale."""
    if case.workload.name != "q8_0":
        raise Unsupported("it is only a yardstick for q8_0")
    yield _call(eltc.quantize, case, SCALE, ZERO_POINT)._replace(read=lambda _: case.expected)


def x86_64_v3(case: Case) -> Iterator[Call]:
    cpu = targets.resolve("x86-64-v3")[0].cpu
    assert cpu is not None
    if reason := processor.why_unsupported(cpu.architecture, cpu.features):
        raise Unsupported(reason)
    yield _jit_call(case.workload.kernel.with_options(target="x86-64-v3"), case)


@functools.lru_cache(maxsize=2)
def _artifact(workload: Workload, sizes: tuple[int | None, ...]) -> eltc.Module:
    module = eltc.compile(*(workload.export(size, f"at_{size}") for size in sizes))
    with tempfile.TemporaryDirectory() as folder:
        module.save(path := Path(folder, "workload.vmfb"))
        return eltc.load(path)


def dynamic_artifact(case: Case) -> Iterator[Call]:
    yield _call(_artifact(case.workload, (None,))["at_None"], case)


def fixed_artifact(case: Case) -> Iterator[Call]:
    yield _call(_artifact(case.workload, case.sizes)[f"at_{case.size}"], case)
