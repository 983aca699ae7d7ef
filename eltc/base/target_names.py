"""How users name a target and a device."""

from __future__ import annotations

import re

_ALIASES = {"llvm-cpu": "cpu", "vulkan-spirv": "vulkan"}


def split_target(text: str) -> tuple[str, int | None]:
    """The target's own name, and the device number in a name such as "vulkan:1"."""
    match = re.fullmatch(r"(.+):([0-9]{1,4})", text)
    name, index = (match[1], int(match[2])) if match else (text, None)
    return _ALIASES.get(name, name), index
