"""The step that needs the compiler: an artifact for each type and each workload, and an index of them."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import eltc
from benchmarks.gpu import cells
from benchmarks.workloads import WORKLOADS
from eltc.backends import targets
from eltc.cli import building


def _build_type(folder: Path, target: str, dtype: str, ops: Sequence[str]) -> dict[str, Any]:
    exports = [export for op in ops for export in cells.exports(op, dtype)]
    refused = building.unsupported(exports, targets.resolve(target)[0])
    if accepted := [export for export in exports if export.name not in refused]:
        eltc.compile(*accepted, target=target).save(folder / f"ops_{dtype}.vmfb")
    print(f"{dtype}: {len(accepted)} cells built, {len(refused)} refused by the target", flush=True)
    return {"built": len(accepted), "refused": refused}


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
    (folder / cells.INDEX).unlink(missing_ok=True)
    with ThreadPoolExecutor(jobs or os.cpu_count()) as pool:
        list(pool.map(lambda name: _build_workload(folder, target, name, size), workloads))
        types = dict(zip(dtypes, pool.map(lambda dtype: _build_type(folder, target, dtype, ops), dtypes)))
    index = {"target": target, "ops": ops, "types": types, "workloads": workloads, "size": size}
    (folder / cells.INDEX).write_text(json.dumps(index, indent=1) + "\n")
