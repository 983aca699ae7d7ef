"""`eltc build` and `eltc emit`."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from eltc.api.exports import Export
from eltc.base.errors import TargetError
from eltc.cli.output import note, refuse_overwriting, writing
from eltc.cli.parallel import for_each_target
from eltc.cli.sources import Source, with_source
from eltc.runtime.artifact import SUFFIX

if TYPE_CHECKING:
    from eltc.backends.targets import Target

T = TypeVar("T")
_TARGET_HELP = "A name that `eltc targets` lists, or a TOML file."
_DEFAULT_HELP = " [default: ELTC_TARGET, or cpu]"
jobs_option = click.option(
    "-j",
    "--jobs",
    type=click.IntRange(min=1),
    help="How many targets to build at once.  [default: one per core]",
)


def resolved(specs: Sequence[str]) -> dict[Target, int | None]:
    """Each target once, with the device that its name picks."""
    from eltc.backends import targets

    found = dict(map(targets.resolve, specs or [os.environ.get("ELTC_TARGET") or "cpu"]))
    names = [target.name for target in found]
    if twice := [name for name in names if names.count(name) > 1]:
        raise click.ClickException(f"two different targets are named {twice[0]}; rename a target file")
    return found


def unsupported(exports: Sequence[Export], target: Target) -> dict[str, str]:
    """The exports that need what `target` lacks, each with the reason."""
    from eltc.api.building import lowered

    reasons = {}
    for export in exports:
        try:
            lowered([export], target)
        except TargetError as error:
            reasons[export.name] = str(error)
    return reasons


def _on_supported(source: Source, targets: Sequence[Target], action: Callable[[Sequence[Export]], T]) -> T:
    """`--ops all` means those that all targets have, since a folder holds builds of one module."""
    try:
        return action(source.exports)
    except TargetError:
        if not source.every_op:
            raise
        lacking = {target.name: unsupported(source.exports, target) for target in targets}
        kept = [x for x in source.exports if not any(x.name in names for names in lacking.values())]
        if not kept:
            raise
    for target, names in lacking.items():
        if names:
            note(f"Left out of every build, since {target} cannot compute them: {', '.join(names)}")
    return action(kept)


def file_name(source: Source, target: Target) -> str:
    stem = re.sub(r"^\.|[/\\]", "_", source.name)  # `load` passes over hidden files
    return f"{stem}.{target.name}.vmfb"


def save(contents: Mapping[Path, bytes]) -> None:
    with contextlib.ExitStack() as files:  # no file is replaced until all are written
        for path, content in contents.items():
            files.enter_context(writing(path)).write(content)


def _c_library(source: Source, targets: Sequence[Target], folder: Path, jobs: int | None) -> dict[Path, bytes]:
    from eltc.api.c_export import library

    def files(exports: Sequence[Export]) -> dict[str, bytes]:
        builds = for_each_target(lambda target: library.build(source.name, exports, target), targets, jobs)
        return library.files(source.name, exports, builds)

    if not folder.is_dir() and (folder.exists() or folder.suffix.lower() in (SUFFIX, ".c", ".h", ".o")):
        raise click.ClickException(f"-o is {folder}, but a C library is several files; name a folder")
    library.check_targets(targets)
    contents = {folder / name: content for name, content in _on_supported(source, targets, files).items()}
    library.check_replaceable(contents)
    return contents


def _artifacts(source: Source, targets: Sequence[Target], output: Path, jobs: int | None) -> dict[Path, bytes]:
    from eltc.api import building

    if output.suffix.lower() == SUFFIX and not output.is_dir():
        if len(targets) > 1:
            raise click.ClickException(f"-o is the file {output}, but several targets need a folder")
        paths = [output]
    elif output.exists() and not output.is_dir():
        raise click.ClickException(f"-o is {output}, which is not a folder")
    else:
        paths = [output / file_name(source, target) for target in targets]
    artifacts = _on_supported(
        source, targets, lambda exports: for_each_target(lambda t: building.build(exports, t), targets, jobs)
    )
    return {path: artifact.data for path, artifact in zip(paths, artifacts)}


@click.command(short_help="Compile kernels to .vmfb files, or to a C library.")
@with_source
@click.option("-t", "--target", "specs", multiple=True, help=f"{_TARGET_HELP} Repeatable. {_DEFAULT_HELP}")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default=".",
    help="The folder to write to or, for one target, a .vmfb file.  [default: .]",
)
@click.option(
    "--emit",
    "form",
    type=click.Choice(["vmfb", "c"]),
    default="vmfb",
    help="With c: a header, a C file and an object file for each target, which need no runtime.  [default: vmfb]",
)
@jobs_option
def build(source: Source, specs: Sequence[str], output: Path, form: str, jobs: int | None) -> None:
    """Compile kernels to one .vmfb file for each target, or to a C library.

    FILE is a Python file with exports at its top level, or an ONNX model.
    """
    contents = (_c_library if form == "c" else _artifacts)(source, list(resolved(specs)), output, jobs)
    save(contents)
    click.echo("\n".join(map(str, contents)))


@click.command()
@with_source
@click.option("-t", "--target", "specs", multiple=True, help=f"{_TARGET_HELP} {_DEFAULT_HELP}")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file, in place of standard output.",
)
def emit(source: Source, specs: Sequence[str], output: Path | None) -> None:
    """Print the MLIR that build would compile.

    FILE is a Python file with exports at its top level, or an ONNX model.
    """
    from eltc.api.building import lowered

    target, *others = resolved(specs)
    if others:
        raise click.UsageError("emit takes one target, since each has its own MLIR")
    text = _on_supported(source, [target], lambda exports: lowered(exports, target).mlir()).rstrip("\n")
    if output is None:
        click.echo(text)
    else:
        refuse_overwriting([source.file], [output])
        with writing(output) as file:
            file.write(f"{text}\n".encode())
