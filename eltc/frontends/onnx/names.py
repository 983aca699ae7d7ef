"""ONNX's names are any text, and eltc's are not."""

from __future__ import annotations

import keyword
import re
from collections.abc import Sequence

from eltc.base import limits


def identifiers(names: Sequence[str]) -> list[str]:
    """A different Python identifier for each name. A name that is one already stays as it is."""
    chosen: list[str] = []
    taken = set(names)
    for name in names:
        word = name
        if not name.isidentifier() or keyword.iskeyword(name):
            word = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
            while word in taken or keyword.iskeyword(word):
                word += "_"
            taken.add(word)
        chosen.append(word)
    return chosen


def function_name(text: str) -> str:
    """A name that `export` accepts."""
    return re.sub(r"^_{2,}", "_", re.sub(r"[^\w.-]", "_", text))[: limits.MAX_NAME_LENGTH] or "model"
