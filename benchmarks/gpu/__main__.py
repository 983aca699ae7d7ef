"""Checks and times eltc on a Vulkan device, in two steps.

`build` needs the compiler and no GPU. `check` and `bench` need its folder, this checkout, numpy, ml_dtypes,
click, rich and iree-base-runtime. `bench` also times PyTorch if that is installed and has a CUDA device.

`count` stands alone, and needs no GPU: it has Mesa's driver for AMD compile the shaders, and counts their instructions.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import eltc
from benchmarks import options
from benchmarks.gpu import bench, cells, check
from eltc.runtime import vulkan


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.gpu", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    steps, among = parser.add_subparsers(dest="step", required=True), options.names_among
    building = steps.add_parser("build", help="compile the artifacts")
    checking = steps.add_parser("check", help="compare every op on every type with NumPy")
    timing = steps.add_parser("bench", help="time the workloads on resident arrays")
    counting = steps.add_parser("count", help="count dispatches, bytes and AMD's instructions, without a GPU")
    navi21 = str(Path(__file__).with_name("navi21.toml"))
    counting.add_argument("-t", "--target", default=navi21, help="a Vulkan target; default: benchmarks/gpu/navi21.toml")
    counting.add_argument("--family", default="navi21", help="such as navi31 or vega10; default: navi21")
    counting.add_argument("-w", "--workloads", type=lambda text: text.split(","), help="default: all")
    for step in (building, checking, timing):
        step.add_argument("folder", type=Path, nargs="?", default=Path("build/gpu"), help="default: build/gpu")
    building.add_argument("-t", "--target", default="vulkan", help="a Vulkan target; default: vulkan")
    building.add_argument("--dtypes", type=among(cells.DTYPES, {"none": []}), default="all")
    building.add_argument("--ops", type=among(cells.OPS), default="all")
    building.add_argument("-w", "--workloads", type=among(bench.WORKLOADS, {"none": []}), default="all")
    building.add_argument("-s", "--size", type=options.count, default="64M", help="default: 64M elements")
    building.add_argument("-j", "--jobs", type=options.count, help="compiles at once; default: one per core")
    checking.add_argument("-s", "--size", type=options.count, default=100_003, help="default: 100003 elements")
    timing.add_argument("--rounds", type=options.count, default=5, help="the best counts; default: 5")
    for step in (checking, timing):
        step.add_argument("--device", default="vulkan", help='such as "vulkan:1"; default: the preferred one')
    return parser.parse_args()


def _run(given: argparse.Namespace) -> bool:
    if given.step == "count":
        from benchmarks.gpu import count

        return count.run(given.target, given.family, given.workloads)
    if given.step == "build":
        from benchmarks.gpu.build import build

        build(given.folder, given.target, given.dtypes, given.ops, given.workloads, given.size, given.jobs)
        return True
    if not (given.folder / cells.INDEX).exists():
        raise eltc.ArtifactError(f"{given.folder} has no {cells.INDEX}; run the build step first")
    device = vulkan.device_named(given.device)
    print(f"Device: {device.abilities.name} ({device.abilities.kind})")
    if device.abilities.kind == "software":
        print("This is a software driver that runs on the CPU. What follows says nothing about any GPU.")
    if given.step == "check":
        return check.run(given.folder, device, given.size)
    return bench.run(given.folder, device, given.rounds)


if __name__ == "__main__":
    try:
        sys.exit(0 if _run(_arguments()) else 1)
    except eltc.Error as error:
        sys.exit(f"error: {error}")
