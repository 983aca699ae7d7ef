"""With ELTC_DEBUG=1, prints each form of the program to standard error, and checks the primitives and IREE's IR."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from eltc.lowering.forms.nests import Nests

T = TypeVar("T")


def is_on() -> bool:
    return os.environ.get("ELTC_DEBUG", "0") not in ("", "0")


def show_text(title: str, text: Callable[[], str]) -> None:
    if is_on():
        print(f"== {title} ==\n{text().rstrip()}", file=sys.stderr)


def show(title: str, functions: Sequence[T]) -> Sequence[T]:
    show_text(title, lambda: "\n\n".join(map(str, functions)))
    return functions


def show_change(name: str, before: object, after: object) -> None:
    """Prints what a pass has given, unless that reads as what it took."""
    if is_on() and str(after) != str(before):
        show(f"after {name}", [after])


def show_primitives(nests: Nests) -> None:
    show_text("primitives", nests.primitives)
    for nest in nests.nests if is_on() else ():
        nest.program.check()
