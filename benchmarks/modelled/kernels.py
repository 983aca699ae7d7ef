"""The modelled kernels and cores, and XNNPACK's cycles on them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

import eltc
from benchmarks.jobs import EPSILON, JOBS
from benchmarks.workloads import WORKLOADS, Operand, Workload

ELEMENTS = 64  # that a figure is for


class Core(NamedTuple):
    model: str  # LLVM's name
    architecture: str
    target: str


_ARM = "aarch64", "aarch64-dotprod"
CORES = {
    "Cortex-A55": Core("cortex-a55", *_ARM),
    "Neoverse N1": Core("neoverse-n1", *_ARM),
    "Neoverse V2": Core("neoverse-v2", *_ARM),
    "Zen 3": Core("znver3", "x86_64", "x86-64-v3"),
}


@eltc.jit
def rms_norm(x: Any, weight: Any) -> Any:
    return x * (1 / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON)) * weight


# Each with XNNPACK's cycles at commit 75db3c0, for each of `CORES`.
_STATED = [
    (WORKLOADS["quantize"], (104, 52, 22, 11)),
    (WORKLOADS["dequantize"], (70, 56, 22, 16)),
    (WORKLOADS["quantized_add"], (186, 90, 37, 37)),
    (WORKLOADS["quantized_multiply"], (224, 76, 33, 42)),
    (WORKLOADS["quantized_sigmoid"], (50, 44, 22, 32)),
    (WORKLOADS["add"], (144, 56, 32, 12)),
    (replace(WORKLOADS["swish"], name="sigmoid", kernel=eltc.sigmoid), (548, 276, 154, 65)),
    (WORKLOADS["swish"], (692, 332, 186, 77)),
    # XNNPACK's own is a rational function, which is off by up to 9e-7.
    (replace(WORKLOADS["gelu"], name="fast_gelu", kernel=eltc.gelu.with_options(fast=True)), (712, 280, 152, 77)),
    (Workload("float16_multiply", eltc.multiply, (Operand("float16"),) * 2), (72, 28, 16, 40)),
    (replace(JOBS["rms_norm"], kernel=rms_norm, operands=JOBS["rms_norm"].operands[1:]), (453, 188, 103, 39)),
    (JOBS["softmax"], (583, 263, 140, 63)),
]
KERNELS = {workload.name: workload for workload, _ in _STATED}
XNNPACK = {workload.name: dict(zip(CORES, figures)) for workload, figures in _STATED}
