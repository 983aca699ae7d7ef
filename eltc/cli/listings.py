"""`eltc ops`, `eltc targets` and `eltc cache`."""

from __future__ import annotations

from typing import Any

import click

from eltc.base.errors import DeviceError, TargetError
from eltc.cli import op_table
from eltc.cli.output import json_option, print_json, print_table
from eltc.runtime import vulkan
from eltc.runtime.cpu import processor
from eltc.runtime.cpu.device import describe_executor
from eltc.runtime.vulkan import discovery
from eltc.runtime.vulkan.query import FLOAT_CONTROLS


@click.command()
@json_option
def ops(as_json: bool) -> None:
    """List the ops, with their types and accuracy."""
    records = [op_table.record(op) for op in op_table.public_ops().values()]
    if as_json:
        print_json(records)
        return
    print_table(
        ["op", "family", "types", "accuracy"],
        [(r["name"], r["family"], op_table.grouped(r["dtypes"]), op_table.accuracy(r["ulp"])) for r in records],
    )


def _target(name: str) -> dict[str, Any]:
    from eltc.backends.targets import resolve

    try:
        target, _ = resolve(name)
    except TargetError as error:  # `cpu`, on an architecture that eltc does not build for
        return {"name": name, "description": "", "features": [], "runs_here": False, "obstacle": str(error)}
    backend = target.backend
    device = backend.device(None)
    try:
        device.check_exists()
        reason = device.why_unsupported(backend.for_device(device).requirements([]))
    except DeviceError as error:
        reason = str(error).partition(";")[0]  # the advice follows the table
    return {
        "name": name,
        "description": target.description,
        "features": backend.features,
        "runs_here": reason is None,
        "obstacle": reason,
    }


@click.command()
@json_option
def targets(as_json: bool) -> None:
    """List the targets and this machine's Vulkan devices."""
    from eltc.backends.targets import names

    records = [_target(name) for name in names()]
    devices = [
        {
            "device": f"vulkan:{i}",
            **abilities._asdict(),
            "usable": discovery.entry_of(i) is not None,
            "preferred": i == vulkan.preferred(),
        }
        for i, abilities in enumerate(vulkan.available())
    ]
    if as_json:
        print_json({"targets": records, "devices": devices, "executor": describe_executor()})
        return
    print_table(
        ["target", "runs here", "description"],
        [(r["name"], "yes" if r["runs_here"] else "no", r["description"]) for r in records],
    )
    click.echo(f"\nCPU: {', '.join([processor.architecture(), *processor.features()])}")
    click.echo(f"  executor: {describe_executor()}")
    for device in devices:
        preferred = ", preferred" if device["preferred"] else ""
        unusable = "" if device["usable"] else ", which IREE cannot drive"
        types = [name for name in device["features"] if name not in FLOAT_CONTROLS]
        controls = [name for name in device["features"] if name in FLOAT_CONTROLS]
        click.echo(
            f"{device['device']}: {device['name']}, {device['kind']}{preferred}\n"
            f"  Vulkan {'.'.join(map(str, device['version']))}{unusable}\n"
            f"  types: {', '.join(['int32', 'float32', *types])}\n"
            f"  float controls: {', '.join(controls) or 'none'}\n"
            f"  limits: workgroups of {device['max_workgroup_size']}, {device['max_bindings']:,} bindings, "
            f"buffers of {_mebibytes(device['max_buffer_range'])}"
        )
    if not devices:
        click.echo(f"There is no Vulkan device; {vulkan.HOW_TO_GET_ONE}.")


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"


@click.command()
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
@json_option
def cache(action: str, as_json: bool) -> None:
    """Show or clear the disk cache of compiled code."""
    from eltc.compiler import cache as disk

    if action == "clear":
        disk.shrink(0)
    sizes = [size for _, size in disk.entries()]
    if as_json:
        print_json(
            {
                "folder": str(disk.folder()),
                "entries": len(sizes),
                "bytes": sum(sizes),
                "max_bytes": disk.MAX_BYTES,
            }
        )
    else:
        click.echo(
            f"folder   {disk.folder()}\nentries  {len(sizes)}\n"
            f"size     {_mebibytes(sum(sizes))} of {_mebibytes(disk.MAX_BYTES)}"
        )
