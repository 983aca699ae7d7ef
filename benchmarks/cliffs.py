"""Awkward shapes beside their friendly neighbours: inner axes of 1 to 17, and odd lengths."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import eltc
from benchmarks import measure
from benchmarks.records import Measurement, Settings
from benchmarks.workloads import WORKLOADS, Workload, floats

_SIZE = 1 << 20
_INNER_AXES = range(1, 18)
_LENGTH_OFFSETS = (0, -1, 1, 33)
_FLAT = ("add", "quantize", "quantized_add")
_RUNNERS = ("eltc", "eltc-v3")


@eltc.jit
def to_planes(x: Any) -> Any:
    return eltc.relayout(x * 2, "PC", "CP")


def _with_inner_axis(family: str, inner: int) -> Workload:
    kernel, formula, others = {
        "bias": (eltc.add, "add", [floats(inner)]),
        "row_offset": (eltc.add, "add", [floats("n", 1)]),
        "to_planes": (to_planes, "to_planes", []),
    }[family]
    operands = (floats("n", inner), *others)
    return Workload(f"{family}/{inner}", kernel, operands, lambda size: {"n": max(size // inner, 2)}, formula=formula)


def _with_length(family: str, offset: int) -> Workload:
    return dataclasses.replace(
        WORKLOADS[family],
        name=f"{family}/{offset:+}",
        dimensions=lambda size: {"n": max(size // 64, 1) * 64 + offset},
        formula=family,
    )


def friendly_neighbour(name: str) -> str:
    """For an inner axis, the next of 4, 8 and 16; for a length, the multiple of 64."""
    family, variant = name.split("/")
    if family in _FLAT:
        return f"{family}/+0"
    return f"{family}/{next((n for n in (4, 8) if int(variant) <= n), 16)}"


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    families = [[_with_inner_axis(f, n) for n in _INNER_AXES] for f in ("bias", "row_offset", "to_planes")]
    families += [[_with_length(family, offset) for offset in _LENGTH_OFFSETS] for family in _FLAT]
    names = [name for name in settings.runners if name in _RUNNERS]
    one_result = dataclasses.replace(settings, results=settings.results[:1])
    for family in families:
        for size in settings.sizes or [_SIZE]:
            cases = [case for workload in family for case in measure.cases(workload, [size], threads, one_result)]
            yield from measure.together("cliffs", cases, names, settings.rounds)
