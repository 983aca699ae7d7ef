"""`eltc run`."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np

from eltc.api.loading import load
from eltc.base import signature
from eltc.cli import npy
from eltc.cli.output import refuse_overwriting, writing
from eltc.runtime.artifact import files_at


def _number(text: str) -> int | float | None:
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return None


def _argument(text: str, parameter: str, expected: signature.Signature) -> Any:
    number = _number(text)
    if number is not None and not expected.shape:
        return float(text) if str(expected) == "float" else number
    if not Path(text).exists() and (number is not None or expected.weak):
        accepted = "a number" if expected.weak else "a .npy file"
        raise click.ClickException(f"{parameter} is {expected}: got {text!r}; accepted: {accepted}")
    return npy.read(Path(text), expected.dtype)


# Unknown options are let through, since a negative number looks like one.
@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("artifact", type=click.Path(path_type=Path))
@click.argument("arguments", nargs=-1)
@click.option("--function", "name", metavar="NAME", help="The function to call, where there are several.")
@click.option("-t", "--target", help="The build to take from a folder, or a device such as vulkan:1.")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="A .npy file for each result. Without it, the results are printed.",
)
def run(
    artifact: Path, arguments: Sequence[str], name: str | None, target: str | None, outputs: Sequence[Path]
) -> None:
    """Call a built function on .npy files and numbers.

    ARTIFACT is a .vmfb file, or a folder of builds, of which the best for this machine runs.
    """
    for text in (str(artifact), *arguments):
        if text.startswith("-") and _number(text) is None and not Path(text).exists():
            raise click.NoSuchOption(text)
    module = load(artifact, target=target)
    refuse_overwriting(files_at(artifact), outputs)
    if name is None and len(module) > 1:
        raise click.ClickException(
            f"{artifact} has several functions; pass --function with one of: {', '.join(module)}"
        )
    function = module[next(iter(module)) if name is None else name]
    entry = function._entry
    if len(arguments) != len(entry.source.arguments):
        raise click.ClickException(f"{entry} takes {len(entry.source.arguments)} arguments; got {len(arguments)}")
    if outputs and len(outputs) != len(entry.results):
        raise click.ClickException(
            f"{entry} needs one -o for each result: it has {len(entry.results)}, and got {len(outputs)}"
        )
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise click.ClickException("two -o name the same file; give each result its own")
    returned = function(*map(_argument, arguments, entry.source.parameters, entry.source.arguments))
    results = [np.asarray(result) for result in (returned if entry.returns_tuple else [returned])]
    if not outputs:
        click.echo("\n".join(map(repr, results)))
    with contextlib.ExitStack() as files:  # no file is replaced until all are written
        for path, result in zip(outputs, results):
            npy.write(files.enter_context(writing(path)), result)
