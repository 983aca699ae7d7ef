"""What commands print and write. No text passes through rich's markup."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from eltc.base.files import replacing

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
_UNWRAPPED = 10_000  # columns: in a pipe, a row stays on one line


def print_json(data: Any) -> None:
    click.echo(json.dumps(data, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*(Column(header, overflow="fold") for header in headers), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    console = Console(width=None if Console().is_terminal else _UNWRAPPED)
    with console.capture() as captured:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))


def note(message: str) -> None:
    click.echo(message, err=True)


def refuse_overwriting(inputs: Iterable[Path | None], outputs: Sequence[Path]) -> None:
    for kept, output in itertools.product(inputs, outputs):
        if kept and output.exists() and output.samefile(kept):
            raise click.ClickException(f"-o is {output}, which would destroy {kept}; name another file")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Opens a file that is written whole or not at all, and makes its folder."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            yield file
    except OSError as error:
        reason = f"{error.filename} is not a folder" if isinstance(error, FileExistsError) else error.strerror
        raise click.ClickException(f"cannot write {path}: {reason or error}") from None
