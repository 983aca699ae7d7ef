"""Runs every op on every type on the device, and compares it with NumPy as `eltc sweep` does."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np

import eltc
from benchmarks.gpu import cells, samples
from eltc.cli.comparison import Expectation
from eltc.runtime import artifact
from eltc.runtime.device import Device


def _problem(module: eltc.Module, export: eltc.Export, device: Device, size: int) -> str | None:
    arguments = samples.arguments(export, size)
    try:
        results = module[export.name](*arguments)
    except eltc.DeviceError as error:
        return str(error)
    with np.errstate(all="ignore"):
        expected = Expectation(export._graph, arguments, fast=False, device=device)
        return expected.mismatch([np.asarray(x) for x in (results if isinstance(results, tuple) else [results])])


def run(folder: Path, device: Device, size: int) -> bool:
    """Whether cells ran, and all of them were right."""
    index = json.loads((folder / cells.INDEX).read_text())
    right = wrong = not_run = 0
    for dtype, outcome in index["types"].items():
        for cell, reason in outcome["refused"].items():
            print(f"{dtype} {cell}: refused by the target: {reason}")
        not_run += len(outcome["refused"])
        if not outcome["built"]:
            continue
        path = folder / f"ops_{dtype}.vmfb"
        if reason := device.why_unsupported(artifact.read(path).manifest.requires):
            print(f"{dtype}: not run: {reason}")
            not_run += outcome["built"]
            continue
        module = eltc.load(path, target=device.name)
        exports = [export for op in index["ops"] for export in cells.exports(op, dtype) if export.name in module]
        problems = {export.name: problem for export in exports if (problem := _problem(module, export, device, size))}
        for cell, problem in problems.items():
            print(f"WRONG {dtype} {cell}: {problem}")
        print(f"{dtype}: {len(exports) - len(problems)} of {len(exports)} cells right", flush=True)
        right, wrong = right + len(exports) - len(problems), wrong + len(problems)
    print(f"{right} cells right, {wrong} wrong, {not_run} not run")
    return right > 0 and not wrong
