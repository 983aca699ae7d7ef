"""The step that needs the compiler: an artifact for each type and each workload, and an index of them."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import eltc
from benchmarks.gpu import matrix
from benchmarks.workloads import WORKLOADS
from eltc.api.building import lowered
from eltc.backends import targets

_RESULTS_PER_FUNCTION = 10  # a dispatch costs more to compile than an op


def _export(cells: Sequence[str], dtype: str, name: str) -> eltc.Export:
    return matrix.kernel(cells).export(*[f"{dtype}[n]"] * matrix.OPERANDS, name=name)


def _build_type(folder: Path, target: str, dtype: str, ops: Sequence[str]) -> dict[str, Any]:
    accepted, refused = [], {}
    for name, cell in matrix.cells().items():
        if cell.op.name in ops:
            try:
                lowered([_export([name], dtype, "trial")], targets.resolve(target)[0])
                accepted.append(name)
            except eltc.DTypeError:
                pass
            except eltc.TargetError as error:
                refused[name] = str(error)
    functions = {
        f"from_{start}": accepted[start : start + _RESULTS_PER_FUNCTION]
        for start in range(0, len(accepted), _RESULTS_PER_FUNCTION)
    }
    if functions:
        exports = [_export(cells, dtype, name) for name, cells in functions.items()]
        eltc.compile(*exports, target=target).save(folder / f"ops_{dtype}.vmfb")
    print(f"{dtype}: {len(accepted)} cells built, {len(refused)} refused by the target", flush=True)
    return {"functions": functions, "refused": refused}


def _build_workload(folder: Path, target: str, name: str, size: int) -> None:
    exports = WORKLOADS[name].export(None, "dynamic"), WORKLOADS[name].export(size, "fixed")
    eltc.compile(*exports, target=target).save(folder / f"{name}.vmfb")
    print(f"{name}: built", flush=True)


def build(
    folder: Path,
    target: str,
    dtypes: Sequence[str],
    ops: Sequence[str],
    workloads: Sequence[str],
    size: int,
    jobs: int | None,
) -> None:
    if targets.resolve(target)[0].vulkan is None:
        raise eltc.TargetError(f"{target} is not a Vulkan target")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / matrix.INDEX).unlink(missing_ok=True)
    with ThreadPoolExecutor(jobs or os.cpu_count()) as pool:
        list(pool.map(lambda name: _build_workload(folder, target, name, size), workloads))
        types = dict(zip(dtypes, pool.map(lambda dtype: _build_type(folder, target, dtype, ops), dtypes)))
    index = {"target": target, "types": types, "workloads": workloads, "size": size}
    (folder / matrix.INDEX).write_text(json.dumps(index, indent=1) + "\n")
