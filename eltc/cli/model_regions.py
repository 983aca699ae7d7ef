"""`eltc inspect model.onnx`."""

from __future__ import annotations

import shlex
from collections import Counter
from pathlib import Path

import click

from eltc.cli.output import print_json
from eltc.cli.sources import needs_onnx


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def show_regions(path: Path, as_json: bool) -> None:
    with needs_onnx(path):
        from eltc.frontends.onnx.model import read
        from eltc.frontends.onnx.regions import regions
    found = regions(model := read(path))
    if as_json:
        return print_json([{"nodes": region.operators.total(), **region._asdict()} for region in found])
    fused = sum(region.operators.total() for region in found)
    lines = [f"{path}: eltc can fuse {fused} of {len(model.proto.graph.node)} nodes, in {len(found)} regions"]
    repeats = Counter(region.same_as for region in found)
    if repeats[None] < len(found):
        lines[0] += f" of {repeats[None]} kinds; --json lists every one"
    kinds = [(repeats[position], region) for position, region in enumerate(found) if region.same_as is None]
    for number, (others, region) in enumerate(kinds, 1):
        listed = ", ".join(name + f" x{count}" * (count > 1) for name, count in region.operators.most_common())
        flags = shlex.join([f"--inputs={','.join(region.inputs)}", f"--outputs={','.join(region.outputs)}"])
        lines += ["", f"{number}. {listed}" + f" (and {others} more like it)" * bool(others), f"   {flags}"]
        lines += [f"   This region cannot be exported: {region.obstacle}"] * bool(region.obstacle)
    click.echo("\n".join(map(_printable, lines)))
