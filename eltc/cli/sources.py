"""The flags that say what to compile, which `build`, `emit` and `sweep` share."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import keyword
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click

from eltc.api.exports import Export
from eltc.api.kernel import Kernel
from eltc.cli import op_exports, python_file
from eltc.frontends.expression import Expression


class Source(NamedTuple):
    name: str
    exports: list[Export]
    every_op: bool
    file: Path | None


def _split(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> list[str]:
    return [word.strip() for value in values for word in value.split(",")]


def _list_option(*names: str, help: str) -> Callable[[Any], Any]:
    return click.option(*names, multiple=True, callback=_split, metavar="A,B", help=help)


_OPTIONS = (
    click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path)),
    click.option("-e", "--expression", help="An expression, in place of FILE."),
    click.option(
        "--arg",
        "args",
        multiple=True,
        metavar="NAME:SIGNATURE",
        help="An argument of -e or an ONNX input, as 'a:float32[n]'.",
    ),
    click.option("--name", help="The name of the files, and of the function of -e."),
    _list_option("--ops", help="Ops, or 'all', in place of FILE."),
    _list_option("--dtype", "types", help="The types for --ops, or 'all'.  [default: float32]"),
    _list_option("--inputs", help="The ONNX tensors to start from."),
    _list_option("--outputs", help="The ONNX tensors to compute."),
    click.option("--fast", is_flag=True, help="Allow fused multiply-add and multiplying by a reciprocal."),
)


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command these flags, and their `Source` as its first argument."""

    @functools.wraps(command)
    def wrapper(**flags: Any) -> None:
        own = ("file", "expression", "args", "name", "ops", "types", "inputs", "outputs", "fast")
        command(_source(**{name: flags.pop(name) for name in own}), **flags)

    return functools.reduce(lambda function, option: option(function), reversed(_OPTIONS), wrapper)


def _source(
    file: Path | None,
    expression: str | None,
    args: Sequence[str],
    name: str | None,
    ops: Sequence[str],
    types: Sequence[str],
    inputs: list[str],
    outputs: list[str],
    fast: bool,
) -> Source:
    if (file is not None) + (expression is not None) + bool(ops) != 1:
        raise click.UsageError("give one of: a .py or .onnx FILE, -e EXPRESSION, or --ops")
    suffix = file.suffix.lower() if file else None
    if args and expression is None and suffix != ".onnx":
        raise click.UsageError("--arg goes with -e or a .onnx file")
    if types and not ops:
        raise click.UsageError("--dtype goes with --ops")
    if (inputs or outputs) and suffix != ".onnx":
        raise click.UsageError("--inputs and --outputs go with a .onnx file")
    if expression is not None:
        stem, exports = "expression", [_expression_export(expression, args, name)]
    elif file is None:
        stem, exports = "ops", op_exports.exports(ops, types or ["float32"])
    elif suffix == ".onnx":
        stem, exports = file.stem, [_onnx_export(file, inputs, outputs, args)]
    elif suffix == ".py":
        stem, exports = file.stem, python_file.exports(file)
    else:
        raise click.ClickException(f"{file} is neither a .py nor a .onnx file")
    if fast:
        exports = [dataclasses.replace(export, _fast=True) for export in exports]
    return Source(name or stem, exports, "all" in ops, file)


def _signatures(args: Sequence[str], is_name: Callable[[str], bool]) -> dict[str, str]:
    """Each `--arg` by its name, in which a tensor may have a colon."""
    signatures: dict[str, str] = {}
    for arg in args:
        variable, colon, signature = (part.strip() for part in arg.rpartition(":"))
        if not colon or not is_name(variable):
            raise click.ClickException(f"--arg is {arg!r}; accepted: NAME:SIGNATURE, as in 'a:float32[n]'")
        if variable in signatures:
            raise click.ClickException(f"--arg names {variable} twice")
        signatures[variable] = signature
    return signatures


def _expression_export(text: str, args: Sequence[str], name: str | None) -> Export:
    signatures = _signatures(args, lambda word: word.isidentifier() and not keyword.iskeyword(word))
    expression = Expression(text, list(signatures))
    if missing := [variable for variable in expression.variables if variable not in signatures]:
        raise click.ClickException(
            f"the expression uses {missing[0]}, which has no signature; add --arg '{missing[0]}:float32[n]'"
        )
    return Kernel(expression).export(*signatures.values(), name=name)


@contextlib.contextmanager
def needs_onnx(file: Path) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise click.ClickException(f"reading {file} needs: pip install onnx ({error})") from None


def _onnx_export(file: Path, inputs: list[str], outputs: list[str], args: Sequence[str]) -> Export:
    with needs_onnx(file):
        from eltc.frontends.onnx.kernel import export_for
    return export_for(file, inputs or None, outputs or None, _signatures(args, bool))
