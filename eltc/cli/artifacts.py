"""`eltc inspect`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from eltc.cli.model_regions import show_regions
from eltc.cli.output import json_option, print_json
from eltc.runtime import artifact
from eltc.runtime.artifact import Artifact
from eltc.runtime.devices import why_unsupported

_FUNCTION_KEYS = ("name", "parameters", "arguments", "results", "fast")


def _summary(path: Path, build: Artifact) -> dict[str, Any]:
    manifest, reason = build.manifest.to_json(), why_unsupported(build.manifest.requires)
    return {
        "file": str(path),
        "bytes": len(build.data),
        **{key: manifest[key] for key in ("format", "eltc", "iree", "checksum", "requires")},
        "target": manifest["target"]["name"],
        "runs_here": reason is None,
        "obstacle": reason,
        "functions": [{key: entry[key] for key in _FUNCTION_KEYS} for entry in manifest["functions"]],
    }


def _text(path: Path, build: Artifact) -> str:
    summary = _summary(path, build)
    needs = summary["requires"]
    fields = {
        "file": f"{summary['file']} ({summary['bytes']:,} bytes)",
        "target": summary["target"],
        "requires": ", ".join([needs["architecture"], *needs["features"]]),
        "runs here": "yes" if summary["runs_here"] else f"no: {summary['obstacle']}",
        "built with": f"eltc {summary['eltc']}, IREE {summary['iree']}, format {summary['format']}",
        "checksum": summary["checksum"],
        "functions": len(summary["functions"]),
    }
    functions = [f"  {entry}{' (fast)' if entry.source.fast else ''}" for entry in build.manifest.functions]
    return "\n".join([*(f"{name:<12}{value}" for name, value in fields.items()), *functions])


@click.command(short_help="Describe an artifact, or list an ONNX model's regions.")
@click.argument("path", type=click.Path(path_type=Path))
@json_option
def inspect(path: Path, as_json: bool) -> None:
    """Show an artifact's functions, target and versions, or the parts of a model that eltc can fuse.

    PATH is a .vmfb file, a folder of them, or an .onnx file.
    """
    if path.suffix.lower() == ".onnx" and not path.is_dir():
        return show_regions(path, as_json)
    files = artifact.files_at(path)
    builds = [artifact.read(file) for file in files]
    if as_json:
        summaries = [*map(_summary, files, builds)]
        print_json(summaries if path.is_dir() else summaries[0])
    else:
        click.echo("\n\n".join(map(_text, files, builds)))
