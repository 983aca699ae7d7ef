"""Types for command-line flags."""

from __future__ import annotations

import argparse
import fnmatch
import re
from collections.abc import Callable, Collection, Mapping, Sequence


def count(text: str) -> int:
    """A positive number, where K is 1024 and M is 1024 K."""
    match = re.fullmatch(r"([1-9][0-9]*)([KM]?)", text.strip().upper())
    if match is None:
        raise argparse.ArgumentTypeError(f"got {text!r}; accepted: a positive number, such as 1001, 4K or 16M")
    return int(match[1]) << {"": 0, "K": 10, "M": 20}[match[2]]


def counts(text: str) -> list[int]:
    return list(dict.fromkeys(map(count, text.split(","))))


def names_among(
    known: Collection[str], groups: Mapping[str, Sequence[str]] | None = None
) -> Callable[[str], list[str]]:
    """Names, patterns such as add*, and names of groups, with commas between them."""
    named = {"all": list(known), **(groups or {})}

    def names(text: str) -> list[str]:
        chosen: list[str] = []
        for item in text.split(","):
            found = named.get(item, fnmatch.filter(known, item))
            if not found and item not in named:
                raise argparse.ArgumentTypeError(f"got {item!r}; accepted: {', '.join([*known, *named])}")
            chosen += found
        return list(dict.fromkeys(chosen))

    return names
