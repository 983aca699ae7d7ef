"""`eltc sweep`."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from eltc.api.exports import Export
from eltc.api.module import Module
from eltc.base.errors import CompileError, DeviceError, TargetError
from eltc.cli import building, samples
from eltc.cli.comparison import Expectation
from eltc.cli.output import json_option, print_json, print_table
from eltc.cli.parallel import for_each_target
from eltc.cli.sources import Source, with_source
from eltc.runtime import vulkan
from eltc.runtime.artifact import Artifact
from eltc.runtime.device import Device
from eltc.runtime.devices import why_unsupported
from eltc.runtime.vulkan.gpu import VulkanDevice

if TYPE_CHECKING:
    from eltc.backends.targets import Target


@dataclasses.dataclass
class _Report:
    """What happened on one target. The last four fields hold names of functions."""

    target: str
    status: str = "built"  # or ok, mismatch, unsupported, failed
    reason: str | None = None
    exact: list[str] = dataclasses.field(default_factory=list)
    within_tolerance: list[str] = dataclasses.field(default_factory=list)
    mismatches: dict[str, str] = dataclasses.field(default_factory=dict)
    unsupported: dict[str, str] = dataclasses.field(default_factory=dict)

    def summary(self) -> str:
        counts = {
            "exact": self.exact,
            "within tolerance": self.within_tolerance,
            "wrong": self.mismatches,
            "unsupported": self.unsupported,
        }
        parts = [f"{len(names)} {what}" for what, names in counts.items() if names]
        return ", ".join([*parts, self.reason] if self.reason else parts)


def _build(exports: Sequence[Export], target: Target) -> tuple[_Report, Artifact | None]:
    """Builds as much of `exports` as the target supports."""
    from eltc.api.building import build

    report = _Report(target.name)
    try:
        try:
            return report, build(exports, target)
        except TargetError:
            report.unsupported = building.unsupported(exports, target)
        if kept := [export for export in exports if export.name not in report.unsupported]:
            return report, build(kept, target)
        report.status = "unsupported"
    except CompileError as error:
        report.status, report.reason = "failed", str(error)
    return report, None


def _for_this_gpu(report: _Report, exports: Sequence[Export], target: Target, index: int | None) -> Artifact | None:
    """Builds again what a device can run, where it lacks something that the target's own build needs."""
    from msgspec.structs import replace

    narrowed = replace(target, vulkan=target.vulkan and target.vulkan.on(VulkanDevice(index).abilities))
    own, artifact = _build(exports, narrowed)
    report.status, report.unsupported = own.status, own.unsupported
    report.reason = own.reason or f"built again for this device: {report.reason}"
    return artifact


def _check(
    report: _Report,
    module: Module,
    arguments: Callable[[str], list[Any]],
    expectation: Callable[[str], Expectation],
) -> None:
    for name, function in module.items():
        returned = function(*arguments(name))
        results = [np.asarray(x) for x in (returned if isinstance(returned, tuple) else [returned])]
        expected = expectation(name)
        if problem := expected.mismatch(results):
            report.mismatches[name] = problem
        else:
            (report.exact if expected.exact else report.within_tolerance).append(name)
    report.status = "mismatch" if report.mismatches else "ok"


def _lengths(given: Sequence[str], exports: Sequence[Export]) -> Mapping[str, int]:
    known = sorted({name for export in exports for name in samples.dimension_names(export)})
    lengths = {}
    for text in given:
        name, _, length = text.partition("=")
        if name not in known or not length.isdecimal() or len(length) > 9:
            raise click.ClickException(
                f"--dim is {text!r}; accepted: NAME=LENGTH, where the names are: {', '.join(known) or 'none'}"
            )
        lengths[name] = int(length)
    return lengths


def _print(reports: Sequence[_Report]) -> None:
    print_table(["target", "status", "functions"], [(r.target, r.status, r.summary()) for r in reports])
    for report in reports:
        for name, problem in report.mismatches.items():
            click.echo(f"{report.target}, {name}: {problem}")
        if reason := next(iter(report.unsupported.values()), None):
            click.echo(f"{report.target} lacks {', '.join(report.unsupported)}: {reason}")
    if any(report.within_tolerance for report in reports):
        click.echo("Tolerance: the ULP bound of each inexact op (`eltc ops`), carried through the function.")


@click.command(short_help="Check the builds for every target against NumPy.")
@with_source
@click.option("-t", "--target", "specs", multiple=True, help="A target to try. Repeatable.  [default: all]")
@click.option("--dim", "dims", multiple=True, metavar="NAME=LENGTH", help="The length of a named dimension.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of the random arguments.")
@click.option(
    "-o", "--output", type=click.Path(file_okay=False, path_type=Path), help="A folder to keep the builds in."
)
@building.jobs_option
@json_option
def sweep(
    source: Source,
    specs: Sequence[str],
    dims: Sequence[str],
    seed: int,
    output: Path | None,
    jobs: int | None,
    as_json: bool,
) -> None:
    """Build for every target, run where possible, and compare with NumPy.

    FILE is a Python file with exports at its top level, or an ONNX model. The exit status is 1 if a result
    is wrong or a build fails.
    """
    from eltc.backends.targets import names

    targets, lengths = building.resolved(specs or names()), _lengths(dims, source.exports)
    exports = {export.name: export for export in source.exports}
    arguments = {name: samples.arguments(export, lengths, seed) for name, export in exports.items()}

    @functools.cache
    def expectation(name: str, device: Device) -> Expectation:
        return Expectation(exports[name]._graph, arguments[name], fast=exports[name]._fast, device=device)

    builds = for_each_target(functools.partial(_build, source.exports), list(targets), jobs)
    for (target, device), (report, artifact) in zip(targets.items(), builds):
        if artifact is None:
            continue
        if output is not None:
            building.save({output / building.file_name(source, target): artifact.data})
        report.reason = why_unsupported(artifact.manifest.requires, device)
        if report.reason and not (target.vulkan and vulkan.available()):
            report.reason = f"not run: {report.reason}"
            continue
        try:
            if report.reason and (artifact := _for_this_gpu(report, source.exports, target, device)) is None:
                continue
            expected = functools.partial(expectation, device=target.backend.device(device))
            _check(report, Module(artifact, device), arguments.__getitem__, expected)
        except DeviceError as error:
            report.status, report.reason = "failed", str(error)
    reports = [report for report, _ in builds]
    if as_json:
        print_json([dataclasses.asdict(report) for report in reports])
    else:
        _print(reports)
    if failed := [report.target for report in reports if report.status in ("mismatch", "failed")]:
        raise click.ClickException(f"the sweep failed on {', '.join(failed)}")
    if all(report.status == "unsupported" for report in reports):
        raise click.ClickException("no target supports these functions")
