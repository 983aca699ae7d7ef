"""Finds the Vulkan devices of this machine, without opening any."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

import iree.runtime as ireert

from eltc.base.errors import DeviceError, Error
from eltc.base.process import Cache
from eltc.base.target_names import split_target
from eltc.runtime.vulkan import query
from eltc.runtime.vulkan.query import Abilities

HOW_TO_GET_ONE = "install your GPU's Vulkan driver, or Debian's mesa-vulkan-drivers and libvulkan1 to run on the CPU"
_found: Cache[None, tuple[Any, list[Abilities]]] = Cache(1)


@contextlib.contextmanager
def reported(where: str) -> Iterator[None]:
    """Turns IREE's failures into DeviceError."""
    try:
        yield
    except Error:
        raise
    except (RuntimeError, ValueError, IndexError, MemoryError) as error:
        raise DeviceError(f"{where} failed: {error}") from error


def _find() -> tuple[Any, list[Abilities]]:
    if not (abilities := query.abilities()):
        return None, []
    with reported("Vulkan"):
        return ireert._binding.create_hal_driver("vulkan"), abilities


def available() -> list[Abilities]:
    return _found.make(None, _find)[1]


def preferred() -> int:
    """The first device of the best kind, unless ELTC_TARGET names one."""
    named = split_target(os.environ.get("ELTC_TARGET", ""))[1]
    kinds = [query.KINDS.index(device.kind) for device in available()]
    return named if named is not None else kinds.index(min(kinds)) if kinds else 0


def choose(index: int | None = None) -> int:
    """The number of a device that exists: `index`, or the preferred one."""
    number = preferred() if index is None else index
    if not available():
        raise DeviceError(f"there is no Vulkan device; {HOW_TO_GET_ONE}")
    if number >= len(available()):
        listed = ", ".join(f"vulkan:{i} ({found.name})" for i, found in enumerate(available()))
        raise DeviceError(f"there is no device vulkan:{number}; this machine has {listed}")
    return number


def driver() -> Any:
    """IREE's Vulkan driver."""
    return _found.make(None, _find)[0]
