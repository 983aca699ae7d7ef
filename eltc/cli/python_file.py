"""The exports that a user's Python file defines."""

from __future__ import annotations

import contextlib
import runpy
import sys
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from eltc.api.exports import Export
from eltc.cli.signals import Interrupted


def exports(path: Path) -> list[Export]:
    found = _exports_in(_run(path).values())
    if not found:
        raise click.ClickException(
            f'{path} has no exports; assign one at its top level, as in f32 = kernel.export("float32[n]")'
        )
    return found


def _run(path: Path) -> dict[str, Any]:
    """Runs a file as `python path` does, but not as `__main__`, and with its printing sent to standard error."""
    saved = sys.path, sys.argv
    sys.path, sys.argv = [str(path.resolve().parent), *sys.path], [str(path)]
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return runpy.run_path(str(path), run_name="__eltc__")
    except Interrupted:
        raise
    except (Exception, SystemExit) as error:
        raise click.ClickException(_located(error, path)) from None
    finally:
        sys.path, sys.argv = saved


def _located(error: BaseException, path: Path) -> str:
    """The error, at the innermost line that is in the file or in a module beside it."""
    folder = path.resolve().parent
    places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    message = str(error)
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno))
        message = error.msg
    own = [
        f"{file}:{line}"
        for file, line in places
        if line and Path(file).is_file() and Path(file).resolve().parent == folder
    ]
    return f"{own[-1] if own else path}: {type(error).__name__}{': ' if message else ''}{message}"


def _exports_in(values: Iterable[Any]) -> list[Export]:
    """Each export once, in order, from any depth of lists, tuples and dicts."""
    found, seen, pending = [], set(), [*values][::-1]
    while pending:
        value = pending.pop()
        if isinstance(value, Export | list | tuple | dict) and id(value) not in seen:
            seen.add(id(value))
            if isinstance(value, Export):
                found.append(value)
            else:
                pending += [*(value.values() if isinstance(value, Mapping) else value)][::-1]
    return found
